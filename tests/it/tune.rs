//! `pointsman tune`. The teacher is scripted.

use std::io::Write;

use crate::support::*;

const ENDINGS: [&str; 6] = ["", " again", " this week", " for my aunt", " in the shed", " before winter"];

/// Requests about two routes' jargon, and about bees, for which there is no route.
fn traffic() -> Vec<String> {
    let jargon = ["drones", "pottery"].map(|route| messages_for(route).split_off(24));
    let all = jargon.concat().into_iter().chain(messages_for("bees").into_iter().take(8));
    all.flat_map(|text| ENDINGS.map(|ending| format!("{text}{ending}"))).collect()
}

fn label(text: &str) -> &'static str {
    Some(right_label(text)).filter(|route| *route != "bees").unwrap_or("chat")
}

fn project_of(teacher: &Backend, more: &str) -> Project {
    let project = Project::new(&(teacher.taught_config() + more));
    project.write("traffic.txt", traffic().join("\n"));
    project
}

fn route_of(project: &Project, text: &str) -> Value {
    project.run(&["route", text, "--json"]).json()["route"].clone()
}

fn labels_in(project: &Project) -> Vec<Value> {
    let all = project.run(&["examples", "list", "--json"]).json()["examples"].as_array().unwrap().clone();
    all.into_iter().filter(|it| it["source"] == "tune").collect()
}

/// The percentage in the row that begins with this word.
fn figure(report: &str, row: &str) -> f64 {
    let line = report.lines().find(|line| line.trim_start().starts_with(row)).unwrap();
    line.split_whitespace().nth(1).unwrap().trim_end_matches('%').parse().unwrap()
}

#[tokio::test]
async fn it_shows_the_cost_and_the_gain_asks_and_can_be_undone() {
    let teacher = Backend::start(|call| teaching(call, messages_for, label)).await;
    let project = project_of(&teacher, "");
    let planned = project.run_beside(&["tune", "traffic.txt", "--most", "100", "--dry-run"]).await.success();
    assert_has(planned, &["100 of 240 requests to label", "Likely cost: ", "124 calls to `wise`"]);
    assert_eq!(teacher.call_count(), 0);

    let report = project.run_beside(&["tune", "traffic.txt", "--most", "100"]).await.success();
    assert_has(&report, &["chat and drones", "may be missing", "beehive", "of 20", "Nothing was changed"]);
    assert!(figure(&report, "after") > figure(&report, "before") + 15.0, "{report}");
    assert!((100..=124).contains(&teacher.call_count()));
    assert_eq!(labels_in(&project).len(), 0);

    let mut command = project.command(&["tune", "traffic.txt", "--most", "100"]);
    let mut asking = command.stdin(std::process::Stdio::piped()).stdout(std::process::Stdio::null()).spawn().unwrap();
    asking.stdin.take().unwrap().write_all(b"y\n").unwrap();
    assert!(tokio::task::spawn_blocking(move || asking.wait().unwrap()).await.unwrap().success());
    assert_eq!(route_of(&project, "my zorblat keeps beeping"), "drones");
    let report = project.run(&["report", "--by", "purpose", "--json"]).json();
    assert_eq!(report["groups"][0]["calls"], teacher.call_count());

    project.run_beside(&["tune", "traffic.txt", "--most", "30", "--yes"]).await.success();
    assert_eq!(labels_in(&project).len(), 130);
    assert_has(project.run(&["tune", "--undo"]).success(), &["30 labels"]);
    assert_has(project.run(&["tune", "--undo"]).success(), &["100 labels"]);
    assert_has(project.run(&["tune", "--undo"]).failure(), &["no labels"]);
    assert_eq!(route_of(&project, "my zorblat keeps beeping"), "chat");
}

#[tokio::test]
async fn a_wrong_label_is_outvoted_and_a_route_that_is_added_later_takes_its_own() {
    let slip = "tips for a first drone camera again";
    let teacher = move |call: &Call| teaching(call, messages_for, |it| if it == slip { "pottery" } else { label(it) });
    let teacher = Backend::start(teacher).await;
    let project = project_of(&teacher, "");
    project.run_beside(&["tune", "traffic.txt", "--yes"]).await.success();
    assert!(labels_in(&project).iter().any(|it| it["text"] == slip && it["route"] == "pottery"));
    assert_eq!(route_of(&project, slip), "drones");

    let about_bees = "tips for a first beehive";
    assert_eq!(route_of(&project, about_bees), "chat");
    project.write("routes.yaml", teacher.taught_config() + "  - {name: bees, description: Beekeeping, reply: '-'}");
    assert_eq!(route_of(&project, about_bees), "bees");
}

