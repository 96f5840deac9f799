//! Links in the parts of device libraries that a module uses, and opens no other library.

use std::collections::HashSet;
use std::path::Path;
use std::{mem, ptr};

use inkwell::context::Context;
use inkwell::module::{Linkage, Module};
use inkwell::targets::TargetMachine;
use inkwell::values::GlobalValue;
use llvm_sys::bit_reader::LLVMGetBitcodeModuleInContext2;

use super::input::{LlvmError, buffer, text};
use crate::model::ir_job::Library;

pub fn link_needed<'a>(
    context: &'a Context,
    module: &Module<'a>,
    machine: &TargetMachine,
    libraries: &[Library],
) -> Result<(), LlvmError> {
    let own: HashSet<String> = definitions(module).map(name).collect();
    // Libraries call each other, so one may be needed again. Each symbol is looked for once.
    let mut sought = HashSet::new();
    loop {
        let undefined = symbols(module).filter(|symbol| symbol.is_declaration()).map(name);
        let wanted: Vec<String> = undefined.filter(|symbol| !sought.contains(symbol)).collect();
        let Some((library, symbol)) = libraries.iter().find_map(|library| {
            wanted.iter().find(|symbol| symbol.starts_with(&library.prefix)).map(|symbol| (library, symbol))
        }) else {
            break;
        };
        if !library.path.exists() {
            return Err(LlvmError::NoLibrary { symbol: symbol.clone(), path: library.path.clone() });
        }
        link(module, open_lazily(context, &library.path, machine)?)?;
        sought.extend(wanted.into_iter().filter(|symbol| symbol.starts_with(&library.prefix)));
    }

    // Lets the optimiser fold the control constants, and drop what it has inlined.
    for symbol in definitions(module).filter(|&symbol| is_exported(symbol) && !own.contains(&name(symbol))) {
        symbol.set_linkage(Linkage::Internal);
    }
    Ok(())
}

/// Emitters leave out the data layout, or give an older LLVM's; libdevice has a triple of its own.
pub fn retarget(module: &Module, machine: &TargetMachine) {
    module.set_triple(&machine.get_triple());
    module.set_data_layout(&machine.get_target_data().get_data_layout());
}

/// inkwell's own method leaves the context with a diagnostic handler whose data is gone. Without a
/// handler, LLVM prints an error itself, and exits.
pub fn link<'a>(module: &Module<'a>, other: Module<'a>) -> Result<(), LlvmError> {
    // SAFETY: both modules are of one context. LLVM destroys `other`, which is then forgotten.
    let failed = unsafe { llvm_sys::linker::LLVMLinkModules2(module.as_mut_ptr(), other.as_mut_ptr()) } != 0;
    mem::forget(other);
    if failed { Err(LlvmError::Diagnostic("the modules cannot be linked".into())) } else { Ok(()) }
}

/// The linker reads the body of a `linkonce` function only if something refers to it.
fn open_lazily<'a>(
    context: &'a Context,
    path: &Path,
    machine: &TargetMachine,
) -> Result<Module<'a>, LlvmError> {
    let contents = buffer(path)?;
    let mut raw = ptr::null_mut();
    // SAFETY: on success LLVM sets `raw` to a new module that owns the buffer, which is then forgotten.
    let library = unsafe {
        if LLVMGetBitcodeModuleInContext2(context.raw(), contents.as_mut_ptr(), &mut raw) != 0 {
            return Err(LlvmError::Diagnostic(format!("{}: unreadable bitcode", path.display())));
        }
        mem::forget(contents);
        Module::new(raw)
    };
    retarget(&library, machine);
    for symbol in definitions(&library).filter(|&symbol| is_exported(symbol)) {
        symbol.set_linkage(Linkage::LinkOnceODR);
    }
    Ok(library)
}

fn symbols<'a>(module: &Module<'a>) -> impl Iterator<Item = GlobalValue<'a>> {
    module.get_functions().map(|function| function.as_global_value()).chain(module.get_globals())
}

fn definitions<'a>(module: &Module<'a>) -> impl Iterator<Item = GlobalValue<'a>> {
    symbols(module).filter(|symbol| !symbol.is_declaration())
}

fn is_exported(symbol: GlobalValue) -> bool {
    use Linkage::*;
    matches!(symbol.get_linkage(), External | WeakAny | WeakODR | LinkOnceAny | LinkOnceODR)
}

fn name(symbol: GlobalValue) -> String {
    text(symbol.get_name())
}
