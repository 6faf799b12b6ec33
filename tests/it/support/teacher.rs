//! A scripted teacher, which knows a route by its words. It proves the logic, and says nothing of any model.

use serde_json::{Value, json};

use super::{Backend, Call, Script, says};

/// Each route's words. The last of each is jargon, which only the teacher can connect with the route.
const WORDS: [(&str, [&str; 5]); 3] = [
    ("drones", ["drone", "quadcopter", "drone propeller", "drone camera", "zorblat"]),
    ("pottery", ["clay pot", "pottery wheel", "ceramic glaze", "pottery kiln", "quimble"]),
    ("bees", ["beehive", "queen bee", "bee swarm", "honey frame", "snarfle"]),
];
const FRAMES: [&str; 8] = [
    "what is wrong with my _",
    "how do I look after a _",
    "tips for a first _",
    "the _ cracked yesterday",
    "is a second hand _ any good",
    "_ advice please",
    "I need help choosing a _",
    "why does the _ do that",
];
pub const NEAR_MISS: &str = "who invented the wheel";

pub fn messages_for(route: &str) -> Vec<String> {
    let (_, words) = WORDS.iter().find(|(name, _)| *name == route).unwrap();
    words.iter().flat_map(|word| FRAMES.map(|frame| frame.replace('_', word))).collect()
}

/// The route that a call asks examples for.
pub fn route_to_write(call: &Call) -> Option<String> {
    serde_json::from_str::<Value>(&call.last_text()).ok()?["route"]["name"].as_str().map(String::from)
}

/// The text that a call asks a label for.
pub fn text_to_label(call: &Call) -> Option<String> {
    serde_json::from_str::<Value>(&call.last_text()).ok()?["message"].as_str().map(String::from)
}

pub fn right_label(text: &str) -> &'static str {
    WORDS.iter().find(|(_, words)| words.iter().any(|word| text.contains(word))).map_or("chat", |(route, _)| route)
}

pub fn teaching(call: &Call, write: impl Fn(&str) -> Vec<String>, label: impl Fn(&str) -> &'static str) -> Script {
    let reply = match (route_to_write(call), text_to_label(call)) {
        (Some(route), _) => json!({"messages": write(&route), "near_misses": [NEAR_MISS]}),
        (_, Some(text)) => json!({"route": label(&text)}),
        _ => json!("an answer for a client"),
    };
    says(call, &reply.to_string())
}

impl Backend {
    pub async fn teacher() -> Self {
        Self::start(|call| teaching(call, messages_for, right_label)).await
    }

    /// The routes that it was asked to write for, in order.
    pub fn written_for(&self) -> Vec<String> {
        self.calls().iter().filter_map(route_to_write).collect()
    }

    /// Two described routes with this as their teacher. More routes can be added at the end.
    pub fn taught_config(&self) -> String {
        format!(
            "backends: {{wise: {{url: '{}', model: m, price: {{input: 1000, output: 1000}}}}}}
routing: {{default: chat, teacher: wise}}
routes:
  - {{name: chat, reply: '-'}}
  - {{name: drones, description: Flying drones, reply: '-'}}
  - {{name: pottery, description: Pottery and ceramics, reply: '-'}}
",
            self.url
        )
    }
}
