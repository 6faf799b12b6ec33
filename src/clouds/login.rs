//! Keeps a grant at hand for each cloud. It is renewed in the background, once for all the requests that need it.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, SystemTime},
};

use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use parking_lot::{Mutex, RwLock};
use tokio::time::{Instant, sleep_until, timeout};

use pointsman_base::error::Fault;
use pointsman_config::Cloud;

use super::{Error, Grant, aws, entra, google};

/// A cloud is asked no more often than this, however many requests fail.
const PAUSE: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(15);
const MAX_CAUSE_CHARS: usize = 400;

/// Its result, and when it ended.
type Renewal = Shared<BoxFuture<'static, (Result<Arc<Grant>, Fault>, Instant)>>;

#[derive(Default)]
pub struct Logins(RwLock<HashMap<Cloud, Arc<Login>>>);

impl Logins {
    pub fn to(&self, cloud: &Cloud) -> Arc<Login> {
        let known = self.0.read().get(cloud).cloned();
        known.unwrap_or_else(|| {
            self.0.write().entry(cloud.clone()).or_insert_with(|| Login::new(cloud, Instant::now())).clone()
        })
    }

    /// Begins anew after a backend has refused a grant, which may have been revoked.
    pub fn replace(&self, refused: &Arc<Login>) {
        if let Some(current) = self.0.write().get_mut(&refused.cloud).filter(|it| Arc::ptr_eq(it, refused)) {
            *current = Login::new(&refused.cloud, Instant::now().max(refused.not_before + PAUSE));
        }
    }
}

pub struct Login {
    cloud: Cloud,
    not_before: Instant,
    google: google::Source,
    current: Mutex<Option<Arc<Grant>>>,
    latest: Mutex<Option<Renewal>>,
}

impl Login {
    fn new(cloud: &Cloud, not_before: Instant) -> Arc<Self> {
        let google = google::Source::default();
        Arc::new(Self { cloud: cloud.clone(), not_before, google, current: Mutex::default(), latest: Mutex::default() })
    }

    /// It waits only if no valid grant is at hand.
    pub async fn grant(self: &Arc<Self>) -> Result<Arc<Grant>, Fault> {
        let now = SystemTime::now();
        let current = self.current.lock().clone().filter(|grant| grant.is_valid_at(now));
        let Some(grant) = current else { return self.renewal().await.0 };
        if grant.renew_at <= now {
            drop(self.renewal());
        }
        Ok(grant)
    }

    /// The one that is under way or has just ended, or else a new one. It goes on if its caller leaves.
    fn renewal(self: &Arc<Self>) -> Renewal {
        let mut latest = self.latest.lock();
        let is_recent = |renewal: &&Renewal| renewal.peek().is_none_or(|(_, ended)| ended.elapsed() < PAUSE);
        if let Some(recent) = latest.as_ref().filter(is_recent) {
            return recent.clone();
        }
        let login = self.clone();
        let renewal = async move { (login.renew().await, Instant::now()) }.boxed().shared();
        tokio::spawn(renewal.clone());
        latest.insert(renewal).clone()
    }

    async fn renew(&self) -> Result<Arc<Grant>, Fault> {
        sleep_until(self.not_before).await;
        let fetched = timeout(PATIENCE, self.fetch()).await.unwrap_or_else(|_| Err("it took too long".into()));
        match fetched {
            Ok(grant) => Ok(self.current.lock().insert(Arc::new(grant)).clone()),
            Err(error) => {
                let cause = in_words(&error);
                tracing::warn!(cause, "cannot sign in to {}", self.cloud.name());
                Err(Fault(cause))
            }
        }
    }

    async fn fetch(&self) -> Result<Grant, Error> {
        match &self.cloud {
            Cloud::Aws { region, service } => aws::sign_in(region, service).await,
            Cloud::Google => self.google.sign_in().await,
            Cloud::Entra { scope } => entra::sign_in(scope).await,
        }
    }
}

/// With its causes, on one line.
fn in_words(error: &Error) -> String {
    let first: &dyn std::error::Error = &**error;
    let mut words = String::new();
    for cause in std::iter::successors(Some(first), |error| error.source()).map(ToString::to_string) {
        if !words.contains(&cause) {
            words = format!("{words}: {cause}");
        }
    }
    let line = Vec::from_iter(words.trim_start_matches(':').split_whitespace()).join(" ");
    line.chars().take(MAX_CAUSE_CHARS).collect()
}
