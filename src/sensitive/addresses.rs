//! Email and IP addresses.

use std::{
    net::{Ipv4Addr, Ipv6Addr},
    ops::Range,
};

use super::digits::Number;

/// The limits of RFC 5321.
const MAX_LOCAL_PART: usize = 64;
const MAX_DOMAIN: usize = 255;
const MAX_IPV6: usize = 45;
/// As in `logo@2x.png`.
const FILE_ENDINGS: [&[u8]; 9] = [b"png", b"jpg", b"jpeg", b"gif", b"svg", b"webp", b"js", b"css", b"service"];

fn length_of<'a>(bytes: impl Iterator<Item = &'a u8>, most: usize, belongs: impl Fn(u8) -> bool) -> usize {
    bytes.take(most).take_while(|byte| belongs(**byte)).count()
}

pub fn emails(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let is_letter = |byte: u8| byte.is_ascii_alphanumeric() || !byte.is_ascii();
    memchr::memchr_iter(b'@', text).filter_map(move |at| {
        let (before, after) = (&text[..at], &text[at + 1..]);
        let size = length_of(before.iter().rev(), MAX_LOCAL_PART, |byte| is_letter(byte) || b"._%+-'".contains(&byte));
        let (earlier, local) = before.split_at(at - size);
        let (domain, rest) =
            after.split_at(length_of(after.iter(), MAX_DOMAIN, |it| is_letter(it) || b".-".contains(&it)));
        // Text in a script without spaces may follow at once, so the ending is the last label's first letters.
        let ending = domain.split(|byte| *byte == b'.').skip(1).take_while(|label| !label.is_empty()).last();
        let ending =
            ending.map(|label| &label[..length_of(label.iter(), MAX_DOMAIN, |byte| byte.is_ascii_alphabetic())]);
        // A decorator after an escaped line break, a call, and a Git remote.
        let is_code = (earlier.ends_with(b"\\") && size == 1) || rest.starts_with(b"(") || local == b"git";
        let is_email = local.iter().any(|byte| is_letter(*byte))
            && domain.first().is_some_and(|byte| is_letter(*byte))
            && ending.is_some_and(|ending| ending.len() >= 2 && !FILE_ENDINGS.contains(&ending))
            && !is_code;
        let last_letter = domain.iter().rposition(u8::is_ascii_alphanumeric).filter(|_| is_email)?;
        Some(at - size..at + last_letter + 2)
    })
}

/// Addresses that every machine has say nothing of anyone.
pub fn ipv4(number: &Number) -> Option<Range<usize>> {
    let is_dotted = number.groups().len() >= 4 && (0..3).all(|group| number.joint(group) == Some(b"."));
    let is_part = || {
        [number.joint_before, number.joint(3)].contains(&Some(b"."))
            || number.before().last().is_some_and(u8::is_ascii_alphabetic)
    };
    let is_telling = |it: Ipv4Addr| !it.is_loopback() && !matches!(it.octets(), [0 | 255, ..]);
    let is_version = || {
        let before = number.before().trim_ascii_end();
        let before = before.strip_suffix(b":").or(before.strip_suffix(b"=")).unwrap_or(before);
        before.ends_with(b"ersion") || before.ends_with(b"=")
    };
    let is_address = is_dotted
        && !is_part()
        && str::from_utf8(number.written(4)).is_ok_and(|written| written.parse().is_ok_and(is_telling))
        && !is_version();
    is_address.then(|| number.span(4))
}

pub fn ipv6_addresses(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let (belongs, mut read) = (|byte: u8| byte.is_ascii_hexdigit() || byte == b':', 0);
    memchr::memchr_iter(b':', text).filter_map(move |colon| {
        if colon < read {
            return None;
        }
        let start = colon - length_of(text[..colon].iter().rev(), 4, |byte| byte.is_ascii_hexdigit());
        read = colon + length_of(text[colon..].iter(), usize::MAX, belongs);
        let is_in_word = |at: usize| text.get(at).is_some_and(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
        // A label such as `ip:` may stand right before it.
        let written = &text[if is_in_word(start.wrapping_sub(1)) { colon + 1 } else { start }..read];
        // `a::b` is code, and `1::2` a slice.
        let is_address = (7..=MAX_IPV6).contains(&written.len())
            && !is_in_word(read)
            && written.split(|byte| *byte == b':').next().is_some_and(|first| first.len() == 4 || written.len() > 20)
            && written.iter().any(u8::is_ascii_digit)
            && str::from_utf8(written).is_ok_and(|written| written.parse::<Ipv6Addr>().is_ok());
        is_address.then(|| read - written.len()..read)
    })
}
