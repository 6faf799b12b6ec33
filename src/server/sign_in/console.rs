//! `/ui/sign-in`: the authorization code flow with PKCE, for the console.
//!
//! The browser's tab keeps the flow's secrets and then the token. So the gateway keeps no session and sets no cookie,
//! and any replica can finish what another began. The gateway makes the exchange, because few providers let a page do it.

use std::sync::Arc;

use http::{HeaderValue, Method, StatusCode, header};
use oauth2::{
    AuthUrl, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointNotSet, EndpointSet, ExtraTokenFields,
    PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, RequestTokenError, Scope, StandardRevocableToken,
    StandardTokenResponse, TokenResponse, TokenUrl,
    basic::{BasicErrorResponse, BasicRevocationErrorResponse, BasicTokenIntrospectionResponse, BasicTokenType},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use pointsman_base::error::ApiError;
use pointsman_config::SignIn;
use pointsman_engine::gateway::Gateway;

use super::{
    Audience, Person,
    provider::{Metadata, Provider, unreachable_provider},
};
use crate::{HttpRequest, Response, Server, access::unauthorized, incoming, respond};

#[derive(Debug, Serialize, Deserialize)]
struct WithIdToken {
    id_token: String,
}

impl ExtraTokenFields for WithIdToken {}

type Client = oauth2::Client<
    BasicErrorResponse,
    StandardTokenResponse<WithIdToken, BasicTokenType>,
    BasicTokenIntrospectionResponse,
    StandardRevocableToken,
    BasicRevocationErrorResponse,
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointSet,
>;

#[derive(Deserialize)]
struct Step {
    /// The console's own address. The provider takes only those that are registered with it.
    redirect_uri: RedirectUrl,
    /// Absent as the flow begins.
    answer: Option<Answer>,
}

#[derive(Deserialize)]
struct Answer {
    code: AuthorizationCode,
    verifier: PkceCodeVerifier,
    nonce: String,
}

impl Server {
    pub(crate) async fn sign_in(&self, gateway: &Gateway, request: HttpRequest) -> Result<Response, ApiError> {
        const MAX_BODY: usize = 16 << 10;
        let config = gateway.snapshot().config.clone();
        let offered = config.server.sign_in.as_ref().and_then(|it| Some((it, it.client_id.as_ref()?)));
        let (head, body) = request.into_parts();
        if head.method == Method::GET {
            let has_key = config.server.admin_key.is_some();
            return Ok(respond::json(&json!({"provider": offered.is_some(), "admin_key": has_key})));
        }
        let body = incoming::read_at_most(MAX_BODY, &head.headers, body, &config.server, &self.buffered).await?;
        let unset = || ApiError::new(StatusCode::NOT_FOUND, "not_found", "`server.sign_in.client_id` is not set.");
        let (settings, client_id) = offered.ok_or_else(unset)?;
        let step: Step = serde_json::from_slice(&body)
            .map_err(|_| ApiError::invalid("redirect_uri", "This is for the console's own page."))?;
        let provider = self.providers.of(settings, gateway);
        let published = provider.published().await?;
        let client = client_of(&published.metadata, settings, client_id)?.set_redirect_uri(step.redirect_uri);
        let reply = match step.answer {
            None => begin(&client, &published.metadata, settings),
            Some(answer) => json!({"token": provider.finish(&client, answer, settings).await?}),
        };
        let mut response = respond::json(&reply);
        response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
        Ok(response)
    }
}

fn client_of(metadata: &Metadata, settings: &SignIn, client_id: &str) -> Result<Client, ApiError> {
    let authorization = metadata.authorization_endpoint.clone().and_then(|url| AuthUrl::new(url).ok());
    let authorization = authorization.filter(|url| pointsman_config::is_protected(url.url()));
    let token = metadata.token_endpoint.clone().and_then(|url| TokenUrl::new(url).ok());
    let (authorization, token) = authorization.zip(token).ok_or_else(|| {
        ApiError::bad_gateway("sign_in_unavailable", "The provider names no https endpoints for signing in.")
    })?;
    let client = oauth2::Client::new(ClientId::new(client_id.into())).set_auth_uri(authorization).set_token_uri(token);
    Ok(match &settings.client_secret {
        Some(secret) => client.set_client_secret(ClientSecret::new(secret.clone())),
        None => client,
    })
}

fn begin(client: &Client, metadata: &Metadata, settings: &SignIn) -> Value {
    let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
    let nonce = CsrfToken::new_random();
    // Some providers give groups only for a scope of that name, and others refuse a scope that they do not know.
    let of_groups = metadata.scopes_supported.iter().map(String::as_str).find(|scope| *scope == settings.teams_claim);
    let scopes = ["openid", "email", "profile"].into_iter().chain(of_groups).map(|scope| Scope::new(scope.into()));
    let request = client.authorize_url(CsrfToken::new_random).add_scopes(scopes).set_pkce_challenge(challenge);
    let (url, state) = request.add_extra_param("nonce", nonce.secret()).url();
    json!({"url": url.as_str(), "state": state.secret(), "verifier": verifier.secret(), "nonce": nonce.secret()})
}

impl Provider {
    /// The token that the console is to send.
    async fn finish(self: &Arc<Self>, client: &Client, answer: Answer, settings: &SignIn) -> Result<String, ApiError> {
        let _exchange = self.exchanges.try_acquire().map_err(|_| ApiError::overloaded("sign-ins"))?;
        let provider = self.clone();
        let call = move |request| {
            let provider = provider.clone();
            async move { provider.call(request).await }
        };
        let exchange = client.exchange_code(answer.code).set_pkce_verifier(answer.verifier);
        let tokens = exchange.request_async(&call).await.map_err(|error| match error {
            RequestTokenError::ServerResponse(refusal) => {
                unauthorized(format!("The provider refused the sign-in: {:.60}.", refusal.error().as_ref()))
            }
            RequestTokenError::Request(fault) => {
                tracing::warn!("the provider of `server.sign_in` cannot be reached: {fault}");
                unreachable_provider()
            }
            _ => ApiError::bad_gateway("sign_in_unavailable", "The provider's answer holds no ID token."),
        })?;
        let id_token = &tokens.extra_fields().id_token;
        let claims = self.claims_in(id_token.as_bytes(), settings, Audience::Console).await?;
        if claims["nonce"] != answer.nonce {
            return Err(unauthorized("The token is of another sign-in."));
        }
        let person = Person::of(&claims, settings);
        // Some providers put the groups in the access token alone.
        let access_token = tokens.access_token().secret();
        if !person.as_ref().is_ok_and(|person| !person.groups.is_empty())
            && self.person_in(access_token.as_bytes(), settings, Audience::Clients).await.is_ok()
        {
            return Ok(access_token.clone());
        }
        person.map(|_| id_token.clone())
    }
}
