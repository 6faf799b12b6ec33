//! Has the teacher route messages whose routes are known. Nothing is used from one that fails.

use pointsman_base::error::Fault;
use pointsman_config::{Config, RouteId};
use pointsman_routing::has_history;

use super::{
    Teacher,
    briefs::{SHOWN_INSTEAD, is_offered},
};
use crate::learning::screening::{Screen, Screened, in_turns};

/// The most that an exam has.
pub const QUESTIONS: usize = 24;
/// Fewer say too little.
const FEWEST_QUESTIONS: usize = 4;

pub struct Exam(Vec<(Screened, RouteId)>);

impl Exam {
    /// From the config's tests and utterances, and then from `spare`. Each route has its turn.
    pub async fn set(screen: &Screen<'_>, spare: Vec<(&str, RouteId)>) -> Result<Self, Fault> {
        let config = &screen.snapshot.config;
        let known = known_in(config);
        let known = known.iter().map(|(text, route)| (text.as_str(), *route)).collect();
        let mut questions = Vec::new();
        for (text, route) in [known, spare].into_iter().flat_map(|some| in_turns(some, |(_, route)| *route)) {
            if questions.len() == QUESTIONS {
                break;
            }
            if let Some(mut screened) = screen.pass(text).await? {
                screened.candidates.push(route);
                questions.push((screened, route));
            }
        }
        Ok(Self(questions))
    }

    /// Why the teacher fails, if it does. It needs three answers in four, and is asked only until that is settled.
    pub async fn failure_of(&self, teacher: &Teacher, config: &Config) -> Result<Option<String>, Fault> {
        if self.0.len() < FEWEST_QUESTIONS {
            return Ok(Some("there is too little to check it by. Add some `utterances` or `tests`".into()));
        }
        let allowed = self.0.len() / 4;
        let mut wrong = 0;
        for (asked, (question, expected)) in (1..).zip(&self.0) {
            wrong += usize::from(teacher.label(config, question).await? != Some(*expected));
            if wrong > allowed {
                return Ok(Some(format!("it was wrong on {wrong} of {asked} messages whose routes are known")));
            }
            if wrong + self.0.len() - asked <= allowed {
                break;
            }
        }
        Ok(None)
    }
}

/// The tests that are one bare message, and the utterances that the teacher is not shown.
fn known_in(config: &Config) -> Vec<(String, RouteId)> {
    let bare = config.tests.iter().filter(|it| it.key.is_none() && it.headers.is_empty() && !has_history(&it.request));
    let mut known: Vec<_> = bare.map(|test| (test.request.latest_user_text().to_string(), test.route)).collect();
    for (id, route) in config.routes.iter().enumerate() {
        let shown = if route.description.is_some() { 0 } else { SHOWN_INSTEAD };
        let own = route.utterances.iter().filter(|text| Some(*text) != route.description.as_ref());
        known.extend(own.skip(shown).take(QUESTIONS).map(|text| (text.clone(), id)));
    }
    known.retain(|(_, route)| is_offered(config, *route));
    known
}
