//! Audio, images, reranking, moderation and legacy completions, and Azure's paths.

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::*;

/// The recording comes first, so that the model's name is known only at the end.
fn form(file: &[u8], fields: &[(&str, &str)]) -> Vec<u8> {
    let head =
        "--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a.wav\"\r\nContent-Type: audio/wav\r\n\r\n";
    let field = |(name, text): &(&str, &str)| {
        format!("\r\n--b\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n{text}")
    };
    [head.as_bytes(), file, fields.iter().map(field).collect::<String>().as_bytes(), b"\r\n--b--\r\n"].concat()
}

fn upload(gateway: &Gateway, path: &str, body: Vec<u8>) -> reqwest::RequestBuilder {
    let request = gateway.client.post(format!("{}{path}", gateway.origin));
    request.header("content-type", "multipart/form-data; boundary=b").body(body)
}

async fn post(gateway: &Gateway, path: &str, body: Value) -> Reply {
    Reply::to(gateway.post(&format!("/v1/{path}"), body).bearer_auth("k")).await
}

/// 30 seconds: 8,000 samples a second, of one byte each.
fn wave() -> Vec<u8> {
    let mut file = b"RIFF\0\0\0\0WAVEfmt \x10\0\0\0\x01\0\x01\0\x40\x1f\0\0\xff\xff\xff\x7f\x01\0\x08\0".to_vec();
    file.resize(240_000, b'x');
    file
}

async fn services() -> Backend {
    Backend::start(|call| match call.target.trim_start_matches("/v1/") {
        "audio/transcriptions" if call.body.contains("srt") => {
            vec![head(200, "text/plain"), send("1\n00:00:00,000 --> 00:02:00,000\nHi\n")]
        }
        "audio/transcriptions" => replies(200, json!({"text": "Hi", "usage": {"type": "duration", "seconds": 60}})),
        "audio/translations" => vec![head(200, "text/html"), send("<b>Hi</b>")],
        "audio/speech" => vec![head(200, "audio/mpeg"), send("sound")],
        "images/generations" => replies(200, json!({"data": [{"url": "a"}, {"url": "b"}]})),
        "images/edits" => {
            let usage = json!({"input_tokens": 30, "output_tokens": 100, "input_tokens_details": {"image_tokens": 20}});
            replies(200, json!({"data": [{"b64_json": "a"}], "usage": usage}))
        }
        "rerank" => replies(200, json!({"results": [], "meta": {"billed_units": {"search_units": 3}}})),
        "moderations" => replies(200, json!({"results": [{"flagged": false}]})),
        "completions" => replies(200, json!({"choices": [{"text": "a"}], "usage": usage()})),
        "embeddings" => replies(200, json!({"data": [], "usage": {"prompt_tokens": 4}})),
        _ => says(call, "chat"),
    })
    .await
}

