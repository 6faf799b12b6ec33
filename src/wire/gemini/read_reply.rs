//! A backend's reply, read. A stream's events have the shape of a whole reply, and it ends by closing.

use crate::{
    Json, Seen, Stop, ToolCall, Usage, object,
    reply_reader::{self, ReplyProgress},
};

#[derive(Default)]
pub struct Decoder {}

impl reply_reader::Decoder for Decoder {
    fn event(&mut self, event: &Json, progress: &mut ReplyProgress) -> Seen {
        let [candidates, usage, model, feedback, error] =
            event.at(["candidates", "usageMetadata", "modelVersion", "promptFeedback", "error"]);
        if error.exists() {
            return Seen::Error;
        }
        let [prompt, of_tools, said, reasoning, cache_read, total] = usage
            .at([
                "promptTokenCount",
                "toolUsePromptTokenCount",
                "candidatesTokenCount",
                "thoughtsTokenCount",
                "cachedContentTokenCount",
                "totalTokenCount",
            ])
            .map(|count| count.count());
        let sound = |details: Json| {
            let of_sound = details.items().find(|it| it.get("modality").is("AUDIO"));
            of_sound.map_or(0, |it| it.get("tokenCount").count())
        };
        let [audio_prompt, audio_completion] = usage.at(["promptTokensDetails", "candidatesTokensDetails"]).map(sound);
        let usage = Usage {
            prompt: prompt.saturating_add(of_tools),
            completion: said.saturating_add(reasoning),
            cache_read,
            reasoning,
            audio_prompt,
            audio_completion,
            ..Usage::default()
        };
        progress.usage = progress.usage.updated(usage.reaching(total));
        progress.model(&model);
        let [content, reason] = candidates.items().next().unwrap_or_default().at(["content", "finishReason"]);
        let has_output = content.get("parts").items().fold(false, |has_output, it| part(&it, progress) | has_output);
        let is_blocked = feedback.get("blockReason").exists();
        progress.is_complete |= reason.has_text() || is_blocked;
        if is_blocked {
            progress.stop = Stop::Filtered;
        }
        if let Some(failed) = reason.has_text().then(|| progress.stopped(&reason.text())).flatten() {
            return failed;
        }
        if has_output { Seen::Output } else { Seen::Event }
    }

    fn whole(&mut self, body: &Json, progress: &mut ReplyProgress) -> Seen {
        match self.event(body, progress) {
            Seen::Event if !progress.is_complete => Seen::Foreign,
            Seen::Event | Seen::Output => Seen::End,
            failure => failure,
        }
    }
}

/// Returns whether it held any output. A signature is given before the part that it belongs to.
fn part(part: &Json, progress: &mut ReplyProgress) -> bool {
    let [text, thought, signature, call, media] =
        part.at(["text", "thought", "thoughtSignature", "functionCall", "inlineData"]);
    if media.exists() && !thought.is_true() {
        return progress.left_out(if media.get("mimeType").text().starts_with("image/") {
            "a picture"
        } else {
            "a file"
        });
    }
    let has_thought = thought.is_true() && progress.reasoning(&text);
    if signature.has_text() {
        progress.state(object! {"signature": signature});
    }
    if call.exists() {
        let [id, name, arguments] = call.at(["id", "name", "args"]);
        progress.written.add(&call.to_string());
        progress.call(ToolCall { id: id.text().into(), name: name.text().into(), arguments: arguments.to_string() });
    }
    has_thought || call.exists() || (!thought.is_true() && progress.text(&text))
}
