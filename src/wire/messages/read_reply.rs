//! A backend's reply, read.

use crate::{
    Json, Seen, ToolCall, Usage, object,
    reply_reader::{self, ReplyProgress},
};

#[derive(Default)]
pub struct Decoder {
    /// The blocks that have begun and not yet stopped.
    open: Vec<OpenBlock>,
    /// With only the uncached tokens as its prompt, as Anthropic counts.
    usage: Usage,
    all_runs: Usage,
}

struct OpenBlock {
    index: u64,
    start: Json,
    /// A call's arguments, or a signature.
    gathered: String,
}

impl reply_reader::Decoder for Decoder {
    fn event(&mut self, event: &Json, progress: &mut ReplyProgress) -> Seen {
        let [kind, index, delta, block, message, usage] =
            event.at(["type", "index", "delta", "content_block", "message", "usage"]);
        let open = self.open.iter().position(|open| open.index == index.count());
        let mut has_output = false;
        match &*kind.text() {
            "ping" => return Seen::Ping,
            "error" => return Seen::Error,
            "message_stop" => return Seen::End,
            "message_start" => {
                progress.model(&message.get("model"));
                self.add_usage(&message.get("usage"), progress);
            }
            "content_block_start" => {
                has_output = begin(&block, progress);
                self.open.retain(|open| open.index != index.count());
                self.open.push(OpenBlock { index: index.count(), start: block.detached(), gathered: String::new() });
            }
            "content_block_delta" => {
                let [text, thinking, arguments, signature] =
                    delta.at(["text", "thinking", "partial_json", "signature"]);
                has_output = progress.text(&text) | progress.reasoning(&thinking) | progress.count(&arguments);
                if let Some(open) = open {
                    self.open[open].gathered +=
                        &signature.or(if progress.collects() { arguments } else { Json::default() }).text();
                }
            }
            "content_block_stop" => {
                if let Some(open) = open {
                    end(self.open.remove(open), progress);
                }
            }
            "message_delta" => {
                self.add_usage(&usage, progress);
                if let Some(failed) = stopped(&delta.get("stop_reason"), progress) {
                    return failed;
                }
            }
            _ if event.get("error").exists() => return Seen::Error,
            _ => {}
        }
        if has_output { Seen::Output } else { Seen::Event }
    }

    fn whole(&mut self, body: &Json, progress: &mut ReplyProgress) -> Seen {
        let [content, usage, model, reason, error] = body.at(["content", "usage", "model", "stop_reason", "error"]);
        if !content.is_list() {
            return if error.exists() { Seen::Error } else { Seen::Foreign };
        }
        progress.model(&model);
        self.add_usage(&usage, progress);
        if let Some(failed) = stopped(&reason, progress) {
            return failed;
        }
        for block in content.items() {
            begin(&block, progress);
            progress.written.add(&block.get("input").to_string());
            end(OpenBlock { index: 0, start: block, gathered: String::new() }, progress);
        }
        Seen::End
    }

    fn flush(&mut self, progress: &mut ReplyProgress) {
        for open in self.open.drain(..) {
            end(open, progress);
        }
    }
}

impl Decoder {
    fn add_usage(&mut self, usage: &Json, progress: &mut ReplyProgress) {
        self.usage = self.usage.updated(read_usage(usage));
        // The usual counts leave out some runs of the model, such as one that compacts the history.
        let runs: Vec<Usage> = usage.get("iterations").items().map(|run| with_cached(read_usage(&run))).collect();
        if !runs.is_empty() {
            let longest_prompt = runs.iter().map(|run| run.prompt).max().unwrap_or(0);
            self.all_runs = runs.into_iter().fold(Usage { longest_prompt, ..Usage::default() }, Usage::plus);
        }
        let usual = with_cached(self.usage);
        progress.usage = if self.all_runs.total() > usual.total() { usual.updated(self.all_runs) } else { usual };
    }
}

/// Its `prompt` is without what is cached.
fn read_usage(usage: &Json) -> Usage {
    let [prompt, completion, cache_read, cache_written] = usage
        .at(["input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"])
        .map(|count| count.count());
    let [tiers, output] = usage.at(["cache_creation", "output_tokens_details"]);
    let cache_written_1h = tiers.get("ephemeral_1h_input_tokens").count();
    let reasoning = output.get("thinking_tokens").count();
    Usage { prompt, completion, cache_read, cache_written, cache_written_1h, reasoning, ..Usage::default() }
}

fn with_cached(usage: Usage) -> Usage {
    Usage { prompt: usage.prompt.saturating_add(usage.cache_read).saturating_add(usage.cache_written), ..usage }
}

/// Returns whether the block begins with output.
fn begin(block: &Json, progress: &mut ReplyProgress) -> bool {
    let [text, thinking, name] = block.at(["text", "thinking", "name"]);
    progress.text(&text) | progress.reasoning(&thinking) | progress.count(&name)
}

fn end(OpenBlock { start, gathered, .. }: OpenBlock, progress: &mut ReplyProgress) {
    let [kind, id, name, input, signature, data] = start.at(["type", "id", "name", "input", "signature", "data"]);
    match &*kind.text() {
        "thinking" => {
            progress.state(object! {"signature": if gathered.is_empty() { signature.text() } else { gathered.into() }})
        }
        "redacted_thinking" => progress.state(object! {"data": data}),
        "tool_use" => {
            let arguments = if gathered.is_empty() { input.to_string() } else { gathered };
            progress.call(ToolCall { id: id.text().into(), name: name.text().into(), arguments });
        }
        _ => {}
    }
}

/// A client of this protocol knows its reasons for failing, so a relayed reply keeps them.
fn stopped(reason: &Json, progress: &mut ReplyProgress) -> Option<Seen> {
    progress.is_complete |= reason.has_text();
    progress.stopped(&reason.text()).filter(|_| progress.decodes)
}
