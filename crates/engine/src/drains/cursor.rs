//! How far a drain has got. The cursor only chooses where to look; the ledger decides what is sent.

use chrono::NaiveDate;
use serde::{Deserialize, Serialize};

use crate::{
    Time,
    stores::{Extent, Position, Window},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    /// The newest row that a finished run saw.
    position: Option<Position>,
    /// The last day, in UTC, on which a run looked at all of time.
    swept_on: Option<NaiveDate>,
}

/// Where one run looks.
#[derive(Clone, Debug)]
pub struct Search {
    pub window: Window,
    pub is_sweep: bool,
    pub now: Time,
}

impl Cursor {
    pub fn search(self, extent: &Extent, now: Time) -> Search {
        let (all, day) = (extent.window.clone(), now.utc().date_naive());
        // A cursor past the end means that the clock went back or the store was restored.
        match self.position.filter(|&position| self.swept_on == Some(day) && position < all.end) {
            Some(position) => {
                Search { window: all.start.max(position - extent.look_back)..all.end, is_sweep: false, now }
            }
            None => Search { window: all, is_sweep: true, now },
        }
    }

    /// Where an ordinary run would look, whatever the day. It changes nothing in the ledger.
    pub fn glance(self, extent: &Extent, now: Time) -> Search {
        Search { is_sweep: false, ..Self { swept_on: Some(now.utc().date_naive()), ..self }.search(extent, now) }
    }

    /// After a run that finished `search`, in which `newest` was the last row.
    pub fn advanced(self, search: &Search, newest: Option<Position>) -> Self {
        match search.is_sweep {
            true => Self { position: newest, swept_on: Some(search.now.utc().date_naive()) },
            false => Self { position: self.position.max(newest), ..self },
        }
    }
}
