//! The variables in the paths of Spack's configuration.

use std::env;

use camino::{Utf8Path, Utf8PathBuf};
use sha1::{Digest, Sha1};

use crate::sources::read;
use crate::sys::machine;

/// Stands for a value that only Spack can tell, and matches whatever is on disk. No path holds it.
const ANY: &str = "\0";

#[derive(Default)]
pub struct Variables {
    pub spack_root: Option<Utf8PathBuf>,
    pub environment: Option<Utf8PathBuf>,
}

impl Variables {
    /// The places that a setting of a file in `dir` may mean.
    pub fn expand(&self, path: &str, dir: &Utf8Path) -> Vec<Utf8PathBuf> {
        let path = substitute(path.strip_prefix("file://").unwrap_or(path), &|name| self.value(name));
        path.map(|path| on_disk(&dir.join(path))).unwrap_or_default()
    }

    fn value(&self, name: &str) -> Option<String> {
        let or_any = |value: Option<String>| Some(value.unwrap_or(ANY.into()));
        let root = self.spack_root.as_deref();
        match name.to_ascii_lowercase().as_str() {
            "spack" => root.map(Utf8Path::to_string),
            "spack_instance_id" => or_any(root.map(instance_id)),
            "spack_short_version" => or_any(root.and_then(short_version)),
            "env" => self.environment.as_ref().map(Utf8PathBuf::to_string),
            "user" => machine::user_name().or(set("LOGNAME")).or(set("USER")),
            "tempdir" => ["TMPDIR", "TEMP", "TMP"].into_iter().find_map(set).or(Some("/tmp".into())),
            "user_cache_path" => substitute(&set("SPACK_USER_CACHE_PATH").unwrap_or("~/.spack".into()), &set),
            "data_home" => xdg_home("DATA", ".local/share"),
            "state_home" => xdg_home("STATE", ".local/state"),
            "cache_home" => xdg_home("CACHE", ".cache"),
            "platform" => Some("linux".into()),
            "os" | "operating_system" => or_any(operating_system(&machine::os_release())),
            "target_family" => Some(env::consts::ARCH.replace("powerpc64", "ppc64le")),
            "arch" | "architecture" => Some(format!("linux-{}-{ANY}", self.value("os")?)),
            // Spack names the processor from tables of its own, and what it installed on other days counts.
            "target" | "date" => Some(ANY.into()),
            _ => env::var(name).ok(),
        }
    }
}

fn set(variable: &str) -> Option<String> {
    env::var(variable).ok().filter(|value| !value.is_empty())
}

fn xdg_home(kind: &str, in_home: &str) -> Option<String> {
    let below = |home: String| format!("{home}/{in_home}");
    let shared =
        || set("SPACK_HOME").map(below).or(set(&format!("XDG_{kind}_HOME"))).or(set("HOME").map(below));
    set(&format!("SPACK_{kind}_HOME")).or_else(|| Some(shared()? + "/spack"))
}

fn instance_id(spack_root: &Utf8Path) -> String {
    data_encoding::BASE32.encode(&Sha1::digest(spack_root.as_str()))[..7].to_lowercase()
}

fn short_version(spack_root: &Utf8Path) -> Option<String> {
    let source = read::text(&spack_root.join("lib/spack/spack/__init__.py")).ok()?;
    let version = source.lines().find_map(|line| line.strip_prefix("__version__ = "))?;
    let mut numbers = version.trim_matches(['"', '\'']).split('.');
    Some(format!("{}.{}", numbers.next()?, numbers.next()?))
}

/// Spack's name for a distribution: `debian12`, `rocky9`, `ubuntu24.04`.
fn operating_system(os_release: &str) -> Option<String> {
    let field = |name: &str| {
        let value = os_release.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='))?;
        Some(value.trim().trim_matches(['"', '\'']))
    };
    let name = field("ID")?.to_lowercase().replace('-', "_");
    let numbers = field("VERSION_ID")?.split('.').take(if name.contains("ubuntu") { 2 } else { 1 });
    // Spack's library for this shortens a few names, such as openSUSE's and Oracle's.
    let is_renamed = name.starts_with("opensuse") || name == "ol";
    (!is_renamed).then(|| name + &Vec::from_iter(numbers).join("."))
}

