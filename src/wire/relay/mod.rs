//! Requests for audio, images, reranking, moderation and legacy completions. Only their model's name is changed.

mod form;
mod kind;
mod meter;
mod picture;

use bytes::Bytes;
use http::{HeaderValue, header};

use pointsman_base::error::ApiError;

use super::{
    Call, Json, Leaving, Protocol,
    attachment::is_picture,
    json::{Object, shape::Shape},
    outgoing::OTHER_MODELS,
    parsing::checked_fields,
};
use form::Form;
pub use kind::{Kind, Service};
pub use meter::{Measure, Meter, Reading, Units};
pub use picture::Picture;

/// The fields that the gateway reads.
const KEYS: &[&str] = &[
    "model",
    "stream",
    "stream_format",
    "input",
    "instructions",
    "prompt",
    "suffix",
    "query",
    "documents",
    "n",
    "best_of",
    "max_tokens",
    "user",
];
static SHAPE: Shape = Shape::flat(KEYS);
/// Far more than any provider takes in a form's field.
const MAX_FORM_TEXT_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub struct Request {
    pub kind: Kind,
    /// Empty if the client named none.
    pub model: String,
    body: Body,
}

#[derive(Clone)]
enum Body {
    Json(Object),
    Form(Form),
}

impl Request {
    pub fn parse(kind: Kind, content_type: &str, body: &Bytes) -> Result<Self, ApiError> {
        let takes_forms = kind.listens() || kind == Kind::Editing;
        let body = match Form::parse(content_type, body, KEYS).transpose()? {
            Some(form) if takes_forms => Body::Form(checked(form)?),
            _ if kind.listens() => {
                return Err(ApiError::invalid("file", "Send the recording as `file`, in a multipart/form-data body."));
            }
            _ => Body::Json(checked_fields(body, &SHAPE, kind.text_fields()[0])?),
        };
        let mut request = Self { kind, model: String::new(), body };
        request.model = request.field("model").text().into();
        Ok(request)
    }

    /// A form's is always a text.
    fn field(&self, name: &str) -> Json {
        match &self.body {
            Body::Json(fields) => fields[name].clone(),
            Body::Form(form) => Json::of(&Some(form.text(name)).filter(|text| !text.is_empty())),
        }
    }

    /// Servers also take a number that is written as text.
    fn count(&self, name: &str) -> Option<u64> {
        let field = self.field(name);
        field.read::<f64>().or_else(|| field.text().trim().parse().ok()).map(|count| count as u64)
    }

    pub fn end_user(&self) -> Option<String> {
        super::end_user::name_of(self.field("user"))
    }

    /// Whether it asks for server-sent events.
    pub fn streams(&self) -> bool {
        let stream = self.field("stream");
        stream.is_true() || stream.text().eq_ignore_ascii_case("true") || self.field("stream_format").is("sse")
    }

    /// The texts, token ids and objects in the fields with the user's words.
    fn inputs(&self) -> impl Iterator<Item = Json> {
        let fields = self.kind.text_fields().iter().map(|name| self.field(name));
        fields.flat_map(|field| field.items().chain(Some(field).filter(|field| field.exists() && !field.is_list())))
    }

    /// The user's own words.
    pub fn text(&self) -> String {
        let mut all = String::new();
        for text in self.inputs().map(|input| input.get("text").or(input)).filter(Json::has_text) {
            all.extend([if all.is_empty() { "" } else { "\n\n" }, &text.text()]);
        }
        all
    }

    /// The gateway cannot know what a model's token ids stand for.
    pub fn has_token_ids(&self) -> bool {
        let is_readable = |input: Json| input.is_text() || (input.is_object() && self.kind != Kind::Completion);
        !self.inputs().all(is_readable)
    }

    pub fn leaving(&self) -> Leaving {
        let mut leaving = Leaving { has_unreadable: self.has_token_ids(), ..Leaving::default() };
        match &self.body {
            Body::Json(fields) => leaving.add_fields(fields),
            Body::Form(form) => {
                for part in form.parts() {
                    let text = match &part.file {
                        Some(file) => format!("{} {}", file.name, file.media_type),
                        None => String::from_utf8_lossy(&part.content).into(),
                    };
                    let mut field = Object::default();
                    field.set(&part.name, text);
                    leaving.add_fields(&field);
                    leaving.has_unreadable |=
                        part.file.is_some() && (self.kind.listens() || !is_picture(&part.content));
                }
            }
        }
        leaving
    }

    /// The name that a backend is asked for: its own, if it has one.
    pub fn model_at<'a>(&'a self, own: Option<&'a str>) -> &'a str {
        own.unwrap_or(&self.model)
    }

    pub fn call(&self, own_model: Option<&str>) -> Call {
        let model = Some(self.model_at(own_model)).filter(|model| !model.is_empty());
        let mut headers = Vec::new();
        let body = match &self.body {
            Body::Json(fields) => {
                let mut fields = fields.clone();
                fields.remove_all(OTHER_MODELS);
                match model {
                    Some(model) => fields.set("model", model),
                    None => drop(fields.remove("model")),
                }
                fields.to_pieces()
            }
            Body::Form(form) => {
                let (content_type, pieces) = form.written(model);
                headers.extend(HeaderValue::try_from(content_type).map(|value| (header::CONTENT_TYPE, value)));
                pieces
            }
        };
        Call { protocol: Protocol::Chat, path: self.kind.path().into(), headers, body }
    }
}

fn checked(form: Form) -> Result<Form, ApiError> {
    let of_text = form.parts().iter().filter(|part| part.file.is_none() && KEYS.contains(&&*part.name));
    if of_text.map(|part| part.content.len()).sum::<usize>() > MAX_FORM_TEXT_BYTES {
        return Err(ApiError::invalid("prompt", "The form's text is larger than the limit of 1 MiB."));
    }
    Ok(form)
}
