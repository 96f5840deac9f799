//! Reads a failed self-test for evidence of which part is at fault.

use camino::{Utf8Path, Utf8PathBuf};

use crate::model::lock::Component;
use crate::model::profile::Profile;
use crate::roles::{Kind, Role, names};

const SHOWN_LINES: usize = 8;

/// The lines of a compiler's output that say what went wrong, as the user should see them.
pub fn excerpt(output: &str, profile: &Profile) -> String {
    let shown = errors(output).into_iter().take(SHOWN_LINES);
    shown.map(|line| format!("\n  {}", with_real_paths(line, profile))).collect()
}

/// The role that the output points to, and how. `None` if it points to none.
pub fn suspect(output: &str, profile: &Profile) -> Option<(Role, String)> {
    let holder = |file: &Utf8Path| {
        let file = file.canonicalize_utf8().ok()?;
        let holds = |part: &Component| {
            part.links.values().chain(&part.facts.include_dirs).any(|place| file.starts_with(place))
                || (!part.facts.runtime_dirs.is_empty() && part.facts.inputs.contains(&file))
                || (part.links.is_empty() && file.parent() == Some(&part.path))
        };
        profile.lock.components.iter().find(|(_, part)| holds(part)).map(|(role, _)| *role)
    };
    suspect_by(output, holder)
}

fn suspect_by(output: &str, holder: impl Fn(&Utf8Path) -> Option<Role>) -> Option<(Role, String)> {
    let errors = errors(output);
    let notes = output.lines().filter(|line| line.contains("note:"));
    let in_a_file = |line: &str| {
        // A linker starts its lines with its own path, so the last file in a line says more than the first.
        let files = line.rsplit([':', ',']).filter_map(|piece| Some(&piece[piece.find('/')?..]));
        // The linker wrapper only passes on the failures of the tools that it runs.
        let mut roles =
            files.filter(|file| !file.ends_with("-wrapper")).filter_map(|file| holder(file.as_ref()));
        // Clang's headers and the linker report the faults of every other part.
        let role = roles.find(|role| !matches!(*role, Role::ResourceDir | Role::Linker))?;
        Some((role, "the error is in its files".into()))
    };
    (errors.iter().find_map(|line| {
        missing_symbol(line).or_else(|| missing_gpu_function(line)).or_else(|| missing_header(line))
    }))
    .or_else(|| errors.iter().copied().chain(notes).find_map(in_a_file))
    .or_else(|| errors.iter().find_map(|line| failed_tool(line)))
}

/// A symbol's version says which library should have had it.
fn missing_symbol(line: &str) -> Option<(Role, String)> {
    let (_, version) = line.rsplit_once('@').filter(|_| line.contains("undefined"))?;
    let version = version.split(|c: char| !c.is_ascii_alphanumeric() && !"_.".contains(c)).next()?;
    let role = Role::all().find(|role| names::matches_any(role.row().symbol_versions, version))?;
    Some((role, format!("it lacks the symbol version {version}")))
}

/// GPU code is hidden, and what it calls without defining comes from the device libraries.
fn missing_gpu_function(line: &str) -> Option<(Role, String)> {
    let (_, name) = line.split_once("undefined hidden symbol: ")?;
    let role = Role::all().find(|role| names::matches_any(role.row().gpu_symbols, name))?;
    Some((role, format!("it does not define {name}, which the headers call")))
}

/// Clang's wrappers for HIP and CUDA include other parts' headers by name.
fn missing_header(line: &str) -> Option<(Role, String)> {
    let (start, header) = line.strip_suffix("' file not found")?.rsplit_once('\'')?;
    let role = match header {
        _ if !start.contains("__clang_") => return None,
        "omp.h" => Role::OpenmpRuntime,
        _ if !header.contains('.') => Role::CxxStdlib,
        _ if header.starts_with("hip/") => Role::Hip,
        _ if start.contains("__clang_cuda_runtime_wrapper") && !header.starts_with("std") => Role::Cuda,
        _ => return None,
    };
    Some((role, format!("it has no {header}, which this clang includes")))
}

