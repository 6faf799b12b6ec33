//! Packs the vectors that `pointsman_encoder::shipped` reads.

use std::{path::Path, sync::Arc};

use pointsman_base::error::Fault;
use pointsman_config::Failover;
use pointsman_context::{
    storage::{Key, Vector},
    telemetry::Metrics,
};
use pointsman_encoder::{
    Encoder,
    shipped::{DIMENSIONS, KEY_BYTES},
};
use pointsman_routing::{Kinds, Reference, Themes};
use pointsman_upstream::Dispatcher;

pub async fn run(file: &Path) -> Result<(), Fault> {
    let dispatcher = Dispatcher { upstream: Arc::default(), policy: Failover::default(), gate: Arc::default() };
    let encoder = Encoder::load(&pointsman_config::Encoder::default(), &dispatcher, &Arc::new(Metrics::new()?)).await?;
    let texts = Reference::texts().chain(Themes::texts()).map(Into::into).chain(Kinds::texts());
    let inputs: Vec<String> = texts.map(|text| encoder.query(&text)).collect();
    let vectors = encoder.embed_in_bulk(inputs.clone()).await.map_err(|error| Fault(error.to_string()))?;
    let keys = inputs.iter().map(|input| Key::new(encoder.id(), input));
    let packed = pack(keys.zip(vectors).collect()).ok_or_else(|| Fault::new("the vectors' size has changed"))?;
    std::fs::write(file, packed).map_err(|error| Fault(format!("cannot write {}: {error}", file.display())))
}

/// The file's content. `None` if the vectors are not the default encoder's size.
fn pack(mut all: Vec<(Key, Vector)>) -> Option<Vec<u8>> {
    all.sort_by_key(|(key, _)| *key);
    all.dedup_by_key(|(key, _)| *key);
    let records = all.iter().flat_map(|(key, vector)| {
        let scale = 127.0 / vector.iter().fold(0.0, |most: f32, value| most.max(value.abs()));
        let values = vector.iter().map(move |value| ((value * scale).round() as i8).cast_unsigned());
        key.bytes()[..KEY_BYTES].iter().copied().chain(values)
    });
    all.iter().all(|(_, vector)| vector.len() == DIMENSIONS).then(|| records.collect())
}
