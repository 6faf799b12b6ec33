//! A backend's reply, read.

use indexmap::IndexMap;

use crate::{
    Json, Seen, ToolCall, Usage,
    json::ObjectWriter,
    object,
    reply_reader::{self, ReplyProgress},
};

#[derive(Default)]
pub struct Decoder {
    /// Which choices have begun and which have finished, one bit for each.
    begun: u128,
    finished: u128,
    calls: Vec<OpenCall>,
    /// The field in which reasoning has come, until its state is given.
    reasoning_field: Option<&'static str>,
    /// OpenRouter's `reasoning_details`.
    details: Vec<Detail>,
}

/// A stream cuts one detail into many, and the provider wants it back whole.
struct Detail {
    /// Its type and its index.
    identity: [Json; 2],
    fields: IndexMap<String, Field>,
}

enum Field {
    Cut(String),
    Whole(Json),
}

#[derive(Default)]
struct OpenCall {
    call: ToolCall,
    index: Option<u64>,
    extra: Json,
}

impl reply_reader::Decoder for Decoder {
    fn event(&mut self, event: &Json, progress: &mut ReplyProgress) -> Seen {
        let [choices, usage, error, model, groq] = event.at(["choices", "usage", "error", "model", "x_groq"]);
        let [groqs_usage, groqs_error] = groq.at(["usage", "error"]);
        let usage = usage.or(groqs_usage);
        if usage.is_object() {
            progress.usage = progress.usage.updated(read_usage(&usage));
        }
        if error.exists() || groqs_error.has_text() {
            return Seen::Error;
        }
        if usage.is_object() && progress.hides_usage && !choices.has_items() {
            return Seen::Hidden;
        }
        progress.model(&model);
        self.choices(&choices, "delta", progress)
    }

    fn whole(&mut self, body: &Json, progress: &mut ReplyProgress) -> Seen {
        let [choices, usage, error, model] = body.at(["choices", "usage", "error", "model"]);
        if !choices.has_items() {
            return if error.exists() { Seen::Error } else { Seen::Foreign };
        }
        progress.usage = read_usage(&usage);
        progress.model(&model);
        let is_worth_reading = progress.collects() || progress.usage.completion == 0;
        match self.choices(&choices, if is_worth_reading { "message" } else { "" }, progress) {
            failure @ (Seen::Failed(_) | Seen::Error) => failure,
            _ => Seen::End,
        }
    }

    fn flush(&mut self, progress: &mut ReplyProgress) {
        let details = Some(Json::list(self.details.drain(..).map(Detail::whole))).filter(Json::has_items);
        if self.reasoning_field.is_some() || details.is_some() {
            progress.state(object! {"field": self.reasoning_field.take(), "details": details});
        }
        for OpenCall { call, extra, .. } in self.calls.drain(..) {
            if extra.exists() {
                progress.state(object! {"extra_content": extra});
            }
            progress.call(call);
        }
    }
}

impl Decoder {
    /// `key` names the field with what each choice says, or is empty if only their endings matter.
    fn choices(&mut self, choices: &Json, key: &str, progress: &mut ReplyProgress) -> Seen {
        let mut has_output = false;
        for choice in choices.items() {
            let [index, said, reason, usage, error] = choice.at(["index", key, "finish_reason", "usage", "error"]);
            if error.is_object() {
                return Seen::Error;
            }
            // Moonshot counts a stream's tokens in its last choice.
            if usage.is_object() {
                progress.usage = progress.usage.updated(read_usage(&usage));
            }
            let bit = 1 << index.count().min(u64::from(u128::BITS) - 1);
            self.begun |= bit;
            self.finished |= if reason.has_text() { bit } else { 0 };
            has_output |= self.message(&said, key == "message", progress);
            if let Some(failed) = reason.has_text().then(|| progress.stopped(&reason.text())).flatten() {
                return failed;
            }
        }
        progress.is_complete = self.begun != 0 && self.begun == self.finished;
        if has_output { Seen::Output } else { Seen::Event }
    }

