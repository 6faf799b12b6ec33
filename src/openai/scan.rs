//! Cuts JSON that is known to be valid into its parts, without checking or decoding them again.

use memchr::memchr2;

/// The items of a list, or an object's keys and values in turn. Anything else has no parts.
pub fn parts(json: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = if matches!(json.first(), Some(b'[' | b'{')) { &json[1..] } else { &[] };
    std::iter::from_fn(move || {
        let (mut depth, mut end) = (0_usize, 0);
        loop {
            match rest.get(end)? {
                b',' | b':' | b']' | b'}' if depth == 0 => break,
                b'[' | b'{' => depth += 1,
                b']' | b'}' => depth -= 1,
                b'"' => end = end_of_string(rest, end + 1) - 1,
                _ => {}
            }
            end += 1;
        }
        let part = rest[..end].trim_ascii();
        rest = &rest[end + 1..];
        (!part.is_empty()).then_some(part)
    })
}

/// From just inside a string to just behind it.
pub fn end_of_string(json: &[u8], mut position: usize) -> usize {
    while let Some(offset) = json.get(position..).and_then(|rest| memchr2(b'"', b'\\', rest)) {
        position += offset + 1;
        if json[position - 1] == b'"' {
            return position;
        }
        position += 1;
    }
    json.len()
}
