//! Joins one image per architecture into the file that clang would make of them for HIP or CUDA.

use std::path::{Path, PathBuf};

use super::PlanError;
use super::words::Words;
use crate::model::invocation::Step;
use crate::model::profile::Profile;
use crate::model::role::Role;
use crate::model::target::{TargetId, Vendor};

/// The images are all of one vendor.
pub fn step(profile: &Profile, images: &[(&TargetId, PathBuf)], output: &Path) -> Result<Step, PlanError> {
    let mut words = Words::default();
    let (role, tool) = match images[0].0.vendor() {
        Vendor::Amd => {
            // `hipv4` is the kind under which HIP's runtime looks for a code object.
            let entry = |(arch, _): &(&TargetId, _)| format!(",hipv4-{}--{arch}", Vendor::Amd.triple());
            words.joined(
                "-targets=host-x86_64-unknown-linux-gnu",
                String::from_iter(images.iter().map(entry)),
            );
            words.all(&["-type=o", "-bundle-align=4096", "-input=/dev/null"]);
            images.iter().for_each(|(_, image)| words.joined("-input=", image));
            words.joined("-output=", output);
            (Role::OffloadBundler, "clang-offload-bundler")
        }
        Vendor::Nvidia => {
            words.flag("-64");
            for (arch, image) in images {
                let model = arch.processor.trim_start_matches("sm_");
                words.joined(&format!("--image3=kind=elf,sm={model},file="), image);
            }
            words.separate("--create", output);
            (Role::Cuda, "fatbinary")
        }
    };
    if !profile.lock.components.contains_key(&role) {
        return Err(PlanError::EmptyRole { role, purpose: "one output for several architectures".into() });
    }
    Ok(words.step(profile.tool(tool)))
}
