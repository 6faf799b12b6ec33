//! The library's HTTP client, taught how real servers say that they have forgotten a session.
//!
//! The protocol asks for a 404. Many answer 400, with an error that names no request, and for which the library would
//! wait for ever. Either way the call was not run, so it can be sent again in a new session.

use std::{collections::HashMap, sync::Arc};

use http::{HeaderName, HeaderValue};
use rmcp::{
    model::{ClientJsonRpcMessage, JsonRpcMessage},
    transport::{
        common::client_side_sse::BoxedSseResponse,
        streamable_http_client::{
            StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse, StreamableHttpResponseLimits,
        },
    },
};

type Headers = HashMap<HeaderName, HeaderValue>;
type Outcome<T> = Result<T, StreamableHttpError<reqwest::Error>>;

#[derive(Clone)]
pub struct Http(pub reqwest::Client);

impl StreamableHttpClient for Http {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
    ) -> Outcome<StreamableHttpPostResponse> {
        self.post_message_with_response_limits(uri, message, session, token, headers, Default::default()).await
    }

    async fn post_message_with_response_limits(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
        limits: StreamableHttpResponseLimits,
    ) -> Outcome<StreamableHttpPostResponse> {
        let id = if let JsonRpcMessage::Request(request) = &message { Some(request.id.clone()) } else { None };
        let has_session = session.is_some();
        match self.0.post_message_with_response_limits(uri, message, session, token, headers, limits).await {
            Ok(StreamableHttpPostResponse::Json(JsonRpcMessage::Error(mut error), session)) if error.id.is_none() => {
                error.id = id;
                let answer = StreamableHttpPostResponse::Json(JsonRpcMessage::Error(error), session);
                if has_session { Err(StreamableHttpError::SessionExpired) } else { Ok(answer) }
            }
            Err(StreamableHttpError::UnexpectedServerResponse(said)) if has_session && said.starts_with("HTTP 400") => {
                Err(StreamableHttpError::SessionExpired)
            }
            other => other,
        }
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: Headers,
    ) -> Outcome<()> {
        self.0.delete_session(uri, session, token, headers).await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> Outcome<BoxedSseResponse> {
        self.0.get_stream(uri, session, last_event, token, headers).await
    }

    async fn get_stream_with_max_sse_event_size(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
        most: usize,
    ) -> Outcome<BoxedSseResponse> {
        self.0.get_stream_with_max_sse_event_size(uri, session, last_event, token, headers, most).await
    }
}
