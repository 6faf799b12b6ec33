//! What the protocols' writers share while one request is written for one backend.

use pointsman_base::error::ApiError;

use super::{
    ClientApi, Concessions, Json, Negotiable, Quirks, Role,
    dropped::{Dropped, cannot_carry},
    history::History,
    json::Object,
    protocol::for_client,
};

/// What a protocol's writer needs to know of the attempt, and what it reports back.
pub(super) struct Writing<'a> {
    pub quirks: Quirks,
    pub model: &'a str,
    pub streams: bool,
    pub concessions: Concessions,
    /// The gateway wrote some of the settings, so it answers for their going together.
    pub has_own_settings: bool,
    /// The role of the message with text that will not be in the next request: the last one of that role.
    pub context_in: Option<Role>,
    pub dropped: Dropped,
    pub negotiable: Negotiable,
    /// The gateway asked for the usage chunk, and the client did not.
    pub hides_usage: bool,
}

impl Writing<'_> {
    /// Lowers the limit on output at `key` to what the model has said that it takes.
    pub fn fit_limit(&mut self, fields: &mut Object, key: &str) {
        let Some(asked) = fields[key].read::<u64>() else { return };
        self.negotiable.output_limit = self.concessions.limit_for(asked);
        match self.negotiable.output_limit {
            Some(limit) if limit == asked => {}
            Some(limit) => fields.set(key, limit),
            None => drop(fields.remove(key)),
        }
    }
}

/// An entry that `history` had to change, read and written again. `None` if it can go as it is.
pub(super) fn refitted(api: ClientApi, entry: &Json, history: &mut History, quirks: Quirks) -> Option<Vec<Json>> {
    let mut turns = Vec::new();
    for_client!(api, it => it::read_turns(entry, &mut turns, &mut Dropped::default())).ok()?;
    turns.iter_mut().fold(false, |has_changed, turn| history.fit(turn) | has_changed).then_some(())?;
    turns.retain(|turn| !turn.parts.is_empty() || turn.role != Role::Assistant);
    for_client!(api, it => it::write_turns(&turns, quirks)).ok()
}

/// Refuses the first of these settings that would change the answer.
pub(super) fn refuse_set(settings: &[(&str, &Json)]) -> Result<(), ApiError> {
    let is_set = |value: &Json| value.has_items() || value.read::<f64>().is_some_and(|number| number != 0.0);
    settings.iter().find(|(_, value)| is_set(value)).map_or(Ok(()), |(name, _)| Err(cannot_carry(name)))
}
