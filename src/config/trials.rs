//! A route's `split` and `shadow`, as they are resolved.

use std::sync::Arc;

use pointsman_wire::LOTS;

use super::{Action, Backend, Model};

pub struct Split {
    /// In the order in which they are written, each with its share of 1.
    pub sides: Vec<(Arc<Backend>, f64)>,
    /// The route's action on each side.
    pub actions: Vec<Action>,
    side_of_lot: Vec<u8>,
}

pub struct Shadow {
    /// It has no fallbacks, so that its failures show.
    pub model: Model,
    pub share: f64,
    pub max_in_flight: usize,
}

impl Split {
    pub const MAX_SIDES: usize = 16;

    pub fn new(sides: Vec<(Arc<Backend>, f64)>, actions: Vec<Action>) -> Self {
        Self { side_of_lot: allotted(&sides.iter().map(|(_, share)| *share).collect::<Vec<_>>()), sides, actions }
    }

    pub fn side_of(&self, lot: u16) -> usize {
        self.side_of_lot[usize::from(lot) % LOTS].into()
    }
}

/// Each later side grows from a start of its own, and the first has what is left. So a share that is raised at the
/// first's expense keeps all its lots, and moves no other side's.
fn allotted(shares: &[f64]) -> Vec<u8> {
    let mut sides = vec![0; LOTS];
    let mut lacking = Vec::new();
    let room = LOTS / shares.len().saturating_sub(1).max(1);
    for (side, share) in (1..).zip(shares.iter().skip(1)) {
        let wanted = (share * LOTS as f64).round() as usize;
        sides[usize::from(side - 1) * room..][..wanted.min(room)].fill(side);
        lacking.extend(std::iter::repeat_n(side, wanted.saturating_sub(room)));
    }
    // Rounding must leave no lot to a first side that is switched off.
    let largest = (1..).zip(shares.iter().skip(1)).max_by(|a, b| a.1.total_cmp(b.1)).map(|(side, _)| side);
    let rest = largest.filter(|_| shares[0] == 0.0).into_iter().cycle();
    let free = sides.iter_mut().rev().filter(|side| **side == 0);
    for (lot, side) in free.zip(lacking.into_iter().chain(rest)) {
        *lot = side;
    }
    sides
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_side_gets_its_share_and_a_raise_moves_only_lots_of_the_first() {
        for (second, third) in (0..=20).flat_map(|a| (0..=20 - a).map(move |b| (a, b))) {
            let lots = |second: i32, third: i32| {
                allotted(&[20 - second - third, second, third].map(|it| f64::from(it) / 20.0))
            };
            let before = lots(second, third);
            let counts = [1, 2].map(|side| before.iter().filter(|it| **it == side).count() as i32);
            assert_eq!(counts, [second * 500, third * 500]);
            if second + third < 20 {
                for (raised, after) in [(1, lots(second + 1, third)), (2, lots(second, third + 1))] {
                    assert!(before.iter().zip(&after).all(|(old, new)| old == new || (*old, *new) == (0, raised)));
                }
            }
        }
        assert!(!allotted(&[0.0, 1.0 / 3.0, 1.0 / 3.0, 1.0 / 3.0]).contains(&0));
    }
}
