//! Email addresses, URLs, and IP and MAC addresses.

use std::{net::Ipv6Addr, ops::Range};

use super::{continues_number, escape_length, follows_word, is_word_at, number_continues, run_around};
use crate::{Entity, Span, entity::Entities};

/// Without a scheme, `www.` or a path, only these make a host: the other suffixes are more often the
/// extension of a file or a name in code, as in `app.py` and `user.name`.
const PLAIN_SUFFIXES: &str = "com org net edu gov mil io ai co biz eu us uk de fr es it nl be ch at se dk fi pt br ca au nz jp cn ru ie cz mx za kr";

/// Of an alphabet that sets words apart. In Chinese or Japanese, an address touches the words around it.
fn is_letter_or_digit(c: char) -> bool {
    c.is_alphanumeric() && c < '\u{530}' || ('\u{300}'..'\u{370}').contains(&c) || ('\u{1e00}'..'\u{2000}').contains(&c)
}

fn has_known_suffix(host: &str) -> bool {
    let known = |host: &str| {
        psl::domain(host.as_bytes()).is_some() && psl::suffix(host.as_bytes()).is_some_and(|suffix| suffix.is_known())
            || host.contains('.')
                && psl::suffix(host.as_bytes()).is_some_and(|suffix| suffix.typ() == Some(psl::Type::Private))
    };
    if host.bytes().any(|byte| byte.is_ascii_uppercase() || !byte.is_ascii()) {
        known(&host.to_lowercase())
    } else {
        known(host)
    }
}

/// The labels from `start` on, up to the longest name that there may be.
fn labels(text: &str, start: usize) -> &str {
    let rest = &text[start..text.floor_char_boundary(start + 253)];
    let rest = &rest[..rest.find(|c| !is_letter_or_digit(c) && c != '-' && c != '.').unwrap_or(rest.len())];
    rest.split("..").next().unwrap_or_default().trim_end_matches(['.', '-'])
}

/// The longest start of `labels` that is a host, since the next sentence may follow without a space.
fn host(labels: &str) -> Option<&str> {
    let ends = [labels.len()].into_iter().chain(labels.rmatch_indices(['.', '-']).map(|(at, _)| at));
    let mut hosts = ends.map(|end| &labels[..end]).filter(|host| !host.starts_with('.') && has_known_suffix(host));
    let longest = hosts.next()?;
    // In `example.com.It is`, the sentence starts with a suffix.
    let (rest, suffix) = longest.rsplit_once('.')?;
    let starts_sentence = suffix.starts_with(char::is_uppercase)
        && suffix.ends_with(char::is_lowercase)
        && !rest.contains(char::is_uppercase);
    starts_sentence.then(|| hosts.next()).flatten().or(Some(longest))
}

/// `sign` is the `@`, or the `%40` that stands for it in a query.
pub fn email(text: &str, sign: Range<usize>, spans: &mut Vec<Span>) {
    let Some(host) = host(labels(text, sign.end)) else { return };
    let mut start = sign.start;
    for (index, c) in text[..sign.start].char_indices().rev() {
        match c {
            '%' if text[index..].starts_with("%40") => break,
            '.' if text[..index].ends_with('.') => break,
            '.' | '\'' | '’' | '-' | '+' | '%' => {}
            _ if c == '_' || is_letter_or_digit(c) => start = index,
            _ => break,
        }
    }
    if start == sign.start {
        // In other scripts, nothing shows where the sentence ends and the address begins.
        start = text[..start].trim_end_matches(char::is_alphanumeric).len();
    }
    let escape = Some(escape_length(text.as_bytes(), start)).filter(|length| start + length < sign.start);
    start += escape.unwrap_or(0);
    if start < sign.start {
        spans.push(Span::new(Entity::EmailAddress, start..sign.end + host.len(), 1.0));
    }
}

