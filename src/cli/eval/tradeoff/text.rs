//! The trade-off as a table.

use pointsman_base::error::counted;
use pointsman_config::Price;

use super::curve::{Point, Routed, Tradeoff};
use crate::output::{amount, section};

pub fn render(tradeoff: &Tradeoff) -> String {
    let best = tradeoff.backends.values().map(|point| point.quality).fold(1e-12, f64::max);
    let row = |name: String, point: &Point, random_mix: Option<f64>| {
        let used = point.shares.iter().filter(|(_, share)| (0.005..0.995).contains(*share));
        let mut shares: Vec<String> = used.map(|(name, share)| format!("{name} {:.0}%", 100.0 * share)).collect();
        shares.extend(point.shares.iter().filter(|(_, share)| **share >= 0.995).map(|(name, _)| name.to_string()));
        let random_mix = random_mix.map(|quality| format!("{quality:.3}")).unwrap_or_default();
        let quality = format!("{:.3}", point.quality);
        let of_best = format!("{:.1}%", 100.0 * point.quality / best);
        vec![name, quality, of_best, amount(point.cost), random_mix, shares.join(", ")]
    };
    let header = ["", "score", "of the best", "cost", "random mix", "calls"].map(String::from).into();
    let singles = tradeoff.backends.iter().map(|(name, point)| row(format!("only {name}"), point, None));
    let mut settings: Vec<&Routed> =
        tradeoff.settings.iter().filter(|it| it.asked != tradeoff.configured.asked).collect();
    settings.insert(settings.partition_point(|it| it.asked > tradeoff.configured.asked), &tradeoff.configured);
    let settings = settings.into_iter().map(|it| {
        let mark = if it.asked == tradeoff.configured.asked { " *" } else { "" };
        row(format!("quality: {}{mark}", it.asked.unwrap_or_default()), &it.point, Some(it.random_mix))
    });
    let rows =
        [header].into_iter().chain(singles).chain(settings).chain([row("oracle".into(), &tradeoff.oracle, None)]);
    let unit = match tradeoff.is_priced {
        true => format!("Cost is for 1,000 prompts with answers of {} tokens", Price::USUAL_OUTPUT_TOKENS),
        false => "Not every backend has a price, so its cost is its place in the list, from 0".into(),
    };
    let notes = format!(
        "\n* is the setting in use. {unit}.\nThe random mix costs the same and reads no prompt. The oracle knows the scores.\n"
    );
    [basis(tradeoff), section("Quality against cost", rows), notes, verdict(tradeoff)].concat()
}

fn basis(tradeoff: &Tradeoff) -> String {
    let basis = match (tradeoff.learned_from, tradeoff.held_out) {
        (0, _) => "by the built-in estimate of difficulty".into(),
        (outcomes, 0) => format!("by {outcomes} other outcomes"),
        (outcomes, held_out) => format!(
            "by {outcomes} outcomes. The {held_out} that are among those are each left out of their own estimate"
        ),
    };
    format!("{}, routed {basis}.\n", counted(tradeoff.cases, "prompt"))
}

fn verdict(tradeoff: &Tradeoff) -> String {
    let gap = tradeoff.gap.as_ref().map(|gap| {
        format!(
            "Of the gap from {} to {}, routing recovers {:.3} on average (APGR), and a random mix 0.500.\n\
             Half of it takes {:.1}% of the calls, and 80% of it {:.1}%.\n",
            gap.cheapest,
            gap.best,
            gap.apgr,
            100.0 * gap.calls_for_half,
            100.0 * gap.calls_for_80_percent
        )
    });
    let difference =
        format!("{:+.3} ± {:.3} in score at the same cost", tradeoff.advantage, tradeoff.advantage_uncertainty);
    let verdict = match tradeoff.beats_random_mix {
        true => format!("Routing beats the random mix: {difference}."),
        false => format!(
            "Routing does not beat the random mix: {difference}. More outcomes may help, or one backend may do."
        ),
    };
    format!("\n{}{verdict}", gap.unwrap_or_default())
}
