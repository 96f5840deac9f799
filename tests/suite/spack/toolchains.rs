//! Toolchains from packages that Spack installed.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;

use super::{assemble, audit_without_foreign, compiles_against_hip, hip_version_check, lock_of, owner};
use crate::support::components::checkout;
use crate::support::lock::package_of;
use crate::support::spack::{GCC_INSTALL_DIR, Site, VERSIONS, lay_part};
use crate::support::workspace::{Run, Workspace, assert_mentions};

#[apply(test!)]
fn an_environment_is_assembled_and_compiles_for_its_own_gpu() {
    let workspace = Workspace::new();
    let site = Site::installed(&workspace, "0.23", "plain");
    let table = workspace.gpushim(["assemble"]).env("SPACK_ENV", site.env()).succeeds();
    assert_mentions(&table, &["llvm-amdgpu", "rocm-device-libs", "5.7.1"]);
    let lock = lock_of(workspace.path(".gpushim"));
    for (role, package) in [
        ("clang", "llvm-amdgpu"),
        ("resource-dir", "llvm-amdgpu"),
        ("offload-bundler", "llvm-amdgpu"),
        ("lld", "lld"),
        ("device-libs", "rocm-device-libs"),
        ("hip", "hip"),
    ] {
        assert_eq!(owner(&lock, role), site.package(package).hash, "{role}");
    }
    assert_eq!(package_of(&lock, "libc")["name"], "libc6-dev");
    // Debian's runtime is there for the taking, but Spack is the only source.
    assert!(lock["components"]["hip-runtime"].is_null());

    workspace.gpushim(["compile", "-o", "saxpy.co"]).arg(checkout("examples/saxpy.hip")).succeeds();
    let object = &workspace.gpushim(["inspect", "--json", "saxpy.co"]).json()["code_objects"][0];
    assert_eq!(object["arch"], "gfx90a");
    let notes = workspace.command("llvm-readelf-15").args(["--notes", "saxpy.co"]).succeeds();
    assert_mentions(&notes, &["amdgcn-amd-amdhsa--gfx90a", object["kernels"][0]["name"].as_str().unwrap()]);
}

#[apply(test!)]
fn spack_s_hip_wins_over_debian_s_where_plain_clang_takes_debian_s() {
    let workspace = Workspace::new();
    let site = Site::installed(&workspace, "1.0", "plain");
    assemble(&workspace, site.env()).succeeds();
    compiles_against_hip(&workspace, "5.7");

    let mut plain = workspace.command(site.prefix("llvm-amdgpu").join("bin/clang++"));
    plain.args(["-fsyntax-only", "--cuda-host-only", "-nogpulib", "--offload-arch=gfx90a"]);
    plain.arg(format!("--rocm-path={}", site.prefix("hip").display()));
    assert_mentions(&plain.arg(hip_version_check(&workspace, "5.7")).fails(), &["another HIP"]);
}

#[apply(test!)]
fn the_layout_of_a_store_and_the_way_to_it_do_not_change_the_profile() {
    let workspace = Workspace::new();
    let identify = |source| {
        let lock = assemble(&workspace, source).args(["--offload-arch=gfx90a", "--dry-run", "--json"]).json();
        let roles = lock["components"].as_object().unwrap().keys();
        (lock["id"].clone(), Vec::from_iter(roles.map(|role| (role.clone(), owner(&lock, role)))))
    };
    let plain = Site::installed(&workspace, "1.0", "plain");
    let expected = identify(plain.env());
    symlink(plain.env(), workspace.path("link")).unwrap();
    for source in [workspace.path("link"), plain.env().join(".spack-env/view"), plain.prefix("hip")] {
        assert_eq!(identify(source.clone()), expected, "{source:?}");
    }
    for layout in ["hashed", "padded", "misleading"] {
        let site = Site::installed(&workspace, "1.0", layout);
        assert_eq!(identify(site.store()), expected, "{layout}");
    }
}

#[apply(test!)]
fn hip_s_edge_tells_its_llvm_from_mesa_s() {
    for version in VERSIONS {
        let workspace = Workspace::new();
        let site = Site::installed(&workspace, version, "two-llvms");
        // Both are LLVM 15 and would work, and as a package Mesa's is the newer: 15.0.6 against 5.7.1.
        let lock = assemble(&workspace, site.env()).arg("--json").json();
        for role in ["clang", "resource-dir", "lld", "llvm", "offload-bundler"] {
            assert_eq!(owner(&lock, role), site.package("llvm-amdgpu").hash, "{role}");
        }
        let why = workspace.gpushim(["why", "clang"]).succeeds();
        assert_mentions(&why, &[&site.package("llvm").hash[..7], "dependency"]);
    }
}

