//! The flake and docs/nix.md, with `tests/fixtures/nix/nixpkgs.nix` in the place of nixpkgs.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::support::components::{checkout, component, need_nix_sandbox};
use crate::support::guide;
use crate::support::nix::{Release, Store, fixture};
use crate::support::workspace::{GPUSHIM, Run, Workspace, assert_mentions};

/// A copy of this checkout as a flake, locked to the stand-in.
struct Flakes {
    workspace: Workspace,
    store: Store,
    _uncollected: File,
}

impl Flakes {
    fn new(release: Release) -> Self {
        need_nix_sandbox();
        let store = Store::toolchain().under(release);
        let workspace = Workspace::new();

        // What earlier runs built is collected, unless another test is building now.
        let lock = File::create(store.root.join("building")).unwrap();
        if lock.try_lock().is_ok() {
            store.command(&workspace, "nix-collect-garbage").succeeds();
        }
        lock.lock_shared().unwrap();

        let [gpushim, nixpkgs] = ["gpushim", "nixpkgs"].map(|name| workspace.outside(name));
        for dir in [&gpushim, &nixpkgs] {
            fs::create_dir(dir).unwrap();
        }
        let flake = ["Cargo.lock", "Cargo.toml", "docs", "flake.nix", "nix", "shims", "src"].map(checkout);
        workspace.command("cp").arg("-r").args(flake).arg(&gpushim).succeeds();
        workspace.command("cp").arg("-rT").args([&fixture(""), &nixpkgs]).succeeds();
        fs::rename(nixpkgs.join("nixpkgs.nix"), nixpkgs.join("flake.nix")).unwrap();
        let programs = Path::new(GPUSHIM).parent();
        let settings =
            json!({"debian13": component("debian13"), "programs": programs, "run": workspace.dir()});
        fs::write(nixpkgs.join("settings.json"), settings.to_string()).unwrap();

        let flakes = Self { workspace, store, _uncollected: lock };
        flakes.nix(&["registry", "add", "nixpkgs"]).arg(&nixpkgs).succeeds();
        flakes.nix(&["flake", "lock", "--override-input", "nixpkgs"]).args([&nixpkgs, &gpushim]).succeeds();
        flakes
    }

    fn nix(&self, args: &[&str]) -> Command {
        let mut nix = self.store.command(&self.workspace, "nix");
        nix.args(args);
        nix
    }

    /// `nix SUBCOMMAND` on an expression that sees `pkgs`, `gpushim`, and the project's files.
    fn on_expression(&self, subcommand: &[&str], expression: &str) -> Command {
        let scope = r#"let
            gpushim = builtins.getFlake (toString ../gpushim);
            pkgs = gpushim.inputs.nixpkgs.legacyPackages.x86_64-linux;
        in "#;
        let mut nix = self.nix(subcommand);
        nix.arg("--impure")
            .arg("--file")
            .arg(self.workspace.write("test.nix", format!("{scope}{expression}")));
        nix
    }

    fn build(&self, expression: &str) -> PathBuf {
        self.on_expression(&["build"], expression).succeeds();
        let link = ["result", "result-audit"].map(|name| self.workspace.path(name));
        let link = link.iter().find(|link| link.exists()).unwrap();
        let built = link.canonicalize().unwrap();
        fs::remove_file(link).unwrap();
        built
    }

    fn read_elf(&self, file: impl AsRef<Path>) -> String {
        let mut readelf = self.workspace.command(self.store.package("llvm").join("bin/llvm-readelf"));
        readelf.args(["--notes", "--symbols"]).arg(file.as_ref()).succeeds()
    }
}

fn read_json(file: PathBuf) -> Value {
    serde_json::from_slice(&fs::read(file).unwrap()).unwrap()
}

fn names(audit: &Value, foreign: bool) -> BTreeSet<&str> {
    let packages = audit["packages"].as_array().unwrap().iter();
    let wanted = packages.filter(|package| package["foreign"] == foreign);
    wanted.map(|package| package["name"].as_str().unwrap()).collect()
}

