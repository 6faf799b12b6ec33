//! Sends a backend its request. Plain HTTP with no proxy, which is how a fleet of local models is reached, goes
//! straight through hyper: a bare proxy takes about two thirds as long that way as through reqwest.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, PoisonError, RwLock},
};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Uri, header};
use http_body_util::{BodyExt, Full, combinators::BoxBody};
use hyper_util::{
    client::{
        legacy::{Client, connect::HttpConnector},
        proxy::matcher::Matcher,
    },
    rt::{TokioExecutor, TokioTimer},
};
use tower_http::decompression::Decompression;
use tower_service::Service;
use url::Url;

use super::{
    Clients,
    clients::{PLAIN_IDLE_TIME, USER_AGENT, is_loopback},
    flavor,
};
use crate::{
    config::{Backend, Replica},
    error::root_cause,
};

pub type Response = http::Response<BoxBody<Bytes, Failure>>;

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
}

/// One endpoint of one replica, with all that is the same for each call to it.
pub enum Line {
    Direct { client: Box<Client<HttpConnector, Full<Bytes>>>, uri: Uri, host: HeaderValue },
    General { client: reqwest::Client, url: Url },
}

type LineKey = (u64, &'static str, std::time::Duration);

#[derive(Default)]
pub struct Lines(RwLock<HashMap<LineKey, Arc<Line>>>);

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
        let line = match Line::direct(backend, &url) {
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
    fn direct(backend: &Backend, url: &Url) -> Option<Self> {
        let uri: Uri = url.as_str().parse().ok().filter(|_| url.scheme() == "http")?;
        if !is_loopback(url) && Matcher::from_system().intercept(&uri).is_some() {
            return None;
        }
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        connector.set_connect_timeout(Some(backend.timeouts.connect));
        connector.set_keepalive(Some(std::time::Duration::from_secs(15)));
        let client = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(PLAIN_IDLE_TIME)
            .build(connector);
        Some(Self::Direct { client: client.into(), host: uri.authority()?.as_str().parse().ok()?, uri })
    }

    pub async fn post(&self, mut headers: HeaderMap, body: Bytes) -> Result<Response, Failure> {
        match self {
            Self::Direct { client, uri, host } => {
                headers.entry(header::HOST).or_insert_with(|| host.clone());
                headers.entry(header::USER_AGENT).or_insert(HeaderValue::from_static(USER_AGENT));
                let mut request = http::Request::new(Full::new(body));
                (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) =
                    (Method::POST, uri.clone(), headers);
                // This client is always ready.
                let response = Decompression::new(&**client).call(request).await;
                let response =
                    response.map_err(|error| Failure { is_connect: error.is_connect(), cause: root_cause(&error) })?;
                Ok(response.map(|body| {
                    body.map_err(|error| Failure { is_connect: false, cause: root_cause(&*error) }).boxed()
                }))
            }
            Self::General { client, url } => {
                let mut request = reqwest::Request::new(Method::POST, url.clone());
                (*request.headers_mut(), *request.body_mut()) = (headers, Some(body.into()));
                let response =
                    http::Response::from(Box::pin(client.execute(request)).await.map_err(Failure::of_reqwest)?);
                Ok(response.map(|body: reqwest::Body| body.map_err(Failure::of_reqwest).boxed()))
            }
        }
    }
}

/// `None` at the end of the body.
pub async fn next_bytes(response: &mut Response) -> Result<Option<Bytes>, Failure> {
    while let Some(frame) = response.body_mut().frame().await.transpose()? {
        if let Ok(bytes) = frame.into_data() {
            return Ok(Some(bytes));
        }
    }
    Ok(None)
}
