//! The commands that clang's driver would run, and which of them must wait for which.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use memchr::memmem;

use super::call::{Call, Offload, Phase};
use super::caller::Caller;
use crate::model::invocation::Step;

/// Names the GPU code that the host's pass embeds. It reads that file last of all.
pub const GPU_BINARY: &str = "-fcuda-include-gpubinary";
pub const DEPFILE: &str = "-dependency-file";

/// With flags that start so, the driver itself writes or prints something, its jobs share a file, or
/// `-###` changes them.
const NEED_THE_DRIVER: &[&str] = &[
    "--analyze",
    "--coverage",
    "--precompile",
    "--save-stats",
    "--serialize-diagnostics",
    "--verbose",
    "-H",
    "-MJ",
    "-coverage",
    "-emit-ast",
    "-fdriver-only",
    "-fmodule",
    "-fno-temp-file",
    "-foptimization-record",
    "-fproc-stat-report",
    "-fsave-optimization-record",
    "-fstack-usage",
    "-ftest-coverage",
    "-ftime-",
    "-fuse-cuid=",
    "-gen-",
    "-gsplit-dwarf",
    "-save-",
    "-time",
    "-v",
    "-working-directory",
];

/// The lines that `-###` prints about clang itself, after its version.
const BANNER: &[&str] = &["Target: ", "Thread model: ", "InstalledDir: ", "Build config: ", " (in-process)"];

/// Whether running the call's jobs ourselves has the same effect as leaving them to the driver.
pub(super) fn are_separable(call: &Call, caller: &Caller) -> bool {
    let line = &call.line;
    let is_file = |path: &Path| caller.files.is_regular_file(&caller.absolute(path));
    let needs_the_driver = line.args.iter().any(|arg| match arg.name.as_str() {
        "-o" | "-MF" => arg.value == "-" || Path::new(&arg.value).starts_with("/dev"),
        "-Xclang" => !arg.text().starts_with("-f"),
        name => NEED_THE_DRIVER.iter().any(|start| name.starts_with(start)),
    });
    // For an rdc link, the driver writes an assembly file.
    let is_whole_in_its_jobs = call.phase >= Phase::Assembly && !(call.phase == Phase::Link && call.is_rdc());
    matches!(call.offload, Some(Offload::Hip | Offload::Cuda | Offload::Openmp))
        && matches!(Vec::from_iter(call.sources())[..], [source] if is_file(&source.path))
        && is_whole_in_its_jobs
        && !needs_the_driver
}

pub struct Listing {
    /// What the driver would have printed before its first job.
    pub warnings: Vec<u8>,
    pub jobs: Vec<Step>,
}

impl Listing {
    /// Reads what `-###` printed. `None` if it holds an error, or anything else that is unforeseen.
    pub fn parse(log: &[u8]) -> Option<Self> {
        let mut listing = Self { warnings: Vec::new(), jobs: Vec::new() };
        let mut lines = log.split_inclusive(|byte| *byte == b'\n').peekable();
        while let Some(line) = lines.next() {
            let is_version = lines.peek().is_some_and(|next| next.starts_with(BANNER[0].as_bytes()));
            if line.starts_with(b" \"") {
                let mut words = words_of(line)?.into_iter();
                let program = words.next()?.into();
                listing.jobs.push(Step { program, args: words.collect(), ..Step::default() });
            } else if memmem::find(line, b"warning: ").is_some() {
                listing.warnings.extend(line);
            } else if !is_version && !BANNER.iter().any(|start| line.starts_with(start.as_bytes())) {
                return None;
            }
        }
        // Each pass overwrites the depfile of the one before.
        let writers = listing.jobs.iter_mut().rev().filter(|job| value_of(job, DEPFILE).is_some());
        for job in writers.skip(1) {
            let at = job.args.iter().position(|arg| arg == DEPFILE)?;
            job.args.drain(at..at + 2);
        }
        // Some flags put the driver's command line into the output.
        let records_our_flag = listing.jobs.iter().any(|job| mentions(job, "-###".as_ref()));
        (!records_our_flag && !listing.jobs.is_empty()).then_some(listing)
    }
}

/// A job's line has each word in double quotes, as for a shell.
pub fn words_of(line: &[u8]) -> Option<Vec<OsString>> {
    Some(shlex::bytes::split(line)?.into_iter().map(OsString::from_vec).collect())
}

pub fn is_pass(job: &Step) -> bool {
    job.args.first().is_some_and(|first| first == "-cc1")
}

pub fn value_of<'a>(job: &'a Step, flag: &str) -> Option<&'a Path> {
    job.args.windows(2).rfind(|pair| pair[0] == flag).map(|pair| Path::new(&pair[1]))
}

