//! The text of a JSON string. Unlike serde, this copies a long text only once, and takes half of a surrogate pair,
//! as clients that cut an emoji send.

use std::borrow::Cow;

fn inside(json: &[u8]) -> &[u8] {
    json.get(1..json.len().saturating_sub(1)).unwrap_or_default()
}

/// The text of a short string that is only to be compared.
#[inline]
pub fn key_text(json: &[u8]) -> Cow<'_, [u8]> {
    match inside(json) {
        plain if plain.iter().all(|byte| *byte != b'\\') => plain.into(),
        _ => unescaped(json).into_owned().into_bytes().into(),
    }
}

/// For a few bytes, a loop is quicker than a call to `memcmp`.
#[inline(always)]
pub fn is_same(name: &str, key: &[u8]) -> bool {
    name.len() == key.len() && name.bytes().zip(key).all(|(a, b)| a == *b)
}

/// `json` is a valid JSON string, with its quotes.
pub fn unescaped(json: &[u8]) -> Cow<'_, str> {
    let mut rest = simdutf8::basic::from_utf8(inside(json)).unwrap_or_default();
    if memchr::memchr(b'\\', rest.as_bytes()).is_none() {
        return rest.into();
    }
    let mut text = String::with_capacity(rest.len());
    while let Some(start) = memchr::memchr(b'\\', rest.as_bytes()) {
        text += &rest[..start];
        rest = &rest[start..];
        let mut units = std::iter::from_fn(|| {
            let unit = u16::from_str_radix(rest.strip_prefix("\\u")?.get(..4)?, 16).ok()?;
            rest = &rest[6..];
            Some(unit)
        });
        if let Some(first) = units.next() {
            text.extend(
                char::decode_utf16([first].into_iter().chain(units))
                    .map(|letter| letter.unwrap_or(char::REPLACEMENT_CHARACTER)),
            );
            continue;
        }
        let mut letters = rest[1..].chars();
        text.extend(letters.next().map(|letter| match letter {
            'b' => '\u{8}',
            'f' => '\u{c}',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            itself => itself,
        }));
        rest = letters.as_str();
    }
    (text + rest).into()
}

#[cfg(test)]
mod tests {
    #[test]
    fn reads_every_escape_and_half_a_pair() {
        let json = br#""\"\\u0041\/\b\f\n\r\t \u00e9\ud83d\ude42\ud83d.""#;
        assert_eq!(super::unescaped(json), "\"\\u0041/\u{8}\u{c}\n\r\t é🙂\u{fffd}.");
    }
}
