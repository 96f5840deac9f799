//! What clang knows after reading some headers, and does not store when it precompiles them.

use super::{BARE_GPU, BARE_HOST, Log, always, clangxx, compare, filler, same};
use crate::support::profiles;
use crate::support::project::Project;
use crate::support::workspace::Workspace;

const DEVICE: &str = "#define DEVICE __attribute__((device))";

/// Compares a compile of `code` after `header`, which is precompiled at once if it can be.
#[track_caller]
fn after(project: &Project, flags: &str, header: &str, code: &str) -> Log {
    project.write("big.h", format!("#pragma once\n{DEVICE}\n{}{header}\n", filler("big")));
    let source = project.write("main.hip", format!("#include \"big.h\"\n{code}\n"));
    let (effects, log) =
        compare(project, 1, || always(clangxx(project, &format!("{flags} {}", source.display()))));
    assert!(
        effects.code == Some(0) || effects.stderr.contains("section type conflict"),
        "{}",
        effects.stderr
    );
    log
}

#[apply(test!)]
fn a_headers_variables_are_initialized_in_its_order() {
    for profile in [profiles::debian(), profiles::llvm19(), profiles::llvm22()] {
        let project = Project::with(Workspace::new(), profile);
        project.write("inner.h", "namespace n { static int y = next(); }\n");
        let header = "#pragma once\nint next();\nnamespace n { static int z = next(); }\n#include \"inner.h\"\n\
            #define MAKE(name) static int name = next();\nnamespace n { MAKE(x) }\nstatic int top = next();\n\
            extern \"C\" { void second() {} void first() {} }\n";
        project.write("big.h", header.to_owned() + &filler("big"));
        project.write("main.hip", "#include \"big.h\"\nint last = next();\n");
        assert_eq!(same(&project, 2, &format!("{BARE_HOST} main.hip")).used(), ["\"big.h\""]);
    }
}

/// Kokkos has such headers.
#[apply(test!)]
fn a_trap_inside_a_lambda_does_not_rename_it() {
    let project = Project::with(Workspace::new(), profiles::llvm19());
    let header = "int on_host();\ntemplate <class T> auto name() { return __PRETTY_FUNCTION__; }\n\
        inline auto closure = [] __attribute__((host, device)) { return on_host(); };\n";
    project.write("big.h", format!("#pragma once\n{}{header}", filler("big")));
    project.write("main.hip", "#include \"big.h\"\n");
    let args = format!("{BARE_GPU} {}", project.path("main.hip").display());
    assert_eq!(same(&project, 2, &args).used(), ["\"big.h\""]);
}

/// Clang numbers the lambdas of one signature in each scope, and a precompiled header forgets the count.
#[apply(test!)]
fn a_sources_lambda_is_not_taken_for_a_headers() {
    let in_namespace = "namespace n { template <auto F = [] { return 2; }> int get() { return F(); }";
    let cases = [
        ("constexpr auto theirs = [] { return 1; };", "", false),
        ("static_assert([] { return 1; }());\nint theirs();", "", false),
        ("using Theirs = decltype([] { return 1; });\nstatic Theirs theirs;", "", false),
        (
            &format!("{in_namespace} static auto theirs = [] {{ return 1; }}; }}\nusing n::theirs;"),
            "+ n::get()",
            false,
        ),
        ("inline auto theirs = [] { return 1; };", "", true),
        ("namespace n { static auto theirs = [] { return 1; }; }\nusing n::theirs;", "", true),
    ];
    for profile in [profiles::debian(), profiles::llvm19(), profiles::llvm22()] {
        let project = Project::with(Workspace::new(), profile);
        for (index, (header, more, is_precompiled)) in cases.iter().enumerate() {
            project.write("big.h", format!("#pragma once\n{}{header}\n", filler("big")));
            let code = format!(
                "static auto ours = [] {{ return 3; }};\nint f() {{ return theirs() + ours() {more}; }}"
            );
            project.write("main.hip", format!("#include \"big.h\"\n{code}\n"));
            let source = project.path("main.hip");
            let log =
                same(&project, 2, &format!("{BARE_HOST} -std=c++20 -O0 -DCASE={index} {}", source.display()));
            assert_eq!(!log.used().is_empty(), *is_precompiled, "{header}");
        }
    }
}

