//! `pointsman test` and `pointsman eval`.

use crate::support::*;

#[test]
fn a_failing_test_is_shown_with_its_reason() {
    let output = Project::new(&format!(
        "{ASSISTANT}tests: [{{text: play jazz, route: music}}, {{text: play blues, route: bank}}]"
    ))
    .run(&["test"]);
    assert_has(&output.stdout, &["play blues", "expected bank, got music", "closest to"]);
    assert_has(output.failure(), &["1 of 2 tests failed"]);
}

#[test]
fn eval_reports_accuracy_confusions_and_misses() {
    let project = Project::new(ASSISTANT);
    project.write("cases.csv", "Text;Route;Tag\nplay jazz;music;easy\nwill it snow;weather;easy\nplay blues;bank;odd\nhow do I prune an apple tree;;\n");
    let report = project.run(&["eval", "cases.csv", "--json"]).json();
    assert_eq!(report["overall"], json!({"right": 3, "cases": 4, "accuracy": 0.75}));
    assert_eq!(
        [
            &report["in_scope"]["right"],
            &report["out_of_scope"]["right"],
            &report["tags"]["easy"]["right"],
            &report["routes"]["bank"]["right"]
        ],
        [2, 1, 2, 0]
    );
    assert_eq!(report["confusions"], json!([{"expected": "bank", "got": "music", "cases": 1}]));
    assert_eq!(report["misses"][0]["text"], "play blues");
    assert_has(
        project.run(&["eval", "cases.csv"]).success(),
        &["75.0%", "By route", "By tag", "Most confused", "Misses, the surest first"],
    );
    project.write("cases.jsonl", "{\"text\": \"a\", \"route\": null}\n{\"text\": \"b\", \"route\": \"musik\"}");
    assert_has(project.run(&["eval", "cases.jsonl"]).failure(), &["cases.jsonl:2", "Did you mean `music`?"]);
}

#[test]
fn fit_suggests_a_threshold_that_holds_on_other_cases() {
    let project = Project::new(&ASSISTANT.replace("name: music", "name: music\n    min_confidence: 1"));
    let genres = ["jazz", "rock", "reggae", "opera", "techno", "folk", "soul", "punk"];
    project.write(
        "cases.csv",
        format!("text,route\n{}", genres.map(|genre| format!("play some {genre},music\n")).concat()),
    );
    let fit = &project.run(&["eval", "cases.csv", "--fit", "--json"]).json()["fit"];
    assert_eq!(
        [&fit["fitted_on"], &fit["before"]["right"], &fit["after"]["right"], &fit["after"]["cases"]],
        [4, 0, 4, 4]
    );
    project.write(
        "routes.yaml",
        ASSISTANT
            .replace("name: music", &format!("name: music\n    min_confidence: {}", fit["min_confidence"]["music"])),
    );
    assert_eq!(project.run(&["eval", "cases.csv", "--json"]).json()["overall"]["right"], 8);
}
