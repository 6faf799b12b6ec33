//! A key's terms as the API and the command line give them. A null takes a term away.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use pointsman_base::clock::unix_time_ms;
use pointsman_config::{BudgetTerms, KeyTerms, did_you_mean, moment_ms, user_name};

const FIELDS: [&str; 8] =
    ["team", "user", "expires", "budget", "requests_per_minute", "tokens_per_minute", "routes", "record"];
/// A hundred years.
const LONGEST_LIFE_MS: u128 = 3_155_760_000_000;

#[derive(Clone, Default)]
pub struct Patch(pub Map<String, Value>);

impl Patch {
    pub fn applied_to(&self, mut terms: KeyTerms) -> Result<KeyTerms, String> {
        for (field, value) in &self.0 {
            let expected = |what: &str| format!("`{field}` must be {what}");
            let count = || read(value).ok_or_else(|| expected("a whole number"));
            match field.as_str() {
                "team" => terms.team = read(value).ok_or_else(|| expected("a team's name"))?,
                "user" => {
                    terms.user =
                        unless_null(value, |name| user_name(name.as_str()?)).ok_or_else(|| expected("a user's name"))?
                }
                "expires" => {
                    let what =
                        "in the future: a time from now such as 90d, a date such as 2027-06-30, or an RFC 3339 time";
                    terms.expires_ms = unless_null(value, expiry_in).ok_or_else(|| expected(what))?;
                }
                "budget" => {
                    let what = "an amount for each day, week or month, such as 20/month";
                    terms.budget = unless_null(value, budget_in).ok_or_else(|| expected(what))?;
                }
                "requests_per_minute" => terms.requests_per_minute = count()?,
                "tokens_per_minute" => terms.tokens_per_minute = count()?,
                "routes" => terms.routes = read(value).ok_or_else(|| expected("a list of routes' names"))?,
                "record" => terms.record = read(value).ok_or_else(|| expected("true or false"))?,
                _ => return Err(format!("a key has no such setting. {}", did_you_mean(field, FIELDS))),
            }
        }
        Ok(terms)
    }
}

fn read<T: DeserializeOwned>(value: &Value) -> Option<T> {
    T::deserialize(value).ok()
}

/// `None` if it is neither null nor what `read` takes.
fn unless_null<T>(value: &Value, read: fn(&Value) -> Option<T>) -> Option<Option<T>> {
    if value.is_null() { Some(None) } else { read(value).map(Some) }
}

fn budget_in(value: &Value) -> Option<BudgetTerms> {
    value.as_str().map_or_else(|| read(value), BudgetTerms::parse)
}

fn expiry_in(value: &Value) -> Option<i64> {
    let text = value.as_str()?.trim();
    let now = unix_time_ms();
    let life = humantime::parse_duration(text).ok().map(|life| life.as_millis()).filter(|ms| *ms <= LONGEST_LIFE_MS);
    moment_ms(text).or(life.map(|life| now + life as i64)).filter(|time| *time > now)
}
