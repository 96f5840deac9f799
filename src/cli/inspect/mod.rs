//! `gpushim inspect`

mod extract;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};

use self::extract::Extractor;
use crate::formats::gpu_code;
use crate::report::inspect::{self as report, Found};
use crate::sys::mapped;

/// Show the GPU code in code objects, bundles, objects, archives, libraries and programs
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gpushim inspect saxpy.co
  gpushim inspect --json libsolver.so
  gpushim inspect --extract code libsolver.a")]
pub struct Args {
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Write each code object to a file of its own in DIR
    #[arg(long, value_name = "DIR")]
    extract: Option<PathBuf>,
}

/// A file that cannot be read is reported, and does not stop the others.
pub fn run(args: Args) -> Result<ExitCode> {
    let mut extractor = args.extract.map(Extractor::new).transpose()?;
    let mut all = Vec::new();
    let mut status = ExitCode::SUCCESS;
    for file in &args.files {
        match read(file, extractor.as_mut()).with_context(|| file.display().to_string()) {
            Ok(found) if args.json => all.extend(found),
            Ok(found) => report::write_text(&mut io::stdout(), file, &found)?,
            Err(error) => {
                eprintln!("error: {error:#}");
                status = ExitCode::FAILURE;
            }
        }
    }
    if args.json {
        writeln!(io::stdout(), "{:#}", serde_json::json!({ "code_objects": all }))?;
    }
    Ok(status)
}

fn read(file: &Path, mut extractor: Option<&mut Extractor>) -> Result<Vec<Found>> {
    let mut found = Vec::new();
    gpu_code::visit(&mapped::open(file)?, &mut |object, bytes| {
        let extracted = extractor.as_mut().map(|extractor| extractor.write(file, &object, bytes)).transpose();
        found.push(extracted.map(|extracted| Found { file: file.display().to_string(), object, extracted }));
    })?;
    found.into_iter().collect()
}
