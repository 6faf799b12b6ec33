//! A request's top level: an object whose fields can be changed one by one.

use std::{borrow::Cow, ops::Index};

use bytes::Bytes;

use super::{Emit, Json, ObjectWriter, is_same, key_text};

/// Enough for any API; it keeps look-ups in a list cheap whatever a client sends.
const MAX_FIELDS: usize = 512;

/// A shorter value is copied, which is quicker than giving the socket one more piece.
const MIN_PIECE_BYTES: usize = 8 << 10;

static NONE: Json = Json { bytes: Bytes::new(), outline: None };

#[derive(Debug, Clone, Default)]
pub struct Object {
    fields: Vec<(Bytes, Json)>,
}

impl Object {
    /// A repeated key is an error: the gateway and a backend might each read a different one.
    pub fn of(json: &Json) -> Result<Self, String> {
        if !json.is_object() {
            return Err("it must be an object".into());
        }
        let mut fields: Vec<(Bytes, Json)> = Vec::with_capacity(8);
        for (key, value) in json.pairs() {
            let key = match key_text(key) {
                Cow::Borrowed(key) => json.bytes.slice_ref(key),
                Cow::Owned(key) => key.into(),
            };
            if fields.iter().any(|(name, _)| *name == key) {
                return Err("a key is repeated".into());
            }
            if fields.len() == MAX_FIELDS {
                return Err(format!("more than {MAX_FIELDS} keys in one object"));
            }
            fields.push((key, json.part(value)));
        }
        Ok(Self { fields })
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Json)> {
        self.fields.iter().map(|(key, value)| (str::from_utf8(key).unwrap_or_default(), value))
    }

    /// A value that is none changes nothing.
    pub fn set(&mut self, key: &str, value: impl Emit) {
        let value = value.to_json();
        match self.fields.iter_mut().find(|(name, _)| name == key) {
            _ if value.bytes.is_empty() => {}
            Some((_, old)) => *old = value,
            None => self.fields.push((Bytes::copy_from_slice(key.as_bytes()), value)),
        }
    }

    /// Sets a field of the object at `outer`, and keeps its others.
    pub fn set_inside(&mut self, outer: &str, key: &str, value: impl Emit) {
        let value = value.to_json();
        if value.exists() {
            self.set(outer, self[outer].with(key, value));
        }
    }

    pub fn remove(&mut self, key: &str) -> Json {
        let position = self.fields.iter().position(|(name, _)| name == key);
        position.map(|position| self.fields.remove(position).1).filter(Json::exists).unwrap_or_default()
    }

    /// Removes a field of the object at `outer`, and that object if it has no other.
    pub fn remove_inside(&mut self, outer: &str, key: &str) {
        let rest = self[outer].without(&[key]);
        if rest.entries().next().is_some() { self.set(outer, rest) } else { drop(self.remove(outer)) }
    }

    pub fn remove_all(&mut self, keys: &[&str]) {
        self.fields.retain(|(name, _)| keys.iter().all(|key| name != key));
    }

    pub fn to_json(&self) -> Json {
        let size: usize = self.fields.iter().map(|(key, value)| key.len() + value.bytes.len() + 4).sum();
        let mut writer = ObjectWriter::with_capacity(size + 2);
        for (key, value) in self.iter() {
            writer.add(key, value);
        }
        writer.finish()
    }

    /// The same bytes, in pieces. Long values are not copied.
    pub fn to_pieces(&self) -> Vec<Bytes> {
        let is_long = |value: &Json| value.bytes.len() >= MIN_PIECE_BYTES;
        let copied = self.fields.iter().map(|(key, it)| key.len() + 4 + if is_long(it) { 0 } else { it.bytes.len() });
        let mut pieces = Vec::new();
        let mut short = Vec::with_capacity(copied.sum::<usize>() + 2);
        short.push(b'{');
        for (key, value) in self.iter() {
            key.emit(&mut short);
            short.push(b':');
            match is_long(value) {
                true => pieces.extend([std::mem::take(&mut short).into(), value.bytes.clone()]),
                false => value.emit(&mut short),
            }
            short.push(b',');
        }
        short.pop_if(|last| *last == b',');
        short.push(b'}');
        pieces.push(short.into());
        pieces
    }
}

impl Index<&str> for Object {
    type Output = Json;

    fn index(&self, key: &str) -> &Json {
        let field = self.fields.iter().find(|(name, _)| is_same(key, name));
        field.map(|(_, value)| value).filter(|value| value.exists()).unwrap_or(&NONE)
    }
}
