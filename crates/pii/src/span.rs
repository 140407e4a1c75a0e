//! What was found where, and what becomes of finds that overlap.

use std::{borrow::Cow, cmp::Reverse, ops::Range};

use crate::Entity;

#[derive(Clone, Debug, PartialEq)]
pub struct Span {
    /// In bytes.
    pub range: Range<usize>,
    /// An entity's id, or a custom pattern's.
    pub kind: Cow<'static, str>,
    pub score: f64,
}

impl Span {
    pub(crate) fn new(entity: Entity, range: Range<usize>, score: f64) -> Self {
        Self { range, kind: entity.id().into(), score }
    }
}

/// Overlapping spans of one kind unite, and a span inside another is dropped. Of two alike, the one
/// with the higher score stays, or else the later. The result is in order.
pub fn without_nested(spans: Vec<Span>) -> Vec<Span> {
    if spans.windows(2).all(|pair| pair[0].range.end <= pair[1].range.start) {
        return spans;
    }
    let mut spans: Vec<_> = spans.into_iter().enumerate().collect();
    spans.sort_by(|(_, a), (_, b)| (&a.kind, a.range.start).cmp(&(&b.kind, b.range.start)));
    spans.dedup_by(|(_, next), (_, kept)| {
        let overlaps = next.kind == kept.kind && next.range.start < kept.range.end;
        if overlaps {
            (kept.range.end, kept.score) = (kept.range.end.max(next.range.end), kept.score.max(next.score));
        }
        overlaps
    });
    let place = |span: &Span| (span.range.start, Reverse(span.range.end));
    spans.sort_by(|(first, a), (second, b)| {
        place(a).cmp(&place(b)).then(b.score.total_cmp(&a.score)).then(second.cmp(first))
    });
    spans.dedup_by(|(_, next), (_, kept)| next.range.end <= kept.range.end);
    spans.into_iter().map(|(_, span)| span).collect()
}

/// Spans that can be replaced one by one. Neighbours of one kind with only spaces between them become
/// one, and of two that overlap in part, the second starts where the first ends.
pub fn resolve(text: &str, spans: Vec<Span>) -> Vec<Span> {
    let mut spans = without_nested(spans);
    spans.dedup_by(|next, kept| {
        next.range.start = next.range.start.max(kept.range.end);
        let between = &text[kept.range.end..next.range.start];
        let joins = next.kind == kept.kind && !between.is_empty() && between.bytes().all(|byte| byte == b' ');
        if joins {
            kept.range.end = next.range.end;
        }
        joins
    });
    spans
}
