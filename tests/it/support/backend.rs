//! A scripted HTTP server that controls every byte and pause of its replies.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    net::{TcpSocket, TcpStream},
    sync::Semaphore,
    task::{JoinHandle, JoinSet},
};

use super::tls;

#[derive(Clone, Debug)]
pub struct Call {
    /// The path with its query.
    pub target: String,
    pub headers: HashMap<String, String>,
    pub body: String,
}

impl Call {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    pub fn streams(&self) -> bool {
        self.json()["stream"] == true
    }

    pub fn tool_results(&self) -> Vec<String> {
        let body = self.json();
        let results = body["messages"].as_array().unwrap().iter().filter(|message| message["role"] == "tool");
        results.map(|message| message["content"].as_str().unwrap().into()).collect()
    }

    pub fn last_text(&self) -> String {
        let body = self.json();
        body["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap_or_default().into()
    }
}

#[derive(Clone)]
pub enum Step {
    Head(u16, Vec<(&'static str, String)>),
    Send(Vec<u8>),
    Pause(Duration),
    Wait(Gate),
    /// Closes the connection in the middle of the reply.
    Drop,
    /// Ends the reply, and closes the connection without having said that it would.
    Close,
    /// Sends nothing more, and counts the moment at which the gateway hangs up.
    Hang,
}

pub type Script = Vec<Step>;

/// Holds scripts back until it is opened.
#[derive(Clone)]
pub struct Gate(Arc<Semaphore>);

impl Gate {
    pub fn closed() -> Self {
        Self(Arc::new(Semaphore::new(0)))
    }

    pub fn open(&self) {
        self.0.close();
    }

    pub async fn opened(&self) {
        let _ = self.0.acquire().await;
    }
}

pub fn send(bytes: impl Into<Vec<u8>>) -> Step {
    Step::Send(bytes.into())
}

pub fn head(status: u16, content_type: &str) -> Step {
    Step::Head(status, vec![("content-type", content_type.into())])
}

pub fn event_stream() -> Step {
    head(200, "text/event-stream")
}

pub fn event(data: impl ToString) -> Step {
    send(format!("data: {}\n\n", data.to_string()))
}

pub fn chunk(delta: Value, finish_reason: Option<&str>) -> Value {
    json!({"id": "c1", "object": "chat.completion.chunk", "created": 1, "model": "scripted",
           "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]})
}

pub fn delta(text: &str) -> Step {
    event(chunk(json!({"content": text}), None))
}

pub fn finish() -> Step {
    event(chunk(json!({}), Some("stop")))
}

pub fn usage() -> Value {
    json!({"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10})
}

pub fn replies(status: u16, body: impl ToString) -> Script {
    vec![head(status, "application/json"), send(body.to_string())]
}

pub fn completion(message: Value) -> Value {
    json!({"id": "c1", "object": "chat.completion", "created": 1, "model": "scripted", "usage": usage(),
           "choices": [{"index": 0, "message": message, "finish_reason": "stop"}]})
}

/// A model's answer, streamed word by word if the call asks for a stream.
pub fn says(call: &Call, text: &str) -> Script {
    if !call.streams() {
        return replies(200, completion(json!({"role": "assistant", "content": text})));
    }
    let mut script = vec![event_stream(), event(chunk(json!({"role": "assistant", "content": ""}), None))];
    script.extend(text.split_inclusive(' ').map(delta).chain([finish()]));
    if call.json()["stream_options"]["include_usage"] == true {
        script.push(event(json!({"id": "c1", "choices": [], "usage": usage()})));
    }
    script.push(event("[DONE]"));
    script
}

struct Shared {
    script: Box<dyn Fn(&Call) -> Script + Send + Sync>,
    calls: Mutex<Vec<Call>>,
    hang_ups: AtomicUsize,
    /// Each open connection holds a copy.
    connections: Arc<()>,
    uses_tls: bool,
}

impl Shared {
    fn script_for(&self, call: Call) -> Script {
        self.calls.lock().unwrap().push(call.clone());
        (self.script)(&call)
    }
}

/// Dropping it closes its port and all its connections.
pub struct Backend {
    pub origin: String,
    pub url: String,
    shared: Arc<Shared>,
    task: Option<JoinHandle<()>>,
    /// Never listens. It keeps the port from other tests while the backend is down.
    port: TcpSocket,
}

fn bound(address: std::net::SocketAddr) -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(address.port() != 0).unwrap();
    socket.bind(address).unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket
}

impl Backend {
    pub async fn saying(text: &'static str) -> Self {
        Self::start(move |call| says(call, text)).await
    }

    pub async fn playing(script: Script) -> Self {
        Self::start(move |_| script.clone()).await
    }

    pub async fn start(script: impl Fn(&Call) -> Script + Send + Sync + 'static) -> Self {
        Self::start_with(tls::backends_use_tls(), script).await
    }

    pub async fn start_with(uses_tls: bool, script: impl Fn(&Call) -> Script + Send + Sync + 'static) -> Self {
        let shared = Arc::new(Shared {
            script: Box::new(script),
            calls: Default::default(),
            hang_ups: Default::default(),
            connections: Default::default(),
            uses_tls,
        });
        let port = bound("127.0.0.1:0".parse().unwrap());
        let origin = format!("{}://{}", if uses_tls { "https" } else { "http" }, port.local_addr().unwrap());
        let mut backend = Self { url: format!("{origin}/v1"), origin, port, shared, task: None };
        backend.revive();
        backend
    }

    /// Closes its connections, and refuses new ones.
    pub async fn kill(&mut self) {
        let task = self.task.take().unwrap();
        task.abort();
        let _ = task.await;
    }

    pub fn revive(&mut self) {
        self.task.get_or_insert_with(|| {
            let listener = bound(self.port.local_addr().unwrap()).listen(1024).unwrap();
            let shared = self.shared.clone();
            tokio::spawn(async move {
                let mut connections = JoinSet::new();
                while let Ok((stream, _)) = listener.accept().await {
                    stream.set_nodelay(true).unwrap();
                    connections.spawn(greet(stream, shared.clone()));
                }
            })
        });
    }

    pub fn calls(&self) -> Vec<Call> {
        self.shared.calls.lock().unwrap().clone()
    }

    pub fn call_count(&self) -> usize {
        self.shared.calls.lock().unwrap().len()
    }

    pub fn open_connections(&self) -> usize {
        Arc::strong_count(&self.shared.connections) - 1
    }

    pub fn last_call(&self) -> Call {
        self.shared.calls.lock().unwrap().last().expect("the backend was never called").clone()
    }

    pub fn hang_ups(&self) -> usize {
        self.shared.hang_ups.load(Ordering::SeqCst)
    }
}

impl Drop for Backend {
    fn drop(&mut self) {
        self.task.iter().for_each(JoinHandle::abort);
    }
}

async fn greet(stream: TcpStream, shared: Arc<Shared>) -> Option<()> {
    let _open = shared.connections.clone();
    if !shared.uses_tls {
        return serve(BufReader::new(stream), shared).await;
    }
    let stream = tls::acceptor().accept(stream).await.ok()?;
    if stream.get_ref().1.alpn_protocol() == Some(b"h2") {
        tls::serve_http2(stream, move |call| shared.script_for(call)).await;
        return None;
    }
    serve(BufReader::new(stream), shared).await
}

async fn serve(mut stream: BufReader<impl AsyncRead + AsyncWrite + Unpin>, shared: Arc<Shared>) -> Option<()> {
    loop {
        let call = read_call(&mut stream).await?;
        for step in shared.script_for(call) {
            stream.flush().await.ok()?;
            match step {
                Step::Head(status, headers) => {
                    let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
                    stream
                        .write_all(
                            format!("HTTP/1.1 {status} X\r\n{headers}transfer-encoding: chunked\r\n\r\n").as_bytes(),
                        )
                        .await
                        .ok()?;
                }
                Step::Send(bytes) if bytes.is_empty() => {}
                Step::Send(bytes) => stream
                    .write_all(&[format!("{:x}\r\n", bytes.len()).as_bytes(), &bytes, b"\r\n"].concat())
                    .await
                    .ok()?,
                Step::Pause(time) => tokio::time::sleep(time).await,
                Step::Wait(gate) => gate.opened().await,
                Step::Drop => return None,
                Step::Close => return stream.write_all(b"0\r\n\r\n").await.ok().and(stream.flush().await.ok()),
                Step::Hang => {
                    let _ = stream.read_u8().await;
                    shared.hang_ups.fetch_add(1, Ordering::SeqCst);
                    return None;
                }
            }
        }
        stream.write_all(b"0\r\n\r\n").await.ok()?;
        stream.flush().await.ok()?;
    }
}

pub async fn read_call(stream: &mut BufReader<impl AsyncRead + Unpin>) -> Option<Call> {
    let mut text = String::new();
    while !text.ends_with("\r\n\r\n") {
        stream.read_line(&mut text).await.ok().filter(|length| *length > 0)?;
    }
    let headers = text.lines().filter_map(|line| line.split_once(": "));
    let headers: HashMap<String, String> = headers.map(|(name, value)| (name.to_lowercase(), value.into())).collect();
    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    stream.read_exact(&mut body).await.ok()?;
    Some(Call { target: text.split(' ').nth(1)?.into(), headers, body: String::from_utf8_lossy(&body).into() })
}

/// A model's tool calls, streamed if the call asks for a stream. Its finish reason is `stop`, as some servers' is.
pub fn calls_tools(call: &Call, calls: &[(&str, Value)]) -> Script {
    let listed = calls.iter().enumerate().map(|(index, (name, arguments))| {
        let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), String::from);
        json!({"index": index, "id": format!("id{index}"), "type": "function", "function": {"name": name, "arguments": arguments}})
    });
    let message = json!({"role": "assistant", "tool_calls": listed.collect::<Vec<_>>()});
    match call.streams() {
        true => {
            vec![event_stream(), event(chunk(message, Some("stop"))), event(json!({"choices": [], "usage": usage()}))]
        }
        false => replies(200, completion(message)),
    }
}

/// Makes these calls, and then says their results, joined by `|`.
pub fn calls_then_reports(calls: Vec<(&'static str, Value)>) -> impl Fn(&Call) -> Script {
    move |call| match call.tool_results() {
        results if results.is_empty() => calls_tools(call, &calls),
        results => says(call, &results.join("|")),
    }
}
