//! What a command line asks of clang: how far it goes, in which language, with which results.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::arguments::CommandLine;
use crate::model::target::Vendor;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// It only prints something, such as `--version`.
    Query,
    Preprocess,
    Syntax,
    Assembly,
    Object,
    Link,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Offload {
    Hip,
    Cuda,
    Openmp,
    /// `--target` is the GPU itself, as for OpenCL.
    Direct(Vendor),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Hip,
    Cuda,
    Cxx,
    /// C, OpenCL, assembly or IR.
    OtherSource,
    /// An object or a library.
    Linked,
}

#[derive(Debug, Clone)]
pub struct Input {
    pub path: PathBuf,
    pub kind: Kind,
    /// Its position among the command line's arguments.
    pub at: usize,
}

#[derive(Debug, Clone)]
pub struct Call {
    pub line: CommandLine,
    /// Whether it was called as `clang++`.
    pub is_cxx: bool,
    pub phase: Phase,
    pub offload: Option<Offload>,
    pub inputs: Vec<Input>,
}

impl Call {
    pub fn new(line: CommandLine, is_cxx: bool) -> Self {
        let is_cxx = line.last("--driver-mode=").map_or(is_cxx, |mode| mode.value == "g++");
        let inputs = inputs(&line, is_cxx);
        let has = |kind| inputs.iter().any(|input| input.kind == kind);
        let target = line.last("--target=").map(|target| target.text()).unwrap_or_default();
        let offload = if target.starts_with("amdgcn") {
            Some(Offload::Direct(Vendor::Amd))
        } else if target.starts_with("nvptx") {
            Some(Offload::Direct(Vendor::Nvidia))
        } else if has(Kind::Hip) || line.has("--hip-link") {
            Some(Offload::Hip)
        } else if has(Kind::Cuda) {
            Some(Offload::Cuda)
        } else {
            let names_a_device = line.has_any(&["--offload-arch=", "-fopenmp-targets="]);
            (names_a_device && line.is_on("-fopenmp", "-fno-openmp")).then_some(Offload::Openmp)
        };
        // To clang, whatever is passed to the linker is an input.
        let has_inputs = !inputs.is_empty() || line.has_any(&["-l", "-Wl,", "-Xlinker"]);
        Self { phase: phase(&line, has_inputs), line, is_cxx, offload, inputs }
    }

    pub fn sources(&self) -> impl Iterator<Item = &Input> {
        self.inputs.iter().filter(|input| input.kind != Kind::Linked)
    }

    pub fn is_direct(&self) -> bool {
        matches!(self.offload, Some(Offload::Direct(_)))
    }

    pub fn is_rdc(&self) -> bool {
        self.line.is_on("-fgpu-rdc", "-fno-gpu-rdc")
    }

    pub fn is_device_only(&self) -> bool {
        self.is_direct() || self.side() == Some("--offload-device-only")
    }

    pub fn is_host_only(&self) -> bool {
        self.side() == Some("--offload-host-only")
    }

    fn side(&self) -> Option<&str> {
        const SIDES: &[&str] = &["--offload-device-only", "--offload-host-only", "--offload-host-device"];
        self.line.named(SIDES).next_back().map(|arg| arg.name.as_str())
    }

    /// Whether it compiles or links code for a GPU, as opposed to passing on what is already built.
    pub fn builds_for_device(&self) -> bool {
        let links_device_code =
            self.phase == Phase::Link && (self.is_rdc() || self.offload == Some(Offload::Openmp));
        self.offload.is_some()
            && self.phase != Phase::Query
            && !self.is_host_only()
            && (self.sources().next().is_some() || links_device_code)
    }

    /// Whether it runs the GPU's backend.
    pub fn makes_device_code(&self) -> bool {
        let is_deferred =
            self.phase < Phase::Link && (self.is_rdc() || self.offload == Some(Offload::Openmp));
        let stops_at_ir = self.is_device_only() && self.line.has("-emit-llvm");
        self.builds_for_device() && self.phase >= Phase::Assembly && !is_deferred && !stops_at_ir
    }

    /// Whether it makes a program or a shared library for the host.
    pub fn is_host_link(&self) -> bool {
        self.phase == Phase::Link
            && !self.is_device_only()
            && !self.line.has_any(&["-r", "--emit-static-lib"])
    }

    /// Whether a library of this name is linked, by `-l` or by its path.
    pub fn names_library(&self, name: &str) -> bool {
        let is_it = |file: &OsStr| file.to_string_lossy().starts_with(&format!("lib{name}"));
        self.line.named(&["-l"]).any(|arg| arg.text().starts_with(name))
            || self.inputs.iter().any(|input| input.path.file_name().is_some_and(is_it))
    }

