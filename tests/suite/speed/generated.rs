//! Sources and headers that are put together at random, many of them invalid, with and without the speed-ups.

use std::env;

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::{BARE_GPU, BARE_HOST, clangxx, compare, filler, same};
use crate::support::profiles;
use crate::support::project::Project;
use crate::support::workspace::Workspace;

const HEADERS: usize = 4;

/// `%` stands for a small number, and `@` for a number that is used once.
const DIRECTIVES: &[&str] = &[
    "#include \"h%.h\"",
    "#include <h%.h>",
    "#include \"../include/h%.h\"",
    "#define M% %",
    "#undef M%",
    "#define P0 1",
    "#define P0 2",
    "#ifndef M%\n#define M% 1\n#endif",
    "#ifdef M%\n#include \"h%.h\"\n#endif",
    "#if M% > 1\nint conditional@();\n#endif",
    "#ifdef H%\nint guarded@();\n#endif",
    "#if __has_include(\"h%.h\")\n#define FOUND%\n#endif",
    "#define NAME@ \"h%.h\"\n#include NAME@",
    "// #include \"h%.h\"",
    "/*\n#include \"h%.h\"\n*/",
    "#inc\\\nlude \"h%.h\"",
    "#define TEXT@ R\"(\n#include \"h%.h\"\n)\"",
];

const COMMENTS: &[&str] = &["", "// %", "/* #define M% 1\n*/", "/* /* */", "// \\", "/**/ #define M% 2"];

const DECLARATIONS: &[&str] = &[
    "#ifndef F%\n#define F%\n#endif",
    "namespace n { static int variable@ = on_host(); }",
    "#ifdef M%\nstatic int configured@ = on_host() + 1;\n#endif",
    "static inline int closure@() { return [] { return __COUNTER__; }(); }",
    "inline const char *file@() { return __FILE__; }",
    "#pragma pack(push, 2)\nstruct Packed@ { char c; long l; };\n#pragma pack(pop)",
    "#ifndef P0\n#define P0 4\n#endif\n#pragma pack(push, P0)\nstruct Aligned@ { char c; long l; };\n#pragma pack(pop)\nint size@ = sizeof(Aligned@);",
    "template <class T> struct Box@ { T value; };",
];

const USES: &[&str] = &[
    "if (false) host_caller%();",
    "if (false) gpu_caller%();",
    "constexpr int constant@ = both%(1);",
    "h%_declaration_0(0);",
    "int unused@;",
    "struct S@ { char c; long l; }; result += sizeof(S@);",
    "result += [] { return __COUNTER__; }();",
    "\n#ifdef M%\nresult += 1;\n#endif\n",
];

struct Generator {
    random: TestRng,
    unique: usize,
}

impl Generator {
    fn new(seed: u8) -> Self {
        Self { random: TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]), unique: 0 }
    }

    fn one<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.random.random_range(0..choices.len())]
    }

    /// Lines that include or probe for some of `headers`, each by one of the names that it has from any directory.
    fn references(&mut self, headers: &[(&str, String)], most: usize) -> String {
        let mut text = String::new();
        for _ in 0..self.random.random_range(0..=most).min(headers.len()) {
            let (dir, header) = &headers[self.random.random_range(0..headers.len())];
            let name = match (self.random.random_range(0..3), *dir) {
                (0, _) => format!("\"../{dir}/{header}\""),
                (1, "user" | "system") => format!("<{header}>"),
                _ => format!("\"{header}\""),
            };
            let line =
                self.one(&["#include @\n", "#include @\n", "#include @\n", "#if __has_include(@)\n#endif\n"]);
            text += &line.replace('@', &name);
        }
        text
    }

    fn some(&mut self, choices: &[&str], most: usize) -> String {
        let mut text = String::new();
        for _ in 0..self.random.random_range(0..=most) {
            self.unique += 1;
            let choice = self.one(choices).replace('@', &self.unique.to_string());
            for (index, part) in choice.split('%').enumerate() {
                text += &if index == 0 {
                    part.into()
                } else {
                    format!("{}{part}", self.random.random_range(0..HEADERS))
                };
            }
            text += "\n";
        }
        text
    }

    fn header(&mut self, index: usize) -> String {
        let lead = self.some(DIRECTIVES, 2);
        let functions = format!(
            "int on_host();\n__attribute__((device)) int on_gpu();\n\
             __attribute__((host, device)) inline int host_caller{index}() {{ return on_host(); }}\n\
             __attribute__((host, device)) inline int gpu_caller{index}() {{ return on_gpu(); }}\n\
             constexpr int both{index}(int x) {{ return x ? x : on_host(); }}\n"
        );
        let text = [
            lead,
            filler(&format!("h{index}")),
            functions,
            self.some(DECLARATIONS, 3),
            self.some(DIRECTIVES, 1),
        ];
        let text = text.concat();
        match self.random.random_range(0..7) {
            0..3 => format!("#pragma once\n{text}"),
            3..6 => format!("#ifndef H{index}\n#define H{index}\n{text}#endif\n"),
            _ => format!("#ifndef H{index}\n#define H{index}\n{text}#endif\nint trailing();\n"),
        }
    }

    fn source(&mut self, lead: &str) -> String {
        let all = (0..HEADERS).map(|index| format!("#include <h{index}.h>\n")).collect::<String>();
        let (top, uses) = (self.some(COMMENTS, 2), self.some(USES, 2));
        let more = self.some(DIRECTIVES, 1);
        format!(
            "{top}{lead}{all}{more}__attribute__((host, device)) int use(int result) {{ {uses} return result; }}\n"
        )
    }
}

