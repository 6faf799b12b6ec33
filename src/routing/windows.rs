//! The short stretches of a message in which a request is likely to stand.
//!
//! Windows overlap, and the pieces that the encoder reads do not. A window's vector is made from those of its pieces.

use std::borrow::Cow;

use pointsman_context::storage::Vector;
use pointsman_similarity::matrix::normalised;

use super::text::{exceeds, head, sentence_starts, tail};

/// A message of up to this many words is read whole.
const SHORT: usize = 24;
const PARAGRAPH: usize = 48;
const SENTENCE: usize = 32;
/// A paragraph of this many words is a greeting, a label or a name, and is read with its neighbour.
const TINY: usize = 2;
/// The most windows that guards read from the middle of a message.
const MAX_MIDDLE: usize = 16;
/// The most pieces that are read between the ends of a message.
const INNER_PIECES: usize = 3;
/// In bytes.
const LONGEST_WORD: usize = 20;
const MAX_PIECES: usize = 3 + INNER_PIECES;

#[derive(Clone, Copy)]
pub struct Window<'a> {
    pub text: &'a str,
    /// In the message's order.
    pieces: [Option<&'a str>; MAX_PIECES],
    /// Taken off the evidence, because each further window is another chance of a false match.
    pub penalty: f32,
}

impl<'a> Window<'a> {
    /// A text that is encoded by itself.
    pub fn alone(text: &'a str, penalty: f32) -> Self {
        Self::made_of(text, &[text], penalty)
    }

    fn made_of(text: &'a str, pieces: &[&'a str], penalty: f32) -> Self {
        Self { text, pieces: std::array::from_fn(|place| pieces.get(place).copied()), penalty }
    }

    /// A text whose vector is made of all the pieces that these windows of one message have.
    pub fn spanning(text: &'a str, windows: &[Self], penalty: f32) -> Self {
        Self::made_of(text, &in_order(windows.iter().flat_map(Self::pieces)), penalty)
    }

    pub fn pieces(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.pieces.into_iter().flatten()
    }

    /// Equal for two windows only if they score alike.
    pub fn key(&self) -> blake3::Hash {
        let mut hasher = blake3::Hasher::new();
        hasher.update(self.text.as_bytes());
        for piece in self.pieces().filter(|piece| !std::ptr::eq(*piece, self.text)) {
            // No text holds this byte.
            hasher.update(&[0xFF]).update(piece.as_bytes());
        }
        hasher.finalize()
    }

    /// Takes the next vector for each piece. A longer piece counts for more, though less than in proportion.
    pub fn vector(&self, of_pieces: &mut impl Iterator<Item = Vector>) -> Vector {
        let pieces: Vec<(&str, Vector)> = self.pieces().zip(of_pieces).collect();
        if let [(_, only)] = &pieces[..] {
            return only.clone();
        }
        let mut sum = vec![0.0; pieces.first().map_or(0, |(_, vector)| vector.len())];
        for (piece, vector) in pieces {
            let weight = (piece.len() as f32).sqrt();
            for (sum, value) in sum.iter_mut().zip(&*vector) {
                *sum += weight * value;
            }
        }
        normalised(sum).into()
    }
}

/// Pieces of one message, each once.
fn in_order<'a>(pieces: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut pieces: Vec<&str> = pieces.collect();
    pieces.sort_by_key(|piece| piece.as_ptr());
    pieces.dedup_by_key(|piece| piece.as_ptr());
    pieces
}

/// What lies between the `ends` of a trimmed message.
pub fn middle<'a>(text: &'a str, ends: &[Window<'a>]) -> Vec<Window<'a>> {
    let outer = in_order(ends.iter().flat_map(Window::pieces));
    let offset = |piece: &str| piece.as_ptr() as usize - text.as_ptr() as usize;
    let starts = outer.iter().map(|piece| offset(piece) + piece.len());
    let stops = outer.iter().skip(1).map(|piece| offset(piece)).chain([text.len()]);
    let between = starts.zip(stops).map(|(start, stop)| text[start..stop].trim()).max_by_key(|gap| gap.len());
    spread_over(between.unwrap_or_default()).into_iter().map(|piece| Window::alone(piece, 0.0)).collect()
}

/// Pieces of about equal length that cover the text or, if it is too long for that, are spread evenly over it.
fn spread_over(text: &str) -> Vec<&str> {
    let count = (0..INNER_PIECES).filter(|count| exceeds(text, TINY.max(count * PARAGRAPH))).count();
    let cut = |piece: usize| {
        let at = text.floor_char_boundary(text.len() * piece / count);
        // The start of the next word, where the script has spaces.
        let space = text[at..].bytes().take(LONGEST_WORD).position(|byte| byte.is_ascii_whitespace());
        if piece == 0 { 0 } else { at + space.unwrap_or(0) }
    };
    let pieces = (0..count).map(|piece| head(text[cut(piece)..cut(piece + 1)].trim(), PARAGRAPH));
    pieces.filter(|piece| !piece.is_empty()).collect()
}

/// Whether the text is short enough to be one.
pub fn is_window(text: &str) -> bool {
    !exceeds(text, PARAGRAPH + 1)
}

/// The opening and the end together, as far as their wording and shape are read.
pub fn digest(text: &str) -> Cow<'_, str> {
    both_ends(text, 120, 60)
}

