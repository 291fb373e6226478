//! What code inside a branch can report.

use std::fmt;

use fanview::{branch, fan_out};

use crate::support::{Diamond, completed, ms, nap, parallel, recorded, sleep};

#[tokio::test(start_paused = true)]
async fn reports_land_in_the_lane_that_made_them() {
    let run = fan_out([2, 1]).run(|n| async move {
        branch::set_label(format_args!("job {n}"));
        sleep(n).await;
        branch::log("line");
        branch::write("half a ");
        branch::count("tokens", n);
        branch::count("broken", f64::NAN);
        branch::retry("again");
        branch::retry_partial_after("429", ms(7));
        nap(7).await
    });
    let (_, log) = recorded(run).await;

    assert_eq!(
        log.story("#0")[1..],
        [
            "0 label job 2",
            "2 say line\n",
            "2 say half a ",
            "2 count tokens 2",
            "2 retry in 0: again",
            "2 redo in 7: 429",
            "9 ok"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn outside_a_branch_only_output_is_sent() {
    let ((), log) = recorded(async {
        branch::set_label("nobody");
        branch::count("tokens", 1);
        branch::retry_partial("nothing");
        branch::log("hello");
    })
    .await;

    assert_eq!((log.outline(), log.events.len()), (vec!["0 say hello\n".into()], 1));
}

#[tokio::test(start_paused = true)]
async fn nothing_is_formatted_with_nobody_watching() {
    struct Untouchable;
    impl fmt::Display for Untouchable {
        fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
            panic!("formatted")
        }
    }
    let reporting = |n| async move {
        branch::set_label(Untouchable);
        branch::log(Untouchable);
        branch::retry(Untouchable);
        anyhow::ensure!(branch::current().is_none());
        Ok(n)
    };
    assert_eq!(fan_out([1]).run(reporting).await.unwrap(), [1]);

    let mut graph = Diamond::new();
    let work = graph.last_node("work", reporting);
    graph.task.label_branches(work, |_| Untouchable);
    assert_eq!(completed(graph.fan_out(work, parallel).run([1]).await), [1]);
}

#[tokio::test(start_paused = true)]
async fn formatting_a_report_may_itself_report() {
    struct Chatty;
    impl fmt::Display for Chatty {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            branch::write("inner");
            f.write_str("outer")
        }
    }
    let run = fan_out([0]).run(|n| {
        branch::set_label(Chatty);
        nap(n)
    });

    assert_eq!(recorded(run).await.1.story("#0")[1..3], ["0 say inner", "0 label outer"]);
}

#[tokio::test(start_paused = true)]
async fn a_handle_carries_the_lane_to_other_tasks_and_threads() {
    let run = fan_out(["outer"]).label(|name| *name).run(|_| async {
        let lane = branch::current().unwrap();
        tokio::spawn(lane.scope(fan_out([3]).run(nap))).await??;
        tokio::task::spawn_blocking(move || lane.sync_scope(|| branch::write("thread"))).await?;
        branch::blocking(|| branch::write("pool")).await;
        anyhow::Ok(())
    });
    let (_, log) = recorded(run).await;

    assert_eq!(log.branch("#0").parent.as_ref(), Some(&log.branch("outer").id));
    assert_eq!(log.story("outer"), ["0 start", "3 say thread", "3 say pool", "3 ok"]);
}

#[tokio::test(start_paused = true)]
async fn a_finished_branch_gets_no_more_events_and_its_output_is_kept() {
    let ((), log) = recorded(async {
        let lanes = fan_out([()]).run(|()| async { branch::current().ok_or("unwatched") }).await;
        let lane = &lanes.unwrap()[0];
        lane.count("tokens", 1);
        lane.write("late");
    })
    .await;

    assert_eq!(log.story("#0"), ["0 start", "0 ok"]);
    assert_eq!(log.outline().last().unwrap(), "0 say late");
}

#[tokio::test(start_paused = true)]
async fn a_wait_for_something_shared_is_reported_and_uses_up_no_timeout() {
    let permit = tokio::sync::Semaphore::new(1);
    let call = async |millis| {
        let _permit = branch::waiting(permit.acquire()).await?;
        sleep(millis).await;
        anyhow::Ok(())
    };
    let (results, log) =
        recorded(fan_out([20, 20, 40]).timeout(ms(30)).keep_going().run(call)).await;

    assert_eq!(results.unwrap().iter().map(Result::is_ok).collect::<Vec<_>>(), [true, true, false]);
    assert_eq!(log.story("#0"), ["0 start", "20 ok"]);
    assert_eq!(
        log.story("#2"),
        ["0 start", "0 contend", "40 resume", "70 failed: timed out after 30ms"]
    );

    let nested = fan_out([()]).timeout(ms(30)).run(|()| fan_out([20, 20]).run(call));
    assert!(nested.await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn an_error_names_its_branch_by_its_label_with_nobody_watching() {
    let pages = || fan_out(["a", "b"]).name("fetch").label(|page| format!("page {page}"));
    let work = async |page| if page == "b" { anyhow::bail!("gone") } else { Ok(()) };
    let errors =
        [pages().run(work).await.unwrap_err(), pages().spawned().run(work).await.unwrap_err()];
    assert_eq!(
        errors.map(|error| error.to_string()),
        ["branch `page b` of `fetch` failed: gone"; 2]
    );
}

#[tokio::test(start_paused = true)]
async fn a_node_may_be_an_async_closure_with_an_anyhow_error() {
    let mut task = fanview::Task::<String, u32>::new();
    let parse = task.register_node_async(async |text: String| {
        tokio::task::yield_now().await;
        anyhow::Context::context(text.parse::<u32>(), "no count")
    });
    task.label_node(parse, "parse");
    task.starts_with(parse);
    task.register_transition(parse, task.transitions_to_finish()).unwrap();
    assert_eq!(completed(task.run("7").await), 7);
    assert_eq!(task.run("x").await.unwrap_err().to_string(), "`parse` failed: no count");
}