/// Each header has something that a precompiled header loses or renames.
#[apply(test!)]
fn what_a_precompiled_header_forgets_is_compiled_plainly() {
    let project = Project::with(Workspace::new(), profiles::llvm19());
    let cases = [
        (BARE_HOST, "class C { int unused; public: void f(); };", "void C::f() {}"),
        (BARE_HOST, "class C { int unused; friend void g(); };", "void g() {}"),
        (
            BARE_HOST,
            "class C { int unused; public: void f(); };\ninline void copy(C &a, C &b) { a = b; }",
            "void C::f() {}",
        ),
        (
            BARE_HOST,
            "extern int g;\nstatic int early = g;",
            "int g, set();\nint x = set();\nint f() { return early; }",
        ),
        (BARE_HOST, "#pragma clang fp eval_method(double)", "float f(float a) { return a * a + 1; }"),
        (
            BARE_HOST,
            "inline auto l = [] {};",
            "template <class T> auto n(T) { return sizeof __PRETTY_FUNCTION__; } auto s = n(l);",
        ),
        (BARE_HOST, "#include <names.h>\ninline auto l = [] {};", "auto s = n(l);"),
        (BARE_HOST, "template <int> auto file() { return __builtin_FILE(); }", "auto s = file<0>();"),
        (
            BARE_HOST,
            "#define M 1\n#pragma push_macro(\"M\")\n#undef M",
            "#pragma pop_macro(\"M\")\nint m = M;",
        ),
        (BARE_HOST, "#pragma GCC visibility push(hidden)", "int hidden;"),
        (BARE_HOST, "#pragma redefine_extname old new_name", "extern \"C\" int old() { return 0; }"),
        (BARE_HOST, "[[deprecated]] int old();", "int v = old();"),
        (BARE_GPU, "static __attribute__((device)) int v;\ninline int *address() { return &v; }", ""),
    ];
    project.write("system/names.h", "template <class T> auto n(T) { return sizeof __PRETTY_FUNCTION__; }\n");
    for (index, (flags, header, code)) in cases.iter().enumerate() {
        project.write("include/big.h", format!("#pragma once\n{}{header}\n", filler("big")));
        project.write("main.hip", format!("#include <big.h>\n{code}\n"));
        let log =
            same(&project, 2, &format!("{flags} -Wall -DCASE={index} -Iinclude -isystem system main.hip"));
        assert!(log.used().is_empty(), "{header}");
    }
}

#[apply(test!)]
fn a_header_that_only_counts_does_not_count_twice() {
    let project = Project::with(Workspace::new(), profiles::llvm19());
    project.write("count.h", "#if __COUNTER__\n#endif\n");
    project.write("big.h", format!("#pragma once\n{}", filler("big")));
    project.write("main.hip", "#include \"count.h\"\n#include \"big.h\"\nstatic_assert(__COUNTER__ == 2);\n");
    for flags in [BARE_GPU, BARE_HOST] {
        let (effects, _) = compare(&project, 1, || always(clangxx(&project, &format!("{flags} main.hip"))));
        assert_eq!(effects.code, Some(1));
    }
}

