//! What holds for any input, tried on seeded mixtures of values, scraps of them and separators.

use proptest::{
    prelude::*,
    sample::select,
    test_runner::{RngAlgorithm, TestRng, TestRunner},
};
use serde_json::Value;
use steward_pii::{Custom, Detector, Entity, Language, Scope};

use crate::{JSON, catalogue::VALUES, custom, masked, names, try_mask};

pub fn everything(language: Language, custom: Vec<Custom>) -> Detector {
    let entities: Vec<_> = Entity::ALL.iter().copied().filter(|entity| !entity.needs_model()).collect();
    Detector::new(&entities, language, custom, None).unwrap()
}

fn detectors() -> Vec<Detector> {
    let own = vec![custom(r"(?<=#)\w{2}|z\d", "a \"b\" \\ 1").unwrap()];
    let common = crate::detector(&[Entity::EmailAddress, Entity::PhoneNumber, Entity::CreditCard, Entity::IpAddress]);
    Language::ALL
        .into_iter()
        .map(|own| everything(own, Vec::new()))
        .chain([everything(Language::English, own), common])
        .collect()
}

fn text() -> impl Strategy<Value = String> {
    let values: Vec<_> =
        VALUES.iter().flat_map(|(_, valid, invalid)| valid.split('|').chain(invalid.split('|'))).collect();
    let signs = r#" | |.|,|-|:|::|/|://|@|%40|%|+|(|)|[|]|{|}|"|'|\|\n|<|>|<URL>|#|z|x|1|é|İ|😀|–|tel |in |Mr. |Ann Lee| Street"#;
    let piece = prop_oneof![
        3 => select(values.clone()).prop_map(String::from),
        1 => (select(values), 0..12_usize, 1..12_usize).prop_map(|(value, from, count)| value.chars().skip(from).take(count).collect()),
        5 => select(signs.split('|').chain(["\n", "\u{a0}", "\u{301}"]).collect::<Vec<_>>()).prop_map(String::from),
        1 => any::<char>().prop_map(String::from),
    ];
    prop::collection::vec(piece, 0..10).prop_map(|pieces| pieces.concat())
}

fn value() -> impl Strategy<Value = Value> {
    let leaf =
        prop_oneof![4 => text().prop_map(Value::from), 1 => any::<i64>().prop_map(Value::from), 1 => Just(Value::Null)];
    leaf.prop_recursive(4, 12, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((text(), inner.clone()), 0..4).prop_map(Value::from_iter),
            inner.prop_map(|inner| inner.to_string().into()),
        ]
    })
}

fn check<S: Strategy>(cases: u32, strategy: S, test: impl Fn(S::Value)) {
    let config = ProptestConfig { cases, failure_persistence: None, ..ProptestConfig::default() };
    let mut runner = TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let passes = |input| {
        test(input);
        Ok(())
    };
    runner.run(&strategy, passes).unwrap();
}

/// The value without its texts.
fn outline(value: &Value) -> Value {
    match value {
        Value::String(_) => "".into(),
        Value::Array(items) => items.iter().map(outline).collect(),
        Value::Object(members) => serde_json::json!({ "values": members.values().map(outline).collect::<Value>() }),
        other => other.clone(),
    }
}

#[test]
fn valid_json_stays_valid_keeps_its_outline_and_is_masked_once_and_for_all() {
    let detectors = detectors();
    check(3000, (value(), 0..detectors.len()), |(value, which)| {
        let once = try_mask(&detectors[which], JSON, &value.to_string()).unwrap();
        assert_eq!(outline(&serde_json::from_str(&once).unwrap()), outline(&value));
        assert_eq!(try_mask(&detectors[which], JSON, &once).unwrap(), once);
    });
}

#[test]
fn masking_a_text_twice_changes_nothing_more() {
    let detectors = detectors();
    check(20_000, (text(), 0..detectors.len()), |(text, which)| {
        let once = masked(&detectors[which], &text);
        assert_eq!(masked(&detectors[which], &once), once);
    });
}

#[test]
fn no_text_panics_and_every_span_is_a_part_of_it() {
    let has_sound_spans = |detector: &Detector, text: &str| {
        let spans = detector.find(text, Scope::Everything).unwrap();
        assert!(spans.iter().all(|span| text.get(span.range.clone()).is_some_and(|part| !part.is_empty())));
    };
    let detectors = detectors();
    check(5000, prop_oneof![text(), any::<String>()], |text| {
        detectors.iter().for_each(|own| has_sound_spans(own, &text))
    });
    let with_names = names::detector(Entity::ALL);
    check(150, text(), |text| has_sound_spans(&with_names, &text));
}
