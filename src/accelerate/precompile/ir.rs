//! Two ways in which a precompiled header can change a compile, and how each shows in the IR.
//!
//! **Order.** Clang reads the definitions that headers emit unasked with those at the top level first,
//! and the rest by name.
//!
//! **Deferred errors.** A function for both host and GPU may call one that exists on one side only. Clang
//! defers that error until the caller is used on the other side, and a precompiled header forgets it. So a
//! job watches for such callers in the module that it generates, and is run again plainly if one is there.

use std::collections::BTreeSet;
use std::ffi::OsString;

/// What LLVM prints when it meets a watched function.
pub const ALARM: &[u8] = b"IR Dump Before";

/// A GPU has these without a definition.
const PROVIDED_ON_GPU: &[&str] = &["llvm.", "__nv", "__cuda", "__assertfail", "free", "malloc", "vprintf"];
const DEVICE_LIBRARIES: &[&str] = &["llvm.amdgcn.", "llvm.nvvm.", "__llvm_", "__nv_", "__ockl_", "__ocml_"];
/// How the C++ library's mangled names go on: `std`, type data, its extensions, `new` and `delete`.
const CXX_LIBRARY: &[&str] = &["S", "T", "9__gnu_cxx", "nw", "na", "dl", "da"];

/// The functions of `ir` that refer to something which this side lacks. Naming too many costs only time.
pub fn wrong_side_callers(ir: &str, is_for_gpu: bool) -> Vec<String> {
    let is_undefined = |line: &&str| line.starts_with("declare ") || line.contains(" = external ");
    let undefined = ir.lines().filter(is_undefined).filter_map(|line| symbols(line).next());
    let lacking: BTreeSet<_> = undefined.filter(|name| is_lacking(name, is_for_gpu)).collect();
    let definitions = ir.split("\ndefine ").skip(1).filter_map(|text| text.split("\n}").next());
    let callers = definitions.filter_map(|definition| {
        let mut names = symbols(definition);
        names.next().filter(|_| names.any(|name| lacking.contains(name)))
    });
    callers.map(str::to_owned).collect()
}

/// Flags that raise the alarm before anything is optimised away, and change no output.
pub fn watching(callers: &[String]) -> Vec<OsString> {
    // An empty filter would let every function through.
    if callers.is_empty() {
        return Vec::new();
    }
    // The first pass with optimisation, and the first without.
    let when = "-print-before=forceattrs,always-inline";
    ["-mllvm", when, "-mllvm", &format!("-filter-print-funcs={}", callers.join(","))].map(Into::into).into()
}

/// Flags with which clang emits the builtins that it refused in `errors`, such as a GPU's on the host.
pub fn admitting_builtins(errors: &str) -> Vec<OsString> {
    let lists = errors.lines().filter_map(|line| Some(line.split_once("' needs target feature ")?.1));
    let features: BTreeSet<_> = lists.flat_map(|list| list.split([',', '|', '(', ')'])).collect();
    let flags = features.into_iter().flat_map(|name| ["-target-feature".into(), format!("+{name}").into()]);
    flags.chain(["-fno-validate-pch".into()]).collect()
}

fn symbols(ir: &str) -> impl Iterator<Item = &str> {
    ir.split('@').skip(1).filter_map(|rest| rest.split([' ', '(', ')', ',', '\n']).next())
}

/// On the host, most undefined names are a library's.
fn is_lacking(name: &str, is_for_gpu: bool) -> bool {
    let starts_as = |name: &str, starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
    match name.strip_prefix("_Z") {
        _ if is_for_gpu => !starts_as(name, PROVIDED_ON_GPU),
        Some(mangled) => !starts_as(mangled.trim_start_matches(['N', 'V', 'K', 'R', 'O']), CXX_LIBRARY),
        None => starts_as(name, DEVICE_LIBRARIES),
    }
}

/// Puts the two functions in the `extern "C"` block of clang's HIP header back in order, since the
/// variable is read first and its type needs one of them. A GPU's pass emits nothing for it.
pub const ORDER_REPAIR: &str = r#"#if defined(__CLANG_HIP_RUNTIME_WRAPPER_H__) && defined(__HIP_DEVICE_COMPILE__)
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
