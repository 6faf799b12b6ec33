//! What a request does without after a backend has refused it.
//!
//! No table of models stays complete, so a refusal that names something is answered by one more call without it.
//! The caller takes the first step that changes the request, so a word that is there by chance costs nothing.

use super::{
    Blame, Complaint, JsonSupport,
    neutral::Effort,
    tables::{
        refusals::{Feature, Features, PASSING, SETTINGS, SIGNS, UNSUPPORTED},
        schemas,
    },
};

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Concessions {
    pub(super) refused: Features,
    pub(super) json: JsonSupport,
    /// A row of the schemas' signs.
    pub(super) schemas: Option<usize>,
    /// One bit for each level that was refused, and one for each that the backend said it takes.
    refused_efforts: u8,
    listed_efforts: u8,
    /// The lowest limit on output that was too high, and the highest that the backend said it takes.
    output_limit: Option<(u64, Option<u64>)>,
    /// It follows from one conversation, so it says nothing about the next.
    is_passing: bool,
}

/// The values in one body that could be lowered.
#[derive(Debug, Clone, Copy, Default)]
pub struct Negotiable {
    pub(super) json: Option<JsonSupport>,
    /// The gateway asked for that format, and its prompt describes the reply too.
    pub(super) is_own_format: bool,
    pub(super) effort: Option<Effort>,
    pub(super) output_limit: Option<u64>,
}

/// A limit up to this is within every model's reach, so a refusal of it has another cause.
const MODEST_LIMIT: u64 = 1024;

impl Concessions {
    /// The steps down that the complaint may call for, the likeliest first.
    pub fn after(self, sent: Negotiable, complaint: &Complaint, prompt_tokens: u64) -> Vec<Self> {
        let mut steps = Vec::new();
        match complaint.blame {
            Blame::Overflow => steps.extend(self.within_window(sent, complaint, prompt_tokens)),
            Blame::NoModel => steps.extend(self.by_signs(complaint).filter(|it| it.refused.has(Feature::Chat))),
            Blame::Request if matches!(complaint.status, 400 | 422) => {
                steps.extend(self.with_other_schemas(complaint));
                steps.extend(self.by_signs(complaint));
                steps.extend(self.without_settings(complaint));
                steps.extend(self.with_other_effort(sent, complaint));
                steps.extend(self.with_plainer_format(sent, complaint));
                steps.extend(self.with_lower_limit(sent, complaint));
                steps.extend(self.plainest(sent));
            }
            _ => {}
        }
        steps.retain(|step| *step != self);
        steps
    }

    /// What holds for later requests to the same model.
    pub fn lasting(self) -> Option<Self> {
        Some(self).filter(|_| !self.is_passing)
    }

    fn passing_if(self, is_passing: bool) -> Self {
        Self { is_passing: self.is_passing || is_passing, ..self }
    }

    fn without(self, features: &[Feature]) -> Self {
        Self { refused: self.refused.with(features), ..self }
    }

    fn by_signs(self, complaint: &Complaint) -> impl Iterator<Item = Self> {
        let shown =
            SIGNS.iter().filter(|(_, subject, verdict)| complaint.mentions(subject) && complaint.mentions(verdict));
        shown.map(move |(feature, ..)| self.without(&[*feature]).passing_if(PASSING.contains(feature)))
    }

    fn with_other_schemas(self, complaint: &Complaint) -> Option<Self> {
        let row = schemas::SIGNS.iter().position(|(sign, _)| complaint.mentions(&[sign]))?;
        Some(Self { schemas: Some(row), ..self })
    }

    /// In the order in which they are named, because a message may go on to list those that are supported.
    fn without_settings(self, complaint: &Complaint) -> Vec<Self> {
        let position = |place: &str| complaint.position_of(place.rsplit('.').next()?);
        let mut named: Vec<_> = SETTINGS.iter().filter_map(|(feature, at)| Some((position(at)?, *feature))).collect();
        named.retain(|_| complaint.mentions(UNSUPPORTED));
        named.sort_by_key(|(position, _)| *position);
        let step = |(_, feature)| match feature {
            // A model that refuses the one refuses the others.
            Feature::Temperature if !complaint.mentions(&["both"]) => {
                self.without(&[Feature::Temperature, Feature::TopP, Feature::TopK])
            }
            Feature::Temperature => self.without(&[Feature::TopP]).passing_if(true),
            // Another client's value may do.
            feature => self.without(&[feature]).passing_if(complaint.mentions(&["value"])),
        };
        named.into_iter().map(step).collect()
    }

