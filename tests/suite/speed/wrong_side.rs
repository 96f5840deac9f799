//! Calls between host and GPU that clang refuses only once a function of the toolchain's headers is used.

use super::{clangxx, compare, same};
use crate::support::profiles;
use crate::support::project::Project;
use crate::support::workspace::{Workspace, assert_mentions};

#[apply(test!)]
fn a_gpu_function_behind_a_header_is_refused_on_the_host() {
    // HIP 5.7's header also has builtins that the host lacks.
    for profile in [profiles::debian(), profiles::llvm19()] {
        let project = Project::with(Workspace::new(), profile);
        let source = |side: &str| {
            let code = format!("{side} void f(__half2 *x) {{ h2sin(*x); }}");
            project.write("main.hip", format!("#include <hip/hip_fp16.h>\n{code}\n"));
        };
        let flags = "-O0 --offload-host-only -c main.hip";
        source("__device__");
        assert_eq!(same(&project, 2, flags).used(), ["<hip/hip_fp16.h>"]);
        source("__host__");
        let (effects, _) = compare(&project, 1, || clangxx(&project, flags));
        assert_mentions(&effects.stderr, &["reference to __device__ function '__ocml_sin_2f16'"]);
    }
}

#[apply(test!)]
fn a_host_function_behind_a_header_is_refused_on_the_gpu_with_each_clang() {
    let hip =
        [profiles::debian(), profiles::llvm19(), profiles::llvm22()].map(|profile| (profile, "main.hip"));
    for (profile, name) in hip.into_iter().chain([(profiles::llvm19(), "main.cu")]) {
        let project = Project::with(Workspace::new(), profile);
        // The optimiser removes the call, and nothing that comes before any code names the class.
        project.write("view.h", "using View = std::string_view;\n");
        let kernel = "__attribute__((global)) void k(char *o) { *o = View(\"ab\", 2).substr(1)[0]; }";
        project.write(name, format!("#include <string>\nint first;\n#include \"view.h\"\n{kernel}\n"));
        let flags = format!("-std=c++17 -O2 -D__AMDGCN_WAVEFRONT_SIZE=64 --offload-device-only -c {name}");
        let (effects, log) = compare(&project, 2, || clangxx(&project, &flags));
        assert_mentions(&effects.stderr, &["reference to __host__ function"]);
        assert_eq!(log.all("compiling again without").len(), 1);
    }
}

#[apply(test!)]
fn a_string_view_in_a_constant_is_refused_on_the_gpu() {
    let project = Project::new();
    let kernel = "__global__ void k() { constexpr char b = std::string_view(\"ab\", 2).substr(1)[0]; }";
    project.write("main.hip", format!("#include <string_view>\n{kernel}\n"));
    let (effects, _) =
        compare(&project, 2, || clangxx(&project, "-std=c++17 -O2 --offload-device-only -c main.hip"));
    assert_mentions(&effects.stderr, &["reference to __host__ function"]);
}
