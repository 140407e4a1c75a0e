//! The scheduler in this process, on a clock that the test moves.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use steward_engine::{Consent, Duties, Engine, Options, Time, Via};

use super::{Steward, runtime};

pub fn at(time: &str) -> Time {
    time.parse().unwrap()
}

pub struct Simulation<'a> {
    steward: &'a Steward,
    clock: Arc<Mutex<Time>>,
    pub engine: Engine,
    duties: Duties,
}

impl<'a> Simulation<'a> {
    pub fn open(steward: &'a Steward, now: Time) -> Self {
        let clock = Arc::new(Mutex::new(now));
        let shared = Arc::clone(&clock);
        let options = Options {
            home: Some(steward.path("home")),
            key_file: steward.key_file.clone(),
            clock: Arc::new(move || *shared.lock().unwrap()),
            ..Options::from_environment(Via::CommandLine)
        };
        Self { steward, clock, engine: Engine::open(options).unwrap(), duties: Duties::default() }
    }

    pub fn start(steward: &'a Steward, now: Time, config: &str) -> Self {
        let simulation = Self::open(steward, now);
        simulation.apply(config);
        simulation
    }

    pub fn apply(&self, config: &str) {
        self.steward.write("steward.toml", config);
        let (file, consent) = (self.steward.path("steward.toml"), Consent { confirmed: true, ..Consent::default() });
        runtime().block_on(async { self.engine.apply(&file, consent) }).unwrap();
    }

    pub fn import(&self, logs: &str) {
        let source = "workflow_logs".parse().unwrap();
        runtime().block_on(async { self.engine.import_stream(source, "a test", logs.as_bytes(), |_| None) }).unwrap();
    }

    pub fn restart(&mut self) {
        runtime().block_on(self.engine.shut_down());
        *self = Self::open(self.steward, self.now());
    }

    pub fn now(&self) -> Time {
        *self.clock.lock().unwrap()
    }

    /// Nothing runs meanwhile.
    pub fn sleep_until(&self, time: Time) {
        *self.clock.lock().unwrap() = time;
    }

    /// One heartbeat with all the work that it starts, after which ten seconds have passed.
    pub fn beat(&mut self) {
        runtime().block_on(async {
            futures::future::try_join_all(self.engine.beat(&mut self.duties).await.unwrap()).await.unwrap();
        });
        self.sleep_until(self.now() + Duration::from_secs(10));
    }

    /// Enough heartbeats for the drains, then a purge, then the alerts about them.
    pub fn settle(&mut self) {
        (0..3).for_each(|_| self.beat());
    }

    /// Awake until then, skipping the stretches in which no drain is due.
    pub fn run_until(&mut self, end: Time) {
        while self.now() < end {
            self.settle();
            let due = self.engine.drains().unwrap().into_iter().filter_map(|drain| drain.next_run_at);
            self.sleep_until(due.fold(end, Time::min).max(self.now()));
        }
    }
}
