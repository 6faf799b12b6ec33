//! Audio, images, reranking, moderation and legacy completions.

use bytes::Bytes;
use futures::future::BoxFuture;
use http::header::CONTENT_TYPE;

use pointsman_base::error::ApiError;
use pointsman_context::Record;
use pointsman_upstream::Raw;
use pointsman_wire::relay::{Kind, Meter, Request};

use super::{
    Origin,
    by_name::{Chosen, note_choice},
};

pub struct Relay {
    request: Request,
    pub(super) meter: Meter,
    pub(super) chosen: Chosen,
}

impl Relay {
    pub(super) fn parse(kind: Kind, body: &Bytes, origin: &mut Origin) -> Result<Self, ApiError> {
        let content_type = origin.caller.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let mut request = Request::parse(kind, content_type.unwrap_or_default(), body)?;
        origin.note_user(|| request.end_user());
        let Origin { caller, snapshot, .. } = &*origin;
        if let Some(name) = &caller.deployment {
            request.model = name.clone();
        }
        origin.note_model(&request.model);
        let chosen = Chosen::by(&request.model, kind.service(), caller, &snapshot.config)?;
        Ok(Self { meter: Meter::new(&request), request, chosen })
    }

    pub fn carry_out(self, origin: Origin, record: &mut Record) -> BoxFuture<'_, Result<Raw, ApiError>> {
        Box::pin(async move {
            let Self { mut request, meter, chosen } = self;
            let Origin { caller, snapshot, context } = origin;
            note_choice(record, request.kind.service(), request.kind.purpose());
            let backends = snapshot.router.guard_relayed(&request, chosen.backends, &caller, &context).await?;
            let dispatcher = snapshot.answerer.dispatcher.clone();
            // A slow backend must not keep an old scorer in memory.
            drop(snapshot);
            request.model = chosen.model;
            dispatcher.relay(&backends, request, meter, &context).await
        })
    }
}
