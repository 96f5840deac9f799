//! Kinds of call, each made through a profile and with the same clang or hipcc alone. They must agree
//! in status, messages, depfiles and outputs, but for what docs/differences.md lists.

mod calls;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::support::components::{checkout, component, need};
use crate::support::profiles;
use crate::support::project::{SYSTEM_BITCODE, files_below};
use crate::support::workspace::{Run, Workspace};

/// `$CC`, `$CXX` and `$HIPCC` are the programs. `$GPU` is `$CXX` for gfx90a, without HIP's headers.
struct Toolchain {
    variables: Vec<(&'static str, String)>,
}

impl Toolchain {
    fn profile(profile: &Path) -> Self {
        let bin = profile.join("bin");
        Self::new(&bin, "", bin.join("hipcc").to_str().unwrap(), "/usr/bin:/bin")
    }

    /// With the flags that plain clang needs in order to find the same parts.
    fn plain(llvm: u32, parts: &str) -> Self {
        let bin = PathBuf::from(format!("/usr/lib/llvm-{llvm}/bin"));
        let flags = format!("--start-no-unused-arguments {parts} --end-no-unused-arguments");
        Self::new(&bin, &flags, "/usr/bin/hipcc", &format!("{}:/usr/bin:/bin", bin.display()))
    }

    fn new(bin: &Path, flags: &str, hipcc: &str, path: &str) -> Self {
        let [cc, cxx] = ["clang", "clang++"].map(|name| format!("{} {flags}", bin.join(name).display()));
        let gpu = format!("{cxx} --offload-arch=gfx90a -nogpuinc");
        let hipcc = format!("{hipcc} --offload-arch=gfx90a -nogpuinc");
        Self {
            variables: vec![("CC", cc), ("CXX", cxx), ("GPU", gpu), ("HIPCC", hipcc), ("PATH", path.into())],
        }
    }

