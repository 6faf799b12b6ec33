//! Property tests of the loader.

use proptest::{
    collection::vec,
    prelude::*,
    sample::Index,
    test_runner::{Config, RngSeed},
};
use serde_json::json;

use pointsman_base::error::Fault;

use super::Location;

const SAMPLE: &str = "server: {max_body: 1MiB, api_keys: [{name: k, key: hunter2-secret, routes: [a]}]}
backends:
  m: {url: 'http://h/v1', api_key: hunter2-secret, timeouts: {idle: 5s}, fallback: [n]}
  n: {urls: [{url: 'http://g', weight: 2}], context_window: 9}
tools: {t: {http: {url: 'http://h/{x}'}, bind: {x: key.name}}}
knowledge: {d: {paths: ['*.md']}}
routing: {default: a, judge: {backend: m}}
routes:
  - {name: a, backend: m, tools: [t, d], when: {regex: '^a', key: k}, on_error: b}
  - {name: b, utterances: [x, 4], backend: n, knowledge: {source: d, long_context: n}}
tests: [{text: x, route: b}]
";

fn load(text: &str) -> Result<super::Config, Fault> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("routes.yaml"), text).unwrap();
    Location { path: folder.path().join("routes.yaml"), listen: None, store: None }.load().0
}

#[test]
fn the_sample_is_valid() {
    assert_eq!(load(SAMPLE).unwrap().routes.len(), 2);
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_damaged_config_loads_whole_or_names_its_file(edits in vec((any::<Index>(), 0..6_usize, r#"[\[\]{}:,&*!|>'"$#\n\t a0-]{0,2}"#), 1..3)) {
        let mut text = SAMPLE.to_string();
        for (position, length, inserted) in edits {
            let start = position.index(text.len());
            text.replace_range(start..text.len().min(start + length), &inserted);
        }
        match load(&text) {
            Ok(config) => prop_assert!(config.routing.default < config.routes.len()),
            Err(Fault(message)) => prop_assert!(message.contains("routes.yaml") && !message.contains("hunter2-secret"), "{}", message),
        }
    }

    #[test]
    fn an_utterance_stays_as_typed(text in r"[!-~]([ -~é日]|\$\{HOME\}){0,12}[!-~]") {
        let config = load(&json!({"routes": [{"name": "a", "reply": text, "utterances": [text]}]}).to_string()).unwrap();
        prop_assert_eq!(&config.routes[0].utterances, &[text]);
    }
}
