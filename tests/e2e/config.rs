//! `apply` and `config`.

use crate::support::*;

const WEBHOOK: &str =
    "[[drain]]\nname = \"hook\"\nsource = \"workflow_logs\"\n[drain.destination]\ntype = \"webhook\"\n";
const S3: &str = "[[drain]]\nname = \"s3\"\nsource = \"workflow_logs\"\n[drain.destination]\ntype = \"s3\"\n\
                  access_key_id = \"a\"\nsecret_access_key = \"hunter2\"\n";

#[test]
fn a_bad_file_names_its_line_and_cause_and_changes_nothing() {
    let steward = Steward::with(&drain(FOLDER));
    steward.write("a-file", "");
    let (before, new_drain) =
        (steward.call(&["config"]).stdout, drain_of("new", "workflow_logs", r#"{ type = "folder", path = "new" }"#));
    let signed = format!("{WEBHOOK}signing_secret = \"{}\"\n", "hunter2".repeat(5));
    // Each follows a good drain of four lines.
    for (bad, line, cause) in [
        ("shedule = \"daily\"", 5, "Did you mean \"schedule\"?"),
        ("schedule = \"0 0 30 2 *\"", 5, "never comes"),
        ("enabled = 3", 5, "true or false"),
        ("since = \"01/02/2026\"", 5, "only one way"),
        ("\n\nname = \"again\"", 7, "duplicate key"),
        ("secret = \"hunter2", 5, "not valid TOML"),
        ("[drains]", 5, "Did you mean \"drain\"?"),
        ("[network]\nallow = [\"intranet\"]", 6, "not an address or a range"),
        ("[network]\nca_file = \"a-file\"", 6, "no readable certificate"),
        ("[store]\ntype = \"mysql\"", 6, "embedded, postgres"),
        ("[store]\ntype = \"postgres\"", 5, "Database URL is missing"),
        (
            "[store]\ntype = \"postgres\"\nurl = { env = \"STEWARD_TEST_UNSET\" }",
            7,
            "STEWARD_TEST_UNSET is empty or not set",
        ),
        ("[store]\ntype = \"postgres\"\nurl = \"https://a:hunter2@db.test\"", 7, "postgres://"),
        ("[[drain]]\nname = \"x\"\nsource = \"workflow_logs\"", 5, "no destination"),
        (&drain_of("NEW", "workflow_logs", FOLDER), 6, "Another drain is named"),
        (&drain_of("x", "workflows", FOLDER), 7, "Unknown source"),
        (&drain(r#"{ type = "folder", path = "a-file/under" }"#), 8, "is not a folder"),
        (&format!("{WEBHOOK}url = \"https://hook.test\"\nsigning_secret = \"hunter2\""), 11, "32 to 512"),
        (&format!("{signed}url = \"https://me:hunter2@hook.test\""), 11, "user name or a password"),
        (&format!("{signed}url = \"https://hook.test\"\nsignature_header = \"Host\""), 12, "another header"),
        (&format!("{signed}url = \"https://hook.test\"\nbearer_token = \"hunter2\\r\\nX: 1\""), 12, "line break"),
        (&format!("{S3}region = \"us-east-1\"\nbucket = \"s3://Logs\""), 13, "name alone"),
        (&format!("{S3}region = \"Virginia\"\nbucket = \"logs\""), 12, "us-east-1"),
        (&format!("{S3}region = \"us-east-1\"\nbucket = \"logs\"\nprefix = \"a/../b\""), 14, "single slashes"),
    ] {
        let output = steward
            .apply(&format!("{new_drain}{bad}"), &["--yes"])
            .fails(2, &[&format!("steward.toml, line {line}:"), cause]);
        assert!(!output.stderr.contains("hunter2"), "{}", output.stderr);
    }
    assert_eq!(steward.call(&["config"]).stdout, before);
    assert_eq!(steward.json(&["audit", "list"]).as_array().unwrap().len(), 1);
    assert!(!steward.path("new").exists());
}

#[test]
fn a_file_as_people_save_it_gives_the_clean_files_result() {
    let clean = format!("{}schedule = \"daily\"\nenabled = false\nsince = 2026-01-31\n", drain(FOLDER));
    let steward = Steward::with(&clean);
    let typed = "[[Drain]]\nName = 'logs '\nSource = 'Workflow Logs'\nschedule = 'DAILY'\nenabled = 'False'\nsince = '31 Jan 2026'\n\
                 [Drain.Destination]\nType = 'Folder'\npath = 'archive'\ncompression = 'None'";
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for variant in [format!("\u{feff}\n\n{}", clean.replace('\n', "\r\n")).into_bytes(), utf16, typed.into()] {
        steward.write("variant.toml", variant);
        assert_eq!(steward.json(&["apply", "variant.toml"])["changes"], json!([]));
    }
}

#[test]
fn what_is_too_large_or_too_deep_is_refused() {
    let steward = Steward::new();
    steward.apply(&"#".repeat(9 << 20), &[]).fails(2, &["8 MiB"]);
    steward.apply(&format!("a = {}", "[".repeat(100_000)), &[]).fails(2, &["line 1"]);
}

#[test]
fn the_printed_config_applies_without_a_change_and_holds_no_secret() {
    let steward = Steward::new();
    steward.write("secret.txt", format!("{}\r\n", receiver::SECRET));
    let store = "[store]\ntype = \"postgres\"\nurl = { env = \"URL\" }\norganization = \"org_1\"\n";
    let hook = "url = \"https://hook.test/in?key=hunter2\"\nsigning_secret = { file = \"secret.txt\" }\n";
    let quoted = drain_of(r#"it's \"odd\" \\ é"#, "workflow_logs", FOLDER);
    steward.write(
        "full.toml",
        format!(
            "{store}{LOOPBACK}{quoted}since = 2026-01-31\n{WEBHOOK}{hook}{S3}bucket = \"logs\"\nregion = \"eu-west-1\""
        ),
    );
    steward.command(&["apply", "full.toml"]).env("URL", "postgres://a:hunter2@db.test/studio").finish().ok();

    let printed = steward.call(&["config"]).ok().stdout;
    assert!(!printed.contains("hunter2") && !printed.contains(receiver::SECRET), "{printed}");
    assert_has(steward.apply(&printed, &[]).ok().stdout, "Nothing to change");
    assert_eq!(steward.json(&["config"])["drain"][0]["name"], r#"it's "odd" \ é"#);
    steward.assert_nowhere_in_home("hunter2");
}

#[test]
fn a_dry_run_shows_the_changes_and_needs_no_key() {
    let steward = Steward::without_key();
    let config = format!("{}{S3}bucket = \"logs\"\nregion = \"eu-west-1\"", drain(FOLDER));
    let shown = steward.apply(&config, &["--dry-run"]).ok().stdout;
    assert_has(&shown, "Add drain \"logs\"");
    assert_has(&shown, "destination.secret_access_key: \"(secret)\"");
    assert!(steward.json(&["drain", "list"]) == json!([]) && !steward.path("archive").exists());
}

#[test]
fn apply_keeps_the_progress_of_drains_that_stay_and_asks_before_removing_one() {
    let steward = Steward::with(&(drain(FOLDER) + &drain_of("second", "workflow_logs", FOLDER)));
    steward.import(logs(2)).ok();
    assert_eq!(steward.json(&["drain", "run"]).as_array().unwrap().len(), 2);

    let config = drain(FOLDER) + "schedule = \"*/5 * * * *\"";
    steward.apply(&config, &[]).fails(2, &["Remove drain \"second\""]);
    assert_eq!(steward.json(&["drain", "list"])[0]["schedule"], "hourly");
    steward.apply(&config, &["--yes"]).ok();
    assert_eq!(steward.run("succeeded")["rows"], 0);
}

#[test]
fn the_home_is_private_and_an_older_binary_refuses_a_newer_one() {
    use std::os::unix::fs::PermissionsExt;
    let steward = Steward::with(&drain(FOLDER));
    steward.import(logs(1)).ok();
    for path in files_under(&steward.path("home")).into_iter().chain([steward.path("home")]) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
    steward.state().pragma_update(None, "user_version", 999).unwrap();
    steward.call(&["drain", "list"]).fails(1, &["newer Steward", "Upgrade"]);
}

#[test]
fn many_processes_can_create_one_home_at_once() {
    let steward = Steward::new();
    steward.write("steward.toml", drain(FOLDER));
    let mut all: Vec<_> = (0..8).map(|_| steward.spawn(&["apply", "steward.toml"])).collect();
    assert!(all.iter_mut().all(|process| process.0.wait().unwrap().success()));
    assert_eq!(steward.json(&["audit", "list"]).as_array().unwrap().len(), 1);
}
