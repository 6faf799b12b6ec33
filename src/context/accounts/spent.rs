//! What each payer has spent in the current day, week and month.

use std::collections::HashMap;

use foldhash::fast::RandomState;

use pointsman_base::clock::DAY_MS;
use pointsman_config::Period;

use super::{Calendar, Mark, Payer};

/// Of one team. Further users share the allowance of those who name nobody, so inventing users gains nothing more.
pub const MAX_USERS: usize = 200_000;

#[derive(Clone, Copy, Default)]
struct Tally {
    /// The day whose periods the sums are of.
    day: i64,
    sums: [f64; 3],
}

impl Tally {
    fn as_of(self, calendar: Calendar) -> Self {
        let sums = std::array::from_fn(|at| if self.day >= calendar.starts[at] { self.sums[at] } else { 0.0 });
        Self { day: self.day.max(calendar.day()), sums }
    }

    fn add(&mut self, other: Self, calendar: Calendar) {
        *self = self.as_of(calendar);
        for (sum, more) in self.sums.iter_mut().zip(other.as_of(calendar).sums) {
            *sum += more;
        }
    }

    fn is_empty(self, calendar: Calendar) -> bool {
        self.as_of(calendar).sums == [0.0; 3]
    }
}

type Tallies = HashMap<Mark, Tally, RandomState>;

#[derive(Default)]
struct Users {
    named: Tallies,
    unnamed: Tally,
    swept_on: i64,
}

impl Users {
    fn add(&mut self, user: Mark, more: Tally, calendar: Calendar) {
        if self.swept_on < calendar.day() {
            self.swept_on = calendar.day();
            self.named.retain(|_, tally| !tally.is_empty(calendar));
        }
        let tally = if self.has_room_for(user) { self.named.entry(user).or_default() } else { &mut self.unnamed };
        tally.add(more, calendar);
    }

    fn has_room_for(&self, user: Mark) -> bool {
        self.named.len() < MAX_USERS || self.named.contains_key(&user)
    }
}

#[derive(Default)]
pub struct Spent {
    keys_and_teams: Tallies,
    /// By their team's unnamed user.
    users: HashMap<Mark, Users, RandomState>,
}

impl Spent {
    /// `calendar` is today's, whenever the cost came about.
    pub fn add(&mut self, payer: Payer, time_ms: i64, cost: f64, calendar: Calendar) {
        let more = Tally { day: time_ms.div_euclid(DAY_MS).min(calendar.day()), sums: [cost; 3] };
        if more.is_empty(calendar) {
            return;
        }
        let Payer::User { name, .. } = payer else {
            return self.keys_and_teams.entry(payer.mark()).or_default().add(more, calendar);
        };
        let users = self.users.entry(payer.unnamed().mark()).or_default();
        match name {
            Some(_) => users.add(payer.mark(), more, calendar),
            None => users.unnamed.add(more, calendar),
        }
    }

    pub fn absorb(&mut self, other: Self, calendar: Calendar) {
        for (payer, more) in other.keys_and_teams {
            self.keys_and_teams.entry(payer).or_default().add(more, calendar);
        }
        for (team, more) in other.users {
            let users = self.users.entry(team).or_default();
            users.unnamed.add(more.unnamed, calendar);
            for (user, more) in more.named {
                users.add(user, more, calendar);
            }
        }
    }

    /// Whom a payer's costs are put down to.
    pub fn counted_as<'a>(&self, payer: Payer<'a>) -> Payer<'a> {
        let Payer::User { name: Some(_), .. } = payer else { return payer };
        let has_room = self.users.get(&payer.unnamed().mark()).is_none_or(|users| users.has_room_for(payer.mark()));
        if has_room { payer } else { payer.unnamed() }
    }

    pub fn by(&self, payer: Payer, period: Period, calendar: Calendar) -> f64 {
        let users = || self.users.get(&payer.unnamed().mark());
        let tally = match payer {
            Payer::User { name: Some(_), .. } => users().and_then(|users| users.named.get(&payer.mark())),
            Payer::User { name: None, .. } => users().map(|users| &users.unnamed),
            Payer::Key(_) | Payer::Team(_) => self.keys_and_teams.get(&payer.mark()),
        };
        tally.map_or(0.0, |tally| tally.as_of(calendar).sums[period as usize])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn time(date: &str) -> i64 {
        pointsman_config::moment_ms(date).unwrap()
    }

    #[test]
    fn a_period_counts_only_its_own_days() {
        let wednesday = Calendar::at(time("2028-03-01"));
        assert_eq!(Period::ALL.map(|it| wednesday.next(it).to_string()), ["2028-03-02", "2028-03-06", "2028-04-01"]);
        assert_eq!(wednesday.earliest_ms(), time("2028-02-28"));
        let key = Payer::Key("a");
        let mut spent = Spent::default();
        for (date, cost) in [("2028-03-01", 4.0), ("2028-02-27T23:59:59Z", 1.0), ("2028-02-28", 2.0)] {
            spent.add(key, time(date), cost, wednesday);
        }
        let on = |date| Period::ALL.map(|period| spent.by(key, period, Calendar::at(time(date))));
        assert_eq!(on("2028-03-01"), [4.0, 6.0, 4.0]);
        assert_eq!(on("2028-03-05"), [0.0, 6.0, 4.0]);
        assert_eq!(on("2028-03-06"), [0.0, 0.0, 4.0]);
        assert_eq!(on("2028-04-01"), [0.0; 3]);
    }

    #[test]
    fn users_past_the_limit_share_one_allowance_until_the_others_have_lapsed() {
        fn user<'a>(team: &'a str, name: &'a str) -> Payer<'a> {
            Payer::User { team, name: Some(name) }
        }
        let now = time("2028-03-01");
        let today = Calendar::at(now);
        let mut read = Spent::default();
        for number in 0..MAX_USERS + 3 {
            read.add(user("a", &number.to_string()), now, 1.0, today);
        }
        let mut spent = Spent::default();
        spent.absorb(read, today);
        let of = |spent: &Spent, payer, calendar| spent.by(spent.counted_as(payer), Period::Day, calendar);
        assert_eq!(
            [user("a", "0"), user("a", "new"), user("b", "new")].map(|it| of(&spent, it, today)),
            [1.0, 3.0, 0.0]
        );
        let later = time("2028-04-03");
        spent.add(user("a", "new"), later, 5.0, Calendar::at(later));
        assert_eq!(spent.by(user("a", "new"), Period::Day, Calendar::at(later)), 5.0);
        assert_eq!(spent.users.values().map(|users| users.named.len()).sum::<usize>(), 1);
    }
}
