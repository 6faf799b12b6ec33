//! Built-in utterances for the broad routes that most configs want. They are model-written.
//!
//! After an edit to them, run `make vectors`.

use std::sync::LazyLock;

macro_rules! presets {
    ($($name:literal => $description:literal,)*) => {
        [$(Preset {
            name: $name,
            description: $description,
            utterances: LazyLock::new(|| example_lines(include_str!(concat!("presets/", $name, ".txt")))),
        }),*]
    };
}

pub static PRESETS: [Preset; 9] = presets! {
    "chitchat" => "Greetings, thanks and small talk.",
    "code" => "Writing, fixing and reviewing programs, queries and scripts.",
    "explain" => "Explaining or discussing science, history, society and ideas.",
    "extraction" => "Pulling facts out of given text, labelling it, or turning it into JSON, CSV or a table.",
    "math" => "Calculations, word problems, proofs and logic puzzles.",
    "roleplay" => "Playing a character or a role.",
    "summarize" => "Shortening given text to its main points.",
    "translate" => "Translating between languages.",
    "writing" => "Drafting and editing stories, poems, emails, posts and other prose.",
};

pub struct Preset {
    pub name: &'static str,
    pub description: &'static str,
    utterances: LazyLock<Vec<String>>,
}

impl Preset {
    pub fn utterances(&self) -> &[String] {
        &self.utterances
    }
}

/// One on each line, with `\n` for a line break inside it.
pub fn example_lines(file: &str) -> Vec<String> {
    file.lines().map(|line| line.replace("\\n", "\n")).collect()
}
