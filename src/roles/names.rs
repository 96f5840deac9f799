//! How toolchains name their files.

use std::env::consts::ARCH;

/// A pattern may have one hole: `*` for any text, or `{arch}` or `{triple}` for this machine's.
pub fn matches(pattern: &str, name: &str) -> bool {
    // This runs for every file that the system's packages list, and most differ at one end.
    let differ =
        |own: Option<u8>, other| own.is_some_and(|byte| byte.is_ascii_alphanumeric()) && own != other;
    if differ(pattern.bytes().next(), name.bytes().next())
        || differ(pattern.bytes().next_back(), name.bytes().next_back())
    {
        return false;
    }
    let Some((start, rest)) = pattern.split_once(['*', '{']) else { return name == pattern };
    let (hole, end) = rest.split_once('}').unwrap_or(("", rest));
    name.strip_prefix(start).and_then(|rest| rest.strip_suffix(end)).is_some_and(|text| match hole {
        "arch" => is_host_arch(text),
        "triple" => is_host_triple(text),
        _ => true,
    })
}

pub fn matches_any(patterns: &str, name: &str) -> bool {
    patterns.split_whitespace().any(|pattern| matches(pattern, name))
}

/// `clang-19` is `clang` and `-19`.
pub fn split_version(name: &str) -> (&str, &str) {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    match stem.strip_suffix('-') {
        Some(tool) if stem != name => name.split_at(tool.len()),
        _ => (name, ""),
    }
}

fn is_host_arch(arch: &str) -> bool {
    arch.strip_suffix("le").unwrap_or(arch).replace("ppc", "powerpc") == ARCH
}

pub fn is_host_triple(name: &str) -> bool {
    name.contains("-linux") && !name.ends_with("x32") && name.split('-').next().is_some_and(is_host_arch)
}

/// Whether a directory is the one that GCC or Debian keeps for another kind of machine.
pub fn is_for_another_machine(name: &str) -> bool {
    let arch = name.split('-').next().unwrap_or_default();
    let is_triple = ["-linux", "-mingw", "-eabi", "-elf"].iter().any(|system| name.contains(system))
        && matches_any("x86* i386* i686* aarch64* arm* powerpc* ppc* riscv* s390* mips* sbsa*", arch);
    let is_cuda_for_arm_servers = arch == "sbsa" && ARCH == "aarch64";
    matches!(name, "32" | "x32" | "lib32" | "libx32" | "gcc-cross" | "accel")
        || (is_triple && !is_host_triple(name) && !is_cuda_for_arm_servers)
}
