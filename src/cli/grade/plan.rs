//! What `grade` has still to ask, and what that is likely to cost.

use std::{collections::HashMap, path::Path, sync::Arc};

use pointsman_base::error::{Fault, counted};
use pointsman_config::{Backend, Config, Model, Outcome, Price, Prompt, Route};
use pointsman_context::gate::{Clearance, Gate, Outbound};
use pointsman_wire::Usage;

use super::{Options, grader};
use crate::output::{amount, section};

pub struct Plan<'a> {
    /// Each has one backend, because a fallback's answer would be scored as another's.
    pub models: Vec<Model>,
    /// Each prompt, with the positions of the models that have no score on it yet.
    pub tasks: Vec<(&'a Prompt, Vec<usize>)>,
    grader: Option<Model>,
    grades_all: bool,
    done: usize,
    private: usize,
}

impl<'a> Plan<'a> {
    pub async fn new(
        config: &Config,
        prompts: &'a [Prompt],
        known: &[Outcome],
        options: &Options,
    ) -> Result<Self, Fault> {
        let grader = match &options.grader {
            Some(name) => Some(Model::plain(vec![config.backend_named(name)?.clone()])),
            None => config.routing.judge.as_ref().map(|judge| Model::plain(judge.model.backends.clone())),
        };
        if let Some(prompt) = prompts.iter().find(|prompt| prompt.reference.is_none() && grader.is_none()) {
            let place = format!("{}:{}", options.prompts.display(), prompt.line);
            return Err(Fault(format!(
                "{place}: this prompt has no `reference`. Add one, or name a backend with `--grader`"
            )));
        }
        let models = models(config, options)?;
        let known: HashMap<_, _> = known.iter().map(|outcome| (outcome.id, outcome)).collect();
        let gate = Gate::new(config);
        let mut open = Vec::new();
        for prompt in prompts {
            if gate.inspect(Outbound::Chat(&prompt.request), false, &Clearance::default()).await.is_none() {
                open.push(prompt);
            }
        }
        let lacking = open.iter().map(|prompt| {
            let lacks =
                |at: &usize| known.get(&prompt.id).is_none_or(|it| it.score_of(&models[*at].backend().name).is_none());
            (*prompt, (0..models.len()).filter(lacks).collect::<Vec<_>>())
        });
        let tasks: Vec<_> = lacking.filter(|(_, models)| !models.is_empty()).collect();
        let done = open.len() - tasks.len();
        let private = prompts.len() - open.len();
        Ok(Self { models, tasks, grader, grades_all: options.grader.is_some(), done, private })
    }

    /// `None` if the reference alone decides.
    pub fn grader_for(&self, prompt: &Prompt) -> Option<&Model> {
        self.grader.as_ref().filter(|_| self.grades_all || prompt.reference.is_none())
    }

    pub fn describe(&self, output: &Path) -> String {
        let mut text = format!("{} to grade.", counted(self.tasks.len(), "prompt"));
        if self.done > 0 {
            text += &format!(" {} has {} already.", output.display(), self.done);
        }
        if self.private > 0 {
            text += &format!(" Left out for holding private data: {}.", self.private);
        }
        let mut calls = indexmap::IndexMap::<String, (usize, Option<f64>)>::new();
        let mut count = |name: String, backend: &Backend, prompt: u64, completion: u64| {
            let (count, cost) = calls.entry(name).or_insert((0, Some(0.0)));
            let own = backend.price.as_ref().map(|price| price.of(Usage { prompt, completion, ..Usage::default() }));
            *count += 1;
            *cost = cost.zip(own).map(|(cost, own)| cost + own);
        };
        for (prompt, model) in
            self.tasks.iter().flat_map(|(prompt, models)| models.iter().map(move |at| (prompt, &self.models[*at])))
        {
            let mut request = prompt.request.clone();
            model.apply_to(&mut request);
            let answer = request.output_limit().unwrap_or(u64::MAX).min(Price::USUAL_OUTPUT_TOKENS);
            count(model.backend().name.to_string(), model.backend(), request.estimated_tokens() as u64, answer);
            if let Some(backend) = self.grader_for(prompt).map(Model::backend) {
                let brief =
                    grader::brief(&prompt.request, prompt.reference.as_deref(), "").estimated_tokens() as u64 + answer;
                count(format!("{}, grading", backend.name), backend, brief, grader::VERDICT_TOKENS);
            }
        }
        let rows = calls.iter().map(|(name, (count, cost))| {
            vec![name.clone(), counted(*count, "call"), cost.map_or_else(|| "unpriced".into(), amount)]
        });
        let heading = match calls.values().map(|(_, cost)| *cost).sum::<Option<f64>>() {
            Some(total) => {
                format!("Likely cost: {}, with answers of up to {} tokens", amount(total), Price::USUAL_OUTPUT_TOKENS)
            }
            None => "Likely cost: not known, because a backend has no price".into(),
        };
        text + "\n" + &section(&heading, rows)
    }
}

fn models(config: &Config, options: &Options) -> Result<Vec<Model>, Fault> {
    let routes: Vec<&Route> = match &options.route {
        Some(name) => vec![&config.routes[config.known_route(name)?]],
        None => config.routes.iter().filter(|route| route.choose.is_some()).collect(),
    };
    let named = options.backends.iter().map(|name| config.backend_named(name.trim()));
    let mut backends: Vec<&Arc<Backend>> = named.collect::<Result<_, _>>()?;
    if backends.is_empty() {
        backends.extend(routes.iter().flat_map(|route| &route.choose).flat_map(|choose| &choose.candidates.backends));
    }
    if backends.is_empty() {
        let answers =
            |it: &&Arc<Backend>| !it.dialect.protocols.is_empty() && Some(&*it.name) != options.grader.as_deref();
        backends.extend(config.backends.iter().filter(answers));
    }
    let backends: indexmap::IndexMap<_, _> = backends.into_iter().map(|backend| (&backend.name, backend)).collect();
    if backends.is_empty() {
        return Err(Fault::new("the config has no backend to ask"));
    }
    let of_route = routes.first().filter(|_| routes.len() == 1).and_then(|route| route.model()).cloned();
    let asking = of_route.unwrap_or_else(|| Model::plain(Vec::new()));
    Ok(backends.into_values().map(|backend| Model { backends: vec![backend.clone()], ..asking.clone() }).collect())
}
