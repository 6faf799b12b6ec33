//! Edits to a running gateway's files.

use std::{
    fs,
    os::unix::fs::symlink,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use crate::support::*;

fn saying(text: impl std::fmt::Display) -> String {
    format!("routes: [{{name: a, reply: '{text}'}}]")
}

async fn answer(gateway: &Gateway) -> String {
    gateway.chat(ask("hi")).await.content()
}

#[tokio::test]
async fn saves_by_rename_and_in_place_are_picked_up() {
    let gateway = Gateway::start(&saying(0)).await;
    for version in ["1", "2"] {
        assert!(gateway.edit("routes.yaml", saying(version)).await);
        assert_eq!(answer(&gateway).await, version);
    }
    assert!(gateway.reload_after(|| gateway.project.write("routes.yaml", saying(3))).await);
    assert_eq!(answer(&gateway).await, "3");
}

#[tokio::test]
async fn a_config_map_swap_is_picked_up() {
    let project = Project::empty();
    let swap = |version: &str| {
        project.write(&format!("..{version}/routes.yaml"), saying(version));
        symlink(format!("..{version}"), project.path("..data_tmp")).unwrap();
        fs::rename(project.path("..data_tmp"), project.path("..data")).unwrap();
    };
    swap("0");
    symlink("..data/routes.yaml", project.path("routes.yaml")).unwrap();
    let gateway = project.serve().await;
    for version in ["1", "2"] {
        assert!(gateway.reload_after(|| swap(version)).await);
        assert_eq!(answer(&gateway).await, version);
    }
}

#[tokio::test]
async fn an_edit_that_raises_no_event_is_picked_up() {
    // The link's target is in a folder that nobody watches.
    let project = Project::empty();
    let elsewhere = Project::new(&saying(0));
    symlink(elsewhere.path("routes.yaml"), project.path("routes.yaml")).unwrap();
    let gateway = project.serve().await;
    assert!(gateway.reload_after(|| elsewhere.save("routes.yaml", saying(1))).await);
    assert_eq!(answer(&gateway).await, "1");
}

#[tokio::test]
async fn only_a_change_or_sighup_reloads() {
    let gateway = Gateway::start(&saying(0)).await;
    gateway.project.save("routes.yaml", gateway.project.read("routes.yaml"));
    gateway.project.write("other.txt", "x");
    tokio::time::sleep(Duration::from_millis(1500)).await;
    assert_eq!(gateway.metric("config_reloads_total", &[]).await, 0.0);
    assert!(gateway.reload_after(|| gateway.signal("HUP")).await);
}

#[tokio::test]
async fn a_bad_edit_leaves_the_last_good_config_serving() {
    let gateway = Gateway::start(&saying("good")).await;
    for bad in [
        "",
        "routes: [{name: a, rep",
        "routes: [{name: a, repy: x}]",
        "encoder: {path: gone}\nroutes: [{preset: code, reply: x}]",
    ] {
        assert!(!gateway.edit("routes.yaml", bad).await);
        assert_eq!(answer(&gateway).await, "good");
    }
    assert!(!gateway.reload_after(|| fs::remove_file(gateway.project.path("routes.yaml")).unwrap()).await);
    gateway.await_log("Did you mean `reply`?").await;
    assert!(gateway.edit("routes.yaml", saying("mended")).await);
    assert_eq!(answer(&gateway).await, "mended");
}

#[tokio::test]
async fn files_that_the_config_names_are_watched_even_while_missing() {
    let backend = Backend::saying("ok").await;
    let gateway = Gateway::start(&saying(0)).await;
    let config = format!(
        "backends: {{m: {{url: '{}'}}}}\nprompts: {{p: {{file: p.md}}}}\nroutes: [{{name: a, backend: m, prompt: p}}]",
        backend.url
    );
    assert!(!gateway.edit("routes.yaml", config).await);
    for prompt in ["First.", "Second."] {
        assert!(gateway.edit("p.md", prompt).await);
        answer(&gateway).await;
        assert_eq!(backend.last_call().json()["messages"][0]["content"], prompt);
    }
}

#[tokio::test]
async fn a_new_address_needs_a_restart() {
    let project = Project::new(&format!("server: {{listen: '127.0.0.1:0'}}\n{}", saying(0)));
    let gateway = project.launch_with(&["serve"]).await;
    answer(&gateway).await;
    assert!(gateway.edit("routes.yaml", format!("server: {{listen: '127.0.0.2:0'}}\n{}", saying(1))).await);
    gateway.await_log("`server.listen` needs a restart").await;
    assert_eq!(answer(&gateway).await, "1");
}

#[tokio::test]
async fn no_request_or_open_stream_fails_through_fifty_reloads() {
    let gate = Gate::closed();
    let held = vec![event_stream(), delta("before "), Step::Wait(gate.clone()), delta("after"), finish()];
    let backend =
        Backend::start(move |call| if call.last_text() == "hold" { held.clone() } else { says(call, "all is well") })
            .await;
    let config = |version: usize| {
        let utterances = format!("[will it rain today, forecast for day {version}]");
        format!(
            "backends: {{m{version}: {{url: '{}'}}}}\nrouting: {{default: chat}}\n\
             routes: [{{name: weather, utterances: {utterances}, backend: m{version}}}, {{name: chat, backend: m{version}}}]",
            backend.url
        )
    };
    let gateway = Gateway::start(&config(0)).await;
    let streams =
        futures::future::try_join_all((0..8).map(|_| gateway.chat_request(ask_stream("hold")).send())).await.unwrap();
    let done = AtomicBool::new(false);
    let traffic = async |request: Value| {
        let mut sent = 0;
        while !done.load(Ordering::SeqCst) {
            let reply = gateway.chat(&request).await;
            assert_eq!((&*reply.content(), reply.header("x-pointsman-route")), ("all is well", "weather"));
            sent += 1;
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        sent
    };
    let editing = async {
        for version in 1..=50 {
            let is_valid = version % 5 != 3;
            assert_eq!(
                gateway.edit("routes.yaml", config(version) + if is_valid { "" } else { "\noops: 1" }).await,
                is_valid
            );
        }
        done.store(true, Ordering::SeqCst);
    };
    let (plain, streamed, ()) =
        tokio::join!(traffic(ask("will it rain tomorrow")), traffic(ask_stream("is rain forecast today")), editing);
    assert!(plain > 50 && streamed > 50);
    gate.open();
    for stream in streams {
        assert_has(stream.text().await.unwrap(), &["before ", "after", "[DONE]"]);
    }
}
