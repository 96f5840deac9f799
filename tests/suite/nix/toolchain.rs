//! From Nix's metadata to code objects and programs, on a machine that has another HIP in /usr.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::components::{component, need, need_nix_sandbox};
use crate::support::lock::package_of;
use crate::support::nix::{Release, Store, fixture};
use crate::support::project::Audit;
use crate::support::workspace::{GPUSHIM, Run, Workspace, assert_mentions};

const KERNEL: &str = r#"
#include <hip/hip_runtime.h>
static_assert(HIP_VERSION_MAJOR == 5 && HIP_VERSION_MINOR == 7, "the host's HIP won");
extern "C" __global__ void wave(float *x) { x[threadIdx.x] = sin(x[threadIdx.x]); }
"#;

const PROGRAM: &str = r#"
#include <hip/hip_runtime.h>
#include <iostream>
__global__ void clear(int *x) { *x = 0; }
int main() {
    try { throw std::runtime_error(hipGetErrorName(hipErrorOutOfMemory)); }
    catch (const std::exception &error) { std::cout << error.what(); }
}
"#;

const OPENCL: &str = "kernel void wave(global float *x) { *x = sin(*x); }\n";

fn assemble<P: AsRef<Path>>(workspace: &Workspace, sources: &[P]) -> Command {
    let mut assemble = workspace.gpushim(["assemble", "--json", "--offload-arch", "gfx90a"]);
    for source in sources {
        assemble.arg("--from").arg(source.as_ref());
    }
    assemble
}

fn compiles_against_its_own_hip(workspace: &Workspace) {
    workspace.write("wave.hip", KERNEL);
    workspace.gpushim(["compile", "wave.hip", "-o", "wave.co"]).succeeds();
    let found = &workspace.gpushim(["inspect", "--json", "wave.co"]).json()["code_objects"][0];
    assert_eq!([&found["arch"], &found["kernels"][0]["name"]], ["gfx90a", "wave"]);

    let elf = workspace.command("llvm-readelf-15").args(["--notes", "--dyn-syms", "wave.co"]).succeeds();
    assert_mentions(&elf, &["amdgcn-amd-amdhsa--gfx90a", "wave.kd"]);
    assert!(elf.lines().all(|line| !line.contains(" UND ") || line.trim_end().ends_with("UND")), "{elf}");
}

/// Gives its audit.
fn links_a_program_from_the_store_alone(workspace: &Workspace, store: &Store) -> Audit {
    workspace.write("main.hip", PROGRAM);
    let mut link = workspace.command(workspace.path(".gpushim/bin/clang++"));
    link.args(["--hip-link", "main.hip", "-o", "main"]).succeeds();
    assert_eq!(workspace.command(workspace.path("main")).succeeds(), "hipErrorOutOfMemory");

    // The loader itself says which files it loads.
    let loaded = workspace.command(workspace.path("main")).env("LD_TRACE_LOADED_OBJECTS", "1").succeeds();
    assert_mentions(&loaded, &["libamdhip64", "libstdc++", "ld-linux"]);
    let mut files =
        loaded.split_whitespace().filter(|word| word.starts_with('/') && !word.starts_with("/lib64"));
    assert!(files.all(|file| fs::canonicalize(file).unwrap().starts_with(&store.root)), "{loaded}");
    assert!(!loaded.lines().any(|line| line.trim_start().starts_with("/lib64")), "{loaded}");

    let audit = Audit(workspace.gpushim(["audit", "--deny-foreign", "--format", "json", "main"]).json());
    assert!(audit.is_complete());
    // clang reads this one to learn which distribution it runs on.
    let is_from_host = |file: &PathBuf| file.starts_with("/usr") && file != Path::new("/usr/lib/os-release");
    assert_eq!(audit.files().into_iter().find(is_from_host), None);
    audit
}

