//! A replay for a terminal, and for a pull request.

use pointsman_base::error::counted;
use pointsman_engine::experiments::replay::{Move, Replay};

use crate::{
    output::{amount, one_line, section},
    test,
};

/// Keeps a comment well within what code hosts take.
const MAX_MOVES: usize = 20;
const MAX_TESTS: usize = 20;

fn share(count: usize, replay: &Replay) -> String {
    format!("{:.1}%", 100.0 * count as f64 / replay.requests.max(1) as f64)
}

fn signed(change: f64) -> String {
    format!("{}{}", if change > 1e-10 { "+" } else { "" }, amount(change))
}

/// It holds none of the users' words, and no name.
fn summary(replay: &Replay) -> Vec<String> {
    let Replay { requests, changed, needs_judge, cost, tests, .. } = replay;
    let mut lines = Vec::new();
    let requests = counted(*requests, "recorded request");
    lines.push(match changed {
        0 => format!("None of {requests} would change route or backend."),
        _ => format!("{changed} of {requests} ({}) would change route or backend.", share(*changed, replay)),
    });
    if *needs_judge > 0 {
        lines.push(format!(
            "{needs_judge} ({}) would need the judge, which was not asked.",
            share(*needs_judge, replay)
        ));
    }
    let relative = (cost.before > 0.0).then(|| format!(" ({:+.1}%)", 100.0 * cost.change / cost.before));
    if cost.change != 0.0 {
        let before = amount(cost.before);
        let after = amount(cost.after);
        lines.push(format!("The same tokens would cost {after} in place of {before}{}.", relative.unwrap_or_default()));
    } else if cost.before > 0.0 {
        lines.push(format!("The cost stays at {}.", amount(cost.before)));
    }
    if cost.unpriced > 0 {
        lines.push(format!(
            "The cost of {} is not known, because a backend has no price.",
            counted(cost.unpriced, "request")
        ));
    }
    let broken = replay.broken_tests.len();
    let unknown = replay.tests_needing_judge;
    if *tests > 0 {
        let judged = if unknown > 0 { format!(", and {unknown} would need the judge") } else { String::new() };
        lines.push(format!(
            "Of {}, {} passed and {broken} failed{judged}.",
            counted(*tests, "test"),
            tests - broken - unknown
        ));
    }
    if replay.moves.len() > MAX_MOVES {
        lines
            .push(format!("The largest {MAX_MOVES} of {} moves are shown. `--json` has them all.", replay.moves.len()));
    }
    lines
}

/// `quoted` makes a name safe where it will be shown.
fn rows(replay: &Replay, quoted: fn(&str) -> String) -> impl Iterator<Item = Vec<String>> {
    let rows =
        replay.moves.iter().take(MAX_MOVES).map(move |Move { from, to, count, cost_change, backends, .. }| {
            let name = |backend: &Option<String>| backend.as_deref().map_or("none".into(), quoted);
            let each = backends.iter().map(|it| {
                if it.from == it.to { name(&it.to) } else { format!("{} → {}", name(&it.from), name(&it.to)) }
            });
            let backends = each.take(4).collect::<Vec<_>>().join(", ");
            vec![quoted(from), quoted(to), count.to_string(), share(*count, replay), backends, signed(*cost_change)]
        });
    [["from", "to", "requests", "share", "backend", "cost"].map(String::from).into()].into_iter().chain(rows)
}

fn with_samples(replay: &Replay) -> impl Iterator<Item = &Move> {
    replay.moves.iter().take(MAX_MOVES).filter(|it| !it.samples.is_empty())
}

pub fn plain(replay: &Replay) -> String {
    let mut text = summary(replay).join("\n") + "\n";
    if !replay.moves.is_empty() {
        text += &section("Moves", rows(replay, |name| one_line(name, 60)));
    }
    for Move { from, to, samples, .. } in with_samples(replay) {
        text += &format!("\n{from} → {to}\n");
        text.extend(samples.iter().map(|it| {
            format!("  \"{}\"\n    {}: {}\n", one_line(&it.text, 110), it.request_id, one_line(&it.reason, 200))
        }));
    }
    text.extend(replay.broken_tests.iter().map(|failed| format!("\n{}", test::described(failed))));
    text.extend(replay.warnings.iter().map(|warning| format!("\nwarning: {warning}")));
    text
}

/// A code span, inside which nothing is markup, a link or a mention.
fn code(text: &str) -> String {
    let text = one_line(text, 200);
    let fence = "`".repeat(text.split(|letter| letter != '`').map(str::len).max().unwrap_or(0) + 1);
    format!("{fence} {text} {fence}")
}

pub fn markdown(replay: &Replay) -> String {
    let mut text = format!("### Replay of recorded traffic\n\n{}\n", summary(replay).join(" "));
    for (line, row) in
        rows(replay, |name| code(name).replace('|', "\\|")).enumerate().filter(|_| !replay.moves.is_empty())
    {
        text += &match line {
            0 => format!("\n| {} |\n|---|---|--:|--:|---|--:|\n", row.join(" | ")),
            _ => format!("| {} |\n", row.join(" | ")),
        };
    }
    for (position, failed) in replay.broken_tests.iter().take(MAX_TESTS).enumerate() {
        text += if position == 0 { "\n**Tests that fail**\n\n" } else { "" };
        text +=
            &format!("- Expected {}, but got {}: {}\n", code(&failed.expected), code(&failed.got), code(&failed.text));
    }
    if with_samples(replay).next().is_some() {
        text += "\n<details><summary>Samples</summary>\n";
        for Move { from, to, samples, .. } in with_samples(replay) {
            text += &format!("\nFrom {} to {}\n\n", code(from), code(to));
            text.extend(samples.iter().map(|sample| format!("- Text: {}\n", code(&sample.text))));
        }
        text += "\n</details>\n";
    }
    text
}
