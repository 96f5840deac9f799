//! Errors that clang holds back until a header's function is used on the side that cannot have it.

use super::{BARE_GPU, BARE_HOST, always, clangxx, compare, effects, filler, plainly, same};
use crate::support::profiles;
use crate::support::project::Project;
use crate::support::workspace::{Workspace, assert_mentions};

const PRELUDE: &str = "#pragma once
#define DEVICE __attribute__((device))
#define BOTH __attribute__((host, device))
#define LAMBDA(t) [] { int a[length(t)]; }
int on_host();
DEVICE int on_gpu();
extern int host_variable, host_table[4];
template <int N> constexpr int length(int (&)[N]) { return N; }
struct HostMade { HostMade(); HostMade(int); };
struct HostDestroyed { BOTH HostDestroyed(); ~HostDestroyed(); };
using Alias = HostMade;
DEVICE void *operator new[](unsigned long);
DEVICE void operator delete[](void *);
DEVICE void *operator new(unsigned long);
DEVICE void operator delete(void *);
";

/// Each defines `f`, which the GPU must not use. `@` makes the names unique.
const NOT_FOR_GPU: &[&str] = &[
    "BOTH inline int f@() { return on_host(); }",
    "BOTH inline int f@() { if (false) on_host(); return 0; }",
    "constexpr int f@(int x = 1) { return x ? x : on_host(); }",
    "BOTH static int g@() { return on_host(); }\nBOTH inline int f@() { return g@(); }",
    "BOTH inline int f@() { return host_variable; }",
    "BOTH inline int f@() { throw 1; }",
    "BOTH inline int f@() { int x; asm(\"\" : \"=Q\"(x)); return x; }",
    "BOTH inline int f@() { HostMade made; return 0; }",
    "BOTH inline int f@() { Alias made[2]; return 0; }",
    "BOTH inline int f@() { HostDestroyed object; return 0; }",
    "BOTH inline int f@() { delete (HostDestroyed *)0; return 0; }",
    "struct S@ { HostDestroyed member; BOTH ~S@() {} };\nBOTH inline int f@() { ((S@ *)0)->~S@(); return 0; }",
    "struct S@ { int x = on_host(); BOTH S@() {} };\nBOTH inline int f@() { return S@().x; }",
    "BOTH int g@(int = on_host());\nBOTH inline int f@() { return g@(); }",
    "template <class T> constexpr T t@(T x) { return x ? x : on_host(); }\nconstexpr int c@ = t@(1);\n\
     BOTH inline int f@() { return t@(2); }",
    "__attribute__((global)) void k@();\nBOTH inline void *f@() { return (void *)k@; }",
    "struct D@ : HostMade { using HostMade::HostMade; };\nBOTH inline void f@() { D@ made(1); }",
    "BOTH inline void f@() { new HostDestroyed[2]; }",
    "BOTH inline void f@() { struct A { HostDestroyed a; }; new A{}; }",
    "struct S@ { BOTH S@(); static void operator delete(void *); };\nBOTH inline void f@() { new S@; }",
    "struct S@ { __attribute__((host)) S@() = default; };\nBOTH inline void f@() { S@ made; }",
    "inline auto f@ = [] { return on_host(); };",
    "#define BODY@ { return on_host(); }\nBOTH inline int f@() BODY@",
    "struct S@ { void m(); };\nDEVICE inline int f@() { S@().m(); return 0; }",
    "inline auto m@(int (&x)[2]) { return [&] { return x[0]; }; }\nDEVICE decltype(m@(*(int (*)[2])0)) &g@();\n\
     BOTH inline int f@() { return g@()(); }",
    "template <int &> struct W@ {};\nBOTH inline void f@() { W@<host_variable> w; }",
    "template <int (*)()> BOTH void t@();\nBOTH inline void f@() { t@<on_host>(); }",
    "struct H@ { ~H@() {} };\nstruct V@ : virtual H@ { BOTH ~V@(); };\nstruct E@ : V@ { BOTH ~E@() {} };\n\
     BOTH inline void f@() { ((E@ *)0)->~E@(); }",
    "BOTH inline int f@() { return [](int x = on_host()) { return x; }(1); }",
    "BOTH int k@(int = on_host());\nBOTH int g@(int = k@());\nBOTH inline int f@() { return g@(); }",
    "#define SIZE@ length(host_table)\nBOTH inline void f@() {\n int a[SIZE@];\n}",
    "template <bool> struct W@ {};\nBOTH inline void f@() { W@<sizeof host_variable && &host_variable> w; }",
    "#define MAKE@(t) BOTH inline void f@() { int a[length(t)]; }\nMAKE@(host_table)",
    "#define BEGIN@(name) BOTH inline void name() {\nBEGIN@(f@)\n char c = '}';\n int a[length(host_table)];\n}",
    "#define BODY@(t) \\\n { int a[length(t)]; }\nBOTH inline void f@()\nBODY@(host_table)",
    "#define SAME@(...) __VA_ARGS__\nSAME@(\nBOTH inline void f@() {\n int a[length(host_table)];\n})",
    "inline auto f@ = LAMBDA(host_table);",
    "using Int@ = int;\n#define CAST@(t) BOTH operator Int@() { int a[length(t)]; return 0; }\n\
     struct S@ { CAST@(host_table) };\nBOTH inline int f@() { return S@(); }",
    "struct S@ { int a, b; BOTH S@() : a{((int (*)[length(host_table)])0, 1)},\n b{2}\n {} };\nBOTH inline void f@() { S@(); }",
    "BOTH inline int f@(int host_table = 0) { int a[length(::host_table)]; return host_table; }",
    "inline auto m@() { static int own[2]; return LAMBDA(own); }\nDEVICE decltype(m@()) &g@();\n\
     BOTH inline void f@() { g@()(); }",
    "static union { int a@[2]; float b@; };\nBOTH inline void f@() { int a[length(a@)]; }",
    "BOTH inline void f@() { int a[length(host_table)]; [](int host_table) { return host_table ?: 1; }; }",
    "BOTH inline void f@() { int a[length(host_table)]; struct L { int host_table; } x, y = x; }",
    "struct S@ { int host_table; };\nBOTH int g@(int = S@().host_table);\n\
     BOTH inline void f@() { int a[length(host_table)]; g@(); }",
    "struct S@ { int host_table; };\nBOTH inline void f@() { int a[length(host_table)]; auto [x] = S@(); }",
    "extern const int t@[2];\nconstexpr int l@(const int (&)[2]) { return 2; }\n\
     BOTH inline void f@() { int a[l@(t@)]; }\nconst int t@[2] = {};",
    "typedef struct { HostMade member; } T@;\nBOTH inline void f@() { T@ made; }",
];

