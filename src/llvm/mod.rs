//! inkwell over the profile's own libLLVM. LLVM can abort, so this only runs in a child process.

#![allow(unsafe_code)]

mod compile;
mod forwarders;
mod libraries;

use std::ffi::{CStr, c_char};
use std::path::{Path, PathBuf};
use std::{fs, io, process};

use inkwell::context::Context;
use inkwell::memory_buffer::MemoryBuffer;
use inkwell::module::Module;
use inkwell::support::LLVMString;

pub use self::compile::compile;

#[derive(Debug, thiserror::Error)]
pub enum LlvmError {
    #[error("cannot load libLLVM: {0}")]
    Unusable(String),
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
    pub fn load(library: &Path) -> Result<Self, LlvmError> {
        forwarders::open(library).map_err(LlvmError::Unusable)?;
        // SAFETY: the handler does not return into LLVM, and no other thread exists.
        unsafe { inkwell::support::error_handling::install_fatal_error_handler(exit_with_message) };
        Ok(Self(()))
    }

    /// Parses the whole file, function bodies included.
    pub fn read(&self, path: &Path) -> Result<(), LlvmError> {
        parse(&Context::create(), path).map(drop)
    }
}

/// LLVM would abort, which looks like a crash and leaves a core file.
extern "C" fn exit_with_message(message: *const c_char) {
    // SAFETY: LLVM passes a C string.
    eprintln!("error: {}", text(unsafe { CStr::from_ptr(message) }));
    process::exit(1);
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
