//! Cuts text by words and sentences, in scripts with and without spaces, reading little more than it returns.

use std::borrow::Cow;

/// Costs are counted in sixtieths of a word.
const WORD: usize = 60;
/// A long run without spaces, such as a URL, is many tokens. It counts as a word for each of this many letters.
const LONG_RUN: u32 = 20;
/// Spaces in a row cost nothing up to this many.
const FREE_GAP: u32 = 4;

/// Counts words, forwards or backwards.
#[derive(Default)]
struct WordCounter {
    cost: usize,
    /// How many letters, or how many spaces, have just come in a row.
    run: u32,
    gap: u32,
}

impl WordCounter {
    /// The first letter beyond `words` words.
    fn beyond(mut self, mut letters: impl Iterator<Item = (usize, char)>, words: usize) -> Option<(usize, char)> {
        letters.find(|(_, letter)| {
            (self.run, self.gap) = if letter.is_whitespace() { (0, self.gap + 1) } else { (self.run + 1, 0) };
            self.cost += match letter {
                _ if self.gap > 0 => usize::from(self.gap > FREE_GAP),
                // Thai, Lao, Chinese and Japanese.
                '\u{0E00}'..='\u{0EFF}' | '\u{3000}'..='\u{9FFF}' => WORD * 2 / 3,
                _ if self.run % LONG_RUN == 1 => WORD,
                _ => 0,
            };
            self.cost >= (words + 1) * WORD
        })
    }

    /// Counts plain ASCII prose eight bytes at a time, while that stays within `words`. Returns how many bytes it took.
    fn skim(&mut self, blocks: impl Iterator<Item = u64>, words: usize) -> usize {
        const ONES: u64 = u64::MAX / 255;
        const TOPS: u64 = ONES << 7;
        // Baseline x86-64 has no instruction that counts bits.
        let count = |tops: u64| ((tops >> 7).wrapping_mul(ONES) >> 56) as u32;
        let counted = blocks.map_while(|block| {
            // In `spaces` and `letters`, the top bit of each byte says what it is.
            let is_at_least = |byte: u8| block.wrapping_add(ONES * u64::from(128 - byte)) & TOPS;
            let spaces = (is_at_least(b' ') ^ is_at_least(b' ' + 1)) | (is_at_least(b'\t') ^ is_at_least(b'\r' + 1));
            let letters = spaces ^ TOPS;
            let starts = letters & (spaces << 8 | u64::from(self.run == 0) << 7);
            let cost = self.cost + WORD * count(starts) as usize;
            let is_plain = block & TOPS == 0
                && self.run + count(spaces.wrapping_sub(1) & letters) <= LONG_RUN
                && self.gap + count(spaces) <= FREE_GAP;
            let run = if spaces == 0 { self.run + 8 } else { spaces.leading_zeros() / 8 };
            (is_plain && cost < (words + 1) * WORD)
                .then(|| *self = Self { cost, run, gap: letters.leading_zeros() / 8 })
        });
        counted.count() * 8
    }
}

/// Where the first `words` words end, if there are more.
fn end_of_head(text: &str, words: usize) -> Option<usize> {
    let mut counter = WordCounter::default();
    let start = counter.skim(text.as_bytes().as_chunks().0.iter().map(|block| u64::from_le_bytes(*block)), words);
    counter.beyond(text[start..].char_indices(), words).map(|(offset, _)| start + offset)
}

pub fn exceeds(text: &str, words: usize) -> bool {
    // Each word but the last takes two bytes at least.
    text.len() > 2 * words && end_of_head(text, words).is_some()
}

pub fn head(text: &str, words: usize) -> &str {
    end_of_head(text, words).map_or(text, |end| text[..end].trim_end())
}

pub fn tail(text: &str, words: usize) -> &str {
    let mut counter = WordCounter::default();
    let blocks = text.as_bytes().as_rchunks().1;
    let end = text.len() - counter.skim(blocks.iter().rev().map(|block| u64::from_be_bytes(*block)), words);
    let beyond = counter.beyond(text[..end].char_indices().rev(), words);
    beyond.map_or(text, |(offset, letter)| text[offset + letter.len_utf8()..].trim_start())
}

/// The offsets at which a further sentence or line begins.
pub fn sentence_starts(text: &str) -> impl DoubleEndedIterator<Item = usize> {
    text.char_indices().filter_map(|(offset, letter)| {
        let next = offset + letter.len_utf8();
        let ends = match letter {
            '.' | '?' | '!' => text[next..].starts_with(char::is_whitespace),
            _ => matches!(letter, '\n' | '。' | '？' | '！'),
        };
        (ends && next < text.len()).then_some(next)
    })
}

