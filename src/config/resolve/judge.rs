//! `routing.judge`.

use std::time::Duration;

use super::{Place, Resolver, file, values};
use crate::{Judge, Model};

impl Resolver<'_> {
    pub(super) fn judge(&mut self, judge: file::Judge) -> Option<Judge> {
        let place = Place::top("routing").key("judge");
        let always = judge.when == Some(file::JudgeWhen::Always);
        if always && judge.unsure_below.is_some() {
            self.error(place.key("unsure_below"), "this applies only with `when: unsure`");
        }
        let prompt = judge.prompt.and_then(|name| self.prompt_named(place.key("prompt"), &name));
        let params = self.params(place.key("params"), judge.params);
        let timeout = self.parsed(place.key("timeout"), judge.timeout, values::duration, Duration::from_secs(5));
        let backends = self.chain(place.key("backend"), &judge.backend, None)?;
        self.needs_own_key(place.key("backend"), &backends[0], "a judge");
        Some(Judge {
            unsure_below: if always { f32::INFINITY } else { judge.unsure_below.unwrap_or(0.8) },
            examples: judge.examples.unwrap_or(3),
            history: judge.history.unwrap_or(4),
            clarify_below: judge.clarify_below.unwrap_or(0.0),
            min_confidence: judge.min_confidence.unwrap_or(0.5),
            plan: judge.plan,
            learn: judge.learn,
            timeout,
            model: Model { prompt, params, ..Model::plain(backends) },
        })
    }
}
