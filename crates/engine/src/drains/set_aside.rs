//! Rows that could not be sent. They are in no ledger, so every run tries them again.

use std::collections::HashSet;

use rusqlite::Connection;
use serde::Serialize;
use ts_rs::TS;

use super::ledger;
use crate::{
    Result, Time,
    destinations::CHUNK_ROWS,
    home::database::query_all,
    stores::{Fingerprint, Key, Position},
};

#[derive(Clone, Debug, Serialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(export)]
pub struct SetAsideRow {
    pub id: String,
    pub row_at: Time,
    pub reason: String,
    pub since: Time,
}

pub fn add(state: &Connection, drain_id: &str, key: &Key, reason: &str, run: i64, now: Time) -> Result<()> {
    let sql = "INSERT INTO set_aside (drain_id, row_id, position, row_at, fingerprint, reason, since, last_run)
               VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)
               ON CONFLICT DO UPDATE SET position = ?3, row_at = ?4, fingerprint = ?5, reason = ?6, last_run = ?8,
                 released = released AND fingerprint = ?5";
    let values = (drain_id, &key.id, key.position, key.time, key.fingerprint, reason, now, run);
    state.prepare_cached(sql)?.execute(values)?;
    Ok(())
}

pub fn remove(state: &Connection, drain_id: &str, keys: &[Key]) -> Result<()> {
    if state.prepare_cached("SELECT 1 FROM set_aside WHERE drain_id = ?")?.exists([drain_id])? {
        let mut statement = state.prepare_cached("DELETE FROM set_aside WHERE drain_id = ? AND row_id = ?")?;
        keys.iter().try_for_each(|key| statement.execute([drain_id, &key.id]).map(drop))?;
    }
    Ok(())
}

/// A run that finished has tried every such row, so those that it did not set aside are gone.
pub fn keep_only_from(state: &Connection, drain_id: &str, run: i64) -> Result<()> {
    state.execute("DELETE FROM set_aside WHERE drain_id = ? AND last_run != ?", (drain_id, run))?;
    Ok(())
}

/// A page of the keys that lie `before` a position, in the order of their ids.
pub fn keys(state: &Connection, drain_id: &str, before: Position, after_id: &str, limit: usize) -> Result<Vec<Key>> {
    let sql = "SELECT row_id, position, row_at, fingerprint FROM set_aside
               WHERE drain_id = ? AND position < ? AND row_id > ? ORDER BY row_id LIMIT ?";
    query_all(state, sql, (drain_id, before, after_id, limit as i64), Key::from_stored)
}

pub fn release(state: &Connection, drain_id: &str, keys: &[Key]) -> Result<()> {
    let mut statement = state.prepare("UPDATE set_aside SET released = 1 WHERE drain_id = ? AND row_id = ?")?;
    Ok(keys.iter().try_for_each(|key| statement.execute([drain_id, &key.id]).map(drop))?)
}

pub fn released(state: &Connection, drain_id: &str) -> Result<HashSet<Fingerprint>> {
    query_all(state, "SELECT fingerprint FROM set_aside WHERE drain_id = ? AND released", [drain_id], |row| row.get(0))
}

pub fn by_run(state: &Connection, drain_id: &str, run_id: &str) -> Result<HashSet<Fingerprint>> {
    let sql =
        "SELECT fingerprint FROM set_aside WHERE drain_id = ? AND last_run = (SELECT number FROM runs WHERE id = ?)";
    query_all(state, sql, [drain_id, run_id], |row| row.get(0))
}

/// The rows enter the ledger without a chunk, so no run looks at them again.
pub fn give_up(state: &Connection, drain_id: &str, keys: &mut [Key], now: Time) -> Result<()> {
    keys.sort_by_key(|key| key.position);
    keys.chunks(CHUNK_ROWS).try_for_each(|keys| ledger::add(state, drain_id, None, keys, now))?;
    remove(state, drain_id, keys)
}

pub fn count(state: &Connection, drain_id: &str) -> Result<u32> {
    Ok(state
        .prepare_cached("SELECT count(*) FROM set_aside WHERE drain_id = ?")?
        .query_row([drain_id], |row| row.get(0))?)
}

/// The oldest first.
pub fn list(state: &Connection, drain_id: &str, limit: u32) -> Result<Vec<SetAsideRow>> {
    let sql = "SELECT row_id, row_at, reason, since FROM set_aside WHERE drain_id = ? ORDER BY row_at, row_id LIMIT ?";
    query_all(state, sql, (drain_id, limit), |row| {
        Ok(SetAsideRow { id: row.get(0)?, row_at: row.get(1)?, reason: row.get(2)?, since: row.get(3)? })
    })
}
