//! A backend's reply, read.

use super::COMMENTARY;
use crate::{
    Json, Seen, ToolCall, Usage, object,
    reply_reader::{self, ReplyProgress},
};

#[derive(Default)]
pub struct Decoder {
    /// The open item has had deltas, so its text is not to be taken again from the item itself.
    has_streamed: bool,
    has_items: bool,
    /// The open message is a remark before output that must be nothing but JSON, so it counts as reasoning.
    is_aside: bool,
    /// An earlier message has had text, which the next must not run into.
    owes_break: bool,
}

impl reply_reader::Decoder for Decoder {
    fn event(&mut self, event: &Json, progress: &mut ReplyProgress) -> Seen {
        let [kind, delta, item, response, error, summary] =
            event.at(["type", "delta", "item", "response", "error", "summary_index"]);
        let has_output = match kind.text().strip_prefix("response.") {
            Some("output_text.delta" | "refusal.delta") => {
                let has_output = self.say(&delta, progress);
                self.streamed(has_output)
            }
            Some("output_item.added") => {
                self.begin(&item, progress);
                false
            }
            Some("reasoning_summary_text.delta" | "reasoning_text.delta" | "reasoning.delta") => {
                self.streamed(progress.reasoning(&delta))
            }
            Some("reasoning_summary_part.added") => summary.count() > 0 && progress.reasoning(&Json::of("\n\n")),
            Some("function_call_arguments.delta" | "custom_tool_call_input.delta") => {
                self.streamed(progress.count(&delta))
            }
            Some("output_item.done") => {
                self.item(&item, progress);
                true
            }
            Some("created") => {
                progress.model(&response.get("model"));
                false
            }
            Some("in_progress" | "queued") => return Seen::Ping,
            Some("completed" | "incomplete" | "failed") => return self.whole(&response, progress),
            _ if kind.is("error") || error.exists() => return Seen::Error,
            _ if kind.is("keepalive") => return Seen::Ping,
            _ => false,
        };
        if has_output { Seen::Output } else { Seen::Event }
    }

    fn whole(&mut self, response: &Json, progress: &mut ReplyProgress) -> Seen {
        let [output, usage, model, status, details, error] =
            response.at(["output", "usage", "model", "status", "incomplete_details", "error"]);
        let [prompt, completion, total, read, written] = usage.at([
            "input_tokens",
            "output_tokens",
            "total_tokens",
            "input_tokens_details",
            "output_tokens_details",
        ]);
        let usage =
            Usage { prompt: prompt.count(), completion: completion.count(), ..Usage::detailed(&read, &written) };
        progress.usage = usage.reaching(total.count());
        if status.is("failed") || error.exists() {
            return Seen::Error;
        }
        if !output.is_list() && !self.has_items {
            return Seen::Foreign;
        }
        progress.model(&model);
        if !self.has_items {
            for item in output.items() {
                self.item(&item, progress);
            }
        }
        let failed = status.is("incomplete").then(|| progress.stopped(&details.get("reason").text()));
        failed.flatten().unwrap_or(Seen::End)
    }
}

impl Decoder {
    fn begin(&mut self, item: &Json, progress: &ReplyProgress) {
        self.is_aside = progress.wants_json && item.get("phase").is(COMMENTARY);
    }

    fn say(&mut self, text: &Json, progress: &mut ReplyProgress) -> bool {
        if self.is_aside {
            return progress.reasoning(text);
        }
        if text.has_text() && std::mem::take(&mut self.owes_break) {
            progress.text(&Json::of("\n\n"));
        }
        progress.text(text)
    }

    fn streamed(&mut self, has_output: bool) -> bool {
        self.has_streamed |= has_output;
        has_output
    }

    fn item(&mut self, item: &Json, progress: &mut ReplyProgress) {
        let [kind, id, content, summary, encrypted, call_id, name, arguments] =
            item.at(["type", "id", "content", "summary", "encrypted_content", "call_id", "name", "arguments"]);
        let is_new = !std::mem::take(&mut self.has_streamed);
        let texts: Vec<Json> =
            summary.items().chain(content.items()).map(|it| it.get("text").or(it.get("refusal"))).collect();
        self.has_items = true;
        match &*kind.text() {
            "message" => {
                let text = Json::joined(&texts, "");
                if is_new {
                    self.begin(item, progress);
                    self.say(&text, progress);
                }
                match std::mem::take(&mut self.is_aside) {
                    true => progress.state(object! {"phase": COMMENTARY}),
                    false => self.owes_break |= text.has_text(),
                }
            }
            "image_generation_call" => drop(progress.left_out("a picture")),
            "reasoning" => {
                if is_new {
                    progress.reasoning(&Json::joined(&texts, "\n\n"));
                }
                progress.state(object! {"id": id, "encrypted_content": encrypted});
            }
            "function_call" => {
                if is_new {
                    progress.count(&arguments);
                }
                let [id, name, arguments] = [call_id, name, arguments].map(|text| text.text().into());
                progress.call(ToolCall { id, name, arguments });
            }
            _ => {}
        }
    }
}
