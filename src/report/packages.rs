//! The list of packages that sources hold.

use std::io::{self, Write};

use serde::Serialize;

use super::table;
use crate::model::package::Package;

#[derive(Serialize)]
pub struct Listed<'a> {
    #[serde(flatten)]
    pub package: &'a Package,
    pub installed: bool,
    pub external: bool,
}

pub fn write_text(out: &mut impl Write, packages: &[Listed]) -> io::Result<()> {
    let row = |Listed { package, installed, external }: &Listed| {
        let prefix = package.prefix.as_ref().map_or("", |prefix| prefix.as_str());
        let place = match (installed, external) {
            (false, _) => "(not installed)".into(),
            (true, true) => format!("{prefix} (external)"),
            (true, false) => prefix.into(),
        };
        let hash = package.short_hash().unwrap_or("");
        [&package.name, &package.version, package.manager.as_str(), hash, &place].map(str::to_owned)
    };
    writeln!(out, "{}", table(["NAME", "VERSION", "MANAGER", "HASH", "PREFIX"], packages.iter().map(row)))
}
