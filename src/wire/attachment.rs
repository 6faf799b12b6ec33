//! What a `data:` URL or a string of base64 holds. Its bytes decide, because a client may give it any media type.

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};
use percent_encoding::percent_decode_str;

/// Providers take more than the standard allows, so the gateway must too.
const LENIENT: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);
/// A shorter string with no `data:` may be a word that merely looks like base64.
pub const MIN_BARE_BYTES: usize = 256;
const MAX_HEAD_BYTES: usize = 256;
/// Enough base64 for the first bytes, which tell a picture.
const MAGIC_LETTERS: usize = 24;
/// A PDF's signature may come this late.
const PDF_START_BYTES: usize = 1024;

pub enum Attachment {
    Picture,
    Text(String),
    /// A PDF, or an archive such as an office file.
    Document(Vec<u8>),
    /// Anything else, such as sound or a signature.
    Binary,
    /// The string is no attachment. It may be a link.
    NotEncoded,
}

/// What stands in front of the content, and what that is.
pub fn attachment(string: &str) -> (&str, Attachment) {
    let is_url = string.get(..5).is_some_and(|scheme| scheme.eq_ignore_ascii_case("data:"));
    let comma = string.bytes().take(MAX_HEAD_BYTES).position(|byte| byte == b',').filter(|_| is_url);
    let (head, content) = string.split_at(comma.map_or(0, |comma| comma + 1));
    let kind = head.to_ascii_lowercase();
    let held = if !head.is_empty() && !kind.ends_with("base64,") {
        of_bytes(percent_decode_str(content).collect())
    } else if decoded(content, MAGIC_LETTERS).is_some_and(|start| is_picture(&start)) {
        Attachment::Picture
    } else {
        match decoded(content, usize::MAX) {
            Some(bytes) => of_bytes(bytes),
            None if is_url => Attachment::Binary,
            None => Attachment::NotEncoded,
        }
    };
    let held = match held {
        Attachment::Binary if kind.starts_with("data:image/") => Attachment::Picture,
        Attachment::Binary if !is_url && string.len() < MIN_BARE_BYTES => Attachment::NotEncoded,
        held => held,
    };
    (head, held)
}

/// Of the first `most` letters. Line breaks, and the alphabet and the escapes of URLs, are allowed for.
fn decoded(base64: &str, most: usize) -> Option<Vec<u8>> {
    let letters = percent_decode_str(base64).filter(|byte| !byte.is_ascii_whitespace()).map(|byte| match byte {
        b'-' => b'+',
        b'_' => b'/',
        other => other,
    });
    LENIENT.decode(letters.take(most).collect::<Vec<u8>>()).ok()
}

pub fn is_picture(bytes: &[u8]) -> bool {
    let has_at = |at: usize, magic: &[u8]| bytes.get(at..).is_some_and(|rest| rest.starts_with(magic));
    [&b"\x89PNG"[..], b"\xFF\xD8\xFF", b"GIF87a", b"GIF89a"].iter().any(|magic| has_at(0, magic))
        || (has_at(0, b"RIFF") && has_at(8, b"WEBP"))
        || [b"ftypheic", b"ftypavif"].iter().any(|magic| has_at(4, *magic))
}

fn of_bytes(bytes: Vec<u8>) -> Attachment {
    let start = &bytes[..bytes.len().min(PDF_START_BYTES)];
    if start.starts_with(b"PK\x03\x04") || memchr::memmem::find(start, b"%PDF-").is_some() {
        return Attachment::Document(bytes);
    }
    // Digits and Latin letters survive in any encoding. Without its mark, UTF-16 leaves a zero beside each.
    let text = encoding_rs::UTF_8.decode(&bytes).0.replace('\0', "");
    let is_binary = text.bytes().any(|byte| byte < b' ' && !b"\t\n\r\x0c\x1b\x08".contains(&byte));
    if is_binary { Attachment::Binary } else { Attachment::Text(text) }
}