/// Replaces `~`, `~user`, `$name` and `${name}`. As in Spack, an unknown name stays as it is written.
/// `None` when the path starts from something unknown.
pub fn substitute(path: &str, variable: &dyn Fn(&str) -> Option<String>) -> Option<String> {
    let mut pieces = path.split('$');
    let mut result = pieces.next()?.to_owned();
    for piece in pieces {
        let word_end = piece.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(piece.len());
        let braced = piece.strip_prefix('{').and_then(|inner| inner.split_once('}'));
        let (name, rest) = braced.unwrap_or(piece.split_at(word_end));
        match variable(name) {
            Some(value) => result.extend([&value, rest]),
            None if result.is_empty() => return None,
            None => result.extend(["$", piece]),
        }
    }
    let Some(in_home) = result.strip_prefix('~') else { return Some(result) };
    match in_home.split_at(in_home.find('/').unwrap_or(in_home.len())) {
        ("", rest) => Some(variable("HOME")? + rest),
        (user, rest) => Some(machine::home_of(user).map_or(result.clone(), |home| home + rest)),
    }
}

/// The path itself or, if it holds `ANY`, those that exist and fit it, the latest date first.
fn on_disk(pattern: &Utf8Path) -> Vec<Utf8PathBuf> {
    let step = |dirs: Vec<Utf8PathBuf>, name: &str| {
        if !name.contains(ANY) {
            return dirs.iter().map(|dir| dir.join(name)).collect();
        }
        let children = dirs.iter().flat_map(|dir| dir.read_dir_utf8()).flatten().flatten();
        let fitting = children.filter(|child| fits(name, child.file_name()));
        let mut found = Vec::from_iter(fitting.map(|child| child.into_path()));
        found.sort_by(|a, b| b.cmp(a));
        found
    };
    pattern.iter().fold(vec![Utf8PathBuf::new()], step)
}

fn fits(pattern: &str, name: &str) -> bool {
    let (Some((start, rest)), Some((_, end))) = (pattern.split_once(ANY), pattern.rsplit_once(ANY)) else {
        return pattern == name;
    };
    let middle = name.strip_prefix(start).and_then(|name| name.strip_suffix(end));
    let mut between = rest.split(ANY).take(rest.matches(ANY).count());
    middle.and_then(|middle| between.try_fold(middle, |left, text| Some(left.split_once(text)?.1))).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn distributions_have_spacks_names() {
        for (os_release, name) in [
            ("ID=debian\nVERSION_ID=\"12\"\n", Some("debian12")),
            ("VERSION_ID=\"24.04\"\nID=ubuntu\nID_LIKE=debian\n", Some("ubuntu24.04")),
            ("ID=\"rocky\"\nVERSION_ID=\"9.4\"\n", Some("rocky9")),
            ("ID=\"sles\"\nVERSION_ID=\"15.5\"\n", Some("sles15")),
            ("ID=\"opensuse-leap\"\nVERSION_ID=\"15.6\"\n", None),
            ("ID=debian\n", None),
        ] {
            assert_eq!(operating_system(os_release).as_deref(), name);
        }
    }

    #[test]
    fn an_unknown_value_fits_any_text_between_what_is_known() {
        let fits = |pattern: &str, name| fits(&pattern.replace('*', ANY), name);
        assert!(fits("*", "zen4") && fits("linux-*-*", "linux-rocky9-zen4") && fits("a*.yaml", "ab.yaml"));
        assert!(!fits("linux-*-*", "linux-zen4") && !fits("ab*ba", "aba") && !fits("*.yaml", "a.json"));
    }

    #[test]
    fn a_home_is_expanded_after_the_variables() {
        let variable = |name: &str| Some(if name == "HOME" { "/h".into() } else { "~/x".into() });
        assert_eq!(substitute("$place/y", &variable).unwrap(), "/h/x/y");
        assert_eq!(substitute("~root/y", &variable).unwrap(), machine::home_of("root").unwrap() + "/y");
        assert_eq!(substitute("~no such user/y", &variable).unwrap(), "~no such user/y");
    }
}
