//! Flavors, credentials and backends' errors.

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use crate::support::*;

#[tokio::test]
async fn roles_and_token_limits_follow_the_flavor() {
    let backend = Backend::saying("ok").await;
    let cases = [
        ("flavor: ollama", "max_completion_tokens", "system", "max_tokens"),
        ("flavor: llama.cpp", "max_completion_tokens", "system", "max_tokens"),
        ("flavor: vllm", "max_tokens", "system", "max_tokens"),
        ("model: o3", "max_tokens", "developer", "max_completion_tokens"),
        ("model: mistral-small", "max_tokens", "developer", "max_tokens"),
        ("limit_field: max_tokens", "max_completion_tokens", "developer", "max_tokens"),
    ];
    for (settings, sent, role, received) in cases {
        let request = json!({"messages": [{"role": "developer", "content": "x"}, user("hi")], sent: 5});
        Gateway::before(&backend, settings).await.chat(request).await.content();
        let call = backend.last_call();
        assert_eq!(
            (&call.json()["messages"][0]["role"], &call.json()[received]),
            (&json!(role), &json!(5)),
            "{settings}"
        );
        assert_eq!(call.body.matches("\"max_").count(), 1);
    }
}

#[tokio::test]
async fn azure_gets_its_key_header_and_keeps_its_query() {
    let backend = Backend::saying("ok").await;
    let url = format!("{}/openai/deployments/d?api-version=2024-10-21", backend.origin);
    let config =
        format!("backends: {{m: {{url: '{url}', flavor: azure, api_key: k}}}}\nroutes: [{{name: a, backend: m}}]");
    Gateway::start(&config).await.chat(ask("hi")).await.content();
    let call = backend.last_call();
    assert_eq!(
        (&*call.target, &*call.headers["api-key"]),
        ("/openai/deployments/d/chat/completions?api-version=2024-10-21", "k")
    );
    assert!(!call.headers.contains_key("authorization"));
}

#[tokio::test]
async fn the_clients_headers_never_go_upstream() {
    let backend = Backend::saying("ok").await;
    for (settings, authorization) in [("", None), ("api_key: own, headers: {x-org: acme}", Some("Bearer own"))] {
        let gateway = Gateway::before(&backend, settings).await;
        Reply::to(
            gateway
                .chat_request(ask("hi"))
                .bearer_auth("private")
                .header("cookie", "private")
                .header("x-other", "private"),
        )
        .await
        .content();
        let headers = backend.last_call().headers;
        assert_lacks(format!("{headers:?}"), &["private"]);
        assert_eq!(
            (headers.get("authorization").map(String::as_str), headers.contains_key("x-org")),
            (authorization, authorization.is_some())
        );
    }
}

#[tokio::test]
async fn a_refused_key_is_not_quoted() {
    let backend =
        Backend::playing(replies(401, json!({"error": {"message": "Incorrect API key: sk-abc***xyz"}}))).await;
    let gateway = Gateway::before(&backend, "api_key: sk-abcdefxyz").await;
    let reply = gateway.chat(ask("hi")).await;
    assert_has(reply.error(502), &["gateway's credentials", "backends.model.api_key"]);
    gateway.await_log("credentials").await;
    assert_lacks(reply.body + &gateway.log(), &["sk-abc"]);
}

#[tokio::test]
async fn a_backends_400_and_429_reach_the_client() {
    let body = json!({"error": {"message": "slow down", "type": "tokens", "param": null, "code": "x"}});
    for (status, request) in [(400, ask("hi")), (429, ask_stream("hi"))] {
        let backend =
            Backend::playing(vec![Step::Head(status, vec![("retry-after", "7".into())]), send(body.to_string())]).await;
        let reply = Gateway::before(&backend, "").await.chat(request).await;
        assert_eq!((reply.status, reply.json(), reply.header("retry-after")), (status, body.clone(), "7"));
        assert_eq!((reply.header("x-pointsman-route"), reply.header("x-pointsman-stage")), ("main", "default"));
    }
}

