//! What of a message counts as the user's request, for deciding and for learning alike.

use std::borrow::Cow;

use pointsman_config::Config;
use pointsman_wire::{Request, Role, abridged};

use super::{text, windows};

/// Whether the user has said anything before the latest message.
pub fn has_history(request: &Request) -> bool {
    request.messages().iter().filter(|message| message.role == Role::User).nth(1).is_some()
}

/// A message without what its client has put around the user's words.
pub fn request_in<'a>(message: &'a str, config: &Config) -> Cow<'a, str> {
    match text::without_blocks(message, &config.routing.ignore_tags) {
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
