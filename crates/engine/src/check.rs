//! A report of steps, each of which passed or says what to do.

use serde::Serialize;
use ts_rs::TS;

use crate::{Error, Result, error::Phase, text::words};

words! {
    StepStatus {
        Passed = "passed",
        Warning = "warning",
        Failed = "failed",
    }
}

#[derive(Clone, Debug, Serialize, TS)]
pub struct Step {
    pub name: String,
    pub status: StepStatus,
    pub detail: String,
    pub remedy: Option<String>,
}

#[derive(Clone, Debug, Serialize, TS)]
#[ts(export)]
pub struct Check {
    /// No step failed; some may have warned.
    pub ok: bool,
    pub steps: Vec<Step>,
}

impl Check {
    pub(crate) fn new() -> Self {
        Self { ok: true, steps: Vec::new() }
    }

    /// `None` if the step failed, so that `?` skips those that depend on it.
    pub(crate) fn step(&mut self, name: &str, outcome: Result<String>) -> Option<()> {
        self.needs(name, outcome).map(|detail| self.pass(name, detail))
    }

    /// The first request to a server, as the steps that it went through.
    pub(crate) fn first_request(&mut self, name: &str, outcome: Result<String>) -> Option<()> {
        let failed_at = outcome.as_ref().err().map(|error| error.phase);
        if failed_at != Some(Phase::Connect) {
            self.pass("Connect", "The server answers.".into());
        }
        match failed_at {
            Some(Phase::Connect) => self.step("Connect", outcome),
            Some(Phase::SignIn) => self.step("Sign in", outcome),
            // The server may have refused before it looked at the credentials.
            Some(Phase::Work) => self.step(name, outcome),
            None => {
                self.pass("Sign in", "It takes the credentials.".into());
                self.step(name, outcome)
            }
        }
    }

    /// A step that shows only if it fails.
    pub(crate) fn needs<T>(&mut self, name: &str, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|error| self.fail(name, error)).ok()
    }

    pub(crate) fn fail(&mut self, name: &str, error: Error) {
        self.ok = false;
        self.problem(name, StepStatus::Failed, error);
    }

    /// A step whose fault is only a warning.
    pub(crate) fn advise(&mut self, name: &str, outcome: Result<String>) {
        match outcome {
            Ok(detail) => self.pass(name, detail),
            Err(concern) => self.warn(name, concern),
        }
    }

    pub(crate) fn pass(&mut self, name: &str, detail: String) {
        self.steps.push(Step { name: name.into(), status: StepStatus::Passed, detail, remedy: None });
    }

    pub(crate) fn warn(&mut self, name: &str, concern: Error) {
        self.problem(name, StepStatus::Warning, concern);
    }

    fn problem(&mut self, name: &str, status: StepStatus, error: Error) {
        self.steps.push(Step { name: name.into(), status, detail: error.message, remedy: error.remedy });
    }
}
