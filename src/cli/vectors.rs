//! `pointsman pack-vectors`, which `make vectors` runs.

use std::{path::Path, sync::Arc};

use pointsman_base::error::Fault;
use pointsman_config::Failover;
use pointsman_context::{storage::Key, telemetry::Metrics};
use pointsman_encoder::{Encoder, shipped};
use pointsman_routing::{Kinds, Reference};
use pointsman_upstream::Dispatcher;

pub async fn run(file: &Path) -> Result<(), Fault> {
    let dispatcher = Dispatcher { upstream: Arc::default(), policy: Failover::default(), gate: Arc::default() };
    let encoder = Encoder::load(&pointsman_config::Encoder::default(), &dispatcher, &Arc::new(Metrics::new()?)).await?;
    let texts = Reference::texts().map(Into::into).chain(Kinds::texts());
    let inputs: Vec<String> = texts.map(|text| encoder.query(&text)).collect();
    let vectors = encoder.embed_in_bulk(inputs.clone()).await.map_err(|error| Fault(error.to_string()))?;
    let keys = inputs.iter().map(|input| Key::new(encoder.id(), input));
    let packed =
        shipped::pack(keys.zip(vectors).collect()).ok_or_else(|| Fault::new("the vectors' size has changed"))?;
    std::fs::write(file, packed).map_err(|error| Fault(format!("cannot write {}: {error}", file.display())))
}
