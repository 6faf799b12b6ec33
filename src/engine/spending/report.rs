//! Spending and savings by groups, as JSON and as CSV.

use std::{cmp::Ordering, ops::Range, sync::Arc};

use serde_json::{Map, Value, json};

use pointsman_base::{clock::unix_time_ms, error::Fault, spreadsheet};
use pointsman_config::{Config, did_you_mean, moment_ms};
use pointsman_context::storage::{ALL_TIME, Dimension, Group, Store, Sums};

/// Which rows a report covers, and how it groups them.
pub struct Selection {
    pub by: Vec<Dimension>,
    pub times: Range<i64>,
    /// Only this user's rows.
    pub user: Option<Arc<str>>,
}

impl Selection {
    /// `by` is a list with commas.
    pub fn parse(by: Option<&str>, since: Option<&str>, until: Option<&str>) -> Result<Self, String> {
        let mut dimensions = Vec::new();
        for name in by.unwrap_or("route").split(',').map(str::trim).filter(|name| !name.is_empty()) {
            let unknown = || {
                format!("`by` names an unknown grouping. {}", did_you_mean(name, Dimension::ALL.map(Dimension::name)))
            };
            let dimension =
                Dimension::ALL.into_iter().find(|it| it.name().eq_ignore_ascii_case(name)).ok_or_else(unknown)?;
            if !dimensions.contains(&dimension) {
                dimensions.push(dimension);
            }
        }
        Ok(Self { by: dimensions, times: times_between(since, until)?, user: None })
    }
}

/// In milliseconds since 1970.
pub fn times_between(since: Option<&str>, until: Option<&str>) -> Result<Range<i64>, String> {
    let bound = |name: &str, text: Option<&str>, default: i64| match text.map(str::trim).filter(|it| !it.is_empty()) {
        None => Ok(default),
        Some(text) => time_ms(text).ok_or_else(|| {
            format!(
                "`{name}` must be an age such as 7d, a date such as 2027-01-31, or a time such as 2027-01-31T09:00:00Z."
            )
        }),
    };
    let times = bound("since", since, ALL_TIME.start)?..bound("until", until, ALL_TIME.end)?;
    if times.is_empty() { Err("`since` must come before `until`.".into()) } else { Ok(times) }
}

fn time_ms(text: &str) -> Option<i64> {
    let age = || i64::try_from(humantime::parse_duration(text).ok()?.as_millis()).ok();
    moment_ms(text).or_else(|| Some(unix_time_ms() - age()?))
}

pub struct Report {
    pub by: Vec<Dimension>,
    /// The backend that today's calls are measured against.
    pub baseline: Option<Arc<str>>,
    pub total: Sums,
    /// By day if they have one, and then the dearest first.
    pub groups: Vec<Group>,
}

impl Report {
    pub async fn of(store: &Store, config: &Config, Selection { by, times, user }: Selection) -> Result<Self, Fault> {
        let mut groups = store.ledger.sums(&by, times, user.as_deref()).await?;
        let mut total = Sums::default();
        let day = by.iter().position(|dimension| *dimension == Dimension::Day);
        groups.sort_by(|a, b| {
            let by_day = day.map_or(Ordering::Equal, |day| a.labels[day].cmp(&b.labels[day]));
            by_day.then(b.sums.cost.total_cmp(&a.sums.cost)).then_with(|| a.labels.cmp(&b.labels))
        });
        for group in &groups {
            total.add(&group.sums);
        }
        Ok(Self { by, baseline: config.ledger.baseline.as_ref().map(|backend| backend.name.clone()), total, groups })
    }

    pub fn to_json(&self) -> Value {
        let groups: Vec<_> = self.groups.iter().map(|group| self.fields(group)).collect();
        json!({"baseline": self.baseline, "total": figures(&self.total), "groups": groups})
    }

    pub fn to_csv(&self) -> String {
        let header =
            self.by.iter().map(|it| it.name().to_string()).chain(figures(&self.total).keys().cloned()).collect();
        let cell = |value: Value| match value {
            Value::String(text) => spreadsheet::inert(text),
            Value::Null => String::new(),
            number => number.to_string(),
        };
        let rows = self.groups.iter().map(|group| self.fields(group).into_iter().map(|(_, it)| cell(it)).collect());
        spreadsheet::to_csv([header].into_iter().chain(rows))
    }

    fn fields(&self, group: &Group) -> Map<String, Value> {
        let labels = self.by.iter().zip(&group.labels).map(|(it, label)| (it.name().to_string(), json!(label)));
        labels.chain(figures(&group.sums)).collect()
    }
}

/// Adding floats leaves noise in the last digits.
pub fn without_noise(amount: f64) -> f64 {
    (amount * 1e12).round() / 1e12 + 0.0
}

fn figures(sums: &Sums) -> Map<String, Value> {
    let amount = |amount: f64| json!(sums.is_priced().then(|| without_noise(amount)));
    let figures = [
        ("requests", json!(sums.requests)),
        ("calls", json!(sums.calls)),
        ("cost", amount(sums.cost)),
        ("baseline_cost", amount(sums.baseline_cost)),
        ("saving", amount(sums.baseline_cost - sums.cost)),
        ("prompt_tokens", json!(sums.usage.prompt)),
        ("completion_tokens", json!(sums.usage.completion)),
        ("cached_tokens", json!(sums.usage.cache_read)),
        ("cache_write_tokens", json!(sums.usage.cache_written)),
        ("reasoning_tokens", json!(sums.usage.reasoning)),
        ("estimated_calls", json!(sums.estimated_calls)),
        ("unpriced_calls", json!(sums.unpriced_calls)),
    ];
    figures.into_iter().map(|(name, value)| (name.to_string(), value)).collect()
}
