//! JSON, and JSON in strings.

use serde_json::json;
use steward_pii::Entity::{CreditCard, EmailAddress, PhoneNumber};

use crate::{JSON, detector, try_mask};

fn masked(json: &str) -> String {
    try_mask(&detector(&[EmailAddress, CreditCard, PhoneNumber]), JSON, json).unwrap()
}

#[test]
fn only_what_is_masked_changes() {
    assert_eq!(
        masked(r#" { "a" : [1.50, 1e400, 4111111111111111, "\u00e9\/\ud83d\nann\u0040example.com\t"], "a": null }"#),
        r#" { "a" : [1.50, 1e400, 4111111111111111, "\u00e9\/\ud83d\n<EMAIL_ADDRESS>\t"], "a": null }"#
    );
    // The number stands alone only once the card is masked.
    assert_eq!(masked(r#""\u00e9 4111111111111111(415) 555-0132 \/""#), r#""\u00e9 <CREDIT_CARD><PHONE_NUMBER> \/""#);
}

#[test]
fn keys_that_mask_alike_keep_their_values() {
    assert_eq!(
        masked(r#"{"ann@example.com":1,"bob@example.com":2,"<EMAIL_ADDRESS>_2":3}"#),
        r#"{"<EMAIL_ADDRESS>":1,"<EMAIL_ADDRESS>_3":2,"<EMAIL_ADDRESS>_2":3}"#
    );
}

#[test]
fn json_in_a_string_is_opened_and_stays_json() {
    let nest = |inner: &str| (0..3).fold(inner.to_owned(), |inner, _| json!({ "body": inner }).to_string());
    assert_eq!(
        masked(&nest(r#"{"to":"x\nann\u0040example.com","card":4111111111111111,"n":[-1.5e3,true]}"#)),
        nest(r#"{"to":"x\n<EMAIL_ADDRESS>","card":"<CREDIT_CARD>","n":[-1.5e3,true]}"#)
    );
    assert_eq!(masked(&nest("[4111111111111111]")), nest(r#"["<CREDIT_CARD>"]"#));
}

#[test]
fn json_that_was_cut_off_is_masked_as_text() {
    let wrap = |inner: &str| json!([inner]).to_string();
    assert_eq!(
        masked(&wrap(r#"{"to":"ann@example.com","note":"call\n415-555-0132\tor"#)),
        wrap(r#"{"to":"<EMAIL_ADDRESS>","note":"call\n<PHONE_NUMBER>\tor"#)
    );
}

#[test]
fn any_depth_is_masked() {
    let deep = |inner: &str| format!("{}\"{inner}\"{}", "[{\"k\":".repeat(50_000), "}]".repeat(50_000));
    assert_eq!(masked(&deep("ann@example.com")), deep("<EMAIL_ADDRESS>"));
}