fn follow_the_guide(release: Release) {
    let flakes = Flakes::new(release);
    let Flakes { workspace, store, .. } = &flakes;
    let mut transcript = Vec::new();
    for step in guide::steps("docs/nix.md") {
        let mut shell = store.command(workspace, "bash");
        shell.env("checkout", workspace.outside("gpushim")).env("NIX_CONFIG", "require-sigs = true");
        shell.envs(["builder", "cache", "key", "other_store"].map(|name| (name, workspace.outside(name))));
        let installed = Path::new(GPUSHIM).parent().unwrap();
        shell.env("PATH", format!("{}:{}:/usr/bin:/bin", installed.display(), release.bin().display()));
        transcript.push((step.script.clone(), step.run(shell)));
    }
    let output_of = |command: &str| &transcript.iter().find(|(block, _)| block.contains(command)).unwrap().1;

    assert_mentions(output_of("--version"), &[concat!("gpushim ", env!("CARGO_PKG_VERSION"))]);
    for object in ["from-app.o", "from-hipcc.co", "from-run.o", "from-shell.o"] {
        let found = workspace.gpushim(["inspect", "--json", object]).json();
        assert_eq!(found["code_objects"][0]["arch"], "gfx90a", "{object}");
        let audit = workspace.gpushim(["audit", "--deny-foreign", "--format", "json", object]).json();
        assert!(names(&audit, false).contains("clr"), "{audit:#}");
    }
    for arch in ["gfx90a", "gfx1030", "gfx908"] {
        let notes = flakes.read_elf(format!("result/{arch}/saxpy.co"));
        assert_mentions(&notes, &["saxpy.kd", &format!("amdgcn-amd-amdhsa--{arch}")]);
    }

    let audit = read_json(workspace.path("result-audit/gfx1030/saxpy.json"));
    assert_eq!((&audit["complete"], names(&audit, true)), (&json!(true), BTreeSet::new()), "{audit:#}");
    assert!(
        names(&audit, false).is_superset(&["clang", "clr", "lld", "rocm-device-libs"].into()),
        "{audit:#}"
    );

    let remote: Vec<_> =
        output_of("--builders").lines().filter(|line| line.starts_with("building")).collect();
    let kernels: Vec<_> = remote.iter().filter(|line| line.contains("-kernel-")).collect();
    assert!(!kernels.is_empty() && kernels.iter().all(|line| line.contains("gfx908")), "{remote:#?}");
    assert_mentions(kernels[0], &[" on '", &format!("{}'", workspace.outside("builder").display())]);

    // The other store could build nothing, and received no toolchain.
    let object = workspace.path("result/gfx908/saxpy.co").canonicalize().unwrap();
    let received = workspace.outside("other_store/nix/store");
    assert_eq!(fs::read(received.join(object.file_name().unwrap())).unwrap(), fs::read(&object).unwrap());
    let clang = store.package("clang-unwrapped").canonicalize().unwrap();
    assert!(!received.join(clang.file_name().unwrap()).exists());
}

#[apply(test!)]
fn the_guide_works_with_nix_2_8() {
    follow_the_guide(Release::V2_8);
}

#[apply(test!)]
fn the_guide_works_with_nix_2_26() {
    follow_the_guide(Release::V2_26);
}

