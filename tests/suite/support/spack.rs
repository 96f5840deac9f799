//! Spack sites: metadata that a real Spack wrote, laid over real binaries.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::Deserialize;
use serde_json::Value;

use super::components::{checkout, component, need};
use super::workspace::{Run, Workspace};

/// The Spacks whose metadata is recorded. `tests/fixtures/spack/regenerate.py` describes the sites.
pub const VERSIONS: [&str; 3] = ["0.23", "1.0", "1.1"];

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Listed {
    pub name: String,
    pub version: String,
    pub hash: String,
    pub prefix: Option<PathBuf>,
}

/// The packages in the output of `gpushim packages --json`.
pub fn listed(output: &Value) -> BTreeSet<Listed> {
    let read = |package: &Value| {
        assert_eq!(package["manager"], "spack");
        let [name, version, hash] =
            ["name", "version", "id"].map(|key| package[key].as_str().unwrap().into());
        Listed { name, version, hash, prefix: package["prefix"].as_str().map(PathBuf::from) }
    };
    let all = output["packages"].as_array().unwrap();
    let distinct: BTreeSet<_> = all.iter().map(read).collect();
    assert_eq!(distinct.len(), all.len(), "a package is listed twice");
    distinct
}

#[derive(Deserialize)]
struct Recording {
    files: BTreeMap<PathBuf, String>,
    links: BTreeMap<PathBuf, String>,
}

/// An environment and its store.
pub struct Site {
    pub dir: PathBuf,
}

impl Site {
    /// Lays down the metadata alone. Sites of one workspace and version can refer to each other.
    pub fn metadata(workspace: &Workspace, version: &str, name: &str) -> Self {
        let root = workspace.outside(&format!("spack {version} é"));
        let text =
            fs::read_to_string(checkout(&format!("tests/fixtures/spack/written-by-{version}.json"))).unwrap();
        let recording: Recording =
            serde_json::from_str(&text.replace("@ROOT@", root.to_str().unwrap())).unwrap();
        let place = |relative: &Path| {
            fs::create_dir_all(root.join(relative).parent().unwrap()).unwrap();
            root.join(relative)
        };
        for (path, text) in recording.files.iter().filter(|(path, _)| path.starts_with(name)) {
            fs::write(place(path), text).unwrap();
        }
        for (path, target) in recording.links.iter().filter(|(path, _)| path.starts_with(name)) {
            symlink(target, place(path)).unwrap();
        }
        let site = Self { dir: root.join(name) };
        for prefix in site.found().into_iter().filter_map(|package| package.prefix) {
            if prefix.starts_with(site.dir.join("opt")) {
                fs::create_dir_all(prefix).unwrap();
            }
        }
        site
    }

    /// Lays down the metadata and, in each prefix, the parts that its recipe installs.
    pub fn installed(workspace: &Workspace, version: &str, name: &str) -> Self {
        let site = Self::metadata(workspace, version, name);
        for package in site.found() {
            let prefix = package.prefix.unwrap();
            let parts = fs::read_to_string(prefix.join("share/parts").join(package.name)).unwrap_or_default();
            parts.lines().for_each(|part| lay_part(part, &prefix));
        }
        site
    }

    pub fn env(&self) -> PathBuf {
        self.dir.join("env")
    }

    pub fn store(&self) -> PathBuf {
        self.dir.join("store")
    }

    /// What `spack find` listed in the environment.
    pub fn found(&self) -> BTreeSet<Listed> {
        parse_found(&fs::read_to_string(self.dir.join("found.txt")).unwrap())
    }

    /// The one package that is `name` or `name@version`.
    pub fn package(&self, wanted: &str) -> Listed {
        let is_wanted = |package: &Listed| {
            [package.name.clone(), format!("{}@{}", package.name, package.version)].contains(&wanted.into())
        };
        let mut matches: Vec<_> = self.found().into_iter().filter(is_wanted).collect();
        assert_eq!(matches.len(), 1, "{wanted}");
        matches.remove(0)
    }

    pub fn prefix(&self, wanted: &str) -> PathBuf {
        self.package(wanted).prefix.unwrap()
    }
}

/// Reads lines of `{name} {version} {hash} {prefix}`.
pub fn parse_found(text: &str) -> BTreeSet<Listed> {
    let read = |line: &str| {
        let [name, version, hash, prefix] = line.splitn(4, ' ').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        Listed { name: name.into(), version: version.into(), hash: hash.into(), prefix: Some(prefix.into()) }
    };
    text.lines().map(read).collect()
}

