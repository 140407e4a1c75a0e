//! A change as the admin sees it and confirms it.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
use ts_rs::TS;

use super::form::Values;
use crate::home::audit::Event;

/// The admin's answers, given ahead of the questions.
#[derive(Clone, Copy, Default, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(export)]
pub struct Consent {
    pub dry_run: bool,
    pub confirmed: bool,
    /// The digest of the outcome that was shown. The confirmation then holds for those changes alone.
    pub shown: Option<u32>,
    /// The data went along to the new place, so progress still holds.
    pub moved: bool,
}

#[derive(Clone, Debug, Serialize, TS)]
pub struct Change {
    /// Such as `Add drain "archive"`.
    pub summary: String,
    /// One line for each value that changes.
    pub details: Vec<String>,
    /// What is at stake, when the change needs confirmation.
    pub warning: Option<String>,
    /// Whether it matters that the data moved too.
    pub movable: bool,
    /// Whether it lets a purge take rows that would have stayed.
    pub exposes: bool,
    #[serde(skip)]
    event: Event,
}

#[derive(Clone, Debug, Serialize, TS)]
#[ts(export)]
pub struct Outcome {
    /// False after a dry run, and while a confirmation is outstanding.
    pub applied: bool,
    pub changes: Vec<Change>,
    pub digest: u32,
}

impl Outcome {
    /// Says whether `changes` may be made now.
    pub(crate) fn of(changes: Vec<Change>, consent: Consent) -> Self {
        let shown: Vec<_> = changes.iter().map(|change| (&change.summary, &change.details)).collect();
        let hash = Sha256::digest(serde_json::json!(shown).to_string());
        let digest = u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]]);
        let confirmed = consent.confirmed && consent.shown.is_none_or(|shown| shown == digest);
        let applied = !consent.dry_run && (confirmed || changes.iter().all(|change| change.warning.is_none()));
        Self { applied, changes, digest }
    }
}

impl Change {
    /// The entry also records what the admin agreed to.
    pub(crate) fn audited(&self) -> Event {
        let description = self
            .warning
            .as_ref()
            .map_or(self.summary.clone(), |warning| format!("{}. Confirmed: {warning}", self.summary));
        Event { description, ..self.event.clone() }
    }

    /// A change outside the settings, which always needs confirmation.
    pub(crate) fn asking(event: Event, details: Vec<String>, warning: String) -> Self {
        Self {
            summary: event.description.clone(),
            details,
            warning: Some(warning),
            movable: false,
            exposes: false,
            event,
        }
    }

    pub(crate) fn new(event: Event, before: Values, after: Values) -> Self {
        let keys = after.keys().chain(before.keys().filter(|key| !after.contains_key(*key)));
        let details = keys.filter_map(|key| match (before.get(key), after.get(key)) {
            (Some(old), Some(new)) => (old != new).then(|| format!("{key}: {old} → {new}")),
            (Some(old), None) => Some(format!("{key}: {old} → unset")),
            (None, new) => new.map(|new| format!("{key}: {new}")),
        });
        let details = details.collect();
        let value = |values: Values| if values.is_empty() { Value::Null } else { values.into() };
        Self {
            summary: event.description.clone(),
            details,
            warning: None,
            movable: false,
            exposes: false,
            event: event.values(value(before), value(after)),
        }
    }
}
