//! Kernel ridge regression over a set of examples: one output for each class among them.

use pointsman_similarity::{
    CompactRows, Wording, cholesky,
    matrix::{Rows, exponentiate, product},
};

use crate::constants::ForTopics;

/// Texts with their vectors and their classes.
pub struct Sample<'a> {
    pub texts: &'a [&'a str],
    pub vectors: &'a Rows,
    pub classes: &'a [usize],
    /// The larger a text's ridge, the less it is trusted.
    pub ridges: &'a [f32],
    pub constants: &'a ForTopics,
}

pub struct Expert {
    constants: ForTopics,
    /// Positions in the sample.
    members: Vec<usize>,
    wording: Wording,
    classes: Vec<usize>,
    /// One row for each class, with a weight for each member.
    weights: CompactRows,
}

impl Expert {
    pub fn fit(sample: &Sample, members: Vec<usize>) -> Result<Self, String> {
        let wording = Wording::new(members.iter().map(|member| sample.texts[*member]));
        let mut classes: Vec<usize> = members.iter().map(|member| sample.classes[*member]).collect();
        classes.sort_unstable();
        classes.dedup();
        let vectors = Rows::collect(sample.vectors.width, members.iter().map(|member| sample.vectors.row(*member)));
        let mut system = product(vectors.view(), vectors.view().transposed())?;
        let mut targets = Rows::zeros(members.len(), classes.len());
        for (row, member) in members.iter().enumerate() {
            let kernel = kernel(
                system.row(row)[..=row].iter().copied(),
                &wording.similarities(sample.texts[*member]),
                sample.constants,
            );
            system.row_mut(row)[..=row].copy_from_slice(&kernel);
            system.row_mut(row)[row] += sample.ridges[*member];
            if let Ok(column) = classes.binary_search(&sample.classes[*member]) {
                targets.row_mut(row)[column] = 1.0;
            }
        }
        let solved = cholesky::solve(system, targets)?;
        let columns = (0..classes.len()).map(|column| solved.iter().map(|row| row[column]).collect::<Vec<_>>());
        let weights = CompactRows::collect(members.len(), columns);
        let constants = *sample.constants;
        Ok(Self { constants, weights, members, wording, classes })
    }

    /// About 1 for the text's own class and 0 for the others, and the share of its wording that the members have.
    /// `cosines` are with the whole sample.
    pub fn predict(&self, text: &str, cosines: &[f32], class_count: usize) -> (Vec<f32>, f32) {
        let (wording, coverage) = self.wording.compare(text);
        let kernel = kernel(self.members.iter().map(|member| cosines[*member]), &wording, &self.constants);
        let mut outputs = vec![0.0; class_count];
        for (class, output) in self.classes.iter().zip(self.weights.times(&kernel)) {
            outputs[*class] = output;
        }
        (outputs, coverage)
    }
}

fn kernel(cosines: impl Iterator<Item = f32>, wording: &[f32], constants: &ForTopics) -> Vec<f32> {
    let mut kernel = exponentiate(cosines.map(|cosine| constants.sharpness * (cosine - 1.0)));
    for (value, wording) in kernel.iter_mut().zip(wording) {
        *value += constants.wording * wording;
    }
    kernel
}
