//! JSON that stays the bytes that it arrived as. A long text is then never decoded and encoded again on its way
//! through, and a number keeps its digits.

mod emit;
mod object;
pub mod scan;
pub mod shape;
mod string;

use std::{borrow::Cow, fmt};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

pub(crate) use emit::object;
pub use emit::{Emit, ObjectWriter};
pub use object::Object;
pub use string::unescaped;

/// One valid JSON value, or none. A field that is `null` reads as none, as it does in the providers' APIs.
#[derive(Clone, Default, PartialEq)]
pub struct Json(Bytes);

impl Json {
    pub fn parse(bytes: &Bytes) -> Option<Self> {
        let value: &RawValue = serde_json::from_slice(bytes).ok()?;
        Some(Self(bytes.slice_ref(value.get().as_bytes())))
    }

    /// For the gateway's own values, all of which JSON can represent.
    pub fn of(value: &(impl Serialize + ?Sized)) -> Self {
        serde_json::to_vec(value).map_or_else(|_| Self::null(), |json| Self(json.into()))
    }

    /// JSON that is given as text, such as a tool call's arguments.
    pub fn from_text(text: &str) -> Option<Self> {
        Self::parse(&Bytes::copy_from_slice(text.as_bytes()))
    }

    /// A `null` that is written out.
    pub fn null() -> Self {
        Self(Bytes::from_static(b"null"))
    }

    pub fn list<T: Emit>(items: impl IntoIterator<Item = T>) -> Self {
        let mut json = Vec::new();
        emit::list(items, &mut json);
        Self(json.into())
    }

    /// Texts as one, with `gap` between them. Empty ones are left out.
    pub fn joined<'a>(texts: impl IntoIterator<Item = &'a Self>, gap: &str) -> Self {
        let texts: Vec<&Self> = texts.into_iter().filter(|text| text.has_text()).collect();
        if let [only] = texts[..] {
            return only.clone();
        }
        let insides: Vec<&[u8]> = texts.iter().map(|text| text.inside()).collect();
        Self([&b"\""[..], &insides.join(Self::of(gap).inside()), b"\""].concat().into())
    }

    fn inside(&self) -> &[u8] {
        &self.0[1..self.0.len() - 1]
    }

    fn part(&self, part: &[u8]) -> Self {
        if part == b"null" { Self::default() } else { Self(self.0.slice_ref(part)) }
    }

    pub fn bytes(&self) -> &Bytes {
        &self.0
    }

    pub fn into_bytes(self) -> Bytes {
        self.0
    }

    /// A copy that does not keep the whole document in memory.
    pub fn detached(&self) -> Self {
        Self(Bytes::copy_from_slice(&self.0))
    }

    pub fn exists(&self) -> bool {
        !self.0.is_empty() && self.0 != "null"
    }

    pub fn or(self, other: Self) -> Self {
        if self.exists() { self } else { other }
    }

    pub fn or_null(self) -> Self {
        self.or(Self::null())
    }

    pub fn is_text(&self) -> bool {
        self.0.starts_with(b"\"")
    }

    pub fn has_text(&self) -> bool {
        self.is_text() && self.0.len() > 2
    }

    pub fn is_list(&self) -> bool {
        self.0.starts_with(b"[")
    }

    pub fn has_items(&self) -> bool {
        self.is_list() && !self.inside().trim_ascii().is_empty()
    }

    pub fn is_object(&self) -> bool {
        self.0.starts_with(b"{")
    }

    /// Empty for anything but a string.
    pub fn text(&self) -> Cow<'_, str> {
        if self.is_text() { unescaped(&self.0) } else { Cow::Borrowed("") }
    }

    pub fn is(&self, text: &str) -> bool {
        self.is_text() && self.text() == text
    }

    pub fn is_true(&self) -> bool {
        self.0 == "true"
    }

    /// Whether these bytes occur anywhere in it, which is much quicker to ask than where.
    pub fn mentions(&self, word: &str) -> bool {
        memchr::memmem::find(&self.0, word.as_bytes()).is_some()
    }

    pub fn read<'a, T: Deserialize<'a>>(&'a self) -> Option<T> {
        self.exists().then(|| serde_json::from_slice(&self.0).ok())?
    }

    pub fn value(&self) -> Value {
        self.read().unwrap_or_default()
    }

    /// A count, or 0.
    pub fn count(&self) -> u64 {
        self.read::<f64>().map_or(0, |count| count as u64)
    }

    /// The items of a list. Anything else has none.
    pub fn items(&self) -> impl Iterator<Item = Self> + use<> {
        let (list, mut position) = (if self.is_list() { self.clone() } else { Self::default() }, 1);
        std::iter::from_fn(move || scan::next_part(&list.0, &mut position).map(|item| list.part(item)))
    }

    /// The values of these keys, found in one pass. Anything but an object has none.
    pub fn at<const N: usize>(&self, keys: [&str; N]) -> [Self; N] {
        let mut values: [Self; N] = std::array::from_fn(|_| Self::default());
        for (key, value) in scan::entries(&self.0) {
            if let Some(index) = keys.iter().position(|wanted| *wanted == key) {
                values[index] = self.part(value);
            }
        }
        values
    }

    pub fn get(&self, key: &str) -> Self {
        let [value] = self.at([key]);
        value
    }

    pub fn entries(&self) -> impl Iterator<Item = (Cow<'_, str>, Self)> {
        scan::entries(&self.0).map(|(key, value)| (key, Self(self.0.slice_ref(value))))
    }

    /// The same object with one field set, or removed if `value` is none. Anything else counts as an empty object.
    pub fn with(&self, key: &str, value: impl Emit) -> Self {
        let (mut changed, mut value) = (ObjectWriter::default(), Some(value));
        for (name, old) in self.entries() {
            if name == key { changed.add(key, value.take()) } else { changed.add(&name, old) }
        }
        changed.add(key, value);
        changed.finish()
    }

    pub fn without(&self, keys: &[&str]) -> Self {
        let mut changed = ObjectWriter::default();
        self.entries().filter(|(key, _)| !keys.contains(&&**key)).for_each(|(key, value)| changed.add(&key, value));
        changed.finish()
    }
}

impl fmt::Display for Json {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&String::from_utf8_lossy(&self.0))
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

/// The JSON object in a model's text, which may come after its thinking or inside a code fence.
pub fn json_within(text: &str) -> Option<Value> {
    let first_object =
        |text: &str| serde_json::Deserializer::from_str(&text[text.find('{')?..]).into_iter().next()?.ok();
    if text.trim_start().starts_with('{') {
        return first_object(text);
    }
    match text.split_once("</think>") {
        Some((_, after)) => first_object(after),
        None => first_object(text).filter(|_| !text.contains("<think>")),
    }
}
