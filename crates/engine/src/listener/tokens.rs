//! The tokens of the listener's own endpoints. Only their hashes are kept.

use std::collections::BTreeSet;

use hmac::Mac;
use rusqlite::Connection;
use serde::Serialize;
use sha2::{Digest, Sha256};
use ts_rs::TS;

use crate::{
    Result, Time,
    destinations::signing,
    home::database::{Json, query_all},
    text::words,
};

/// The vault's owner of the tokens that also sign, since checking a signature takes the secret itself.
pub const SIGNERS: &str = "signers";
const SIGNATURE_SECONDS: u64 = 300;

words! {
    Scope {
        Records = "records",
        Redact = "redact",
        Metrics = "metrics",
    }
}

#[derive(Clone, Debug, Serialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(export)]
pub struct Token {
    pub name: String,
    pub scopes: Vec<Scope>,
    /// It is also the signing secret of a Studio webhook drain.
    pub signs: bool,
    pub created_at: Time,
}

/// The only time that the token itself is shown.
#[derive(Serialize, TS)]
#[ts(export)]
pub struct NewToken {
    pub name: String,
    pub token: String,
}

fn hash(token: &str) -> [u8; 32] {
    Sha256::digest(token).into()
}

pub fn add(state: &Connection, name: &str, token: &str, scopes: &BTreeSet<&Scope>, now: Time) -> Result<()> {
    state.execute("INSERT INTO tokens VALUES (?, ?, ?, ?)", (name, hash(token), Json(scopes), now))?;
    Ok(())
}

/// Says whether there was such a token.
pub fn remove(state: &Connection, name: &str) -> Result<bool> {
    state.execute("DELETE FROM secrets WHERE owner = ? AND name = ? COLLATE NOCASE", [SIGNERS, name])?;
    Ok(state.execute("DELETE FROM tokens WHERE name = ?", [name])? > 0)
}

pub fn all(state: &Connection) -> Result<Vec<Token>> {
    let sql = "SELECT name, scopes, EXISTS (SELECT 1 FROM secrets s WHERE owner = ? AND s.name = t.name), created_at FROM tokens t ORDER BY name";
    query_all(state, sql, [SIGNERS], |row| {
        let (name, Json(scopes), signs, created_at) = row.try_into()?;
        Ok(Token { name, scopes, signs, created_at })
    })
}

/// `None` for a token that is not known.
pub fn scopes(state: &Connection, token: &str) -> Result<Option<Vec<Scope>>> {
    let mut found: Vec<_> = query_all(state, "SELECT scopes FROM tokens WHERE hash = ?", [hash(token)], |row| {
        row.get(0).map(|Json(scopes)| scopes)
    })?;
    Ok(found.pop())
}

/// A Studio webhook's `t=…,v1=…`.
pub struct Signature {
    timestamp: i64,
    digest: Vec<u8>,
}

impl Signature {
    pub fn parse(header: &str) -> Option<Self> {
        let part = |name| header.split(',').find_map(|part| part.trim().strip_prefix(name));
        Some(Self { timestamp: part("t=")?.parse().ok()?, digest: hex::decode(part("v1=")?).ok()? })
    }

    pub fn is_fresh(&self, now: Time) -> bool {
        self.timestamp.abs_diff(now.millis() / 1000) <= SIGNATURE_SECONDS
    }

    pub fn is_by(&self, secret: &str, body: &[u8]) -> bool {
        signing(secret, self.timestamp, body).verify_slice(&self.digest).is_ok()
    }
}
