//! One recording, from the request's decision until it is fit to be stored.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use http::HeaderName;
use parking_lot::Mutex;
use tokio::sync::OwnedSemaphorePermit;

use pointsman_base::clock::unix_time_ms;
use pointsman_config::{Backend, Price};
use pointsman_context::{Encodings, RequestContext, accounts::Account, storage::Recording};
use pointsman_routing::{Decision, has_history, shortened};
use pointsman_sensitive::with_stand_ins;
use pointsman_similarity::rounded;
use pointsman_wire::{ClientApi, Json, Masking, Request, Role, Usage, abridged, masked};

use super::{Destination, Recorder, reenact};
use crate::{
    gateway::{Gateway, Snapshot},
    learning::MAX_TEXT_BYTES,
    pipeline::{Decided, Origin},
};

/// All that a grader reads.
const MAX_ANSWER_BYTES: usize = 16_000;
/// What a draft takes besides its body.
const OVERHEAD_BYTES: usize = 2048;
/// A header whose name has one of these words is taken to hold a credential.
const CREDENTIAL_WORDS: [&str; 12] = [
    "authorization",
    "auth",
    "key",
    "apikey",
    "token",
    "secret",
    "password",
    "cookie",
    "signature",
    "jwt",
    "credential",
    "credentials",
];

/// It is queued for writing when the last holder lets go: the reply, or the shadow's copy.
pub struct Draft {
    recorder: Arc<Recorder>,
    context: Arc<RequestContext>,
    /// With the room that it holds until it is written.
    unmasked: Mutex<Option<(Unmasked, OwnedSemaphorePermit)>>,
}

pub(super) struct Unmasked {
    row: Recording,
    api: ClientApi,
    body: Json,
    /// Without credentials.
    headers: Vec<(HeaderName, String)>,
    answers: BTreeMap<Arc<str>, String>,
    backend: Option<Arc<Backend>>,
    /// Of the snapshot that decided.
    revision: u64,
    is_degraded: bool,
    is_private: bool,
}

impl Recorder {
    /// `None` if the request is not to be recorded. `draw` is its random number, from 0 to 1.
    pub fn draft(self: &Arc<Self>, decided: &Decided, draw: f64) -> Option<Arc<Draft>> {
        let Decided { request, decision, origin: Origin { caller, snapshot, context } } = decided;
        let config = &snapshot.config;
        let settings = config.ledger.record.filter(|settings| draw < settings.share)?;
        if caller.is_admin || !context.clearance.may_record() {
            return None;
        }
        let vectors = context.encodings.get().map(Encodings::to_bytes).unwrap_or_default();
        let Some(room) = self.take_room(request.body_size() + vectors.len() + OVERHEAD_BYTES) else {
            self.writer.sink.count("dropped", 1);
            return None;
        };
        let headers = caller.headers.iter().map(|(name, value)| {
            let is_credential = name.as_str().split(['-', '_']).any(|word| CREDENTIAL_WORDS.contains(&word));
            (
                name.clone(),
                if is_credential { "[masked secret]".into() } else { String::from_utf8_lossy(value.as_bytes()).into() },
            )
        });
        let time_ms = unix_time_ms();
        let mut row = Recording {
            time_ms,
            expires_ms: time_ms + settings.keep.as_millis() as i64,
            request_id: context.trace.id_text().into(),
            key: caller.key_name().map(String::from),
            team: caller.team_name().map(String::from),
            user: caller.user.as_deref().map(String::from),
            api: request.api().name().into(),
            lot: request.lot(),
            is_diverted: caller.diverted_to.is_some(),
            has_history: has_history(request),
            vectors,
            ..Recording::default()
        };
        let unmasked = Unmasked {
            backend: note_decision(&mut row, decision, snapshot),
            row,
            api: request.api(),
            body: request.body(),
            headers: headers.collect(),
            answers: BTreeMap::new(),
            revision: snapshot.revision,
            is_degraded: decision.degraded,
            is_private: false,
        };
        Some(Arc::new(Draft {
            recorder: self.clone(),
            context: context.clone(),
            unmasked: Mutex::new(Some((unmasked, room))),
        }))
    }
}

fn note_decision(row: &mut Recording, decision: &Decision, snapshot: &Snapshot) -> Option<Arc<Backend>> {
    let Destination { route, backend } = Destination::of(decision, &snapshot.config);
    row.route = route;
    row.backend = backend.as_ref().map(|backend| backend.name.to_string());
    row.stage = decision.stage.name().into();
    row.reason = decision.reason.clone();
    row.confidence = rounded(decision.confidence);
    backend
}

