//! `server.teams` and `server.api_keys`.

use std::{path::Path, sync::Arc};

use indexmap::IndexMap;

use super::{Place, Resolver, file, values};
use crate::{ApiKey, Caps, KeyHash, KeyList, Ledger, ListedKey, RouteId, Secret, Team, user_name};

type Teams = IndexMap<Arc<str>, Arc<Team>>;

impl Resolver<'_> {
    pub(super) fn teams(&mut self, place: &Place, written: IndexMap<String, file::Team>, ledger: &Ledger) -> Teams {
        let mut teams = Teams::new();
        for (name, team) in written {
            let place = place.key(&name);
            self.accept(place.clone(), values::name(&name));
            let routes = team.routes.map(|names| self.sorted_routes(&place.key("routes"), &names));
            let caps = Caps {
                budget: self.budget(&place, team.budget, routes.as_deref(), ledger),
                requests_per_minute: team.requests_per_minute,
                tokens_per_minute: team.tokens_per_minute,
            };
            let each_user = Caps {
                budget: self.budget(&place.key("each_user"), team.each_user.budget, routes.as_deref(), ledger),
                requests_per_minute: team.each_user.requests_per_minute,
                tokens_per_minute: team.each_user.tokens_per_minute,
            };
            let name: Arc<str> = name.into();
            teams.insert(name.clone(), Arc::new(Team { name, caps, each_user, routes }));
        }
        teams
    }

    pub(super) fn api_keys(
        &mut self,
        place: &Place,
        written: Vec<file::ApiKey>,
        teams: &Teams,
        ledger: &Ledger,
    ) -> KeyList {
        let mut keys = KeyList::default();
        for (index, written) in written.into_iter().enumerate() {
            let place = place.item(index);
            let written_in = self.enter(&place).into();
            let file = written.key_file.as_deref().map(|file| self.path(file));
            let hash = match (&written.key, &file, &written.key_sha256) {
                (Some(secret), None, None) => self.accept(place.key("key"), KeyHash::of_written(secret)),
                (None, Some(file), None) => self.key_in(place.key("key_file"), file),
                (None, None, Some(hash)) => self.accept(place.key("key_sha256"), KeyHash::from_hex(hash)),
                _ => self.accept(place.clone(), Err("set either `key` or `key_file`, or else `key_sha256`")),
            };
            if let Some(other) = hash.and_then(|hash| keys.find(hash)) {
                self.error(place.key("key"), format!("`{}` has the same key", other.name));
            }
            let key = self.api_key(&place, written, teams, ledger);
            if let Some(earlier) = keys.named(&key.name) {
                self.check_namesakes(&place, &key, earlier);
            }
            keys.push(ListedKey { key: Arc::new(key), secret: Secret::new(hash), file, written_in });
        }
        self.enter(place);
        keys
    }

    fn api_key(&mut self, place: &Place, written: file::ApiKey, teams: &Teams, ledger: &Ledger) -> ApiKey {
        self.accept(place.key("name"), values::key_name(&written.name));
        let team = written.team.and_then(|name| self.team_named(place.key("team"), &name));
        let mut key = ApiKey::plain(written.name.into(), team.map(|position| teams[position].clone()));
        if let Some(names) = written.routes {
            let own = self.sorted_routes(&place.key("routes"), &names);
            if own.iter().any(|route| !key.allows(*route)) {
                self.error(place.key("routes"), "list only routes that the key's team may use");
            }
            key.keep_to(own);
        }
        key.caps = Caps {
            budget: self.budget(place, written.budget, key.routes.as_deref(), ledger),
            requests_per_minute: written.requests_per_minute,
            tokens_per_minute: written.tokens_per_minute,
        };
        key.user = written.user.as_deref().and_then(user_name);
        key.expires_ms = written.expires.and_then(|text| {
            let expected = "expected a date such as 2027-06-30, or a time such as 2027-06-30T17:00:00Z";
            self.accept(place.key("expires"), values::moment_ms(text.trim()).ok_or(expected))
        });
        key.is_recorded = written.record != Some(false);
        key
    }

    /// During a rotation, either key would otherwise be a way round the other's terms.
    fn check_namesakes(&mut self, place: &Place, key: &ApiKey, earlier: &ApiKey) {
        let name = &key.name;
        let team = |key: &ApiKey| key.team.as_ref().map(|team| team.name.clone());
        if earlier.caps.budget != key.caps.budget {
            self.error(
                place.clone(),
                format!("the keys named `{name}` spend together, so give them the same `budget`"),
            );
        }
        let others = [
            ("record", earlier.is_recorded != key.is_recorded),
            ("team", team(earlier) != team(key)),
            ("user", earlier.user != key.user),
        ];
        for (setting, _) in others.into_iter().filter(|(_, differs)| *differs) {
            self.error(place.clone(), format!("give the keys named `{name}` the same `{setting}`"));
        }
    }

    fn sorted_routes(&mut self, place: &Place, names: &[String]) -> Vec<RouteId> {
        let mut routes: Vec<_> = names.iter().filter_map(|name| self.route_named(place.clone(), name)).collect();
        routes.sort_unstable();
        routes
    }

    /// Removing a key's file is how it is revoked, so that is no error.
    fn key_in(&mut self, place: Place, file: &Path) -> Option<KeyHash> {
        let text = self.sources.read(file).map_err(|fault| fault.0);
        let named = |cause| format!("{}: {cause}", file.display());
        let hash = text.and_then(|text| KeyHash::of_written(&text).map_err(named));
        hash.map_err(|cause| self.diagnostics.warn(place, format!("this key is revoked: {cause}"))).ok()
    }
}
