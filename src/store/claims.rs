//! How long each gateway on a store needs a table's rows, so that none removes what another still needs.
//!
//! A claim is an empty file, `claims/TABLE/HOLDER-MILLISECONDS-BYTES`. One listing then gives them all, and each
//! file's own time says when its holder last renewed it.

use std::{net::SocketAddr, time::Duration};

use futures::TryStreamExt;
use object_store::{ObjectMeta, ObjectStoreExt, PutPayload};

use pointsman_context::storage::Retention;

use super::{LanceStore, Opener, table_files::age_of};

const RENEWED_AFTER: Duration = Duration::from_secs(3600);
/// A claim outlasts its holder by its own `keep`, within these bounds. The longest covers a month's budget.
const SHORTEST_LIFE: Duration = Duration::from_secs(4 * 3600);
const LONGEST_LIFE: Duration = Duration::from_secs(31 * 24 * 3600);

/// The same for a gateway that is started again, so that a shorter `keep` then replaces its earlier one.
#[derive(Clone, PartialEq)]
pub struct Holder(pub(super) String);

impl Holder {
    pub fn new(config: &std::path::Path, listen: SocketAddr) -> Self {
        let identity = format!("{:?} {:?} {listen}", hostname::get().ok(), std::path::absolute(config).ok());
        Self(blake3::hash(identity.as_bytes()).to_hex()[..16].into())
    }
}

struct Claim {
    holder: Holder,
    retention: Retention,
    age: Duration,
}

impl Claim {
    fn of(file: &ObjectMeta) -> Option<Self> {
        let [holder, keep, size] = file.location.filename()?.split('-').collect::<Vec<_>>()[..] else { return None };
        let retention = Retention { keep: Duration::from_millis(keep.parse().ok()?), size: size.parse().ok()? };
        Some(Self { holder: Holder(holder.into()), retention, age: age_of(file) })
    }

    fn has_lapsed(&self) -> bool {
        self.age > self.retention.keep.clamp(SHORTEST_LIFE, LONGEST_LIFE)
    }
}

impl LanceStore {
    pub(super) async fn claim(&self, table: &str, own: Retention) -> lancedb::Result<Retention> {
        let Opener::Server(holder) = &self.healer.opener else {
            return Err(lancedb::Error::NotSupported { message: "only `serve` prunes it".into() });
        };
        let agreeing = async {
            let (store, root) = self.ground.place.object_store().await?;
            let folder = root.join("claims").join(table);
            let own_file = folder.clone().join(format!("{}-{}-{}", holder.0, own.keep.as_millis(), own.size));
            let files: Vec<ObjectMeta> = store.inner.list(Some(&folder)).try_collect().await?;
            let is_fresh = |file: &ObjectMeta| Claim::of(file).is_some_and(|claim| claim.age < RENEWED_AFTER);
            if !files.iter().any(|file| file.location == own_file && is_fresh(file)) {
                store.inner.put(&own_file, PutPayload::new()).await?;
            }
            let mut agreed = own;
            for file in files {
                let Some(claim) = Claim::of(&file).filter(|_| file.location != own_file) else { continue };
                if claim.holder == *holder || claim.has_lapsed() {
                    // Another gateway may have removed it first.
                    let _ = store.inner.delete(&file.location).await;
                } else {
                    agreed.keep = agreed.keep.max(claim.retention.keep);
                    agreed.size = agreed.size.max(claim.retention.size);
                }
            }
            Ok(agreed)
        };
        Box::pin(agreeing).await
    }
}