#[apply(test!)]
fn clr_alone_gives_a_toolchain_that_takes_nothing_from_the_host() {
    let store = Store::toolchain();
    let workspace = Workspace::new();
    let lock = assemble(&workspace, &[store.package("clr")]).json();
    for (role, package) in [
        ("clang", "clang"),
        ("resource-dir", "clang"),
        ("lld", "lld"),
        ("llvm", "llvm"),
        ("device-libs", "rocm-device-libs"),
        ("hip", "clr"),
        ("hip-runtime", "clr"),
        ("compiler-rt", "compiler-rt-libc"),
        ("libc", "glibc"),
        ("cxx-stdlib", "gcc"),
        ("linker", "binutils"),
    ] {
        assert_eq!(package_of(&lock, role)["name"], package, "{role}");
        assert_eq!(package_of(&lock, role)["manager"], "nix", "{role}");
    }
    compiles_against_its_own_hip(&workspace);
    links_a_program_from_the_store_alone(&workspace, store);

    let mut plain = workspace.command(store.package("clang-unwrapped").join("bin/clang++"));
    plain.args(["-fsyntax-only", "--cuda-host-only", "-nogpulib", "wave.hip"]);
    plain.arg("-resource-dir").arg(store.package("clang-unwrapped.lib").join("lib/clang/15.0.6"));
    plain.arg(format!("--rocm-path={}", store.package("clr").display()));
    assert_mentions(&plain.fails(), &["the host's HIP won"]);
}

#[apply(test!)]
fn a_clang_merged_with_its_tools_takes_nothing_from_the_host_either() {
    let store = Store::toolchain();
    need(&["/usr/lib/llvm-19/bin/lld"]);
    let workspace = Workspace::new();
    let mut build = store.command(&workspace, "nix-build");
    build.arg(fixture("merged.nix")).args(["--attr", "clr", "--out-link"]).arg(store.package("merged"));
    for name in ["debian13", "conda"] {
        build.args(["--argstr", name]).arg(component(name));
    }
    let lock = assemble(&workspace, &[build.succeeds().trim()]).arg("--no-check").json();
    assert_eq!(["clang", "libc"].map(|role| &package_of(&lock, role)["name"]), ["rocm-toolchain", "glibc"]);
    compiles_against_its_own_hip(&workspace);
    links_a_program_from_the_store_alone(&workspace, store);
}

#[apply(test!)]
fn a_clang_that_is_wrapped_with_libcxx_has_it_locked() {
    let store = Store::toolchain();
    for (attribute, start_files) in
        [("with-gcc", "crtbeginS.o"), ("with-compiler-rt", "clang_rt.crtbegin-x86_64.o")]
    {
        let workspace = Workspace::new();
        let mut build = store.command(&workspace, "nix-build");
        build
            .arg(fixture("libcxx.nix"))
            .args(["--attr", attribute, "--out-link"])
            .arg(store.package(attribute));
        for name in ["debian13", "libcxx15"] {
            build.args(["--argstr", name]).arg(component(name));
        }
        let lock = assemble(&workspace, &[build.succeeds().trim()]).arg("--no-check").json();
        assert_eq!(package_of(&lock, "cxx-stdlib")["name"], "libcxx");
        let audit = links_a_program_from_the_store_alone(&workspace, store);
        let used = |name: &str| audit.files().iter().any(|file| file.ends_with(name));
        assert!(used("c++/v1/iostream") && used("libc++abi.so.1") && used(start_files), "{}", audit.0);
        assert!(!used("bits/c++config.h"));
        let symbols = workspace.command("llvm-nm-15").args(["--demangle", "main"]).succeeds();
        assert_mentions(&symbols, &["std::__1::cout"]);
    }
}

/// Clang refers to LLVM's `lib` output alone, so that is all that a cache or a sandbox gives with it.
#[apply(test!)]
fn hip_from_llvm_packages_asks_for_llvm() {
    let (store, workspace) = (Store::toolchain(), Workspace::new());
    let roots = ["clang", "lld", "rocm-device-libs", "hip-headers"].map(|name| store.package(name));
    let mut closure = store.command(&workspace, "nix");
    let closure =
        workspace.write("closure.json", closure.args(["path-info", "-r", "--json"]).args(roots).succeeds());
    let mut request = assemble(&workspace, &[closure]);
    request.args(["--lang=hip", "--dry-run"]);
    assert_mentions(&request.fails(), &["no usable llvm", "llvm-objcopy"]);
    assert_eq!(package_of(&request.arg("--from").arg(store.package("llvm")).json(), "llvm")["name"], "llvm");
}

