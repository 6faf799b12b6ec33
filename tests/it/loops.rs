//! A backend that is the gateway itself.

use tokio::net::{TcpListener, TcpStream};

use crate::support::*;

#[tokio::test]
async fn the_gateways_own_address_is_a_config_error() {
    let check = |backend: &str, listen: &str| {
        Project::new(&format!("backends: {{m: {backend}}}\nroutes: [{{name: a, backend: m}}]"))
            .run(&["check", "--listen", listen])
    };
    for backend in ["{provider: llama.cpp}", "{urls: ['http://127.0.0.1:1/v1', 'http://127.0.0.1:8080']}"] {
        assert_has(check(backend, "127.0.0.1:8080").failure(), &["`backends.m.url` is the gateway's own address"]);
        check(backend, "127.0.0.1:8081").success();
    }
    let gateway = Gateway::start("routes: [{name: a, reply: hi}]").await;
    let own = format!("backends: {{m: {{url: '{}/v1'}}}}\nroutes: [{{name: a, backend: m}}]", gateway.origin);
    assert!(!gateway.edit("routes.yaml", own).await);
}

#[tokio::test]
async fn a_loop_through_a_proxy_and_another_gateway_is_cut_at_once() {
    let proxy = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let before = async |origin: String| {
        Gateway::start(&format!("backends: {{m: {{url: '{origin}/v1'}}}}\nroutes: [{{name: a, backend: m}}]")).await
    };
    let inner = before(format!("http://{}", proxy.local_addr().unwrap())).await;
    let outer = before(inner.origin.clone()).await;
    let address = outer.origin.replace("http://", "");
    tokio::spawn(async move {
        // So few that a gateway which does not cut the loop is not overloaded either.
        for _ in 0..3 {
            let (mut near, _) = proxy.accept().await.unwrap();
            let mut far = TcpStream::connect(&address).await.unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut near, &mut far).await });
        }
    });
    assert_has(outer.chat(ask("hi")).await.error(508), &["come back"]);
    inner.await_metric("requests_total", &[], 1.0).await;
}
