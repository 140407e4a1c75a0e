//! `steward serve` as Studio's PII_URL, and as stock Presidio.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpStream,
};

use crate::{
    detectors::model_for,
    redaction::{EMAILS, redact},
    support::{service::Service, *},
};

const TEXT: &str = "😀 é ann@example.com, 4111 1111 1111 1111";
const MASKED: &str = "😀 é <EMAIL_ADDRESS>, <CREDIT_CARD>";
const TYPES: [&str; 2] = ["EMAIL_ADDRESS", "CREDIT_CARD"];

fn start() -> (Service, Steward) {
    let steward = Steward::new();
    (Service::start(&steward), steward)
}

#[track_caller]
fn ok(service: &Service, path: &str, body: Value) -> Value {
    let (status, answer) = service.post(path, body);
    assert_eq!(status, 200, "{answer}");
    answer
}

fn real_presidio(path: &str, body: &Value) -> Value {
    let request =
        reqwest::Client::builder().no_proxy().build().unwrap().post(setting("TEST_PRESIDIO") + "/stock" + path);
    runtime().block_on(async { request.json(body).send().await?.json().await }).unwrap()
}

fn places(spans: &Value) -> Vec<String> {
    let place = |span: &Value| format!("{} {}..{}", span["entity_type"].as_str().unwrap(), span["start"], span["end"]);
    sorted(spans.as_array().unwrap().iter().map(place).collect())
}

fn span(kind: &str, start: usize, end: usize, score: f64) -> Value {
    json!({ "entity_type": kind, "start": start, "end": end, "score": score })
}

