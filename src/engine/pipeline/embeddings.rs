//! Embeddings. The model's name alone chooses the backend.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::StatusCode;

use pointsman_base::error::ApiError;
use pointsman_config::{Backend, Config, did_you_mean};
use pointsman_context::{Record, RequestContext, Routed, accounts::Purpose};
use pointsman_encoder::EncodeError;
use pointsman_wire::embeddings::Request;

use super::{Allowance, Engine, Origin};

/// The name of the encoder that runs inside the gateway.
const LOCAL: &str = "local";

pub struct Embeddings {
    pub(super) request: Request,
    /// Empty for `local`.
    pub(super) backends: Vec<Arc<Backend>>,
}

impl Embeddings {
    pub(super) fn parse(body: &Bytes, origin: &Origin) -> Result<Self, ApiError> {
        let request = Request::parse(body)?;
        let backends = backends_for(&request.model(), &origin.snapshot.config)?;
        if origin.caller.is_limited() && !backends.is_empty() {
            let message = "This key is limited to its routes, so the only embeddings that it may use are `local`.";
            return Err(ApiError::new(StatusCode::FORBIDDEN, "route_forbidden", message));
        }
        Ok(Self { request, backends })
    }
}

impl Engine {
    pub async fn embed(
        &self,
        Embeddings { request, backends }: Embeddings,
        origin: Origin,
        record: &mut Record,
        allowance: &mut Allowance,
    ) -> Result<Bytes, ApiError> {
        let Origin { caller, snapshot, context } = origin;
        snapshot.router.watch_embeddings(&request, &caller, &context);
        let dispatcher = snapshot.answerer.dispatcher.clone();
        // A slow backend must not keep an old scorer in memory.
        drop(snapshot);
        context.trace.attribute(|attribution| attribution.is_for_embeddings = true);
        record.decided(Routed {
            route: "embeddings".into(),
            stage: "pin",
            confidence: 1.0,
            reason: "chosen by the model name".into(),
            cached: false,
            took: Duration::ZERO,
        });
        match backends.is_empty() {
            true => self.embed_locally(&request, &context, allowance).await,
            false => dispatcher.embeddings(&backends, request, Purpose::Answer, &context).await,
        }
    }

    async fn embed_locally(
        &self,
        request: &Request,
        context: &RequestContext,
        allowance: &mut Allowance,
    ) -> Result<Bytes, ApiError> {
        let failed = |cause: String| {
            context.trace.caused_by(cause);
            ApiError::unavailable("encoder_failed", "The gateway's encoder failed. Its log says why.")
        };
        let texts = request.texts()?;
        let encoder = self.gateway.local_encoder().await.map_err(|fault| failed(fault.0))?;
        context.trace.answering_with(&LOCAL.into(), Vec::new());
        let vectors = encoder.embed_in_bulk(texts.iter().map(|text| encoder.as_given(text)).collect()).await;
        if let Some(reservation) = &mut allowance.reservation {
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
