//! The calls, one bash script a line. Those that plain clang refuses end in `# fails`.

pub const FILES: &[(&str, &str)] = &[
    ("main.c", "int f(void);\nint main(void) { return f(); }\n"),
    ("f.c", "#include \"local.h\"\nint f(void) { return LOCAL; }\n"),
    ("local.h", "#define LOCAL 0\n"),
    ("std.c", "#include <stddef.h>\n#include <errno.h>\nsize_t n = EDOM;\n"),
    ("x.cpp", "#include <new>\nint *x() { return new int; }\n"),
    ("bad.c", "int bad = ;\n"),
    ("warn.c", "int w(void) { int unused; }\n"),
    ("a b#$.c", "int odd;\n"),
    ("a.S", "#define NAME a\n.globl NAME\nNAME: ret\n"),
    ("k.cl", "kernel void k(global int *x) { *x = 1; }\n"),
    ("v.c", "#include <v.h>\nint v = V;\n"),
    ("v.cpp", "#include <v.h>\nint w = V;\n"),
    ("inc/v.h", "#define V 1\nstatic inline int narrow(long x) { return x; }\n"),
    ("other/v.h", "#define V 2\n"),
    ("view/v.h", "#define V 3\nstatic inline int narrow(long x) { return x; }\n"),
    ("view/hip/hip_version.h", ""),
    ("other/hip/mine.h", ""),
    ("a.hip", "#include \"local.h\"\n__attribute__((device)) int a = LOCAL;\nint ha() { return 1; }\n"),
    ("b.hip", "__attribute__((device)) int b = 2;\nint hb() { return 2; }\n"),
    ("m.hip", "int ha();\nint main() { return ha() - 1; }\n"),
    ("m.cpp", "int ha();\nint main() { return ha() - 1; }\n"),
    (
        "rt.c",
        "int hipRuntimeGetVersion(int *);\nint main(void) { int v; return hipRuntimeGetVersion(&v); }\n",
    ),
    ("bad.hip", "#ifdef __HIP_DEVICE_COMPILE__\n#error on the GPU\n#endif\n"),
    ("gpu.hip", "#ifdef __HIP_DEVICE_COMPILE__\n#include \"local.h\"\n#endif\n"),
    ("a.cu", "__attribute__((device)) int a() { return 1; }\n"),
    ("empty.hip", ""),
    ("omp.c", "int main(void) {\n#pragma omp parallel\n;\n}\n"),
    ("flags.rsp", "-DLOCAL=0 -Wno-macro-redefined\r\n\"-c\"\r\n"),
    ("nested.rsp", "@flags.rsp 'a b#$.c'\n"),
    ("exports.map", "{ global: f; local: *; };\n"),
];

pub const HOST_COMPILES: &str = r#"
    $CC -c f.c
    $CC -O2 -c f.c -o other/f.o
    $CC --compile --output=f1.o --define-macro A --include local.h f.c
    $CC -c f.c main.c std.c
    $CC -c bad.c f.c # fails
    $CC -c missing.c f.c # fails
    $CC -c f.c main.c -o both.o # fails
    touch bad.o; $CC -c bad.c # fails
    $CC -Wall -c warn.c
    $CC -Wall -Werror -c warn.c # fails
    $CC -Wall -fcolor-diagnostics -c warn.c
    $CC -c f.c -lm -Lnowhere
    $CC -Werror -c f.c -Wl,-s # fails
    $CC -c f.c --no-such-flag # fails
    $CC -c f.c -o # fails
    $CC # fails
    $CC -S f.c
    $CC -S -emit-llvm f.c -o -
    $CC -c -flto f.c
    $CC -E f.c
    $CC -E -P -x c - <f.c
    $CC -fsyntax-only f.c warn.c
    $CC -c f.c -o /dev/null
    $CC -fno-crash-diagnostics -c f.c -o /dev/full # fails
    $CC -fno-crash-diagnostics -E f.c >/dev/full # fails
    $CC -c f.c -o nowhere/f.o # fails
    cat f.c | $CC -x c -c - -o f.o
    $CC -c 'a b#$.c'
    cp f.c ./-f.c; $CC -c ./-f.c
    $CC -c -- f.c
    $CC -c a.S
    $CC -fno-integrated-as -c f.c a.S
    $CC -save-temps -c f.c
    $CC -g -gsplit-dwarf -fdebug-prefix-map=$PWD=. -c f.c
    $CC -ftime-trace -MJ f.json --serialize-diagnostics f.dia -c f.c
    $CC -x c-header local.h -o local.pch; $CC -include-pch local.pch -c f.c
    $CC local.h
    $CC -c -x c++ f.c -x none main.c
    $CXX -c f.c
    $CXX -std=c++20 -c x.cpp
    $CC --driver-mode=g++ -c x.cpp
    $CC --target=aarch64-linux-gnu -c f.c
    $CC -m32 -c f.c
    $CC -nostdinc -c std.c # fails
    $CC -Xclang -fno-validate-pch -mllvm -inline-threshold=0 -c f.c
    $CC -working-directory $PWD/inc -c $PWD/f.c -o f.o
    $CC f.c @flags.rsp
    $CC @nested.rsp
    printf '%s' '"-DX=a\b" -E' >w.any; $CC --rsp-quoting=windows @w.any -P -x c - <<<X
    $CC f.c @<(echo -c)
    $CC -c f.c @missing.rsp # fails
    $CC -dumpmachine; $CC -dumpversion; $CC --print-target-triple
    trap '' CHLD; $CC -c f.c
    TMPDIR=/nowhere $CC -c f.c
    $CC -c f.c >&- <&-
