//! A body as it is recorded: still a request of its protocol, but with no private data, pictures or signatures.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::{
    Json,
    contents::{Attachment, Content, attachment, is_data},
    json::{blocks::end_of_string, scan::next_part, unescaped},
};
use crate::sensitive::{Masker, with_stand_ins};

/// In a tool's arguments, any of the bytes shortly before a value can be its label.
const LABEL_BYTES: usize = 48;
/// Long enough to pass for an attachment, and not for a text.
const STUB_BYTES: usize = 260;
const MAGIC_BYTES: usize = 8;

/// Every key, string and number is read, whatever it is for.
pub fn masked(json: &Json, masker: &mut Masker) -> String {
    let json = &json.bytes()[..];
    let (mut out, mut position, mut key, mut data_end) = (Vec::with_capacity(json.len()), 0, &b""[..], 0);
    while let Some(offset) = json[position..].iter().position(|byte| matches!(byte, b'"' | b'-' | b'0'..=b'9')) {
        let start = position + offset;
        out.extend_from_slice(&json[position..start]);
        let is_in_number = |byte: &&u8| byte.is_ascii_digit() || b"+-.eE".contains(byte);
        position = match json[start] {
            b'"' => end_of_string(json, start + 1),
            _ => start + json[start..].iter().take_while(is_in_number).count(),
        };
        let (token, is_in_data) = (&json[start..position], start < data_end);
        let label = match is_in_data {
            true => String::from_utf8_lossy(&json[start.saturating_sub(LABEL_BYTES)..start]) + "\"",
            false => {
                format!("\"{}\": \"", String::from_utf8_lossy(&key[key.len().saturating_sub(LABEL_BYTES)..])).into()
            }
        };
        let value = json[position..].trim_ascii_start().strip_prefix(b":");
        let changed = match Content::under(if is_in_data || value.is_some() { b"" } else { key }, token) {
            _ if token[0] != b'"' => masker.masked_after(&label, &String::from_utf8_lossy(token)),
            Content::Opaque(_) => Some(String::new()),
            Content::Encoded(string) => masked_attachment(&unescaped(string), masker),
            _ => masked_text(if value.is_some() { "" } else { &label }, &unescaped(token), masker),
        };
        out.extend_from_slice(changed.map(|text| Json::of(&text)).as_ref().map_or(token, |text| text.bytes()));
        if let Some(value) = value {
            key = &token[1..token.len() - 1];
            if !is_in_data && is_data(key, value) {
                data_end = json.len() - value.len();
                next_part(json, &mut data_end);
            }
        }
    }
    out.extend_from_slice(&json[position..]);
    String::from_utf8_lossy(&out).into()
}

fn masked_text(label: &str, text: &str, masker: &mut Masker) -> Option<String> {
    let masked = masker.masked_after(label, text);
    // Arguments and results are often JSON themselves, whose escapes would hide a value.
    let escaped = Some(masked.as_deref().unwrap_or(text)).filter(|text| text.contains('\\'));
    escaped.and_then(|text| masker.masked_after(label, &unescaped(format!("\"{text}\"").as_bytes()))).or(masked)
}

fn masked_attachment(url: &str, masker: &mut Masker) -> Option<String> {
    let (head, held) = attachment(url);
    let base64 = match held {
        Attachment::Unreadable => return masked_text("", url, masker),
        Attachment::Binary => format!("{:/<STUB_BYTES$}", url[head.len()..].get(..MAGIC_BYTES).unwrap_or_default()),
        // No mark could be found again inside base64.
        Attachment::Text(text) => BASE64_STANDARD.encode(&*with_stand_ins(&masked_text("", &text, masker)?)),
    };
    Some(masker.masked(head) + &base64)
}
