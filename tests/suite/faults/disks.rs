//! Disks that are full, damaged, shared, or hold the user's own files.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use crate::support::components::need_user_namespaces;
use crate::support::small::{Small, backdate, children, under};
use crate::support::workspace::{Run, Workspace, assert_mentions};

/// A real file system whose size a test sets, in a mount namespace that a waiting process holds.
struct Disk {
    holder: Child,
    dir: PathBuf,
}

impl Disk {
    fn mount(workspace: &Workspace) -> Self {
        need_user_namespaces();
        let dir = workspace.outside("disk");
        fs::create_dir(&dir).unwrap();
        let mut holder = workspace.command("unshare");
        holder.args(["-Urm", "sh", "-ec", r#"mount -t tmpfs tmpfs "$0"; echo; read -r _"#]).arg(&dir);
        let mut holder = holder.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let is_mounted = BufReader::new(holder.stdout.take().unwrap()).lines().next().is_some();
        assert!(is_mounted);
        Self { holder, dir }
    }

    fn enter(&self, command: &Command) -> Command {
        let (target, dir) = (self.holder.id().to_string(), command.get_current_dir().unwrap().display());
        under(
            &["nsenter", "-U", "-m", "--preserve-credentials", "-t", &target, "env", "-C", &dir.to_string()],
            command,
        )
    }

    fn leave_free(&self, workspace: &Workspace, kibibytes: u64) {
        let script = r#"rm -f "$0/filler"
            mount -o "remount,size=$(( $(df --output=used -k "$0" | tail -1) + 4 + $1 ))k" "$0"
            echo >"$0/filler""#;
        self.enter(workspace.command("sh").args(["-ec", script]).arg(&self.dir).arg(kibibytes.to_string()))
            .succeeds();
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        self.holder.wait().unwrap();
    }
}

#[apply(test!)]
fn a_full_disk_loses_nothing() {
    let small = Small::new();
    let workspace = &small.workspace;
    let disk = Disk::mount(workspace);
    let profile = disk.dir.join("profile");
    let on_disk =
        |command: &mut Command| disk.enter(command.env("GPUSHIM_PROFILE", &profile).env("HOME", &disk.dir));
    let compile = |output: &Path| on_disk(workspace.gpushim(["compile", "wave.cl", "-o"]).arg(output));
    on_disk(&mut small.assemble("gfx90a")).succeeds();
    let list = || {
        disk.enter(workspace.command("ls").arg("-A").arg(disk.dir.join(".profile.generations"))).succeeds()
    };
    let before = list();

    for free in [1024, 0] {
        disk.leave_free(workspace, free);
        assert_mentions(&on_disk(&mut small.assemble("gfx908")).fails(), &["cannot write", "No space left"]);
        assert_eq!(list(), before);
    }
    on_disk(&mut workspace.gpushim(["verify"])).succeeds();
    on_disk(&mut workspace.gpushim(["gc"])).succeeds();
    let output = disk.dir.join("wave.co");
    assert_ne!(compile(&output).outcome().code, Some(0));
    disk.enter(workspace.command("test").arg("!").arg("-s").arg(&output)).succeeds();
    let unrecorded = compile("wave.co".as_ref()).env("TMPDIR", workspace.home()).outcome();
    assert_eq!(unrecorded.code, Some(0), "{}", unrecorded.stderr);
    assert_mentions(&workspace.gpushim(["inspect", "wave.co"]).succeeds(), &["gfx90a"]);
}

#[apply(test!)]
fn a_damaged_cache_changes_nothing() {
    let small = Small::new();
    let workspace = &small.workspace;
    let build = || {
        let lock = small.assemble("gfx90a").arg("--json").succeeds();
        small.compile("wave.co").succeeds();
        workspace.gpushim(["verify"]).succeeds();
        let audit = workspace.gpushim(["audit", "--format=json", "--deny-incomplete", "wave.co"]).json();
        (lock, fs::read(workspace.path("wave.co")).unwrap(), audit["packages"].clone())
    };
    let sound = build();
    let entries: Vec<_> =
        children(&workspace.home().join(".cache/gpushim")).iter().flat_map(|kind| children(kind)).collect();
    assert!(entries.len() > 3, "{entries:?}");
    for entry in entries.iter().filter(|entry| entry.is_file()) {
        let text = String::from_utf8_lossy(&fs::read(entry).unwrap()).replacen(['1', 'a'], "2", 1);
        fs::write(entry, &text.as_bytes()[..text.len().min(200)]).unwrap();
    }
    assert!(build() == sound);
    fs::remove_dir_all(workspace.home().join(".cache/gpushim")).unwrap();
    fs::write(workspace.home().join(".cache/gpushim"), "in the way").unwrap();
    assert!(build() == sound);
}

#[apply(test!)]
fn assemble_never_replaces_what_is_not_a_profile() {
    let small = Small::new();
    let workspace = &small.workspace;
    for file in ["file", "dir/notes", "checkout/gpushim.lock", "prefix/bin/tool"] {
        workspace.write(file, "mine");
    }
    for (link, target) in [("link", "dir"), ("dangling", "unmounted/dir"), ("loop", "loop")] {
        symlink(target, workspace.path(link)).unwrap();
    }
    let state = || workspace.command("find").args([".", "-printf", "%p %y %l %i\n"]).succeeds();
    let before = state();
    for place in ["file", "dir", "dir/", "checkout", "link", "link/", "dangling", "loop", ".", "..", "/"] {
        assert_mentions(&small.assemble("gfx90a").args(["-o", place]).fails(), &["not a profile", "hint: "]);
    }
    for place in ["file", "prefix"] {
        assert_mentions(
            &small.assemble("gfx90a").args(["--in-place", "-o", place]).fails(),
            &["not a profile"],
        );
    }
    assert_eq!(state(), before);
}

#[apply(test!)]
fn nothing_is_asked_of_the_disk_that_nfs_or_lustre_may_refuse() {
    let small = Small::assembled();
    let (workspace, first) = (&small.workspace, small.generation());
    let log = workspace.outside("calls");
    let check = |command: &Command| {
        let calls = "--trace=%file,flock,fcntl,fallocate,fsetxattr";
        under(&["strace", "--follow-forks", calls, "--output", log.to_str().unwrap()], command).succeeds();
        let log = fs::read_to_string(&log).unwrap();
        assert!(log.contains("rename"), "{log}");
        let refused =
            [" flock(", "F_SETLK", "F_OFD_", "O_TMPFILE", "RENAME_", " link(", " linkat(", "setxattr("];
        assert_eq!(log.lines().find(|line| refused.iter().any(|call| line.contains(call))), None);
    };
    check(&small.assemble("gfx908"));
    check(&small.compile("wave.co"));
    backdate(&first, 25);
    check(&workspace.gpushim(["gc", "--max-age=0s"]));
}