#[apply(test!)]
fn a_variable_keeps_its_turn_whatever_its_initializer_computes() {
    let computing = [
        "struct C { int n; __attribute__((pure)) int get() const; };\nextern C c;\nstatic int early = c.get();",
        "template <class T> T scale = 2;\nstatic double early = scale<double> * 2;",
        "extern thread_local int t;\nstatic int *early = &t;",
        "static unsigned long early = (unsigned long)&g % 16;",
        "struct S { int n = g; };\nstatic S early{};",
        "struct S { int (*f)(); int n; };\nstatic S early{set, g};",
        "static long early = sizeof(set()) + g;",
        "static int early[] = {__builtin_popcount(g)};",
        "extern int early;\ninline int *get() { return &early; }\ninline int early = g;",
        "__attribute__((pure)) int now();\nstruct S { int n = now(); };\nstatic S early{};",
        "static int early = *(int *)16;",
    ];
    let constant = [
        "extern int a[2];\nstruct S { int *p, *q; double d; };\nstatic S early{&g, &a[1], 1.0 / 3};",
        "struct Other { int n = g; };\nstruct S { int n = 1; };\nstatic S early{};",
        "static int early = set();",
    ];
    for profile in [profiles::debian(), profiles::llvm19(), profiles::llvm22()] {
        let project = Project::with(Workspace::new(), profile);
        for header in computing.iter().chain(&constant) {
            let code = "int later = set();\nvoid *f() { return &early; }";
            let log = after(&project, BARE_HOST, &format!("extern int g, set();\n{header}"), code);
            assert_eq!(log.used().is_empty(), computing.contains(header), "{header}");
        }
    }
}

#[apply(test!)]
fn a_gpu_variable_that_a_header_uses_on_the_host_is_registered() {
    let address = "inline const void *address() { return &v; }";
    let cases = [
        ("", format!("inline DEVICE int v;\n{address}"), false),
        ("", format!("inline constexpr DEVICE int v = 1;\n{address}"), false),
        ("", "struct S { const void *get() { return &v; } static inline DEVICE int v; };\ninline auto address() { return S().get(); }".into(), false),
        ("", "inline DEVICE int v;\ninline auto address(int *p = &v) { return p; }".into(), false),
        ("-fgpu-rdc", format!("static DEVICE int v;\n{address}"), false),
        ("", format!("static DEVICE int v;\n{address}"), true),
        ("", "inline DEVICE int v;\ninline DEVICE int get() { return v; }\nvoid *address();".into(), true),
    ];
    for profile in [profiles::debian(), profiles::llvm19()] {
        let project = Project::with(Workspace::new(), profile);
        for (flags, header, is_precompiled) in &cases {
            let log =
                after(&project, &format!("{BARE_HOST} {flags}"), header, "auto f() { return address(); }");
            assert_eq!(!log.used().is_empty(), *is_precompiled, "{header}");
        }
    }
    let (project, (_, header, _)) = (Project::new(), &cases[0]);
    after(&project, "-nogpuinc -nogpulib -std=c++17 -c", header, "auto f() { return address(); }");
    assert!(
        String::from_utf8_lossy(&std::fs::read(project.path("out")).unwrap()).contains("__hipRegisterVar")
    );
}

