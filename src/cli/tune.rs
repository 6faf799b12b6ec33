//! `pointsman tune`.

use std::path::PathBuf;

use pointsman_base::error::{Fault, counted};
use pointsman_config::{Config, Location, read_prompts};
use pointsman_engine::{
    gateway::Gateway,
    learning::{
        self,
        teacher::Teacher,
        tuning::{Findings, LeftOut, Offered, Tuning, undo},
    },
    people::Deed,
};

use super::{
    eval::text::row,
    offline,
    output::{amount, is_confirmed, may_spend, one_line, print, section},
    replay::nothing_recorded,
};

const SHOWN: usize = 8;

#[derive(clap::Args)]
pub struct Options {
    /// CSV or JSON Lines with `text`, or a .txt file with a request on each line [default: the recorded traffic]
    file: Option<PathBuf>,
    /// The most requests to label
    #[arg(long, default_value_t = 500, value_name = "COUNT", value_parser = clap::value_parser!(u16).range(10..=10_000))]
    most: u16,
    /// Show the likely cost, and stop
    #[arg(long)]
    dry_run: bool,
    /// Apply the labels without asking, unless they do harm
    #[arg(short, long)]
    yes: bool,
    /// Take back the labels of the latest run
    #[arg(long, conflicts_with_all = ["file", "most", "dry_run"])]
    undo: bool,
}

pub async fn run(location: &Location, options: Options) -> Result<(), Fault> {
    let config = location.load().0?;
    if options.undo {
        let store = offline::store(&config.store).await?;
        let labels = match undo(&store).await? {
            0 => return Err(Fault::new("the store holds no labels from `tune`")),
            count => counted(count, "label"),
        };
        offline::record(&store, Deed::RemoveExamples, &format!("{labels} from tune")).await?;
        return print(&format!("Removed the {labels} of the latest run."));
    }
    // Read first, so that a bad file is reported before the encoder loads.
    let prompts = options.file.as_deref().map(read_prompts).transpose()?;
    let gateway = offline::gateway(config).await?;
    Teacher::of(&gateway.snapshot().config, &gateway.services)?;
    let offered = match prompts {
        Some(prompts) => Offered::in_file(&prompts),
        None => Offered::recorded(&gateway.services.store).await?,
    };
    if offered.is_empty() {
        return Err(nothing_recorded(&gateway.snapshot().config.store.uri));
    }
    tune(&gateway, offered, &options).await
}

async fn tune(gateway: &Gateway, offered: Vec<Offered>, options: &Options) -> Result<(), Fault> {
    let before = gateway.snapshot();
    let tuning = Tuning::plan(gateway, &before, offered, options.most.into()).await?;
    print(&plan(&tuning, &before.config))?;
    if options.dry_run || tuning.count == 0 || !(options.yes || may_spend()) {
        return Ok(());
    }
    let findings = offline::on_the_ledger(&gateway.services, &before.config, tuning.run()).await?;
    print(&report(&findings, &before.config))?;
    if let Some(harm) = &findings.harm {
        return Err(Fault(format!("the labels were not applied, because {harm}")));
    }
    let labels = counted(findings.labelled, "label");
    let question = format!("\nApply {labels}?");
    let asking = async { Ok(tokio::task::spawn_blocking(move || is_confirmed(&question)).await.unwrap_or(false)) };
    if !(options.yes || offline::interruptible(asking).await?) {
        return print("\nNothing was changed.");
    }
    learning::save_all(&gateway.services.store, &findings.rows).await?;
    offline::record(&gateway.services.store, Deed::AddExamples, &format!("{labels} from tune")).await?;
    print(&format!(
        "\nApplied {labels}. A running gateway follows by itself, and `pointsman tune --undo` takes them back."
    ))
}

fn plan(tuning: &Tuning, config: &Config) -> String {
    let LeftOut { forced, later_turns, known, beyond_limit } = tuning.left_out;
    let reasons = [
        (forced, "kept by a guard, or decided by a rule or a pin"),
        (later_turns, "later turns of conversations"),
        (known, "repeats, or examples already"),
        (beyond_limit, "beyond the most that one run reads"),
    ];
    let reasons =
        reasons.iter().filter(|(count, _)| *count > 0).map(|(count, why)| vec![count.to_string(), (*why).into()]);
    let mut text = format!("{} of {} to label.\n", tuning.count, counted(tuning.available(), "request"));
    text += &section("Left out", reasons);
    if let Some(teacher) = config.routing.teacher.as_ref().map(|it| it.backend()).filter(|_| tuning.count > 0) {
        let (calls, each) = tuning.likely_calls();
        let cost = teacher.price.as_ref().map(|price| amount(price.of(each) * calls as f64));
        text += &format!(
            "\nLikely cost: {}, for up to {calls} calls to `{}` of about {} tokens. A model's thinking comes on top.",
            cost.unwrap_or_else(|| "not known without a `price`".into()),
            teacher.name,
            each.total()
        );
    }
    text
}

fn report(findings: &Findings, config: &Config) -> String {
    let confusions = findings.confusions.iter().take(SHOWN).map(|([one, other], count)| {
        vec![count.to_string(), format!("{} and {}", config.routes[*one].name, config.routes[*other].name)]
    });
    let missing = findings.missing.iter().take(SHOWN).map(|group| {
        let example = group.texts.first().map(|text| one_line(text, 70)).unwrap_or_default();
        vec![group.count.to_string(), group.name.clone(), example]
    });
    let accuracy = [row("before", findings.before), row("after", findings.after)];
    let sections = [
        section("Routes that are confused with each other (requests)", confusions),
        section("Routes that may be missing (requests, name, example)", missing),
        section("Agreement with the teacher, on labels that were held out", accuracy),
    ];
    let failed = findings.failures.last().map(|fault| {
        format!(
            "\n{} failed, and the last because {}.\n",
            counted(findings.failures.len(), "call"),
            one_line(&fault.0, 300)
        )
    });
    failed.unwrap_or_default() + &sections.concat()
}
