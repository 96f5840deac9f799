//! How far into a source's includes the precompiled headers go.

use std::fs;

use super::{BARE_HOST, clangxx, compare, filler, same};
use crate::support::profiles;
use crate::support::project::Project;
use crate::support::workspace::{Run, Workspace};

fn project() -> Project {
    let project = Project::new();
    let configured =
        "#ifdef WIDE\ntypedef long Number;\n#else\ntypedef int Number;\n#endif\n#define COMMON 1\n";
    let guarded =
        format!("#ifndef COMMON_H\r\n#define COMMON_H\r\n{configured}{}#endif\r\n", filler("common"));
    project.write("include/common.h", format!("\u{feff}/* licence */\r\n{guarded}"));
    project.write("include/other.h", format!("#pragma once\n{}", filler("other")));
    project
        .write("include/own.h", "#ifndef OWN_H\n#define OWN_H\n#include \"common.h\"\nint own();\n#endif\n");
    project.write("include/unguarded.h", format!("#include \"common.h\"\n{}", filler("unguarded")));
    project
}

fn used(project: &Project, runs: usize, top: &str) -> String {
    project.write("main.hip", format!("{top}\nNumber size = sizeof(Number);\n"));
    same(project, runs, &format!("{BARE_HOST} -Ifirst -Iinclude main.hip -MD -MP")).used().concat()
}

#[apply(test!)]
fn they_go_through_macros_conditionals_and_a_sources_own_header() {
    let project = project();
    assert_eq!(used(&project, 2, "#include <common.h>"), "<common.h>");
    // These share that entry.
    for top in [
        "// For COMMON.\n#  include \"own.h\" //<COMMON>",
        "#define UNRELATED 1\n#if UNRELATED\n#include \"own.h\"\n#endif",
    ] {
        assert_eq!(used(&project, 1, top), "\"common.h\"", "{top}");
    }
    assert_eq!(used(&project, 2, "#include \"unguarded.h\""), "\"common.h\"");
    assert_eq!(
        used(&project, 2, "#define WIDE\n#include <common.h>\n#include <other.h>"),
        "<common.h> <other.h>"
    );
}

/// Eigen's modules are such headers.
#[apply(test!)]
fn a_header_is_taken_whole_if_it_includes_one_that_has_no_guard() {
    let project = project();
    project.write("include/begin.h", "#pragma clang diagnostic push\n");
    project.write("include/end.h", "#pragma clang diagnostic pop\n");
    project.write(
        "include/module.h",
        "#pragma once\n#include <begin.h>\n#include <common.h>\n#include <end.h>\n",
    );
    assert_eq!(used(&project, 2, "#include <module.h>"), "<module.h>");
    project.write("include/forward.h", "#pragma once\n#include <other.h>\n");
    assert_eq!(used(&project, 2, "#include <forward.h>\ntypedef int Number;"), "<other.h>");
}

#[apply(test!)]
fn they_go_through_a_configuration_that_is_read_twice_and_up_to_a_warning() {
    let project = project();
    project.write("include/config.h", "#define HAVE_COMMON 1\n");
    project.write("include/library.h", format!("#pragma once\n#include <config.h>\n{}", filler("library")));
    project.write("include/old.h", "#pragma once\n#warning deprecated\n#include <other.h>\n");
    let top = "#include <config.h>\n#if HAVE_COMMON\n#include <common.h>\n#endif\n#include <library.h>";
    assert_eq!(used(&project, 2, top), "<config.h> <common.h> <library.h>");
    assert_eq!(used(&project, 3, "#include <common.h>\n#include <old.h>"), "<common.h>");
}

#[apply(test!)]
fn they_stop_at_what_the_headers_would_change() {
    let project = project();
    for top in [
        "#ifndef COMMON\n#include <common.h>\nint extra;\n#endif",
        "#define ALIAS COMMON\n#if ALIAS\nint extra;\n#endif\n#include <common.h>",
        "int first;\n#include <common.h>",
        "#define TEXT R\"(\n#include <other.h>\n)\"\n#include <common.h>",
    ] {
        assert_eq!(used(&project, 2, top), "", "{top}");
    }
}

