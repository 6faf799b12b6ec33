//! A body as it is recorded: still a request of its protocol, but with no private data, files or signatures.

use base64::{Engine, prelude::BASE64_STANDARD};

use pointsman_sensitive::{Masker, with_stand_ins};

use super::{
    Json,
    attachment::{Attachment, attachment},
    json::unescaped,
    tokens::{Kind, tokens},
};

/// Long enough to pass for an attachment, and not for a text.
const STUB_BYTES: usize = 260;
/// Of base64. They hold a picture's signature.
const MAGIC_BYTES: usize = 16;

pub struct Masking<'a> {
    pub masker: Masker<'a>,
    /// A text in which rules find what they found in the document. `None` for one that could not be read.
    pub document_as_text: &'a (dyn Fn(&[u8]) -> Option<String> + Sync),
    /// The ids of a sealed response's items are the keys to them.
    pub hides_ids: bool,
}

/// Every key, string and number is read, whatever it is for.
pub fn masked(json: &Json, masking: &mut Masking) -> String {
    let json = &json.bytes()[..];
    let mut out = Vec::with_capacity(json.len());
    let mut copied = 0;
    for token in tokens(json) {
        let written = &json[token.span.clone()];
        let changed = match token.kind {
            Kind::Number => masking.masker.masked_after(&token.label(json), &String::from_utf8_lossy(written)),
            Kind::Opaque => Some(String::new()),
            Kind::Text if masking.hides_ids && token.key == b"id" && token.data.is_none() => Some(String::new()),
            Kind::Encoded { .. } => masked_attachment(&unescaped(written), masking),
            Kind::Key | Kind::Text => masked_text(&token.label(json), &unescaped(written), &mut masking.masker),
        };
        if let Some(text) = changed {
            out.extend_from_slice(&json[copied..token.span.start]);
            out.extend_from_slice(Json::of(&text).bytes());
            copied = token.span.end;
        }
    }
    out.extend_from_slice(&json[copied..]);
    String::from_utf8_lossy(&out).into()
}

fn masked_text(label: &str, text: &str, masker: &mut Masker) -> Option<String> {
    let masked = masker.masked_after(label, text);
    // Arguments and results are often JSON themselves, whose escapes would hide a value.
    let escaped = Some(masked.as_deref().unwrap_or(text)).filter(|text| text.contains('\\'));
    escaped.and_then(|text| masker.masked_after(label, &unescaped(format!("\"{text}\"").as_bytes()))).or(masked)
}

fn masked_attachment(string: &str, masking: &mut Masking) -> Option<String> {
    let (head, held) = attachment(string);
    let is_base64 = head.is_empty() || head.to_ascii_lowercase().ends_with("base64,");
    let unreadable = || BASE64_STANDARD.encode([1; STUB_BYTES]);
    let base64 = match held {
        Attachment::NotEncoded => return masked_text("", string, &mut masking.masker),
        Attachment::Picture => {
            // A signature has few digits, and a number in a picture's place must not be kept.
            let magic = string[head.len()..].get(..MAGIC_BYTES).unwrap_or_default();
            let is_signature = magic.bytes().filter(u8::is_ascii_digit).count() < MAGIC_BYTES / 3;
            format!("{:/<STUB_BYTES$}", if is_signature { magic } else { "" })
        }
        Attachment::Binary => unreadable(),
        Attachment::Document(bytes) => {
            (masking.document_as_text)(&bytes).map_or_else(unreadable, |text| BASE64_STANDARD.encode(text))
        }
        Attachment::Text(text) => match masked_text("", &text, &mut masking.masker) {
            // No mark could be found again inside base64.
            Some(masked) => BASE64_STANDARD.encode(&*with_stand_ins(&masked)),
            None => return masked_text("", string, &mut masking.masker),
        },
    };
    Some(if is_base64 { masking.masker.masked(head) } else { "data:;base64,".into() } + &base64)
}
