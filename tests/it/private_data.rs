//! `contains`: what it finds, where it looks, and where the text can then go. The backends are scripted.

use crate::{encoders::embeddings, support::*};

const KINDS: [&str; 7] = ["email", "phone", "card", "iban", "ssn", "ip", "secret"];
const EMAIL: &str = "kim.oyelaran@example.org";

async fn sorter() -> Gateway {
    let routes: String =
        KINDS.map(|kind| format!("- {{name: {kind}, reply: x, when: {{contains: {kind}}}}}\n")).concat();
    Gateway::start(&format!("routing: {{default: clean}}\nroutes:\n{routes}- {{name: clean, reply: x}}")).await
}

#[tokio::test]
async fn each_kind_is_found_in_its_usual_spellings() {
    let gateway = sorter().await;
    let filler = "aB3dE5fG7hI9jK1lM2nO4pQ6rS8tU0vW1xY2";
    // Put together here, so that no scanner takes this file for a leak.
    let keys = ["sk-", "sk-ant-api03-", "ghp_", "github_pat_", "AIza", "xoxb-1", "hf_", "Bearer ", "API_KEY="]
        .map(|start| format!("{start}{filler}"));
    let secrets = [
        &*format!("AKIA{}", "Q7".repeat(8)),
        &format!("-----BEGIN RSA {} KEY-----", "PRIVATE"),
        "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxMjM0In0.c2ln",
        "redis://:hunter2@cache:6379",
    ]
    .map(String::from);
    let secrets: Vec<&str> = keys.iter().chain(&secrets).map(String::as_str).collect();
    let spellings: [&[&str]; 7] = [
        &[
            EMAIL,
            "<O'Neil+tag@mail.example.co.uk>",
            "jörg@bücher.example",
            "kim [at] example [dot] org",
            "kim%40example.org",
            "邮箱kim@example.cn谢谢",
        ],
        &[
            "+44 20 7946 0958",
            "+1 (415) 555-0134",
            "+4915123456789",
            "(555) 123-4567",
            "415.555.0134x12",
            "1-800-555-0199",
            "020 7946 0958",
            "06 12 34 56 78",
            "0049 30 901820",
            "131 2345 6789",
            "phone: 4155550134",
            "+33\u{a0}6\u{a0}12\u{a0}34\u{a0}56\u{a0}78",
        ],
        &[
            "4111111111111111",
            "4111 1111 1111 1111 12/29",
            "5555-5555-5555-4444",
            "3782 822463 10005",
            "４１１１１１１１１１１１１１１１",
        ],
        &[
            "DE89370400440532013000",
            "GB82 WEST 1234 5698 7654 32 please",
            "fr14 2004 1010 0505 0001 3m02 606",
            "IBAN:NL91ABNA0417164300",
        ],
        &["219-09-9999", "219 09 9999", "219\u{2011}09\u{2011}9999", "SSN 219099999"],
        &["203.0.113.7", "198.51.100.2:8080", "2001:db8::8a2e:370:7334", "[fe80::1]"],
        &secrets,
    ];
    for (kind, spellings) in KINDS.into_iter().zip(spellings) {
        for text in
            spellings.iter().flat_map(|it| [it.to_string(), format!("Look at {it}."), format!("{{\"v\": \"{it}\"}}")])
        {
            let decision = gateway.decide(ask(&text)).await;
            assert_eq!(
                (&decision["route"], &decision["reason"]),
                (&json!(kind), &json!(format!("matched contains: {kind}"))),
                "{text}"
            );
        }
    }
}

#[tokio::test]
async fn what_only_looks_like_it_is_left_alone() {
    let gateway = sorter().await;
    for text in [
        "4111 1111 1111 1112, or DE89370400440532013001, or 000-12-3456",
        "on 2024-03-15 10:30:00, or 15.03.2024, at 1710498600000 or 1710498600",
        "pi is 3.141592653589793 and x = 0.4111111111111111, so y+12345678 = 2147483647",
        "$1,234,567.89, or 1 000 000 000, in 2019 2020 2021 2022",
        "npm i react@18.2.0 @types/node; git clone git@github.com:a/b; logo@2x.png; w@np.ones(3)",
        "550e8400-e29b-41d4-a716-446655440000 and 9f86d081884c7d659a2feaa0c55ad015",
        "std::vector, a[1::2], 12:30:45, 127.0.0.1, 0.0.0.0, 1.2.3.4.5, version 1.2.3.4, numpy==1.26.4.1",
        "a task-management-system-for-large-distributed-teams, sk-learn, api_key = os.environ['KEY']",
        "postgres://app:${PASSWORD}@db/app and https://example.org:8443/a@b",
    ] {
        gateway.expect(ask(text), "clean/default").await;
    }
    // Each of these would be quadratic to a careless scanner.
    for piece in ["1", "1 ", "a@", "@", "a:", "sk-", "://a:", "DE89 ", "+1 ", "012 345 678, "] {
        gateway.decide(ask(&piece.repeat((2 << 20) / piece.len()))).await;
    }
}

