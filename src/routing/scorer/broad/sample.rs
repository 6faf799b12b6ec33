//! The examples that mend the first guess, and the everyday requests that keep it as it is elsewhere.

use pointsman_config::RouteId;
use pointsman_similarity::matrix::{Rows, largest};

use super::{Amendment, FirstGuess, Placed, Themes};
use crate::scorer::{Material, Role, Source};

/// The time of a fit grows with the cube of this.
const MAX_EXAMPLES: usize = 2_000;
/// A theme is wanted if a description has this much of it.
const WANTED_CLAIM: f32 = 0.3;
/// An everyday request is no route's if this much of it is of themes that none wants.
const UNWANTED_SHARE: f32 = 0.6;
/// For each route.
const PLENTY_OF_EXAMPLES: f32 = 40.0;

struct Member<'a> {
    placed: Placed<'a>,
    /// A position among the broad routes, or one beyond them for none.
    class: usize,
    source: Source,
}

/// With how plentiful the examples are, from 0 to 1. `None` without any. `routes` are the broad ones, in order.
pub fn fit(
    material: &Material,
    roles: &[Role],
    routes: &[RouteId],
    first: &FirstGuess,
) -> Result<Option<(Amendment, f32)>, String> {
    let constants = &material.constants.broad;
    let members = members(material, roles, routes, first);
    if members.is_empty() {
        return Ok(None);
    }
    let none = routes.len();
    let anchors = anchors(material, &members, none, first);
    let mut errors = Rows::zeros(members.len() + anchors.len(), none + 1);
    let mut ridges = vec![constants.anchor_ridge; errors.count()];
    for (row, Member { placed, class, source }) in members.iter().enumerate() {
        for (error, guessed) in errors.row_mut(row).iter_mut().zip(first.outputs(placed)) {
            *error = -guessed;
        }
        errors.row_mut(row)[*class] += 1.0;
        ridges[row] = match source {
            Source::Config | Source::Learned => constants.ridge,
            Source::Written => constants.written_ridge,
            Source::Labelled => constants.label_ridge,
        };
    }
    let for_each = members.iter().filter(|member| member.class != none).count() as f32 / none as f32;
    let plenty = (for_each / PLENTY_OF_EXAMPLES).min(1.0);
    // The more examples pull the routes up, the more the anchors must pull the other way.
    for row in members.len()..errors.count() {
        errors.row_mut(row)[none] = constants.anchor_pull * plenty;
    }
    let texts: Vec<Placed> = members.into_iter().map(|member| member.placed).chain(anchors).collect();
    Ok(Some((Amendment::fit(&texts, errors, &ridges, constants)?, plenty)))
}

/// Where there are too many, each route gives its first ones in turn.
fn members<'a>(material: &'a Material, roles: &[Role], routes: &[RouteId], first: &FirstGuess) -> Vec<Member<'a>> {
    let none = routes.len();
    let mut counts = vec![0; roles.len()];
    let classed = material.all_examples().filter_map(|(example, vector)| {
        let role = &roles[example.route];
        let class = match routes.binary_search(&example.route) {
            Ok(class) if role.may_be_broad(example) => class,
            _ if role.is_guard || role.description.is_some() => return None,
            _ => none,
        };
        counts[example.route] += 1;
        Some((counts[example.route], example, vector, class))
    });
    let mut classed: Vec<_> = classed.collect();
    classed.sort_by_key(|(turn, ..)| *turn);
    let members = classed.into_iter().take(MAX_EXAMPLES).filter_map(|(_, example, vector, class)| {
        let placed = first.placed(&example.text, material.reference.centred(vector));
        // A narrow route inside a broad one's subject has the first say anyway, and must not hollow that subject out.
        let is_inside = class == none && !roles[example.route].takes_far_more() && first.finds_a_route(&placed);
        (!is_inside).then_some(Member { placed, class, source: example.source })
    });
    members.collect()
}

/// Everyday requests that no route wants.
fn anchors(material: &Material, members: &[Member], none: usize, first: &FirstGuess) -> Vec<Placed<'static>> {
    let constants = &material.constants;
    let is_free = |theme: usize| {
        let count = |is_none: bool| -> f32 {
            let own = members.iter().filter(|member| (member.class == none) == is_none);
            own.map(|member| member.placed.shares[theme]).sum()
        };
        first.descriptions.claimed[theme] < WANTED_CLAIM && count(false) < constants.broad.wanted * (1.0 + count(true))
    };
    let free: Vec<usize> = (0..Themes::count()).filter(|theme| is_free(*theme)).collect();
    let vectors = Rows::collect(material.reference.dimensions(), members.iter().map(|member| &member.placed.vector));
    let is_unlike = |(_, vector): &(&str, Vec<f32>)| largest(vectors.times(vector)) < constants.topics.claimed;
    let is_unwanted = |placed: &Placed| {
        free.iter().map(|theme| placed.shares[*theme]).sum::<f32>() > UNWANTED_SHARE && !first.finds_a_route(placed)
    };
    let unlike = material.reference.requests().filter(is_unlike);
    unlike.map(|(text, vector)| first.placed(text, vector)).filter(is_unwanted).collect()
}
