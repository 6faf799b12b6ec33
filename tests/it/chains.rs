//! A conversation of stored responses is a chain: each turn is stored once, and lasts as long as a later one needs it.

use std::time::Duration;

use futures::future::join_all;

use crate::{store::footprint, support::*};

fn config(backend: &Backend, store: &str) -> String {
    format!(
        "store: {{{store}}}\nbackends: {{m: {{url: '{}'}}}}\nrouting: {{default: a}}\n\
         routes: [{{name: a, backend: m}}, {{name: shy, when: {{keywords: diary}}, backend: m, record: false}}]",
        backend.url
    )
}

/// Says how many messages it was sent, and how the first begins.
async fn counting() -> Backend {
    Backend::start(|call| {
        let messages = call.json()["messages"].take();
        let first: String = messages[0]["content"].as_str().unwrap().chars().take(12).collect();
        says(call, &format!("{} from {first}", messages.as_array().unwrap().len()))
    })
    .await
}

fn after(id: &str, text: &str) -> Value {
    json!({"input": text, "previous_response_id": id})
}

fn said(reply: &Reply) -> String {
    reply.json()["output"][0]["content"][0]["text"].as_str().unwrap_or(&reply.body).into()
}

fn four_kilobytes(turn: usize) -> String {
    let mut random = fastrand::Rng::with_seed(turn as u64);
    format!("turn {turn:06} {}", String::from_iter((0..3988).map(|_| random.alphanumeric())))
}

async fn delete(gateway: &Gateway, id: &str) {
    assert_eq!(Reply::to(gateway.client.delete(format!("{}/v1/responses/{id}", gateway.origin))).await.status, 200);
}

#[tokio::test]
async fn three_hundred_turns_take_little_more_than_their_text_and_outlast_a_kill() {
    let backend = counting().await;
    // A conversation is sealed from its first private turn on.
    for private_from in [300, 100] {
        let gateway = Gateway::start(&config(&backend, "")).await;
        let mut id = gateway.respond(json!({"input": four_kilobytes(0)})).await.id();
        for turn in 1..300 {
            let text = if turn == private_from { "dear diary".into() } else { four_kilobytes(turn) };
            id = gateway.respond(after(&id, &text)).await.id();
        }
        let project = gateway.project.clone();
        drop(gateway);
        let size = footprint(&project.path(".pointsman")).1;
        assert!(size < 3 * 300 * 4000, "{size}");
        assert_eq!(project.stored_with("turn 000299").is_empty(), private_from < 300);
        assert_eq!(said(&project.serve().await.respond(after(&id, "and?")).await), "601 from turn 000000 ");
        assert_has(&backend.last_call().json()["messages"][2 * 299], &[&four_kilobytes(299)]);
    }
}

#[tokio::test]
async fn so_do_those_of_a_client_that_quotes_the_earlier_items_each_time() {
    let backend = counting().await;
    for is_by_reference in [true, false] {
        let gateway = Gateway::start(&config(&backend, "")).await;
        let mut input = Vec::new();
        let mut id = String::new();
        for turn in 0..60 {
            input.push(user(&four_kilobytes(turn)));
            let reply = gateway.respond(json!({"input": input})).await;
            let item = reply.json()["output"][0].take();
            input.push(if is_by_reference { json!({"type": "item_reference", "id": item["id"]}) } else { item });
            id = reply.id();
        }
        let size = footprint(&gateway.project.path(".pointsman")).1;
        assert!(size < 5 * 60 * 4000, "{size}");
        assert_eq!(said(&gateway.respond(after(&id, "and?")).await), "121 from turn 000000 ");

        // One that has changed its history shares none of it.
        input[0] = user(&four_kilobytes(99));
        input.push(user("and?"));
        let id = gateway.respond(json!({"input": input})).await.id();
        assert_eq!(said(&gateway.respond(after(&id, "so?")).await), "123 from turn 000099 ");
    }
}

