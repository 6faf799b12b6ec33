//! The teacher's written examples. The teacher is scripted.

use crate::{
    learning::{await_route, examples},
    support::*,
};

const JARGON: &str = "my zorblat keeps beeping";
const BEES: &str = "  - {name: bees, description: Beekeeping, reply: '-'}\n";

async fn await_teacher(gateway: &Gateway, state: &str, routes: usize) -> Value {
    let standing = async || gateway.admin("status").await["teacher"].clone();
    eventually(&format!("{routes} are {state}"), async || {
        let now = standing().await;
        now[state].as_array().unwrap().len() == routes && now["waiting"] == json!([])
    })
    .await;
    standing().await
}

#[tokio::test]
async fn it_writes_once_for_all_replicas_and_no_request_waits_for_it() {
    let gate = Gate::closed();
    let held = gate.clone();
    let teacher = Backend::start(move |call| {
        [vec![Step::Wait(held.clone())], teaching(call, messages_for, right_label)].concat()
    });
    let teacher = teacher.await;
    let project = Project::new(&teacher.taught_config());
    project.write("other.yaml", teacher.taught_config());
    let gateway = project.serve().await;
    let replica = project.launch_with(&["serve", "--listen", "127.0.0.1:0", "-c", "other.yaml"]).await;
    eventually("it is asked", async || teacher.call_count() > 0 && replica.get("/readyz").await.status == 200).await;
    gateway.expect(ask("how high may a drone fly?"), "drones/semantic").await;
    gateway.expect(ask(JARGON), "chat/default").await;

    gate.open();
    await_route(&gateway, JARGON, "drones").await;
    await_route(&replica, JARGON, "drones").await;
    assert_eq!(teacher.written_for(), ["drones", "pottery"]);
    let listed = examples(&replica).await;
    assert!(listed.iter().all(|it| it["source"] == "teacher" && it["in_use"] == true), "{listed:?}");
    assert!(listed.iter().any(|it| it["text"] == NEAR_MISS && it["route"] == "chat"));
    assert_eq!(gateway.decide(ask(JARGON)).await["reason"], "closest to an example by the teacher");

    let calls = teacher.call_count();
    let billed = async || {
        let report = project.run_beside(&["report", "--by", "purpose", "--json"]).await.json();
        let group = &report["groups"][0];
        group["purpose"] == "teacher" && group["calls"] == calls && group["cost"].as_f64() > Some(0.0)
    };
    eventually("its calls are in the ledger", billed).await;
    drop((gateway, replica));
    let restarted = project.serve().await;
    restarted.expect(ask(JARGON), "drones/semantic").await;
    assert_eq!(await_teacher(&restarted, "written", 2).await["backend"], "wise");
    assert_eq!(teacher.call_count(), calls);
}

#[tokio::test]
async fn only_a_new_or_changed_route_is_written_again_and_what_was_struck_out_stays_out() {
    let teacher = Backend::teacher().await;
    let config = teacher.taught_config();
    let gateway = Gateway::start(&config).await;
    await_teacher(&gateway, "written", 2).await;
    let struck = examples(&gateway).await.into_iter().find(|it| it["route"] == "drones").unwrap();
    let url = format!("{}/admin/examples/{}", gateway.origin, struck["id"].as_str().unwrap());
    assert_eq!(Reply::to(gateway.client.delete(&url)).await.status, 200);
    assert_eq!(Reply::to(gateway.client.delete(&url)).await.status, 404);

    assert!(gateway.edit("routes.yaml", config.replace("Flying drones", "Drones and their parts") + BEES).await);
    await_teacher(&gateway, "written", 3).await;
    assert_eq!(teacher.written_for(), ["drones", "pottery", "drones", "bees"]);
    let listed = examples(&gateway).await;
    assert!(listed.iter().all(|it| it["text"] != struck["text"]));
    let in_use = listed.iter().filter(|it| it["route"] == "drones" && it["in_use"] == true).count();
    assert_eq!(in_use, messages_for("drones").len() - 1);

    // An edit that is taken back costs nothing.
    assert!(gateway.edit("routes.yaml", &config).await);
    gateway.expect(ask(JARGON), "drones/semantic").await;
    assert!(gateway.edit("routes.yaml", config.replace(", teacher: wise", "")).await);
    gateway.expect(ask(JARGON), "chat/default").await;
    assert_eq!(teacher.written_for().len(), 4);
}

