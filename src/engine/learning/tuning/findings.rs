//! What the teacher's labels show, and what they would change.

use std::{cmp::Reverse, collections::BTreeMap};

use pointsman_base::error::Fault;
use pointsman_config::RouteId;
use pointsman_context::storage::Learned;
use pointsman_routing::evaluation::Share;

use super::{Label, Tuning};
use crate::{
    experiments::discovery::{Group, LIKENESS, Unmatched, grouped},
    learning::effect::{broken_tests, named_tests},
};

pub struct Findings {
    /// What to store. The labels that were held out are among them.
    pub rows: Vec<Learned>,
    pub labelled: usize,
    /// On the labels that were held out.
    pub before: Share,
    pub after: Share,
    /// Two routes, and how often the gateway chose one where the teacher chose the other. The commonest first.
    pub confusions: Vec<([RouteId; 2], usize)>,
    /// Groups of like requests that the teacher gave to the default. The largest first.
    pub missing: Vec<Group>,
    /// Why the labels must not be applied, if so.
    pub harm: Option<String>,
    /// Calls that gave no label.
    pub failures: Vec<Fault>,
}

impl Findings {
    pub(super) async fn of(
        tuning: &Tuning<'_>,
        held_out: &[Label],
        taught: &[Label],
        failures: Vec<Fault>,
    ) -> Result<Self, Fault> {
        let config = &tuning.before.config;
        let route_before = |at: usize| tuning.pool[at].screened.route;
        let positions: Vec<usize> = held_out.iter().map(|(at, _)| *at).collect();
        let decided = tuning.decided(&tuning.having(taught).await?, &positions).await?;
        let each =
            held_out.iter().zip(decided).map(|((at, label), (now, _))| (route_before(*at) == *label, now == *label));
        let (before, after): (Vec<bool>, Vec<bool>) = each.unzip();

        let all = [held_out, taught].concat();
        let mut pairs = BTreeMap::<[RouteId; 2], usize>::new();
        for (own, label) in all.iter().map(|(at, label)| (route_before(*at), *label)).filter(|(own, it)| own != it) {
            *pairs.entry([own.min(label), own.max(label)]).or_default() += 1;
        }
        let mut confusions: Vec<_> = pairs.into_iter().collect();
        confusions.sort_by_key(|(_, count)| Reverse(*count));
        let unmatched = all.iter().filter(|(_, label)| *label == config.routing.default).map(|(at, _)| Unmatched {
            text: tuning.pool[*at].screened.text.clone(),
            routes: vec![config.names_of(&[route_before(*at)])],
        });
        let missing = grouped(unmatched.collect(), all.len(), config, &tuning.gateway.services, LIKENESS).await?;

        let broken = broken_tests(tuning.gateway, tuning.before, &tuning.having(&all).await?).await?;
        let harm = match () {
            () if !broken.is_empty() => Some(format!("they break {}", named_tests(&broken))),
            () if is_worse(&before, &after) => Some("they make routing worse".into()),
            () => None,
        };
        let before = Share::of(before);
        let after = Share::of(after);
        Ok(Self { rows: tuning.rows(&all), labelled: all.len(), before, after, confusions, missing, harm, failures })
    }
}

/// Whether more are lost than gained, by more than the standard error of that difference.
fn is_worse(before: &[bool], after: &[bool]) -> bool {
    let count = |change| before.iter().zip(after).filter(|(was, is)| (**was, **is) == change).count() as f64;
    let lost = count((true, false));
    let gained = count((false, true));
    lost - gained > (lost + gained).sqrt()
}
