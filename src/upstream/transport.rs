//! Sends a backend its request. Plain HTTP with no proxy, which is how a fleet of local models is reached, has a
//! lean client of its own. All else goes through reqwest.

use std::{
    collections::{BTreeMap, HashSet},
    sync::{Arc, PoisonError, RwLock},
};

use bytes::Bytes;
use futures::future::Either;
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri, header};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody, combinators::UnsyncBoxBody};
use hyper_util::client::proxy::matcher::Matcher;
use tower_http::decompression::Decompression;
use tower_service::Service;
use url::Url;

use super::{
    Clients,
    clients::{USER_AGENT, is_loopback},
    flavor, plain,
};
use crate::{
    config::{Backend, Replica},
    error::root_cause,
    telemetry::{REQUEST_ID, Span},
};

static USUAL_FIELDS: [(HeaderName, HeaderValue); 3] = [
    (header::CONTENT_TYPE, HeaderValue::from_static("application/json")),
    // A compressor may hold deltas back.
    (header::ACCEPT_ENCODING, HeaderValue::from_static("identity")),
    (header::USER_AGENT, HeaderValue::from_static(USER_AGENT)),
];

pub struct Response {
    pub status: StatusCode,
    /// Its content type says that it is no stream of events.
    pub is_whole: bool,
    /// Only a refusal's are kept.
    pub headers: Option<Box<HeaderMap>>,
    pub body: Body,
}

pub enum Body {
    Plain(plain::Body),
    General(UnsyncBoxBody<Bytes, Failure>),
}

pub(super) fn is_whole(content_type: &[u8]) -> bool {
    content_type.starts_with(b"application/json") || content_type.starts_with(b"text/html")
}

/// It never holds the URL, whose query may hold a key.
pub struct Failure {
    pub cause: String,
    /// Nothing was sent.
    pub is_connect: bool,
}

impl Failure {
    fn of_reqwest(error: reqwest::Error) -> Self {
        Self { is_connect: error.is_connect() || error.is_builder(), cause: root_cause(&error.without_url()) }
    }

