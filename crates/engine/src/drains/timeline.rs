//! Runs and purges summed over equal steps of time, so that a year costs the window no more than a day.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::{Drain, RunStatus, history, schedule::Schedule};
use crate::{Error, Result, Time, home::database::query_all};

const MOST_STEPS: u32 = 1000;
/// Bounds the work after a clock that jumps by years.
const MOST_MISSED_AT_ONCE: usize = 50_000;

#[derive(Deserialize, TS)]
#[ts(export)]
pub struct Span {
    pub from: Time,
    /// In milliseconds.
    pub step: u32,
    pub steps: u32,
}

#[derive(Serialize, TS)]
#[ts(export)]
pub struct Timeline {
    pub lanes: Vec<Lane>,
    /// One for each step.
    pub totals: Vec<Total>,
}

/// A drain, or a removed one that ran in the span.
#[derive(Serialize, TS)]
pub struct Lane {
    pub drain: String,
    pub name: String,
    /// By step. In a step without a cell, nothing was due.
    pub cells: BTreeMap<u32, Cell>,
}

/// How many runs ended in each way, and how many times in the schedule were missed.
#[derive(Default, Serialize, TS)]
pub struct Cell {
    #[serde(flatten)]
    pub runs: BTreeMap<RunStatus, u32>,
    pub missed: u32,
}

#[derive(Clone, Default, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct Total {
    pub rows: i64,
    pub bytes: i64,
    pub longest_millis: i64,
    pub purged_rows: i64,
}

/// As a run starts. The last time that was due is not missed: this run serves it, late.
pub fn note_missed(state: &Connection, drain: &Drain, now: Time) -> Result<()> {
    if !drain.options.enabled {
        return Ok(());
    }
    let schedule = Schedule::parse(&drain.options.schedule)?;
    let busy_until = history::latest(state, Some(&drain.id), 1)?.pop().and_then(|run| run.finished_at);
    // A drain may be due for a retry or its first run, and neither is one of the schedule's times.
    let first = schedule.after(drain.next_due - Duration::from_secs(1));
    let due = std::iter::successors(Some(first), |&due| Some(schedule.after(due)));
    let due: Vec<_> = due.take_while(|&due| due <= now).take(MOST_MISSED_AT_ONCE).collect();
    let mut statement = state.prepare_cached("INSERT OR IGNORE INTO missed VALUES (?, ?)")?;
    for at in due.iter().rev().skip(1).filter(|&&at| Some(at) > busy_until) {
        statement.execute((at, &drain.id))?;
    }
    Ok(())
}

pub fn of(state: &Connection, span: &Span, drain_id: Option<&str>) -> Result<Timeline> {
    if span.step == 0 || span.steps > MOST_STEPS {
        return Err(Error::invalid("A timeline has up to 1,000 steps, of a millisecond or more."));
    }
    let (from, step) = (span.from.millis(), i64::from(span.step));
    let bounds = (from, from + step * i64::from(span.steps), step);
    let within = (bounds.0, bounds.1, step, drain_id);
    let drains = Drain::all(state)?.into_iter().filter(|drain| drain_id.is_none_or(|id| id == drain.id));
    let mut lanes: Vec<_> =
        drains.map(|drain| Lane { drain: drain.id, name: drain.options.name, cells: BTreeMap::new() }).collect();
    let mut places: HashMap<_, _> = lanes.iter().map(|lane| lane.drain.clone()).zip(0..).collect();
    let mut totals = vec![Total::default(); span.steps as usize];

    let sql = "SELECT (started_at - ?1) / ?3, drain_id, drain_name, status, rows, bytes, coalesce(finished_at - started_at, 0)
               FROM runs WHERE started_at >= ?1 AND started_at < ?2 AND drain_id = coalesce(?4, drain_id)";
    for run in state.prepare_cached(sql)?.query_map(within, |row| row.try_into())? {
        let (index, drain, name, status, rows, bytes, millis): (u32, String, String, RunStatus, i64, i64, i64) = run?;
        let place = *places.entry(drain).or_insert_with_key(|drain| {
            lanes.push(Lane { drain: drain.clone(), name: format!("{name} (removed)"), cells: BTreeMap::new() });
            lanes.len() - 1
        });
        *lanes[place].cells.entry(index).or_default().runs.entry(status).or_default() += 1;
        let total = &mut totals[index as usize];
        total.rows += rows;
        total.bytes += bytes;
        total.longest_millis = total.longest_millis.max(millis);
    }

    let sql = "SELECT (at - ?1) / ?3, drain_id, count(*) FROM missed WHERE at >= ?1 AND at < ?2 GROUP BY 1, 2";
    let missed: Vec<(u32, String, u32)> = query_all(state, sql, bounds, |row| row.try_into())?;
    for (index, drain, count) in missed {
        if let Some(&place) = places.get(&drain) {
            lanes[place].cells.entry(index).or_default().missed = count;
        }
    }

    let sql = "SELECT (started_at - ?1) / ?3, sum(report ->> 'rows') FROM purges WHERE started_at >= ?1 AND started_at < ?2 GROUP BY 1";
    let purged: Vec<(u32, i64)> = query_all(state, sql, bounds, |row| row.try_into())?;
    purged.into_iter().for_each(|(index, rows)| totals[index as usize].purged_rows = rows);
    Ok(Timeline { lanes, totals })
}
