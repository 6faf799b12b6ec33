//! A limit on nesting, because fields pass through unparsed, and a backend's parser may recurse.

use memchr::memchr2_iter;

use super::scan::end_of_string;

pub const MAX_DEPTH: usize = 100;

pub fn is_too_deep(json: &[u8]) -> bool {
    if memchr2_iter(b'[', b'{', json).nth(MAX_DEPTH).is_none() {
        return false;
    }
    let (mut depth, mut position) = (0_usize, 0);
    while let Some(byte) = json.get(position) {
        position += 1;
        match byte {
            b'[' | b'{' if depth == MAX_DEPTH => return true,
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            b'"' => position = end_of_string(json, position),
            _ => {}
        }
    }
    false
}
