use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use super::bad_input::bundle;
use super::{hip, workspace};
use crate::support::oracles;
use crate::support::workspace::{Run, Workspace, assert_mentions};

fn names_in(dir: &Path) -> Vec<String> {
    let entries = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names = Vec::from_iter(entries);
    names.sort();
    names
}

#[apply(test!)]
fn extracted_files_are_the_bundlers_and_none_replaces_another() {
    let workspace = workspace();
    let mut expected = Vec::new();
    for (dir, kernel) in [("a", "first"), ("b", "second")] {
        fs::create_dir(workspace.path(dir)).unwrap();
        let object = format!("{dir}/k.o");
        hip(&workspace, 19, kernel).args(["--offload-compress", "-o", &object]).succeeds();
        expected.extend(oracles::hip_images(&workspace, 19, &object));
    }
    let report = workspace.gpushim(["inspect", "--json", "--extract", "new/out", "a/k.o", "b/k.o"]).json();
    let names = names_in(&workspace.path("new/out"));
    assert_eq!(names.len(), 4);
    assert!(names.contains(&"k.o.gfx90a_xnack+.co".to_owned()), "{names:?}");
    for (object, image) in report["code_objects"].as_array().unwrap().iter().zip(expected) {
        let extracted = workspace.path(object["extracted"].as_str().unwrap());
        assert!(fs::read(extracted).unwrap() == fs::read(image).unwrap());
    }
}

#[apply(test!)]
fn no_name_in_a_bundle_places_a_file_outside_the_directory() {
    let workspace = Workspace::new();
    let absolute = format!("hip-amdgcn--{}", workspace.path("absolute").display());
    let long = format!("hip-amdgcn--gfx{}", "é".repeat(400));
    let ids = ["hip-amdgcn--/../../up", "hip-amdgcn--..", "hip-amdgcn--gfx\0\n\x1b[2J", &absolute, &long];
    workspace.write("odd.hipfb", bundle(&ids.map(|id| (id, &b"contents"[..]))));

    let text = workspace.gpushim(["inspect", "--extract", "a/out", "odd.hipfb"]).succeeds();
    assert!(!text.contains('\x1b'), "{text:?}");
    assert_eq!(names_in(&workspace.path("a/out")).len(), ids.len());
    assert_eq!(names_in(&workspace.path("a")), ["out"]);
    assert_eq!(names_in(&workspace.dir()), ["a", "odd.hipfb"]);
}

#[apply(test!)]
fn a_link_in_the_directory_is_replaced_and_not_written_through() {
    let workspace = Workspace::new();
    workspace.write("k", bundle(&[("hip-amdgcn--gfx90a", b"contents")]));
    let precious = workspace.write("precious", "mine");
    fs::create_dir(workspace.path("out")).unwrap();
    symlink(&precious, workspace.path("out/k.gfx90a.bin")).unwrap();

    workspace.gpushim(["inspect", "--extract", "out", "k"]).succeeds();
    assert_eq!(fs::read_to_string(workspace.path("out/k.gfx90a.bin")).unwrap(), "contents");
    assert_mentions(
        &workspace.gpushim(["inspect", "--extract", "precious", "k"]).fails(),
        &["cannot create precious"],
    );
    assert_eq!(fs::read_to_string(precious).unwrap(), "mine");
}
