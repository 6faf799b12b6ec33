//! What the protocols' writers share while one request is written for one backend.

use pointsman_base::error::ApiError;

use super::{
    ClientApi, Concessions, Json, JsonSupport, Negotiable, Platform, Quirks, Role,
    dropped::Dropped,
    history::History,
    json::Object,
    neutral::Effort,
    protocol::for_client,
    stop_sequences::StopSequences,
    tables::{
        Model,
        limits::most_output,
        refusals::{Feature, Features},
        schemas::{self, Schemas},
        thinking::{Switch, Thinking, USUAL_LEVELS},
    },
};

/// What a protocol's writer needs to know of the attempt, and what it reports back.
pub(super) struct Writing<'a> {
    pub quirks: Quirks,
    pub platform: Platform,
    pub own_betas: &'a [String],
    pub model: &'a Model<'a>,
    pub thinking: Option<&'static Thinking>,
    pub streams: bool,
    pub concessions: Concessions,
    /// By the table, and by the backend's own word.
    pub refused: Features,
    pub is_translated: bool,
    /// The body is translated, or its client did not choose the model.
    pub may_mend: bool,
    /// What the client sent.
    pub original: &'a Object,
    /// The gateway answers for the settings' going together.
    pub has_own_settings: bool,
    /// The reply will be one text, which the gateway can cut.
    pub can_apply_stops: bool,
    /// The role of the message with text that will not be in the next request: the last one of that role.
    pub context_in: Option<Role>,
    pub dropped: Dropped,
    pub negotiable: Negotiable,
    /// The gateway asked for the usage chunk, and the client did not.
    pub hides_usage: bool,
    /// Those that the backend is not told of.
    pub stops: StopSequences,
    pub wants_json: bool,
}

impl Writing<'_> {
    pub fn refuses(&self, feature: Feature) -> bool {
        self.refused.has(feature)
    }

    /// Whether the field is the gateway's to mend. What a route has set always is.
    pub fn owns(&self, fields: &Object, key: &str) -> bool {
        self.may_mend || fields[key] != self.original[key]
    }

    pub fn json_support(&self) -> JsonSupport {
        self.quirks.json.max(self.concessions.json)
    }

    pub fn schemas(&self) -> Option<&'static Schemas> {
        Schemas::of(self.model).or(self.concessions.schemas.map(|row| schemas::SIGNS[row].1))
    }

    /// Whether the model is known to have this switch.
    pub fn has_switch(&self, switch: Switch) -> bool {
        self.thinking.is_some_and(|thinking| thinking.switches.contains(&switch))
    }

    /// The model's nearest level, if it takes any. A change is named as `field`.
    pub fn effort_for(&mut self, asked: Effort, field: &str) -> Option<Effort> {
        let unknown = if self.is_translated { USUAL_LEVELS } else { &Effort::ALL };
        let effort = self.concessions.effort_for(asked, self.thinking.map_or(unknown, |known| known.levels));
        // A model that cannot think is as it was asked to be.
        if effort.unwrap_or(Effort::None) != asked {
            self.dropped.add(field);
        }
        self.negotiable.effort = effort;
        effort
    }

    /// The limit on output that the model takes, in place of `asked`.
    pub fn limit_for(&mut self, asked: u64) -> Option<u64> {
        let most = most_output(self.model).filter(|_| self.may_mend).unwrap_or(asked);
        self.negotiable.output_limit = self.concessions.limit_for(asked.min(most));
        if self.negotiable.output_limit != Some(asked) {
            self.dropped.add("max_tokens");
        }
        self.negotiable.output_limit
    }

    pub fn fit_limit(&mut self, fields: &mut Object, key: &str) {
        let Some(asked) = fields[key].read::<u64>() else { return };
        match self.limit_for(asked) {
            Some(limit) if limit == asked => {}
            Some(limit) => fields.set(key, limit),
            None => drop(fields.remove(key)),
        }
    }

    /// For stop sequences that the protocol has no place for.
    pub fn apply_stops(&mut self, stop: &Json) -> Result<(), ApiError> {
        if stop.has_items() {
            self.dropped.add("stop");
        }
        self.stops.add(stop)
    }

    /// Names those of these settings that would have changed the answer, for a protocol that has no place for them.
    pub fn leave_out(&mut self, settings: &[(&str, &Json)]) {
        for (name, _) in settings.iter().filter(|(_, value)| value.read::<f64>().is_some_and(|number| number != 0.0)) {
            self.dropped.add(name);
        }
    }
}

/// An entry that `history` had to change, read and written again. `None` if it can go as it is.
pub(super) fn refitted(api: ClientApi, entry: &Json, history: &mut History, writing: &Writing) -> Option<Vec<Json>> {
    let mut turns = Vec::new();
    for_client!(api, it => it::read_turns(entry, &mut turns, &mut Dropped::default())).ok()?;
    turns.iter_mut().fold(false, |has_changed, turn| history.fit(turn) | has_changed).then_some(())?;
    turns.retain(|turn| !turn.parts.is_empty() || turn.role != Role::Assistant);
    for_client!(api, it => it::write_turns(&turns, writing)).ok()
}