pub fn with_value(job: &Step, flag: &str, value: &Path) -> Step {
    let mut job = job.clone();
    if let Some(at) = job.args.windows(2).rposition(|pair| pair[0] == flag) {
        job.args[at + 1] = value.into();
    }
    job
}

/// The positions of the earlier jobs that write a file which `jobs[index]` names.
pub fn prerequisites(jobs: &[Step], index: usize) -> Vec<usize> {
    let feeds_it = |earlier: &Step| {
        let written = outputs(earlier);
        written.is_empty() || written.iter().any(|file| mentions(&jobs[index], file))
    };
    (0..index).filter(|earlier| feeds_it(&jobs[*earlier])).collect()
}

/// The file that `job` can start without, since it reads it once and only after much other work.
/// For lld that work is loading LLVM, which takes longer than linking one object.
pub fn late_input(job: &Step) -> Option<&Path> {
    match &job.args[..] {
        [flags @ .., object, option, _] if job.program.ends_with("ld.lld") && option == "-o" => {
            let is_plain = |flag: &OsString| {
                ["-shared", "--no-undefined", "--threads=1"].map(OsStr::new).contains(&&**flag)
            };
            flags.iter().all(is_plain).then_some(object.as_ref())
        }
        _ => value_of(job, GPU_BINARY),
    }
}

/// Whether its late input is all that `job` needs of `producer`.
pub fn can_start_beside(job: &Step, producer: &Step) -> bool {
    late_input(job).is_some_and(|input| outputs(producer) == [input])
}

/// Empty for a tool whose flags are not known here.
fn outputs(job: &Step) -> Vec<&OsStr> {
    let separate = ["-o", "--output-file", "--create", "-MF", DEPFILE];
    let separate = separate.iter().filter_map(|flag| value_of(job, flag)).map(Path::as_os_str);
    let joined = job.args.iter().filter_map(|arg| {
        [&b"-output="[..], b"--output="].iter().find_map(|flag| arg.as_bytes().strip_prefix(*flag))
    });
    separate.chain(joined.map(OsStr::from_bytes)).collect()
}

fn mentions(job: &Step, text: &OsStr) -> bool {
    let finder = memmem::Finder::new(text.as_bytes());
    // `k.o` is not in `k.out`.
    let ends_there = |arg: &[u8], at: usize| !arg.get(at + text.len()).is_some_and(u8::is_ascii_alphanumeric);
    job.args.iter().any(|arg| finder.find_iter(arg.as_bytes()).any(|at| ends_there(arg.as_bytes(), at)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOG: &str = r#"Debian clang version 15.0.6
Target: x86_64-pc-linux-gnu
Thread model: posix
InstalledDir: /p/bin
clang: warning: -lm: 'linker' input unused [-Wunused-command-line-argument]
 "/p/clang" "-cc1" "-dependency-file" "k.d" "-D" "A=\"\$x\\\"" "-o" "/t/k-gfx906.o" "k.hip"
 "/p/lld" "-o" "/t/k-gfx906.out" "/t/k-gfx906.o"
 "/p/clang" "-cc1" "-dependency-file" "k.d" "-o" "/t/k-gfx90a.o" "k.hip"
 "/p/lld" "-o" "/t/k-gfx90a.out" "/t/k-gfx90a.o"
 "/p/bundler" "-input=/t/k-gfx906.out" "-input=/t/k-gfx90a.out" "-output=/t/k.hipfb"
 "/p/clang" "-cc1" "-dependency-file" "k.d" "-fcuda-include-gpubinary" "/t/k.hipfb" "-o" "k.o" "k.hip"
"#;

    #[test]
    fn architectures_do_not_wait_for_each_other() {
        let Listing { warnings, jobs } = Listing::parse(LOG.as_bytes()).unwrap();
        assert!(warnings.starts_with(b"clang: warning: -lm") && warnings.ends_with(b"argument]\n"));
        assert_eq!(value_of(&jobs[0], "-D").unwrap(), Path::new(r#"A="$x\""#));
        let all: Vec<_> = (0..jobs.len()).map(|index| prerequisites(&jobs, index)).collect();
        assert_eq!(all, [vec![], vec![0], vec![], vec![2], vec![1, 3], vec![4]]);
        assert!(can_start_beside(&jobs[5], &jobs[4]) && !can_start_beside(&jobs[4], &jobs[3]));
    }

    #[test]
    fn an_unforeseen_listing_is_left_to_the_driver() {
        for line in
            ["clang: error: no such file\n", " \"/p/clang\" \"-D\" \"two\nlines\"\n", " \"cc\" \"a -###\"\n"]
        {
            assert!(Listing::parse(format!("{LOG}{line}").as_bytes()).is_none(), "{line}");
        }
    }
}
