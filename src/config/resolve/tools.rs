//! `tools`.

use std::time::Duration;

use http::Method;
use serde_json::Value;

use super::{Place, Resolver, file, values};
use crate::{Binding, HttpTool, McpServer, Model, Tool, ToolKind, places};

impl Resolver<'_> {
    pub(super) fn tool(&mut self, name: &str, tool: file::Tool) -> Option<Tool> {
        let place = Place::top("tools").key(name);
        self.accept(place.clone(), values::name(name));
        let is_mcp = tool.mcp.is_some();
        let is_agent = tool.agent.is_some();
        let misplaced = [
            ("only", tool.only.is_some() && !is_mcp, "this applies only with `mcp`"),
            ("parameters", tool.parameters.is_some() && is_mcp, "an MCP server supplies its own schemas"),
            (
                "parameters",
                tool.parameters.is_some() && is_agent,
                "an agent gets the conversation, and takes no arguments",
            ),
            ("bind", !tool.bind.is_empty() && is_agent, "an agent gets the conversation, and takes no arguments"),
            ("timeout", tool.timeout.is_some() && is_agent, "an agent's time limit is its backend's"),
        ];
        for (key, _, why) in misplaced.into_iter().filter(|(_, applies, _)| *applies) {
            self.error(place.key(key), why);
        }
        if let Some(schema) = &tool.parameters {
            let checked = jsonschema::validator_for(&Value::Object(schema.clone()))
                .map_err(|error| format!("not a valid JSON Schema: {error}"));
            self.accept(place.key("parameters"), checked);
            if schema.get("type").is_none_or(|kind| kind != "object") {
                self.error(
                    place.key("parameters"),
                    "this is a JSON Schema, and must have `type: object` with the arguments under `properties`",
                );
            }
        }
        let bindings = tool.bind.iter().filter_map(|(argument, source)| {
            Some((argument.clone(), self.accept(place.key("bind").key(argument), binding(source))?))
        });
        let bindings = bindings.collect();
        let timeout = self.parsed(place.key("timeout"), tool.timeout, values::duration, Duration::from_secs(30));
        let max_result = self.parsed(place.key("max_result"), tool.max_result, values::size, 256 << 10);
        let kind = match (tool.http, tool.agent, tool.mcp) {
            (None, None, None) => ToolKind::Client,
            (Some(http), None, None) => {
                let properties = tool.parameters.as_ref().and_then(|schema| schema.get("properties"));
                let is_argument = |name: &str| {
                    tool.bind.contains_key(name)
                        || name == "message"
                        || properties.is_some_and(|all| all.get(name).is_some())
                };
                ToolKind::Http(self.http_tool(&place.key("http"), http, is_argument)?)
            }
            (None, Some(agent), None) => {
                let place = place.key("agent");
                let prompt = agent.prompt.and_then(|name| self.prompt_named(place.key("prompt"), &name));
                let params = self.params(place.key("params"), agent.params);
                let backends = self.chain(place.key("backend"), &agent.backend, None)?;
                ToolKind::Agent(Model { prompt, params, ..Model::plain(backends) })
            }
            (None, None, Some(mcp)) => {
                ToolKind::Mcp { server: self.mcp_server(&place.key("mcp"), mcp)?, only: tool.only }
            }
            _ => return self.accept(place, Err("set only one of `http`, `agent` and `mcp`")),
        };
        let description = tool.description.unwrap_or_default().trim().into();
        Some(Tool { name: name.into(), description, parameters: tool.parameters, kind, bindings, timeout, max_result })
    }

    fn http_tool(&mut self, place: &Place, http: file::Http, is_argument: impl Fn(&str) -> bool) -> Option<HttpTool> {
        let headers = self.headers(&place.key("headers"), &http.headers);
        let methods = [Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE];
        let named = http.method.as_deref().unwrap_or("POST");
        let method = methods.into_iter().find(|method| method.as_str().eq_ignore_ascii_case(named));
        let method = self.accept(place.key("method"), method.ok_or("expected GET, POST, PUT, PATCH or DELETE"));
        let url = self.accept(place.key("url"), values::http_url(&http.url))?;
        let segments: Vec<String> =
            url.path().split('/').map(|segment| segment.replace("%7B", "{").replace("%7D", "}")).collect();
        if [url.host_str(), url.query()].iter().flatten().any(|part| part.contains('{')) {
            self.error(
                place.key("url"),
                "`{name}` places belong in the path. With GET, the other arguments become the query by themselves",
            );
        }
        for name in segments.iter().flat_map(|segment| places(segment)).filter(|name| !is_argument(name)) {
            self.error(place.key("url"), format!("`{{{name}}}` is neither one of the `parameters` nor bound"));
        }
        let secrets = values::secrets(http.headers.into_values(), [&url]);
        Some(HttpTool { url, segments, method: method?, headers, secrets })
    }

    fn mcp_server(&mut self, place: &Place, mcp: file::Mcp) -> Option<McpServer> {
        match mcp.url {
            None if !mcp.command.is_empty() && mcp.headers.is_empty() => Some(McpServer::Child {
                command: mcp.command,
                environment: mcp.env.into_iter().collect(),
                folder: self.path("."),
            }),
            Some(url) if mcp.command.is_empty() && mcp.env.is_empty() => {
                let headers = self.headers(&place.key("headers"), &mcp.headers);
                Some(McpServer::Remote { url: self.accept(place.key("url"), values::http_url(&url))?, headers })
            }
            _ => self.accept(place.clone(), Err("set either `command` with its `env`, or `url` with its `headers`")),
        }
    }
}

fn binding(source: &str) -> Result<Binding, &'static str> {
    match source.splitn(3, '.').collect::<Vec<_>>()[..] {
        ["request", "headers", name] => values::header_name(name).map(Binding::Header),
        ["request", "user"] => Ok(Binding::User),
        ["request", "metadata", name] => Ok(Binding::Metadata(name.into())),
        ["key", "name"] => Ok(Binding::KeyName),
        ["key", "user"] => Ok(Binding::KeyUser),
        _ => Err("expected request.headers.NAME, request.user, request.metadata.NAME, key.name or key.user"),
    }
}
