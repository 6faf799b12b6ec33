//! How much a relayed call used: what its reply reports, and else what its request suggests.

use bytes::Bytes;

use super::{Body, Kind, Picture, Request};
use crate::{Json, Usage, estimate_tokens, size::Characters};

/// Of ordinary speech.
const CHARACTERS_A_SECOND: f64 = 15.0;
/// Of a recording at 128 kbit/s.
const BYTES_A_SECOND: f64 = 16_000.0;
/// These three follow from the prices that OpenAI gives both by the token and by the minute or the picture.
const HEARD_TOKENS_A_SECOND: f64 = 17.0;
const SPOKEN_TOKENS_A_SECOND: f64 = 21.0;
const TOKENS_AN_IMAGE: u64 = 4160;
/// As Cohere counts.
const DOCUMENTS_A_SEARCH: u64 = 100;
/// What a completion with no limit is taken to need, before it is written.
const LONG_COMPLETION_TOKENS: u64 = 4096;

/// What is paid for besides tokens.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Units {
    pub seconds: f64,
    pub characters: u64,
    pub images: u64,
    pub searches: u64,
    /// The share of the prompt's tokens that are pictures.
    pub image_tokens: u64,
}

impl Units {
    /// A call's own kind of them. `None` for one that has only tokens.
    pub fn count(&self) -> Option<f64> {
        let counts = [self.characters, self.images, self.searches].map(|count| count as f64);
        counts.into_iter().chain([self.seconds]).find(|count| *count > 0.0)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Measure {
    pub usage: Usage,
    pub units: Units,
}

/// What a reply, or an event of one, turned out to be.
#[derive(PartialEq)]
pub enum Reading {
    Answer,
    Error,
    /// It has no field that such a reply has.
    Foreign,
}

#[derive(Clone)]
pub struct Meter {
    pub kind: Kind,
    /// Empty unless it draws.
    pub picture: Picture,
    /// By the request alone.
    asked: Measure,
    /// The length of the recording is known from its own header.
    is_timed: bool,
    reported: Measure,
    /// Of the reply's text.
    written_tokens: u64,
    written_seconds: f64,
}

impl Meter {
    pub fn new(request: &Request) -> Self {
        let kind = request.kind;
        let choices = request.count("n").max(request.count("best_of")).unwrap_or(1).max(1);
        let mut asked = Measure::default();
        asked.usage.prompt = request.inputs().map(|input| tokens_of(&input)).sum();
        let mut is_timed = false;
        let mut picture = Picture::default();
        match kind {
            Kind::Transcription | Kind::Translation => (asked.units.seconds, is_timed) = length_of_recording(request),
            Kind::Speech => {
                asked.units.characters = request.field("input").text().chars().count() as u64;
                asked.units.seconds = asked.units.characters as f64 / CHARACTERS_A_SECOND;
            }
            Kind::Drawing | Kind::Editing => {
                asked.units.images = choices;
                picture = Picture::usual();
                picture.read(&request.field("size"), &request.field("quality"));
            }
            Kind::Rerank => {
                let documents = request.field("documents");
                let count = documents.items().count() as u64;
                asked.units.searches = count.div_ceil(DOCUMENTS_A_SEARCH).max(1);
                asked.usage.prompt =
                    asked.usage.prompt * count + documents.items().map(|it| tokens_of(&it)).sum::<u64>();
            }
            Kind::Moderation => {}
            Kind::Completion => {
                let prompts = request.field("prompt").items().filter(|it| it.is_text() || it.is_list()).count().max(1);
                let each = request.count("max_tokens").filter(|limit| *limit > 0).unwrap_or(LONG_COMPLETION_TOKENS);
                asked.usage.completion = each.saturating_mul(choices).saturating_mul(prompts as u64);
            }
        }
        Self { kind, picture, asked, is_timed, reported: Measure::default(), written_tokens: 0, written_seconds: 0.0 }
    }

    /// The most that the call is likely to use.
    pub fn likely(&self, counts_tokens: bool) -> Measure {
        let written_tokens = self.asked.usage.completion;
        Self { written_tokens, ..self.clone() }.charge(counts_tokens).0
    }

    /// Takes in a whole reply, or an event's data.
    pub fn read(&mut self, body: &Bytes) -> Reading {
        let Some(json) = Json::parse(body).filter(|json| json.is_object() || self.kind == Kind::Rerank) else {
            self.read_transcript(&String::from_utf8_lossy(body));
            return if self.kind.listens() { Reading::Answer } else { Reading::Foreign };
        };
        let [error, kind, usage, meta, duration, text, delta, data, choices, results] =
            json.at(["error", "type", "usage", "meta", "duration", "text", "delta", "data", "choices", "results"]);
        if error.exists() || kind.is("error") {
            return Reading::Error;
        }
        self.read_usage(&usage);
        let units = &mut self.reported.units;
        let seconds = usage.get("seconds").or(duration);
        units.seconds =
            seconds.read().or_else(|| seconds.text().parse().ok()).filter(is_length).unwrap_or(units.seconds);
        units.searches += meta.get("billed_units").get("search_units").count();
        if matches!(self.kind, Kind::Drawing | Kind::Editing) {
            units.images += data.items().count() as u64 + u64::from(kind.text().ends_with(".completed"));
            let [size, quality] = json.at(["size", "quality"]);
            self.picture.read(&size, &quality);
        }
        if self.kind.listens() {
            // A stream's last event repeats what its deltas said.
            self.read_transcript(&if kind.exists() { delta.text() } else { text.text() });
        }
        self.written_tokens += choices.items().map(|choice| tokens_of(&choice.get("text"))).sum::<u64>();
        let has_answer = match self.kind {
            Kind::Transcription | Kind::Translation => true,
            Kind::Speech => false,
            Kind::Drawing | Kind::Editing => data.is_list(),
            Kind::Rerank => results.is_list() || data.is_list() || json.is_list(),
            Kind::Moderation => results.is_list(),
            Kind::Completion => choices.is_list(),
        };
        if has_answer { Reading::Answer } else { Reading::Foreign }
    }

    fn read_usage(&mut self, usage: &Json) {
        let [input, prompt, output, completion, total] =
            usage.at(["input_tokens", "prompt_tokens", "output_tokens", "completion_tokens", "total_tokens"]);
        let [of_images, of_audio, of_text] =
            usage.at(["input_tokens_details", "input_token_details", "prompt_tokens_details"]);
        let details = of_images.or(of_audio).or(of_text);
        let completion = output.or(completion).count();
        let usage = Usage {
            prompt: input.or(prompt).count().max(total.count().saturating_sub(completion)),
            completion,
            audio_completion: if self.kind == Kind::Speech { completion } else { 0 },
            ..Usage::detailed(&details, &Json::default())
        };
        self.reported.usage = self.reported.usage.updated(usage);
        self.reported.units.image_tokens = self.reported.units.image_tokens.max(details.get("image_tokens").count());
    }

    /// Subtitles end with the time of their last words. Other text takes as long as it takes to say.
    fn read_transcript(&mut self, text: &str) {
        if !self.kind.listens() {
            return;
        }
        let in_seconds = |time: &str| {
            time.split(':').try_fold(0.0, |sum, part| Some(sum * 60.0 + part.replace(',', ".").parse::<f64>().ok()?))
        };
        let last_time = text.rsplit_once(" --> ").and_then(|(_, rest)| in_seconds(rest.split_whitespace().next()?));
        self.written_seconds +=
            last_time.filter(is_length).unwrap_or(text.chars().count() as f64 / CHARACTERS_A_SECOND);
        self.written_tokens += estimate_tokens(text) as u64;
    }

    /// What is charged, and whether an estimate is part of it. Tokens are estimated only where they count.
    pub fn charge(&self, counts_tokens: bool) -> (Measure, bool) {
        let Measure { usage, units: told } = self.reported;
        let asked = self.asked.units;
        let seconds = match () {
            () if told.seconds > 0.0 => told.seconds,
            () if self.is_timed => asked.seconds,
            () => asked.seconds.max(self.written_seconds),
        };
        let or = |told: u64, asked: u64| if told > 0 { told } else { asked };
        let images = or(told.images, asked.images);
        let units = Units {
            seconds,
            characters: asked.characters,
            images,
            searches: or(told.searches, asked.searches),
            ..told
        };
        if !counts_tokens {
            let is_guessed = self.kind.listens() && told.seconds == 0.0 && !self.is_timed;
            return (Measure { usage, units }, is_guessed);
        }
        let is_estimated = usage.total() == 0;
        (Measure { usage: if is_estimated { self.estimated_usage(units) } else { usage }, units }, is_estimated)
    }

    fn estimated_usage(&self, units: Units) -> Usage {
        let audio_prompt = if self.kind.listens() { (units.seconds * HEARD_TOKENS_A_SECOND) as u64 } else { 0 };
        let audio_completion = if self.kind.listens() { 0 } else { (units.seconds * SPOKEN_TOKENS_A_SECOND) as u64 };
        let drawn = units.images.saturating_mul(TOKENS_AN_IMAGE);
        Usage {
            prompt: (self.asked.usage.prompt + audio_prompt).max(1),
            completion: drawn.saturating_add(self.written_tokens).saturating_add(audio_completion),
            audio_prompt,
            audio_completion,
            ..Usage::default()
        }
    }
}

fn is_length(seconds: &f64) -> bool {
    (0.0..1e6).contains(seconds)
}

fn tokens_of(input: &Json) -> u64 {
    let text = input.get("text").or(input.clone());
    if !text.is_text() {
        return text.items().count().max(1) as u64;
    }
    let mut characters = Characters::default();
    characters.add_string(text.bytes());
    characters.tokens() as u64
}

/// In seconds, and whether that is exact.
fn length_of_recording(request: &Request) -> (f64, bool) {
    let Body::Form(form) = &request.body else { return (0.0, false) };
    let files = form.parts().iter().filter(|part| part.file.is_some()).map(|part| &part.content);
    let Some(sound) = files.max_by_key(|content| content.len()) else { return (0.0, false) };
    let rate = bytes_a_second_of_wave(sound);
    (sound.len() as f64 / rate.unwrap_or(BYTES_A_SECOND), rate.is_some())
}

/// `None` for anything but an uncompressed WAV file. Its own field for this is not used, because decoders ignore it.
fn bytes_a_second_of_wave(file: &[u8]) -> Option<f64> {
    let format = file.strip_prefix(b"RIFF")?.get(4..)?.strip_prefix(b"WAVEfmt ")?.get(4..20)?;
    let number = |bytes: &[u8]| bytes.iter().rev().fold(0.0, |sum, byte| sum * 256.0 + f64::from(*byte));
    let is_uncompressed = matches!(format[..2], [1 | 3, 0]);
    let (channels, samples, bits) = (number(&format[2..4]), number(&format[4..8]), number(&format[14..16]));
    Some(channels * samples * bits / 8.0).filter(|rate| is_uncompressed && *rate >= 1000.0)
}
