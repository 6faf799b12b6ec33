//! `/admin`.

use std::sync::Arc;

use http::{HeaderValue, Method, header};
use serde_json::json;

use pointsman_base::error::ApiError;
use pointsman_config::user_name;
use pointsman_context::telemetry::Entry;
use pointsman_engine::pipeline::{Engine, Operation};

use super::{
    Handler, HttpRequest, Response,
    changes::compare,
    endpoint::{self, Admin, Found, QueryString},
    examples, incoming, keys,
    pipeline::Sender,
    respond,
    roles::Role,
    spend::spend,
};

impl Handler {
    pub(super) async fn administer(
        &self,
        engine: &Arc<Engine>,
        admin: Admin,
        found: Found,
        request: HttpRequest,
    ) -> Result<Response, ApiError> {
        let server = &*self.server;
        let gateway = &engine.gateway;
        let config = gateway.snapshot().config.clone();
        let (head, body) = request.into_parts();
        let visitor = server.visitor(gateway, &head).await.inspect_err(|error| server.count_refusal(error))?;
        visitor.may(admin, &head.method).inspect_err(|error| server.count_refusal(error))?;
        if admin != Admin::Unknown {
            found.check_method(&head.method)?;
        }
        let uri = head.uri.clone();
        let parameters = || url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
        let query: QueryString = parameters().collect();
        let mut response = match admin {
            Admin::Session => {
                let teams = (visitor.role == Role::Admin).then(|| Vec::from_iter(config.server.teams.keys()));
                let ledger = config.ledger.is_on;
                respond::json(&json!({"role": visitor.role, "user": visitor.user, "teams": teams, "ledger": ledger}))
            }
            Admin::Status => respond::json(&gateway.status()),
            Admin::Routes => respond::json(&gateway.atlas().await),
            Admin::Spend => spend(&engine.ledger, &visitor, &query).await?,
            Admin::Traffic => Box::pin(server.traffic(engine, &query)).await?,
            Admin::Review => Box::pin(server.review(engine)).await?,
            Admin::Comparisons => Box::pin(compare(&engine.ledger, &query)).await?,
            Admin::Replay => {
                let body = incoming::read(&head.headers, body, &config.server, &server.buffered).await?;
                Box::pin(server.replay(engine, &body, &query)).await?
            }
            Admin::Decisions => {
                let mut entries = server.metrics.recent.all(config.server.log_text);
                for (name, value) in parameters() {
                    entries = filtered(entries, &name, &value)?;
                }
                respond::json(&json!({"decisions": entries}))
            }
            Admin::Route | Admin::Chat => {
                let api = endpoint::api_in_query(&uri)?;
                let operation = if admin == Admin::Chat { Operation::Answer(api) } else { Operation::Explain(api) };
                self.serve(engine, operation, HttpRequest::from_parts(head, body), Sender::Admin).await?
            }
            Admin::Examples if head.method == Method::GET => examples::list(gateway, &config, &query).await?,
            Admin::Examples => {
                let body = incoming::read(&head.headers, body, &config.server, &server.buffered).await?;
                Box::pin(server.add_example(engine, &visitor, &config, &body)).await?
            }
            Admin::Example => examples::delete(engine, &visitor, uri.path()).await?,
            Admin::Keys if head.method == Method::GET => keys::list(engine, &visitor, &query).await?,
            Admin::Keys | Admin::Key | Admin::Rotation => server.edit_key(engine, &visitor, admin, &head, body).await?,
            Admin::Audit => keys::audit(engine, &query).await?,
            Admin::Unknown => return Err(endpoint::not_found(self.port)),
        };
        response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
        response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        Ok(response)
    }
}

fn filtered(mut entries: Vec<Entry>, name: &str, value: &str) -> Result<Vec<Entry>, ApiError> {
    let number = || value.parse::<u16>().map_err(|_| ApiError::invalid("query", "`status` must be a number."));
    match name {
        "id" | "request_id" => entries.retain(|entry| entry.id == value),
        "key" => entries.retain(|entry| entry.key.as_deref() == Some(value)),
        "team" => entries.retain(|entry| entry.team.as_deref() == Some(value)),
        "user" => entries.retain(|entry| entry.user == user_name(value)),
        "model" => entries.retain(|entry| entry.model.as_deref() == Some(value)),
        "route" => entries.retain(|entry| &*entry.route == value),
        "stage" => entries.retain(|entry| entry.stage == value),
        "backend" => entries.retain(|entry| entry.backend.as_deref() == Some(value)),
        "status" => number().map(|status| entries.retain(|entry| entry.status == status))?,
        _ => {
            return Err(ApiError::invalid(
                "query",
                "Decisions can be filtered by id, key, team, user, model, route, stage, backend and status.",
            ));
        }
    }
    Ok(entries)
}
