//! `gpushim.toml`, the lock beside it, and `--locked`.

use std::fs;

use serde_json::Value;

use super::{assemble, copy_of_bitcode};
use crate::support::components::need_debians_hip;
use crate::support::profiles;
use crate::support::project::SYSTEM_BITCODE;
use crate::support::spack::Site;
use crate::support::workspace::{Run, Workspace, assert_mentions};

const CONFIG: &str = "format = 1
from = [\"system\"]
lang = [\"opencl\"]
offload-arch = [\"gfx90a\", \"gfx906\"]

[use]
clang = \"clang-15\"
";

#[apply(test!)]
fn the_file_means_what_the_flags_do_however_it_was_saved() {
    need_debians_hip();
    let workspace = Workspace::new();
    let flags = "--from system --lang opencl --offload-arch gfx906,gfx90a --use clang=clang-15";
    let expected = assemble(&workspace, &format!("{flags} --json --no-check")).succeeds();
    let from_windows = format!("\u{feff}{}", CONFIG.replace('\n', "  \r\n"));
    let loosely =
        "from = 'system' # ours\nlang = 'opencl'\noffload_arch = 'gfx906, gfx90a'\nuse.clang = 'clang-15'";
    fs::create_dir(workspace.path("src")).unwrap();
    for text in [CONFIG, &from_windows, loosely] {
        workspace.write("gpushim.toml", text);
        assert_eq!(
            assemble(&workspace, "--json --no-check").current_dir(workspace.path("src")).succeeds(),
            expected
        );
    }
    assert_eq!(fs::read_to_string(workspace.path("gpushim.lock")).unwrap(), expected);
    assert_eq!(fs::read_dir(workspace.path("src")).unwrap().count(), 0);

    // A flag wins over the file, and the project's lock stays the file's.
    let lock = assemble(&workspace, "--json --no-check --offload-arch gfx908").json();
    assert_eq!(lock["offload_archs"], serde_json::json!(["gfx908"]));
    assert_eq!(fs::read_to_string(workspace.path("gpushim.lock")).unwrap(), expected);
}

#[apply(test!)]
fn a_mistake_in_the_file_is_given_with_its_line() {
    const EMPTY: &str = "a value is empty";
    let workspace = Workspace::new();
    let utf16: Vec<_> = format!("\u{feff}{CONFIG}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let cases: [(&[u8], &[&str]); 14] = [
        (b"\noffload-archs = []", &["line 2", "unknown field `offload-archs`", "offload-arch"]),
        (b"lang = ['hip', 'sycl']", &["line 1", "unknown language `sycl`"]),
        (b"\n\n[use]\nclangd = 'x'", &["line 4", "clangd"]),
        ("from = \u{201c}system\u{201d}".as_bytes(), &["line 1"]),
        (b"from = 3", &["line 1", "a string or a list of strings"]),
        (b"\nfrom = \r\nlang = 'hip'", &["line 2", EMPTY]),
        (b"\nformat =", &["line 2", EMPTY]),
        (b"lang = # to do", &["line 1", EMPTY]),
        (b"\nfrom = ''", &["line 2", EMPTY]),
        (b"from = ['system', ' ']", &["line 1", EMPTY]),
        (b"offload-arch = 'gfx90a,'", &["line 1", EMPTY]),
        (b"[use]\nlld = 'lld-15'\nclang = ''", &["line 3", EMPTY]),
        (b"format = 2\nnew-key = 1", &["format 2", "upgrade gpushim"]),
        (&utf16, &["UTF-8"]),
    ];
    for (text, parts) in cases {
        workspace.write("gpushim.toml", text);
        let message = assemble(&workspace, "").fails();
        assert_mentions(&message, parts);
        assert_mentions(&message, &["gpushim.toml"]);
    }
}

#[apply(test!)]
fn a_lock_gives_the_same_profile_however_it_was_saved() {
    let profile = profiles::debian();
    let workspace = Workspace::new();
    let original = fs::read_to_string(profile.join("gpushim.lock")).unwrap();
    let compact = serde_json::from_str::<Value>(&original).unwrap().to_string();
    for text in [format!("\u{feff}{}", original.replace('\n', "\r\n")), compact] {
        workspace.write("gpushim.lock", text);
        assert_eq!(assemble(&workspace, "--locked gpushim.lock --no-check --json").succeeds(), original);
    }
    workspace.write("gpushim.lock", original.replacen("  \"id\"", "<<<<<<< HEAD\n  \"id\"", 1));
    assert_mentions(&assemble(&workspace, "--locked").fails(), &["gpushim.lock is damaged", "line"]);
    assert_eq!(assemble(&workspace, "--locked gpushim.lock --lang hip").outcome().code, Some(2));
}

#[apply(test!)]
fn a_lock_names_each_missing_package_and_how_to_install_it() {
    let workspace = Workspace::new();
    let site = Site::installed(&workspace, "0.23", "plain");
    let mut lock = assemble(&workspace, "--lang hip --dry-run --json --from").arg(site.env()).json();
    workspace.write("here.lock", lock.to_string());
    assert_eq!(assemble(&workspace, "--locked here.lock --dry-run --json").json()["id"], lock["id"]);

    let linker = &mut lock["components"]["linker"]["package"];
    (linker["version"], linker["id"]) = ("9.9".into(), "binutils_9.9_amd64".into());
    workspace.write("elsewhere.lock", lock.to_string());
    fs::remove_dir_all(&site.dir).unwrap();
    let refusal = assemble(&workspace, "--locked elsewhere.lock").fails();
    for role in ["clang", "hip"] {
        let package = &lock["components"][role]["package"];
        assert_mentions(
            &refusal,
            &[
                package["name"].as_str().unwrap(),
                &format!("spack install /{}", package["id"].as_str().unwrap()),
            ],
        );
    }
    assert_mentions(&refusal, &["apt-get install", "=9.9"]);
    assert!(!workspace.path(".gpushim").exists());
}

#[apply(test!)]
fn a_lock_refuses_files_that_have_changed() {
    need_debians_hip();
    let workspace = Workspace::new();
    let libraries = copy_of_bitcode(&workspace, SYSTEM_BITCODE, "asanrtl");
    let lock = assemble(
        &workspace,
        &format!("--lang opencl --dry-run --json --use device-libs={}", libraries.display()),
    )
    .succeeds();
    workspace.write("gpushim.lock", &lock);
    assert_eq!(assemble(&workspace, "--locked --dry-run --json").succeeds(), lock);
    fs::copy(libraries.join("oclc_daz_opt_on.bc"), libraries.join("oclc_daz_opt_off.bc")).unwrap();
    assert_mentions(
        &assemble(&workspace, "--locked").fails(),
        &["device-libs: the files of", "have changed"],
    );
}
