//! How far into a source's includes the precompiled headers go.

use super::same;
use crate::support::project::Project;

const FLAGS: &str = "-O1 --offload-host-only -Iinclude -c main.hip -MD -MP";
const CODE: &str =
    "std::vector<int> values(HOW_MANY);\nint first() { assert(values.size()); return values[0]; }\n";
const BOTH: &str = "<cassert> <vector>";

#[apply(test!)]
fn they_go_through_the_projects_headers_and_stop_at_what_could_change_them() {
    let project = Project::new();
    let used = |runs, top: &str| {
        project.write("main.hip", format!("{top}\n{CODE}"));
        same(&project, runs, FLAGS).used().concat()
    };
    let common = "\u{feff}/* licence */\r\n#ifndef COMMON_H\r\n#define COMMON_H\r\n#include <cassert>\r\n\
                  #include \"inner.h\"\r\n#endif\r\n";
    project.write("include/common.h", common);
    project.write("include/inner.h", "#pragma once\n#define HOW_MANY 3\n");
    let through_headers = "#include \"common.h\"\n#include <inner.h>\n#include \"vector\"";
    assert_eq!(used(2, through_headers), BOTH);

    // The project's own headers are never precompiled, so an edit needs no new entry.
    project.write("include/inner.h", "#pragma once\n#define HOW_MANY 4\n");
    assert_eq!(used(1, through_headers), BOTH);

    let direct = "#include <cassert>\n#include <vector>\n#define HOW_MANY 3";
    assert_eq!(used(1, &format!("#define NDEBUG\n{direct}")), "");
    assert_eq!(
        used(1, &format!("#ifndef __x86_64__\n{direct}\n#endif\n#define _GLIBCXX_DEBUG\n{direct}")),
        ""
    );

    // The forced header includes this name, so from now on it gets the project's.
    project.write("include/features.h", "#include_next <features.h>\n#define NDEBUG\n");
    project.write("main.hip", format!("{direct}\n{CODE}"));
    assert!(same(&project, 1, FLAGS).0.is_empty());
}

#[apply(test!)]
fn clangs_own_unit_id_is_the_same() {
    let project = Project::new();
    project.write("main.hip", "static __attribute__((device)) int v;\nint *f() { return &v; }\n");
    same(&project, 1, "-nogpuinc -nogpulib -fgpu-rdc -fuse-cuid=hash -c main.hip");
}
