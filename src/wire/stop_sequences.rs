//! Stop sequences, applied by the gateway for a model that does not take them.

use pointsman_base::error::ApiError;

use super::{Json, dropped::cannot_carry};

/// Each piece of text is searched for each sequence.
const MAX_SEQUENCES: usize = 32;
const MAX_SEQUENCE_BYTES: usize = 256;

#[derive(Default)]
pub struct StopSequences {
    sequences: Vec<String>,
    /// The end of the text so far, which may be the start of a sequence.
    held: String,
    pub found: Option<String>,
}

impl StopSequences {
    /// From one text, or a list of them.
    pub fn add(&mut self, stop: &Json) -> Result<(), ApiError> {
        let given = stop.items().chain([stop.clone()]).filter(Json::has_text);
        self.sequences.extend(given.take(MAX_SEQUENCES + 1).map(|sequence| sequence.text().into()));
        let is_too_long = |sequence: &String| sequence.len() > MAX_SEQUENCE_BYTES;
        if self.sequences.len() > MAX_SEQUENCES || self.sequences.iter().any(is_too_long) {
            return Err(cannot_carry("stop"));
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.sequences.is_empty()
    }

    /// The text that can go on now.
    pub fn pass(&mut self, more: &str) -> String {
        if self.found.is_some() {
            return String::new();
        }
        let mut text = self.release() + more;
        // A model would have stopped at the sequence that is complete first.
        let found = self.sequences.iter().filter_map(|sequence| Some((text.find(sequence)?, sequence)));
        if let Some((start, sequence)) = found.min_by_key(|(start, sequence)| start + sequence.len()) {
            self.found = Some(sequence.clone());
            text.truncate(start);
            return text;
        }
        let may_begin = |start: &usize| {
            text.get(*start..).is_some_and(|end| self.sequences.iter().any(|sequence| sequence.starts_with(end)))
        };
        let start = (text.len().saturating_sub(MAX_SEQUENCE_BYTES)..text.len()).find(may_begin);
        self.held = text.split_off(start.unwrap_or(text.len()));
        text
    }

    /// What was held back, once the text has ended.
    pub fn release(&mut self) -> String {
        std::mem::take(&mut self.held)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pair_of_cuts_ends_the_text_at_the_same_place() {
        for (text, expected, found) in [
            ("é</b<//block>no</block>yes", "é</b<//block>no", Some("</block>")),
            ("a日日本b", "a日", Some("日本")),
            ("almost </blo", "almost </blo", None),
        ] {
            let cuts: Vec<usize> = (0..=text.len()).filter(|at| text.is_char_boundary(*at)).collect();
            for (first, second) in cuts.iter().flat_map(|a| cuts.iter().filter(move |b| a <= b).map(move |b| (*a, *b)))
            {
                let mut stops = StopSequences::default();
                stops.add(&Json::of(&["</block>", "", "日本"])).unwrap();
                let passed = [&text[..first], &text[first..second], &text[second..]].map(|piece| stops.pass(piece));
                assert_eq!((passed.concat() + &stops.release()).as_str(), expected, "cut at {first} and {second}");
                assert_eq!(stops.found.as_deref(), found);
            }
        }
    }
}
