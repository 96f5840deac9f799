//! Reading IR files and LLVM's messages.

use std::ffi::CStr;
use std::path::{Path, PathBuf};
use std::{fs, io};

use inkwell::context::Context;
use inkwell::memory_buffer::MemoryBuffer;
use inkwell::module::Module;
use inkwell::support::LLVMString;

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

/// Text or bitcode. A diagnostic starts with the path.
pub fn parse<'a>(context: &'a Context, path: &Path) -> Result<Module<'a>, LlvmError> {
    Ok(context.create_module_from_ir(buffer(path)?)?)
}

pub fn buffer(path: &Path) -> Result<MemoryBuffer<'static>, LlvmError> {
    let bytes = fs::read(path).map_err(|cause| LlvmError::Io { path: path.to_owned(), cause })?;
    let contents = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    Ok(MemoryBuffer::create_from_memory_range_copy(contents, &path.to_string_lossy()))
}

pub fn text(message: &CStr) -> String {
    message.to_string_lossy().trim_end().to_owned()
}
