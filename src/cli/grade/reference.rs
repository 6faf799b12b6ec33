//! Whether an answer gives a short reference answer, with no model to ask.

use std::sync::LazyLock;

use regex::{Captures, Regex};

type Pattern = LazyLock<Option<Regex>>;

/// What follows the last of these is the answer, and what comes before is working.
static CONCLUSION: Pattern = LazyLock::new(|| Regex::new(r"(?i)\banswer(?: is|:|\*+:)|\\boxed|####").ok());
static NUMBER: Pattern = LazyLock::new(|| {
    Regex::new(r"(?:\B-)?(?:(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?|\B\.\d+)(?:[eE][+-]?\d{1,3}\b)?").ok()
});
/// Thousands that are set apart as LaTeX, typesetters and the Swiss do it, and by plain spaces.
static GROUPED: Pattern =
    LazyLock::new(|| Regex::new(r"(\d)(?:\{,\}|,\\!|\\[,;: ]|[\u{a0}\u{2009}\u{202f}'’_])(\d{3})\b").ok());
static SPACED: Pattern = LazyLock::new(|| Regex::new(r"\b\d{1,3}(?: \d{3})+\b").ok());
static POWER: Pattern = LazyLock::new(|| Regex::new(r"(\d) ?(?:\\times|\\cdot|[×x*·]) ?10\^\{?([+-]?\d+)\}?").ok());
/// A capital that stands alone, but not the "A" or "I" that begins a phrase.
static LETTER: Pattern = LazyLock::new(|| Regex::new(r"\b([B-HJ])\b|\b([AI])(?:$|\s*[\n.,:)*}\]]| is\b)").ok());

pub fn is_given_by(reference: &str, answer: &str) -> bool {
    let reference = without_working(reference.trim()).trim_end_matches('.');
    let answer = answer.trim();
    if let Some(expected) = number(&unspaced(&plainly(reference))) {
        let plain = plainly(answer);
        // "12 000" is one number, and "3 100-page books" has two.
        return [unspaced(&plain), plain]
            .iter()
            .filter_map(|answer| final_number(answer))
            .any(|given| (given - expected).abs() <= 1e-6 * expected.abs());
    }
    let concluded = conclusion(answer);
    if let [letter @ b'A'..=b'J'] = reference.trim_matches(['(', ')']).as_bytes() {
        let first = |text| LETTER.as_ref()?.find(text).map(|it| it.as_str().as_bytes()[0]);
        return concluded.and_then(first).or_else(|| first(answer)) == Some(*letter);
    }
    let expected = words(reference);
    let given = words(answer);
    match &expected[..] {
        [] => answer.contains(reference),
        [word] if ["yes", "no", "true", "false"].contains(&&**word) => {
            words(concluded.unwrap_or(answer)).iter().find(|it| ["yes", "no", "true", "false"].contains(&&***it))
                == Some(word)
        }
        _ => given.windows(expected.len()).any(|window| window == expected),
    }
}

fn conclusion(text: &str) -> Option<&str> {
    CONCLUSION.iter().flat_map(|it| it.find_iter(text)).last().map(|mark| &text[mark.end()..])
}

/// A data set's reference may be a whole solution, which ends in `#### 18` or `\boxed{18}`.
fn without_working(reference: &str) -> &str {
    let boxed = || reference.rsplit_once("\\boxed{")?.1.rsplit_once('}').map(|(inside, _)| inside);
    reference.rsplit_once("####").map(|(_, last)| last).or_else(boxed).unwrap_or(reference).trim()
}

/// With its numbers as a program writes them.
fn plainly(text: &str) -> String {
    let mut text = text
        .replace(['\u{2212}', '\u{2013}', '\u{fe63}', '\u{ff0d}'], "-")
        .replace("\\$", "")
        .replace(['$', '€', '£'], "");
    // Twice, because neighbouring groups share a digit.
    for (pattern, plain) in [(&GROUPED, "$1,$2"), (&GROUPED, "$1,$2"), (&POWER, "${1}e$2")] {
        if let Some(pattern) = &**pattern {
            text = pattern.replace_all(&text, plain).into();
        }
    }
    text
}

fn unspaced(text: &str) -> String {
    let joined = |found: &Captures| found[0].replace(' ', ",");
    SPACED.as_ref().map_or(text.into(), |spaced| spaced.replace_all(text, joined).into())
}

fn final_number(answer: &str) -> Option<f64> {
    let numbers = |text| NUMBER.iter().flat_map(move |it| it.find_iter(text)).filter_map(|it| number(it.as_str()));
    conclusion(answer).and_then(|text| numbers(text).next()).or_else(|| numbers(answer).last())
}

fn number(text: &str) -> Option<f64> {
    let text = text.trim_matches(['%', '\\', ' ']);
    NUMBER.as_ref()?.find(text).filter(|found| found.len() == text.len())?.as_str().replace(',', "").parse().ok()
}

/// In lower case and without articles. A script that has no spaces is taken letter by letter.
fn words(text: &str) -> Vec<String> {
    let spaced =
        |letter: char| if ('\u{3040}'..='\u{9FFF}').contains(&letter) { format!(" {letter} ") } else { letter.into() };
    let text: String = text.to_lowercase().chars().map(spaced).collect();
    let words = text.split(|letter: char| !letter.is_alphanumeric());
    words.filter(|word| !["", "a", "an", "the"].contains(word)).map(String::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_answer_and_not_the_working() {
        for (reference, right, wrong) in [
            ("42", "6 times 7 is 42.", "42 plus 1 is 43."),
            ("4", "The answer is 4, as 2+2 shows.", "It is 42"),
            ("$1,200", "In all, 1200.00 dollars", "12,000"),
            ("-3", "So x = -3", "It is 5-3"),
            ("B", "A good question. B is right.", "Not B. Answer: **C**"),
            ("A", "A. Paris", "A cat is option D"),
            ("The Nile", "It's the nile!", "Nilesh knows"),
            ("no", "No, it is not.", "Yes, no doubt."),
            ("北京", "首都是北京。", "首都是南京。"),
        ] {
            assert!(is_given_by(reference, right), "{reference} in {right}");
            assert!(!is_given_by(reference, wrong), "{reference} in {wrong}");
        }
    }
}