#[apply(test!)]
fn nothing_is_precompiled_that_clang_keeps_a_table_of() {
    let pushing = "#define SAVE _Pragma(\"push_macro(\\\"M\\\")\")\n#define RESTORE _Pragma(\"pop_macro(\\\"M\\\")\")\n#define M 1\nSAVE";
    let private = "class C { int unused; public: void method(); };";
    let cases = [
        ("-w", &*format!("{pushing}\n#undef M\n#define M 2"), "RESTORE\nint m = M;"),
        (
            "-w",
            "#define DO(x) _Pragma(#x)\n#define SAVE(m) DO(push_macro(#m))\n#define M 1\nSAVE(M)\n#undef M",
            "#pragma pop_macro(\"M\")\nint m = M;",
        ),
        ("", "#define OLD 1\n#pragma clang  deprecated(OLD)", "int z = OLD;"),
        ("-Wc++20-compat", "#pragma GCC system_header\nint consteval;", "int f() { return consteval; }"),
        (
            "",
            "inline const int a __attribute__((section(\"table\"))) = 1;",
            "__attribute__((section(\"table\"))) int b = 2;",
        ),
        (
            "",
            "static const int tag __attribute__((type_tag_for_datatype(mpi, int))) = 5;\n\
             int send(const void *, int) __attribute__((pointer_with_type_tag(mpi, 1, 2)));",
            "int f(double *p) { return send(p, 5); }",
        ),
        (
            "-Wall",
            &format!("{private}\n#define DEFINE(c, m) void c::m() {{}}\n#define ALL DEFINE(C, method)"),
            "ALL",
        ),
        ("-Wall", private, "#define DEFINE(c, m) void c::m() {}\nDEFINE(C, method)"),
        ("-Wall", &format!("{private}\n#define SCOPE C::"), "void SCOPE method() {}"),
        ("-Wall", private, "#define K C\n#define NAME method\nvoid K::NAME() {}"),
        ("", "#define OLD 1\n#pragma clang deprecated(OLD)\n#define NEW OLD", "int z = NEW;"),
        ("", "#define OLD 1\n#pragma clang deprecated(OLD)\n#define JOIN(a, b) a##b", "int z = JOIN(O, LD);"),
        ("", "#define OLD 1\n#pragma clang deprecated(OLD)", "#pragma GCC poison OLD"),
        (
            "-Wimplicit-fallthrough",
            "#define FALL [[fallthrough]]\n#pragma clang deprecated(FALL)",
            "int f(int x) { switch (x) { case 0: x++; case 1: x++; } return x; }",
        ),
        ("-std=c++20", "#include <stdatomic.h>", "int z = ATOMIC_VAR_INIT(1);"),
        ("-Wall", private, "using Alias = C;\nvoid Alias::method() {}"),
        ("-Wall", &format!("{private}\n#define DEFINE(class) void class::method() {{}}"), "DEFINE(C)"),
        (
            "",
            "extern const int k;\ninline int g() { static const int s = k; return s; }",
            "const int k = 3;\nint f() { return g(); }",
        ),
        (
            "",
            "#pragma GCC system_header\nextern const int k;\ninline int g() { static const int s = k; return s; }",
            "const int k = 3;\nint f() { return g(); }",
        ),
        (
            "",
            "constexpr int k();\ninline int g() { static int s = k(); return s; }\nconstexpr int k() { return 3; }",
            "int f() { return g(); }",
        ),
        (
            "",
            "extern const int k;\nconstexpr int via(int x) { return x ? k : 0; }\ninline int g() { static int s = via(1); return s; }",
            "const int k = 3;\nint f() { return g(); }",
        ),
        (
            "",
            "DEVICE int gpu();\nconstexpr int column(int x) { return x ? __builtin_COLUMN() : gpu(); }",
            "int c = column(1);",
        ),
    ];
    let project = Project::with(Workspace::new(), profiles::llvm19());
    for (flags, header, code) in cases {
        assert!(after(&project, &format!("{BARE_HOST} {flags}"), header, code).used().is_empty(), "{header}");
    }
    let defined_in_time = "constexpr int k();\nconstexpr int via() { return k(); }\nconstexpr int k() { return 3; }\n\
        inline int g() { static int s = via(); return s; }";
    let kept = [
        (&*format!("{pushing}\nRESTORE"), "int m = M;"),
        ("#define OLD 1\n#pragma clang deprecated(OLD)", "int z;"),
        (private, "void f(C &c) { c.method(); }"),
        (defined_in_time, "int f() { return g(); }"),
        (
            "#include <utility>\ninline int g() { const auto p = std::make_pair(1, 2); return p.first; }",
            "int f() { return g(); }",
        ),
        (
            "extern const int table[];\ninline int g(int i) { const int x = table[i]; return x; }",
            "int f() { return g(1); }",
        ),
        (
            "template <int> const double v{};\ninline auto g() { const double *const p = &v<1>; return p; }",
            "auto f() { return g(); }",
        ),
    ];
    for (header, code) in kept {
        assert_eq!(after(&project, &format!("{BARE_HOST} -Wall"), header, code).used().len(), 1, "{header}");
    }
}
