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

#[test]
fn a_lists_sizes_and_qualities_become_the_pictures_of_their_model() {
    let entry = |provider: &str, costs| with(json!({"litellm_provider": provider, "mode": "image_generation"}), costs);
    let list = json!({
        "hd/1000-x-2000/pen": entry("openai", json!({"input_cost_per_pixel": 5.99999e-8})),
        "pen": entry("openai", json!({"input_cost_per_image": 0.04})),
        "500-x-500/pen": entry("openai", json!({"input_cost_per_image": 0.02, "input_cost_per_pixel": 1e-9})),
        "100-x-100/pen": entry("openai", json!({"input_cost_per_pixel": 0})),
        "xai/standard/1000-x-1000/pen": entry("xai", json!({"input_cost_per_pixel": 5e-8})),
        "xai/hd/1000-x-1000/pen": entry("xai", json!({"input_cost_per_pixel": 9e-8})),
        "brush": entry("openai", json!({"input_cost_per_token": 5e-6, "output_cost_per_image_token": 4e-5})),
        "high/1000-x-1000/brush": entry("openai", json!({"input_cost_per_image": 0.2})),
    });
    let rows = [
        (
            "provider: openai, model: pen",
            r#"{image: 0.04, pictures: [{size: "1000x2000", quality: "hd", image: 0.12}, {size: "500x500", image: 0.02}]}"#,
        ),
        (
            "provider: xai, api_key: k, model: pen",
            r#"{image: 0.09, pictures: [{size: "1000x1000", quality: "standard", image: 0.05}, {size: "1000x1000", quality: "hd", image: 0.09}]}"#,
        ),
        ("provider: openai, model: brush", "{input: 5, output: 40}"),
    ];
    let backends = rows.iter().zip(0..).map(|((keys, _), at)| format!("  b{at}: {{api: images, {keys}}}\n"));
    let project = with_list(&format!("backends:\n{}{ROUTES}", backends.collect::<String>()), &list.to_string());
    project.run(&["prices", "list.json", "--write"]).success();
    for (keys, price) in rows {
        assert_has(project.read("routes.yaml"), &[&format!("{keys}, price: {price}}}")]);
    }
    assert_has(project.run(&["prices", "list.json", "--update"]).success(), &["There is nothing to add"]);

    let slips = [
        ("input: 1, pictures: [{size: 1x1, image: 1}]", "add `image` beside it"),
        ("image: 1, pictures: [{image: 1}]", "name a `size`, a `quality` or both"),
        ("image: 1, pictures: [{size: 1024 x 1792, image: 1}]", "no picture has `1024 x 1792`"),
        ("image: 1, pictures: [{quality: auto, image: 1}]", "no picture has `auto`"),
        ("image: 1, pictures: [{quality: hd}]", "pictures[0].image: this key is required"),
        ("image: 1, pictures: [{quality: hd, image: -1}]", "pictures[0].image"),
    ];
    for (price, message) in slips {
        project.write(
            "routes.yaml",
            format!("backends: {{b: {{provider: openai, api: images, price: {{{price}}}}}}}\n{ROUTES}"),
        );
        assert_has(project.run(&["check"]).failure(), &[message]);
    }
}
