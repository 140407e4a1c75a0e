//! Results go to standard output; errors, questions and progress go to standard error.

use std::io::{self, IsTerminal, Write};

use comfy_table::{Table, presets};
use serde::Serialize;
use steward_engine::{Change, Check, Consent, Error, Outcome, Result, StepStatus, Time};
pub use steward_engine::{count, counted, size};

use crate::Done;

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    pub fn print<T: Serialize + ?Sized>(self, value: &T, text: impl FnOnce(&T) -> String) {
        let text = if self.json { format!("{:#}", serde_json::json!(value)) } else { printable(&text(value)) };
        // A reader that has seen enough, such as `head`, closes the pipe.
        let _ = writeln!(io::stdout(), "{}", text.trim_end());
    }

    /// A whole file, exactly as it is; with `--json`, under `key`.
    pub fn document(self, key: &str, text: &str) {
        if self.json {
            self.print(&serde_json::json!({ key: text }), |_| String::new());
        } else {
            let _ = writeln!(io::stdout(), "{}", text.trim_end());
        }
    }

    pub fn error(self, error: &Error) {
        eprintln!("error: {}", printable(&error.message));
        if let Some(remedy) = &error.remedy {
            eprintln!("  {}", printable(remedy));
        }
        if self.json {
            self.print(&serde_json::json!({ "error": error }), |_| String::new());
        }
    }

    pub fn change(self, consent: Consent, change: impl Fn(Consent) -> Result<Outcome>) -> Done {
        self.outcome(&confirmed(consent, change)?);
        Ok(true)
    }

    pub fn outcome(self, outcome: &Outcome) {
        self.print(outcome, |outcome| match (outcome.changes.as_slice(), outcome.applied) {
            ([], _) => "Nothing to change.".into(),
            (changes, true) => describe(changes) + "Done.",
            (changes, false) => describe(changes) + "This was a dry run; nothing has changed.",
        });
    }
}

/// Makes a change, asking first if the engine wants it confirmed.
pub fn confirmed(mut consent: Consent, change: impl Fn(Consent) -> Result<Outcome>) -> Result<Outcome> {
    let mut outcome = change(consent)?;
    while !outcome.applied && !consent.dry_run {
        if !consent.moved && io::stdin().is_terminal() && outcome.changes.iter().any(|change| change.movable) {
            eprintln!("{}", printable(&describe(&outcome.changes)));
            consent.moved = ask("Has the data been moved to the new place too?");
            outcome = change(consent)?;
        }
        confirm(&describe(&outcome.changes))?;
        outcome = change(Consent { confirmed: true, shown: Some(outcome.digest), ..consent })?;
    }
    Ok(outcome)
}

/// Text from a row or a server must not be able to steer the terminal.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}")
}

fn describe(changes: &[Change]) -> String {
    let lines = changes.iter().flat_map(|change| {
        let details = change.details.iter().map(|detail| format!("    {detail}\n"));
        [format!("{}\n", change.summary)]
            .into_iter()
            .chain(details)
            .chain(change.warning.iter().map(|warning| format!("  ! {}\n", warning.replace('\n', "\n    "))))
    });
    lines.collect()
}

/// Shows what is at stake, and fails unless someone at a terminal agrees.
pub fn confirm(stakes: &str) -> Result<()> {
    eprintln!("{}", printable(stakes));
    match io::stdin().is_terminal() {
        true if ask("Go ahead?") => Ok(()),
        true => Err(Error::failed("Not confirmed; nothing has changed.")),
        false => {
            Err(Error::invalid("This needs confirmation; nothing has changed.").remedy("Run it again with --yes."))
        }
    }
}

/// A question that may go unanswered.
pub fn offer(question: &str) -> bool {
    io::stdin().is_terminal() && ask(question)
}

fn ask(question: &str) -> bool {
    eprint!("{question} [y/N] ");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer).is_ok() && matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
}

pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).add_row(header).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

pub fn steps(check: &Check) -> String {
    let lines = check.steps.iter().map(|step| {
        let mark = match step.status {
            StepStatus::Passed => "ok",
            StepStatus::Warning => "warning",
            StepStatus::Failed => "FAILED",
        };
        let text = [&step.detail].into_iter().chain(&step.remedy).map(String::as_str).collect::<Vec<_>>().join("\n");
        format!("{mark:9}{}: {}\n", step.name, text.replace('\n', "\n         "))
    });
    lines.collect()
}

pub fn time(time: Time) -> String {
    time.utc().format("%F %TZ").to_string()
}

pub fn rows(number: impl TryInto<u64>) -> String {
    counted(number, "row")
}
