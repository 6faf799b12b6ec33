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

/// The body of a request whose input is the items of these lists.
pub fn request_with(lists: &[&Json]) -> Json {
    object! {"input": Json::list(lists.iter().flat_map(|list| list.items()))}
}

/// The id of the last item that has one, which is how a client quotes an earlier response.
pub fn last_id_among(items: &[Json]) -> Option<String> {
    items.iter().rev().map(|item| item.get("id")).find(Json::has_text).map(|id| id.text().into())
}

/// Those items of a response's `output` that have an id.
pub fn named_items(output: &Json) -> impl Iterator<Item = (String, Json)> + use<> {
    output.items().map(|item| (item.get("id").text().into_owned(), item)).filter(|(id, _)| !id.is_empty())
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
        earlier: Vec<Json>,
        items: &HashMap<String, Json>,
        most: usize,
    ) -> Option<Result<Self, ApiError>> {
        let own = self.entries().map(|item| referred_to(item).and_then(|id| items.get(&id)).unwrap_or(item).clone());
        let input: Vec<Json> = earlier.into_iter().chain(own).collect();
        if input.iter().map(|item| item.bytes().len()).sum::<usize>() > most {
            return None;
        }
        let mut fields = self.fields.clone();
        fields.remove("previous_response_id");
        fields.set("input", input);
        Some(Self::of_fields(self.api, fields))
    }

    /// The items to keep with the response, unless the client has said not to.
    pub fn input_to_store(&self) -> Option<Vec<Json>> {
        let is_stored = self.api == ClientApi::Responses && self.fields["store"].read() != Some(false);
        is_stored.then(|| self.entries().cloned().collect())
    }
}