    fn midway(error: &(dyn std::error::Error + 'static)) -> Self {
        Self { is_connect: false, cause: root_cause(error) }
    }
}

/// One endpoint of one replica, with all that is the same for each call to it.
pub enum Line {
    Plain { client: plain::Client, host: HeaderValue },
    General { client: reqwest::Client, url: Url },
}

type LineKey = (u64, &'static str, std::time::Duration);

#[derive(Default)]
pub struct Lines(RwLock<BTreeMap<LineKey, Arc<Line>>>);

impl Lines {
    pub fn to(
        &self,
        backend: &Backend,
        replica: &Replica,
        path: &'static str,
        clients: &Clients,
    ) -> Result<Arc<Line>, Failure> {
        let key = (replica.id, path, backend.timeouts.connect);
        if let Some(line) = self.0.read().unwrap_or_else(PoisonError::into_inner).get(&key) {
            return Ok(line.clone());
        }
        let url = flavor::endpoint(&replica.url, path);
        let line = match Line::plain(backend, &url) {
            Some(line) => line,
            None => {
                Line::General { client: clients.get(&url, backend.timeouts.connect).map_err(Failure::of_reqwest)?, url }
            }
        };
        Ok(self.0.write().unwrap_or_else(PoisonError::into_inner).entry(key).or_insert(Arc::new(line)).clone())
    }

    pub fn keep_only(&self, replicas: &HashSet<u64>) {
        self.0.write().unwrap_or_else(PoisonError::into_inner).retain(|(id, ..), _| replicas.contains(id));
    }
}

impl Line {
    fn plain(backend: &Backend, url: &Url) -> Option<Self> {
        let uri: Uri = url.as_str().parse().ok().filter(|_| url.scheme() == "http")?;
        if !is_loopback(url) && Matcher::from_system().intercept(&uri).is_some() {
            return None;
        }
        let host = uri.authority()?.as_str().parse().ok()?;
        Some(Self::Plain { client: plain::Client::new(uri, backend.timeouts.connect), host })
    }

    /// The headers are built from nothing, so that none of the client's can reach a backend. The `configured` ones win.
    pub async fn post(
        &self,
        configured: &HeaderMap,
        id: &HeaderValue,
        span: &Span,
        body: Bytes,
    ) -> Result<Response, Failure> {
        let (mut traced, names) = (HeaderMap::new(), [REQUEST_ID, header::HOST]);
        span.pass_on(&mut traced);
        let host = if let Self::Plain { host, .. } = self { Some((&names[1], host)) } else { None };
        let own = host.into_iter().chain([(&names[0], id)]).chain(&traced);
        let own = own.chain(USUAL_FIELDS.iter().map(|field| (&field.0, &field.1)));
        let fields = own.filter(|field| !configured.contains_key(field.0)).chain(configured);
        let sending = match self {
            Self::Plain { client, .. } => Either::Left(post_plainly(client, client.request(fields, body))),
            Self::General { client, url } => {
                let mut request = reqwest::Request::new(Method::POST, url.clone());
                request.headers_mut().extend(fields.map(|(name, value)| (name.clone(), value.clone())));
                *request.body_mut() = Some(body.into());
                Either::Right(Box::pin(post_generally(client, request)))
            }
        };
        sending.await
    }
}

async fn post_plainly(client: &plain::Client, request: plain::Request) -> Result<Response, Failure> {
    let (plain::Head { status, is_whole, headers, .. }, body) =
        client.send(request).await.map_err(|error| match error {
            plain::Error::Connect(error) => Failure { is_connect: true, cause: root_cause(&*error) },
            plain::Error::Exchange(error) => Failure::midway(&error),
        })?;
    let body = match headers.contains_key(header::CONTENT_ENCODING) {
        true => Box::pin(decompressed(headers.clone(), body)).await,
        false => Body::Plain(body),
    };
    Ok(Response { status, is_whole, headers: (!status.is_success()).then(|| headers.into()), body })
}

async fn post_generally(client: &reqwest::Client, request: reqwest::Request) -> Result<Response, Failure> {
    let (head, body) = http::Response::from(client.execute(request).await.map_err(Failure::of_reqwest)?).into_parts();
    Ok(Response {
        status: head.status,
        is_whole: head.headers.get(header::CONTENT_TYPE).is_some_and(|kind| is_whole(kind.as_bytes())),
        headers: (!head.status.is_success()).then(|| head.headers.into()),
        body: Body::General(body.map_err(Failure::of_reqwest).boxed_unsync()),
    })
}

/// Some servers compress unasked. The library undoes that only for the replies of a service.
async fn decompressed(headers: HeaderMap, body: plain::Body) -> Body {
    let frames = futures::stream::try_unfold(body, async |mut body| {
        Ok::<_, std::io::Error>(body.next().await?.map(|bytes| (Frame::data(bytes), body)))
    });
    let mut response = http::Response::new(StreamBody::new(frames));
    *response.headers_mut() = headers;
    let mut response = Some(response);
    let service = tower::service_fn(move |_| std::future::ready(response.take().ok_or(())));
    let Ok(response) = Decompression::new(service).call(http::Request::new(())).await else { return Body::default() };
    Body::General(response.into_body().map_err(|error| Failure::midway(&*error)).boxed_unsync())
}

impl Default for Body {
    fn default() -> Self {
        Self::Plain(plain::Body::default())
    }
}

impl Body {
    /// `None` at the end.
    pub async fn next(&mut self) -> Result<Option<Bytes>, Failure> {
        match self {
            Self::Plain(body) => body.next().await.map_err(|error| Failure::midway(&error)),
            Self::General(body) => {
                while let Some(frame) = body.frame().await.transpose()? {
                    if let Ok(bytes) = frame.into_data() {
                        return Ok(Some(bytes));
                    }
                }
                Ok(None)
            }
        }
    }
}
