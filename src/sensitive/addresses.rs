//! Email and IP addresses.

use std::{
    net::{Ipv4Addr, Ipv6Addr},
    ops::Range,
    sync::LazyLock,
};

use super::{
    digits::Number,
    labels::{Labels, is_listed},
};

static SECTION_LABELS: LazyLock<Labels> = LazyLock::new(|| Labels::new("§|section|sec|clause|chapter|rfc|iso"));
/// After such a word, four numbers up to this are a section of a standard.
const MAX_SECTION: u8 = 20;

/// The limits of RFC 5321.
const MAX_LOCAL_PART: usize = 64;
const MAX_DOMAIN: usize = 255;
const MAX_IPV6: usize = 45;
/// As in `logo@2x.png`.
const FILE_ENDINGS: &str = "png jpg jpeg gif svg webp js css service tgz tar gz map min ts txt pdf";
/// Endings that no registry gives out.
const PRIVATE_ENDINGS: &str = "example test invalid local localdomain internal intranet corp home onion";
/// What stands before the `@` of a Git remote, and of Kotlin's labels.
const OF_CODE: &str = "git this super return break continue";
/// Mailboxes that nobody reads.
const UNATTENDED: [&str; 4] = ["noreply", "donotreply", "mailerdaemon", "nobody"];
/// Mailboxes that stand for anyone's, at a domain that stands for any.
const STOCK_MAILBOXES: &str = "user username name you me your yourname youremail email mail address someone somebody \
    foo bar test demo example admin userid pass password firstlast firstnamelastname";
const STOCK_DOMAINS: &str = "example domain yourdomain host hostname server";

fn length_of<'a>(bytes: impl Iterator<Item = &'a u8>, most: usize, belongs: impl Fn(u8) -> bool) -> usize {
    bytes.take(most).take_while(|byte| belongs(**byte)).count()
}

pub fn emails(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let is_letter = |byte: u8| byte.is_ascii_alphanumeric() || !byte.is_ascii();
    memchr::memchr_iter(b'@', text).filter_map(move |at| {
        let before = &text[..at];
        let after = &text[at + 1..];
        let size = length_of(before.iter().rev(), MAX_LOCAL_PART, |byte| is_letter(byte) || b"._%+-'".contains(&byte));
        let (earlier, local) = before.split_at(at - size);
        let (domain, rest) =
            after.split_at(length_of(after.iter(), MAX_DOMAIN, |it| is_letter(it) || b".-".contains(&it)));
        let local = &local[length_of(local.iter(), MAX_LOCAL_PART, |byte| b".'-".contains(&byte))..];
        // A decorator after an escaped line break, and a call.
        let is_code = || (earlier.ends_with(b"\\") && size == 1) || rest.starts_with(b"(") || is_listed(OF_CODE, local);
        let is_email = local.iter().any(|byte| is_letter(*byte))
            && domain.first().is_some_and(|byte| is_letter(*byte))
            && domain.contains(&b'.')
            && !is_code()
            && is_domain(domain)
            && !is_account_in_url(earlier)
            && !is_nobodys(local, domain);
        let last_letter = domain.iter().rposition(u8::is_ascii_alphanumeric).filter(|_| is_email)?;
        Some(at - local.len()..at + last_letter + 2)
    })
}

/// As against a version, a file's name or a program's `object.field`.
fn is_domain(domain: &[u8]) -> bool {
    let mut labels = domain.split(|byte| *byte == b'.');
    let first = labels.next().unwrap_or_default();
    let mut later = labels.take_while(|label| !label.is_empty()).peekable();
    let begins_with_digit = |label: &[u8]| label.first().is_some_and(u8::is_ascii_digit);
    let is_version = first.iter().all(|byte| byte.is_ascii_digit() || *byte == b'v')
        && later.peek().is_some_and(|it| begins_with_digit(it));
    // Text in a script without spaces may follow at once, and so may a sentence that lacks its space.
    let endings: Vec<&[u8]> =
        later.map(|label| &label[..length_of(label.iter(), MAX_DOMAIN, |byte| byte.is_ascii_alphabetic())]).collect();
    let Some(last) = endings.last().filter(|last| !is_version && !is_listed(FILE_ENDINGS, last)) else { return false };
    let is_known = |ending: &&[u8]| {
        is_listed(PRIVATE_ENDINGS, ending) || str::from_utf8(ending).is_ok_and(tld::exist_case_insensitive)
    };
    // A short one may be mistyped, as `.con` is.
    (2..=3).contains(&last.len()) || endings.iter().any(is_known)
}

/// `earlier` is the text before what would be the mailbox.
fn is_account_in_url(earlier: &[u8]) -> bool {
    let Some(before_colon) = earlier.strip_suffix(b":") else { return earlier.ends_with(b"://") };
    let user = length_of(before_colon.iter().rev(), MAX_LOCAL_PART, |byte| byte.is_ascii_graphic() && byte != b'/');
    before_colon[..before_colon.len() - user].ends_with(b"://")
}

fn is_nobodys(local: &[u8], domain: &[u8]) -> bool {
    let mailbox: String = local.iter().filter(|byte| !b"._-".contains(byte)).map(|byte| char::from(*byte)).collect();
    let mailbox = mailbox.to_lowercase();
    let is_stock_domain = domain.split(|byte| *byte == b'.').rev().skip(1).any(|label| is_listed(STOCK_DOMAINS, label));
    UNATTENDED.iter().any(|word| mailbox.starts_with(word) || mailbox.ends_with(word))
        || (is_stock_domain && is_listed(STOCK_MAILBOXES, mailbox.as_bytes()))
}

/// Addresses that every machine has say nothing of anyone.
pub fn ipv4(number: &Number) -> Option<Range<usize>> {
    let is_dotted = number.groups().len() >= 4 && (0..3).all(|group| number.joint(group) == Some(b"."));
    let is_part = || {
        [number.joint_before, number.joint(3)].contains(&Some(b"."))
            || number.before().last().is_some_and(u8::is_ascii_alphabetic)
    };
    let is_telling = |it: Ipv4Addr| {
        let is_network = it.octets()[3] == 0 && number.joint(3) == Some(b"/");
        let is_section =
            it.octets().iter().all(|part| (1..=MAX_SECTION).contains(part)) && number.is_labelled(&SECTION_LABELS);
        let is_everyones = it.is_loopback() || it.is_link_local() || matches!(it.octets(), [0 | 255, ..]);
        !is_everyones && !is_network && !is_section
    };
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
    let belongs = |byte: u8| byte.is_ascii_hexdigit() || byte == b':';
    let mut read = 0;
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
