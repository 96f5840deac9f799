//! Cubins and PTX.

use object::LittleEndian;
use object::read::elf::{FileHeader, Sym};

use super::image::{GpuElf, kernel_symbols};
use super::{CodeObject, Kernel, Kind, Problem};

/// From this ABI version on, the processor is in the second byte of `e_flags`, not the first.
const SHIFTED_FLAGS_ABI: u8 = 8;
const ARCH_SPECIFIC_FLAG: u32 = 0x800;
const ENTRY_SYMBOL_FLAG: u8 = 0x10;

pub fn read_cubin(file: &GpuElf, declared_arch: Option<&str>) -> Result<CodeObject, Problem> {
    let header = file.elf_header();
    let flags = header.e_flags(LittleEndian).0;
    let mut object = CodeObject::new(Kind::Cubin, String::new());
    if header.e_ident.abi_version < SHIFTED_FLAGS_ABI {
        let suffix = if flags & ARCH_SPECIFIC_FLAG != 0 { "a" } else { "" };
        object.arch = format!("sm_{}{suffix}", flags & 0xff);
        let toolkit = header.e_version(LittleEndian);
        object.producers.push(format!("CUDA {}.{}", toolkit / 10, toolkit % 10));
    } else {
        // These flags do not tell sm_100 from sm_100a, so a container knows better.
        let plain = format!("sm_{}", flags >> 8 & 0xff);
        let declared = declared_arch.filter(|arch| arch.trim_end_matches(['a', 'f']) == plain);
        object.arch = declared.map_or(plain, str::to_owned);
    }
    object.kernels = kernel_symbols(file, |symbol| symbol.st_other().0 & ENTRY_SYMBOL_FLAG != 0)?;
    Ok(object)
}

/// `None` unless the text starts as PTX must: with `.version`, then `.target`.
pub fn read_ptx(bytes: &[u8]) -> Option<CodeObject> {
    let mut words = words(bytes);
    let (b".version", version, b".target", target) =
        (words.next()?, words.next()?, words.next()?, words.next()?)
    else {
        return None;
    };
    let text = |word| String::from_utf8_lossy(word).into_owned();
    let mut object = CodeObject::new(Kind::Ptx, text(target));
    object.producers.push(format!("PTX ISA {}", text(version)));
    let mut previous: &[u8] = &[];
    while let Some(word) = words.next() {
        if word == b".entry" && previous != b".extern" {
            object.kernels.extend(words.next().map(text).map(Kernel::from));
        }
        previous = word;
    }
    Some(object)
}

/// Skips comments and strings. It is lazy, so a file that is not PTX costs one word.
fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    const ENCLOSED: [(&[u8], &[u8]); 3] = [(b"//", b"\n"), (b"/*", b"*/"), (b"\"", b"\"")];
    let ends_word = |byte: &u8| byte.is_ascii_whitespace() || b"(),;/\"\0".contains(byte);
    let mut rest = text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text);
    std::iter::from_fn(move || {
        while ends_word(rest.first()?) {
            rest = match ENCLOSED.iter().find(|(open, _)| rest.starts_with(open)) {
                Some((open, close)) => {
                    let inside = &rest[open.len()..];
                    &inside[memchr::memmem::find(inside, close)? + close.len()..]
                }
                None => &rest[1..],
            };
        }
        let (word, after) = rest.split_at(rest.iter().position(ends_word).unwrap_or(rest.len()));
        rest = after;
        Some(word)
    })
}
