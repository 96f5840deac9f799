//! What `gpushim compile` is asked for, and the file that it writes, whatever the language.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::caller::Caller;
use super::error::PlanError;
use super::requirements;
use crate::clang::{Argv, CommandLine};
use crate::model::invocation::Step;
use crate::model::profile::Profile;
use crate::model::target::{Architecture, TargetId, Vendor};
use crate::roles::{Language, Role};

pub struct CompileRequest<'a> {
    pub sources: &'a [PathBuf],
    pub output: Option<&'a Path>,
    pub language: Option<Language>,
    /// Empty for the profile's defaults.
    pub archs: &'a [Architecture],
    pub clang_args: &'a CommandLine,
}

impl CompileRequest<'_> {
    /// The request as clang would take it, for the record. The steps' own arguments name temporary files.
    pub fn arguments(&self, archs: &[TargetId]) -> Vec<OsString> {
        let archs = archs.iter().map(|arch| format!("--offload-arch={arch}").into());
        let language = self.language.map(|language| format!("-x{language}").into());
        let sources = self.sources.iter().map(OsString::from);
        archs.chain(language).chain(self.clang_args.argv()).chain(sources).collect()
    }

    /// The one given, or else the first source's name, by default with the extension of a finished image.
    pub(super) fn output_path(
        &self,
        archs: &[TargetId],
        extension: Option<&str>,
        caller: &Caller,
    ) -> Result<PathBuf, PlanError> {
        let extension = extension.unwrap_or(match (archs[0].vendor(), archs.len()) {
            (Vendor::Amd, _) => "co",
            (Vendor::Nvidia, 1) => "cubin",
            (Vendor::Nvidia, _) => "fatbin",
        });
        let default = || Path::new(self.sources[0].file_name().unwrap_or_default()).with_extension(extension);
        let output = self.output.map_or_else(default, Path::to_owned);
        let real = caller.real_path(&output);
        if real.is_some() && self.sources.iter().any(|source| caller.real_path(source) == real) {
            let message =
                format!("{} is one of the inputs\nhint: name another output with -o", output.display());
            return Err(PlanError::CannotCompile(message));
        }
        Ok(output)
    }
}

/// Joins one image per architecture, all of one vendor, as clang would for HIP or CUDA.
pub fn bundle(profile: &Profile, images: &[(&TargetId, PathBuf)], output: &Path) -> Result<Step, PlanError> {
    let mut argv = Argv::default();
    let (role, tool) = match images[0].0.vendor() {
        Vendor::Amd => {
            // `hipv4` is the kind under which HIP's runtime looks for a code object.
            let entry = |(arch, _): &(&TargetId, _)| format!(",hipv4-{}--{arch}", Vendor::Amd.triple());
            argv.joined(
                "-targets=host-x86_64-unknown-linux-gnu",
                String::from_iter(images.iter().map(entry)),
            );
            argv.all(&["-type=o", "-bundle-align=4096", "-input=/dev/null"]);
            images.iter().for_each(|(_, image)| argv.joined("-input=", image));
            argv.joined("-output=", output);
            (Role::OffloadBundler, "clang-offload-bundler")
        }
        Vendor::Nvidia => {
            argv.flag("-64");
            for (arch, image) in images {
                let model = arch.processor.trim_start_matches("sm_");
                argv.joined(&format!("--image3=kind=elf,sm={model},file="), image);
            }
            argv.separate("--create", output);
            (Role::Cuda, "fatbinary")
        }
    };
    if !profile.lock.components.contains_key(&role) {
        return Err(PlanError::empty_role(&profile.lock, role, "one output for several architectures"));
    }
    if role == Role::Cuda {
        requirements::cuda_tool(&profile.lock, tool, "one output for several architectures")?;
    }
    Ok(argv.step(profile.tool(tool)))
}
