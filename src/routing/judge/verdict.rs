//! The judge's reply, checked: it can name only routes that it was offered.

use serde_json::Value;

use pointsman_config::{Config, Judge, RouteId};
use pointsman_wire::{abridged, json_within};

use crate::plan::{Intent, Plan};

pub const MAX_STEPS: usize = 5;
const MAX_TEXT_BYTES: usize = 4000;

/// Its texts are a model's words about the user's, and count as message text.
pub struct Verdict {
    pub route: RouteId,
    pub confidence: f32,
    pub reasoning: String,
    pub plan: Option<Plan>,
}

impl Verdict {
    pub fn parse(reply: &str, config: &Config, judge: &Judge, shortlist: &[RouteId]) -> Option<Self> {
        let reply = json_within(reply)?;
        let route = |name: &Value| shortlist.iter().copied().find(|id| name.as_str() == Some(&config.routes[*id].name));
        let text = |value: &Value| abridged(value.as_str().unwrap_or_default().trim(), MAX_TEXT_BYTES).into_owned();
        let step = |step: &Value| {
            let route = route(&step["route"])?;
            let is_recommended =
                |name: &&str| step["tools"].as_array().is_some_and(|named| named.iter().any(|other| other == name));
            let tools = config.routes[route]
                .tools()
                .iter()
                .map(|tool| &*tool.name)
                .filter(is_recommended)
                .map(String::from)
                .collect();
            Some(Intent { route, text: Some(text(&step["request"])).filter(|text| !text.is_empty())?, tools })
        };
        let plan = match reply.get("plan").filter(|plan| judge.plan && plan.is_object()) {
            None => None,
            Some(plan) => Some(Plan {
                goal: text(&plan["goal"]),
                action: plan["action"] == true,
                calculation: plan["calculation"] == true,
                // Dropping a step would silently leave part of the request unanswered.
                steps: plan["steps"]
                    .as_array()
                    .filter(|steps| steps.len() <= MAX_STEPS)?
                    .iter()
                    .map(step)
                    .collect::<Option<_>>()?,
                fallback: route(&plan["fallback"]),
            }),
        };
        let confidence = reply["confidence"].as_f64().filter(|confidence| (0.0..=1.0).contains(confidence))? as f32;
        Some(Self { route: route(&reply["route"])?, confidence, reasoning: text(&reply["reasoning"]), plan })
    }

    pub fn size(&self) -> usize {
        let plan = self
            .plan
            .iter()
            .map(|plan| plan.goal.len() + plan.steps.iter().map(|step| step.text.len() + 100).sum::<usize>());
        400 + self.reasoning.len() + plan.sum::<usize>()
    }
}
