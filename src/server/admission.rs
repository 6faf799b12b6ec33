//! What every request of a client goes through before any work is done for it, and its record.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use bytes::Bytes;
use http::StatusCode;
use tokio::time::Instant;

use pointsman_base::error::ApiError;
use pointsman_context::telemetry::{Hops, Record, Span, Trace};
use pointsman_engine::gateway::{Gateway, Snapshot};
use pointsman_routing::Caller;
use pointsman_wire::ClientApi;

use super::{
    Handler, HttpRequest, Response, access,
    body::{Permits, ResponseContent},
    cut_short,
    headers::{describe, request_id},
    incoming, respond, stopping,
};

/// A decision that still waits for the encoder after this long is refused. Its work is kept, so a retry gets further.
const ENCODER_PATIENCE: Duration = Duration::from_secs(8);

#[derive(Clone, Copy, PartialEq)]
pub enum Sender {
    Client,
    /// Already checked, and bound by no key's limits.
    Admin,
}

/// One request, from its headers to the end of its reply.
pub struct Visit {
    pub record: Record,
    pub permits: Permits,
}

/// A request that has arrived whole, with the snapshot that it will finish on.
pub struct Arrival {
    pub snapshot: Arc<Snapshot>,
    pub body: Bytes,
    pub caller: Caller,
}

impl Handler {
    /// `api` is the log's name for the endpoint.
    pub(super) fn visit(
        &self,
        gateway: &Gateway,
        name: &'static str,
        api: &'static str,
        request: &HttpRequest,
    ) -> Visit {
        let headers = request.headers();
        // The id and the trace's state go to every backend.
        let may_leave = |text: &str| !gateway.snapshot().gate().finds_in(text);
        let span = Span::serving(name, headers, may_leave);
        let trace = Trace::new(request_id(headers, may_leave), Hops::of(headers), self.server.metrics.clone(), span);
        let record = Record::start(Arc::new(trace), api, self.address);
        Visit { record, permits: Permits::default() }
    }

    /// The cheap checks come first, so that a stranger's body is never kept.
    pub(super) async fn receive(
        &self,
        gateway: &Gateway,
        request: HttpRequest,
        sender: Sender,
        permits: &mut Permits,
        trace: &Trace,
    ) -> Result<Arrival, ApiError> {
        let server = &*self.server;
        let snapshot = gateway.snapshot();
        let (head, body) = request.into_parts();
        let config = &snapshot.config.server;
        let full = || ApiError::overloaded("requests in flight");
        let key = match sender {
            _ if server.is_closed.load(Ordering::Relaxed) => Err(stopping()),
            _ if trace.hops.is_loop() => Err(loop_detected()),
            _ if server.requests.used() >= config.limits.requests => Err(full()),
            Sender::Client => access::client(config, &head, server.is_local),
            Sender::Admin => Ok(None),
        };
        let key = match key {
            Ok(key) => key,
            Err(error) => {
                incoming::discard(&head.headers, body);
                return Err(error);
            }
        };
        if let Some(key) = &key {
            trace.bill(|bill| bill.key = Some(key.name.clone()));
            if !key.is_recorded {
                trace.clearance.withhold();
            }
        }
        let body = incoming::read(&head.headers, body, config, &server.buffered).await?;
        // Taken only now, so that slow senders hold no place.
        permits.request = Some(server.requests.take(1, config.limits.requests).ok_or_else(full)?);
        permits.connection = self.connection.answering.take(1, usize::MAX);
        let is_admin = sender == Sender::Admin;
        let decide_by = Some(Instant::now() + ENCODER_PATIENCE);
        let caller = Caller { headers: head.headers, key, is_admin, diverted_to: None, decide_by };
        Ok(Arrival { snapshot, body, caller })
    }

    /// Gives up on `work` if it outlasts the gateway's stop.
    pub(super) async fn unless_aborted<T>(
        &self,
        work: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        self.server.aborted.run_until_cancelled(work).await.unwrap_or_else(|| Err(cut_short()))
    }
}

fn loop_detected() -> ApiError {
    let message =
        "The request has come back to a gateway that sent it on. A backend's `url` leads to the gateway itself.";
    ApiError::new(StatusCode::LOOP_DETECTED, "loop_detected", message).without_retry()
}

impl Visit {
    /// Errors take the shape of `api`.
    pub fn respond(self, api: ClientApi, content: Result<ResponseContent, ApiError>) -> Response {
        let mut response = content.map(respond::content).unwrap_or_else(|error| {
            self.record.trace.failed(&error);
            respond::error(api, &error)
        });
        describe(&self.record, api, response.headers_mut());
        let body = response.body_mut();
        body.record = Some(self.record);
        body.permits = self.permits;
        response
    }
}
