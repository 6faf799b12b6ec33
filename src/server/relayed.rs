//! Delivers the reply to a request that is no conversation.

use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, stream};
use tokio_util::sync::CancellationToken;

use pointsman_base::error::ApiError;
use pointsman_context::RequestContext;
use pointsman_upstream::{Chunks, Raw};
use pointsman_wire::{ClientApi, write_event};

use super::{body::ResponseContent, cut_short};

/// `aborted` ends a stream that has outlasted the gateway's stop.
pub fn deliver(reply: Raw, context: Arc<RequestContext>, aborted: &CancellationToken) -> ResponseContent {
    if let Raw::Json(_) | Raw::Text(_) = reply {
        context.trace.succeeded();
    }
    match reply {
        Raw::Json(body) => ResponseContent::Whole(body),
        Raw::Text(body) => ResponseContent::Text(body),
        Raw::Sound(content_type, chunks) => ResponseContent::Sound(content_type, followed(chunks, context, aborted)),
        Raw::Events(events) => {
            ResponseContent::Stream(followed(events, context, aborted).map(|it| it.unwrap_or_else(error_event)).boxed())
        }
    }
}

/// Records how the stream ends.
fn followed(chunks: Chunks, context: Arc<RequestContext>, aborted: &CancellationToken) -> Chunks {
    let next = async |(mut chunks, context, aborted): (Chunks, Arc<RequestContext>, CancellationToken)| {
        let next = aborted.run_until_cancelled(chunks.next()).await.unwrap_or_else(|| Some(Err(cut_short())));
        let next = next.transpose().inspect_err(|error| context.trace.failed(error))?;
        // A client may hang up as soon as it has read the last event.
        if next.as_ref().is_none_or(|bytes| bytes.trim_ascii_end().ends_with(b"[DONE]")) {
            context.trace.succeeded();
        }
        Ok(next.map(|bytes| (bytes, (chunks, context, aborted))))
    };
    stream::try_unfold((chunks, context, aborted.clone()), next).boxed()
}

fn error_event(error: ApiError) -> Bytes {
    let mut event = Vec::new();
    write_event(None, &ClientApi::Chat.error_body(&error), &mut event);
    event.into()
}
