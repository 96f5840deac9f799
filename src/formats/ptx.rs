//! The one edit that gpushim makes to PTX.

use memchr::memmem;

/// LLVM writes `.target sm_80, debug` for any module with line tables, and ptxas then refuses to optimise.
pub fn without_debug_target(ptx: &[u8]) -> Vec<u8> {
    const MODIFIER: &[u8] = b", debug";
    let line_start = memmem::find(ptx, b"\n.target ").map_or(ptx.len(), |at| at + 1);
    let line = ptx[line_start..].split(|&byte| byte == b'\n').next().unwrap_or_default();
    match memmem::find(line, MODIFIER) {
        Some(at) => [&ptx[..line_start + at], &ptx[line_start + at + MODIFIER.len()..]].concat(),
        None => ptx.to_vec(),
    }
}
