//! What of a message counts as the user's request, for deciding and for learning alike.

use std::{borrow::Cow, sync::LazyLock};

use regex::Regex;

use pointsman_config::Config;
use pointsman_wire::{Request, Role, abridged};

use super::{text, windows};

/// A chat bridge's note on the sender or the thread: a heading that calls it untrusted, and then fenced data.
static BRIDGE_NOTE: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(?m)^[^\n(]{1,80}\(untrusted[^\n)]{0,80}\):\s*```[a-z]*\r?\n(?s:.*?)\n```").ok());

/// The words with which a message carries on from the last, in the languages of the presets.
static CONNECTIVE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let words = "and|or|but|also|then|plus|instead|same|what about|how about|what if|y|pero|et|mais|ou|und|aber|oder|e|mas|ma|а|и|но";
    Regex::new(&format!(r"(?i)^\W*(?:(?:ok|okay|thanks)\W+)?(?:(?:{words})\b|那|还有|じゃあ|では|그럼)")).ok()
});

/// Whether a short message only varies an earlier one, as "and on Sunday?" does.
pub fn is_elliptical(text: &str) -> bool {
    const LONGEST: usize = 6;
    !text::exceeds(text, LONGEST) && CONNECTIVE.as_ref().is_some_and(|connective| connective.is_match(text))
}

/// Whether the user has said anything before the latest message.
pub fn has_history(request: &Request) -> bool {
    request.messages().iter().filter(|message| message.role == Role::User).nth(1).is_some()
}

/// A message without what its client has put around the user's words.
pub fn request_in<'a>(message: &'a str, config: &Config) -> Cow<'a, str> {
    let mut request = text::without_blocks(message, &config.routing.ignore_tags);
    if let Some(note) = BRIDGE_NOTE.as_ref().filter(|_| request.contains("(untrusted"))
        && let Cow::Owned(rest) = note.replace_all(&request, "")
    {
        request = rest.into();
    }
    match request {
        Cow::Borrowed(text) => text::unwrapped(text).unwrap_or(text).into(),
        Cow::Owned(text) => text::unwrapped(&text).map(String::from).unwrap_or(text).into(),
    }
}

/// A message cut to about `limit` bytes: first what its client has put around it, and then its middle.
pub fn shortened(message: &str, limit: usize, config: &Config) -> String {
    let request = Some(message).filter(|it| it.len() > limit).map(|it| request_in(it, config));
    abridged(request.as_deref().map(str::trim).filter(|it| !it.is_empty()).unwrap_or(message), limit).into()
}

/// The parts of a trimmed message that are matched with utterances.
pub fn windows_of(text: &str) -> Vec<String> {
    let unique: indexmap::IndexSet<&str> = windows::ends(text).iter().map(|window| window.text).collect();
    unique.into_iter().map(String::from).collect()
}
