//! What a reader of a web page would see, without its scripts and navigation.

use encoding_rs::Encoding;
use scraper::{Html, Node};

use super::Parsed;

const UNSEEN: [&str; 7] = ["head", "script", "style", "template", "noscript", "svg", "nav"];
const BLOCKS: [&str; 21] = [
    "p",
    "div",
    "section",
    "article",
    "main",
    "header",
    "footer",
    "aside",
    "ul",
    "ol",
    "dl",
    "table",
    "blockquote",
    "pre",
    "figure",
    "figcaption",
    "details",
    "summary",
    "address",
    "form",
    "hr",
];
const LINES: [&str; 6] = ["br", "li", "tr", "dt", "dd", "caption"];

pub fn parse(bytes: &[u8]) -> Result<Parsed, String> {
    let text = super::text(bytes)
        .or_else(|error| Ok::<_, String>(declared_encoding(bytes).ok_or(error)?.decode(bytes).0.into()))?;
    let page = Html::parse_document(&text);
    let mut parsed = Parsed::default();
    let mut block = String::new();
    let mut preformatted = 0;
    // Within a table that has a row of headers, each row is one line.
    let mut has_header = false;
    // A stack of its own, because pages can nest more deeply than calls can.
    let mut stack = vec![(page.tree.root(), true)];
    while let Some((node, is_entering)) = stack.pop() {
        match node.value() {
            Node::Text(text) if preformatted > 0 => block += text,
            Node::Text(text) => push_collapsed(&mut block, text),
            Node::Element(element) if UNSEEN.contains(&element.name()) || element.attr("hidden").is_some() => continue,
            Node::Element(element) => {
                let name = element.name();
                let level =
                    name.strip_prefix('h').and_then(|level| level.parse().ok()).filter(|level| (1..=6).contains(level));
                if name == "pre" {
                    preformatted += if is_entering { 1 } else { -1 };
                }
                if name == "table" && std::mem::take(&mut has_header) {
                    let (header, rows) = block.trim().split_once('\n').unwrap_or((&block, ""));
                    parsed.push_under_header(header, rows);
                    block.clear();
                } else if has_header && (level.is_some() || BLOCKS.contains(&name) || matches!(name, "br" | "li")) {
                    push_collapsed(&mut block, " ");
                } else if name == "th"
                    && is_entering
                    && !has_header
                    && node.next_siblings().all(|it| !is_data_cell(it.value()))
                {
                    // A caption, or the empty corner.
                    if !block.trim_end().ends_with('|') {
                        parsed.push(&std::mem::take(&mut block), None);
                    }
                    has_header = true;
                } else if level.is_some() || BLOCKS.contains(&name) {
                    parsed.push(&std::mem::take(&mut block), level.filter(|_| !is_entering));
                } else if is_entering && LINES.contains(&name) {
                    block.truncate(block.trim_end().len());
                    block += if name == "li" { "\n- " } else { "\n" };
                } else if !is_entering && matches!(name, "td" | "th") {
                    block += " | ";
                }
            }
            _ => {}
        }
        if is_entering && !node.value().is_text() {
            stack.push((node, false));
            stack.extend(node.children().rev().map(|child| (child, true)));
        }
    }
    parsed.push(&block, None);
    Ok(parsed)
}

fn is_data_cell(node: &Node) -> bool {
    node.as_element().is_some_and(|element| element.name() == "td")
}

fn push_collapsed(block: &mut String, text: &str) {
    for letter in text.chars() {
        if !letter.is_ascii_whitespace() {
            block.push(letter);
        } else if !block.ends_with([' ', '\n']) {
            block.push(' ');
        }
    }
}

/// Word saves its pages in a legacy encoding, and says so.
fn declared_encoding(bytes: &[u8]) -> Option<&'static Encoding> {
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(4096)]).to_lowercase();
    let label = start
        .split_once("charset=")?
        .1
        .trim_start_matches(['"', '\''])
        .split(['"', '\'', '>', ';', ' ', '/'])
        .next()?;
    Encoding::for_label(label.as_bytes()).filter(|encoding| *encoding != encoding_rs::UTF_8)
}
