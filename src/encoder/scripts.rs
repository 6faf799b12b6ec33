//! Which scripts a model's vocabulary lacks, and whether much of the traffic is in one of them.

use std::collections::{HashMap, HashSet, VecDeque};

use parking_lot::Mutex;
use tokenizers::DecoderWrapper;
use unicode_script::{Script, UnicodeScript};

use super::tokenizer::Tokenizer;

/// An English model has the letters of some other scripts, and at most a few hundred tokens in any.
const MIN_TOKENS: usize = 1000;
/// How many of the latest messages are looked at, and how many of those are too many.
const RECENT: usize = 100;
const TOO_MANY: usize = 20;
const SAMPLED_LETTERS: usize = 400;
const ADVICE: &str = "Set `encoder.model: paraphrase-multilingual-MiniLM-L12-v2`";

#[derive(Default)]
pub struct Scripts {
    /// `None` if the vocabulary does not tell.
    known: Option<HashSet<Script>>,
    traffic: Mutex<Traffic>,
}

#[derive(Default)]
struct Traffic {
    /// For each message, its script if the model lacks that.
    recent: VecDeque<Option<Script>>,
    has_warned: bool,
}

impl Scripts {
    pub fn of(tokenizer: &Tokenizer) -> Self {
        // Such tokens are spelled in bytes, whatever their script.
        if matches!(tokenizer.get_decoder(), Some(DecoderWrapper::ByteLevel(_))) {
            return Self::default();
        }
        let tokens = (0..tokenizer.get_vocab_size(false) as u32).filter_map(|id| tokenizer.id_to_token(id));
        let counts = tally(tokens.filter_map(|token| script_of(token.chars().last()?)));
        let known = counts.into_iter().filter(|(_, count)| *count >= MIN_TOKENS).map(|(script, _)| script);
        Self { known: Some(known.collect()), ..Self::default() }
    }

    /// The text's main script, if most of its letters are in scripts that the model lacks.
    pub fn lacking_in(&self, text: &str) -> Option<Script> {
        let known = self.known.as_ref().filter(|_| !text.is_ascii())?;
        let (read, unread): (Vec<_>, Vec<_>) =
            text.chars().take(SAMPLED_LETTERS).filter_map(script_of).partition(|script| known.contains(script));
        (unread.len() > read.len()).then(|| commonest(unread))?
    }

    /// Counts a message. The log says so once, when too many cannot be read.
    pub fn note(&self, text: &str) {
        let script = self.lacking_in(text);
        let mut traffic = self.traffic.lock();
        traffic.recent.truncate(RECENT - 1);
        traffic.recent.push_front(script);
        if let Some(warning) = script.filter(|_| !traffic.has_warned).and_then(|_| traffic.warning()) {
            traffic.has_warned = true;
            tracing::warn!("{warning}");
        }
    }

    pub fn warning(&self) -> Option<String> {
        self.traffic.lock().warning()
    }
}

impl Traffic {
    fn warning(&self) -> Option<String> {
        let unread: Vec<Script> = self.recent.iter().flatten().copied().collect();
        let count = unread.len();
        let total = self.recent.len();
        let script = commonest(unread).filter(|_| count >= TOO_MANY)?.full_name();
        Some(format!(
            "{count} of the last {total} new messages are in a script that the encoder lacks, mostly {script}. {ADVICE}"
        ))
    }
}

fn script_of(letter: char) -> Option<Script> {
    Some(letter).filter(|letter| letter.is_alphabetic()).map(|letter| letter.script()).and_then(|script| match script {
        Script::Common | Script::Inherited | Script::Unknown => None,
        script => Some(script),
    })
}

fn tally(scripts: impl IntoIterator<Item = Script>) -> HashMap<Script, usize> {
    let mut counts = HashMap::new();
    for script in scripts {
        *counts.entry(script).or_default() += 1;
    }
    counts
}

fn commonest(scripts: Vec<Script>) -> Option<Script> {
    tally(scripts).into_iter().max_by_key(|(script, count)| (*count, *script as u8)).map(|(script, _)| script)
}
