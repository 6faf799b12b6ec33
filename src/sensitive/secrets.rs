//! Providers' keys, tokens, private keys and passwords in URLs.

use std::{ops::Range, sync::LazyLock};

use aho_corasick::{AhoCorasick, MatchKind};
use regex::bytes::{Regex, RegexBuilder};

use super::placeholders::{is_placeholder, is_stock_password};

/// More than any form needs, so that each check has a bounded cost.
const REACH: usize = 600;

/// How each begins, and the pattern of what must follow.
const FORMS: &[(&[&str], &str)] = &[
    // OpenAI, Anthropic, OpenRouter and DeepSeek. Words with hyphens between are not a key.
    (&["sk-"], r"(?:[a-z0-9]{1,8}-){0,3}(?:[A-Za-z0-9]{20}|[\w-]{0,20}[A-Z0-9][\w-]{30})"),
    (&["sk_live_", "sk_test_", "rk_live_", "whsec_"], r"[A-Za-z0-9]{16}"),
    (&["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "gsk_", "hf_", "npm_", "r8_", "xai-", "pplx-"], r"[A-Za-z0-9]{30}"),
    (&["github_pat_", "glpat-", "pypi-AgE", "dop_v1_", "shpat_", "GOCSPX-", "ya29.", "nvapi-", "hvs."], r"[\w-]{20}"),
    (&["xoxb-", "xoxp-", "xoxa-", "xoxs-", "xapp-"], r"\d[\w-]{15}"),
    (&["AKIA", "ASIA"], r"[A-Z0-9]{16}\b"),
    (&["AIza"], r"[\w-]{35}"),
    (&["SG."], r"[\w-]{22}\.[\w-]{40}"),
    (&["hooks.slack.com/services/"], r"T\w+/B\w+/\w{16}"),
    (&["AccountKey="], r"[A-Za-z0-9+/]{40}"),
    (&["eyJ"], r"[\w-]{8,}\.eyJ[\w-]{8}"),
    (&["-----BEGIN "], r"[A-Z0-9 ]{0,20}PRIVATE KEY"),
    (&["Bearer ", "bearer "], r"(?:[\w.~+/-]{0,12}\d[\w.~+/-]{19}|[A-Za-z]{13,40}\d)"),
    (&["uthorization: Basic "], r"[A-Za-z0-9+/]{12}"),
    // A variable or a placeholder in the password's place is no secret.
    (&["://"], r#"[^\s/:@"]{0,64}:[^\s/@"$<{*%\[][^\s/@"]{0,128}@[\w\[]"#),
];

struct Finder {
    beginnings: AhoCorasick,
    /// One for each beginning.
    rests: Vec<Regex>,
}

static FINDER: LazyLock<Option<Finder>> = LazyLock::new(|| {
    let mut rests = Vec::new();
    for (beginnings, rest) in FORMS {
        rests.extend(vec![RegexBuilder::new(&format!("^(?:{rest})")).unicode(false).build().ok()?; beginnings.len()]);
    }
    let beginnings = FORMS.iter().flat_map(|(beginnings, _)| *beginnings);
    Some(Finder {
        beginnings: AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(beginnings).ok()?,
        rests,
    })
});

/// Each as far as its form shows that it is one.
fn beginnings(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    FINDER.iter().flat_map(move |finder| {
        finder.beginnings.find_iter(text).filter_map(move |found| {
            let beginning = &text[found.range()];
            let rest = &text[found.end()..text.len().min(found.end() + REACH)];
            // As `sk-` is in `task-`, and `AKIA` may be in any base64.
            let is_in_word = beginning.len() <= 5
                && beginning[0].is_ascii_alphabetic()
                && text[..found.start()].last().is_some_and(u8::is_ascii_alphanumeric);
            let rest = if is_in_word { None } else { finder.rests[found.pattern()].find(rest) }?;
            Some(found.start()..found.end() + rest.end())
        })
    })
}

/// Each to its very end.
pub fn secrets(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut covered = 0;
    beginnings(text).filter_map(move |Range { start, end }| {
        // One that lies inside the last must not be followed to its end again.
        let found = &text[start..end];
        let rest = text.get(end..).filter(|_| end > covered)?;
        if found.starts_with(b"://") {
            let account = start + 3..end - 2;
            let colon = account.start + memchr::memchr(b':', &text[account.clone()])?;
            let is_stock = is_stock_password(&text[account.start..colon], &text[colon + 1..account.end]);
            return (!is_stock).then_some(account);
        }
        let is_pem = found.starts_with(b"-----BEGIN");
        // A program that reads keys names their first line.
        if is_pem && matches!(rest, [b'-', b'-', b'-', b'-', b'-', b'"' | b'\'', b')' | b';', ..]) {
            return None;
        }
        let further = match is_pem {
            true => memchr::memmem::find(rest, b"-----END").map_or(rest.len(), |at| {
                at + rest[at..].iter().take_while(|it| it.is_ascii_uppercase() || b" -".contains(it)).count()
            }),
            false => rest.iter().take_while(|it| it.is_ascii_alphanumeric() || b"_-.~+/=".contains(it)).count(),
        };
        covered = end + further;
        // A full stop after it is the sentence's.
        let end = start + text[start..covered].iter().rposition(|byte| *byte != b'.')? + 1;
        (is_pem || !is_placeholder(&text[start..end])).then_some(start..end)
    })
}
