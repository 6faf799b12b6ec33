//! Random ids, whose digits now and then pass for a phone or card number. Every request of a coding agent holds some.

use std::ops::{Range, RangeInclusive};

use uuid::{Uuid, fmt::Hyphenated};

use super::digits::Number;

/// As Git shortens them.
const SHORT_HASH_SIZES: RangeInclusive<usize> = 7..=12;
/// How far away the next commit of a list is looked for.
const MAX_LINE_BYTES: usize = 200;

/// Whether the number begins inside a UUID or a Git hash.
pub fn is_in_identifier(number: &Number) -> bool {
    let digits = number.span(1);
    is_in_uuid(number.text, digits.start) || is_short_hash(number.text, digits)
}

fn is_in_uuid(text: &[u8], position: usize) -> bool {
    (position.saturating_sub(Hyphenated::LENGTH - 1)..=position).any(|start| is_uuid_at(text, start))
}

fn is_uuid_at(text: &[u8], start: usize) -> bool {
    let end = start + Hyphenated::LENGTH;
    text.get(start..end).is_some_and(|written| Uuid::try_parse_ascii(written).is_ok())
        && !text.get(end).is_some_and(u8::is_ascii_digit)
}

/// One in thirty has no letter. Only its neighbour, in a range or a list of commits, shows what it is.
fn is_short_hash(text: &[u8], digits: Range<usize>) -> bool {
    let size = digits.len();
    if !SHORT_HASH_SIZES.contains(&size) {
        return false;
    }
    let before = &text[..digits.start];
    let after = &text[digits.end..];
    let begins_range = after.strip_prefix(b"..").is_some_and(|rest| begins_with_hash(rest, size));
    let ends_range = before
        .strip_suffix(b"..")
        .is_some_and(|earlier| begins_with_hash(&earlier[earlier.len().saturating_sub(size)..], size));
    let begins_line = matches!(before, [] | [.., b'\n']) && after.starts_with(b" ");
    let is_commit = |line: &[u8]| begins_with_hash(line, size) && line.get(size) == Some(&b' ');
    begins_range || ends_range || (begins_line && lines_around(before, after).any(is_commit))
}

/// A customer's or an order's code has its letters in front, and a hash has them anywhere.
fn begins_with_hash(text: &[u8], size: usize) -> bool {
    text.get(..size).is_some_and(|word| {
        word.iter().all(u8::is_ascii_hexdigit)
            && word.windows(2).any(|pair| pair[0].is_ascii_digit() && pair[1].is_ascii_lowercase())
    })
}

/// The line above and the line below. `before` ends where a line begins.
fn lines_around<'a>(before: &'a [u8], after: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
    let is_break = |byte: &u8| *byte == b'\n';
    let above = before[before.len().saturating_sub(MAX_LINE_BYTES)..].rsplit(is_break).nth(1);
    let below = after[..after.len().min(MAX_LINE_BYTES)].split(is_break).nth(1);
    above.into_iter().chain(below)
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use crate::{Exceptions, KindSet, Search};

    fn values_in(text: &str) -> Vec<String> {
        Search::new(&Exceptions::default()).values_in(text)
    }

    /// With far more digits than chance gives, so that a few thousand hold many that look like a number.
    fn hex(random: &mut Rng, size: usize) -> String {
        let digit = |_| char::from(*random.choice(b"0001234567890123456789abcf").unwrap());
        (0..size).map(digit).collect()
    }

    #[test]
    fn no_part_of_a_uuid_is_a_number() {
        let mut random = Rng::with_seed(1);
        for _ in 0..3000 {
            let uuid = [8, 4, 4, 4, 12].map(|size| hex(&mut random, size)).join("-");
            for text in [
                format!("\"id\": \"msg_{uuid}\""),
                format!("the tool call {uuid}:0 failed"),
                format!("card {}", uuid.to_uppercase()),
                format!("+{uuid}\n"),
                format!("rollout-2028-11-16T07-15-41-{uuid}.jsonl"),
            ] {
                assert_eq!(values_in(&text), [""; 0], "{text}");
            }
        }
    }

    #[test]
    fn a_short_hash_of_digits_is_known_by_the_hash_beside_it() {
        for text in [
            "index 66d7031..0096822 100644",
            "diff --git a/contact.py b/contact.py\nindex 7384441..d28d994 100644",
            "Recent commits:\n744c7d6 Add the contact form\n9049064 Start",
            "0148610879 Mend the parser\n3fa09c21d7 Start",
        ] {
            assert_eq!(values_in(text), [""; 0], "{text}");
        }
    }

    #[test]
    fn a_call_id_with_the_checksum_of_an_iban_is_none() {
        for text in ["call_Md32jHVy9NLhva2Yn62iHziz", "chatcmpl-Ps70hokUTE8KNHckFYRcomDxFUDOe"] {
            assert_eq!(values_in(text), [""; 0], "{text}");
        }
    }

    #[test]
    fn an_id_hides_no_value_beside_it() {
        let uuid = "f50e8400-e29b-41d4-a71b-44665544000f";
        let values = ["4111111111111111", "4111-1111-1111-1111", "020-7946-0958", "415-555-0134", "219-09-9999"];
        let frames = ["order-{}", "{}-copy", "ID,{}", "ID-{}", "{}-ID", "{} ID", "744c7d6..{}", "744c7d6 a\n{} b"];
        let none = Exceptions::default();
        for (value, frame) in values.iter().flat_map(|value| frames.map(|frame| (value, frame))) {
            let text = frame.replace("{}", value).replace("ID", uuid);
            assert!(!Search::new(&none).kinds_in(KindSet::ALL, [&*text]).is_empty(), "{text}");
        }
        for (text, value) in [
            ("550e8400-e29b-41d4-a71b-4111111111111111", "4111111111111111"),
            ("ab12345678 is the customer\n0612345678 is the line", "0612345678"),
            ("3fa09c21d7\n0612345678\n", "0612345678"),
            ("0612345678..0612345678", "0612345678"),
            ("De89370400440532013000", "De89370400440532013000"),
            ("GB82 West 1234 5698 7654 32", "GB82 West 1234 5698 7654 32"),
            ("GB82west12345698765432", "GB82west12345698765432"),
        ] {
            assert!(values_in(text).contains(&value.into()), "{text}");
        }
    }
}
