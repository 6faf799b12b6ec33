//! A `multipart/form-data` body.
//!
//! The libraries for this copy each part, which would double the memory of an upload. Here a part is a slice of the
//! client's bytes. The form is written again with plain headers, so a backend cannot find other parts in it.

use std::borrow::Cow;

use bytes::Bytes;
use http::StatusCode;
use memchr::memmem;

use pointsman_base::error::ApiError;

use crate::{json::shape::reads_as, parsing::ambiguous};

const MAX_PARTS: usize = 512;
const MAX_HEADERS: usize = 16;
const MAX_HEAD_BYTES: usize = 8 << 10;

#[derive(Clone)]
pub struct Form(Vec<Part>);

#[derive(Clone)]
pub struct Part {
    pub name: String,
    pub file: Option<File>,
    pub content: Bytes,
}

#[derive(Clone)]
pub struct File {
    pub name: String,
    pub media_type: String,
}

impl Form {
    /// `None` unless the content type is a form's. Each of `single` may be in it once at most.
    pub fn parse(content_type: &str, body: &Bytes, single: &[&'static str]) -> Option<Result<Self, ApiError>> {
        let (kind, parameters) = content_type.split_once(';').unwrap_or((content_type, ""));
        let is_form = kind.trim().eq_ignore_ascii_case("multipart/form-data");
        is_form.then(|| {
            let form = Self(parts(parameters, body).map_err(invalid)?);
            single.iter().try_for_each(|name| form.check_single(name))?;
            Ok(form)
        })
    }

    fn check_single(&self, name: &'static str) -> Result<(), ApiError> {
        let alike: Vec<&Part> = self.0.iter().filter(|part| reads_as(&part.name, name)).collect();
        match alike[..] {
            [] => Ok(()),
            [only] if only.name == name && only.file.is_none() => Ok(()),
            _ => Err(ambiguous(name, name)),
        }
    }

    pub fn parts(&self) -> &[Part] {
        &self.0
    }

    /// Empty if there is no such field.
    pub fn text(&self, name: &str) -> Cow<'_, str> {
        let part = self.0.iter().find(|part| part.name == name);
        part.map(|part| String::from_utf8_lossy(&part.content)).unwrap_or_default()
    }

    /// The content type, and the body in pieces. `model` takes the place of the client's.
    pub fn written(&self, model: Option<&str>) -> (String, Vec<Bytes>) {
        // A client that could guess it could put parts of its own into a file.
        let boundary = crate::responses::fresh_id("form");
        let model = model.map(|model| Part { name: "model".into(), file: None, content: model.to_string().into() });
        let mut pieces = Vec::new();
        for part in model.iter().chain(self.0.iter().filter(|part| part.name != "model")) {
            let of_file = |file: &File| format!("; filename=\"{}\"\r\nContent-Type: {}", file.name, file.media_type);
            let of_file = part.file.as_ref().map(of_file).unwrap_or_default();
            let head =
                format!("--{boundary}\r\nContent-Disposition: form-data; name=\"{}\"{of_file}\r\n\r\n", part.name);
            pieces.extend([head.into(), part.content.clone(), Bytes::from_static(b"\r\n")]);
        }
        pieces.retain(|piece: &Bytes| !piece.is_empty());
        pieces.push(format!("--{boundary}--\r\n").into());
        (format!("multipart/form-data; boundary={boundary}"), pieces)
    }
}

fn invalid(cause: &str) -> ApiError {
    ApiError::new(StatusCode::BAD_REQUEST, "invalid_form", format!("The body is not a valid form: {cause}."))
}

fn parts(parameters: &str, body: &Bytes) -> Result<Vec<Part>, &'static str> {
    let boundary =
        parameter(parameters, "boundary").filter(|it| !it.is_empty()).ok_or("its content type has no boundary")?;
    let delimiter = format!("\r\n--{boundary}");
    let finder = memmem::Finder::new(&delimiter);
    let after_preamble = || Some(&body[finder.find(body)? + delimiter.len()..]);
    let rest = body.strip_prefix(&delimiter.as_bytes()[2..]).or_else(after_preamble);
    let mut rest = rest.ok_or("its boundary is not in it")?;
    let mut parts = Vec::new();
    while !rest.starts_with(b"--") {
        if parts.len() == MAX_PARTS {
            return Err("it has more than 512 parts");
        }
        let end = finder.find(rest).ok_or("it ends before its last boundary")?;
        let written = rest[..end].strip_prefix(b"\r\n").ok_or("a boundary is not on a line of its own")?;
        parts.push(part(body.slice_ref(written))?);
        rest = &rest[end + delimiter.len()..];
    }
    Ok(parts)
}

