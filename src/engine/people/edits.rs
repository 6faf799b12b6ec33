//! Makes, changes, rotates and revokes keys.

use std::{collections::HashMap, sync::Arc, time::Duration};

use http::StatusCode;

use pointsman_base::error::ApiError;
use pointsman_config::{Config, KeyHash, KeyTerms};

use super::{Change, Deed, KEY_PREFIX, Keyring, Patch, StoredKey, change::EarlierSecret};

/// How long the old secret works after a rotation, unless another time is asked for.
pub const USUAL_GRACE: Duration = Duration::from_secs(24 * 3600);
const LONGEST_GRACE: Duration = Duration::from_secs(365 * 24 * 3600);
const MAX_KEYS: usize = 1_000_000;

#[derive(Clone)]
pub enum Edit {
    Add(Patch),
    Change(Patch),
    Rotate { grace: Duration },
    Revoke,
}

/// Not `Debug`: it holds a secret.
pub struct Edited {
    /// `None` once it is revoked.
    pub key: Option<StoredKey>,
    /// A new secret, which exists nowhere else.
    pub secret: Option<String>,
}

pub(super) struct Order {
    pub by: Arc<str>,
    pub name: String,
    pub edit: Edit,
}

impl Keyring {
    /// Returns once the change is on disk.
    pub async fn edit(&self, by: Arc<str>, name: &str, edit: Edit, config: &Config) -> Result<Edited, ApiError> {
        let outcome = self.edit_all(&[Order { by, name: name.into(), edit }], config).await.pop();
        outcome.unwrap_or_else(|| Err(ApiError::overloaded("changes to keys")))
    }

    /// They share one write. Each is decided in the light of those before it.
    pub(super) async fn edit_all(&self, orders: &[Order], config: &Config) -> Vec<Result<Edited, ApiError>> {
        let decide = || {
            let mut changes = Vec::new();
            let mut pending = HashMap::new();
            let mut outcomes = Vec::new();
            for order in orders {
                let current =
                    pending.get(&order.name).cloned().unwrap_or_else(|| self.named(&order.name).as_deref().cloned());
                outcomes.push(self.decide(order, current, config).map(|(change, secret)| {
                    let key = change.key.clone();
                    pending.insert(&order.name, key.clone());
                    changes.push(change);
                    Edited { key, secret }
                }));
            }
            (changes, outcomes)
        };
        self.write(decide).await.unwrap_or_else(|fault| {
            let error = ApiError::unavailable("store_unavailable", format!("The change is not confirmed: {fault}."));
            orders.iter().map(|_| Err(error.clone())).collect()
        })
    }

    fn decide(
        &self,
        Order { by, name, edit }: &Order,
        current: Option<StoredKey>,
        config: &Config,
    ) -> Result<(Change, Option<String>), ApiError> {
        let is_listed = config.server.api_keys.named(name).is_some();
        let checked = |patch: &Patch, terms: KeyTerms| {
            let terms = patch.applied_to(terms).and_then(|terms| config.check_key(name, &terms).map(|()| terms));
            terms.map_err(|cause| ApiError::invalid("key", format!("The key is refused: {cause}")))
        };
        let change = Change::now(by, edit.deed(), name);
        let (key, secret) = match (edit, current) {
            (_, None) if is_listed => return Err(conflict("The config lists a key of that name. Edit it there.")),
            (Edit::Add(_), Some(_)) => {
                return Err(conflict("A key of that name exists. Rotate it, or revoke it first."));
            }
            (Edit::Add(_), None) if self.keys.read().by_name.len() >= MAX_KEYS => {
                return Err(conflict("The store holds a million keys, which is the most. Revoke some."));
            }
            (Edit::Add(patch), None) => {
                let terms = checked(patch, KeyTerms::default())?;
                let (secret, sha256, ends_in) = new_secret()?;
                let name = change.subject.clone();
                let key = StoredKey { name, sha256, ends_in, created_ms: change.time_ms, earlier: None, terms };
                (Some(key), Some(secret))
            }
            (_, None) => return Err(ApiError::new(StatusCode::NOT_FOUND, "not_found", "No key has that name.")),
            (Edit::Change(patch), Some(_)) if patch.0.is_empty() => {
                return Err(ApiError::invalid("key", "Name at least one term to change."));
            }
            (Edit::Change(patch), Some(key)) => {
                (Some(StoredKey { terms: checked(patch, key.terms.clone())?, ..key }), None)
            }
            (Edit::Rotate { grace }, Some(_)) if *grace > LONGEST_GRACE => {
                return Err(ApiError::invalid("grace", "The grace can be a year at most."));
            }
            (Edit::Rotate { grace }, Some(key)) => {
                let (secret, sha256, ends_in) = new_secret()?;
                let earlier = EarlierSecret { sha256: key.sha256, until_ms: change.time_ms + grace.as_millis() as i64 };
                // With no grace it is dropped, so that a slow clock on another gateway cannot keep it alive.
                let earlier = (!grace.is_zero()).then(|| Box::new(earlier));
                (Some(StoredKey { sha256, ends_in, earlier, ..key }), Some(secret))
            }
            (Edit::Revoke, Some(_)) => (None, None),
        };
        Ok((Change { key, ..change }, secret))
    }
}

impl Edit {
    fn deed(&self) -> Deed {
        match self {
            Self::Add(_) => Deed::AddKey,
            Self::Change(_) => Deed::ChangeKey,
            Self::Rotate { .. } => Deed::RotateKey,
            Self::Revoke => Deed::RevokeKey,
        }
    }
}

fn conflict(message: &str) -> ApiError {
    ApiError::new(StatusCode::CONFLICT, "conflict", message)
}

/// With its hash and its last letters. It is too long to be guessed, so a fast hash protects it.
fn new_secret() -> Result<(String, KeyHash, Box<str>), ApiError> {
    let mut random = [0; 24];
    aws_lc_rs::rand::fill(&mut random)
        .map_err(|_| ApiError::unavailable("no_randomness", "The system gives no random numbers."))?;
    let secret = format!("{KEY_PREFIX}{}", hex::encode(random));
    let sha256 = KeyHash::of(secret.as_bytes());
    let ends_in = secret[secret.len() - 4..].into();
    Ok((secret, sha256, ends_in))
}
