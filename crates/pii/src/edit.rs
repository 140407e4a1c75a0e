//! Changes to a text, which leave every other byte as it was.

use std::ops::Range;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edit {
    /// In bytes.
    pub range: Range<usize>,
    pub replacement: String,
}

/// `edits` are in order and do not overlap.
pub fn apply(text: &str, edits: &[Edit]) -> String {
    let added: usize = edits.iter().map(|edit| edit.replacement.len()).sum();
    let (mut edited, mut kept_from) = (String::with_capacity(text.len() + added + 1), 0);
    for Edit { range, replacement } in edits {
        edited.extend([&text[kept_from..range.start], replacement]);
        kept_from = range.end;
    }
    edited + &text[kept_from..]
}

/// The edits that do both at once, where `second` applies to `edited`, which is what `first` makes of a text.
pub fn compose(first: &[Edit], edited: &str, second: &[Edit]) -> Vec<Edit> {
    let mut growth = 0_isize;
    let placed = first.iter().map(|Edit { range, replacement }| {
        let (start, own) = (range.start.wrapping_add_signed(growth), replacement.len() as isize - range.len() as isize);
        growth += own;
        (start..start + replacement.len(), own, None)
    });
    let mut parts: Vec<_> = placed.chain(second.iter().map(|edit| (edit.range.clone(), 0, Some(edit)))).collect();
    parts.sort_by_key(|(range, ..)| range.start);

    let (mut parts, mut composed, mut growth) = (parts.into_iter().peekable(), Vec::new(), 0);
    while let Some(start) = parts.peek().map(|(range, ..)| range.start) {
        let (old_start, mut end, mut inner) = (start.wrapping_add_signed(-growth), start, Vec::new());
        while let Some((range, own, later)) = parts.next_if(|(range, ..)| range.start < end || range.start == start) {
            (end, growth) = (end.max(range.end), growth + own);
            inner.extend(later.map(|edit| Edit { range: range.start - start..range.end - start, ..edit.clone() }));
        }
        let range = old_start..end.wrapping_add_signed(-growth);
        composed.push(Edit { range, replacement: apply(&edited[start..end], &inner) });
    }
    composed
}
