//! The Spack in `SPACK_ROOT`, with stand-ins for its recipes and all of its state in a workspace.

use std::env;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use crate::support::components::checkout;
use crate::support::harness::skip;
use crate::support::spack::lay_part;
use crate::support::workspace::{GPUSHIM, Run, Workspace};

/// What the stand-ins for hip@5.7.1 and its dependencies install.
const PARTS: [&str; 5] = ["clang-15", "llvm-15", "lld-15", "device-libs-15", "hip-5.7"];

pub struct RealSpack {
    pub workspace: Workspace,
    /// 1.0 or later.
    is_new: bool,
}

impl RealSpack {
    /// Knows nothing of gpushim, except that it is on PATH.
    pub fn bare() -> Self {
        let Some(root) = env::var_os("SPACK_ROOT") else { skip("needs a Spack in SPACK_ROOT") };
        let is_new = !Path::new(&root).join("lib/spack/external").exists();
        let spack = Self { workspace: Workspace::new(), is_new };
        spack.provide_parts(&PARTS);
        spack.write_programs(Path::new(&root));
        spack.write_configuration();
        spack
    }

    /// With the extension and the repository, and the gpushim under test as an external.
    pub fn with_gpushim() -> Self {
        let spack = Self::bare();
        let extension = checkout("spack/spack-gpushim");
        spack.run(&["config", "add", &format!("config:extensions:[{}]", extension.display())]).succeeds();
        spack.run(&["repo", "add"]).arg(checkout(spack.repository())).succeeds();
        spack.run(&["external", "find", "gpushim"]).succeeds();
        spack
    }

    /// The one of gpushim's two that this Spack reads.
    pub fn repository(&self) -> &'static str {
        if self.is_new { "spack/spack_repo/gpushim" } else { "spack/repo-0.23" }
    }

    /// Puts a checkout of Spack's own recipes in the place of the stand-ins.
    pub fn with_real_recipes() -> Self {
        let Some(recipes) = env::var_os("SPACK_PACKAGES") else {
            skip("needs Spack's recipes in SPACK_PACKAGES")
        };
        let spack = Self::bare();
        let builtin = Path::new(&recipes).join("repos/spack_repo/builtin");
        let repos = json!({"gpushim": checkout(spack.repository()), "builtin": builtin});
        spack.workspace.write(spack.workspace.outside("system/repos.yaml"), format!("repos:: {repos}\n"));
        fs::remove_file(spack.workspace.outside("system/packages.yaml")).unwrap();
        // Their index takes minutes to build.
        let cache = format!("config:misc_cache:{}", super::shared_cache().join("spack").display());
        spack.run(&["config", "add", &cache]).succeeds();
        spack
    }

    pub fn provide_parts(&self, parts: &[&str]) {
        parts.iter().for_each(|part| lay_part(part, &self.workspace.outside("parts").join(part)))
    }

    fn write_programs(&self, root: &Path) {
        // Spack 1.1 writes to its own directory, which is not the test's, unless the user has a scope.
        fs::create_dir(self.workspace.home().join(".spack")).unwrap();
        let python = env::var("SPACK_PYTHON").unwrap_or("python3".into());
        let program = root.join("bin/spack");
        let command = shlex::try_join([&python, program.to_str().unwrap()]).unwrap();
        let spack =
            self.workspace.write(self.bin().join("spack"), format!("#!/bin/sh\nexec {command} \"$@\"\n"));
        fs::set_permissions(spack, fs::Permissions::from_mode(0o755)).unwrap();
        for name in ["gpushim", "gpushim-shim"] {
            fs::copy(Path::new(GPUSHIM).with_file_name(name), self.bin().join(name)).unwrap();
        }
    }

    fn write_configuration(&self) {
        // Not the user's scope, which `spack repo add` would write back without the `::`.
        let scope = self.workspace.outside("system");
        let write =
            |section: &str, text: String| self.workspace.write(scope.join(format!("{section}.yaml")), text);
        let compilers = (!self.is_new).then_some("compilers");
        for section in ["bootstrap", "concretizer", "mirrors"].into_iter().chain(compilers) {
            write(
                section,
                fs::read_to_string(checkout(&format!("tests/fixtures/spack/config/{section}.yaml"))).unwrap(),
            );
        }
        write(
            "packages",
            fs::read_to_string(checkout("tests/fixtures/spack/builders/packages.yaml")).unwrap(),
        );
        let [standin, builders, builtin] = ["repo", "builders", "spack_repo/builtin"]
            .map(|name| checkout("tests/fixtures/spack").join(name));
        let repos = match self.is_new {
            true => json!({"standin": standin, "builders": builders, "builtin": builtin}),
            false => json!([standin, builders]),
        };
        write("repos", format!("repos:: {repos}\n"));
        let place = |name| self.workspace.outside(name);
        let config = json!({"config": {
            "install_tree": {"root": place("store")},
            "build_stage": [place("stage")],
            "environments_root": place("environments"),
            "source_cache": place("sources"),
        }});
        write("config", config.to_string());
    }

    fn bin(&self) -> PathBuf {
        self.workspace.outside("tools/bin")
    }

    fn command(&self, program: &str) -> Command {
        let mut command = self.workspace.command(program);
        command.env("PATH", format!("{}:/usr/bin:/bin", self.bin().display()));
        command.env("GIT_ALLOW_PROTOCOL", "file");
        command.env("XDG_CACHE_HOME", super::shared_cache());
        command.env("SPACK_SYSTEM_CONFIG_PATH", self.workspace.outside("system"));
        command.env("GPUSHIM_TEST_PARTS", self.workspace.outside("parts"));
        command.env("GPUSHIM_TEST_KERNEL", self.workspace.path("check.hip"));
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Command {
        let mut command = self.command("spack");
        command.args(arguments);
        command
    }

    pub fn shell(&self, script: &str) -> Command {
        let mut command = self.command("bash");
        command.args(["-euo", "pipefail", "-c", script]);
        command
    }

    /// A field of the one installed package that matches `spec`.
    #[track_caller]
    pub fn find(&self, field: &str, spec: &str) -> String {
        let found = self.run(&["find", "--format", &format!("{{{field}}}"), spec]).succeeds();
        assert_eq!(found.trim().lines().count(), 1, "{spec}: {found}");
        found.trim().into()
    }
}
