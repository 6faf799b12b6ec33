//! The short stretches of a message in which a request is likely to stand.

use std::borrow::Cow;

use super::text::{exceeds, head, sentence_starts, tail};

/// A message of up to this many words is read whole.
const SHORT: usize = 24;
const PARAGRAPH: usize = 48;
const SENTENCE: usize = 32;
/// A paragraph of this many words is a greeting, a label or a name, and is read with its neighbour.
const TINY: usize = 2;
/// The most windows that guards read from the middle of a message.
const MAX_MIDDLE: usize = 16;

#[derive(Clone, Copy)]
pub struct Window<'a> {
    pub text: &'a str,
    /// Taken off the evidence, because each further window is another chance of a false match.
    pub penalty: f32,
}

/// Whether the text is short enough to be one.
pub fn is_window(text: &str) -> bool {
    !exceeds(text, PARAGRAPH + 1)
}

/// The opening and the end together, as far as their wording and shape are read.
pub fn digest(text: &str) -> Cow<'_, str> {
    both_ends(text, 120, 60)
}

/// The same, as far as the encoder reads them. More words cost time, and tell the kind little better.
pub fn excerpt(text: &str) -> Cow<'_, str> {
    if is_window(text) { text.into() } else { both_ends(text, 20, 10) }
}

pub fn both_ends(text: &str, first: usize, last: usize) -> Cow<'_, str> {
    if exceeds(text, first + last + 1) { [head(text, first), tail(text, last)].join("\n").into() } else { text.into() }
}

/// The opening, and the end, of a trimmed message.
pub fn ends(text: &str) -> Vec<Window<'_>> {
    // One more word than any window holds, so that `exceeds` still tells.
    let start = head(text, PARAGRAPH + 1);
    if start.len() == text.len() && !exceeds(text, SHORT) {
        return vec![Window { text, penalty: 0.0 }];
    }
    let end = tail(text, PARAGRAPH + 1);
    let separator = if has_blank_line(start) || has_blank_line(end) { blank_lines } else { line_breaks };
    let first = separator(start)
        .into_iter()
        .map(|cut| start[..cut].trim_end())
        .find(|part| exceeds(part, TINY))
        .unwrap_or(start);
    let last = separator(end).into_iter().rev().map(|cut| end[cut..].trim_start()).find(|part| exceeds(part, TINY));
    let mut windows = vec![Window { text: head(first, PARAGRAPH), penalty: 0.0 }];
    if exceeds(first, PARAGRAPH) {
        let sentence = sentence_starts(first).map(|cut| first[..cut].trim_end()).find(|part| exceeds(part, TINY));
        windows.push(Window { text: head(sentence.unwrap_or(first), SENTENCE), penalty: 1.0 });
    }
    match last {
        Some(text) => windows.push(Window { text, penalty: 1.0 }),
        None if first.len() == text.len() && !exceeds(text, PARAGRAPH) => {}
        None => {
            let sentence =
                sentence_starts(end).rev().map(|cut| end[cut..].trim_start()).find(|part| exceeds(part, TINY));
            windows.push(Window { text: tail(sentence.unwrap_or(end), SENTENCE), penalty: 2.0 });
        }
    }
    windows
}

/// The first and last sentences, one by one, for guards: harmless words around a request must not hide it.
pub fn sentences(text: &str) -> Vec<Window<'_>> {
    let parts = |text| -> Vec<&str> {
        let cuts: Vec<usize> = [0].into_iter().chain(sentence_starts(text)).chain([text.len()]).collect();
        cuts.windows(2)
            .map(|cut| head(text[cut[0]..cut[1]].trim(), SENTENCE))
            .filter(|part| exceeds(part, TINY))
            .collect()
    };
    let reach = MAX_MIDDLE * SENTENCE / 2;
    let first = parts(head(text, reach));
    let last = parts(tail(text, reach));
    let chosen = first.into_iter().take(MAX_MIDDLE / 2).chain(last.into_iter().rev().take(MAX_MIDDLE / 2));
    let unique: indexmap::IndexSet<&str> = chosen.collect();
    unique.into_iter().map(|text| Window { text, penalty: 1.0 }).collect()
}

fn line_breaks(text: &str) -> Vec<usize> {
    memchr::memchr_iter(b'\n', text.as_bytes()).collect()
}

fn blank_lines(text: &str) -> Vec<usize> {
    let is_followed_by_blank = |cut: &usize| text[cut + 1..].trim_start_matches([' ', '\t', '\r']).starts_with('\n');
    line_breaks(text).into_iter().filter(is_followed_by_blank).collect()
}

fn has_blank_line(text: &str) -> bool {
    !blank_lines(text).is_empty()
}
