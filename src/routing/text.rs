//! Cuts text by words and sentences, in scripts with and without spaces, reading little more than it returns.

use std::borrow::Cow;

/// Costs are counted in sixtieths of a word.
const WORD: usize = 60;

/// The first letter beyond `words` words.
fn beyond(mut letters: impl Iterator<Item = (usize, char)>, words: usize) -> Option<(usize, char)> {
    let (mut cost, mut run, mut gap) = (0, 0, 0);
    letters.find(|(_, letter)| {
        (run, gap) = if letter.is_whitespace() { (0, gap + 1) } else { (run + 1, 0) };
        cost += match letter {
            _ if gap > 0 => usize::from(gap > 4),
            // Thai, Lao, Chinese and Japanese.
            '\u{0E00}'..='\u{0EFF}' | '\u{3000}'..='\u{9FFF}' => WORD * 2 / 3,
            // A long run without spaces, such as a URL, is many tokens.
            _ if run % 20 == 1 => WORD,
            _ => 0,
        };
        cost >= (words + 1) * WORD
    })
}

pub fn exceeds(text: &str, words: usize) -> bool {
    beyond(text.char_indices(), words).is_some()
}

pub fn head(text: &str, words: usize) -> &str {
    beyond(text.char_indices(), words).map_or(text, |(offset, _)| text[..offset].trim_end())
}

pub fn tail(text: &str, words: usize) -> &str {
    beyond(text.char_indices().rev(), words)
        .map_or(text, |(offset, letter)| text[offset + letter.len_utf8()..].trim_start())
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
    let (mut kept, mut copied) = (String::new(), 0);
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
    fn removes_only_closed_blocks_of_the_listed_tags() {
        let tags = ["a".to_string(), "note".into()];
        let text = "<note x=1>1<a>2</a></note>ask <ab>3</ab><a>4</a> more <a>5";
        assert_eq!(without_blocks(text, &tags), "\n\nask <ab>3</ab>\n\n more <a>5");
    }
}
