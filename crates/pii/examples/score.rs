//! Scores detection on a folder's `cases.jsonl` and `labelled.jsonl`, and fails below the bars.
//! Usage: score FOLDER MODEL_FOLDER [--misses]

use std::{collections::BTreeMap, fs, path::Path, process::ExitCode, sync::Arc};

use serde_json::Value;
use steward_pii::{Detector, Entity, Language, Model, Scope, Span, without_nested};

const LABELLED: &str = "LOCATION PERSON CREDIT_CARD DATE_TIME PHONE_NUMBER NRP EMAIL_ADDRESS URL IBAN_CODE US_SSN IP_ADDRESS US_DRIVER_LICENSE";

/// A type, and offsets in code points.
type Found = (String, u64, u64);

fn lines(path: &Path) -> Vec<Value> {
    let text = fs::read_to_string(path).unwrap_or_else(|cause| panic!("cannot read {}: {cause}", path.display()));
    text.lines()
        .filter(|line| !line.trim().is_empty())
        .map(|line| serde_json::from_str(line).expect("each line is JSON"))
        .collect()
}

fn found(detector: &Detector, text: &str) -> Vec<Found> {
    let mut spans = detector.find(text, Scope::Everything).expect("there are no custom patterns");
    // Of spans alike the later stays, and ties go by the alphabet.
    spans.sort_by(|a, b| b.kind.cmp(&a.kind));
    let points = |at| text[..at].chars().count() as u64;
    without_nested(spans)
        .into_iter()
        .map(|Span { range, kind, .. }| (kind.into(), points(range.start), points(range.end)))
        .collect()
}

fn number(value: &Value) -> u64 {
    value.as_u64().expect("offsets are numbers")
}

fn share_of_cases(folder: &Path, model: &Arc<Model>) -> f64 {
    let cases = lines(&folder.join("cases.jsonl"));
    let passed = cases.iter().filter(|case| {
        let [language, id, text] = ["language", "entity", "text"].map(|key| case[key].as_str().unwrap_or_default());
        let (entity, language) =
            Entity::from_id(id).zip(Language::from_code(language)).expect("the type and the language are known");
        let detector =
            Detector::new(&[entity], language, Vec::new(), Some(Arc::clone(model))).expect("it has the model");
        let wanted: Vec<Found> = case["spans"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|span| (id.into(), number(&span[0]), number(&span[1])))
            .collect();
        let found = found(&detector, text);
        if found != wanted {
            println!("differs: {text:?} gave {found:?}, not {wanted:?}");
        }
        found == wanted
    });
    let passed = passed.count();
    println!("Cases: {passed} of {}\n", cases.len());
    passed as f64 / cases.len() as f64
}

/// F1 by type, with exact offsets.
fn score_labelled(folder: &Path, model: &Arc<Model>, shows_misses: bool) -> BTreeMap<String, f64> {
    let entities: Vec<_> = LABELLED.split(' ').filter_map(Entity::from_id).collect();
    let detector =
        Detector::new(&entities, Language::English, Vec::new(), Some(Arc::clone(model))).expect("it has the model");
    let mut counts = BTreeMap::<String, [f64; 3]>::new();
    for sentence in lines(&folder.join("labelled.jsonl")) {
        let text = sentence["text"].as_str().unwrap_or_default();
        let span = |span: &Value| {
            (span["entity"].as_str().unwrap_or_default().into(), number(&span["start"]), number(&span["end"]))
        };
        let (wanted, found): (Vec<Found>, _) =
            (sentence["spans"].as_array().into_iter().flatten().map(span).collect(), found(&detector, text));
        for (column, spans, others) in [(1, &found, &wanted), (2, &wanted, &found)] {
            for span @ (kind, start, end) in spans {
                for name in [kind, "All"] {
                    let counts = counts.entry(name.into()).or_default();
                    (counts[0], counts[column]) =
                        (counts[0] + f64::from(column == 1 && others.contains(span)), counts[column] + 1.0);
                }
                if shows_misses && !others.contains(span) {
                    let part: String = text.chars().take(*end as usize).skip(*start as usize).collect();
                    println!("{} {kind} {part:?} in {text:?}", if column == 1 { "extra" } else { "missed" });
                }
            }
        }
    }
    println!("| Type | Spans | Precision | Recall | F1 |\n|---|---|---|---|---|");
    let rows = counts.into_iter().map(|(name, [right, found, wanted])| {
        let f1 = 2.0 * right / (found + wanted);
        println!("| {name} | {wanted} | {:.3} | {:.3} | {f1:.3} |", right / found.max(1.0), right / wanted.max(1.0));
        (name, f1)
    });
    rows.collect()
}

fn main() -> ExitCode {
    let [_, folder, model, flags @ ..] = &std::env::args().collect::<Vec<_>>()[..] else {
        eprintln!("Usage: score FOLDER MODEL_FOLDER [--misses]");
        return ExitCode::from(2);
    };
    let model = Arc::new(Model::load(model.as_ref()).expect("the model loads"));
    let (cases, f1) =
        (share_of_cases(folder.as_ref(), &model), score_labelled(folder.as_ref(), &model, !flags.is_empty()));
    ExitCode::from(u8::from(cases < 0.98 || f1["All"] < 0.72 || f1["PERSON"] < 0.82))
}
