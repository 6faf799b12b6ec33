//! A backend's error, in whatever shape it came.

use std::{ops::Range, time::Duration};

use pointsman_base::error::Relayed;

use super::{Blame, Json, Protocol, tables::errors::blame};

const MAX_MESSAGE_CHARS: usize = 500;
/// What a server says comes first. The rest of a long error quotes the request.
const MAX_READ_BYTES: usize = 4096;

pub struct Complaint {
    pub message: String,
    /// Its own, or the one that an error inside a stream stands for.
    pub status: u16,
    pub blame: Blame,
    /// How long its body asks the caller to wait.
    pub pause: Option<Duration>,
    code: Option<String>,
    /// The protocol in whose shape it is.
    shape: Option<Protocol>,
    /// The message with its codes and type, in lower case. It leaves out what the backend quotes in other fields.
    words: String,
    body: Json,
}

impl Complaint {
    /// `status` is `None` for an error that came with a 200.
    pub fn read(text: &str, status: Option<u16>) -> Self {
        let whole = Json::from_text(text).unwrap_or_default();
        // Gemini wraps its error in a list.
        let body = whole.items().next().unwrap_or(whole.clone());
        let [error, response, kind, groq, choices] = body.at(["error", "response", "type", "x_groq", "choices"]);
        let is_plain = whole.is_object() && error.get("message").is_text() && !choices.exists();
        let in_choice = choices.items().next().unwrap_or_default().get("error");
        let holders = [error.clone(), response.get("error"), in_choice];
        let inner = holders.into_iter().find(Json::is_object).unwrap_or(body.clone());
        let [message, aws_message, detail, code, details] =
            inner.at(["message", "Message", "detail", "code", "details"]);
        let message = [message, aws_message, error, groq.get("error"), detail].into_iter().find(Json::has_text);
        let unshaped = || if text.trim().starts_with('<') { "" } else { text.trim() }.into();
        let message = message.map_or_else(unshaped, |it| it.text().into_owned());
        let words = words_of(&message, &inner);
        let own_status = code.read::<u16>().filter(|status| (400..600).contains(status));
        let (status, blame) = blame(status.or(own_status), &words);
        Self {
            message: message.chars().take(MAX_MESSAGE_CHARS).collect(),
            status,
            blame,
            pause: pause_in(&details, &words),
            code: code.has_text().then(|| code.text().into()),
            shape: is_plain.then_some(if kind.is("error") { Protocol::Messages } else { Protocol::Chat }),
            words,
            body: whole,
        }
    }

    /// From what was kept of it for the client.
    pub fn behind(relayed: &Relayed, status: u16) -> Self {
        match &relayed.body {
            Some((_, body)) => Self::read(&String::from_utf8_lossy(body), Some(status)),
            None => Self::read(relayed.message.split_once(SAID).map_or(&*relayed.message, |it| it.1), Some(status)),
        }
    }

    /// `words` are in lower case.
    pub(super) fn mentions(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.words.contains(word))
    }

    /// Where it names a field as a whole word. `top_k` and `topK` are the same.
    pub(super) fn position_of(&self, field: &str) -> Option<usize> {
        let bare = |word: &str| word.replace('_', "").to_lowercase();
        let field = bare(field);
        self.words.split(|letter: char| !letter.is_alphanumeric() && letter != '_').position(|word| bare(word) == field)
    }

    pub(super) fn names_limit(&self) -> bool {
        self.mentions(&[
            "max_tokens",
            "max_completion_tokens",
            "max_output_tokens",
            "maxoutputtokens",
            "maximum tokens",
        ])
    }

    /// The highest limit on output that it says the model takes.
    pub(super) fn highest_limit(&self, among: Range<u64>) -> Option<u64> {
        // Vertex says "to 65537 (exclusive)".
        let below_bound =
            self.words.split_once("(exclusive)").and_then(|(start, _)| numbers(start).last()?.checked_sub(1));
        below_bound.or_else(|| numbers(&self.message).filter(|number| among.contains(number)).max())
    }

    /// From an overflow that counts the `limit` on output in: the model's window, and the prompt's tokens.
    pub(super) fn window_and_prompt(&self, limit: u64, estimated_prompt: u64) -> Option<(u64, u64)> {
        const BEFORE_WINDOW: &[&str] = &["context length", "must be <=", "token limit", " > "];
        let mut others: Vec<u64> = numbers(&self.message).collect();
        let window = BEFORE_WINDOW.iter().find_map(|sign| numbers(self.words.split_once(sign)?.1).next())?;
        let has_total = self.mentions(&["requested"]);
        others.retain(|number| *number != window && *number != limit);
        let largest = others.into_iter().max()?;
        let prompt = if has_total { largest.checked_sub(limit)? } else { largest };
        let counts_limit = numbers(&self.message).any(|number| number == limit);
        // vLLM stops counting once it knows that the sum is too large.
        let at_least = if self.mentions(&["at least"]) { estimated_prompt + estimated_prompt / 4 } else { 0 };
        counts_limit.then_some((window, prompt.max(at_least)))
    }

    /// What a client may be shown of it. `own` is the gateway's sentence about the failure.
    pub fn relayed(&self, from: Protocol, own: &str) -> Option<Box<Relayed>> {
        let shape = self.shape.filter(|_| from != Protocol::Gemini);
        let message = if self.shape.is_some() { self.message.clone() } else { format!("{own}{SAID}{}", self.message) };
        let body = shape.map(|shape| (shape.name(), self.body.bytes().clone()));
        let code = self.code.clone();
        (body.is_some() || !self.message.is_empty()).then(|| Box::new(Relayed { message, code, body }))
    }
}

const SAID: &str = " It said: ";

fn words_of(message: &str, error: &Json) -> String {
    let [code, kind, param, status, details, metadata] =
        error.at(["code", "type", "param", "status", "details", "metadata"]);
    // OpenRouter has its own kind of error here, and the words of the provider behind it.
    let [own_kind, raw, flags] = metadata.at(["error_type", "raw", "reasons"]);
    let reasons = details.items().map(|detail| detail.get("reason"));
    let codes = [code, kind, status, details.get("error_code"), own_kind, raw];
    let start = |text: &str| text[..text.floor_char_boundary(MAX_READ_BYTES)].to_lowercase();
    let mut words = vec![start(&param.text()), start(message)];
    words.extend(codes.into_iter().chain(reasons.take(16)).map(|code| start(&code.text())));
    words.extend(flags.exists().then(|| "flagged".into()));
    words.join(" ")
}

/// From Google's `RetryInfo`, or from OpenAI's "Please try again in 1.5s".
fn pause_in(details: &Json, words: &str) -> Option<Duration> {
    let of_google = details.items().map(|detail| detail.get("retryDelay")).find(Json::has_text);
    let in_words = || Some(words.split_once("try again in ")?.1.split(' ').next()?.trim_end_matches('.').into());
    let text: String = of_google.map(|delay| delay.text().into()).or_else(in_words)?;
    humantime::parse_duration(&text).ok()
}

fn numbers(text: &str) -> impl Iterator<Item = u64> {
    let runs = text.split(|letter: char| !letter.is_ascii_digit() && letter != ',');
    runs.filter_map(|run| run.replace(',', "").parse().ok())
}