#[apply(test!)]
fn they_stop_at_a_macro_that_a_header_pops() {
    let project = project();
    let (push, pop) = ("#pragma push_macro(\"M\")\n", "#pragma pop_macro(\"M\")\n");
    project.write("m.h", "#define M 1\n");
    let define = "#include \"m.h\"\n";
    for (first, second) in
        [(format!("{push}{define}{pop}"), define), (format!("{define}{push}#undef M\n"), pop)]
    {
        project.write("first.h", format!("#pragma once\n{}{first}", filler("first")));
        project.write("second.h", format!("#pragma once\n{}{second}", filler("second")));
        let top =
            "#include \"first.h\"\n#ifdef M\n#error M\n#endif\n#include \"second.h\"\n#include <common.h>";
        assert!(!used(&project, 2, top).contains("second"), "{first}");
    }
}

#[apply(test!)]
fn a_warning_before_a_header_that_turns_it_off_is_kept() {
    let project = project();
    let pragmas =
        "#pragma clang diagnostic ignored \"-Wundef\"\n#pragma clang diagnostic ignored \"-Wextra-tokens\"\n";
    project.write("quiet.h", format!("#pragma once\n{}{pragmas}", filler("quiet")));
    project.write("old.h", "#warning deprecated\n");
    let both = "#if UNDEFINED\n#endif\n#include \"quiet.h\"\n#include \"old.h\"\n";
    for (flag, text) in [("", both), ("-fdiagnostics-format=msvc", both), ("", "#include \"quiet.h\";")] {
        project.write("main.hip", text);
        assert!(
            same(&project, 2, &format!("{BARE_HOST} -Wundef {flag} main.hip")).used().is_empty(),
            "{text}"
        );
    }
}

#[apply(test!)]
fn a_macro_in_a_last_line_with_no_end_is_seen() {
    let project = project();
    let renaming = "#undef NAME\n#define NAME \"second.h\"\n";
    project.write("first.h", format!("#pragma once\n{}{renaming}", filler("first")));
    project.write("second.h", "int second = 1;\n");
    project.write("name.h", "#ifndef NAME\n#define NAME \"first.h\"\n#endif\n");
    project.write("main.hip", "#include \"name.h\"\n#include NAME");
    same(&project, 2, &format!("{BARE_HOST} main.hip"));
}

#[apply(test!)]
fn a_header_that_comes_to_be_found_first_is_seen() {
    let project = project();
    let top = "#if __has_include(<options/wide.h>)\n#define WIDE\n#endif\n#include <common.h>";
    assert_eq!(used(&project, 3, top), "<common.h>");
    for (name, text) in [("first/options/wide.h", ""), ("first/common.h", "typedef char Number;\n")] {
        let before = fs::read(project.path("out")).unwrap();
        project.write(name, text);
        used(&project, 1, top);
        assert!(fs::read(project.path("out")).unwrap() != before, "{name}");
    }
}

#[apply(test!)]
fn a_header_that_is_probed_for_through_a_macro_is_seen() {
    for (definition, probe) in [
        ("(x) __has_include(x)", "HAS(<wide.h>)"),
        ("(x) __has_include(<x>)", "HAS(wide.h)"),
        (" \\\n__has_include", "HAS(<wide.h>)"),
        (" <wide.h>", "__has_include(HAS)"),
    ] {
        let project = project();
        project.write("include/has.h", format!("#pragma once\n#define HAS{definition}\n"));
        project.write(
            "include/all.h",
            format!(
                "#pragma once\n#include <has.h>\n#if {probe}\n#define WIDE\n#endif\n#include <common.h>\n"
            ),
        );
        assert_ne!(used(&project, 3, "#include <all.h>"), "", "{definition}");
        let before = fs::read(project.path("out")).unwrap();
        project.write("first/wide.h", "");
        used(&project, 1, "#include <all.h>");
        assert!(fs::read(project.path("out")).unwrap() != before, "{definition}");
    }
}

#[apply(test!)]
fn a_header_that_is_only_probed_for_is_in_the_depfile() {
    let project = project();
    project.write(
        "include/other.h",
        format!("#pragma once\n{}#if __has_include(<unused.h>)\n#endif\n", filler("other")),
    );
    let top = "#include <common.h>\n#include <other.h>";
    assert_eq!(used(&project, 2, top), "<common.h> <other.h>");
    project.write("first/unused.h", "");
    used(&project, 1, top);
    assert!(fs::read_to_string(project.path("out.d")).unwrap().contains("first/unused.h"));
}

