//! inkwell over the profile's own libLLVM. LLVM can abort, so this only runs in a child process.

#![allow(unsafe_code)]

mod compile;
mod exits;
mod forwarders;
mod libraries;

use std::ffi::CStr;
use std::path::{Path, PathBuf};
use std::{fs, io};

use inkwell::context::Context;
use inkwell::memory_buffer::MemoryBuffer;
use inkwell::module::Module;
use inkwell::support::LLVMString;

pub use self::compile::compile;

#[derive(Debug, thiserror::Error)]
pub enum LlvmError {
    #[error("{path}: {cause}")]
    Io { path: PathBuf, cause: io::Error },
    /// LLVM's own words.
    #[error("{0}")]
    Diagnostic(String),
    #[error("{path}: invalid IR: {diagnostic}")]
    Invalid { path: PathBuf, diagnostic: String },
    #[error(
        "the IR uses `{symbol}`, but {path} is missing\n\
         hint: `gpushim why` shows the profile's device libraries and CUDA"
    )]
    NoLibrary { symbol: String, path: PathBuf },
}

impl From<LLVMString> for LlvmError {
    fn from(message: LLVMString) -> Self {
        Self::Diagnostic(text(&message))
    }
}

/// Proof that a libLLVM is loaded, which every call of inkwell needs.
pub struct Llvm(());

impl Llvm {
    /// Ends the process with `UNUSABLE_LIBLLVM`, now or at a later call, if the library cannot serve.
    pub fn load(library: &Path, verbose: bool) -> Self {
        exits::while_loading(verbose);
        forwarders::open(library);
        exits::once_loaded();
        Self(())
    }

    /// Parses the whole file, function bodies included.
    pub fn read(&self, path: &Path) -> Result<(), LlvmError> {
        parse(&Context::create(), path).map(drop)
    }
}

/// Text or bitcode. A diagnostic starts with the path.
fn parse<'a>(context: &'a Context, path: &Path) -> Result<Module<'a>, LlvmError> {
    Ok(context.create_module_from_ir(buffer(path)?)?)
}

fn buffer(path: &Path) -> Result<MemoryBuffer<'static>, LlvmError> {
    let bytes = fs::read(path).map_err(|cause| LlvmError::Io { path: path.to_owned(), cause })?;
    let contents = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    Ok(MemoryBuffer::create_from_memory_range_copy(contents, &path.to_string_lossy()))
}

fn text(message: &CStr) -> String {
    message.to_string_lossy().trim_end().to_owned()
}