#[tokio::test]
async fn a_secret_is_known_by_the_name_that_it_is_given() {
    let gateway = sorter().await;
    let password = "Vq7mZ2xLp9KdN4bRcYw3Tt";
    let key = "9f86d081884c7d659a2feaa0c55ad015";
    for text in [
        format!("POSTGRES_PASSWORD={password}"),
        format!("export SECRET_KEY='k#{password}(&!'"),
        format!("{{\"clientSecret\": \"{password}\"}}"),
        format!("curl -H 'X-Api-Key: {key}'"),
        format!("const SIGNING_KEY: &str = \"{key}\";"),
        format!("- name: DB_PASS\n  value: {password}"),
        format!("stripe.api.key={key}"),
        format!("auth_token: /d9Nmdc/{password}"),
        format!("mysql --password {password}"),
        format!("<password>{password}</password>"),
        "SMTP_PASSWORD=Correct-Horse-42".into(),
    ] {
        gateway.expect(ask(&text), "secret/rule").await;
    }
}

#[tokio::test]
async fn placeholders_code_and_addresses_that_are_nobodys_are_left_alone() {
    let gateway = sorter().await;
    for text in [
        "Co-Authored-By: Claude <noreply@anthropic.com>, or do-not-reply@bank.co.uk, or you@example.com",
        "postgres://user:password@localhost/app and amqp://guest:guest@mq.corp.com/",
        &format!("sk-{0} or ghp_{0}0000 or API_KEY=your-api-key-goes-here", "x".repeat(32)),
        "PASSWORD=${DB_PASSWORD_FROM_VAULT}, token = self.fetch_access_token2(), secret: aws-credentials-prod",
        "cache_key = '9f86d081884c7d659a2feaa0c55ad015'; next_page_token: Vq7mZ2xLp9KdN4bRcYw3Tt",
        "msg_01867f9e-0753-7006-9057-c3b65617a8a5, or index 66d7031..0096822 100644",
        "$ wc main.py\n  332  6756 16519 main.py",
        "cell_size = 1048576; contactId: 20481234; call_12345678",
        "RFC 7231 sec 3.1.1.1, or §8.6.5.5, subnet 172.16.0.0/12, ssh://deploy@build.corp.com, notes@1.txt",
        "Boston, MA 02110-1301. Call for papers 1997-2003. digits = '0123456789'",
        "if (pem.startsWith('-----BEGIN PRIVATE KEY-----')) META_KEY = 'io.modelcontextprotocol/related-task'",
        "Token::ProcessingInstructionEnd, or fn get(api_key: EC_SUBSCRIPTION_PROPERTY_ID)",
        "this@MainActivity.adapter, or x@self.weights, or patches/react-native@0.74.1.patch",
    ] {
        gateway.expect(ask(text), "clean/default").await;
    }
    for (text, kind) in [
        ("cell_number = 4155550134", "phone"),
        ("131  2345 6789", "phone"),
        ("from 3.1.1.1", "ip"),
        ("kim@163.com", "email"),
        ("kim@gmail.con", "email"),
    ] {
        gateway.expect(ask(text), &format!("{kind}/rule")).await;
    }
}

#[tokio::test]
async fn many_numbers_hide_no_phone_number_behind_them() {
    let gateway = sorter().await;
    let orders = |count: u32| {
        (0..count).map(|order| format!("order 100 {:03} {:03}, ", order / 1000, order % 1000)).collect::<String>()
    };
    gateway.expect(ask(&orders(160)), "clean/default").await;
    gateway.expect(ask(&(orders(160) + "020 7946 0958")), "phone/rule").await;
    // There are too many to look them all up.
    gateway.expect(ask(&orders(20_000)), "phone/rule").await;
}

