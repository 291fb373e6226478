//! The README's evaluation, run as a new user would: interrupted once, and then run twice more.

use std::path::Path;

use crate::pty::{Pty, command, wait_for};

include!("evaluation.rs");

#[test]
#[ignore = "another test runs it in a terminal"]
fn evaluation() {
    if std::env::var_os("EVALUATE").is_some() {
        println!("{:?}", main().map_err(|error| error.to_string()));
    }
}

fn start(folder: &Path) -> Pty {
    let arguments = ["--exact", "readme::evaluation", "--ignored", "--nocapture", "--quiet"];
    let mut command = command(std::env::current_exe().unwrap(), &arguments);
    command.env("EVALUATE", "1");
    command.cwd(folder);
    Pty::spawn(command, 100, 30)
}

#[test]
fn the_readme_evaluation_pays_for_each_prompt_once() {
    assert!(include_str!("../../../README.md").contains(include_str!("evaluation.rs")));
    let folder = tempfile::tempdir().unwrap();
    let saved = || {
        std::fs::read_to_string(folder.path().join("scores.jsonl"))
            .unwrap_or_default()
            .matches("result")
            .count()
    };

    let mut first = start(folder.path());
    first.expect("auto budget");
    wait_for("a result", || saved() > 0);
    first.press("\x03");
    first.finish();
    let paid = saved();
    assert!(first.text().contains(&format!("200 branches: {paid} ok")), "{}", first.text());

    for left in [200 - paid, 0] {
        let mut next = start(folder.path());
        next.finish();
        let text = next.text();
        assert!(
            text.contains("200 prompts scored 3892")
                && (left < 2 || text.contains(&format!("{left} branches"))),
            "{text}"
        );
        assert_eq!(saved(), 200);
    }
}