#[tokio::test]
async fn each_kind_fails_over_and_is_priced_in_its_own_units() {
    let (good, down) = (services().await, Backend::playing(replies(503, "{}")).await);
    let pair = |name: &str, api: &str, price: &str| {
        let keys = format!("api: {api}, price: {{{price}}}");
        format!(
            "  {name}: {{url: '{}', model: first, fallback: [{name}2], {keys}}}\n  {name}2: {{url: '{}', model: second, {keys}}}\n",
            down.url, good.url
        )
    };
    let backends = [
        pair("ears", "audio", "minute: 1"),
        pair("voice", "audio", "characters: 100000"),
        pair("pen", "images", "image: 2"),
        pair("brush", "images", "input: 1000, image_input: 2000, output: 10000"),
        pair("sorter", "rerank", "search: 1"),
        pair("censor", "moderations", "input: 0"),
        pair("old", "completions", "input: 1000, output: 1000"),
    ];
    let server = "server: {admin_key: sesame, api_keys: [{name: k, key: k, budget: {amount: 13, per: day, then: a}}]}";
    let gateway =
        Gateway::start(&format!("{server}\nbackends:\n{}routes: [{{name: a, reply: ok}}]", backends.concat())).await;
    let send_form = async |path: &str, file: &[u8], fields: &[(&str, &str)]| {
        Reply::to(upload(&gateway, &format!("/v1/{path}"), form(file, fields)).bearer_auth("k")).await
    };
    assert_eq!(send_form("audio/transcriptions", b"x", &[("model", "ears")]).await.json()["text"], "Hi");
    assert_has(
        good.last_call().body,
        &["name=\"model\"\r\n\r\nsecond\r\n", "filename=\"a.wav\"\r\nContent-Type: audio/wav\r\n\r\nx\r\n"],
    );
    send_form("audio/transcriptions", b"x", &[("model", "ears"), ("response_format", "srt")]).await;
    let page = send_form("audio/translations", &wave(), &[("model", "ears")]).await;
    assert_eq!((&*page.body, page.header("content-type")), ("<b>Hi</b>", "text/plain; charset=utf-8"));
    let speech = post(&gateway, "audio/speech", json!({"model": "voice", "input": "héllo", "voice": "a"})).await;
    assert_eq!(
        [&speech.body, speech.header("content-type"), speech.header("x-pointsman-backend")],
        ["sound", "audio/mpeg", "voice2"]
    );
    assert_eq!(good.last_call().json(), json!({"model": "second", "input": "héllo", "voice": "a"}));
    assert_eq!(
        post(&gateway, "images/generations", json!({"prompt": "a cat"})).await.header("x-pointsman-backend"),
        "pen2"
    );
    send_form("images/edits", b"\x89PNG", &[("model", "brush"), ("prompt", "a hat")]).await;
    post(&gateway, "moderations", json!({"input": "hi"})).await;
    post(&gateway, "completions", json!({"model": "old", "prompt": "hi"})).await;
    let unpriced = send_form("audio/transcriptions", b"x", &[("model", "voice")]).await;
    assert_eq!(unpriced.json()["error"]["code"], "model_unpriced");
    post(&gateway, "rerank", json!({"model": "sorter", "query": "a", "documents": ["b"]})).await;

    gateway.await_metric("requests_total", &["200"], 9.0).await;
    let spend = gateway.admin("spend?by=purpose").await;
    let groups = spend["groups"].as_array().unwrap().iter().filter(|it| it["purpose"].is_string());
    let costs: Value = groups.map(|it| (it["purpose"].as_str().unwrap(), it["cost"].clone())).collect();
    let expected = json!({"image": 5.05, "transcription": 3.5, "rerank": 3.0, "speech": 0.5, "completion": 0.01, "moderation": 0.0});
    assert_eq!((costs, &spend["total"]["saving"]), (expected, &json!(0.0)));
    assert_eq!(gateway.metric("cost_total", &["route=\"audio\""]).await, 4.0);
    assert_eq!(post(&gateway, "images/generations", json!({"prompt": "a cat"})).await.status, 200);
    assert_eq!(
        post(&gateway, "images/generations", json!({"prompt": "a cat"})).await.json()["error"]["code"],
        "insufficient_quota"
    );
}

