//! Requests to a gateway, and its replies.

use reqwest::{RequestBuilder, header::HeaderMap};
use serde_json::{Value, json};

use super::Gateway;

pub fn user(text: &str) -> Value {
    json!({"role": "user", "content": text})
}

pub fn ask(text: &str) -> Value {
    json!({"model": "auto", "messages": [user(text)]})
}

pub fn ask_stream(text: &str) -> Value {
    with(ask(text), json!({"stream": true}))
}

/// The user and the assistant in turn, the user first.
pub fn dialogue(turns: &[&str]) -> Value {
    let messages = turns
        .iter()
        .zip(["user", "assistant"].iter().cycle())
        .map(|(text, role)| json!({"role": role, "content": text}));
    json!({"model": "auto", "messages": messages.collect::<Vec<_>>()})
}

pub fn with(mut request: Value, fields: Value) -> Value {
    request.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    request
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl Reply {
    pub async fn to(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        Self {
            status: response.status().as_u16(),
            headers: response.headers().clone(),
            body: response.text().await.unwrap(),
        }
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    /// Of a response that was completed, whole or as a stream.
    #[track_caller]
    pub fn id(&self) -> String {
        let is_stream = self.header("content-type").contains("event-stream");
        let response = if is_stream { self.events().pop().unwrap()["response"].take() } else { self.json() };
        assert_eq!(response["status"], "completed", "{}", self.body);
        response["id"].as_str().unwrap().into()
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }

    /// Each event's data. `[DONE]` is a string.
    pub fn events(&self) -> Vec<Value> {
        let data = |event: &str| event.lines().filter_map(|line| line.strip_prefix("data:")).collect::<String>();
        let events = self.body.split("\n\n").map(data).filter(|data| !data.is_empty());
        events.map(|data| serde_json::from_str(&data).unwrap_or_else(|_| data.trim().into())).collect()
    }

    /// The text of a complete answer, streamed or not.
    #[track_caller]
    pub fn content(&self) -> String {
        assert_eq!(self.status, 200, "{self:?}");
        if !self.header("content-type").starts_with("text/event-stream") {
            return self.json()["choices"][0]["message"]["content"].as_str().unwrap_or_default().into();
        }
        let events = self.events();
        assert_eq!(events.iter().position(|event| event == "[DONE]"), Some(events.len() - 1), "{self:?}");
        events.iter().filter_map(|event| event["choices"][0]["delta"]["content"].as_str()).collect()
    }

    /// The message of an error that has this status and OpenAI's shape.
    #[track_caller]
    pub fn error(&self, status: u16) -> String {
        assert_eq!(self.status, status, "{self:?}");
        let error = &self.json()["error"];
        assert!(["type", "param", "code"].iter().all(|key| error.get(key).is_some()), "{self:?}");
        error["message"].as_str().unwrap().into()
    }
}

impl Gateway {
    pub fn post(&self, path: &str, body: impl ToString) -> RequestBuilder {
        self.client
            .post(format!("{}{path}", self.origin))
            .header("content-type", "application/json")
            .body(body.to_string())
    }

    pub fn chat_request(&self, body: impl ToString) -> RequestBuilder {
        self.post("/v1/chat/completions", body)
    }

    pub async fn chat(&self, body: impl ToString) -> Reply {
        Reply::to(self.chat_request(body)).await
    }

    pub async fn respond(&self, body: impl ToString) -> Reply {
        Reply::to(self.post("/v1/responses", body)).await
    }

    pub async fn get(&self, path: &str) -> Reply {
        Reply::to(self.client.get(format!("{}{path}", self.origin))).await
    }

    /// With the key `sesame`, which a gateway that has none ignores.
    pub async fn admin(&self, path: &str) -> Value {
        let reply = Reply::to(self.client.get(format!("{}/admin/{path}", self.origin)).bearer_auth("sesame")).await;
        assert_eq!(reply.status, 200, "{reply:?}");
        reply.json()
    }

    pub async fn await_recorded(&self, requests: usize) {
        self.await_metric("recorded_requests_total", &["kept"], requests as f64).await;
    }

    pub async fn decide(&self, body: impl ToString) -> Value {
        let reply = Reply::to(self.post("/v1/route", body)).await;
        assert_eq!(reply.status, 200, "{reply:?}");
        reply.json()
    }

    /// Asserts a decision, written as `route/stage`.
    pub async fn expect(&self, body: Value, expected: &str) {
        let decision = self.decide(&body).await;
        let got = format!("{}/{}", decision["route"].as_str().unwrap(), decision["stage"].as_str().unwrap());
        assert_eq!(got, expected, "for {:.300}\n{:.1500}", body.to_string(), decision.to_string());
    }

    /// The sum of a metric's series that have all these labels, as the admin with the key `sesame` sees them.
    pub async fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        let scrape = Reply::to(self.client.get(format!("{}/metrics", self.origin)).bearer_auth("sesame")).await.body;
        let series = scrape.lines().filter(|line| line.split(['{', ' ']).next() == Some(&format!("pointsman_{name}")));
        let matching = series.filter(|line| labels.iter().all(|label| line.contains(label)));
        matching.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }

    pub async fn await_metric(&self, name: &str, labels: &[&str], expected: f64) {
        super::eventually(&format!("{name} {labels:?} is {expected}"), async || {
            self.metric(name, labels).await == expected
        })
        .await;
    }
}
