//! A text as the words that the model reads, and the short windows of them that are worth its time.

use std::{borrow::Cow, ops::Range};

use super::model::{LONGEST_SEQUENCE, Model};
use crate::patterns::escape_length;

/// How many words on each side of a possible name the model gets to see.
const CONTEXT: usize = 4;
const MOST_PIECES: usize = 8;

pub struct Word<'a> {
    pub range: Range<usize>,
    pub text: &'a str,
    /// Part of a path, an identifier or the like.
    pub is_code: bool,
    pub starts_line: bool,
}

impl Word<'_> {
    pub fn is_capitalised(&self) -> bool {
        self.text.starts_with(char::is_uppercase)
    }

    pub fn is_number(&self) -> bool {
        self.text.starts_with(|c: char| c.is_ascii_digit())
    }

    pub fn is_proper(&self) -> bool {
        self.is_capitalised() && !self.is_code
    }

    pub fn is_letters(&self) -> bool {
        self.text.starts_with(char::is_alphabetic) && !self.is_code
    }
}

/// Runs of letters and digits, and each other sign by itself.
fn split(text: &str) -> Vec<Word<'_>> {
    let is_inside = |c: char| c.is_alphanumeric() && c < '\u{2e80}' || ('\u{300}'..'\u{370}').contains(&c);
    let (mut words, mut at, mut starts_line) = (Vec::new(), 0, true);
    while let Some(first) = text[at..].chars().next() {
        if let escape @ 1.. = escape_length(text.as_bytes(), at) {
            (at, starts_line) = (at + escape, starts_line || first == 'n');
            continue;
        }
        let length = if is_inside(first) {
            text[at..].find(|c| !is_inside(c)).unwrap_or(text.len() - at)
        } else {
            first.len_utf8()
        };
        let (range, word) = (at..at + length, &text[at..at + length]);
        at = range.end;
        if first.is_whitespace() {
            starts_line |= first == '\n';
            continue;
        }
        let (before, after) = (&text.as_bytes()[..range.start], &text.as_bytes()[range.end..]);
        // `Anna/Peter` is no path, and `Tom Baker(sales)` no call.
        let follows_name = |back: usize| words.len().checked_sub(back).is_some_and(|at| Word::is_proper(&words[at]));
        let is_joined = matches!(before, [.., b'_' | b'\\' | b'@' | b'$'] | [.., b'a'..=b'z', b'.'] | [.., b':', b':'])
            || matches!(before, [.., b'a'..=b'z', b'/']) && !follows_name(2)
            || matches!(after, [b'_' | b'@' | b'=', ..] | [b'.', b'a'..=b'z', ..] | [b':', b':', ..])
            || after.starts_with(b"(") && !follows_name(1);
        // McDonald and DeShawn have a capital inside, but early.
        let is_mixed = word.contains(char::is_lowercase)
            && word.char_indices().any(|(at, c)| c.is_uppercase() && (at > 3 || at > 0 && first.is_lowercase()));
        let is_code = first.is_alphabetic()
            && (is_joined || is_mixed || word.len() > 60 || word.contains(|c: char| c.is_ascii_digit()));
        words.push(Word { range, text: word, is_code, starts_line: std::mem::take(&mut starts_line) });
    }
    words
}

pub struct Window {
    pub ids: Vec<u32>,
    /// Each word's index, with that of its first piece.
    pub words: Vec<(usize, usize)>,
}

fn titled(word: &str) -> String {
    let mut letters = word.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters.flat_map(char::to_lowercase)).collect()
}

pub struct Reader<'a> {
    model: &'a Model,
    pub words: Vec<Word<'a>>,
    /// The writer uses capitals, so few words without one are names.
    pub has_capitals: bool,
}

impl<'a> Reader<'a> {
    pub fn new(model: &'a Model, text: &'a str) -> Self {
        let words = split(text);
        // An address or a token that is already masked has capitals of its own.
        let has_capitals = words.iter().any(|word| word.is_proper() && word.text != "I");
        Self { model, words, has_capitals }
    }

    /// Whether the word is more often written with a capital than without, or is not known at all.
    pub fn is_unusual(&self, word: &str) -> bool {
        self.model
            .rank(&word.to_lowercase())
            .is_none_or(|lower| self.model.rank(&titled(word)).is_some_and(|title| title < lower))
    }

