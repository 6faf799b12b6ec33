//! The order in which the encoder takes its work, so that a short request never waits behind a long one.

use std::collections::VecDeque;

use tokio::time::Instant;

/// A queue that has had this many turns in a row gives one to those behind it, so that none starves.
const TURNS_IN_A_ROW: usize = 3;
/// How far down its queue a job looks for company.
const MAX_REACH: usize = 32;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Priority {
    /// A request with no earlier turns.
    #[default]
    Opening,
    /// The first few texts of a conversation, which are all that is new as a rule.
    Conversation,
    /// What a request needs beyond its first few texts.
    History,
    /// No request waits for it.
    Bulk,
}

/// How soon a piece of work is wanted.
#[derive(Debug, Clone, Copy, Default)]
pub struct Urgency {
    pub priority: Priority,
    /// The request is refused if it is still waiting then.
    pub deadline: Option<Instant>,
}

impl Urgency {
    pub fn is_overdue(self) -> bool {
        self.deadline.is_some_and(|deadline| deadline < Instant::now())
    }
}

struct Queue<Job> {
    jobs: VecDeque<(Option<Instant>, Job)>,
    turns_in_a_row: usize,
}

/// One for each priority.
pub struct Queues<Job>([Queue<Job>; 4]);

impl<Job> Default for Queues<Job> {
    fn default() -> Self {
        Self(std::array::from_fn(|_| Queue { jobs: VecDeque::new(), turns_in_a_row: 0 }))
    }
}

impl<Job> Queues<Job> {
    pub fn waiting(&self, priority: Priority) -> usize {
        self.0[priority as usize].jobs.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|queue| queue.jobs.is_empty())
    }

    pub fn push(&mut self, Urgency { priority, deadline }: Urgency, job: Job) {
        let jobs = &mut self.0[priority as usize].jobs;
        // The oldest request's history comes first. In equal shares, all would be refused when few need be.
        let is_earlier =
            |(other, _): &(Option<Instant>, Job)| deadline.is_none() || other.is_some_and(|it| Some(it) <= deadline);
        let position = if priority == Priority::History { jobs.partition_point(is_earlier) } else { jobs.len() };
        jobs.insert(position, (deadline, job));
    }

    /// The next job, and those waiting close behind it that `joins` accepts. It is shown the next job first.
    pub fn pop(&mut self, mut joins: impl FnMut(&Job) -> bool) -> Option<Vec<Job>> {
        let waiting = || (0..self.0.len()).filter(|index| !self.0[*index].jobs.is_empty());
        let index = waiting().find(|index| self.0[*index].turns_in_a_row < TURNS_IN_A_ROW).or(waiting().next_back())?;
        for ahead in self.0[..index].iter_mut() {
            ahead.turns_in_a_row = 0;
        }
        let queue = &mut self.0[index];
        queue.turns_in_a_row = (queue.turns_in_a_row + 1).min(TURNS_IN_A_ROW);
        let (_, first) = queue.jobs.pop_front()?;
        let reach = if joins(&first) { MAX_REACH } else { 0 };
        let mut batch = vec![first];
        let mut passed_over = 0;
        for _ in 0..reach.min(queue.jobs.len()) {
            if joins(&queue.jobs[passed_over].1) {
                batch.extend(queue.jobs.remove(passed_over).map(|(_, job)| job));
            } else {
                passed_over += 1;
            }
        }
        Some(batch)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn queued(work: &[(Priority, Option<u64>, &str)]) -> Queues<char> {
        let mut queues = Queues::default();
        let now = Instant::now();
        for (priority, seconds, jobs) in work {
            let urgency = Urgency { priority: *priority, deadline: seconds.map(|it| now + Duration::from_secs(it)) };
            for job in jobs.chars() {
                queues.push(urgency, job);
            }
        }
        queues
    }

    fn order_of(work: &[(Priority, Option<u64>, &str)]) -> String {
        let mut queues = queued(work);
        std::iter::from_fn(|| queues.pop(|_| false)).flatten().collect()
    }

    #[test]
    fn jobs_join_only_their_own_priority_and_the_rest_keep_their_order() {
        let mut queues = queued(&[(Priority::Bulk, None, "de"), (Priority::Opening, None, "1a2b3c")]);
        let batches = std::iter::from_fn(|| queues.pop(char::is_ascii_alphabetic));
        assert_eq!(batches.map(String::from_iter).collect::<Vec<_>>(), ["1", "abc", "2", "de", "3"]);
    }

    #[test]
    fn short_requests_go_first_and_none_starves() {
        let work =
            [(Priority::Bulk, None, "bb"), (Priority::History, None, "hhhh"), (Priority::Opening, None, "ooooooo")];
        assert_eq!(order_of(&work), "ooohooohohbhb");
    }

    #[test]
    fn the_oldest_request_finishes_its_history_first() {
        let work =
            [(None, "d"), (Some(8), "c"), (Some(2), "ab"), (None, "e")].map(|it| (Priority::History, it.0, it.1));
        assert_eq!(order_of(&work), "abcde");
    }
}
