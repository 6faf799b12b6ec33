//! Holds the scanner to serde_json, on seeded documents and on damaged copies of them.

use bytes::Bytes;
use fastrand::Rng;
use serde_json::{Value, value::RawValue};

use super::{Json, Object, blocks::count_characters, shape::Shape, unescaped};

const LETTERS: &[&str] = &[
    "a",
    "word ",
    "u",
    "n",
    "{",
    "]",
    ",",
    ":",
    "é",
    "日",
    "🙂",
    "\u{7f}",
    r"\\",
    r"\\\\",
    r#"\""#,
    r"\n",
    r"\t",
    r"\r",
    r"\/",
    r"\b",
    r"\f",
    r"\u0041",
    r"\u00e9",
    r"\ud83d\uDE42",
];
const SCALARS: &[&str] = &["0", "-0", "12", "-3.5", "1e3", "2.5E-7", "true", "false", "null"];

fn string(random: &mut Rng, letters: &[&str]) -> String {
    let length = random.choice([0, 1, 3, 20, 150]).unwrap();
    format!("\"{}\"", (0..random.usize(..=length)).map(|_| *random.choice(letters).unwrap()).collect::<String>())
}

fn document(random: &mut Rng, depth: usize) -> String {
    let gap = random.choice(["", "", " ", "\r\n\t"]).unwrap();
    let count = random.usize(..8);
    let text = match random.u8(..4) {
        0 if depth > 0 => {
            format!("[{}{gap}]", (0..count).map(|_| document(random, depth - 1)).collect::<Vec<_>>().join(","))
        }
        1 | 2 if depth > 0 => {
            let field = |_| format!("{gap}{}{gap}:{}", string(random, LETTERS), document(random, depth - 1));
            format!("{{{}{gap}}}", (0..count).map(field).collect::<Vec<_>>().join(","))
        }
        _ if random.bool() => string(random, LETTERS),
        _ => random.choice(SCALARS).unwrap().to_string(),
    };
    format!("{gap}{text}{gap}")
}

fn rebuilt(json: &Json) -> Value {
    match () {
        () if json.is_list() => json.items().map(|item| rebuilt(&item)).collect(),
        () if json.is_object() => json.entries().map(|(key, value)| (key, rebuilt(&value))).collect(),
        () if json.is_text() => json.text().into(),
        () => json.value(),
    }
}

#[test]
fn it_takes_what_serde_takes_and_nothing_else() {
    let mut random = Rng::with_seed(1);
    let mut verdicts = [0, 0];
    for _ in 0..1000 {
        let sound = document(&mut random, 2).into_bytes();
        for _ in 0..30 {
            let mut damaged = sound.clone();
            let at = random.usize(..sound.len());
            let byte = *random.choice(b"\"\"\\\\,:[]{} \n\x00\x0c\x1f\xffue0-.+x").unwrap();
            match random.u8(..4) {
                0 => damaged[at] = byte,
                1 => damaged.insert(at, byte),
                2 => _ = damaged.remove(at),
                _ => damaged.truncate(at),
            }
            let is_valid = serde_json::from_slice::<&RawValue>(&damaged).is_ok();
            let damaged = Bytes::from(damaged);
            assert_eq!(Json::checked(&damaged, &Shape::ANY).is_ok(), is_valid, "{damaged:?}");
            verdicts[usize::from(is_valid)] += 1;
        }
    }
    assert!(verdicts.iter().all(|count| *count > 5000), "{verdicts:?}");
}

#[test]
fn the_parts_are_the_same_with_an_outline_and_without() {
    let mut random = Rng::with_seed(2);
    let mut outlined = 0;
    // So many levels that the outline runs out of room.
    let deep = format!("{}\"{}\"{}", "[".repeat(90), "x".repeat(60), "]".repeat(90));
    let crowded = format!("[{}]", vec![deep; 30].join(","));
    for text in (0..150).map(|_| document(&mut random, 4)).chain([crowded]) {
        let expected = serde_json::from_str::<Value>(&text).unwrap();
        let bytes = Bytes::from(text);
        let checked = Json::checked(&bytes, &Shape::ANY).unwrap();
        outlined += usize::from(checked.outline.is_some());
        assert_eq!((rebuilt(&checked), rebuilt(&Json::parse(&bytes).unwrap())), (expected.clone(), expected));
        if let Ok(object) = Object::of(&checked) {
            assert_eq!(object.to_pieces().concat(), object.to_json().bytes()[..]);
        }
    }
    assert!(outlined > 30, "{outlined}");
}

#[test]
fn characters_are_counted_as_they_decode() {
    let mut random = Rng::with_seed(3);
    let letters = [LETTERS, &[r"\ud83d", r"\ude42"]].concat();
    for string in (0..3000).map(|_| string(&mut random, &letters)) {
        let text = unescaped(string.as_bytes());
        let ascii = text.chars().filter(char::is_ascii).count();
        assert_eq!(count_characters(string.as_bytes()), (ascii, text.chars().count() - ascii), "{string}");
    }
}
