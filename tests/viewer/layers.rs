//! Imports run one way. `docs/architecture.md` has the same order.

use std::path::Path;

/// Each module, and those of the crate that it may name.
const LAYERS: [(&str, &[&str]); 18] = [
    ("event", &[]),
    ("system", &[]),
    ("runtime", &["event", "system"]),
    ("log", &["event", "system"]),
    ("model", &["event"]),
    ("trace", &["event", "runtime"]),
    ("import", &["event", "system", "log", "trace"]),
    ("process", &["event", "system", "log", "import"]),
    ("shell", &["event", "system", "runtime", "process"]),
    ("report", &["event", "model"]),
    ("load", &["event", "system", "log", "import", "model", "trace", "report"]),
    ("ui", &["event", "model", "report"]),
    ("snapshot", &["event", "runtime", "model", "report", "load", "ui"]),
    ("terminal", &["event", "report", "ui", "snapshot"]),
    ("follow", &["event", "system", "process", "shell", "terminal"]),
    ("recording", &["event", "system", "log"]),
    ("live", &["event", "runtime", "model", "load", "ui", "terminal"]),
    (
        "session",
        &[
            "event",
            "runtime",
            "log",
            "model",
            "trace",
            "report",
            "load",
            "ui",
            "terminal",
            "recording",
            "live",
        ],
    ),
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
