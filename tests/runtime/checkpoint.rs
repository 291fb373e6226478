//! Paying once for each item, over several runs.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use fanview::{Checkpoint, CheckpointError, Retry, fan_out, fan_out_stream};
use futures::StreamExt;

use crate::servers::{Server, World};
use crate::support::{nap, recorded};

/// Gives the results, and the items that were paid for. Each result tells which call of which `run` made it.
async fn evaluate(path: &Path, run: &str, items: &[&str]) -> (Vec<Option<String>>, Vec<String>) {
    let paid = RefCell::new(Vec::new());
    let results =
        fan_out(items).checkpoint(Checkpoint::open(path).unwrap()).keep_going().run(async |item| {
            paid.borrow_mut().push(item.to_string());
            anyhow::ensure!(*item != run, "it fails in the run of its name");
            Ok(format!("{run}{}", paid.borrow().len()))
        });
    (results.await.unwrap().into_iter().map(Result::ok).collect(), paid.take())
}

fn some(results: &[&str]) -> Vec<Option<String>> {
    results.iter().map(|result| Some(result.to_string()).filter(|it| !it.is_empty())).collect()
}

fn error_of(path: &Path) -> String {
    let error = Checkpoint::<String>::open(path).unwrap_err().to_string();
    error.replace(&path.display().to_string(), "FILE")
}

#[tokio::test]
async fn a_rerun_skips_what_succeeded_and_returns_the_same_results() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("saved");
    assert_eq!(evaluate(&path, "x", &["a", "x", "a", "b"]).await.0, some(&["x1", "", "x3", "x4"]));
    let (results, paid) = evaluate(&path, "y", &["b", "new", "a", "a", "x", "a"]).await;
    assert_eq!(results, some(&["x4", "y1", "x1", "x3", "y2", "y3"]));
    assert_eq!(paid, ["new", "x", "a"]);
    let mode = std::os::unix::fs::PermissionsExt::mode(&path.metadata().unwrap().permissions());
    assert_eq!(mode & 0o777, 0o600);
}

#[tokio::test(start_paused = true)]
async fn saved_items_get_no_lane_and_no_call_in_any_form() {
    let folder = tempfile::tempdir().unwrap();
    let open = || Checkpoint::open(folder.path().join("saved")).unwrap();
    fan_out([20, 40]).checkpoint(open()).spawned().run(nap).await.unwrap();
    let reordered =
        fan_out([10, 20, 30]).limit(1).checkpoint(open()).longest_first(|&it| it).run(nap);
    let (results, log) = recorded(reordered).await;
    assert_eq!((results.unwrap(), log.labels()), (vec![10, 20, 30], vec!["#2", "#0"]));

    let items = futures::stream::iter([5, 6, 10, 7, 40, 20, 8]);
    let streamed =
        fan_out_stream(items).limit(1).read_ahead(2).checkpoint(open()).stream_in_order(nap);
    let (results, log) =
        recorded(streamed.map(|(_, result)| result.unwrap()).collect::<Vec<_>>()).await;
    assert_eq!(
        (results, log.labels()),
        (vec![5, 6, 10, 7, 40, 20, 8], vec!["#0", "#1", "#3", "#6"])
    );
}

#[tokio::test]
async fn items_are_the_same_whatever_order_a_map_has_and_differ_in_every_digit() {
    let folder = tempfile::tempdir().unwrap();
    let open = || Checkpoint::<u128>::open(folder.path().join("saved")).unwrap();
    let item = |id: u128| (id, (0..20).map(|key| (key, "é\n")).collect::<HashMap<_, _>>());
    fan_out([item(u128::MAX)]).checkpoint(open()).run(async |it| anyhow::Ok(it.0)).await.unwrap();
    let again = fan_out([item(u128::MAX - 1), item(u128::MAX)])
        .checkpoint(open())
        .run(async |_| anyhow::Ok(0));
    assert_eq!(again.await.unwrap(), [0, u128::MAX]);
}

#[tokio::test]
async fn a_file_cut_at_any_byte_keeps_its_whole_lines_and_goes_on() {
    let folder = tempfile::tempdir().unwrap();
    let (path, items) = (folder.path().join("saved"), ["a", "é\u{1}\"", "a"]);
    evaluate(&path, "x", &items).await;
    let whole = std::fs::read(&path).unwrap();
    for length in 0..=whole.len() {
        std::fs::write(&path, &whole[..length]).unwrap();
        let kept = String::from_utf8_lossy(&whole[..length]).matches('}').count().saturating_sub(1);
        let (results, paid) = evaluate(&path, "y", &items).await;
        assert_eq!(paid.len(), 3 - kept, "{length}");
        assert_eq!(evaluate(&path, "z", &items).await, (results, Vec::new()), "{length}");
    }
}

#[test]
fn a_line_that_is_cut_inside_a_number_is_only_cut_off() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for end in ["-", "-1.", "1e", "1e-", "1,"] {
        std::fs::write(
            &file,
            format!("{{\"fanview_checkpoint\":1}}\n{{\"item\":1,\"result\":[{end}"),
        )
        .unwrap();
        assert!(Checkpoint::<Vec<f64>>::open(&file).unwrap().is_empty(), "{end}");
    }
}

#[tokio::test]
async fn a_file_as_an_editor_saves_it_gives_the_same_results() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let text =
        "\u{feff}{\"fanview_checkpoint\":1}\r\n\r\n{ \"result\": \"old\", \"item\": \"\\u00e9\" }";
    std::fs::write(&file, text).unwrap();
    for run in ["x", "y"] {
        assert_eq!(evaluate(file.path(), run, &["é", "b"]).await.0, some(&["old", "x1"]));
    }
}

