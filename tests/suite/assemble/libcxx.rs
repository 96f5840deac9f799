//! libc++ as the profile's C++ library.

use std::path::Path;

use super::assemble;
use crate::support::components::{component, need_debians_hip};
use crate::support::lock::{package_of, path_of};
use crate::support::project::Project;
use crate::support::spack::lay_part;
use crate::support::workspace::{Run, Workspace, assert_mentions};

const PROGRAM: &str = r#"#include <cstdio>
#include <stdexcept>
int main() {
#ifdef _LIBCPP_VERSION
    const char *name = "libc++";
#else
    const char *name = "libstdc++";
#endif
    try { throw std::runtime_error(name); } catch (const std::exception &error) { std::puts(error.what()); }
}
"#;

fn project() -> Project {
    need_debians_hip();
    let workspace = Workspace::new();
    workspace.write("which.cpp", PROGRAM);
    let profile = workspace.path(".gpushim");
    Project::with(workspace, profile)
}

/// The library that a program is built with, by its own account.
fn library_of(project: &Project, flags: &str) -> String {
    project.shim("clang++", &format!("-Werror which.cpp -o which {flags}")).succeeds();
    project.command(project.path("which")).succeeds().trim().into()
}

fn copy_libcxx(project: &Project, prefix: &Path) {
    project.command("cp").arg("-rT").arg(component("libcxx15/usr/lib/llvm-15")).arg(prefix).succeeds();
}

#[apply(test!)]
fn it_is_taken_by_use_and_watched_like_any_part() {
    let project = project();
    let prefix = project.outside("libcxx");
    copy_libcxx(&project, &prefix);
    let request = "--use clang=clang-15 --lang hip --offload-arch gfx90a --json";
    let lock = assemble(&project, request).arg(format!("--use=cxx-stdlib={}", prefix.display())).json();
    assert_eq!(lock["components"]["cxx-stdlib"]["version"], "15.0.6");
    assert_eq!(package_of(&lock, "libc")["name"], "libc6-dev");

    assert_eq!(library_of(&project, ""), "libc++");
    let audit = project.audit("which");
    assert!(audit.is_complete() && audit.foreign().is_empty(), "{}", audit.0);
    assert_eq!(audit.names("unowned"), ["ld.so.cache"]);
    assert_eq!(library_of(&project, "-stdlib=libc++"), "libc++");
    assert_eq!(library_of(&project, "-stdlib=libstdc++"), "libstdc++");
    project.clang("-Werror main.c").succeeds();

    for file in ["include/c++/v1/vector", "lib/libc++abi.so.1.0"] {
        project.write(prefix.join(file), "changed");
    }
    assert_mentions(&project.gpushim(["verify"]).outcome().stdout, &["v1/vector", "libc++abi.so.1.0"]);
}

#[apply(test!)]
fn one_beside_clang_is_taken_only_if_clang_is_configured_for_it() {
    let project = project();
    let tree = project.outside("llvm");
    ["clang-19", "llvm-19", "lld-19", "device-libs-19"].iter().for_each(|part| lay_part(part, &tree));
    copy_libcxx(&project, &tree);
    let request = format!("--use clang={}/bin/clang --offload-arch gfx90a --no-check --json", tree.display());
    assert_eq!(package_of(&assemble(&project, &request).json(), "cxx-stdlib")["name"], "libstdc++-12-dev");
    assert_mentions(
        &project.gpushim(["why", "cxx-stdlib"]).succeeds(),
        &["it is libc++", "--use cxx-stdlib="],
    );

    project.write(tree.join("bin/clang++.cfg"), "-stdlib=libc++\n");
    let lock = assemble(&project, &request).arg("--offload-arch=gfx908").json();
    assert_eq!(path_of(&lock, "cxx-stdlib"), tree.join("include/c++/v1"));
    assert_eq!(library_of(&project, ""), "libc++");

    assemble(&project, &request).arg("--use=cxx-stdlib=libstdc++-12-dev").succeeds();
    assert_eq!(library_of(&project, ""), "libstdc++");
}
