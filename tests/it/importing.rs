//! From `eval`'s misses to examples, by `examples import` and by `utterances_file`.

use crate::support::*;

fn json_lines(rows: impl IntoIterator<Item = Value>) -> String {
    rows.into_iter().map(|row| format!("{row}\n")).collect()
}

#[test]
fn eval_lists_every_miss_and_writes_a_file_that_mends_them() {
    let project = Project::new(ASSISTANT);
    let misses = (1..=27).map(|number| json!({"text": format!("llama {number} needs a haircut"), "route": "bank"}));
    let later = json!({"messages": dialogue(&["hello", "Hi.", "and the alpaca?"])["messages"], "route": "bank"});
    project
        .write("cases.jsonl", json_lines(misses.chain([later, json!({"text": "play some jazz", "route": "music"})])));
    assert_eq!(project.run(&["eval", "cases.jsonl", "--json"]).json()["misses"].as_array().unwrap().len(), 28);
    let run = project.run(&["eval", "cases.jsonl", "--misses", "misses.jsonl"]);
    assert_eq!(run.stdout.matches("needs a haircut").count(), 27);
    assert_has(run.stderr, &["Wrote 27 cases", "Left out 1"]);
    assert_has(project.run(&["eval", "cases.jsonl", "--misses", "./cases.jsonl"]).failure(), &["overwrite"]);
    assert_has(project.run(&["eval", "cases.jsonl", "--misses", "misses.csv"]).failure(), &[".jsonl"]);

    assert_has(project.run(&["examples", "import", "misses.jsonl"]).success(), &["Imported 27 examples"]);
    assert!(project.run(&["eval", "cases.jsonl", "--json"]).json()["overall"]["right"].as_u64() >= Some(28));
}

#[test]
fn import_takes_a_file_as_people_save_it_and_all_of_it_or_none() {
    let project = Project::new(&format!("{ASSISTANT}tests: [{{text: play some blues, route: music}}]"));
    let count = || project.run(&["examples", "list", "--json"]).json()["examples"].as_array().unwrap().len();
    for (rows, problem) in [
        ("text,route\nshear the llama,bank\nfeed the llama,bnak\n", "taught.csv:3: no route is named `bnak`"),
        ("text,route\nshear the llama,bank\nShear the  llama,music\n", "taught.csv:3: line 2 gives the same text"),
        ("text\nshear the llama\n", "`route` is missing"),
        ("", "holds no examples"),
    ] {
        project.write("taught.csv", rows);
        assert_has(project.run(&["examples", "import", "taught.csv"]).failure(), &[problem]);
        assert_eq!(count(), 0);
    }
    let saved =
        "\u{feff}Our labels\r\n\r\nText;Route;Answer\r\nshear the llama;bank;Yes\r\n;;\r\nplay some blues;;No\r\n";
    project.write("taught.csv", saved.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>());
    let imported = project.run(&["examples", "import", "taught.csv"]).success();
    assert_has(imported, &["Imported 2 examples", "bank  1", "chat  1", "They break `tests[0]`"]);
    assert_eq!(project.run(&["route", "shear the llama", "--json"]).json()["route"], "bank");
}

#[test]
fn a_file_of_cases_serves_as_utterances() {
    let project = Project::new(
        "routing: {default: chat}
routes:
  - {name: farm, utterances_file: cases.jsonl, reply: '-'}
  - {name: chat, utterances_file: cases.jsonl, reply: '-'}",
    );
    let rows = [
        json!({"text": "shear the llama", "route": "farm", "tag": "short"}),
        json!({"messages": [{"role": "system", "content": "Be brief."}, user("milk the goats")], "route": "farm"}),
        json!({"messages": dialogue(&["milk the goats", "Done.", "and on sunday?"])["messages"], "route": "farm"}),
        json!({"text": "feed the hens", "routes": ["farm"]}),
        json!({"text": "feed the hens and tell me a joke", "routes": ["farm", "chat"]}),
        json!({"text": "tell me a joke", "route": null}),
    ];
    project.write("cases.jsonl", json_lines(rows));
    let checked = project.run(&["check"]);
    assert_has(format!("{}{}", checked.stdout, checked.stderr), &["4 utterances", "empty in 1 row, first on line 6"]);
    let nearest = &project.run(&["route", "milk the goats", "--json"]).json()["nearest"][0];
    assert_eq!((&nearest["text"], &nearest["route"]), (&json!("milk the goats"), &json!("farm")));
}
