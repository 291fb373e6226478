//! What a person would call a process: its target, source file, crate or test.
//!
//! Command lines hold secrets, and labels get shared. So an argument goes into a label only if it is
//! plainly not a secret: a file that exists, a known option's value, a small number, or a URL's host and
//! path.

use std::path::{Path, PathBuf};

use crate::event::Text;
use crate::process::procfs;

const SHELLS: &str = "sh bash dash zsh ksh ash fish";
const INTERPRETERS: &str = "python pypy node deno bun perl ruby php lua Rscript";
/// Each runs one other command, and then has nothing to do but wait.
const WRAPPERS: &str = "env time nice ionice nohup timeout sudo doas stdbuf setsid flock chrt taskset ccache sccache distcc rustup uv uvx poetry pipenv npm npx pnpm yarn libtool pyenv pyenv-exec rbenv rbenv-exec asdf";
const COMPILERS: &str = "cc c++ gcc g++ clang clang++ gfortran nvcc rustc rustdoc clippy-driver";
const SOURCES: &str = "c cc cpp cxx m mm s S cu f f90";
/// These programs only hand out work. Whenever one is not computing, it counts as waiting for that work.
const SCHEDULERS: &str =
    "make gmake ninja samu cargo cargo-nextest xargs parallel go bazel ctest just";
/// The first argument of these programs is a subcommand or a target, which is safe to show.
const WITH_SUBCOMMAND: &str =
    "git cargo go npm pnpm yarn docker podman kubectl pip uv apt-get terraform aws gcloud gh";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// A shell's only child becomes a step of the shell's lane, unless that is the watched command's own
    /// lane.
    Shell,
    /// Like a shell, but its only child becomes a step even in the watched command's own lane.
    Wrapper,
    /// All of a compiler's descendants become steps of its lane.
    Compiler,
    Scheduler,
    Other,
}

#[derive(Clone)]
pub(super) struct Name {
    pub label: Text,
    pub program: Text,
    pub role: Role,
    /// Whether the label says little, as `sh` or `env` does, so that the name of a child should replace it.
    pub is_vague: bool,
}

struct CommandLine<'a> {
    /// Without the program's own name.
    arguments: &'a [String],
    folder: PathBuf,
}

fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|known| known == word)
}

fn file_name(path: &str) -> &str {
    path.trim_end_matches('/').rsplit('/').next().unwrap_or_default()
}

/// A program's name without its version or target, such as `gcc` for `x86_64-linux-gnu-gcc-12`, or `python`
/// for `python3.12`.
fn family(program: &str) -> &str {
    let bare = program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.' || c == '-');
    bare.rsplit('-').next().filter(|last| is_in(COMPILERS, last)).unwrap_or(bare)
}

/// Removes the hash that Cargo puts at the end of the names of what it builds.
fn without_hash(name: &str) -> &str {
    name.rsplit_once('-')
        .filter(|(_, hash)| hash.len() == 16 && hash.bytes().all(|it| it.is_ascii_hexdigit()))
        .map_or(name, |(name, _)| name)
}

impl Name {
    /// Names a process from its command line. `known_as` is the kernel's short name for the process.
    /// Returns `None` while the process is in `exec` or is exiting, since its command line is then empty.
    pub fn of(pid: i32, known_as: &str) -> Option<Self> {
        let words = Some(procfs::command_line(pid)).filter(|words| !words.is_empty())?;
        // A program can overwrite its command line with any text, even a secret. If the first word does not
        // look like a path, the kernel's name is used instead and the arguments are ignored.
        let (path, arguments) = match words.split_first() {
            Some((path, arguments)) if !path.contains([' ', '=']) => (path.as_str(), arguments),
            _ => (known_as.split([' ', ':']).next().unwrap_or_default(), &[][..]),
        };
        Some(CommandLine { arguments, folder: format!("/proc/{pid}/cwd").into() }.name(path))
    }

    /// A name for a process whose command line could not be read yet.
    pub fn provisional(program: &str) -> Self {
        Self { is_vague: true, ..Self::new(program, None, Role::Other) }
    }

    fn new(program: &str, detail: Option<String>, role: Role) -> Self {
        let label = detail.map_or(program.into(), |detail| format!("{program} {detail}").into());
        Self { label, program: program.into(), role, is_vague: false }
    }
}

