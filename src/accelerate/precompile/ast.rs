//! The lines of `-ast-dump`. Clang leaves out of each position what it shares with the one before.

use super::text::words;

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub file: String,
    pub line: usize,
    pub column: usize,
}

/// Stands for the name of a closure, or of a class that has none.
pub const UNNAMED: &str = "(unnamed)";

#[derive(Debug, Clone, PartialEq)]
pub struct Class {
    pub name: String,
    /// Otherwise it may be any class.
    pub is_certain: bool,
}

#[derive(Debug, Default)]
pub struct Node<'a> {
    pub depth: usize,
    pub kind: &'a str,
    pub id: u64,
    /// The class of a member that is defined outside it.
    pub parent: Option<u64>,
    /// An earlier declaration of the same thing.
    pub previous: Option<u64>,
    /// All that follows its positions.
    pub details: &'a str,
    /// Where a block or a class starts, or where a variable's name does.
    pub start: Option<Position>,
    /// The line and the column of its last position. For a name, that is where it is spelled.
    pub place: Option<(usize, usize)>,
}

impl<'a> Node<'a> {
    /// The flags and the name, which come before the type.
    pub fn head(&self) -> &'a str {
        self.details.split('\'').next().unwrap_or_default()
    }

    /// The flags that come after the type.
    pub fn has_flag(&self, flag: &str) -> bool {
        words(self.details.rsplit('\'').next().unwrap_or_default()).any(|word| word == flag)
    }

    pub fn type_name(&self) -> &'a str {
        self.details.split('\'').nth(1).unwrap_or_default()
    }

    /// Whether it is itself constant, and not only what it points to.
    pub fn is_const(&self) -> bool {
        let plain = self.details.rsplit('\'').nth(1).unwrap_or_default();
        plain.ends_with("*const") || plain.starts_with("const ") && !plain.ends_with(['*', '&'])
    }

    /// The name of the class that it is an object or an array of, without scope or template arguments.
    /// An array may give an alias instead.
    pub fn class(&self) -> Option<Class> {
        let quoted = Vec::from_iter(self.details.split('\''));
        // A field's initializer starts with the field's name. After a colon comes the type without aliases.
        let first = if self.details.starts_with("Field ") { 3 } else { 1 };
        let mut text = *quoted.get(if quoted.get(first + 1) == Some(&":") { first + 2 } else { first })?;
        let is_array = text.ends_with(']');
        while let Some((element, _)) = text.strip_suffix(']').and_then(|text| text.rsplit_once('[')) {
            text = element.trim_end();
        }
        let mut depth = 0;
        let outside = text.rfind(|c| {
            depth += i32::from(c == '>') - i32::from(c == '<');
            depth == 0 && c != '<'
        });
        // An expression among the arguments can leave the brackets unbalanced.
        let outside = outside.and_then(|end| text.get(..=end));
        let name = match outside {
            Some(text) if text.ends_with(['*', '&']) || text.ends_with("*const") => return None,
            Some(text) if text.ends_with(')') => Some(UNNAMED),
            text => text.and_then(|text| words(text).last()),
        };
        Some(Class { name: name.unwrap_or_default().into(), is_certain: name.is_some() && !is_array })
    }

    /// The declaration that an expression refers to.
    pub fn target(&self) -> Option<u64> {
        self.details.split(' ').find_map(address)
    }

    /// Its name, which a member has before the address and anything else after it.
    pub fn target_name(&self) -> Option<&'a str> {
        let (before, after) = self.details.split_once(" 0x")?;
        if self.kind == "MemberExpr" { words(before).last() } else { words(after).nth(1) }
    }
}

#[derive(Default)]
pub struct Reader {
    last: Position,
}