#[tokio::test]
async fn a_picture_is_charged_by_its_size_and_quality() {
    let painter = Backend::start(|call| match call.body.contains("choose for me") {
        true => replies(200, json!({"data": [{"url": "a"}], "size": "1024x1792", "quality": "hd"})),
        false => replies(200, json!({"data": [{"url": "a"}]})),
    })
    .await;
    let pictures = "[{size: 1024x1792, image: 2}, {quality: hd, image: 3}, {size: 1024x1792, quality: hd, image: 5}, \
        {size: 256x256, image: 4}, {size: 512x512, quality: standard, image: 0.5}]";
    let backend =
        format!("{{url: '{}', model: m, api: images, price: {{image: 1, pictures: {pictures}}}}}", painter.url);
    let gateway = Gateway::start(&format!("backends: {{pen: {backend}}}\nroutes: [{{name: a, reply: ok}}]")).await;
    let drawings = [
        (json!({}), 1.0),
        (json!({"size": "auto", "quality": null}), 1.0),
        (json!({"size": "1792x1024"}), 1.0),
        (json!({"size": "1024x1792"}), 2.0),
        (json!({"quality": "HD"}), 3.0),
        (json!({"size": "1024x1792", "quality": "hd"}), 5.0),
        (json!({"size": "256x256", "quality": "hd"}), 4.0),
        (json!({"size": "512x512"}), 0.5),
        (json!({"size": "auto", "prompt": "choose for me"}), 5.0),
    ];
    let mut spent = 0.0;
    for (fields, price) in drawings {
        assert_eq!(post(&gateway, "images/generations", with(json!({"prompt": "a cat"}), fields)).await.status, 200);
        spent += price;
        gateway.await_metric("cost_total", &[], spent).await;
    }
    Reply::to(upload(&gateway, "/v1/images/edits", form(b"PNG", &[("prompt", "a hat"), ("size", "1024x1792")]))).await;
    gateway.await_metric("cost_total", &[], spent + 2.0).await;
    assert_eq!(gateway.metric("cost_total", &[]).await, spent + 2.0);
}

#[tokio::test]
async fn a_name_in_models_reaches_any_endpoint_also_by_azures_paths() {
    let backend = services().await;
    let gateway = Gateway::start(&format!(
        "server: {{api_keys: [{{name: k, key: k}}, {{name: few, key: few, routes: [a]}}]}}
backends: {{open: {{url: '{0}'}}, ears: {{url: '{0}', model: whisper-1, api: audio}}}}
models: {{'openai/*': {{backend: open}}, listen: {{backend: ears}}}}
routes: [{{name: a, reply: ok}}]",
        backend.url
    ))
    .await;
    let body = with(ask("hi"), json!({"model": "ignored", "input": "hi", "prompt": "hi"}));
    for path in ["chat/completions", "completions", "embeddings", "audio/speech", "images/generations"] {
        for name in ["openai/x", "openai%2Fx"] {
            let asking = gateway.post(&format!("/openai/deployments/{name}/{path}?api-version=2024-10-21"), &body);
            assert_eq!(Reply::to(asking.header("api-key", "k")).await.status, 200, "{path}");
            let call = backend.last_call();
            assert_eq!((call.target.clone(), &call.json()["model"]), (format!("/v1/{path}"), &json!("x")));
        }
    }
    let asking = upload(&gateway, "/openai/deployments/listen/audio/transcriptions", form(b"x", &[]));
    assert_eq!(Reply::to(asking.header("api-key", "k")).await.json()["text"], "Hi");
    for path in ["/openai/v1/responses", "/openai/responses?api-version=preview"] {
        Reply::to(gateway.post(path, json!({"input": "hi", "store": false})).header("api-key", "k")).await.id();
    }

    assert_has(post(&gateway, "audio/speech", json!({"model": "listn", "input": "a"})).await.error(404), &["`listen`"]);
    assert_has(post(&gateway, "rerank", json!({"model": "listen"})).await.error(404), &["for rerank"]);
    assert_has(post(&gateway, "moderations", json!({"input": "a"})).await.error(404), &["api: moderations"]);
    assert_has(post(&gateway, "audio/transcriptions", json!({"model": "listen"})).await.error(400), &["multipart"]);
    post(&gateway, "completions", json!({"model": "openai/x", "Model": "y"})).await.error(400);
    let speech = json!({"model": "listen", "input": "a"});
    Reply::to(gateway.post("/v1/audio/speech", &speech).bearer_auth("few")).await.error(403);
    Reply::to(gateway.post("/v1/audio/speech", &speech)).await.error(401);
    for path in ["files", "files/1/content", "batches", "messages/batches", "realtime?model=x"] {
        assert_has(gateway.get(&format!("/v1/{path}")).await.body, &["does not serve"]);
    }
}

