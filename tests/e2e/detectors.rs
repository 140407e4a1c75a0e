//! What redaction depends on: the name model, and an external Presidio, which is the real one.

use std::{fs, path::Path};

use hyper::{Response, body::Bytes};

use crate::{
    redaction::{ADDRESS, EMAILS, log_with, redact},
    support::{
        receiver::serve,
        relay::{Fault, Relay},
        *,
    },
};

const NAMES: &str = "[redaction.logs]\nentities = [\"PERSON\"]\n";
const LETTER: &str = "Please call Maria Gonzalez today.";

/// A setting that uses the model where it lies.
pub fn model_for(language: &str) -> String {
    format!("[redaction.models]\n{language} = \"{}\"\n", setting("TEST_MODEL"))
}

fn present(steward: &Steward) -> Vec<Value> {
    let models = steward.json(&["model", "list"]);
    models
        .as_array()
        .unwrap()
        .iter()
        .filter(|info| info["isPresent"] == true)
        .map(|info| info["language"].clone())
        .collect()
}

/// Serves the default English model as the hub does: behind a redirect. `spoil` may change each file.
fn hub(spoil: fn(Vec<u8>) -> Vec<u8>) -> (&'static str, String) {
    let port = serve(None, move |request| async move {
        let (path, reply) = (request.uri().path(), Response::builder());
        let reply = match (path.strip_prefix("/dslim/distilbert-NER/resolve/main/"), path.strip_prefix("/files/")) {
            (Some(name), _) => reply.status(302).header("location", format!("/files/{name}")).body(Bytes::new()),
            (_, Some(name)) => {
                reply.body(spoil(fs::read(Path::new(&setting("TEST_MODEL")).join(name)).unwrap()).into())
            }
            _ => reply.status(404).body(Bytes::new()),
        };
        reply.ok()
    });
    ("HF_ENDPOINT", format!("http://127.0.0.1:{port}"))
}

#[test]
fn without_the_model_nothing_passes_until_it_is_copied_from_a_folder() {
    let (steward, remedy) = (Steward::with(&drain(FOLDER)), ["dslim/distilbert-NER", "steward model fetch"]);
    steward.import(log_with("log", json!({ "text": LETTER }))).ok();
    steward.apply(&(drain(FOLDER) + NAMES), &[]).ok();
    assert_has(steward.run("failed"), remedy[1]);
    steward.import(log_with("later", json!({ "text": "Ask Peter Novak." }))).fails(1, &remedy);
    steward.assert_nowhere_in_home("Novak");
    assert_eq!(redact(&steward, &["--text"], LETTER).fails(1, &remedy).stdout, "");
    assert!(steward.lines().is_empty());

    steward.call(&["model", "fetch", "nowhere"]).fails(1, &["nowhere/config.json"]);
    steward.call(&["model", "fetch", &setting("TEST_MODEL")]).ok();
    assert_eq!(present(&steward), ["en"]);
    steward.run("succeeded");
    assert_eq!(steward.rows("workflow_logs")[0]["executionData"]["text"], "Please call <PERSON> today.");
    assert_has(steward.json(&["audit", "list"]), "model.fetched");
}

#[test]
fn the_model_comes_from_the_hub_by_name_whole_or_not_at_all() {
    let mut steward = Steward::with(NAMES);
    steward.environment = vec![hub(|file| file[..file.len().min(1 << 20)].into())];
    steward.call(&["model", "fetch"]).fails(1, &["The weights are damaged"]);
    let multilingual = ["Davlan/distilbert-base-multilingual-cased-ner-hrl", "404", "steward model fetch FOLDER"];
    steward.call(&["model", "fetch", "--language", "es"]).fails(1, &multilingual);
    assert!(files_under(&steward.path("home/models")).is_empty());

    steward.environment = vec![hub(|file| file)];
    assert_has(steward.in_terminal("model fetch", "").ok().stdout, " MB of 260.80 MB");
    assert_eq!(redact(&steward, &["--text"], LETTER).ok().stdout, "Please call <PERSON> today.");
}

