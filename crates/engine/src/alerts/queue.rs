//! What each channel has yet to hear. A problem is noted when it is seen and told when the channel
//! answers, so an outage of the channel loses nothing, and a restart repeats nothing.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use crate::{
    Error, Finding, Result, Time,
    home::{
        self, Home,
        database::{Json, query_all},
    },
};

const FAILURES: &str = "alert_failures";
const FIRST_WAIT: Duration = Duration::from_secs(10);
const LONGEST_WAIT: Duration = Duration::from_mins(10);
/// Slack cuts a longer message short.
const MOST_LINES: usize = 40;

#[derive(Serialize, Deserialize)]
struct Failure {
    message: String,
    count: u32,
    at: Time,
}

impl Failure {
    fn is_resting(&self, now: Time) -> bool {
        let wait = LONGEST_WAIT.min(FIRST_WAIT.saturating_mul(2_u32.saturating_pow(self.count - 1)));
        (self.at..self.at + wait).contains(&now)
    }
}

fn failures(state: &Connection) -> Result<BTreeMap<String, Failure>> {
    home::json_fact(state, FAILURES)
}

fn failure_key(channel: &str) -> String {
    format!("alerts {channel}")
}

/// A channel that does not answer is itself a problem, of which the others are told.
pub fn problems(state: &Connection, channels: &[&str]) -> Result<Vec<Finding>> {
    let failing = failures(state)?.into_iter().filter(|(channel, _)| channels.contains(&channel.as_str()));
    let problem = |(channel, failure): (String, Failure)| {
        let error = Error::failed(format!("Alerts by {} cannot be sent. {}", channel.to_lowercase(), failure.message));
        Finding::new(&failure_key(&channel), None, error.remedy("Mend that, and check with `steward alerts test`."))
    };
    Ok(failing.map(problem).collect())
}

/// Whether any channel holds this problem to be going on.
pub fn is_open(state: &Connection, key: &str) -> Result<bool> {
    Ok(state.prepare_cached("SELECT 1 FROM alerts WHERE key = ? AND NOT is_over")?.exists([key])?)
}

/// `problems` is all that is wrong now.
pub fn note(home: &Home, channel: &str, problems: &[Finding]) -> Result<()> {
    let problems: Vec<_> = problems.iter().filter(|problem| problem.key != failure_key(channel)).collect();
    let keys: BTreeSet<_> = problems.iter().map(|problem| problem.key.clone()).collect();
    let open: BTreeSet<String> = home.state.read(|state| {
        query_all(state, "SELECT key FROM alerts WHERE channel = ? AND NOT is_over", [channel], |row| row.get(0))
    })?;
    if open == keys {
        return Ok(());
    }
    home.state.write(|state| {
        for Finding { key, message, remedy, .. } in problems {
            let sql = "INSERT OR IGNORE INTO alerts (channel, key, message, remedy) VALUES (?, ?, ?, ?)";
            state.execute(sql, (channel, key, message, remedy))?;
        }
        let sql = "UPDATE alerts SET is_over = key NOT IN (SELECT value FROM json_each(?)) WHERE channel = ?";
        state.execute(sql, (Json(keys), channel))?;
        Ok(())
    })
}

struct News {
    key: String,
    is_over: bool,
    is_recovery: bool,
    line: String,
}

fn news(state: &Connection, channel: &str) -> Result<Vec<News>> {
    // The key of a drain's problem ends in its id.
    let sql = "SELECT key, message, coalesce(remedy, ''), is_told, is_over,
                 key NOT GLOB '* ????????-????-*' OR EXISTS (SELECT 1 FROM drains WHERE id = substr(key, -36) AND options ->> 'enabled')
               FROM alerts WHERE channel = ? AND (is_over OR NOT is_told) ORDER BY is_over, rowid";
    query_all(state, sql, [channel], |row| {
        let (key, message, remedy, is_told, is_over, is_watched): (_, String, String, _, _, bool) = row.try_into()?;
        let line = match (is_told, is_over) {
            (_, false) => format!("Problem: {message} {remedy}").trim_end().into(),
            (true, true) if is_watched => format!("Recovered from: {message}"),
            (true, true) => format!("No longer watched, since the drain is disabled or removed: {message}"),
            (false, true) => format!("Came and went before it could be told: {message}"),
        };
        Ok(News { key, is_over, is_recovery: is_over && is_watched, line })
    })
}

/// One message with all that is new to the channel, if anything is.
pub async fn tell<Sent: Future<Output = Result<()>>>(
    home: &Home,
    channel: &str,
    now: Time,
    send: impl FnOnce(String, String) -> Sent,
) -> Result<()> {
    let Some(_turn) = home.try_lock(&format!("alerts-{channel}"))? else { return Ok(()) };
    let (news, failure) = home.state.read(|state| Ok((news(state, channel)?, failures(state)?.remove(channel))))?;
    if failure.as_ref().map_or(news.is_empty(), |failure| failure.is_resting(now)) {
        return Ok(());
    }
    let mut lines: Vec<_> = news.iter().take(MOST_LINES).map(|news| news.line.clone()).collect();
    if news.len() > MOST_LINES {
        lines.push(format!("And {} more; `steward status` lists every problem.", news.len() - MOST_LINES));
    }
    let state = if news.iter().all(|news| news.is_recovery) { "has recovered" } else { "needs attention" };
    let subject = format!("Steward on {} {state}", whoami::hostname().unwrap_or_default());
    let sent = if news.is_empty() { Ok(()) } else { send(subject, lines.join("\n")).await };
    home.state.write(|state| {
        let mut failures = failures(state)?;
        match &sent {
            Ok(()) => {
                failures.remove(channel);
                news.iter().try_for_each(|news| mark_told(state, channel, news))?;
            }
            Err(error) => {
                let count = failure.map_or(1, |failure| failure.count + 1);
                failures.insert(channel.into(), Failure { message: error.message.clone(), count, at: now });
            }
        }
        home::set_json_fact(state, FAILURES, &failures)
    })?;
    sent
}

/// A problem that came back while its end was being told is news again.
fn mark_told(state: &Connection, channel: &str, News { key, is_over, .. }: &News) -> Result<()> {
    state.execute("UPDATE alerts SET is_told = NOT ? WHERE channel = ? AND key = ?", (is_over, channel, key))?;
    state.execute("DELETE FROM alerts WHERE ? AND is_over AND channel = ? AND key = ?", (is_over, channel, key))?;
    Ok(())
}
