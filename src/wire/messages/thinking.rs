//! Thinking, switched in the way that the model takes.

use super::effort;
use crate::{
    Json,
    json::Object,
    neutral::Effort,
    object,
    tables::{refusals::Feature, thinking::Switch},
    writing::Writing,
};

/// Each type of `thinking`, its refusal, and the type that comes nearest to it.
const TYPES: [(&str, Switch, Feature, &str); 4] = [
    ("adaptive", Switch::Adaptive, Feature::AdaptiveThinking, "enabled"),
    ("enabled", Switch::Budget, Feature::ThinkingBudget, "adaptive"),
    ("disabled", Switch::Disabled, Feature::ThinkingOff, "between_tools"),
    ("between_tools", Switch::BetweenTools, Feature::ThinkingBetweenTools, "disabled"),
];

/// For an effort that came in another protocol.
pub fn write(asked: Effort, fields: &mut Object, writing: &mut Writing) {
    let wanted = match asked {
        Effort::None => "disabled",
        _ if writing.has_switch(Switch::Adaptive) && writing.thinking.is_some_and(|it| it.room.is_some()) => "adaptive",
        _ => "enabled",
    };
    let taken = nearest_type(wanted, writing);
    set(taken, asked, fields, writing);
    if taken.is_none() {
        writing.dropped.add("reasoning_effort");
    }
}

/// Mends the type of thinking, and the level of effort.
pub fn fit(fields: &mut Object, writing: &mut Writing) {
    let asked = fields["thinking"].get("type");
    let taken = nearest_type(&asked.text(), writing);
    let is_known = TYPES.iter().any(|(name, ..)| asked.is(name));
    if is_known && taken.is_none_or(|name| !asked.is(name)) && writing.owns(fields, "thinking") {
        set(taken, effort(fields).unwrap_or(Effort::Medium), fields, writing);
        writing.dropped.add("thinking");
    }
    let level = Effort::named(&fields["output_config"].get("effort"));
    let Some(level) = level.filter(|_| writing.owns(fields, "output_config")) else { return };
    if writing.refuses(Feature::EffortField) || (writing.thinking.is_some() && !writing.has_switch(Switch::Level)) {
        fields.remove_inside("output_config", "effort");
        return writing.dropped.add("output_config.effort");
    }
    // The levels above `high` need thinking.
    let level = if effort(fields) == Some(Effort::None) && level > Effort::High { Effort::High } else { level };
    match writing.effort_for(level, "output_config.effort") {
        Some(Effort::Minimal) => fields.set_inside("output_config", "effort", Effort::Low.name()),
        Some(level) => fields.set_inside("output_config", "effort", level.name()),
        None => fields.remove_inside("output_config", "effort"),
    }
}

/// A model that no row knows is taken to have every type, until it says otherwise.
fn nearest_type(wanted: &str, writing: &Writing) -> Option<&'static str> {
    let row = |name: &str| TYPES.iter().find(|(own, ..)| *own == name);
    let first = row(wanted)?;
    let is_taken = |(_, switch, refusal, _): &&(&str, Switch, Feature, &str)| {
        !writing.refuses(*refusal) && (writing.thinking.is_none() || writing.has_switch(*switch))
    };
    [Some(first), row(first.3)].into_iter().flatten().find(is_taken).map(|(name, ..)| *name)
}

fn set(kind: Option<&str>, effort: Effort, fields: &mut Object, writing: &mut Writing) {
    writing.has_own_settings = true;
    match kind {
        Some("enabled") => {
            let Some(level) = writing.effort_for(effort, "reasoning_effort") else {
                return fields.remove_all(&["thinking", "context_management"]);
            };
            fields.set("thinking", object! {"type": "enabled", "budget_tokens": level.budget()});
        }
        Some("adaptive") => {
            fields.set("thinking", object! {"type": "adaptive"});
            let own = if writing.is_translated { Json::default() } else { fields["output_config"].get("effort") };
            fields.set_inside("output_config", "effort", own.or(Json::of(effort.name())));
        }
        Some(off) => fields.set("thinking", object! {"type": off}),
        None => {
            fields.remove_all(&["thinking", "context_management"]);
            // The least that a model thinks which always does.
            if effort == Effort::None {
                fields.set_inside("output_config", "effort", Effort::Low.name());
            }
        }
    }
}