    /// The status, the streams and each file, in the one directory that both toolchains use in turn.
    fn effects(&self, workspace: &Workspace, script: &str) -> BTreeMap<String, String> {
        fs::remove_dir_all(workspace.dir()).unwrap();
        calls::FILES.iter().for_each(|(name, text)| _ = workspace.write(name, text));
        let outcome = workspace.command("bash").args(["-ec", script]).envs(self.variables.clone()).outcome();
        let mut effects = BTreeMap::from([
            ("status".into(), format!("{:?}", outcome.code)),
            (
                "stdout".into(),
                if script.contains(" -M") { rules(workspace, &outcome.stdout) } else { outcome.stdout },
            ),
            ("stderr".into(), messages(&outcome.stderr)),
        ]);
        for file in files_below(&workspace.dir()) {
            let name = file.strip_prefix(workspace.dir()).unwrap().to_str().unwrap().to_owned();
            let text = match name.rsplit_once('.') {
                _ if calls::FILES.iter().any(|(given, _)| *given == name) => continue,
                Some((_, "d")) => rules(workspace, &fs::read_to_string(&file).unwrap()),
                // These hold the command line or the toolchain's paths, so only their being there is compared.
                Some((_, "json" | "pch" | "gch" | "dia" | "any")) => String::new(),
                // A link has our run path.
                None | Some((_, "so" | "out")) => symbols(workspace, &file),
                Some(_) => workspace.command("sha256sum").arg(&file).succeeds(),
            };
            effects.insert(name, text);
        }
        effects
    }
}

/// The driver calls itself by the name of its file, and names temporary files at random.
fn messages(stderr: &str) -> String {
    let is_random = |word: &str| word.starts_with("/tmp/") && !word.ends_with("/ld:");
    let line = |line: &str| {
        let line = line
            .split_once(": ")
            .filter(|(name, _)| name.starts_with("clang"))
            .map_or(line, |(_, rest)| rest);
        let words = line.split(' ').filter(|word| !is_random(word));
        // The linker is reached through the profile.
        words.map(|word| if word.ends_with("/ld:") { "ld:" } else { word }).collect::<Vec<_>>().join(" ")
            + "\n"
    };
    // A crash report has the command line.
    let lines = stderr.lines().take_while(|line| !line.starts_with("PLEASE submit"));
    lines.filter(|line| !line.starts_with("hint: ")).map(line).collect()
}

/// Without the lock, and with each header by its real path.
fn rules(workspace: &Workspace, text: &str) -> String {
    let words = text.split_whitespace().filter(|word| *word != "\\" && !word.contains("gpushim.lock"));
    let real = |word: &str| match word.starts_with('/') {
        true => fs::canonicalize(workspace.path(word.trim_end_matches(':')))
            .unwrap_or(word.into())
            .display()
            .to_string(),
        false => word.into(),
    };
    words.map(real).collect::<Vec<_>>().join("\n")
}

fn symbols(workspace: &Workspace, file: &Path) -> String {
    let list = "nm --format=just-symbols \"$0\"; readelf -d \"$0\" | grep NEEDED | sort";
    workspace.command("sh").args(["-c", list]).arg(file).outcome().stdout
}

fn differences(ours: &Toolchain, plain: &Toolchain, workspace: &Workspace, script: &str) -> Vec<String> {
    let (expected, found) = (plain.effects(workspace, script), ours.effects(workspace, script));
    // A call that fails for want of a file or a tool would agree too.
    if (expected["status"] != "Some(0)") != script.ends_with("# fails") {
        return vec![format!("{script}\n  is marked wrongly: plain clang says {}", expected["stderr"])];
    }
    let mut names: Vec<_> = expected.keys().chain(found.keys()).collect();
    names.sort();
    names.dedup();
    let differing = names.into_iter().filter(|name| expected.get(*name) != found.get(*name));
    differing
        .map(|name| {
            format!(
                "{script}\n  {name}: plain {:?}\n  {name}: ours  {:?}",
                expected.get(name),
                found.get(name)
            )
        })
        .collect()
}

#[track_caller]
fn assert_agree((ours, plain): (Toolchain, Toolchain), scripts: &str) {
    let workspace = Workspace::new();
    let all = scripts.trim().lines().flat_map(|script| differences(&ours, &plain, &workspace, script.trim()));
    let report = Vec::from_iter(all).join("\n");
    assert!(report.is_empty(), "{report}");
}

fn clang15() -> (Toolchain, Toolchain) {
    need(&["/usr/bin/hipcc"]);
    let parts = format!("--rocm-path=/usr --rocm-device-lib-path={SYSTEM_BITCODE}");
    (Toolchain::profile(&profiles::debian()), Toolchain::plain(15, &parts))
}

fn clang19() -> (Toolchain, Toolchain) {
    let profile = profiles::llvm19();
    let parts = format!(
        "--rocm-path={0} --rocm-device-lib-path={1} --cuda-path={0}/cuda",
        profile.display(),
        component("conda/lib/amdgcn/bitcode").display()
    );
    (Toolchain::profile(&profile), Toolchain::plain(19, &parts))
}

#[apply(test!)]
fn host_compiles_agree() {
    assert_agree(clang15(), calls::HOST_COMPILES);
}

#[apply(test!)]
fn links_agree() {
    assert_agree(clang15(), calls::LINKS);
}

#[apply(test!)]
fn depfiles_and_search_paths_agree() {
    assert_agree(clang15(), calls::DEPFILES);
}

#[apply(test!)]
fn gpu_compiles_agree() {
    assert_agree(clang15(), calls::GPU);
}

#[apply(test!)]
fn hipcc_agrees() {
    assert_agree(clang15(), calls::HIPCC);
}

#[apply(test!)]
fn clang_19_agrees() {
    assert_agree(clang19(), calls::CLANG_19);
}

#[apply(test!)]
fn each_intended_difference_is_real_and_in_the_manual() {
    let manual = fs::read_to_string(checkout("docs/differences.md")).unwrap();
    let ((ours, plain), workspace) = (clang15(), Workspace::new());
    for (row, script) in calls::INTENDED {
        assert!(manual.contains(&format!("| {row} |")), "the manual lacks {row}");
        assert_ne!(ours.effects(&workspace, script), plain.effects(&workspace, script), "{script}");
    }
}
