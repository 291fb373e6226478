//! Items, placeholders and the shell.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use crate::Desk;
use crate::support::assert_has;

#[test]
fn each_placeholder_takes_its_part_of_the_item() {
    let ran = Desk::new().shell(
        "$F run -j1 -- echo {} {.} {/} {//} {/.} {#} {%} ::: a.b/c.tar.gz .hidden /top dir/sub/",
    );
    assert_eq!(
        ran.out,
        "a.b/c.tar.gz a.b/c.tar c.tar.gz a.b c.tar 1 1\n\
         .hidden .hidden .hidden . .hidden 2 1\n\
         /top /top top / top 3 1\n\
         dir/sub/ dir/sub/ sub dir sub 4 1\n"
    );
}

#[test]
fn with_no_placeholder_the_item_is_appended() {
    let desk = Desk::new();
    assert_eq!(desk.shell("$F run -- echo -n x ::: '{}' 'b c'").out, "x {}x b c");
    assert_eq!(desk.shell("$F run --shell -- 'printf [%s]' ::: 'b c'").out, "[b c]");
    assert_eq!(desk.shell("$F run --shell -- 'echo \"<$1>\"' ::: 'b c'").out, "<b c>\n");
}

#[test]
fn however_a_list_is_saved_it_has_the_same_items() {
    let desk = Desk::new();
    let utf16: Vec<u8> = "\u{feff}a é\r\nb\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for list in ["a é\nb".as_bytes(), "\u{feff}a é\r\n\r\n  \nb\r\n\n".as_bytes(), &utf16] {
        desk.write("list", list);
        assert_eq!(desk.shell("$F run -- printf '[%s]' < list").out, "[a é][b]");
    }
    assert_eq!(desk.shell("$F run -- false < /dev/null").code, Some(0));
}

#[test]
fn names_with_newlines_or_that_are_not_utf8_pass_through() {
    let desk = Desk::new();
    desk.write("list", b"\xff\xfename\0two\nlines\r\0");
    desk.shell("$F run -0 -- printf '[%s]' < list > out");
    assert_eq!(std::fs::read(desk.path("out")).unwrap(), b"[\xff\xfename][two\nlines\r]");
    let mistaken = desk.shell("printf 'a\\0b\\0' | $F run -- echo");
    assert_eq!(mistaken.code, Some(2));
    assert_has(&mistaken.err, &["give -0"]);
}

#[test]
fn lines_that_end_in_carriage_returns_are_not_taken_for_one_item() {
    let ran = Desk::new().shell(r"printf 'a\rb\r' | $F run -- echo");
    assert_eq!((ran.code, ran.out.as_str()), (Some(2), ""));
    assert_has(&ran.err, &["line 1 holds a carriage return"]);
}

#[test]
fn an_item_past_the_limit_is_refused() {
    let ran = Desk::new().shell("yes | tr -d '\\n' | $F run -- echo");
    assert_eq!(ran.code, Some(2));
    assert_has(&ran.err, &["limit of 128 KiB"]);
}

#[test]
fn items_start_as_they_arrive() {
    let desk = Desk::new();
    let mut run = desk
        .command("$F run -- echo")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let (mut items, mut lines) =
        (run.stdin.take().unwrap(), BufReader::new(run.stdout.take().unwrap()).lines());
    for item in ["1", "second"] {
        writeln!(items, "{item}").unwrap();
        assert_eq!(lines.next().unwrap().unwrap(), item);
    }
    drop(items);
    assert!(run.wait().unwrap().success());
}