    /// The files that it writes as its results, where the command line tells.
    pub fn output_paths(&self) -> Vec<PathBuf> {
        let extension = match (self.phase, self.line.has("-emit-llvm"), self.line.last("-o")) {
            (Phase::Query | Phase::Syntax, ..) => return Vec::new(),
            (.., Some(output)) if output.value == "-" => return Vec::new(),
            (.., Some(output)) => return vec![output.value.clone().into()],
            (Phase::Preprocess, ..) => return Vec::new(),
            (Phase::Link, ..) => return vec!["a.out".into()],
            // Clang puts the target into these names, differently in each release.
            _ if self.is_device_only() && !self.is_direct() => return Vec::new(),
            _ if is_other_product(&self.line) || self.sources().any(|source| is_header(&source.path)) => {
                return Vec::new();
            }
            (Phase::Assembly, false, _) => "s",
            (Phase::Assembly, true, _) => "ll",
            (Phase::Object, false, _) => "o",
            (Phase::Object, true, _) => "bc",
        };
        self.sources()
            .filter_map(|source| Some(Path::new(source.path.file_name()?).with_extension(extension)))
            .collect()
    }

    pub fn depfiles(&self) -> Vec<PathBuf> {
        let through_preprocessor = self.line.named(&["-Wp,"]).filter_map(|arg| {
            let text = arg.value.to_str()?;
            text.strip_prefix("-MD,").or(text.strip_prefix("-MMD,")).map(PathBuf::from)
        });
        let is_wanted = self.phase != Phase::Query && self.line.has_any(&["-MD", "-MMD", "-M", "-MM"]);
        let named = match self.line.last("-MF") {
            Some(file) if is_wanted && file.value != "-" => vec![file.value.clone().into()],
            None if self.line.has_any(&["-MD", "-MMD"]) => {
                self.output_paths().iter().map(|output| output.with_extension("d")).collect()
            }
            _ => Vec::new(),
        };
        through_preprocessor.chain(named).collect()
    }
}

/// Whether the result is a precompiled header, a module or a report, whose name is not an object's.
fn is_other_product(line: &CommandLine) -> bool {
    line.has_any(&["--precompile", "--analyze", "-emit-ast"])
        || line.last("-x").is_some_and(|arg| arg.text().ends_with("-header"))
}

fn has_only_headers(line: &CommandLine) -> bool {
    let mut inputs = line.args.iter().filter(|arg| arg.is_input()).peekable();
    !line.has("-x") && inputs.peek().is_some() && inputs.all(|input| is_header(input.value.as_ref()))
}

fn is_header(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| ["h", "hh", "hpp", "hxx"].iter().any(|header| extension == *header))
}

fn phase(line: &CommandLine, has_inputs: bool) -> Phase {
    let is_query = |name: &str| {
        matches!(
            name,
            "-###" | "--version" | "--help" | "-help" | "--help-hidden" | "-dumpmachine" | "-dumpversion"
        ) || ["-print-", "--print-", "-ccc-print-"].iter().any(|start| name.starts_with(start))
    };
    if !has_inputs || line.args.iter().any(|arg| is_query(&arg.name)) {
        Phase::Query
    } else if line.has_any(&["-E", "-M", "-MM"]) {
        Phase::Preprocess
    } else if line.has("-fsyntax-only") {
        Phase::Syntax
    } else if line.has("-S") {
        Phase::Assembly
    } else if line.has("-c") || is_other_product(line) || has_only_headers(line) {
        Phase::Object
    } else {
        Phase::Link
    }
}

fn inputs(line: &CommandLine, is_cxx: bool) -> Vec<Input> {
    let mut language = None;
    let mut inputs = Vec::new();
    for (at, arg) in line.args.iter().enumerate() {
        if arg.name == "-x" {
            language = Some(arg.text()).filter(|language| language != "none");
        } else if arg.is_input() {
            let path = PathBuf::from(&arg.value);
            let extension = path.extension().unwrap_or_default().to_string_lossy();
            let kind = match (language.as_deref(), &*extension) {
                (Some("hip" | "hip-cpp-output"), _) | (None, "hip" | "hipi") => Kind::Hip,
                (Some("cuda" | "cuda-cpp-output" | "cu"), _) | (None, "cu" | "cui") => Kind::Cuda,
                (Some(language), _) if language.starts_with("c++") => Kind::Cxx,
                (
                    None,
                    "cpp" | "cc" | "cxx" | "c++" | "cp" | "C" | "CC" | "CPP" | "CXX" | "ii" | "cppm" | "hpp"
                    | "hh" | "hxx",
                ) => Kind::Cxx,
                (None, "c" | "h") if is_cxx => Kind::Cxx,
                (Some(_), _) | (None, "c" | "h" | "i" | "cl" | "clcpp" | "s" | "S" | "ll" | "bc") => {
                    Kind::OtherSource
                }
                (None, _) if path == Path::new("-") => Kind::OtherSource,
                (None, _) => Kind::Linked,
            };
            inputs.push(Input { path, kind, at });
        }
    }
    inputs
}
