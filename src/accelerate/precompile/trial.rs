//! A source that is compiled with an entry and without it, to show that clang is in the same state after both.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use sha2::{Digest, Sha256};

use super::lead::Cut;
use crate::model::invocation::Step;

pub const NO_LINKER_OPTIONS: &str = "!llvm.linker.options = !{}";

/// Follows the headers. It has one of each thing that clang numbers or orders.
const PROBE: &str = r#"
#pragma clang diagnostic ignored "-Weverything"
template <typename __T> __attribute__((host, device)) void __gpushim_take(__T) {}
static struct { int __a; } __gpushim_unnamed;
int __gpushim_zero;
__attribute__((device)) int __gpushim_on_gpu;
__attribute__((host, device)) const char *__gpushim_probe() {
    __gpushim_take([] {});
    __gpushim_take(decltype(__gpushim_unnamed)());
    __gpushim_take(__COUNTER__);
#ifdef __cpp_modules
    __gpushim_take(__cpp_modules);
#endif
    return "text";
}
__attribute__((host, device)) float __gpushim_arithmetic(float __a, float __b) { return __a * __b / __a + __b; }
int __gpushim_initialized = *__gpushim_probe();
"#;

/// Fails if the macro `@` is still pushed, which a precompiled header forgets.
const POP: &str = r#"
#undef @
#define @ 24301
#pragma pop_macro("@")
#if @ + 0 != 24301
#error a pushed macro would be forgotten
#endif
#undef @
"#;

/// A real source would use or define these, and a precompiled header keeps them for that verdict.
const LEFT_TO_THE_SOURCE: [&str; 7] = [
    "-Wno-unused-function",
    "-Wno-unused-member-function",
    "-Wno-unused-variable",
    "-Wno-unused-const-variable",
    "-Wno-unneeded-internal-declaration",
    "-Wno-undefined-inline",
    "-Wno-undefined-internal",
];

/// `pushed` are the macros that the headers may push.
pub fn source(cut: &Cut, pushed: &BTreeSet<String>) -> String {
    cut.text() + PROBE + &String::from_iter(pushed.iter().map(|name| POP.replace('@', name)))
}

/// Has the job write IR before anything is linked in or optimised away.
pub fn adapt(job: &mut Step) {
    job.args.extend(["-emit-llvm", "-disable-llvm-passes"].iter().chain(&LEFT_TO_THE_SOURCE).map(Into::into));
    while let Some(at) = job.args.iter().position(|arg| arg == "-mlink-builtin-bitcode") {
        job.args.drain(at..job.args.len().min(at + 2));
    }
}

pub struct Ir {
    /// Of all but `NO_LINKER_OPTIONS`.
    pub digest: String,
    pub has_linker_options: bool,
}

impl Ir {
    pub fn read(path: &Path) -> io::Result<Self> {
        let (mut hasher, mut has_linker_options) = (Sha256::new(), false);
        for line in BufReader::new(File::open(path)?).split(b'\n') {
            match line? {
                line if line == NO_LINKER_OPTIONS.as_bytes() => has_linker_options = true,
                line => hasher.update(line),
            }
        }
        Ok(Self { digest: hex::encode(hasher.finalize()), has_linker_options })
    }
}