#[apply(test!)]
fn a_header_that_is_included_later_by_another_name_is_in_the_depfile() {
    let project = project();
    project.write("late.h", "#include \"include/common.h\"\n");
    let args = format!("{BARE_HOST} -I{} main.hip -MD", project.path("main.hip").parent().unwrap().display());
    for end in ["", "#include <late.h>\n"] {
        project.write("main.hip", format!("#include \"include/common.h\"\nint a;\nint b;\nint c;\n{end}"));
        same(&project, 2, &args);
    }
}

#[apply(test!)]
fn a_header_that_a_later_edit_names_by_its_absolute_path_is_in_the_depfile() {
    let project = project();
    let [common, outer] =
        ["include/common.h", "outer.h"].map(|name| format!("\"{}\"", project.path(name).display()));
    project.write("outer.h", "#include \"include/common.h\"\n");
    for (index, name) in [&*common, &outer, "NAME"].into_iter().enumerate() {
        let macro_value = if name == "NAME" { &*common } else { "" };
        let args = format!("{BARE_HOST} -DCASE={index} -DNAME={macro_value} main.hip -MD");
        for end in [String::new(), format!("#include {name}\n")] {
            project
                .write("main.hip", format!("#include \"include/common.h\"\nint a;\nint b;\nint c;\n{end}"));
            same(&project, 2, &args);
        }
    }
}

#[apply(test!)]
fn a_skipped_headers_second_name_is_in_the_depfile_of_each_target() {
    for last in ["", "#include \"last.h\"\n"] {
        let project = Project::with(Workspace::new(), profiles::llvm19());
        project.write("config.h", "#pragma once\n");
        project.write("core/last.h", "#pragma once\n");
        project.write("core/big.h", format!("#pragma once\n#include \"config.h\"\n{last}{}", filler("big")));
        let source = project.write("main.hip", "#include \"config.h\"\n#include \"core/big.h\"\n");
        for spelling in [".", "core/..", ""] {
            let args =
                format!("{BARE_HOST} -I{}/{spelling} -MD {}", project.dir().display(), source.display());
            assert_eq!(same(&project, 3, &args).used().len(), 1, "{spelling} {last}");
        }
    }
}

#[apply(test!)]
fn a_later_header_beside_a_precompiled_one_keeps_its_name() {
    let project = project();
    project.write("include/late.h", "#include \"detail.h\"\n");
    project.write("include/detail.h", "");
    used(&project, 2, "#include <common.h>\nint early;\n#include <late.h>");
}

#[apply(test!)]
fn a_system_headers_include_is_in_the_depfile_once_the_source_names_it() {
    let project = project();
    project.write("lib.h", "#pragma once\n#pragma GCC system_header\n#include \"include/common.h\"\n");
    project.write("old.h", "");
    let named = "#include \"include/common.h\"\n";
    let after_another = format!("#include \"old.h\"\n{named}");
    for (index, edits) in [["", &after_another], [&after_another, named]].into_iter().enumerate() {
        let args = format!("{BARE_HOST} -DCASE={index} {} -MMD", project.path("main.hip").display());
        for end in edits {
            project.write("main.hip", format!("#include \"lib.h\"\nint a;\nint b;\nint c;\n{end}"));
            assert_eq!(same(&project, 2, &args).used().len(), 1);
        }
    }
}

#[apply(test!)]
fn an_edit_of_an_embedded_file_is_seen() {
    let project = Project::with(Workspace::new(), profiles::llvm22());
    project.write(
        "big.h",
        format!("#pragma once\n{}const char TABLE[] = {{\n#embed \"table\"\n}};\n", filler("big")),
    );
    project.write("main.hip", "#include \"big.h\"\nint at(int index) { return TABLE[index]; }\n");
    for contents in ["AAAA", "BBBB"] {
        project.write("table", contents);
        same(&project, 3, &format!("{BARE_HOST} -Wno-c23-extensions main.hip -MMD"));
    }
}