const NOT_FOR_HOST: &[&str] = &[
    "BOTH inline int f@() { return on_gpu(); }",
    "BOTH inline int f@() { return false ? __builtin_amdgcn_workitem_id_x() : 0; }",
    "BOTH inline int f@() { int x; asm(\"\" : \"=s\"(x), \"=Yq\"(x)); return x; }",
    "BOTH inline int f@() { __attribute__((shared)) int x; return 0; }",
];

#[apply(test!)]
fn each_kind_is_refused_in_a_branch_that_is_never_taken() {
    for profile in [profiles::debian(), profiles::llvm19(), profiles::llvm22()] {
        let project = Project::with(Workspace::new(), profile);
        for (flags, side, functions) in [(BARE_GPU, "DEVICE", NOT_FOR_GPU), (BARE_HOST, "", NOT_FOR_HOST)] {
            let command = || always(clangxx(&project, &format!("{flags} -w main.hip")));
            let write_header = |functions: &[(usize, &&str)]| {
                let text = functions.iter().map(|(index, text)| text.replace('@', &index.to_string()) + "\n");
                project.write("big.h", format!("{PRELUDE}{}{}", filler("big"), text.collect::<String>()));
            };
            let write_source = |call: &str| {
                project.write("main.hip", format!("#include \"big.h\"\n{side} void use() {{ {call} }}\n"));
            };
            // Some releases refuse one of them at once, and so have nothing to forget.
            let mut deferred = Vec::from_iter(functions.iter().enumerate());
            write_source("");
            write_header(&deferred);
            if effects(&project, &mut plainly(command())).0.code != Some(0) {
                deferred.retain(|function| {
                    write_header(&[*function]);
                    effects(&project, &mut plainly(command())).0.code == Some(0)
                });
            }
            assert!(deferred.len() + 2 >= functions.len());
            write_header(&deferred);
            let (_, log) = compare(&project, 1, command);
            assert_eq!(log.used(), ["\"big.h\""], "{log:?}");
            let mut refused = 0;
            for (index, _) in &deferred {
                write_source(&format!("if (false) f{index}();"));
                refused += usize::from(compare(&project, 1, command).0.code == Some(1));
            }
            assert!(refused + 2 >= deferred.len(), "clang refused only {refused}");
        }
    }
}

