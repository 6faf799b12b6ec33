//! What people write where a secret is to go.

use std::sync::LazyLock;

use regex::bytes::Regex;

/// A real key has its random part by then.
const READ_BYTES: usize = 80;

static MARKS: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let words =
        "example|sample|your[_-]?[a-z]{2}|change[_-]?(?:me|this|it)|replace|placeholder|dummy|redacted|insert|[_-]here";
    let variables = r"^\$[A-Z_]+$|^\$[({]|^%[\w(]+[%)]|^\{\{|^\{\w*\}|^<|^\[masked";
    Regex::new(&format!(r"(?-u)(?i:{words}|x{{5}})|\*{{3}}|\.{{3}}|{variables}")).ok()
});

pub fn is_placeholder(value: &[u8]) -> bool {
    let value = &value[..value.len().min(READ_BYTES)];
    let longest_run = value.chunk_by(|a, b| a == b).map(<[u8]>::len).max().unwrap_or(0);
    (longest_run >= 3 && longest_run * 2 > value.len()) || MARKS.as_ref().is_none_or(|marks| marks.is_match(value))
}

/// For the password of a URL, which may be short.
pub fn is_stock_password(user: &[u8], password: &[u8]) -> bool {
    const STOCK: [&str; 13] =
        ["password", "passwd", "pass", "pwd", "pw", "secret", "token", "apikey", "test", "bar", "p", "b", "port"];
    let letters: String = password.iter().filter(|it| !b"_-".contains(it)).map(|it| char::from(*it)).collect();
    let letters = letters.to_lowercase();
    let word = ["my", "your", "the", "db", "user"].iter().find_map(|start| letters.strip_prefix(start));
    STOCK.contains(&word.unwrap_or(&letters)) || password == user || is_placeholder(password)
}
