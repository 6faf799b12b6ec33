//! The question that the gateway asks back. It is made of the config's words alone, and is known again by its opening.

use pointsman_config::{Config, Route, RouteId};
use pointsman_wire::{Request, Role};

/// Conversations in flight hold this text, so later versions must still recognise it.
const OPENING: &str = "I want to be sure that I understand.";
const MAX_OPTIONS: usize = 3;

/// `None` if there is nothing to offer.
pub fn question(config: &Config, likeliest: RouteId, shortlist: &[RouteId]) -> Option<String> {
    let others = shortlist.iter().copied().filter(|route| *route != likeliest);
    let routes =
        [likeliest].into_iter().chain(others).filter(|route| *route != config.routing.default).take(MAX_OPTIONS);
    let options: String =
        routes.zip(1..).map(|(route, number)| format!("\n{number}. {}", label(&config.routes[route]))).collect();
    (!options.is_empty()).then(|| format!("{OPENING} Is it about one of these, or something else?\n{options}"))
}

pub fn options_in<'a>(question: &'a str, routes: &'a [Route]) -> impl Iterator<Item = RouteId> + 'a {
    let labels = question
        .lines()
        .filter_map(|line| line.split_once(". ").filter(|(number, _)| number.len() == 1))
        .take(MAX_OPTIONS);
    labels.filter_map(|(_, text)| routes.iter().position(|route| label(route) == text.trim()))
}

/// If the latest user message answers such a question: the original request with the answer, and the question.
pub fn asked_before(request: &Request) -> Option<(String, String)> {
    let mut spoken = request.messages()[..=request.latest_user_position()?]
        .iter()
        .rev()
        .filter(|it| it.role != Role::Note && !it.role.instructs());
    let answer = spoken.next()?;
    let question = spoken.next()?;
    let original = spoken.next()?;
    let question = (original.role == Role::User && question.role == Role::Assistant).then(|| question.text())?;
    question
        .trim_start()
        .starts_with(OPENING)
        .then(|| (format!("{}\n{}", original.text(), answer.text()), question.into()))
}

fn label(route: &Route) -> &str {
    route.description.as_deref().and_then(|description| description.lines().next()).unwrap_or(&route.name).trim()
}
