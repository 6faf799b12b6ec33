//! LiteLLM's config as a tree whose keys are taken out as they carry over. What is left in it did not.

use std::{path::Path, rc::Rc};

use indexmap::IndexMap;
use serde_json::Value;

use pointsman_base::error::Fault;
use pointsman_config::{
    Sources,
    yaml::{self, Document, Node, Step},
};

/// Where something was written.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Spot {
    pub file: Rc<str>,
    pub line: usize,
    pub key: String,
}

#[derive(Clone, Default)]
pub struct Item {
    pub spot: Spot,
    content: Content,
}

#[derive(Clone)]
enum Content {
    /// What YAML makes of it, and what was typed.
    Scalar(Value, String),
    List(Vec<Item>),
    Map(IndexMap<String, Item>),
}

impl Default for Content {
    fn default() -> Self {
        Self::Map(IndexMap::new())
    }
}

/// `replaced` gets the keys that a later one of the same name overrides, as it does in LiteLLM.
pub fn read(path: &Path, replaced: &mut Vec<Spot>) -> Result<Item, Fault> {
    let file: Rc<str> = path.display().to_string().into();
    let text = Sources::default().read(path)?;
    let document = yaml::parse(&text).map_err(|error| Fault(format!("{file}:{}: {}", error.line, error.message)))?;
    let mut reader = Reader { file, document: &document, place: Vec::new(), replaced };
    Ok(reader.item(&document.root, ""))
}

struct Reader<'a> {
    file: Rc<str>,
    document: &'a Document,
    place: Vec<Step>,
    replaced: &'a mut Vec<Spot>,
}

impl Reader<'_> {
    fn item(&mut self, node: &Node, key: &str) -> Item {
        let spot = Spot { file: self.file.clone(), line: self.document.line_of(&self.place), key: key.into() };
        let content = match node {
            Node::Scalar { value, text } => Content::Scalar(value.clone(), text.clone()),
            Node::List(items) => Content::List(
                items.iter().enumerate().map(|(at, item)| self.child(Step::Item(at), item, key)).collect(),
            ),
            Node::Map(entries) => Content::Map(self.entries(entries)),
        };
        Item { spot, content }
    }

    fn child(&mut self, step: Step, node: &Node, key: &str) -> Item {
        self.place.push(step);
        let item = self.item(node, key);
        self.place.pop();
        item
    }

    fn entries(&mut self, written: &[(String, Node)]) -> IndexMap<String, Item> {
        let mut entries = IndexMap::<String, Item>::new();
        let mut repeats = IndexMap::<&str, usize>::new();
        for (key, node) in written {
            let count = repeats.entry(key).or_default();
            let item = self.child(Step::Key(key.clone(), *count), node, key);
            *count += 1;
            self.replaced.extend(entries.insert(key.clone(), item).map(|earlier| earlier.spot));
        }
        let bases = entries.shift_remove("<<").into_iter().flat_map(Item::into_list);
        for (key, item) in bases.flat_map(Item::into_entries) {
            entries.entry(key).or_insert(item);
        }
        entries
    }
}

impl Item {
    /// `None` also for a key with nothing after it.
    pub fn take(&mut self, key: &str) -> Option<Self> {
        let Content::Map(entries) = &mut self.content else { return None };
        entries.shift_remove(key).filter(|item| !matches!(item.content, Content::Scalar(Value::Null, _)))
    }

    /// Leaves the key where it is unless `read` can make something of it.
    pub fn take_as<T>(&mut self, key: &str, read: impl FnOnce(&Self) -> Option<T>) -> Option<T> {
        let value = read(self.get(key)?)?;
        self.take(key);
        Some(value)
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        if let Content::Map(entries) = &self.content { entries.get(key) } else { None }
    }

    /// Adds the keys of `other` that this lacks.
    pub fn fill_from(&mut self, other: Self) {
        if let Content::Map(entries) = &mut self.content {
            for (key, item) in other.into_entries() {
                entries.entry(key).or_insert(item);
            }
        }
    }

    pub fn text(&self) -> Option<String> {
        match &self.content {
            Content::Scalar(value, text) if !value.is_null() => Some(text.trim().into()),
            _ => None,
        }
    }

    /// One that is not negative. People also put numbers in quotes.
    pub fn number(&self) -> Option<f64> {
        self.text()?.parse().ok().filter(|number| (0.0..1e12).contains(number))
    }

    pub fn json(&self) -> Value {
        match &self.content {
            Content::Scalar(value, _) => value.clone(),
            Content::List(items) => items.iter().map(Self::json).collect(),
            Content::Map(entries) => entries.iter().map(|(key, item)| (key.clone(), item.json())).collect(),
        }
    }

    pub fn is_map(&self) -> bool {
        matches!(self.content, Content::Map(_))
    }

    /// Anything but a list is a list of one.
    pub fn into_list(self) -> Vec<Self> {
        if let Content::List(items) = self.content { items } else { vec![self] }
    }

    pub fn into_entries(self) -> IndexMap<String, Self> {
        if let Content::Map(entries) = self.content { entries } else { IndexMap::new() }
    }
}
