//! Flags of xargs and GNU parallel that `fanview run` does not have, each with what to use instead.

use clap::error::{ContextKind, ContextValue, ErrorKind};

const INSTEAD: &[(&str, &str)] = &[
    ("-P --max-procs", "Write -j N"),
    ("-i --replace -J", "Write -I TEXT, or just use {}"),
    ("-N --max-replace-args -L -l --max-lines", "Write -n N"),
    (
        "-X -m --xargs -s --max-chars -x --exit --show-limits",
        "Choose the size of a batch with -n N",
    ),
    ("-d --delimiter", "Turn the delimiter into NUL with tr, and give -0"),
    (
        "-E -e --eof --skip-first-line --filter --shuf --trim",
        "Prepare the list first, with a tool such as sed, grep or shuf",
    ),
    (
        "--csv",
        "Write --colsep , if no field holds a comma or a quote. Otherwise convert the file to tabs first",
    ),
    ("--link --xapply", "Pair the lists with :::+ or ::::+"),
    ("--arg-sep --arg-file-sep", "Put the list in a file, and give -a FILE"),
    ("-r --no-run-if-empty", "Leave it out: an empty list runs nothing"),
    ("-q --quote", "Leave it out: no shell is involved unless you give --shell"),
    (
        "--group --will-cite --no-notice --nn --gnu --silent --fg --compress --noswap",
        "Leave it out",
    ),
    (
        "--bar --eta --progress --total-jobs --total --latest-line --ll --tmux --tmuxpane --tmux-pane --color --colour --color-failed",
        "Leave it out: the dashboard shows progress and output",
    ),
    (
        "-t -v --verbose -p --interactive --dryrun --dr --shellquote --shell-quote",
        "See the commands with --dry-run",
    ),
    ("-u --ungroup --no-keep-order --no-k", "Write --line-buffer"),
    ("--tagstring --tag-string --ctag --ctagstring --ctag-string", "Write --tag"),
    ("--files --output-as-files --result --res", "Write --results DIR"),
    ("--halt --halt-on-error", "Write --fail-fast"),
    (
        "--joblog --jl",
        "Every run is recorded. Name the file with --record FILE, and read it with `fanview report`",
    ),
    ("--resume-failed --retry-failed", "Write --resume, with the same command and items"),
    ("--termseq --term-seq", "Set the time between SIGTERM and SIGKILL with --grace"),
    ("--delay", "Space the starts with --rate, as in --rate 5/s"),
    (
        "--load --memfree --memsuspend --limit",
        "Write -j auto, which keeps within the cores and the free memory",
    ),
    (
        "--process-slot-var --slotreplace --seqreplace",
        "Write {%} for the slot and {#} for the item's number",
    ),
    (
        "--plus --rpl --parens --er --extensionreplace --bnr --basenamereplace --dnr --dirnamereplace --bner --basenameextensionreplace",
        "With --shell, the shell can edit the item, as in \"${1%.txt}\"",
    ),
    ("--workdir --work-dir --wd", "Change folder first, or write --shell -- 'cd DIR && …'"),
    ("--nice", "Put nice before the command"),
    ("--env --record-env --session", "Jobs get fanview's environment, so export what they need"),
    ("--tmpdir --tempdir", "Output waits under $XDG_STATE_HOME, or with --no-record under $TMPDIR"),
    ("-o --open-tty --tty", "Jobs have no terminal. Run interactive commands in a shell loop"),
    (
        "--pipe --spreadstdin --pipepart --pipe-part --block --block-size --recstart --recend --regexp --round-robin --round --cat --fifo --tee --shard --bin --group-by",
        "Cut the input into files with split, and give those as the items",
    ),
    (
        "-S --sshlogin --sshloginfile --slf --ssh --sshdelay --onall --nonall --transfer --transferfile --return --cleanup --trc --basefile --bf --controlmaster -M --filter-hosts --hostgroups",
        "Jobs run on this machine. Put ssh in the command, with the hosts as a list",
    ),
    (
        "--semaphore --bg --wait --id --semaphorename --semaphoretimeout",
        "Write the commands one to a line, and pipe them to `fanview run`",
    ),
];

/// The message for a flag that `run` does not know. Returns `None` if there is no advice for the flag and
/// clap can suggest a similar spelling, since clap's own message is then better.
pub(in crate::cli) fn explain(error: &clap::Error) -> Option<String> {
    let is_run = std::env::args_os().nth(1).is_some_and(|word| word == "run");
    let ContextValue::String(flag) = error.get(ContextKind::InvalidArg)? else { return None };
    if !is_run || error.kind() != ErrorKind::UnknownArgument {
        return None;
    }
    let known = INSTEAD.iter().find(|(flags, _)| flags.split(' ').any(|known| known == flag));
    let general = "`fanview run --help` lists what it has. If the flag is the command's own, put it after the command";
    let advice = known.map(|(_, advice)| *advice);
    let advice =
        advice.or_else(|| error.get(ContextKind::SuggestedArg).is_none().then_some(general))?;
    Some(format!("`fanview run` has no {flag}. {advice}"))
}
