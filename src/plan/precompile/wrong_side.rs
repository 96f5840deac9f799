//! The precompiled functions whose use plain clang might refuse.
//!
//! A function for both host and GPU may call one that exists on one side only. Clang defers that error
//! until the caller is used on the other side, and a precompiled header forgets it. So a pass watches
//! for such callers in the module that it generates, and is run again plainly if one is there.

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
pub fn callers(ir: &str, is_for_gpu: bool) -> Vec<String> {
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
