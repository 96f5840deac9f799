//! What the driver asks `gpushim llvm-worker compile` to do, for one architecture.

use std::path::PathBuf;

use super::target::TargetId;

/// The worker's exit status when it cannot load the libLLVM, or finds a function missing in it.
pub const UNUSABLE_LIBLLVM: u8 = 3;

keywords! {
    Emit, "output kind" {
        Object = "object",
        Assembly = "assembly",
        Bitcode = "bitcode",
        Ir = "ir",
    }
}

keywords! {
    Optimisation, "optimisation level" {
        None = "0",
        Less = "1",
        Default = "2",
        Aggressive = "3",
        Small = "s",
        Smallest = "z",
    }
}

impl Optimisation {
    pub fn vectorises(self) -> bool {
        !matches!(self, Self::None | Self::Less)
    }
}

#[derive(Debug, Clone)]
pub struct IrJob {
    pub inputs: Vec<PathBuf>,
    pub output: PathBuf,
    pub emit: Emit,
    pub target: TargetId,
    /// In LLVM's form: `+xnack,+wavefrontsize64`.
    pub features: String,
    pub optimisation: Optimisation,
    /// Integer module flags, each set unless the module has its own.
    pub flags: Vec<(String, u32)>,
    /// In the order in which they are tried.
    pub libraries: Vec<Library>,
    pub llvm_options: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct Library {
    /// It is opened only if an undefined symbol starts with this.
    pub prefix: String,
    pub path: PathBuf,
}
