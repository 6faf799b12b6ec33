//! `pointsman route`.

use http::{HeaderMap, HeaderName, HeaderValue};

use pointsman_base::error::Fault;
use pointsman_config::{Action, Location};
use pointsman_engine::answer::Preview;
use pointsman_routing::Caller;
use pointsman_wire::{Message, Request};

use super::{
    offline,
    output::{amount, one_line, print, print_json, section},
};

#[derive(clap::Args)]
pub struct Options {
    /// The user's message
    text: String,
    /// Print the decision as `POST /v1/route` does
    #[arg(long)]
    json: bool,
    /// The model name that the client sends
    #[arg(long, default_value = "auto")]
    model: String,
    /// A header that the client sends
    #[arg(short = 'H', long = "header", value_name = "NAME: VALUE", value_parser = header)]
    headers: Vec<(HeaderName, HeaderValue)>,
}

fn header(text: &str) -> Result<(HeaderName, HeaderValue), &'static str> {
    let parsed =
        text.split_once(':').and_then(|(name, value)| Some((name.trim().parse().ok()?, value.trim().parse().ok()?)));
    parsed.ok_or("expected a header such as `x-team: dev`")
}

pub async fn run(location: &Location, options: Options) -> Result<(), Fault> {
    let gateway = offline::deciding_gateway(location.load().0?).await?;

    let mut request = Request::new(vec![Message::user(&options.text)]);
    request.set_model(&options.model);
    let caller = Caller { headers: HeaderMap::from_iter(options.headers), is_admin: true, ..Caller::default() };
    let snapshot = gateway.snapshot();
    let context = gateway.internal_context();
    let decision = snapshot.decide(&request, &caller, &context).await?;
    if decision.route().is_some_and(|route| matches!(snapshot.config.routes[route].action, Action::Knowledge(_))) {
        gateway.await_documents().await?;
    }
    let explanation = snapshot.preview(&decision, &request, &caller, &context).await?;
    if options.json { print_json(&explanation) } else { print(&describe(&explanation)) }
}

fn describe(preview: &Preview) -> String {
    let decision = &preview.decision;
    const BAR: f64 = 20.0;
    let backend = decision.backend.as_ref().map(|backend| format!("backend     {backend}\n")).unwrap_or_default();
    let route = &decision.route;
    let stage = decision.stage;
    let confidence = decision.confidence;
    let reason = one_line(&decision.reason, 400);
    let candidates = decision.candidates.iter().take(5).map(|candidate| {
        let bar = "█".repeat((candidate.confidence * BAR).round() as usize);
        vec![candidate.route.to_string(), format!("{:.2}", candidate.confidence), bar]
    });
    let nearest = decision
        .nearest
        .iter()
        .map(|near| vec![format!("{:.2}", near.similarity), near.route.to_string(), one_line(&near.text, 70)]);
    let intents = decision
        .intents
        .iter()
        .filter(|_| decision.intents.len() > 1)
        .map(|part| vec![part.route.to_string(), one_line(&part.text, 80)]);
    let choice = decision.choice.iter().flatten().map(|it| {
        let score = it.score.map_or_else(|| "-".into(), |score| format!("{score:.2}"));
        vec![it.backend.to_string(), score, it.cost.map_or_else(|| "unpriced".into(), amount)]
    });
    let plan = decision.plan.iter().flat_map(|plan| {
        let steps = plan.steps.iter().map(|step| vec![format!("step: {}", step.route), one_line(&step.request, 80)]);
        let fallback = plan.fallback.iter().map(|route| vec!["fallback".into(), route.to_string()]);
        [vec!["goal".into(), one_line(&plan.goal, 200)]].into_iter().chain(steps).chain(fallback)
    });
    [
        format!(
            "route       {route}\n{backend}stage       {stage}\nconfidence  {confidence:.2}\nreason      {reason}\n"
        ),
        section("The judge's reasoning", decision.reasoning.iter().map(|reasoning| vec![one_line(reasoning, 400)])),
        section(
            "Question",
            decision.question.iter().flat_map(|question| question.lines()).map(|line| vec![line.into()]),
        ),
        section("Expected score and cost", choice),
        section("Plan", plan),
        section("Intents", intents),
        section("Tools offered", preview.tools.iter().flatten().map(|name| vec![name.clone()])),
        section(
            "Passages",
            preview
                .passages
                .iter()
                .flatten()
                .map(|passage| vec![one_line(&passage.source, 40), one_line(&passage.text, 70)]),
        ),
        section("Candidates", candidates),
        section("Nearest utterances", nearest),
    ]
    .concat()
}
