//! A new source that opens as an earlier one did is spared the preprocessor.

use std::thread::sleep;
use std::time::Duration;

use super::{BARE_HOST, Effects, Log, clangxx, compare, filler, same};
use crate::support::profiles;
use crate::support::project::{Project, files_below};
use crate::support::workspace::Workspace;

const COMMON: &str = "#include \"common.h\"\n";

/// `lender.hip` has this text, and an entry.
fn project(lender: &str) -> Project {
    let project = Project::new();
    let number = "#ifdef WIDE\ntypedef long Number;\n#else\ntypedef int Number;\n#endif\n";
    let quiet = "#pragma GCC diagnostic ignored \"-Wcomment\"\n";
    project.write("common.h", format!("#pragma once\n{number}{}{quiet}", filler("common")));
    project.write("large.h", format!("#pragma once\n{}", filler("large")));
    for name in ["lenders.h", "borrowers.h"] {
        project.write(name, "");
    }
    // What has only just changed is not cached.
    sleep(Duration::from_millis(30));
    assert_eq!(compile(&project, 2, "lender.hip", lender).1.used().len(), 1);
    project
}

fn compile(project: &Project, runs: usize, name: &str, text: &str) -> (Effects, Log) {
    project.write(name, text);
    compare(project, runs, || clangxx(project, &format!("{BARE_HOST} -Wall -I. -MD -MP {name}")))
}

fn surveys(project: &Project) -> usize {
    let files = files_below(&project.home().join(".cache/gpushim/precompiled"));
    files.iter().filter(|file| file.extension().is_some_and(|extension| extension == "survey")).count()
}

#[apply(test!)]
fn its_comments_and_what_follows_the_shared_lines_are_its_own() {
    let project =
        project(&format!("// One.\n// Two.\n// Three.\n\n{COMMON}#include \"lenders.h\"\nint lender;\n"));
    for (index, top) in
        ["", "\u{feff}/* © \\brief\r\n */\r\n", &"// More.\n".repeat(9)].into_iter().enumerate()
    {
        let text = format!("{top}{COMMON}void f() {{ Number unused; }}\n#include \"borrowers.h\"\n");
        let (effects, log) = compile(&project, 1, &format!("{index}.hip"), &text);
        assert!(
            effects.stderr.contains("unused variable") && !effects.depfile.unwrap().contains("lenders.h")
        );
        assert_eq!((log.used().len(), surveys(&project)), (1, 1), "{top}");
    }
}

#[apply(test!)]
fn a_comment_that_hides_a_line_or_draws_a_warning_is_left_to_clang() {
    let project = project(&format!("{COMMON}int lender;\n"));
    for (index, top) in
        ["// a \\\n", "// a\r#define WIDE\n", "/* a *\\\n/\n#define WIDE /* b */\n", "/* a /* b */\n"]
            .into_iter()
            .enumerate()
    {
        let (_, log) =
            compile(&project, 1, &format!("{index}.hip"), &format!("{top}{COMMON}Number n = 1;\n"));
        assert!(log.used().is_empty(), "{top}");
    }
}

#[apply(test!)]
fn the_same_lines_may_mean_something_else_in_another_place() {
    let by_line = format!("#if __LINE__ > 1\n#define WIDE\n#endif\n{COMMON}Number n = 1;\n");
    assert!(compile(&project(&by_line), 1, "lower.hip", &format!("\n{by_line}")).1.used().is_empty());

    let text = format!("{COMMON}Number n = 1;\n");
    let project = project(&text);
    project.write("other/common.h", "typedef char Number;\n");
    assert!(compile(&project, 1, "other/lender.hip", &text).1.used().is_empty());
    project.write("common.h", "typedef char Number;\n");
    assert!(compile(&project, 1, "later.hip", &text).1.used().is_empty());
}

