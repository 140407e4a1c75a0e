//! JSON handled as text. No tree of values is built, so long numbers, lone surrogates and deep
//! nesting pass through as they are.

use std::{borrow::Cow, cmp::Ordering, fmt};

use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;
use wide::u8x16;

/// Appends valid `json` without the blanks between its tokens.
pub fn compact(json: &[u8], out: &mut Vec<u8>) {
    let mut scanner = StringScanner::default();
    let mut kept_from = 0;
    let (blocks, tail) = json.as_chunks::<64>();
    let mut last = [b'_'; 64];
    last[..tail.len()].copy_from_slice(tail);
    for (index, block) in blocks.iter().chain([&last]).enumerate() {
        let blanks = mask(block, |bytes| bytes.min(u8x16::splat(b' ')).simd_eq(bytes));
        let mut gaps = blanks & !scanner.inside_strings(block);
        while gaps != 0 {
            let gap = index * 64 + gaps.trailing_zeros() as usize;
            out.extend_from_slice(&json[kept_from..gap]);
            kept_from = gap + 1;
            gaps &= gaps - 1;
        }
    }
    out.extend_from_slice(&json[kept_from..]);
}

/// One bit for each byte of `block` that passes `test`.
fn mask(block: &[u8; 64], test: impl Fn(u8x16) -> u8x16) -> u64 {
    let (lanes, _) = block.as_chunks::<16>();
    lanes.iter().rev().fold(0, |bits, &lane| bits << 16 | u64::from(test(lane.into()).to_bitmask()))
}

/// Follows quotes and escapes from one 64-byte block to the next.
#[derive(Default)]
struct StringScanner {
    starts_escaped: bool,
    starts_inside: bool,
}

impl StringScanner {
    fn inside_strings(&mut self, block: &[u8; 64]) -> u64 {
        let mut escaped = u64::from(std::mem::take(&mut self.starts_escaped));
        let mut backslashes = mask(block, |bytes| bytes.simd_eq(u8x16::splat(b'\\'))) & !escaped;
        while backslashes != 0 {
            let first = backslashes & backslashes.wrapping_neg();
            self.starts_escaped = first >> 63 == 1;
            escaped |= first << 1;
            backslashes &= !(first | first << 1);
        }
        // A byte is inside a string when an odd number of quotes lead up to it.
        let quotes = mask(block, |bytes| bytes.simd_eq(u8x16::splat(b'"'))) & !escaped;
        let odd = [1, 2, 4, 8, 16, 32].iter().fold(quotes, |bits, shift| bits ^ bits << shift);
        let inside = if self.starts_inside { !odd } else { odd };
        self.starts_inside = inside >> 63 == 1;
        inside
    }
}

/// Appends `text` as a JSON string.
pub fn quote(text: &str, out: &mut Vec<u8>) {
    serde_json::to_writer(out, text).expect("writing to memory cannot fail");
}

/// The text of a JSON string; `None` for any other value, and for one with a lone surrogate.
pub fn unquote(json: &str) -> Option<Cow<'_, str>> {
    let inner = json.strip_prefix('"')?.strip_suffix('"')?;
    match inner.contains('\\') {
        true => serde_json::from_str::<String>(json).ok().map(Cow::Owned),
        false => Some(inner.into()),
    }
}

/// An array's items, each still JSON text; `None` for any other value.
pub fn items(json: &str) -> Option<Vec<&str>> {
    Some(serde_json::from_str::<Vec<&RawValue>>(json).ok()?.into_iter().map(RawValue::get).collect())
}

/// An object's members in order, each key and value still JSON text.
#[derive(Default)]
pub struct Members<'a>(pub Vec<(&'a str, Cow<'a, str>)>);

impl<'a> Members<'a> {
    pub fn parse(json: &'a str) -> serde_json::Result<Self> {
        serde_json::from_str(json)
    }

    fn is(key: &str, name: &str) -> bool {
        match key.len().cmp(&(name.len() + 2)) {
            Ordering::Less => false,
            Ordering::Equal => key[1..key.len() - 1] == *name,
            Ordering::Greater => unquote(key).is_some_and(|key| key == name),
        }
    }

    /// Like JavaScript, takes the last of a repeated key. A null counts as absent.
    pub fn get(&self, name: &str) -> Option<&str> {
        let (_, value) = self.0.iter().rfind(|(key, _)| Self::is(key, name))?;
        Some(value.as_ref()).filter(|&value| value != "null")
    }

    pub fn text(&self, name: &str) -> Option<Cow<'_, str>> {
        self.get(name).and_then(unquote)
    }

    /// `other`'s members replace those of the same name, and otherwise go last.
    pub fn overlay(&mut self, other: Self) {
        for (key, value) in other.0 {
            match unquote(key).and_then(|name| self.get_mut(&name)) {
                Some(old) => *old = value,
                None => self.0.push((key, value)),
            }
        }
    }

    pub fn get_mut(&mut self, name: &str) -> Option<&mut Cow<'a, str>> {
        self.0.iter_mut().rfind(|(key, _)| Self::is(key, name)).map(|(_, value)| value)
    }

    pub fn remove(&mut self, name: &str) {
        self.0.retain(|(key, _)| !Self::is(key, name));
    }

    pub fn to_json(&self) -> String {
        // With room for a newline, so that a huge row is not copied to get one.
        let length: usize = self.0.iter().map(|(key, value)| key.len() + value.len() + 2).sum();
        let mut json = String::with_capacity(length + 3);
        json.push('{');
        for (index, (key, value)) in self.0.iter().enumerate() {
            json.extend([if index == 0 { "" } else { "," }, key, ":", value]);
        }
        json + "}"
    }
}

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Members<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut members = Vec::with_capacity(16);
                while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()? {
                    members.push((key.get(), value.get().into()));
                }
                Ok(Members(members))
            }
        }

        deserializer.deserialize_map(Visitor)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;

    fn values() -> impl Strategy<Value = Value> {
        let text = || "[ a\"\\\\\n\té😀,:{]{0,90}";
        prop_oneof![any::<i64>().prop_map(Value::from), text().prop_map(Value::from)].prop_recursive(
            4,
            40,
            6,
            move |inner| {
                prop_oneof![
                    prop::collection::vec(inner.clone(), 0..6).prop_map(Value::from),
                    prop::collection::vec((text(), inner), 0..6).prop_map(Value::from_iter),
                ]
            },
        )
    }

    proptest! {
        #![proptest_config(crate::seeded(400))]

        #[test]
        fn compacting_agrees_with_a_real_serializer(value in values()) {
            let mut out = b"before".to_vec();
            compact(format!("{value:#}").as_bytes(), &mut out);
            prop_assert_eq!(String::from_utf8(out).unwrap(), format!("before{value}"));
        }

        #[test]
        fn unquoting_undoes_every_escape(text in any::<String>()) {
            let json = Value::from(text.as_str()).to_string();
            prop_assert_eq!(unquote(&json).unwrap(), text);
        }
    }

    #[test]
    fn members_keep_what_a_value_tree_would_reject() {
        let deep = format!("{}{}", "[".repeat(5000), "]".repeat(5000));
        let json = format!(r#"{{"\ud83d":"cut \ud83d","big":{},"deep":{deep},"nul":"\u0000"}}"#, "9".repeat(400));
        assert_eq!(Members::parse(&json).unwrap().to_json(), json);
    }
}