#[apply(test!)]
fn a_set_of_paths_gives_one_profile_in_any_order_and_through_any_link() {
    let store = Store::toolchain();
    let workspace = Workspace::new();
    let set = ["clang", "lld", "llvm", "rocm-device-libs", "hip-headers"];
    let paths = set.map(|name| store.package(name).canonicalize().unwrap());
    let lock = assemble(&workspace, &paths).arg("--no-check").json();
    assert_eq!(package_of(&lock, "hip")["name"], "hip-headers");
    assert!(lock["components"]["hip-runtime"].is_null());
    compiles_against_its_own_hip(&workspace);

    let links = set.map(|name| workspace.path(format!("{name} 99")));
    paths.iter().rev().zip(&links).for_each(|(path, link)| symlink(path, link).unwrap());
    assert_eq!(assemble(&workspace, &links).args(["--no-check", "-o", "linked"]).json(), lock);

    let refusal = assemble(&workspace, &paths[..3]).args(["--lang", "hip", "-o", "partial"]).fails();
    assert_mentions(&refusal, &["device-libs", "hint:"]);
    assert!(!workspace.path("partial").exists());
}

#[apply(test!)]
fn a_shell_gives_the_toolchain_and_its_other_libraries() {
    let store = Store::toolchain();
    let workspace = Workspace::new();
    workspace.write("library/scale.h", "#define SCALE 2\n");
    workspace.write("wave.hip", format!("#include <scale.h>\n{KERNEL}"));
    let shell = format!(
        r#"derivation {{
            name = "shell"; system = "x86_64-linux"; builder = "/bin/bash";
            buildInputs = [ (builtins.storePath {:?}) ];
            NIX_CFLAGS_COMPILE = "-isystem /usr/include -isystem ${{toString ./library}}";
        }}"#,
        store.package("clr").canonicalize().unwrap()
    );
    let mut nix_shell = store.under(Release::V2_26).command(&workspace, "nix-shell");
    nix_shell.env("NIX_BUILD_SHELL", "/bin/bash").env("G", GPUSHIM).arg(workspace.write("shell.nix", shell));
    let script = r#""$G" assemble --no-check --json && "$G" compile wave.hip --offload-arch gfx90a"#;
    assert_eq!(package_of(&nix_shell.args(["--run", script]).json(), "hip")["name"], "clr");
}

#[apply(test!)]
fn a_program_whose_store_is_not_mounted_is_explained() {
    let store = Store::toolchain();
    let workspace = Workspace::new();
    let lld = workspace.path("lld");
    let mut move_loader = workspace.command("patchelf");
    move_loader.arg("--set-interpreter").arg(workspace.outside("unmounted/ld.so"));
    move_loader.arg("--output").args([&lld, &store.package("lld").join("bin/lld")]).succeeds();
    fs::set_permissions(&lld, Permissions::from_mode(0o755)).unwrap();
    let refusal =
        assemble(&workspace, &[store.package("clr")]).args(["--lang=hip", "--use=lld=./lld"]).fails();
    assert_mentions(&refusal, &["without its loader", "unmounted/ld.so", "`nix shell`"]);
}

/// Device libraries and HIP's headers, in a store where nothing else keeps them.
struct Unrooted {
    workspace: Workspace,
    store: Store,
    /// The first goes into the profile, and the second does not.
    paths: [PathBuf; 2],
}

impl Unrooted {
    fn on_each_release(test: impl Fn(Self)) {
        Store::toolchain();
        for release in Release::ALL {
            let workspace = Workspace::new();
            let store = Store::new(&workspace, release);
            let paths = ["rocm-device-libs", "hip-headers"]
                .map(|name| store.build(&workspace, "toolchain.nix", name));
            workspace.write("wave.cl", OPENCL);
            test(Self { workspace, store, paths });
        }
    }

    /// clang and its tools come from the shared store.
    fn assemble(&self, paths: &[PathBuf]) {
        let mut gpushim =
            self.workspace.gpushim(["assemble", "--no-check", "--lang=opencl", "--offload-arch=gfx90a"]);
        let tools = ["clang", "lld", "llvm"].map(|name| Store::toolchain().package(name));
        for source in tools.iter().chain(paths) {
            gpushim.arg("--from").arg(source);
        }
        gpushim.succeeds();
    }

    fn assert_kept_while_the_profile_lasts(&self, paths: &[PathBuf], collect: impl Fn()) {
        let existing = || paths.iter().filter(|path| path.exists()).collect::<BTreeSet<_>>();
        collect();
        assert_eq!(existing(), [&paths[0]].into());
        self.workspace.gpushim(["compile", "wave.cl", "-o", "wave.co"]).succeeds();

        let lock = self.workspace.outside("kept.lock");
        fs::copy(self.workspace.path(".gpushim/gpushim.lock"), &lock).unwrap();
        fs::remove_dir_all(self.workspace.dir()).unwrap();
        fs::create_dir(self.workspace.dir()).unwrap();
        collect();
        assert_eq!(existing(), [].into());
        let refusal = self.workspace.gpushim(["assemble", "--locked"]).arg(lock).fails();
        assert_mentions(&refusal, &["rocm-device-libs", "nix-store --realise"]);
    }
}