/// The same, as far as the encoder reads them: no more words than a window has.
pub fn excerpt(text: &str) -> Cow<'_, str> {
    both_ends(text, SENTENCE, PARAGRAPH - SENTENCE)
}

pub fn both_ends(text: &str, first: usize, last: usize) -> Cow<'_, str> {
    if exceeds(text, first + last + 1) { [head(text, first), tail(text, last)].join("\n").into() } else { text.into() }
}

/// The opening, and the end, of a trimmed message.
pub fn ends(text: &str) -> Vec<Window<'_>> {
    // One more word than any window holds, so that `exceeds` still tells.
    let start = head(text, PARAGRAPH + 1);
    if start.len() == text.len() && !exceeds(text, SHORT) {
        return vec![Window::alone(text, 0.0)];
    }
    let end = tail(text, PARAGRAPH + 1);
    let separator = if has_blank_line(start) || has_blank_line(end) { blank_lines } else { line_breaks };
    let first = first_part(start, separator(start)).unwrap_or(start);
    let is_long = exceeds(first, PARAGRAPH);
    let opening = head(first, PARAGRAPH);
    let closing = match last_part(end, separator(end).into_iter()) {
        Some(paragraph) => Window::alone(paragraph, 1.0),
        None if first.len() == text.len() && !is_long => return vec![Window::alone(text, 0.0)],
        None => Window::alone(tail(last_part(end, sentence_starts(end)).unwrap_or(end), SENTENCE), 2.0),
    };
    let before_closing = text[..text.len() - closing.text.len()].trim_end();
    if !exceeds(before_closing, TINY) {
        return vec![Window::alone(opening, 0.0)];
    }
    // Where the opening reaches into the closing, it borrows that piece.
    let (own, borrowed) =
        if before_closing.len() < opening.len() { (before_closing, closing.text) } else { (opening, "") };
    let sentence = first_part(own, sentence_starts(own).chain([own.len()]));
    let sentence = sentence.filter(|sentence| is_long && !exceeds(sentence, SENTENCE)).unwrap_or_default();
    let mut pieces = vec![sentence, own[sentence.len()..].trim_start(), borrowed];
    pieces.retain(|piece| !piece.is_empty());
    let mut windows = vec![Window::made_of(opening, &pieces, 0.0)];
    if !sentence.is_empty() {
        windows.push(Window::alone(sentence, 1.0));
    }
    windows.push(closing);
    windows
}

/// A message's `ends` in the order in which they are matched with utterances.
pub fn in_reading_order<'a>(ends: &[Window<'a>]) -> Vec<Window<'a>> {
    let mut windows = ends.to_vec();
    // The shortest costs the least, and is the likeliest to be the request.
    windows.sort_by_key(|window| window.text.len());
    // All the pieces together show a topic that none shows alone, and by then they are encoded.
    if let [opening, _, ..] = ends {
        let together = Window::spanning(opening.text, ends, 0.5);
        if together.pieces().count() > opening.pieces().count() {
            windows.push(together);
        }
    }
    windows
}

/// The text up to the first of the cuts that leaves more than a tiny part.
fn first_part(text: &str, cuts: impl IntoIterator<Item = usize>) -> Option<&str> {
    cuts.into_iter().map(|cut| text[..cut].trim_end()).find(|part| exceeds(part, TINY))
}

fn last_part(text: &str, cuts: impl DoubleEndedIterator<Item = usize>) -> Option<&str> {
    cuts.rev().map(|cut| text[cut..].trim_start()).find(|part| exceeds(part, TINY))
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
    unique.into_iter().map(|text| Window::alone(text, 1.0)).collect()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_pieces_share_a_byte_and_every_window_is_covered() {
        let mut random = fastrand::Rng::with_seed(1);
        let joints = [". ", "\n", "\n\n", "? ", "。", " \r\n\r\n", "日本語の文"];
        for _ in 0..3000 {
            let spacing = random.usize(1..40);
            let word = |_| match random.usize(..spacing) {
                0 => format!("end{}", joints[random.usize(..joints.len())]),
                _ => "word ".into(),
            };
            let text: String = (0..spacing * 3 + 1).map(word).collect();
            let text = text.trim();
            let windows = ends(text);
            let pieces = in_order(windows.iter().flat_map(Window::pieces));
            let span = |part: &str| part.as_bytes().as_ptr_range();
            assert!(pieces.is_sorted_by(|a, b| span(a).end <= span(b).start), "{text:?}");
            assert!(Window::spanning(text, &windows, 0.0).pieces().eq(pieces), "{text:?}");
            let whole = [&windows[..], &middle(text, &windows)].concat();
            let whole: Vec<&str> = Window::spanning(text, &whole, 0.0).pieces().collect();
            assert!(whole.is_sorted_by(|a, b| span(a).end <= span(b).start), "{text:?}");
            assert!(whole.iter().all(|piece| is_window(piece)), "{text:?}");
            for window in windows {
                let letters = |text: &str| text.split_whitespace().collect::<String>();
                let encoded: String = window.pieces().map(letters).collect();
                assert!(encoded.starts_with(&letters(window.text)), "{text:?}");
                assert!(window.pieces().all(is_window), "{text:?}");
            }
        }
    }
}
