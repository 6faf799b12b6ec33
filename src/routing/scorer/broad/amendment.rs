//! Kernel ridge regression on the errors that a first guess makes on the examples.

use pointsman_encoder::give_way;
use pointsman_similarity::{
    CompactRows, Wording, cholesky,
    matrix::{Rows, add_product, exponentiate, largest, product},
};

use super::Placed;
use crate::constants::ForBroad;

pub struct Amendment {
    constants: ForBroad,
    vectors: CompactRows,
    wording: Wording,
    /// One row for each output, with a weight for each example.
    weights: CompactRows,
    /// One row for each output, with a weight for each theme. That likeness is linear, so it is summed up in advance.
    theme_weights: Rows,
}

impl Amendment {
    /// `errors` has a row for each text. The larger a text's ridge, the less it is trusted.
    pub fn fit(texts: &[Placed], errors: Rows, ridges: &[f32], constants: &ForBroad) -> Result<Self, String> {
        let vectors = Rows::collect(texts[0].vector.len(), texts.iter().map(|placed| &placed.vector));
        let themes = Rows::collect(texts[0].shares.len(), texts.iter().map(theme_vector));
        let wording = Wording::new(texts.iter().map(|placed| placed.text));
        let mut system = product(vectors.view(), vectors.view().transposed())?;
        for (row, placed) in texts.iter().enumerate() {
            let kernel = kernel(system.row(row), &wording.similarities(placed.text), constants);
            system.row_mut(row).copy_from_slice(&kernel);
            system.row_mut(row)[row] += ridges[row];
        }
        add_product(&mut system.values, constants.same_theme, themes.view(), themes.view().transposed())?;
        let solved = cholesky::solve(system, errors)?;
        let columns = (0..solved.width).map(|column| solved.iter().map(|row| row[column]).collect::<Vec<_>>());
        Ok(Self {
            constants: *constants,
            vectors: CompactRows::collect(vectors.width, vectors.iter()),
            weights: CompactRows::collect(texts.len(), columns),
            theme_weights: product(solved.view().transposed(), themes.view())?,
            wording,
        })
    }

    /// Mends the first guess for a text, and returns its cosine with the nearest example.
    pub fn apply(&self, placed: &Placed, outputs: &mut [f32]) -> f32 {
        give_way();
        let cosines = self.vectors.times(&placed.vector);
        give_way();
        let kernel = kernel(&cosines, &self.wording.similarities(placed.text), &self.constants);
        let by_themes = self.theme_weights.times(&theme_vector(placed));
        for ((output, by_examples), by_themes) in outputs.iter_mut().zip(self.weights.times(&kernel)).zip(by_themes) {
            *output += by_examples + self.constants.same_theme * by_themes;
        }
        largest(cosines)
    }
}

/// A unit vector. Two texts of one theme are alike in it, whatever their words.
fn theme_vector(placed: &Placed) -> Vec<f32> {
    placed.shares.iter().map(|share| share.sqrt()).collect()
}

fn kernel(cosines: &[f32], wording: &[f32], constants: &ForBroad) -> Vec<f32> {
    let meaning = exponentiate(cosines.iter().map(|cosine| constants.sharpness * (cosine - 1.0)));
    meaning.iter().zip(wording).map(|(meaning, wording)| meaning + constants.wording * wording).collect()
}
