//! What each route's own utterances say about how close a real match will be.

use pointsman_similarity::matrix::{Rows, dot, normalised, sum};

use crate::constants::ForTopics;

pub struct Profile {
    pub count: f32,
    /// The mean cosine between two of the route's requests.
    pub cohesion: f32,
    /// The cosine with the centroid that a new request of this route can expect.
    pub expected: f32,
    /// 0 for a route about one topic, 1 for one about a kind of task.
    pub breadth: f32,
}

impl Profile {
    /// The log odds that a text belongs to the route and not to none, from the regression's outputs for the
    /// route and for the background, and the cosine with the centroid.
    pub fn evidence(&self, output: f32, closeness: f32, background: f32, own: &ForTopics) -> f32 {
        let doubt = own.broad_doubt * (self.count / 40.0).min(1.0) * (background - 0.3).max(0.0);
        own.evidence_base + own.evidence_output * output + own.evidence_closeness * closeness
            - own.evidence_expected * self.expected
            - own.evidence_count * (self.count / 10.0).clamp(0.75, 6.0).ln()
            + self.breadth * (own.evidence_broad - doubt)
    }
}

pub struct Profiles {
    pub each: Vec<Profile>,
    pub centroids: Rows,
    /// The length of each route's mean vector.
    lengths: Vec<f32>,
}

impl Profiles {
    /// `members` lists each class's rows.
    pub fn new(vectors: &Rows, members: &[Vec<usize>], constants: &ForTopics) -> Self {
        let sum_of = |rows: &Vec<usize>| (rows.len(), sum(vectors.width, rows.iter().map(|row| vectors.row(*row))));
        Self::of_sums(members.iter().map(sum_of).collect(), constants)
    }

    /// From each class's number of vectors, and their sum.
    pub fn of_sums(sums: Vec<(usize, Vec<f32>)>, constants: &ForTopics) -> Self {
        let width = sums.first().map_or(0, |(_, sum)| sum.len());
        let measured = sums.iter().map(|(count, sum)| {
            let count = *count as f32;
            (count, (dot(sum, sum) - count) / (count * (count - 1.0)).max(1.0))
        });
        let measured: Vec<(f32, f32)> = measured.collect();
        let (total, weight) =
            measured.iter().fold((constants.typical_cohesion * 3.0, 3.0), |(total, weight), (count, cohesion)| {
                let own = (count - 1.0).min(10.0);
                (total + own * cohesion, weight + own)
            });
        let each = measured.iter().map(|(count, own)| {
            let cohesion = ((own * (count - 1.0) + 2.0 * total / weight) / (count + 1.0)).clamp(0.02, 0.9);
            Profile {
                count: *count,
                cohesion,
                expected: cohesion * count / (count + count * (count - 1.0) * cohesion).sqrt(),
                breadth: ((constants.broad_below - cohesion) / 0.1).clamp(0.0, 1.0),
            }
        });
        Self {
            each: each.collect(),
            lengths: sums.iter().map(|(count, sum)| dot(sum, sum).sqrt() / *count as f32).collect(),
            centroids: Rows::collect(width, sums.into_iter().map(|(_, sum)| normalised(sum))),
        }
    }

    /// Pairs of classes whose utterances are as close to each other's as to their own.
    pub fn too_alike(&self) -> Vec<(usize, usize)> {
        let partners = self.centroids.iter().enumerate().filter_map(|(class, centroid)| {
            let is_alike = |(other, cosine): &(usize, f32)| {
                let across = cosine * self.lengths[class] * self.lengths[*other];
                *cosine > 0.75 && across >= 0.95 * (self.each[class].cohesion * self.each[*other].cohesion).sqrt()
            };
            let (other, _) = self.centroids.times(centroid).into_iter().enumerate().take(class).find(is_alike)?;
            Some((other, class))
        });
        partners.collect()
    }
}
