//! inkwell over the profile's own libLLVM. LLVM can abort, so this only runs in a child process.
