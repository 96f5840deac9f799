//! A profile's variables as a script for a shell, or as a modulefile.

use crate::profile::Variables;

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub enum Shell {
    /// Also zsh and any POSIX shell
    #[value(aliases = ["sh", "zsh"])]
    Bash,
    Fish,
    /// Also tcsh
    #[value(alias = "tcsh")]
    Csh,
    /// A modulefile for Environment Modules or Lmod
    Tcl,
    /// A modulefile for Lmod
    Lua,
}

pub fn script(variables: &Variables, shell: Shell) -> String {
    let header = matches!(shell, Shell::Tcl).then(|| "#%Module1.0".to_owned());
    let set = variables.set.iter().map(|(name, value)| shell.set(name, value));
    let prepend = variables
        .prepend
        .iter()
        .flat_map(|(name, dirs)| dirs.iter().rev().map(move |dir| shell.prepend(name, dir.as_str())));
    header.into_iter().chain(set).chain(prepend).map(|line| line + "\n").collect()
}

// A shell's lines end in `;`, since an `eval` may get them joined into one.
impl Shell {
    fn set(self, name: &str, value: &str) -> String {
        let value = self.quote(value);
        match self {
            Self::Bash => format!("export {name}={value};"),
            Self::Fish => format!("set -gx {name} {value};"),
            Self::Csh => format!("setenv {name} {value};"),
            Self::Tcl => format!("setenv {name} {value}"),
            Self::Lua => format!("setenv(\"{name}\", {value})"),
        }
    }

    /// Leaves no empty entry behind, which would stand for the current directory.
    fn prepend(self, name: &str, dir: &str) -> String {
        let dir = self.quote(dir);
        match self {
            Self::Bash => format!("export {name}={dir}\"${{{name}:+:${name}}}\";"),
            Self::Fish => format!("set -gx --path {name} {dir} (string match -v -- '' ${name});"),
            // csh expands a variable even in a command that its `if` will skip.
            Self::Csh => format!(
                "if ( $?{name} == 0 ) setenv {name}; if ( \"x${name}\" != x ) setenv {name} \":${name}\"; \
                 setenv {name} {dir}\"${name}\";"
            ),
            Self::Tcl => format!("prepend-path {name} {dir}"),
            Self::Lua => format!("prepend_path(\"{name}\", {dir})"),
        }
    }

    fn quote(self, text: &str) -> String {
        let escape = |c: char| match (self, c) {
            (Self::Bash | Self::Csh, '\'') => r"'\''".into(),
            (Self::Fish, '\'' | '\\')
            | (Self::Csh, '!' | '\n')
            | (Self::Tcl, '"' | '\\' | '$' | '[' | ']' | '{' | '}')
            | (Self::Lua, '"' | '\\') => format!("\\{c}"),
            (Self::Tcl | Self::Lua, '\n') => r"\n".into(),
            (Self::Tcl | Self::Lua, '\r') => r"\r".into(),
            _ => c.to_string(),
        };
        let mark = if matches!(self, Self::Tcl | Self::Lua) { '"' } else { '\'' };
        format!("{mark}{}{mark}", text.chars().map(escape).collect::<String>())
    }
}
