//! Street addresses, of which a model finds only fragments. Each word gets a letter for its class, and
//! an address is a pattern of those letters.

use std::{collections::HashMap, ops::Range, sync::LazyLock};

use regex::bytes::Regex;

use super::words::Word;

const CLASSES: [(u8, &str); 7] = [
    // After the street's name.
    (
        b's',
        "street st str road rd avenue ave lane ln drive dr boulevard blvd close court ct place terrace way square crescent highway \
            parkway pkwy hwy loop circle trail gardens grove row alley gate utca útja út u tér rkp straße strasse weg plads vei tee",
    ),
    // Before it.
    (
        b'r',
        "rua rue via viale corso piazza calle avenida avda av avinguda carrer plaza paseo praça travessa alameda chemin allée quai ul ulica aleja al strada largo",
    ),
    (b'u', "apt apartment suite unit flat floor"),
    (b'b', "box postbox psc"),
    (b'm', "apo fpo dpo"),
    (b'p', "de da do dos das del della di la le les du des van von der den am an im e y u of upon"),
    (b'q', "lives live lived living address addresses located reside resides"),
];
/// Where the street's name and its kind are one word.
const ENDINGS: &str = "strasse straße gasse weg platz allee straat laan gatan vägen gata veien vegen vej gade stræde vænget katu tie kuja polku braut vegur";
/// In a text without capitals, these still end an address.
const PLAIN: &str = "a and are at for from i if in is it last my near on or please the this to we with";

static WORDS: LazyLock<HashMap<&str, u8>> = LazyLock::new(|| {
    let listed = CLASSES.iter().rev().flat_map(|(class, words)| words.split_whitespace().map(|word| (word, *class)));
    PLAIN.split(' ').map(|word| (word, b'x')).chain(listed).collect()
});

/// Besides those above: `n` a number, `w` a capitalised word, `c` a street in one word, `/` a new line.
static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
    let name = "[wc](?:p{0,2}[wcsr]){0,4}";
    let street = [
        format!("n{{1,2}}{name}sn?"),
        "n{0,2}r(?:p{0,2}[wcs]){1,5},?n".into(),
        "n{1,2}r(?:p{0,2}[wcs]){1,5}".into(),
        format!("n{{0,2}}(?:{name})?[sc]n"),
        "n?w{0,2}bn(?:,bn)?".into(),
        "(?:ww|unbn)/m".into(),
        format!("(?<loose>n{{0,2}}{name}n|n{name})"),
    ];
    let place = format!("(?:un|[,/]*un|,?/?,?m?{name}n?|,n{name}|/n)");
    Regex::new(&format!("(?<street>(?:un,)?(?:{}))(?<rest>{place}{{0,7}})|un", street.join("|"))).expect("it is valid")
});

fn class(word: &Word<'_>, has_capitals: bool) -> u8 {
    if word.is_number() {
        return if word.text.len() <= 6 && word.text.bytes().filter(u8::is_ascii_alphabetic).count() <= 1 {
            b'n'
        } else {
            b'w'
        };
    }
    if !word.is_letters() {
        return if word.text == "," { b',' } else { b'x' };
    }
    let lowercase = word.text.to_lowercase();
    let is_name = word.is_capitalised() || !has_capitals;
    match WORDS.get(&*lowercase) {
        Some(b'q' | b'x' | b'p')
            if word.is_capitalised() && word.text.len() > 1 && !word.starts_line && !lowercase.starts_with("addr") =>
        {
            b'w'
        }
        Some(&class) => class,
        None if is_name
            && ENDINGS.split(' ').any(|ending| lowercase.len() > ending.len() + 2 && lowercase.ends_with(ending)) =>
        {
            b'c'
        }
        None if is_name => b'w',
        None => b'x',
    }
}

