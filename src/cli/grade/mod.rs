//! `pointsman grade`: asks each backend each prompt, scores the answers, and adds them to an outcomes file.

mod examiner;
mod grader;
mod outcomes_file;
mod plan;
mod reference;

use std::path::PathBuf;

use futures::{StreamExt, stream};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::{Map, Value};

use pointsman_base::error::{Fault, counted};
use pointsman_config::{Location, read_prompts};

use super::output::{complain, may_spend, print, section};
use crate::offline;
pub use examiner::{Examiner, MAX_FAILURES};
pub use outcomes_file::OutcomesFile;
use plan::Plan;

#[derive(clap::Args)]
pub struct Options {
    /// CSV or JSON Lines with `text` or `messages` and perhaps a `reference`, or a .txt file with a prompt on each line
    prompts: PathBuf,
    /// The outcomes file. What it holds already is not asked again
    #[arg(short, long, value_name = "FILE", default_value = "outcomes.jsonl")]
    output: PathBuf,
    /// Ask this route's candidates, with its prompt and params [default: the only route with `choose`]
    #[arg(long)]
    route: Option<String>,
    /// The backends to ask, with commas [default: those of `choose`, or else all]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    backends: Vec<String>,
    /// The backend that scores the answers [default: the reference, and without one `routing.judge`]
    #[arg(long, value_name = "BACKEND")]
    grader: Option<String>,
    /// How many prompts are in hand at once
    #[arg(short, long, default_value_t = 4, value_parser = clap::value_parser!(u8).range(1..))]
    jobs: u8,
    /// Show the likely cost, and stop
    #[arg(long)]
    dry_run: bool,
    /// Do not ask before starting
    #[arg(short, long)]
    yes: bool,
}

pub async fn run(location: &Location, options: Options) -> Result<(), Fault> {
    let prompts = read_prompts(&options.prompts)?;
    // Opened first, because the config may name it.
    let mut file = OutcomesFile::open(&options.output)?;
    let config = location.load().0?;
    let plan = Plan::new(&config, &prompts, &file.outcomes(&config)?, &options).await?;
    print(&plan.describe(&options.output))?;
    if options.dry_run || plan.tasks.is_empty() || !(options.yes || may_spend()) {
        return Ok(());
    }
    let examiner = Examiner::start(&config, &offline::store(&config.store).await?)?;
    let mut tallies = vec![Tally::default(); plan.models.len()];
    let grading = grade_all(&plan, &examiner, options.jobs.into(), &mut file, &mut tallies);
    let outcome = offline::interruptible(grading).await;
    examiner.finish().await;
    let rows = plan.models.iter().zip(&tallies).filter(|(_, tally)| tally.scored > 0).map(|(model, tally)| {
        vec![
            model.backend().name.to_string(),
            format!("{:.3}", tally.total / tally.scored as f64),
            counted(tally.scored, "answer"),
        ]
    });
    print(&section(&format!("Mean scores, added to {}", options.output.display()), rows))?;
    let failure = tallies.iter().find_map(|tally| tally.last_failure.as_ref()).map(|failure| {
        let failed = tallies.iter().map(|tally| tally.failed).sum();
        Fault(format!("{} got no score, such as for: {}", counted(failed, "answer"), failure.trim_end_matches('.')))
    });
    failure
        .or(outcome.err())
        .map_or(Ok(()), |fault| Err(Fault(format!("{fault}. Run the same command again to go on"))))
}

#[derive(Clone, Default)]
struct Tally {
    scored: usize,
    total: f64,
    failed: usize,
    last_failure: Option<String>,
}

async fn grade_all(
    plan: &Plan<'_>,
    examiner: &Examiner,
    jobs: usize,
    file: &mut OutcomesFile,
    tallies: &mut [Tally],
) -> Result<(), Fault> {
    let style = ProgressStyle::with_template("grading {bar:40} {pos}/{len}, {eta} left")
        .unwrap_or(ProgressStyle::default_bar());
    let count = plan.tasks.len();
    let bar = ProgressBar::new(plan.tasks.len() as u64).with_style(style);
    let grading = stream::iter(&plan.tasks).map(async |(prompt, models)| {
        let each = models
            .iter()
            .map(async |model| (*model, examiner.score(prompt, &plan.models[*model], plan.grader_for(prompt)).await));
        (*prompt, futures::future::join_all(each).await)
    });
    let mut graded = grading.buffer_unordered(jobs).enumerate();
    while let Some((done, (prompt, results))) = graded.next().await {
        let mut scores = Map::<String, Value>::new();
        for (model, result) in results {
            let tally = &mut tallies[model];
            match result {
                Ok(score) => {
                    scores.insert(plan.models[model].backend().name.to_string(), score.into());
                    tally.scored += 1;
                    tally.total += score;
                }
                Err(failure) => {
                    tally.failed += 1;
                    tally.last_failure = Some(format!("line {}: {failure}", prompt.line));
                }
            }
        }
        file.add(&prompt.written, scores)?;
        bar.inc(1);
        // A log has no bar, so it gets a line for each tenth.
        if bar.is_hidden() && (done + 1) * 10 / count > done * 10 / count {
            complain(&format!("graded {}/{count}", done + 1));
        }
        if tallies.iter().any(|tally| tally.failed >= MAX_FAILURES && tally.scored == 0) {
            break;
        }
    }
    bar.finish_and_clear();
    Ok(())
}
