//! What is particular to the embedded store: erasing, space, and restoring.

use std::process::Command;

use steward_engine::Time;

use crate::support::*;

const WEEK: &str = "[retention]\nlogs = \"7 days\"\nsoft_deleted = \"7 days\"\n";

/// One in twenty is fresh.
fn marked_logs(count: usize) -> String {
    let line = |n: usize| {
        let (marker, ended) =
            if n.is_multiple_of(20) { ("kept", Time::now().to_string()) } else { ("purged", "2026-01-01".into()) };
        let data = format!("{marker}-marker ").repeat(if n.is_multiple_of(50) { 5000 } else { 50 + n % 200 });
        log(&format!("{marker}-marker-{n}"), &ended).replace('}', &format!(",\"executionData\":\"{data}\"}}"))
    };
    (0..count).map(line).collect()
}

fn size_of_home(steward: &Steward) -> u64 {
    files_under(&steward.path("home")).iter().map(|file| file.metadata().unwrap().len()).sum()
}

/// Scenario 13.
#[test]
fn a_purge_erases_the_bytes_and_returns_the_space() {
    let steward = Steward::new();
    steward.import(marked_logs(30_000)).ok();
    steward.apply(WEEK, &["--yes"]).ok();
    // Another process has the store open, so its log is not simply removed on closing.
    let reader = rusqlite::Connection::open(steward.path("home/records.db")).unwrap();
    let count = || reader.query_row("SELECT count(*) FROM records", [], |row| row.get::<_, i64>(0)).unwrap();
    let before = (count(), size_of_home(&steward));
    assert_eq!(steward.purge_unseen("succeeded")["rows"], 28_500);

    let after = size_of_home(&steward);
    assert!(before.1 > 100_000_000 && after < before.1 / 4, "from {before:?} to {after}");
    assert_eq!(count(), 1500);
    let searched = Command::new("grep").args(["-rl", "purged-marker"]).arg(steward.path("home")).finish();
    assert_eq!((searched.code, searched.stdout.as_str()), (1, ""));
}

/// Scenario 14, on a small disk of the test's own.
#[test]
fn on_a_full_disk_a_purge_fails_with_advice_and_a_little_space_is_enough() {
    let steward = Steward::new();
    steward.write("logs.ndjson", marked_logs(8000));
    steward.write("steward.toml", WEEK);
    let script = r#"mkdir home && mount -t tmpfs -o size=100m none home && "$0" import workflow_logs logs.ndjson && "$0" apply steward.toml --yes
        cat /dev/zero >home/filler; "$0" retention run --yes; echo "exit $?"
        truncate -s -12M home/filler; "$0" retention run --yes; echo "exit $?"; "$0" audit verify"#;
    let mut shell = Command::new("unshare");
    shell
        .args(["-rm", "sh", "-c", script, env!("CARGO_BIN_EXE_steward")])
        .current_dir(steward.path(""))
        .env("STEWARD_HOME", "home");
    shell.finish().fails(0, &["exit 1", "Free some space", "Deleted 7,600 rows", "exit 0", "intact"]);
}

#[test]
fn soft_deleted_resources_are_imported_listed_and_restored_until_they_are_purged() {
    let steward = Steward::with(&drain_of("logs", "copilot_chats", FOLDER));
    let types =
        ["workflow", "folder", "Knowledge Base", "table", "file", "mcp_server", "workflow_mcp_server", "memory"];
    let line = |kind: &str| json!({ "id": kind, "type": kind, "workspaceId": "ws_1", "name": "Old", "deletedAt": "2026-01-01", "files": [{ "key": kind.replace(' ', "") }] });
    steward.write("deleted", types.map(|kind| format!("{}\n", line(kind))).concat());
    steward.write(
        "chat",
        json!({ "id": "chat", "workspaceId": "ws_1", "createdAt": "2025-01-01", "deletedAt": "2026-02-01" })
            .to_string(),
    );
    ["table", "file"].iter().for_each(|name| steward.write(&format!("home/files/{name}"), ""));
    assert_eq!(steward.json(&["import", "soft_deleted", "deleted"])["added"], 8);
    steward.call(&["import", "copilot_chats", "chat"]).ok();
    steward.apply(&format!("{WEEK}{}", drain_of("logs", "copilot_chats", FOLDER)), &["--yes"]).ok();
    let listed = steward.json(&["deleted", "list"]);
    assert_eq!((listed.as_array().unwrap().len(), &listed[0]["expiresAt"]), (9, &json!("2026-02-08T00:00:00.000Z")));

    ["table", "chat"].iter().for_each(|id| drop(steward.call(&["deleted", "restore", id]).ok()));
    assert_eq!(steward.json(&["import", "soft_deleted", "deleted"])["unchanged"], 8);
    assert_eq!(steward.purge("succeeded")["rows"], 7);
    assert_eq!(["table", "file"].map(|name| steward.path("home/files").join(name).exists()), [true, false]);
    steward.call(&["deleted", "restore", "folder"]).fails(2, &["may have been purged"]);
    steward.run("succeeded");
    assert_eq!(steward.rows("copilot_chats")[0]["deletedAt"], Value::Null);
}
