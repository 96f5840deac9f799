//! On a root that the real dpkg fills.

use std::fs;
use std::process::Command;

use camino::Utf8Path;

use crate::sources::{Integrity, Owners};

/// `/lib` is merged into `/usr`, and `wrapper` diverts a file of `tool`.
const SET_UP: &str = r#"
    mkdir -p root/var/lib/dpkg root/usr/lib
    ln -s usr/lib root/lib
    install() {
        mkdir -p -m 755 "$1/DEBIAN" "$1/${2%/*}"
        echo "$1" >"$1/$2"
        printf "Package: $1\nVersion: 1:2-3\nArchitecture: all\nMaintainer: none\nDescription: é\n$3" >"$1/DEBIAN/control"
        dpkg-deb --build "$1"
        dpkg --root="$PWD/root" --log=/dev/null --force-not-root --force-depends --install "$1.deb"
    }
    install library 'lib/lib x/libx.so' 'Provides: virtual (= 1)\nDepends: tool\n'
    install early usr/share/early/data
    install unchosen usr/share/unchosen/data
    install tool usr/bin/tool 'Depends: absent | virtual:any (>= 1) | unchosen\nPre-Depends: early\n'
    dpkg-divert --root="$PWD/root" --package wrapper --rename --divert /usr/bin/tool.real --add /usr/bin/tool
    install wrapper usr/bin/tool
"#;

#[test]
#[ignore = "needs dpkg; `make test` runs it"]
fn follows_alternatives_diversions_and_a_merged_usr() {
    let scratch = tempfile::tempdir().unwrap();
    let mut shell = Command::new("sh");
    shell.args(["-ec", SET_UP]).current_dir(&scratch).env("PATH", "/usr/bin:/usr/sbin:/bin:/sbin");
    let output = shell.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let root = Utf8Path::from_path(scratch.path()).unwrap().join("root").canonicalize_utf8().unwrap();

    let source = super::recognise(&root).unwrap().unwrap();
    let names: Vec<_> = source.entries().iter().map(|entry| entry.package.name.as_str()).collect();
    assert_eq!(names, ["early", "library", "tool", "unchosen", "wrapper"]);
    let [early, library, tool, wrapper] = [0, 1, 2, 4];
    assert_eq!(source.entries()[tool].dependencies, [early, library]);
    assert_eq!(source.files(library).unwrap(), [root.join("usr/lib/lib x/libx.so")]);
    assert_eq!(
        source.find_files(&|name| name.starts_with("tool") || name == "bin").unwrap(),
        [(tool, root.join("usr/bin/tool.real")), (wrapper, root.join("usr/bin/tool"))]
    );

    let mut owners = Owners::new(&[root.to_string()]);
    for (path, expected) in [
        ("usr/lib/lib x/libx.so", Some("library")),
        ("usr/lib/lib x", Some("library")),
        ("usr/bin/tool", Some("wrapper")),
        ("usr/bin/tool.real", Some("tool")),
        ("usr/bin", None),
        ("var/lib/dpkg/status", None),
    ] {
        assert_eq!(owners.owner(&root.join(path)).map(|package| package.name).as_deref(), expected, "{path}");
    }

    assert_eq!(source.check_integrity(tool), Integrity::Intact);
    fs::write(root.join("usr/bin/tool.real"), "edited").unwrap();
    let difference = format!("{root}/usr/bin/tool.real differs from the file that was installed");
    assert_eq!(source.check_integrity(tool), Integrity::Damaged(vec![difference]));
    assert_eq!(source.check_integrity(wrapper), Integrity::Intact);
}
