//! Model-written prompts of two kinds, and a route that chooses between two scripted backends.

use super::{Backend, Gateway, Project, Value, json};

const COUNTRIES: [&str; 10] =
    ["France", "Peru", "Kenya", "Japan", "Norway", "Egypt", "Chile", "India", "Spain", "Ghana"];
pub const EASY: &str = "What is the capital of Poland?";
pub const HARD: &str = "A tank holds 731 litres and loses 14 each hour. How much is left after 9 hours?";
pub const PRICES: [&str; 2] = ["price: {input: 1, output: 2}", "price: {input: 3, output: 15, cached_input: 0.3}"];

/// 30 questions of fact and 30 sums, with the scores that each kind gets on `small` and on `large`.
pub fn outcome_rows(facts: [f64; 2], sums: [f64; 2]) -> Vec<Value> {
    let row =
        |text: String, [small, large]: [f64; 2]| json!({"text": text, "scores": {"small": small, "large": large}});
    let pairs = (0..30).map(|n| {
        let fact =
            format!("What is the {} of {}?", ["capital", "currency", "longest river"][n / 10], COUNTRIES[n % 10]);
        let vessel = ["tank", "barrel", "pool"][n % 3];
        let sum = format!(
            "A {vessel} holds {} litres and loses {} each day. How much is left after {n} days?",
            900 + n,
            n + 2
        );
        [row(fact, facts), row(sum, sums)]
    });
    pairs.flatten().collect()
}

pub fn json_lines(rows: &[Value]) -> String {
    rows.iter().map(|row| format!("{row}\n")).collect()
}

/// Each says its own name.
pub struct Pair {
    pub small: Backend,
    pub large: Backend,
}

impl Pair {
    pub async fn start() -> Self {
        Self { small: Backend::saying("small").await, large: Backend::saying("large").await }
    }

    /// `choose` holds further keys of that.
    pub fn config(&self, [small, large]: [&str; 2], choose: &str) -> String {
        format!(
            "backends:\n  small: {{url: '{}', {small}}}\n  large: {{url: '{}', {large}}}\n\
             routes:\n- {{name: chat, choose: {{backends: [large, small], {choose}}}}}\n",
            self.small.url, self.large.url
        )
    }

    /// Only the large model can do sums.
    pub fn project(&self, settings: [&str; 2]) -> Project {
        let project = Project::new(&self.config(settings, "outcomes: outcomes.jsonl"));
        project.write("outcomes.jsonl", json_lines(&outcome_rows([1.0, 1.0], [0.0, 1.0])));
        project
    }

    pub async fn serve(&self) -> Gateway {
        self.project(PRICES).serve().await
    }
}
