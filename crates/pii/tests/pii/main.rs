//! The library through its public interface. The tests of names need `TEST_MODEL`, which `scripts/test` sets.

mod catalogue;
mod custom;
mod documents;
mod names;
mod properties;
mod writing;

use steward_pii::{Custom, Detector, Document, Entity, Language, Pattern, Result, Scope, mask};

const JSON: Document<'static> = Document::Json(&|_, _| false);

fn custom(regex: &str, replacement: &str) -> Result<Custom> {
    Custom::new(&Pattern { name: "Own".into(), regex: regex.into(), replacement: replacement.into() }, 0)
}

fn detector(entities: &[Entity]) -> Detector {
    Detector::new(entities, Language::English, Vec::new(), None).unwrap()
}

fn try_mask(detector: &Detector, document: Document<'_>, content: &str) -> Result<String> {
    let masked = mask(document, content, &mut |text, scope: Scope| detector.edits(text, scope, &[]))?;
    Ok(masked.unwrap_or_else(|| content.into()))
}

fn masked(detector: &Detector, text: &str) -> String {
    try_mask(detector, Document::Text, text).unwrap()
}

/// In each text, exactly what stands between « and » must become the token.
#[track_caller]
fn assert_masks(detector: &Detector, id: &str, marked: &[impl AsRef<str>]) {
    let differs = |marked: &str| {
        let parts = marked.split(['«', '»']).enumerate();
        let wanted: String =
            parts.map(|(at, part)| if at % 2 == 1 { format!("<{id}>") } else { part.into() }).collect();
        let found = masked(detector, &marked.replace(['«', '»'], ""));
        (found != wanted).then(|| format!("{marked:?} gave {found:?}"))
    };
    let wrong: Vec<_> = marked.iter().filter_map(|marked| differs(marked.as_ref())).collect();
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
}
