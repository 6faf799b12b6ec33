//! Responses that later requests refer to. The gateway fills the references in itself, because its rules must read
//! the whole conversation, and another backend may answer next.

use std::collections::HashMap;

use pointsman_base::error::ApiError;

use crate::{ClientApi, Json, Request, Role, message::Source, object};

/// The ids by which a request refers to earlier replies.
#[derive(Default)]
pub struct References {
    pub response: Option<String>,
    pub items: Vec<String>,
}

/// A response, with the input that it answered.
#[derive(Clone)]
pub struct StoredExchange {
    pub input: Json,
    pub response: Json,
}

impl StoredExchange {
    /// From the JSON of each.
    pub fn of(input: &str, response: &str) -> Option<Self> {
        Some(Self { input: Json::from_text(input)?, response: Json::from_text(response)? })
    }

    /// The body of a request with this input, and perhaps with the answer to it.
    pub fn request(&self, with_answer: bool) -> Json {
        let answer = self.response.get("output").items().filter(|_| with_answer);
        object! {"input": Json::list(self.input.items().chain(answer))}
    }

    /// The id of the last item of the input that has one, which is how a client quotes an earlier response.
    pub fn last_named_input(&self) -> Option<String> {
        self.input.items().map(|item| item.get("id")).filter(Json::has_text).last().map(|id| id.text().into())
    }

    pub fn id(&self) -> String {
        self.response.get("id").text().into()
    }

    /// The output items that have an id.
    pub fn items(&self) -> impl Iterator<Item = (String, Json)> + use<> {
        let items = self.response.get("output").items();
        items.map(|item| (item.get("id").text().into_owned(), item)).filter(|(id, _)| !id.is_empty())
    }
}

pub fn deletion(id: &str) -> Json {
    object! {"id": id, "object": "response", "deleted": true}
}

fn referred_to(item: &Json) -> Option<String> {
    let [kind, role, id] = item.at(["type", "role", "id"]);
    (kind.is("item_reference") || (!kind.exists() && !role.exists())).then(|| id.text().into())
}

impl Request {
    pub fn references(&self) -> Option<References> {
        let previous = Some(&self.fields["previous_response_id"]).filter(|_| self.api == ClientApi::Responses)?;
        let items = self.messages.iter().filter_map(|message| match &message.source {
            Source::Entry(item) if message.role == Role::Other => referred_to(item),
            _ => None,
        });
        let references =
            References { response: previous.exists().then(|| previous.text().into()), items: items.collect() };
        Some(references).filter(|references| references.response.is_some() || !references.items.is_empty())
    }

    /// The same request with its whole history in it. `None` if that would take more than `most` bytes.
    pub fn expanded(
        &self,
        previous: Option<&StoredExchange>,
        items: &HashMap<String, Json>,
        most: usize,
    ) -> Option<Result<Self, ApiError>> {
        let earlier = previous.iter().flat_map(|it| it.input.items().chain(it.response.get("output").items()));
        let own = self.entries().map(|item| referred_to(item).and_then(|id| items.get(&id)).unwrap_or(item).clone());
        let input: Vec<Json> = earlier.chain(own).collect();
        if input.iter().map(|item| item.bytes().len()).sum::<usize>() > most {
            return None;
        }
        let mut fields = self.fields.clone();
        fields.remove("previous_response_id");
        fields.set("input", input);
        Some(Self::of_fields(self.api, fields))
    }

    /// The input to keep with the response, unless the client has said not to.
    pub fn input_to_store(&self) -> Option<Json> {
        let is_stored = self.api == ClientApi::Responses && self.fields["store"].read() != Some(false);
        is_stored.then(|| Json::list(self.entries()))
    }
}