#[tokio::test]
async fn a_poor_teacher_or_a_broken_test_changes_nothing() {
    let poor = Backend::start(|call| teaching(call, messages_for, |_| "chat")).await;
    let project = project_of(&poor, "");
    assert_has(project.run_beside(&["tune", "traffic.txt", "--yes"]).await.failure(), &["is not used", "was wrong on"]);
    assert!(poor.call_count() < 24 && labels_in(&project).is_empty());

    let good = Backend::start(|call| teaching(call, messages_for, label)).await;
    let project = project_of(&good, "tests: [{text: my zorblat keeps beeping, route: chat}]");
    assert_has(project.run_beside(&["tune", "traffic.txt", "--yes"]).await.failure(), &["break `tests[0]`"]);
    assert!(labels_in(&project).is_empty());

    project.write("routes.yaml", good.taught_config().replace(", teacher: wise", ""));
    assert_has(project.run(&["tune", "traffic.txt"]).failure(), &["routing.teacher"]);
    project.write("routes.yaml", good.taught_config());
    assert_has(project.run(&["tune"]).failure(), &["no recorded requests"]);
}

const GUARDS: &str = "  - {name: cards, guard: true, when: {contains: card}, reply: 'No.'}
  - {name: named, guard: true, sticky: true, when: {keywords: Bluebird, scope: all}, reply: 'No.'}
  - {name: meant, guard: true, utterances: [we plan to lay off the Leeds office staff, the layoffs in Leeds are secret], reply: 'No.'}
";
const PRIVATE: [&str; 3] = [
    "charge the drone to 4111 1111 1111 1111 by Tuesday",
    "is the Bluebird drone ready by Wednesday",
    "we plan to lay off the Leeds office staff on Thursday",
];

#[tokio::test]
async fn what_a_guard_keeps_private_never_reaches_the_teacher_from_a_file() {
    let teacher = Backend::start(|call| teaching(call, messages_for, label)).await;
    let project = project_of(&teacher, GUARDS);
    let by_system =
        json!({"messages": [{"role": "system", "content": "Project Bluebird"}, user("a drone for Friday")]});
    let rows = traffic().into_iter().chain(PRIVATE.map(String::from)).map(|text| json!({"text": text}));
    project.write("traffic.jsonl", rows.chain([by_system]).map(|row| format!("{row}\n")).collect::<String>());
    assert_has(project.run_beside(&["tune", "traffic.jsonl", "--yes"]).await.success(), &["4  kept by a guard"]);
    for call in teacher.calls() {
        assert_lacks(call.body, &["Tuesday", "Wednesday", "Thursday", "Friday"]);
    }
}

#[tokio::test]
async fn recorded_traffic_is_labelled_without_what_is_private_and_is_forgotten_with_its_request() {
    let teacher = Backend::start(|call| teaching(call, messages_for, label)).await;
    let unguarded = teacher.taught_config().replace(", teacher: wise", "");
    let recording = "ledger: {record: {keep: 1d}}\n";
    let gateway = Gateway::start(&format!("{unguarded}{recording}")).await;
    // These came before their guards did.
    for text in PRIVATE {
        gateway.chat(ask(text)).await;
    }
    assert!(gateway.edit("routes.yaml", format!("{unguarded}{GUARDS}{recording}")).await);
    let by_system = json!([{"role": "system", "content": "Project Bluebird"}, user("a drone for Friday")]);
    gateway.chat(json!({"messages": by_system})).await;
    gateway.chat(dialogue(&["hello", "Hi.", "a drone for Saturday"])).await;
    let signed = gateway.chat(ask("my drone broke, write to robin.vale@northfield.org")).await;
    let texts: Vec<String> = traffic().into_iter().step_by(5).collect();
    for text in &texts {
        gateway.chat(ask(text)).await;
    }
    gateway.await_recorded(texts.len() + 6).await;
    let project = gateway.project.clone();
    drop(gateway);

    project.write("routes.yaml", format!("{}{GUARDS}{recording}", teacher.taught_config()));
    let report = project.run_beside(&["tune", "--yes"]).await.success();
    assert_has(report, &["4  kept by a guard", "1  later turns", "Applied 49 labels"]);
    for call in teacher.calls() {
        assert_lacks(call.body, &["Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "robin.vale"]);
    }
    project.run(&["forget", "--request", signed.header("x-request-id")]).success();
    assert_eq!(labels_in(&project).len(), 48);
}
