//! JSON that stays the bytes that it arrived as. A long text is then never decoded and encoded again on its way
//! through, and a number keeps its digits.

pub mod blocks;
mod emit;
mod object;
mod outline;
#[cfg(test)]
mod properties;
pub mod scan;
pub mod shape;
mod string;
mod validate;

use std::{borrow::Cow, fmt};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

pub use emit::{Emit, Fields, ListWriter, ObjectWriter};
pub(crate) use emit::{fields, object};
pub use object::Object;
use outline::Outline;
use scan::Parts;
use shape::Shape;
pub use string::unescaped;
use string::{is_same, key_text};
pub use validate::{Flaw, MAX_DEPTH};

/// One valid JSON value, or none. A field that is `null` reads as none, as it does in the providers' APIs.
#[derive(Clone, Default)]
pub struct Json {
    bytes: Bytes,
    outline: Option<Outline>,
}

impl Json {
    fn new(bytes: impl Into<Bytes>) -> Self {
        Self { bytes: bytes.into(), outline: None }
    }

    pub fn parse(bytes: &Bytes) -> Option<Self> {
        let is_valid = match validate::validate(bytes, &mut ()) {
            // Only a client's nesting is limited.
            Err(Flaw::TooDeep) => serde_json::from_slice::<&RawValue>(bytes).is_ok(),
            verdict => verdict.is_ok(),
        };
        is_valid.then(|| Self::new(bytes.slice_ref(bytes.trim_ascii())))
    }

    /// For what a client sends.
    pub fn checked(bytes: &Bytes, shape: &'static Shape) -> Result<Self, Flaw> {
        Ok(Self { outline: shape::check(bytes, shape)?, bytes: bytes.slice_ref(bytes.trim_ascii()) })
    }

    /// For the gateway's own values, all of which JSON can represent.
    pub fn of(value: &(impl Serialize + ?Sized)) -> Self {
        serde_json::to_vec(value).map_or_else(|_| Self::null(), Self::new)
    }

    /// JSON that is given as text, such as a tool call's arguments.
    pub fn from_text(text: &str) -> Option<Self> {
        Self::parse(&Bytes::copy_from_slice(text.as_bytes()))
    }

    /// A `null` that is written out.
    pub fn null() -> Self {
        Self::new("null")
    }

    pub fn list<T: Emit>(items: impl IntoIterator<Item = T>) -> Self {
        let mut json = Vec::new();
        emit::list(items, &mut json);
        Self::new(json)
    }

