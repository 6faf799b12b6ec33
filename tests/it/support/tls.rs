//! TLS for scripted backends, which offer HTTP/2 as providers do. `TEST_BACKENDS=tls` puts every one behind it.

use std::{
    convert::Infallible,
    fs,
    path::PathBuf,
    process::Command,
    sync::{Arc, LazyLock},
};

use bytes::Bytes;
use futures::{SinkExt, StreamExt, channel::mpsc};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use hyper::{Request, Response, body::Incoming, server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use super::{Call, Script, Step};

pub fn backends_use_tls() -> bool {
    std::env::var("TEST_BACKENDS").is_ok_and(|kind| kind == "tls")
}

/// The folder that holds `cert.pem` and `key.pem`, for 127.0.0.1 and for `backend.test`.
pub static CERTIFICATES: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(format!("tls-{}", std::process::id()));
    fs::create_dir_all(&folder).unwrap();
    let arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key.pem -out cert.pem -days 2 \
        -subj /CN=tests -addext subjectAltName=IP:127.0.0.1,DNS:backend.test -addext basicConstraints=critical,CA:FALSE";
    let made = Command::new("openssl").args(arguments.split_whitespace()).current_dir(&folder).output().unwrap();
    assert!(made.status.success(), "{made:?}");
    folder
});

pub fn acceptor() -> TlsAcceptor {
    let chain = vec![CertificateDer::from_pem_file(CERTIFICATES.join("cert.pem")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(CERTIFICATES.join("key.pem")).unwrap();
    let builder = rustls::ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
    let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let mut config = builder.with_single_cert(chain, key).unwrap();
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Arc::new(config).into()
}

/// With nginx's limit of 128 streams.
pub async fn serve_http2(stream: TlsStream<TcpStream>, script_for: impl Fn(Call) -> Script + Clone + Send + 'static) {
    let service = service_fn(move |request: Request<Incoming>| {
        let script_for = script_for.clone();
        async move {
            let (head, body) = request.into_parts();
            let headers = head.headers.iter().map(|(name, value)| (name.to_string(), value.to_str().unwrap().into()));
            let body = String::from_utf8_lossy(&body.collect().await.unwrap().to_bytes()).into();
            let target = head.uri.path_and_query().unwrap().to_string();
            let mut script = script_for(Call { target, headers: headers.collect(), body }).into_iter();
            let Some(Step::Head(status, headers)) = script.next() else { return std::future::pending().await };
            let (mut sender, chunks) = mpsc::channel(1);
            tokio::spawn(async move {
                for step in script {
                    match step {
                        Step::Send(bytes) => sender.send(Frame::data(Bytes::from(bytes))).await.ok()?,
                        Step::Pause(time) => tokio::time::sleep(time).await,
                        Step::Wait(gate) => gate.opened().await,
                        Step::Hang => std::future::pending().await,
                        _ => break,
                    }
                }
                Some(())
            });
            let response = headers.into_iter().fold(Response::builder(), |it, (name, value)| it.header(name, value));
            response.status(status).body(StreamBody::new(chunks.map(Ok::<_, Infallible>)))
        }
    });
    let mut server = http2::Builder::new(TokioExecutor::new());
    let _ = server.max_concurrent_streams(128).serve_connection(TokioIo::new(stream), service).await;
}