impl Draft {
    pub fn answered(&self, backend: &Arc<str>, text: String) {
        if let Some((unmasked, room)) = &mut *self.unmasked.lock()
            && let Some(more) = self.recorder.take_room(text.len())
        {
            room.merge(more);
            unmasked.answers.insert(backend.clone(), text);
        }
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let unmasked = self.unmasked.get_mut().take();
        // A route that took over may have `record: false`.
        if let Some((mut unmasked, room)) = unmasked.filter(|_| self.context.clearance.may_record()) {
            unmasked.is_private = !self.context.clearance.may_keep_in_clear();
            // What any backend in the place of the one that answered would have been charged for.
            let is_answer = |call: &Account| matches!(call.outcome, "ok" | "cancelled") && call.purpose.answers();
            unmasked.row.usage = self.context.trace.usage(is_answer);
            self.recorder.queue(unmasked, room);
        }
    }
}

impl Unmasked {
    /// `None` if the masked body is no longer a request.
    pub async fn masked(&self, gateway: &Gateway) -> Option<Recording> {
        let mut row = self.row.clone();
        let mut backend = self.backend.clone();
        let snapshot = gateway.snapshot();
        let gate = snapshot.gate();
        let mut masking = Masking {
            masker: gate.masker(),
            document_as_text: &|document| gate.stand_in_for(document),
            hides_ids: self.is_private && self.api == ClientApi::Responses,
        };
        row.body = masked(&self.body, &mut masking);
        let mut masker = masking.masker;
        let headers = self.headers.iter().map(|(name, value)| (name.as_str(), masker.masked(value)));
        row.headers = Json::of(&headers.collect::<Vec<_>>()).to_string();
        let answers =
            self.answers.iter().map(|(name, it)| (name, abridged(&masker.masked(it), MAX_ANSWER_BYTES).into_owned()));
        row.answers =
            Some(answers.collect::<BTreeMap<_, _>>()).filter(|it| !it.is_empty()).map(|it| Json::of(&it).to_string());

        let mut request = Request::parse(self.api, &Bytes::copy_from_slice(row.body.as_bytes())).ok()?;
        request = snapshot.router.with_notes_marked(&request).unwrap_or(request);
        request.owner = row.key.as_deref().map(Into::into);
        row.conversation = request.conversation_id().map(u64::cast_signed);
        row.text = shortened(&request.latest_user_text(), MAX_TEXT_BYTES, &snapshot.config);
        if backend.is_none() {
            let prompt = request.estimated_tokens() as u64;
            row.usage = Usage { prompt, completion: Price::USUAL_OUTPUT_TOKENS, ..Usage::default() };
        }
        // A replay sees only what is stored. Its decision on that is the one to compare with, so that masking alone
        // never shows as a change.
        let mut rules = snapshot.config.routes.iter().flat_map(|route| &route.rules);
        let is_masked = row.body.as_bytes() != self.body.bytes();
        if is_masked && !Request::parse(self.api, self.body.bytes()).is_ok_and(|raw| says_the_same(&raw, &request)) {
            row.vectors.clear();
        }
        let is_altered = is_masked
            || matches!(with_stand_ins(&row.body), Cow::Owned(_))
            || rules.any(|rule| !rule.headers.is_empty() || !rule.header_patterns.is_empty());
        if (is_altered || self.is_degraded) && snapshot.revision == self.revision {
            let context = gateway.internal_context();
            match reenact(&row, &snapshot, &context).await {
                Ok(Ok(decision)) if !decision.was_judged => backend = note_decision(&mut row, &decision, &snapshot),
                Ok(Err(reason)) => {
                    row.route = Snapshot::REFUSED.into();
                    row.reason = reason;
                    row.backend = None;
                    backend = None;
                }
                _ => {}
            }
            row.vectors = context.encodings.get().map(Encodings::to_bytes).unwrap_or_default();
        }
        row.cost = Destination::cost_at(backend.as_deref(), &row, &snapshot.config);
        Some(row)
    }
}

/// In all the messages that the encoder may have read.
fn says_the_same(one: &Request, other: &Request) -> bool {
    let mut pairs = one.messages().iter().zip(other.messages());
    pairs.all(|(one, other)| one.role.instructs() || one.role == Role::Tool || one.text() == other.text())
}
