//! Bank accounts and wallets.

use std::ops::Range;

use iban::Iban;

use super::groups::{DASH, DOT, SPACE, UNDERSCORE, separator};
use crate::{Entity, Span};

/// The country fixes the length, so an IBAN is found with letters right before or after it too.
pub fn iban(text: &str, word: Range<usize>, spans: &mut Vec<Span>) {
    let bytes = text.as_bytes();
    let digits = word.start + bytes[word.clone()].iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
    if digits < word.start + 2
        || !bytes.get(digits + 1).is_some_and(u8::is_ascii_digit)
        || bytes[digits - 2..digits].iter().all(u8::is_ascii_hexdigit) && word.len() >= 32
    {
        return;
    }
    // The remainder by 97 is kept up as the characters come, so the library is asked only about likely ones.
    let fold = |remainder: u32, byte: &u8| match char::from(*byte).to_digit(36).unwrap_or(0) {
        digit @ ..10 => (remainder * 10 + digit) % 97,
        letter => (remainder * 100 + letter) % 97,
    };
    let (start, mut end, mut remainder) = (digits - 2, digits + 2, 0);
    for length in 5..=34 {
        if !bytes.get(end).is_some_and(u8::is_ascii_alphanumeric) {
            let Some((SPACE | DASH | DOT | UNDERSCORE, next)) = separator(text, end) else { return };
            end = next;
        }
        let Some(byte) = bytes.get(end).filter(|byte| byte.is_ascii_alphanumeric()) else { return };
        (remainder, end) = (fold(remainder, byte), end + 1);
        if length >= 15
            && bytes[start..start + 4].iter().fold(remainder, fold) == 1
            && !bytes.get(end).is_some_and(u8::is_ascii_digit)
        {
            let compact: String =
                text[start..end].chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_uppercase()).collect();
            // The library's copy of the registry lacks Pakistan.
            if compact.parse::<Iban>().is_ok() || compact.starts_with("PK") && length == 24 {
                return spans.push(Span::new(Entity::IbanCode, start..end, 1.0));
            }
        }
    }
}

pub fn bitcoin(text: &str, word: Range<usize>, spans: &mut Vec<Span>) {
    let address = &text[word.clone()];
    let is_valid = match address.as_bytes() {
        [b'1' | b'3', ..] if address.len() <= 35 && !address.contains('0') => {
            bs58::decode(address).with_check(None).into_vec().is_ok()
        }
        [b'b' | b'B', b'c' | b'C', b'1', ..] => bech32::segwit::decode(address).is_ok(),
        _ => false,
    };
    spans.extend(is_valid.then(|| Span::new(Entity::Crypto, word, 1.0)));
}
