//! Finds the GPU code in a file, through any nesting of archives, host ELF files and bundles.

mod amdgpu;
mod bytes;
mod code_object;
mod container;
mod image;
mod nvidia;
#[cfg(test)]
mod tests;

pub use self::bytes::{GpuCodeError, Problem};
use self::bytes::{MAX_NESTING, check_disjoint};
pub use self::code_object::{CodeObject, Kernel, Kind};
use self::container::Part;
pub use self::nvidia::without_debug_target;

/// Empty for a host-only file. `Problem::UnknownFormat` for a file that is no binary, such as a source.
pub fn find(bytes: &[u8]) -> Result<Vec<CodeObject>, GpuCodeError> {
    let mut found = Vec::new();
    visit(bytes, &mut |object, _| found.push(object))?;
    Ok(found)
}

/// Like `find`, with each object's bytes. Only one decompressed container is in memory at a time.
pub fn visit(bytes: &[u8], found: &mut dyn FnMut(CodeObject, &[u8])) -> Result<(), GpuCodeError> {
    let mut walk = Walk { found, location: Vec::new(), depth: 0, is_decompressed: false };
    walk.contents(bytes, None).map_err(|problem| GpuCodeError { location: walk.location, problem })
}

struct Walk<'a> {
    found: &'a mut dyn FnMut(CodeObject, &[u8]),
    /// Not unwound on an error, so that the error can say where it happened.
    location: Vec<String>,
    depth: usize,
    is_decompressed: bool,
}

impl Walk<'_> {
    fn contents(&mut self, bytes: &[u8], declared_arch: Option<&str>) -> Result<(), Problem> {
        if let Some(object) = image::read(bytes, declared_arch)? {
            self.report(object, bytes);
        } else if let Some(parts) = container::host_parts(bytes)? {
            self.parts(&parts, bytes.len())?;
        } else if container::starts(bytes) {
            self.containers(bytes)?;
        } else if let Some(arch) = declared_arch {
            self.report(CodeObject::new(Kind::Other, arch.to_owned()), bytes);
        } else if self.depth == 0 {
            return Err(Problem::UnknownFormat);
        }
        Ok(())
    }

    /// A linker joins its inputs' containers into one section, with zeros between them.
    fn containers(&mut self, mut rest: &[u8]) -> Result<(), Problem> {
        while let Some(start) = rest.iter().position(|&byte| byte != 0) {
            let container = container::read(&rest[start..])?;
            self.parts(&container.parts, container.length)?;
            rest = &rest[start + container.length..];
        }
        Ok(())
    }

    fn parts(&mut self, parts: &[Part], parent_length: usize) -> Result<(), Problem> {
        if self.depth == MAX_NESTING {
            return Err(Problem::TooDeep);
        }
        check_disjoint(parts.iter().map(Part::stored_length), parent_length)?;
        let (outer_location, was_decompressed) = (self.location.len(), self.is_decompressed);
        self.depth += 1;
        for part in parts.iter().filter(|part| !part.bytes.is_empty()) {
            if was_decompressed && part.is_decompressed() {
                return Err(Problem::CompressedTwice);
            }
            self.is_decompressed = was_decompressed || part.is_decompressed();
            self.location.push(part.name.clone());
            self.contents(&part.bytes, part.arch.as_deref())?;
            self.location.truncate(outer_location);
        }
        self.depth -= 1;
        self.is_decompressed = was_decompressed;
        Ok(())
    }

    fn report(&mut self, object: CodeObject, bytes: &[u8]) {
        (self.found)(CodeObject { location: self.location.clone(), size: bytes.len(), ..object }, bytes);
    }
}
