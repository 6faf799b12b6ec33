//! Cuts JSON that is known to be valid into its parts, without checking or decoding them again.

use std::borrow::Cow;

use memchr::memchr_iter;

use super::unescaped;

/// The next item of a list, or the next key or value of an object. `position` starts at 1, inside the bracket.
pub fn next_part<'a>(json: &'a [u8], position: &mut usize) -> Option<&'a [u8]> {
    let (start, mut end, mut depth) = (*position, *position, 0_usize);
    loop {
        match json.get(end)? {
            b',' | b':' | b']' | b'}' if depth == 0 => break,
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth -= 1,
            b'"' => end = end_of_string(json, end + 1) - 1,
            _ => {}
        }
        end += 1;
    }
    *position = end + 1;
    Some(json[start..end].trim_ascii()).filter(|part| !part.is_empty())
}

/// The keys and values of an object. Anything else has none.
pub fn entries(json: &[u8]) -> impl Iterator<Item = (Cow<'_, str>, &[u8])> {
    let (json, mut position) = (if json.starts_with(b"{") { json } else { &[] }, 1);
    std::iter::from_fn(move || Some((unescaped(next_part(json, &mut position)?), next_part(json, &mut position)?)))
}

/// From just inside a string to just behind it. It stops only at quotes, which are far fewer than escapes.
pub fn end_of_string(json: &[u8], start: usize) -> usize {
    let rest = json.get(start..).unwrap_or_default();
    let is_escaped = |quote: usize| rest[..quote].iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 1;
    memchr_iter(b'"', rest).find(|quote| !is_escaped(*quote)).map_or(json.len(), |quote| start + quote + 1)
}
