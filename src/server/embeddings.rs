//! `POST /v1/embeddings`. The model's name alone chooses the backend.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::StatusCode;

use pointsman_base::error::ApiError;
use pointsman_config::{Backend, Config, did_you_mean};
use pointsman_context::telemetry::{Purpose, Routed};
use pointsman_encoder::EncodeError;
use pointsman_engine::{
    gateway::Gateway,
    spending::{Admission, Demand},
};
use pointsman_wire::{ClientApi, embeddings::Request};

use super::{
    Handler, HttpRequest, Response,
    admission::{Arrival, Sender, Visit},
    body::ResponseContent,
};

/// The name of the encoder that runs inside the gateway.
pub const LOCAL: &str = "local";

impl Handler {
    pub(super) async fn embed(&self, gateway: &Gateway, request: HttpRequest) -> Response {
        let mut visit = self.visit(gateway, "POST /v1/embeddings", "embeddings", &request);
        let content = self.unless_aborted(self.embeddings(gateway, request, &mut visit)).await;
        if content.is_ok() {
            visit.record.trace.succeeded();
        }
        visit.respond(ClientApi::Chat, content.map(ResponseContent::Whole))
    }

    async fn embeddings(&self, gateway: &Gateway, request: HttpRequest, visit: &mut Visit) -> Result<Bytes, ApiError> {
        let Visit { record, permits } = visit;
        let admitting = async {
            let Arrival { snapshot, body, caller } =
                self.receive(gateway, request, Sender::Client, permits, &record.trace).await?;
            let request = Request::parse(&body)?;
            let backends = backends_for(&request.model(), &snapshot.config)?;
            if caller.is_limited() && !backends.is_empty() {
                let message = "This key is limited to its routes, so the only embeddings that it may use are `local`.";
                return Err(ApiError::new(StatusCode::FORBIDDEN, "route_forbidden", message));
            }
            if let Some(key) = &caller.key {
                if !backends.is_empty() {
                    let likely = || Demand::of_embeddings(request.estimated_tokens()).on(&backends);
                    match self.server.ledger.wait().await.budgets.admit(key, likely, &record.trace).await? {
                        Admission::Granted(hold) => permits.hold = hold,
                        Admission::Diverted(_, refusal) => return Err(refusal),
                    }
                }
                let reserving = self.server.limiter.admit(
                    &snapshot.config.server,
                    key,
                    || request.estimated_tokens(),
                    &record.trace,
                );
                permits.reservation = reserving.await?;
            }
            snapshot.router.watch_embeddings(&request, &caller, &record.trace);
            Ok((snapshot.answerer.dispatcher.clone(), request, backends))
        };
        let (dispatcher, request, backends) = admitting.await.inspect_err(|error| self.server.count_refusal(error))?;
        record.trace.bill(|bill| bill.is_for_embeddings = true);
        let reason = "chosen by the model name".into();
        record.decided(Routed {
            route: "embeddings".into(),
            stage: "pin",
            confidence: 1.0,
            reason,
            cached: false,
            took: Duration::ZERO,
        });
        if !backends.is_empty() {
            return dispatcher.embeddings(&backends, request, Purpose::Answer, &record.trace).await;
        }
        let failed = |cause: String| {
            record.trace.caused_by(cause);
            ApiError::unavailable("encoder_failed", "The gateway's encoder failed. Its log says why.")
        };
        let texts = request.texts()?;
        let encoder = gateway.local_encoder().await.map_err(|fault| failed(fault.0))?;
        record.trace.answering_with(&LOCAL.into(), Vec::new());
        let vectors = encoder.embed_in_bulk(texts.iter().map(|text| encoder.as_given(text)).collect()).await;
        if let Some(reservation) = &mut permits.reservation {
            reservation.keep_estimate();
        }
        match vectors {
            Ok(vectors) => Ok(request.reply(&vectors)?.into_bytes()),
            Err(EncodeError::Overloaded) => Err(ApiError::overloaded("requests waiting for the encoder")),
            Err(EncodeError::Failed(cause)) => Err(failed(cause)),
        }
    }
}

/// The backend of that name or model, and those of its fallbacks that have the same model. Empty for `local`.
fn backends_for(model: &str, config: &Config) -> Result<Vec<Arc<Backend>>, ApiError> {
    let serving = || config.backends.iter().filter(|backend| backend.serves_embeddings);
    let named = serving().find(|backend| &*backend.name == model);
    let Some(first) = named.or_else(|| serving().find(|backend| backend.model() == Some(model))) else {
        let names = serving().flat_map(|backend| [Some(&*backend.name), backend.model()]).flatten().chain([LOCAL]);
        let message = format!("No such model for embeddings. {}", did_you_mean(model, names));
        let unknown =
            ApiError { param: Some("model"), ..ApiError::new(StatusCode::NOT_FOUND, "model_not_found", message) };
        return if model == LOCAL { Ok(Vec::new()) } else { Err(unknown) };
    };
    let fallbacks = first.fallback.iter().filter_map(|name| serving().find(|backend| *backend.name == **name));
    let alike = fallbacks.filter(|other| other.model() == first.model() && other.name != first.name);
    Ok([first].into_iter().chain(alike).cloned().collect())
}
