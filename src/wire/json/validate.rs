//! The one pass over a body: is it JSON, and where are its parts?
//!
//! No library gives both from one pass while leaving the bytes as they are. `docs/benchmarks.md` has the comparison,
//! and a property test holds this to serde_json's verdicts.

use super::blocks::end_of_checked_string;

/// Fields pass through unparsed, and a backend's parser may recurse.
pub const MAX_DEPTH: usize = 100;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Flaw {
    Invalid,
    TooDeep,
    /// This key is there twice, or in another spelling.
    Ambiguous(&'static str),
}

/// Is told of the parts as they pass. A `start` is that of a bracket or a quote, and an `end` is just behind one.
pub trait Visitor {
    fn open(&mut self, _start: usize, _is_object: bool) {}
    fn close(&mut self, _end: usize) {}
    /// With its quotes.
    fn key(&mut self, _key: &[u8]) {}
    fn string(&mut self, _start: usize, _end: usize) {}
}

impl Visitor for () {}

pub fn validate(json: &[u8], visitor: &mut impl Visitor) -> Result<(), Flaw> {
    simdutf8::basic::from_utf8(json).map_err(|_| Flaw::Invalid)?;
    // One bit for each open level, the innermost lowest. It is set for an object.
    let mut objects = 0_u128;
    let mut depth = 0;
    let mut position = 0;
    loop {
        if objects & 1 == 1 {
            position = after_key(json, position, visitor).ok_or(Flaw::Invalid)?;
        }
        let (start, first) = next_byte(json, position).ok_or(Flaw::Invalid)?;
        position = match first {
            b'[' | b'{' if depth == MAX_DEPTH => return Err(Flaw::TooDeep),
            b'[' | b'{' => {
                visitor.open(start, first == b'{');
                objects = objects << 1 | u128::from(first == b'{');
                depth += 1;
                position = start + 1;
                if !matches!(next_byte(json, position), Some((_, b']' | b'}'))) {
                    continue;
                }
                Some(position)
            }
            b'"' => end_of_checked_string(json, start + 1).inspect(|end| visitor.string(start, *end)),
            b't' => end_of_word(json, start, b"true"),
            b'f' => end_of_word(json, start, b"false"),
            b'n' => end_of_word(json, start, b"null"),
            _ => end_of_number(json, start),
        }
        .ok_or(Flaw::Invalid)?;
        // After a value come closing brackets, and then a comma or the end.
        loop {
            let Some((at, byte)) = next_byte(json, position) else {
                return if depth == 0 { Ok(()) } else { Err(Flaw::Invalid) };
            };
            position = at + 1;
            match (byte, objects & 1) {
                _ if depth == 0 => return Err(Flaw::Invalid),
                (b',', _) => break,
                (b']', 0) | (b'}', 1) => visitor.close(position),
                _ => return Err(Flaw::Invalid),
            }
            objects >>= 1;
            depth -= 1;
        }
    }
}

/// The first that is not white space, and its position.
#[inline(always)]
pub fn next_byte(json: &[u8], mut position: usize) -> Option<(usize, u8)> {
    while matches!(json.get(position)?, b' ' | b'\n' | b'\t' | b'\r') {
        position += 1;
    }
    Some((position, json[position]))
}

/// Just behind the colon.
#[inline(always)]
fn after_key(json: &[u8], position: usize, visitor: &mut impl Visitor) -> Option<usize> {
    let (start, b'"') = next_byte(json, position)? else { return None };
    let end = end_of_checked_string(json, start + 1)?;
    let (colon, b':') = next_byte(json, end)? else { return None };
    visitor.key(&json[start..end]);
    Some(colon + 1)
}

fn end_of_word<const N: usize>(json: &[u8], start: usize, word: &[u8; N]) -> Option<usize> {
    (json[start..].first_chunk() == Some(word)).then_some(start + N)
}

fn end_of_number(json: &[u8], start: usize) -> Option<usize> {
    let is_any = |position: usize, bytes: &[u8]| json.get(position).is_some_and(|byte| bytes.contains(byte));
    let after_digits = |start: usize| {
        let count = json.get(start..)?.iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then_some(start + count)
    };
    let start = start + usize::from(is_any(start, b"-"));
    let mut end = if is_any(start, b"0") { start + 1 } else { after_digits(start)? };
    if is_any(end, b".") {
        end = after_digits(end + 1)?;
    }
    if is_any(end, b"eE") {
        end = after_digits(end + 1 + usize::from(is_any(end + 1, b"+-")))?;
    }
    Some(end)
}