#[test]
fn in_a_shell_script_an_item_is_only_ever_data() {
    let desk = Desk::new();
    let item = r#"$(touch ran) `touch ran`; touch ran '"; touch ran #' * \ a  b"#;
    desk.write("list", item);
    for script in [
        "printf %s {}",
        "show() { printf %s {}; }; set -- other; show",
        "printf %s '{}'",
        r#"printf %s "{}""#,
        r#"printf %s "$(printf %s {})""#,
        r#"printf %s "$(printf %s '{}')""#,
        r#"printf %s "`printf %s {}`""#,
        r#": \' "it's" ${#} # isn't {}
           (printf %s {})"#,
    ] {
        desk.write("script", script);
        assert_eq!(desk.shell(r#"$F run --shell -- "$(cat script)" < list"#).out, item, "{script}");
    }
    assert_eq!(desk.shell("$F run -- printf %s {} < list").out, item);
    assert!(!desk.path("ran").exists());
}

#[test]
fn a_script_that_has_no_safe_place_for_the_item_is_refused() {
    for script in ["echo start;", "true &&", "echo # later", "cat <<END\n{}\nEND"] {
        let desk = Desk::new();
        let ran = desk.shell(&format!("$F run --shell -- '{script}' ::: whoami"));
        assert_eq!((ran.code, ran.out.as_str()), (Some(2), ""), "{script}");
    }
}

#[test]
fn a_script_may_do_arithmetic_on_whole_numbers_only() {
    let ran = Desk::new()
        .shell("$F run --shell -- 'echo $(( ({} + 1) * {#} )) {}' ::: 4 'a[$(echo ran)]' 9");
    assert_eq!((ran.code, ran.out.as_str()), (Some(1), "5 4\n30 9\n"));
    assert_has(&ran.err, &["not a whole number"]);
}

#[test]
fn pasting_items_into_ones_own_shell_gets_a_warning() {
    let desk = Desk::new();
    assert_has(
        &desk.shell("$F run -- env sh -ec 'echo {}' ::: a").err,
        &["warning: sh -c will run any code"],
    );
    assert_has(&desk.shell("$F run -- echo {} '|' wc ::: a").err, &["add --shell"]);
    assert!(!desk.shell("$F run -- sh -c 'echo \"$0\"' {} ::: a").err.contains("warning"));
}

#[test]
fn a_dry_run_prints_the_commands_and_runs_and_records_nothing() {
    let desk = Desk::new();
    let ran = desk
        .shell(r#"$F run --dry-run -- touch {.}.out ::: a.txt "it's.txt" "$(printf 'e\033c')""#);
    assert_eq!(ran.out, "touch a.out\ntouch 'it'\\''s.out'\ntouch $'e\\x1bc.out'\n");
    assert_eq!(desk.0.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_command_that_cannot_run_gets_one_clear_message() {
    let desk = Desk::new();
    desk.write("my-tool", "");
    for (command, hint) in [
        ("no-such-program", "was not found"),
        ("'echo {}'", "--shell"),
        ("./my-tool", "chmod +x"),
        ("my-tool", "./my-tool"),
    ] {
        let ran = desk.shell(&format!("$F run -- {command} ::: a b c"));
        assert_eq!((ran.code, ran.err.lines().count()), (Some(2), 1), "{}", ran.err);
        assert_has(&ran.err, &[hint]);
    }
}

#[test]
fn an_item_is_one_word_after_a_case_and_in_backticks() {
    let desk = Desk::new();
    for script in [
        r#"printf %s "$(case x in x) printf [%s] {};; esac)""#,
        r#"printf %s "$(case x in x) printf [%s] "{}";; esac)""#,
        r#": "$(case x in x) :;; esac)"; printf [%s] {}"#,
        r#"printf %s "`printf [%s] \"{}\"`""#,
        r#"x=`printf [%s] "{}"`; printf %s "$x""#,
        r#"printf [%s] "${unset:-"{}"}""#,
    ] {
        desk.write("script", script);
        assert_eq!(
            desk.shell(r#"$F run --shell -- "$(cat script)" ::: 'a  *'"#).out,
            "[a  *]",
            "{script}"
        );
    }
    desk.write("script", r#"echo "$(case x in x) echo '{}';; esac)""#);
    let refused = desk.shell(r#"$F run --shell -- "$(cat script)" ::: a"#);
    assert_eq!((refused.code, refused.out.as_str()), (Some(2), ""));
    assert_has(&refused.err, &[r#"Write "$1""#]);
}
