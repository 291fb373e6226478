//! Several lists, columns and batches, and what is refused.

use crate::Desk;
use crate::support::assert_has;

fn out(line: &str) -> String {
    let ran = Desk::new().shell(line);
    assert_eq!(ran.code, Some(0), "{line}: {}", ran.err);
    ran.out
}

#[test]
fn lists_combine_pair_up_and_split_into_columns() {
    assert_eq!(out("$F run -- echo {2}{1} ::: a b ::: 1 2"), "1a\n2a\n1b\n2b\n");
    assert_eq!(out("$F run -- echo ::: a b :::+ 1 2"), "a 1\nb 2\n");
    assert_eq!(out("$F run -n 2 -- echo ::: a b c"), "a b\nc\n");
    assert_eq!(out("$F run -I @ -- echo {} @ {2} ::: a"), "{} a {2}\n");
    assert_eq!(out("$F run -- echo {.} {/.} ::: conf.d/"), "conf.d/ conf.d\n");
    assert_eq!(out("printf 'echo a\\nexit 0\\n' | $F run"), "a\n");
}

#[test]
fn a_table_as_a_spreadsheet_saves_it_has_the_same_items() {
    let table = r"printf '\357\273\277id,file\r\n\r\n1, a/b.txt\r\n,\r\n'";
    assert_eq!(
        out(&format!("{table} | $F run --colsep , --header : -- echo {{file/.}}{{id}}")),
        "b1\n"
    );
}

#[test]
fn a_blank_line_in_a_linked_list_does_not_shift_the_pairs_after_it() {
    let lists = r"printf 'a\nb\nc\n\n' > f; printf '1\n\n3\n' > g";
    assert_eq!(out(&format!("{lists}; $F run -- printf [%s] :::: f ::::+ g")), "[a][1][b][][c][3]");
    assert_has(&Desk::new().shell("$F run -- echo ::: a b :::+ 1").err, &["differ in length"]);
}

#[test]
fn braces_that_belong_to_another_language_stay_text() {
    for text in
        ["a{3}", "[0-9]{1}", "x{2,3}", "${1}", "{print}", "{0}", "{%s}", "{%.2f}", "{/a,/b}"]
    {
        assert_eq!(out(&format!("$F run -- echo '{text}' ::: item")), format!("{text} item\n"));
    }
}

#[test]
fn what_would_do_the_wrong_thing_is_refused_with_what_to_write() {
    for (arguments, advice) in [
        ("-- echo {2} ::: a", "--colsep"),
        ("-- echo x{2/.} ::: a", "--colsep"),
        ("-- echo {1}-{3} ::: a ::: b", "only 2 values"),
        ("--shell -- 'echo {2};' ::: a", "--colsep"),
        ("-- echo '{= s/a/b/ =}' ::: a", "--shell"),
        ("-- echo {+/} ::: a", "Write {//}"),
        ("-- echo {%.txt} ::: a", "${1%.txt}"),
        ("--header : -- echo {Name} ::: name a", "The header has `name`"),
        ("--colsep , -- echo ::: '\"a,b\",c'", "would split a quoted field"),
        (r#"--shell -- 'trap "rm {}" EXIT' ::: a"#, "`trap` would run the item"),
        ("-- echo :::+ a", "there is none"),
        ("-- echo :::: missing", "missing: No such file"),
        ("--colsep '|' -- echo ::: a", r"'\|'"),
        ("--results out.csv -- echo ::: a", "give a folder"),
        ("-P4 -- echo ::: a", "Write -j N"),
        ("--halt now,fail=1 echo ::: a", "--fail-fast"),
        ("--joblog=x echo ::: a", "--record"),
        ("--sqlmaster x echo ::: a", "--help"),
    ] {
        let ran = Desk::new().shell(&format!("$F run {arguments}"));
        assert_eq!((ran.code, ran.out.as_str()), (Some(2), ""), "{arguments}");
        assert_has(&ran.err, &[advice]);
    }
    let unsplit = Desk::new().shell("$F run --colsep , -- echo {2} ::: 'a;b'");
    assert_has(&unsplit.err, &["the first item has 1. Check --colsep"]);
}

#[test]
fn a_share_of_the_cores_sets_the_limit() {
    let (desk, cores) = (Desk::new(), std::thread::available_parallelism().unwrap().get());
    for (index, (jobs, limit)) in
        [("200%", 2 * cores), ("+1", cores + 1), ("1%", 1)].iter().enumerate()
    {
        desk.shell(&format!("$F run -j {jobs} --record {index} -- true ::: a"));
        assert_eq!(desk.report(&index.to_string())["fan_outs"][0]["limit"], *limit);
    }
}

#[test]
fn every_value_stays_data_in_a_script() {
    for (script, printed) in [
        ("printf [%s] {}", "[*][touch ran][$(touch ran).x]"),
        (
            r#"printf [%s] "{2}" {3.} "$@""#,
            "[touch ran][$(touch ran)][*][touch ran][$(touch ran).x]",
        ),
        (r#"all={}; printf [%s] "$all""#, "[* touch ran $(touch ran).x]"),
        ("printf [%s] '\\''{}'\\''", "[* touch ran $(touch ran).x]"),
    ] {
        let line =
            format!("$F run --shell -- '{script}' ::: '*' ::: 'touch ran' ::: '$(touch ran).x'");
        assert_eq!(out(&format!("touch file; {line}; [ ! -e ran ]")), printed);
    }
    assert_eq!(out(r#"$F run --shell -- "trap 'echo \"\$1\"' EXIT" ::: 'a  *'"#), "a  *\n");
    assert_eq!(out(r#"$F run --shell -- "trap 'echo {}' EXIT" ::: 'a  *'"#), "a  *\n");
    assert_eq!(out("$F run --shell -- 'x={}' ::: a ::: echo ::: ran"), "");
    assert_eq!(out("$F run ::: 'printf [%s]' ::: '*;'"), "[*;]");
}
