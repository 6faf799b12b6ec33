//! The day, the week and the month that budgets are counted in.

use chrono::{DateTime, Datelike, Days, Months, NaiveDate};

use pointsman_base::clock::{DAY_MS, unix_time_ms};
use pointsman_config::Period;

/// The periods that hold one day.
#[derive(Clone, Copy)]
pub struct Calendar {
    date: NaiveDate,
    /// The first day of each of `Period::ALL`, counted from 1970 in UTC.
    pub(super) starts: [i64; 3],
}

impl Calendar {
    pub fn now() -> Self {
        Self::at(unix_time_ms())
    }

    pub fn at(time_ms: i64) -> Self {
        let date = DateTime::from_timestamp_millis(time_ms).unwrap_or_default().date_naive();
        let day = time_ms.div_euclid(DAY_MS);
        Self { date, starts: [0, date.weekday().num_days_from_monday(), date.day0()].map(|past| day - i64::from(past)) }
    }

    pub(super) fn day(self) -> i64 {
        self.starts[Period::Day as usize]
    }

    /// When the earliest of the periods began. A week may have begun in the month before.
    pub fn earliest_ms(self) -> i64 {
        self.starts.into_iter().fold(i64::MAX, i64::min) * DAY_MS
    }

    /// The first day of the next period.
    pub fn next(self, period: Period) -> NaiveDate {
        let first = self.date - Days::new((self.day() - self.starts[period as usize]).unsigned_abs());
        match period {
            Period::Day => first + Days::new(1),
            Period::Week => first + Days::new(7),
            Period::Month => first + Months::new(1),
        }
    }
}
