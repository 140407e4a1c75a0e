//! What retention does, the same on both stores.

use std::time::Duration;

use steward_engine::Time;

use crate::support::{
    world::{World, staying, total},
    *,
};

const WEEK: &str = "[retention]\nlogs = \"7 days\"\nsoft_deleted = \"7 days\"\ntasks = \"7 days\"\n";

fn reasons(report: &Value) -> Vec<String> {
    sorted(staying(report).iter().map(|stay| stay.rsplit(": ").next().unwrap().into()).collect())
}

#[test]
fn nothing_is_deleted_by_default_and_each_field_of_an_override_inherits_or_decides() {
    for world in World::both() {
        for workspace in ["ws_1", "ws_2", "ws_3"] {
            world.log(&format!("log_10_{workspace}"), workspace, 10, "completed");
            world.job(&format!("job_40_{workspace}"), workspace, 40);
            world.chat(&format!("chat_100_{workspace}"), workspace, 100, None, None);
        }
        world.deleted_workflow("workflow", "ws_1", 2000);
        world.set("");
        assert_eq!(world.steward.purge("succeeded")["rows"], 0);

        let default = "[retention]\nlogs = \"30 days\"\ntasks = \"90 days\"\n";
        let overrides = "[[override]]\nname = \"Short\"\nworkspaces = [\"ws_1\"]\nretention = { logs = \"7 days\" }\n\
                         [[override]]\nname = \"Long\"\nworkspaces = [\"ws_2\"]\nretention = { logs = \"forever\", tasks = \"1 year\" }\n";
        world.set(&format!("{default}{overrides}"));
        let shown = world.steward.json(&["retention", "show"])["workspaces"][0]["periods"].take();
        assert_eq!(shown["logs"], json!({ "period": "7 days", "policy": "Short" }));
        assert_eq!(
            (&shown["tasks"]["policy"], &shown["soft_deleted"]["period"]),
            (&json!("Organization"), &Value::Null)
        );
        let printed = world.steward.call(&["config"]).ok().stdout;
        assert_has(world.steward.apply(&printed, &[]).ok().stdout, "Nothing to change");

        world.steward.call(&["retention", "run"]).fails(2, &["would delete 5 rows", "--yes"]);
        world.steward.purge("succeeded");
        assert_eq!(world.left(), ["chat_100_ws_2", "job_40_ws_2", "log_10_ws_2", "log_10_ws_3", "workflow"]);

        world.apply(default, &[]).fails(2, &["Remove override \"Long\"", "At stake now: 2 rows"]);
        world.set(default);
        world.steward.in_terminal("retention run", "y\n").ok();
        assert_eq!(world.left(), ["log_10_ws_2", "log_10_ws_3", "workflow"]);
        let receipts = world.steward.json(&["retention", "receipts"]);
        assert_eq!([0, 1, 2].map(|index| receipts[index]["rows"].clone()), [2, 5, 0]);
        assert_has(world.steward.json(&["audit", "list"]), "Purge succeeded: 5 rows");
    }
}

#[test]
fn a_wrong_policy_names_its_line_and_changes_nothing() {
    for world in World::both() {
        let own =
            |name: &str, workspace: &str| format!("[[override]]\nname = \"{name}\"\nworkspaces = [\"{workspace}\"]\n");
        let first_line = if world.studio.is_some() { 3 } else { 0 };
        for (config, line, cause) in [
            ("[retention]\nlogs = 30".into(), 2, "not a period"),
            ("[retention]\nlogs = \"12 hours\"".into(), 2, "out of range"),
            ("[retention]\naudit = \"1 day\"".into(), 2, "Unknown key"),
            (own("A", "WS 1"), 3, "Did you mean the id ws_1?"),
            (own("A", "ws_1") + &own("B", "ws_1"), 6, "already"),
            (own("A", "ws_1") + &own("a", "ws_2"), 5, "Another policy"),
        ] {
            world.apply(&config, &["--yes"]).fails(2, &[&format!("line {}:", first_line + line), cause]);
        }
        assert_eq!(world.steward.json(&["retention", "show"])["overrides"], json!([]));
    }
}

