//! Which of the teacher's examples are learned. Some of its labels are wrong, and some were made for other routes.

use pointsman_config::Config;
use pointsman_encoder::Encoder;

use crate::{Material, Scorer, Source, scorer::Role, teaching::Proposed, windows::is_window};

pub fn add_proposed(
    material: &mut Material,
    mut proposed: Vec<Proposed>,
    config: &Config,
    encoder: &Encoder,
) -> Result<(), String> {
    if proposed.iter().any(|it| !it.newcomers.is_empty()) {
        let untaught = Scorer::fit(material.clone(), config)?;
        proposed.retain(|it| !is_a_newcomers(it, &untaught, encoder));
    }
    if proposed.iter().any(|it| it.example.source == Source::Labelled) {
        let mut trial = material.clone();
        add(&mut trial, &proposed, config);
        // So stiff a fit follows what many labels agree on, and hardly bends to any one.
        trial.constants.topics.label_ridge = material.constants.vetting.ridge;
        trial.constants.broad.label_ridge = material.constants.vetting.ridge;
        let consensus = Scorer::fit(trial, config)?;
        proposed.retain(|it| !is_outvoted(it, &consensus, config, encoder));
    }
    add(material, &proposed, config);
    Ok(())
}

/// Whether a route that the teacher did not know of would take it.
fn is_a_newcomers(Proposed { example, vector, newcomers }: &Proposed, untaught: &Scorer, encoder: &Encoder) -> bool {
    let best = (!newcomers.is_empty()).then(|| untaught.score(&example.text, vector, encoder).best).flatten();
    best.is_some_and(|it| it.evidence > 0.0 && it.route != example.route && newcomers.contains(&it.route))
}

fn is_outvoted(
    Proposed { example, vector, .. }: &Proposed,
    consensus: &Scorer,
    config: &Config,
    encoder: &Encoder,
) -> bool {
    if example.source != Source::Labelled {
        return false;
    }
    let scores = consensus.score(&example.text, vector, encoder);
    let Some(best) = scores.best else { return false };
    let own = scores.candidates(|_| true).find(|it| it.route == example.route).map_or(0.0, |it| it.confidence);
    let constants = &consensus.constants.vetting;
    match example.route == config.routing.default {
        true => own + best.otherwise < constants.outvoted_default * best.confidence,
        false => own < (constants.outvoted * best.confidence).max(constants.outvoted_default * best.otherwise),
    }
}

fn add(material: &mut Material, proposed: &[Proposed], config: &Config) {
    let roles = Role::all_in(config);
    for Proposed { example, vector, .. } in proposed {
        if is_window(&example.text) && !roles[example.route].takes_far_more() {
            material.examples.push(example.clone());
            material.vectors.push(vector.clone());
        } else {
            material.side_examples.push((example.clone(), vector.clone()));
        }
    }
}
