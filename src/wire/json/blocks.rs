//! Runs through a JSON string 64 bytes at a time, with vector instructions and without stopping at escapes, of which
//! source code is full.

use wide::u8x16;

const SIZE: usize = 64;

/// Its masks have one bit for each byte, the first byte's lowest.
struct Block {
    lanes: [u8x16; 4],
    /// The bytes that a backslash escapes.
    escaped: u64,
}

#[inline(always)]
fn is(lane: u8x16, byte: u8) -> u8x16 {
    lane.cmp_eq(u8x16::splat(byte))
}

#[inline(always)]
fn is_control(lane: u8x16) -> u8x16 {
    lane.min(u8x16::splat(0x1f)).cmp_eq(lane)
}

impl Block {
    /// Past the end of `json` it holds zeros. `carry` says whether the block before ended in an open backslash.
    #[inline(always)]
    fn at(json: &[u8], start: usize, carry: &mut bool) -> Self {
        let bytes: [u8; SIZE] = json[start..].first_chunk().copied().unwrap_or_else(|| padded(&json[start..]));
        let mut block = Self { lanes: bytemuck::cast(bytes), escaped: 0 };
        // Langdale and Lemire's method: an addition carries through each run of backslashes that starts at an odd byte,
        // which tells whether the even or the odd bytes of that run are the escaped ones.
        const EVEN: u64 = u64::MAX / 3;
        let backslashes = block.mask(|lane| is(lane, b'\\')) & !u64::from(*carry);
        let after_backslash = backslashes << 1 | u64::from(*carry);
        let even_runs;
        (even_runs, *carry) = backslashes.overflowing_add(backslashes & !after_backslash & !EVEN);
        block.escaped = after_backslash & (EVEN ^ even_runs << 1);
        block
    }

    #[inline(always)]
    fn mask(&self, test: impl Fn(u8x16) -> u8x16) -> u64 {
        let bits = |lane: usize| u64::from(test(self.lanes[lane]).move_mask() as u16) << (16 * lane);
        bits(0) | bits(1) | bits(2) | bits(3)
    }

    #[inline(always)]
    fn quotes(&self) -> u64 {
        self.mask(|lane| is(lane, b'"')) & !self.escaped
    }
}

fn padded(rest: &[u8]) -> [u8; SIZE] {
    let mut bytes = [0; SIZE];
    bytes[..rest.len()].copy_from_slice(rest);
    bytes
}

fn offsets(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let offset = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        offset
    })
}

/// The end of a short string with no escape, such as a key.
#[inline(always)]
fn end_of_plain(json: &[u8], start: usize) -> Option<usize> {
    let rest = json.get(start..)?;
    let stop = match rest.first_chunk::<32>() {
        Some(bytes) => {
            let stops = |lane| u32::from((is(lane, b'"') | is(lane, b'\\') | is_control(lane)).move_mask() as u16);
            let [first, second]: [u8x16; 2] = bytemuck::cast(*bytes);
            let stops = stops(first) | stops(second) << 16;
            (stops != 0).then(|| stops.trailing_zeros() as usize)?
        }
        None => rest.iter().position(|byte| matches!(byte, b'"' | b'\\' | ..0x20))?,
    };
    (rest[stop] == b'"').then_some(start + stop + 1)
}

/// From just inside a valid string to just behind it.
#[inline]
pub fn end_of_string(json: &[u8], start: usize) -> usize {
    end_of_plain(json, start).unwrap_or_else(|| end_of_any(json, start))
}

fn end_of_any(json: &[u8], mut position: usize) -> usize {
    let mut carry = false;
    while position < json.len() {
        match Block::at(json, position, &mut carry).quotes() {
            0 => position += SIZE,
            quotes => return position + quotes.trailing_zeros() as usize + 1,
        }
    }
    json.len()
}

/// The same for any bytes. `None` if the string has a control character, a false escape or no end.
#[inline]
pub fn end_of_checked_string(json: &[u8], start: usize) -> Option<usize> {
    end_of_plain(json, start).or_else(|| end_of_any_checked(json, start))
}

fn end_of_any_checked(json: &[u8], mut position: usize) -> Option<usize> {
    let mut carry = false;
    while position < json.len() {
        let block = Block::at(json, position, &mut carry);
        let quotes = block.quotes();
        let inside = quotes.wrapping_sub(1) & !quotes;
        let usual = block.mask(|lane| is(lane, b'n') | is(lane, b'"') | is(lane, b'\\') | is(lane, b't'));
        let mut unusual = offsets(block.escaped & inside & !usual);
        if block.mask(is_control) & inside != 0 || !unusual.all(|offset| is_escape(json, position + offset)) {
            return None;
        }
        if quotes != 0 {
            return Some(position + quotes.trailing_zeros() as usize + 1);
        }
        position += SIZE;
    }
    None
}

fn is_escape(json: &[u8], position: usize) -> bool {
    matches!(json.get(position), Some(b'/' | b'b' | b'f' | b'r')) || code_unit(json, position).is_some()
}

/// The value of a `uXXXX` at this position.
fn code_unit(json: &[u8], position: usize) -> Option<u32> {
    let [b'u', digits @ ..] = json.get(position..)?.first_chunk::<5>()? else { return None };
    digits.iter().try_fold(0, |unit, digit| Some(unit << 4 | char::from(*digit).to_digit(16)?))
}

/// How many ASCII characters, and how many others, the text of a valid string has. Nothing is decoded.
pub fn count_characters(string: &[u8]) -> (usize, usize) {
    let mut not_ascii = 2;
    let mut other = 0;
    let mut carry = false;
    let mut pair_ends_at = None;
    for start in (0..string.len()).step_by(SIZE) {
        let block = Block::at(string, start, &mut carry);
        let high = block.mask(|lane| lane);
        // An escaped byte stands in for its backslash.
        not_ascii += (block.escaped | high).count_ones() as usize;
        if high != 0 {
            other += (high & block.mask(|lane| lane + lane)).count_ones() as usize;
        }
        for position in offsets(block.escaped & block.mask(|lane| is(lane, b'u'))).map(|offset| start + offset) {
            let unit = code_unit(string, position).unwrap_or_default();
            let ends_pair = pair_ends_at == Some(position) && (0xDC00..0xE000).contains(&unit);
            pair_ends_at = (0xD800..0xDC00).contains(&unit).then_some(position + 6);
            not_ascii += if unit < 0x80 { 4 } else { 5 };
            other += usize::from(unit >= 0x80 && !ends_pair);
        }
    }
    (string.len().saturating_sub(not_ascii), other)
}
