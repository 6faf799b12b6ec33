//! Values that are written as text. No error repeats its input, which may hold a secret.

use std::{
    net::{Ipv4Addr, SocketAddr},
    time::Duration,
};

use chrono::{DateTime, NaiveDate, NaiveTime};
use http::{HeaderName, HeaderValue};
use url::Url;

const MAX_DURATION: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

pub fn duration(text: &str) -> Result<Duration, String> {
    let parsed = humantime::parse_duration(text).ok().filter(|parsed| !parsed.is_zero() && *parsed <= MAX_DURATION);
    parsed.ok_or_else(|| "expected a duration above zero with its unit, such as 500ms, 5s or 2m".into())
}

/// A date's beginning in UTC, or an RFC 3339 time, in milliseconds since 1970.
pub fn moment_ms(text: &str) -> Option<i64> {
    let date = text.parse::<NaiveDate>().map(|date| date.and_time(NaiveTime::MIN).and_utc());
    date.or_else(|_| DateTime::parse_from_rfc3339(text).map(|time| time.to_utc())).ok().map(|it| it.timestamp_millis())
}

pub fn size(text: &str) -> Result<usize, String> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = match unit.to_lowercase().as_str() {
        "" | "b" => 1.0,
        "kb" => 1e3,
        "mb" => 1e6,
        "gb" => 1e9,
        "k" | "ki" | "kib" => 1024.0,
        "m" | "mi" | "mib" => 1024_f64.powi(2),
        "g" | "gi" | "gib" => 1024_f64.powi(3),
        _ => f64::NAN,
    };
    let bytes =
        number.trim().parse::<f64>().ok().map(|number| number * unit).filter(|bytes| (0.0..1e12).contains(bytes));
    bytes.map(|bytes| bytes as usize).ok_or_else(|| "expected a size such as 512KiB or 32MiB".into())
}

pub fn address(text: &str) -> Result<SocketAddr, String> {
    let local = || Some((Ipv4Addr::LOCALHOST, text.strip_prefix("localhost:")?.parse().ok()?).into());
    text.parse().ok().or_else(local).ok_or_else(|| "expected an IP address and a port, such as 127.0.0.1:8080".into())
}

pub fn http_url(text: &str) -> Result<Url, String> {
    match Url::parse(text.trim()) {
        Ok(url) if !url.username().is_empty() || url.password().is_some() => {
            Err("put credentials in `api_key` or `headers`, and not in the URL".into())
        }
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
            Err("the URL must start with http:// or https://".into())
        }
        Err(error) => Err(format!("not a valid URL: {error}")),
    }
}

/// Names go into headers, logs and metric labels.
pub fn name(text: &str) -> Result<(), &'static str> {
    let valid = (1..=128).contains(&text.len()) && text.trim() == text && !text.contains(char::is_control);
    valid.then_some(()).ok_or("a name is 1 to 128 bytes on one line, with no space at either end")
}

pub fn key_name(text: &str) -> Result<(), &'static str> {
    if text == crate::SIGNED_IN { Err("this name stands for those who sign in") } else { name(text) }
}

pub fn header_name(text: &str) -> Result<HeaderName, &'static str> {
    HeaderName::try_from(text).map_err(|_| "not a valid header name")
}

pub fn secret_header(text: &str) -> Result<HeaderValue, &'static str> {
    let mut value = HeaderValue::from_str(text.trim()).map_err(|_| "a header's value must be one line of text")?;
    value.set_sensitive(true);
    Ok(value)
}

/// What must be blanked out if a server quotes it: keys, headers' values, and the secret parts of URLs.
pub fn secrets<'a>(values: impl IntoIterator<Item = String>, urls: impl IntoIterator<Item = &'a Url>) -> Vec<String> {
    /// Shorter values are not secrets, and blanking them out would garble a server's messages.
    const MIN_LENGTH: usize = 8;
    let mut secrets: Vec<String> = values.into_iter().map(|value| value.trim_start_matches("Bearer ").into()).collect();
    for url in urls {
        secrets.extend(url.query_pairs().filter(|(name, _)| name != "api-version").map(|(_, value)| value.into()));
    }
    secrets.retain(|secret| secret.len() >= MIN_LENGTH);
    secrets
}
