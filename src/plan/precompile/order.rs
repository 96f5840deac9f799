//! The order of the definitions that headers emit unasked, which shows in the output.
//!
//! Clang reads them from a precompiled header with those at the top level first, and the rest by name.

/// Puts the two functions in the `extern "C"` block of clang's HIP header back in order, since the
/// variable is read first and its type needs one of them. A GPU's pass emits nothing for it.
pub const REPAIR: &str = r#"#if defined(__CLANG_HIP_RUNTIME_WRAPPER_H__) && defined(__HIP_DEVICE_COMPILE__)
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Weverything"
__typeof__(__cxa_pure_virtual) *__gpushim_read_first;
#pragma clang diagnostic pop
#endif
"#;

/// The functions and variables of a module, in order.
#[derive(Debug, PartialEq)]
pub struct Emitted(Vec<String>);

impl Emitted {
    pub fn in_ir(text: &str) -> Self {
        let describe = |line: &str| {
            let (before, name) = line.split_once('@')?;
            let name = name.split([' ', '(']).next()?;
            let is_clangs_own = ["llvm.", "_GLOBAL__", "__hip_cuid"].iter().any(|own| name.starts_with(own));
            let kind = match before.split(' ').next()? {
                _ if is_clangs_own => return None,
                "" if line.contains(" = external ") => "declare",
                "" => "variable",
                kind @ ("define" | "declare") => kind,
                _ => return None,
            };
            Some(format!("{kind} {name}\n"))
        };
        Self(text.lines().filter_map(describe).collect())
    }

    pub fn has_only_one_order(&self) -> bool {
        ["define", "variable"]
            .iter()
            .all(|kind| self.0.iter().filter(|item| item.starts_with(kind)).count() < 2)
    }

    pub fn text(&self) -> String {
        self.0.concat()
    }
}