#[tokio::test]
async fn conversations_that_alternate_between_two_busy_gateways_never_break() {
    let backend = counting().await;
    let project = Project::new(&config(&backend, "responses_size: 8MiB"));
    let gateways = [project.serve().await, project.serve().await];
    let converse = async |number: usize| {
        for _ in 0..8 {
            let mut id = gateways[1].respond(json!({"input": format!("user {number}")})).await.id();
            for turn in 0..20 {
                let request = with(after(&id, &four_kilobytes(turn).repeat(3)), json!({"stream": turn % 3 == 0}));
                let reply = gateways[turn % 2].respond(request).await;
                assert_has(&reply.body, &[&format!("{} from user {number}", 2 * turn + 3)]);
                id = reply.id();
            }
        }
    };
    join_all((0..6).map(converse)).await;
    let evicted = join_all(gateways.iter().map(|it| it.metric("store_evicted_total", &["responses", "size"]))).await;
    assert!(evicted.iter().sum::<f64>() > 0.0);
    gateways.iter().for_each(|gateway| assert_lacks(gateway.log(), &["cannot"]));
}

#[tokio::test]
async fn the_first_turn_stays_while_the_conversation_goes_on_and_leaves_the_files_after_it() {
    let backend = counting().await;
    let gateway = Gateway::start(&config(&backend, "keep_responses: 4s")).await;
    let first = gateway.respond(json!({"input": "my own okapi"})).await.id();
    gateway.respond(json!({"input": "a lone zebra"})).await.id();
    let mut id = first.clone();
    eventually("one as old has expired", async || {
        id = gateway.respond(after(&id, "and?")).await.id();
        tokio::time::sleep(Duration::from_millis(200)).await;
        gateway.project.stored_with("zebra").is_empty()
    })
    .await;
    assert_has(said(&gateway.respond(after(&id, "and?")).await), &["from my own okapi"]);
    gateway.respond(after(&first, "and?")).await.error(400);
    eventually("it has left the files", async || gateway.project.stored_with("okapi").is_empty()).await;
}

#[tokio::test]
async fn a_deleted_turn_is_gone_on_every_gateway_and_its_text_goes_with_the_last_turn_that_needs_it() {
    let backend = Backend::saying("Yes.").await;
    let project = Project::new(&config(&backend, ""));
    let (one, other) = (project.serve().await, project.serve().await);
    let first = one.respond(json!({"input": "my okapi"})).await.id();
    let second = other.respond(after(&first, "and?")).await.id();
    delete(&one, &first).await;
    other.get(&format!("/v1/responses/{first}")).await.error(404);
    project.empty_inbox().await;
    other.respond(with(after(&second, "so?"), json!({"store": false}))).await.id();
    assert_has(backend.last_call().body, &["my okapi"]);

    delete(&one, &second).await;
    let _tending = project.serve().await;
    eventually("it has left the files", async || project.stored_with("okapi").is_empty()).await;
}

#[tokio::test]
async fn a_turn_whose_history_goes_while_the_model_answers_is_stored_whole() {
    let gate = Gate::closed();
    let held = gate.clone();
    let backend = Backend::start(move |call| {
        let wait = (call.last_text() == "wait").then(|| Step::Wait(held.clone()));
        wait.into_iter().chain(says(call, "Yes.")).collect()
    })
    .await;
    let gateway = Gateway::start(&config(&backend, "")).await;
    let first = gateway.respond(json!({"input": "my okapi"})).await.id();
    let meanwhile = async {
        eventually("the model is asked", async || backend.call_count() == 2).await;
        delete(&gateway, &first).await;
        let _tending = gateway.project.serve().await;
        eventually("it has left the files", async || gateway.project.stored_with("okapi").is_empty()).await;
        gate.open();
    };
    let (second, ()) = tokio::join!(gateway.respond(after(&first, "wait")), meanwhile);
    gateway.respond(after(&second.id(), "and?")).await.id();
    assert_has(backend.last_call().body, &["my okapi", "wait", "and?"]);
}
