//! Plain clang prints each message that docs/troubleshooting.md lists, and stops once the cause is gone.

use std::collections::BTreeSet;

use super::read;
use crate::support::components::{component, need};
use crate::support::guide::bash;
use crate::support::oracles::kernel_source;
use crate::support::profiles;
use crate::support::workspace::{Run, Workspace, assert_mentions};

const SETUP: &str = r#"
    cp "$kernels"/* .
    echo '#include <hip/hip_runtime.h>' > runtime.hip
    printf '#include <complex>\n__global__ void k(std::complex<float> *x) { x[0] = x[1] * x[2]; }' | cat runtime.hip - > complex.hip
    printf '#include <array>\n__global__ void k(std::array<int, 2> *x) { (*x)[(*x)[0]] = 1; }' | cat runtime.hip - > array.hip
    install -D /dev/null gcc/lib/gcc/x86_64-linux-gnu/13/crtbegin.o
    echo 'extern "C" int hipInit(unsigned); int main() { return hipInit(0); }' > init.cpp
    touch empty.cu
    mkdir lld15 bundler19 bundler22 alone22
    ln -s /usr/lib/llvm-22/bin/clang alone22
    ln -s /usr/lib/llvm-15/bin/lld lld15
    cp /usr/lib/llvm-19/bin/clang-offload-bundler bundler19
    ln -s /usr/lib/llvm-22/bin/clang-offload-bundler bundler22"#;

/// Flags for the commands below. `$p15` and `$p19` are the clangs of two profiles.
const FLAGS: &str = r#"
    bare='--offload-arch=gfx90a -nogpuinc -c bare.hip'
    parse='--offload-arch=gfx90a --cuda-device-only -nogpulib -fsyntax-only -std=c++17'
    hip="$parse --rocm-path=/usr"
    cuda="--cuda-path=$profile19/cuda --cuda-device-only -fsyntax-only squares.cu"
    cuda13="--cuda-path=$(echo "$wheels"/lib/*/site-packages/nvidia/cu13) --offload-arch=sm_90 empty.cu"
    omp="-fopenmp --rocm-device-lib-path=$conda/lib/amdgcn/bitcode squares.c"
    new_cxx=$(echo "$conda"/lib/gcc/*/*/include/c++)
    p15=$profile15/bin/clang p19=$profile19/bin/clang"#;

/// A message, a command that prints it, and one that follows the page's advice.
#[rustfmt::skip]
const CASES: [(&str, &str, &str); 19] = [
    ("cannot find HIP runtime", "clang-15 $parse runtime.hip", "$p15 $parse runtime.hip"),
    ("cannot find ROCm device library", "clang-15 $bare", "$p15 $bare"),
    ("Unknown attribute kind",
        "clang-15 $bare --rocm-device-lib-path=$conda/lib/amdgcn/bitcode",
        "clang-19 $bare --rocm-device-lib-path=$conda/lib/amdgcn/bitcode"),
    ("unknown emulation", "clang-19 $bare -nogpulib -B lld15", "$p19 $bare"),
    ("Targets need to follow the format",
        "clang-19 $bare -nogpulib -B bundler22",
        "clang-19 $bare -nogpulib -B bundler19"),
    ("unable to find 'llvm-objcopy' in path",
        "PATH=/nowhere /usr/bin/clang-19 $bare -nogpulib -fgpu-rdc -B bundler19",
        "PATH=/usr/lib/llvm-19/bin /usr/bin/clang-19 $bare -nogpulib -fgpu-rdc -B bundler19"),
    ("use of undeclared identifier '__AMDGCN_WAVEFRONT_SIZE'",
        "clang-22 $hip runtime.hip",
        "clang-22 $hip runtime.hip -D__AMDGCN_WAVEFRONT_SIZE=64"),
    ("reference to __host__ function '__glibcxx_assert_fail'",
        "clang-19 $hip array.hip -stdlib++-isystem $new_cxx -stdlib++-isystem $new_cxx/*-linux-gnu",
        "$p19 $parse array.hip"),
    ("'cmath' file not found", "clang-19 $hip runtime.hip --gcc-toolchain=gcc", "$p19 $parse runtime.hip"),
    ("'thread' file not found", "clang-15 $hip runtime.hip --gcc-toolchain=gcc", "$p15 $parse runtime.hip"),
    ("invalid operands to binary expression ('std::complex",
        "clang-19 $hip complex.hip -isystem /usr/include/c++/12",
        "clang-19 $hip complex.hip -stdlib++-isystem{/usr/include,/usr/include/x86_64-linux-gnu}/c++/12"),
    ("'algorithm' file not found",
        "clang-15 $hip complex.hip -isystem /usr/include/c++/12",
        "clang-15 $hip complex.hip"),
    ("invalid target ID", "clang-15 $bare --offload-arch=gfx942", "$p19 $bare --offload-arch=gfx942"),
    ("unsupported CUDA gpu architecture", "clang-15 $cuda --offload-arch=sm_90", "clang-19 $cuda --offload-arch=sm_90"),
    ("undefined symbol: __kmpc_target_init", "clang-19 $omp --offload-arch=gfx1200", "clang-19 $omp --offload-arch=gfx90a"),
    ("'texture_fetch_functions.h' file not found",
        "clang-19 $cuda13 --cuda-device-only -fsyntax-only",
        "clang-22 $cuda13 --cuda-device-only -fsyntax-only"),
    ("posix_spawn failed",
        "PATH=/nowhere alone22/clang -no-canonical-prefixes $cuda13 -nogpuinc -nogpulib -shared -fPIC",
        "clang-22 $cuda13 -nogpuinc -nogpulib -shared -fPIC"),
    ("__cxa_call_terminate@CXXABI_",
        "clang++-19 init.cpp $conda/lib/libamdhip64.so",
        "clang++-19 init.cpp $conda/lib/libamdhip64.so $conda/lib/libstdc++.so.6"),
    ("no template named 'texture'", "clang-15 $cuda --offload-arch=sm_80", "clang-19 $cuda --offload-arch=sm_80"),
];

#[apply(test!)]
fn each_of_clangs_messages_on_the_page_has_a_case() {
    let page = read("docs/troubleshooting.md");
    let section = page.split("\n## ").find(|section| section.starts_with("By clang's")).unwrap();
    let first_cells = section.lines().filter_map(|line| line.strip_prefix("| ")?.split(" | ").next()).skip(1);
    let listed: BTreeSet<_> = first_cells.flat_map(|cell| cell.trim_matches('`').split("`, `")).collect();
    assert_eq!(listed, CASES.map(|(message, ..)| message).into());
}

#[apply(test!)]
fn clang_prints_each_message_until_its_cause_is_gone() {
    let (profile15, profile19) = (profiles::debian(), profiles::llvm19());
    need(&["/usr/bin/clang-22"]);
    let workspace = Workspace::new();
    let places = [
        ("profile15", profile15),
        ("profile19", profile19),
        ("conda", component("conda")),
        ("wheels", component("wheels13")),
    ];
    let shell = |script: &str| {
        let mut shell = bash(&workspace);
        shell.envs(places.clone()).env("kernels", kernel_source(""));
        shell.args(["-euc", &format!("{FLAGS}\n{script}")]);
        shell
    };
    shell(SETUP).succeeds();
    for (message, broken, mended) in CASES {
        assert_mentions(&shell(broken).fails(), &[message]);
        shell(mended).succeeds();
    }
}
