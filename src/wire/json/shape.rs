//! Makes sure that a backend cannot read a body otherwise than the gateway does.
//!
//! Parsers differ in which of two equal keys they take, and Go's takes `MODEL` or `meſſageſ` for the key that it
//! knows. Nesting is limited too, because fields pass through unparsed, and a backend's parser may recurse.

use super::{scan::end_of_string, unescaped};

pub const MAX_DEPTH: usize = 100;

/// The keys of an object that the gateway reads or sets. A list has the shape of each of its items.
pub struct Shape {
    pub keys: &'static [&'static str],
    /// Further keys, with the shapes of their values.
    pub nested: &'static [(&'static str, &'static Shape)],
}

impl Shape {
    pub const ANY: Self = Self::flat(&[]);

    pub const fn flat(keys: &'static [&'static str]) -> Self {
        Self { keys, nested: &[] }
    }

    fn known(&self) -> impl Iterator<Item = (&'static str, &'static Self)> {
        self.nested.iter().copied().chain(self.keys.iter().map(|key| (*key, &Self::ANY)))
    }
}

#[derive(Debug, PartialEq)]
pub enum Flaw {
    TooDeep,
    /// This key is there twice, or in another spelling.
    Ambiguous(&'static str),
}

/// An object or a list that has been opened.
struct Level {
    shape: &'static Shape,
    is_object: bool,
    /// One bit for each known key.
    seen: u128,
}

/// One pass over valid JSON.
pub fn check(json: &[u8], shape: &'static Shape) -> Result<(), Flaw> {
    let (mut open, mut position) = (Vec::<Level>::with_capacity(8), 0);
    let (mut next_shape, mut expects_key) = (shape, false);
    while let Some(byte) = json.get(position) {
        position += 1;
        match byte {
            b'[' | b'{' if open.len() == MAX_DEPTH => return Err(Flaw::TooDeep),
            b'[' | b'{' => {
                expects_key = *byte == b'{';
                open.push(Level { shape: next_shape, is_object: expects_key, seen: 0 });
            }
            b']' | b'}' => drop(open.pop()),
            b',' => (next_shape, expects_key) = open.last().map_or((shape, false), |it| (it.shape, it.is_object)),
            b'"' => {
                let start = position - 1;
                position = end_of_string(json, position);
                if let Some(level) = open.last_mut().filter(|_| std::mem::take(&mut expects_key)) {
                    next_shape = level.enter(&json[start..position])?;
                }
            }
            _ => {}
        }
    }
    Ok(())
}

impl Level {
    /// The shape of this key's value.
    fn enter(&mut self, key: &[u8]) -> Result<&'static Shape, Flaw> {
        if self.shape.keys.is_empty() && self.shape.nested.is_empty() {
            return Ok(&Shape::ANY);
        }
        let key = unescaped(key);
        match self.shape.known().enumerate().find(|(_, (name, _))| *name == key) {
            Some((index, (name, _))) if self.seen & (1 << index) != 0 => Err(Flaw::Ambiguous(name)),
            Some((index, (_, shape))) => {
                self.seen |= 1 << index;
                Ok(shape)
            }
            None => match self.shape.known().find(|(name, _)| reads_as(&key, name)) {
                Some((name, _)) => Err(Flaw::Ambiguous(name)),
                None => Ok(&Shape::ANY),
            },
        }
    }
}

/// Whether some parser would take `key` for `name`: under Unicode's case folding, or cut at a NUL as C strings are.
pub fn reads_as(key: &str, name: &str) -> bool {
    let folded = |letter: char| match letter {
        'ſ' => 's',
        'ı' | 'İ' => 'i',
        _ => letter.to_lowercase().next().unwrap_or(letter),
    };
    key.chars().take_while(|letter| *letter != '\0').map(folded).eq(name.chars().map(folded))
}
