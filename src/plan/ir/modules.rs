//! The input modules, and the target that they, the command line and the profile agree on.

use std::path::{Path, PathBuf};

use crate::formats::ir::{self, Module};
use crate::model::lock::Lock;
use crate::model::target::{TargetId, Vendor};
use crate::plan::caller::Caller;
use crate::plan::error::{IrError, PlanError};

pub struct Input {
    pub path: PathBuf,
    pub module: Module,
}

pub fn read(path: &Path, caller: &Caller) -> Result<Input, IrError> {
    let unreadable = |cause: String| IrError::Unreadable { file: path.into(), cause };
    let absolute = caller.absolute(path);
    if !caller.files.is_regular_file(&absolute) {
        return Err(unreadable("it is read more than once, and so must be a regular file".into()));
    }
    let bytes = caller.files.read(&absolute).map_err(|cause| unreadable(cause.to_string()))?;
    Ok(Input {
        path: path.into(),
        module: ir::describe(&bytes).map_err(|cause| unreadable(cause.to_string()))?,
    })
}

/// At least one, and all of one vendor.
pub fn architectures(lock: &Lock, inputs: &[Input], named: &[TargetId]) -> Result<Vec<TargetId>, PlanError> {
    let vendors = inputs.iter().map(vendor_of).collect::<Result<Vec<_>, _>>()?;
    let mut archs = named.to_vec();
    if archs.is_empty() {
        let vendor = vendors
            .iter()
            .copied()
            .chain(inputs.iter().map(|input| input.module.likely_vendor))
            .flatten()
            .next();
        archs = defaults(lock, inputs, vendor);
        if archs.is_empty() {
            return Err(PlanError::NoArchitecture(vendor.unwrap_or(Vendor::Amd)));
        }
    }
    archs.sort();
    archs.dedup();
    for (input, vendor) in inputs.iter().zip(vendors) {
        for arch in &archs {
            if let Some(made_for) = objection(input, vendor, arch) {
                return Err(
                    IrError::OtherTarget { file: input.path.clone(), made_for, arch: arch.clone() }.into()
                );
            }
        }
    }
    if archs.iter().any(|arch| arch.vendor() != archs[0].vendor()) {
        return Err(IrError::BothVendors.into());
    }
    Ok(archs)
}

/// `None` if the module leaves it open.
fn vendor_of(input: &Input) -> Result<Option<Vendor>, IrError> {
    let triple = &input.module.triple;
    match triple.split('-').collect::<Vec<_>>()[..] {
        [""] => Ok(None),
        ["amdgcn"] | ["amdgcn", _, "amdhsa" | "unknown" | "", ..] => Ok(Some(Vendor::Amd)),
        ["nvptx64", ..] => Ok(Some(Vendor::Nvidia)),
        _ => Err(IrError::Triple { file: input.path.clone(), triple: triple.clone() }),
    }
}

/// The profile's that suit the modules, or else the processor that they name.
fn defaults(lock: &Lock, inputs: &[Input], vendor: Option<Vendor>) -> Vec<TargetId> {
    let suits = |arch: &&TargetId| {
        vendor.is_none_or(|vendor| vendor == arch.vendor())
            && inputs.iter().all(|input| objection(input, None, arch).is_none())
    };
    let suitable = Vec::from_iter(lock.offload_archs.iter().filter(suits).cloned());
    let named = inputs.iter().flat_map(|input| &input.module.processors).find_map(|name| name.parse().ok());
    if suitable.is_empty() { named.into_iter().collect() } else { suitable }
}

/// What the module was generated for, if that rules `arch` out. LLVM would compile an AMD function
/// for the processor that it names, and label the result with the one that was asked for. The NVPTX
/// backend ignores what functions name.
fn objection(input: &Input, vendor: Option<Vendor>, arch: &TargetId) -> Option<String> {
    let module = &input.module;
    if vendor.is_some_and(|vendor| vendor != arch.vendor()) {
        return Some(module.triple.clone());
    }
    let binds =
        |name: &&String| name.starts_with("gfx") || (name.starts_with("sm_") && arch.vendor() == Vendor::Amd);
    let processor = module.processors.iter().filter(binds).find(|name| **name != arch.processor);
    let opposite = arch.features.iter().find_map(|(name, on)| {
        let sign = if *on { '-' } else { '+' };
        module.features.contains(&format!("{sign}{name}")).then(|| format!("{name}{sign}"))
    });
    processor.cloned().or(opposite)
}

/// A module that fixes the version has code that depends on it, so it outranks the profile.
pub fn code_object_version(
    lock: &Lock,
    inputs: &[Input],
    asked: Option<u32>,
) -> Result<Option<u32>, IrError> {
    let mut chosen = asked;
    for input in inputs {
        match (input.module.code_object_version, chosen) {
            (Some(fixed), Some(wanted)) if fixed != wanted => {
                return Err(IrError::FixedVersion { file: input.path.clone(), fixed, wanted });
            }
            (fixed, _) => chosen = chosen.or(fixed),
        }
    }
    Ok(chosen.or(lock.code_object_version()))
}