fn part(written: Bytes) -> Result<Part, &'static str> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let head = httparse::parse_headers(&written[..written.len().min(MAX_HEAD_BYTES)], &mut headers);
    let Ok(httparse::Status::Complete((length, headers))) = head else { return Err("a part's headers cannot be read") };
    let header = |name: &str| {
        let found = headers.iter().find(|header| header.name.eq_ignore_ascii_case(name));
        found.map(|header| String::from_utf8_lossy(header.value)).unwrap_or_default()
    };
    if !matches!(&*header("content-transfer-encoding").to_lowercase(), "" | "binary" | "8bit" | "7bit") {
        return Err("a part has a transfer encoding");
    }
    let disposition = header("content-disposition");
    let name = parameter(&disposition, "name").filter(|name| !name.is_empty()).ok_or("a part has no name")?;
    if name.contains(is_special) {
        return Err("a part's name has a quote, a backslash or a semicolon");
    }
    let file = parameter(&disposition, "filename").map(|name| {
        let media_type = header("content-type").split(';').next().unwrap_or_default().trim().to_lowercase();
        let is_plain = media_type.contains('/') && !media_type.starts_with("multipart/");
        File {
            name: name.replace(is_special, "_"),
            media_type: if is_plain { media_type } else { "application/octet-stream".into() },
        }
    });
    Ok(Part { name, file, content: written.slice(length..) })
}

/// Parsers differ in what they make of these within quotes.
fn is_special(letter: char) -> bool {
    letter.is_control() || "\"\\;".contains(letter)
}

/// The value of one of a header's parameters, without its quotes.
fn parameter(header: &str, wanted: &str) -> Option<String> {
    let mut is_quoted = false;
    let mut is_escaped = false;
    let ends_parameter = |letter: char| {
        is_quoted ^= letter == '"' && !is_escaped;
        is_escaped = letter == '\\' && !is_escaped;
        letter == ';' && !is_quoted
    };
    let mut pairs = header.split(ends_parameter).filter_map(|pair| pair.split_once('='));
    let value = pairs.find(|(name, _)| name.trim().eq_ignore_ascii_case(wanted))?.1.trim();
    Some(value.strip_prefix('"').and_then(|inner| inner.strip_suffix('"')).unwrap_or(value).into())
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn read(body: &str) -> Result<Form, ApiError> {
        Form::parse("Multipart/Form-Data; Boundary=\"b;1\"", &body.replace('\n', "\r\n").into(), &["model"]).unwrap()
    }

    #[test]
    fn a_form_is_read_as_clients_write_it() {
        let form = read(
            "preamble\n--b;1\ncontent-disposition: form-data; filename=\"a; name=\\\"model\\\".wav\"; name=file\n\n--b\n\
             --b;1\nContent-Disposition: form-data; name=\"prompt\"\n\n\n\
             --b;1\nContent-Type: text/plain; charset=utf-8\nContent-Disposition: form-data; name=model\n\nears\n--b;1--",
        );
        let form = form.unwrap();
        assert_eq!([form.text("file"), form.text("prompt"), form.text("model")], ["--b", "", "ears"]);
        assert_eq!(form.parts()[0].file.as_ref().unwrap().name, "a_ name=__model__.wav");
    }

    #[test]
    fn what_a_backend_could_read_otherwise_is_refused() {
        let field = |name: &str| format!("--b;1\nContent-Disposition: form-data; name={name}\n\nx\n");
        for (body, cause) in [
            (field("model") + &field("model") + "--b;1--", "at most one"),
            (field("MODEL") + "--b;1--", "at most one"),
            (field("model; filename=a") + "--b;1--", "at most one"),
            (field("a\nContent-Transfer-Encoding: base64") + "--b;1--", "transfer encoding"),
            (field("model"), "ends before"),
            (field("a").repeat(513) + "--b;1--", "more than 512"),
            ("{}".into(), "not in it"),
        ] {
            assert!(read(&body).err().unwrap().message.contains(cause), "{cause}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_content_survives_being_written(content in "(\r\n|--|b|\"|é|\\x00){0,20}") {
            let file = Some(File { name: "é.wav".into(), media_type: "audio/wav".into() });
            let form = Form(vec![Part { name: "file".into(), file, content: content.clone().into() }]);
            let (content_type, pieces) = form.written(Some("other"));
            let again = Form::parse(&content_type, &pieces.concat().into(), &["model"]).unwrap().unwrap();
            prop_assert_eq!((again.text("file"), again.text("model")), (content.into(), "other".into()));
        }
    }
}