#[tokio::test]
async fn nothing_is_used_from_a_teacher_that_fails_and_it_is_not_asked_again() {
    let swapped = |route: &str| messages_for(if route == "drones" { "pottery" } else { "drones" });
    let swapped_label = |text: &str| if right_label(text) == "drones" { "pottery" } else { "drones" };
    let test = format!("tests: [{{text: {JARGON}, route: chat}}]");
    let poor = [
        (Backend::start(|call| teaching(call, messages_for, |_| "chat")).await, "", "was wrong on"),
        (Backend::start(move |call| teaching(call, swapped, swapped_label)).await, "", "few of its examples resemble"),
        (Backend::saying("I cannot help with that.").await, "", "too few new examples"),
        (Backend::start(|call| teaching(call, |_| vec!["same".into(); 40], right_label)).await, "", "too few"),
        (Backend::teacher().await, &test, "break `tests[0]`"),
    ];
    for (teacher, tests, reason) in poor {
        let project = Project::new(&(teacher.taught_config() + tests));
        let gateway = project.serve().await;
        assert_has(&await_teacher(&gateway, "refused", 2).await["refused"][0]["reason"], &[reason]);
        gateway.await_log("nothing of the teacher's is used for 2 routes").await;
        assert_eq!(examples(&gateway).await, Vec::<Value>::new());
        gateway.expect(ask("how high may a drone fly?"), "drones/semantic").await;
        drop(gateway);
        await_teacher(&project.serve().await, "refused", 2).await;
        assert_eq!(teacher.written_for().len(), 2);
        assert_has(project.run_beside(&["examples", "write"]).await.failure(), &[reason]);
    }
}

#[tokio::test]
async fn a_route_whose_examples_a_guard_takes_is_not_asked_for_again() {
    let teacher = Backend::teacher().await;
    let guard =
        "  - {name: hush, guard: true, when: {keywords: [pot, pottery, glaze, quimble, wheel]}, reply: 'No.'}\n";
    let gateway = Gateway::start(&(teacher.taught_config() + guard)).await;
    assert_eq!(await_teacher(&gateway, "refused", 1).await["written"], json!(["drones"]));
    assert_eq!(teacher.written_for(), ["drones", "pottery"]);
}

#[tokio::test]
async fn the_teacher_may_take_longer_than_a_client_would_wait() {
    let slowly = |call: &Call| match route_to_write(call) {
        Some(_) => {
            [vec![Step::Pause(std::time::Duration::from_millis(300))], teaching(call, messages_for, right_label)]
                .concat()
        }
        None => teaching(call, messages_for, right_label),
    };
    let teacher = Backend::start(slowly).await;
    let project =
        Project::new(&teacher.taught_config().replace("model: m,", "model: m, timeouts: {first_byte: 50ms},"));
    assert_has(project.run_beside(&["examples", "write"]).await.success(), &["examples for 2 routes"]);
}

#[tokio::test]
async fn a_teacher_that_is_down_is_tried_again_and_is_not_paid_twice() {
    let is_up = std::sync::Arc::new(std::sync::atomic::AtomicBool::new(false));
    let switch = is_up.clone();
    let teacher = Backend::start(move |call| match route_to_write(call).as_deref() {
        Some("pottery") if !is_up.load(std::sync::atomic::Ordering::SeqCst) => replies(500, "{}"),
        _ => teaching(call, messages_for, right_label),
    });
    let teacher = teacher.await;
    let gateway = Gateway::start(&teacher.taught_config()).await;
    gateway.await_log("the teacher `wise` failed").await;
    assert_eq!(gateway.metric("backend_replicas_up", &["wise"]).await, 1.0);
    switch.store(true, std::sync::atomic::Ordering::SeqCst);
    await_teacher(&gateway, "written", 2).await;
    assert_eq!(teacher.written_for().iter().filter(|route| *route == "drones").count(), 1);
}

#[tokio::test]
async fn commands_ask_the_teacher_only_when_told_to_and_never_show_it_a_guard() {
    let teacher = Backend::teacher().await;
    let guard = "  - {name: hush, guard: true, utterances: [the merger with Northfield is secret], reply: 'No.'}\n";
    let project = Project::new(&(teacher.taught_config() + guard));
    let before = project.run_beside(&["route", JARGON]).await;
    assert_has(&before.stderr, &["yet to write examples for 2 routes"]);
    assert_eq!(teacher.call_count(), 0);
    assert_has(project.run_beside(&["examples", "write"]).await.success(), &["examples for 2 routes"]);
    assert_has(project.run_beside(&["examples", "write"]).await.success(), &["No route is waiting"]);
    assert_eq!(project.run(&["route", JARGON, "--json"]).json()["route"], "drones");
    let suggested = project.run_beside(&["examples", "suggest", "pottery", "--count", "3"]).await.success();
    assert_eq!(suggested.lines().collect::<Vec<_>>(), messages_for("pottery")[..3]);
    for call in teacher.calls() {
        assert_lacks(call.body, &["Northfield", "hush"]);
    }
}

#[test]
fn init_names_its_strong_backend_as_the_teacher() {
    let project = Project::empty().env("OPENAI_API_KEY", "sk-test");
    project.run(&["init"]).success();
    assert_has(project.read("routes.yaml"), &["teacher: strong"]);
    assert_has(project.run(&["check"]).success(), &["routes"]);
}
