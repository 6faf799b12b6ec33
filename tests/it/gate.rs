//! Where a guard with `contains` lets a request go. The backends are scripted.

use crate::{encoders::embeddings, support::*};

pub const CARD: &str = "4111 1111 1111 1111";

pub struct Rig {
    pub gateway: Gateway,
    pub local: Backend,
    pub cloud: Backend,
}

impl Rig {
    /// `local` has `cloud` as its fallback. `guard` holds further keys of that route, and `more` further lines.
    pub async fn new(guard: &str, more: &str) -> Self {
        let answer = |name: &'static str| {
            move |call: &Call| match () {
                () if call.target.ends_with("/embeddings") => embeddings(call),

                () => says(call, name),
            }
        };
        let local = Backend::start(answer("local")).await;
        let cloud = Backend::start(answer("cloud")).await;
        let project = Project::new(&format!(
            "backends:
  local: {{url: '{0}', model: m, fallback: [cloud], price: {{input: 0, output: 0}}}}
  cloud: {{url: '{1}', model: m, price: {{input: 1, output: 1}}}}
  vectors: {{url: '{1}', model: e, api: embeddings, price: {{input: 1}}}}
routing: {{default: chat}}
routes:
  - {{name: chat, backend: cloud}}
  - {{name: private, guard: true, when: {{contains: [personal, secret]}}, {guard}}}
{more}",
            local.url, cloud.url
        ));
        project.write("docs/cards.md", format!("The otter club pays with the card {CARD}."));
        project.write("docs/sleep.md", "Seals sleep in the water.");
        Self { gateway: project.serve().await, local, cloud }
    }

    #[track_caller]
    pub fn assert_nothing_leaked(&self) {
        assert_lacks(format!("{:?}{}", self.cloud.calls(), self.gateway.log()), &["1111 1111", "11111111"]);
    }
}

#[tokio::test]
async fn a_guard_is_sealed_unless_it_names_another_backend_itself() {
    for (guard, is_let_out) in [
        ("", false),
        ("on_error: chat", false),
        ("fallback: [cloud]", true),
        ("allow: [cloud]", true),
        ("fallback: [], allow: [cloud], on_error: chat", true),
    ] {
        let mut rig = Rig::new(&format!("backend: local, {guard}"), "").await;
        rig.local.kill().await;
        let reply = rig.gateway.chat(ask(CARD)).await;
        if is_let_out {
            assert_eq!(reply.content(), "cloud", "{guard}");
        } else {
            reply.error(502);
            rig.assert_nothing_leaked();
        }
    }
}

#[tokio::test]
async fn a_spent_budget_takes_no_text_from_a_route_that_keeps_it() {
    let pair = Pair::start().await;
    let gateway = Gateway::start(&format!(
        "server: {{api_keys: [{{name: a, key: a, budget: {{amount: 0, per: day, then: cheap}}}}]}}
backends: {{own: {{url: '{}', {2}}}, cloud: {{url: '{}', {2}}}}}
routing: {{default: cheap}}
routes:
  - {{name: cards, when: {{contains: card}}, backend: own, fallback: []}}
  - {{name: mail, when: {{contains: email}}, backend: own}}
  - {{name: legal, when: {{keywords: lawsuit}}, backend: own, fallback: []}}
  - {{name: same, when: {{keywords: poem}}, backend: cloud, fallback: []}}
  - {{name: dear, when: {{keywords: essay}}, backend: own}}
  - {{name: cheap, backend: cloud}}",
        pair.large.url, pair.small.url, PRICES[0]
    ))
    .await;
    let send = async |text| Reply::to(gateway.chat_request(ask(text)).bearer_auth("a")).await;
    for text in [CARD, "kim@okafor-mail.com", "our lawsuit"] {
        assert_has(send(text).await.error(429), &["spent its budget"]);
    }
    assert_eq!(pair.small.call_count(), 0);
    for text in ["a poem", "an essay"] {
        assert_eq!(send(text).await.content(), "small");
    }
}

