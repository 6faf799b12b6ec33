//! What a route does.

use std::{sync::Arc, time::Duration};

use serde_json::{Map, Value};

use super::{Place, Resolver, file, knowledge::lookups, look_up, values};
use crate::{Action, Caching, Model, Tool, ToolKind, ToolMode, ToolUse, WorkedExample, worked};

impl Resolver<'_> {
    pub(super) fn action(&mut self, place: &Place, mut route: file::Route) -> Option<Action> {
        self.refuse_idle_keys(place, &route);
        let prompt = route.prompt.as_ref().and_then(|name| self.prompt_named(place.key("prompt"), name));
        let params = self.params(place.key("params"), std::mem::take(&mut route.params));
        let defaults = self.params(place.key("defaults"), std::mem::take(&mut route.defaults));
        for key in defaults.keys().filter(|key| params.contains_key(*key)) {
            self.error(place.key("defaults").key(key), "`params` sets this too, and always wins");
        }
        let tools = route.tools.iter().flat_map(|name| match self.knowledge.get(name) {
            Some(source) => lookups(source).into_iter().map(Some).collect(),
            None => vec![self.tool_named(place.key("tools"), name)],
        });
        let tools: Vec<_> = tools.collect();
        let model = match (&route.backend, route.reply.take()) {
            (Some(name), None) => {
                let fallback = route.fallback.as_deref().map(|names| (place.key("fallback"), names));
                Some(Model {
                    backends: self.chain(place.key("backend"), name, fallback)?,
                    prompt,
                    params,
                    defaults: defaults.into(),
                })
            }
            (None, Some(reply)) if tools.is_empty() && route.knowledge.is_none() => return Some(Action::Reply(reply)),
            (_, Some(_)) => {
                return self
                    .accept(place.key("reply"), Err("a fixed `reply` takes no `backend`, `tools` or `knowledge`"));
            }
            (None, None) => None,
        };
        if let Some(grounding) = route.knowledge.take() {
            if !tools.is_empty() {
                self.error(place.key("knowledge"), "beside other tools, name the knowledge base in `tools`");
            }
            return self
                .grounding(
                    &place.key("knowledge"),
                    grounding,
                    model,
                    route.fallback.is_none_or(|names| !names.is_empty()),
                )
                .map(|grounding| Action::Knowledge(grounding.into()));
        }
        match (model, tools.into_iter().collect::<Option<Vec<_>>>()?) {
            (Some(model), tools) if tools.is_empty() => Some(Action::Forward(model)),
            (Some(model), tools) => Some(Action::Tools(Box::new(self.tool_use(place, route, model, tools)))),
            (None, tools) => self.accept(place.clone(), service(&tools)),
        }
    }

    pub(super) fn caching(&mut self, place: Place, cache: file::Cache, action: &Action) -> Option<Caching> {
        let ttl = self.parsed(place.key("ttl"), cache.ttl, values::duration, Duration::from_secs(3600));
        let why_not = match action {
            Action::Forward(_) => None,
            Action::Knowledge(grounding) if grounding.source.retriever.is_none() => None,
            Action::Reply(_) => Some("has a fixed `reply`"),
            _ => Some("runs tools"),
        };
        if let Some(why_not) = why_not {
            self.diagnostics.warn(place, format!("the cache is not used, because this route {why_not}"));
            return None;
        }
        Some(Caching { ttl, by_meaning: cache.matching == Some(file::CacheMatch::Meaning), is_shared: cache.shared })
    }

    fn refuse_idle_keys(&mut self, place: &Place, route: &file::Route) {
        let of_model = [
            ("prompt", route.prompt.is_some()),
            ("params", !route.params.is_empty()),
            ("defaults", !route.defaults.is_empty()),
            ("fallback", route.fallback.is_some()),
        ];
        let of_answer = [
            ("max_rounds", route.max_rounds.is_some()),
            ("answer_prompt", route.answer_prompt.is_some()),
            ("answer_params", route.answer_params.is_some()),
        ];
        let of_choice = [
            ("tool_mode", route.tool_mode.is_some()),
            ("max_tools", route.max_tools.is_some()),
            ("examples_file", route.examples_file.is_some()),
        ];
        let chooses = route.backend.is_some() && !route.tools.is_empty();
        let needs = [
            (&of_model[..], route.backend.is_some(), "a `backend`"),
            (&of_choice, chooses, "a `backend` and `tools`"),
            (
                &of_answer,
                chooses && route.tool_mode.unwrap_or_default() == ToolMode::Answer,
                "a `backend`, `tools` and `tool_mode: answer`",
            ),
        ];
        for (keys, _, needed) in needs.into_iter().filter(|(_, is_met, _)| !is_met) {
            for (key, _) in keys.iter().filter(|(_, is_set)| *is_set) {
                self.error(place.key(key), format!("this applies only with {needed}"));
            }
        }
    }

    fn tool_use(&mut self, place: &Place, route: file::Route, model: Model, tools: Vec<Arc<Tool>>) -> ToolUse {
        let mode = route.tool_mode.unwrap_or_default();
        for tool in tools.iter().filter(|tool| matches!(tool.kind, ToolKind::Client) && mode != ToolMode::Calls) {
            self.error(
                place.key("tools"),
                format!("`{}` has no `http`, `agent` or `mcp`, so it needs `tool_mode: calls`", tool.name),
            );
        }
        let writer = (route.answer_prompt.is_some() || route.answer_params.is_some()).then(|| {
            let prompt = route.answer_prompt.and_then(|name| self.prompt_named(place.key("answer_prompt"), &name));
            let own = self.params(place.key("answer_params"), route.answer_params.unwrap_or_default());
            let params = model.params.clone().into_iter().chain(own).collect();
            Model { prompt: prompt.or_else(|| model.prompt.clone()), params, ..model.clone() }
        });
        let examples =
            route.examples_file.and_then(|file| self.worked_examples(place.key("examples_file"), &file, &tools));
        let max_rounds = route.max_rounds.unwrap_or(if writer.is_some() { 1 } else { 3 });
        ToolUse {
            model,
            tools,
            mode,
            max_rounds,
            writer,
            max_tools: route.max_tools,
            examples: examples.unwrap_or_default(),
        }
    }

    fn worked_examples(&mut self, place: Place, file: &str, tools: &[Arc<Tool>]) -> Option<Vec<WorkedExample>> {
        let text = self.read(place.clone(), file)?;
        self.accept(place, worked::parse(&self.path(file), &text)).filter(|_| !tools.is_empty())
    }

    pub(super) fn tool_named(&mut self, place: Place, name: &str) -> Option<Arc<Tool>> {
        let found = look_up("tool", name, self.tools.keys()).map(|index| self.tools[index].clone());
        self.accept(place, found)?
    }

    pub(super) fn params(&mut self, place: Place, params: Map<String, Value>) -> Map<String, Value> {
        for key in ["messages", "stream", "stream_options"].into_iter().filter(|key| params.contains_key(*key)) {
            self.error(place.key(key), "this field is the client's, and cannot be set");
        }
        if params.contains_key("model") {
            self.error(place.key("model"), "set the model on the backend");
        }
        params
    }
}

fn service(tools: &[Arc<Tool>]) -> Result<Action, &'static str> {
    match tools {
        [] => Err("a route needs a `backend` or a `reply`, `knowledge`, or one tool to call"),
        [tool] => tool.is_single().map(|()| Action::Service(tool.clone())),
        _ => Err("a route with several tools needs a `backend` to choose among them"),
    }
}

impl Tool {
    /// Whether it can be called with no model to choose it.
    pub(super) fn is_single(&self) -> Result<(), &'static str> {
        match &self.kind {
            ToolKind::Client => Err("the tool has no `http`, `agent` or `mcp` to call"),
            ToolKind::Knowledge(..) => Err("to return passages with no model, write `knowledge: {source: NAME}`"),
            ToolKind::Mcp { only, .. } if only.as_ref().is_none_or(|only| only.len() != 1) => {
                Err("with no model to choose, the MCP server's `only` must name exactly one tool")
            }
            _ => Ok(()),
        }
    }
}
