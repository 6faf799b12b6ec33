//! The examples on a plane, by t-SNE, with those marked that lie nearer to another route than to their own.

use std::collections::HashMap;

use pointsman_similarity::{best, matrix::Rows};

use super::Scorer;

const MAX_POINTS: usize = 600;
const NEIGHBOURS: usize = 12;
const STEPS: usize = 400;

pub struct Point {
    pub example: usize,
    /// Each from 0 to 1.
    pub place: [f32; 2],
    /// The nearest example, if it is another route's.
    pub rival: Option<usize>,
}

impl Scorer {
    /// Takes up to a second, the first time.
    pub fn map(&self) -> &[Point] {
        self.map.get_or_init(|| {
            // Each route's first example, then each route's second, and so on.
            let (mut shown, mut counts): (Vec<usize>, HashMap<usize, usize>) =
                ((0..self.examples.len()).collect(), HashMap::new());
            let turns: Vec<usize> = self
                .examples
                .iter()
                .map(|example| *counts.entry(example.route).and_modify(|count| *count += 1).or_default())
                .collect();
            shown.sort_by_key(|example| turns[*example]);
            shown.truncate(MAX_POINTS);
            let places = embed(&Rows::collect(self.dimensions(), shown.iter().map(|example| self.vector_of(*example))));
            let points = shown.into_iter().zip(places).map(|(example, place)| {
                let cosines = self.cosines(&self.vector_of(example));
                let nearest = (0..self.examples.len())
                    .filter(|other| *other != example)
                    .max_by(|a, b| cosines[*a].total_cmp(&cosines[*b]));
                let route = self.examples[example].route;
                Point {
                    example,
                    place,
                    rival: nearest.filter(|other| self.examples[*other].route != route && counts[&route] > 0),
                }
            });
            points.collect()
        })
    }
}

fn embed(vectors: &Rows) -> Vec<[f32; 2]> {
    let count = vectors.count();
    let mut links = Vec::new();
    for (point, vector) in vectors.iter().enumerate() {
        let cosines = vectors.times(vector);
        let near: Vec<usize> = best(&cosines, NEIGHBOURS + 1).into_iter().filter(|other| *other != point).collect();
        let total: f32 = near.iter().map(|other| (8.0 * cosines[*other]).exp()).sum();
        links.extend(
            near.iter().map(|other| (point, *other, (8.0 * cosines[*other]).exp() / total / (2 * count) as f32)),
        );
    }
    let mut random = fastrand::Rng::with_seed(1);
    let mut places: Vec<[f32; 2]> = (0..count).map(|_| [random.f32() * 0.01, random.f32() * 0.01]).collect();
    let mut speeds = vec![[0.0; 2]; count];
    for step in 0..STEPS {
        let between = |a: usize, b: usize| {
            let apart = [places[a][0] - places[b][0], places[a][1] - places[b][1]];
            (apart, 1.0 / (1.0 + apart[0] * apart[0] + apart[1] * apart[1]))
        };
        let push = |forces: &mut [[f32; 2]], a: usize, b: usize, apart: [f32; 2], strength: f32| {
            for axis in 0..2 {
                (forces[a][axis], forces[b][axis]) =
                    (forces[a][axis] + strength * apart[axis], forces[b][axis] - strength * apart[axis])
            }
        };
        let mut forces = vec![[0.0; 2]; count];
        let mut total = f32::MIN_POSITIVE;
        for (a, b) in (0..count).flat_map(|a| (0..a).map(move |b| (a, b))) {
            let (apart, closeness) = between(a, b);
            total += 2.0 * closeness;
            push(&mut forces, a, b, apart, closeness * closeness);
        }
        for force in forces.iter_mut().flatten() {
            *force /= total;
        }
        // A stronger pull at first lets the clusters form, and a little of it keeps them apart to the eye.
        let pull = if step < STEPS / 4 { 4.0 } else { 1.5 };
        for (a, b, weight) in &links {
            let (apart, closeness) = between(*a, *b);
            push(&mut forces, *a, *b, apart, -pull * weight * closeness);
        }
        for ((place, speed), force) in
            places.iter_mut().flatten().zip(speeds.iter_mut().flatten()).zip(forces.iter().flatten())
        {
            *speed = 0.8 * *speed + count as f32 / 4.0 * force;
            *place += *speed;
        }
    }
    for axis in 0..2 {
        let (low, high) = places
            .iter()
            .fold((f32::MAX, f32::MIN), |(low, high), place| (low.min(place[axis]), high.max(place[axis])));
        for place in &mut places {
            place[axis] = (place[axis] - low) / (high - low).max(1e-9);
        }
    }
    places
}
