//! `pointsman report --compare`.

mod grading;

use pointsman_engine::experiments::comparison::{Comparison, Measure, Side};

use super::output::{amount, section};
pub use grading::{export, grade};

const LABELS: [&str; 6] = ["errors (%)", "median (ms)", "p95 (ms)", "cost of an answer", "feedback", "quality"];

pub fn describe(all: &[Comparison]) -> String {
    let tables = all.iter().map(|Comparison { route, kind, sides }| {
        let row = |label: &str, cell: &dyn Fn(&Side) -> String| {
            [label.into()].into_iter().chain(sides.iter().map(cell)).collect()
        };
        let known = (0..LABELS.len()).filter(|at| sides.iter().any(|side| side.measures()[*at].is_some()));
        let measures = known.map(|at| {
            row(LABELS[at], &|side| side.measures()[at].as_ref().map_or("-".into(), |it| cell(Side::MEASURES[at], it)))
        });
        let head = [row("", &|side| side.backend.to_string()), row("requests", &|side| side.requests.to_string())];
        section(&format!("The {kind} of `{route}`"), head.into_iter().chain(measures))
    });
    let note =
        "\nThe ranges are 95% confidence intervals. A side is better or worse than the first only beyond chance.";
    tables.chain((!all.is_empty()).then(|| note.into())).collect()
}

fn cell(name: &str, Measure { interval, verdict }: &Measure) -> String {
    let shown = |figure: f64| match name {
        "errors" => format!("{:.1}", 100.0 * figure),
        "cost" => amount(figure),
        "feedback" | "quality" => format!("{figure:.2}"),
        _ => format!("{figure:.*}", usize::from(figure < 100.0)),
    };
    let [low, high] = [interval.low, interval.high].map(|bound| bound.map_or("?".into(), shown));
    let count = if matches!(name, "feedback" | "quality") { format!(", of {}", interval.count) } else { String::new() };
    let verdict = verdict.filter(|verdict| *verdict != "unclear").unwrap_or_default();
    format!("{} ({low} to {high}{count}) {verdict}", shown(interval.value)).trim_end().into()
}
