//! The one error type: a cause, a remedy, and the setting at fault.

use std::{fmt, io, path::Path, time::Duration};

use serde::Serialize;
use ts_rs::TS;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, TS)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    /// A wrong call, setting or input.
    Invalid,
    /// The work could not be done.
    Failed,
    /// Another attempt may succeed.
    Transient,
    /// The fault lies with one row, which is set aside while the others go on.
    Unfit,
}

#[derive(Clone, Debug, Serialize, TS)]
#[ts(export, rename = "EngineError")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    pub remedy: Option<String>,
    /// The path of the setting at fault, such as `destination.bucket`.
    pub field: Option<String>,
    #[serde(skip)]
    pub(crate) retry_after: Option<Duration>,
    /// What a server answered, if one did.
    #[serde(skip)]
    pub(crate) status: Option<u16>,
    #[serde(skip)]
    pub(crate) phase: Phase,
}

/// How far a request had got when it failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Connect,
    SignIn,
    Work,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { kind, message, remedy: None, field: None, retry_after: None, status: None, phase: Phase::Work }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Failed, message)
    }

    pub(crate) fn transient(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Transient, message)
    }

    pub(crate) fn unfit(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unfit, message)
    }

    /// `action` completes "Cannot …", as in "write".
    pub(crate) fn io(action: &str, path: &Path, cause: &io::Error) -> Self {
        let remedy = match cause.kind() {
            io::ErrorKind::NotFound => "Check the path.",
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => "Free some space on that disk.",
            io::ErrorKind::PermissionDenied => "Give the user that runs Steward access to it.",
            _ => "Check the path and the disk that holds it.",
        };
        Self::failed(format!("Cannot {action} {}: {cause}.", path.display())).remedy(remedy)
    }

    /// Steward's own error where a library has wrapped one, or else the library's, after `what`.
    pub(crate) fn behind(failure: &(dyn std::error::Error + 'static), what: &str) -> Self {
        let mut chain = std::iter::successors(Some(failure), |&cause| cause.source());
        let own = chain.find_map(|cause| cause.downcast_ref::<Self>().cloned());
        own.unwrap_or_else(|| Self::failed(format!("{what}: {}.", causes(failure))))
    }

    #[must_use]
    pub fn remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: Some(remedy.into()), ..self }
    }

    /// Parts a fault of one row, which stays inside, from one that ends the work.
    pub(crate) fn about_row<T>(outcome: Result<T>) -> Result<Result<T>> {
        match outcome {
            Err(error) if error.kind != ErrorKind::Unfit => Err(error),
            outcome => Ok(outcome),
        }
    }

    pub(crate) fn of_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    pub(crate) fn during(self, phase: Phase) -> Self {
        Self { phase, ..self }
    }

    /// Puts `key` in front of the path of the setting at fault.
    pub(crate) fn at(self, key: impl fmt::Display) -> Self {
        let field = match &self.field {
            Some(inner) => format!("{key}.{inner}"),
            None => key.to_string(),
        };
        Self { field: Some(field), ..self }
    }

    #[must_use]
    pub fn in_place(self, place: impl fmt::Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }
}

/// An error and all that caused it, without the repeats that wrappers add.
pub(crate) fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.remedy.iter().try_for_each(|remedy| write!(f, " {remedy}"))
    }
}

impl std::error::Error for Error {}

impl From<rusqlite::Error> for Error {
    fn from(cause: rusqlite::Error) -> Self {
        use rusqlite::ErrorCode::{DatabaseBusy, DatabaseCorrupt, DiskFull, NotADatabase};
        let remedy = match cause.sqlite_error_code() {
            Some(DiskFull) => "Free some space on the disk that holds the home.",
            Some(DatabaseBusy) => "Another Steward process is writing to it; try again when that ends.",
            Some(DatabaseCorrupt | NotADatabase) => "Restore the home from a backup.",
            _ => "Free some space on the home's disk if it is full, and check the home's permissions.",
        };
        Self::failed(format!("The home's database failed: {cause}.")).remedy(remedy)
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(cause: tokio::task::JoinError) -> Self {
        Self::failed(format!("Part of the work stopped unexpectedly: {cause}."))
    }
}
