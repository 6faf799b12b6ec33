//! The headers with which a call signs in.

use http::{HeaderName, HeaderValue, StatusCode};

use pointsman_base::error::{ApiError, Fault};
use pointsman_clouds::{Logins, Unsigned};
use pointsman_config::{Backend, Cloud, Credential};
use pointsman_context::{ClientCredentials, RequestContext, accounts::Purpose};
use pointsman_wire::Call;

use super::{attempt::Attempt, outcome::Outcome, transport::Transport};

type Headers = Vec<(HeaderName, HeaderValue)>;

/// Refuses a backend with `auth: client` that cannot have credentials. `first` is the one that the request is meant for.
pub fn check_clients(
    backend: &Backend,
    first: &Backend,
    purpose: Purpose,
    context: &RequestContext,
) -> Result<(), ApiError> {
    let name = &backend.name;
    let is_for_client = matches!(purpose, Purpose::Answer | Purpose::ToolRound | Purpose::Agent | Purpose::Evaluation);
    let why = match context.credentials.get() {
        _ if !backend.takes_client_credentials() => return Ok(()),
        None => "the request has none. Send the gateway's own key as `x-pointsman-key`",
        Some(_) if !is_for_client || !backend.may_have_credentials_for(first) => "these were meant for another",
        Some(own) if own.api.is_some_and(|api| !backend.dialect.speaks(api)) => {
            "these may be for another provider, because it does not speak this client's protocol"
        }
        Some(_) => return Ok(()),
    };
    let message = format!("The backend `{name}` takes the client's own key or login, and {why}.");
    Err(ApiError::new(StatusCode::UNAUTHORIZED, "client_credentials_needed", message))
}

pub async fn headers(
    attempt: &mut Attempt,
    call: &Call,
    transport: &Transport,
    logins: &Logins,
) -> Result<Headers, ApiError> {
    let backend = attempt.target.backend.clone();
    match &backend.replicas[attempt.target.position].credential {
        Credential::None => Ok(Vec::with_capacity(4)),
        Credential::Key(key) => Ok(backend.key_headers(call.protocol, &key.forms())),
        Credential::Client => Ok(attempt.context.credentials.get().map(ClientCredentials::as_sent).unwrap_or_default()),
        Credential::Cloud(cloud) => {
            let request = Unsigned { url: transport.url_of(call), headers: &backend.headers, body: &call.body };
            let signed = Box::pin(of_cloud(attempt, cloud, &request, logins)).await;
            signed.map_err(|cause| cannot_sign_in(attempt, cloud, cause))
        }
    }
}

async fn of_cloud(
    attempt: &mut Attempt,
    cloud: &Cloud,
    request: &Unsigned<'_>,
    logins: &Logins,
) -> Result<Headers, Fault> {
    let login = logins.to(cloud);
    let grant = login.grant().await?;
    attempt.sign_in.insert((login, grant)).1.headers_for(request)
}

fn cannot_sign_in(attempt: &mut Attempt, cloud: &Cloud, Fault(cause): Fault) -> ApiError {
    let message =
        format!("The gateway cannot sign in to {} for the backend `{}`.", cloud.name(), attempt.backend().name);
    attempt.context.trace.caused_by(cause.clone());
    attempt.cause = Some(cause);
    attempt.fail(Outcome::Unauthorized, ApiError::bad_gateway("backend_auth_failed", message).without_retry())
}
