//! An evaluation's report, for a terminal.

use std::collections::BTreeMap;

use pointsman_routing::evaluation::{Report, Share};

use crate::output::{one_line, section};

pub fn render(report: &Report) -> String {
    let summary = [
        ("overall", report.overall),
        ("in scope, routed right", report.in_scope),
        ("in scope, best candidate right", report.best_candidate),
        ("out of scope, sent to the default", report.out_of_scope),
        ("at a confidence of 0.95 or more, right", report.sure),
        ("at 0.9 or more, right", report.confident),
        ("put to the judge, routed right", report.judged),
    ];
    let summary = summary.into_iter().filter(|(_, share)| share.cases > 0).map(|(name, share)| row(name, share));
    let confusions = report
        .confusions
        .iter()
        .map(|pair| vec![pair.cases.to_string(), pair.expected.clone(), format!("-> {}", pair.got)]);
    let misses = report.misses.iter().map(|miss| {
        vec![
            format!("{:.2}", miss.confidence),
            miss.expected.clone(),
            format!("-> {}", miss.got),
            one_line(&miss.text, 70),
        ]
    });
    let mut sections = vec![
        section("Misses, the surest first (confidence, expected -> got)", misses),
        section("By route, worst first", worst_first(&report.routes)),
        section("By tag", worst_first(&report.tags)),
        section("By stage", worst_first(&report.stages)),
        section("Most confused (cases, expected -> got)", confusions),
        section(
            "Accuracy",
            summary.chain([vec!["calibration error".into(), format!("{:6.3}", report.calibration_error)]]),
        ),
    ];
    if let Some(fit) = &report.fit {
        let suggestions = fit
            .min_confidence
            .iter()
            .map(|(route, threshold)| vec![route.clone(), format!("min_confidence: {threshold}")]);
        sections.push(match fit.min_confidence.is_empty() {
            true => format!(
                "\nOn the {} cases fitted, no threshold does clearly better than the present ones.\n",
                fit.fitted_on
            ),
            false => section(&format!("Suggested thresholds, from {} cases", fit.fitted_on), suggestions),
        });
        sections.push(section(
            "On the cases held out",
            [row("as it stands", fit.before), row("with the suggestions", fit.after)],
        ));
    }
    sections.concat().trim_start().into()
}

pub fn row(name: &str, share: Share) -> Vec<String> {
    let percent = share.accuracy().map_or("-".into(), |accuracy| format!("{:5.1}%", accuracy * 100.0));
    vec![one_line(name, 60), percent, format!("{} of {}", share.right, share.cases)]
}

fn worst_first(shares: &BTreeMap<String, Share>) -> Vec<Vec<String>> {
    let mut shares: Vec<_> = shares.iter().collect();
    shares.sort_by(|a, b| a.1.accuracy().unwrap_or(0.0).total_cmp(&b.1.accuracy().unwrap_or(0.0)));
    shares.into_iter().map(|(name, share)| row(name, *share)).collect()
}
