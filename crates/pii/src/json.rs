//! Edits the strings of a JSON text in place. No tree is built, so numbers, escapes and any depth
//! of nesting survive.

use std::{collections::HashSet, ops::Range};

use crate::{Edit, apply};

/// What lies between the quotes of each string, key or value.
pub fn strings(json: &str) -> impl Iterator<Item = Range<usize>> {
    let (bytes, mut next) = (json.as_bytes(), 0);
    std::iter::from_fn(move || {
        let start = next + bytes[next..].iter().position(|&byte| byte == b'"')? + 1;
        let mut end = start;
        loop {
            end += memchr::memchr2(b'"', b'\\', bytes.get(end..)?)?;
            if bytes[end] == b'"' {
                next = end + 1;
                return Some(start..end);
            }
            end += 2;
        }
    })
}

/// The numbers of valid `json`.
pub fn numbers(json: &str) -> impl Iterator<Item = Range<usize>> {
    let (bytes, mut gap_start) = (json.as_bytes(), 0);
    strings(json).chain(std::iter::once(json.len()..json.len())).flat_map(move |string| {
        let mut gap = std::mem::replace(&mut gap_start, string.end)..string.start;
        std::iter::from_fn(move || {
            let start = gap.find(|&at| matches!(bytes[at], b'0'..=b'9' | b'-'))?;
            let end = gap.find(|&at| !matches!(bytes[at], b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E'));
            Some(start..end.unwrap_or(json.len()))
        })
    })
}

pub enum Token {
    Open(usize),
    /// With the offset just past the brace.
    Close(usize),
    Key(Range<usize>),
}

/// The braces and the keys of every object, in order.
pub fn structure(json: &str) -> impl Iterator<Item = Token> {
    let mut gap_start = 0;
    strings(json).chain(std::iter::once(json.len()..json.len())).flat_map(move |string| {
        let gap = std::mem::replace(&mut gap_start, string.end)..string.start;
        let braces = gap.filter_map(|at| match json.as_bytes()[at] {
            b'{' => Some(Token::Open(at)),
            b'}' => Some(Token::Close(at + 1)),
            _ => None,
        });
        braces.chain(is_key(json, &string).then_some(Token::Key(string)))
    })
}

fn is_key(json: &str, string: &Range<usize>) -> bool {
    json.as_bytes().get(string.end + 1..).is_some_and(|rest| rest.trim_ascii_start().first() == Some(&b':'))
}

/// Where a string stands.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    /// How many objects and arrays it is in.
    pub depth: usize,
    /// The key that it is the value of, as it is written.
    pub key: Option<&'a str>,
    pub is_key: bool,
}

/// The edits to valid `json` that make those which `find` asks of each decoded string.
pub fn edits<E>(json: &str, mut find: impl FnMut(Place<'_>, &str) -> Result<Vec<Edit>, E>) -> Result<Vec<Edit>, E> {
    let (mut edits, mut has_edited_key, mut decoded) = (Vec::new(), false, Decoded::default());
    let (mut depth, mut last) = (0_usize, 0..0);
    for string in strings(json) {
        let mut key = Some(&json[last.clone()]);
        for byte in &json.as_bytes()[last.end..string.start] {
            match byte {
                b'{' | b'[' => (depth, key) = (depth + 1, None),
                b'}' | b']' => depth = depth.saturating_sub(1),
                b',' => key = None,
                _ => {}
            }
        }
        let place = Place { depth, key, is_key: is_key(json, &string) };
        let found = find(place, decoded.read(&json[string.clone()]))?;
        if !found.is_empty() {
            has_edited_key |= place.is_key;
            edits.extend(found.into_iter().map(|Edit { range, replacement }| Edit {
                range: string.start + decoded.raw_offset(range.start)..string.start + decoded.raw_offset(range.end),
                replacement: escaped(replacement),
            }));
        }
        last = string;
    }
    if has_edited_key {
        keep_keys_distinct(json, &mut edits);
    }
    Ok(edits)
}

/// As it stands between the quotes of a JSON string.
pub fn escaped(text: String) -> String {
    if !text.bytes().any(|byte| byte < b' ' || byte == b'"' || byte == b'\\') {
        return text;
    }
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].into()
}

/// Keys that mask alike get `_2`, `_3` and so on, or a reader would keep only one of their values.
fn keep_keys_distinct(json: &str, edits: &mut Vec<Edit>) {
    let (mut objects, mut suffixes) = (Vec::<Vec<Range<usize>>>::new(), Vec::new());
    let within = |key: &Range<usize>| {
        let first = edits.partition_point(|edit| edit.range.start < key.start);
        let own = edits[first..].iter().take_while(|edit| edit.range.end <= key.end);
        own.map(|edit| Edit { range: edit.range.start - key.start..edit.range.end - key.start, ..edit.clone() })
            .collect::<Vec<_>>()
    };
    let name = |key: &Range<usize>| Decoded::default().read(&apply(&json[key.clone()], &within(key))).to_owned();
    for token in structure(json) {
        match token {
            Token::Open(_) => objects.push(Vec::new()),
            Token::Key(key) => objects.last_mut().into_iter().for_each(|keys| keys.push(key.clone())),
            Token::Close(_) => {
                let keys = objects.pop().unwrap_or_default();
                let (untouched, edited): (Vec<_>, Vec<_>) = keys.iter().partition(|key| within(key).is_empty());
                let mut taken: HashSet<String> = untouched.into_iter().map(name).collect();
                let mut numbers = 2..;
                for key in edited {
                    let name = name(key);
                    if !taken.insert(name.clone()) {
                        let number = numbers.find(|number| taken.insert(format!("{name}_{number}")));
                        suffixes.extend(number.map(|n| Edit { range: key.end..key.end, replacement: format!("_{n}") }));
                    }
                }
            }
        }
    }
    edits.append(&mut suffixes);
    edits.sort_by_key(|edit| edit.range.start);
}

/// One string without its escapes, and the way back to offsets in the JSON.
#[derive(Default)]
struct Decoded {
    text: String,
    /// The offset just past each escape: in the text, and in the JSON.
    escapes: Vec<(usize, usize)>,
}

impl Decoded {
    fn read<'a>(&'a mut self, raw: &'a str) -> &'a str {
        self.escapes.clear();
        self.text.clear();
        let mut kept_from = 0;
        while let Some(distance) = memchr::memchr(b'\\', &raw.as_bytes()[kept_from..]) {
            let at = kept_from + distance;
            let (character, length) = unescape(&raw[at..]);
            self.text.push_str(&raw[kept_from..at]);
            self.text.push(character);
            kept_from = at + length;
            self.escapes.push((self.text.len(), kept_from));
        }
        if kept_from == 0 {
            return raw;
        }
        self.text.push_str(&raw[kept_from..]);
        &self.text
    }

    fn raw_offset(&self, offset: usize) -> usize {
        let before = &self.escapes[..self.escapes.partition_point(|&(end, _)| end <= offset)];
        before.last().map_or(offset, |(end, raw_end)| raw_end + offset - end)
    }
}

/// The character that `raw` starts with an escape of, and the escape's length.
fn unescape(raw: &str) -> (char, usize) {
    let unit = |at: usize| u16::from_str_radix(raw.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    if let Some(first) = unit(0) {
        // Studio cuts long strings, at times in the middle of a pair.
        let character = char::decode_utf16([first, unit(6).unwrap_or(0)]).next().and_then(Result::ok);
        return character.map_or((char::REPLACEMENT_CHARACTER, 6), |character| (character, 6 * character.len_utf16()));
    }
    match raw.as_bytes().get(1) {
        Some(b'n') => ('\n', 2),
        Some(b't') => ('\t', 2),
        Some(b'r') => ('\r', 2),
        Some(b'b') => ('\u{8}', 2),
        Some(b'f') => ('\u{c}', 2),
        Some(&other) if other.is_ascii() => (other.into(), 2),
        _ => ('\\', 1),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn masked(json: &str) -> String {
        let find = |_: Place<'_>, text: &str| {
            let found = text.match_indices("é😀").chain(text.match_indices("ß"));
            Ok::<_, ()>(
                found.map(|(at, part)| Edit { range: at..at + part.len(), replacement: "<\">".into() }).collect(),
            )
        };
        apply(json, &edits(json, find).unwrap())
    }

    #[test]
    fn escapes_are_read_and_those_outside_an_edit_stay() {
        assert_eq!(masked(r#"["\ud83d \/\u00E9\ud83d\ude00\n", 1.50, "\\"]"#), r#"["\ud83d \/<\">\n", 1.50, "\\"]"#);
    }

    #[test]
    fn keys_that_mask_alike_stay_distinct_within_their_object() {
        assert_eq!(
            masked(r#"{"é😀": 1, "in": {"ß": 2}, "ß" : 3, "<\">_2": 4}"#),
            r#"{"<\">": 1, "in": {"<\">": 2}, "<\">_3" : 3, "<\">_2": 4}"#
        );
    }
}
