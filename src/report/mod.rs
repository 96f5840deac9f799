//! Renders results for people and for other tools.

pub mod audit;
pub mod inspect;
pub mod packages;
pub mod profile;
pub mod why;

use comfy_table::{Table, presets};

/// Columns two spaces apart, with no rules.
fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}
