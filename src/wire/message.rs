//! One message of a conversation, as routing sees it.

use std::{borrow::Cow, sync::Arc};

use super::{Json, Part, Role, Turn, neutral::Media};

const MAX_PARTS: usize = 10_000;

#[derive(Debug, Clone)]
pub struct Message {
    pub role: Role,
    /// A string, or a list of parts. The protocols agree on these as far as routing reads them.
    pub(super) content: Json,
    pub(super) source: Source,
}

#[derive(Debug, Clone)]
pub(super) enum Source {
    /// An entry of the client's list.
    Entry(Json),
    /// A further piece of the entry before it, such as the text after a tool's result.
    Piece,
    /// The top-level field of instructions.
    Field,
    /// The gateway's own.
    Made(Arc<Turn>),
}

impl Message {
    /// Content that the gateway cannot read would slip past every rule and guard. The error completes the sentence
    /// "This message …".
    pub(super) fn checked(role: Role, content: Json, source: Source) -> Result<Self, &'static str> {
        let mut is_readable = !content.exists() || content.is_text() || content.is_list();
        let must_be_readable = role == Role::User || role.instructs();
        // A part takes two bytes at least.
        let needs_reading = must_be_readable || content.bytes().len() > 2 * MAX_PARTS;
        for (count, part) in needs_reading.then(|| content.items()).into_iter().flatten().enumerate() {
            if count == MAX_PARTS {
                return Err("has more than 10000 parts");
            }
            is_readable &= part.is_object() && part.at(["type", "text"]).iter().all(|it| it.is_text() || !it.exists());
        }
        if !is_readable && must_be_readable {
            return Err("has a `content` that is neither a string nor a list of parts");
        }
        Ok(Self { role, content, source })
    }

    pub fn system(text: &str) -> Self {
        Turn::saying(Role::System, text).into()
    }

    pub fn user(text: &str) -> Self {
        Turn::saying(Role::User, text).into()
    }

    pub fn assistant(text: &str) -> Self {
        Turn::saying(Role::Assistant, text).into()
    }

    /// The message's text. Several text parts are joined as paragraphs.
    pub fn text(&self) -> Cow<'_, str> {
        match self.content.is_list() {
            true => self.text_json().text().into_owned().into(),
            false => self.content.text(),
        }
    }

    pub(super) fn text_json(&self) -> Json {
        match self.content.is_list() {
            true => Json::joined(&self.content.items().map(|part| part.get("text")).collect::<Vec<_>>(), "\n\n"),
            false => self.content.clone(),
        }
    }

    pub fn has_images(&self) -> bool {
        if let Source::Made(turn) = &self.source {
            return turn.parts.iter().any(|part| matches!(part, Part::Image(_)));
        }
        let is_image = |kind: Json| matches!(&*kind.text(), "image_url" | "input_image" | "image");
        self.content.items().any(|part| is_image(part.get("type")))
    }

    pub(super) fn has_files(&self) -> bool {
        if let Source::Made(turn) = &self.source {
            return turn.parts.iter().any(|part| matches!(part, Part::File(_)));
        }
        self.content.items().any(|part| {
            let [kind, image, source] = part.at(["type", "image_url", "source"]);
            match &*kind.text() {
                "file" | "input_file" => true,
                "document" => !source.get("type").is("text"),
                _ => Media::is_pdf(&image.get("url").or(image)),
            }
        })
    }
}

impl From<Turn> for Message {
    fn from(turn: Turn) -> Self {
        let result = turn.results().next().map(|result| result.text());
        Self { role: turn.role, content: result.unwrap_or_else(|| turn.text()), source: Source::Made(Arc::new(turn)) }
    }
}

/// At most about `limit` bytes: the start and the end, which is where a request stands in a long text.
pub fn abridged(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    format!(
        "{} … {}",
        &text[..text.floor_char_boundary(limit / 2)],
        &text[text.ceil_char_boundary(text.len() - limit / 2)..]
    )
    .into()
}