/// Scenario 12, hazard 7.
#[test]
fn running_and_paused_work_stays_until_it_is_abandoned_and_is_then_exported_first() {
    for world in World::both() {
        for state in ["completed", "paused", "running"] {
            world.log(state, "ws_1", 20, state);
        }
        world.set(WEEK);
        assert_eq!(staying(&world.steward.purge("succeeded")), ["paused: paused", "running: running"]);

        for state in ["paused", "running", "forced"] {
            world.log(&format!("old {state}"), "ws_1", 40, state);
        }
        world.set(&format!("{WEEK}{}", drain(FOLDER)));
        assert_eq!(world.steward.purge("succeeded")["rows"], 0);
        world.steward.run("succeeded");
        assert_eq!(world.steward.run("succeeded")["rows"], 0);
        assert_eq!(column(&world.steward.rows("workflow_logs"), "id"), ["old forced", "old running"]);
        assert_eq!(total(&world.steward.purge("succeeded"), "abandoned"), 2);
        assert_eq!(world.left(), ["old paused", "paused", "running"]);
    }
}

#[test]
fn the_guard_waits_for_every_drain_and_the_next_run_lifts_it() {
    for world in World::both() {
        world.log("before its date", "ws_1", 400, "completed");
        world.log("fresh", "ws_1", 1, "completed");
        let since = Time::now() - Duration::from_hours(100 * 24);
        let config = |more: &str| format!("{WEEK}{}since = \"{since}\"\nenabled = false\n{more}", drain(FOLDER));
        world.set(&config(""));
        world.steward.run("succeeded");
        world.log("late", "ws_1", 50, "completed");
        world.save();
        let receipt = world.steward.purge("succeeded");
        assert_eq!((staying(&receipt), total(&receipt, "neverExported")), (vec!["late: undelivered".into()], 1));

        assert_eq!(world.steward.run("succeeded")["rows"], 1);
        assert_eq!(total(&world.steward.purge("succeeded"), "neverExported"), 0);
        world.log("unguarded", "ws_1", 50, "completed");
        world.apply(&config("guard = false"), &[]).fails(2, &["At stake now: 1 row"]);
        world.set(&config("guard = false"));
        world.steward.purge("succeeded");
        assert_eq!(world.left(), ["fresh"]);
    }
}

/// Hazards 15 and 17.
#[test]
fn a_changed_chat_is_sent_again_and_whatever_would_cascade_into_a_row_that_stays_stays() {
    for world in World::both() {
        world.deleted_workflow("workflow", "ws_1", 10);
        world.chat("changed", "ws_1", 30, None, None);
        world.chat("live", "ws_1", 2, Some("workflow"), None);
        for (chat, status) in [("busy", "active"), ("recent", "complete")] {
            world.chat(chat, "ws_1", 30, None, None);
            world.run(&format!("run of {chat}"), chat, "ws_1", 1, status);
        }
        world.set(&every_drain());
        world.steward.call(&["drain", "run"]).ok();
        world.chat("changed", "ws_1", 20, None, None);
        world.run("run of live", "live", "ws_1", 1, "complete");
        world.set(&format!("{WEEK}{}", every_drain()));
        assert_eq!(reasons(&world.steward.purge("succeeded")), ["recent_run", "running", "undelivered", "undelivered"]);

        world.steward.call(&["drain", "run"]).ok();
        assert_eq!(
            column(&world.steward.rows("copilot_chats"), "title"),
            ["busy", "changed", "changed", "live", "recent"]
        );
        let receipt = world.steward.purge("succeeded");
        assert_eq!(receipt["lines"][0]["cascades"], json!({ "chat_runs": 1, "chats": 1 }));
        assert_eq!(world.left(), ["busy", "recent", "run of busy", "run of recent"]);
    }
}

#[test]
fn a_hold_keeps_its_workspace_until_it_is_lifted() {
    for world in World::both() {
        world.log("held", "ws_1", 10, "completed");
        world.log("free", "ws_2", 10, "completed");
        world.deleted_workflow("reaches in", "ws_2", 10);
        world.chat("held chat", "ws_1", 1, Some("reaches in"), None);
        world.set(WEEK);
        let hold = |arguments: &[&str]| world.steward.call(&[&["hold"], arguments].concat());
        hold(&["add", "ws_9", "--reason", "Case 7"]).fails(2, &["Unknown workspace"]);
        hold(&["add", "ws_1", "--reason", "Case 7"]).ok();
        assert_has(hold(&["list"]).stdout, "Case 7");
        world.set(WEEK);
        assert_eq!(staying(&world.steward.purge("succeeded")), ["held: held", "reaches in: held"]);

        world.steward.let_a_day_pass();
        hold(&["remove", "ws_1"]).fails(2, &["At stake now: 1 row", "--yes"]);
        hold(&["remove", "ws_1", "--yes"]).ok();
        assert_has(staying(&world.steward.scheduled_purge(Time::now()).unwrap()).concat(), "held: delayed");
        world.steward.purge("succeeded");
        assert_eq!(world.left(), ["held chat", "reaches in"]);
    }
}

