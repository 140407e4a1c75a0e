//! What is due comes from the home, on an injected clock and in `steward serve`.

use steward_engine::{Consent, RunStatus};

use crate::support::*;

/// One heartbeat at that time.
fn beat(steward: &Steward, time: &str) -> Vec<RunStatus> {
    let engine = steward.engine_at(time.parse().unwrap());
    runtime().block_on(async {
        let runs = engine
            .start_due_runs()
            .await
            .unwrap()
            .into_iter()
            .map(|run| async { run.finished().await.unwrap().status });
        futures::future::join_all(runs).await
    })
}

fn created_at(time: &str, config: &str) -> Steward {
    let steward = Steward::new();
    steward.write("steward.toml", config);
    steward.engine_at(time.parse().unwrap()).apply(&steward.path("steward.toml"), Consent::default()).unwrap();
    steward
}

#[test]
fn a_drain_runs_at_once_then_on_schedule_and_once_after_a_long_sleep() {
    let steward = created_at("2026-03-01 10:20", &drain(FOLDER));
    for (time, runs) in [
        ("2026-03-01 10:20:01", 1),
        ("2026-03-01 10:59:59", 0),
        ("2026-03-01 11:00:00", 1),
        ("2026-03-01 11:00:02", 0),
        ("2026-03-06 08:30:00", 1),
        ("2026-03-06 08:30:02", 0),
        // The clock is put back.
        ("2026-03-02 09:10:00", 1),
        ("2026-03-02 09:10:02", 0),
        ("2026-03-02 10:00:00", 1),
    ] {
        assert_eq!(beat(&steward, time).len(), runs, "at {time}");
    }
    assert!(steward.runs().iter().all(|run| run["trigger"] == "schedule"));
}

#[test]
fn a_failed_run_is_retried_with_growing_waits() {
    let steward = created_at("2026-03-01 10:00", &format!("{}schedule = \"daily\"", drain(FOLDER)));
    std::fs::rename(steward.path("archive"), steward.path("away")).unwrap();
    let failed: Vec<_> =
        (0..10).filter(|minute| beat(&steward, &format!("2026-03-01 10:0{minute}")) == [RunStatus::Failed]).collect();
    assert_eq!(failed, [0, 1, 3, 7]);

    std::fs::rename(steward.path("away"), steward.path("archive")).unwrap();
    assert_eq!(beat(&steward, "2026-03-01 10:15"), [RunStatus::Succeeded]);
    assert_eq!(steward.json(&["drain", "show", "logs"])["nextRunAt"], "2026-03-02T00:00:00.000Z");
}

#[test]
fn a_disabled_drain_waits_and_catches_up_when_it_is_enabled() {
    let steward = created_at("2026-03-01 10:00", &format!("{}enabled = false", drain(FOLDER)));
    assert_eq!(beat(&steward, "2026-03-01 12:00"), []);
    steward.engine_at("2026-03-01 12:10".parse().unwrap()).set_drain_enabled("logs", true).unwrap();
    assert_eq!(beat(&steward, "2026-03-01 12:10:02"), [RunStatus::Succeeded]);
}

#[test]
fn stopping_the_service_interrupts_its_run_which_stays_due() {
    let receiver = receiver::Receiver::start();
    let steward = receiver.steward("");
    steward.import(logs(1500)).ok();
    receiver.after(1, || receiver::Answer::Hang);
    let mut service = service::Service::launch(&steward).process;
    eventually("the second chunk is under way", || receiver.requests().len() == 2);
    assert_eq!(service.signal("TERM"), Some(0));
    assert_has(&steward.runs()[0]["error"], "was stopped");

    receiver.script(|_| receiver::Answer::Accept);
    let _service = service::Service::launch(&steward).process;
    eventually("the rest arrives", || receiver.ids().len() == 1500);
}