#[test]
fn each_language_has_its_own_model() {
    let steward = Steward::with(&format!("{NAMES}language = 'pl'\n{}", model_for("pl")));
    assert_eq!(present(&steward), ["pl"]);
    assert_eq!(redact(&steward, &["--text"], "Klient: Anna Nowak").ok().stdout, "Klient: <PERSON>");
    redact(&steward, &["--text", "--language", "it"], LETTER).fails(1, &["steward model fetch --language it"]);
    steward.apply("[redaction.models]\nen = '../../elsewhere'\n", &["--yes"]).fails(2, &["is not a model"]);
}

#[test]
fn an_external_presidio_detects_instead_whether_stock_or_studios() {
    let stage = r#"[redaction.logs]
        entities = ["PERSON", "EMAIL_ADDRESS", "URL", "VIN"]
        patterns = [{ name = "Staff", regex = 'E\d{6}', replacement = "STAFF" }]"#;
    let row = |[name, address, file, vin, staff]: [&str; 5]| json!({ "a": format!("😀 é, please call {name} at {address}"), address: [json!([file]).to_string(), vin, staff, "", " "] });
    for flavour in ["stock", "studio"] {
        let mut steward = Steward::with(stage);
        steward.environment = vec![("PII_URL", format!("{}/{flavour}/", setting("TEST_PRESIDIO")))];
        // There is no model here, and only Presidio takes `app.py` for a URL. It knows no VINs.
        let input = row(["Maria Gonzalez", ADDRESS, "app.py", "1M8GDM9AXKP042788", "E123456"]);
        let wanted = row(["<PERSON>", "<EMAIL_ADDRESS>", "<URL>", "<VIN>", "<STAFF>"]);
        assert_eq!(redact(&steward, &[], input.to_string()).ok().json(), wanted, "{flavour}");
        assert_eq!(
            redact(&steward, &["--text"], "a ".repeat(500_001)).fails(1, &["longer than Presidio takes"]).stdout,
            ""
        );
    }
}

/// Scenario 20.
#[test]
fn while_presidio_is_down_nothing_leaves_and_the_rows_go_later() {
    let studio = Studio::new();
    studio.add_log("log", json!({ "to": ADDRESS }));
    let link = Relay::start(setting("TEST_PRESIDIO").rsplit(':').next().unwrap().parse().unwrap(), -1, Fault::Cut);
    let mut steward = Steward::with(&(studio.store() + &drain(FOLDER) + EMAILS));
    steward.environment = vec![("PII_URL", format!("http://127.0.0.1:{}/studio", link.port))];
    assert_has(steward.run("failed"), "The Presidio service at PII_URL failed");
    assert!(steward.lines().is_empty());
    assert_eq!(studio.sql("SELECT execution_data->>'to' FROM workflow_execution_logs"), [ADDRESS]);

    link.mend();
    assert_eq!(steward.run("succeeded")["rows"], 1);
    assert_eq!(steward.rows("workflow_logs")[0]["executionData"], json!({ "to": "<EMAIL_ADDRESS>" }));
}

#[test]
fn a_detector_that_refuses_or_answers_nonsense_fails_the_work() {
    let beyond = r#"[[{"entity_type": "EMAIL_ADDRESS", "start": 0, "end": 99}]]"#;
    for (status, answer) in
        [(200, "[]"), (200, "<html>"), (200, beyond), (404, "[]"), (400, "Cannot read ann@example.com")]
    {
        let port = serve(None, move |request| async move {
            let (status, body) =
                if request.method() == "GET" { (200, r#"["EMAIL_ADDRESS"]"#) } else { (status, answer) };
            Response::builder().status(status).body(body.into()).ok()
        });
        let mut steward = Steward::with(EMAILS);
        steward.environment = vec![("PII_URL", format!("http://127.0.0.1:{port}"))];
        let output = redact(&steward, &["--text"], ADDRESS).fails(1, &["PII_URL"]);
        assert!(output.stdout.is_empty() && !output.stderr.contains(ADDRESS), "{}", output.stderr);
        steward.import(log_with("log", json!({ "to": ADDRESS }))).fails(1, &["PII_URL"]);
        steward.assert_nowhere_in_home(ADDRESS);
    }
}
