//! Who is asking: a client with a key or a token, or a visitor of `/admin` with a role.

use std::sync::Arc;

use http::{HeaderMap, HeaderValue, StatusCode, request::Parts};

use pointsman_base::error::ApiError;
use pointsman_config::{ApiKey, KeyHash, SIGNED_IN, ServerSettings};
use pointsman_context::{ClientCredentials, bearer_token, keys_in};
use pointsman_engine::{
    gateway::{Gateway, Snapshot},
    people::{KEY_PREFIX, NoAccess},
};
use pointsman_wire::ClientApi;

use super::{
    Server,
    pages::{is_forwarded, refuse_foreign_pages},
    roles::{Role, Visitor},
    sign_in::{Audience, Person, is_from_issuer},
};

/// Where the usual headers hold the client's own credentials, the gateway's key has one of its own.
fn presented(headers: &HeaderMap) -> impl Iterator<Item = &[u8]> {
    let own = headers.get("x-pointsman-key").map(HeaderValue::as_bytes);
    let own = own.map(|key| bearer_token(key).unwrap_or(key).trim_ascii());
    own.into_iter().chain(keys_in(headers).map(|(_, key)| key))
}

/// What a backend with `auth: client` may be given. It is never a key or a token for the gateway itself.
pub fn own_credentials(
    config: &ServerSettings,
    api: Option<ClientApi>,
    headers: &HeaderMap,
) -> Option<ClientCredentials> {
    ClientCredentials::of(api, headers, |key| {
        let hash = KeyHash::of(key);
        key.starts_with(KEY_PREFIX.as_bytes())
            || config.api_keys.find(hash).is_some()
            || config.admin_key.as_ref().is_some_and(|secret| secret.is(hash))
            || config.sign_in.as_ref().is_some_and(|settings| is_from_issuer(key, settings))
    })
}

pub fn unauthorized(message: impl Into<String>) -> ApiError {
    ApiError::new(StatusCode::UNAUTHORIZED, "invalid_api_key", message).with_header("www-authenticate", "Bearer")
}

fn forbidden(code: &'static str, message: impl Into<String>) -> ApiError {
    ApiError::new(StatusCode::FORBIDDEN, code, message)
}

fn needs_key(snapshot: &Snapshot) -> bool {
    snapshot.config.server.needs_key || snapshot.keyring.closes(&snapshot.config)
}

impl Server {
    /// The client's key, or `None` on a gateway that has no keys.
    pub(super) async fn client(
        &self,
        gateway: &Gateway,
        snapshot: &Snapshot,
        head: &Parts,
    ) -> Result<Option<Arc<ApiKey>>, ApiError> {
        let config = &snapshot.config;
        if !needs_key(snapshot) {
            return refuse_foreign_pages(&config.server, head, self.is_local, &config.server.cors_origins)
                .map(|()| None);
        }
        let known = presented(&head.headers).find_map(|key| snapshot.keyring.find(KeyHash::of(key), config));
        match known {
            Some(Ok(key)) => return Ok(Some(key)),
            Some(Err(NoAccess::Ended(message))) => return Err(unauthorized(message)),
            Some(Err(NoAccess::Unusable(message))) => return Err(forbidden("key_unusable", message)),
            None => {}
        }
        match Box::pin(self.person(gateway, &config.server, &head.headers, Audience::Clients)).await? {
            Some(person) => key_of(person, &config.server).map(|key| Some(Arc::new(key))),
            None if presented(&head.headers).next().is_none() => {
                Err(unauthorized("Send a key, as `Authorization: Bearer KEY` or as `x-api-key`."))
            }
            None if config.server.sign_in.is_some() => {
                Err(unauthorized("That is neither one of this gateway's keys, nor a token from its issuer."))
            }
            None => Err(unauthorized("The key is not one of this gateway's.")),
        }
    }

    pub(super) async fn visitor(&self, gateway: &Gateway, head: &Parts) -> Result<Visitor, ApiError> {
        let snapshot = gateway.snapshot();
        let config = &snapshot.config.server;
        if let Some(visitor) = self.known_visitor(gateway, config, &head.headers).await? {
            return Ok(visitor);
        }
        match (&config.admin_key, &config.sign_in) {
            (_, Some(_)) => Err(unauthorized("Sign in, or send the admin key as `Authorization: Bearer KEY`.")),
            (Some(_), None) => Err(unauthorized("Send the admin key, as `Authorization: Bearer KEY`.")),
            (None, None) if is_forwarded(&head.headers) => Err(forbidden(
                "admin_disabled",
                "This request came through a proxy, so it may be anyone's. Set `server.admin_key` to use /admin that way.",
            )),
            (None, None) if self.is_all_local && !needs_key(&snapshot) => {
                refuse_foreign_pages(config, head, true, &[]).map(|()| Visitor::admin("this machine"))
            }
            (None, None) => Err(forbidden("admin_disabled", "Set `server.admin_key` to use /admin on this gateway.")),
        }
    }

    /// One who has shown the admin key or a token. No cookie counts, so another site's page cannot act as them.
    pub(super) async fn known_visitor(
        &self,
        gateway: &Gateway,
        config: &ServerSettings,
        headers: &HeaderMap,
    ) -> Result<Option<Visitor>, ApiError> {
        if config.admin_key.as_ref().is_some_and(|secret| presented(headers).any(|key| secret.is(KeyHash::of(key)))) {
            return Ok(Some(Visitor::admin("the admin key")));
        }
        let person = self.person(gateway, config, headers, Audience::ClientsOrConsole).await?;
        Ok(person.map(|Person { user, role, .. }| Visitor { role, name: user.clone(), user: Some(user) }))
    }

    /// `None` if the request has no token that claims to be from the issuer.
    async fn person(
        &self,
        gateway: &Gateway,
        config: &ServerSettings,
        headers: &HeaderMap,
        audience: Audience,
    ) -> Result<Option<Person>, ApiError> {
        let Some(settings) = &config.sign_in else { return Ok(None) };
        let Some(token) = presented(headers).find(|token| is_from_issuer(token, settings)) else { return Ok(None) };
        self.providers.of(settings, gateway).person_in(token, settings, audience).await.map(Some)
    }
}

/// Where there are teams, a person in none of them would escape every budget.
fn key_of(person: Person, config: &ServerSettings) -> Result<ApiKey, ApiError> {
    let team = config.teams.values().find(|team| person.groups.iter().any(|group| *group == *team.name));
    if team.is_none() && !config.teams.is_empty() && person.role != Role::Admin {
        return Err(forbidden("no_team", "None of the token's groups is one of this gateway's teams."));
    }
    Ok(ApiKey { user: Some(person.user), ..ApiKey::plain(SIGNED_IN.into(), team.cloned()) })
}
