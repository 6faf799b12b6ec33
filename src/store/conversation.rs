//! Which stored requests are turns of one conversation.
//!
//! A Responses request names the reply that it goes on from. Any other only repeats its history, and many users open
//! with the same words. So two turns are joined only where the later one can have no other beginning.

use std::collections::{BTreeSet, HashMap, HashSet};

use bytes::Bytes;

use pointsman_wire::{ClientApi, Request, Role};

/// A hash of a request's messages up to one of them.
type Step = blake3::Hash;

/// What a request says, without its text.
#[derive(Default)]
pub struct Said {
    /// One for each message that has text, but for instructions, in which clients put the time.
    steps: Vec<Step>,
    /// How many of the steps are the user's opening.
    opening: usize,
}

impl Said {
    pub fn in_request(api: ClientApi, body: &str) -> Self {
        let Ok(request) = Request::parse(api, &Bytes::copy_from_slice(body.as_bytes())) else { return Self::default() };
        let mut hasher = blake3::Hasher::new();
        hasher.update(api.name().as_bytes()).update(request.user().bytes());
        let mut said = Self::default();
        for message in request.messages().iter().filter(|message| !message.role.instructs()) {
            let text = message.text();
            if text.is_empty() {
                continue;
            }
            if said.opening == said.steps.len() && message.role == Role::User {
                said.opening += 1;
            }
            said.steps.push(hasher.update(&text.len().to_le_bytes()).update(text.as_bytes()).finalize());
        }
        said
    }
}

/// A recording or a stored response. Those of one request are two turns with one `request_id`.
#[derive(Default)]
pub struct Turn {
    pub request_id: Option<String>,
    /// Set for a stored response.
    pub serial: Option<u64>,
    pub time_ms: i64,
    pub said: Said,
    /// What it says with its own answer, if that is stored.
    pub answered: Said,
    /// The responses that have the id which it names as its past. There are several only if a backend repeats its ids.
    pub follows: Vec<u64>,
}

impl Turn {
    pub fn recorded(request_id: String, time_ms: i64, said: Said) -> Self {
        Self { request_id: Some(request_id), time_ms, said, ..Self::default() }
    }

    /// Recordings are masked and responses are not, so only turns of one table can be compared.
    fn place(&self, step: Step) -> (bool, Step) {
        (self.serial.is_some(), step)
    }
}

#[derive(Default)]
pub struct Conversation {
    pub request_ids: BTreeSet<String>,
    pub serials: BTreeSet<u64>,
    /// The requests that may be turns of it, or of someone else's that begins with the same words.
    pub doubtful: BTreeSet<String>,
}

/// Of one key's `turns`, those that are certainly in the conversation of this request.
pub fn conversation_of(request_id: &str, turns: &[Turn]) -> Conversation {
    let mut groups = Groups((0..turns.len()).collect());
    let mut by_request = HashMap::new();
    for (position, turn) in turns.iter().enumerate() {
        if let Some(id) = &turn.request_id {
            groups.join(position, *by_request.entry(id.as_str()).or_insert(position));
        }
    }
    let mut doubts = Vec::new();
    for (position, earlier) in beginnings(turns) {
        match earlier.is_certain && earlier.turns.iter().all(|other| groups.of(*other) == groups.of(earlier.turns[0])) {
            true => groups.join(position, earlier.turns[0]),
            false => doubts.push((position, earlier.turns)),
        }
    }

    let mut conversation = Conversation { request_ids: [request_id.to_string()].into(), ..Conversation::default() };
    let Some(own) = by_request.get(request_id).map(|position| groups.of(*position)) else { return conversation };
    let is_own: Vec<bool> = (0..turns.len()).map(|position| groups.of(position) == own).collect();
    for (turn, _) in turns.iter().zip(&is_own).filter(|(_, is_own)| **is_own) {
        conversation.request_ids.extend(turn.request_id.clone());
        conversation.serials.extend(turn.serial);
    }
    for (later, earlier) in doubts {
        let others = match is_own[later] {
            true => earlier,
            false if earlier.iter().any(|other| is_own[*other]) => vec![later],
            false => continue,
        };
        let others = others.into_iter().filter(|other| !is_own[*other]);
        conversation.doubtful.extend(others.filter_map(|other| turns[other].request_id.clone()));
    }
    conversation
}

/// The turns that one may have gone on from. There is at least one.
struct Beginning {
    turns: Vec<usize>,
    /// False if the turn may as well go on from a request that was never stored.
    is_certain: bool,
}

/// For each turn that has any, the oldest first.
fn beginnings(turns: &[Turn]) -> Vec<(usize, Beginning)> {
    let mut by_response = HashMap::new();
    let mut by_ending = HashMap::<_, Vec<usize>>::new();
    let mut sequels = HashMap::<_, HashSet<Step>>::new();
    for (position, turn) in turns.iter().enumerate() {
        by_response.extend(turn.serial.map(|serial| (serial, position)));
        let Said { steps, opening } = &turn.said;
        if let Some(last) = steps.last() {
            by_ending.entry(turn.place(*last)).or_default().push(position);
        }
        // The user's second message, after the answer to the first.
        if let Some((first, second)) = opening.checked_sub(1).map(|at| steps[at]).zip(steps.get(opening + 1)) {
            sequels.entry(turn.place(first)).or_default().insert(*second);
        }
    }
    let linked: HashSet<_> = turns.iter().filter(|it| !it.follows.is_empty()).flat_map(|it| &it.request_id).collect();

    let by_text = |turn: &Turn| {
        let (_, history) = turn.said.steps.split_last()?;
        let (at, mut earlier) = history.iter().enumerate().rev().find_map(|(at, step)| {
            let ending_here = by_ending.get(&turn.place(*step))?.iter().copied();
            let earlier: Vec<usize> = ending_here.filter(|other| turns[*other].time_ms <= turn.time_ms).collect();
            (!earlier.is_empty()).then_some((at, earlier))
        })?;
        let is_quoted = |other: &usize| turns[*other].answered.steps.last().is_some_and(|it| history.contains(it));
        if earlier.iter().any(is_quoted) {
            earlier.retain(is_quoted);
            return Some(Beginning { turns: earlier, is_certain: true });
        }
        let is_common_opening =
            at < turn.said.opening && sequels.get(&turn.place(history[at])).is_some_and(|all| all.len() > 1);
        Some(Beginning { turns: earlier, is_certain: !is_common_opening })
    };
    let each = turns.iter().enumerate().filter_map(|(position, turn)| {
        let named: Vec<usize> = turn.follows.iter().filter_map(|serial| by_response.get(serial).copied()).collect();
        let beginning = match named.is_empty() {
            false => Beginning { turns: named, is_certain: true },
            true if turn.request_id.as_ref().is_some_and(|id| linked.contains(id)) => return None,
            true => by_text(turn)?,
        };
        Some((position, beginning))
    });
    let mut all: Vec<_> = each.collect();
    all.sort_by_key(|(position, _)| (turns[*position].time_ms, turns[*position].said.steps.len()));
    all
}

/// Disjoint sets of turns. Each turn leads to another of its set, and one of them to itself.
struct Groups(Vec<usize>);

impl Groups {
    fn of(&mut self, mut turn: usize) -> usize {
        while self.0[turn] != turn {
            self.0[turn] = self.0[self.0[turn]];
            turn = self.0[turn];
        }
        turn
    }

    fn join(&mut self, one: usize, other: usize) {
        let one = self.of(one);
        let other = self.of(other);
        self.0[one] = other;
    }
}
