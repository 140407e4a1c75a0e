//! Studio's switches. Each is on unless it is set to `false`, since installing Steward is the opt-in.

use serde::Serialize;
use ts_rs::TS;

use crate::{Error, Result};

#[derive(Clone, Copy, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct Switches {
    pub drains: bool,
    pub retention: bool,
    pub shows_drains: bool,
    pub shows_retention: bool,
    pub redaction: bool,
    pub granular_redaction: bool,
}

const DRAINS: &str = "DATA_DRAINS_ENABLED";
const RETENTION: &str = "DATA_RETENTION_ENABLED";
const REDACTION: &str = "PII_REDACTION";
const GRANULAR: &str = "PII_GRANULAR_REDACTION";

fn check(is_on: bool, name: &str) -> Result<()> {
    if is_on {
        Ok(())
    } else {
        Err(Error::invalid(format!("This is switched off by {name}=false."))
            .remedy("Unset that variable to switch it on."))
    }
}

impl Switches {
    pub fn from_environment() -> Self {
        let is_on = |name: &str| {
            !std::env::var(name)
                .is_ok_and(|value| matches!(value.trim().to_lowercase().as_str(), "false" | "0" | "no" | "off"))
        };
        Self {
            drains: is_on(DRAINS),
            retention: is_on(RETENTION),
            shows_drains: is_on(&format!("NEXT_PUBLIC_{DRAINS}")),
            shows_retention: is_on(&format!("NEXT_PUBLIC_{RETENTION}")),
            redaction: is_on(REDACTION),
            granular_redaction: is_on(GRANULAR),
        }
    }

    pub(crate) fn check_drains(self) -> Result<()> {
        check(self.drains, DRAINS)
    }

    pub(crate) fn check_retention(self) -> Result<()> {
        check(self.retention, RETENTION)
    }

    /// Before a stage is edited.
    pub(crate) fn check_redaction(self, is_logs: bool) -> Result<()> {
        check(self.redaction, REDACTION).and(check(is_logs || self.granular_redaction, GRANULAR))
    }
}