#[apply(test!)]
fn a_profile_keeps_its_packages_from_the_collector() {
    Unrooted::on_each_release(|test| {
        test.assemble(&test.paths);
        // Roots are registered by path, so a profile that was moved needs assembling again.
        fs::rename(test.workspace.dir(), test.workspace.outside("moved")).unwrap();
        test.store
            .command(&test.workspace, "nix-store")
            .current_dir("/")
            .args(["--gc", "--print-roots"])
            .succeeds();
        fs::rename(test.workspace.outside("moved"), test.workspace.dir()).unwrap();
        test.assemble(&test.paths);
        test.assert_kept_while_the_profile_lasts(&test.paths, || {
            test.store.command(&test.workspace, "nix-collect-garbage").succeeds();
        });
    });
}

#[apply(test!)]
fn a_deep_check_finds_what_nix_finds() {
    Unrooted::on_each_release(|test| {
        test.assemble(&test.paths);
        fs::set_permissions(&test.paths[0], Permissions::from_mode(0o755)).unwrap();
        fs::write(test.paths[0].join("stray"), "").unwrap();
        test.store.command(&test.workspace, "nix-store").arg("--verify-path").arg(&test.paths[0]).fails();
        test.workspace.gpushim(["verify"]).succeeds();
        let deep = test.workspace.gpushim(["verify", "--deep"]).outcome();
        assert_eq!(deep.code, Some(1));
        assert_mentions(&deep.stdout, &["rocm-device-libs", "its NAR hash is"]);
    });
}

#[apply(test!)]
fn a_profile_keeps_substituted_paths_in_a_chroot_store() {
    Unrooted::on_each_release(|test| {
        let Unrooted { workspace, store, paths } = &test;
        let root = workspace.outside("chroot");
        store.command(workspace, "nix").args(["copy", "--to"]).arg(&root).args(paths).succeeds();
        store.command(workspace, "nix-collect-garbage").succeeds();

        let real = paths.each_ref().map(|path| root.join("nix/store").join(path.file_name().unwrap()));
        test.assemble(&real);
        test.assert_kept_while_the_profile_lasts(&real, || {
            store.command(workspace, "nix-collect-garbage").env("NIX_REMOTE", &root).succeeds();
        });
    });
}

#[apply(test!)]
fn an_ordinary_user_registers_roots_through_the_daemon() {
    Unrooted::on_each_release(|test| {
        let Unrooted { workspace, store, paths } = &test;
        let as_user = store.ordinary_user(workspace);
        let _daemon = store.daemon(workspace);
        let mut assemble = as_user();
        assemble.args(["assemble", "--no-check", "--lang", "opencl", "--from", "system", "--from"]);
        assemble.arg(&paths[0]).arg("--use").arg(format!("device-libs={}", paths[0].display()));
        assemble.args(["--offload-arch", "gfx90a"]).succeeds();
        test.assert_kept_while_the_profile_lasts(paths, || {
            store.command(workspace, "nix-collect-garbage").succeeds();
        });
    });
}

#[apply(test!)]
fn inside_nix_shell_a_chroot_store_is_found_where_it_is_mounted() {
    Unrooted::on_each_release(|test| {
        let Unrooted { workspace, store, paths } = &test;
        need_nix_sandbox();
        let root = workspace.outside("chroot");
        store.command(workspace, "nix").args(["copy", "--to"]).arg(&root).args(paths).succeeds();
        store.command(workspace, "nix-collect-garbage").succeeds();
        fs::remove_dir_all(store.root.join("var")).unwrap();

        let script = r#"
            "$G" assemble --no-check --lang opencl --from system --from "$1" --use "device-libs=$1" --json
            nix-collect-garbage >&2
            "$G" compile wave.cl --offload-arch gfx90a"#;
        let mut shell = store.command(workspace, "nix");
        shell.env("NIX_REMOTE", &root).env("G", GPUSHIM).arg("shell").arg(&paths[0]);
        let lock = shell.args(["--command", "bash", "-ec", script, "bash"]).arg(&paths[0]).json();
        assert_eq!(package_of(&lock, "device-libs")["id"].as_str(), paths[0].to_str());
        assert!(!root.join("nix/store").join(paths[1].file_name().unwrap()).exists());
    });
}
