//! Keys, teams and sign-in, as they are resolved.

use std::{collections::HashMap, path::PathBuf, sync::Arc};

use url::Url;

use pointsman_sensitive::{Exceptions, KindSet, Search, Sensitive};

use super::{KeyHash, Period, RouteId, Secret, resolve::values};

/// Apps do send the like of these as a user's id.
const NEVER_STORED: KindSet = KindSet::of(&[Sensitive::Secret, Sensitive::Card, Sensitive::Iban, Sensitive::Ssn]);

/// Stands for the key of all who send a token in place of one.
pub const SIGNED_IN: &str = "(signed in)";

/// What the holder of a key may do, wherever that key is kept.
#[derive(Clone)]
pub struct ApiKey {
    pub name: Arc<str>,
    pub team: Option<Arc<Team>>,
    /// The one person who holds it. Its requests cannot name another.
    pub user: Option<Arc<str>>,
    pub expires_ms: Option<i64>,
    pub caps: Caps,
    /// Sorted. Those that both the key and its team allow.
    pub routes: Option<Vec<RouteId>>,
    pub is_recorded: bool,
}

impl ApiKey {
    /// One with no limits but its team's.
    pub fn plain(name: Arc<str>, team: Option<Arc<Team>>) -> Self {
        let routes = team.as_ref().and_then(|team| team.routes.clone());
        Self { name, team, user: None, expires_ms: None, caps: Caps::default(), routes, is_recorded: true }
    }

    pub fn is_signed_in(&self) -> bool {
        &*self.name == SIGNED_IN
    }

    pub fn allows(&self, route: RouteId) -> bool {
        self.routes.as_ref().is_none_or(|routes| routes.binary_search(&route).is_ok())
    }

    /// Those that apply to its requests, the narrowest first.
    pub fn budgets(&self) -> impl Iterator<Item = Budget> {
        let team = self.team.as_deref();
        let caps = [team.map(|team| team.each_user), Some(self.caps), team.map(|team| team.caps)];
        caps.into_iter().filter_map(|caps| caps?.budget)
    }

    /// Takes away the routes that are not among these.
    pub(super) fn keep_to(&mut self, mut own: Vec<RouteId>) {
        own.retain(|route| self.allows(*route));
        own.sort_unstable();
        self.routes = Some(own);
    }
}

/// What a key, a team or a user may use.
#[derive(Clone, Copy, Default)]
pub struct Caps {
    pub budget: Option<Budget>,
    pub requests_per_minute: Option<u32>,
    pub tokens_per_minute: Option<u32>,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Budget {
    pub amount: f64,
    pub per: Period,
    /// `None` refuses requests once it is spent.
    pub then: Option<RouteId>,
}

pub struct Team {
    pub name: Arc<str>,
    pub caps: Caps,
    pub each_user: Caps,
    /// Sorted.
    pub routes: Option<Vec<RouteId>>,
}

/// An entry of `server.api_keys`.
pub struct ListedKey {
    pub key: Arc<ApiKey>,
    pub secret: Secret,
    /// The secret follows it.
    pub(super) file: Option<PathBuf>,
    /// The config's file that lists it.
    pub(super) written_in: PathBuf,
}

/// `server.api_keys`. Finding one takes no longer among many.
#[derive(Default)]
pub struct KeyList {
    all: Vec<ListedKey>,
    /// These three hold positions in `all`. A hash is the one that the key had as the config was read.
    by_hash: HashMap<KeyHash, usize>,
    by_name: HashMap<Arc<str>, usize>,
    in_files: Vec<usize>,
}

impl KeyList {
    pub(super) fn push(&mut self, listed: ListedKey) {
        let position = self.all.len();
        self.by_hash.extend(listed.secret.hash().map(|hash| (hash, position)));
        self.by_name.entry(listed.key.name.clone()).or_insert(position);
        self.in_files.extend(listed.file.as_ref().map(|_| position));
        self.all.push(listed);
    }

    pub fn find(&self, hash: KeyHash) -> Option<&Arc<ApiKey>> {
        let candidates = self.by_hash.get(&hash).into_iter().chain(&self.in_files);
        candidates.map(|position| &self.all[*position]).find(|listed| listed.secret.is(hash)).map(|listed| &listed.key)
    }

    pub fn named(&self, name: &str) -> Option<&Arc<ApiKey>> {
        self.by_name.get(name).map(|position| &self.all[*position].key)
    }

    pub fn iter(&self) -> impl Iterator<Item = &ListedKey> {
        self.all.iter()
    }

    /// The first of each name.
    pub fn distinct(&self) -> impl Iterator<Item = &Arc<ApiKey>> {
        let is_first = |(position, listed): &(usize, &ListedKey)| self.by_name.get(&listed.key.name) == Some(position);
        self.all.iter().enumerate().filter(is_first).map(|(_, listed)| &listed.key)
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }
}

/// The company's OpenID Connect provider. Not `Debug`: it holds a secret.
pub struct SignIn {
    /// As it is written, because tokens are compared with the text.
    pub issuer: String,
    pub discovery: Url,
    pub audience: String,
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    /// `None` takes `email`, and else `sub`.
    pub user_claim: Option<String>,
    pub teams_claim: String,
    pub admins: Vec<String>,
    pub viewers: Vec<String>,
}

/// The one form of a user's name that is stored and counted. `None` for one that names nobody.
pub fn user_name(given: &str) -> Option<Arc<str>> {
    let given = given.trim();
    // Providers and apps differ in how they write the same address.
    let name: Arc<str> = if given.contains('@') { given.to_lowercase().into() } else { given.into() };
    let is_private = || !Search::new(&Exceptions::default()).kinds_in(NEVER_STORED, [given]).is_empty();
    match values::name(&name) {
        _ if name.is_empty() => None,
        Ok(()) if !is_private() => Some(name),
        _ => Some(pseudonym(&name)),
    }
}

/// In place of a name that is not fit to be stored.
pub fn pseudonym(name: &str) -> Arc<str> {
    format!("#{}", &blake3::hash(name.as_bytes()).to_hex()[..24]).into()
}
