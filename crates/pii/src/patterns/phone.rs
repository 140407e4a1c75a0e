//! Phone numbers, judged by libphonenumber's rules.

use std::sync::LazyLock;

use regex::Regex;
use rlibphonenumber::{PhoneNumber, Region};

use super::{
    continues_number, follows_word,
    groups::{DASH, DOT, SLASH, SPACE, separator},
    is_word_at, number_continues,
};
use crate::{Entity, Span};

const MOST_GROUPS: usize = 12;

/// Words that announce a number, which may then be a local one from anywhere.
static BEFORE: LazyLock<Regex> = LazyLock::new(|| {
    let words = "phone|tel|telefono?|teléfono|telefone|puhelin|mobile|cell|fax|sms|whatsapp|(please|to|or) (call|dial|ring)|(call|reach|text|contact|ring) (me|us|him|her|them)|answering|messages? (to|on)";
    Regex::new(&format!(r"(?i)\b({words})\b[^0-9\n.<>]{{0,20}}\.? ?$")).expect("it is valid")
});
static AFTER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)^[ (-]{1,2}(office|fax|mobile|cell|home|work)\b").expect("it is valid"));
static EXTENSION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)^,? ?(x|ext\.? ?)[0-9]{1,6}\b").expect("it is valid"));

/// `first` is the first digit.
pub fn find(text: &str, first: usize, spans: &mut Vec<Span>) {
    let bytes = text.as_bytes();
    let opening =
        ["(+", "+(", "+", "("].iter().find(|opening| text[..first].ends_with(*opening)).map_or("", |opening| opening);
    let is_international = opening.contains('+');
    let start = first - opening.len();
    // A list may part whole numbers by the signs that join the short groups of a date or a time.
    let is_short = !bytes[first..].iter().take(3).all(u8::is_ascii_digit) && opening.is_empty();
    if !is_international && continues_number(bytes, first, if is_short { b".-:,/" } else { b".-" })
        || spans.last().is_some_and(|span| span.range.end > first && span.kind == Entity::PhoneNumber.id())
    {
        return;
    }

    // Where each group ends, with the number of digits up to there.
    let (mut groups, mut count, mut end, mut digits, mut kinds) = ([(0, 0); MOST_GROUPS], 0, first, 0, 0);
    while count < MOST_GROUPS {
        let length = bytes[end..].iter().take(18).take_while(|byte| byte.is_ascii_digit()).count();
        if length == 0 || digits + length > 17 {
            break;
        }
        (end, digits) = (end + length, digits + length);
        (groups[count], count) = ((end, digits), count + 1);
        end += usize::from(bytes.get(end) == Some(&b')'));
        if let Some((kind @ (SPACE | DASH | DOT | SLASH), next)) = separator(text, end) {
            (kinds, end) = (kinds | kind, next);
        }
        end += usize::from(bytes.get(end) == Some(&b'('));
    }

    for last in (0..count).rev().take_while(|&last| groups[last].1 >= 7) {
        let (end, lengths) =
            (groups[last].0, |at: usize| groups[at].1 - at.checked_sub(1).map_or(0, |before| groups[before].1));
        let whole_end = end
            + if matches!(bytes.get(end), Some(b' ' | b',' | b'x' | b'e' | b'E'))
                && bytes[end..].iter().take(3).any(|byte| b"xX".contains(byte))
            {
                EXTENSION.find(&text[end..]).map_or(0, |found| found.end())
            } else {
                0
            };
        // A bracket that stays open belongs to the sentence.
        let start = start + usize::from(opening.starts_with('(') && !text[first..end].contains(')'));
        let start = if opening == "(" && start == first || !follows_word(bytes, start) || is_international {
            start
        } else {
            return;
        };
        if is_word_at(bytes, whole_end) && !is_international || number_continues(bytes, end, b".-:") {
            continue;
        }
        let is_something_else = match (last + 1, lengths(0), lengths(last.min(1)), lengths(last.min(2))) {
            (2, _, fraction, _) if kinds & DOT != 0 => !is_international || fraction < 9,
            _ if is_international => false,
            (3.., 4, 1 | 2, 1 | 2) if bytes[first] != b'0' => true,
            (3.., 1 | 2, 1 | 2, 4) | (3, 3, 2, 4) => true,
            (4, ..) => kinds & DOT != 0 && lengths(3) <= 3,
            _ => false,
        };
        let is_announced = || {
            groups[last].1 <= 15
                && (BEFORE.is_match(&text[text.floor_char_boundary(start.saturating_sub(40))..start])
                    || (last > 0 || is_international) && AFTER.is_match(&text[whole_end..]))
        };
        if !is_something_else && (is_valid(&text[start..end], is_international) || is_announced()) {
            return spans.push(Span::new(Entity::PhoneNumber, start..whole_end, 0.4));
        }
    }
}

/// A national number must be written as it is dialled, so only a few regions need to be asked.
fn is_valid(number: &str, is_international: bool) -> bool {
    let digits: String = number.replace("(0)", "").chars().filter(char::is_ascii_digit).collect();
    let is_valid_in = |region| PhoneNumber::parse(&digits, Some(region)).is_ok_and(|number| number.is_valid());
    let regions: &[Region] = match (digits.as_bytes(), digits.len()) {
        _ if is_international => {
            return PhoneNumber::parse(format!("+{digits}"), None).is_ok_and(|number| number.is_valid());
        }
        ([b'0', b'0', ..], 11..) => &[Region::DE],
        ([b'0', b'1', b'1', ..], 14..) => &[Region::US],
        ([b'0', b'1'..=b'9', ..], 9..=13) => &[Region::DE, Region::IL, Region::IN, Region::BR],
        ([b'1', ..], 11) => &[Region::US, Region::BR],
        // Ten bare digits that start with 1 are a time.
        ([b'1', ..], 10) if number.len() > 10 => &[Region::BR],
        ([b'2'..=b'9', ..], 10) => &[Region::US, Region::IN, Region::BR],
        ([b'2'..=b'9', _, b'9', ..], 11) => &[Region::BR],
        _ => &[],
    };
    regions.iter().copied().any(is_valid_in)
}
