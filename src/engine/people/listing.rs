//! Keys and changes as the API and the commands show them. Neither has a secret or its hash.

use chrono::{DateTime, SecondsFormat};
use serde_json::{Value, json};

use pointsman_base::clock::unix_time_ms;
use pointsman_config::{ApiKey, BudgetTerms, Config, KeyTerms};

use super::{Change, Keyring, StoredKey};

#[derive(Default)]
pub struct KeyQuery<'a> {
    /// Only this user's.
    pub user: Option<&'a str>,
    /// Part of a name, a team or a user, in lower case.
    pub search: String,
    /// The last name of the page before.
    pub after: &'a str,
    pub most: usize,
}

impl KeyQuery<'_> {
    fn takes(&self, name: &str, team: Option<&str>, user: Option<&str>) -> bool {
        let has_part = |text: &str| text.to_lowercase().contains(&self.search);
        name > self.after
            && self.user.is_none_or(|wanted| user == Some(wanted))
            && (self.search.is_empty() || [Some(name), team, user].into_iter().flatten().any(has_part))
    }
}

impl Keyring {
    /// A page of the config's keys and the store's, by name. Also returns whether there are more.
    pub fn list(&self, query: &KeyQuery, config: &Config) -> (Vec<Value>, bool) {
        let wanted = query.most.saturating_add(1);
        let mut listed: Vec<_> = config.server.api_keys.distinct().collect();
        listed.retain(|key| query.takes(&key.name, key.team.as_ref().map(|team| &*team.name), key.user.as_deref()));
        listed.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        let mut page: Vec<Value> = listed.into_iter().take(wanted).map(|key| of_config(key, config)).collect();
        let mut stored = self.all();
        stored.retain(|key| query.takes(&key.name, key.terms.team.as_deref(), key.terms.user.as_deref()));
        page.extend(stored.iter().take(wanted).map(|key| described(key)));
        page.sort_by(|a, b| a["name"].as_str().cmp(&b["name"].as_str()));
        let has_more = page.len() > query.most;
        page.truncate(query.most);
        (page, has_more)
    }
}

pub fn described(key: &StoredKey) -> Value {
    let mut fields = with_terms(&key.name, "store", &key.terms);
    let grace = key.earlier.as_ref().map(|earlier| earlier.until_ms).filter(|time| *time > unix_time_ms());
    fields["ends_in"] = json!(key.ends_in);
    fields["created"] = json!(time_text(key.created_ms));
    fields["earlier_key_until"] = json!(grace.map(time_text));
    fields
}

fn of_config(key: &ApiKey, config: &Config) -> Value {
    let name_of = |route: usize| &*config.routes[route].name;
    let terms = KeyTerms {
        team: key.team.as_ref().map(|team| team.name.clone()),
        user: key.user.clone(),
        expires_ms: key.expires_ms,
        budget: key.caps.budget.map(|budget| BudgetTerms {
            amount: budget.amount,
            per: budget.per,
            then: budget.then.map(|route| name_of(route).into()),
        }),
        requests_per_minute: key.caps.requests_per_minute,
        tokens_per_minute: key.caps.tokens_per_minute,
        routes: key.routes.as_ref().map(|routes| routes.iter().map(|route| name_of(*route).into()).collect()),
        record: Some(key.is_recorded),
    };
    with_terms(&key.name, "config", &terms)
}

fn with_terms(name: &str, source: &str, terms: &KeyTerms) -> Value {
    json!({
        "name": name, "source": source, "team": terms.team, "user": terms.user, "budget": terms.budget,
        "requests_per_minute": terms.requests_per_minute, "tokens_per_minute": terms.tokens_per_minute,
        "routes": terms.routes, "record": terms.record != Some(false), "expires": terms.expires_ms.map(time_text),
        "expired": terms.expires_ms.is_some_and(|time| time <= unix_time_ms()),
    })
}

impl Change {
    pub fn described(&self) -> Value {
        json!({
            "time": time_text(self.time_ms), "by": self.by, "action": self.action, "subject": self.subject,
            "key": self.key.as_ref().map(described),
        })
    }
}

pub fn time_text(time_ms: i64) -> String {
    DateTime::from_timestamp_millis(time_ms).unwrap_or_default().to_rfc3339_opts(SecondsFormat::Secs, true)
}
