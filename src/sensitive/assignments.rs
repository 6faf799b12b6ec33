//! Secrets that have no form of their own, and are known by the name that they are given to: `DB_PASSWORD=…`.

use std::{ops::Range, sync::LazyLock};

use regex::bytes::Regex;

use super::{
    labels::{is_listed, words_of},
    placeholders::is_placeholder,
};

const MAX_NAME_BYTES: usize = 64;
const MAX_SEPARATOR_BYTES: usize = 80;
/// Only this much of a value is judged.
const MAX_JUDGED_BYTES: usize = 200;
const MIN_PASSWORD_BYTES: usize = 10;
const MIN_KEY_BYTES: usize = 16;

/// Words that may end a name, and change nothing of what it holds.
const ENDINGS: &str = "value base b64 base64 hex str string prod production dev live staging new old";
/// Words before `key` or `token` that make it a position, an id or a public value.
const NOT_SECRET: &str = "cache public pub primary foreign idempotency sort partition row object s3 routing hash dedup \
    storage host site publishable lookup map index unique group item file project issue translation message lock \
    page next continuation pagination sync resume cursor change delta start end prev previous last cancellation \
    eos bos pad unk cls sep mask special websocket gpg";

struct Patterns {
    nouns: Regex,
    /// From the end of a name to the start of its value. Its groups are a lone space, and the value's quote.
    separator: Regex,
}

