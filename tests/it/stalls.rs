//! No request waits behind another, and whatever has stopped is noticed.

use std::{sync::Arc, time::Duration};

use futures::future::try_join_all;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};

use crate::support::*;

async fn before_tls(url: &str, settings: &str) -> Gateway {
    let config = format!("backends: {{m: {{url: '{url}', {settings}}}}}\nroutes: [{{name: a, backend: m}}]");
    Project::new(&config).trusting_backends().serve().await
}

fn flood() -> Script {
    [vec![event_stream()], vec![delta(&"x".repeat(100_000)); 300], vec![Step::Hang]].concat()
}

#[tokio::test]
async fn clients_that_stop_reading_hold_up_nobody_at_a_backend_that_offers_http2() {
    let backend = Backend::start_with(true, |call| if call.streams() { flood() } else { says(call, "ok") }).await;
    let gateway = before_tls(&backend.url, "timeouts: {first_byte: 20s}").await;
    gateway.chat(ask("hi")).await.content();
    let _stalled = try_join_all((0..3).map(|_| gateway.chat_request(ask_stream("hi")).send())).await.unwrap();
    for _ in 0..20 {
        tokio::time::sleep(Duration::from_millis(100)).await;
        assert_eq!(gateway.chat(ask("hi")).await.content(), "ok");
    }
}

#[tokio::test]
async fn four_hundred_streams_are_open_at_once() {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let backend = Backend::start_with(true, |_| vec![event_stream(), delta("a"), Step::Hang]).await;
    let gateway = before_tls(&backend.url, "timeouts: {connect: 50s}").await;
    let _first = gateway.chat_request(ask_stream("hi")).send().await.unwrap();
    let open = try_join_all((0..400).map(|_| gateway.chat_request(ask_stream("hi")).send())).await.unwrap();
    assert!(open.iter().all(|response| response.status() == 200));
    assert_eq!(backend.call_count(), 401);
}

/// Carries connections to `backend`. When the gate opens, those that are open by then swallow all that they get.
async fn balancer(backend: &Backend, cut: Gate) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let target = backend.origin.replace("https://", "");
    let url = format!("https://{}/v1", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((mut near, _)) = listener.accept().await {
            let mut far = TcpStream::connect(&target).await.unwrap();
            let is_later = futures::FutureExt::now_or_never(cut.opened());
            let cut = if is_later.is_some() { Gate::closed() } else { cut.clone() };
            tokio::spawn(async move {
                tokio::select! { _ = tokio::io::copy_bidirectional(&mut near, &mut far) => return, () = cut.opened() => {} }
                let _ = near.read_to_end(&mut Vec::new()).await;
            });
        }
    });
    url
}

#[tokio::test]
async fn connections_that_a_balancer_has_dropped_in_silence_are_replaced() {
    let slowly = |call: &Call| {
        [vec![says(call, "ok")[0].clone(), Step::Pause(Duration::from_millis(200))], says(call, "ok")[1..].into()]
            .concat()
    };
    let backend = Backend::start_with(true, slowly).await;
    let cut = Gate::closed();
    let gateway = before_tls(&balancer(&backend, cut.clone()).await, "timeouts: {first_byte: 3s}").await;
    futures::future::join_all((0..5).map(|_| gateway.chat(ask("hi")))).await;
    cut.open();
    gateway.chat(ask("hi")).await.error(504);
    for _ in 0..5 {
        assert_eq!(gateway.chat(ask("hi")).await.content(), "ok");
    }
}

#[tokio::test]
async fn a_request_that_crosses_an_idle_close_is_sent_again_and_counted_once() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let config = format!(
        "backends: {{m: {{url: 'http://{}'}}}}\nroutes: [{{name: a, backend: m}}]",
        listener.local_addr().unwrap()
    );
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let mut socket = BufReader::new(socket);
            let body = completion(json!({"content": "ok"})).to_string();
            read_call(&mut socket).await.unwrap();
            socket
                .write_all(format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len()).as_bytes())
                .await
                .unwrap();
            // Closes as the next request arrives, without reading it.
            let _ = socket.get_ref().peek(&mut [0]).await;
        }
    });
    let gateway = Gateway::start(&config).await;
    for size in [1, 1, 2_000_000, 1] {
        assert_eq!(gateway.chat(ask(&"x".repeat(size))).await.content(), "ok");
    }
    assert_eq!(gateway.metric("upstream_attempts_total", &[]).await, 4.0);
}