#[test]
fn every_endpoint_answers_without_a_token_in_code_points() {
    let (service, _home) = &start();
    assert_eq!(service.ask("/health", &[], None), (200, r#"{"status":"ok"}"#.into()));
    let supported = |query: &str| service.ask(&format!("/supportedentities{query}"), &[], None).1;
    assert!(supported("").contains("US_SSN") && supported("?language=pt").contains("BR_CPF"));
    assert!(!supported("?language=pt").contains("US_SSN"));

    let one = json!({ "text": TEXT, "language": "en", "entities": TYPES, "correlation_id": "x", "unknown": 1 });
    let spans = ok(service, "/analyze", one.clone());
    assert_eq!(places(&spans), ["CREDIT_CARD 21..40", "EMAIL_ADDRESS 4..19"]);
    assert_eq!(places(&spans), places(&real_presidio("/analyze", &one)));
    assert_eq!(ok(service, "/redact", one), json!({ "text": MASKED }));
    assert_eq!(ok(service, "/anonymize", json!({ "text": TEXT, "analyzer_results": spans }))["text"], MASKED);

    let (texts, masked) = (["", TEXT, "plain"], json!({ "texts": ["", MASKED, "plain"] }));
    assert_eq!(ok(service, "/analyze_batch", json!({ "texts": texts, "entities": TYPES })), json!([[], spans, []]));
    assert_eq!(ok(service, "/analyze", json!({ "text": texts, "entities": TYPES })), json!([[], spans, []]));
    assert_eq!(ok(service, "/redact_batch", json!({ "texts": texts, "entities": TYPES })), masked);
    let items = json!([{ "text": "" }, { "text": TEXT, "analyzer_results": spans }, { "text": "plain", "analyzer_results": [] }]);
    assert_eq!(ok(service, "/anonymize_batch", json!({ "items": items })), masked);
    assert_eq!(ok(service, "/redact_batch", json!({ "texts": [], "entities": TYPES })), json!({ "texts": [] }));
}

#[test]
fn studios_patterns_nested_json_and_cut_strings_are_masked() {
    let (service, _home) = &start();
    let (text, patterns) =
        ("e123456 ann@example.com", json!([{ "name": "Staff", "regex": r"E\d{6}", "replacement": "STAFF" }]));
    let only = json!({ "text": text, "entities": [], "patterns": patterns });
    let spans = ok(service, "/analyze", only.clone());
    assert_eq!((places(&spans), &spans[0]["score"]), (vec!["CUSTOM_0 0..7".into()], &json!(1.0)));
    assert_eq!(ok(service, "/redact", only)["text"], "<STAFF> ann@example.com");
    let items = json!({ "items": [{ "text": text, "analyzer_results": spans }], "patterns": patterns });
    assert_eq!(ok(service, "/anonymize_batch", items)["texts"][0], "<STAFF> ann@example.com");

    let body = r#"{"texts": ["\ud83d ann@example.com", "{\"to\": \"x\\nann\\u0040example.com\"}"], "entities": ["EMAIL_ADDRESS", "NEW"]}"#;
    let wanted = json!({ "texts": ["\u{fffd} <EMAIL_ADDRESS>", r#"{"to": "x\n<EMAIL_ADDRESS>"}"#] });
    assert_eq!(service.ask("/redact_batch", &[], Some(body.into())), (200, wanted.to_string()));
}

#[test]
fn operators_and_overlaps_give_what_real_presidio_gives() {
    let (service, _home) = &start();
    let apart = json!([span("EMAIL_ADDRESS", 4, 19, 1.0), span("CREDIT_CARD", 21, 40, 1.0)]);
    let salt = "sixteen bytes, or more";
    let operators = [
        json!({ "type": "replace" }),
        json!({ "type": "replace", "new_value": "é😀" }),
        json!({ "type": "redact" }),
        json!({ "type": "keep" }),
        json!({ "type": "mask", "masking_char": "•", "chars_to_mask": 4, "from_end": true }),
        json!({ "type": "mask", "masking_char": "*", "chars_to_mask": 99, "from_end": false }),
        json!({ "type": "hash", "salt": salt }),
        json!({ "type": "hash", "hash_type": "sha512", "salt": salt }),
    ];
    let operated = operators.iter().flat_map(|own| [json!({ "DEFAULT": own }), json!({ "CREDIT_CARD": own })]);
    let overlapping = [
        json!([span("A", 4, 10, 0.5), span("A", 8, 19, 0.6)]),
        json!([span("A", 4, 19, 0.1), span("B", 8, 19, 1.0)]),
        json!([span("A", 4, 19, 0.9), span("B", 4, 19, 0.5)]),
        json!([span("A", 4, 19, 0.5), span("B", 4, 19, 0.5)]),
        json!([span("A", 21, 25, 0.5), span("A", 26, 30, 0.5)]),
        json!([span("A", 4, 12, 0.5), span("B", 8, 19, 0.9)]),
        json!([]),
    ];
    let cases = operated.map(|operators| (apart.clone(), operators)).chain(overlapping.map(|spans| (spans, json!({}))));
    for (spans, operators) in cases {
        let body = json!({ "text": TEXT, "analyzer_results": spans, "anonymizers": operators });
        assert_eq!(ok(service, "/anonymize", body.clone()), real_presidio("/anonymize", &body), "{body}");
    }

    let by = |operator: Value| json!({ "text": TEXT, "entities": TYPES, "analyzer_results": apart, "operators": { "DEFAULT": operator } });
    for key in [16, 24, 32].map(|length| "k".repeat(length)) {
        let sealed = ok(service, "/anonymize", by(json!({ "type": "encrypt", "key": key })));
        let opening = json!({ "text": sealed["text"], "anonymizer_results": sealed["items"], "deanonymizers": { "DEFAULT": { "type": "decrypt", "key": key } } });
        assert_ne!(sealed["text"], TEXT);
        assert_eq!(real_presidio("/deanonymize", &opening)["text"], TEXT);
    }
    assert_eq!(ok(service, "/redact", by(json!({ "type": "redact" })))["text"], "😀 é , ");
    let hashed = || ok(service, "/redact", by(json!({ "type": "hash" })));
    assert_ne!(hashed(), hashed(), "a hash without a salt gets a random one");
}

#[test]
fn stock_presidios_fields_are_honoured() {
    let (service, _home) = &start();
    let analyze = |mut body: Value| {
        body["text"] = "Ann@example.com, then 415-555-0132, zip 12345, passport A12803456".into();
        ok(service, "/analyze", body)
    };
    let (email, phone) = ("EMAIL_ADDRESS 0..15", "PHONE_NUMBER 22..34");
    let zip = json!([{ "name": "Zip", "supported_language": "en", "supported_entity": "ZIP", "deny_list": ["then"], "patterns": [{ "name": "five", "regex": r"\b\d{5}\b", "score": 0.3 }] }]);
    for (mut body, wanted) in [
        (json!({}), &[email, phone][..]),
        (json!({ "score_threshold": 0.5 }), &[email]),
        (json!({ "score_threshold": 0.5, "context": ["phone"] }), &[email, phone]),
        (json!({ "score_threshold": 0.4, "entities": ["US_PASSPORT"] }), &["US_PASSPORT 56..65"]),
        (json!({ "allow_list": ["Ann@example.com", "415"] }), &[phone]),
        (json!({ "allow_list": ["^ann@"], "allow_list_match": "regex" }), &[phone]),
        (json!({ "allow_list": ["^ann@"], "allow_list_match": "regex", "regex_flags": 0 }), &[email, phone]),
        (json!({ "entities": ["ZIP"], "ad_hoc_recognizers": zip }), &["ZIP 17..21", "ZIP 40..45"]),
        (json!({ "entities": ["ZIP"], "ad_hoc_recognizers": zip, "score_threshold": 0.4 }), &["ZIP 17..21"]),
    ] {
        body.as_object_mut().unwrap().entry("entities").or_insert(json!(["EMAIL_ADDRESS", "PHONE_NUMBER"]));
        assert_eq!(places(&analyze(body.clone())), wanted, "{body}");
    }
    let explanation = |asked| {
        analyze(json!({ "entities": TYPES, "return_decision_process": asked }))[0]["analysis_explanation"].take()
    };
    assert_eq!([explanation(false), explanation(true)["score"].take()], [Value::Null, json!(1.0)]);
}

#[test]
fn without_a_list_every_type_is_found_once_the_model_is_there() {
    let (service, steward) = &start();
    let body = json!({ "texts": ["Maria Gonzalez of Microsoft lives in Madrid.", "00:1A:2B:3C:4D:5E"] });
    let (status, refusal) = service.post("/redact_batch", body.clone());
    assert_eq!(status, 500);
    assert_has(&refusal["detail"], "steward model fetch");
    steward.apply(&model_for("en"), &[]).ok();
    let wanted = json!(["<PERSON> of <ORGANIZATION> lives in <LOCATION>.", "<MAC_ADDRESS>"]);
    assert_eq!(ok(service, "/redact_batch", body)["texts"], wanted);
}

#[test]
fn a_wrong_request_is_refused_without_quoting_it() {
    let (service, _home) = &start();
    let operator = |own: Value| json!({ "text": TEXT, "entities": TYPES, "anonymizers": { "DEFAULT": own } });
    let slow = json!({ "texts": [TEXT, "x".repeat(5000)], "entities": [], "patterns": [{ "regex": r"(x+)+\1y" }] });
    for (path, body, status) in [
        ("/redact", json!({ "text": TEXT, "entities": [], "patterns": [{ "regex": "(" }] }), 400),
        ("/redact", json!({ "entities": TYPES }), 422),
        ("/redact", json!({ "text": [TEXT] }), 422),
        ("/redact_batch", json!({ "texts": TEXT }), 422),
        ("/analyze_batch", json!({ "texts": [null] }), 422),
        ("/anonymize_batch", json!({}), 422),
        ("/anonymize", json!({ "text": TEXT, "analyzer_results": [span("A", 4, 41, 1.0)] }), 422),
        ("/anonymize", json!({ "text": TEXT, "analyzer_results": [span("A", 5, 4, 1.0)] }), 422),
        ("/redact", operator(json!({ "type": "custom" })), 422),
        ("/redact", operator(json!({ "type": "encrypt", "key": "short" })), 422),
        ("/analyze", json!({ "text": TEXT, "entities": TYPES, "language": "xx" }), 500),
        ("/analyze", json!({ "text": TEXT, "entities": ["PL_PESEL"] }), 500),
        ("/redact_batch", slow, 500),
    ] {
        let (found, answer) = service.post(path, body.clone());
        assert_eq!(found, status, "{body}");
        assert!(answer["detail"].is_string() && answer["error"].is_string() && !answer.to_string().contains("ann@"));
    }
    assert_eq!(service.ask("/analyze", &[], Some(b"{\"text\": \"\xff".into())).0, 422);

    let mut socket = TcpStream::connect(service.url.trim_start_matches("http://")).unwrap();
    write!(socket, "POST /redact HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}\r\n\r\n", (80 << 20) + 1).unwrap();
    assert_has(BufReader::new(socket).lines().next().unwrap().unwrap(), "413");
    assert!(!service.log().contains("ann@"));
}

#[test]
fn studios_full_load_keeps_its_order() {
    let (service, _home) = &start();
    std::thread::scope(|scope| {
        for request in 0..64 {
            scope.spawn(move || {
                let texts = |to: &str| Vec::from_iter((0..200).map(|text| format!("{request} {text} {to}")));
                let answer = ok(service, "/redact_batch", json!({ "texts": texts(TEXT), "entities": TYPES }));
                assert_eq!(answer["texts"], json!(texts(MASKED)));
            });
        }
    });
}

#[test]
fn the_endpoints_detect_natively_even_with_pii_url_set_and_serve_another_steward() {
    let (mut server, mut client) = (Steward::new(), Steward::with(&EMAILS.replace("\"]", "\", \"URL\"]")));
    server.environment = vec![("PII_URL", setting("TEST_PRESIDIO") + "/studio")];
    let service = Service::start(&server);
    client.environment = vec![("PII_URL", service.url.clone())];
    assert_eq!(redact(&client, &["--text"], "😀 app.py ann@example.com").ok().stdout, "😀 app.py <EMAIL_ADDRESS>");
}
