//! Google's Application Default Credentials.

use std::time::{Duration, SystemTime};

use google_cloud_auth::credentials::{Builder, CacheableResource, Credentials};
use http::Extensions;
use parking_lot::Mutex;

use super::{Error, Grant, grant::Proof};

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
/// The library renews its token minutes ahead, and does not say when it expires. So it is asked often.
const ASKED_EVERY: Duration = Duration::from_secs(1);
const TRUSTED_FOR: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Source(Mutex<Option<Credentials>>);

impl Source {
    /// The library's credentials are kept only while they work, because they never get over some errors.
    pub async fn sign_in(&self) -> Result<Grant, Error> {
        let kept = self.0.lock().take();
        let credentials = kept.map_or_else(|| Builder::default().with_scopes([SCOPE]).build(), Ok)?;
        let CacheableResource::New { data, .. } = credentials.headers(Extensions::new()).await? else {
            return Err("the library gave no token".into());
        };
        *self.0.lock() = Some(credentials);
        let proof = Proof::Headers(data.iter().map(|(name, value)| (name.clone(), value.clone())).collect());
        let now = SystemTime::now();
        Ok(Grant { proof, renew_at: now + ASKED_EVERY, expires_at: Some(now + TRUSTED_FOR) })
    }
}