#[apply(test!)]
fn a_sources_macro_in_a_headers_pragma_is_seen() {
    for operand in ["ALIGN", "INDIRECT", "JOIN(AL, IGN)"] {
        let project = project();
        let macros = "#define INDIRECT ALIGN\n#define JOIN(a, b) a##b\n";
        let code = format!(
            "#pragma pack(push, {operand})\nstruct Number {{ char c; long l; }};\n#pragma pack(pop)\n"
        );
        project.write("packed.h", format!("#pragma once\n{}{macros}{code}", filler("packed")));
        let objects = [1, 8].map(|alignment| {
            project.write(
                "main.hip",
                format!("#define ALIGN {alignment}\n#include \"packed.h\"\nint size = sizeof(Number);\n"),
            );
            assert_eq!(same(&project, 2, &format!("{BARE_HOST} main.hip")).used(), ["\"packed.h\""]);
            fs::read(project.path("out")).unwrap()
        });
        assert!(objects[0] != objects[1], "{operand}");
    }
}

#[apply(test!)]
fn a_warning_after_the_cut_needs_no_second_compile() {
    let project = project();
    project.write("main.h", format!("#pragma once\n{}", filler("main")));
    project.write("noisy.h", "inline void f() { int unused; }\n");
    project.write("main.hip", "#include \"main.h\"\n#include \"noisy.h\"\nvoid g() { int unused; }\n");
    let (effects, log) = compare(&project, 2, || clangxx(&project, &format!("{BARE_HOST} -Wall main.hip")));
    assert_eq!((effects.stderr.matches("warning: unused").count(), log.used()), (2, vec!["\"main.h\""]));
}

#[apply(test!)]
fn an_edit_after_a_line_directive_is_seen() {
    let project = project();
    for name in ["WIDE", "SLIM"] {
        used(
            &project,
            2,
            &format!("{}#line 1\n#define {name}\n#include <common.h>", "// Generated.\n".repeat(6)),
        );
    }
}

#[apply(test!)]
fn a_warning_before_a_header_that_silences_it_is_printed() {
    let project = project();
    project.write(
        "include/quiet.h",
        "#pragma once\n#pragma GCC diagnostic ignored \"-Wcpp\"\n#include <common.h>\n",
    );
    assert_eq!(used(&project, 2, "#warning old\n#include <quiet.h>"), "");
    let silencing = "#pragma clang diagnostic ignored \"-Wdocumentation\"";
    project.write("silent.h", format!("#pragma once\n{}{silencing}\n", filler("silent")));
    project.write("main.hip", "//< Mistyped.\n#include \"silent.h\"\n");
    let (effects, _) =
        compare(&project, 2, || clangxx(&project, &format!("{BARE_HOST} -Wdocumentation main.hip")));
    assert!(effects.stderr.contains("Doxygen"));
}

#[apply(test!)]
fn clangs_own_unit_id_is_the_same() {
    let project = Project::new();
    project.write("main.hip", "static __attribute__((device)) int v;\nint *f() { return &v; }\n");
    same(&project, 1, "-nogpuinc -nogpulib -fgpu-rdc -fuse-cuid=hash -c main.hip");
}

#[apply(test!)]
fn a_skipped_symlink_that_is_pointed_elsewhere_is_followed() {
    let project = project();
    project.write("include/defaults.h", "#pragma once\n");
    project.write("include/tuned.h", "#define WIDE\n");
    project.write(
        "include/all.h",
        "#pragma once\nint first();\n#include <defaults.h>\n#include <config.h>\n#include <common.h>\n",
    );
    let objects = ["defaults.h", "tuned.h"].map(|target| {
        let _ = fs::remove_file(project.path("include/config.h"));
        std::os::unix::fs::symlink(target, project.path("include/config.h")).unwrap();
        assert_eq!(used(&project, 3, "#include <all.h>"), "<all.h>");
        fs::read(project.path("out")).unwrap()
    });
    assert!(objects[0] != objects[1]);
}

#[apply(test!)]
fn a_header_that_appears_while_clang_is_asked_is_seen() {
    appears_while_clang_is_asked(|project| _ = project.write("first/config.h", "#define WIDE\n"));
    appears_while_clang_is_asked(|project| fs::rename(project.path("ready"), project.path("first")).unwrap());
}

