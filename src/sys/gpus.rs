//! This machine's GPUs, by the names of their architectures.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use super::dir;

/// Where AMD's kernel driver describes each processor.
const KFD_NODES: &str = "/sys/class/kfd/kfd/topology/nodes";

/// Asks the two vendors' drivers, and then LLVM's own programs in `tools` or on PATH. Those load the
/// vendor's runtime, and so also work under WSL and in a container without `nvidia-smi`.
pub fn architectures(tools: Option<&Path>) -> BTreeSet<String> {
    let properties =
        |node: String| fs::read_to_string(Path::new(KFD_NODES).join(node).join("properties")).ok();
    let mut found: BTreeSet<_> =
        dir::names_in(KFD_NODES.as_ref()).filter_map(properties).filter_map(|text| amd_name(&text)).collect();
    let capabilities = lines_of("nvidia-smi".as_ref(), &["--query-gpu=compute_cap", "--format=csv,noheader"]);
    found.extend(capabilities.iter().filter_map(|line| nvidia_name(line)));
    for (program, start) in [("amdgpu-arch", "gfx"), ("nvptx-arch", "sm_")] {
        for program in tools.map(|dir| dir.join(program)).into_iter().chain([program.into()]) {
            if !found.iter().any(|name| name.starts_with(start)) {
                found.extend(lines_of(&program, &[]).into_iter().filter(|line| line.starts_with(start)));
            }
        }
    }
    found
}

/// Nothing if the program is missing or fails, as each does where its vendor's driver is absent.
fn lines_of(program: &Path, args: &[&str]) -> Vec<String> {
    let output = Command::new(program).args(args).stdin(Stdio::null()).output();
    let printed = output.ok().filter(|output| output.status.success()).map(|output| output.stdout);
    String::from_utf8_lossy(&printed.unwrap_or_default()).lines().map(|line| line.trim().into()).collect()
}

/// The driver writes gfx90a as 90010, and 0 for a CPU.
fn amd_name(properties: &str) -> Option<String> {
    let version = properties.lines().find_map(|line| line.strip_prefix("gfx_target_version "))?;
    let version = version.trim().parse::<u32>().ok().filter(|version| *version != 0)?;
    Some(format!("gfx{}{:x}{:x}", version / 10_000, version / 100 % 100, version % 100))
}

fn nvidia_name(compute_capability: &str) -> Option<String> {
    let (major, minor) = compute_capability.split_once('.')?;
    Some(format!("sm_{}{}", major.parse::<u32>().ok()?, minor.parse::<u32>().ok()?))
}

#[cfg(test)]
mod tests {
    use super::{amd_name, nvidia_name};

    #[test]
    fn the_drivers_numbers_become_llvms_names() {
        let amd = |number| amd_name(&format!("simd_count 4\ngfx_target_version {number}\n"));
        assert_eq!(
            [90010, 90402, 110000].map(|number| amd(number).unwrap()),
            ["gfx90a", "gfx942", "gfx1100"]
        );
        assert_eq!(amd(0), None);
        assert_eq!(["9.0", "12.0"].map(|text| nvidia_name(text).unwrap()), ["sm_90", "sm_120"]);
        assert_eq!(nvidia_name("[N/A]"), None);
    }
}
