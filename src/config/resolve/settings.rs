//! `store`, `encoder`, `routing` and `tests`.

use std::sync::Arc;
use std::time::Duration;

use super::{Place, Resolver, file, values};
use crate::{
    ApiKey, Encoder, EncoderSource, Model, Routing, SIGNED_IN, ServerSettings, Store, Test, requests,
    resolved::DEFAULT_ENCODER,
};

/// What coding agents wrap around the user's words.
const DEFAULT_IGNORED_TAGS: [&str; 18] = [
    "system-reminder",
    "environment_details",
    "environment_context",
    "additional_data",
    "user_info",
    "ide_opened_file",
    "ide_selection",
    "user_instructions",
    "turn_aborted",
    "command-name",
    "command-message",
    "command-args",
    "local-command-stdout",
    "local-command-stderr",
    "local-command-caveat",
    "bash-input",
    "bash-stdout",
    "bash-stderr",
];

impl Resolver<'_> {
    pub(super) fn store(&mut self, store: file::Store) -> Store {
        let place = Place::top("store");
        let configured = match store.uri.as_deref().unwrap_or(".pointsman") {
            uri if uri.contains("://") => uri.into(),
            folder => self.path(folder).to_string_lossy().into_owned(),
        };
        let uri = self.location.store.clone().unwrap_or(configured);
        if uri.contains("://") && !uri.starts_with("s3://") {
            self.error(place.key("uri"), "the store must be a folder or s3://bucket/prefix");
        }
        let week = Duration::from_secs(7 * 24 * 3600);
        Store {
            uri,
            is_default: store.uri.is_none() && self.location.store.is_none(),
            keep_unused: self.parsed(place.key("keep_unused"), store.keep_unused, values::duration, week),
            keep_responses: self.parsed(place.key("keep_responses"), store.keep_responses, values::duration, week / 7),
            responses_size: self.parsed(place.key("responses_size"), store.responses_size, values::size, 1 << 30),
        }
    }

    pub(super) fn encoder(&mut self, encoder: file::Encoder) -> Encoder {
        let place = Place::top("encoder");
        if encoder.backend.is_some() && encoder.pooling.is_some() {
            self.error(place.key("pooling"), "a backend does its own pooling");
        }
        if encoder.backend.is_none() && encoder.batch_size.is_some() {
            self.error(place.key("batch_size"), "this applies only with `backend`");
        }
        let source = match (encoder.model, encoder.path, encoder.backend) {
            (None, None, None) => None,
            (Some(model), None, None) => self.accept(place.key("model"), hub_model(model)),
            (None, Some(path), None) => Some(EncoderSource::Folder(self.path(&path))),
            (None, None, Some(name)) => self.backend_named(place.key("backend"), &name).map(|backend| {
                if backend.model().is_none() {
                    self.error(place.key("backend"), format!("the backend `{name}` must name its embedding `model`"));
                }
                self.needs_own_key(place.key("backend"), &backend, "an encoder");
                EncoderSource::Remote { backend, batch_size: encoder.batch_size.unwrap_or(32) }
            }),
            _ => self.accept(place, Err("set only one of `model`, `path` and `backend`")),
        };
        let source = source.unwrap_or_else(|| EncoderSource::Hub(DEFAULT_ENCODER.into()));
        Encoder {
            source,
            pooling: encoder.pooling,
            query_prefix: encoder.query_prefix,
            passage_prefix: encoder.passage_prefix,
        }
    }

    pub(super) fn routing(&mut self, routing: file::Routing) -> Routing {
        let place = Place::top("routing");
        if routing.default.is_none() && self.route_names.len() > 1 {
            self.error(
                place.key("default"),
                "required with more than one route. Name the route for requests that match no other",
            );
        }
        let default = routing.default.and_then(|name| self.route_named(place.key("default"), &name));
        let tags = routing.ignore_tags.unwrap_or_else(|| DEFAULT_IGNORED_TAGS.map(String::from).into());
        let bare = |tag: &String| tag.trim_matches(['<', '>', ' ']).to_string();
        Routing {
            default: default.unwrap_or(0),
            allow_pinning: routing.allow_pinning.unwrap_or(true),
            refuses_other_models: routing.other_models == Some(file::OtherModels::Refuse),
            multi_intent: routing.multi_intent,
            failover: routing.failover,
            judge: routing.judge.and_then(|judge| self.judge(judge)),
            teacher: routing.teacher.and_then(|name| self.teacher(place.key("teacher"), &name)),
            ignore_tags: tags.iter().map(bare).filter(|tag| !tag.is_empty()).collect(),
            cache_size: self.parsed(place.key("cache_size"), routing.cache_size, values::size, 32 << 20),
        }
    }

    fn teacher(&mut self, place: Place, name: &str) -> Option<Model> {
        let backends = self.chain(place.clone(), name, Some((place.clone(), &[])))?;
        self.needs_own_key(place, &backends[0], "a teacher");
        Some(Model::plain(backends))
    }

    pub(super) fn tests(&mut self, tests: Vec<file::Test>, server: &ServerSettings) -> Vec<Test> {
        let cases = tests.into_iter().enumerate().filter_map(|(index, test)| {
            let place = Place::top("tests").item(index);
            let route = test.route.and_then(|name| self.route_named(place.key("route"), &name));
            let key = match (test.key, test.team) {
                (Some(_), Some(_)) => self.accept(place.clone(), Err("set either `key` or `team`")),
                (Some(name), None) if !self.has_key(place.key("key"), &name) => return None,
                (Some(name), None) => server.api_keys.named(&name).cloned(),
                (None, Some(name)) => {
                    let team = server.teams[self.team_named(place.key("team"), &name)?].clone();
                    Some(Arc::new(ApiKey::plain(SIGNED_IN.into(), Some(team))))
                }
                (None, None) => None,
            };
            let headers = self.headers(&place.key("headers"), &test.headers);
            let mut request = self.accept(place, requests::request_from(test.text, test.messages))?;
            if let Some(model) = &test.model {
                request.set_model(model);
            }
            Some(Test { request, key, headers, route: route? })
        });
        cases.collect()
    }
}

/// A bare name is one of sentence-transformers' own, as it is in that library.
fn hub_model(name: String) -> Result<EncoderSource, &'static str> {
    let valid = |part: &str| {
        part.starts_with(char::is_alphanumeric) && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    match name.split_once('/') {
        Some((owner, model)) if valid(owner) && valid(model) => Ok(EncoderSource::Hub(name)),
        None if valid(&name) => Ok(EncoderSource::Hub(format!("sentence-transformers/{name}"))),
        _ => Err("expected a Hugging Face name such as owner/model. For a folder, use `path`"),
    }
}