/// The text without its `<tag>…</tag>` blocks. A block that is never closed stays.
pub fn without_blocks<'a>(text: &'a str, tags: &[String]) -> Cow<'a, str> {
    let mut kept = String::new();
    let mut copied = 0;
    // Remembered, so that many openings without an end do not each cause a search.
    let mut never_closed: Vec<&str> = Vec::new();
    for start in memchr::memchr_iter(b'<', text.as_bytes()) {
        let rest = &text[start + 1..];
        let opens =
            |tag: &&String| rest.strip_prefix(tag.as_str()).is_some_and(|after| after.starts_with(['>', ' ', '\n']));
        let Some(tag) = tags.iter().find(opens).filter(|tag| start >= copied && !never_closed.contains(&tag.as_str()))
        else {
            continue;
        };
        let closing = format!("</{tag}>");
        match rest.find(&closing) {
            Some(end) => {
                kept.extend([&text[copied..start], "\n\n"]);
                copied = start + 1 + end + closing.len();
            }
            None => never_closed.push(tag),
        }
    }
    if copied == 0 { Cow::Borrowed(text) } else { Cow::Owned(kept + &text[copied..]) }
}

/// The user's own words, where a chat application has wrapped them in its prompt for attached files.
pub fn unwrapped(text: &str) -> Option<&str> {
    let before_end = text.trim_end().strip_suffix("</user_query>");
    let tagged = before_end.and_then(|text| text.rsplit_once("<user_query>"));
    // Open WebUI's later versions leave the tag out.
    let untagged = || Some(text).filter(|text| text.starts_with("### Task:"))?.rsplit_once("</context>");
    tagged.or_else(untagged).map(|(_, words)| words.trim()).filter(|words| !words.is_empty())
}

/// The text with the content of those blocks, and without the tags around them.
pub fn without_marks<'a>(text: &'a str, tags: &[String]) -> Cow<'a, str> {
    let marks =
        tags.iter().filter(|tag| text.contains(tag.as_str())).flat_map(|tag| [format!("<{tag}>"), format!("</{tag}>")]);
    marks.fold(Cow::Borrowed(text), |text, mark| text.replace(&mark, "\n\n").into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cuts_at_words_and_caps_text_without_spaces() {
        assert_eq!((head("one two  three four", 2), tail("one two  three four", 2)), ("one two", "three four"));
        assert!(!exceeds("one two", 2) && exceeds("one two three", 2));
        for filler in ["x", "日", " ", "\n"] {
            let text = format!("a{}b", filler.repeat(100_000));
            assert!(head(&text, 48).len() < 4000 && tail(&text, 48).len() < 4000, "{filler:?}");
        }
    }

    #[test]
    fn skimming_counts_as_reading_each_letter_does() {
        let mut random = fastrand::Rng::with_seed(1);
        let pieces = [
            "a ",
            "word ",
            "several ",
            "x",
            "abcdefghij",
            " ",
            "\n",
            "\t\r\u{b}",
            "\u{8}\u{e}\u{1f}!\u{7f}",
            "é日\u{a0}",
        ];
        for _ in 0..5000 {
            let kinds = random.usize(1..=pieces.len());
            let (text, words): (String, _) =
                ((0..random.usize(..60)).map(|_| pieces[random.usize(..kinds)]).collect(), random.usize(..30));
            let first = WordCounter::default().beyond(text.char_indices(), words);
            assert_eq!(
                (end_of_head(&text, words), exceeds(&text, words)),
                (first.map(|(at, _)| at), first.is_some()),
                "{text:?}"
            );
            let last = WordCounter::default().beyond(text.char_indices().rev(), words);
            assert_eq!(
                tail(&text, words),
                last.map_or(&*text, |(at, letter)| text[at + letter.len_utf8()..].trim_start())
            );
        }
    }

    #[test]
    fn removes_only_closed_blocks_of_the_listed_tags() {
        let tags = ["a".to_string(), "note".into()];
        let text = "<note x=1>1<a>2</a></note>ask <ab>3</ab><a>4</a> more <a>5";
        assert_eq!(without_blocks(text, &tags), "\n\nask <ab>3</ab>\n\n more <a>5");
    }
}
