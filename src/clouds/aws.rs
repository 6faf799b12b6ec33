//! AWS's chain of credentials, and its signature on each request.

use std::time::SystemTime;

use aws_config::{Region, default_provider::credentials::DefaultCredentialsChain};
use aws_credential_types::{Credentials, provider::ProvideCredentials};
use aws_lc_rs::digest;
use aws_sigv4::{
    http_request::{SignableBody, SignableRequest, SigningSettings, sign},
    sign::v4::SigningParams,
};
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, header};

use super::{Error, Grant, grant::Proof};

/// A POST, as it will be sent.
pub struct Unsigned<'a> {
    pub url: String,
    /// The backend's own. The gateway's others need no signature.
    pub headers: &'a HeaderMap,
    pub body: &'a [Bytes],
}

pub(super) struct Signer {
    credentials: Credentials,
    region: String,
    service: &'static str,
}

pub(super) async fn sign_in(region: &str, service: &'static str) -> Result<Grant, Error> {
    let chain = DefaultCredentialsChain::builder().region(Region::new(region.to_string())).build().await;
    let credentials = chain.provide_credentials().await?;
    let expires_at = credentials.expiry();
    Ok(Grant::new(Proof::Signature(Signer { credentials, region: region.into(), service }), expires_at))
}

impl Signer {
    pub fn sign(&self, request: &Unsigned) -> Result<Vec<(HeaderName, HeaderValue)>, Error> {
        let identity = self.credentials.clone().into();
        let parameters = SigningParams::builder()
            .identity(&identity)
            .region(&self.region)
            .name(self.service)
            .time(SystemTime::now())
            .settings(SigningSettings::default())
            .build()?;
        let own =
            request.headers.iter().filter(|(name, _)| *name == header::HOST || name.as_str().starts_with("x-amz"));
        let own = own.filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
        let body = SignableBody::Precomputed(sha256(request.body));
        let signed = sign(SignableRequest::new("POST", &request.url, own, body)?, &parameters.into())?;
        signed.output().headers().map(|(name, value)| Ok((name.parse()?, value.parse()?))).collect()
    }

    pub fn secrets(&self) -> Vec<String> {
        let token = self.credentials.session_token();
        [self.credentials.secret_access_key()].into_iter().chain(token).map(String::from).collect()
    }
}

/// The library would want the body in one piece.
fn sha256(pieces: &[Bytes]) -> String {
    let mut hash = digest::Context::new(&digest::SHA256);
    for piece in pieces {
        hash.update(piece);
    }
    hash.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}
