//! When a drain is due.

use std::time::Duration;

use croner::{
    Cron,
    parser::{CronParser, Seconds, Year},
};

use crate::{Error, Result, Time};

pub struct Schedule {
    /// `hourly`, `daily` or the five fields.
    pub name: String,
    cron: Cron,
}

impl Schedule {
    pub fn parse(typed: &str) -> Result<Self> {
        let typed = typed.split_whitespace().collect::<Vec<_>>().join(" ");
        let (name, fields) = match typed.to_lowercase().trim_start_matches('@') {
            "hourly" => ("hourly", "0 * * * *"),
            "daily" => ("daily", "0 0 * * *"),
            _ => (typed.as_str(), typed.as_str()),
        };
        let refusal = |fault| {
            Error::invalid(format!("The schedule \"{typed:.60}\" {fault}."))
                .remedy("Use hourly, daily, or five cron fields in UTC, such as \"30 2 * * *\".")
        };
        let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).build();
        let cron = parser.parse(fields).map_err(|_| refusal("is not valid"))?;
        cron.find_next_occurrence(&Time::from_millis(0).utc(), false).map_err(|_| refusal("never comes"))?;
        Ok(Self { name: name.into(), cron })
    }

    pub fn after(&self, time: Time) -> Time {
        // The parser would carry the milliseconds over into the result.
        let second = Time::from_millis(time.millis() - time.millis().rem_euclid(1000));
        self.cron.find_next_occurrence(&second.utc(), false).map_or(Time::from_millis(i64::MAX), Time::from)
    }

    /// After a failure: a minute, doubling up to an hour, but never past the next ordinary run.
    pub fn retry(&self, now: Time, failures: u32) -> Time {
        let minutes = 2_u64.saturating_pow(failures.saturating_sub(1)).min(60);
        self.after(now).min(now + Duration::from_mins(minutes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(text: &str) -> Time {
        text.parse().unwrap()
    }

    #[test]
    fn the_next_time_is_strictly_later_and_in_utc() {
        for (schedule, now, next) in [
            ("Hourly", "2026-03-01 10:00:00", "2026-03-01 11:00"),
            ("daily", "2026-03-01 23:59:59.999", "2026-03-02"),
            (" */15  * * * * ", "2026-03-01 10:16:30.5", "2026-03-01 10:30"),
            // As in classic cron, the day of the month and the weekday are alternatives.
            ("0 0 13 * FRI", "2026-03-01", "2026-03-06"),
        ] {
            assert_eq!(Schedule::parse(schedule).unwrap().after(at(now)), at(next), "{schedule}");
        }
    }

    #[test]
    fn other_schedules_are_refused() {
        for schedule in ["", "weekly", "* * * *", "0 0 * * * *", "61 * * * *", "0 0 30 2 *", "*/0 * * * *"] {
            assert!(Schedule::parse(schedule).is_err(), "{schedule}");
        }
    }

    #[test]
    fn waits_after_failures_grow_to_an_hour() {
        let (daily, now) = (Schedule::parse("daily").unwrap(), at("2026-03-01 10:00"));
        let waits = [1, 2, 3, 7, 500].map(|failures| (daily.retry(now, failures).millis() - now.millis()) / 60_000);
        assert_eq!(waits, [1, 2, 4, 60, 60]);
        assert_eq!(daily.retry(at("2026-03-01 23:50"), 7), at("2026-03-02"));
    }
}