/// Scenario 16.
#[test]
fn a_shorter_period_shows_its_stakes_and_undoing_it_within_a_day_loses_nothing() {
    for world in World::both() {
        (0..3000).for_each(|n| world.log(&format!("log_{n}"), "ws_1", n / 100, "completed"));
        world.log("expired all along", "ws_1", 31, "completed");
        let period = |days| format!("[retention]\nlogs = \"{days} days\"\n");
        world.set(&period(30));
        world.steward.let_a_day_pass();
        world.apply(&period(3), &[]).fails(2, &["At stake now: 2,700 rows", "--yes"]);
        world.set(&period(3));
        assert_eq!(total(&world.steward.json(&["retention", "preview"]), "newlyExposed"), 2700);
        let receipt = world.steward.scheduled_purge(Time::now()).unwrap();
        assert_eq!((&receipt["rows"], &receipt["stays"]), (&json!(1), &json!(2700)));

        world.apply(&period(30), &[]).ok();
        world.steward.let_a_day_pass();
        assert_eq!(world.steward.scheduled_purge(Time::now()).unwrap()["rows"], 0);
        world.set(&period(3));
        world.steward.let_a_day_pass();
        assert_eq!(world.steward.scheduled_purge(Time::now()).unwrap()["rows"], 2700);
    }
}

#[test]
fn a_removed_drain_guards_scheduled_purges_for_another_day() {
    for world in World::both() {
        world.log("sent", "ws_1", 10, "completed");
        world.set(&format!("{WEEK}{}", drain(FOLDER)));
        world.steward.run("succeeded");
        world.steward.let_a_day_pass();
        world.log("unsent", "ws_1", 10, "completed");
        world.set(WEEK);
        assert_eq!(staying(&world.steward.scheduled_purge(Time::now()).unwrap()), ["unsent: delayed"]);
        assert_eq!(world.left(), ["unsent"]);
    }
}

#[test]
fn the_service_purges_after_its_drains_and_then_not_again_that_day() {
    for world in World::both() {
        world.log("old", "ws_1", 10, "completed");
        world.set(&format!("{WEEK}{}", drain(FOLDER)));
        world.steward.let_a_day_pass();
        let mut service = service::Service::launch(&world.steward).process;
        eventually("the purge", || world.steward.json(&["retention", "receipts"])[0]["status"] == "succeeded");
        service.signal("TERM");
        assert_eq!((world.left().len(), world.steward.ids().len()), (0, 1));
        assert!(runtime().block_on(world.steward.engine_at(Time::now()).start_due_purge()).unwrap().is_none());
    }
}

#[test]
fn scheduled_purges_pause_after_a_long_sleep_or_in_a_moved_home_until_the_admin_confirms() {
    for world in World::both() {
        world.log("old", "ws_1", 10, "completed");
        world.set(WEEK);
        let steward = &world.steward;
        steward.let_a_day_pass();
        assert_eq!(steward.scheduled_purge(Time::now() + Duration::from_hours(8 * 24)), None);
        assert_has(steward.call(&["retention", "show"]).stdout, "over a week ago");
        assert_eq!(steward.scheduled_purge(Time::now()), None);
        steward.call(&["retention", "resume"]).fails(2, &["would delete 1 row", "--yes"]);
        steward.call(&["retention", "resume", "--yes"]).ok();

        std::fs::rename(steward.path("home"), steward.path("moved")).unwrap();
        std::os::unix::fs::symlink("moved", steward.path("home")).unwrap();
        assert_has(&steward.scheduled_purge(Time::now()).unwrap()["error"], "another machine, or in another folder");
        assert_eq!(world.left(), ["old"]);
        steward.call(&["retention", "resume", "--yes"]).ok();
        assert_eq!(steward.scheduled_purge(Time::now()).unwrap()["rows"], 1);
    }
}

#[test]
fn a_run_that_a_recent_change_exposes_keeps_its_chat_from_a_scheduled_purge() {
    for world in World::both() {
        world.chat("chat", "ws_1", 40, None, None);
        world.run("run", "chat", "ws_1", 10, "complete");
        world.set("[retention]\ntasks = \"30 days\"");
        world.steward.let_a_day_pass();
        world.set("[retention]\ntasks = \"3 days\"");
        assert_eq!(reasons(&world.steward.scheduled_purge(Time::now()).unwrap()), ["delayed", "delayed"]);
    }
}
