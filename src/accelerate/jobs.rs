//! Which calls can be taken apart into their jobs, and which jobs must wait for which.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use memchr::memmem;

use crate::clang::jobs::JobListing;
use crate::clang::{Call, CommandLine, Offload, Phase, Property};
use crate::model::invocation::Step;

/// Names the GPU code that the host's pass embeds. It reads that file last of all.
const GPU_BINARY: &str = "-fcuda-include-gpubinary";
pub const HEADER_LIST: &str = "-header-include-file";
pub const DEPFILE: &str = "-dependency-file";

/// Whether it calls clang's driver, and running its jobs ourselves would have the same effect.
pub fn is_separable(step: &Step, is_file: impl Fn(&Path) -> bool) -> bool {
    if !(step.program.ends_with("clang") || step.program.ends_with("clang++")) || is_cc1(step) {
        return false;
    }
    let call = Call::new(CommandLine::expanded(&step.args), step.program.ends_with("clang++"));
    let needs_the_driver = call.line.is_cut_short
        || call.line.args.iter().any(|arg| match &*arg.name {
            "-o" | "-MF" => {
                arg.value == "-" || arg.path().starts_with("/dev") && !arg.path().starts_with("/dev/shm")
            }
            "-Xclang" => !["-f", HEADER_LIST, "/dev/fd/"].iter().any(|start| arg.text().starts_with(start)),
            _ => arg.is(Property::NeedsDriver),
        });
    // For an rdc link, the driver writes an assembly file.
    let is_whole_in_its_jobs = call.phase >= Phase::Assembly && !(call.phase == Phase::Link && call.is_rdc());
    matches!(call.offload, Some(Offload::Hip | Offload::Cuda | Offload::Openmp))
        && matches!(Vec::from_iter(call.sources())[..], [source] if is_file(&source.path))
        && is_whole_in_its_jobs
        && !needs_the_driver
}

/// The jobs in what `-###` printed. `None` if it holds an error, or anything else that is unforeseen.
pub fn listed_in(log: &[u8]) -> Option<JobListing> {
    let mut listing = JobListing::parse(log);
    // Each cc1 job overwrites the depfile of the one before.
    let writers = listing.jobs.iter_mut().rev().filter(|job| value_of(job, DEPFILE).is_some());
    for job in writers.skip(1) {
        let at = job.args.iter().position(|arg| arg == DEPFILE)?;
        job.args.drain(at..at + 2);
    }
    // Some flags put the driver's command line into the output.
    let records_our_flag = listing.jobs.iter().any(|job| mentions(job, "-###".as_ref()));
    (!listing.has_other_lines && !records_our_flag && !listing.jobs.is_empty()).then_some(listing)
}

pub fn is_cc1(job: &Step) -> bool {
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
fn outputs(job: &Step) -> Vec<OsString> {
    let args = CommandLine::expanded(&job.args).args.into_iter();
    args.filter(|arg| arg.is(Property::Written)).map(|arg| arg.value).collect()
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
        let JobListing { warnings, jobs, .. } = listed_in(LOG.as_bytes()).unwrap();
        assert!(warnings.starts_with(b"clang: warning: -lm") && warnings.ends_with(b"argument]\n"));
        assert_eq!(value_of(&jobs[0], "-D").unwrap(), Path::new(r#"A="$x\""#));
        let all: Vec<_> = (0..jobs.len()).map(|index| prerequisites(&jobs, index)).collect();
        assert_eq!(all, [vec![], vec![0], vec![], vec![2], vec![1, 3], vec![4]]);
        assert!(can_start_beside(&jobs[5], &jobs[4]) && !can_start_beside(&jobs[4], &jobs[3]));
    }

    #[test]
    fn only_an_offloading_compile_of_one_file_is_taken_apart() {
        let is = |args: &str| {
            is_separable(&Step::new("/p/clang++", args.split(' ').map(Into::into).collect()), |path| {
                path != "pipe.hip"
            })
        };
        assert!(
            is("-c a.hip") && is("a.cu -o a -Xclang -fno-x") && is("-fopenmp --offload-arch=sm_80 -c a.c")
        );
        for args in ["-c a.c", "-c a.hip b.hip", "-c pipe.hip", "-E a.hip", "-fgpu-rdc a.hip", "-cc1 a.hip"] {
            assert!(!is(args), "{args}");
        }
        for flag in
            ["-o -", "-MF /dev/null", "-save-temps=obj", "-v", "--trace-includes", "-Xclang -ast-dump"]
        {
            assert!(!is(&format!("-c a.hip {flag}")), "{flag}");
        }
    }

    #[test]
    fn an_unforeseen_listing_is_left_to_the_driver() {
        for line in
            ["clang: error: no such file\n", " \"/p/clang\" \"-D\" \"two\nlines\"\n", " \"cc\" \"a -###\"\n"]
        {
            assert!(listed_in(format!("{LOG}{line}").as_bytes()).is_none(), "{line}");
        }
    }
}
