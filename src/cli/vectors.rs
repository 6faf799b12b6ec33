//! `pointsman pack-vectors`, which `make vectors` runs.

use std::{path::Path, sync::Arc};

use crate::{
    config::{self, Failover},
    encoder::{Encoder, shipped},
    error::Fault,
    routing::{Kinds, Reference},
    storage::Key,
    telemetry::Metrics,
    upstream::Dispatcher,
};

pub async fn run(file: &Path) -> Result<(), Fault> {
    let dispatcher = Dispatcher { upstream: Arc::default(), policy: Failover::default(), gate: Arc::default() };
    let encoder = Encoder::load(&config::Encoder::default(), &dispatcher, &Arc::new(Metrics::new()?)).await?;
    let texts = Reference::texts().map(Into::into).chain(Kinds::texts());
    let inputs: Vec<String> = texts.map(|text| encoder.query(&text)).collect();
    let vectors = encoder.embed_in_bulk(inputs.clone()).await.map_err(|error| Fault(error.to_string()))?;
    let keys = inputs.iter().map(|input| Key::new(encoder.id(), input));
    let packed =
        shipped::pack(keys.zip(vectors).collect()).ok_or_else(|| Fault::new("the vectors' size has changed"))?;
    std::fs::write(file, packed).map_err(|error| Fault(format!("cannot write {}: {error}", file.display())))
}
