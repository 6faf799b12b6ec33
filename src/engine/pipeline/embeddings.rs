//! Embeddings, from a backend or from the gateway's own encoder.

use bytes::Bytes;

use pointsman_base::error::ApiError;
use pointsman_context::{Record, RequestContext, accounts::Purpose};
use pointsman_encoder::EncodeError;
use pointsman_wire::{embeddings::Request, relay::Service};

use super::{
    Allowance, Engine, Origin,
    by_name::{Chosen, LOCAL, note_choice},
};

pub struct Embeddings {
    pub(super) request: Request,
    pub(super) chosen: Chosen,
}

impl Embeddings {
    pub(super) fn parse(body: &Bytes, origin: &mut Origin) -> Result<Self, ApiError> {
        let mut request = Request::parse(body)?;
        origin.note_user(|| request.end_user());
        if let Some(name) = &origin.caller.deployment {
            request.set_model(name);
        }
        let asked = request.model();
        origin.note_model(&asked);
        let chosen = Chosen::by(&asked, Service::Embeddings, &origin.caller, &origin.snapshot.config)?;
        Ok(Self { request, chosen })
    }
}

impl Engine {
    pub async fn embed(
        &self,
        Embeddings { mut request, chosen }: Embeddings,
        origin: Origin,
        record: &mut Record,
        allowance: &mut Allowance,
    ) -> Result<Bytes, ApiError> {
        let Origin { caller, snapshot, context } = origin;
        snapshot.router.watch_embeddings(&request, &caller, &context);
        let dispatcher = snapshot.answerer.dispatcher.clone();
        // A slow backend must not keep an old scorer in memory.
        drop(snapshot);
        note_choice(record, Service::Embeddings, Purpose::Embedding.name());
        if chosen.backends.is_empty() {
            return self.embed_locally(&request, &context, allowance).await;
        }
        request.set_model(&chosen.model);
        dispatcher.embeddings(&chosen.backends, request, Purpose::Answer, &context).await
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