#[tokio::test]
async fn every_part_of_every_protocol_is_read() {
    let gateway = Gateway::start(
        "routing: {default: a}\nroutes: [{name: a, reply: a}, {name: b, reply: b, when: {contains: [personal]}}]",
    )
    .await;
    let requests = |[system, earlier, said, argument, result]: [&str; 5]| {
        let input = json!({"to": argument});
        let arguments = json!({"to": argument}).to_string();
        let turns = [user(earlier), json!({"role": "assistant", "content": said}), user("go on")];
        let after = |rest: &[Value]| json!([&turns[..], rest].concat());
        let chat = after(&[
            json!({"role": "system", "content": system}),
            json!({"role": "assistant", "tool_calls": [{"id": "c", "type": "function", "function": {"name": "f", "arguments": arguments}}]}),
            json!({"role": "tool", "tool_call_id": "c", "content": result}),
        ]);
        let responses = after(&[
            json!({"type": "function_call", "call_id": "c", "name": "f", "arguments": arguments}),
            json!({"type": "function_call_output", "call_id": "c", "output": result}),
        ]);
        let messages = after(&[
            json!({"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "f", "input": input}]}),
            json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": result}]}),
        ]);
        [
            ("chat", json!({"messages": chat})),
            ("responses", json!({"instructions": system, "input": responses})),
            ("messages", json!({"system": system, "max_tokens": 1, "messages": messages})),
        ]
    };
    for place in 0..=5 {
        let texts = std::array::from_fn(|at| if at == place { "pay with\n4111111111111111" } else { "nothing" });
        for (api, request) in requests(texts) {
            let decision = Reply::to(gateway.post(&format!("/v1/route?api={api}"), request)).await.json();
            assert_eq!(decision["route"], if place < 5 { "b" } else { "a" }, "{api} {place}");
        }
    }
}

struct Rig {
    gateway: Gateway,
    local: Backend,
    cloud: Backend,
    _service: Backend,
}

impl Rig {
    /// `cloud` is the default model, the judge, the encoder, an agent and `local`'s fallback.
    async fn new(guard: &str, local: impl Fn(&Call) -> Script + Send + Sync + 'static) -> Self {
        let cloud = Backend::start(|call| match () {
            () if call.target.ends_with("/embeddings") => embeddings(call),
            () if call.body.contains("\"tools\"") => calls_tools(call, &[("customer", json!({}))]),
            () => says(call, "from the cloud"),
        });
        let local = Backend::start(local).await;
        let cloud = cloud.await;
        let service = Backend::playing(replies(200, EMAIL)).await;
        let config = format!(
            "backends:
  local: {{url: '{}', model: m, fallback: [cloud]}}
  cloud: {{url: '{}', model: m, expose: true}}
encoder: {{backend: cloud, batch_size: 8}}
tools:
  expert: {{agent: {{backend: cloud}}}}
  customer: {{http: {{url: '{}'}}}}
routing: {{default: chat, judge: {{backend: cloud, when: always}}}}
routes:
- {{name: chat, backend: cloud}}
- {{name: crm, backend: cloud, tools: [customer], when: {{keywords: customer}}}}
- {{name: legal, guard: true, sticky: true, backend: cloud, when: {{keywords: lawsuit}}, utterances: [sue them]}}
- {{name: blocked, guard: true, reply: No., when: {{keywords: bomb}}, utterances: [secret plans]}}
- {{name: private, guard: true, backend: local, when: {{contains: [personal, secret]}}, {guard}}}",
            local.url, cloud.url, service.origin
        );
        Self { gateway: Gateway::start(&config).await, local, cloud, _service: service }
    }

    fn assert_nothing_leaked(&self) {
        self.cloud.calls().iter().for_each(|call| assert_lacks(&call.body, &[EMAIL]));
        assert_lacks(self.gateway.log(), &[EMAIL]);
    }
}

#[tokio::test]
async fn no_pin_judge_encoder_or_other_guard_takes_private_data_elsewhere() {
    let rig = Rig::new("", |call| says(call, "from here")).await;
    let text = format!("write to {EMAIL}");
    for request in [
        ask(&text),
        with(ask(&text), json!({"model": "backend/cloud"})),
        with(ask(&text), json!({"model": "route/chat"})),
        ask(&format!("{text} about the lawsuit")),
        dialogue(&["about the lawsuit", "Yes?", &text]),
        dialogue(&[&text, "Done.", "and what is the capital of Peru?"]),
    ] {
        assert_eq!(rig.gateway.chat(request).await.content(), "from here");
    }
    assert_eq!(rig.gateway.chat(ask(&format!("{text} about the bomb"))).await.content(), "No.");
    let taught = crate::learning::teach(&rig.gateway, json!({"text": text, "route": "chat"})).await;
    assert_has(taught.body, &["still goes to `private`"]);
    eventually("it is refitted", async || rig.gateway.get("/admin/status").await.json()["learned_examples"] == 1).await;
    rig.assert_nothing_leaked();
}

#[tokio::test]
async fn neither_a_failure_nor_an_agent_does() {
    let failing = Rig::new("on_error: chat", |_| replies(500, "{}")).await;
    assert!(failing.gateway.chat(ask(EMAIL)).await.status >= 500);
    assert!(failing.local.call_count() > 0);
    failing.assert_nothing_leaked();

    let delegating = Rig::new("tools: [expert]", calls_then_reports(vec![("expert", json!({}))])).await;
    assert_has(delegating.gateway.chat(ask(EMAIL)).await.content(), &["holds private data"]);
    delegating.assert_nothing_leaked();
}

#[tokio::test]
async fn private_data_in_a_result_of_the_gateways_own_tool_goes_to_the_guard() {
    let rig = Rig::new("", |call| says(call, &call.tool_results().concat())).await;
    for request in [ask("who is this customer?"), ask_stream("who is this customer?")] {
        assert_has(rig.gateway.chat(request).await.content(), &[EMAIL]);
    }
    assert_eq!(rig.local.call_count(), 2);
    rig.assert_nothing_leaked();
}

#[test]
fn the_config_names_a_wrong_kind() {
    let check = |when: &str| {
        let backends = "backends: {a: {url: 'http://127.0.0.1:1'}}";
        Project::new(&format!("{backends}\nroutes: [{{name: p, guard: true, backend: a, when: {when}}}]"))
            .run(&["check"])
    };
    assert_has(check("{contains: [emails]}").failure(), &["contains", "`email`"]);
    assert_has(check("{contains: []}").failure(), &["at least one"]);
}
