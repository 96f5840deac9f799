//! ROCm's device libraries: a directory of bitcode.

use crate::formats::bitcode;
use crate::model::profile::BITCODE;
use crate::probe::draft::{Draft, child_names};
use crate::sys::file;

/// Clang refuses a directory without these, whatever the language, and does not say which is missing.
const ESSENTIAL: [&str; 3] = ["ocml.bc", "ockl.bc", "opencl.bc"];

pub fn examine(draft: Draft) -> Draft {
    draft.examined(|draft| {
        let dir = draft.path.clone();
        let names: Vec<_> = child_names(&dir).into_iter().filter(|name| name.ends_with(".bc")).collect();
        let mut producers = Vec::new();
        for name in &names {
            let path = dir.join(name);
            let bytes =
                file::map(path.as_std_path()).map_err(|cause| format!("{name} cannot be read: {cause}"))?;
            let identity = bitcode::identify(&bytes).map_err(|cause| format!("{name} is {cause}"))?;
            if !identity.triple.starts_with("amdgcn") {
                return Err(format!("{name} is bitcode for {}, not for AMD GPUs", identity.triple));
            }
            producers.push(identity.producer);
            let numbered = |start: &str| name.strip_prefix(start)?.strip_suffix(".bc");
            let processor =
                numbered("oclc_isa_version_").map(|model| format!("gfx{}", model.replace('_', "-")));
            draft.facts.processors.extend(processor);
            let abi = numbered("oclc_abi_version_").and_then(|number| number.parse::<u32>().ok());
            draft.facts.code_object_versions.extend(abi.map(|number| number / 100));
            draft.link(format!("{BITCODE}/{name}"), &path);
        }
        draft.version = producers.iter().max().cloned().unwrap_or_default();
        draft.facts.oldest_producer = producers.into_iter().min().unwrap_or_default();
        if let Some(missing) = ESSENTIAL.iter().find(|essential| !names.iter().any(|name| name == *essential))
        {
            return Err(format!(
                "it has no {missing}, without which clang \"cannot find ROCm device library\""
            ));
        }
        if draft.facts.processors.is_empty() {
            return Err("it has no oclc_isa_version library for any architecture".into());
        }
        Ok(())
    })
}