    /// Texts as one, with `gap` between them. Empty ones are left out.
    pub fn joined<'a>(texts: impl IntoIterator<Item = &'a Self>, gap: &str) -> Self {
        let mut texts = texts.into_iter().filter(|text| text.has_text()).peekable();
        let Some(first) = texts.next() else { return Self::new("\"\"") };
        if texts.peek().is_none() {
            return first.clone();
        }
        let gap = Self::of(gap);
        let later = texts.flat_map(|text| [gap.inside(), text.inside()]);
        Self::new([b"\"", first.inside()].into_iter().chain(later).chain([&b"\""[..]]).collect::<Vec<_>>().concat())
    }

    fn inside(&self) -> &[u8] {
        &self.bytes[1..self.bytes.len() - 1]
    }

    #[inline]
    fn part(&self, (part, span): (&[u8], Option<u32>)) -> Self {
        let outline = self.outline.as_ref().zip(span).map(|(outline, span)| outline.within(span));
        Self { bytes: self.bytes.slice_ref(part), outline }
    }

    #[inline]
    fn part_unless_null(&self, part: (&[u8], Option<u32>)) -> Self {
        if part.0.starts_with(b"n") { Self::default() } else { self.part(part) }
    }

    /// The keys, with their quotes, and the values. Anything but an object has none.
    fn pairs(&self) -> impl Iterator<Item = (&[u8], (&[u8], Option<u32>))> {
        let json = if self.is_object() { &self.bytes[..] } else { &[] };
        let outline = self.outline.as_ref();
        let mut parts = Parts::start(outline);
        std::iter::from_fn(move || Some((parts.next(json, None)?.0, parts.next(json, outline)?)))
    }

    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    pub fn as_str(&self) -> &str {
        simdutf8::basic::from_utf8(&self.bytes).unwrap_or_default()
    }

    pub fn into_bytes(self) -> Bytes {
        self.bytes
    }

    /// A copy that does not keep the whole document in memory.
    pub fn detached(&self) -> Self {
        Self::new(Bytes::copy_from_slice(&self.bytes))
    }

    pub fn exists(&self) -> bool {
        !matches!(self.bytes.first(), None | Some(b'n'))
    }

    pub fn or(self, other: Self) -> Self {
        if self.exists() { self } else { other }
    }

    pub fn or_null(self) -> Self {
        self.or(Self::null())
    }

    pub fn is_text(&self) -> bool {
        self.bytes.starts_with(b"\"")
    }

    pub fn has_text(&self) -> bool {
        self.is_text() && self.bytes.len() > 2
    }

    pub fn is_list(&self) -> bool {
        self.bytes.starts_with(b"[")
    }

    pub fn has_items(&self) -> bool {
        self.is_list() && !self.inside().trim_ascii().is_empty()
    }

    pub fn is_object(&self) -> bool {
        self.bytes.starts_with(b"{")
    }

    /// Empty for anything but a string.
    pub fn text(&self) -> Cow<'_, str> {
        if self.is_text() { unescaped(&self.bytes) } else { Cow::Borrowed("") }
    }

    pub fn is(&self, text: &str) -> bool {
        self.is_text() && is_same(text, &key_text(&self.bytes))
    }

    pub fn is_true(&self) -> bool {
        self.bytes == "true"
    }

    /// Whether these bytes occur anywhere in it, which is much quicker to ask than where.
    pub fn mentions(&self, word: &str) -> bool {
        self.as_str().contains(word)
    }

    pub fn read<'a, T: Deserialize<'a>>(&'a self) -> Option<T> {
        self.exists().then(|| serde_json::from_slice(&self.bytes).ok())?
    }

    pub fn value(&self) -> Value {
        self.read().unwrap_or_default()
    }

    /// A count, or 0.
    pub fn count(&self) -> u64 {
        let digit = |byte: &u8| Some(u64::from(byte.checked_sub(b'0').filter(|digit| *digit < 10)?));
        let whole = self.bytes.iter().try_fold(0_u64, |count, byte| count.checked_mul(10)?.checked_add(digit(byte)?));
        whole.unwrap_or_else(|| self.read::<f64>().map_or(0, |count| count as u64))
    }

    /// The items of a list. Anything else has none.
    pub fn items(&self) -> impl Iterator<Item = Self> + use<> {
        let mut reading = self.is_list().then(|| (self.clone(), Parts::start(self.outline.as_ref())));
        std::iter::from_fn(move || {
            let (list, parts) = reading.as_mut()?;
            parts.next(&list.bytes, list.outline.as_ref()).map(|item| list.part_unless_null(item))
        })
    }

    /// The values of these keys, found in one pass. Anything but an object has none.
    pub fn at<const N: usize>(&self, keys: [&str; N]) -> [Self; N] {
        let mut values: [Self; N] = std::array::from_fn(|_| Self::default());
        if self.is_object() {
            self.find(&keys, &mut values);
        }
        values
    }

    fn find(&self, keys: &[&str], values: &mut [Self]) {
        for (key, value) in self.pairs() {
            let key = key_text(key);
            if let Some(index) = keys.iter().position(|wanted| is_same(wanted, &key)) {
                values[index] = self.part_unless_null(value);
            }
        }
    }

    pub fn get(&self, key: &str) -> Self {
        let [value] = self.at([key]);
        value
    }

    pub fn entries(&self) -> impl Iterator<Item = (Cow<'_, str>, Self)> {
        self.pairs().map(|(key, value)| (unescaped(key), self.part(value)))
    }

    /// The same object with one field set, or removed if `value` is none. Anything else counts as an empty object.
    pub fn with(&self, key: &str, value: impl Emit) -> Self {
        let mut changed = ObjectWriter::with_capacity(self.bytes.len() + value.size() + 64);
        let mut value = Some(value);
        for (name, old) in self.entries() {
            if name == key { changed.add(key, value.take()) } else { changed.add(&name, old) }
        }
        changed.add(key, value);
        changed.finish()
    }

    pub fn without(&self, keys: &[&str]) -> Self {
        let mut changed = ObjectWriter::default();
        for (key, value) in self.entries().filter(|(key, _)| !keys.contains(&&**key)) {
            changed.add(&key, value);
        }
        changed.finish()
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.bytes == other.bytes
    }
}

impl fmt::Display for Json {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.as_str())
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

pub fn is_one_object(text: &str) -> bool {
    text.trim_ascii_start().starts_with('{') && validate::validate(text.as_bytes(), &mut ()).is_ok()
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
