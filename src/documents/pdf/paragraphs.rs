//! Joins the lines that only the margin broke, so that chunks end where sentences do.

use std::collections::HashSet;

use pdfrum::Point;
use unicode_script::{Script, UnicodeScript};

use super::lines::{BREAK, TextLine, TextRun};

/// These three are in heights of a letter.
const COLUMN_GAP: f64 = 2.5;
const NARROWEST_COLUMN: f64 = 10.0;
const WIDEST_LEADING: f64 = 2.5;

struct Measured {
    text: String,
    first: Point,
    last: Point,
    size: f64,
    has_cells: bool,
}

impl Measured {
    fn of(line: &TextLine) -> Option<Self> {
        let is_drawn = |piece: &&TextRun| !piece.text.trim().is_empty();
        let mut sizes: Vec<f64> = line.iter().filter(is_drawn).map(|piece| piece.size).collect();
        sizes.sort_by(f64::total_cmp);
        let size = *sizes.get(sizes.len() / 2)?;
        let first = line.iter().find(is_drawn)?.origin;
        let mut measured = Self { text: String::new(), first, last: first, size, has_cells: false };
        // Where the direction of writing changes, neighbours in the text are far apart on the page.
        let is_mixed =
            line.iter().flat_map(|it| it.text.chars()).any(|it| matches!(it.script(), Script::Arabic | Script::Hebrew));
        for piece in line {
            if is_drawn(&piece) {
                if !is_mixed && measured.text.ends_with(' ') && measured.last.distance(piece.origin) > COLUMN_GAP * size
                {
                    measured.has_cells = true;
                    measured.text += "| ";
                }
                measured.last = piece.origin;
                measured.text += &piece.text;
            } else if !measured.text.is_empty() && !measured.text.ends_with(' ') {
                measured.text.push(' ');
            }
        }
        measured.text.truncate(measured.text.trim_end().len());
        Some(measured)
    }

    fn width(&self) -> f64 {
        self.first.distance(self.last)
    }

    /// Across the direction of writing, whichever way the page is turned.
    fn step_to(&self, next: &Self) -> f64 {
        let along = self.last - self.first;
        let to_next = next.first - self.first;
        if along.hypot() > 0.0 { along.cross(to_next).abs() / along.hypot() } else { to_next.hypot() }
    }

    fn begins_item(&self) -> bool {
        let marker = self.text.split(' ').next().unwrap_or_default();
        let is_number = marker.len() <= 4
            && marker.ends_with(['.', ')'])
            && marker.starts_with(|it: char| it.is_ascii_digit() || it == '(');
        is_number || matches!(marker, "•" | "◦" | "▪" | "*" | "-")
    }
}

pub fn joined(lines: &[TextLine]) -> String {
    let lines: Vec<Measured> = lines.iter().filter_map(Measured::of).collect();
    let mut steps: Vec<f64> = lines.windows(2).map(|pair| pair[0].step_to(&pair[1])).collect();
    steps.sort_by(f64::total_cmp);
    let usual_step = steps.get(steps.len() / 3).copied().unwrap_or(0.0);
    let mut text = String::new();
    for (at, line) in lines.iter().enumerate() {
        text += &line.text;
        let Some(next) = lines.get(at + 1) else { break };
        let column = lines[at.saturating_sub(2)..].iter().take(5).map(Measured::width).fold(0.0, f64::max);
        let is_full = line.width() > (0.8 * column).max(NARROWEST_COLUMN * line.size);
        let has_no_spaces = |letter: char| matches!(letter, '\u{3000}'..='\u{9fff}' | '\u{ff00}'..='\u{ffef}');
        text += match line.step_to(next) {
            _ if line.text.ends_with(BREAK) => "",
            step if step > (1.3 * usual_step).max(line.size).min(WIDEST_LEADING * line.size) => "\n\n",
            _ if !is_full || line.has_cells || next.has_cells || next.begins_item() => "\n",
            _ if line.text.ends_with(has_no_spaces) && next.text.starts_with(has_no_spaces) => "",
            _ => " ",
        };
    }
    text
}

/// Tells a word that was broken at the end of a line from one that has a hyphen, by how the document spells it elsewhere.
pub struct Hyphens {
    words: HashSet<String>,
    /// Of the breaks that can be told, most are in words that have no hyphen.
    breaks_words: bool,
}

fn is_in_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '-' || letter == BREAK
}

impl Hyphens {
    pub fn of<'a>(pages: impl Iterator<Item = &'a str>) -> Self {
        let mut hyphens = Self { words: HashSet::new(), breaks_words: true };
        let mut broken = Vec::new();
        for word in pages.flat_map(|page| page.split(|letter| !is_in_word(letter))) {
            if word.contains(BREAK) { broken.push(word) } else { _ = hyphens.words.insert(word.to_lowercase()) }
        }
        // Both halves of a compound are usually words by themselves.
        let are_words = |word: &str| word.to_lowercase().split([BREAK, '-']).all(|half| hyphens.words.contains(half));
        let whole = broken.iter().filter(|word| hyphens.has(word, "")).count();
        hyphens.breaks_words =
            whole * 2 >= broken.iter().filter(|word| hyphens.has(word, "-") || are_words(word)).count().max(1);
        hyphens
    }

    fn has(&self, word: &str, joint: &str) -> bool {
        self.words.contains(&word.replace(BREAK, joint).to_lowercase())
    }

    pub fn resolved(&self, page: &str) -> String {
        let each = page.split_inclusive(|letter| !is_in_word(letter)).map(|piece| {
            let word = piece.trim_end_matches(|letter| !is_in_word(letter));
            let Some((_, rest)) = word.split_once(BREAK) else { return piece.into() };
            let is_one_word = self.has(word, "") || (self.breaks_words && rest.starts_with(char::is_lowercase));
            piece.replace(BREAK, if is_one_word && !self.has(word, "-") { "" } else { "-" })
        });
        each.collect()
    }
}
