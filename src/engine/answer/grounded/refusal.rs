//! Spots a model's declaration that the passages are not enough, while holding back as little as it can.

use pointsman_upstream::{Piece, ReplyFilter, Verdict};
use pointsman_wire::Delta;

pub const REFUSAL: &str = "INSUFFICIENT_CONTEXT";
const LETTERS: &str = "insufficientcontext";
/// A refusal may come after this many letters, as in "Answer:" or "I'm sorry,". There, it may be spelled in any way.
const LEAD_IN: usize = 12;

/// Discards a reply that is a refusal. All else waits for the next safe text, because reasoning would give one away.
#[derive(Default)]
pub struct UnlessRefused {
    text: Filter,
    has_calls: bool,
}

impl ReplyFilter for UnlessRefused {
    fn piece(&mut self, piece: Piece, held: &mut Vec<Piece>) -> Verdict {
        let safe = match &piece {
            Piece::Delta(Delta::Text(text)) => self.text.pass(text),
            Piece::Delta(Delta::End(..)) => std::mem::take(&mut self.text).finish(self.has_calls),
            other => {
                self.has_calls |= matches!(other, Piece::Delta(Delta::Call(_)));
                held.push(piece);
                return Verdict::Hold;
            }
        };
        let Some(safe) = safe else { return Verdict::Retry };
        let verdict = if safe.is_empty() { Verdict::Hold } else { Verdict::Release };
        if !safe.is_empty() {
            held.push(Piece::Delta(Delta::Text(safe)));
        }
        if piece.is_end() {
            held.push(piece);
        }
        verdict
    }
}

#[derive(Default)]
struct Filter {
    held: String,
    has_begun: bool,
}

impl Filter {
    /// The text that is now safe to send, or `None` for a refusal.
    fn pass(&mut self, text: &str) -> Option<String> {
        self.held += text;
        let start = if self.has_begun { Some(0) } else { self.past_thinking(text.len()) };
        let Some(start) = start else { return Some(String::new()) };
        if !self.has_begun {
            let letters =
                self.held[start..].chars().filter(|letter| letter.is_alphanumeric()).take(LEAD_IN + LETTERS.len());
            let letters: String =
                letters.map(|letter| if letter.is_ascii() { letter.to_ascii_lowercase() } else { '-' }).collect();
            if letters.contains(LETTERS) {
                return None;
            }
            if (0..=LEAD_IN).any(|offset| LETTERS.starts_with(letters.get(offset..).unwrap_or_default())) {
                return Some(String::new());
            }
            self.has_begun = true;
        }
        // Later on only the exact word counts, since an answer may well speak of insufficient context.
        let upper = self.held[start..].to_ascii_uppercase();
        if upper.contains(REFUSAL) {
            return None;
        }
        let doubtful = (1..REFUSAL.len()).rev().find(|length| upper.ends_with(&REFUSAL[..*length])).unwrap_or(0);
        let rest = self.held.split_off(self.held.len() - doubtful);
        Some(std::mem::replace(&mut self.held, rest))
    }

    /// What is still held. An empty reply counts as a refusal, as does one that a token limit cut short.
    fn finish(self, has_calls: bool) -> Option<String> {
        let said = self.past_thinking(self.held.len()).map_or("", |start| &self.held[start..]);
        let letters: String = said.chars().filter(|letter| letter.is_alphanumeric()).collect::<String>().to_lowercase();
        let is_cut_refusal = said.trim().is_empty() || (letters.len() > 4 && LETTERS.starts_with(&letters));
        (self.has_begun || has_calls || !is_cut_refusal).then_some(self.held)
    }

    /// Where the reply proper begins. `None` while the model is thinking aloud. `fresh` bytes have not been searched.
    fn past_thinking(&self, fresh: usize) -> Option<usize> {
        const END: &str = "</think>";
        if !self.held.trim_start().starts_with("<think>") {
            return Some(0);
        }
        // A refusal's few letters may already follow the tag.
        let from = self.held.floor_char_boundary(self.held.len().saturating_sub(fresh + 256));
        self.held[from..].find(END).map(|offset| from + offset + END.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What the client sees, and whether it was a refusal.
    fn filtered(pieces: &[&str]) -> (String, bool) {
        let mut filter = Filter::default();
        let mut seen = String::new();
        for piece in pieces {
            let Some(safe) = filter.pass(piece) else { return (seen, true) };
            seen += &safe;
        }
        filter.finish(false).map_or((seen.clone(), true), |rest| (seen + &rest, false))
    }

    fn cuts(text: &str) -> impl Iterator<Item = [&str; 3]> {
        let offsets = || text.char_indices().map(|(offset, _)| offset);
        offsets()
            .flat_map(move |a| offsets().filter(move |b| *b >= a).map(move |b| [&text[..a], &text[a..b], &text[b..]]))
    }

    #[test]
    fn a_refusal_is_never_shown_however_it_is_written_or_cut() {
        let refusals = [
            "INSUFFICIENT_CONTEXT",
            " \"insufficient context.\"",
            "**Insufficient\\_Context**",
            "```\nINSUFFICIENT-CONTEXT\n```",
            "Answer: “INSUFFICIENT_CONTEXT”",
            "<think>It is not in there at all.</think>\nINSUFFICIENT_CONTEXT",
            "INSUFFIC",
            " ",
        ];
        for pieces in refusals.into_iter().flat_map(cuts) {
            assert_eq!(filtered(&pieces), (String::new(), true), "{pieces:?}");
        }
        for pieces in cuts("The passages do not say. Insufficient_Context") {
            let (seen, is_refusal) = filtered(&pieces);
            assert!(is_refusal && !seen.to_lowercase().contains("insuf"), "{pieces:?}");
        }
    }

    #[test]
    fn an_answer_passes_whole_and_early() {
        let answers = [
            "In",
            "25",
            "Insufficient funds incur a fee in",
            "We return a claim with insufficient context.",
            "是二十五天。",
        ];
        for (answer, pieces) in answers.into_iter().flat_map(|answer| cuts(answer).map(move |pieces| (answer, pieces)))
        {
            assert_eq!(filtered(&pieces), (answer.into(), false));
        }
        assert_eq!(Filter::default().pass("You get 25 days off").unwrap(), "You get 25 days off");
    }
}
