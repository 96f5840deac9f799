//! The list of packages that sources hold.

use std::io::{self, Write};

use comfy_table::{Table, presets};
use serde::Serialize;

use crate::model::package::Package;

#[derive(Serialize)]
pub struct Listed<'a> {
    #[serde(flatten)]
    pub package: &'a Package,
    pub installed: bool,
    pub external: bool,
}

pub fn write_text(out: &mut impl Write, packages: &[Listed]) -> io::Result<()> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(["NAME", "VERSION", "MANAGER", "HASH", "PREFIX"]);
    for Listed { package, installed, external } in packages {
        let prefix = package.prefix.as_ref().map_or("", |prefix| prefix.as_str());
        let place = match (installed, external) {
            (false, _) => "(not installed)".into(),
            (true, true) => format!("{prefix} (external)"),
            (true, false) => prefix.into(),
        };
        let hash = package.short_hash().unwrap_or("");
        table.add_row([&package.name, &package.version, package.manager.as_str(), hash, &place]);
    }
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    writeln!(out, "{}", table.trim_fmt())
}