#[apply(test!)]
fn its_depfile_has_no_header_that_only_the_lender_lists_and_each_that_it_probes_for() {
    for (probed, rules) in [("<x.h>", "-MMD"), ("\"lender.hip\"", "-MD")] {
        let project = Project::new();
        project.write("system/x.h", "");
        project.write(
            "common.h",
            format!("#pragma once\n#if __has_include({probed})\n#endif\n{}", filler("common")),
        );
        project.write("lender.hip", format!("{COMMON}#include \"system/x.h\"\n"));
        project.write("other.hip", format!("{COMMON}int other;\n"));
        sleep(Duration::from_millis(30));
        let args = |name| format!("{BARE_HOST} -isystem system {rules} {name}.hip");
        assert_eq!(same(&project, 2, &args("lender")).all("building").len(), 1);
        same(&project, 1, &args("other"));
    }
}

#[apply(test!)]
fn only_a_first_compile_borrows() {
    let text = format!("{COMMON}int source;\n");
    let project = project(&text);
    for expected in [1, 11] {
        (0..10).for_each(|number| _ = compile(&project, 1, &format!("{number}.hip"), &text));
        assert_eq!(surveys(&project), expected);
    }
}

#[apply(test!)]
fn a_last_line_with_no_end_is_not_taken_for_shared() {
    let project = project("#define WIDE\n#include \"common.h\"");
    let (effects, _) = compile(&project, 1, "other.hip", "#define WIDE\nNumber n;\n");
    assert_eq!(effects.code, Some(1));
}

#[apply(test!)]
fn one_that_goes_on_to_many_more_headers_has_the_next_look_further() {
    let project = project(&format!("{COMMON}int lender;\n"));
    let built = |number: usize| {
        let text = format!("{COMMON}#include \"large.h\"\nint source{number};\n");
        compile(&project, 1, &format!("{number}.hip"), &text).1.all("building").concat()
    };
    assert_eq!(String::from_iter((0..12).map(built)), "\"common.h\" \"large.h\"");
    assert_eq!(surveys(&project), 2);
}

#[apply(test!)]
fn one_that_is_compiled_again_at_once_gets_an_entry_with_all_its_headers() {
    let project = project(&format!("{COMMON}int lender;\n"));
    project.write("some.h", format!("#pragma once\n{}", filler("a")));
    sleep(Duration::from_millis(30));
    let (_, log) = compile(&project, 2, "other.hip", &format!("{COMMON}#include \"some.h\"\n"));
    assert_eq!(log.used(), ["\"common.h\" \"some.h\""]);
}

#[apply(test!)]
fn the_current_directory_as_cmake_names_it_costs_no_second_survey() {
    for profile in [profiles::debian(), profiles::llvm19()] {
        let project = Project::with(Workspace::new(), profile);
        project.write("lib/common.h", format!("#pragma once\n{}", filler("common")));
        project.write("beside.h", format!("#pragma once\n{}", filler("beside")));
        project.write("lib/late.h", "#include \"leaf.h\"\n");
        project.write("lib/leaf.h", "");
        let compile = |text: &str| {
            let source = project.write("main.hip", text);
            sleep(Duration::from_millis(30));
            let args = format!("{BARE_HOST} -MMD -I{}/. {}", project.dir().display(), source.display());
            same(&project, 3, &args).used().concat()
        };
        assert_eq!(compile("#include \"beside.h\"\n"), "\"beside.h\"");
        assert_eq!(compile("#include <lib/common.h>\n"), "<lib/common.h>");
        assert_eq!(surveys(&project), 1);
        compile("#include <lib/common.h>\nint a;\n#include <lib/late.h>\n");
    }
}

#[apply(test!)]
fn its_depfile_has_the_plain_name_of_a_header_that_was_first_reached_through_a_dot() {
    let project = project(&format!("{COMMON}int lender;\n"));
    project.write("again.h", COMMON);
    let first = "#include \"./common.h\"\n";
    for (runs, name, more) in [(3, "a.hip", "int a;\n"), (1, "b.hip", "#include \"again.h\"\n")] {
        let source = project.write(name, format!("{first}{more}"));
        same(&project, runs, &format!("{BARE_HOST} -MMD {}", source.display()));
    }
}
