//! Encoders other than the default, and encoders that fail.

use crate::support::*;

#[tokio::test]
async fn a_swapped_encoder_embeds_everything_anew_and_needs_no_new_thresholds() {
    let gateway = Gateway::start(ASSISTANT).await;
    let own = gateway.metric("embedded_texts_total", &[]).await;
    let mut counts = vec![own];
    for model in ["all-MiniLM-L12-v2", "intfloat/e5-small-v2"] {
        let config = format!("{ASSISTANT}encoder: {{model: {model}}}");
        // Downloaded first, because a reload is not awaited for long.
        gateway.project.write(
            "download.yaml",
            format!("encoder: {{model: {model}}}\nroutes: [{{name: a, reply: x, utterances: [hi]}}]"),
        );
        gateway.project.run(&["route", "hi", "-c", "download.yaml", "--store", "other"]).success();
        assert!(gateway.edit("routes.yaml", config).await);
        counts.push(gateway.metric("embedded_texts_total", &[]).await);
        gateway.expect(ask("is it going to be sunny on Friday?"), "weather/semantic").await;
        gateway.expect(ask("let me listen to some reggae"), "music/semantic").await;
        gateway.expect(ask("how do I prune an apple tree"), "chat/default").await;
    }
    // Only the default encoder's vectors of the built-in texts are shipped.
    assert!(counts[1] - counts[0] > own && counts[2] - counts[1] == counts[1] - counts[0], "{counts:?}");
}

#[test]
fn a_multilingual_encoder_matches_other_languages_against_english() {
    let tests = "
encoder: {model: paraphrase-multilingual-MiniLM-L12-v2}
tests:
- {text: '¿Va a llover mañana en Madrid?', route: weather}
- {text: '¿Cuánto dinero hay en mi cuenta?', route: bank}
- {text: 'Spiel bitte ein Lied von Queen', route: music}
- {text: 'Wie wird das Wetter am Wochenende?', route: weather}
- {text: '我的账户里还有多少钱？', route: bank}
- {text: '明天会下雨吗？', route: weather}
- {text: 'Wie schneide ich einen Apfelbaum?', route: chat}";
    assert_has(Project::new(&format!("{ASSISTANT}{tests}")).run(&["test"]).success(), &["7 tests passed"]);
}

/// Counts of hashed words, in reverse order of index. It takes 8 texts at most, and refuses one that ends in "fail".
pub fn embeddings(call: &Call) -> Script {
    let inputs: Vec<String> = serde_json::from_value(call.json()["input"].clone()).unwrap();
    if inputs.len() > 8 || inputs.iter().any(|input| input.ends_with(" fail")) {
        return replies(400, json!({"error": {"message": "refused"}}));
    }
    let data = inputs.iter().enumerate().rev().map(|(index, input)| {
        let mut vector = [0.01; 128];
        input.split(' ').for_each(|word| vector[usize::from(blake3::hash(word.as_bytes()).as_bytes()[0] % 128)] += 1.0);
        json!({"index": index, "embedding": &vector[..]})
    });
    replies(200, json!({"data": data.collect::<Vec<_>>()}))
}

pub fn remote(backend: &Backend) -> String {
    let config =
        ASSISTANT.replace("backends:", &format!("backends:\n  vectors: {{url: '{}', model: words}}", backend.url));
    format!("encoder: {{backend: vectors, batch_size: 8}}\n{config}")
}

#[tokio::test]
async fn a_remote_encoder_is_called_in_batches_and_fails_open_unless_there_are_guards() {
    let backend = Backend::start(embeddings).await;
    let gateway = Gateway::start(&remote(&backend)).await;
    assert!(backend.calls().len() > 2 && backend.last_call().target == "/v1/embeddings");
    gateway.expect(ask("skip to the next song now"), "music/semantic").await;
    for failures in [1.0, 2.0] {
        gateway.expect(ask("skip to the next song or fail"), "chat/default").await;
        assert_eq!(gateway.metric("routing_failures_total", &["encoder"]).await, failures, "a failure is not cached");
    }
    gateway.await_log("could not be matched by meaning").await;
    assert!(
        gateway
            .edit("routes.yaml", remote(&backend) + "  - {name: no, guard: true, reply: x, utterances: [secret plans]}")
            .await
    );
    assert_has(
        gateway.chat(with(ask("this will fail"), json!({"model": "route/hours"}))).await.error(503),
        &["guards"],
    );
}

#[tokio::test]
async fn a_starting_gateway_is_healthy_but_not_ready() {
    let gate = Gate::closed();
    let held = gate.clone();
    let backend = Backend::start(move |call| [vec![Step::Wait(held.clone())], embeddings(call)].concat()).await;
    let gateway = Project::new(&remote(&backend)).launch().await;
    assert_eq!((gateway.get("/healthz").await.status, gateway.get("/readyz").await.status), (200, 503));
    let (reply, ()) = tokio::join!(gateway.chat(ask("what are your opening hours?")), async { gate.open() });
    assert_eq!((&*reply.content(), gateway.get("/readyz").await.status), ("From 9 to 5.", 200));
}

#[test]
fn a_downloaded_encoder_works_offline_and_a_missing_one_names_the_fix() {
    let offline = Project::new(ASSISTANT).env("HF_HUB_OFFLINE", 1);
    assert_has(offline.run(&["route", "play jazz"]).success(), &["music"]);
    let without_cache = offline.clone().env("HF_HUB_CACHE", offline.path("empty").display());
    assert_has(without_cache.run(&["route", "hi"]).failure(), &["cannot download the encoder", "encoder.path"]);
    let project = Project::new(&format!("{ASSISTANT}encoder: {{path: model}}"));
    assert_has(project.run(&["route", "hi"]).failure(), &["has no model.onnx", "encoder.path"]);
    project.write("model/model.onnx", "junk");
    project.write("model/tokenizer.json", "junk");
    assert_has(project.run(&["route", "hi"]).failure(), &["tokenizer.json", "Fetch its files again"]);
}
