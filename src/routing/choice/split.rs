//! `split`: a conversation's lot picks its side, so no gateway has to remember it.

use pointsman_config::Split;
use pointsman_wire::Request;

use super::turns::BYTES_A_TOKEN;
use crate::{Choice, Expectation};

pub fn side_for(split: &Split, request: &Request) -> Choice {
    let side = split.side_of(request.lot());
    let (_, bytes) = request.repeated_bytes(request.messages().len());
    let expected = split.sides.iter().map(|(backend, share)| Expectation {
        backend: backend.name.clone(),
        score: None,
        cost: backend.price.as_ref().map(|price| (price.expected(bytes as u64 / BYTES_A_TOKEN) * 1e9).round() / 1e9),
        share: Some(*share),
    });
    let (backend, share) = &split.sides[side];
    let reason =
        format!("the conversation is among the {}% that go to `{}`", (share * 1e4).round() / 1e2, backend.name);
    Choice { candidate: side, expected: expected.collect(), reason, turn: None, features: None }
}
