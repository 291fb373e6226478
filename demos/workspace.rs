//! Real work: reads the sources of every crate in a Cargo workspace, one branch each on the
//! blocking pool, and prints a summary of the architecture in Markdown. It writes no file.

pub(crate) mod support;

use std::fmt::Write as _;
use std::io::{self, Write as _};
use std::path::{Path, PathBuf};

use anyhow::Context;
use fanview::{ConcurrencyModel, JoinInput, NodeError, Task, TaskRunOutcome, Transition, branch};
use support::Demo;

pub(crate) const ABOUT: &str = "Summarise a Cargo workspace (real work)";

#[derive(Debug, Clone)]
struct Crate {
    name: String,
    version: String,
    root: PathBuf,
    is_member: bool,
    dependencies: Vec<String>,
}

#[derive(Debug, Clone, Default)]
struct Sources {
    files: usize,
    lines: usize,
    public_items: usize,
    /// Each top-level module under `src`, with its lines.
    modules: std::collections::BTreeMap<String, usize>,
}

fn discover(path: &Path, with_dependencies: bool) -> anyhow::Result<Vec<Crate>> {
    let mut cargo = cargo_metadata::MetadataCommand::new();
    match path.file_name() {
        Some(name) if name == "Cargo.toml" => cargo.manifest_path(path),
        _ => cargo.current_dir(path),
    };
    if with_dependencies {
        // Without --locked, cargo would write a lock file. Other platforms' crates are not on disk.
        cargo.other_options(["--locked", "--filter-platform", "host-tuple"].map(String::from));
    } else {
        cargo.no_deps();
    }
    let metadata = cargo
        .exec()
        .with_context(|| format!("cannot read a Cargo workspace at {}", path.display()))?;
    let crates = metadata.packages.iter().map(|package| Crate {
        name: package.name.to_string(),
        version: package.version.to_string(),
        root: package.manifest_path.with_file_name("").into(),
        is_member: metadata.workspace_members.contains(&package.id),
        dependencies: package
            .dependencies
            .iter()
            .filter(|dependency| dependency.kind == cargo_metadata::DependencyKind::Normal)
            .map(|dependency| dependency.name.clone())
            .collect(),
    });
    Ok(crates.collect())
}

fn read_sources(root: &Path) -> io::Result<Sources> {
    let (mut sources, mut folders) = (Sources::default(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in folder.read_dir()? {
            let entry = entry?;
            let (path, name) = (entry.path(), entry.file_name());
            if entry.file_type()?.is_dir() {
                let skipped = name == "target"
                    || name.as_encoded_bytes().starts_with(b".")
                    || path.join("Cargo.toml").exists();
                folders.extend((!skipped).then_some(path));
            } else if entry.file_type()?.is_file()
                && path.extension().is_some_and(|extension| extension == "rs")
            {
                let text = String::from_utf8_lossy(&std::fs::read(&path)?).into_owned();
                let lines = text.lines().count();
                let kinds = ["pub fn ", "pub async fn ", "pub struct ", "pub enum ", "pub trait "];
                sources.files += 1;
                sources.lines += lines;
                sources.public_items += text
                    .lines()
                    .filter(|line| kinds.iter().any(|kind| line.trim_start().starts_with(kind)))
                    .count();
                if let Some(module) = path
                    .strip_prefix(root.join("src"))
                    .ok()
                    .and_then(|inner| Path::new(inner.iter().next()?).file_stem())
                {
                    *sources.modules.entry(module.to_string_lossy().into()).or_default() += lines;
                }
            }
        }
    }
    branch::count("lines", sources.lines);
    branch::count("files", sources.files);
    Ok(sources)
}

fn to_markdown(all: &JoinInput<(Crate, Sources)>) -> Result<String, std::fmt::Error> {
    let lines: usize = all.iter().map(|(_, sources)| sources.lines).sum();
    let mut page =
        format!("# Architecture\n\nCrates read: {}. Lines of Rust: {lines}.\n", all.len());
    for (krate, sources) in all.iter().filter(|(krate, _)| krate.is_member) {
        let Sources { files, lines, public_items, modules } = sources;
        let as_code = |name: &String| {
            format!("`{}`", name.replace(|c: char| c == '`' || c.is_control(), "?"))
        };
        let dependencies: Vec<_> = krate.dependencies.iter().map(as_code).collect();
        writeln!(page, "\n## `{}` {}\n", krate.name, krate.version)?;
        writeln!(
            page,
            "Files: {files}. Lines: {lines}. `pub` functions and types: {public_items}.\n"
        )?;
        writeln!(
            page,
            "Depends on: {}.\n",
            if dependencies.is_empty() { "nothing".into() } else { dependencies.join(", ") }
        )?;
        for (module, lines) in modules {
            writeln!(page, "- {}: {lines} lines", as_code(module))?;
        }
    }
    let mut others: Vec<_> = all.iter().filter(|(krate, _)| !krate.is_member).collect();
    others.sort_by_key(|(_, sources)| std::cmp::Reverse(sources.lines));
    if !others.is_empty() {
        page += "\n## Dependencies\n\n| Crate | Files | Lines | `pub` items |\n|:--|--:|--:|--:|\n";
    }
    for (Crate { name, version, .. }, Sources { files, lines, public_items, .. }) in others {
        writeln!(page, "| `{name}` {version} | {files} | {lines} | {public_items} |")?;
    }
    Ok(page)
}

pub(crate) async fn run(demo: Demo) -> anyhow::Result<()> {
    let (with_dependencies, cores) = (demo.deps, std::thread::available_parallelism()?.get());
    let mut task = Task::<PathBuf, String>::new();
    let find = task.register_node_blocking_fn(move |path: &PathBuf| {
        discover(path, with_dependencies).map_err(|error| NodeError::new(error, 0, None))
    });
    let read = task.register_node_blocking_fn(|krate: &Crate| {
        read_sources(&krate.root).map(|sources| (krate.clone(), sources))
    });
    let summarise = task.register_node_fn(to_markdown);
    task.label_node(find, "discover");
    task.label_node(read, "read");
    task.label_node(summarise, "summarise");
    task.label_branches(read, |krate| format!("{} {}", krate.name, krate.version));

    task.starts_with(find);
    task.register_transition(find, move |crates| {
        Transition::fan_out_each(&read, crates)
            .concurrency_model(ConcurrencyModel::Parallel)
            .limit(cores)
            .join_with(summarise.join())
    })?;
    task.register_transition(read, summarise.join())?;
    task.register_transition(summarise, task.transitions_to_finish())?;

    let path = demo.path.unwrap_or_else(|| ".".into());
    let outcome = fanview::watch(task.run(path)).name("workspace").options(demo.watch).await?;
    if let TaskRunOutcome::Completed(page) = outcome {
        io::stdout().write_all(page.as_bytes())?;
    }
    Ok(())
}

fn main() -> std::process::ExitCode {
    support::main(ABOUT, run)
}
