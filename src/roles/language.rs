//! The ways that LLVM reaches a GPU, and whose GPUs each reaches.

keywords! {
    Language, "language" {
        Hip = "hip",
        Opencl = "opencl",
        Openmp = "openmp",
        Cuda = "cuda",
        Ir = "ir",
    }
}

impl Language {
    pub fn vendors(self) -> &'static [Vendor] {
        match self {
            Language::Hip | Language::Opencl => &[Vendor::Amd],
            Language::Cuda => &[Vendor::Nvidia],
            _ => Vendor::ALL,
        }
    }
}

keywords! {
    Vendor, "vendor" {
        Amd = "amd",
        Nvidia = "nvidia",
    }
}

impl Vendor {
    pub fn of(processor: &str) -> Self {
        if processor.starts_with("sm_") { Vendor::Nvidia } else { Vendor::Amd }
    }

    /// An architecture to show in a hint.
    pub fn example(self) -> &'static str {
        match self {
            Vendor::Amd => "gfx90a",
            Vendor::Nvidia => "sm_80",
        }
    }

    pub fn triple(self) -> &'static str {
        match self {
            Vendor::Amd => "amdgcn-amd-amdhsa",
            Vendor::Nvidia => "nvptx64-nvidia-cuda",
        }
    }

    /// What names the processor when `--target` is the GPU itself.
    pub fn processor_flag(self) -> &'static str {
        match self {
            Vendor::Amd => "-mcpu=",
            Vendor::Nvidia => "-march=",
        }
    }

    /// The name of the vendor's backend in LLVM's list of targets.
    pub fn backend(self) -> &'static str {
        match self {
            Vendor::Amd => "amdgcn",
            Vendor::Nvidia => "nvptx64",
        }
    }
}
