//! `pointsman eval` on cases with reference answers: the whole pipeline runs, and each answer goes into a CSV file.

use std::{collections::BTreeMap, io::Write, sync::Arc};

use futures::{StreamExt, stream};
use serde::Serialize;

use pointsman_base::{
    error::{ApiError, Fault, counted},
    spreadsheet::inert,
};
use pointsman_config::{Location, Question};
use pointsman_context::{
    RequestContext,
    accounts::Account,
    telemetry::{Grounded, progress},
};
use pointsman_engine::{answer::Relaying, gateway::Gateway};
use pointsman_routing::{Caller, evaluation::Share};
use pointsman_wire::Completion;

use super::{
    Options,
    grading::{Grader, Grades, MEASURES},
    text::row,
};
use crate::{
    offline,
    output::{print, print_json, section},
};

const CONCURRENCY: usize = 4;
const COLUMNS: [&str; 12] = [
    "category",
    "query",
    "reference",
    "expected_path",
    "actual_path",
    "path_agrees",
    "answer",
    "correctness",
    "faithfulness",
    "completeness",
    "reasoning",
    "error",
];

struct Answered<'a> {
    question: &'a Question,
    answer: String,
    grounded: Option<Grounded>,
    grades: Option<Grades>,
    error: Option<String>,
    prompt_tokens: u64,
}

impl Answered<'_> {
    fn path(&self) -> &str {
        self.grounded.as_ref().map_or("none", |grounded| grounded.path)
    }

    fn agrees(&self) -> Option<bool> {
        self.question.path.as_ref().map(|expected| expected == self.path())
    }

    fn cells(&self) -> Vec<String> {
        let Question { request, reference, category, path } = self.question;
        let agrees = self.agrees().map(|agrees| if agrees { "yes" } else { "no" }.to_string());
        let asked = [category.clone(), Some(request.latest_user_text().into()), Some(reference.clone()), path.clone()];
        let scores = (0..MEASURES.len()).map(|measure| Some(self.grades.as_ref()?.scores[measure].to_string()));
        let notes = [self.grades.as_ref().map(|grades| grades.reasoning.clone()), self.error.clone()];
        let cells = asked
            .into_iter()
            .chain([Some(self.path().into()), agrees, Some(self.answer.clone())])
            .chain(scores)
            .chain(notes);
        cells.map(|cell| inert(cell.unwrap_or_default())).collect()
    }
}

#[derive(Serialize)]
struct Summary {
    cases: usize,
    failed: usize,
    paths: BTreeMap<String, usize>,
    path_agrees: Share,
    mean_scores: BTreeMap<&'static str, f64>,
    /// As the backends reported them.
    prompt_tokens: u64,
    /// Estimated, over the cases whose route has a long-context path.
    document_tokens: usize,
    document_tokens_with_long_context_alone: usize,
}

pub async fn run(location: &Location, questions: &[Question], options: &Options) -> Result<(), Fault> {
    let unwritable =
        |error: &dyn std::fmt::Display| Fault(format!("cannot write {}: {error}", options.output.display()));
    if options.fit {
        return Err(Fault::new("`--fit` needs cases with a `route`, and no reference answer"));
    }
    let header = format!("\u{feff}\"{}\"", COLUMNS.join("\",\""));
    if std::fs::read(&options.output).is_ok_and(|old| !old.is_empty() && !old.starts_with(header.as_bytes())) {
        return Err(unwritable(&"it holds something other than earlier results. Name another file with `--output`"));
    }
    let gateway = offline::gateway(location.load().0?).await?;
    let grader = Grader::choose(&gateway, options.judge.as_deref())?;
    gateway.await_documents().await?;
    // The byte order mark tells Excel that this is UTF-8.
    let file = std::fs::File::create(&options.output).and_then(|mut file| writeln!(file, "{header}").map(|()| file));
    let mut table = csv::WriterBuilder::new()
        .quote_style(csv::QuoteStyle::Always)
        .from_writer(file.map_err(|error| unwritable(&error))?);
    let bar = progress("answering", questions.len());
    let mut all = Vec::new();
    let mut answers =
        stream::iter(questions).map(|question| answer(&gateway, grader.as_ref(), question)).buffered(CONCURRENCY);
    while let Some(answered) = answers.next().await {
        table.write_record(answered.cells()).map_err(|error| unwritable(&error))?;
        table.flush().map_err(|error| unwritable(&error))?;
        all.push(answered);
        bar.inc(1);
    }
    bar.finish_and_clear();
    let summary = summarise(&all);
    if options.json {
        print_json(&summary)
    } else {
        print(&format!("Wrote {}.\n{}", options.output.display(), render(&summary)))
    }?;
    match all.iter().find_map(|answered| answered.error.as_ref()) {
        Some(error) => Err(Fault(format!("{} failed, the first with: {error}", counted(summary.failed, "case")))),
        None => Ok(()),
    }
}

