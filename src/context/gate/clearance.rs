//! What the gate knows of one request. It only ever becomes stricter.

use std::sync::Arc;

use parking_lot::Mutex;

use pointsman_config::{Backend, Seal};

use super::Watch;

#[derive(Default)]
pub struct Clearance(Mutex<State>);

#[derive(Clone, Default)]
struct State {
    /// The guards that apply to this caller, and the origin of the request that has been read for them.
    watches: Option<(Vec<Watch>, Option<u64>)>,
    seal: Option<Arc<Seal>>,
    /// The seal came after the decision, with something that the gateway added.
    is_taken_over: bool,
    /// A guard or a `contains` rule has caught it.
    is_private: bool,
    /// Its key or its route has `record: false`.
    is_withheld: bool,
}

impl Clearance {
    /// For a shadow's copy.
    pub fn copy(&self) -> Self {
        Self(Mutex::new(self.0.lock().clone()))
    }

    /// `read` is the origin of the request that the gate has read already, if it has.
    pub fn watch(&self, watches: Vec<Watch>, read: Option<u64>) {
        self.0.lock().watches = Some((watches, read));
    }

    pub fn keep_private(&self) {
        self.0.lock().is_private = true;
    }

    pub fn withhold(&self) {
        self.0.lock().is_withheld = true;
    }

    pub fn seal(&self) -> Option<Arc<Seal>> {
        self.0.lock().seal.clone()
    }

    /// The guard that has taken over from the route that was decided on.
    pub fn taken_over_by(&self) -> Option<Arc<Seal>> {
        let state = self.0.lock();
        state.seal.clone().filter(|_| state.is_taken_over)
    }

    pub fn may_reach(&self, backend: &Backend) -> bool {
        self.0.lock().seal.as_ref().is_none_or(|seal| seal.admits(backend))
    }

    /// Whether its text may be recorded or logged at all, once private data is masked.
    pub fn may_record(&self) -> bool {
        !self.0.lock().is_withheld
    }

    pub fn may_keep_in_clear(&self) -> bool {
        let state = self.0.lock();
        !state.is_withheld && !state.is_private
    }

    pub(super) fn watches(&self) -> Option<(Vec<Watch>, Option<u64>)> {
        self.0.lock().watches.clone()
    }

    pub(super) fn seal_with(&self, seal: Arc<Seal>) {
        self.0.lock().seal.get_or_insert(seal);
    }

    pub(super) fn take_over(&self, seal: Arc<Seal>) {
        let mut state = self.0.lock();
        state.seal = Some(seal);
        state.is_taken_over = true;
        state.is_private = true;
    }
}
