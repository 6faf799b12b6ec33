//! Cuts JSON that is known to be valid into its parts, without checking or decoding them again.

use super::{
    blocks::end_of_string,
    outline::{Cursor, Outline},
    validate::next_byte,
};

/// The next item of a list, or the next key or value of an object. `position` starts at 1, inside the bracket.
pub fn next_part<'a>(json: &'a [u8], position: &mut usize) -> Option<&'a [u8]> {
    let mut parts = Parts { position: *position, cursor: Cursor::default() };
    let (part, _) = parts.next(json, None)?;
    *position = parts.position;
    Some(part)
}

/// A place in a list or an object.
pub struct Parts {
    position: usize,
    cursor: Cursor,
}

impl Parts {
    pub fn start(outline: Option<&Outline>) -> Self {
        Self { position: 1, cursor: outline.map(Outline::cursor).unwrap_or_default() }
    }

    /// The next item, key or value, and its span in the outline if it has long parts.
    #[inline(always)]
    pub fn next<'a>(&mut self, json: &'a [u8], outline: Option<&Outline>) -> Option<(&'a [u8], Option<u32>)> {
        let (start, first) = next_byte(json, self.position)?;
        let (end, span) = match outline.and_then(|outline| outline.skip(&mut self.cursor, start)) {
            Some(known) => known,
            None => (end_of_value(json, start, first)?, None),
        };
        self.position = next_byte(json, end)?.0 + 1;
        Some((&json[start..end], span))
    }
}

#[inline(always)]
fn end_of_value(json: &[u8], start: usize, first: u8) -> Option<usize> {
    match first {
        b']' | b'}' => None,
        b'"' => Some(end_of_string(json, start + 1)),
        b'[' | b'{' => end_of_nested(json, start),
        _ => Some(start + json[start..].iter().position(|byte| matches!(byte, b',' | b']' | b'}' | ..=b' '))?),
    }
}

fn end_of_nested(json: &[u8], start: usize) -> Option<usize> {
    let mut position = start + 1;
    let mut depth = 1_usize;
    while depth > 0 {
        position += 1;
        match json.get(position - 1)? {
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth -= 1,
            b'"' => position = end_of_string(json, position),
            _ => {}
        }
    }
    Some(position)
}