#[tokio::test]
async fn each_way_of_failing_names_its_fix() {
    let elsewhere = Backend::saying("ok").await;
    let cases = [
        (vec![Step::Hang], 504, "timeouts.first_byte"),
        (vec![Step::Head(307, vec![("location", elsewhere.url.clone())])], 502, "backends.model.url"),
        (vec![head(200, "text/html"), send("<html>")], 502, "Check its `url`"),
        (vec![head(404, "text/plain"), send("404 page not found")], 404, "/v1"),
        (vec![Step::Drop], 502, "stopped"),
    ];
    for (script, status, fix) in cases {
        let backend = Backend::playing(script).await;
        assert_has(
            Gateway::before(&backend, "timeouts: {first_byte: 1s}").await.chat(ask("hi")).await.error(status),
            &[fix],
        );
    }
    assert!(elsewhere.calls().is_empty());
}

#[tokio::test]
async fn an_unreachable_backend_is_named_without_its_url() {
    // Bound and not listening, so that no other program can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}/v1?key=topsecret", socket.local_addr().unwrap());
    let gateway =
        Gateway::start(&format!("backends: {{m: {{url: '{url}'}}}}\nroutes: [{{name: a, backend: m}}]")).await;
    let message = gateway.chat(ask("hi")).await.error(502);
    assert_has(&message, &["Cannot connect to the backend `m`", "backends.m.url"]);
    gateway.await_log("refused").await;
    assert_lacks(message + &gateway.log(), &["topsecret"]);
}

#[tokio::test]
async fn a_proxy_in_the_environment_carries_calls_to_other_hosts() {
    let proxy = Backend::saying("through the proxy").await;
    let project = Project::new("backends: {m: {url: 'http://model.invalid/v1'}}\nroutes: [{name: a, backend: m}]");
    let gateway = project.env("HTTP_PROXY", &proxy.origin).env("NO_PROXY", "").env("no_proxy", "").serve().await;
    for request in [ask("hi"), ask_stream("hi")] {
        assert_eq!(gateway.chat(request).await.content(), "through the proxy");
    }
    assert_eq!(proxy.last_call().target, "http://model.invalid/v1/chat/completions");
}

/// Takes one connection, gives the `answers`, and joins it to `backend`. Returns all that the client said first.
async fn socks_proxy(listener: TcpListener, answers: &[&[u8]], backend: String) -> String {
    let (mut client, _) = listener.accept().await.unwrap();
    let mut said = Vec::new();
    for answer in answers {
        client.read_buf(&mut said).await.unwrap();
        client.write_all(answer).await.unwrap();
    }
    let mut server = TcpStream::connect(backend).await.unwrap();
    tokio::spawn(async move { tokio::io::copy_bidirectional(&mut client, &mut server).await });
    String::from_utf8_lossy(&said).into()
}

#[tokio::test]
async fn a_socks_proxy_is_spoken_to_in_socks() {
    const FIVE: &[&[u8]] = &[&[5, 2], &[1, 0], &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]];
    const FOUR: &[&[u8]] = &[&[0, 90, 0, 0, 0, 0, 0, 0]];
    for (start, answers, expected) in [
        ("socks5h://ada:sesame@", FIVE, ["\x03ada\x06sesame", "\x0dmodel.invalid\0P"]),
        ("socks4a://", FOUR, ["\x04\x01\0P", "\0model.invalid\0"]),
    ] {
        let backend = Backend::start_with(false, |call| says(call, "through the proxy")).await;
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = format!("{start}{}", listener.local_addr().unwrap());
        let proxy = tokio::spawn(socks_proxy(listener, answers, backend.origin.replace("http://", "")));
        let project = Project::new("backends: {m: {url: 'http://model.invalid/v1'}}\nroutes: [{name: a, backend: m}]");
        let unset = ["HTTP_PROXY", "http_proxy", "NO_PROXY", "no_proxy"];
        let project = unset.iter().fold(project, |project, name| project.env(name, ""));
        let gateway = project.env("ALL_PROXY", address).serve().await;
        assert_eq!(gateway.chat(ask("hi")).await.content(), "through the proxy");
        assert_has(proxy.await.unwrap(), &expected);
        assert_eq!(backend.last_call().target, "/v1/chat/completions");
    }
}
