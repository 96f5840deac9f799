//! Packages made by the real `rpmbuild`, in a database made by the real `rpm`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::components::need;
use super::workspace::{Run, Workspace};

const PROGRAMS: [&str; 4] = ["/usr/bin/rpm", "/usr/bin/rpmbuild", "/usr/bin/sqlite3", "/usr/bin/db_load"];

pub struct RpmRoot<'a> {
    workspace: &'a Workspace,
    pub dir: PathBuf,
}

impl<'a> RpmRoot<'a> {
    pub fn new(workspace: &'a Workspace) -> Self {
        need(&PROGRAMS);
        Self { workspace, dir: workspace.outside("rpm-root") }
    }

    pub fn rpm(&self) -> Command {
        let mut command = self.workspace.command("rpm");
        command.arg("--dbpath").arg(self.dir.join("var/lib/rpm"));
        command
    }

    /// `preamble` holds `Version:` and the like. `script` makes the files in its working directory,
    /// and `files` is the `%files` section.
    pub fn install(&self, name: &str, preamble: &str, script: &str, files: &str) {
        let top = self.workspace.outside(&format!("rpmbuild-{name}"));
        let staged = top.join("staged");
        fs::create_dir_all(&staged).unwrap();
        self.workspace.command("sh").args(["-ec", script]).current_dir(&staged).succeeds();
        let spec = format!(
            "%define _binary_payload w0.gzdio\n%define _build_id_links none\n%define _rpmfilename built.rpm\n\
             Name: {name}\nRelease: 1.el9\nSummary: test\nLicense: MIT\nAutoReqProv: no\n{preamble}\n\
             %description\ntest\n%files\n{files}\n"
        );
        fs::write(top.join("package.spec"), spec).unwrap();
        let mut build = self.workspace.command("rpmbuild");
        build.arg("--define").arg(format!("_topdir {}", top.display())).arg("--buildroot").arg(&staged);
        build.args(["-bb", "--noclean", "--nodeps"]).arg(top.join("package.spec")).succeeds();

        // Unpacking into a root needs privilege, so rpm fills the database and `cp` the tree.
        self.rpm().args(["--install", "--justdb", "--nodeps"]).arg(top.join("RPMS/built.rpm")).succeeds();
        self.workspace.command("cp").arg("-aT").arg(&staged).arg(&self.dir).succeeds();
    }

    /// Moves the headers into a Berkeley DB file, as RHEL 8 keeps them. Debian's rpm only reads that form.
    pub fn convert_to_berkeley_db(&self) {
        let database = self.path("var/lib/rpm");
        let rows = "SELECT printf(' %02x000000%s %s', hnum, char(10), lower(hex(blob))) FROM Packages";
        let rows = self.workspace.command("sqlite3").arg(database.join("rpmdb.sqlite")).arg(rows).succeeds();
        let dump = format!("VERSION=3\nformat=bytevalue\ntype=hash\nHEADER=END\n{rows}DATA=END\n");
        let dump = self.workspace.write("headers.dump", dump);
        fs::remove_dir_all(&database).unwrap();
        fs::create_dir(&database).unwrap();
        self.workspace.command("db_load").arg("-f").arg(dump).arg(database.join("Packages")).succeeds();
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.dir.join(relative)
    }
}
