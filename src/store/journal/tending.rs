//! One round of a journal's upkeep. It does only what is due, so an idle gateway seldom asks the store anything.

use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use tokio::time::{Instant, sleep};

use pointsman_base::background::uneven;
use pointsman_context::storage::Retention;

use super::{Expiry, Holds, Journal, inbox::Moved, shedding::Vacated, sweeping::OLD_VERSIONS_LAST};
use crate::table_files::expire_set_aside;

/// Rounds come between one and two times this apart, or sooner under load.
const LONGEST_PAUSE: Duration = Duration::from_secs(20);

/// Tells the other gateways what this one needs, and returns the most that any of them does.
#[async_trait]
pub trait Claim: Sync {
    async fn agree(&self, own: Retention) -> lancedb::Result<Retention>;
}

#[derive(Default)]
pub struct Rounds {
    /// These two are as at the last expiry.
    own: Option<Retention>,
    agreed: Option<Retention>,
    expired_at: Option<Instant>,
    bytes_since_expiry: u64,
    swept_at: Option<Instant>,
    has_old_versions: bool,
    vacated: Vacated,
}

impl Journal {
    /// For a journal that is seldom written to, and whose rows never expire.
    pub async fn tidy(&self) -> lancedb::Result<()> {
        self.merge().await?;
        self.sweep().await.map(drop)
    }

    pub async fn tend(&self, own: Option<Retention>, claim: &dyn Claim, expiry: &dyn Expiry) -> lancedb::Result<()> {
        let mut rounds = self.rounds.lock().await;
        self.backlog.set_cap(self.cap_of(own));
        let outcome = async {
            self.catch_up_with(&mut rounds.vacated).await?;
            if self.has_to_shed() {
                if let Some(own) = own.filter(|_| rounds.agreed.is_none()) {
                    rounds.agreed = claim.agree(own).await.ok();
                }
                // Until the others' claims are known, no row counts as expired.
                let keep = rounds.agreed.map_or(Duration::from_secs(u32::MAX.into()), |agreed| agreed.keep);
                let shed = Box::pin(self.shed(keep, expiry, &mut rounds.vacated)).await;
                self.shed_at.send_replace(Some(Instant::now()));
                shed?;
            }
            Box::pin(self.round(&mut rounds, own, claim, expiry)).await
        };
        let outcome = outcome.await;
        self.ground.health.note_if_full(&outcome);
        outcome
    }

    /// Returns when the next round is due.
    pub async fn until_due(&self) {
        let own = self.rounds.lock().await.own;
        let mut fillings = self.ground.health.full_at.subscribe();
        let shed_at = *self.shed_at.borrow();
        tokio::select! {
            () = sleep(uneven(self.expiry_period(own).min(LONGEST_PAUSE))) => {}
            () = self.backlog.until_due() => {}
            () = fillings.wait_for(|full_at| *full_at > shed_at).map(drop) => {}
        }
    }

    async fn round(
        &self,
        rounds: &mut Rounds,
        own: Option<Retention>,
        claim: &dyn Claim,
        expiry: &dyn Expiry,
    ) -> lancedb::Result<()> {
        let pending = self.backlog.pending();
        let is_time = rounds.own != own || rounds.expired_at.is_none_or(|it| it.elapsed() >= self.expiry_period(own));
        if is_time || pending.writes > 0 {
            // What a gateway left as it stopped is moved by the next to start.
            self.empty_inbox(if rounds.expired_at.is_none() { Moved::All } else { Moved::OwnAndAbandoned }).await?;
            let size = self.merge().await?;
            rounds.bytes_since_expiry += pending.bytes;
            rounds.has_old_versions = true;
            // Other gateways add to the table too.
            let is_large = |cap| rounds.bytes_since_expiry > cap / 8 || size > cap + cap / 8;
            if is_time || self.cap_of(rounds.agreed).is_some_and(is_large) {
                self.expire(rounds, own, claim, expiry).await?;
            }
            self.backlog.settle(pending);
        }
        if rounds.has_old_versions && rounds.swept_at.is_none_or(|time| time.elapsed() >= OLD_VERSIONS_LAST / 2) {
            rounds.has_old_versions = self.sweep().await?;
            rounds.swept_at = Some(Instant::now());
        }
        Ok(())
    }

    async fn expire(
        &self,
        rounds: &mut Rounds,
        own: Option<Retention>,
        claim: &dyn Claim,
        expiry: &dyn Expiry,
    ) -> lancedb::Result<()> {
        rounds.agreed = match own {
            Some(own) => Some(claim.agree(own).await?),
            None => None,
        };
        if let Some(doomed) = expiry.doomed(rounds.agreed).await? {
            if !self.remove(&doomed, Some(expiry)).await? {
                // Another gateway got there first. The next round sees what it has left.
                return Ok(());
            }
            self.holding.lock().evicted += doomed.early;
        }
        if self.holds == Holds::Texts {
            let keep = rounds.agreed.map_or(pointsman_config::Recording::USUAL_KEEP, |agreed| agreed.keep);
            Box::pin(expire_set_aside(&self.ground.place, self.name, keep)).await?;
        }
        rounds.own = own;
        rounds.expired_at = Some(Instant::now());
        rounds.bytes_since_expiry = 0;
        Ok(())
    }

    fn expiry_period(&self, own: Option<Retention>) -> Duration {
        let longest = Duration::from_secs(if self.holds == Holds::Texts { 300 } else { 3600 });
        own.map_or(longest, |own| (own.keep / 4).clamp(Duration::from_secs(1), longest))
    }

    fn cap_of(&self, retention: Option<Retention>) -> Option<u64> {
        retention.filter(|_| self.holds == Holds::Texts).map(|retention| retention.size as u64)
    }

    fn has_to_shed(&self) -> bool {
        *self.ground.health.full_at.borrow() > *self.shed_at.borrow()
    }
}