/// Adds a port and a path to the host, less the punctuation of the sentence, and any quotes around it all.
fn finish_url(text: &str, host: Range<usize>, spans: &mut Vec<Span>) -> usize {
    let bytes = text.as_bytes();
    let mut end = if number_continues(bytes, host.end, b":") {
        run_around(bytes, host.end + 1, u8::is_ascii_digit).end
    } else {
        host.end
    };
    if matches!(bytes.get(end), Some(b'/' | b'?' | b'#')) {
        let mut open = 0;
        let ends = |c: char| {
            open += i32::from(matches!(c, '(' | '[' | '{')) - i32::from(matches!(c, ')' | ']' | '}'));
            open < 0 || !(c.is_ascii_graphic() || is_letter_or_digit(c)) || "\"'<>`\\|".contains(c)
        };
        let path = &text[end..];
        end += path[..path.find(ends).unwrap_or(path.len())].trim_end_matches(['.', ',', ';', ':', '!', '?']).len();
    }
    let is_quoted = host.start > 0
        && matches!(bytes[host.start - 1], b'"' | b'\'')
        && bytes.get(end) == Some(&bytes[host.start - 1]);
    let quote = usize::from(is_quoted);
    spans.push(Span::new(Entity::Url, host.start - quote..end + quote, 0.6));
    end
}

/// `colon` is followed by two slashes. Gives how far it has looked.
pub fn url(text: &str, colon: usize, spans: &mut Vec<Span>) -> usize {
    let (bytes, mut at) = (text.as_bytes(), colon + 3);
    let mut start = run_around(bytes, colon, u8::is_ascii_alphabetic).start;
    start += ["https", "http"]
        .iter()
        .find_map(|scheme| {
            bytes[start..colon]
                .len()
                .checked_sub(scheme.len())
                .filter(|&at| bytes[start + at..colon].eq_ignore_ascii_case(scheme.as_bytes()))
        })
        .unwrap_or(0);
    let login = bytes[at..]
        .iter()
        .take(256)
        .take_while(|byte| byte.is_ascii_graphic() && !b"/\"'<>".contains(byte))
        .position(|&byte| byte == b'@');
    at += login.map_or(0, |length| length + 1);
    match host(labels(text, at)) {
        Some(host) => finish_url(text, start..at + host.len(), spans),
        None => at,
    }
}

/// Likewise for a host without a scheme, whose first dot this is.
pub fn bare_url(text: &str, dot: usize, spans: &mut Vec<Span>) -> usize {
    let bytes = text.as_bytes();
    if !follows_word(bytes, dot) || !is_word_at(bytes, dot + 1) {
        return dot;
    }
    let start = text[..dot].trim_end_matches(|c| is_letter_or_digit(c) || c == '-').len();
    let host = labels(text, start);
    let (end, suffix) = (start + host.len(), host.rsplit('.').next().unwrap_or_default());
    let is_in_code = matches!(bytes[..start].last(), Some(b'@' | b'/' | b'\\' | b'_' | b'$'))
        || matches!(bytes.get(end), Some(b'(' | b'[' | b'_' | b'@'));
    // `System.Net` is code, and `end.It` two sentences.
    let has_one_case = !suffix.starts_with(char::is_uppercase)
        || !host.contains(char::is_lowercase)
        || suffix.eq_ignore_ascii_case("com");
    let is_likely = || {
        host.get(..4).is_some_and(|www| www.eq_ignore_ascii_case("www.") && host.len() > 4 + suffix.len())
            || bytes.get(end) == Some(&b'/')
            || has_one_case
                && PLAIN_SUFFIXES.split(' ').any(|plain| plain.eq_ignore_ascii_case(suffix))
                && !["this.", "self.", "java."].iter().any(|code| host.starts_with(code))
            || psl::suffix(host.as_bytes()).is_some_and(|suffix| suffix.as_bytes().contains(&b'.'))
    };
    if end > dot && !is_in_code && suffix.starts_with(char::is_alphabetic) && is_likely() && has_known_suffix(host) {
        finish_url(text, start..end, spans)
    } else {
        end
    }
}

/// With its `/24`, if it is a range.
fn with_prefix_length(bytes: &[u8], end: usize, most: u32) -> usize {
    let digits =
        if number_continues(bytes, end, b"/") { run_around(bytes, end + 1, u8::is_ascii_digit) } else { return end };
    let fits = str::from_utf8(&bytes[digits.clone()])
        .ok()
        .and_then(|digits| digits.parse::<u32>().ok())
        .is_some_and(|length| length <= most);
    if fits && !is_word_at(bytes, digits.end) { digits.end } else { end }
}

