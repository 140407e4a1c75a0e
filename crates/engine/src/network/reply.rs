//! What a server answered, and the error that a refusal becomes.

use std::{
    borrow::Cow,
    sync::LazyLock,
    time::{Duration, SystemTime},
};

use regex::{Captures, Regex};
use reqwest::{StatusCode, header, header::HeaderMap};
use serde_json::Value;

use crate::{Error, ErrorKind, Result, error::Phase};

pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.body)
    }

    /// Itself if its status is one of success.
    pub fn accepted(self, server: &str) -> Result<Self> {
        if self.status.is_success() { Ok(self) } else { Err(self.refusal(server, &self.text())) }
    }

    /// Null if it is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    /// The error for a reply that is not the destination's success. `detail` is what the server said.
    pub fn refusal(&self, server: &str, detail: &str) -> Error {
        let status = self.status.as_u16();
        let (kind, remedy) = match status {
            408 | 429 | 500.. => (ErrorKind::Transient, "Check the server; the next run sends what is missing."),
            300..=399 => (ErrorKind::Failed, "Redirects are never followed; give the final address."),
            401 | 403 => (ErrorKind::Failed, "Check the credentials, and what they are allowed to do."),
            404 | 405 => (ErrorKind::Failed, "Check the address."),
            413 => (ErrorKind::Unfit, "The row is over the server's limit on request size; raise that."),
            _ => (ErrorKind::Failed, "Check the destination's settings against the server's."),
        };
        let detail = match mask_reply(detail) {
            detail if detail.is_empty() => ".".into(),
            detail => format!(": {}.", detail.trim_end_matches('.')),
        };
        let error = Error::new(kind, format!("{server} answered {}{detail}", self.status)).remedy(remedy);
        let retry_after = self.retry_after().filter(|_| matches!(status, 429 | 503));
        let phase = if matches!(status, 401 | 403) { Phase::SignIn } else { Phase::Work };
        Error { status: Some(status), retry_after, phase, ..error }
    }

    fn retry_after(&self) -> Option<Duration> {
        let text = self.headers.get(header::RETRY_AFTER)?.to_str().ok()?.trim();
        text.parse().map(Duration::from_secs).ok().or_else(|| {
            Some(httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).unwrap_or_default())
        })
    }
}

/// A server may quote a row or a credential. Only its own code and message are kept, up to any quoted
/// object, and without anything that could be an address, a number or a token.
pub fn mask_reply(text: &str) -> String {
    let mut parts = Vec::new();
    match serde_json::from_str(text) {
        Ok(reply) => gather_messages(&reply, &mut parts),
        Err(_) => parts.push(mask_words(text)),
    }
    parts.join(" ")
}

fn mask_words(text: &str) -> String {
    static QUOTED: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"\B'[^']*'|"[^"]*""#).expect("it is valid"));
    // One word in quotes is more often a table's or a column's name.
    let unless_a_word =
        |quoted: &Captures<'_>| if quoted[0].contains(' ') { "…".into() } else { quoted[0].to_owned() };
    let own = QUOTED.replace_all(text.split('{').next().unwrap_or_default(), unless_a_word);
    let words = own.split(|c: char| c.is_whitespace() || c.is_control() || "\"[]<>,".contains(c));
    let masked = words.filter(|word| !matches!(*word, "" | ":")).take(40).map(|word| {
        // As in KeyBasedAuthenticationNotPermitted and AADSTS7000215.
        let is_code = word.len() <= 50 && word.bytes().all(|byte| byte.is_ascii_alphabetic())
            || word.len() <= 14 && word.starts_with("AADSTS");
        let digits = word.chars().filter(char::is_ascii_digit).count();
        if !is_code && (digits > 3 || word.len() > 30 || word.contains(['@', '='])) { "…" } else { word }
    });
    masked.collect::<Vec<_>>().join(" ")
}

fn gather_messages(reply: &Value, parts: &mut Vec<String>) {
    match reply {
        Value::String(text) => {
            let masked = mask_words(text);
            if !masked.is_empty() && !parts.contains(&masked) {
                parts.push(masked);
            }
        }
        Value::Array(items) => items.iter().take(1).for_each(|item| gather_messages(item, parts)),
        Value::Object(members) => {
            for key in ["code", "reason", "error", "errors", "error_description", "title", "message", "detail", "text"]
            {
                match (key, members.get(key)) {
                    // Splunk's codes, and then Snowflake's.
                    ("code", Some(Value::Number(code))) if code.as_u64().is_some_and(|code| code < 100) => {
                        parts.push(format!("code {code},"));
                    }
                    ("code", Some(Value::String(code))) if code.len() == 6 && code.parse::<u32>().is_ok() => {
                        parts.push(format!("code {code},"));
                    }
                    (_, own) => own.into_iter().for_each(|own| gather_messages(own, parts)),
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_that_quotes_a_row_is_masked() {
        let reply = r#"{"error":{"message":"bad card 4111 of ann@example.com"},"row":{"note":"private words"}}"#;
        assert_eq!(mask_reply(reply), "bad card … of …");
        assert_eq!(mask_reply("can't put 'private words' in 'LOGS'"), "can't put … in 'LOGS'");
        assert_eq!(mask_reply(r#"cannot store {"note":"private words""#), "cannot store");
    }

    #[test]
    fn the_vendors_code_is_kept_and_its_message_given_once() {
        for (reply, kept) in [
            (r#"{"code":"002003","message":"No table"}"#, "code 002003, No table"),
            (r#"{"text":"Invalid token","code":4}"#, "code 4, Invalid token"),
            (
                r#"{"error":{"code":404,"message":"Gone","errors":[{"reason":"notFound","message":"Gone"}]}}"#,
                "notFound Gone",
            ),
            (
                r#"{"error":"invalid_client","error_description":"AADSTS7000215: No"}"#,
                "invalid_client AADSTS7000215: No",
            ),
            ("KeyBasedAuthenticationNotPermitted", "KeyBasedAuthenticationNotPermitted"),
        ] {
            assert_eq!(mask_reply(reply), kept);
        }
    }

    #[test]
    fn retry_after_is_read_as_seconds_or_a_date() {
        let wait = |status, value: &str| {
            let headers = HeaderMap::from_iter([(header::RETRY_AFTER, value.parse().unwrap())]);
            Reply { status: StatusCode::from_u16(status).unwrap(), headers, body: Vec::new() }
                .refusal("It", "")
                .retry_after
        };
        assert_eq!(wait(429, "7"), Some(Duration::from_secs(7)));
        assert_eq!(wait(503, "Thu, 01 Jan 2015 00:00:00 GMT"), Some(Duration::ZERO));
        assert_eq!(wait(500, "7"), None);
    }
}
