//! Checking an archive, sending rows again, and restoring an archive.

use std::fs;

use steward_engine::Time;

use crate::support::{
    minio::{Bucket, SECRET_KEY},
    receiver::{Answer, Receiver},
    relay::{Fault, Relay},
    *,
};

/// One chunk of one row for each id. Gives the locators.
fn deliver<const N: usize>(steward: &Steward, ids: [&str; N]) -> [String; N] {
    ids.map(|id| {
        steward.import(log(id, "2026-01-02")).ok();
        steward.run("succeeded")["locators"][0].as_str().unwrap().into()
    })
}

fn verify(steward: &Steward, code: i32) -> Value {
    steward.call(&["--json", "drain", "verify", "logs"]).fails(code, &[]).json()
}

#[test]
fn in_a_folder_each_missing_changed_and_unreadable_chunk_is_named() {
    for compression in ["none", "gzip"] {
        let steward = Steward::with(&drain(&FOLDER.replace(" }", &format!(", compression = \"{compression}\" }}"))));
        let [_, missing, changed, unreadable] = deliver(&steward, ["intact", "missing", "changed", "unreadable"]);
        assert_eq!(verify(&steward, 0)["intact"], 4);

        fs::remove_file(&missing).unwrap();
        let whole = fs::read(&changed).unwrap();
        fs::write(&changed, &whole[..whole.len() - 1]).unwrap();
        fs::rename(&unreadable, steward.path("aside")).and_then(|()| fs::create_dir(&unreadable)).unwrap();
        let found = verify(&steward, 1);
        assert_eq!((&found["missing"], &found["changed"]), (&json!([missing]), &json!([changed])));
        assert_eq!(
            (&found["notChecked"][0][0], &found["intact"], &found["rows"]),
            (&json!(unreadable), &json!(1), &json!(2))
        );
        steward.call(&["drain", "verify"]).fails(1, &[&format!("missing: {missing}"), "1 not checked", "--yes"]);
        assert_eq!(steward.run("succeeded")["rows"], 0);

        steward.call(&["drain", "verify", "logs", "--yes"]).fails(1, &["The next run sends"]);
        assert_eq!(steward.json(&["status"])["drains"][0]["backlog"], 2);
        assert_eq!(steward.run("succeeded")["rows"], 2);
        fs::remove_dir(&unreadable).and_then(|()| fs::rename(steward.path("aside"), &unreadable)).unwrap();
        let found = verify(&steward, 0);
        assert_eq!((&found["intact"], &found["writtenOff"]), (&json!(3), &json!(2)));
    }
}

#[test]
fn a_disk_that_is_not_mounted_loses_nothing_and_a_moved_archive_is_found() {
    let steward = Steward::with(&drain(FOLDER));
    deliver(&steward, ["a", "b"]);
    fs::rename(steward.path("archive"), steward.path("moved")).unwrap();
    steward.call(&["drain", "verify", "logs", "--yes"]).fails(1, &["0 missing", "2 not checked", "may not be mounted"]);
    steward.apply(&drain(&FOLDER.replace("archive", "moved")), &["--moved", "--yes"]).ok();
    assert_eq!((&verify(&steward, 0)["intact"], &steward.run("succeeded")["rows"]), (&json!(2), &json!(0)));
}

#[test]
fn the_guard_holds_the_rows_of_a_lost_chunk_until_they_are_sent_again() {
    let steward = Steward::with(&drain(FOLDER));
    let [_, lost] = deliver(&steward, ["kept", "lost"]);
    steward.apply(&format!("{}[retention]\nlogs = \"1 day\"", drain(FOLDER)), &["--yes"]).ok();
    fs::remove_file(lost).unwrap();
    assert_has(steward.in_terminal("drain verify logs", "y\n").stdout, "Count the 1 row");
    let receipt = steward.purge("succeeded");
    assert_eq!((&receipt["rows"], &receipt["lines"][0]["stays"][0]["examples"]), (&json!(1), &json!(["lost"])));
    steward.run("succeeded");
    assert_eq!((&steward.purge("succeeded")["rows"], steward.ids()), (&json!(1), vec!["kept".into(), "lost".into()]));
}