    fn with_other_effort(mut self, sent: Negotiable, complaint: &Complaint) -> Option<Self> {
        let effort = sent.effort.filter(|_| complaint.mentions(&["reasoning", "think", "effort"]))?;
        let others =
            Effort::ALL.into_iter().filter(|level| *level != effort && complaint.position_of(level.name()).is_some());
        self.listed_efforts = others.fold(0, |bits, level| bits | (1 << level as u8));
        self.refused_efforts |= 1 << effort as u8;
        Some(self.passing_if(self.listed_efforts == 0 && !complaint.mentions(UNSUPPORTED)))
    }

    /// A client's schema that is simply wrong stays an error.
    fn with_plainer_format(self, sent: Negotiable, complaint: &Complaint) -> Option<Self> {
        let level = sent.json?;
        let is_refused = match sent.is_own_format {
            true => complaint.mentions(&["response_format", "schema", "json", "format"]),
            false => complaint.mentions(&["format", "json_schema", "structured"]) && complaint.mentions(UNSUPPORTED),
        };
        let json = if level == JsonSupport::Schema { JsonSupport::AnyObject } else { JsonSupport::None };
        let is_about_this_schema = !sent.is_own_format && self.with_other_schemas(complaint).is_some();
        is_refused.then(|| Self { json, ..self }.passing_if(is_about_this_schema))
    }

    fn with_lower_limit(self, sent: Negotiable, complaint: &Complaint) -> Option<Self> {
        let limit = sent.output_limit.filter(|limit| *limit > MODEST_LIMIT && complaint.names_limit())?;
        let highest = complaint.highest_limit(MODEST_LIMIT..limit)?;
        // With the context in play, the number is the window's and not the output's.
        let is_window = complaint.mentions(&["context"]);
        Some(Self { output_limit: Some((limit, Some(highest).filter(|_| !is_window))), ..self }.passing_if(is_window))
    }

    /// For a prompt that fits the window, but not together with the limit on output.
    fn within_window(self, sent: Negotiable, complaint: &Complaint, prompt_tokens: u64) -> Option<Self> {
        /// With less room than this, or than an eighth of a small window, an agent had better compact its history.
        const USEFUL_ROOM: u64 = 4096;
        let limit = sent.output_limit?;
        let Some((window, prompt)) = complaint.window_and_prompt(limit, prompt_tokens) else {
            return self.with_lower_limit(sent, complaint);
        };
        // Some servers' bound is exclusive, and some count only roughly.
        let room = window.checked_sub(prompt)?.checked_sub(1 + prompt / 100)?;
        let is_useful = (USEFUL_ROOM.min(window / 8)..limit).contains(&room);
        is_useful.then(|| Self { output_limit: Some((limit, Some(room))), ..self }.passing_if(true))
    }

    /// A server that does not say what it dislikes gets the gateway's own question in its plainest form.
    fn plainest(self, sent: Negotiable) -> Option<Self> {
        let plain = Self { json: JsonSupport::None, ..self.without(&[Feature::Temperature]) };
        (sent.is_own_format && sent.json.is_some()).then(|| plain.passing_if(true))
    }

    /// The level to send in place of `asked`, among the model's `levels`. `None` leaves it to the model.
    pub(super) fn effort_for(&self, asked: Effort, levels: &[Effort]) -> Option<Effort> {
        let has = |bits: u8, level: Effort| bits & (1 << level as u8) != 0;
        let listed: Vec<Effort> = Effort::ALL.into_iter().filter(|level| has(self.listed_efforts, *level)).collect();
        let nearest = asked.nearest_among(if listed.is_empty() { levels } else { &listed });
        nearest.filter(|level| !has(self.refused_efforts, *level))
    }

    /// The limit to send in place of `asked`. `None` leaves it to the model.
    pub(super) fn limit_for(&self, asked: u64) -> Option<u64> {
        match self.output_limit {
            Some((_, Some(highest))) => Some(asked.min(highest)),
            Some((refused, None)) if asked >= refused => None,
            _ => Some(asked),
        }
    }
}
