//! `pointsman grade`, before scripted models.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use crate::support::*;

/// Doubles the number that it is asked about, if that is below `limit`.
fn doubling(limit: u32, call: &Call) -> Script {
    let number: u32 = call.last_text().rsplit(' ').next().unwrap().parse().unwrap();
    says(call, &format!("Twice {number} is {}.", if number < limit { 2 * number } else { 1 }))
}

fn project(pair: &Pair) -> Project {
    let project = Project::new(&pair.config(PRICES, "outcomes: outcomes.jsonl"));
    let rows: String = (0..30).map(|number| format!("Double {number},{}\n", 2 * number)).collect();
    project.write("prompts.csv", format!("prompt,reference\n{rows}"));
    project
}

fn total(project: &Project, backend: &str) -> (usize, f64) {
    let text = project.read("outcomes.jsonl");
    let scores =
        text.lines().filter_map(|line| serde_json::from_str::<Value>(line).unwrap()["scores"][backend].as_f64());
    scores.fold((0, 0.0), |(count, total), score| (count + 1, total + score))
}

#[tokio::test]
async fn shows_the_cost_first_and_writes_outcomes_that_the_config_then_reads() {
    let pair =
        Pair { small: Backend::start(|it| doubling(10, it)).await, large: Backend::start(|it| doubling(99, it)).await };
    let project = project(&pair);
    assert_has(project.run(&["grade", "prompts.csv", "--dry-run"]).success(), &["Likely cost: 0.153", "30 calls"]);
    assert!(pair.small.call_count() == 0 && !project.path("outcomes.jsonl").exists());
    let output = project.run_beside(&["grade", "prompts.csv", "--output", "outcomes.jsonl"]).await;
    assert_has(&output.stderr, &["graded 15/30"]);
    assert_has(output.success(), &["0.333", "1.000"]);
    assert_eq!([total(&project, "small"), total(&project, "large")], [(30, 10.0), (30, 30.0)]);
    assert_has(project.run(&["route", "Double 50"]).success(), &["30 outcomes"]);
    assert_eq!(project.run(&["report", "--json", "--by", "purpose"]).json()["groups"][0]["calls"], 60);
}

#[tokio::test]
async fn resumes_after_a_kill_or_a_failure_and_asks_nothing_twice() {
    let is_mended = Arc::new(AtomicBool::new(false));
    let seen = is_mended.clone();
    let large = Backend::start(move |call| match call.last_text().as_str() {
        "Double 3" if !seen.load(Ordering::SeqCst) => replies(500, "{}"),
        "Double 20" if !seen.load(Ordering::SeqCst) => vec![Step::Hang],
        _ => doubling(99, call),
    });
    let pair = Pair { small: Backend::start(|it| doubling(10, it)).await, large: large.await };
    let project = project(&pair);
    let quiet = std::process::Stdio::null;
    let mut child =
        project.command(&["grade", "prompts.csv", "-j", "1"]).stdout(quiet()).stderr(quiet()).spawn().unwrap();
    // The prompt that fails is tried twice.
    eventually("it hangs", async || pair.large.call_count() == 22 && pair.small.call_count() == 21).await;
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_eq!([total(&project, "small").0, total(&project, "large").0], [20, 19]);
    project.write("outcomes.jsonl", project.read("outcomes.jsonl") + r#"{"text":"Double 20","sco"#);
    is_mended.store(true, Ordering::SeqCst);
    assert_has(project.run_beside(&["grade", "prompts.csv"]).await.success(), &["11 prompts to grade"]);
    assert_eq!([total(&project, "small"), total(&project, "large")], [(30, 10.0), (30, 30.0)]);
    assert_eq!([pair.small.call_count(), pair.large.call_count()], [31, 33]);
}

#[tokio::test]
async fn a_grader_scores_what_has_no_reference_and_private_prompts_go_nowhere() {
    let pair = Pair::start().await;
    let grader = Backend::start(|call| {
        says(call, if call.last_text().contains("large") { r#"{"score": 5}"# } else { r#"{"score": 2}"# })
    })
    .await;
    let config =
        pair.config(PRICES, "").replace("backends:\n", &format!("backends:\n  grader: {{url: '{}'}}\n", grader.url));
    let project = Project::new(
        &(config + "- {name: private, guard: true, when: {contains: email}, reply: no}\nrouting: {default: chat}"),
    );
    project.write("prompts.txt", "Write a poem\n\nWrite to ada@okafor-mail.com\n");
    assert_has(project.run(&["grade", "prompts.txt"]).failure(), &["prompts.txt:1", "--grader"]);
    assert_has(
        project.run_beside(&["grade", "prompts.txt", "--grader", "grader"]).await.success(),
        &["private data: 1"],
    );
    assert_eq!([total(&project, "small"), total(&project, "large")], [(1, 0.25), (1, 1.0)]);
    assert_eq!(pair.large.call_count(), 1);
}

#[tokio::test]
async fn a_backend_that_is_down_stops_it_and_another_file_is_not_touched() {
    let mut pair = Pair::start().await;
    pair.large.kill().await;
    let project = project(&pair);
    assert_has(project.run_beside(&["grade", "prompts.csv"]).await.failure(), &["Cannot connect", "again"]);
    assert!(pair.small.call_count() < 12 && total(&project, "large").0 == 0);
    project.write("notes.jsonl", "{\"text\": \"mine\"}");
    assert_has(project.run(&["grade", "prompts.csv", "-o", "notes.jsonl"]).failure(), &["notes.jsonl:1"]);
    assert_eq!(project.read("notes.jsonl"), "{\"text\": \"mine\"}");
}

#[tokio::test]
async fn a_number_is_the_same_however_it_is_written() {
    let echo = Backend::start(|call| says(call, &call.last_text())).await;
    let project = Project::new(&format!("backends: {{m: {{url: '{}'}}}}\nroutes: [{{name: a, backend: m}}]", echo.url));
    let cases = [
        (r"So \boxed{12{,}000}", "12000", 1.0),
        (r"It is \$1\,234\,567.", "1234567", 1.0),
        ("x = \u{2212}3", "-3", 1.0),
        ("It is 12000", "12 000", 1.0),
        ("It is 12\u{202f}000", "1.2E+04", 1.0),
        (r"About 1.2 \times 10^{4}", "12000", 1.0),
        ("She makes -$5.", "\u{2212}5", 1.0),
        ("She makes $18.", "She sells 16 - 3 - 4 = 9 eggs.\n#### 18", 1.0),
        ("She sells 9.", "She sells 16 - 3 - 4 = 9 eggs.\n#### 18", 0.0),
        (r"So \boxed{12{,}000}", "12", 0.0),
        ("y = \u{2212}3", "3", 0.0),
    ];
    let rows = cases
        .iter()
        .enumerate()
        .map(|(at, (text, reference, _))| json!({"text": format!("({at}) {text}"), "reference": reference}));
    project.write("prompts.jsonl", json_lines(&rows.collect::<Vec<_>>()));
    project.run_beside(&["grade", "prompts.jsonl", "--jobs", "1"]).await.success();
    let outcomes = project.read("outcomes.jsonl");
    let scores =
        outcomes.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["scores"]["m"].as_f64().unwrap());
    assert_eq!(scores.collect::<Vec<_>>(), cases.map(|(.., score)| score));
}
