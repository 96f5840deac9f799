//! The flag table: all that gpushim knows of the flags of clang's driver, its cc1 jobs, the linker, hipcc and flang.
//!
//! A flag that is not here is one word, can change the code, and is passed on as it is.

use super::flag::PathUse::*;
use super::flag::Phase::*;
use super::flag::Property::*;
use super::flag::Search::*;
use super::flag::Spelling::*;
use super::flag::{Flag, Spelling, Tool, Value};
use crate::roles::Role;

pub static UNLISTED: Flag = flag(&[]);

const fn flag(spellings: &'static [Spelling]) -> Flag {
    Flag::new(spellings)
}

/// As in clang, the longest spelling that fits wins.
pub fn find(word: &[u8]) -> Option<(&'static Flag, Value<'_>)> {
    let spellings = TABLE.iter().flat_map(|flag| flag.spellings.iter().map(move |spelling| (flag, spelling)));
    let fitting = spellings.filter_map(|(flag, spelling)| Some((spelling, flag, spelling.value_in(word)?)));
    fitting.max_by_key(|(spelling, ..)| spelling.text().len()).map(|(_, flag, value)| (flag, value))
}

pub fn is_name(name: &str) -> bool {
    TABLE.iter().any(|flag| flag.spellings[0].text() == name)
}