#[tokio::test]
async fn a_request_that_the_backend_has_worked_on_is_not_sent_again() {
    let dying = |call: &Call| {
        if call.last_text() == "hi" {
            says(call, "ok")
        } else {
            vec![Step::Pause(Duration::from_millis(1500)), Step::Drop]
        }
    };
    let backend = Backend::start(dying).await;
    let gateway = Gateway::before(&backend, "").await;
    gateway.chat(ask("hi")).await.content();
    gateway.chat(ask("fatal")).await.error(502);
    assert_eq!(backend.call_count(), 2);
}

#[tokio::test]
async fn comments_and_white_space_are_no_sign_of_an_answer() {
    let for_ever = |filler: &str| vec![[send(filler), Step::Pause(Duration::from_millis(50))]; 2000].concat();
    let second = Backend::saying("second").await;
    let role = event(chunk(json!({"role": "assistant"}), None));
    for (request, opening, filler) in [
        (ask_stream("hi"), vec![event_stream()], ": waiting\n\n"),
        (ask_stream("hi"), vec![event_stream(), role], ": waiting\n\n"),
        (ask("hi"), vec![head(200, "application/json")], "\n"),
    ] {
        let first = Backend::playing([opening, for_ever(filler)].concat()).await;
        let gateway = Gateway::start(&format!(
            "backends: {{a: {{url: '{}', fallback: [b], timeouts: {{first_byte: 500ms, idle: 500ms}}}}, b: {{url: '{}'}}}}\n\
             routing: {{failover: {{after_timeout: true}}}}\nroutes: [{{name: r, backend: a}}]",
            first.url, second.url
        ))
        .await;
        assert_eq!(gateway.chat(request).await.content(), "second");
    }
}

#[tokio::test]
async fn a_client_that_waits_on_a_silent_stream_gets_keep_alives() {
    let waiting = async |settings: &str| {
        let gate = Gate::closed();
        let backend = Backend::playing(vec![event_stream(), Step::Wait(gate.clone()), delta("late"), finish()]).await;
        let config = format!(
            "backends: {{a: {{url: '{0}', {settings}}}, b: {{url: '{0}'}}}}\nroutes: [{{name: r, backend: a}}]",
            backend.url
        );
        let gateway = Gateway::start(&config).await;
        let mut response = gateway.chat_request(ask_stream("hi")).send().await.unwrap();
        assert!(response.chunk().await.unwrap().unwrap().starts_with(b":"));
        gate.open();
        assert_has(response.text().await.unwrap(), &["late", "[DONE]"]);
    };
    tokio::join!(waiting(""), waiting("fallback: [b]"));
}

#[tokio::test]
async fn an_http2_client_that_stops_reading_loses_its_stream_and_no_other() {
    let backend = Backend::start(|call| if call.streams() { flood() } else { says(call, "ok") }).await;
    let gateway = Gateway::start(&format!(
        "server: {{limits: {{stalled_client: 1s}}}}\nbackends: {{m: {{url: '{}'}}}}\nroutes: [{{name: a, backend: m}}]",
        backend.url
    ))
    .await;
    let client = reqwest::Client::builder().no_proxy().http2_prior_knowledge().build().unwrap();
    let post = |body: Value| client.post(format!("{}/v1/chat/completions", gateway.origin)).json(&body);
    let _stalled = post(ask_stream("hi")).send().await.unwrap();
    gateway.await_metric("requests_total", &["status=\"499\""], 1.0).await;
    eventually("the backend is let go", async || backend.open_connections() == 0).await;
    assert_eq!(Reply::to(post(ask("hi"))).await.content(), "ok");
}

