//! Package URLs, by which other tools match packages with advisories and licences.

use packageurl::PackageUrl;

use crate::audit::UsedPackage;
use crate::model::package::Manager;

pub fn of(UsedPackage { package, distribution, .. }: &UsedPackage) -> Option<String> {
    let kind = match package.manager {
        Manager::Dpkg => "deb",
        Manager::Path => "generic",
        other => other.as_str(),
    };
    let mut url = PackageUrl::new(kind, package.name.as_str()).ok()?;
    let mut version = package.version.as_str();
    let last_after = |separator| package.id.rsplit(separator).next().unwrap_or_default().to_owned();
    let (key, value) = match package.manager {
        Manager::Dpkg => ("arch", last_after('_')),
        Manager::Rpm => ("arch", last_after('.')),
        Manager::Conda => ("build", last_after('-')),
        Manager::Spack | Manager::Nix | Manager::Path => ("hash", package.hash()?.into()),
    };
    url.add_qualifier(key, value).ok()?;
    if let Some(distribution) = distribution {
        url.with_namespace(distribution.as_str()).ok()?;
    }
    if let (Manager::Rpm, Some((epoch, rest))) = (package.manager, version.split_once(':')) {
        url.add_qualifier("epoch", epoch).ok()?;
        version = rest;
    }
    if !version.is_empty() {
        url.with_version(version).ok()?;
    }
    Some(url.to_string())
}
