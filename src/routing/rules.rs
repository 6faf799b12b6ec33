//! The `rule` stage: a route's `when` holds.

use std::{
    borrow::Cow,
    fmt::{Arguments, Write},
    sync::OnceLock,
};

use unicode_normalization::{UnicodeNormalization, is_nfc};

use pointsman_config::{Config, Route, RouteId, Rule, Scope};
use pointsman_context::gate::{Finding, Gate, Watch};
use pointsman_wire::{Message, Request, Role};

use super::{Caller, Decider, Decision, Stage, Target};

/// A request, as rules read it.
pub struct Subject<'a> {
    request: &'a Request,
    caller: &'a Caller,
    gate: &'a Gate,
    /// What the gate has found in the whole of it.
    pub found: Finding,
    all_text: OnceLock<Vec<String>>,
}

/// Which of a rule's conditions on the text are asked. The others are taken to hold.
struct Reading {
    words: bool,
    kinds: bool,
}

impl Decider<'_> {
    pub(super) fn rule(&self, latest: &str) -> Option<Decision> {
        let (route, reason) = self.first_rule(latest, |id, route, _| !route.guard && self.query.allows(id))?;
        Some(Decision::new(Target::Route(route), Stage::Rule, 1.0, reason))
    }

    /// The first route, in file order, with a rule that is `eligible` and holds.
    pub(super) fn first_rule(
        &self,
        latest: &str,
        eligible: impl Fn(RouteId, &Route, &Rule) -> bool,
    ) -> Option<(RouteId, String)> {
        self.router.ruled.iter().find_map(|id| {
            let route = &self.config.routes[*id];
            let mut rules = route.rules.iter().filter(|rule| eligible(*id, route, rule));
            Some((*id, rules.find_map(|rule| self.subject.holds(rule, latest, route.guard))?))
        })
    }
}

impl<'a> Subject<'a> {
    pub fn new(request: &'a Request, caller: &'a Caller, gate: &'a Gate) -> Self {
        Self { request, caller, gate, found: Finding::default(), all_text: OnceLock::new() }
    }

    /// The guards that would catch private data for this caller, wherever in `scopes` it came to stand.
    pub fn watches(&self, config: &Config, scopes: &[Scope]) -> Vec<Watch> {
        let latest = self.request.latest_user_text();
        Watch::all(config, |rule, scope| {
            // A word that must be found too may yet come with a tool's result.
            let reads_words = rule.scope != Scope::All;
            scopes.contains(&scope)
                && self.meets(rule, &latest, true, Reading { words: reads_words, kinds: false }).is_some()
        })
    }

    /// The conditions that held, if all did. They are named in the config's words, never the request's.
    pub fn holds(&self, rule: &Rule, latest: &str, is_guard: bool) -> Option<String> {
        self.meets(rule, latest, is_guard, Reading { words: true, kinds: true })
    }

    fn meets(&self, rule: &Rule, latest: &str, is_guard: bool, reading: Reading) -> Option<String> {
        let request = self.request;
        // A tool loop is judged as it began, so that it stays on its route as it grows. A guard reads on.
        let begun_at = request.latest_user_position().filter(|_| !is_guard && request.continues());
        let messages = &request.messages()[..begun_at.map_or(request.messages().len(), |position| position + 1)];
        let texts = |wanted: fn(Role) -> bool| {
            messages.iter().filter(move |it| wanted(it.role)).map(Message::text).collect::<Vec<_>>()
        };
        let mut held = String::new();
        let mut require = |holds: bool, condition: Arguments| {
            holds.then(|| {
                held.reserve(64);
                held += if held.is_empty() { "matched " } else { " and " };
                let _ = held.write_fmt(condition);
            })
        };
        if let Some(models) = &rule.models {
            require(request.model().is_some_and(|model| models.is_match(&*model)), format_args!("the model name"))?;
        }
        for (name, allowed) in &rule.headers {
            let mut values = self.caller.headers.get_all(name).iter();
            require(
                values.any(|value| allowed.iter().any(|allowed| value == allowed)),
                format_args!("the header {name}"),
            )?;
        }
        for (name, pattern) in &rule.header_patterns {
            let mut values = self.caller.headers.get_all(name).iter();
            require(
                values.any(|value| pattern.is_match(&String::from_utf8_lossy(value.as_bytes()))),
                format_args!("the header {name}"),
            )?;
        }
        if let Some(apis) = &rule.apis {
            require(apis.contains(&request.api()), format_args!("api: {}", request.api().name()))?;
        }
        if let Some(keys) = &rule.keys {
            require(
                self.caller.key_name().is_some_and(|name| keys.iter().any(|key| key == name)),
                format_args!("the client's key"),
            )?;
        }
        if let Some(teams) = &rule.teams {
            require(
                self.caller.team_name().is_some_and(|name| teams.iter().any(|team| team == name)),
                format_args!("the client's team"),
            )?;
        }
        if let Some(wanted) = rule.has_tools {
            require(request.has_tools() == wanted, format_args!("has_tools: {wanted}"))?;
        }
        if let Some(wanted) = rule.has_images {
            require(request.has_images() == wanted, format_args!("has_images: {wanted}"))?;
        }
        let tokens = || messages.iter().map(Message::text_tokens).sum::<usize>();
        if let Some(least) = rule.min_tokens {
            require(tokens() >= least, format_args!("min_tokens: {least}"))?;
        }
        if let Some(most) = rule.max_tokens {
            require(tokens() <= most, format_args!("max_tokens: {most}"))?;
        }
        let texts_in = |scope: Scope| match scope {
            Scope::Latest => vec![Cow::Borrowed(latest)],
            Scope::Conversation => texts(|role| matches!(role, Role::User | Role::Note | Role::Assistant)),
            Scope::System => texts(Role::instructs),
            Scope::All => self.all_text.get_or_init(|| request.all_text()).iter().map(Cow::from).collect(),
        };
        if reading.words && (rule.keywords.is_some() || !rule.patterns.is_empty()) {
            let mut texts = texts_in(rule.scope);
            let decomposed = texts.iter().filter(|text| rule.is_accented && !text.is_ascii() && !is_nfc(text));
            texts.extend(decomposed.map(|text| text.nfc().collect::<String>().into()).collect::<Vec<_>>());
            if let Some(keywords) = &rule.keywords {
                require(true, format_args!("the keyword \"{}\"", texts.iter().find_map(|text| keywords.find(text))?));
            }
            if !rule.patterns.is_empty() {
                let pattern = rule.patterns.iter().find(|pattern| texts.iter().any(|text| pattern.is_match(text)))?;
                require(true, format_args!("the regex {pattern}"));
            }
        }
        if let Some((kinds, scope)) = rule.contains.filter(|_| reading.kinds) {
            let found = match scope {
                Scope::All => self.found.named(kinds)?,
                _ => self.gate.search().kinds_in(kinds, texts_in(scope).iter().map(|text| &**text)).first()?.name(),
            };
            require(true, format_args!("contains: {found}"));
        }
        Some(held)
    }
}
