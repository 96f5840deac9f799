//! The settings that nixpkgs' cc-wrapper keeps in `nix-support/`. They are read, never sourced.

use camino::{Utf8Path, Utf8PathBuf};

use super::store::Store;
use crate::sources::{CompilerWrapper, text};

pub fn read(entry: usize, prefix: &Utf8Path, store: Option<&Store>) -> Option<CompilerWrapper> {
    let cc = Support { dir: prefix.join("nix-support"), store };
    // ROCm's toolchain is a real clang, merged with the wrapper of a linker.
    let merged =
        || cc.path("orig-bintools").filter(|_| prefix.join("bin/clang").exists()).map(|_| prefix.into());
    let compiler = cc.path("orig-cc").or_else(merged)?;
    // The linker has a wrapper of its own, which the compiler's propagates.
    let bintools = cc
        .words("propagated-build-inputs")
        .into_iter()
        .map(|input| Support { dir: Utf8Path::new(&input).join("nix-support"), store })
        .find(|input| input.path("orig-bintools").is_some());
    let either = |name| cc.path(name).or_else(|| bintools.as_ref()?.path(name));

    Some(CompilerWrapper {
        entry,
        compiler,
        libc: either("orig-libc"),
        libc_dev: either("orig-libc-dev"),
        bintools: either("orig-bintools"),
        cflags: cc.words("cc-cflags"),
    })
}

struct Support<'a> {
    dir: Utf8PathBuf,
    store: Option<&'a Store>,
}

impl Support<'_> {
    /// The wrapper splits these files at white space, with no quoting. A missing one is empty.
    fn words(&self, name: &str) -> Vec<String> {
        let contents = text::read(&self.dir.join(name)).unwrap_or_default();
        let relocate = |word: &str| self.store.map_or_else(|| word.into(), |store| store.relocate(word));
        contents.split_whitespace().map(relocate).collect()
    }

    fn path(&self, name: &str) -> Option<Utf8PathBuf> {
        self.words(name).into_iter().next().map(Utf8PathBuf::from).filter(|path| path.is_absolute())
    }
}
