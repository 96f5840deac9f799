//! The real components that `tests/install-components.sh` provides, and what to do without them.

use std::env;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// A path below the directory of components that are not installed system-wide.
pub fn component(relative: &str) -> PathBuf {
    let root = env::var_os("GPUSHIM_TEST_COMPONENTS").unwrap_or("/var/tmp/gpushim-test-components".into());
    Path::new(&root).join(relative)
}

/// A path in this repository.
pub fn checkout(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

/// Whether all of these installable paths exist. Under `GPUSHIM_TEST_REQUIRE_ALL`, they must,
/// except for the conda prefixes, which only a machine with micromamba can install.
pub fn have<P: AsRef<Path>>(paths: &[P]) -> bool {
    let Some(missing) = paths.iter().map(P::as_ref).find(|path| !path.exists()) else {
        return true;
    };
    let mut conda_prefixes = ["conda", "cuda"].map(component).into_iter();
    if conda_prefixes.any(|prefix| missing.starts_with(&prefix) && !prefix.exists()) {
        skip("it needs a conda prefix, which `make test` installs when micromamba is on PATH");
        return false;
    }
    let reason = format!("{} is missing; `make test` installs it", missing.display());
    assert!(env::var_os("GPUSHIM_TEST_REQUIRE_ALL").is_none(), "{reason}");
    skip(&reason);
    false
}

/// Says why the current test ends early.
pub fn skip(reason: &str) {
    let thread = std::thread::current();
    // Written directly, since the harness hides `eprintln!` from a test that passes.
    let _ = writeln!(io::stderr(), "skipped {}: {reason}", thread.name().unwrap_or("a test"));
}

/// A file or directory of the third-party data that is kept beside the checkout.
pub fn shared_data(relative: &str) -> Option<PathBuf> {
    let path = checkout("../shared/data").join(relative);
    if !path.exists() {
        skip("../shared/data is not beside this checkout");
    }
    path.exists().then_some(path)
}