/// As in the British `SW1A 2AA` and the Canadian `K1A 0B1`.
fn starts_postcode(words: &[Word<'_>]) -> bool {
    let [first, second, ..] = words else { return false };
    matches!(first.text.as_bytes(), [b'A'..=b'Z', rest @ ..] if rest.len() <= 3 && rest.iter().any(u8::is_ascii_digit))
        && matches!(second.text.as_bytes(), [b'0'..=b'9', b'A'..=b'Z', _])
}

/// The classes, each with its place in the text.
fn classify(words: &[Word<'_>], has_capitals: bool) -> (Vec<u8>, Vec<Range<usize>>) {
    let (mut classes, mut ranges) = (Vec::new(), Vec::<Range<usize>>::new());
    for (index, word) in words.iter().enumerate() {
        let touches = ranges.last().is_some_and(|last| last.end == word.range.start);
        let after_joint = index > 1
            && touches
            && matches!(words[index - 1].text, "-" | "'" | "’")
            && words[index - 2].range.end == words[index - 1].range.start;
        let is_short = ranges.last().is_some_and(|last| last.len() == 1) && classes.last() == Some(&b'w')
            || matches!(classes.last(), Some(b'r' | b'u'))
            || classes.last() == Some(&b's')
                && words.get(index + 1).is_some_and(|next| next.is_number() || next.text == ",");
        match (word.text, ranges.last_mut()) {
            ("-" | "'" | "’", Some(last))
                if touches && words.get(index + 1).is_some_and(|next| next.range.start == word.range.end) =>
            {
                last.end = word.range.end
            }
            (".", Some(last)) if touches && is_short => last.end = word.range.end,
            (_, Some(last)) if after_joint => last.end = word.range.end,
            _ => {
                if word.starts_line {
                    classes.push(b'/');
                    ranges.push(word.range.start..word.range.start);
                }
                classes.push(if starts_postcode(&words[index..]) { b'w' } else { class(word, has_capitals) });
                ranges.push(word.range.clone());
            }
        }
    }
    (classes, ranges)
}

pub fn find(words: &[Word<'_>], has_capitals: bool) -> Vec<Range<usize>> {
    if !words.iter().any(Word::is_number) {
        return Vec::new();
    }
    let ((classes, ranges), mut found) = (classify(words, has_capitals), Vec::new());
    let text_of = |letters: Range<usize>| ranges[letters.start].start..ranges[letters.end - 1].end;
    for address in ADDRESS.captures_iter(&classes) {
        let mut whole = address.get_match().range();
        // A line that starts with several numbers is a phone's, not a postcode.
        if classes[whole.clone()].ends_with(b"/n") && classes.get(whole.end) == Some(&b'n') {
            whole.end -= 2;
        }
        let (Some(street), Some(rest)) = (address.name("street"), address.name("rest")) else {
            found.extend(
                classes
                    .get(whole.start.wrapping_sub(2)..whole.start)
                    .is_some_and(|before| before.contains(&b'/'))
                    .then(|| text_of(whole)),
            );
            continue;
        };
        // Names and numbers alone could be anything, unless something around them says otherwise.
        let is_announced = classes[whole.start.saturating_sub(3)..whole.start].contains(&b'q');
        let is_postal = rest.as_bytes().contains(&b'u')
            || (rest.as_bytes().contains(&b'/') || rest.as_bytes().ends_with(b",wn") && rest.len() > 3)
                && address.get_match().as_bytes().ends_with(b"n")
                && street.as_bytes().starts_with(b"n");
        let has_two_numbers = matches!(street.as_bytes(), [b'n', _, .., b'n'] | [b'n', b'n', ..]);
        let is_loose = address.name("loose").is_some() || street.as_bytes() == b"sn";
        if is_loose
            && !(is_announced || is_postal && has_capitals || has_capitals && has_two_numbers && !rest.is_empty())
        {
            continue;
        }
        // A short address in a sentence is given in its parts: the building, the street and the town.
        match rest.as_bytes() {
            [] | [b',', b'w' | b'c', ..] if !rest.as_bytes().iter().skip(1).any(|class| b",/nu".contains(class)) => {
                let building = street.start() + usize::from(has_two_numbers);
                found.extend(
                    [street.start()..building, building..street.end(), rest.start() + 1..rest.end()]
                        .into_iter()
                        .filter(|part| !part.is_empty())
                        .map(text_of),
                );
            }
            _ => found.push(text_of(whole)),
        }
    }
    found
}
