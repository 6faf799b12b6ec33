//! Phone numbers. Their form picks the candidates, and libphonenumber's numbering plans settle them.

use std::{collections::HashSet, ops::Range, sync::LazyLock};

use rlibphonenumber::{PHONE_NUMBER_UTIL, PhoneNumber, PhoneNumberFormat, Region};

use super::{
    digits::{Group, Number},
    labels::Labels,
};

static LABELS: LazyLock<Labels> = LazyLock::new(|| {
    Labels::new(
        "phone|call|tel|tél|telef|teléf|mobil|cell|celular|fax|whatsapp|sms|dial|contact|text me|reach me|reached at|\
         ring me|my number|handy|móvil|llámame|appelez|ligue|тел.|телефон|Телефон|звони|电话|手机|電話|携帯|전화",
    )
});

/// Where a number with no country code is tried.
const REGIONS: [Region; 14] = {
    use Region::*;
    [US, GB, FR, IN, CN, BR, RU, JP, ES, IT, AU, KR, NL, DE]
};

/// A lookup takes microseconds, so a table of figures could otherwise cost seconds. Once they are spent, whatever would
/// need one counts as a phone number.
const MAX_LOOKUPS: usize = 10_000;

/// Programs are full of it, and it is valid in France.
const ALL_DIGITS: &[u8] = b"0123456789";

#[derive(Default)]
pub struct Phones {
    lookups: usize,
    /// Numbers that were looked up in every region, in vain. A conversation repeats them.
    cleared: HashSet<Vec<u8>>,
}

impl Phones {
    pub fn phone(&mut self, number: &Number) -> Option<Range<usize>> {
        let Range { start, end } = number.span(self.groups_of_phone(number)?);
        let marks = [&b"+("[..], b"+ ", b"+", b"("].into_iter().find(|marks| number.before().ends_with(marks));
        let is_bracketed = marks == Some(b"(") && !number.text[start..end].contains(&b')');
        Some(start - marks.filter(|_| !is_bracketed).map_or(0, <[u8]>::len)..end)
    }

    fn groups_of_phone(&mut self, number: &Number) -> Option<usize> {
        let count = number.groups().len();
        let size = number.size(number.groups().len());
        if size < 7 {
            return None;
        }
        if let [earlier @ .., b'+'] | [earlier @ .., b'+', b'(' | b' '] = number.before()
            && !earlier.last().is_some_and(|byte| byte.is_ascii_alphanumeric() || b")]+".contains(byte))
            && let Some(count) = (1..=count).rev().find(|count| self.is_international(number, *count, 0))
        {
            return Some(count);
        }
        if has_american_form(number) {
            return Some(3);
        }
        if number.joint_before.is_some() || number.runs_on || size > 15 || !ends_cleanly(number, count) {
            return None;
        }
        let is_in_name = number.before().last().is_some_and(|byte| byte.is_ascii_alphabetic() || *byte == b'_');
        if is_in_name || is_date_or_amount(number) || number.written(count) == ALL_DIGITS {
            return None;
        }
        let is_phone = number.is_labelled(&LABELS)
            || (number.written(1).starts_with(b"00") && self.is_international(number, count, 2))
            || ((9..=12).contains(&size) && self.is_national(number));
        is_phone.then_some(count)
    }

    /// The first `skipped` digits stand for the plus.
    fn is_international(&mut self, number: &Number, count: usize, skipped: usize) -> bool {
        let size = number.size(count).saturating_sub(skipped);
        if !(8..=15).contains(&size) || !ends_cleanly(number, count) {
            return false;
        }
        // A sum, a signed fraction and a padded id can all have a possible length.
        let is_telling = skipped == 0
            && !number.before().ends_with(b" ")
            && if count == 1 { size >= 11 } else { count > 2 || number.joint(0) != Some(b".") };
        let written = format!("+{}", String::from_utf8_lossy(number.written(count).get(skipped..).unwrap_or_default()));
        if self.lookups >= MAX_LOOKUPS {
            return true;
        }
        self.parse(&written, None)
            .is_some_and(|it| it.is_valid() || (is_telling && it.is_possible_with_reason().is_ok()))
    }