"#;

pub const LINKS: &str = r#"
    $CC main.c f.c; ./a.out
    $CC -c f.c; $CC main.c f.o -o program
    $CC main.c # fails
    $CXX -x c main.c f.c -x none x.cpp -o program
    $CC -shared -fPIC f.c -Wl,--version-script=exports.map -o libf.so
    $CC -c f.c; ar rcD libf.a f.o; $CC main.c -L. -lf -o program
    $CC -static main.c f.c -o program
    $CC -r main.c f.c -o both.o
    $CC -fuse-ld=lld -flto main.c f.c -o program
    $CC -fuse-ld=gold main.c f.c -o program
    $CC -fuse-ld=bfd main.c f.c -o program
    $CC -fuse-ld=none main.c f.c # fails
    $CC --ld-path=ld.gold main.c f.c -o program
    $CC -B/usr/bin --gcc-toolchain=/usr --sysroot=/ main.c f.c -o program
    $CC -rtlib=compiler-rt main.c f.c -o program
    $CC -fsanitize=undefined main.c f.c -o program
    $CC --emit-static-lib f.c -o f.any
    $CC main.c f.c -lz -o program
    $CC -shared f.c -o inc/libf.so; LIBRARY_PATH=inc $CC main.c -lf -o program
    $CC -shared f.c -o inc/libf.so; $CC -shared main.c -Linc -lf -o libm1.so; LD_LIBRARY_PATH=inc $CC -L. -lm1 -o program
    $CC -c f.c main.c; echo f.o main.o >list.any; $CC -Wl,@list.any -o program
    $CC -c f.c main.c; printf -- '-Wl,--defsym=s%0999d=1\n' $(seq 2500) >long.any; $CC main.o f.o @long.any -o p.any
"#;

pub const DEPFILES: &str = r#"
    $CC -MD -c std.c
    $CC -MMD -MP -c f.c main.c
    $CC -MMD -MF other/deps.d -MT 'a b' -MQ '$(x)' -c f.c
    $CC -MMD -c 'a b#$.c' -o odd.o
    $CC --write-user-dependencies -c f.c
    $CC -Wp,-MMD,deps.d -c f.c
    $CC -MMD main.c f.c -o program
    $CC -M std.c
    $CC -MM f.c main.c
    $CC -MM -MG v.c -o v.d
    $CC -MMD -MF /dev/null -c f.c
    $CC -MMD -MF - -c f.c
    $CC -MMD -MF nowhere/f.d -c f.c # fails
    $CC -MMD -c bad.c # fails
    CPATH=inc $CC -MMD -Wconversion -c v.c
    CPATH=view $CC -MMD -Wconversion -c v.c
    CPATH=view:other $CC -MMD -c v.c
    echo '#include <hip/mine.h>' >m.c; CPATH=other $CC -MM m.c
    touch inc/omp.h inc/stdlib.h; CPATH=inc $CC -MMD -c v.c
    $CC -MMD -fsyntax-only std.c
    CPATH=inc $CC -MMD -isystem other -c v.c
    CPATH=inc $CC -MMD -Iother -c v.c
    cp inc/v.h .; CPATH=nowhere: $CC -MMD -c v.c
    CPATH=/usr/include $CC -MMD -c std.c
    C_INCLUDE_PATH=inc $CC -MMD -Wconversion -c v.c
    C_INCLUDE_PATH=inc CPLUS_INCLUDE_PATH=other $CC -MD -c v.c; cp v.cpp w.cpp; C_INCLUDE_PATH=inc CPLUS_INCLUDE_PATH=other $CC -c v.c w.cpp
    $GPU -MMD -MP -c a.hip
    $GPU -MMD -c a.hip b.hip
    $GPU -MMD --cuda-host-only -c gpu.hip
    $GPU -MMD --cuda-device-only -c gpu.hip -o gpu.o
"#;

