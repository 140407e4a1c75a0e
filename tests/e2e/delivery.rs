//! What holds for every run: nothing is lost to a kill, a failure or a second process.

use std::time::Duration;

use crate::support::{
    receiver::{Answer, Receiver, unavailable},
    *,
};

fn distinct(ids: Vec<String>) -> Vec<String> {
    let mut ids = sorted(ids);
    ids.dedup();
    ids
}

/// A home whose run gets two chunks through and then waits for a reply.
fn stuck_run() -> (Receiver, Steward, Process) {
    let receiver = Receiver::start();
    let steward = receiver.steward("");
    steward.import(logs(3500)).ok();
    receiver.after(2, || Answer::Hang);
    let run = steward.spawn(&["drain", "run", "logs"]);
    eventually("the third chunk is under way", || receiver.requests().len() == 3);
    receiver.script(|_| Answer::Accept);
    (receiver, steward, run)
}

/// Scenario 2.
#[test]
fn repeated_runs_finish_a_backlog_in_flat_memory_without_resending() {
    let (studio, receiver) = (Studio::new(), Receiver::start());
    studio.sql("SELECT add_workspace('ws_' || n, 'org_1') FROM generate_series(2, 20) n; SELECT add_logs(200000)");
    let steward = receiver.steward(&studio.store());
    let peaks = [(); 7].map(|()| {
        receiver.after(30, unavailable);
        steward.command(&["drain", "run", "logs"]).peak_memory()
    });

    let ends: Vec<_> = steward.runs().iter().rev().map(|run| format!("{} {}", run["status"], run["rows"])).collect();
    assert_eq!(ends, [vec!["\"failed\" 30000"; 6], vec!["\"succeeded\" 20000"]].concat());
    assert_eq!(sorted(receiver.ids()), studio.ids());
    assert!(peaks.iter().all(|peak| (1..100).contains(peak)), "{peaks:?} MB");
}

#[test]
fn killing_the_process_at_any_moment_loses_nothing() {
    let studio = Studio::new();
    studio.sql("SELECT add_logs(20000)");
    let steward = Steward::with(&(studio.store() + &drain(FOLDER)));
    // Each run lives a little longer than the last, so the kills fall on every phase, start-up included.
    let mut kills = 0;
    loop {
        let mut run = steward.spawn(&["drain", "run", "logs"]);
        std::thread::sleep(Duration::from_millis(kills * kills / 4 + 2 * kills));
        if run.0.try_wait().unwrap().is_some_and(|status| status.success()) {
            break;
        }
        kills += 1;
    }

    let (ids, runs) = (steward.ids(), steward.runs());
    assert!(runs.iter().any(|run| run["status"] == "interrupted" && run["rows"] != 0), "no kill fell within a run");
    assert!(ids.len() as u64 <= 20000 + kills * 4000, "more was repeated than was under way");
    assert_eq!(distinct(ids), studio.ids());
    assert_eq!(runs.iter().map(|run| run["rows"].as_i64().unwrap()).sum::<i64>(), 20000);
    let hidden = files_under(&steward.path("archive"))
        .into_iter()
        .filter(|file| file.extension().is_none_or(|end| end != "ndjson"));
    assert_eq!(hidden.count(), 1, "only the marker is left beside the chunks");
    steward.call(&["audit", "verify"]).ok();
}

#[test]
fn one_run_at_a_time_and_a_dead_one_frees_the_drain() {
    let (receiver, steward, run) = stuck_run();
    steward.call(&["drain", "run", "logs"]).fails(1, &["already running"]);
    assert_eq!(steward.runs()[0]["status"], "running");

    drop(run);
    assert_eq!(steward.runs()[0]["status"], "interrupted");
    assert_eq!(steward.run("succeeded")["rows"], 1500);
    assert_eq!(receiver.ids(), ids(&logs(3500).lines().collect::<Vec<_>>()));
}

#[test]
fn ctrl_c_cancels_and_keeps_what_was_delivered() {
    let (receiver, steward, mut run) = stuck_run();
    assert_eq!(run.signal("INT"), Some(1));
    let cancelled = &steward.runs()[0];
    assert_eq!((&cancelled["status"], &cancelled["rows"]), (&json!("cancelled"), &json!(2000)));
    steward.run("succeeded");
    assert_eq!(receiver.ids().len(), 3500);
}

#[test]
fn a_run_stops_when_its_destination_is_changed_under_it() {
    let (_receiver, steward, mut run) = stuck_run();
    steward.apply(&drain(FOLDER), &["--yes"]).ok();
    assert_eq!(run.0.wait().unwrap().code(), Some(1));
    assert_has(&steward.runs()[0]["error"], "settings changed");
    assert_eq!(steward.run("succeeded")["rows"], 3500);
}

#[test]
fn chunks_hold_at_most_1000_rows_and_4_mib_and_a_larger_row_travels_alone() {
    let steward = Steward::with(&drain(FOLDER));
    let sized = |id: &str, bytes: usize| {
        log(id, "2026-01-01").replace('}', &format!(",\"executionData\":\"{}\"}}", "x".repeat(bytes)))
    };
    steward
        .import([logs(1001), sized("a", 3 << 20), sized("b", 2 << 20), sized("huge", 9 << 20), sized("c", 1)].concat())
        .ok();
    let run = steward.run("succeeded");

    let chunks = run["locators"]
        .as_array()
        .unwrap()
        .iter()
        .map(|locator| std::fs::read_to_string(locator.as_str().unwrap()).unwrap());
    let chunks: Vec<_> = chunks.collect();
    assert_eq!(chunks.iter().map(|chunk| chunk.lines().count()).collect::<Vec<_>>(), [1000, 2, 1, 1, 1]);
    let state = steward.state();
    let mut noted = state.prepare("SELECT sha256 FROM chunks ORDER BY sequence").unwrap();
    let noted: Vec<Vec<u8>> = noted.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect();
    assert_eq!(
        noted,
        chunks.iter().map(|chunk| <sha2::Sha256 as sha2::Digest>::digest(chunk).to_vec()).collect::<Vec<_>>()
    );
}

#[test]
fn a_terminal_gets_a_progress_bar() {
    let receiver = Receiver::start();
    let steward = receiver.steward("");
    steward.import(logs(1500)).ok();
    let mut answers = [Answer::Accept, Answer::Refuse(429, &[("retry-after", "2")], String::new())].into_iter();
    receiver.script(move |_| answers.next().unwrap_or(Answer::Accept));
    let screen = steward.in_terminal("drain run logs", "").ok().stdout;
    for part in ["logs [====", "Trying again in 2 s", "succeeded, 1,500 rows"] {
        assert_has(&screen, part);
    }
}

#[test]
fn the_demo_drains_sample_data_and_leaves_the_home_alone() {
    let steward = Steward::without_key();
    let demo = steward.json(&["demo"]);
    assert!(lines_under(&steward.path("home/sample/archive")).len() > 3000);
    assert_eq!(column(demo["runs"].as_array().unwrap(), "status"), ["succeeded"; 3]);
    assert_has(&demo["redacted"], "card <CREDIT_CARD> and write to <EMAIL_ADDRESS>");
    assert_eq!((steward.json(&["drain", "list"]), steward.json(&["audit", "list"])), (json!([]), json!([])));
    assert!(steward.json(&["demo"])["runs"][0]["rows"].as_i64().unwrap() <= 1);
}
