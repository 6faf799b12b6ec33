//! Payment cards, IBANs and US social security numbers.

use std::{ops::Range, sync::LazyLock};

use super::{digits::Number, labels::Labels};

static CARD_LABELS: LazyLock<Labels> = LazyLock::new(|| {
    Labels::new("card|cc|visa|amex|mastercard|maestro|credit|debit|karte|tarjeta|carte|cartão|карт|卡")
});
static SSN_LABELS: LazyLock<Labels> = LazyLock::new(|| Labels::new("ssn|ssns|social|ss#|itin|taxpayer|tax id"));

pub fn card(number: &Number) -> Option<Range<usize>> {
    let groups = number.groups();
    let is_grouped = |count: usize| match groups[..count] {
        [_] => true,
        [_, ref middle @ .., last] => {
            groups[0].size() == 4
                && middle.iter().all(|group| matches!(group.size(), 4 | 6))
                && (count > 2 && last.size() <= 7)
                && number.is_evenly_joined(count)
        }
        [] => false,
    };
    let most = if groups[0].size() >= 4 { groups.len().min(5) } else { 0 };
    let count = (1..=most).rev().find(|&count| {
        let size = number.size(count);
        (12..=19).contains(&size)
            && is_grouped(count)
            && number.stands_alone(count)
            && passes_luhn(number.digits(count))
            && number.digits(count).any(|digit| digit > 0)
            && (is_issued(number, count) || number.is_labelled(&CARD_LABELS))
    });
    count.map(|count| number.span(count))
}

fn passes_luhn(digits: impl DoubleEndedIterator<Item = u8>) -> bool {
    let terms = digits.rev().zip([1, 2].into_iter().cycle()).map(|(digit, factor)| u32::from(digit * factor));
    terms.map(|term| term / 10 + term % 10).sum::<u32>() % 10 == 0
}

/// One in ten of all numbers passes the checksum, so the issuer's prefix and length must fit too.
fn is_issued(number: &Number, count: usize) -> bool {
    let prefix = number.digits(1).take(4).fold(0, |value, digit| value * 10 + u32::from(digit));
    matches!(
        (prefix, number.size(count)),
        (4000..=4999, 13 | 16 | 19)
            | (2200..=2720 | 5000..=6999 | 8100..=8299, 16)
            | (3000..=3999, 14..=16)
            | (1800 | 2131, 15)
            | (6200..=6299 | 6011 | 6500..=6599 | 3528..=3589, 17..=19)
            | (5018 | 5020 | 5038 | 5893 | 6304 | 6390 | 6759 | 6761..=6763, _)
    )
}

/// The IBAN with whose check digits the number begins.
pub fn iban(number: &Number) -> Option<Range<usize>> {
    const SIZES: std::ops::RangeInclusive<usize> = 15..=34;
    let country = match number.before() {
        [.., first @ b'A'..=b'Z', second @ b'A'..=b'Z', b' '] => [*first, *second],
        [.., first, second] if first.is_ascii_alphabetic() && second.is_ascii_alphabetic() => [*first, *second],
        _ => return None,
    };
    let earlier = &number.before().trim_ascii_end();
    let earlier = &earlier[..earlier.len() - 2];
    let follows_label = earlier.last_chunk::<4>().is_some_and(|label| label.eq_ignore_ascii_case(b"iban"));
    if number.groups()[0].size() < 2 || (earlier.last().is_some_and(u8::is_ascii_alphanumeric) && !follows_label) {
        return None;
    }
    let mut iban = [0; *SIZES.end()];
    let mut size = 2;
    let mut position = number.before().len();
    iban[..2].copy_from_slice(&country.map(|letter| letter.to_ascii_uppercase()));
    let rest = &number.text[number.before().len()..];
    let rest = &rest[..rest.len().min(2 * SIZES.end())];
    for piece in rest.split(|byte| matches!(byte, b' ' | b'-' | b'.')) {
        let used = piece.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
        let room = iban.get_mut(size..size + used).filter(|_| used > 0)?;
        for (place, byte) in room.iter_mut().zip(piece) {
            *place = byte.to_ascii_uppercase();
        }
        size += used;
        if SIZES.contains(&size) && str::from_utf8(&iban[..size]).is_ok_and(|it| it.parse::<iban::Iban>().is_ok()) {
            let span = earlier.len()..position + used;
            return (!has_random_case(&number.text[span.clone()])).then_some(span);
        }
        position += piece.len() + 1;
        if used < piece.len() {
            break;
        }
    }
    None
}

/// As the id of a tool call has, which now and then has an IBAN's checksum too.
fn has_random_case(written: &[u8]) -> bool {
    written.windows(2).any(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase())
}

pub fn ssn(number: &Number) -> Option<Range<usize>> {
    let count = match () {
        () if number.starts_with_groups_of(&[3, 2, 4]) && number.is_evenly_joined(3) => 3,
        () if number.starts_with_groups_of(&[9]) => 1,
        () => return None,
    };
    let part = |skipped: usize, size: usize| {
        number.digits(count).skip(skipped).take(size).fold(0, |value, digit| value * 10 + u32::from(digit))
    };
    let could_be_issued = !matches!(part(0, 3), 0 | 666 | 900..) && part(3, 2) > 0 && part(5, 4) > 0;
    // Among other numbers, groups with spaces between are a table's.
    let is_in_row = number.joint(0) == Some(b" ") && (number.joint_before.is_some() || number.groups().len() > 3);
    let is_ssn = number.stands_alone(count)
        && ((count == 3 && could_be_issued && !is_in_row) || number.is_labelled(&SSN_LABELS));
    is_ssn.then(|| number.span(count))
}
