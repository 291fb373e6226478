//! The same one-liners under GNU parallel, whose stdout is the reference.

use crate::Desk;

const FILES: &str = r"printf 'a\nb c\nd.txt\n' > f; printf '1\n2\n3\n' > g
    printf 'name,url\none,x/1.html\n two , y/2.tar.gz\n' > csv; printf 'k\tv\n1\t2\n3\t\n' > tsv";

/// Options, then the command and its lists. Parallel quotes the command with `-q`, unless it is a script.
const ONE_LINERS: [(&str, &str); 42] = [
    ("", "echo ::: a b c"),
    ("", "echo {} {.} {/} {//} {/.} {#} ::: a.b/c.tar.gz /top x"),
    ("", "echo {.} ::: conf.d/ conf.d/x a.b"),
    ("", "printf [%s] ::: a 'b c' ::: 1 '*'"),
    ("", "printf [%s] x{}y ::: a 'b c' ::: 1 2"),
    ("", "echo {2} {1} {#} ::: a b ::: 1 2 3"),
    ("", "echo {3}{2}{1} ::: a b ::: 1 2 ::: x y"),
    ("", "echo {1.} {2/} {2//} {2/.} {-1} ::: a.c ::: d/e.f"),
    ("", "echo out{1}.txt ::: a b"),
    ("", "echo ::: a b c :::+ 1 2 3"),
    ("", "echo ::: a b c :::+ 1 2 ::: x y"),
    ("", "echo :::: f"),
    ("", "echo {2}-{1} :::: f g"),
    ("", "echo :::: f ::::+ g"),
    ("", "echo ::: x y ::::+ f g"),
    ("", "echo :::: - ::: 1 2 < f"),
    ("-a f", "echo"),
    ("-a f -a g", "printf [%s] {2} {1}"),
    ("-a g", "echo ::: x y"),
    ("--colsep ,", "printf [%s] {2} {1} < csv"),
    ("--colsep ,", "printf [%s] < csv"),
    ("--colsep ' +'", "printf [%s] {2} x{3} ::: 'a  b' 'c d e'"),
    (r"--colsep '\t'", "printf [%s] {1} {2} :::: tsv"),
    ("--colsep , --header :", "echo {name} {url/.} {url//} {2} < csv"),
    ("--header :", "echo {v} {k} < tsv"),
    ("--header :", "echo {size} {rate} ::: rate 1 2 ::: size s m"),
    ("-n 2", "printf [%s] ::: a b 'c d' e f"),
    ("-n2", "echo {#} x{2} {1} :::: f"),
    ("-n 3", "echo x {.} y ::: a.c b.c c.c d.c"),
    ("-n 2", "echo ::: a b c ::: 1 2"),
    ("-n0", "echo hello ::: a b"),
    ("-I @", "echo @ {} {.} ::: a.b"),
    ("-I{}", "echo {}{} ::: a"),
    ("-j 200%", "echo ::: a b c d e"),
    ("-j+0 -0", "echo < g"),
    ("--tag", "seq ::: 1 2 ::: 3"),
    ("--tag --colsep ,", "echo {1} < csv"),
    ("--line-buffer --tag", "seq ::: 3 2 1"),
    ("", "::: 'echo a | tr a b' 'echo c; echo d'"),
    ("--shell", "'echo {2} | tr 1-3 x-z; echo {1.}' :::: f ::::+ g"),
    ("--shell -n 2", "'for word in {}; do echo [$word]; done; echo' :::: f"),
    ("--results out", "echo ::: a/b 'c\\d' ::: 1; find out -type f | sort | xargs -d '\\n' tail"),
];

#[test]
#[ignore = "needs GNU parallel"]
fn one_liners_print_what_they_print_under_gnu_parallel() {
    for (options, rest) in ONE_LINERS {
        let is_script = options.contains("--shell") || rest.starts_with(":::");
        let theirs = options.replace("--shell", "") + if is_script { "" } else { " -q" };
        let [ours, theirs] =
            [format!("$F run -k {options} --"), format!("HOME=$PWD parallel -k {theirs}")]
                .map(|program| Desk::new().shell(&format!("{FILES}; {program} {rest}")));
        assert!(!theirs.out.is_empty(), "{options} {rest}: {}", theirs.err);
        assert_eq!((ours.code, ours.out), (Some(0), theirs.out), "{options} {rest}: {}", ours.err);
    }
}
