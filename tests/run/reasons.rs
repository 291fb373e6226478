//! The line that is given for a failed job.

use crate::Desk;

/// What the summary says of a job that runs this script.
fn reason(script: &str) -> String {
    let desk = Desk::new();
    desk.write("job", script);
    let summary = desk.shell("$F run --tag -- sh ::: job").err;
    summary.lines().last().unwrap().strip_prefix("• job: ").unwrap().into()
}

#[test]
fn the_line_that_a_person_would_pick_is_given() {
    for (out, err, picked) in [
        (
            "",
            "a.c:1:5: warning: unused\na.c:2:1: \x1b[31merror:\x1b[m no `x`\n  2 | x;\na.c:2:1: note: once\nmake: *** [Makefile:2: a] Error 1",
            ": a.c:2:1: error: no `x`",
        ),
        ("", "no such bucket\nx.py:1: DeprecationWarning: old\n  import imp", ": no such bucket"),
        (
            "",
            "Traceback (most recent call last):\n  File \"x\"\nKeyboardInterrupt\ncleaning up",
            ": KeyboardInterrupt",
        ),
        (
            "",
            "x.js:1\n  ^\n\nTypeError: f is not a function\n    at x.js:1\n\nNode.js v20.1.0",
            ": TypeError: f is not a function",
        ),
        (
            "E       assert 1 == 2\nFAILED t.py::test_a - ass...\n=== 1 failed ===",
            "",
            ": FAILED t.py::test_a - assert 1 == 2",
        ),
        ("{\"result\": 1}", "", ""),
        ("", "tar: x: Cannot open\ntar: Error is not recoverable", ": tar: x: Cannot open"),
        (
            "",
            "curl: option --x: is unknown\ncurl: try 'curl --help'",
            ": curl: option --x: is unknown",
        ),
        ("", "FAIL: test_a (t.T)\nAssertionError\nFAILED (failures=1)", ": FAIL: test_a (t.T)"),
        ("", "429", ": 429"),
    ] {
        let script = format!("cat <<'END'\n{out}\nEND\ncat >&2 <<'END'\n{err}\nEND\nexit 1");
        assert_eq!(reason(&script), format!("exit status 1{picked}"));
    }
}

#[test]
#[ignore = "needs cc, curl, Python and pytest"]
fn real_tools_are_quoted_by_the_line_that_matters() {
    const CRATE: &str =
        "cargo init -q --lib --vcs none --name x 2> /dev/null; export CARGO_TARGET_DIR=target";
    for (script, picked) in [
        ("echo 'int main() { int u; return x; }' > a.c; cc -Wall a.c".into(), "a.c:1:28: error: "),
        (
            "echo 'int f(); int main() { return f(); }' > a.c; cc a.c".into(),
            "undefined reference to `f'",
        ),
        (
            format!("{CRATE}; echo 'pub fn f() -> u8 {{ x }}' > src/lib.rs; cargo build"),
            "src/lib.rs:1:20: error[E0425]: cannot find value",
        ),
        (
            format!(
                "{CRATE}; echo '#[test] fn t() {{ panic!(\"no luck\") }}' > src/lib.rs; cargo test"
            ),
            "panicked at src/lib.rs:1:18: no luck",
        ),
        (
            "echo 'def test_a(): assert 1 == 2' > test_a.py; pytest".into(),
            "FAILED test_a.py::test_a - assert 1 == 2",
        ),
        (
            "echo 'import absent' > test_a.py; pytest".into(),
            "ERROR test_a.py - ModuleNotFoundError: No module named 'absent'",
        ),
        ("curl file://$PWD/absent".into(), "curl: (37) "),
        (
            "python3 -c 'import atexit, warnings; atexit.register(warnings.warn, \"old\"); {}[1]'"
                .into(),
            "KeyError: 1",
        ),
    ] {
        let reason = reason(&script);
        assert!(reason.contains(picked), "{script}: {reason}");
    }
}