    /// Returns whether it held any output.
    fn message(&mut self, said: &Json, is_whole: bool, progress: &mut ReplyProgress) -> bool {
        let [content, refusal, older, newer, details, calls, images] = said.at([
            "content",
            "refusal",
            "reasoning_content",
            "reasoning",
            "reasoning_details",
            "tool_calls",
            "images",
        ]);
        let (field, thought) = if older.has_text() { ("reasoning_content", older) } else { ("reasoning", newer) };
        let has_thought = progress.reasoning(&thought);
        if progress.collects() {
            self.reasoning_field = has_thought.then_some(field).or(self.reasoning_field);
            for detail in details.items() {
                self.add_detail(&detail);
            }
        }
        let parts = || Json::joined(&content.items().map(|part| part.get("text")).collect::<Vec<_>>(), "");
        let text = if content.is_list() { parts() } else { content.clone().or(refusal) };
        if let Some(field) = self.reasoning_field.take_if(|_| text.has_text()) {
            progress.state(object! {"field": field});
        }
        let has_text = progress.text(&text) | (images.has_items() && progress.left_out("a picture"));
        for call in calls.items() {
            self.add_call(&call, is_whole, progress);
        }
        has_thought || has_text || calls.has_items()
    }

    fn add_detail(&mut self, piece: &Json) {
        let [kind, index, data] = piece.at(["type", "index", "data"]);
        let identity = [kind, index];
        if data.exists() || self.details.last().is_none_or(|last| last.identity != identity) {
            self.details.push(Detail { identity: identity.map(|it| it.detached()), fields: IndexMap::new() });
        }
        let Some(detail) = self.details.last_mut() else { return };
        for (key, value) in piece.entries() {
            let is_cut = matches!(&*key, "text" | "summary") && value.is_text();
            match detail.fields.get_mut(&*key) {
                Some(Field::Cut(text)) if is_cut => *text += &value.text(),
                Some(_) if !value.exists() => {}
                _ if is_cut => drop(detail.fields.insert(key.into(), Field::Cut(value.text().into()))),
                _ => drop(detail.fields.insert(key.into(), Field::Whole(value.detached()))),
            }
        }
    }

    /// An id tells calls apart where there is one: some servers give every call the index 0.
    fn add_call(&mut self, part: &Json, is_whole: bool, progress: &mut ReplyProgress) {
        let [id, index, function, extra] = part.at(["id", "index", "function", "extra_content"]);
        let [name, arguments] = function.at(["name", "arguments"]);
        let index = index.read::<u64>();
        progress.count(&name);
        progress.count(&arguments);
        if !progress.collects() {
            return;
        }
        let is_same =
            |open: &OpenCall| (index.is_none() || open.index == index) && (!id.has_text() || id.is(&open.call.id));
        let is_another = |open: &OpenCall| {
            name.has_text() && !open.call.name.is_empty() && Json::from_text(&open.call.arguments).is_some()
        };
        let known = self.calls.iter().rposition(is_same).filter(|known| !is_whole && !is_another(&self.calls[*known]));
        let position = known.unwrap_or_else(|| {
            let call = ToolCall { id: id.text().into(), ..ToolCall::default() };
            self.calls.push(OpenCall { call, index, extra: Json::default() });
            self.calls.len() - 1
        });
        let open = &mut self.calls[position];
        if name.has_text() {
            open.call.name = name.text().into();
        }
        if extra.exists() {
            open.extra = extra.detached();
        }
        match arguments.is_object() {
            true => open.call.arguments = arguments.to_string(),
            false => open.call.arguments += &arguments.text(),
        }
    }
}

impl Detail {
    fn whole(self) -> Json {
        let mut json = ObjectWriter::default();
        for (key, field) in self.fields {
            match field {
                Field::Cut(text) => json.add(&key, text),
                Field::Whole(value) => json.add(&key, value),
            }
        }
        json.finish()
    }
}

fn read_usage(usage: &Json) -> Usage {
    let [prompt, completion, total, read, written, deepseek_hits, moonshot_hits] = usage.at([
        "prompt_tokens",
        "completion_tokens",
        "total_tokens",
        "prompt_tokens_details",
        "completion_tokens_details",
        "prompt_cache_hit_tokens",
        "cached_tokens",
    ]);
    let details = Usage::detailed(&read, &written);
    let cache_read = details.cache_read.max(deepseek_hits.or(moonshot_hits).count());
    let usage = Usage { prompt: prompt.count(), completion: completion.count(), cache_read, ..details };
    usage.reaching(total.count())
}