async fn answer<'a>(gateway: &Gateway, grader: Option<&Grader<'_>>, question: &'a Question) -> Answered<'a> {
    let context = gateway.internal_context();
    let reply = ask(gateway, question, &context).await;
    let grades = match (&reply, grader) {
        (Err(error), _) => Err(error.message.clone()),
        (Ok(reply), Some(grader)) => grader.grade(question, reply).await.map(Some),
        (Ok(_), None) => Ok(None),
    };
    let error = grades.as_ref().err().cloned();
    let prompt_tokens = context.trace.usage(Account::is_reported).prompt;
    Answered {
        question,
        answer: reply.map(|reply| reply.text()).unwrap_or_default(),
        grounded: context.trace.grounding(),
        grades: grades.ok().flatten(),
        error,
        prompt_tokens,
    }
}

async fn ask(gateway: &Gateway, question: &Question, context: &Arc<RequestContext>) -> Result<Completion, ApiError> {
    let snapshot = gateway.snapshot();
    let caller = Caller::default();
    let decision = snapshot.decide(&question.request, &caller, context).await?;
    snapshot
        .answerer
        .answer(decision, question.request.clone(), caller, Relaying::Never, context)
        .await?
        .into_completion()
        .await
}

fn summarise(all: &[Answered]) -> Summary {
    let mut paths = BTreeMap::new();
    for answered in all {
        *paths.entry(answered.path().into()).or_default() += 1;
    }
    let graded: Vec<&Grades> = all.iter().filter_map(|answered| answered.grades.as_ref()).collect();
    let mean = |measure: usize| {
        graded.iter().map(|grades| f64::from(grades.scores[measure])).sum::<f64>() / graded.len() as f64
    };
    let compared =
        || all.iter().filter_map(|answered| answered.grounded.as_ref()).filter(|grounded| grounded.whole_tokens > 0);
    Summary {
        cases: all.len(),
        failed: all.iter().filter(|answered| answered.error.is_some()).count(),
        paths,
        path_agrees: Share::of(all.iter().filter_map(Answered::agrees)),
        mean_scores: MEASURES
            .into_iter()
            .enumerate()
            .filter(|_| !graded.is_empty())
            .map(|(measure, name)| (name, mean(measure)))
            .collect(),
        prompt_tokens: all.iter().map(|answered| answered.prompt_tokens).sum(),
        document_tokens: compared().map(|grounded| grounded.tokens).sum(),
        document_tokens_with_long_context_alone: compared().map(|grounded| grounded.whole_tokens).sum(),
    }
}

fn render(summary: &Summary) -> String {
    let paths = summary.paths.iter().map(|(path, count)| vec![path.clone(), count.to_string()]);
    let agreement = Some(summary.path_agrees).filter(|share| share.cases > 0).map(|share| row("as expected", share));
    let sent = summary.document_tokens;
    let whole = summary.document_tokens_with_long_context_alone;
    let tokens = [
        vec!["sent".into(), format!("{sent} ({:.0}%)", 100.0 * sent as f64 / whole as f64)],
        vec!["with long context alone".into(), whole.to_string()],
    ];
    [
        section("Paths", paths.chain(agreement)),
        section(
            "Mean scores, from 1 to 5",
            summary.mean_scores.iter().map(|(name, mean)| vec![name.to_string(), format!("{mean:.2}")]),
        ),
        section("Tokens of documents, estimated", tokens.into_iter().filter(|_| whole > 0)),
    ]
    .concat()
}
