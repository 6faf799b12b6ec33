//! `when`.

use globset::{Glob, GlobSet};
use regex::Regex;

use pointsman_sensitive::KindSet;

use super::{Place, Resolver, file, values};
use crate::{Rule, Scope, file::OneOrMany, rule::Keywords};

impl Resolver<'_> {
    pub(super) fn rules(&mut self, place: &Place, when: OneOrMany<file::When>) -> Vec<Rule> {
        match when {
            OneOrMany::One(block) => vec![self.rule(place, block)],
            OneOrMany::Many(blocks) => {
                blocks.into_iter().enumerate().map(|(index, block)| self.rule(&place.item(index), block)).collect()
            }
        }
    }

    fn rule(&mut self, place: &Place, when: file::When) -> Rule {
        let reads_words = when.keywords.is_some() || when.regex.is_some();
        let reads_text = reads_words || when.contains.is_some();
        let flags = when.has_images.or(when.has_tools).is_some() || when.min_tokens.or(when.max_tokens).is_some();
        let reads_headers = !when.headers.is_empty() || !when.header_regex.is_empty();
        let reads_caller = reads_headers || when.key.is_some() || when.team.is_some();
        if !(reads_text || flags || reads_caller || when.model.is_some() || when.api.is_some()) {
            self.error(place.clone(), "this block has no condition, so it would match every request");
        } else if when.scope.is_some() && !reads_text {
            self.error(place.key("scope"), "this applies only with `keywords`, `regex` or `contains`");
        }
        if when.min_tokens.zip(when.max_tokens).is_some_and(|(least, most)| least > most) {
            self.error(place.key("min_tokens"), "this is above `max_tokens`, so the block can never match");
        }
        let keywords = self.entries(place.key("keywords"), when.keywords);
        let patterns = self.entries(place.key("regex"), when.regex).unwrap_or_default();
        let is_accented = keywords.iter().flatten().chain(&patterns).any(|entry| !entry.is_ascii());
        let contains = when.contains.map(|kinds| (KindSet::of(&kinds.into_vec()), when.scope.unwrap_or(Scope::All)));
        if contains.as_ref().is_some_and(|(kinds, _)| kinds.is_empty()) {
            self.error(place.key("contains"), "list at least one entry");
        }
        let models = self.entries(place.key("model"), when.model).map(|globs| {
            globs.iter().map(|glob| Glob::new(glob)).collect::<Result<Vec<_>, _>>().and_then(GlobSet::new)
        });
        let keys = self.entries(place.key("key"), when.key);
        for name in keys.iter().flatten() {
            self.has_key(place.key("key"), name);
        }
        let teams = self.entries(place.key("team"), when.team);
        for name in teams.iter().flatten() {
            self.team_named(place.key("team"), name);
        }
        let header_patterns = when.header_regex.iter().filter_map(|(name, pattern)| {
            let place = place.key("header_regex").key(name);
            Some((self.accept(place.clone(), values::header_name(name))?, self.accept(place, regex(pattern))?))
        });
        let header_patterns = header_patterns.collect();
        let headers = when.headers.into_iter().filter_map(|(name, allowed)| {
            let place = place.key("headers").key(&name);
            Some((self.accept(place.clone(), values::header_name(&name))?, self.entries(place, Some(allowed))?))
        });
        Rule {
            headers: headers.collect(),
            header_patterns,
            apis: when.api.map(OneOrMany::into_vec),
            keys,
            teams,
            keywords: keywords.and_then(|keywords| self.accept(place.key("keywords"), Keywords::new(keywords))),
            patterns: patterns.iter().filter_map(|pattern| self.accept(place.key("regex"), regex(pattern))).collect(),
            scope: contains
                .as_ref()
                .filter(|_| !reads_words)
                .map(|(_, scope)| *scope)
                .or(when.scope)
                .unwrap_or_default(),
            is_accented,
            contains,
            models: models.and_then(|models| self.accept(place.key("model"), models)),
            has_images: when.has_images,
            has_tools: when.has_tools,
            min_tokens: when.min_tokens,
            max_tokens: when.max_tokens,
        }
    }

    fn entries(&mut self, place: Place, entries: Option<OneOrMany<String>>) -> Option<Vec<String>> {
        let entries = entries?.into_vec();
        let blank = entries.is_empty() || entries.iter().any(|entry| entry.trim().is_empty());
        self.accept(place, if blank { Err("list at least one entry, and no empty one") } else { Ok(entries) })
    }
}

fn regex(pattern: &str) -> Result<Regex, String> {
    Regex::new(pattern).map_err(|error| {
        let explanation = error.to_string();
        let cause = explanation.lines().last().unwrap_or_default().trim_start_matches("error: ");
        format!("not a valid regular expression: {cause}")
    })
}
