//! The options that name a profile or ask for a toolchain, and how they override `gpushim.toml`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use camino::Utf8Path;

use super::config::{self, Config};
use crate::model::profile::Profile;
use crate::model::request::{Request, Selector};
use crate::model::target::{Architecture, NoGpu, Vendor};
use crate::profile::{self, ProfileError};
use crate::roles::{Language, Role};
use crate::sources::Sources;
use crate::sys::gpus;

#[derive(clap::Args)]
pub struct ProfileArg {
    /// [default: GPUSHIM_PROFILE, else .gpushim in or above this directory]
    #[arg(short, long, value_name = "DIR")]
    pub profile: Option<PathBuf>,
}

impl ProfileArg {
    pub fn open(&self) -> Result<Profile, ProfileError> {
        profile::find(self.profile.as_deref())
    }
}

#[derive(clap::Args, Default, PartialEq)]
#[group(id = "request")]
pub struct RequestArgs {
    /// Fill a role from this package (NAME, NAME@VERSION or /HASH) or path
    #[arg(long = "use", value_name = "ROLE=PACKAGE|PATH", value_parser = pin)]
    pins: Vec<(Role, String)>,
    /// hip, opencl, openmp, cuda or ir [default: all that the sources can serve]
    #[arg(long, value_name = "LANG", value_delimiter = ',')]
    lang: Vec<Language>,
    /// An architecture for the compiles that name none, such as gfx90a, gfx90a:xnack+ or sm_90; `native` for this
    /// machine's GPUs
    #[arg(long, value_name = "ARCH", value_delimiter = ',')]
    offload_arch: Vec<Architecture>,
    /// The AMD code object version [default: clang's own]
    #[arg(long, value_name = "N")]
    code_object_version: Option<u32>,
}

fn pin(text: &str) -> Result<(Role, String)> {
    match text.split_once('=') {
        Some((role, choice)) if !choice.is_empty() => Ok((role.parse()?, choice.into())),
        _ => bail!("write it as ROLE=PACKAGE or ROLE=PATH, such as clang=llvm@19"),
    }
}

impl RequestArgs {
    pub fn over(self, config: Config, sources: &Sources, output: &Path) -> Result<Request> {
        let mut given = BTreeMap::new();
        for (role, text) in &self.pins {
            if let Some(earlier) = given.insert(*role, text).filter(|earlier| *earlier != text) {
                bail!(
                    "--use gives {role} both `{earlier}` and `{text}`\nhint: a role has one part; leave one out"
                );
            }
        }
        let mut pins = BTreeMap::new();
        for (role, text) in config.pins.iter().filter(|(role, _)| !given.contains_key(role)) {
            pins.insert(*role, selector(*role, text, &config.dir, sources)?);
        }
        for (role, text) in given {
            pins.insert(role, selector(role, text, Utf8Path::new(""), sources)?);
        }
        let languages = if self.lang.is_empty() { config.lang } else { self.lang };
        let archs = if self.offload_arch.is_empty() { config.offload_arch } else { self.offload_arch };
        let is_wanted =
            |vendor: &&Vendor| languages.iter().any(|language| language.vendors().contains(vendor));
        let wanted: Vec<_> = Vendor::ALL.iter().filter(is_wanted).collect();
        let only_vendor = if let [vendor] = wanted[..] { Some(*vendor) } else { None };
        let mut offload_archs = Architecture::resolve(&archs, || gpus::architectures(None), only_vendor, &[])
            .map_err(|error| NoGpu {
                defaults: profile::open(output).map(|old| old.lock.offload_archs).unwrap_or_default(),
                ..error
            })?;
        offload_archs.sort();
        offload_archs.dedup();
        Ok(Request {
            pins,
            languages: languages.into_iter().collect(),
            offload_archs,
            code_object_version: self.code_object_version.or(config.code_object_version),
            keep_env: config.keep_env,
            preferred_sources: sources.preferred.clone(),
            ..Request::default()
        })
    }
}

fn selector(role: Role, text: &str, dir: &Utf8Path, sources: &Sources) -> Result<Selector> {
    let path = config::resolve(dir, text).canonicalize_utf8();
    let is_held = |package: &Selector| {
        sources.all.iter().flat_map(|source| source.entries()).any(|entry| package.matches(&entry.package))
    };
    match (Selector::package(text), path) {
        (Some(package), Ok(path)) if is_held(&package) => {
            bail!(
                "`{role}={text}` could mean a package or the path {path}\nhint: write {path}/. for the path, or add a version or a longer hash for the package"
            )
        }
        (_, Ok(path)) => Ok(Selector::Path(path)),
        (Some(package), Err(_)) => Ok(package),
        (None, Err(cause)) => bail!(
            "`{role}={text}`: cannot find that path: {cause}\nhint: a package is written NAME, NAME@VERSION or /HASH"
        ),
    }
}
