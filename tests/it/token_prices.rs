//! Every kind of token that a provider reports has its price. The usage is scripted, in each provider's own shape.

use crate::support::*;

/// The report's total after one request, to a backend that answers with `script`.
async fn total_after(api: &str, price: &str, streams: bool, script: Script) -> Value {
    let backend = Backend::playing(script).await;
    let gateway = Gateway::before(&backend, &format!("api: {api}, model: m, price: {{{price}}}")).await;
    let reply = gateway.chat(with(ask("hi"), json!({"stream": streams}))).await;
    reply.content();
    gateway.line_of(&reply).await;
    gateway.admin("spend").await["total"].clone()
}

fn message(usage: Value) -> Value {
    json!({"id": "m", "type": "message", "role": "assistant", "content": [{"type": "text", "text": "hi"}],
           "stop_reason": "end_turn", "usage": usage})
}

fn chat(usage: Value) -> Script {
    replies(200, with(completion(json!({"content": "hi"})), json!({"usage": usage})))
}

#[tokio::test]
async fn a_longer_lived_cache_has_the_price_of_its_tier() {
    let of_anthropic =
        message(json!({"input_tokens": 1000, "output_tokens": 100, "cache_creation_input_tokens": 110_000,
        "cache_creation": {"ephemeral_5m_input_tokens": 10_000, "ephemeral_1h_input_tokens": 100_000}}));
    let details = json!({"cache_write_tokens": 110_000, "cache_write_tokens_details": {"ttl_30m_tokens": 10_000, "ttl_12h_tokens": 100_000}});
    let of_responses = json!({"id": "r", "object": "response", "status": "completed", "output": [],
        "usage": {"input_tokens": 111_000, "output_tokens": 100, "input_tokens_details": details}});
    let of_chat = chat(json!({"prompt_tokens": 111_000, "completion_tokens": 100, "prompt_tokens_details": details}));
    for (api, script, more, cost) in [
        ("messages", replies(200, &of_anthropic), "", 0.428),
        ("responses", replies(200, &of_responses), "", 0.528),
        ("chat", of_chat.clone(), "", 0.528),
        ("messages", replies(200, &of_anthropic), "cache_write_1h: 7", 0.728),
        ("chat", of_chat, "cache_write_12h: 9", 0.928),
    ] {
        let price = format!("input: 2, output: 10, cache_write: 2.5, {more}");
        assert_eq!(total_after(api, &price, false, script).await["cost"], cost, "{api} {more}");
    }
}

#[tokio::test]
async fn a_compaction_is_counted_with_the_answer() {
    let runs = json!([{"type": "compaction", "input_tokens": 180_000, "output_tokens": 3500},
                      {"type": "message", "input_tokens": 3500, "output_tokens": 1000}]);
    let usage = json!({"input_tokens": 3500, "output_tokens": 1000, "iterations": runs});
    let streamed = [
        json!({"type": "message_start", "message": message(json!({"input_tokens": 3500, "output_tokens": 1}))}),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage}),
        json!({"type": "message_stop"}),
    ];
    let streamed = [event_stream()].into_iter().chain(streamed.map(event)).collect();
    for (streams, script) in [(false, replies(200, message(usage))), (true, streamed)] {
        // Neither run is long enough for the dearer tier, although the two together are.
        let price = "input: 1, output: 10, above: {tokens: 182000, input: 2, output: 20}";
        let total = total_after("messages", price, streams, script).await;
        assert_eq!(
            json!([total["prompt_tokens"], total["completion_tokens"], total["cost"]]),
            json!([183_500, 4500, 0.2285])
        );
    }
}

#[tokio::test]
async fn moonshots_counts_are_found_where_it_puts_them() {
    let usage = json!({"prompt_tokens": 1000, "completion_tokens": 20, "total_tokens": 1020, "cached_tokens": 900});
    let mut last = chunk(json!({}), Some("stop"));
    last["choices"][0]["usage"] = usage.clone();
    for (streams, script) in
        [(false, chat(usage)), (true, vec![event_stream(), delta("hi"), event(last), event("[DONE]")])]
    {
        let total = total_after("chat", "input: 10, output: 100, cached_input: 1", streams, script).await;
        assert_eq!(json!([total["cached_tokens"], total["estimated_calls"], total["cost"]]), json!([900, 0, 0.0039]));
    }
}

#[tokio::test]
async fn sound_reasoning_and_each_of_several_tiers_have_their_prices() {
    let usage = json!({"prompt_tokens": 3000, "completion_tokens": 700, "prompt_tokens_details": {"audio_tokens": 1000},
                       "completion_tokens_details": {"audio_tokens": 200, "reasoning_tokens": 400}});
    let tiers = "above: [{tokens: 5000, input: 9, output: 9}, {tokens: 2000, input: 3, output: 30}, {tokens: 1000, input: 2, output: 2}]";
    for (more, cost) in [("audio_input: 40, audio_output: 80, reasoning: 20", 0.067), (tiers, 0.03)] {
        assert_eq!(
            total_after("chat", &format!("input: 1, output: 10, {more}"), false, chat(usage.clone())).await["cost"],
            cost
        );
    }
}

#[test]
fn a_price_that_cannot_be_meant_is_named() {
    let check = |settings: &str| {
        let backends = format!("backends: {{m: {{url: 'http://127.0.0.1:1', {settings}}}}}");
        Project::new(&format!("{backends}\nroutes: [{{name: a, reply: hi}}]")).run(&["check"])
    };
    assert_has(check("price: {input: 2.5}").failure(), &["backends.m.price", "add `output`"]);
    assert_has(check("price: {output: 2.5}").failure(), &["add `input`"]);
    assert_has(check("price: {input: 1, output: 1, above: {input: 2, output: 2}}").failure(), &["`tokens`"]);
    assert_has(check("price: {input: 1, output: 1, cache_wirte: 2}").failure(), &["`cache_write`"]);
    assert_has(check("price: {input: 0.0000025, output: 10}").stderr, &["a million tokens", "write 2.5"]);
    assert_eq!(check("api: embeddings, price: {input: 0.02}").stderr, "");
}
