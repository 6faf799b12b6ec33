//! Whose request it is. The key or the token says so first, then a header, and then the body.

use std::sync::Arc;

use http::HeaderMap;

use pointsman_config::{ServerSettings, pseudonym, user_name};
use pointsman_sensitive::KindSet;

use super::Origin;

pub fn user_in_headers(headers: &HeaderMap, settings: &ServerSettings) -> Option<Arc<str>> {
    let mut values = settings.user_headers.iter().filter_map(|name| headers.get(name));
    values.find_map(|value| user_name(&String::from_utf8_lossy(value.as_bytes())))
}

impl Origin {
    /// `in_body` is asked only if nothing else has named the user.
    pub(super) fn note_user(&mut self, in_body: impl FnOnce() -> Option<String>) {
        if self.caller.user.is_some() {
            return;
        }
        let name = in_body().as_deref().and_then(user_name);
        let user = name.map(|name| if self.may_store(&name) { name } else { pseudonym(&name) });
        self.context.trace.attribute(|attribution| attribution.whom.user = user.clone());
        self.caller.user = user;
    }

    /// Apps send addresses unasked. They are stored only by a gateway that has been set up for people.
    fn may_store(&self, name: &str) -> bool {
        let server = &self.snapshot.config.server;
        let is_for_people = !server.teams.is_empty() || !server.user_headers.is_empty() || server.sign_in.is_some();
        is_for_people
            || !self.snapshot.keyring.is_empty()
            || self.snapshot.gate().search().kinds_in(KindSet::ALL, [name]).is_empty()
    }
}
