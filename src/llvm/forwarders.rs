//! The `LLVM*` C functions that inkwell calls, each defined here to call its namesake in the
//! libLLVM that was opened. So the build needs no LLVM, and a missing forwarder is a link error.
//!
//! Only add functions whose signature and enums are the same in every supported LLVM.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_ulonglong, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::{mem, ptr};

use llvm_sys::analysis::LLVMVerifierFailureAction;
use llvm_sys::error::LLVMErrorRef;
use llvm_sys::error_handling::LLVMFatalErrorHandler;
use llvm_sys::execution_engine::LLVMExecutionEngineRef;
use llvm_sys::prelude::*;
use llvm_sys::target::LLVMTargetDataRef;
use llvm_sys::target_machine::{
    LLVMCodeGenFileType, LLVMCodeGenOptLevel, LLVMCodeModel, LLVMRelocMode, LLVMTargetMachineRef,
    LLVMTargetRef,
};
use llvm_sys::transforms::pass_builder::LLVMPassBuilderOptionsRef;
use llvm_sys::{LLVMAttributeIndex, LLVMLinkage, LLVMModuleFlagBehavior};

use super::exits;
use super::input::text;

static LIBRARY: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());

pub fn open(path: &Path) {
    let path = CString::new(path.as_os_str().as_bytes()).unwrap_or_default();
    // SAFETY: the path is a C string, and `dlerror` gives one after a failure. Loading runs the
    // library's constructors, as starting the profile's clang would.
    unsafe {
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_LOCAL);
        if library.is_null() {
            exits::unusable(&text(CStr::from_ptr(libc::dlerror())));
        }
        LIBRARY.store(library, Ordering::Relaxed);
    }
}

/// Ends the process if the library lacks the function, as one built without a backend does.
fn address(name: &str, known: &AtomicPtr<c_void>) -> *mut c_void {
    if known.load(Ordering::Relaxed).is_null() {
        let symbol = CString::new(name).unwrap_or_default();
        // SAFETY: the handle is from `dlopen`, and is never closed.
        let found = unsafe { libc::dlsym(LIBRARY.load(Ordering::Relaxed), symbol.as_ptr()) };
        if found.is_null() {
            exits::unusable(&format!("it has no {name}"));
        }
        known.store(found, Ordering::Relaxed);
    }
    known.load(Ordering::Relaxed)
}

macro_rules! forward {
    ($($module:path { $(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)* })*) => {$($(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) $(-> $result)? {
            use $module as declared;
            type Signature = unsafe extern "C" fn($($type),*) $(-> $result)?;
            const _: Signature = declared::$name;
            static KNOWN: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
            // SAFETY: the constant above holds the signature to llvm-sys's; the caller keeps its contract.
            unsafe { mem::transmute::<*mut c_void, Signature>(address(stringify!($name), &KNOWN))($($argument),*) }
        }
    )*)*};
}

type Text = *const c_char;
type Message = *mut *mut c_char;

