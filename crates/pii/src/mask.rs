//! Masking a whole document, string by string.

use std::convert::Infallible;

use serde_json::value::RawValue;

use crate::{
    Edit, apply,
    edit::compose,
    json::{self, Place},
};

/// Each level doubles the backslashes, so real data never comes near this.
const DEEPEST_NESTING: u32 = 16;

#[derive(Clone, Copy)]
pub enum Document<'a> {
    Text,
    /// Valid JSON, with a test for the values that are to stay as they are.
    Json(&'a (dyn Fn(Place<'_>, &str) -> bool + Sync)),
}

/// What is looked for in a text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Everything,
    /// The text is JSON whose parts are masked already. A custom pattern may span them, as `"pin":"\d+"` does.
    CustomPatterns,
}

type Find<'a, E> = dyn FnMut(&str, Scope) -> Result<Vec<Edit>, E> + 'a;

/// `find` is given each text, decoded; JSON inside a string is opened too.
pub fn edits<E>(document: Document<'_>, content: &str, find: &mut Find<'_, E>) -> Result<Vec<Edit>, E> {
    match document {
        Document::Text => in_text(content, 0, find),
        Document::Json(is_exempt) => {
            json::edits(
                content,
                |place, text| if is_exempt(place, text) { Ok(Vec::new()) } else { in_text(text, 0, find) },
            )
        }
    }
}

/// `None` if nothing changes.
pub fn mask<E>(document: Document<'_>, content: &str, find: &mut Find<'_, E>) -> Result<Option<String>, E> {
    edits(document, content, find).map(|edits| (!edits.is_empty()).then(|| apply(content, &edits)))
}

/// Every text that `find` would be given to look for everything in.
pub fn texts(document: Document<'_>, content: &str) -> Vec<String> {
    let mut texts = Vec::new();
    let Ok(_) = edits::<Infallible>(document, content, &mut |text, scope| {
        texts.extend((scope == Scope::Everything).then(|| text.into()));
        Ok(Vec::new())
    });
    texts
}

fn is_json(text: &str) -> bool {
    let bytes = text.as_bytes().trim_ascii();
    matches!(bytes, [b'{', .., b'}'] | [b'[', .., b']'] | [b'"', .., b'"'])
        && serde_json::from_str::<&RawValue>(text).is_ok()
}

fn in_text<E>(text: &str, depth: u32, find: &mut Find<'_, E>) -> Result<Vec<Edit>, E> {
    if depth == DEEPEST_NESTING || !is_json(text) {
        return if text.is_empty() { Ok(Vec::new()) } else { find(text, Scope::Everything) };
    }
    let mut edits = json::edits(text, |_, inner| in_text(inner, depth + 1, find))?;
    // These numbers are part of a text. One that is masked becomes a string, so that the text stays JSON.
    for range in json::numbers(text) {
        let (number, found) = (&text[range.clone()], find(&text[range.clone()], Scope::Everything)?);
        if !found.is_empty() {
            edits.push(Edit { replacement: format!("\"{}\"", json::escaped(apply(number, &found))), range });
        }
    }
    edits.sort_by_key(|edit| edit.range.start);
    let masked = apply(text, &edits);
    let more = find(&masked, Scope::CustomPatterns)?;
    Ok(if more.is_empty() { edits } else { compose(&edits, &masked, &more) })
}
