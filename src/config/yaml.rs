//! YAML as a tree that keeps what a typed read would lose: repeated keys, and how scalars were spelled.

use std::{cell::Cell, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, EnumAccess, Error, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::Value;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Step {
    /// A key, and how many keys of the same name come before it.
    Key(String, usize),
    Item(usize),
}

/// What aliases may add to the tree, beyond what the text could hold without them.
const MAX_ALIASED_BYTES: usize = 32 << 20;
const NODE_SIZE: usize = 100;

#[derive(Debug)]
pub enum Node {
    /// `value` is what YAML makes of the scalar, and `text` is what was typed: `1.10` is not `1.1`.
    Scalar {
        value: Value,
        text: String,
    },
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

pub fn parse(text: &str) -> serde_yaml::Result<Node> {
    // A scalar gives up its spelling only when asked for a string, so the shape must be known first.
    let room = Cell::new(text.len() * NODE_SIZE + MAX_ALIASED_BYTES);
    let mut tree = Shape(&room).deserialize(serde_yaml::Deserializer::from_str(text))?;
    if !matches!(tree, Node::Scalar { .. }) {
        Spelling(&mut tree).deserialize(serde_yaml::Deserializer::from_str(text))?;
    }
    Ok(tree)
}

/// The line of a place, or of the nearest enclosing one that exists.
pub fn line_of(text: &str, place: &[Step]) -> Option<usize> {
    // The parser tells positions only in its errors, so one is raised at the place.
    let error = Seek(place).deserialize(serde_yaml::Deserializer::from_str(text)).err()?;
    error.location().map(|location| location.line())
}

/// Holds the bytes that the tree may still take.
#[derive(Clone, Copy)]
struct Shape<'a>(&'a Cell<usize>);

impl Shape<'_> {
    fn spend<E: Error>(self, bytes: usize) -> Result<(), E> {
        let too_large = || E::custom(format_args!("its aliases repeat more than {} MiB", MAX_ALIASED_BYTES >> 20));
        self.0.get().checked_sub(bytes).map(|left| self.0.set(left)).ok_or_else(too_large)
    }
}

impl<'de> DeserializeSeed<'de> for Shape<'_> {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Node, D::Error> {
        self.spend(NODE_SIZE)?;
        deserializer.deserialize_any(self)
    }
}

fn scalar<E>(value: impl Into<Value>) -> Result<Node, E> {
    Ok(Node::Scalar { value: value.into(), text: String::new() })
}

impl<'de> Visitor<'de> for Shape<'_> {
    type Value = Node;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a YAML value")
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        scalar(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Node, E> {
        scalar(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Node, E> {
        scalar(value)
    }

    fn visit_i64<E>(self, value: i64) -> Result<Node, E> {
        scalar(value)
    }

    fn visit_u64<E>(self, value: u64) -> Result<Node, E> {
        scalar(value)
    }

    fn visit_i128<E>(self, value: i128) -> Result<Node, E> {
        scalar(value as f64)
    }

    fn visit_u128<E>(self, value: u128) -> Result<Node, E> {
        scalar(value as f64)
    }

    fn visit_f64<E>(self, value: f64) -> Result<Node, E> {
        if value.is_finite() { scalar(value) } else { scalar(value.to_string()) }
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<Node, E> {
        self.spend(value.len())?;
        scalar(value)
    }

    fn visit_enum<A: EnumAccess<'de>>(self, _: A) -> Result<Node, A::Error> {
        Err(A::Error::custom("text that starts with `!` needs quotes"))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| list.next_element_seed(self).transpose()).collect::<Result<_, _>>().map(Node::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Node, A::Error> {
        let mut entries = Vec::new();
        while let Some(key) = map.next_key::<String>()? {
            self.spend(key.len())?;
            entries.push((key, map.next_value_seed(self)?));
        }
        Ok(Node::Map(entries))
    }
}

struct Spelling<'a>(&'a mut Node);

impl<'de> DeserializeSeed<'de> for Spelling<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        match self.0 {
            Node::Scalar { text, .. } => String::deserialize(deserializer).map(|typed| *text = typed),
            _ => deserializer.deserialize_any(self),
        }
    }
}

impl<'de> Visitor<'de> for Spelling<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list or a mapping")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        let Node::List(items) = self.0 else { return Ok(()) };
        items.iter_mut().try_for_each(|item| list.next_element_seed(Spelling(item)).map(drop))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let Node::Map(entries) = self.0 else { return Ok(()) };
        for (_, value) in entries {
            map.next_key::<IgnoredAny>()?;
            map.next_value_seed(Spelling(value))?;
        }
        Ok(())
    }
}

struct Seek<'a>(&'a [Step]);

impl<'de> DeserializeSeed<'de> for Seek<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Seek<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("here")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        if let [Step::Item(index), rest @ ..] = self.0 {
            (0..*index).try_for_each(|_| list.next_element::<IgnoredAny>().map(drop))?;
            list.next_element_seed(Seek(rest))?;
        }
        Err(A::Error::custom("here"))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        match self.0 {
            [Step::Key(name, repeats), rest @ ..] => {
                let mut to_skip = *repeats;
                while let Some(found) = map.next_key_seed(SeekKey { name, is_goal: rest.is_empty() && to_skip == 0 })? {
                    if found && to_skip == 0 {
                        return map.next_value_seed(Seek(rest));
                    }
                    to_skip -= usize::from(found);
                    map.next_value::<IgnoredAny>()?;
                }
            }
            // One block where a list of them is allowed.
            [Step::Item(_), rest @ ..] => return Seek(rest).visit_map(map),
            [] => {}
        }
        Err(A::Error::custom("here"))
    }
}

struct SeekKey<'a> {
    name: &'a str,
    is_goal: bool,
}

impl<'de> DeserializeSeed<'de> for SeekKey<'_> {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<bool, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for SeekKey<'_> {
    type Value = bool;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a key")
    }

    fn visit_str<E: Error>(self, key: &str) -> Result<bool, E> {
        if key == self.name && self.is_goal { Err(E::custom("here")) } else { Ok(key == self.name) }
    }
}