forward! {
    llvm_sys::analysis {
        fn LLVMVerifyModule(module: LLVMModuleRef, action: LLVMVerifierFailureAction, error: Message) -> LLVMBool;
    }
    llvm_sys::bit_reader {
        fn LLVMGetBitcodeModuleInContext2(
            context: LLVMContextRef, buffer: LLVMMemoryBufferRef, module: *mut LLVMModuleRef
        ) -> LLVMBool;
    }
    llvm_sys::bit_writer {
        fn LLVMWriteBitcodeToMemoryBuffer(module: LLVMModuleRef) -> LLVMMemoryBufferRef;
    }
    llvm_sys::core {
        fn LLVMAddAttributeAtIndex(function: LLVMValueRef, index: LLVMAttributeIndex, attribute: LLVMAttributeRef);
        fn LLVMAddModuleFlag(
            module: LLVMModuleRef, behavior: LLVMModuleFlagBehavior, key: Text, length: usize,
            value: LLVMMetadataRef
        );
        fn LLVMConstInt(of_type: LLVMTypeRef, value: c_ulonglong, is_signed: LLVMBool) -> LLVMValueRef;
        fn LLVMContextCreate() -> LLVMContextRef;
        fn LLVMContextDispose(context: LLVMContextRef);
        fn LLVMCreateMemoryBufferWithMemoryRangeCopy(data: Text, length: usize, name: Text) -> LLVMMemoryBufferRef;
        fn LLVMCreateMessage(text: Text) -> *mut c_char;
        fn LLVMCreateStringAttribute(
            context: LLVMContextRef, key: Text, key_length: c_uint, value: Text, value_length: c_uint
        ) -> LLVMAttributeRef;
        fn LLVMDisposeMemoryBuffer(buffer: LLVMMemoryBufferRef);
        fn LLVMDisposeMessage(message: *mut c_char);
        fn LLVMDisposeModule(module: LLVMModuleRef);
        fn LLVMGetBufferSize(buffer: LLVMMemoryBufferRef) -> usize;
        fn LLVMGetBufferStart(buffer: LLVMMemoryBufferRef) -> Text;
        fn LLVMGetDataLayoutStr(module: LLVMModuleRef) -> Text;
        fn LLVMGetFirstFunction(module: LLVMModuleRef) -> LLVMValueRef;
        fn LLVMGetFirstGlobal(module: LLVMModuleRef) -> LLVMValueRef;
        fn LLVMGetIntTypeWidth(of_type: LLVMTypeRef) -> c_uint;
        fn LLVMGetLinkage(global: LLVMValueRef) -> LLVMLinkage;
        fn LLVMGetModuleContext(module: LLVMModuleRef) -> LLVMContextRef;
        fn LLVMGetModuleFlag(module: LLVMModuleRef, key: Text, length: usize) -> LLVMMetadataRef;
        fn LLVMGetNextFunction(function: LLVMValueRef) -> LLVMValueRef;
        fn LLVMGetNextGlobal(global: LLVMValueRef) -> LLVMValueRef;
        fn LLVMGetStringAttributeAtIndex(
            function: LLVMValueRef, index: LLVMAttributeIndex, key: Text, length: c_uint
        ) -> LLVMAttributeRef;
        fn LLVMGetStringAttributeValue(attribute: LLVMAttributeRef, length: *mut c_uint) -> Text;
        fn LLVMGetValueName2(value: LLVMValueRef, length: *mut usize) -> Text;
        fn LLVMInt32TypeInContext(context: LLVMContextRef) -> LLVMTypeRef;
        fn LLVMIsAFunction(value: LLVMValueRef) -> LLVMValueRef;
        fn LLVMIsAMDNode(value: LLVMValueRef) -> LLVMValueRef;
        fn LLVMIsAMDString(value: LLVMValueRef) -> LLVMValueRef;
        fn LLVMIsDeclaration(global: LLVMValueRef) -> LLVMBool;
        fn LLVMIsStringAttribute(attribute: LLVMAttributeRef) -> LLVMBool;
        fn LLVMMetadataAsValue(context: LLVMContextRef, metadata: LLVMMetadataRef) -> LLVMValueRef;
        fn LLVMModuleCreateWithNameInContext(name: Text, context: LLVMContextRef) -> LLVMModuleRef;
        fn LLVMPrintModuleToString(module: LLVMModuleRef) -> *mut c_char;
        fn LLVMSetDataLayout(module: LLVMModuleRef, layout: Text);
        fn LLVMSetLinkage(global: LLVMValueRef, linkage: LLVMLinkage);
        fn LLVMSetTarget(module: LLVMModuleRef, triple: Text);
        fn LLVMValueAsMetadata(value: LLVMValueRef) -> LLVMMetadataRef;
    }
    llvm_sys::error {
        fn LLVMGetErrorMessage(error: LLVMErrorRef) -> *mut c_char;
    }
    llvm_sys::error_handling {
        fn LLVMInstallFatalErrorHandler(handler: LLVMFatalErrorHandler);
    }
    llvm_sys::execution_engine {
        fn LLVMDisposeExecutionEngine(engine: LLVMExecutionEngineRef);
    }
    llvm_sys::ir_reader {
        fn LLVMParseIRInContext(
            context: LLVMContextRef, buffer: LLVMMemoryBufferRef, module: *mut LLVMModuleRef, error: Message
        ) -> LLVMBool;
    }
    llvm_sys::linker {
        fn LLVMLinkModules2(module: LLVMModuleRef, other: LLVMModuleRef) -> LLVMBool;
    }
    llvm_sys::support {
        fn LLVMParseCommandLineOptions(count: c_int, words: *const Text, overview: Text);
    }
    llvm_sys::target {
        fn LLVMCopyStringRepOfTargetData(data: LLVMTargetDataRef) -> *mut c_char;
        fn LLVMDisposeTargetData(data: LLVMTargetDataRef);
        fn LLVMInitializeAMDGPUAsmParser();
        fn LLVMInitializeAMDGPUAsmPrinter();
        fn LLVMInitializeAMDGPUTarget();
        fn LLVMInitializeAMDGPUTargetInfo();
        fn LLVMInitializeAMDGPUTargetMC();
        fn LLVMInitializeNVPTXAsmPrinter();
        fn LLVMInitializeNVPTXTarget();
        fn LLVMInitializeNVPTXTargetInfo();
        fn LLVMInitializeNVPTXTargetMC();
    }
    llvm_sys::target_machine {
        fn LLVMCreateTargetDataLayout(machine: LLVMTargetMachineRef) -> LLVMTargetDataRef;
        fn LLVMCreateTargetMachine(
            target: LLVMTargetRef, triple: Text, processor: Text, features: Text, level: LLVMCodeGenOptLevel,
            relocation: LLVMRelocMode, model: LLVMCodeModel
        ) -> LLVMTargetMachineRef;
        fn LLVMDisposeTargetMachine(machine: LLVMTargetMachineRef);
        fn LLVMGetTargetFromTriple(triple: Text, target: *mut LLVMTargetRef, error: Message) -> LLVMBool;
        fn LLVMGetTargetMachineTriple(machine: LLVMTargetMachineRef) -> *mut c_char;
        fn LLVMTargetMachineEmitToMemoryBuffer(
            machine: LLVMTargetMachineRef, module: LLVMModuleRef, kind: LLVMCodeGenFileType, error: Message,
            buffer: *mut LLVMMemoryBufferRef
        ) -> LLVMBool;
    }
    llvm_sys::transforms::pass_builder {
        fn LLVMCreatePassBuilderOptions() -> LLVMPassBuilderOptionsRef;
        fn LLVMDisposePassBuilderOptions(options: LLVMPassBuilderOptionsRef);
        fn LLVMPassBuilderOptionsSetSLPVectorization(options: LLVMPassBuilderOptionsRef, on: LLVMBool);
        fn LLVMRunPasses(
            module: LLVMModuleRef, passes: Text, machine: LLVMTargetMachineRef, options: LLVMPassBuilderOptionsRef
        ) -> LLVMErrorRef;
    }
}