#[apply(test!)]
fn of_several_stacks_each_hip_keeps_its_own_compiler() {
    let workspace = Workspace::new();
    let site = Site::installed(&workspace, "0.23", "mixed");
    let newest = assemble(&workspace, site.store()).args(["--dry-run", "--json"]).json();
    assert_eq!(owner(&newest, "hip"), site.package("hip@5.7.1").hash);
    assert_eq!(owner(&newest, "clang"), site.package("llvm-amdgpu@5.7.1").hash);

    let older = assemble(&workspace, site.store()).args(["--use=hip=hip@5.2", "--json"]).json();
    assert_eq!(owner(&older, "clang"), site.package("llvm-amdgpu@5.2.3").hash);
    assert_eq!(owner(&older, "hip-runtime"), site.package("hip@5.2.3").hash);

    workspace.write("main.hip", "extern \"C\" int hipInit(unsigned);\nint main() { return hipInit(0); }\n");
    let mut link = workspace.command(".gpushim/bin/clang++");
    link.args(["--offload-arch=gfx90a", "-nogpuinc", "main.hip", "--hip-link"]).succeeds();
    let loaded = workspace.command("ldd").arg("a.out").succeeds();
    let runtime = loaded.lines().find_map(|line| line.trim().strip_prefix("libamdhip64.so.5 => ")).unwrap();
    let runtime = fs::canonicalize(runtime.rsplit_once(" (").unwrap().0).unwrap();
    assert!(runtime.starts_with(site.prefix("hip@5.2.3")), "{loaded}");
}

#[apply(test!)]
fn twin_builds_are_a_tie_that_a_hash_breaks() {
    let workspace = Workspace::new();
    let site = Site::installed(&workspace, "1.0", "twins");
    let twins = Vec::from_iter(site.found().into_iter().filter(|package| package.name == "llvm-amdgpu"));
    let refusal = assemble(&workspace, site.env()).fails();
    assert_mentions(&refusal, &[&twins[0].hash, &twins[1].hash, "--use"]);
    assert!(!workspace.path(".gpushim").exists());

    for twin in &twins {
        let pin = format!("--use=clang=/{}", &twin.hash[..7]);
        let lock = assemble(&workspace, site.env()).args([&pin, "--dry-run", "--json"]).json();
        assert_eq!(owner(&lock, "device-libs"), twin.hash);
        let hip = package_of(&lock, "hip")["prefix"].as_str().unwrap();
        assert_mentions(&fs::read_to_string(format!("{hip}/.spack/spec.json")).unwrap(), &[&twin.hash]);
    }
}

#[apply(test!)]
fn the_variants_of_consumers_are_the_default_architectures() {
    let workspace = Workspace::new();
    Site::installed(&workspace, "0.23", "plain");
    // amdgpu_target=gfx908,gfx90a,gfx90a:xnack+ cuda_arch=90, and nothing here can compile for sm_90.
    let site = Site::metadata(&workspace, "0.23", "downstream");
    let lock = assemble(&workspace, site.env()).arg("--json").json();
    assert_eq!(lock["offload_archs"], json!(["gfx908", "gfx90a"]));
    workspace.write("k.cl", "kernel void k(global int *x) { *x = 1; }\n");
    workspace.gpushim(["compile", "k.cl", "-o", "k.co"]).succeeds();
    let mut list = workspace.command("clang-offload-bundler-15");
    assert_mentions(&list.args(["--list", "--type=o", "--input=k.co"]).succeeds(), &["gfx908", "gfx90a"]);

    let given =
        assemble(&workspace, site.env()).args(["--offload-arch=gfx1030", "--dry-run", "--json"]).json();
    assert_eq!(given["offload_archs"], json!(["gfx1030"]));
}

