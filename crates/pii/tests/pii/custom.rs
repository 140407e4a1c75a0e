//! The admin's own patterns, and texts that are made to be slow.

use steward_pii::{Detector, Document, Entity, Language};

use crate::{assert_masks, custom, masked, properties::everything, try_mask};

fn with(regex: &str) -> Detector {
    Detector::new(&[Entity::EmailAddress], Language::English, vec![custom(regex, "OWN").unwrap()], None).unwrap()
}

#[test]
fn patterns_match_as_in_studio() {
    for (regex, text) in [
        (r"E\d{6}", "é «E123456» and «e654321», not E123"),
        (r"^pin.+?end$", "x\n«pin 1\n2 end»\ny"),
        (r"\d*", "a«12»é"),
        (r"(?<=token=)\w+", "😀 TOKEN=«abc» abc"),
        (r"(?<!no-)secret(?!ary)", "«secret», no-secret, secretary"),
        (r"(?=\d)\d?", "a«1»é"),
        (r"\b(\w+)-\1\b", "«ab-ab» ab-cd"),
        (r"é(?=!)", "«É»! é"),
        (r"[\w-.]+@corp", "to «a-b.c@corp»"),
        (r"[.-\d]{5}", "to «1-2.3»"),
        (r"\<b\>\/", "a «<b>/»"),
        (r"{{\w+}}", "a «{{name}}»"),
        (r"(?<=key=).{8}", "key=«12345678» and the rest"),
        (r"<own>\w+</own>", "«<OWN>hunter2</OWN>» and <OWN>"),
        (r"sk-\w{20,256}", "«sk-abcdefghijklmnopqrstuvwxyz» sk-short"),
        (r"[A-Z]+", "«abc», 1"),
        (r#"(?<="pin":")[^"]+"#, r#"{"pin":"«12ab»","other":"12ab"}"#),
    ] {
        assert_masks(&with(regex), "OWN", &[text]);
    }
}

#[test]
fn the_token_is_the_replacement_in_angle_brackets() {
    for (replacement, token) in [("ID", "<ID>"), ("<ID>", "<ID>"), ("", "<>"), ("$1 \\1", "<$1 \\1>")] {
        let detector = Detector::new(&[], Language::English, vec![custom("(x)", replacement).unwrap()], None).unwrap();
        assert_eq!(masked(&detector, "x"), token);
    }
}

#[test]
fn a_pattern_that_is_not_valid_is_refused() {
    for regex in ["(", "[a", r"\9", "(?<=a"] {
        assert!(custom(regex, "").is_err(), "{regex}");
    }
}

/// Scenario 18. A search that took quadratic time here would not end.
#[test]
fn an_address_after_a_long_run_is_masked() {
    let dots = ".".repeat(1_200_000);
    assert_eq!(masked(&with("(x+)+y"), &format!("{dots}ann@example.com")), dots + "<EMAIL_ADDRESS>");
    let run = "x".repeat(5000);
    assert_eq!(masked(&with("(x+)+y"), &format!("{run} ann@example.com")), run + " <EMAIL_ADDRESS>");

    let detector = everything(Language::English, Vec::new());
    for unit in
        ["a", "1", "1 ", "1.", "a.", "a-", "@", "a@", ":", "1:", "a://", "(1", "%40a", "<", "\"", "[", "é", "GB82 "]
    {
        let text = unit.repeat(200_000 / unit.len()) + "\nann@example.com";
        assert!(masked(&detector, &text).ends_with("\n<EMAIL_ADDRESS>"), "{unit}");
    }
}

#[test]
fn lookaround_works_on_a_long_text() {
    let filler = "some words, ".repeat(250_000);
    assert_eq!(masked(&with(r"(?<=id:)\d+"), &format!("{filler}id:42")), filler + "id:<OWN>");
}

#[test]
fn a_pattern_that_runs_out_of_its_budget_withholds_the_text() {
    for (regex, text) in [(r"(x+)+\1y", "x".repeat(5000)), (r"(?=.*[yz]\d)x", "x".repeat(250_000))] {
        let error = try_mask(&with(regex), Document::Text, &(text + "zy ann@example.com")).unwrap_err();
        assert!(error.0.contains("\"Own\" ran out of its budget"), "{error}");
    }
}
