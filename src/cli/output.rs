//! Writes for people and for pipes.

use std::io::{ErrorKind, IsTerminal, Write};

use serde::Serialize;

use pointsman_base::error::Fault;

/// A reader that has seen enough, such as `head`, is no failure.
pub fn print(text: &str) -> Result<(), Fault> {
    match writeln!(std::io::stdout(), "{}", text.trim_end_matches('\n')) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(Fault(format!("cannot write the output: {error}"))),
        _ => Ok(()),
    }
}

pub fn print_json(value: &impl Serialize) -> Result<(), Fault> {
    print(&serde_json::to_string_pretty(value).map_err(|error| Fault(error.to_string()))?)
}

pub fn complain(text: &str) {
    let _ = writeln!(std::io::stderr(), "{text}");
}

/// No answer is a no.
pub fn is_confirmed(question: &str) -> bool {
    let mut answer = String::new();
    write!(std::io::stderr(), "{question} [y/N] ").is_ok()
        && std::io::stdin().read_line(&mut answer).is_ok()
        && answer.trim().to_lowercase().starts_with('y')
}

/// After a cost has been shown. A script has asked for the work, and is not asked again.
pub fn may_spend() -> bool {
    !std::io::stdin().is_terminal() || is_confirmed("Go on?")
}

/// One line of at most `limit` characters, with nothing in it that a terminal would obey.
pub fn one_line(text: &str, limit: usize) -> String {
    let mut letters = text.chars().map(|letter| if letter.is_control() { ' ' } else { letter });
    let shown: String = letters.by_ref().take(limit).collect();
    if letters.next().is_some() { shown + "…" } else { shown }
}

/// Money, to cents or else to three figures, because a call may cost far less than a cent.
pub fn amount(amount: f64) -> String {
    if amount.abs() < 1e-10 {
        return "0".into();
    }
    format!("{amount:.*}", (2.0 - amount.abs().log10().floor()).max(2.0) as usize)
}

/// An indented table under a heading, or nothing if there are no rows.
pub fn section(heading: &str, rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let rows: Vec<Vec<String>> = rows.into_iter().collect();
    let width = |column: usize| rows.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max().unwrap_or(0);
    let widths: Vec<usize> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let lines = rows.iter().map(|row| {
        let cells: String = row.iter().zip(&widths).map(|(cell, width)| format!("  {cell:width$}")).collect();
        format!("{}\n", cells.trim_end())
    });
    if rows.is_empty() { String::new() } else { format!("\n{heading}\n{}", lines.collect::<String>()) }
}
