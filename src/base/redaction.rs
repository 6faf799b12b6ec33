//! Takes secrets and users' text out of what another server says.

const HIDDEN: &str = "[hidden]";

/// A server's own words, with each secret blanked out, however its characters are escaped.
pub fn without_secrets(text: String, secrets: &[String]) -> String {
    secrets.iter().fold(text, |text, secret| {
        let mut kept = String::with_capacity(text.len());
        let mut rest = text.as_str();
        while let Some(letter) = rest.chars().next() {
            match secret.chars().try_fold(rest, after_spelling).filter(|_| !secret.is_empty()) {
                Some(after) => {
                    kept += HIDDEN;
                    rest = after;
                }
                None => {
                    kept.push(letter);
                    rest = &rest[letter.len_utf8()..];
                }
            }
        }
        kept
    })
}

/// What follows `letter` at the start of `text`: as it is, or as JSON (also inside JSON), a URL or HTML writes it.
fn after_spelling(text: &str, letter: char) -> Option<&str> {
    const MAX_BACKSLASHES: usize = 7;
    let backslashes = text.bytes().take(MAX_BACKSLASHES).take_while(|byte| *byte == b'\\').count();
    let unescaped = &text[backslashes..];
    let coded =
        |digits: Option<&str>, radix| u32::from_str_radix(digits?, radix).ok().filter(|code| *code == letter as u32);
    let entity = || text.get(2..text.bytes().take(10).position(|byte| byte == b';')?);
    match text.as_bytes() {
        [b'\\', ..] if letter == '\\' => Some(unescaped),
        [b'\\', ..] if unescaped.starts_with('u') && coded(unescaped.get(1..5), 16).is_some() => unescaped.get(5..),
        [b'\\', ..] if !letter.is_alphanumeric() => unescaped.strip_prefix(letter),
        [b'%', ..] if coded(text.get(1..3), 16).is_some() => text.get(3..),
        [b'&', b'#', ..] if coded(entity(), 10).or(coded(entity()?.get(1..), 16)).is_some() => {
            text.get(entity()?.len() + 3..)
        }
        _ => text.strip_prefix(letter),
    }
}

/// Words of errors, which say nothing about a user even if the user wrote them too.
const ERROR_WORDS: &str = "a account after again an and api are at available bad balance be been billing but by can \
    cannot capacity check connect connection content context could credit credits cuda current does down error exceed \
    exceeded exceeds exist failed flagged for found from gateway gpu had has in input insufficient internal invalid is \
    it key later length limit loading long low max maximum memory message messages model moderation must no not of on \
    oom or out output overloaded parameter per please process processing prompt quota rate reached request requests \
    required retry runner server service the this time timed timeout to token tokens too tool tools try unavailable \
    unexpected unknown unsupported upstream value was while with you your";

/// The start of an error's message, for the log. Servers quote the request, so a word that the request holds is left
/// out. With the request no longer at hand, only the usual words of errors are kept.
pub fn without_users_text(message: &str, request: Option<&[String]>) -> String {
    const MAX_CHARS: usize = 200;
    let request = request.map(|texts| texts.join("\n").to_lowercase());
    let is_safe = |word: &str| {
        let word = word.to_lowercase();
        let is_servers_own = word.is_ascii() && request.as_ref().is_some_and(|request| !request.contains(&word));
        is_servers_own || ERROR_WORDS.split(' ').any(|usual| usual == word)
    };
    // What follows is a quoted structure, whose escapes would disguise words.
    let start: String = message.chars().take_while(|letter| !"\\{".contains(*letter)).take(MAX_CHARS).collect();
    let mut kept = String::new();
    for piece in start.split_inclusive(|letter: char| !letter.is_alphanumeric()) {
        let word = piece.trim_end_matches(|letter: char| !letter.is_alphanumeric());
        let gap = piece[word.len()..].chars().filter(char::is_ascii).map(|it| if it.is_control() { ' ' } else { it });
        if word.is_empty() || is_safe(word) {
            kept.extend(word.chars().chain(gap));
        } else {
            kept += " … ";
        }
    }
    let mut words: Vec<&str> = kept.split_whitespace().collect();
    words.dedup();
    words.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_found_in_every_spelling() {
        let secrets = ["ab/cd+e=f".to_string()];
        for spelling in
            [r"ab\/cd+e=f", r"ab\\\/cd+e=f", r"\u0061b\u002Fcd\\u002be=f", "ab%2Fcd%2be%3Df", "ab&#x2F;cd&#43;e=f"]
        {
            assert_eq!(without_secrets(format!("é {spelling}&#!"), &secrets), "é [hidden]&#!", "{spelling}");
        }
    }

    #[test]
    fn an_error_keeps_its_own_words_and_loses_the_users() {
        let request = ["Okafor is out of town. PIN 4711, 秘密".to_string()];
        let logged = |message| without_users_text(message, Some(&request));
        assert_eq!(logged("CUDA out of memory. Tried 20 MiB"), "CUDA out of memory. Tried 20 MiB");
        assert_eq!(logged("bad token 'OKAFOR' near PIN 4711: 错误秘密 {\"input\": 1}"), "bad token ' … near …");
        assert_eq!(without_users_text("CUDA out of memory for Okafor", None), "CUDA out of memory for …");
    }
}