/// Copies a part into `prefix`, where Spack's ROCm recipes put it.
pub fn lay_part(part: &str, prefix: &Path) {
    let (kind, version) = part.rsplit_once('-').unwrap();
    let llvm = PathBuf::from(format!("/usr/lib/llvm-{version}"));
    let of_llvm = |paths: &[&str]| paths.iter().map(|path| (llvm.join(path), path.to_string())).collect();
    let hip = |root: PathBuf| ["include/hip", "share/hip"].map(|path| (root.join(path), path.to_owned()));
    let resources = if version == "15" { "lib/clang/15.0.6" } else { "lib/clang/19" };
    let copies: Vec<(PathBuf, String)> = match (kind, version) {
        ("clang", _) => of_llvm(&[
            "bin/clang",
            "bin/clang-offload-bundler",
            "bin/clang-offload-packager",
            "bin/clang-linker-wrapper",
            &format!("{resources}/include"),
            &format!("{resources}/lib/linux/libclang_rt.builtins-x86_64.a"),
        ]),
        ("openmp", "19") => of_llvm(&[
            "lib/libomp.so.5",
            "lib/libomptarget.so.19.1",
            "lib/libomptarget.devicertl.a",
            "lib/libomptarget-amdgpu-gfx90a.bc",
        ]),
        ("gcc", "12") => gcc_as_spack_installs_it(),
        ("llvm", _) => of_llvm(&[
            "bin/llvm-objcopy",
            "bin/llvm-mc",
            "bin/llvm-link",
            "bin/llvm-ar",
            "bin/opt",
            "bin/llc",
        ]),
        ("lld", _) => of_llvm(&["bin/lld"]),
        ("device-libs", "15") => {
            vec![(super::project::SYSTEM_BITCODE.into(), "amdgcn/bitcode".into())]
        }
        ("device-libs", "19") => {
            vec![(component("conda/lib/amdgcn/bitcode"), "lib/clang/19/lib/amdgcn/bitcode".into())]
        }
        ("hip", "5.7") => hip(component("debian13/usr")).into(),
        ("hip", "5.2") => {
            let runtime =
                ("/usr/lib/x86_64-linux-gnu/libamdhip64.so.5".into(), "lib/libamdhip64.so.5".into());
            hip("/usr".into()).into_iter().chain([runtime]).collect()
        }
        _ => panic!("there is no part named {part}"),
    };
    need(&copies.iter().map(|(from, _)| from).collect::<Vec<_>>());
    for (from, to) in &copies {
        let to = prefix.join(to);
        fs::create_dir_all(to.parent().unwrap()).unwrap();
        Command::new("cp")
            .args(["--recursive", "--dereference", "--no-target-directory"])
            .arg(from)
            .arg(to)
            .succeeds();
    }
    for (link, target) in [
        ("bin/clang++", "clang"),
        ("bin/ld.lld", "lld"),
        ("lib/libamdhip64.so", "libamdhip64.so.5"),
        ("lib/libomp.so", "libomp.so.5"),
        ("lib/libomptarget.so", "libomptarget.so.19.1"),
        ("lib64/libstdc++.so", "libstdc++.so.6"),
    ] {
        if copies.iter().any(|(_, to)| Path::new(to).ends_with(target)) {
            symlink(target, prefix.join(link)).unwrap();
        }
    }
}

/// Below the prefix of the part `gcc-12`, what `--gcc-install-dir` names.
pub const GCC_INSTALL_DIR: &str = "lib/gcc/x86_64-pc-linux-gnu/12.2.0";

fn gcc_as_spack_installs_it() -> Vec<(PathBuf, String)> {
    let support = ["crtbegin.o", "crtbeginS.o", "crtend.o", "crtendS.o", "libgcc.a", "libgcc_eh.a"];
    let support = support.map(|name| {
        (Path::new("/usr/lib/gcc/x86_64-linux-gnu/12").join(name), format!("{GCC_INSTALL_DIR}/{name}"))
    });
    let others = [
        ("include/c++/12", "include/c++/12.2.0"),
        ("include/x86_64-linux-gnu/c++/12", "include/c++/12.2.0/x86_64-pc-linux-gnu"),
        ("lib/gcc/x86_64-linux-gnu/12/libgcc_s.so", "lib64/libgcc_s.so"),
        ("lib/x86_64-linux-gnu/libgcc_s.so.1", "lib64/libgcc_s.so.1"),
        ("lib/x86_64-linux-gnu/libstdc++.so.6", "lib64/libstdc++.so.6"),
    ];
    others.map(|(from, to)| (Path::new("/usr").join(from), to.into())).into_iter().chain(support).collect()
}