#[tokio::test]
async fn the_first_version_of_the_format_opens() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, include_str!("../fixtures/checkpoint-1.jsonl")).unwrap();
    assert_eq!(
        evaluate(file.path(), "x", &["a", "a", "b"]).await,
        (some(&["one", "two", "three"]), Vec::new())
    );
}

#[test]
fn an_unreadable_one_is_a_clear_error_and_stays_as_it_was() {
    let (file, header) = (tempfile::NamedTempFile::new().unwrap(), "{\"fanview_checkpoint\":1}\n");
    for (text, why) in [
        ("my notes".into(), "line 1 of the checkpoint FILE: it is not the header of a checkpoint"),
        (
            "{\"item\":1,\"result\":\"a\"}\n".into(),
            "line 1 of the checkpoint FILE: it is not the header",
        ),
        ("{\"fanview_checkpoint\":2}\n".into(), "a later release of fanview wrote it"),
        (
            format!("{header}{{\"item\":1,\"result\":7}}"),
            "line 2 of the checkpoint FILE: invalid type: integer `7`, expected a string",
        ),
        (
            format!("{header}{{\"item\":1,\"res\n{{\"item\":2,\"result\":\"a\"}}\n"),
            "line 2 of the checkpoint FILE: EOF",
        ),
    ] {
        std::fs::write(&file, &text).unwrap();
        let error = error_of(file.path());
        assert!(error.contains(why), "{error}");
        assert_eq!(std::fs::read_to_string(&file).unwrap(), text);
    }
    assert!(
        error_of(&file.path().join("inside"))
            .starts_with("cannot open the checkpoint FILE: Not a directory")
    );
}

#[test]
fn a_second_writer_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let _first = Checkpoint::<String>::open(&file).unwrap();
    assert!(matches!(Checkpoint::<String>::open(&file), Err(CheckpointError::InUse { .. })));
    assert_eq!(error_of(file.path()), "the checkpoint FILE is in use by another run");
}

#[tokio::test]
async fn a_result_that_cannot_be_saved_is_returned_and_no_more_are_paid_for() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let run =
        fan_out([1.0, 0.0, 2.0]).limit(1).checkpoint(Checkpoint::open(&file).unwrap()).keep_going();
    let Ok(results) = run.run(async |number: f64| anyhow::Ok(0.0 / number)).await;
    assert!(results[1].as_ref().unwrap().is_nan());
    assert!(
        results[2]
            .as_ref()
            .unwrap_err()
            .to_string()
            .contains("a result does not read back from JSON")
    );
    assert_eq!(Checkpoint::<f64>::open(&file).unwrap().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_automatic_limit_starts_where_the_last_run_left_it() {
    let (file, world) =
        (tempfile::NamedTempFile::new().unwrap(), World::new(Server::Refusing(9), 1, 0));
    let first_limit = async |items| {
        let run = fan_out(0..items).auto_limit(64).retry(Retry::exponential(2));
        let run =
            run.checkpoint(Checkpoint::open(&file).unwrap()).run(|item| world.call(item, 1.0, 1));
        recorded(run).await.1.limits()[0].1.at_once
    };
    assert_eq!([first_limit(100).await, first_limit(200).await], [Some(4), Some(9)]);
}

/// The run that the next test kills. It notes each call before making it.
#[tokio::test]
#[ignore = "another test runs it, and kills it"]
async fn run_to_be_killed() {
    let Some(folder) = std::env::var_os("CHECKPOINT_IN") else { return };
    let open = || {
        std::fs::File::options().append(true).create(true).open(Path::new(&folder).join("calls"))
    };
    let (calls, checkpoint) =
        (open().unwrap(), Checkpoint::open(Path::new(&folder).join("saved")).unwrap());
    let run = fan_out(0..3000_usize).limit(4).checkpoint(checkpoint).run(async |item| {
        (&calls).write_all(format!("{item}\n").as_bytes())?;
        tokio::task::yield_now().await;
        anyhow::Ok("é".repeat(item % 7 * 900))
    });
    assert!(
        run.await.unwrap().iter().enumerate().all(|(item, text)| text.len() == item % 7 * 1800)
    );
}

#[test]
fn kill_9_at_any_moment_repeats_only_the_calls_that_were_running() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let kills = std::env::var("KILLS").map_or(8, |kills| kills.parse().unwrap());
    let start = || {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--ignored", "run_to_be_killed"]).env("CHECKPOINT_IN", folder.path());
        command.stdout(Stdio::null()).spawn().unwrap()
    };
    let noted = || folder.path().join("calls").metadata().map_or(0, |file| file.len());
    for _ in 0..kills {
        let (mut run, enough) = (start(), noted() + random.u64(..10_000 / kills));
        while noted() < enough && run.try_wait().unwrap().is_none() {
            std::thread::yield_now();
        }
        run.kill().unwrap();
        assert_ne!(run.wait().unwrap().code(), Some(101));
    }
    assert!(start().wait().unwrap().success());
    let mut calls = BTreeMap::<_, u64>::new();
    let text = std::fs::read_to_string(folder.path().join("calls")).unwrap();
    text.lines().for_each(|item| *calls.entry(item).or_default() += 1);
    assert!(calls.len() == 3000 && calls.values().sum::<u64>() <= 3000 + 4 * kills);
}
