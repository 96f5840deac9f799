//! The columns of the role table. Lists of names are separated by spaces; `names` has their patterns.

use super::language::{Language, Vendor};

/// The real tools, as clang sees them. It is the whole PATH of a compile.
pub const TOOLS: &str = "toolchain/bin";
/// The host runtimes that programs link.
pub const LIBRARIES: &str = "lib";
/// In a place, the profile's resource directory, whose name depends on the chosen clang.
pub const RESOURCE_DIR: &str = "{resource}";
/// In a place, the chosen clang's host triple.
pub const TRIPLE: &str = "{triple}";

/// Holds the name that users type and locks store.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, serde::Serialize)]
pub struct Role(pub(super) &'static str);

impl Role {
    pub fn as_str(self) -> &'static str {
        self.0
    }
}

pub struct Row {
    pub role: Role,
    /// What a package must hold to fill it, for messages.
    pub contents: &'static str,
    pub marker: Marker,
    /// Files that complete a candidate, and may be in other packages.
    pub companions: &'static [Marker],
    /// Whether `--use ROLE=FILE` takes the file for the marker, whatever it is called.
    pub takes_any_file: bool,
    /// The directory of a profile that it goes into.
    pub place: &'static str,
    /// The flag that tells clang that place. `bin`, `include` and `lib` are searched without one.
    pub pin: &'static str,
    /// The `-l` names of its libraries. A program that links one gets a run path to it.
    pub libraries: &'static str,
    /// For a program: what `--version` prints before the number, the other names that it answers to,
    /// the programs beside it that come along, and whether users get them in the profile's `bin`.
    pub version_label: &'static str,
    pub aliases: &'static str,
    pub siblings: &'static str,
    pub is_in_bin: bool,
    /// How the guard knows another package's copy. With none, it goes by the marker.
    pub signs: &'static [Sign],
    /// `None` if it serves every vendor's GPUs.
    pub vendor: Option<Vendor>,
    /// The languages that cannot be compiled without it, and those that only make use of it.
    pub needed_by: &'static [Language],
    pub used_by: &'static [Language],
    /// The arguments with which a link may need it, whatever the language.
    pub link_flags: &'static str,
    /// Whether it only takes part once clang has generated machine code.
    pub is_after_codegen: bool,
    /// Whether it must be of clang's LLVM major.
    pub is_llvm: bool,
    /// Host parts may come from the system even when that is not a named source.
    pub is_host: bool,
    /// For a host part, the symbol versions that its shared library defines.
    pub symbol_versions: &'static str,
    /// The functions that it defines for GPU code.
    pub gpu_symbols: &'static str,
    /// The Spack packages that may hold it, for telling externals apart.
    pub spack: &'static str,
    /// What to install for it, as `MANAGER:PACKAGE,...`. Braces hold what is left out when LLVM's major `N`
    /// is not known. Of alternatives for one manager, `MANAGER<16:` is for the older LLVMs. `amd:` is the
    /// name in AMD's own releases.
    pub packages: &'static str,
}

/// Files that are worth a look, by base name. What each one really is, its content decides.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Marker {
    pub kind: Kind,
    names: &'static str,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// Its name may end in a version, as `clang-19` does.
    Program,
    /// A shared library.
    Library,
    /// The file stands for the directory that it is in, such as a tree of headers.
    Directory,
    /// The file stands for a directory of GPU bitcode.
    Bitcode,
}

/// Marks a file that a compile used as some toolchain's part. The longest pattern that matches decides.
#[derive(Clone, Copy)]
pub enum Sign {
    /// It was executed under one of these names.
    Program(&'static str),
    /// It is compiled code, and its name matches, whole or up to the first dot.
    Library(&'static str),
    /// The same, for LLVM bitcode.
    Bitcode(&'static str),
    /// It is below a directory that has two of these. A project may well have a wrapper of one name.
    Tree(&'static str),
    /// For headers that share a directory with others: it has one of `names`, lies beside the file
    /// `beside`, and has `text` near its start.
    Header { names: &'static str, beside: &'static str, text: &'static str },
}

impl Marker {
    pub const fn directory(names: &'static str) -> Self {
        Self { kind: Kind::Directory, names }
    }

    pub fn names(self) -> impl Iterator<Item = &'static str> {
        self.names.split_whitespace()
    }

    pub fn is_for_directory(self) -> bool {
        matches!(self.kind, Kind::Directory | Kind::Bitcode)
    }
}

impl Row {
    /// A role that no language needs. A row overrides the columns in which it differs.
    pub const fn new(role: Role, kind: Kind, names: &'static str, place: &'static str) -> Self {
        Self {
            role,
            contents: names,
            marker: Marker { kind, names },
            companions: &[],
            takes_any_file: matches!(kind, Kind::Program | Kind::Library),
            place,
            pin: "",
            libraries: "",
            version_label: "",
            aliases: "",
            siblings: "",
            is_in_bin: false,
            signs: &[],
            vendor: None,
            needed_by: &[],
            used_by: &[],
            link_flags: "",
            is_after_codegen: false,
            is_llvm: false,
            is_host: false,
            symbol_versions: "",
            gpu_symbols: "",
            spack: "",
            packages: "",
        }
    }

    pub fn is_for(&self, vendor: Vendor) -> bool {
        self.vendor.is_none_or(|own| own == vendor)
    }

    /// For a program, every name that it puts among the tools.
    pub fn programs(&self) -> impl Iterator<Item = &'static str> {
        self.marker.names().chain([self.aliases, self.siblings].into_iter().flat_map(str::split_whitespace))
    }

    pub fn signs(&self) -> impl Iterator<Item = Sign> {
        let by_marker = match self.marker.kind {
            Kind::Program => Sign::Program,
            Kind::Library => Sign::Library,
            Kind::Directory => Sign::Tree,
            Kind::Bitcode => Sign::Bitcode,
        };
        self.signs.iter().copied().chain(self.signs.is_empty().then(|| by_marker(self.marker.names)))
    }
}
