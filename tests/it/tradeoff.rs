//! `pointsman eval` on outcomes.

use crate::support::*;

#[tokio::test]
async fn shows_quality_against_cost_beside_what_it_must_beat() {
    let project = Pair::start().await.project(PRICES);
    let report = project.run(&["eval", "outcomes.jsonl", "--json", "--plot", "curve.svg"]).json();
    let quality = |point: &Value| point["quality"].as_f64().unwrap();
    assert_eq!(
        [&report["backends"]["small"], &report["backends"]["large"], &report["oracle"]].map(quality),
        [0.5, 1.0, 1.0]
    );
    assert_eq!([&report["held_out"], &report["beats_random_mix"]], [&json!(60), &json!(true)]);
    // The sums come first, and they are half of the prompts.
    assert_eq!([&report["gap"]["calls_for_80_percent"], &report["configured"]["shares"]["large"]], [0.4, 0.5]);
    assert!((report["gap"]["apgr"].as_f64().unwrap() - 0.75).abs() < 1e-6);
    assert_has(project.read("curve.svg"), &["<svg", "random mix", "oracle", "small", "large", "quality: 0.95"]);
    assert_has(project.run(&["eval", "outcomes.jsonl"]).success(), &["only small", "quality: 0.95 *", "Routing beats"]);
}

#[test]
fn says_so_when_scores_are_chance_even_though_it_was_fitted_to_them() {
    let backends =
        format!("backends: {{'<small>': {{provider: vllm, {}}}, large: {{provider: vllm, {}}}}}", PRICES[0], PRICES[1]);
    let project = Project::new(&format!("{backends}\nroutes: [{{name: a, backend: large}}]"));
    let mut random = fastrand::Rng::with_seed(3);
    let by_chance = |row: &Value| with(row.clone(), json!({"scores": {"<small>": random.u8(0..2), "large": 1}}));
    project
        .write("chance.jsonl", json_lines(&outcome_rows([0.0; 2], [0.0; 2]).iter().map(by_chance).collect::<Vec<_>>()));
    assert_has(
        project.run(&["eval", "chance.jsonl", "--plot", "curve.svg"]).success(),
        &["does not beat the random mix"],
    );
    assert_has(project.read("curve.svg"), &["does not beat", "&lt;small&gt;"]);
}
