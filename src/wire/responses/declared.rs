//! A client's tools. Other protocols know only functions, so each kind is turned into one, and its calls back.

use pointsman_base::error::ApiError;

use crate::{
    Json, Request, Role, Tool, ToolCall,
    dropped::{Dropped, cannot_carry},
    message::Source,
    object,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Function,
    /// It takes free text, which becomes the one argument `input`.
    Custom,
    /// The client's search for further tools.
    Search,
}

/// How the client knows one tool.
pub struct Declared {
    pub flat_name: String,
    pub name: String,
    pub namespace: Option<String>,
    pub kind: Kind,
}

pub const SEARCH: &str = "tool_search";

pub fn flat_name(namespace: &Json, name: &Json) -> String {
    match namespace.has_text() {
        true => format!("{}__{}", namespace.text().trim_end_matches('_'), name.text()),
        false => name.text().into(),
    }
}

pub fn read_tools(request: &Request, dropped: &mut Dropped) -> Result<Vec<Tool>, ApiError> {
    Ok(declared(request, dropped)?.into_iter().map(|(_, tool)| tool).collect())
}

/// Those of `tools`, and those that input items add.
pub fn declared(request: &Request, dropped: &mut Dropped) -> Result<Vec<(Declared, Tool)>, ApiError> {
    let in_items = request.messages.iter().filter_map(|message| match &message.source {
        Source::Entry(item) if matches!(message.role, Role::Other | Role::Tool) && !message.content.exists() => {
            Some(item.get("tools"))
        }
        _ => None,
    });
    let mut all = indexmap::IndexMap::new();
    for tool in [request.fields["tools"].clone()].into_iter().chain(in_items).flat_map(|list| list.items()) {
        let [kind, name, members] = tool.at(["type", "name", "tools"]);
        let (namespace, members) =
            if kind.is("namespace") { (name, members.items().collect()) } else { (Json::default(), vec![tool]) };
        for member in members {
            all.extend(one(&member, &namespace, dropped)?.map(|found| (found.0.flat_name.clone(), found)));
        }
    }
    Ok(all.into_values().collect())
}

fn one(tool: &Json, namespace: &Json, dropped: &mut Dropped) -> Result<Option<(Declared, Tool)>, ApiError> {
    let [kind, mut name, mut description, mut schema, strict, format, execution] =
        tool.at(["type", "name", "description", "parameters", "strict", "format", "execution"]);
    let kind = match &*kind.text() {
        "function" => Kind::Function,
        "custom" => {
            let grammar = format.get("definition");
            let heading = Json::of(if grammar.has_text() { "`input` must follow this grammar:" } else { "" });
            description = Json::joined([&description, &heading, &grammar], "\n\n");
            let input = object! {"type": "string", "description": "The tool's whole input, as plain text."};
            schema = object! {"type": "object", "properties": object! {"input": input}, "required": ["input"]};
            Kind::Custom
        }
        SEARCH if execution.is("client") => {
            name = Json::of(SEARCH);
            Kind::Search
        }
        other if other.starts_with("web_search") || other == "image_generation" || other == SEARCH => {
            dropped.add(other);
            return Ok(None);
        }
        other => return Err(cannot_carry(&format!("tools.{other}"))),
    };
    let flat_name = flat_name(namespace, &name);
    let tool = Tool { name: flat_name.clone(), description, schema, strict: strict.read(), ..Tool::default() };
    let namespace = namespace.has_text().then(|| namespace.text().into());
    Ok(Some((Declared { flat_name, name: name.text().into(), namespace, kind }, tool)))
}

/// The text for a custom tool. A model that ignored the schema has written it bare.
pub fn custom_input(call: &ToolCall) -> String {
    let arguments = Json::from_text(&call.arguments).unwrap_or_default();
    let only_text = || arguments.entries().map(|(_, value)| value).find(Json::is_text);
    let input = Some(arguments.get("input")).filter(Json::is_text).or_else(only_text);
    input.map_or_else(|| call.arguments.clone(), |input| input.text().into())
}
