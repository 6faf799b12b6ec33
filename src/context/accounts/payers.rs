//! Who pays for a request: its user, its key and its team.

use std::{
    hash::{BuildHasher, RandomState},
    sync::{Arc, LazyLock},
};

use pointsman_config::{ApiKey, Caps, SIGNED_IN};

/// Its seed is secret, so that no client can choose a name that counts as another.
static MARKING: LazyLock<RandomState> = LazyLock::new(RandomState::new);

/// Whose request it is, as the ledger says.
#[derive(Clone, Default)]
pub struct Whom {
    pub key: Option<Arc<str>>,
    pub team: Option<Arc<str>>,
    pub user: Option<Arc<str>>,
}

impl Whom {
    pub fn payers(&self) -> impl Iterator<Item = Payer<'_>> {
        Payer::all_of(self.key.as_deref(), self.team.as_deref(), self.user.as_deref())
    }
}

#[derive(Clone, Copy, Hash)]
pub enum Payer<'a> {
    /// Each team counts its users apart, so that one team's key cannot spend an allowance in another. With no `name`,
    /// it is all the team's requests that name nobody.
    User {
        team: &'a str,
        name: Option<&'a str>,
    },
    Key(&'a str),
    Team(&'a str),
}

/// Stands for a payer in this process's memory, in the same room whatever its name.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Mark(u64);

impl<'a> Payer<'a> {
    /// The narrowest first. Outside teams, only the users who have signed in are counted.
    pub fn all_of(key: Option<&'a str>, team: Option<&'a str>, user: Option<&'a str>) -> impl Iterator<Item = Self> {
        let is_signed_in = key == Some(SIGNED_IN);
        let user = team.or(is_signed_in.then_some("")).map(|team| Self::User { team, name: user });
        [user, key.filter(|_| !is_signed_in).map(Self::Key), team.map(Self::Team)].into_iter().flatten()
    }

    /// Each payer of a request, with what it may use.
    pub fn with_caps(key: &'a ApiKey, user: Option<&'a str>) -> impl Iterator<Item = (Self, Caps)> {
        let team = key.team.as_deref();
        Self::all_of(Some(&key.name), team.map(|team| &*team.name), user).map(move |payer| {
            let caps = match payer {
                Self::User { .. } => team.map(|team| team.each_user),
                Self::Key(_) => Some(key.caps),
                Self::Team(_) => team.map(|team| team.caps),
            };
            (payer, caps.unwrap_or_default())
        })
    }

    pub fn mark(self) -> Mark {
        Mark(MARKING.hash_one(self))
    }

    /// Whom a user counts as, once too many are known. A key or a team stays itself.
    pub fn unnamed(self) -> Self {
        if let Self::User { team, .. } = self { Self::User { team, name: None } } else { self }
    }

    /// The subject of a sentence for the client. It holds no user's name, because errors are logged.
    pub fn in_words(self) -> String {
        match self {
            Self::User { name: Some(_), .. } => "This user".into(),
            Self::User { name: None, .. } => "The shared user of requests that name nobody".into(),
            Self::Key(_) => "This key".into(),
            Self::Team(team) => format!("The team `{team}`"),
        }
    }
}
