//! `split`, and how its sides compare.

use futures::{StreamExt, stream};

use crate::support::*;

fn config(urls: [&str; 2], share: u32) -> String {
    format!(
        "backends:\n  old: {{url: '{}', price: {{input: 300000, output: 300000}}}}\n  \
           '=new': {{url: '{}', price: {{input: 100000, output: 100000}}, fallback: [old]}}\n\
         routes: [{{name: chat, split: {{old: {}, '=new': {share}}}}}]",
        urls[0],
        urls[1],
        100 - share
    )
}

#[tokio::test]
async fn a_tenth_of_conversations_moves_and_stays_on_every_replica_and_after_a_raise() {
    let backend = Backend::saying("fine").await;
    let urls = [&*backend.url; 2];
    let one = Gateway::start(&config(urls, 10)).await;
    let other = Gateway::start(&config(urls, 10)).await;
    let sides = async |gateway: &Gateway, later: &[&str]| -> Vec<bool> {
        let side = async |number: usize| {
            let reply = gateway.chat(dialogue(&[&[&*format!("question {number}")], later].concat())).await;
            reply.header("x-pointsman-backend") == "=new"
        };
        stream::iter(0..10_000).map(side).buffered(16).collect().await
    };
    let count = |sides: &[bool]| sides.iter().filter(|is_new| **is_new).count();
    let first = sides(&one, &[]).await;
    assert!((900..=1100).contains(&count(&first)), "{}", count(&first));
    assert!(first == sides(&other, &["fine", "and then?"]).await);

    assert!(one.edit("routes.yaml", config(urls, 30)).await);
    let raised = sides(&one, &["fine", "why?", "so", "thanks"]).await;
    assert!((2900..=3100).contains(&count(&raised)) && first.iter().zip(&raised).all(|(was, is)| *is || !was));
    let decision = other.decide(ask(&format!("question {}", first.iter().position(|it| *it).unwrap()))).await;
    assert_eq!((&decision["backend"], &decision["choice"][1]["share"]), (&json!("=new"), &json!(0.1)));
    assert_has(&decision["reason"], &["10% that go to `=new`"]);
}

#[tokio::test]
async fn a_tool_loop_and_a_rescue_keep_the_conversations_side() {
    let backend = Backend::start(calls_then_reports(vec![("find", json!({}))])).await;
    let tool = Backend::playing(replies(200, "ok")).await;
    let gateway = Gateway::start(&format!(
        "backends: {{a: {{url: '{0}', model: a}}, b: {{url: '{0}', model: b}}, gone: {{url: 'http://127.0.0.1:1'}}}}\n\
         tools: {{find: {{http: {{url: '{1}'}}}}}}\nrouting: {{default: chat}}\n\
         routes: [{{name: chat, split: {{a: 1, b: 1}}, tools: [find]}}, {{name: broken, backend: gone, on_error: chat}}]",
        backend.url, tool.url
    ))
    .await;
    for number in 0..12 {
        let request = ask(&format!("question {number}"));
        let earlier = backend.call_count();
        let side = gateway.decide(&request).await["backend"].clone();
        gateway.chat(&request).await.content();
        gateway.chat(with(request, json!({"model": "route/broken"}))).await.content();
        assert_eq!(
            backend.calls()[earlier..].iter().map(|call| call.json()["model"].clone()).collect::<Vec<_>>(),
            vec![side; 4]
        );
    }
}

#[tokio::test]
async fn the_comparison_puts_a_fallbacks_answer_down_as_the_sides_error() {
    let old = Backend::saying("fine").await;
    let new =
        Backend::start(
            |call| if call.last_text().ends_with(['0', '5']) { replies(404, "{}") } else { says(call, "fine") },
        )
        .await;
    let gateway = Gateway::start(&config([&old.url, &new.url], 30)).await;
    let mut planned = 0;
    let mut failed = 0;
    for number in 0..300 {
        let request = ask(&format!("question {number}"));
        let is_new = gateway.decide(&request).await["backend"] == "=new";
        let reply = gateway.chat(request).await;
        planned += u32::from(is_new);
        failed += u32::from(is_new && reply.header("x-pointsman-backend") == "old");
        if number < 40 {
            let score = json!({"request_id": reply.header("x-request-id"), "score": u8::from(is_new)});
            assert_eq!(Reply::to(gateway.post("/v1/feedback", score)).await.status, 200);
        }
    }
    let compared = gateway.admin("comparisons").await;
    assert_eq!(gateway.project.run(&["report", "--compare", "--json"]).json(), compared);
    let [first, second] = [0, 1].map(|side| &compared["comparisons"][0]["sides"][side]);
    assert_eq!((&first["backend"], &second["requests"]), (&json!("old"), &json!(planned)));
    assert_eq!([&first["errors"]["value"], &second["errors"]["value"]], [0.0, f64::from(failed) / f64::from(planned)]);
    assert_eq!([&first["cost"]["value"], &second["cost"]["value"]], [3.0, 1.0]);
    assert_eq!(["errors", "cost", "feedback"].map(|it| &second[it]["verdict"]), ["worse", "better", "better"]);
    assert!(second["median_ms"]["low"].as_f64() <= second["median_ms"]["high"].as_f64() && second["quality"].is_null());
    assert_has(gateway.project.run(&["report"]).success(), &["Spending", "The split of `chat`", "errors (%)", "worse"]);
    assert_has(gateway.project.run(&["report", "--compare", "--csv"]).success(), &["\"'=new\",\"cost\",1,"]);
}

#[test]
fn mistakes_are_named() {
    for (keys, expected) in [
        ("split: {a: 1}", "from 2 to 16"),
        ("split: {a: 1, bb: 1}", "Did you mean `b`?"),
        ("split: {a: 0, b: 0}", "above zero"),
        ("split: {a: 2, b: -1}", "negative"),
        ("split: {a: 90%, b: 10%}", "expected a number"),
        ("split: {a: 1, b: 1}, backend: a", "takes the place of"),
        ("split: {a: 1, b: 1}, guard: true, when: {contains: email}", "names one `backend`"),
        ("backend: a, shadow: {backend: b}, guard: true, when: {contains: email}", "names one `backend`"),
        ("reply: hi, shadow: {backend: b}", "a route with a backend"),
        ("backend: a, shadow: {backend: b, share: 5}", "from 0 to 1"),
    ] {
        let project = Project::new(&format!(
            "backends: {{a: {{url: 'http://a'}}, b: {{url: 'http://b'}}}}\nroutes: [{{name: r, {keys}}}]"
        ));
        assert_has(project.run(&["check"]).failure(), &["routes.yaml:2", expected]);
    }
}