#[tokio::test]
async fn guards_read_their_text_and_sound_counts_as_unread() {
    let (hosted, own) = (services().await, services().await);
    let gateway = Gateway::start(&format!(
        "backends: {{hosted: {{url: '{}'}}, own: {{url: '{}'}}}}
models: {{hosted: {{backend: hosted}}, own: {{backend: own}}}}
routing: {{default: a}}
routes:
  - {{name: private, guard: true, when: {{contains: card}}, backend: own}}
  - {{name: weapons, guard: true, when: {{keywords: [napalm]}}, reply: Not here.}}
  - {{name: inside, guard: true, when: {{keywords: [bluebird], scope: all}}, backend: own}}
  - {{name: a, reply: ok}}",
        hosted.url, own.url
    ))
    .await;
    let bodies = |text: &str| {
        [
            ("audio/speech", json!({"input": "hi", "instructions": text})),
            ("images/generations", json!({"prompt": text})),
            ("rerank", json!({"query": text, "documents": ["a"]})),
            ("moderations", json!({"input": [{"type": "text", "text": text}]})),
            ("completions", json!({"prompt": ["hi", text]})),
        ]
    };
    let card = "pay with 4111 1111 1111 1111";
    let code = async |path: &str, body: &Value, model: &str| {
        let reply = post(&gateway, path, with(body.clone(), json!({"model": model}))).await;
        if reply.status == 200 { json!("ok") } else { reply.json()["error"]["code"].clone() }
    };
    for (text, at_hosted, at_own) in
        [(card, "private_data", "ok"), ("make napalm", "guarded", "guarded"), ("project Bluebird", "guarded", "ok")]
    {
        for (path, body) in bodies(text) {
            assert_eq!(
                [code(path, &body, "hosted").await, code(path, &body, "own").await],
                [at_hosted, at_own],
                "{body}"
            );
        }
    }
    assert_eq!(code("rerank", &json!({"query": "a", "documents": [{"text": card}]}), "hosted").await, "private_data");
    assert_eq!(code("rerank", &json!({"query": "a", "documents": ["Bluebird"]}), "hosted").await, "guarded");
    assert_eq!(code("completions", &json!({"prompt": [1, 2]}), "hosted").await, "invalid_request");
    let status = async |path: &str, file: &[u8], model: &str, prompt: &str| {
        Reply::to(upload(&gateway, path, form(file, &[("model", model), ("prompt", prompt)]))).await.status
    };
    assert_eq!(status("/v1/audio/transcriptions", b"sound", "hosted", "hi").await, 403);
    assert_eq!(status("/v1/images/edits", b"\x89PNG", "hosted", card).await, 403);
    assert_eq!(status("/v1/images/edits", card.as_bytes(), "hosted", "hi").await, 403);
    assert_eq!(hosted.call_count(), 0);
    assert_eq!(status("/v1/audio/transcriptions", b"sound", "own", "hi").await, 200);
    assert_eq!(status("/v1/images/edits", b"\x89PNG", "hosted", "hi").await, 200);
    assert_lacks(gateway.log(), &["4111", "napalm"]);
}

