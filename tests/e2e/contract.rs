//! What holds for every destination. Each test runs once for each of them.

use std::sync::{Arc, Mutex};

use steward_engine::Time;

use crate::support::{
    receiver::{Answer, header},
    service::Service,
    vendor::{Vendor, full_log, refuse, with_one_row},
    *,
};

macro_rules! suite {
    ([$($kind:ident),+]: $tests:tt) => { $(suite!($kind: $tests);)+ };
    ($kind:ident: [$($test:ident),+]) => {
        mod $kind {
            $(#[test] fn $test() { crate::contract::$test(stringify!($kind)) })+
        }
    };
}

mod every {
    suite!([folder, s3, gcs, azure_blob, bigquery, snowflake, datadog, splunk, sentinel, webhook]: [
        rows_arrive_intact_in_requests_within_the_limits,
        an_oversized_row_is_set_aside_or_travels_alone,
        a_permanent_error_fails_at_once_and_leaves_the_cursor,
        a_lost_reply_loses_nothing
    ]);
}

/// A folder has no server, no proxy and no secret.
mod remote {
    suite!([s3, gcs, azure_blob, bigquery, snowflake, datadog, splunk, sentinel, webhook]: [
        a_busy_server_is_tried_again_when_it_says,
        no_secret_appears_in_any_error_or_log,
        the_test_names_the_step_that_fails
    ]);
}

/// A home with the drain `logs`, and where that writes.
struct Place {
    steward: Steward,
    vendor: Option<Vendor>,
}

impl Place {
    fn of(kind: &str) -> Self {
        let vendor = (kind != "folder").then(|| Vendor::start(kind));
        Self { steward: vendor.as_ref().map_or_else(|| Steward::with(&drain(FOLDER)), Vendor::steward), vendor }
    }

    fn rows(&self) -> Vec<String> {
        self.vendor.as_ref().map_or_else(|| sorted(self.steward.lines()), Vendor::rows)
    }

    fn cursor(&self) -> String {
        self.steward.state().query_row("SELECT cursor FROM drains", [], |row| row.get(0)).unwrap()
    }
}

fn rows_arrive_intact_in_requests_within_the_limits(kind: &str) {
    let place = Place::of(kind);
    let awkward = r#"{"big":123456789012345678901234567890,"zeros":1.10,"text":"é😀 \"\\ \n \u2028 \u0000 '); -- ?"}"#;
    // Quotes double in size where a row travels as text.
    let bulky = json!("\"".repeat(25_000)).to_string();
    let rows = (0..1100).map(|n| full_log(&format!("a{n:04}"), awkward));
    let rows: Vec<_> = rows.chain((0..110).map(|n| full_log(&format!("b{n:04}"), &bulky))).collect();
    place.steward.import(rows.join("\n")).ok();

    let run = place.steward.run("succeeded");
    assert!(place.rows() == rows, "the rows differ");
    assert!(run["locators"].as_array().unwrap().len() >= 3, "{run}");
    let requests = || place.vendor.as_ref().map(|vendor| vendor.state().requests.len());
    let before = requests();
    assert_eq!(place.steward.run("succeeded")["rows"], 0);
    assert_eq!(requests(), before, "no rows, no request");
}

fn an_oversized_row_is_set_aside_or_travels_alone(kind: &str) {
    let place = Place::of(kind);
    let limit = match kind {
        "bigquery" => Some(10_000_000),
        "snowflake" => Some(16_000_000),
        "datadog" => Some(1_000_000),
        "splunk" => Some(5_000_000),
        "sentinel" => Some(64_000),
        _ => None,
    };
    let sized = |id, bytes: usize| full_log(id, &format!("\"{}\"", "x".repeat(bytes - full_log(id, "\"\"").len())));
    let [fits, over] = limit.map_or([1000, 5_000_000], |limit| [limit - 500, limit + 1]);
    let rows = [sized("fits", fits), sized("huge", over), sized("small", 1000)];
    place.steward.import(rows.join("\n")).ok();

    let Some(vendor) = &place.vendor else {
        assert_eq!(place.steward.run("succeeded")["locators"].as_array().unwrap().len(), 3);
        return assert!(place.rows() == rows, "the rows differ");
    };
    if limit.is_none() {
        vendor.on_writes(move |request| if request.body().len() > over { refuse(413, "") } else { Answer::Accept });
    }
    let reason = limit
        .map_or("413".into(), |limit| format!("At {over} bytes, the row is over the destination's limit of {limit}"));
    let error = place.steward.run("partial")["error"].take();
    assert_has(&error, "huge was set aside");
    assert_has(&error, &reason);
    assert!(place.rows() == [&*rows[0], &rows[2]], "the other rows differ");

    place.steward.call(&["drain", "release", "logs", "--yes"]).ok();
    assert_eq!(place.rows()[1], full_log("huge", r#"{"payloadOmitted":true}"#));
}

fn a_permanent_error_fails_at_once_and_leaves_the_cursor(kind: &str) {
    let place = Place::of(kind);
    place.steward.import(logs(1)).ok();
    place.steward.run("succeeded");
    place.steward.import(logs(3)).ok();
    let (cursor, [archive, away]) = (place.cursor(), ["archive", "away"].map(|name| place.steward.path(name)));

    if let Some(vendor) = &place.vendor {
        for status in [400, 403, 404, 307] {
            let before = vendor.writes().len();
            vendor.next_writes([Answer::Refuse(status, &[("location", "/elsewhere")], String::new())]);
            assert_has(&place.steward.run("failed")["error"], &format!("answered {status}"));
            assert_eq!(vendor.writes().len(), before + 1);
        }
    } else {
        std::fs::rename(&archive, &away).unwrap();
        place.steward.run("failed");
        std::fs::rename(&away, &archive).unwrap();
    }
    assert_eq!(place.cursor(), cursor);
    assert_eq!(place.steward.run("succeeded")["rows"], 2);
    assert_ne!(place.cursor(), cursor);
    assert_eq!(ids(&place.rows()), ["log_000000", "log_000001", "log_000002"]);
}

fn a_lost_reply_loses_nothing(kind: &str) {
    let place = Place::of(kind);
    place.steward.import(logs(2)).ok();
    if let Some(vendor) = &place.vendor {
        vendor.next_writes([Answer::LoseReply]);
    } else {
        // The file lands, and the home never hears of it.
        let lose = "CREATE TRIGGER lose BEFORE INSERT ON chunks BEGIN SELECT raise(ABORT, 'lost'); END";
        place.steward.state().execute(lose, []).unwrap();
        place.steward.run("failed");
        place.steward.state().execute("DROP TRIGGER lose", []).unwrap();
    }
    assert_eq!(place.steward.run("succeeded")["rows"], 2);

    let knows_a_repeat = matches!(kind, "s3" | "gcs" | "azure_blob" | "bigquery" | "snowflake");
    let expected = ["log_000000", "log_000001"].map(|id| vec![id; if knows_a_repeat { 1 } else { 2 }]);
    assert_eq!(ids(&place.rows()), expected.concat());
}

fn a_busy_server_is_tried_again_when_it_says(kind: &str) {
    let (vendor, steward) = with_one_row(kind);
    let busy = |status, wait| Answer::Refuse(status, wait, String::new());
    let mut answers = [busy(429, &[("retry-after", "2")]), busy(503, &[("retry-after", "0")])].into_iter();
    let (state, notes) = (steward.state(), Arc::new(Mutex::new(Vec::new())));
    let seen = Arc::clone(&notes);
    vendor.on_writes(move |_| {
        let note: Option<String> = state.query_row("SELECT waiting FROM runs", [], |row| row.get(0)).unwrap();
        seen.lock().unwrap().extend(note.map(|note| note.split("again in ").nth(1).unwrap().to_owned()));
        answers.next().unwrap_or(Answer::Accept)
    });
    steward.run("succeeded");
    assert_eq!(*notes.lock().unwrap(), ["2 s.", "0 s."]);
    assert_eq!(steward.state().query_row("SELECT attempts FROM chunks", [], |row| row.get(0)), Ok(3));

    steward.import(logs(2)).ok();
    vendor.next_writes([busy(429, &[("retry-after", "61")])]);
    assert_has(&steward.run("failed")["error"], "a wait of 61 seconds");
    vendor.on_writes(|_| receiver::unavailable());
    assert_has(&steward.run("failed")["error"], "Gave up after 4 attempts");
    assert_eq!((vendor.writes().len(), vendor.rows().len()), (3 + 1 + 4, 1));
}

fn no_secret_appears_in_any_error_or_log(kind: &str) {
    let (vendor, steward) = with_one_row(kind);
    let (sent, secrets) = (Arc::new(Mutex::new(vendor.secrets.clone())), vendor.secrets.join(" "));
    let (seen, is_xml) = (Arc::clone(&sent), matches!(kind, "s3" | "azure_blob"));
    let echo = move |request: &hyper::Request<_>| {
        let credential = header(request, "authorization");
        seen.lock()
            .unwrap()
            .extend(credential.split([' ', '=']).next_back().filter(|own| own.len() > 8).map(String::from));
        let message = format!("Echo {secrets} {credential} ann@example.com");
        match is_xml {
            false => refuse(400, json!({ "error": { "message": message } })),
            true => refuse(400, format!("<Error><Code>Echo</Code><Message>{message}</Message></Error>")),
        }
    };

    vendor.on_writes(echo.clone());
    let service = Service::start(&steward);
    service.logs("Echo");
    let mut shown = service.log();
    drop(service);
    let mut show = |commands: &[&str]| {
        for command in commands {
            let output = steward.call(&command.split(' ').collect::<Vec<_>>());
            shown += &(output.stdout + &output.stderr);
        }
    };
    show(&["drain run", "drain test --json"]);
    // The sign-in service echoes too.
    vendor.script(echo);
    show(&["drain run --json", "drain test", "config", "drain show logs --json", "drain runs", "audit list --json"]);

    let mut secrets = sorted(sent.lock().unwrap().clone());
    secrets.dedup();
    for secret in secrets.iter().map(String::as_str).chain(["ann@example.com"]) {
        assert!(!shown.contains(secret), "{secret} is in: {shown}");
        steward.assert_nowhere_in_home(secret);
    }
}

/// Also that the proxy and the extra authority hold for every destination.
fn the_test_names_the_step_that_fails(kind: &str) {
    let vendor = Vendor::start(kind);
    let steward = vendor.steward();
    let steps = |check: &Value| {
        let steps = check["steps"].as_array().unwrap().iter();
        steps.map(|step| format!("{} {}", step["name"], step["status"]).replace('"', "")).collect::<Vec<_>>().join(", ")
    };
    let test = || steward.call(&["--json", "drain", "test", "logs"]).json();
    let work = if kind == "bigquery" { "Read the table" } else { "Write" };
    let clean_up = if matches!(kind, "s3" | "gcs" | "azure_blob") { ", Clean up passed" } else { "" };
    let passed = format!("Resolve passed, Connect passed, Sign in passed, {work} passed{clean_up}");
    assert_eq!(steps(&test()), passed);
    let probes = usize::from(matches!(kind, "splunk" | "sentinel" | "webhook"));
    assert_eq!(vendor.rows(), vec![r#"{"studio":"connection-test"}"#; probes]);

    vendor.point(&steward, &vendor.with_wrong_credentials(&steward));
    let check = test();
    assert_eq!(steps(&check), "Resolve passed, Connect passed, Sign in failed", "{check}");
    let remedy = match kind {
        "s3" => "secret access key",
        "gcs" | "bigquery" => "service account no longer exists",
        "azure_blob" => "account key",
        "snowflake" => "RSA_PUBLIC_KEY",
        "datadog" => "not an Application key",
        "splunk" => "Check the token",
        "sentinel" => "not its ID",
        _ => "credentials",
    };
    assert_has(&check["steps"][2]["remedy"], remedy);

    // Before any drain is saved.
    let network = vendor.internet.network(&steward);
    steward.apply(&network, &["--yes"]).ok();
    let draft = vendor.draft(&steward);
    let engine = steward.engine_at(Time::now());
    let test_draft = || json!(runtime().block_on(engine.test_draft(draft.clone())).unwrap());
    assert_eq!(steps(&test_draft()), passed);

    steward.apply(&network.replace("ca_file", "# ca_file"), &["--yes"]).ok();
    let check = test_draft();
    assert_eq!(steps(&check), "Resolve passed, Connect failed");
    assert_has(&check["steps"][1]["remedy"], "ca_file");
}
