//! The ways that LLVM reaches a GPU.

keywords! {
    Language, "language" {
        Hip = "hip",
        Opencl = "opencl",
        Openmp = "openmp",
        Cuda = "cuda",
        Ir = "ir",
    }
}