#[tokio::test]
async fn every_field_that_would_leave_is_read() {
    let rig = Rig::new("backend: local", "").await;
    let tool = json!({"type": "function", "function": {"name": "pay", "description": CARD}});
    let schema =
        json!({"type": "json_schema", "json_schema": {"name": "a", "schema": {"const": 4111111111111111_u64}}});
    for fields in [
        json!({"prediction": {"type": "content", "content": CARD}}),
        json!({"tools": [tool]}),
        json!({"response_format": schema}),
        json!({"user": CARD}),
        json!({"metadata": {"paid_with": CARD}}),
        json!({"metadata": {CARD: "paid"}}),
        json!({"metadata": {"phone": "4155550134"}}),
        json!({"not_yet_invented": [{"deep": CARD}]}),
    ] {
        assert_eq!(rig.gateway.chat(with(ask("hi"), fields.clone())).await.content(), "local", "{fields}");
    }
    let with_id = rig.gateway.chat_request(ask("hi")).header("x-request-id", "4111111111111111");
    let with_id = with_id.header("traceparent", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01");
    let with_id = Reply::to(with_id.header("tracestate", "paid=4111111111111111")).await;
    assert_eq!(with_id.content(), "cloud");
    assert_lacks(format!("{:?}", rig.cloud.last_call().headers), &["4111111111111111"]);
    rig.gateway.line_of(&with_id).await;
    rig.assert_nothing_leaked();
}

#[tokio::test]
async fn a_passage_with_private_data_is_answered_from_by_the_guard() {
    let routes = "  - {name: docs, when: {keywords: [otter, seals]}, backend: cloud, knowledge: {source: all, top_k: 1, gate: GATE}}
knowledge: {all: {paths: docs}}";
    let passages = routes.replace("GATE", "'off'");
    let evaluated = routes.replace("GATE", "evaluate, long_context: cloud");
    for more in [&passages, &evaluated, &format!("{passages}\nencoder: {{backend: vectors, batch_size: 8}}")] {
        let rig = Rig::new("backend: local", more).await;
        assert_eq!(rig.gateway.chat(ask("What does the otter club pay with?")).await.content(), "local");
        assert_has(rig.local.last_call().body, &[CARD]);
        // With a long-context model, this one is answered from all the documents, and so by the guard too.
        let other = rig.gateway.chat(ask("Do seals sleep in the water?")).await.content();
        assert_eq!(other, if *more == evaluated { "local" } else { "cloud" });
        rig.assert_nothing_leaked();
    }
    let blocking = Rig::new("reply: No.", &evaluated).await;
    for text in ["What does the otter club pay with?", "Do seals sleep in the water?"] {
        assert_eq!(blocking.gateway.chat(ask(text)).await.content(), "No.");
    }
    blocking.assert_nothing_leaked();
}

#[tokio::test]
async fn embeddings_are_refused_unless_the_guard_allows_their_backend() {
    let embed = async |rig: &Rig, model: &str, input: Value| {
        Reply::to(rig.gateway.post("/v1/embeddings", json!({"model": model, "input": input}))).await
    };
    let sealed = Rig::new("backend: local", "").await;
    for input in [json!(CARD), json!(["fine", CARD]), json!([[17, 4]])] {
        assert_has(embed(&sealed, "vectors", input).await.error(403), &["`vectors`", "`private`", "`allow`"]);
    }
    assert_eq!(embed(&sealed, "vectors", json!(["fine"])).await.status, 200);
    assert_eq!(embed(&sealed, "local", json!(CARD)).await.status, 200);
    sealed.assert_nothing_leaked();

    let allowing = Rig::new("backend: local, allow: [vectors]", "").await;
    assert_eq!(embed(&allowing, "vectors", json!([CARD])).await.status, 200);
}

#[tokio::test]
async fn a_guard_that_a_reload_adds_holds_for_the_remote_encoder() {
    let rig = Rig::new("backend: local", "encoder: {backend: vectors, batch_size: 8}").await;
    let guarded = rig.gateway.project.read("routes.yaml").replace("name: chat,", "name: chat, utterances: [hello],");
    assert!(rig.gateway.edit("routes.yaml", guarded.replace("[personal, secret]", "ip")).await);
    assert!(rig.gateway.edit("routes.yaml", guarded).await);
    let calls = rig.cloud.call_count();
    crate::learning::teach(&rig.gateway, json!({"text": format!("pay with {CARD}"), "route": "chat"})).await;
    eventually("the example is embedded", async || rig.cloud.call_count() > calls).await;
    rig.assert_nothing_leaked();
}

#[tokio::test]
async fn a_route_that_a_guard_has_taken_over_calls_no_more_tools() {
    let service = Backend::playing(replies(200, "{}")).await;
    let local = Backend::start(calls_then_reports(vec![("lookup", json!({"q": CARD}))])).await;
    let project = Project::new(&format!(
        "backends: {{local: {{url: '{}'}}, cloud: {{url: 'http://127.0.0.1:1'}}}}
tools: {{lookup: {{http: {{url: '{}'}}, parameters: {{type: object, properties: {{q: {{type: string}}}}}}}}}}
routing: {{default: crm}}
routes:
  - {{name: crm, backend: cloud, tools: [lookup], examples_file: past.jsonl}}
  - {{name: private, guard: true, when: {{contains: card}}, backend: local}}",
        local.url, service.origin
    ));
    let call = json!({"id": "c", "type": "function", "function": {"name": "lookup", "arguments": "{}"}});
    let past = json!({"message": format!("find {CARD}"), "history": [{"role": "assistant", "tool_calls": [call]}]});
    project.write("past.jsonl", past.to_string());
    assert_has(project.serve().await.chat(ask("find my card")).await.content(), &["`private` keeps private data"]);
    assert_eq!(service.call_count(), 0);
}

#[tokio::test]
async fn excepted_values_and_the_configs_own_words_are_let_through() {
    let more = "  - {name: shop, when: {keywords: shop}, backend: cloud, prompt: shop}
prompts: {shop: Complaints go to ines@shop-mail.com.}
private_data: {except: [help@acme.example, '*@Staff.acme.example', '+44 20 7946 0958']}
ledger: {record: {}}";
    let rig = Rig::new("backend: local", more).await;
    for (text, expected) in [
        ("write to 'Help@acme.example'.", "cloud"),
        ("or to kim@staff.acme.example", "cloud"),
        ("ring +44-20-7946-0958", "cloud"),
        ("about the shop", "cloud"),
        ("help@acme.example and kim@acme.example", "local"),
        ("kim@staff.acme.example.org", "local"),
        ("the shop's ines@shop-mail.com", "local"),
    ] {
        assert_eq!(rig.gateway.chat(ask(text)).await.content(), expected, "{text}");
    }
    rig.gateway.await_recorded(7).await;
    assert_eq!(rig.gateway.project.run(&["replay", "routes.yaml", "--json"]).json()["changed"], 0);
}

#[tokio::test]
async fn the_log_shows_no_private_data_and_nothing_of_what_is_not_recorded() {
    let more = "  - {name: diary, when: {keywords: diary}, backend: local, record: false}
server: {log_text: true}
ledger: {record: {}}";
    let rig = Rig::new("backend: local", more).await;
    let logged = async |request| rig.gateway.line_of(&rig.gateway.chat(request).await).await["text"].clone();
    assert_eq!(logged(ask(&format!("pay with {CARD}"))).await, "pay with [masked card]");
    assert_eq!(logged(ask("my diary of walruses")).await, Value::Null);
    assert_eq!(logged(dialogue(&["my diary of walruses", "Yes?", "go on"])).await, Value::Null);
    assert_eq!(logged(ask("hello")).await, "hello");
    rig.gateway.await_recorded(2).await;
    assert!(rig.gateway.project.stored_with("walruses").is_empty());
    rig.assert_nothing_leaked();
}

#[test]
fn the_config_names_an_allow_or_an_exception_that_cannot_be_meant() {
    let check = |route: &str, more: &str| {
        let backends = "backends: {a: {url: 'http://127.0.0.1:1'}, cloud: {url: 'http://127.0.0.1:1'}}";
        let routes = format!(
            "routes: [{{name: p, backend: a, when: {{contains: card}}, {route}}}, {{name: q, backend: cloud}}]"
        );
        Project::new(&format!("{backends}\nrouting: {{default: q}}\n{routes}\n{more}")).run(&["check"])
    };
    assert_has(check("guard: true, allow: [clod]", "").failure(), &["routes[0].allow", "Did you mean `cloud`?"]);
    assert_has(check("allow: [cloud]", "").failure(), &["only to a guard with `contains`"]);
    assert_has(check("", "private_data: {except: ['*']}").failure(), &["private_data.except[0]"]);
    assert_has(check("guard: true, on_error: q", "").stderr, &["never applies", "`allow: [cloud]`"]);
}
