//! An audit lists exactly the files that strace saw, under the packages that dpkg names.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::components::need;
use crate::support::project::{Audit, Project, files_below, strings};
use crate::support::workspace::Run;

const LOADER: &str = "/lib64/ld-linux-x86-64.so.2";
const SAXPY: &str = "#include <hip/hip_runtime.h>\n#include \"scale.h\"\n\
                     __global__ void saxpy(float *y) { y[threadIdx.x] = sinf(y[0]) * SCALE; }\n";

/// The lasting files that the real compiler and its descendants read or executed.
fn seen_by_strace(project: &Project, compile: &Command, output: &str) -> BTreeSet<PathBuf> {
    let logs = project.outside(&format!("strace-{output}"));
    fs::create_dir(&logs).unwrap();
    let mut strace = project.command("strace");
    strace.args(["-ff", "-y", "-z", "-e", "trace=open,openat,openat2,%process", "-o"]).arg(logs.join("log"));
    strace.env("GPUSHIM_PRECOMPILE", "0").arg(compile.get_program()).args(compile.get_args()).succeeds();

    let starts_a_tool =
        |line: &str| executed(line).is_some_and(|program| program.contains("/toolchain/bin/"));
    let read = |log: &Path| fs::read_to_string(log).unwrap_or_default();
    let mut pending: Vec<_> =
        files_below(&logs).into_iter().filter(|log| read(log).lines().any(starts_a_tool)).collect();
    let mut seen = BTreeSet::from([PathBuf::from(LOADER)]);
    while let Some(log) = pending.pop() {
        for line in read(&log).lines() {
            let result = line.rsplit(" = ").next().unwrap();
            if ["clone", "fork", "vfork"].iter().any(|call| line.starts_with(call)) {
                pending.push(logs.join(format!("log.{result}")));
            } else if line.starts_with("open") && !line.contains("O_CREAT") && !line.contains("O_PATH") {
                seen.extend(result.split(['<', '>']).nth(1).map(PathBuf::from));
            }
            seen.extend(executed(line).map(PathBuf::from));
        }
    }
    let lasting = seen.iter().filter_map(|path| path.canonicalize().ok()).filter(|path| path.is_file());
    lasting
        .filter(|path| {
            !path.starts_with("/proc") && !path.starts_with("/sys") && *path != project.path(output)
        })
        .collect()
}

fn executed(line: &str) -> Option<&str> {
    line.strip_prefix("execve(\"")?.split('"').next()
}

#[track_caller]
fn assert_same_files(audit: &Audit, expected: &BTreeSet<PathBuf>) {
    let listed = audit.files();
    let (missing, extra): (Vec<_>, Vec<_>) =
        (expected.difference(&listed).collect(), listed.difference(expected).collect());
    assert!(missing.is_empty() && extra.is_empty(), "missing: {missing:#?}\nnever touched: {extra:#?}");
    assert!(audit.is_complete(), "{}", audit.0["reasons"]);
    assert_eq!(audit.foreign(), [""; 0]);
}

fn assert_dpkg_agrees(project: &Project, audit: &Audit) {
    for package in audit.packages() {
        let query = |args: &[&str]| {
            project.command("dpkg-query").args(args).arg(package["name"].as_str().unwrap()).succeeds()
        };
        assert_eq!(package["version"], query(&["-W", "-f", "${Version}"]));
        // dpkg lists some files under /lib, which is a link into /usr.
        let listing = query(&["-L"]);
        let owned: BTreeSet<_> =
            listing.lines().flat_map(|file| [file.into(), format!("/usr{file}")]).collect();
        assert_ne!(strings(&package["files"]).count(), 0);
        for file in strings(&package["files"]) {
            assert!(owned.contains(file), "{file} is not {}'s", package["name"]);
        }
    }
    for file in strings(&audit.0["unowned"]) {
        project.command("dpkg-query").args(["-S", file]).fails();
    }
}

fn has_role(audit: &Audit, package: &str, role: &str) -> bool {
    strings(&audit.package(package)["roles"]).any(|found| found == role)
}

#[apply(test!)]
fn opencl_agrees_with_strace() {
    need(&["/usr/bin/strace"]);
    let project = Project::new();
    let expected = seen_by_strace(&project, &project.compile("kernel.cl -o kernel.co"), "kernel.co");
    let audit = project.audit("kernel.co");
    assert_same_files(&audit, &expected);
    assert_dpkg_agrees(&project, &audit);
    assert!(has_role(&audit, "rocm-device-libs", "device-libs") && has_role(&audit, "lld-15", "lld"));
    assert_eq!(audit.names("sources"), ["kernel.cl"]);
    assert!(audit.names("unowned").contains(&"ld.so.cache"));
    let unused: Vec<_> =
        audit.0["unused"].as_array().unwrap().iter().map(|unused| unused["role"].as_str().unwrap()).collect();
    assert!(unused.contains(&"hip-runtime") && !unused.contains(&"device-libs"), "{unused:?}");

    let ocml = audit.files().into_iter().find(|file| file.ends_with("ocml.bc")).unwrap();
    let checksum = project.command("sha256sum").arg(&ocml).succeeds();
    assert_eq!(audit.0["sha256"][ocml.to_str().unwrap()][0], checksum[..64]);
}

#[apply(test!)]
fn hip_and_its_host_link_agree_with_strace() {
    need(&["/usr/bin/strace"]);
    let project = Project::new();
    project.write("saxpy.hip", SAXPY);
    project.write("scale.h", "#define SCALE 2\n");
    project.write("unread.h", "");
    let mut expected = seen_by_strace(&project, &project.clang("-c saxpy.hip -o saxpy.o"), "saxpy.o");
    let audit = project.audit("saxpy.o");
    assert_same_files(&audit, &expected);
    assert_eq!(audit.names("sources"), ["saxpy.hip", "scale.h"]);
    assert!(
        has_role(&audit, "libamdhip64-dev", "hip") && has_role(&audit, "clang-tools-15", "offload-bundler")
    );

    expected.extend(seen_by_strace(&project, &project.clang("-c main.c"), "main.o"));
    expected.extend(seen_by_strace(&project, &project.clang("--hip-link saxpy.o main.o -o saxpy"), "saxpy"));
    let audit = project.audit("saxpy");
    assert_same_files(&audit, &expected);
    assert_dpkg_agrees(&project, &audit);
    assert_eq!(audit.names("intermediates"), ["main.o", "saxpy.o"]);
    assert!(has_role(&audit, "libamdhip64-5", "hip-runtime") && has_role(&audit, "libc6-dev", "libc"));
}

#[apply(test!)]
fn a_shim_started_by_a_compile_is_part_of_that_compile() {
    let project = Project::new();
    project.write("inner.c", "int inner;\n");
    let script = format!(
        "#!/bin/sh\n'{}' -c inner.c && exec /usr/bin/ld \"$@\"\n",
        project.profile.join("bin/clang").display()
    );
    project.write("script", script);
    project.shell("install script linker; $CC main.c --ld-path=$PWD/linker -o app");
    let audit = project.audit("app");
    assert!(audit.is_complete(), "{}", audit.0["reasons"]);
    assert_eq!(audit.names("sources"), ["inner.c", "linker", "main.c"]);
    assert_eq!(project.records().len(), 1);
    // No notification shows the interpreter of a script.
    assert_eq!(audit.package("dash")["executed"][0], "/usr/bin/dash");
}