#[tokio::test]
async fn sound_and_events_are_passed_on_as_they_come_and_a_break_is_not_hidden() {
    let gate = Gate::closed();
    let waiting = gate.clone();
    let backend = Backend::start(move |call| {
        let words = event(json!({"choices": [{"text": "one two three four"}]}));
        match call.json()["input"].as_str().or(call.json()["prompt"].as_str()).unwrap() {
            "slow" => vec![head(200, "audio/wav"), send("first"), Step::Wait(waiting.clone()), send("second")],
            "cut" => vec![head(200, "audio/wav"), send("first"), Step::Pause(PATIENCE / 600), Step::Drop],
            "left" => vec![head(200, "text/javascript"), send("first"), Step::Hang],
            "whole" => vec![event_stream(), words, event("[DONE]")],
            "broken" => vec![event_stream(), words, Step::Drop],
            "refused" => vec![event_stream(), event(json!({"error": {"message": "too long", "code": 400}}))],
            _ => vec![head(200, "text/html"), send("<html>")],
        }
    })
    .await;
    let gateway = Gateway::start(&format!(
        "backends: {{m: {{url: '{}', model: m, api: [audio, completions], retries: 0}}}}\nroutes: [{{name: a, reply: ok}}]",
        backend.url
    ))
    .await;
    let speak =
        async |text: &str| gateway.post("/v1/audio/speech", json!({"model": "m", "input": text})).send().await.unwrap();
    let mut slow = speak("slow").await;
    assert_eq!(slow.chunk().await.unwrap().unwrap(), "first");
    gate.open();
    assert_eq!(slow.text().await.unwrap(), "second");
    assert!(speak("cut").await.bytes().await.is_err());
    assert_eq!(speak("left").await.headers()["content-type"], "application/octet-stream");
    eventually("the backend's connection is closed", async || backend.hang_ups() == 1).await;
    assert_eq!(speak("page").await.status(), 502);

    let complete =
        async |text: &str| post(&gateway, "completions", json!({"model": "m", "prompt": text, "stream": true})).await;
    let whole = complete("whole").await;
    assert_eq!(whole.events(), [json!({"choices": [{"text": "one two three four"}]}), json!("[DONE]")]);
    let line = gateway.line_of(&whole).await;
    assert!(line["status"] == 200 && line["usage_estimated"] == true && line["completion_tokens"].as_u64() >= Some(4));
    assert_eq!(complete("broken").await.events()[1]["error"]["code"], "backend_interrupted");
    let refused = complete("refused").await;
    assert_eq!((refused.status, &refused.json()["error"]["message"]), (400, &json!("too long")));
    complete("page").await.error(502);
}

#[tokio::test]
async fn an_upload_counts_against_the_memory_for_bodies_and_a_larger_one_is_refused_unread() {
    const SIZE: usize = 25_000_000;
    let gate = Gate::closed();
    let backend =
        Backend::playing([vec![Step::Wait(gate.clone())], replies(200, json!({"text": "Hi"}))].concat()).await;
    let gateway = Gateway::start(&format!(
        "server: {{max_body: 30MB, limits: {{buffered_bodies: 60MB}}}}
backends: {{ears: {{url: '{}', model: m, api: audio}}}}\nroutes: [{{name: a, reply: ok}}]",
        backend.url
    ))
    .await;
    let body = form(&vec![b'x'; SIZE], &[("model", "ears")]);
    let transcribe = || Reply::to(upload(&gateway, "/v1/audio/transcriptions", body.clone()));
    let first = tokio::spawn(transcribe());
    eventually("the backend has the upload", async || backend.call_count() == 1).await;
    assert_has(transcribe().await.error(503), &["request bodies in memory"]);
    gate.open();
    assert_eq!((first.await.unwrap().status, transcribe().await.status), (200, 200));
    assert!(backend.last_call().body.len() > SIZE);

    let mut client = tokio::net::TcpStream::connect(gateway.origin.trim_start_matches("http://")).await.unwrap();
    let head = "POST /v1/audio/transcriptions HTTP/1.1\r\nhost: localhost\r\ncontent-length: 40000000\r\n\r\n";
    client.write_all(head.as_bytes()).await.unwrap();
    let mut status = [0; 12];
    client.read_exact(&mut status).await.unwrap();
    assert_eq!(&status, b"HTTP/1.1 413");
}

#[tokio::test]
async fn an_endpoint_that_a_chat_server_lacks_does_not_count_against_it() {
    let main =
        Backend::start(|call| if call.target.contains("chat") { says(call, "main") } else { replies(503, "{}") }).await;
    let spare = services().await;
    let gateway = Gateway::start(&format!(
        "backends: {{main: {{url: '{}', model: m, fallback: [spare]}}, spare: {{url: '{}', model: m}}}}
models: {{m: {{backend: main}}}}\nroutes: [{{name: a, backend: main}}]",
        main.url, spare.url
    ))
    .await;
    for path in ["embeddings", "audio/speech"].repeat(5) {
        assert_eq!(post(&gateway, path, json!({"model": "m", "input": "a"})).await.status, 200);
    }
    assert_eq!((main.call_count(), &*gateway.chat(ask("hi")).await.content()), (10, "main"));
}