/// `GPUSHIM_TEST_SEEDS` asks for more than are run by default.
fn seeds() -> u8 {
    env::var("GPUSHIM_TEST_SEEDS").map_or(9, |count| count.parse().unwrap())
}

#[apply(test!)]
fn status_messages_depfile_and_bytes_are_the_same() {
    let seeds = seeds();
    let profiles = [profiles::debian(), profiles::llvm19(), profiles::llvm22()];
    let (mut precompiled, mut refused) = (0, 0);
    for seed in 0..seeds {
        let (mut generator, seed) = (Generator::new(seed), usize::from(seed));
        let project = Project::with(Workspace::new(), &profiles[seed % 3]);
        for index in 0..HEADERS {
            project.write(format!("include/h{index}.h"), generator.header(index));
        }
        let (flags, rules) = ([BARE_HOST, BARE_GPU][seed % 2], ["-MD -MP", "-MMD"][seed / 2 % 2]);
        let args = format!("{flags} {rules} -Wunused-variable -Wno-macro-redefined -DSEED={seed} -Iinclude");
        // The later sources meet the entries of the earlier ones, and every second has the same lead as the one before.
        let mut lead = String::new();
        for index in 0..4 {
            if index % 2 == 0 {
                lead = generator.some(DIRECTIVES, 4);
            }
            project.write(format!("{index}.hip"), generator.source(&lead));
            let (effects, log) = compare(&project, 2, || clangxx(&project, &format!("{args} {index}.hip")));

            precompiled += log.used().len();
            refused += usize::from(effects.code == Some(1));
        }
    }
    assert!(
        precompiled >= usize::from(seeds) / 2 && refused >= usize::from(seeds) / 2,
        "{precompiled} {refused}"
    );
}

#[apply(test!)]
fn the_depfile_is_the_same_whatever_the_names_that_headers_are_found_by() {
    let profiles = [profiles::debian(), profiles::llvm19(), profiles::llvm22()];
    let mut precompiled = 0;
    for seed in 0..seeds() {
        let mut generator = Generator::new(seed);
        let project = Project::with(Workspace::new(), &profiles[usize::from(seed) % 3]);
        let place = |index| (generator.one(&["src", "user", "system", "quoted"]), format!("h{index}.h"));
        let headers = Vec::from_iter((0..7).map(place));
        for (index, (dir, name)) in headers.iter().enumerate() {
            let text = generator.references(&headers[index + 1..], 3) + &filler(&format!("h{index}"));
            let guard = format!("#ifndef H{index}\n#define H{index}\n{text}#endif\n");
            project
                .write(format!("{dir}/{name}"), generator.one(&[&guard, &format!("#pragma once\n{text}")]));
        }
        let root = format!("{}/", project.dir().display());
        let [user, system, quoted, src] =
            [(); 4].map(|()| generator.one(&["", "./", "src/../", &root, &root]));
        let rules = generator.one(&["-MD", "-MMD", "-MMD -MP"]);
        // As CMake names a target's own directory.
        let own = format!("-I{src}src/.");
        let args = format!(
            "{BARE_HOST} {rules} {own} -I{user}user -isystem {system}system -iquote {quoted}quoted {src}src"
        );
        let opening = generator.references(&headers, 2) + &generator.references(&headers, 2);
        for index in 0..4 {
            let [lead, rest] = [(); 2].map(|()| generator.references(&headers, 2));
            project.write(format!("src/{index}.hip"), format!("{opening}{lead}int code;\n{rest}"));
            let runs = if index == 0 { 2 } else { 1 };
            precompiled += same(&project, runs, &format!("{args}/{index}.hip")).used().len();
        }
    }
    assert!(precompiled >= usize::from(seeds()), "{precompiled}");
}
