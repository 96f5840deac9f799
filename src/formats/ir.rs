//! What a module of LLVM IR, text or bitcode, has already decided about its target.

use std::collections::BTreeSet;

use memchr::memmem;

use super::bitcode::{self, BitcodeError, VERSION_FLAGS};
use crate::model::target::Vendor;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Module {
    /// Empty if the module names none.
    pub triple: String,
    pub processors: BTreeSet<String>,
    /// Of any of its functions, as in `+wavefrontsize64`.
    pub features: BTreeSet<String>,
    pub code_object_version: Option<u32>,
    pub has_debug_info: bool,
    /// Whose intrinsics, libraries or kernels it names, if only one vendor's. MLIR writes no triple.
    pub likely_vendor: Option<Vendor>,
}

/// Text is only scanned: it is for LLVM to say what is wrong with it.
pub fn describe(bytes: &[u8]) -> Result<Module, BitcodeError> {
    let split =
        |lists: BTreeSet<String>| lists.iter().flat_map(|list| list.split(',')).map(Into::into).collect();
    // The flag that LLVM requires of debug information. Bitcode stores its name as it is.
    let has_debug_info = memmem::find(bytes, b"Debug Info Version").is_some();
    let likely_vendor = likely_vendor(bytes);
    if bytes.starts_with(bitcode::MAGIC) {
        return Ok(Module {
            triple: bitcode::identify(bytes)?.triple,
            processors: bitcode::processors(bytes)?,
            features: split(bitcode::attribute_values(bytes, "target-features")?),
            code_object_version: bitcode::code_object_version(bytes)?,
            has_debug_info,
            likely_vendor,
        });
    }
    let strings = |key: &str| {
        let values = after(bytes, key).filter_map(|rest| quoted_value(&rest));
        values.filter(|value| !value.is_empty()).collect::<BTreeSet<_>>()
    };
    let mut flags = VERSION_FLAGS.iter().flat_map(|flag| after(bytes, &format!("!\"{flag}\"")));
    Ok(Module {
        triple: strings("target triple").pop_first().unwrap_or_default(),
        processors: strings("\"target-cpu\""),
        features: split(strings("\"target-features\"")),
        code_object_version: flags.find_map(|rest| integer_operand(&rest)).map(|value| value / 100),
        has_debug_info,
        likely_vendor,
    })
}

fn likely_vendor(bytes: &[u8]) -> Option<Vendor> {
    let has_any = |marks: &[&str]| marks.iter().any(|mark| memmem::find(bytes, mark.as_bytes()).is_some());
    match (
        has_any(&["amdgpu_kernel", "llvm.amdgcn.", "__ocml_", "__ockl_"]),
        has_any(&["ptx_kernel", "nvvm.", "__nv_"]),
    ) {
        (true, false) => Some(Vendor::Amd),
        (false, true) => Some(Vendor::Nvidia),
        _ => None,
    }
}

/// What follows each `key` that is not in a comment, as far as a value can reach.
fn after<'a>(text: &'a [u8], key: &str) -> impl Iterator<Item = String> + use<'a> {
    const MAX_VALUE: usize = 8192;
    let key_length = key.len();
    memmem::find_iter(text, key).into_owned().filter_map(move |at| {
        let before = &text[at.saturating_sub(MAX_VALUE)..at];
        let line = &before[memchr::memrchr(b'\n', before).map_or(0, |end| end + 1)..];
        let mut outside_strings = line.split(|&byte| byte == b'"').step_by(2);
        let rest = &text[at + key_length..];
        let is_code = !outside_strings.any(|piece| piece.contains(&b';'));
        is_code.then(|| String::from_utf8_lossy(&rest[..rest.len().min(MAX_VALUE)]).into_owned())
    })
}

/// From `= "VALUE"`.
fn quoted_value(text: &str) -> Option<String> {
    let inside = text.trim_start().strip_prefix('=')?.trim_start().strip_prefix('"')?;
    Some(inside.split_once('"')?.0.to_owned())
}

/// From `, i32 500}`.
fn integer_operand(text: &str) -> Option<u32> {
    text.split_once('}')?.0.split_whitespace().next_back()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::describe;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn comments_and_spacing_do_not_change_what_text_says(
            gap in "[ \t]{0,2}",
            end in "(\r?\n){1,2}",
            noise in "[^\n]{0,20}",
            version in 4..7_u32,
        ) {
            let lines = [
                format!(";{noise} target triple = \"a\" \"target-cpu\"=\"gfx1\""),
                format!("target triple{gap}={gap}\"amdgcn-amd-amdhsa\"{gap};{noise}"),
                format!("attributes #0 = {{ \"a;b\" \"target-cpu\"{gap}={gap}\"gfx90a\" \"target-features\"=\"+a,-b\" }}"),
                format!("!0 = !{{i32 1, !\"amdhsa_code_object_version\",{gap}i32 {version}00{gap}}}"),
            ];
            let module = describe(lines.join(&end).as_bytes()).unwrap();
            prop_assert_eq!(module.triple, "amdgcn-amd-amdhsa");
            prop_assert_eq!(Vec::from_iter(module.processors), ["gfx90a"]);
            prop_assert_eq!(Vec::from_iter(module.features), ["+a", "-b"]);
            prop_assert_eq!(module.code_object_version, Some(version));
        }
    }
}
