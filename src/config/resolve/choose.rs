//! A route's `choose`.

use std::sync::Arc;

use super::{Place, Resolver, file};
use crate::{Action, Backend, Candidates, Choose, Outcome, parse_outcomes};

impl Resolver<'_> {
    /// The route's action with its dearest candidate, and its `choose`.
    pub(super) fn choosing(
        &mut self,
        place: &Place,
        mut route: file::Route,
        written: file::Choose,
    ) -> Option<(Action, Choose)> {
        let own = place.key("choose");
        if route.backend.is_some() || route.reply.is_some() {
            return self.accept(own, Err("this takes the place of `backend` and of `reply`"));
        }
        let candidates = self.candidates(own.key("backends"), &written.backends)?;
        let outcomes = written.outcomes.and_then(|file| self.outcomes(own.key("outcomes"), &file, &candidates));
        if outcomes.is_none() && candidates.costs.first() == candidates.costs.last() {
            let message = "these cost the same, so with no `outcomes` the last is always chosen";
            self.diagnostics.warn(own.key("backends"), message);
        }
        let fallback = route.fallback.clone();
        let chains =
            (0..candidates.backends.len()).map(|at| self.chain_of(place, &candidates, at, fallback.as_deref()));
        let chains: Vec<_> = chains.collect::<Option<_>>()?;
        route.backend = candidates.backends.last().map(|backend| backend.name.to_string());
        let action = self.action(place, route)?;
        let actions = chains.iter().map(|chain| action.with_backends(chain)).collect();
        let quality = written.quality.unwrap_or(Choose::DEFAULT_QUALITY);
        Some((action, Choose { candidates, actions, outcomes: outcomes.unwrap_or_default(), quality }))
    }

    fn candidates(&mut self, place: Place, names: &[String]) -> Option<Candidates> {
        if names.len() < 2 || (1..names.len()).any(|at| names[..at].contains(&names[at])) {
            return self.accept(place, Err("list at least two backends, each once"));
        }
        let listed: Vec<_> = names.iter().map(|name| self.backend_named(place.clone(), name)).collect();
        let candidates = Candidates::new(listed.into_iter().collect::<Option<_>>()?);
        if !candidates.are_priced() {
            self.diagnostics.warn(place, "not all of these have a `price`, so the first is taken to be the cheapest");
        }
        Some(candidates)
    }

    /// Unless the route names its own fallbacks, the other candidates follow: the dearer ones, and then the cheaper.
    fn chain_of(
        &mut self,
        place: &Place,
        all: &Candidates,
        at: usize,
        fallback: Option<&[String]>,
    ) -> Option<Vec<Arc<Backend>>> {
        let replaced = fallback.map(|names| (place.key("fallback"), names));
        let mut chain = self.chain(place.key("choose").key("backends"), &all.backends[at].name, replaced)?;
        for other in all.backends[at..].iter().chain(all.backends[..at].iter().rev()).filter(|_| fallback.is_none()) {
            if chain.iter().all(|listed| listed.name != other.name) {
                chain.push(other.clone());
            }
        }
        Some(chain)
    }

    fn outcomes(&mut self, place: Place, file: &str, candidates: &Candidates) -> Option<Vec<Outcome>> {
        let text = self.read(place.clone(), file)?;
        let names = self.backends.keys().map(|name| name.as_str().into());
        let parsed = parse_outcomes(&self.path(file), &text, &names.collect::<Vec<_>>());
        let outcomes = self.accept(place.clone(), parsed)?;
        let complete = outcomes.iter().filter(|outcome| candidates.scores_in(outcome).is_some()).count();
        let unscored =
            candidates.backends.iter().find(|it| outcomes.iter().all(|row| row.score_of(&it.name).is_none()));
        let doubt = match unscored {
            Some(backend) => Some(format!("no row has a score for `{}`. `pointsman grade` adds them", backend.name)),
            None if complete < Choose::MIN_OUTCOMES => Some(format!(
                "fewer than {} prompts have a score for every backend, so they only adjust the built-in estimate",
                Choose::MIN_OUTCOMES
            )),
            None => (complete > Choose::MAX_OUTCOMES)
                .then(|| format!("only the last {} prompts are used", Choose::MAX_OUTCOMES)),
        };
        if let Some(doubt) = doubt {
            self.diagnostics.warn(place.clone(), doubt);
        }
        Some(outcomes)
    }
}