#[tokio::test]
async fn requests_that_outlast_the_stop_get_an_error_and_are_logged_so() {
    let backend =
        Backend::start(
            |call| if call.streams() { vec![event_stream(), delta("a"), Step::Hang] } else { vec![Step::Hang] },
        )
        .await;
    let config = format!(
        "server: {{shutdown: {{timeout: 200ms}}}}\nbackends: {{m: {{url: '{}'}}}}\nroutes: [{{name: a, backend: m}}]",
        backend.url
    );
    let mut gateway = Gateway::start(&config).await;
    let stopping = async {
        eventually("both have arrived", async || backend.call_count() == 2).await;
        gateway.signal("TERM");
    };
    let (streamed, whole, ()) = tokio::join!(gateway.chat(ask_stream("hi")), gateway.chat(ask("hi")), stopping);
    assert_has(whole.error(503), &["shutdown.timeout"]);
    assert_eq!(streamed.events().last().unwrap()["error"]["code"], "stopping");
    assert_eq!(gateway.exit_code().await, Some(0));
    assert_eq!(gateway.logged("request").iter().map(|line| &line["status"]).collect::<Vec<_>>(), [503, 503]);
}

#[tokio::test]
async fn a_large_request_past_the_connection_limit_gets_its_503() {
    let backend = Backend::playing(vec![event_stream(), delta("a"), Step::Hang]).await;
    let config = format!(
        "server: {{limits: {{connections: 1}}}}\nbackends: {{m: {{url: '{}'}}}}\nroutes: [{{name: a, backend: m}}]",
        backend.url
    );
    let gateway = Gateway::start(&config).await;
    let _busy = gateway.chat_request(ask_stream("hi")).send().await.unwrap();
    let body = Arc::new(ask(&"x".repeat(200_000)).to_string());
    for _ in 0..20 {
        // As most clients do, it reads nothing until it has written everything.
        let mut socket = TcpStream::connect(gateway.origin.replace("http://", "")).await.unwrap();
        let mut reply = String::new();
        let head =
            format!("POST /v1/chat/completions HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}\r\n\r\n", body.len());
        for part in [head.as_bytes()].into_iter().chain(body.as_bytes().chunks(50_000)) {
            socket.write_all(part).await.unwrap();
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        socket.read_to_string(&mut reply).await.unwrap();
        assert_has(reply, &["503", "overloaded"]);
    }
}

#[tokio::test]
async fn a_proxy_tunnels_tls_and_an_unknown_authority_is_named() {
    let backend = Backend::start_with(true, |call| says(call, "ok")).await;
    let proxy = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let target = backend.origin.replace("https://", "");
    let project = Project::new("backends: {m: {url: 'https://backend.test/v1'}}\nroutes: [{name: a, backend: m}]")
        .trusting_backends();
    let address = format!("http://user:secret@{}", proxy.local_addr().unwrap());
    let project = project.env("HTTPS_PROXY", &address).env("https_proxy", &address);
    tokio::spawn(async move {
        let mut near = BufReader::new(proxy.accept().await.unwrap().0);
        let asked = read_call(&mut near).await.unwrap();
        assert_eq!(
            (&*asked.target, &*asked.headers["proxy-authorization"]),
            ("backend.test:443", "Basic dXNlcjpzZWNyZXQ=")
        );
        near.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
        let _ = tokio::io::copy_bidirectional(&mut near, &mut TcpStream::connect(target).await.unwrap()).await;
    });
    assert_eq!(project.serve().await.chat(ask("hi")).await.content(), "ok");
    assert!(!backend.last_call().headers.contains_key("proxy-authorization"));

    let config = format!("backends: {{m: {{url: '{}'}}}}\nroutes: [{{name: a, backend: m}}]", backend.url);
    let distrusting = Project::new(&config).env("SSL_CERT_FILE", "/etc/ssl/certs/ca-certificates.crt").serve().await;
    assert_has(distrusting.chat(ask("hi")).await.error(502), &["certificate is not trusted"]);
}
