//! `pointsman prices`: old prices, prices in other units, and the list for wildcards.

use crate::{model_names::PRICES, support::*};

const ROUTES: &str = "routes: [{name: a, reply: ok}]\n";

fn with_list(config: &str, list: &str) -> Project {
    let project = Project::new(config).env("OPENAI_API_KEY", "key").env("RATE", "1");
    project.write("list.json", list);
    project
}

#[test]
fn update_replaces_old_prices_however_they_are_written_and_shows_each() {
    let config = |a: &str, b: &str, c: &str| {
        format!(
            "backends:
  a: {{provider: openai, price: {a}, model: big}}   # the price that was
  b:
    price:{b}
    provider: openai
    model: tiny   # kept
  c: {{provider: openai, model: tiny, price: {c}}}
  own: {{provider: openai, model: unlisted, price: {{input: 1, output: 1}}}}\n{ROUTES}"
        )
    };
    let (big, tiny) = ("{input: 10000, output: 100000}", "{input: 1000, output: 1000}");
    let old = config(
        "{input: 5, output: 6, above: {tokens: 9, input: 7, output: 8}}",
        "\n      input: 1\n      output: 2",
        tiny,
    );
    for line_end in ["\n", "\r\n"] {
        let project = with_list(&old.replace('\n', line_end), PRICES);
        assert_has(
            project.run(&["prices", "list.json", "--write"]).success(),
            &["`--update` would replace 2 differing prices"],
        );
        let change = format!("price: {{input: 1, output: 2}} -> {tiny}");
        assert_has(
            project.run(&["prices", "list.json", "--update"]).success(),
            &[&change, "`--write` changes 2 backends"],
        );
        assert_eq!(project.read("routes.yaml"), old.replace('\n', line_end));
        assert_has(project.run(&["prices", "list.json", "--update", "--write"]).success(), &[&change, big]);
        assert_eq!(project.read("routes.yaml"), config(big, &format!(" {tiny}"), tiny).replace('\n', line_end));
    }
    for stubborn in [config("&p {input: 5, output: 6}", " *p", tiny), config("{input: '${RATE}', output: 6}", "", tiny)]
    {
        let project = with_list(&stubborn, PRICES);
        assert_has(project.run(&["prices", "list.json", "--update", "--write"]).failure(), &["`a`", "by hand"]);
        assert_eq!(project.read("routes.yaml"), stubborn);
    }
}

#[test]
fn a_wildcard_gets_a_saved_list_which_update_renews() {
    let keys = "server: {api_keys: [{name: k, key: k, budget: {amount: 1, per: day}}]}";
    let project = with_list(
        &format!("backends: {{open: {{provider: openai}}}}\nmodels: {{'*': {{backend: open}}}}\n{ROUTES}{keys}"),
        PRICES,
    );
    project.run(&["check"]).failure();
    assert_has(project.run(&["prices", "list.json", "--write"]).success(), &["Saved the list as prices.json"]);
    project.run(&["check"]).success();
    let dearer = PRICES.replace("0.1}", "0.2}");
    project.write("list.json", &dearer);
    project.run(&["prices", "list.json", "--write"]).success();
    assert_eq!(project.read("prices.json"), PRICES);
    let shown = project.run(&["prices", "list.json", "--write", "--update"]).success();
    assert_has(&shown, &["big: {input: 10000, output: 100000} -> {input: 10000, output: 200000}"]);
    assert_lacks(shown, &["tiny"]);
    assert_eq!((project.read("prices.json"), project.read("routes.yaml").matches("price_list").count()), (dearer, 1));
}

#[test]
fn each_service_takes_one_kind_of_price_from_a_list() {
    let rows = [
        (
            "audio",
            json!({"mode": "audio_transcription", "input_cost_per_second": 1e-4, "output_cost_per_second": 1e-4}),
            "{minute: 0.006}",
        ),
        (
            "audio",
            json!({"mode": "audio_transcription", "input_cost_per_second": 1e-4, "input_cost_per_token": 2e-6}),
            "{input: 2, output: 0}",
        ),
        ("audio", json!({"mode": "audio_speech", "input_cost_per_character": 1.5e-5}), "{characters: 15}"),
        (
            "audio",
            json!({"mode": "audio_speech", "input_cost_per_token": 6e-7, "output_cost_per_second": 2.5e-4}),
            "{minute: 0.015}",
        ),
        ("images", json!({"mode": "image_generation", "output_cost_per_image": 0.04}), "{image: 0.04}"),
        (
            "images",
            json!({"mode": "image_generation", "input_cost_per_token": 5e-6, "input_cost_per_image_token": 1e-5, "output_cost_per_image_token": 4e-5}),
            "{input: 5, output: 40, image_input: 10}",
        ),
        (
            "rerank",
            json!({"mode": "rerank", "input_cost_per_query": 0.002, "input_cost_per_token": 0}),
            "{search: 0.002}",
        ),
    ];
    let list = rows
        .iter()
        .zip(0..)
        .map(|((_, entry, _), at)| (format!("m{at}"), with(entry.clone(), json!({"litellm_provider": "openai"}))));
    let backends = rows
        .iter()
        .zip(0..)
        .map(|((api, ..), at)| format!("  b{at}: {{provider: openai, api: {api}, model: m{at}}}\n"));
    let project = with_list(
        &format!("backends:\n{}{ROUTES}", backends.collect::<String>()),
        &list.collect::<Value>().to_string(),
    );
    project.run(&["prices", "list.json", "--write"]).success();
    for ((.., price), at) in rows.iter().zip(0..) {
        assert_has(project.read("routes.yaml"), &[&format!("model: m{at}, price: {price}}}")]);
    }
    project.run(&["check"]).success();
    project.write(
        "routes.yaml",
        format!("backends: {{b: {{provider: openai, api: images, price: {{minute: 1}}}}}}\n{ROUTES}"),
    );
    assert_has(project.run(&["check"]).failure(), &["add `image`"]);
}