pub fn ipv4(text: &str, start: usize, spans: &mut Vec<Span>) {
    let (bytes, mut end) = (text.as_bytes(), start);
    for octet in 0..4 {
        if octet > 0 {
            end += if number_continues(bytes, end, b".") { 1 } else { return };
        }
        let length = bytes[end..].iter().take(4).take_while(|byte| byte.is_ascii_digit()).count();
        if length > 3 || text[end..end + length].parse::<u8>().is_err() {
            return;
        }
        end += length;
    }
    // As in a browser's `Chrome/120.0.0.0`.
    let is_version = matches!(bytes[..start], [.., b'a'..=b'z', b'/']) && bytes[..end].ends_with(b".0.0.0");
    // tcpdump writes the port as a fifth part.
    let has_port = || {
        let port = run_around(bytes, end + 1, u8::is_ascii_digit);
        (2..=5).contains(&port.len()) && bytes[port.end..].starts_with(b" >") || bytes[..start].ends_with(b"> ")
    };
    if !continues_number(bytes, start, b".")
        && (!number_continues(bytes, end, b".") || has_port())
        && !is_word_at(bytes, end)
        && !is_version
    {
        spans.push(Span::new(Entity::IpAddress, start..with_prefix_length(bytes, end, 32), 0.6));
    }
}

/// An IPv6 or a MAC address, of which this is the first colon. Gives how far it has looked.
pub fn colons(text: &str, colon: usize, entities: Entities, spans: &mut Vec<Span>) -> usize {
    let bytes = text.as_bytes();
    let run = run_around(bytes, colon, |byte| byte.is_ascii_hexdigit() || matches!(byte, b':' | b'.'));
    let candidate = &text[run.clone()];
    if run.len() > 80 || !candidate.contains("::") && candidate.bytes().filter(|&byte| byte == b':').count() < 5 {
        return run.end;
    }
    let is_mac = candidate.len() == 17 && candidate.split(':').all(|pair| pair.len() == 2 && !pair.contains('.'));
    if is_mac && entities.has(Entity::MacAddress) && !follows_word(bytes, run.start) && !is_word_at(bytes, run.end) {
        spans.push(Span::new(Entity::MacAddress, run.clone(), 0.6));
    }
    // A label may come before it, as in `ip:`, and a port or the sentence's punctuation after it.
    let after_dot = text[run.start..colon].rfind('.').map_or(run.start, |dot| run.start + dot + 1);
    let starts = [after_dot, colon + 1].into_iter().filter(|&start| !follows_word(bytes, start));
    let trimmed = run.start + candidate.trim_end_matches('.').len();
    let before_last = |sign| run.start + candidate.rfind(sign).unwrap_or(0);
    let ends = [trimmed, before_last('.'), before_last(':')].into_iter().filter(|&end| !is_word_at(bytes, end));
    let mut ranges = starts.flat_map(|start| ends.clone().filter(move |&end| start < end).map(move |end| start..end));
    if let Some(Range { start, end }) = ranges
        .find(|range| text[range.clone()].parse::<Ipv6Addr>().is_ok() && !is_code(text, range))
        .filter(|_| entities.has(Entity::IpAddress))
    {
        let has_zone = bytes.get(end) == Some(&b'%') && is_word_at(bytes, end + 1);
        let end = if has_zone { run_around(bytes, end + 1, u8::is_ascii_alphanumeric).end } else { end };
        spans.push(Span::new(Entity::IpAddress, start..with_prefix_length(bytes, end, 128), 0.6));
    }
    run.end
}

/// Such as `Add::add`, `items[::2]`, `Vec<T>::new` and `f :: Int`.
fn is_code(text: &str, range: &Range<usize>) -> bool {
    let (before, address, after) = (&text[..range.start], &text[range.clone()], &text[range.end..]);
    let is_slice =
        before.strip_suffix('[').is_some_and(|name| name.ends_with(|c: char| c.is_alphanumeric() || "_])".contains(c)))
            && address.len() < 7;
    match address {
        "::" => {
            is_slice
                || before.ends_with(['>', ')', '_'])
                || after.trim_start().starts_with(|c: char| c.is_uppercase() || "<{([*_".contains(c))
        }
        _ if address.contains(|c: char| c.is_ascii_digit()) => is_slice || after.starts_with(['(', '_']),
        _ => {
            before.ends_with('_')
                || after.starts_with(['(', '_', '<'])
                || address.split(':').any(|group| !matches!(group.len(), 0 | 4))
        }
    }
}
