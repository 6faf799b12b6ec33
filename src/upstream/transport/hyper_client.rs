//! hyper's pooled client, which `make bench-client` sets against the gateway's own. No package has this code.
//!
//! It does the least that a call needs, with no proxy, decompression or care for stale connections. So the comparison
//! errs in its favour.

use std::{convert::Infallible, sync::LazyLock, vec};

use bytes::Bytes;
use futures::stream;
use http::header;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use hyper_rustls::HttpsConnector;
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::TokioExecutor,
};

use super::{MAX_COPIED, Post, Progress, ReplyBody, Response, Transport, TransportError, connect::TLS};

type Pieces = StreamBody<stream::Iter<vec::IntoIter<Result<Frame<Bytes>, Infallible>>>>;
type Client = legacy::Client<HttpsConnector<HttpConnector>, Pieces>;

/// Set if `POINTSMAN_CLIENT` is `hyper`.
pub static CHOSEN: LazyLock<Option<Client>> = LazyLock::new(|| {
    std::env::var("POINTSMAN_CLIENT").ok().filter(|name| name == "hyper")?;
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let connector = HttpsConnector::from((tcp, TLS.clone().ok()?));
    tracing::info!("backends are called with hyper's client");
    Some(legacy::Client::builder(TokioExecutor::new()).build(connector))
});

pub async fn post(
    client: &Client,
    transport: &Transport,
    post: Post<'_>,
    progress: &mut Progress,
) -> Result<Response, TransportError> {
    let uri = transport.url_of(post.call);
    let length: usize = post.call.body.iter().map(Bytes::len).sum();
    let mut request = http::Request::post(uri).header(header::CONTENT_LENGTH, length);
    for (name, value) in transport.fields(&post) {
        request = request.header(name, value);
    }
    let pieces = if length <= MAX_COPIED { vec![post.call.body.concat().into()] } else { post.call.body.to_vec() };
    let frames: Vec<_> = pieces.into_iter().map(|piece| Ok(Frame::data(piece))).collect();
    let request =
        request.body(StreamBody::new(stream::iter(frames))).map_err(|error| TransportError::midway(&error))?;
    progress.is_sent = true;
    let (head, body) = client.request(request).await.map_err(|error| TransportError::midway(&error))?.into_parts();
    let content_type = head.headers.get(header::CONTENT_TYPE);
    Ok(Response {
        status: head.status,
        is_whole: content_type.is_some_and(|value| value.as_bytes().starts_with(b"application/json")),
        other_type: None,
        request_id: None,
        headers: (!head.status.is_success()).then(|| head.headers.into()),
        body: ReplyBody::Boxed(body.map_err(|error| TransportError::midway(&error)).boxed_unsync()),
    })
}
