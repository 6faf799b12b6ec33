//! Kernel ridge regression of scores on a request's features.

use pointsman_similarity::{
    CompactRows,
    cholesky::Factored,
    matrix::{Rows, centred, exponentiate, product},
    shape,
};

use super::features::Features;

const MEANING_SHARPNESS: f32 = 2.0;
const SHAPE_SHARPNESS: f32 = 0.3;
const SHAPE_WEIGHT: f32 = 0.3;
const DIFFICULTY_WEIGHT: f32 = 0.05;

pub struct Regression {
    origin: Vec<f32>,
    vectors: CompactRows,
    forms: Vec<Form>,
    /// One row for each output, with a weight for each example.
    weights: Rows,
}

/// An example's shape and difficulty.
type Form = ([f32; shape::FEATURES], f32);

impl Regression {
    /// Angles are measured from `origin`, and `targets` has a row for each example. Of the `ridges`, the one with the
    /// lowest `error` is taken, which is shown what each example would have been predicted had it been left out. Those
    /// predictions are returned too.
    pub fn fit(
        examples: &[&Features],
        origin: Vec<f32>,
        targets: &Rows,
        ridges: &[f32],
        error: impl Fn(&Rows) -> f32,
    ) -> Result<(Self, Rows), String> {
        let width = origin.len();
        let vectors = Rows::collect(width, examples.iter().map(|example| centred(&example.vector, &origin)));
        let forms: Vec<Form> = examples.iter().map(|example| (example.shape, example.difficulty)).collect();
        let mut best = None::<(f32, Rows, Rows)>;
        for ridge in ridges {
            // Built again each time, because a copy would double the memory.
            let mut system = product(vectors.view(), vectors.view().transposed())?;
            for (row, example) in examples.iter().enumerate() {
                let likeness = kernel(example, &system.row(row)[..=row], &forms[..=row]);
                system.row_mut(row)[..=row].copy_from_slice(&likeness);
                system.row_mut(row)[row] += ridge;
            }
            let factored = Factored::of(system)?;
            let solved = factored.solve(targets.clone())?;
            let mut left_out = targets.clone();
            for (row, diagonal) in factored.inverse_diagonal()?.into_iter().enumerate() {
                for (it, weight) in left_out.row_mut(row).iter_mut().zip(solved.row(row)) {
                    *it -= weight / diagonal;
                }
            }
            let own_error = error(&left_out);
            if best.as_ref().is_none_or(|(lowest, ..)| own_error < *lowest) {
                best = Some((own_error, solved, left_out));
            }
        }
        let (_, solved, left_out) = best.ok_or("there is no ridge to try")?;
        let outputs = (0..solved.width).map(|output| solved.iter().map(|row| row[output]).collect::<Vec<_>>());
        let vectors = CompactRows::collect(width, vectors.iter());
        let weights = Rows::collect(examples.len(), outputs);
        Ok((Self { origin, vectors, forms, weights }, left_out))
    }

    pub fn predict(&self, features: &Features) -> Vec<f32> {
        let cosines = self.vectors.times(&centred(&features.vector, &self.origin));
        self.weights.times(&kernel(features, &cosines, &self.forms))
    }
}

/// Requests are alike if they are on one subject, the more so if they look alike.
fn kernel(features: &Features, cosines: &[f32], forms: &[Form]) -> Vec<f32> {
    let meanings = exponentiate(cosines.iter().map(|cosine| MEANING_SHARPNESS * (cosine - 1.0)));
    let looks =
        exponentiate(forms.iter().map(|(it, _)| -SHAPE_SHARPNESS * shape::squared_distance(&features.shape, it)));
    let each = meanings.iter().zip(looks).zip(forms).map(|((meaning, look), (_, difficulty))| {
        meaning * (1.0 + look) / 2.0 + SHAPE_WEIGHT * look + DIFFICULTY_WEIGHT * features.difficulty * difficulty
    });
    each.collect()
}