fn appears_while_clang_is_asked(appear: impl Fn(&Project)) {
    let project = project();
    project.write("ready/config.h", "#define WIDE\n");
    project.write("include/config.h", "");
    project.write("include/all.h", "#pragma once\nint first();\n#include <config.h>\n#include <common.h>\n");
    assert_eq!(used(&project, 2, "#include <all.h>"), "<all.h>");
    // Clang waits at this pipe, which comes after the headers.
    let pipe = project.path("include/late.h");
    project.command("mkfifo").arg(&pipe).succeeds();
    project.write("main.hip", "#define OTHER\n#include <all.h>\nNumber a = 1;\nint b;\n#include <late.h>\n");
    let args = format!("{BARE_HOST} -Ifirst -Iinclude main.hip -MD -MP");
    std::thread::sleep(std::time::Duration::from_millis(30));
    let mut compile = clangxx(&project, &args).spawn().unwrap();
    let waiting = fs::File::options().write(true).open(&pipe).unwrap();
    fs::remove_file(&pipe).unwrap();
    project.write("include/late.h", "");
    appear(&project);
    drop(waiting);
    assert!(compile.wait().unwrap().success());
    same(&project, 1, &args);
}

#[apply(test!)]
fn a_header_that_a_computed_probe_newly_finds_is_in_the_depfile() {
    let project = project();
    let probe = "#define LOCAL <local.h>\n#if __has_include(LOCAL)\n#endif\n";
    project.write("include/other.h", format!("#pragma once\n{}{probe}", filler("other")));
    let top = "#include <common.h>\n#include <other.h>";
    assert_eq!(used(&project, 2, top), "<common.h> <other.h>");
    project.write("first/local.h", "");
    used(&project, 1, top);
    assert!(fs::read_to_string(project.path("out.d")).unwrap().contains("first/local.h"));
}

#[apply(test!)]
fn the_audit_has_no_header_that_only_another_target_probes_for() {
    let project = project();
    project.write(
        "system/lib.h",
        format!("#pragma once\n#if __has_include(<extra.h>)\n#endif\n{}", filler("lib")),
    );
    project.write("optional/extra.h", "");
    project.write("main.hip", "#include <lib.h>\n");
    for more in ["-isystem optional", ""] {
        assert_eq!(
            same(&project, 3, &format!("{BARE_HOST} -isystem system {more} main.hip")).used().len(),
            1
        );
        let audit = project.gpushim(["audit", "--format=json", "out"]).json();
        assert_eq!(audit.to_string().contains("extra.h"), !more.is_empty());
    }
}

#[apply(test!)]
fn the_audit_has_a_header_that_a_system_header_probes_for_by_a_computed_name() {
    let project = project();
    let probe = "#define EXTRA <extra.h>\n#if __has_include(EXTRA)\n#endif\n";
    project.write("system/lib.h", format!("#pragma once\n{probe}{}", filler("lib")));
    project.write("main.hip", "#include <lib.h>\n");
    let args = format!("{BARE_HOST} -isystem system main.hip -MMD");
    same(&project, 3, &args);
    project.write("system/extra.h", "");
    // The plain compile's record is of the same bytes, so it is kept apart.
    let state = project.home().join("state");
    clangxx(&project, &args).env("XDG_STATE_HOME", &state).succeeds();
    let audit = project.gpushim(["audit", "--format=json", "out"]).env("XDG_STATE_HOME", &state).json();
    assert!(audit.to_string().contains("extra.h"));
}

#[apply(test!)]
fn a_later_header_keeps_its_name_where_a_trapped_one_is_behind_a_symlink() {
    let project = project();
    let trapped = "__attribute__((device)) int gpu();\ninline __attribute__((host, device)) int both() { return gpu(); }";
    project.write("include/trapped.h", format!("#pragma once\n{}{trapped}\n", filler("trapped")));
    project.write("include/late.h", "#include \"leaf.h\"\n");
    project.write("include/leaf.h", "const char *where = __FILE__;\n");
    std::os::unix::fs::symlink("include", project.path("link")).unwrap();
    let source =
        project.write("src/main.hip", "#include <trapped.h>\nint a;\n#include \"../include/late.h\"\n");
    let log = same(
        &project,
        2,
        &format!("{BARE_HOST} -I{} -MMD {}", project.path("link").display(), source.display()),
    );
    assert_eq!(log.all("building").len(), 1);
}
