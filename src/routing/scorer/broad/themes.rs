//! Built-in themes, which tell what a description stands for. A description says "printers", and a user "paper jam".
//!
//! In `themes.txt`, each paragraph is a line of names and then some requests. All of it is model-written.

use std::{ops::Range, sync::LazyLock};

use pointsman_context::storage::Vector;
use pointsman_similarity::{
    CompactRows,
    matrix::{Rows, centred, exponentiate, largest, mean, normalised, softmax, sum},
};

use crate::{Reference, constants::ForBroad};

/// The first names of the themes that are a kind of task, and no subject.
const TASKS: [&str; 7] =
    ["explanations", "mathematics", "programming", "role-play", "summaries", "translation", "writing"];

struct Theme {
    /// Positions among all names.
    names: Range<usize>,
    /// Positions among all requests.
    requests: Range<usize>,
}

#[derive(Default)]
struct Texts {
    themes: Vec<Theme>,
    names: Vec<&'static str>,
    requests: Vec<&'static str>,
}

static TEXTS: LazyLock<Texts> = LazyLock::new(|| {
    let mut all = Texts::default();
    for paragraph in include_str!("themes.txt").split("\n\n") {
        let first_name = all.names.len();
        let first_request = all.requests.len();
        let mut lines = paragraph.lines();
        all.names.extend(lines.next().unwrap_or_default().split("; "));
        all.requests.extend(lines);
        all.themes.push(Theme { names: first_name..all.names.len(), requests: first_request..all.requests.len() });
    }
    all
});

pub struct Themes {
    /// The mean of the names. Names and descriptions share a style that requests lack, and this takes it out.
    name_origin: Vec<f32>,
    names: Rows,
    /// One row for each theme.
    name_centroids: Rows,
    requests: CompactRows,
    request_centroids: Rows,
}

impl Themes {
    pub fn texts() -> impl Iterator<Item = &'static str> {
        TEXTS.names.iter().chain(&TEXTS.requests).copied()
    }

    pub fn count() -> usize {
        TEXTS.themes.len()
    }

    pub fn is_task(theme: usize) -> bool {
        TASKS.contains(&TEXTS.names[TEXTS.themes[theme].names.start])
    }

    /// `vectors` are those of `texts`.
    pub fn new(vectors: &[Vector], reference: &Reference) -> Self {
        let width = reference.dimensions();
        let (names, requests) = vectors.split_at(TEXTS.names.len());
        let name_origin = mean(width, names.iter().map(|name| &**name));
        let names = Rows::collect(width, names.iter().map(|name| centred(name, &name_origin)));
        let requests = Rows::collect(width, requests.iter().map(|request| reference.centred(request)));
        let centroid = |rows: &Rows, own: &Range<usize>| normalised(sum(width, own.clone().map(|row| rows.row(row))));
        Self {
            name_centroids: Rows::collect(width, TEXTS.themes.iter().map(|it| centroid(&names, &it.names))),
            request_centroids: Rows::collect(width, TEXTS.themes.iter().map(|it| centroid(&requests, &it.requests))),
            requests: CompactRows::collect(width, requests.iter()),
            name_origin,
            names,
        }
    }

    /// The vector of a description or a part of one, as it is compared with names and with requests.
    pub fn centred_name(&self, vector: &[f32]) -> Vec<f32> {
        centred(vector, &self.name_origin)
    }

    /// How well a `centred_name` names each theme, as a cosine.
    pub fn named_by(&self, name: &[f32], constants: &ForBroad) -> Vec<f32> {
        let with_names = self.names.times(name);
        let with_name_centroids = self.name_centroids.times(name);
        let with_requests = self.request_centroids.times(name);
        let each = TEXTS.themes.iter().enumerate().map(|(at, theme)| {
            let best_name = largest(with_names[theme.names.clone()].iter().copied());
            let by_names = best_name.midpoint(with_name_centroids[at]);
            by_names + constants.named_requests * (with_requests[at] - by_names)
        });
        each.collect()
    }

    /// The probability of each theme for a centred vector, and its cosine with the nearest request. Single requests
    /// place a short text best, and centroids a long one, so both count.
    pub fn place(&self, vector: &[f32], constants: &ForBroad) -> (Vec<f32>, f32) {
        let sharpness = constants.theme_sharpness;
        let cosines = self.requests.times(vector);
        let votes = exponentiate(cosines.iter().map(|cosine| sharpness * (cosine - 1.0)));
        let total: f32 = votes.iter().sum();
        let by_centroids = softmax(self.request_centroids.times(vector).iter().map(|cosine| sharpness * cosine));
        let shares = TEXTS.themes.iter().zip(by_centroids).map(|(theme, by_centroid)| {
            let by_requests = votes[theme.requests.clone()].iter().sum::<f32>() / total;
            by_requests + constants.theme_centroids * (by_centroid - by_requests)
        });
        (shares.collect(), largest(cosines))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_theme_has_requests_and_every_task_is_a_theme() {
        assert!(TEXTS.themes.iter().all(|theme| theme.requests.len() >= 5));
        assert_eq!((0..Themes::count()).filter(|theme| Themes::is_task(*theme)).count(), TASKS.len());
    }
}
