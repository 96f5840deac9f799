//! Which file of a crate uses which, read from the text of its sources.
//!
//! An import leads to the file that defines the item, through any re-exports. So a `mod.rs` that only
//! declares and re-exports neither uses a file nor is used by one.

use std::collections::{BTreeMap, BTreeSet};

/// A path split at `::`. A module's starts with `crate`.
type Segments = Vec<String>;

#[derive(Default)]
struct Module {
    /// What each name that a `use` brings in stands for.
    names: BTreeMap<String, Segments>,
    /// The paths in its code, and those of its private `use`s, since a trait is used without being named.
    mentions: BTreeSet<Segments>,
}

pub struct Imports(BTreeMap<Segments, Module>);

impl Imports {
    /// From each file's path below `src`, and its code without comments.
    pub fn read(files: impl IntoIterator<Item = (String, String)>) -> Self {
        let module = |(file, code): (String, String)| {
            let names = file.trim_end_matches(".rs").split('/').filter(|name| !["mod", "lib"].contains(name));
            (["crate"].into_iter().chain(names).map(String::from).collect(), Module::read(&code))
        };
        Self(files.into_iter().map(module).collect())
    }

    /// For each set of modules that all lead to each other, the imports among them, as `a -> b: Item`.
    pub fn circles(&self) -> BTreeSet<BTreeSet<String>> {
        let imports_of = |(from, module): (&Segments, &Module)| {
            let items = module.mentions.iter().filter_map(|path| self.resolve(from, path, 0));
            let others = items.filter_map(|(to, item)| Some((to, item?))).filter(|(to, _)| to != from);
            Vec::from_iter(others.map(|(to, item)| (from[1..].join("::"), to[1..].join("::"), item)))
        };
        let imports = Vec::from_iter(self.0.iter().flat_map(imports_of));
        let reachable_from = |start: &String| {
            let (mut seen, mut pending) = (BTreeSet::new(), vec![start.clone()]);
            while let Some(module) = pending.pop() {
                let next = imports.iter().filter(|(from, ..)| *from == module).map(|(_, to, _)| to);
                pending.extend(next.filter(|to| seen.insert(*to)).cloned());
            }
            seen
        };
        let modules = BTreeSet::from_iter(imports.iter().flat_map(|(from, to, _)| [from, to]));
        let reachable = BTreeMap::from_iter(modules.iter().map(|module| (*module, reachable_from(module))));
        let mut circles = BTreeMap::<_, BTreeSet<_>>::new();
        for (from, to, item) in imports.iter().filter(|(from, to, _)| reachable[to].contains(from)) {
            circles.entry(&reachable[from]).or_default().insert(format!("{from} -> {to}: {item}"));
        }
        circles.into_values().collect()
    }

    /// The module that `path` leads to from within `module`, and the item there unless it names the module
    /// itself. `None` for a path that leaves the crate.
    fn resolve(&self, module: &Segments, path: &[String], depth: u32) -> Option<(Segments, Option<String>)> {
        let mut at = module.clone();
        for (index, name) in path.iter().enumerate() {
            let child = [&at[..], std::slice::from_ref(name)].concat();
            let is_last = index + 1 == path.len();
            // A function may have the name of the module that it is re-exported from.
            let import = self.0.get(&at)?.names.get(name).filter(|_| is_last || !self.0.contains_key(&child));
            match (name.as_str(), import) {
                ("crate", _) => at.truncate(1),
                ("super", _) => _ = at.pop(),
                ("self", _) => {}
                // The depth ends `use name::name` of another crate.
                (_, Some(target)) if depth < 8 => {
                    return self.resolve(&at, &[target, &path[index + 1..]].concat(), depth + 1);
                }
                _ if self.0.contains_key(&child) => at = child,
                _ => return (index > 0).then(|| (at, Some(name.clone()))),
            }
        }
        Some((at, None))
    }
}

impl Module {
    fn read(code: &str) -> Self {
        let mut module = Self::default();
        let mut lines = code.lines().map(str::trim);
        while let Some(line) = lines.next() {
            let is_visibility = |before: &str| before.is_empty() || before.starts_with("pub");
            let statement = line
                .split_once("use ")
                .filter(|(before, _)| is_visibility(before) && before.split_whitespace().count() <= 1);
            match statement {
                Some((visibility, start)) if start.ends_with([';', '{']) => {
                    let mut tree = start.to_owned();
                    while !tree.ends_with(';') {
                        tree += lines.next().unwrap();
                    }
                    module.add_use(&tree, visibility.is_empty());
                }
                _ => module.mentions.extend(paths_in(line)),
            }
        }
        module
    }

    /// `tree` is such as `a::{self, b::C as D};`.
    fn add_use(&mut self, tree: &str, is_private: bool) {
        let mut prefixes = Vec::new();
        for piece in tree.split_inclusive(['{', '}', ',', ';']) {
            let (text, end) = piece.split_at(piece.len() - 1);
            if end == "{" {
                prefixes.push(text.trim());
            } else if !text.trim().is_empty() {
                let whole = prefixes.concat() + text.trim().trim_start_matches("::");
                let (path, alias) = whole.split_once(" as ").unwrap_or((&whole, ""));
                let path = split(path.trim_end_matches("::self"));
                let name = if alias.is_empty() { path.last().unwrap() } else { alias };
                self.names.insert(name.into(), path.clone());
                self.mentions.extend(is_private.then_some(path));
            }
            if end == "}" {
                prefixes.pop();
            }
        }
    }
}

/// Paths, types and called functions, but no fields, methods or variables.
fn paths_in(line: &str) -> Vec<Segments> {
    let is_outside = |sign: char| !sign.is_alphanumeric() && !"_:".contains(sign);
    let (mut paths, mut before) = (Vec::new(), "");
    for piece in line.split_inclusive(is_outside) {
        let word = piece.trim_end_matches(is_outside).trim_end_matches(':');
        let is_item = word.contains("::") || word.starts_with(char::is_uppercase) || piece.ends_with('(');
        if is_item && !word.is_empty() && !before.ends_with('.') && before != "fn " {
            paths.push(split(word));
        }
        before = piece;
    }
    paths
}

fn split(path: &str) -> Segments {
    path.split("::").map(String::from).collect()
}
