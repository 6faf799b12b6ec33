//! An expiry that meets a later turn, at a moment which no test of the whole gateway could choose.

use std::num::NonZeroU32;

use pointsman_context::storage::{Parent, Retention};
use pointsman_wire::Json;

use super::*;
use crate::{
    Place,
    journal::{Claim, Doomed, Expiry},
    races::at,
};

const HOUR: Duration = Duration::from_secs(3600);

async fn gateway(folder: &tempfile::TempDir) -> Responses {
    let place = Place::of(&at(folder.path().to_str().unwrap())).unwrap();
    let database = lancedb::connect(&place.uri).execute().await.unwrap();
    Responses::new(&Ground::new(&database, &place))
}

fn turn(serial: u64, age: Duration) -> StoredResponse {
    let response = Json::of(&serde_json::json!({"id": serial.to_string(), "output": []}));
    let time_ms = unix_time_ms() - age.as_millis() as i64;
    let parent = (serial > 1).then(|| Parent { serial: serial - 1, items: NonZeroU32::MIN });
    StoredResponse { parent, ..StoredResponse::new("", &[Json::of(&serial)], &response, serial, time_ms) }
}

/// Has another gateway add the third turn between the verdict and the removal.
struct Overtaken<'a>(ResponseExpiry<'a>, &'a Responses);

#[async_trait]
impl Expiry for Overtaken<'_> {
    async fn doomed(&self, limits: Option<Retention>) -> lancedb::Result<Option<Doomed>> {
        let doomed = self.0.doomed(limits).await;
        assert_eq!(self.1.add(&[&turn(3, Duration::ZERO)]).await.unwrap(), [true]);
        doomed
    }

    async fn before_files_go(&self) -> lancedb::Result<()> {
        self.0.before_files_go().await
    }
}

#[async_trait]
impl Claim for () {
    async fn agree(&self, own: Retention) -> lancedb::Result<Retention> {
        Ok(own)
    }
}

#[tokio::test]
async fn turns_that_expire_just_as_a_later_one_is_added_are_put_back() {
    let folder = tempfile::tempdir().unwrap();
    let (tending, answering) = (gateway(&folder).await, gateway(&folder).await);
    answering.add(&[&turn(1, 3 * HOUR)]).await.unwrap();
    answering.add(&[&turn(2, 2 * HOUR)]).await.unwrap();
    let expiry = Overtaken(ResponseExpiry::new(&tending), &answering);
    tending.journal.tend(Some(Retention { keep: HOUR, size: 1 << 20 }), &(), &expiry).await.unwrap();

    let later = gateway(&folder).await;
    let last = later.find(&[Name::of_response("", "3")], HOUR).await.unwrap()[0];
    let texts = later.read(&later.chain(last).unwrap(), Reading::History).await.unwrap().unwrap();
    assert_eq!(Vec::from_iter(texts.iter().map(|texts| &texts.input)), ["[1]", "[2]", "[3]"]);
}
