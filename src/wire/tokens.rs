//! Every key, string and number of a request's JSON, whatever it is for. Guards and recordings both go by this walk, so
//! that what the one finds the other masks.

use std::ops::Range;

use super::{
    contents::is_data,
    json::{blocks::end_of_string, scan::next_part},
};

/// Objects whose `data` is a file.
const FILE_HOLDERS: [&[u8]; 5] = [b"source", b"input_audio", b"audio", b"inline_data", b"inlineData"];
/// Only the end of a longer key can be a label.
const LABEL_BYTES: usize = 48;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Key,
    Number,
    Text,
    /// A signature, or encrypted reasoning.
    Opaque,
    /// It may be base64, or a `data:` URL. `is_file` says that a model would read what it holds.
    Encoded {
        is_file: bool,
    },
}

pub struct Token<'a> {
    pub span: Range<usize>,
    pub kind: Kind,
    /// The key that it stands under.
    pub key: &'a [u8],
    /// The tool call's arguments that it is a part of.
    pub data: Option<Range<usize>>,
}

impl Token<'_> {
    /// What stands in front of a value, and may say what it is.
    pub fn label(&self, json: &[u8]) -> String {
        let last =
            |bytes: &[u8]| String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(LABEL_BYTES)..]).into_owned();
        match self.kind {
            Kind::Key => String::new(),
            _ if self.data.is_some() => last(&json[..self.span.start]) + "\"",
            _ => format!("\"{}\": \"", last(self.key)),
        }
    }
}

/// `json` is valid.
pub fn tokens(json: &[u8]) -> impl Iterator<Item = Token<'_>> {
    let mut position = 0;
    let mut key = &b""[..];
    // The key of each object that is open.
    let mut parents = Vec::new();
    let mut data = 0..0;
    std::iter::from_fn(move || {
        loop {
            match json.get(position)? {
                b'"' | b'-' | b'0'..=b'9' => break,
                b'{' => parents.push(key),
                b'}' => key = parents.pop().unwrap_or_default(),
                _ => {}
            }
            position += 1;
        }
        let start = position;
        let is_in_number = |byte: &&u8| byte.is_ascii_digit() || b"+-.eE".contains(byte);
        position = match json[start] {
            b'"' => end_of_string(json, start + 1),
            _ => start + json[start..].iter().take_while(is_in_number).count(),
        };
        let written = &json[start..position];
        let own_data = Some(data.clone()).filter(|data| data.contains(&start));
        let value = json[position..].trim_ascii_start().strip_prefix(b":");
        let kind = match value {
            Some(_) => Kind::Key,
            None if written[0] != b'"' => Kind::Number,
            None if own_data.is_some() => Kind::Text,
            None => kind_of(written, key, parents.last().copied().unwrap_or_default()),
        };
        let token = Token { span: start..position, kind, key, data: own_data };
        if let Some(value) = value {
            key = &written[1..written.len() - 1];
            if token.data.is_none() && is_data(key, value) {
                let start = json.len() - value.len();
                data = start..start;
                next_part(json, &mut data.end);
                data.end = data.end.min(json.len());
            }
        }
        Some(token)
    })
}

fn kind_of(string: &[u8], key: &[u8], parent: &[u8]) -> Kind {
    let is_url = string.get(1..6).is_some_and(|scheme| scheme.eq_ignore_ascii_case(b"data:"));
    let is_one_word = || memchr::memchr(b' ', string).is_none();
    match key {
        b"signature" | b"encrypted_content" | b"thought_signature" => Kind::Opaque,
        b"file_data" => Kind::Encoded { is_file: true },
        b"url" | b"image_url" | b"file_url" if is_url || is_one_word() => Kind::Encoded { is_file: is_url },
        b"data" if is_one_word() => Kind::Encoded { is_file: FILE_HOLDERS.contains(&parent) },
        _ if is_url && is_one_word() => Kind::Encoded { is_file: false },
        _ => Kind::Text,
    }
}