#[rustfmt::skip]
static TABLE: &[Flag] = &[
    // How far a call goes.
    flag(&[Bare("-###")]).stops_after(Query).with(&[KeepsCode]),
    flag(&[Bare("--version"), Bare("-dumpversion"), Bare("-dumpmachine")]).stops_after(Query),
    flag(&[Bare("--help"), Bare("-help"), Bare("--help-hidden"), Joined("--autocomplete=")]).stops_after(Query),
    flag(&[Joined("-print-"), Joined("--print-"), Joined("-ccc-print-")]).stops_after(Query),
    flag(&[Separate("--print-file-name"), Separate("--print-prog-name")]).stops_after(Query),
    flag(&[Bare("-E"), Bare("--preprocess")]).stops_after(Preprocess).with(&[KeepsCode]),
    flag(&[Bare("-M"), Bare("--dependencies")]).stops_after(Preprocess),
    flag(&[Bare("-MM"), Bare("--user-dependencies")]).stops_after(Preprocess),
    flag(&[Bare("-fsyntax-only")]).stops_after(Syntax),
    flag(&[Bare("-fdriver-only")]).stops_after(Syntax).with(&[NeedsDriver]),
    flag(&[Bare("-S"), Bare("--assemble")]).stops_after(Assembly).with(&[KeepsCode, PerFile]),
    flag(&[Bare("-c"), Bare("--compile")]).stops_after(Object).with(&[KeepsCode]),
    flag(&[Bare("--precompile"), Bare("--analyze"), Bare("-emit-ast")]).stops_after(Object).with(&[OtherProduct, NeedsDriver]),
    flag(&[Bare("-emit-llvm")]).with(&[ShowsPrecompile]),
    flag(&[JoinedOrSeparate("-o"), EqualsOrSeparate("--output")]).path(Unread).with(&[KeepsCode, PerFile, Written]),
    flag(&[JoinedOrSeparate("-x"), EqualsOrSeparate("--language")]).path(Unread),
    flag(&[Joined("--driver-mode=")]),
    flag(&[Joined("--rsp-quoting=")]).with(&[KeepsCode]),

    // Targets.
    flag(&[Joined("--target="), Separate("-target")]),
    flag(&[Joined("-mcpu=")]),
    flag(&[Joined("-march=")]),
    flag(&[Joined("--offload-arch="), Joined("--cuda-gpu-arch=")]).with(&[Architecture, Flang]),
    flag(&[Joined("--no-offload-arch="), Joined("--no-cuda-gpu-arch=")]).with(&[Architecture]),
    flag(&[Bare("--offload-device-only"), Bare("--cuda-device-only")]),
    flag(&[Bare("--offload-host-only"), Bare("--cuda-host-only")]),
    flag(&[Bare("--offload-host-device"), Bare("--cuda-compile-host-device")]),
    flag(&[Bare("--no-gpu-bundle-output")]),
    flag(&[Bare("-fgpu-rdc"), Bare("-fcuda-rdc")]),
    flag(&[Bare("-fno-gpu-rdc"), Bare("-fno-cuda-rdc")]),
    flag(&[Bare("-fopenmp"), Joined("-fopenmp=")]).with(&[NoPrecompile]),
    flag(&[Bare("-fno-openmp")]),
    flag(&[Joined("-fopenmp-targets="), Joined("--offload-targets=")]).with(&[NoPrecompile]),
    flag(&[Joined("-mcode-object-version=")]).with(&[Flang]),
    flag(&[Bare("-mcode-object-v3")]),
    flag(&[Bare("-mno-code-object-v3")]),
    flag(&[Bare("-nogpuinc"), Bare("-nocudainc"), Bare("--no-offload-inc")]),
    flag(&[Bare("-nogpulib"), Bare("-nocudalib"), Bare("--no-offloadlib")]),
    flag(&[Joined("-cuid=")]).with(&[PerFile]),
    flag(&[Joined("-fuse-cuid=")]).with(&[NeedsDriver]),
    flag(&[Joined("-fcf-protection"), Joined("-fzero-call-used-regs="), Joined("-mbranch-protection=")]).with(&[HostOnly]),
    flag(&[Joined("-mfunction-return="), Joined("-mtls-dialect="), Joined("-mtls-size="), Joined("-mfpmath=")]).with(&[HostOnly]),
    flag(&[Joined("-fstack-protector"), Joined("-mstack-protector-guard"), Joined("-fpatchable-function-entry=")]).with(&[HostOnly]),
    flag(&[Joined("-parallel-jobs=")]).with(&[KeepsCode]),

    // The parts of the toolchain.
    flag(&[EqualsOrSeparate("-resource-dir")]).path(Root).overrides(&[Role::ResourceDir, Role::CompilerRt]).with(&[Flang]),
    flag(&[Joined("--rocm-path=")]).path(Root).overrides(&[Role::Hip, Role::HipRuntime, Role::DeviceLibs]),
    flag(&[Joined("--hip-path=")]).path(Root).overrides(&[Role::Hip, Role::HipRuntime]),
    flag(&[Joined("--rocm-device-lib-path="), Joined("--hip-device-lib-path=")]).path(Root).overrides(&[Role::DeviceLibs]),
    flag(&[Joined("--cuda-path=")]).path(Root).overrides(&[Role::Cuda]),
    flag(&[Joined("--libomptarget-amdgpu-bc-path="), Joined("--libomptarget-amdgcn-bc-path=")]).path(Root).overrides(&[Role::OpenmpAmdgcn]),
    flag(&[Joined("--libomptarget-nvptx-bc-path=")]).path(Root).overrides(&[Role::OpenmpNvptx]),
    flag(&[EqualsOrSeparate("--sysroot")]).path(Root).overrides(&[Role::Libc, Role::CxxStdlib]).with(&[Flang]),
    flag(&[Joined("--gcc-toolchain="), Separate("-gcc-toolchain")]).path(Root).overrides(&[Role::CxxStdlib]).with(&[Flang]),
    flag(&[Joined("--gcc-install-dir=")]).path(Root).overrides(&[Role::CxxStdlib]).with(&[Flang]),
    flag(&[Joined("--gcc-triple=")]).overrides(&[Role::CxxStdlib]),
    flag(&[JoinedOrSeparate("-B"), EqualsOrSeparate("--prefix")]).path(Programs).overrides(&[Role::Lld, Role::Llvm, Role::OffloadBundler]),
    flag(&[Joined("--ld-path=")]).path(Programs).overrides(&[Role::Linker]),
    flag(&[Joined("-fuse-ld=")]).path(Programs).overrides(&[Role::Linker]).with(&[Flang]),
    flag(&[Joined("--ptxas-path=")]).path(Programs).with(&[ChoosesToolchain]),
    flag(&[Separate("-ccc-install-dir"), Separate("-ccc-gcc-name"), Joined("--linker-path="), EqualsOrSeparate("-plugin"), EqualsOrSeparate("--plugin")]).path(Programs).with(&[ChoosesToolchain, LoadsCode]),
    flag(&[JoinedOrSeparate("-isysroot")]).path(Root).with(&[ChoosesToolchain]),
    flag(&[JoinedOrSeparate("-stdlib++-isystem")]).path(Headers(Internal)).with(&[ChoosesToolchain]),
    flag(&[EqualsOrSeparate("--config")]).with(&[ChoosesToolchain, LoadsCode]),
    flag(&[Joined("--hip-version=")]).with(&[ChoosesToolchain]),
    flag(&[Bare("-frtlib-add-rpath"), Bare("--offload-add-rpath")]).with(&[ChoosesToolchain]),
    flag(&[Joined("-stdlib="), EqualsOrSeparate("--stdlib")]),
    flag(&[Joined("-rtlib="), EqualsOrSeparate("--rtlib")]),

    // The preprocessor and the front end.
    flag(&[JoinedOrSeparate("-D"), EqualsOrSeparate("--define-macro")]).path(Unread).with(&[FrontEndOnly]),
    flag(&[JoinedOrSeparate("-U"), EqualsOrSeparate("--undefine-macro")]).path(Unread).with(&[FrontEndOnly]),
    flag(&[JoinedOrSeparate("-include"), EqualsOrSeparate("--include")]).path(Header),
    flag(&[JoinedOrSeparate("-imacros"), EqualsOrSeparate("--imacros")]).path(Header).with(&[NoPrecompile]),
    flag(&[Separate("-include-pch")]).path(Header).with(&[NoPrecompile]),
    flag(&[JoinedOrSeparate("-iquote")]).path(Headers(Quoted)),
    flag(&[JoinedOrSeparate("-I"), EqualsOrSeparate("--include-directory")]).path(Headers(Angled)).with(&[FrontEndOnly]),
    flag(&[JoinedOrSeparate("-isystem")]).path(Headers(System)),
    flag(&[JoinedOrSeparate("-idirafter"), EqualsOrSeparate("--include-directory-after")]).path(Headers(After)),
    flag(&[JoinedOrSeparate("-cxx-isystem"), Separate("-c-isystem")]).path(Headers(System)).with(&[NoPrecompile]),
    flag(&[JoinedOrSeparate("-isystem-after"), JoinedOrSeparate("-F"), Joined("--embed-dir=")]).path(SpecialHeaders).with(&[NoPrecompile]),
    flag(&[JoinedOrSeparate("-iprefix"), EqualsOrSeparate("--include-prefix")]).path(SpecialHeaders).with(&[NoPrecompile]),
    flag(&[JoinedOrSeparate("-iwithprefix"), JoinedOrSeparate("-iwithprefixbefore"), JoinedOrSeparate("-iwithsysroot")]).path(SpecialHeaders).with(&[NoPrecompile]),
    flag(&[EqualsOrSeparate("--include-with-prefix"), EqualsOrSeparate("--include-with-prefix-before"), EqualsOrSeparate("--include-with-prefix-after")]).path(SpecialHeaders),
    flag(&[Joined("--hipstdpar-path="), Joined("--hipstdpar-prim-path="), Joined("--hipstdpar-thrust-path=")]).path(Headers(After)),
    flag(&[JoinedOrSeparate("-ivfsoverlay"), JoinedOrSeparate("-iframework"), Separate("-imultilib")]).with(&[NoPrecompile]),
    flag(&[EqualsOrSeparate("--system-header-prefix"), EqualsOrSeparate("--no-system-header-prefix")]).path(Unread).with(&[KeepsCode]),
    flag(&[Joined("-std="), EqualsOrSeparate("--std")]).with(&[FrontEndOnly]),
    flag(&[Joined("-O"), Joined("--optimize=")]),
    flag(&[Joined("-g")]).with(&[FrontEndOnly]),
    flag(&[Joined("-ffile-prefix-map="), Joined("-fdebug-prefix-map=")]).path(Unread).with(&[PrefixMap, PerFile]),
    flag(&[Joined("-fmacro-prefix-map=")]).path(Unread).with(&[PrefixMap]),
    flag(&[Joined("-fcoverage-prefix-map="), Joined("-fcoverage-compilation-dir=")]).path(Unread).with(&[PerFile]),
    flag(&[EqualsOrSeparate("-fdebug-compilation-dir"), Joined("-ffile-compilation-dir=")]).path(Unread).with(&[PerFile]),
    flag(&[EqualsOrSeparate("-working-directory")]).with(&[NeedsDriver]),
    flag(&[Joined("-fmodule"), Separate("-fmodules-user-build-path"), Separate("-fmodule-implementation-of")]).with(&[NeedsDriver]),
    flag(&[Joined("-fprebuilt-module-path="), Joined("-fmodules-cache-path=")]).path(Root).with(&[NeedsDriver]),
    flag(&[Joined("-fprofile-use="), Joined("-fprofile-instr-use=")]).path(Root).with(&[NoPrecompile]),
    flag(&[Joined("-fsanitize=")]).with(&[CommaJoined, NoPrecompile]),

    // Diagnostics, depfiles and other outputs.
    flag(&[Joined("-W"), Bare("-w")]).with(&[KeepsCode, FrontEndOnly]),
    flag(&[Joined("-Wsystem-headers"), Bare("-Wunused-macros"), Bare("-Wmax-tokens"), Bare("-Weverything")]).with(&[KeepsCode, FrontEndOnly, NoPrecompile]),
    flag(&[Joined("-R")]).with(&[KeepsCode, NoPrecompile]),
    flag(&[Bare("-Qunused-arguments"), Bare("-pipe"), Joined("-fdiagnostics-"), Joined("-fno-diagnostics-")]).with(&[KeepsCode]),
    flag(&[Bare("-fcolor-diagnostics"), Bare("-fno-color-diagnostics"), Joined("-fmessage-length=")]).with(&[KeepsCode, PerFile]),
    flag(&[Bare("-v"), Bare("--verbose")]).with(&[KeepsCode, NeedsDriver]),
    flag(&[Bare("-H"), Bare("--trace-includes")]).with(&[KeepsCode, NeedsDriver, NoPrecompile]),
    flag(&[Bare("-MD"), Bare("--write-dependencies")]).with(&[KeepsCode, SideOutput]),
    flag(&[Bare("-MMD"), Bare("--write-user-dependencies")]).with(&[KeepsCode, SideOutput]),
    flag(&[JoinedOrSeparate("-MF")]).path(Unread).with(&[KeepsCode, Written]),
    flag(&[JoinedOrSeparate("-MT"), JoinedOrSeparate("-MQ")]).path(Unread).with(&[KeepsCode, PerFile]),
    flag(&[Bare("-MP")]).with(&[KeepsCode, PerFile]),
    flag(&[Bare("-MG"), Bare("-MV"), Bare("--print-missing-file-dependencies")]).with(&[KeepsCode, NoPrecompile]),
    flag(&[JoinedOrSeparate("-MJ")]).path(Unread).with(&[KeepsCode, SidePath, SideOutput, NeedsDriver]),
    flag(&[Separate("--serialize-diagnostics"), Separate("-serialize-diagnostics")]).path(Unread).with(&[KeepsCode, SidePath, NeedsDriver]),
    flag(&[Joined("-save-temps"), Joined("--save-temps"), Joined("-ftime-trace")]).with(&[KeepsCode, SideOutput, NeedsDriver]),
    flag(&[Joined("-save-stats"), Joined("--save-stats"), Joined("-fstack-usage")]).with(&[KeepsCode, SideOutput, NeedsDriver]),
    flag(&[Joined("-fsave-optimization-record"), Joined("-foptimization-record")]).with(&[SideOutput, NeedsDriver]),
    flag(&[Bare("--coverage"), Bare("-coverage"), Bare("-ftest-coverage"), Joined("-gsplit-dwarf")]).with(&[SideOutput, NeedsDriver]),
    flag(&[Joined("-ftime-"), Bare("-time"), Joined("-fproc-stat-report"), Bare("-fno-temp-file")]).with(&[KeepsCode, NeedsDriver]),
    flag(&[Joined("-gen-"), Separate("-gen-cdb-fragment-path")]).path(Unread).with(&[KeepsCode, NeedsDriver]),
    flag(&[Separate("-dumpdir")]).path(Unread).with(&[PerFile]),
    flag(&[Joined("-ftime-trace=")]).with(&[KeepsCode, SidePath, SideOutput, NeedsDriver]),
    flag(&[Joined("-fproc-stat-report=")]).with(&[KeepsCode, SidePath, NeedsDriver]),
    flag(&[Joined("-foptimization-record-file=")]).with(&[SidePath, SideOutput, NeedsDriver]),
    flag(&[Joined("-fmodule-output=")]).with(&[NeedsDriver]),
    flag(&[Bare("-fmodule-output")]).with(&[NeedsDriver]),

    // The link.
    flag(&[JoinedOrSeparate("-L"), EqualsOrSeparate("--library-directory"), EqualsOrSeparate("--library-path")]).path(Libraries).with(&[Flang]),
    flag(&[JoinedOrSeparate("-l")]).path(Unread).with(&[LinkerInput, Flang]),
    flag(&[EqualsOrSeparate("-rpath"), EqualsOrSeparate("--rpath")]).path(RunPath).with(&[LinkerInput]),
    flag(&[EqualsOrSeparate("-rpath-link"), EqualsOrSeparate("--rpath-link")]).path(RunPath),
    flag(&[Separate("-soname"), Separate("-dynamic-linker")]).path(Unread),
    flag(&[EqualsOrSeparate("-Map"), EqualsOrSeparate("--Map"), EqualsOrSeparate("--dependency-file")]).with(&[SidePath]),
    flag(&[EqualsOrSeparate("--out-implib"), EqualsOrSeparate("--reproduce"), Joined("--why-extract=")]).with(&[SidePath]),
    flag(&[Bare("--hip-link")]),
    flag(&[Bare("-no-hip-rt")]),
    flag(&[Bare("-nostdlib"), Bare("--no-standard-libraries")]),
    flag(&[Bare("-nodefaultlibs")]),
    flag(&[Bare("-r")]),
    flag(&[Bare("--emit-static-lib")]),
    flag(&[Bare("-static"), Bare("--static"), Bare("-static-pie")]),

    // Flags for other tools.
    flag(&[Separate("-Xlinker"), EqualsOrSeparate("--for-linker")]).passed_to(Tool::Linker).with(&[LinkerInput]),
    flag(&[Joined("-Wl,")]).passed_to(Tool::Linker).with(&[CommaJoined, LinkerInput, Flang]),
    flag(&[JoinedAndSeparate("-Xoffload-linker")]).passed_to(Tool::Linker),
    flag(&[Joined("-Wp,")]).passed_to(Tool::Compiler).with(&[CommaJoined, FrontEndOnly]),
    flag(&[Joined("-Wa,")]).passed_to(Tool::Assembler).with(&[CommaJoined, FrontEndOnly]),
    flag(&[Separate("-Xassembler"), Separate("-Xclangas")]).passed_to(Tool::Assembler),
    flag(&[EqualsOrSeparate("-Xclang")]).passed_to(Tool::Compiler),
    flag(&[JoinedAndSeparate("-Xopenmp-target")]).passed_to(Tool::Compiler),
    flag(&[JoinedAndSeparate("-Xarch_"), JoinedAndSeparate("-Xoffload-compiler")]).passed_to(Tool::Compiler),
    flag(&[Separate("-Xpreprocessor")]).passed_to(Tool::Compiler),
    flag(&[EqualsOrSeparate("-mllvm")]),
    flag(&[Separate("-Xcuda-ptxas")]),
    flag(&[Joined("-fplugin="), Joined("-fpass-plugin="), Joined("--hipspv-pass-plugin=")]).with(&[LoadsCode, NoPrecompile]),
    flag(&[EqualsOrSeparate("-load-pass-plugin"), Joined("--load"), Joined("--error-handling-script")]).with(&[LoadsCode, NoPrecompile]),
    flag(&[EqualsOrSeparate("-load")]).with(&[LoadsCode, NoPrecompile]),

    // Only the driver's parsing needs these: their values are not inputs.
    flag(&[Separate("-Xanalyzer"), Separate("-Xcuda-fatbinary"), Separate("-mmlir"), EqualsOrSeparate("--param")]),
    flag(&[JoinedOrSeparate("-T"), Separate("-e"), Separate("-u"), Separate("-z"), Separate("--force-link")]),
    flag(&[Separate("-arch"), Separate("-meabi"), Separate("-mthread-model"), Separate("-G"), Separate("-A")]),
    flag(&[Separate("-specs"), Separate("-ftrapv-handler"), Separate("-fnew-alignment")]),
    flag(&[Separate("--analyzer-output"), EqualsOrSeparate("-object-file-name"), Separate("-dependency-dot")]),

    // In jobs.
    flag(&[Joined("-cc1"), Bare("-fc1")]),
    flag(&[Bare("-emit-pch")]),
    flag(&[Separate("-target-feature"), Bare("-opaque-pointers"), Joined("-opt-record")]),
    flag(&[Separate("-internal-isystem"), Separate("-internal-externc-isystem")]).path(Headers(Internal)),
    flag(&[Separate("-mlink-builtin-bitcode")]),
    flag(&[Separate("-dependency-file")]).path(Unread).with(&[PerFile, Written]),
    flag(&[Separate("--output-file"), Separate("--create"), Joined("-output=")]).path(Unread).with(&[Written]),
    flag(&[Separate("-fcuda-include-gpubinary")]).with(&[PerFile]),
    flag(&[Separate("-main-file-name")]).path(Unread).with(&[PerFile]),
    flag(&[Separate("-header-include-file")]).path(Unread).with(&[PerFile]),
    flag(&[Bare("-emit-obj")]).with(&[PerFile]),
    flag(&[Bare("-sys-header-deps")]).with(&[PerFile]),
    flag(&[Joined("-fdepfile-entry=")]).with(&[PerFile]),
    flag(&[Bare("-fcuda-is-device")]),
    // The output would show the order of declarations, or clang's numbering of source positions.
    flag(&[Joined("-debug-info-kind"), Joined("-emit-llvm-"), Joined("-fembed-bitcode"), Joined("-flto")]).with(&[ShowsPrecompile]),
    flag(&[Bare("-debug-info-macro"), Bare("-gembed-source"), Bare("-dwarf-ext-refs")]).with(&[NoPrecompile]),
    flag(&[Joined("-fcoverage-mapping"), Joined("-fprofile"), Joined("-fsanitize")]).with(&[NoPrecompile]),
    // Headers would be found, or reported on, in ways that precompiling does not follow.
    flag(&[Joined("-i"), Joined("-fms-"), Joined("-fopenmp-"), Joined("-fplugin")]).with(&[NoPrecompile]),
    flag(&[Joined("-header-include"), Joined("-remap-file"), Bare("-fgpu-defer-diag"), Bare("-fcxx-modules")]).with(&[NoPrecompile]),
    // These work with what clang has seen in the headers, and does not store.
    flag(&[Bare("-fgpu-allow-device-init"), Bare("-foffload-implicit-host-device-templates"), Joined("-fmax-tokens")]).with(&[NoPrecompile]),
    // The driver gives the first to C++20 and later.
    flag(&[Bare("-fno-implicit-modules")]),
    flag(&[Bare("-fno-cxx-modules")]),

    // Flang's own.
    flag(&[JoinedOrSeparate("-module-dir"), JoinedOrSeparate("-J")]).path(Headers(Angled)),
    flag(&[EqualsOrSeparate("-fintrinsic-modules-path")]).path(Headers(System)),
    flag(&[Separate("-Xflang")]).passed_to(Tool::Compiler),

    // hipcc's own.
    flag(&[Joined("--amdgpu-target=")]).with(&[Hipcc, Architecture]),
    flag(&[Joined("--amdhsa-code-object-version=")]).with(&[Hipcc]),
    flag(&[Bare("--genco")]).with(&[Hipcc]),
    flag(&[Bare("--hipcc-func-supp")]).with(&[Hipcc]),
    flag(&[Joined("--hipcc"), Bare("-use-sharedlib"), Bare("-use-staticlib")]).with(&[Hipcc]),
    flag(&[Bare("-use_fast_math")]).with(&[Hipcc]),
    flag(&[Bare("--short-version")]).with(&[Hipcc]),
    flag(&[Bare("--cxxflags")]).with(&[Hipcc]),
    flag(&[Bare("--ldflags")]).with(&[Hipcc]),
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_leads_to_its_own_row() {
        for flag in TABLE {
            for spelling in flag.spellings {
                assert_eq!(find(spelling.text().as_bytes()).map(|(found, _)| found), Some(flag));
            }
        }
    }
}
