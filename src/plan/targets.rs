//! The architectures and the code object version of a call: the user's, or else the profile's.

use std::collections::BTreeSet;

use super::caller::Caller;
use super::error::PlanError;
use crate::clang::{Call, CommandLine, Offload, Phase, versions};
use crate::model::lock::Lock;

use crate::model::profile::Profile;
use crate::model::target::{Architecture, TargetId, Vendor};
use crate::roles::TOOLS;

const VERSION_FLAG: &str = "-mcode-object-version=";
/// Clang works these out itself, so they can be neither checked nor replaced.
const OPAQUE: [&str; 3] = ["native", "amdgcnspirv", "generic"];

#[derive(Debug, Default)]
pub struct Targets {
    pub archs: Vec<TargetId>,
    pub vendors: BTreeSet<Vendor>,
    /// The version that the command line asks for.
    pub asked_version: Option<u32>,
    /// What puts the profile's defaults into effect.
    pub default_flags: Vec<String>,
}

impl Targets {
    pub fn of(call: &Call, lock: &Lock) -> Result<Self, PlanError> {
        let mut targets = Self::default();
        let Some(offload) = call.offload else { return Ok(targets) };
        let named = named_architectures(&call.line, offload);
        let is_opaque = named.iter().any(|name| OPAQUE.contains(&name.as_str()));
        for name in named.iter().filter(|name| !OPAQUE.contains(&name.as_str())) {
            match name.parse() {
                Ok(arch) => targets.archs.push(arch),
                // The backend also has names such as `fiji`.
                Err(_) if call.is_direct() => return Ok(targets),
                Err(error) => return Err(error.into()),
            }
        }
        targets.vendors = match offload {
            Offload::Hip => [Vendor::Amd].into(),
            Offload::Cuda => [Vendor::Nvidia].into(),
            Offload::Direct(vendor) => [vendor].into(),
            Offload::Openmp => {
                openmp_vendors(&call.line).chain(targets.archs.iter().map(TargetId::vendor)).collect()
            }
        };
        // `-###` and the host's half of a compile must see the architectures that a whole compile would.
        if !is_opaque && (call.builds_for_device() || call.sources().next().is_some()) {
            targets.add_default_architectures(call, offload, lock)?;
        }
        if offload == Offload::Openmp && call.phase == Phase::Link {
            targets.name_processor_for_old_link(call, lock);
        }
        targets.asked_version = call.line.last(VERSION_FLAG).and_then(|arg| arg.text().parse().ok());
        if targets.vendors.contains(&Vendor::Amd) && !call.line.has(VERSION_FLAG) {
            let pinned = lock.settings.code_object_version;
            targets.default_flags.extend(pinned.map(|version| format!("{VERSION_FLAG}{version}")));
        }
        Ok(targets)
    }

    fn add_default_architectures(
        &mut self,
        call: &Call,
        offload: Offload,
        lock: &Lock,
    ) -> Result<(), PlanError> {
        for &vendor in &self.vendors {
            // A library built without the device libraries is meant to serve every processor.
            let is_generic = call.is_direct() && call.line.has("-nogpulib");
            if is_generic || self.archs.iter().any(|arch| arch.vendor() == vendor) {
                continue;
            }
            let defaults: Vec<_> = vendor.archs_among(&lock.offload_archs).collect();
            let is_ambiguous = call.is_direct() && defaults.len() > 1;
            if defaults.is_empty() || is_ambiguous {
                if call.builds_for_device() && call.phase > Phase::Preprocess {
                    return Err(match is_ambiguous {
                        true => PlanError::CannotCompile(format!(
                            "--target={} builds for one architecture, and the profile has several\nhint: pass -mcpu={}",
                            vendor.triple(),
                            defaults[0]
                        )),
                        false => PlanError::NoArchitecture(vendor),
                    });
                }
                continue;
            }
            for arch in defaults {
                self.default_flags.extend(match offload {
                    Offload::Direct(_) => vec![format!("{}{arch}", vendor.processor_flag())],
                    Offload::Openmp => {
                        vec![format!("-Xopenmp-target={}", vendor.triple()), format!("--offload-arch={arch}")]
                    }
                    _ => vec![format!("--offload-arch={arch}")],
                });
                self.archs.push(arch.clone());
            }
        }
        Ok(())
    }

