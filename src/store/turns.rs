//! Lets one gateway of a store do what would be paid for twice if two did it.
//!
//! A turn is a file, `claims/NAME.turn`, that names its holder. It lapses if the holder stops renewing it.

use std::time::Duration;

use object_store::{ObjectStoreExt, PutMode, PutPayload};

use pointsman_base::error::Fault;

use super::{LanceStore, Opener, failed, table_files::age_of};

const LAPSES_AFTER: Duration = Duration::from_secs(120);

impl LanceStore {
    pub(super) async fn take_or_renew_turn(&self, name: &str) -> Result<bool, Fault> {
        let Opener::Server(holder) = &self.healer.opener else { return Err(Fault::new("only `serve` takes turns")) };
        let taking = async {
            let (store, root) = self.ground.place.object_store().await?;
            let file = root.join("claims").join(format!("{name}.turn"));
            let own = PutPayload::from(holder.0.clone());
            match store.inner.put_opts(&file, own.clone(), PutMode::Create.into()).await {
                Err(object_store::Error::AlreadyExists { .. }) => {}
                created => return created.map(|_| true).map_err(Into::into),
            }
            let held = match store.inner.get(&file).await {
                // It has only just ended, so the work may be done.
                Err(object_store::Error::NotFound { .. }) => return Ok(false),
                held => held?,
            };
            let is_free = age_of(&held.meta) > LAPSES_AFTER || held.bytes().await? == holder.0;
            if is_free {
                store.inner.put(&file, own).await?;
            }
            Ok(is_free)
        };
        Box::pin(taking).await.map_err(failed("write to"))
    }

    pub(super) async fn give_up_turn(&self, name: &str) -> Result<(), Fault> {
        let ending = async {
            let (store, root) = self.ground.place.object_store().await?;
            match store.inner.delete(&root.join("claims").join(format!("{name}.turn"))).await {
                Err(object_store::Error::NotFound { .. }) => Ok(()),
                deleted => Ok(deleted?),
            }
        };
        Box::pin(ending).await.map_err(failed("write to"))
    }
}
