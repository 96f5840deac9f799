use std::fs;
use std::process::Command;

use serde_json::json;

use super::{clang, workspace};
use crate::support::components::component;
use crate::support::oracles::{assert_agrees, inspect, kernel_source, outline, readelf_cubin};
use crate::support::workspace::{Run, Workspace};

fn cuda(workspace: &Workspace, arch: &str) -> Command {
    let mut command = clang(workspace, 19);
    command.args(["-nogpuinc", "--cuda-feature=+ptx80", &format!("--offload-arch={arch}"), "-xcuda"]);
    command.arg(kernel_source("bare.hip"));
    command
}

/// With `ARCH.ptx` and `ARCH.cubin` for sm_80 and sm_90a, and `plain.fatbin` and `small.fatbin` of them.
pub fn workspace_with_samples() -> Workspace {
    let workspace = workspace();
    let [ptxas, fatbinary] = ["cuda/bin/ptxas", "cuda/bin/fatbinary"].map(component);

    for arch in ["sm_80", "sm_90a"] {
        let ptx = format!("{arch}.ptx");
        cuda(&workspace, arch).args(["--cuda-device-only", "-S", "-o", &ptx]).succeeds();
        workspace.command(&ptxas).args(["-arch", arch, &ptx, "-o", &format!("{arch}.cubin")]).succeeds();
    }
    let images = [
        "--image3=kind=elf,sm=80,file=sm_80.cubin",
        "--image3=kind=elf,sm=90a,file=sm_90a.cubin",
        "--image3=kind=ptx,sm=80,file=sm_80.ptx",
    ];
    for (name, option) in [("plain", "--compress=false"), ("small", "--compress-all")] {
        workspace
            .command(&fatbinary)
            .args(["-64", option, &format!("--create={name}.fatbin")])
            .args(images)
            .succeeds();
    }
    workspace
}

#[apply(test!)]
fn cubins_and_ptx_are_read_alone_in_fatbins_and_in_objects() {
    let workspace = workspace_with_samples();
    assert_agrees(&inspect(&workspace, "sm_80.cubin")[0], &readelf_cubin(&workspace, "sm_80.cubin"));
    assert_eq!(inspect(&workspace, "sm_80.cubin")[0]["producers"], json!(["CUDA 12.4"]));
    assert_eq!(outline(&inspect(&workspace, "sm_90a.cubin")), ["sm_90a: fill"]);
    let ptx = json!({ "arch": "sm_90a", "kind": "ptx", "producers": ["PTX ISA 8.0"], "kernels": [{ "name": "fill" }] });
    assert_agrees(&inspect(&workspace, "sm_90a.ptx")[0], &ptx);

    let read = |name: &str| fs::read(workspace.path(name)).unwrap();
    assert!(read("small.fatbin").len() < read("plain.fatbin").len());
    let mut host = cuda(&workspace, "sm_80");
    host.args(["--cuda-host-only", "-Xclang", "-fcuda-include-gpubinary", "-Xclang", "small.fatbin"]);
    host.args(["-Xclang", "-target-sdk-version=12.4", "-c", "-o", "host.o"]).succeeds();
    for file in ["plain.fatbin", "small.fatbin", "host.o"] {
        assert_eq!(outline(&inspect(&workspace, file)), ["sm_80: fill", "sm_80: fill", "sm_90a: fill"]);
        workspace.gpushim(["inspect", "--extract", "out", file]).succeeds();
        for cubin in ["sm_80.cubin", "sm_90a.cubin"] {
            assert!(read(&format!("out/{file}.{cubin}")) == read(cubin), "{file} {cubin}");
        }
        let mut ptxas = workspace.command(component("cuda/bin/ptxas"));
        ptxas.args(["-arch", "sm_80", &format!("out/{file}.sm_80.ptx")]).succeeds();
    }
    assert_eq!(inspect(&workspace, "host.o")[0]["location"][0], ".nv_fatbin");
}