static PATTERNS: LazyLock<Option<Patterns>> = LazyLock::new(|| {
    let assignment = r#"["'`]?\]?[ \t]*(?:: ?[&\w'\[\]<> ]{1,20} = |:=|=>|[:=])[ \t]*"#;
    let next_argument = r#"["'], ?"#;
    let kubernetes = r#"["']?\r?\n *value: "#;
    let separator = format!(r#"(?-u)^(?:{assignment}|{next_argument}|{kubernetes}|>|( ))(?:[br]?(["'`]))?"#);
    Some(Patterns {
        nouns: Regex::new("(?i-u)pass|pwd|secret|token|key|credential").ok()?,
        separator: Regex::new(&separator).ok()?,
    })
});

#[derive(Clone, Copy, PartialEq)]
enum Named {
    Password,
    Key,
}

/// The values alone.
pub fn secrets(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut position = 0;
    std::iter::from_fn(move || {
        let patterns = PATTERNS.as_ref()?;
        loop {
            let name = name_around(text, patterns.nouns.find_at(text, position)?.range());
            position = name.end;
            if let Some(value) = value_of(name, text, &patterns.separator) {
                position = value.end;
                return Some(value);
            }
        }
    })
}

fn name_around(text: &[u8], noun: Range<usize>) -> Range<usize> {
    let belongs = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_-".contains(byte);
    let before = text[..noun.start].iter().rev().take(MAX_NAME_BYTES).take_while(belongs).count();
    let after = text[noun.end..].iter().take(MAX_NAME_BYTES).take_while(belongs).count();
    noun.start - before..noun.end + after
}

fn value_of(name: Range<usize>, text: &[u8], separator: &Regex) -> Option<Range<usize>> {
    let rest = &text[name.end..text.len().min(name.end + MAX_SEPARATOR_BYTES)];
    let name_text = &text[name.clone()];
    let is_variable = !name_text.iter().any(u8::is_ascii_lowercase);
    // Most nouns are in prose, and are passed over before any pattern runs.
    if matches!(rest, [b' ', next, ..] if next.is_ascii_alphanumeric()) && !is_variable && !name_text.starts_with(b"--")
    {
        return None;
    }
    let start = name.end + separator.find(rest)?.end();
    let named = named_by(name_text, is_variable).or(is_key_property(&text[..name.end]).then_some(Named::Key))?;
    let groups = separator.captures(rest)?;
    if groups.get(1).is_some() && !is_variable && !name_text.starts_with(b"--") {
        return None;
    }
    let quote = groups.get(2).map(|quote| quote.as_bytes()[0]);
    let is_literal = quote.is_some() || (is_variable && &groups[0] == b"=");
    let belongs = |byte: &&u8| {
        let ends = if is_literal { &b"\"'`"[..] } else { b"\"'`,;<>)]}\\" };
        byte.is_ascii_graphic() && !ends.contains(byte)
    };
    let judged = &text[start..start + text[start..].iter().take(MAX_JUDGED_BYTES).take_while(belongs).count()];
    let is_phrase = quote.is_some() && text.get(start + judged.len()) == Some(&b' ');
    if is_phrase || !is_secret(judged, named, is_literal) {
        return None;
    }
    Some(start..start + text[start..].iter().take_while(belongs).count())
}

fn named_by(name: &[u8], is_variable: bool) -> Option<Named> {
    let mut words = words_of(name);
    while words
        .last()
        .is_some_and(|it| is_listed(ENDINGS, it.as_bytes()) || it.bytes().all(|byte| byte.is_ascii_digit()))
    {
        words.pop();
    }
    let noun = words.pop()?;
    let noun = noun.trim_end_matches(|letter: char| letter.is_ascii_digit());
    let ends_in = |endings: &[&str]| endings.iter().any(|ending| noun.ends_with(ending));
    let is_public = words.last().is_some_and(|word| is_listed(NOT_SECRET, word.as_bytes()));
    match noun {
        "pass" => Some(Named::Password),
        _ if ends_in(&["password", "passwd", "passphrase", "pwd"]) => Some(Named::Password),
        _ if ends_in(&["secret", "credential", "credentials"]) => Some(Named::Key),
        _ if ends_in(&["apikey", "secretkey", "accesskey", "privatekey", "authkey", "appkey"]) => Some(Named::Key),
        _ if ends_in(&["token"]) && !is_public => Some(Named::Key),
        // By itself, a key is most often that of a table.
        "key" if !is_public && (is_variable || !words.is_empty()) => Some(Named::Key),
        _ => None,
    }
}

/// Whether the text ends in a name such as `stripe.api.key`. After other words, as in `event.key`, it is a field.
fn is_key_property(text: &[u8]) -> bool {
    const KINDS: [&str; 7] = ["api", "secret", "private", "access", "auth", "signing", "encryption"];
    text.strip_suffix(b".key").is_some_and(|before| KINDS.iter().any(|kind| before.ends_with(kind.as_bytes())))
}

/// `is_literal` says that the value cannot be an expression of a program.
fn is_secret(value: &[u8], named: Named, is_literal: bool) -> bool {
    let has = |part: &[u8]| memchr::memmem::find(value, part).is_some();
    let count = |is: fn(&u8) -> bool| value.iter().filter(|byte| is(byte)).count();
    let least = if named == Named::Password { MIN_PASSWORD_BYTES } else { MIN_KEY_BYTES };
    if value.len() < least || count(u8::is_ascii_alphanumeric) * 2 < value.len() || count(u8::is_ascii_alphabetic) == 0
    {
        return false;
    }
    let is_constant = has(b"_") && value.iter().all(|byte| byte.is_ascii_uppercase() || *byte == b'_');
    let has_syntax = has(b"(") || has(b"[") || has(b"{") || has(b"::") || has(b"->") || value.starts_with(b":");
    let is_code = !is_literal && (is_constant || has_syntax);
    let is_pattern = has(b"\\") || (has(b"[") && (has(b"a-z") || has(b"A-Z") || has(b"0-9")));
    let in_words = bytes_in_words(value);
    let is_place = has(b"://") || (value.starts_with(b"/") && in_words * 2 > value.len());
    let is_dotted_name = has(b".") && count(u8::is_ascii_digit) + count(u8::is_ascii_uppercase) == 0;
    if is_code || is_pattern || is_place || is_dotted_name || is_placeholder(value) {
        return false;
    }
    // People make passwords of words, and add a number.
    let is_made_up = named == Named::Password && is_literal && count(u8::is_ascii_digit) > 0;
    is_made_up || in_words * 3 < value.len() * 2
}

/// Names and phrases are made of words, and a generated value has few.
fn bytes_in_words(value: &[u8]) -> usize {
    const MARKS: &[u8] = b"_-./:";
    let in_part = |part: &[u8]| {
        let is_abbreviation = part.len() <= 4 && part.iter().take(2).all(u8::is_ascii_alphabetic);
        let has_one_case = !part.iter().any(u8::is_ascii_uppercase) || !part.iter().any(u8::is_ascii_lowercase);
        if is_abbreviation && has_one_case {
            return part.len();
        }
        // A capital begins a word, unless all are capitals.
        let goes_on = |a: &u8, b: &u8| {
            a.is_ascii_alphabetic() && if has_one_case { b.is_ascii_alphabetic() } else { b.is_ascii_lowercase() }
        };
        part.chunk_by(goes_on).filter(|run| can_be_said(run)).map(<[u8]>::len).sum()
    };
    let marks = value.iter().filter(|byte| MARKS.contains(byte)).count();
    marks + value.split(|byte| MARKS.contains(byte)).map(in_part).sum::<usize>()
}

fn can_be_said(run: &[u8]) -> bool {
    let is_among = |letters: &[u8], byte: &u8| letters.contains(&byte.to_ascii_lowercase());
    let is_vowel = |byte: &u8| is_among(b"aeiouy", byte);
    run.len() >= 3
        && run.iter().any(is_vowel)
        && run.split(is_vowel).all(|consonants| consonants.len() <= 3)
        && run.iter().filter(|byte| is_among(b"jqxz", byte)).count() * 4 <= run.len()
}
