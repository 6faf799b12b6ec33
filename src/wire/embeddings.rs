//! OpenAI's embeddings format.

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use serde::Deserialize;

use pointsman_base::error::ApiError;

use super::{
    Json, Leaving, Usage,
    json::{Object, shape::Shape},
    object,
    parsing::checked_fields,
    size::Characters,
};

pub const PATH: &str = "embeddings";
/// OpenAI's own limit.
const MAX_INPUTS: usize = 2048;
static SHAPE: Shape = Shape::flat(&["model", "input", "encoding_format", "dimensions", "user"]);

#[derive(Clone)]
pub struct Request(Object);

impl Request {
    pub fn parse(body: &Bytes) -> Result<Self, ApiError> {
        let fields = checked_fields(body, &SHAPE, "input")?;
        if !fields["input"].has_text() && !fields["input"].has_items() {
            return Err(ApiError::invalid("input", "`input` must be a text or a list, and not empty."));
        }
        Ok(Self(fields))
    }

    pub fn of(texts: &[String]) -> Self {
        let mut fields = Object::default();
        fields.set("input", Json::of(texts));
        Self(fields)
    }

    pub fn model(&self) -> String {
        self.0["model"].text().into()
    }

    pub fn end_user(&self) -> Option<String> {
        super::end_user::named_in(&self.0)
    }

    pub fn set_model(&mut self, model: &str) {
        self.0.set("model", model);
    }

    /// For a backend. `model` replaces the client's name for it.
    pub fn body(&self, model: Option<&str>) -> Bytes {
        let mut fields = self.0.clone();
        fields.set("model", model);
        fields.to_json().into_bytes()
    }

    pub fn leaving(&self) -> Leaving {
        // The gateway cannot know what a model's token ids stand for.
        let mut leaving = Leaving { has_unreadable: self.inputs().any(|input| !input.is_text()), ..Leaving::default() };
        leaving.add_fields(&self.0);
        leaving
    }

    pub fn estimated_tokens(&self) -> usize {
        let tokens = |input: Json| {
            let mut characters = Characters::default();
            match input.is_text() {
                true => characters.add_string(input.bytes()),
                false => return input.items().count().max(1),
            }
            characters.tokens()
        };
        self.inputs().map(tokens).sum()
    }

    fn inputs(&self) -> impl Iterator<Item = Json> {
        self.0["input"].items().chain(Some(self.0["input"].clone()).filter(Json::is_text))
    }

    /// For the built-in encoder, which cannot know what another model's token ids stand for.
    pub fn texts(&self) -> Result<Vec<String>, ApiError> {
        if self.inputs().nth(MAX_INPUTS).is_some() {
            return Err(ApiError::invalid("input", format!("`input` may hold at most {MAX_INPUTS} texts.")));
        }
        if self.inputs().any(|input| !input.is_text()) {
            let message = "The model `local` takes text, and `input` holds token ids. In LangChain, set \
                           `check_embedding_ctx_length=False`.";
            return Err(ApiError::invalid("input", message));
        }
        if self.inputs().any(|input| !input.has_text()) {
            return Err(ApiError::invalid("input", "`input` holds an empty text."));
        }
        if !matches!(&*self.0["encoding_format"].text(), "" | "float" | "base64") {
            return Err(ApiError::invalid("encoding_format", "`encoding_format` must be float or base64."));
        }
        Ok(self.inputs().map(|text| text.text().into()).collect())
    }

    pub fn reply(&self, vectors: &[impl AsRef<[f32]>]) -> Result<Json, ApiError> {
        let length = vectors.first().map_or(0, |vector| vector.as_ref().len() as u64);
        if self.0["dimensions"].exists() && self.0["dimensions"].count() != length {
            return Err(ApiError::invalid("dimensions", format!("The model `local` has {length} dimensions only.")));
        }
        let data = vectors.iter().map(AsRef::as_ref).enumerate().map(|(index, vector)| {
            let bytes = || vector.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<u8>>();
            let is_packed = self.0["encoding_format"].is("base64");
            let embedding = if is_packed { Json::of(&BASE64_STANDARD.encode(bytes())) } else { Json::of(vector) };
            object! {"object": "embedding", "index": index, "embedding": embedding}
        });
        let tokens = self.estimated_tokens();
        let usage = object! {"prompt_tokens": tokens, "total_tokens": tokens};
        Ok(object! {"object": "list", "data": Json::list(data), "model": self.0["model"], "usage": usage})
    }
}

/// `None` if the body is no list of embeddings.
pub fn usage_in(body: &Bytes) -> Option<Usage> {
    let [data, usage] = Json::parse(body)?.at(["data", "usage"]);
    let [prompt, total] = usage.at(["prompt_tokens", "total_tokens"]);
    data.is_list().then(|| Usage { prompt: prompt.or(total).count(), ..Usage::default() })
}

/// In the order of the inputs.
pub fn vectors_in(body: &[u8]) -> Option<Vec<Vec<f32>>> {
    #[derive(Deserialize)]
    struct Reply {
        data: Vec<Item>,
    }
    #[derive(Deserialize)]
    struct Item {
        index: Option<usize>,
        embedding: Vec<f32>,
    }
    let Reply { mut data } = serde_json::from_slice(body).ok()?;
    data.sort_by_key(|item| item.index);
    Some(data.into_iter().map(|item| item.embedding).collect())
}