#[test]
fn in_an_object_store_the_same_holds_and_a_refused_read_is_not_a_loss() {
    let bucket = Bucket::new();
    let config = format!("{LOOPBACK}{}", drain(&bucket.settings(", prefix = \"studio\"")));
    let steward = Steward::with(&config);
    let [_, missing, changed] = deliver(&steward, ["intact", "missing", "changed"]);
    let key = |locator: &str| locator.replace(&format!("s3://{}", bucket.name), "");
    bucket.curl(&key(&missing), &["-X", "DELETE"]);
    bucket.curl(&key(&changed), &["-X", "PUT", "--data-binary", &log("other", "2026-01-02")]);
    let found = verify(&steward, 1);
    assert_eq!(
        (&found["intact"], &found["missing"], &found["changed"]),
        (&json!(1), &json!([missing]), &json!([changed]))
    );

    steward.apply(&config.replace(SECRET_KEY, "another-secret-key"), &[]).ok();
    steward.call(&["drain", "verify", "logs", "--yes"]).fails(1, &["0 missing", "3 not checked", "secret access key"]);
    steward.apply(&config, &[]).ok();
    assert_eq!(steward.run("succeeded")["rows"], 0);
    steward.call(&["drain", "verify", "logs", "--yes"]).fails(1, &["1 missing"]);
    assert_eq!((&steward.run("succeeded")["rows"], &verify(&steward, 0)["intact"]), (&json!(2), &json!(2)));
}

#[test]
fn an_object_store_that_is_down_is_not_asked_for_every_chunk() {
    let bucket = Bucket::new();
    let config = format!("{LOOPBACK}{}", drain(&bucket.settings("")));
    let steward = Steward::with(&config);
    steward.import(logs(9001)).ok();
    steward.run("succeeded");
    let relay = Relay::start(bucket.endpoint.rsplit(':').next().unwrap().parse().unwrap(), -1, Fault::Cut);
    steward
        .apply(&config.replace(&bucket.endpoint, &format!("http://127.0.0.1:{}", relay.port)), &["--moved", "--yes"])
        .ok();
    let found = verify(&steward, 1);
    let reasons = found["notChecked"].as_array().unwrap();
    assert!(reasons.len() >= 10 && found["missing"] == json!([]), "{found:#}");
    assert_has(&reasons[0][1], "Gave up after");
    assert_has(&reasons[9][1], "has stopped answering");
}

#[test]
fn replay_resends_a_period_or_everything_but_not_what_was_given_up() {
    let receiver = Receiver::start();
    let steward = receiver.steward("");
    let days = [
        ("feb", "2026-02-28T23:59:59.999Z"),
        ("first", "2026-03-01"),
        ("last", "2026-03-31T23:59:59Z"),
        ("april", "2026-04-01"),
    ];
    steward.import(days.map(|(id, ended)| log(id, ended)).concat() + &log("unfit", "2026-03-15")).ok();
    receiver.script(|request| match str::from_utf8(request.body()).unwrap().contains("unfit") {
        true => Answer::Refuse(413, &[], String::new()),
        false => Answer::Accept,
    });
    steward.run("partial");
    steward.call(&["drain", "release", "logs", "--give-up", "--yes"]).ok();
    steward.call(&["drain", "verify", "logs"]).fails(2, &["Only a folder or an object store"]);
    steward
        .call(&["drain", "replay", "logs", "--from", "2026-04-01", "--to", "2026-03-01"])
        .fails(2, &["ends before it starts"]);
    steward.call(&["drain", "replay", "logs", "--from", "03/01/2026"]).fails(2, &["only one way"]);

    steward.call(&["drain", "replay", "logs", "--from", "2026-03-01", "--to", "2026-03-31"]).ok();
    assert_eq!(receiver.ids()[4..], ["first", "last"]);

    // A replay that fails is finished by the next run.
    receiver.script(|_| Answer::Refuse(403, &[], String::new()));
    steward.call(&["drain", "replay", "logs"]).fails(1, &["failed"]);
    receiver.script(|_| Answer::Accept);
    steward.run("succeeded");
    assert_eq!(receiver.ids()[6..], ["feb", "first", "last", "april"]);
    assert_eq!(steward.run("succeeded")["rows"], 0);
}

