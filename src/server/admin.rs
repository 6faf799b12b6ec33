//! `/admin`.

use std::sync::Arc;

use http::Method;

use super::{Peer, Request, Response, access, chat::Asker, endpoint, respond};
use crate::{error::ApiError, gateway::Gateway};

impl Peer {
    pub(super) async fn administer(&self, gateway: &Arc<Gateway>, request: Request) -> Result<Response, ApiError> {
        let (head, body) = request.into_parts();
        access::admin(&gateway.snapshot().config.server, &head, self.server.is_all_local)
            .inspect_err(|error| self.server.count_refusal(error))?;
        let path = head.uri.path().trim_end_matches('/').trim_start_matches("/admin/").to_string();
        match (head.method.clone(), path.as_str()) {
            (Method::GET, "status") => Ok(respond::json(&gateway.status())),
            (Method::POST, "route") => self.explain(gateway, Request::from_parts(head, body), Asker::Admin).await,
            (Method::POST, "chat") => Ok(self.complete(gateway, Request::from_parts(head, body), Asker::Admin).await),
            (_, "status") => Err(endpoint::wrong_method("GET")),
            (_, "route" | "chat") => Err(endpoint::wrong_method("POST")),
            _ => Err(endpoint::not_found(self.port)),
        }
    }
}
