//! Imports run one way. `docs/architecture.md` has the same order.

use std::path::Path;

/// Each module, and those of the crate that it may name.
const LAYERS: [(&str, &[&str]); 19] = [
    ("event", &[]),
    ("cores", &[]),
    ("refusal", &[]),
    ("runtime", &["event", "cores", "refusal"]),
    ("log", &["event", "cores"]),
    ("model", &["event", "refusal"]),
    ("trace", &["event", "runtime"]),
    ("import", &["event", "cores", "log", "trace"]),
    ("process", &["event", "cores"]),
    ("inside", &["event", "log", "import"]),
    ("shell", &["event", "cores", "refusal", "runtime", "process", "inside"]),
    ("follow", &["event", "cores", "process", "inside", "shell", "terminal"]),
    ("report", &["event", "model"]),
    ("builder", &["event", "cores", "model", "trace"]),
    ("load", &["event", "log", "import", "model", "trace", "report", "builder"]),
    ("ui", &["event", "model", "report"]),
    ("snapshot", &["event", "runtime", "model", "report", "builder", "ui"]),
    (
        "terminal",
        &[
            "event", "cores", "runtime", "log", "model", "trace", "report", "builder", "ui",
            "snapshot",
        ],
    ),
    ("demo", &["runtime", "report", "terminal"]),
];

/// What a frame and a figure must not depend on.
const IMPURE: [&str; 6] = ["tokio", "crossterm", "std::io", "std::fs", "Instant", "SystemTime"];

/// Without comments, whose links may point anywhere.
fn code_of(path: &Path) -> String {
    if path.is_dir() {
        return path.read_dir().unwrap().map(|entry| code_of(&entry.unwrap().path())).collect();
    }
    let text = std::fs::read_to_string(path)
        .unwrap_or_else(|_| std::fs::read_to_string(path.with_extension("rs")).unwrap());
    text.lines()
        .filter(|line| !line.trim_start().starts_with("//"))
        .flat_map(|line| [line, "\n"])
        .collect()
}

#[test]
fn imports_run_one_way() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for (module, allowed) in LAYERS {
        let code = code_of(&source.join(module));
        for path in code.split("crate::").skip(1) {
            let first = path.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap();
            let is_module = first == "cli" || LAYERS.iter().any(|(known, _)| *known == first);
            // The crate's root has the runtime's names, and those of the layers above it.
            let named = if is_module { first } else { "runtime" };
            assert!(named == module || allowed.contains(&named), "{module} names crate::{first}");
        }
        if ["model", "report", "ui"].contains(&module) {
            assert_eq!(IMPURE.iter().find(|name| code.contains(**name)), None, "{module}");
            assert_eq!(code.contains("ratatui"), module == "ui", "{module}");
        }
    }
}
