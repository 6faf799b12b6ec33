//! Whether an answer gives a short reference answer, with no model to ask.

use std::sync::LazyLock;

use regex::Regex;

type Pattern = LazyLock<Option<Regex>>;

/// What follows the last of these is the answer, and what comes before is working.
static CONCLUSION: Pattern = LazyLock::new(|| Regex::new(r"(?i)\banswer(?: is|:|\*+:)|\\boxed|####").ok());
static NUMBER: Pattern = LazyLock::new(|| Regex::new(r"(?:\B-)?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?").ok());
/// A capital that stands alone, but not the "A" or "I" that begins a phrase.
static LETTER: Pattern = LazyLock::new(|| Regex::new(r"\b([B-HJ])\b|\b([AI])(?:$|\s*[\n.,:)*}\]]| is\b)").ok());

pub fn is_given_by(reference: &str, answer: &str) -> bool {
    let (reference, answer) = (reference.trim().trim_end_matches('.'), answer.trim());
    let concluded = CONCLUSION.iter().flat_map(|it| it.find_iter(answer)).last().map(|mark| &answer[mark.end()..]);
    if let Some(expected) = number(reference.trim_matches(['$', '€', '£', '%', ' '])) {
        let numbers = |text| NUMBER.iter().flat_map(move |it| it.find_iter(text)).filter_map(|it| number(it.as_str()));
        let given = concluded.and_then(|text| numbers(text).next()).or_else(|| numbers(answer).last());
        return given.is_some_and(|given| (given - expected).abs() <= 1e-6 * expected.abs());
    }
    if let [letter @ b'A'..=b'J'] = reference.trim_matches(['(', ')']).as_bytes() {
        let first = |text| LETTER.as_ref()?.find(text).map(|it| it.as_str().as_bytes()[0]);
        return concluded.and_then(first).or_else(|| first(answer)) == Some(*letter);
    }
    let (expected, given) = (words(reference), words(answer));
    match &expected[..] {
        [] => answer.contains(reference),
        [word] if ["yes", "no", "true", "false"].contains(&&**word) => {
            words(concluded.unwrap_or(answer)).iter().find(|it| ["yes", "no", "true", "false"].contains(&&***it))
                == Some(word)
        }
        _ => given.windows(expected.len()).any(|window| window == expected),
    }
}

fn number(text: &str) -> Option<f64> {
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
