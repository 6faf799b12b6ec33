//! Each gateway names itself in a header of its calls, so that it knows a request which has come back to it.

use std::sync::LazyLock;

use http::{HeaderMap, HeaderName, HeaderValue};

const HEADER: HeaderName = HeaderName::from_static("x-pointsman-via");
const NAME_LETTERS: usize = 12;
/// Replicas behind a load balancer may pass a request round for a while before one sees it again.
const MAX_HOPS: usize = 8;

/// This process's name.
static OWN: LazyLock<HeaderValue> = LazyLock::new(|| {
    let name: String = std::iter::repeat_with(fastrand::lowercase).take(NAME_LETTERS).collect();
    HeaderValue::from_str(&name).unwrap_or(HeaderValue::from_static("pointsmanone"))
});

#[derive(Clone, Default)]
pub struct Hops(Vec<String>);

impl Hops {
    /// Only gateways' names are taken, so that no other text of a client's is passed on.
    pub fn of(headers: &HeaderMap) -> Self {
        let values = headers.get_all(HEADER).iter().filter_map(|value| value.to_str().ok());
        let is_name = |name: &&str| name.len() == NAME_LETTERS && name.bytes().all(|byte| byte.is_ascii_lowercase());
        let names = values.flat_map(|value| value.split(',')).map(str::trim).filter(is_name);
        Self(names.take(MAX_HOPS).map(String::from).collect())
    }

    pub fn is_loop(&self) -> bool {
        self.0.len() == MAX_HOPS || self.0.iter().any(|name| *OWN == *name)
    }

    /// For a call to a backend.
    pub fn header(&self) -> (HeaderName, HeaderValue) {
        if self.0.is_empty() {
            return (HEADER, OWN.clone());
        }
        let names = [self.0.join(",").as_bytes(), b",", OWN.as_bytes()].concat();
        (HEADER, HeaderValue::from_bytes(&names).unwrap_or_else(|_| OWN.clone()))
    }
}
