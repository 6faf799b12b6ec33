//! Keeps what passes between the gateway and its backends, for `check --live --save`.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;

use pointsman_base::redaction::without_secrets;
use pointsman_wire::Call;

use super::{attempt::Attempt, reply::MAX_REPLY_SIZE, transport::Response};

/// It has no URL and none of the headers that sign in.
#[derive(Clone, Serialize)]
pub struct Exchange {
    #[serde(skip)]
    pub backend: Arc<str>,
    #[serde(skip)]
    pub replica: usize,
    /// The id of the request for which the call was made.
    pub check: String,
    pub protocol: &'static str,
    pub path: String,
    pub headers: Vec<(String, String)>,
    pub request: String,
    pub status: u16,
    pub is_stream: bool,
    pub reply: String,
}

/// An exchange whose reply may still be coming.
struct Open {
    exchange: Exchange,
    reply: Arc<Mutex<Vec<u8>>>,
    secrets: Vec<String>,
}

#[derive(Default)]
pub struct Tap(Mutex<Vec<Open>>);

impl Tap {
    pub(super) fn listen(&self, attempt: &Attempt, call: &Call, response: &mut Response) {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let exchange = Exchange {
            backend: attempt.backend().name.clone(),
            replica: attempt.target.position,
            check: attempt.context.trace.id_text().into(),
            protocol: call.protocol.name(),
            path: call.path.to_string(),
            headers: call.headers.iter().map(|(name, value)| (name.to_string(), text(value.as_bytes()))).collect(),
            request: text(&call.body.concat()),
            status: response.status.as_u16(),
            is_stream: response.status.is_success() && !response.is_whole,
            reply: String::new(),
        };
        let reply = Arc::<Mutex<Vec<u8>>>::default();
        self.0.lock().push(Open { exchange, reply: reply.clone(), secrets: attempt.secrets() });
        response.body = std::mem::take(&mut response.body).through(move |bytes| {
            let mut reply = reply.lock();
            if reply.len() < MAX_REPLY_SIZE {
                reply.extend_from_slice(&bytes);
            }
            Ok(bytes)
        });
    }

    pub fn exchanges(&self) -> Vec<Exchange> {
        let close = |Open { exchange, reply, secrets }: &Open| {
            let reply = match exchange.status {
                // These quote parts of a key, which no search for the whole of it finds.
                401 | 403 | 407 => "[hidden]".into(),
                _ => without_secrets(String::from_utf8_lossy(&reply.lock()).into_owned(), secrets),
            };
            Exchange { reply, ..exchange.clone() }
        };
        self.0.lock().iter().map(close).collect()
    }
}