    /// The vocabulary has the word only with a capital. Next to a dash it is a slug's, as in `claude-3`.
    fn lacks_its_capital(&self, index: usize) -> bool {
        let is_dash = |at: usize| self.words.get(at).is_some_and(|word| word.text == "-");
        self.words.get(index).is_some_and(|word| {
            word.is_letters() && self.model.rank(word.text).is_none() && self.model.rank(&titled(word.text)).is_some()
        }) && !(self.has_capitals && (is_dash(index + 1) || is_dash(index.wrapping_sub(1))))
    }

    fn starts_sentence(&self, index: usize) -> bool {
        self.words[index].starts_line
            || self.words[index - 1].text.ends_with(['.', '!', '?', ':', '"', '-', '>', '[', ']', '*'])
    }

    fn may_be_name(&self, index: usize) -> bool {
        let word = &self.words[index];
        match word.text {
            _ if !word.is_letters() || word.text.chars().nth(1).is_none() => false,
            _ if !word.is_capitalised() => self.lacks_its_capital(index),
            text if !text.contains(char::is_lowercase) => {
                self.is_unusual(text)
                    && (text.len() > 4
                        || self.model.rank(&titled(text)).is_some()
                        || matches!(text, "UK" | "US" | "USA"))
            }
            text => {
                !self.starts_sentence(index)
                    || self.is_unusual(text)
                    || self.words.get(index + 1).is_some_and(|next| next.is_capitalised() && !next.starts_line)
            }
        }
    }

    /// The model learnt from well-edited text. Numbers all read alike, so that repeats meet in the cache.
    fn spelling(&self, index: usize) -> Cow<'a, str> {
        let word = &self.words[index];
        let is_near_name =
            || [index.wrapping_sub(1), index, index + 1].into_iter().any(|at| self.lacks_its_capital(at));
        match word.text {
            _ if word.is_number() => "10".into(),
            text if word.is_code && (text.len() > 60 || text.contains(|c: char| c.is_ascii_digit())) => "it".into(),
            text if word.is_letters() && text.len() > 3 && !text.contains(char::is_lowercase) => {
                if self.is_unusual(text) { titled(text).into() } else { text.to_lowercase().into() }
            }
            text if word.is_letters()
                && !word.is_capitalised()
                && self.model.rank(text).is_none()
                && (!self.has_capitals || is_near_name()) =>
            {
                titled(text).into()
            }
            text => text.into(),
        }
    }

    /// The words around each possible name.
    pub fn passages(&self) -> Vec<Range<usize>> {
        let mut ranges = Vec::<Range<usize>>::new();
        for index in (0..self.words.len()).filter(|&index| self.may_be_name(index)) {
            let before = (index.saturating_sub(CONTEXT)..=index).rfind(|&at| self.words[at].starts_line);
            let last = (index + CONTEXT + 1).min(self.words.len());
            let range = before.unwrap_or(index.saturating_sub(CONTEXT))
                ..(index + 1..last).find(|&at| self.words[at].starts_line).unwrap_or(last);
            match ranges.last_mut() {
                Some(earlier) if earlier.end > range.start => earlier.end = range.end,
                _ => ranges.push(range),
            }
        }
        ranges
    }

    /// Each run of up to four words that all could be names, and are not all common words.
    pub fn runs(&self) -> impl Iterator<Item = Range<usize>> {
        let (mut start, is_part) = (0, |word: &Word<'_>| word.is_proper() && word.text.contains(char::is_lowercase));
        self.words.chunk_by(move |word, next| is_part(word) && is_part(next) && !next.starts_line).filter_map(
            move |run| {
                start += run.len();
                let fits = is_part(&run[0]) && run.len() <= 4 && self.is_unusual(run[0].text);
                fits.then_some(start - run.len()..start)
            },
        )
    }

    pub fn windows(&self, ranges: Vec<Range<usize>>) -> Vec<Window> {
        let ([start, end, _], mut windows) = (self.model.marks, Vec::new());
        for mut range in ranges {
            while !range.is_empty() {
                let mut window = Window { ids: vec![start], words: Vec::new() };
                while window.ids.len() + MOST_PIECES < LONGEST_SEQUENCE
                    && let Some(index) = range.next()
                {
                    let first = window.ids.len();
                    window.words.push((index, first));
                    self.model.pieces(&self.spelling(index), &mut window.ids);
                    window.ids.truncate(first + MOST_PIECES);
                }
                window.ids.push(end);
                windows.push(window);
            }
        }
        windows
    }
}
