//! The separators that people put inside a number.

pub const SPACE: u8 = 1;
pub const DASH: u8 = 2;
pub const DOT: u8 = 4;
pub const UNDERSCORE: u8 = 8;
pub const COLON: u8 = 16;
pub const SLASH: u8 = 32;
pub const PLUS: u8 = 64;

fn kind(character: char) -> Option<u8> {
    Some(match character {
        ' ' | '\t' | '\u{a0}' | '\u{2002}'..='\u{200d}' | '\u{202f}' | '\u{2060}' | '\u{3000}' => SPACE,
        '-' | '\u{ad}' | '\u{2010}'..='\u{2015}' | '\u{2212}' => DASH,
        '.' | '·' => DOT,
        '_' => UNDERSCORE,
        ':' => COLON,
        '/' => SLASH,
        '+' => PLUS,
        _ => return None,
    })
}

/// The kind of the separator at `at`, and where it ends. A dash may have spaces around it.
pub fn separator(text: &str, at: usize) -> Option<(u8, usize)> {
    if text[at..].starts_with("%20") {
        return Some((SPACE, at + 3));
    }
    let (mut kinds, mut end, mut marks) = (0, at, 0);
    for (character, kind) in text[at..].chars().take(3).map_while(|character| Some((character, kind(character)?))) {
        (kinds, end, marks) = (kinds | kind, end + character.len_utf8(), marks + u8::from(kind != SPACE));
    }
    match kinds {
        0 => None,
        _ if kinds == SPACE | DASH && marks == 1 => Some((DASH, end)),
        _ => (kinds.is_power_of_two() && marks <= 1).then_some((kinds, end)),
    }
}