#[apply(test!)]
fn a_function_that_a_macro_makes_gets_no_trap_for_the_host_code_around_it() {
    let project = Project::with(Workspace::new(), profiles::llvm19());
    let header = "#define MAKE(name) BOTH inline int name(int host_table) { return host_table; }\nMAKE(twice)\n\
        struct S { int n; };\n#define PLUS BOTH inline S operator+(S a, S) { return a; }\nPLUS\n\
        struct M { int host_table;\n BOTH M(int host_table) : host_table(host_table) {} };\n\
        inline int operator-(S) { return host_variable; }\n\
        inline void log() { if (twice(1)) { int a[length(host_table)]; } }\n";
    project.write("big.h", format!("{PRELUDE}{}{header}", filler("big")));
    project.write(
        "main.hip",
        "#include \"big.h\"\nDEVICE int use(S s) { return twice((s + s).n) + M(1).host_table; }\n",
    );
    assert_eq!(same(&project, 2, &format!("{BARE_GPU} -w main.hip")).used(), ["\"big.h\""]);
}

/// Clang counts these parts of a declaration as the code of the function that first needs them.
#[apply(test!)]
fn a_host_variable_in_an_alias_a_constraint_or_a_noexcept_keeps_its_header_from_being_precompiled() {
    let project = Project::with(Workspace::new(), profiles::llvm19());
    let compile = |declaration: &str, code: &str| {
        let header =
            format!("struct Q {{ static int t[3]; }};\n{declaration}\nBOTH inline void f() {{ {code}; }}\n");
        project.write("big.h", format!("{PRELUDE}{}{header}", filler("big")));
        project.write("main.hip", "#include \"big.h\"\nDEVICE void use() { f(); }\n");
        compare(&project, 1, || always(clangxx(&project, &format!("{BARE_GPU} -std=c++20 -w main.hip"))))
    };
    for (declaration, code) in [
        ("template <class T> using A = int[length(T::t)];", "A<Q> a"),
        ("template <class T> concept C = length(T::t) > 1;", "bool is = C<Q>"),
        ("template <class T> requires true && (length(T::t) > 1) BOTH void g(T) {}", "g(Q())"),
        ("template <class T> BOTH void g(T) noexcept(length(T::t) > 1);", "g(Q())"),
        ("struct S { BOTH void g() noexcept(length(host_table) > 1); };", "S().g()"),
    ] {
        assert_mentions(&compile(declaration, code).0.stderr, &["reference to __host__ variable"]);
    }
    let beside = "#include <compare>\n#include <ranges>\ntemplate <class T> using less = T;\n\
struct V { static int value; };\ninline int get() { return V::value; }\nstruct S { int n; S() noexcept : n(Q::t[0]) {} };\ntemplate <class T> requires true void g(T t);";
    assert_eq!(compile(beside, "").1.used(), ["\"big.h\""]);
}

#[apply(test!)]
fn a_generated_constructor_that_calls_the_host_keeps_its_header_from_being_precompiled() {
    let project = Project::with(Workspace::new(), profiles::llvm22());
    let class = "struct S { int x = on_host(); };\ninline int made() { return S().x; }";
    project.write("big.h", format!("{PRELUDE}{}{class}\n", filler("big")));
    project.write("main.hip", "#include \"big.h\"\nDEVICE void use() { if (false) S(); }\n");
    let (effects, _) = compare(&project, 1, || always(clangxx(&project, &format!("{BARE_GPU} main.hip"))));
    assert_mentions(&effects.stderr, &["reference to __host__ function"]);
}

#[apply(test!)]
fn a_gpu_function_of_hips_headers_is_refused_on_the_host() {
    let project = Project::new();
    let source = |side: &str| {
        let code = format!("{side} void f(__half2 *x) {{ if (false) h2sin(*x); }}");
        project.write("main.hip", format!("#include <hip/hip_fp16.h>\n{code}\n"));
    };
    let flags = "-O0 --offload-host-only -c main.hip";
    source("__device__");
    assert_eq!(same(&project, 2, flags).used(), ["<hip/hip_fp16.h>"]);
    source("__host__");
    let (effects, _) = compare(&project, 1, || clangxx(&project, flags));
    assert_mentions(&effects.stderr, &["reference to __device__ function '__ocml_sin_2f16'"]);
}

#[apply(test!)]
fn a_string_view_in_a_constant_is_refused_on_the_gpu() {
    let project = Project::new();
    let source = |side: &str| {
        let code =
            format!("{side} void k() {{ constexpr char b = std::string_view(\"ab\", 2).substr(1)[0]; }}");
        project.write("main.hip", format!("#include <string_view>\n{code}\n"));
    };
    let flags = "-nogpuinc -nogpulib -std=c++17 -O2 --offload-device-only -S main.hip";
    source("");
    assert_eq!(same(&project, 2, flags).used(), ["<string_view>"]);
    source("__attribute__((global))");
    let (effects, _) = compare(&project, 1, || clangxx(&project, flags));
    assert_mentions(&effects.stderr, &["reference to __host__ function"]);
}
