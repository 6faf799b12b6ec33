//! YAML as a tree that keeps what a typed read would lose: lines, repeated keys, and how scalars were spelled.

use std::collections::HashMap;

use granit_parser::{Event, Marker, Parser, ScalarStyle, ScanError, StrInput};
use serde_json::Value;

/// What aliases may add to the tree, beyond what the text could hold without them.
const MAX_ALIASED_BYTES: usize = 32 << 20;
const NODE_BYTES: usize = 100;
const MAX_DEPTH: usize = 128;
const NO_ANCHOR: usize = 0;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Step {
    /// A key, and how many keys of the same name come before it.
    Key(String, usize),
    Item(usize),
}

#[derive(Debug, Clone)]
pub enum Node {
    /// `value` is what YAML makes of the scalar, and `text` is what was typed: `1.10` is not `1.1`.
    Scalar {
        value: Value,
        text: String,
    },
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

#[derive(Clone)]
pub struct Document {
    pub root: Node,
    lines: Lines,
}

/// Where a node and each of its children begin.
#[derive(Clone)]
struct Lines {
    /// That of its key, if it has one.
    entry: usize,
    value: usize,
    children: Vec<Lines>,
}

pub struct SyntaxError {
    pub line: usize,
    pub message: String,
}

pub fn parse(text: &str) -> Result<Document, SyntaxError> {
    // As serde_yaml reads them, which checks the edits that `pointsman prices` makes.
    let options =
        granit_parser::options! { block_scalar_eof_without_line_feed: true, bom_inside_document_as_content: true };
    let parser = Parser::new_from_str_with_options(text, options);
    let mut reader = Reader { parser, anchors: HashMap::new(), room: text.len() * NODE_BYTES + MAX_ALIASED_BYTES };
    let mut document = None;
    loop {
        match reader.next_event()? {
            (Event::StreamEnd { .. }, _) => {
                return Ok(document.unwrap_or_else(|| Document::new(plain(String::new()), 1, Vec::new())));
            }
            (Event::DocumentStart { .. }, mark) if document.is_some() => {
                return Err(SyntaxError::at(mark, "a file can hold only one document, and a second begins"));
            }
            (Event::StreamStart { .. } | Event::DocumentStart { .. } | Event::DocumentEnd { .. }, _) => {}
            (event, mark) => document = Some(reader.node(event, mark, 0)?),
        }
    }
}

impl Document {
    fn new(root: Node, line: usize, children: Vec<Lines>) -> Self {
        Self { root, lines: Lines { entry: line, value: line, children } }
    }

    /// The line of a place, or of the nearest enclosing one that exists.
    pub fn line_of(&self, place: &[Step]) -> usize {
        let mut node = &self.root;
        let mut lines = &self.lines;
        let mut line = lines.entry;
        for step in place {
            let child = match (node, step) {
                (Node::List(items), Step::Item(index)) => items.get(*index).map(|item| (*index, item)),
                (Node::Map(entries), Step::Key(name, repeats)) => {
                    let mut named = entries.iter().enumerate().filter(|(_, (key, _))| key == name);
                    named.nth(*repeats).map(|(index, (_, value))| (index, value))
                }
                // One block where a list of them is allowed.
                (Node::Map(_), Step::Item(_)) => {
                    line = lines.value;
                    continue;
                }
                (Node::Scalar { .. }, _) => break,
                (Node::List(_), Step::Key(..)) => None,
            };
            let Some((index, child)) = child else { return lines.value };
            node = child;
            lines = &lines.children[index];
            line = lines.entry;
        }
        line
    }
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Document>,
    /// The bytes that copies of anchored nodes may still take.
    room: usize,
}

impl<'a> Reader<'a> {
    fn next_event(&mut self) -> Result<(Event<'a>, Marker), SyntaxError> {
        let ended = || SyntaxError { line: 1, message: "it ends too early".into() };
        let (event, span) = self.parser.next().ok_or_else(ended)??;
        Ok((event, span.start))
    }

    /// The node that begins with this event.
    fn node(&mut self, event: Event, mark: Marker, depth: usize) -> Result<Document, SyntaxError> {
        let line = mark.line();
        let (anchor, document) = match event {
            Event::Alias { anchor_id, .. } => {
                let anchored = self.anchors.get(&anchor_id);
                let anchored = anchored.ok_or_else(|| SyntaxError::at(mark, "an alias is inside its own anchor"))?;
                return copy(anchored, depth, &mut self.room, mark);
            }
            Event::Scalar { tag: Some(tag), .. }
            | Event::SequenceStart { tag: Some(tag), .. }
            | Event::MappingStart { tag: Some(tag), .. }
                if !tag.original().starts_with("!!") =>
            {
                return Err(SyntaxError::at(mark, "text that starts with `!` needs quotes"));
            }
            // Nothing was typed, and the parser says `~`.
            Event::Scalar { style: ScalarStyle::Plain { implicit: true, .. }, anchor_id, tag: None, .. } => {
                (anchor_id, Document::new(plain(String::new()), line, Vec::new()))
            }
            Event::Scalar { value: text, style, anchor_id, tag, .. } => {
                let is_typed = match tag {
                    Some(tag) => matches!(tag.suffix(), "null" | "bool" | "int" | "float"),
                    None => matches!(style, ScalarStyle::Plain { .. }),
                };
                let node = if is_typed {
                    plain(text.into())
                } else {
                    Node::Scalar { value: text.as_ref().into(), text: text.into() }
                };
                (anchor_id, Document::new(node, line, Vec::new()))
            }
            _ if depth == MAX_DEPTH => return Err(too_deep(mark)),
            Event::SequenceStart { anchor_id, .. } => {
                let (items, lines) = self.children(depth)?.into_iter().map(|item| (item.root, item.lines)).unzip();
                (anchor_id, Document::new(Node::List(items), line, lines))
            }
            Event::MappingStart { anchor_id, .. } => (anchor_id, mapping(self.children(depth)?, line)?),
            _ => return Err(SyntaxError::at(mark, "a value is missing")),
        };
        if anchor != NO_ANCHOR {
            self.anchors.insert(anchor, copy(&document, depth, &mut self.room, mark)?);
        }
        Ok(document)
    }