    /// With no label and no country code, it must be valid somewhere, and written as is usual there.
    fn is_national(&mut self, number: &Number) -> bool {
        let groups = number.groups();
        let written = number.written(number.groups().len());
        let has_trunk_code = matches!(written, [b'0', b'1'..=b'9', ..]);
        let has_area_code = written.contains(&b')');
        if groups.len() == 1 && !(has_trunk_code && matches!(written.len(), 10 | 11)) {
            return false;
        }
        let is_zip_code = groups.len() == 2 && number.starts_with_groups_of(&[5, 4]) && number.joint(0) == Some(b"-");
        if is_zip_code || (!has_trunk_code && is_in_columns(number)) || self.cleared.contains(written) {
            return false;
        }
        if self.lookups + REGIONS.len() > MAX_LOOKUPS {
            return true;
        }
        // Almost any digits are a valid German number.
        let regions = &REGIONS[..REGIONS.len() - usize::from(groups.len() == 1 || !has_trunk_code)];
        let digits: String = number.digits(groups.len()).map(|digit| char::from(b'0' + digit)).collect();
        let is_phone = regions.iter().any(|region| {
            let is_usual = |valid: &PhoneNumber| {
                let usual = valid.format_as(PhoneNumberFormat::National);
                let sizes = usual.split(|letter: char| !letter.is_ascii_digit()).map(str::len).filter(|size| *size > 0);
                sizes.eq(groups.iter().map(|group| group.size()))
            };
            let valid = self.parse(&digits, Some(*region)).filter(PhoneNumber::is_valid);
            valid.is_some_and(|valid| has_trunk_code || has_area_code || is_usual(&valid))
        });
        if !is_phone {
            self.cleared.insert(written.into());
        }
        is_phone
    }

    fn parse(&mut self, written: &str, region: Option<Region>) -> Option<PhoneNumber> {
        self.lookups += 1;
        PHONE_NUMBER_UTIL.parse(written, region).ok()
    }
}

/// Such as `(555) 123-4567`, which nothing else is written like.
fn has_american_form(number: &Number) -> bool {
    let joints = (number.joint(0).unwrap_or_default(), number.joint(1).unwrap_or_default());
    let follows_country_code =
        matches!(number.before(), [b'1', _] | [.., b' ' | b'+' | b'0' | b'\n' | b':' | b'"', b'1', _]);
    number.starts_with_groups_of(&[3, 3, 4])
        && matches!(joints, (b"-" | b" " | b"/", b"-") | (b".", b".") | ([b')', ..], _))
        && (!matches!(number.joint_before, Some(b"-" | b".")) || follows_country_code)
        && !number.before().last().is_some_and(u8::is_ascii_alphabetic)
        && ends_cleanly(number, 3)
}

/// As `wc` prints counts: a shorter one has more spaces before it, so that the columns are equally wide.
fn is_in_columns(number: &Number) -> bool {
    let [first, second, third] = number.groups() else { return false };
    let has_padding = matches!((number.joint(0), number.joint(1)), (Some(b"  "), Some(b" ")));
    has_padding && second.end - first.end == third.end - second.end
}

/// An `x` may bring an extension.
fn ends_cleanly(number: &Number, count: usize) -> bool {
    !matches!(number.joint(count - 1), Some(b"-" | b"."))
        && !matches!(number.after(count), [b':' | b',', b'0'..=b'9', ..])
        && !number.after(count).first().is_some_and(|byte| byte.is_ascii_alphabetic() && *byte != b'x')
}

fn is_date_or_amount(number: &Number) -> bool {
    let groups = number.groups();
    let is_date = number.is_evenly_joined(groups.len().clamp(2, 3))
        && matches!(number.joint(0), Some(b"-" | b"." | b"/"))
        && matches!(groups, [a, b, c, ..] if matches!((a.size(), b.size(), c.size()), (4, 1..=2, 1..=2) | (1..=2, 1..=2, 4)));
    let has_point = (0..groups.len()).any(|group| number.joint(group) == Some(b"."));
    let is_dotted = has_point && (groups.len() == 2 || groups.len() == 4 || !number.is_evenly_joined(groups.len()));
    let is_year =
        |group: &Group| matches!(number.text[group.start..group.end], [b'1', b'9', _, _] | [b'2', b'0', _, _]);
    let is_span_of_years = groups.iter().all(is_year);
    is_date
        || is_span_of_years
        || is_dotted
        || matches!(number.before(), [.., b'$' | b'#'] | [.., b'0'..=b'9', b':' | b','])
}