impl Reader {
    /// `None` for a line that is no node.
    pub fn node<'a>(&mut self, line: &'a str) -> Option<Node<'a>> {
        let depth = line.bytes().position(|byte| !matches!(byte, b'|' | b'`' | b' '))?;
        let text = line[depth..].strip_prefix('-')?;
        let (mut kind, mut rest) = text.split_once(' ').unwrap_or((text, ""));
        if kind.ends_with(':') {
            (kind, rest) = rest.split_once(' ').unwrap_or((rest, ""));
        }
        let mut node = Node { depth, kind, ..Node::default() };
        let mut next_address = |label: &str| {
            let (word, after) = rest.strip_prefix(label)?.split_once(' ')?;
            address(word).inspect(|_| rest = after)
        };
        node.id = next_address("").unwrap_or_default();
        node.parent = next_address("parent ");
        node.previous = next_address("prev ");
        if let Some(range) = rest.strip_prefix('<').and_then(|range| self.position(range)) {
            node.start = (kind == "CompoundStmt" || kind == "CXXRecordDecl").then(|| self.last.clone());
            let end = range.strip_prefix(", ").and_then(|end| self.position(end)).unwrap_or(range);
            rest = end.trim_start_matches(['>', ' ']);
            if kind.ends_with("Decl") {
                rest = self.position(rest).unwrap_or(rest);
                node.start = node.start.or_else(|| kind.starts_with("Var").then(|| self.last.clone()));
            }
            node.place = Some((self.last.line, self.last.column));
        }
        node.details = rest;
        Some(node)
    }

    /// Gives what follows it.
    fn position<'a>(&mut self, text: &'a str) -> Option<&'a str> {
        let number = |text: &'a str| {
            let end = text.bytes().position(|byte| !byte.is_ascii_digit()).unwrap_or(text.len());
            Some((text[..end].parse().ok()?, &text[end..]))
        };
        if let Some(rest) = text.strip_prefix("<invalid sloc>") {
            return Some(rest);
        } else if let Some((column, rest)) = text.strip_prefix("col:").and_then(number) {
            self.last.column = column;
            return Some(rest);
        }
        text.match_indices(':').find_map(|(at, _)| {
            let (line, rest) = number(&text[at + 1..])?;
            let (column, rest) = number(rest.strip_prefix(':')?)?;
            if &text[..at] != "line" {
                text[..at].clone_into(&mut self.last.file);
            }
            (self.last.line, self.last.column) = (line, column);
            Some(rest)
        })
    }
}

fn address(word: &str) -> Option<u64> {
    u64::from_str_radix(word.strip_prefix("0x")?, 16).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_objects_class_is_the_outermost_name() {
        let class = |details| Node { details, ..Node::default() }.class().map(|it| (it.name, it.is_certain));
        assert_eq!(class("x 'A':'const n::B<C<1>, D *>' destroyed"), Some(("B".into(), true)));
        assert_eq!(class("Field 0x1 'm' 'n::B<int>::C[2][3]'"), Some(("C".into(), false)));
        assert_eq!(class("'(lambda at a.h:1:2)' (CXXTemporary 0x1)"), Some((UNNAMED.into(), true)));
        assert_eq!(class("m 'B<C> *'"), None);
    }

    #[test]
    fn a_position_takes_its_file_and_line_from_those_before() {
        let mut reader = Reader::default();
        let method = "|-CXXMethodDecl 0x1f parent 0x2 prev 0x3 </a, b.h:1:2, line:9:1> line:3:7 used f 'void ()' inline";
        let method = reader.node(method).unwrap();
        assert_eq!((method.id, method.parent, method.head()), (0x1f, Some(2), " used f "));
        assert!(method.has_flag("inline") && !method.has_flag("used"));
        reader.node("| |-CUDAHostAttr 0x4 <<invalid sloc>> Implicit").unwrap();
        assert!(reader.node("  return a - b;").is_none());
        let block = reader.node("| `-CompoundStmt 0x5 <col:12, line:9:1>").unwrap();
        assert_eq!(block.start, Some(Position { file: "/a, b.h".into(), line: 3, column: 12 }));
    }
}
