//! For `tests/bench/constants.py`: a report, as `pointsman eval --json` gives it, for each line of constants.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use futures::future::BoxFuture;
use tokio::io::{AsyncBufReadExt, BufReader, stdin};

use pointsman_base::error::Fault;
use pointsman_config::{Case, Cases, Location, read_cases};
use pointsman_context::{
    RequestContext,
    storage::{Author, Learned},
    telemetry::Metrics,
};
use pointsman_encoder::{Embedder, Encoder};
use pointsman_routing::{
    Caller, Mode, Prefetch, Query, Reader, Router,
    evaluation::{Report, decide_all},
    train,
};
use pointsman_upstream::Dispatcher;
use pointsman_wire::Request;

/// No case is answered, so there is nothing to fetch ahead.
struct NoPrefetch;

impl Prefetch for NoPrefetch {
    fn prepare_for<'a>(&'a self, _: &'a Request, _: &'a Arc<RequestContext>) -> BoxFuture<'a, ()> {
        Box::pin(async {})
    }
}

/// `labels` are learned as if the teacher had made them.
pub async fn run(config: PathBuf, cases: &Path, labels: Option<&Path>) -> Result<(), Fault> {
    let config = Arc::new(Location { path: config, listen: None, store: None }.load().0?);
    let read = |path| match read_cases(path, &config)? {
        Cases::Routes(cases) => Ok(cases),
        _ => Err(Fault::new("the cases must have a `route`")),
    };
    let cases = read(cases)?;
    let labels = labels.map(read).transpose()?.unwrap_or_default();
    let label = |it: &Case| Learned::new(&it.request.latest_user_text(), &config.names_of(&it.routes), Author::Tune);
    let learned: Vec<Learned> = labels.iter().map(label).collect();
    let metrics = Arc::new(Metrics::new()?);
    let dispatcher = Dispatcher::new(Arc::default(), &config);
    let encoder = Arc::new(Encoder::load(&config.encoder, &dispatcher, &metrics).await?);
    encoder.remember_all();
    let embedder = Embedder::new(encoder.clone(), None, metrics.clone(), None);
    let caller = Caller::default();

    let unreadable = |cause: String| Fault(format!("stdin: {cause}"));
    let mut lines = BufReader::new(stdin()).lines();
    let mut scorer = None;
    let mut router = Router::new(config.clone(), None, dispatcher);
    while let Some(line) = lines.next_line().await.map_err(|error| unreadable(error.to_string()))? {
        let constants = serde_json::from_str(&line).map_err(|error| unreadable(error.to_string()))?;
        scorer = train(&config, &learned, &embedder, scorer.as_ref(), constants).await?;
        let cache_size = config.routing.cache_size;
        let reader = scorer.clone().map(|scorer| Reader::new(scorer, encoder.clone(), cache_size, router.reader()));
        router = router.with_reader(reader);
        let decide = async |request: &Request| {
            let context = &RequestContext::internal(metrics.clone());
            router.decide(Query { request, caller: &caller, context, prefetch: &NoPrefetch }, Mode::Full).await
        };
        let report = Report::new(&config, &decide_all(&cases, decide).await?);
        println!("{}", serde_json::json!(report));
    }
    Ok(())
}
