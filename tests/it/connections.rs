//! Connections to backends over plain HTTP: when they are used again, and when they must not be.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};

use crate::support::*;

type Socket = BufReader<TcpStream>;

/// A gateway before a server that hands each connection to `serve`, and the number of connections that it has had.
async fn before<F>(serve: impl Fn(Socket) -> F + Send + 'static) -> (Gateway, Arc<AtomicUsize>)
where
    F: Future<Output = Option<()>> + Send + 'static,
{
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let connections = Arc::new(AtomicUsize::new(0));
    let address = listener.local_addr().unwrap();
    let counted = connections.clone();
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            counted.fetch_add(1, SeqCst);
            tokio::spawn(serve(BufReader::new(socket)));
        }
    });
    let config = format!("backends: {{m: {{url: 'http://{address}/v1'}}}}\nroutes: [{{name: a, backend: m}}]");
    (Gateway::start(&config).await, connections)
}

fn answer(text: &str) -> String {
    let body = completion(json!({"content": text})).to_string();
    format!("HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n{body}", body.len())
}

#[tokio::test]
async fn a_connection_is_used_again_until_it_has_been_idle_for_long() {
    let closed = Arc::new(AtomicUsize::new(0));
    let counted = closed.clone();
    let (gateway, connections) = before(move |mut socket| {
        let closed = counted.clone();
        async move {
            while let Some(call) = read_call(&mut socket).await {
                socket.write_all(answer(&call.last_text()).as_bytes()).await.ok()?;
            }
            closed.fetch_add(1, SeqCst);
            None
        }
    })
    .await;
    for size in [1, 20_000, 2, 1_000_000, 3, 4, 5, 6] {
        assert_eq!(gateway.chat(ask(&"x".repeat(size))).await.content().len(), size);
    }
    // A busy machine may let one go stale.
    assert!(connections.load(SeqCst) <= 2);
    eventually("the gateway closes them", async || closed.load(SeqCst) == connections.load(SeqCst)).await;
}

#[tokio::test]
async fn bytes_beyond_a_reply_never_reach_the_next_client() {
    let (gateway, connections) = before(async |mut socket| {
        loop {
            let call = read_call(&mut socket).await?;
            socket.write_all((answer(&call.last_text()) + &answer("stray")).as_bytes()).await.ok()?;
        }
    })
    .await;
    for text in ["one", "two", "three"] {
        assert_eq!(gateway.chat(ask(text)).await.content(), text);
    }
    assert_eq!(connections.load(SeqCst), 3);
}

#[tokio::test]
async fn a_connection_that_the_backend_has_closed_is_replaced() {
    let (closing, mut closed) = tokio::sync::mpsc::unbounded_channel();
    let (gateway, _) = before(move |mut socket| {
        let closing = closing.clone();
        async move {
            let call = read_call(&mut socket).await?;
            let reply = match &*call.last_text() {
                "old" => format!("HTTP/1.0 200 OK\r\n\r\n{}", completion(json!({"content": "old"}))),
                text => answer(text),
            };
            socket.write_all(reply.as_bytes()).await.ok()?;
            drop(socket);
            closing.send(()).ok()
        }
    })
    .await;
    for text in ["one", "old", "two", "three"] {
        assert_eq!(gateway.chat(ask(text)).await.content(), text);
        closed.recv().await.unwrap();
        // The gateway has heard of the close by the time that it has answered something else.
        gateway.get("/healthz").await;
    }
}

#[tokio::test]
async fn a_refusal_is_heard_while_a_large_request_is_still_being_sent() {
    let (gateway, _) = before(async |mut socket| {
        socket.read_line(&mut String::new()).await.ok()?;
        socket.write_all(b"HTTP/1.1 413 No\r\ncontent-length: 9\r\n\r\ntoo large").await.ok()?;
        std::future::pending().await
    })
    .await;
    assert_has(gateway.chat(ask(&"x".repeat(20 << 20))).await.error(413), &["too large"]);
}

#[tokio::test]
async fn a_server_that_speaks_something_else_is_named_in_the_log() {
    let (gateway, _) = before(async |mut socket| {
        socket.write_all(b"SSH-2.0-OpenSSH\r\n").await.ok()?;
        socket.read_to_end(&mut Vec::new()).await.ok().map(drop)
    })
    .await;
    gateway.chat(ask("hi")).await.error(502);
    gateway.await_log("not HTTP/1.1").await;
}