#[apply(test!)]
fn the_gcc_and_the_flags_in_clang_cfg_are_carried_into_the_profile() {
    let workspace = Workspace::new();
    let site = Site::installed(&workspace, "1.0", "mixed");
    let (llvm, gcc) = (site.prefix("llvm-amdgpu@6.4.3"), site.package("gnu-compilers"));
    let install_dir = gcc.prefix.unwrap().join(GCC_INSTALL_DIR);
    let other_tools = "-B /usr/lib/llvm-15/bin\n--ld-path=/usr/lib/llvm-15/bin/ld.lld\n-fuse-ld=/usr/lib/llvm-15/bin/ld.lld\n";
    for name in ["clang.cfg", "clang++.cfg"] {
        let settings = format!("\"--gcc-install-dir={}\"\n@rocm.cfg\n", install_dir.display());
        workspace.write(llvm.join("bin").join(name), settings);
    }
    workspace.write(llvm.join("bin/rocm.cfg"), format!("{other_tools}-frtlib-add-rpath\n-DSITE=1\n"));

    // GCC is a build dependency at most, so it is not among this source's packages.
    let source = format!("spack:/{}@{}", site.package("llvm-amdgpu@6.4.3").hash, site.store().display());
    let lock = assemble(&workspace, &source).arg("--json").json();
    assert_eq!(owner(&lock, "cxx-stdlib"), gcc.hash);
    workspace.write("main.cpp", "#include <string>\nint main() { return std::to_string(SITE) != \"1\"; }\n");
    workspace.command(".gpushim/bin/clang++").arg("main.cpp").succeeds();
    workspace.command("./a.out").succeeds();
    let read = audit_without_foreign(&workspace, "a.out");
    assert!(read.has_package("gnu-compilers") && !read.has_package("libstdc++-12-dev"), "{}", read.0);

    workspace.write(llvm.join("bin/rocm.cfg"), "-frtlib-add-rpath\n-DSITE=2\n");
    let drift = workspace.gpushim(["verify"]).outcome();
    assert_eq!(drift.code, Some(1));
    assert_mentions(&drift.stdout, &["llvm-amdgpu", "rocm.cfg"]);
    assert_ne!(assemble(&workspace, &source).args(["--dry-run", "--json"]).json()["id"], lock["id"]);
}

#[apply(test!)]
fn a_file_linked_into_another_prefix_belongs_to_the_package_that_holds_it() {
    let workspace = Workspace::new();
    let site = Site::installed(&workspace, "0.23", "mixed");
    // As rocm-openmp-extras does to llvm-amdgpu.
    let (llvm, extras) = (site.prefix("llvm-amdgpu@6.4.3"), site.package("rocm-core@5.7.1"));
    let prefix = extras.prefix.unwrap();
    lay_part("openmp-19", &prefix);
    for file in fs::read_dir(prefix.join("lib")).unwrap().flatten() {
        symlink(file.path(), llvm.join("lib").join(file.file_name())).unwrap();
    }
    let mut command = assemble(&workspace, site.store());
    let lock = command.args(["--lang=openmp", "--offload-arch=gfx90a", "--dry-run", "--json"]).json();
    assert_eq!(owner(&lock, "clang"), site.package("llvm-amdgpu@6.4.3").hash);
    assert_eq!([owner(&lock, "openmp-amdgcn"), owner(&lock, "openmp-runtime")], [&*extras.hash; 2]);
}

#[apply(test!)]
fn hip_s_headers_find_rocm_core_s() {
    let workspace = Workspace::new();
    let site = Site::installed(&workspace, "0.23", "plain");
    let header = site.prefix("rocm-core").join("include/rocm-core/rocm_version.h");
    workspace.write(header, "#define ROCM_VERSION_MAJOR 5\n#define ROCM_VERSION_MINOR 7\n");
    assemble(&workspace, site.env()).succeeds();
    workspace.write("core.hip", "#include <rocm-core/rocm_version.h>\nint minor = ROCM_VERSION_MINOR;\n");
    workspace.command(".gpushim/bin/clang++").args(["-c", "-nogpuinc", "core.hip"]).succeeds();
    assert!(audit_without_foreign(&workspace, "core.o").has_package("rocm-core"));
}

#[apply(test!)]
fn an_environment_that_is_not_installed_says_how_to_install_it() {
    let workspace = Workspace::new();
    let site = Site::metadata(&workspace, "1.0", "hashed");
    fs::remove_dir_all(site.store()).unwrap();
    assert_mentions(&assemble(&workspace, site.env()).fails(), &["clang", "spack -e", "install"]);
    assert_eq!(fs::read_dir(workspace.dir()).unwrap().count(), 0);
}
