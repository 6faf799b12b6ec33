//! A token from Microsoft Entra. The Rust library has no chain, so this follows the order of Microsoft's others.

use std::{sync::Arc, time::Duration};

use azure_core::{
    credentials::{AccessToken, TokenCredential},
    http::{ClientOptions, FixedRetryOptions, RetryOptions},
};
use azure_identity::{
    ClientAssertionCredentialOptions, ClientSecretCredential, ClientSecretCredentialOptions, DeveloperToolsCredential,
    ManagedIdentityCredential, ManagedIdentityCredentialOptions, UserAssignedId, WorkloadIdentityCredential,
    WorkloadIdentityCredentialOptions,
};
use http::header;
use tokio::time::timeout;

use super::{Error, Grant, grant::Proof};

/// Off Azure, nothing answers at the metadata service's address.
const METADATA_TIME: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Secret,
    Workload,
    Managed,
    DeveloperTools,
}

pub(super) async fn sign_in(scope: &str) -> Result<Grant, Error> {
    let token = match allowed_ways()?.iter().filter(|way| way.is_set_up()).collect::<Vec<_>>()[..] {
        [] => return Err("no way that AZURE_TOKEN_CREDENTIALS allows is set up".into()),
        [Way::Managed, next] => match timeout(METADATA_TIME, Way::Managed.token(scope)).await {
            Ok(Ok(token)) => token,
            _ => next.token(scope).await?,
        },
        // One that is set up and fails is an error, so that the gateway never acts as somebody else.
        [first, ..] => first.token(scope).await?,
    };
    let bearer = format!("Bearer {}", token.token.secret()).parse()?;
    Ok(Grant::new(Proof::Headers(vec![(header::AUTHORIZATION, bearer)]), Some(token.expires_on.into())))
}

fn allowed_ways() -> Result<&'static [Way], Error> {
    Ok(match variable("AZURE_TOKEN_CREDENTIALS").map(|name| name.to_lowercase()).as_deref() {
        None => &[Way::Secret, Way::Workload, Way::Managed, Way::DeveloperTools],
        Some("prod") => &[Way::Secret, Way::Workload, Way::Managed],
        Some("dev" | "azureclicredential" | "azuredeveloperclicredential") => &[Way::DeveloperTools],
        Some("environmentcredential") => &[Way::Secret],
        Some("workloadidentitycredential") => &[Way::Workload],
        Some("managedidentitycredential") => &[Way::Managed],
        Some(_) => return Err("AZURE_TOKEN_CREDENTIALS must be `prod`, `dev` or the name of a credential".into()),
    })
}

impl Way {
    fn is_set_up(self) -> bool {
        match self {
            Self::Secret => variable("AZURE_CLIENT_SECRET").is_some(),
            Self::Workload => variable("AZURE_FEDERATED_TOKEN_FILE").is_some(),
            Self::Managed | Self::DeveloperTools => true,
        }
    }

    async fn token(self, scope: &str) -> Result<AccessToken, Error> {
        let needed = |name: &str| variable(name).ok_or(format!("{name} is not set"));
        // The library's own retries would outlast the gateway's patience, and the cause would be lost.
        let retry = RetryOptions::fixed(FixedRetryOptions { max_retries: 1, ..Default::default() });
        let client_options = ClientOptions { retry, ..Default::default() };
        let credential: Arc<dyn TokenCredential> = match self {
            Self::Secret => {
                let secret = needed("AZURE_CLIENT_SECRET")?.into();
                let options = Some(ClientSecretCredentialOptions { client_options });
                ClientSecretCredential::new(&needed("AZURE_TENANT_ID")?, needed("AZURE_CLIENT_ID")?, secret, options)?
            }
            Self::Workload => {
                let credential_options = ClientAssertionCredentialOptions { client_options };
                WorkloadIdentityCredential::new(Some(WorkloadIdentityCredentialOptions {
                    credential_options,
                    ..Default::default()
                }))?
            }
            Self::Managed => {
                let user_assigned_id = variable("AZURE_CLIENT_ID").map(UserAssignedId::ClientId);
                ManagedIdentityCredential::new(Some(ManagedIdentityCredentialOptions {
                    user_assigned_id,
                    ..Default::default()
                }))?
            }
            Self::DeveloperTools => DeveloperToolsCredential::new(None)?,
        };
        Ok(credential.get_token(&[scope], None).await?)
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_string()).filter(|value| !value.is_empty())
}
