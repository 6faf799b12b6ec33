//! Checks a token, and reads who it stands for.

use std::sync::Arc;

use jsonwebtoken::{Validation, dangerous::insecure_decode_claims, decode, decode_header, errors::ErrorKind};
use serde::Deserialize;
use serde_json::Value;

use pointsman_base::error::ApiError;
use pointsman_config::{SignIn, user_name};

use super::provider::{Provider, Published, is_same_issuer};
use crate::{access::unauthorized, roles::Role};

/// A token may seem to be from the future by this much, because clocks differ. Its expiry gets no such leeway.
const CLOCK_SKEW_SECONDS: u64 = 60;

/// Whom a token must have been made for.
#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    Clients,
    Console,
    ClientsOrConsole,
}

pub struct Person {
    pub user: Arc<str>,
    pub groups: Vec<String>,
    pub role: Role,
}

/// Whether a token says so. Nothing is checked.
pub fn is_from_issuer(token: &[u8], settings: &SignIn) -> bool {
    #[derive(Deserialize)]
    struct Claims {
        iss: String,
    }
    insecure_decode_claims(token).is_ok_and(|Claims { iss }| is_same_issuer(&iss, &settings.issuer))
}

impl Provider {
    pub async fn person_in(
        self: &Arc<Self>,
        token: &[u8],
        settings: &SignIn,
        audience: Audience,
    ) -> Result<Person, ApiError> {
        Person::of(&self.claims_in(token, settings, audience).await?, settings)
    }

    pub(super) async fn claims_in(
        self: &Arc<Self>,
        token: &[u8],
        settings: &SignIn,
        audience: Audience,
    ) -> Result<Value, ApiError> {
        let unsigned = |_| unauthorized("The token is not signed in a way that is accepted.");
        let key_id = decode_header(token).map_err(unsigned)?.kid;
        let check = |published: Arc<Published>| checked(token, key_id.as_deref(), &published, settings, audience);
        let outcome = match check(self.published().await?) {
            None => check(self.fetched_anew().await?),
            outcome => outcome,
        };
        outcome.unwrap_or_else(|| Err(unauthorized("The token is not signed with any of the provider's keys.")))
    }
}

/// `None` if none of the keys has signed it.
fn checked(
    token: &[u8],
    key_id: Option<&str>,
    published: &Published,
    settings: &SignIn,
    audience: Audience,
) -> Option<Result<Value, ApiError>> {
    let of_clients = (audience != Audience::Console).then_some(&settings.audience);
    let of_console = settings.client_id.as_ref().filter(|_| audience != Audience::Clients);
    let mut validation = Validation::default();
    validation.set_required_spec_claims(&["iss", "aud", "exp"]);
    validation.set_issuer(&[&published.metadata.issuer, &settings.issuer]);
    validation.set_audience(&Vec::from_iter(of_clients.into_iter().chain(of_console)));
    validation.validate_nbf = true;
    validation.leeway = CLOCK_SKEW_SECONDS;
    validation.reject_tokens_expiring_in_less_than = CLOCK_SKEW_SECONDS + 1;
    for key in published.keys.iter().filter(|key| key_id.is_none() || key.id.as_deref() == key_id) {
        validation.algorithms.clone_from(&key.algorithms);
        let cause = match decode(token, &key.key, &validation).map_err(|error| error.into_kind()) {
            Ok(decoded) => return Some(Ok(decoded.claims)),
            Err(ErrorKind::ExpiredSignature) => "has expired".into(),
            Err(ErrorKind::ImmatureSignature) => "is not valid yet".into(),
            Err(ErrorKind::InvalidAudience) => "is for another audience".into(),
            Err(ErrorKind::InvalidIssuer) => "is from another issuer".into(),
            Err(ErrorKind::MissingRequiredClaim(claim) | ErrorKind::InvalidClaimFormat(claim)) => {
                format!("has no usable `{claim}`")
            }
            Err(_) => continue,
        };
        return Some(Err(unauthorized(format!("The token {cause}."))));
    }
    None
}

impl Person {
    pub(super) fn of(claims: &Value, settings: &SignIn) -> Result<Self, ApiError> {
        let usual = if claims["email"].is_string() { "email" } else { "sub" };
        let user_claim = settings.user_claim.as_deref().unwrap_or(usual);
        // Some providers let people type in any address. Cognito writes the flag as text.
        if user_claim == "email" && (claims["email_verified"] == false || claims["email_verified"] == "false") {
            return Err(unauthorized("The token's email address is not verified."));
        }
        let nameless = || unauthorized(format!("The token has no `{user_claim}` to name its user."));
        let user = claim(claims, user_claim).as_str().and_then(user_name).ok_or_else(nameless)?;
        let listed = claim(claims, &settings.teams_claim);
        let listed = listed.as_array().map_or(std::slice::from_ref(listed), Vec::as_slice);
        let groups: Vec<String> = listed.iter().filter_map(|group| Some(group.as_str()?.into())).collect();
        // Only an address stands for one person, so that nobody gains a role by taking a group's name.
        let is_member =
            |entry: &String| groups.contains(entry) || (entry.contains('@') && entry.to_lowercase() == *user);
        let role = match () {
            () if settings.admins.iter().any(is_member) => Role::Admin,
            () if settings.viewers.iter().any(is_member) => Role::Viewer,
            () => Role::User,
        };
        Ok(Self { user, groups, role })
    }
}

/// A name with dots is first taken whole, because some providers name their claims by URLs.
fn claim<'a>(claims: &'a Value, name: &str) -> &'a Value {
    claims.get(name).unwrap_or_else(|| name.split('.').fold(claims, |object, part| &object[part]))
}