    fn name_processor_for_old_link(&mut self, call: &Call, lock: &Lock) {
        let is_named = call.line.named(&["-Xopenmp-target"]).any(|arg| arg.text().starts_with("-march=gfx"));
        if let [only] = Vec::from_iter(self.processors(Vendor::Amd))[..]
            && !versions::links_openmp_for_offload_arch(lock.llvm())
            && !is_named
        {
            let flags = [format!("-Xopenmp-target={}", Vendor::Amd.triple()), format!("-march={only}")];
            self.default_flags.extend(flags);
        }
    }

    pub fn processors(&self, vendor: Vendor) -> BTreeSet<&str> {
        vendor.archs_among(&self.archs).map(|arch| arch.processor.as_str()).collect()
    }
}

fn named_architectures(line: &CommandLine, offload: Offload) -> Vec<String> {
    if let Offload::Direct(_) = offload {
        return line
            .named(&["-mcpu=", "-march="])
            .next_back()
            .map(|arg| arg.text().into())
            .into_iter()
            .collect();
    }
    let mut names = Vec::new();
    for arg in &line.args {
        let text = arg.text();
        let listed = match &*arg.name {
            "--offload-arch=" => Some(&*text),
            "-Xopenmp-target" if offload == Offload::Openmp => {
                text.strip_prefix("-march=").or(text.strip_prefix("--offload-arch="))
            }
            "--no-offload-arch=" => {
                names.retain(|name| !text.split(',').any(|dropped| dropped == "all" || dropped == name));
                None
            }
            _ => None,
        };
        names.extend(
            listed
                .into_iter()
                .flat_map(|list| list.split(','))
                .filter(|name| !name.is_empty())
                .map(str::to_owned),
        );
    }
    names
}

fn openmp_vendors(line: &CommandLine) -> impl Iterator<Item = Vendor> {
    let is_named =
        |vendor: &Vendor| line.named(&["-fopenmp-targets="]).any(|arg| arg.text().contains(vendor.backend()));
    Vendor::ALL.iter().copied().filter(is_named)
}

/// `list` with `native` replaced by this machine's GPUs, or by those of one vendor.
pub fn resolve(
    list: &[Architecture],
    vendor: Option<Vendor>,
    profile: &Profile,
    caller: &Caller,
) -> Result<Vec<TargetId>, PlanError> {
    let gpus = || caller.files.gpus(profile.dir.join(TOOLS).as_std_path());
    Ok(Architecture::resolve(list, gpus, vendor, &profile.lock.offload_archs)?)
}

/// Puts real names in place of `native`, so that they are checked and recorded like any others.
pub fn replace_native(call: &mut Call, profile: &Profile, caller: &Caller) -> Result<(), PlanError> {
    let (flags, vendor): (&[&str], _) = match call.offload.filter(|_| call.phase != Phase::Query) {
        None => return Ok(()),
        Some(Offload::Hip) => (&["--offload-arch="], Some(Vendor::Amd)),
        Some(Offload::Cuda) => (&["--offload-arch="], Some(Vendor::Nvidia)),
        Some(Offload::Openmp) => (&["--offload-arch="], openmp_vendors(&call.line).next()),
        Some(Offload::Direct(vendor)) => (&["-mcpu=", "-march="], Some(vendor)),
    };
    let is_for_one = call.is_direct();
    let mut args = Vec::new();
    for arg in std::mem::take(&mut call.line.args) {
        let text = arg.text().into_owned();
        if !flags.contains(&&*arg.name) || !text.split(',').any(|name| name == "native") {
            args.push(arg);
            continue;
        }
        let gpus = resolve(&[Architecture::Native], vendor, profile, caller)?;
        let gpus = gpus.iter().take(if is_for_one { 1 } else { usize::MAX }).map(ToString::to_string);
        // Clang 15 takes one name to a flag.
        let names = text.split(',').filter(|name| *name != "native").map(String::from).chain(gpus);
        args.extend(CommandLine::expanded(names.map(|name| format!("{}{name}", arg.name))).args);
    }
    call.line.args = args;
    Ok(())
}

/// Rewrites the spellings that clang has dropped, and gives a warning for each.
pub fn translate_old_spellings(line: &mut CommandLine) -> Vec<String> {
    let mut warnings = Vec::new();
    // Only AMD's builds of clang have it, and it changes no output.
    line.args.retain(|arg| arg.name != "-parallel-jobs=");
    for arg in &mut line.args {
        let version = match &*arg.name {
            "-mcode-object-v3" => "3",
            "-mno-code-object-v3" => "2",
            _ => continue,
        };
        let word = format!("{VERSION_FLAG}{version}");
        warnings.push(format!("{} is deprecated, and is taken as {word}", arg.name));
        *arg = CommandLine::expanded([word]).args.remove(0);
    }
    warnings
}