#[apply(test!)]
fn the_library_passes_each_argument_on_as_it_is() {
    let flakes = Flakes::new(Release::V2_26);
    flakes.workspace.write("own headers/scale.h", "#define SCALE 2\n");
    flakes.workspace.write(
        "-a $(kernel).cl",
        "#include \"scale.h\"\n#include <hip/hip_version.h>\n\
         _Static_assert(sizeof(TEXT) == sizeof(\"a $b `c`\"), \"\");\n\
         #if __has_include(\"/usr/include/stdio.h\")\n#error not in the sandbox\n#endif\n\
         kernel void scale(global int *x) { *x *= SCALE * HIP_VERSION_MINOR; }\n",
    );
    let profile = r#"(gpushim.lib.mkProfile {
        inherit pkgs;
        packages = with pkgs.llvmPackages; [ clang llvm lld ];
        use = { device-libs = pkgs.rocmPackages.rocm-device-libs; lld = "lld@15"; };
        languages = [ "opencl" ];
        offloadArchs = [ "gfx90a:xnack+" ];
        codeObjectVersion = 5;
        selfTest = false;
    })"#;
    let kernels = format!(
        r#"(gpushim.lib.compile {{
            profile = {profile};
            sources = [ (./. + "/-a $(kernel).cl") ];
            includeDirs = [ (./. + "/own headers") ];
            libraries = [ pkgs.hip-headers ];
            flags = [ "-DTEXT=\"a $b `c`\"" ];
        }})"#
    );

    let object = flakes.build(&kernels).join("gfx90a:xnack+/-a $(kernel).co");
    assert_mentions(
        &flakes.read_elf(&object),
        &["scale.kd", "gfx90a:xnack+", "amdhsa.version:\n  - 1\n  - 2"],
    );
    let audit = read_json(flakes.build(&format!("{kernels}.audit")).join("gfx90a:xnack+/-a $(kernel).json"));
    assert_eq!(names(&audit, true), ["hip-headers"].into(), "{audit:#}");

    // Nix compares a second build with the first, bit for bit.
    let one = format!(r#"{kernels}.objects."-a $(kernel)"."gfx90a:xnack+""#);
    for derivation in [profile, &one] {
        flakes.on_expression(&["build", "--rebuild", "--no-link"], derivation).succeeds();
    }
    let profile = flakes.build(profile);
    flakes.workspace.gpushim(["verify", "--deep", "-p"]).arg(&profile).succeeds();
}

#[apply(test!)]
fn a_request_that_cannot_be_met_says_why() {
    let flakes = Flakes::new(Release::V2_8);
    let profile = r#"gpushim.lib.mkProfile {
        inherit pkgs;
        packages = [ pkgs.llvmPackages.clang ];
        languages = [ "opencl" ];
    }"#;
    assert_mentions(&flakes.on_expression(&["build", "-L"], profile).fails(), &["device-libs", "hint:"]);

    for (arguments, complaint) in [
        ("sources = [ ./a.cl ];", "no architecture"),
        (r#"sources = [ ]; offloadArchs = [ "gfx90a" ];"#, "one or more files"),
        (r#"sources = [ ./a.cl ./b/a.hip ]; offloadArchs = [ "gfx90a" ];"#, "one output name: a.cl a.hip"),
    ] {
        let kernels = format!("gpushim.lib.compile {{ profile = {profile}; {arguments} }}");
        assert_mentions(&flakes.on_expression(&["build"], &kernels).fails(), &[complaint]);
    }
}

#[apply(test!)]
fn the_overlay_gives_the_package_and_its_source_holds_the_crate() {
    let flakes = Flakes::new(Release::V2_26);
    let overlaid = "(gpushim.overlays.default pkgs pkgs).gpushim";
    let package = flakes.build(overlaid);
    assert_eq!(package, flakes.build("gpushim.packages.x86_64-linux.default"));
    for file in ["bin/gpushim-shim", "share/man/man1/gpushim-assemble.1", "share/zsh/site-functions/_gpushim"]
    {
        assert!(package.join(file).metadata().unwrap().len() > 0, "{file}");
    }

    let source =
        PathBuf::from(flakes.on_expression(&["eval", "--raw"], &format!("{overlaid}.src")).succeeds());
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--offline", "--no-deps", "--format-version=1", "--manifest-path"]);
    assert_eq!(cargo.arg(source.join("Cargo.toml")).json()["packages"][0]["name"], "gpushim");
    assert!(source.join("shims/main.rs").exists() && !source.join("docs").exists());

    let rust =
        flakes.nix(&["develop", "../gpushim", "--command", "/usr/bin/printenv", "packages"]).succeeds();
    assert_eq!(rust.split_whitespace().count(), 4);
}
