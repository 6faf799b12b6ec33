//! What a cloud gives at a sign-in, and for how long it is good.

use std::time::{Duration, SystemTime};

use http::{HeaderName, HeaderValue, header};

use pointsman_base::error::Fault;

use super::aws::{Signer, Unsigned};

/// A grant is renewed this long before it expires, or halfway if it is a short one.
const MARGIN: Duration = Duration::from_secs(300);

pub(super) enum Proof {
    Headers(Vec<(HeaderName, HeaderValue)>),
    Signature(Signer),
}

/// Not `Debug`: it holds secrets. Its times are the wall clock's, which runs on while a laptop sleeps.
pub struct Grant {
    pub(super) proof: Proof,
    pub(super) renew_at: SystemTime,
    pub(super) expires_at: Option<SystemTime>,
}

impl Grant {
    /// One that never expires is read again now and then, because its file may have changed.
    pub(super) fn new(proof: Proof, expires_at: Option<SystemTime>) -> Self {
        let now = SystemTime::now();
        let life = expires_at.map_or(MARGIN * 2, |end| end.duration_since(now).unwrap_or_default());
        Self { proof, renew_at: now + life - MARGIN.min(life / 2), expires_at }
    }

    pub(super) fn is_valid_at(&self, time: SystemTime) -> bool {
        self.expires_at.is_none_or(|end| time < end)
    }

    pub fn headers_for(&self, request: &Unsigned) -> Result<Vec<(HeaderName, HeaderValue)>, Fault> {
        match &self.proof {
            Proof::Headers(headers) => Ok(headers.clone()),
            Proof::Signature(signer) => signer.sign(request).map_err(|error| Fault(error.to_string())),
        }
    }

    /// What must be blanked out if the backend quotes it.
    pub fn secrets(&self) -> Vec<String> {
        match &self.proof {
            Proof::Headers(headers) => {
                let tokens = headers.iter().filter(|(name, _)| name == header::AUTHORIZATION);
                tokens
                    .filter_map(|(_, value)| Some(value.to_str().ok()?.trim_start_matches("Bearer ").into()))
                    .collect()
            }
            Proof::Signature(signer) => signer.secrets(),
        }
    }
}
