//! The sample home. Its history is real: the engine runs its schedule on a clock set back three weeks.

use std::{
    fs,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering},
    },
    time::Duration,
};

use super::{Engine, Options, changes::wait};
use crate::{Collection, Consent, Error, Result, Source, Time, home, sample};

pub const FACT: &str = "sample";

const DAY: Duration = Duration::from_hours(24);
const STEP: Duration = Duration::from_hours(12);
const STEPS: u32 = 42;
/// The steps in which the archive's disk is away, and those in which the machine is off.
const OUTAGE: Range<u32> = 29..31;
const SLEEP: Range<u32> = 14..18;

const CONFIG: &str = include_str!("../sample/steward.toml");

impl Engine {
    /// A home of its own, inside this one, with made-up records up to now.
    pub fn open_sample(&self) -> Result<Self> {
        let is_sample = self.home.state.read(|state| home::fact(state, FACT))?.is_some();
        let path = if is_sample { self.home.path.clone() } else { self.home.path.join("sample") };
        let sample = Self::open(Options { home: Some(path), pii_url: None, ..self.options.clone() })?;
        let filled_to = match sample.home.state.read(|state| home::fact(state, FACT))? {
            Some(time) => time.parse()?,
            None => sample.live_through_history()?,
        };
        sample.add_sample_records(filled_to.max(self.now() - 30 * DAY)..self.now())?;
        sample.home.state.write(|state| home::set_fact(state, FACT, &self.now().to_string()))?;
        Ok(sample)
    }

    /// Gives the time of its last step.
    fn live_through_history(&self) -> Result<Time> {
        let recently = self.now().millis() - 3_600_000;
        let last = Time::from_millis(recently - recently % STEP.as_millis() as i64);
        let first = last - STEP * STEPS;
        let behind = Arc::new(AtomicI64::new(0));
        let set_clock = |time: Time| behind.store(Time::now().millis() - time.millis(), Ordering::Relaxed);
        let offset = Arc::clone(&behind);
        let clock = Arc::new(move || Time::from_millis(Time::now().millis() - offset.load(Ordering::Relaxed)));
        let past = Self { options: Options { clock, ..self.options.clone() }, ..self.clone() };

        set_clock(first - Duration::from_mins(10));
        past.add_sample_records(first - 28 * DAY..first)?;
        let config = self.home.path.join("steward.toml");
        fs::write(&config, CONFIG).map_err(|cause| Error::io("write", &config, &cause))?;
        past.apply(&config, Consent { confirmed: true, ..Consent::default() })?;
        past.add_hold("ws_finance", "The yearly audit is under way.")?;

        let (archive, away) = (self.home.path.join("archive"), self.home.path.join("archive-away"));
        for step in 0..=STEPS {
            let now = first + STEP * step;
            set_clock(now);
            past.add_sample_records(now - STEP..now)?;
            let moved = match step {
                _ if step == OUTAGE.start => fs::rename(&archive, &away),
                _ if step == OUTAGE.end => fs::rename(&away, &archive),
                _ => Ok(()),
            };
            moved.map_err(|cause| Error::io("move", &archive, &cause))?;
            if !SLEEP.contains(&step) {
                wait(past.do_what_is_due())?;
            }
        }
        Ok(last)
    }

    async fn do_what_is_due(&self) -> Result<()> {
        for run in self.start_due_runs().await? {
            run.finished().await?;
        }
        match self.start_due_purge().await? {
            Some(purge) => purge.finished().await.map(drop),
            None => Ok(()),
        }
    }

    fn add_sample_records(&self, period: Range<Time>) -> Result<()> {
        for (collection, lines) in [
            (Collection::Rows(Source::WorkflowLogs), sample::workflow_logs(&period)),
            (Collection::Rows(Source::CopilotChats), sample::chats(&period)),
            (Collection::SoftDeleted, sample::deleted_resources(&period)),
        ] {
            if !lines.is_empty() {
                // Unmasked, as in a Studio, so that the playground and the drains have something to find.
                self.records()?.import(collection, &|_| Ok(()), &|_, _, _| false, |importer| {
                    importer.add_stream("the sample", lines.as_bytes())
                })?;
            }
        }
        Ok(())
    }
}
