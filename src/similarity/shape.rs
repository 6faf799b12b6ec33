//! What a text looks like, whatever it is about: its length, and how dense it is in the marks of code and formulas.

pub const FEATURES: usize = 10;

/// Whether a mark stands at a byte, given the next two, and how many bytes to a mark make a text full of it.
type Mark = (fn(u8, u8, u8) -> bool, f32);

const MARKS: [Mark; FEATURES - 2] = [
    (|byte, _, _| b"{};".contains(&byte), 25.0),
    (|byte, _, _| b"()[]".contains(&byte), 15.0),
    (|byte, _, _| b"=+*/<>".contains(&byte), 20.0),
    (|byte, _, _| byte == b'\n', 30.0),
    (|byte, next, _| byte == b'\n' && matches!(next, b' ' | b'\t'), 50.0),
    (|byte, next, _| byte.is_ascii_digit() && !next.is_ascii_digit(), 15.0),
    (|byte, next, _| matches!((byte, next), (b'^' | b'$', _) | (b'\\', b'a'..=b'z')), 25.0),
    (is_in_identifier, 25.0),
];

fn is_in_identifier(byte: u8, next: u8, after: u8) -> bool {
    matches!(
        (byte, next, after),
        (b'a'..=b'z', b'A'..=b'Z', _)
            | (b'a'..=b'z', b'.', b'a'..=b'z')
            | (b'a'..=b'z' | b'A'..=b'Z', b'(', _)
            | (b'a'..=b'z' | b'A'..=b'Z', b'_', b'a'..=b'z' | b'A'..=b'Z')
    )
}

/// Each feature spans about two units.
pub fn of(text: &str) -> [f32; FEATURES] {
    let padded = [text.as_bytes(), b"  "].concat();
    let length = text.len().max(1) as f32;
    let mut shape = [0.0; FEATURES];
    for (feature, (is_mark, spacing)) in shape.iter_mut().zip(MARKS) {
        let count = padded.windows(3).filter(|bytes| is_mark(bytes[0], bytes[1], bytes[2])).count();
        *feature = 2.0 * (count as f32 * spacing / length).min(1.0).sqrt();
    }
    shape[FEATURES - 2] = length.ln() / 1.5;
    shape[FEATURES - 1] = f32::from(text.ends_with(['?', '？']));
    shape
}

pub fn squared_distance(left: &[f32; FEATURES], right: &[f32; FEATURES]) -> f32 {
    left.iter().zip(right).map(|(left, right)| (left - right) * (left - right)).sum()
}