#[test]
fn replay_on_postgresql_resends_only_the_period() {
    let studio = Studio::new();
    studio.sql("SELECT add_log('feb', '2026-02-10'), add_log('march', '2026-03-10'), add_log('april', '2026-04-10')");
    let steward = Steward::with(&(studio.store() + &drain(FOLDER)));
    steward.run("succeeded");
    steward.call(&["drain", "replay", "logs", "--from", "2026-03-01"]).ok();
    assert_eq!(steward.ids(), ["feb", "march", "april", "march", "april"]);
}

#[test]
fn a_restored_archive_equals_what_was_exported_and_a_hold_is_offered_for_expired_rows() {
    let origin = Steward::with(&drain(&FOLDER.replace(" }", ", compression = \"gzip\" }")));
    origin.import(logs(3) + &log("fresh", &Time::now().to_string()).replace("ws_1", "ws_2")).ok();
    origin.run("succeeded");
    let archive = origin.path("archive").display().to_string();
    let home = || {
        let steward = Steward::new();
        steward.apply(&format!("{}guard = false\n[retention]\nlogs = \"7 days\"", drain(FOLDER)), &["--yes"]).ok();
        steward
    };
    let held = |steward: &Steward| column(steward.json(&["hold", "list"]).as_array().unwrap(), "workspace");

    let script = home();
    script.call(&["import", "workflow_logs", &archive]).fails(0, &["4 added", "in ws_1 have expired", "hold add"]);
    assert!(held(&script).is_empty());
    script
        .call(&["import", "workflow_logs", &archive, "--hold", "Case 7"])
        .fails(0, &["4 already stored", "Holding ws_1"]);
    assert_eq!((held(&script), &script.purge("succeeded")["rows"]), (vec!["ws_1".into()], &json!(0)));
    script.run("succeeded");
    assert_eq!(script.lines(), origin.lines());

    for (answer, holds) in [("y\n", 1), ("\n", 0)] {
        let person = home();
        assert_has(
            person.in_terminal(&format!("import workflow_logs '{archive}'"), answer).stdout,
            "Hold those workspaces?",
        );
        assert_eq!(held(&person).len(), holds);
    }
}

#[test]
fn no_purge_starts_between_an_import_and_its_hold() {
    let steward = Steward::new();
    steward.apply("[retention]\nlogs = \"7 days\"", &["--yes"]).ok();
    steward.let_a_day_pass();
    let mut import = steward.command(&["import", "workflow_logs", "-", "--hold", "Case 7"]);
    let quiet = std::process::Stdio::null;
    let mut import =
        Process(import.stdin(std::process::Stdio::piped()).stdout(quiet()).stderr(quiet()).spawn().unwrap());
    // More than a pipe holds, so the import has begun when this returns.
    std::io::Write::write_all(import.0.stdin.as_mut().unwrap(), logs(2000).as_bytes()).unwrap();
    assert_eq!(steward.scheduled_purge(Time::now()), None);
    assert!(import.0.wait().unwrap().success());
    let receipt = steward.scheduled_purge(Time::now()).unwrap();
    assert_eq!((&receipt["rows"], &receipt["stays"]), (&json!(0), &json!(2000)));
}

#[test]
fn a_restored_chat_that_was_deleted_long_ago_is_held_too() {
    let steward = Steward::new();
    steward.apply("[retention]\nsoft_deleted = \"7 days\"", &["--yes"]).ok();
    let chat = json!({ "id": "chat", "workspaceId": "ws_1", "createdAt": "2026-01-02", "deletedAt": "2026-01-03" });
    steward.write("chats.ndjson", chat.to_string());
    steward.call(&["import", "copilot_chats", "chats.ndjson", "--hold", "Case 7"]).fails(0, &["Holding ws_1"]);
    assert_eq!(steward.purge("succeeded")["stays"], 1);
}