    /// The nodes up to the end of a list or a mapping.
    fn children(&mut self, depth: usize) -> Result<Vec<Document>, SyntaxError> {
        let mut children = Vec::new();
        loop {
            match self.next_event()? {
                (Event::SequenceEnd { .. } | Event::MappingEnd { .. }, _) => return Ok(children),
                (event, mark) => children.push(self.node(event, mark, depth + 1)?),
            }
        }
    }
}

/// `children` are its keys and values in turn.
fn mapping(children: Vec<Document>, line: usize) -> Result<Document, SyntaxError> {
    let mut children = children.into_iter();
    let mut entries = Vec::new();
    let mut lines = Vec::new();
    while let (Some(key), Some(value)) = (children.next(), children.next()) {
        let Node::Scalar { text, .. } = key.root else {
            let message = "a key must be text. Text that starts with `{` or `[` needs quotes".into();
            return Err(SyntaxError { line: key.lines.value, message });
        };
        entries.push((text, value.root));
        lines.push(Lines { entry: key.lines.value, ..value.lines });
    }
    Ok(Document::new(Node::Map(entries), line, lines))
}

/// A scalar without quotes.
fn plain(text: String) -> Node {
    let value = match text.as_str() {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" => true.into(),
        "false" | "False" | "FALSE" => false.into(),
        other => match other.parse::<serde_yaml::Number>() {
            Ok(number) if number.is_finite() => serde_json::json!(number),
            _ => other.into(),
        },
    };
    Node::Scalar { value, text }
}

/// Aliases of aliases can make a short text into a tree of any size and depth.
fn copy(document: &Document, depth: usize, room: &mut usize, mark: Marker) -> Result<Document, SyntaxError> {
    let mut nodes = vec![(&document.root, depth)];
    while let Some((node, depth)) = nodes.pop() {
        let mut bytes = NODE_BYTES;
        match node {
            Node::Scalar { text, .. } => bytes += text.len(),
            _ if depth == MAX_DEPTH => return Err(too_deep(mark)),
            Node::List(items) => nodes.extend(items.iter().map(|item| (item, depth + 1))),
            Node::Map(entries) => {
                bytes += entries.iter().map(|(key, _)| key.len()).sum::<usize>();
                nodes.extend(entries.iter().map(|(_, value)| (value, depth + 1)));
            }
        }
        let too_large = || {
            SyntaxError::at(mark, &format!("its aliases repeat more than the limit of {} MiB", MAX_ALIASED_BYTES >> 20))
        };
        *room = room.checked_sub(bytes).ok_or_else(too_large)?;
    }
    Ok(document.clone())
}

fn too_deep(mark: Marker) -> SyntaxError {
    SyntaxError::at(mark, &format!("it is nested deeper than the limit of {MAX_DEPTH}"))
}

impl SyntaxError {
    fn at(mark: Marker, problem: &str) -> Self {
        Self { line: mark.line(), message: format!("{problem} at column {}", mark.col() + 1) }
    }
}

impl From<ScanError> for SyntaxError {
    fn from(error: ScanError) -> Self {
        Self::at(*error.marker(), &error.info())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_has_the_line_of_its_key_or_of_what_encloses_it() {
        let document = parse("a: &x\n  - b: 1\n    c:\nd: 1\nd: *x\n").ok().unwrap();
        let key = |name: &str, repeats| Step::Key(name.into(), repeats);
        assert_eq!(document.line_of(&[key("a", 0), Step::Item(0), key("c", 0)]), 3);
        assert_eq!(document.line_of(&[key("a", 0), Step::Item(0), key("c", 0), key("missing", 0)]), 3);
        assert_eq!(document.line_of(&[key("a", 0), Step::Item(0), key("missing", 0)]), 2);
        assert_eq!(document.line_of(&[key("d", 1)]), 5);
        assert_eq!(document.line_of(&[key("d", 1), Step::Item(0), key("c", 0)]), 3);
    }

    #[test]
    fn scalars_mean_what_serde_yaml_makes_of_them() {
        for typed in ["1.10", "007", "0x1F", "-3", "1e3", "yes", "True", "~", "", "'5'", "!!str 5", "|\n  no line end"]
        {
            let text = format!("- {typed}");
            let Ok(Document { root: Node::List(items), .. }) = parse(&text) else { panic!("{typed}") };
            let Node::Scalar { value, .. } = &items[0] else { panic!("{typed}") };
            assert_eq!(*value, serde_yaml::from_str::<Value>(&text).unwrap()[0], "{typed}");
        }
    }

    #[test]
    fn aliases_cannot_nest_deeper_than_text_can() {
        let chain: String = (1..200).map(|level| format!("- &a{level} [*a{}]\n", level - 1)).collect();
        assert!(parse(&format!("- &a0 x\n{chain}")).err().unwrap().message.contains("nested deeper"));
        assert!(parse("&a [*a]").err().unwrap().message.contains("its own anchor"));
    }
}
