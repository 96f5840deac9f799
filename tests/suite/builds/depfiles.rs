//! Whether make rebuilds an object when a header changes that plain clang's depfile would miss.

use std::fs;

use crate::support::components::need_user_namespaces;
use crate::support::profiles;
use crate::support::project::Project;
use crate::support::workspace::{Run, Workspace, assert_mentions};

const GPU_ONLY: &str = "#ifdef __HIP_DEVICE_COMPILE__\n#include \"gpu.h\"\n#endif\n";

#[apply(test!)]
fn make_rebuilds_after_a_change_that_only_the_gpu_sees() {
    for profile in [profiles::debian(), profiles::llvm22()] {
        let project = Project::with(Workspace::new(), profile);
        project.write("k.hip", GPU_ONLY);
        project.write("gpu.h", "");
        project.write("Makefile", "k.o: k.hip\n\t$(CC) -nogpuinc -MMD -MP -c k.hip\n-include k.d\n");
        project.shell("make; make -q; ! make -q -W gpu.h");
        // `-MP` covers it too.
        project.shell("rm gpu.h; : >k.hip; make");
    }
}

#[apply(test!)]
fn each_source_gets_its_own_gpu_headers_in_every_mode() {
    let project = Project::new();
    project.write("k.hip", GPU_ONLY);
    project.write("plain.hip", "");
    project.write("gpu.h", "");
    for (mode, jobs) in [("off", "1"), ("strict", "2")] {
        let mut command = project.shim("clang++", "-nogpuinc -MD -c k.hip plain.hip");
        command.env("GPUSHIM_HERMETIC", mode).env("GPUSHIM_JOBS", jobs).succeeds();
        let has_it = |name| fs::read_to_string(project.path(name)).unwrap().contains("gpu.h");
        assert!(has_it("k.d") && !has_it("plain.d"), "{mode}");
    }
    let rules = project.shim("hipcc", "-nogpuinc -MM k.hip plain.hip").succeeds();
    let (first, second) = rules.split_once("plain.o:").unwrap();
    assert!(first.contains("gpu.h") && !second.contains("gpu.h"), "{rules}");
}

#[apply(test!)]
fn a_disk_with_room_for_clangs_outputs_is_enough() {
    need_user_namespaces();
    let project = Project::new();
    let script =
        "mkdir o; unshare -rm sh -ec 'mount -t tmpfs -o size=8k t o; $CC -MD -c main.c -o o/a.o; cat o/a.d'";
    assert_mentions(&project.shell(script), &["main.c", "gpushim.lock"]);
}

#[apply(test!)]
fn a_file_size_limit_that_clangs_outputs_fit_is_enough() {
    let project = Project::new();
    project.write("k.hip", GPU_ONLY);
    project.write("gpu.h", "");
    let said = project.shell("ulimit -f 128; $CC -nogpuinc -MMD -c k.hip 2>&1; test -s k.o");
    assert_mentions(&said, &["the depfile will lack", "ulimit -f"]);
}

#[apply(test!)]
fn compile_lists_the_headers_of_every_architecture() {
    let project = Project::new();
    project.write("k.cl", "#ifdef __gfx90a__\n#include \"one.h\"\n#else\n#include \"two.h\"\n#endif\n");
    project.write("Makefile", "k.co:\n\ttrue\n-include k.d\n");
    ["one.h", "two.h"].into_iter().for_each(|name| _ = project.write(name, ""));
    project.compile("k.cl --offload-arch gfx90a,gfx1030 -o k.co -- -MMD").succeeds();
    project.shell("make -q; for h in one.h two.h; do if make -q -W $h; then exit 1; fi; done");
}
