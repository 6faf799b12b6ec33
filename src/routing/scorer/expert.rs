//! Kernel ridge regression over a set of examples: one output for each class among them.

use std::sync::Arc;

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
    pub constants: &'a ForTopics,
}

pub struct Expert {
    constants: ForTopics,
    /// Positions in the sample.
    members: Vec<usize>,
    wording: Arc<Wording>,
    classes: Vec<usize>,
    /// One row for each class, with a weight for each member.
    weights: CompactRows,
}

impl Expert {
    pub fn fit(sample: &Sample, members: Vec<usize>) -> Result<Self, String> {
        let wording = Arc::new(Wording::new(members.iter().map(|member| sample.texts[*member])));
        Self::solve(sample, members, wording, &[]).map(|(expert, _)| expert)
    }

    /// Another expert on the same texts, under other vectors. Also gives each class's output for the `tested`
    /// members, as it would be had that one been left out.
    pub fn refit_and_test(&self, sample: &Sample, tested: &[usize]) -> Result<(Self, Rows), String> {
        Self::solve(sample, self.members.clone(), self.wording.clone(), tested)
    }

    fn solve(
        sample: &Sample,
        members: Vec<usize>,
        wording: Arc<Wording>,
        tested: &[usize],
    ) -> Result<(Self, Rows), String> {
        let mut classes: Vec<usize> = members.iter().map(|member| sample.classes[*member]).collect();
        classes.sort_unstable();
        classes.dedup();
        let vectors = Rows::collect(sample.vectors.width, members.iter().map(|member| sample.vectors.row(*member)));
        let mut system = product(vectors.view(), vectors.view().transposed())?;
        let mut targets = Rows::zeros(members.len(), classes.len() + tested.len());
        // These extra columns are solved into the inverse's own, whose diagonal is all that leaving one out takes.
        for (test, row) in tested.iter().enumerate() {
            targets.row_mut(*row)[classes.len() + test] = 1.0;
        }
        for (row, member) in members.iter().enumerate() {
            let kernel = kernel(
                system.row(row)[..=row].iter().copied(),
                &wording.similarities(sample.texts[*member]),
                sample.constants,
            );
            system.row_mut(row)[..=row].copy_from_slice(&kernel);
            system.row_mut(row)[row] += sample.constants.ridge;
            if let Ok(column) = classes.binary_search(&sample.classes[*member]) {
                targets.row_mut(row)[column] = 1.0;
            }
        }
        let solved = cholesky::solve(system, targets)?;
        let columns = (0..classes.len()).map(|column| solved.iter().map(|row| row[column]).collect::<Vec<_>>());
        let left_out = tested.iter().enumerate().map(|(test, row)| {
            let weights = solved.row(*row);
            let own = sample.classes[members[*row]];
            let outputs = classes
                .iter()
                .zip(weights)
                .map(|(class, weight)| f32::from(*class == own) - weight / weights[classes.len() + test]);
            outputs.collect::<Vec<_>>()
        });
        let left_out = Rows::collect(classes.len(), left_out);
        let weights = CompactRows::collect(members.len(), columns);
        let constants = *sample.constants;
        Ok((Self { constants, weights, members, wording, classes }, left_out))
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
