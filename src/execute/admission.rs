//! Which files a call has asked for. A path admits only what its flag is for.

use std::path::{Path, PathBuf};

use super::profile_files::is_within;
use crate::model::invocation::{Policy, Purpose};
use crate::model::package::is_system_prefix;
use crate::roles::Role;
use crate::sys::trace::Use;

/// A policy's paths, each as it was given and as it really is.
pub struct Admission {
    explicit: Vec<PathBuf>,
    searched: Vec<(PathBuf, Purpose)>,
    implicit_headers: Vec<PathBuf>,
}

impl Admission {
    pub fn new(policy: &Policy) -> Self {
        let both = |path: &PathBuf| [path.clone()].into_iter().chain(path.canonicalize().ok());
        let searched = policy.searched.iter().flat_map(|(dir, purpose)| both(dir).map(|dir| (dir, *purpose)));
        Self {
            explicit: policy.explicit.iter().flat_map(both).collect(),
            searched: searched.collect(),
            implicit_headers: policy.implicit_headers.iter().flat_map(both).collect(),
        }
    }

    /// `role` is the one that the file would fill, if any.
    pub fn admits(&self, real_path: &Path, used: &Use, role: Option<Role>) -> bool {
        let is_in = |dir: &Path| is_within(real_path, used, dir);
        // Only headers are sought in subdirectories.
        let is_directly_in = |dir: &Path| {
            [real_path]
                .into_iter()
                .chain(used.names.iter().map(PathBuf::as_path))
                .any(|path| path.parent() == Some(dir))
        };
        let is_header = !used.executed && !is_library(real_path);
        let is_for = |(dir, purpose): &(PathBuf, Purpose)| match purpose {
            Purpose::Headers => {
                // With `-I/usr`, a header in `/usr/include` was still found by clang's own search.
                let is_nearer = |other: &PathBuf| other != dir && other.starts_with(dir) && is_in(other);
                is_header && is_in(dir) && !self.implicit_headers.iter().any(is_nearer)
            }
            Purpose::Libraries => !is_header && !used.executed && is_directly_in(dir),
            Purpose::Programs => !is_header && is_directly_in(dir),
            Purpose::Root(roles) => is_in(dir) && is_part_of(real_path, role, dir, roles),
        };
        self.explicit.iter().any(|path| is_in(path)) || self.searched.iter().any(is_for)
    }
}

fn is_part_of(real_path: &Path, role: Option<Role>, root: &Path, roles: &[Role]) -> bool {
    let is_gcc = roles.contains(&Role::CxxStdlib);
    match role {
        // Clang takes the linker from a GCC installation too.
        Some(role) => roles.contains(&role) || (is_gcc && role == Role::Linker),
        // A sysroot stands for the whole system.
        None if roles.contains(&Role::Libc) => true,
        None if root.to_str().is_some_and(|root| is_system_prefix(root.into())) => {
            is_gcc && real_path.iter().any(|dir| dir == "gcc" || dir == "gcc-cross" || dir == "c++")
        }
        None => true,
    }
}

/// By its name, as the linker goes: some libraries are scripts.
fn is_library(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let extension =
        name.split('.').skip(1).filter(|part| !part.bytes().all(|byte| byte.is_ascii_digit())).last();
    name.contains(".so.") || matches!(extension, Some("so" | "a" | "o" | "bc" | "ld" | "lds"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::identity::Identity;

    #[test]
    fn a_directory_admits_only_what_its_flag_is_for() {
        let (header, runtime) = ("/usr/include/hip/hip_runtime.h", "/usr/lib/libamdhip64.so.5.2");
        let gcc = Purpose::Root(&[Role::CxxStdlib]);
        for (dir, purpose, file, role, is_admitted) in [
            ("/usr/include", Purpose::Headers, header, Some(Role::Hip), true),
            ("/usr", Purpose::Headers, header, Some(Role::Hip), false),
            ("/usr", Purpose::Headers, runtime, Some(Role::HipRuntime), false),
            ("/usr/lib", Purpose::Libraries, runtime, Some(Role::HipRuntime), true),
            ("/usr", Purpose::Libraries, runtime, Some(Role::HipRuntime), false),
            ("/usr/include/hip", Purpose::Libraries, header, Some(Role::Hip), false),
            ("/usr/include/hip", Purpose::Programs, header, Some(Role::Hip), false),
            ("/usr", Purpose::Root(&[Role::Hip]), header, Some(Role::Hip), true),
            ("/usr", Purpose::Root(&[Role::Hip]), "/usr/include/zlib.h", None, false),
            ("/opt/rocm", Purpose::Root(&[Role::Hip]), "/opt/rocm/include/rocblas.h", None, true),
            ("/usr", gcc, header, Some(Role::Hip), false),
            ("/usr", gcc, "/usr/include/zlib.h", None, false),
            ("/usr", gcc, "/usr/lib/gcc/x86_64-linux-gnu/13/crtend.o", None, true),
            ("/", Purpose::Root(&[Role::Libc]), header, Some(Role::Hip), false),
            ("/", Purpose::Root(&[Role::Libc]), "/usr/include/zlib.h", None, true),
        ] {
            let (searched, implicit_headers) = (vec![(dir.into(), purpose)], vec!["/usr/include".into()]);
            let admission = Admission { explicit: Vec::new(), searched, implicit_headers };
            let used =
                Use { identity: Identity::of("/".as_ref()).unwrap(), executed: false, names: [].into() };
            assert_eq!(admission.admits(file.as_ref(), &used, role), is_admitted, "{dir} {purpose:?} {file}");
        }
    }
}
