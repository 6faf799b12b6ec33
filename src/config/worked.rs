//! The formats of an `examples_file`: past messages with the tool calls that they led to.

use std::path::Path;

use serde_json::{Value, json};

use pointsman_base::error::Fault;
use pointsman_wire::Request;

use super::records::{self, FileRow, fault_at};

const MESSAGE: &[&str] = &["message", "text"];

#[derive(Clone)]
pub struct WorkedExample {
    pub message: String,
    /// Each tool's name and its arguments. None means that no tool was needed.
    pub calls: Vec<(String, Value)>,
}

pub fn parse(path: &Path, text: &str) -> Result<Vec<WorkedExample>, Fault> {
    let records = records::parse(path, text, &[MESSAGE, &["history", "messages"]].concat())?;
    if records.is_empty() {
        return Err(Fault(format!("{} holds no examples", path.display())));
    }
    records.iter().map(|record| example(record).map_err(|message| fault_at(path, record.line, message))).collect()
}

fn example(record: &FileRow) -> Result<WorkedExample, String> {
    let history = record
        .list("history")?
        .or(record.list("messages")?)
        .ok_or("`history` is missing. It is a JSON list of messages")?;
    let decoded = |value: Value| value.as_str().and_then(|json| serde_json::from_str(json).ok()).unwrap_or(value);
    let history: Vec<Value> = history.into_iter().map(decoded).collect();
    if !history.iter().all(|message| message["role"].is_string()) {
        return Err("each message of `history` must be an object with a `role`".into());
    }
    let text_of = |message: &Value| {
        let alone = Request::of_chat_messages(std::slice::from_ref(message));
        alone.map(|request| request.messages()[0].text().trim().to_string()).unwrap_or_default()
    };
    let named = record.text(MESSAGE)?;
    let is_user = |message: &Value| message["role"] == "user";
    let own_turn = history.iter().rposition(|message| is_user(message) && Some(text_of(message)) == named);
    let turn = own_turn.or_else(|| history.iter().rposition(is_user));
    let message = named
        .or_else(|| turn.map(|turn| text_of(&history[turn])))
        .filter(|text| !text.is_empty())
        .ok_or("`message` is missing")?;
    let replies = history[turn.map_or(0, |turn| turn + 1)..].iter().take_while(|message| !is_user(message));
    let functions = replies.flat_map(|reply| {
        let calls = reply["tool_calls"].as_array().into_iter().flatten();
        calls
            .map(|call| call.get("function").unwrap_or(call))
            .chain(reply.get("function_call").filter(|call| !call.is_null()))
    });
    let calls = functions.map(|function| {
        let arguments = Some(decoded(function["arguments"].clone())).filter(Value::is_object).unwrap_or(json!({}));
        Ok((function["name"].as_str().ok_or("a tool call has no `name`")?.to_string(), arguments))
    });
    Ok(WorkedExample { message, calls: calls.collect::<Result<_, String>>()? })
}
