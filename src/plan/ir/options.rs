//! The options of clang that mean something for IR, in clang's spelling.

use std::ffi::OsString;
use std::path::Path;

use crate::clang::{Arg, CommandLine, Property};
use crate::model::ir_job::{Emit, Optimisation};
use crate::model::target::Vendor;
use crate::plan::error::IrError;

#[derive(Debug, Default)]
pub struct Options {
    optimisation: Option<Optimisation>,
    emits_llvm: bool,
    emits_text: bool,
    pub is_relocatable: bool,
    pub is_verbose: bool,
    pub code_object_version: Option<u32>,
    pub wavefront64: bool,
    /// In LLVM's form.
    pub features: Vec<String>,
    pub skips_libraries: bool,
    pub finite_only: bool,
    pub unsafe_math: bool,
    pub flushes_denormals: bool,
    pub approximate_sqrt: bool,
    pub for_llvm: Vec<String>,
    pub for_linker: Vec<OsString>,
    pub for_ptxas: Vec<OsString>,
}

impl Options {
    pub fn of(line: &CommandLine, output: Option<&Path>) -> Result<Self, IrError> {
        let emits_text = output.and_then(Path::extension).is_some_and(|extension| extension == "ptx");
        let mut options = Self { emits_text, ..Self::default() };
        let refused = |arg: &Arg| IrError::Option(arg.argv.join(" ".as_ref()).to_string_lossy().into());
        for arg in &line.args {
            options.set(arg).ok_or_else(|| refused(arg))?;
        }
        line.args.last().filter(|_| line.is_cut_short).map_or(Ok(options), |arg| Err(refused(arg)))
    }

    fn set(&mut self, arg: &Arg) -> Option<()> {
        let is_on = !arg.name.starts_with("-fno-") && !arg.name.starts_with("-mno-");
        let name = if is_on { arg.name.to_string() } else { arg.name.replacen("no-", "", 1) };
        match name.as_str() {
            "-c" => self.is_relocatable = true,
            "-S" => self.emits_text = true,
            "-emit-llvm" => self.emits_llvm = true,
            "-v" => self.is_verbose = true,
            "-nogpulib" => self.skips_libraries = true,
            "-mcode-object-version=" => {
                self.code_object_version = Some(arg.text().parse::<u8>().ok()?.into());
            }
            "-mwavefrontsize64" => self.wavefront64 = is_on,
            "-mcumode" | "-mtgsplit" => {
                self.features.push(format!("{}{}", if is_on { '+' } else { '-' }, &name[2..]))
            }
            "--cuda-feature=" => self.features.push(arg.text().into()),
            "-ffast-math" => (self.finite_only, self.unsafe_math) = (is_on, is_on),
            "-ffinite-math-only" => self.finite_only = is_on,
            "-funsafe-math-optimizations" => self.unsafe_math = is_on,
            "-fgpu-flush-denormals-to-zero" => self.flushes_denormals = is_on,
            "-fhip-fp32-correctly-rounded-divide-sqrt" => self.approximate_sqrt = !is_on,
            "-mllvm" => self.for_llvm.push(arg.text().into()),
            "-Xlinker" | "-Wl," => self.for_linker.extend(arg.values().map(Into::into)),
            "-Xcuda-ptxas" => self.for_ptxas.push(arg.value.clone()),

            // `compile` has read these already.
            "--offload-arch=" | "-mcpu=" => {}
            "-O" => self.optimisation = Some(arg.text().parse().ok()?),
            _ => arg.is(Property::FrontEndOnly).then_some(())?,
        }
        Some(())
    }

    /// Of an output that is not a finished image.
    pub fn extension(&self, vendor: Vendor) -> Option<&'static str> {
        match (self.stops_at(), vendor) {
            (Some(Emit::Ir), _) => Some("opt.ll"),
            (Some(Emit::Bitcode), _) => Some("opt.bc"),
            (Some(_), Vendor::Amd) => Some("s"),
            (Some(_), Vendor::Nvidia) => Some("ptx"),
            (None, _) => self.is_relocatable.then_some("o"),
        }
    }

    pub fn optimisation(&self) -> Optimisation {
        self.optimisation.unwrap_or(Optimisation::Aggressive)
    }

    /// What the user asked for instead of machine code.
    pub fn stops_at(&self) -> Option<Emit> {
        match (self.emits_llvm, self.emits_text) {
            (true, true) => Some(Emit::Ir),
            (true, false) => Some(Emit::Bitcode),
            (false, true) => Some(Emit::Assembly),
            (false, false) => None,
        }
    }
}
