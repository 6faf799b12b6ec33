//! `server.api_keys`, `server.teams` and `server.sign_in`, as they are written.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Budget, OneOrMany};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["name"]))]
pub struct ApiKey {
    /// Shown in the log. Two entries of one name share their limits, as they do during a rotation.
    pub name: String,
    pub key: Option<String>,
    /// A file that holds the key. A change to it applies at once.
    pub key_file: Option<String>,
    /// The key's SHA-256 in hexadecimal, in place of the key.
    pub key_sha256: Option<String>,
    /// One of `server.teams`, whose budget, limits and routes apply as well.
    pub team: Option<String>,
    /// The one person who holds it. Its requests cannot name another.
    pub user: Option<String>,
    /// A date, on which it ends at 00:00 UTC, or an RFC 3339 time.
    pub expires: Option<String>,
    #[schemars(range(min = 1))]
    pub requests_per_minute: Option<u32>,
    #[schemars(range(min = 1))]
    pub tokens_per_minute: Option<u32>,
    /// The only routes that it may use. Default: all.
    pub routes: Option<Vec<String>>,
    pub budget: Option<Budget>,
    /// If false, this key's text is not recorded, logged or learned, and its stored responses are sealed.
    pub record: Option<bool>,
}

/// What all of a team's keys and people may use together.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("x-name-is-enough" = true))]
pub struct Team {
    pub budget: Option<Budget>,
    #[schemars(range(min = 1))]
    pub requests_per_minute: Option<u32>,
    #[schemars(range(min = 1))]
    pub tokens_per_minute: Option<u32>,
    /// The only routes that it may use. Default: all.
    pub routes: Option<Vec<String>>,
    pub each_user: EachUser,
}

/// What each of the team's users may use. Requests that name nobody count as one user.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct EachUser {
    pub budget: Option<Budget>,
    #[schemars(range(min = 1))]
    pub requests_per_minute: Option<u32>,
    #[schemars(range(min = 1))]
    pub tokens_per_minute: Option<u32>,
}

/// An OpenID Connect provider, whose tokens are taken in place of keys.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["issuer", "audience"]))]
pub struct SignIn {
    /// The provider's URL, as its tokens give it in `iss`.
    pub issuer: String,
    /// What a client's token must have in `aud`.
    pub audience: String,
    /// The console's id at the provider. Omitted: the console offers no sign-in.
    pub client_id: Option<String>,
    /// Only for a provider that has no public clients.
    pub client_secret: Option<String>,
    pub claims: Claims,
    /// The groups, or the email addresses, that may do everything.
    pub admins: Option<OneOrMany<String>>,
    /// Those that may see spending and health, and no text.
    pub viewers: Option<OneOrMany<String>>,
}

/// Where a token names its user and their groups. A dot leads into an object.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Claims {
    /// Default: email, and else sub.
    pub user: Option<String>,
    /// Default: groups.
    pub teams: Option<String>,
}