/// A tool other than clang and the host's linker that could not be started, or that reports an error.
fn failed_tool(line: &str) -> Option<(Role, String)> {
    let missing = line.split_once("Executable \"").and_then(|(_, rest)| rest.split('"').next());
    let tool = Utf8Path::new(missing.or(line.split([':', ' ']).next())?).file_name()?;
    let mut rows = Role::rows().filter(|row| row.marker.kind == Kind::Program && row.role != Role::Clang);
    let row = rows.find(|row| row.programs().any(|name| name == tool))?;
    match missing {
        Some(_) => Some((row.role, format!("it has no {tool}"))),
        // The linker wrapper only passes on the failures of the tools that it runs.
        None if row.role == Role::Linker || tool.ends_with("-wrapper") => None,
        None => Some((row.role, format!("its {tool} reports the error"))),
    }
}

fn errors(output: &str) -> Vec<&str> {
    let words = ["error", "fatal", "undefined", "cannot", "warning: lib"];
    let errors: Vec<_> = output.lines().filter(|line| words.iter().any(|word| line.contains(word))).collect();
    // A shim's own message is short, and has its files on further lines.
    let is_whole = errors.is_empty() || output.starts_with("gpushim: ");
    let mut lines = if is_whole { output.lines().collect() } else { errors };
    lines.dedup();
    lines
}

/// The profile under test is gone by the time that the user reads of it.
fn with_real_paths(line: &str, profile: &Profile) -> String {
    let mut pieces = line.split(profile.dir.as_str());
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |text, piece| {
        let (below, rest) = piece.split_at(piece.find([':', ',', ' ', '\'']).unwrap_or(piece.len()));
        let path = Utf8PathBuf::from(format!("{}{below}", profile.dir));
        text + path.canonicalize_utf8().unwrap_or(path).as_str() + rest
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_role_is_named_only_where_the_output_points_to_it() {
        let cases = [
            ("/hip/vector.h:3:1: error: unknown type name", Some(Role::Hip)),
            (
                "/resource-dir/math.h:1:1: error: ambiguous\n/cxx-stdlib/cmath:9:1: note: here",
                Some(Role::CxxStdlib),
            ),
            (
                "/resource-dir/__clang_cuda_runtime_wrapper.h:387:10: fatal error: 'texture_fetch_functions.h' file not found",
                Some(Role::Cuda),
            ),
            (
                "/resource-dir/__clang_hip_runtime_wrapper.h:1:1: fatal error: 'cmath' file not found",
                Some(Role::CxxStdlib),
            ),
            (
                "/linker/ld: /hip-runtime/lib.so: undefined reference to `f()@GLIBCXX_3.4.32'",
                Some(Role::CxxStdlib),
            ),
            (
                "/linker/ld: /hip-runtime/lib.so: undefined reference to `__isoc23_strtol@GLIBC_2.38'",
                Some(Role::Libc),
            ),
            (
                "/linker/ld: /hip-runtime/lib.so: undefined reference to `hsa_init@ROCR_1'",
                Some(Role::HipRuntime),
            ),
            (
                "clang++: error: unable to execute command: Executable \"clang-linker-wrapper\" doesn't exist!",
                Some(Role::OffloadBundler),
            ),
            ("lld: error: undefined hidden symbol: __atomic_work_item_fence", Some(Role::DeviceLibs)),
            ("ptxas fatal   : Unsupported .version 8.8", Some(Role::Cuda)),
            (
                "clang++: error: unable to execute command: posix_spawn failed\nclang++: error: linker command failed",
                None,
            ),
            (
                "/resource-dir/__clang_hip_math.h:24:10: fatal error: 'omp.h' file not found",
                Some(Role::OpenmpRuntime),
            ),
            ("/resource-dir/__clang_hip_math.h:24:10: fatal error: 'limits.h' file not found", None),
            ("/linker/ld: cannot find -lm", None),
            ("/offload-bundler/clang-linker-wrapper: error: 'ld' failed", None),
            ("/resource-dir/math.h:1:1: error: expected ';'", None),
            ("", None),
        ];
        for (output, expected) in cases {
            let holder = |file: &Utf8Path| file.iter().nth(1)?.parse().ok();
            assert_eq!(suspect_by(output, holder).map(|(role, _)| role), expected, "{output}");
        }
    }
}
