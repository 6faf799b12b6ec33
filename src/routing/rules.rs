//! The `rule` stage: a route's `when` holds.

use std::{
    borrow::Cow,
    fmt::{Arguments, Write},
};

use super::{Decider, Decision, Stage, Target};
use crate::{
    config::{Route, RouteId, Rule, Scope},
    openai::{Message, Role},
};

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
            Some((*id, rules.find_map(|rule| self.holds(rule, latest))?))
        })
    }

    /// The conditions that held, if all did. They are named in the config's words, never the request's.
    fn holds(&self, rule: &Rule, latest: &str) -> Option<String> {
        let request = self.query.request;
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
            let mut values = self.query.caller.headers.get_all(name).iter();
            require(
                values.any(|value| allowed.iter().any(|allowed| value == allowed)),
                format_args!("the header {name}"),
            )?;
        }
        if let Some(keys) = &rule.keys {
            require(
                self.query.caller.key_name().is_some_and(|name| keys.iter().any(|key| key == name)),
                format_args!("the client's key"),
            )?;
        }
        if let Some(wanted) = rule.has_tools {
            require(request.has_tools() == wanted, format_args!("has_tools: {wanted}"))?;
        }
        if let Some(wanted) = rule.has_images {
            require(
                request.messages().iter().any(Message::has_images) == wanted,
                format_args!("has_images: {wanted}"),
            )?;
        }
        if let Some(least) = rule.min_tokens {
            require(self.prompt_tokens() >= least, format_args!("min_tokens: {least}"))?;
        }
        if let Some(most) = rule.max_tokens {
            require(self.prompt_tokens() <= most, format_args!("max_tokens: {most}"))?;
        }
        if !rule.reads_text() {
            return Some(held);
        }
        let texts: &[Cow<str>] = match rule.scope {
            Scope::Latest => &[Cow::Borrowed(latest)],
            Scope::Conversation => &self.texts(|role| matches!(role, Role::User | Role::Assistant)),
            Scope::System => &self.texts(Role::instructs),
        };
        if let Some(keywords) = &rule.keywords {
            require(true, format_args!("the keyword \"{}\"", texts.iter().find_map(|text| keywords.find(text))?));
        }
        if !rule.patterns.is_empty() {
            let pattern = rule.patterns.iter().find(|pattern| texts.iter().any(|text| pattern.is_match(text)))?;
            require(true, format_args!("the regex {pattern}"));
        }
        Some(held)
    }

    fn texts(&self, wanted: fn(Role) -> bool) -> Vec<Cow<'_, str>> {
        self.query.request.messages().iter().filter(|message| wanted(message.role)).map(Message::text).collect()
    }

    fn prompt_tokens(&self) -> usize {
        *self.prompt_tokens.get_or_init(|| self.query.request.estimated_tokens())
    }
}