pub const GPU: &str = r#"
    $GPU -c a.hip
    $GPU -O2 --offload-arch=gfx1030 -c a.hip
    $GPU --offload-arch=gfx1030 --no-offload-arch=gfx90a -c a.hip
    $GPU -c bad.hip # fails
    $GPU -c -x hip m.cpp
    $GPU -x hip -c - -o in.o </dev/null
    $GPU --cuda-device-only -c a.hip
    $GPU --cuda-device-only -S a.hip -o -
    $GPU --cuda-host-only -E a.hip
    $GPU -fsyntax-only a.hip
    $GPU -mcode-object-version=3 -Xarch_device -fno-builtin -c a.hip
    $GPU -c a.hip @flags.rsp
    $GPU -Werror -c a.hip b.hip -x c f.c
    $GPU -Werror -c -x hip m.cpp -x none b.hip
    $GPU -c a.hip b.hip -lm
    $GPU -Werror -c a.hip b.hip -lm # fails
    $GPU -c bad.hip b.hip -x c f.c # fails
    $GPU -c a.hip b.hip missing.c -x c f.c # fails
    echo -c >my.any; $GPU --config ./my.any a.hip b.hip
    $GPU -Wp,-MMD,x.d m.hip a.hip -lamdhip64 -o program
    $GPU -MJ both.json -c a.hip b.hip
    $GPU m.hip a.hip -lamdhip64 -o program
    $GPU -fgpu-rdc -c m.hip a.hip; $GPU -fgpu-rdc --hip-link m.o a.o -o p.any; rm m.o a.o
    $CC --target=amdgcn-amd-amdhsa -mcpu=gfx90a -c k.cl
"#;

pub const HIPCC: &str = r#"
    $HIPCC -c m.cpp
    $HIPCC -Werror -c a.hip m.cpp
    $HIPCC --hipcc-other --offload-arch=gfx000 -c a.hip
    $HIPCC --genco a.hip -o a.co
    $HIPCC -c --cuda-host-only -MM -MP -MF a.d -MT a.o a.hip
    $HIPCC -M a.hip
    $HIPCC -c bad.hip # fails
    $HIPCC rt.c -o program
    $HIPCC -nodefaultlibs rt.c -lc -o program
    $HIPCC -fPIC -shared a.hip -o liba.so
    $HIPCC -c a.hip m.hip; printf 'a.o\nm.o\n' >list.any; $HIPCC @list.any -o program
"#;

pub const CLANG_19: &str = r#"
    $GPU -cuid=1 -MMD -c a.hip
    $GPU -cuid=1 --offload-compress -c a.hip
    $GPU -cuid=1 --offload-new-driver -c a.hip -o a.any
    $CXX -cuid=1 --offload-arch=sm_90 -nogpuinc --cuda-device-only -S a.cu -o a.ptx
    $CC -fopenmp omp.c -o program
    $GPU -c empty.hip -o one.any; $GPU -c empty.hip -o two.any; gcc -shared one.any two.any -o both.any
    cp empty.hip e.hip; for o in 0 2; do $GPU -O$o -c e.hip; mv e.o $o.any; done; gcc -shared 0.any 2.any -o both.any
    for d in inc other; do $GPU -isystem $PWD/$d -c empty.hip; mv empty.o $d.any; done; gcc -shared inc.any other.any -o both.any
"#;

/// Each with the first cell of its row in the manual.
pub const INTENDED: &[(&str, &str)] = &[
    ("A depfile also lists the headers that only a GPU's pass reads", "$GPU -MMD -c gpu.hip"),
    ("A call with no `--offload-arch` builds for the profile's", "$CXX -nogpuinc -c a.hip"),
    ("`__FILE__` and debug information have relative paths", "$CC -g -c f.c"),
    ("Variables that choose a tool or add flags are dropped", "CCC_OVERRIDE_OPTIONS=+-O2 $CC -c f.c"),
    (
        "The profile's headers come before those of `CPATH`",
        "echo '#error' >view/hip/hip_version.h; CPATH=view $CC -include hip/hip_version.h -c f.c # fails",
    ),
    (
        "A link that loses GPU code fails",
        "$CXX --offload-arch=gfx90a -fgpu-rdc -include hip/hip_runtime.h -x hip -c -o k.any - <<<'__global__ void k() {} int main() {}'; $CXX -fgpu-rdc --hip-link --offload-arch=gfx1030 k.any -o p.any",
    ),
    ("hipcc's `-MM` works", "$HIPCC -MM a.hip"),
    (
        "Hardening flags stay off the GPU's pass",
        "$GPU -fcf-protection -fzero-call-used-regs=used-gpr -c a.hip",
    ),
    ("What clang reports of its installation names the profile", "$CC -print-resource-dir"),
];