impl CommandLine<'_> {
    fn name(&self, path: &str) -> Name {
        let program = without_hash(file_name(path)).trim_start_matches('-');
        let role = match family(program) {
            _ if path.contains("/shims/") => {
                return Name { is_vague: true, ..Name::new(program, None, Role::Wrapper) };
            }
            family if is_in(SHELLS, family) => return self.interpreted(program, Role::Shell),
            family if is_in(INTERPRETERS, family) => return self.interpreted(program, Role::Other),
            family if is_in(COMPILERS, family) => {
                return Name {
                    label: self.compiled().unwrap_or(program.into()).into(),
                    ..Name::new(program, None, Role::Compiler)
                };
            }
            _ if is_in(WRAPPERS, program) => {
                return Name {
                    is_vague: true,
                    ..Name::new(program, self.subcommand(program), Role::Wrapper)
                };
            }
            _ if is_in(SCHEDULERS, program) => Role::Scheduler,
            _ => Role::Other,
        };
        let label = match program {
            "build-script-build" | "build-script-main" => path
                .rsplit('/')
                .nth(1)
                .map(|package| format!("{} build script", without_hash(package))),
            // nextest starts a test binary for each test, and go a compiler for each package.
            _ if path.contains("/deps/") => self.value_of("--exact").map(String::from),
            "compile" | "asm" if path.contains("/pkg/tool/") => {
                self.value_of("-p").map(String::from)
            }
            _ => None,
        };
        let detail = match program {
            "make" | "gmake" => self.folder_name(),
            _ if role == Role::Scheduler => self.subcommand(program),
            _ => self.subcommand(program).or_else(|| self.detail()),
        };
        let name = Name::new(program, detail, role);
        Name { label: label.map_or(name.label, Text::from), ..name }
    }

    /// Names an interpreter's process after the script or the module that it runs.
    fn interpreted(&self, interpreter: &str, role: Role) -> Name {
        let is_inline = |word: &str| {
            word.starts_with('-')
                && !word.starts_with("--")
                && (word.ends_with('c') || word.ends_with('e') && role != Role::Shell)
        };
        for (position, word) in self.arguments.iter().enumerate() {
            let rest = |skipped: usize| CommandLine {
                arguments: &self.arguments[position + skipped..],
                folder: self.folder.clone(),
            };
            let name = match self.arguments.get(position + 1) {
                _ if is_inline(word) => break,
                Some(module) if word == "-m" && role != Role::Shell => rest(2).name(module),
                _ if self.is_file(word) && !is_in(SHELLS, file_name(word)) => rest(1).name(word),
                _ => continue,
            };
            return Name { role: if name.role == Role::Other { role } else { name.role }, ..name };
        }
        Name { is_vague: true, ..Name::new(interpreter, None, role) }
    }

    fn compiled(&self) -> Option<String> {
        if let Some(name) = self.value_of("--crate-name") {
            // A package's library, binary and tests share one crate name, so the kind is added to tell them
            // apart.
            let kind = match self.value_of("--crate-type") {
                _ if self.arguments.iter().any(|word| word == "--test") => " test",
                Some("bin") => " bin",
                _ => "",
            };
            let script = self.value_of("--out-dir").filter(|_| name.starts_with("build_script_"));
            return Some(script.map_or(format!("{name}{kind}"), |folder| {
                format!("{} build.rs", without_hash(file_name(folder)))
            }));
        }
        let is_source = |word: &&String| {
            word.rsplit_once('.').is_some_and(|(_, ending)| is_in(SOURCES, ending))
                && self.is_file(word)
        };
        let source = self.arguments.iter().find(is_source).map(|word| file_name(word).into());
        source.or_else(|| Some(format!("link {}", without_hash(file_name(self.value_of("-o")?)))))
    }

    fn value_of(&self, option: &str) -> Option<&str> {
        self.arguments.windows(2).find(|pair| pair[0] == option).map(|pair| pair[1].as_str())
    }

    fn is_file(&self, word: &str) -> bool {
        !word.starts_with('-') && self.folder.join(word).is_file()
    }

    fn folder_name(&self) -> Option<String> {
        let folder = self.folder.read_link().ok()?;
        Some(format!("in {}", Path::file_name(&folder)?.to_string_lossy()))
    }

    fn subcommand(&self, program: &str) -> Option<String> {
        let is_word =
            |word: &&String| word.len() <= 16 && word.bytes().all(|it| it.is_ascii_lowercase());
        self.arguments.first().filter(is_word).filter(|_| is_in(WITH_SUBCOMMAND, program)).cloned()
    }

    /// The last argument that is safe to show, since the item usually comes last.
    fn detail(&self) -> Option<String> {
        let safe = |(position, word): (usize, &String)| {
            let follows_option = position
                .checked_sub(1)
                .is_some_and(|before| self.arguments[before].starts_with('-'));
            let is_small_number = word.split('.').next().is_some_and(|whole| whole.len() <= 3)
                && word.len() <= 6
                && word.parse::<f64>().is_ok();
            match word.split_once("://") {
                Some((scheme, rest)) if is_in("http https ftp s3 gs", scheme) => {
                    Some(place_in(rest))
                }
                _ if is_small_number && !follows_option && !word.starts_with('-') => {
                    Some(word.clone())
                }
                _ => (word.len() < 4096 && self.is_file(word)).then(|| file_name(word).into()),
            }
        };
        self.arguments.iter().enumerate().rev().take(16).find_map(safe)
    }
}

/// A URL's host and path, without its password, its query, or any part long enough to be a token.
fn place_in(url: &str) -> String {
    let (url, query) = url.split_at(url.find(['?', '#', ';']).unwrap_or(url.len()));
    // With no path yet, an `@` further on means that what looks like a query is part of a password.
    if query.contains('@') && !url.contains('/') {
        return "…".into();
    }
    // A password may itself contain a slash, so an `@` ends it unless that begins a part of the path.
    let password_end = url.rmatch_indices('@').find(|&(at, _)| !url[..at].ends_with('/'));
    let url = password_end.map_or(url, |(at, _)| &url[at + 1..]);
    let may_be_token = |word: &str| {
        let is_plain = word.bytes().all(|it| it.is_ascii_lowercase())
            || word.bytes().all(|it| it.is_ascii_digit());
        word.len() > 12 || word.len() >= 8 && !is_plain
    };
    let shown = |(position, part): (usize, &'_ str)| {
        let has_long_word = part.split(['.', '-', '_']).any(may_be_token);
        if position > 0 && (part.len() > 24 || has_long_word) {
            "…".to_owned()
        } else {
            part.to_owned()
        }
    };
    url.split('/').enumerate().map(shown).collect::<Vec<_>>().join("/")
}
