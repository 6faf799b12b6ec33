//! Solves a symmetric, positive definite system in blocks, so that nearly all the work is matrix products.

use crate::matrix::{Rows, add_product, dot, product};

const BLOCK: usize = 64;

/// The `x` for which `system * x = targets`. Only the lower triangle of `system` is read.
pub fn solve(system: Rows, targets: Rows) -> Result<Rows, String> {
    Factored::of(system)?.solve(targets)
}

pub struct Factored {
    /// The factor, below its diagonal blocks.
    below: Rows,
    /// Where each diagonal block starts and ends, and its inverse.
    blocks: Vec<(usize, usize, Rows)>,
}

impl Factored {
    pub fn of(mut system: Rows) -> Result<Self, String> {
        let size = system.width;
        let mut blocks = Vec::new();
        for (start, end) in (0..size).step_by(BLOCK).map(|start| (start, size.min(start + BLOCK))) {
            let mut panel = Rows::collect(end - start, (start..size).map(|row| &system.row(row)[start..end]));
            let factor = system.view();
            let left = factor.slice((start.., ..start));
            let right = factor.slice((start..end, ..start));
            add_product(&mut panel.values, -1.0, left, right.transposed())?;
            let inverse = inverse_factor(&panel)?;
            if end < size {
                let below = product(panel.view().slice((end - start.., ..)), inverse.view().transposed())?;
                for (row, values) in below.iter().enumerate() {
                    system.row_mut(end + row)[start..end].copy_from_slice(values);
                }
            }
            blocks.push((start, end, inverse));
        }
        Ok(Self { below: system, blocks })
    }

    pub fn solve(&self, mut targets: Rows) -> Result<Rows, String> {
        self.forwards(&mut targets, 0)?;
        let factor = self.below.view();
        let width = targets.width;
        for &(start, end, ref inverse) in self.blocks.iter().rev() {
            let mut block = Rows::collect(width, (start..end).map(|row| targets.row(row)));
            if end < self.below.width {
                let later = factor.slice((end.., start..end));
                add_product(&mut block.values, -1.0, later.transposed(), targets.view().slice((end.., ..)))?;
            }
            let solved = product(inverse.view().transposed(), block.view())?;
            targets.values[start * width..end * width].copy_from_slice(&solved.values);
        }
        Ok(targets)
    }

    /// The diagonal of the system's inverse, for about as much work as the factoring took.
    pub fn inverse_diagonal(&self) -> Result<Vec<f32>, String> {
        const COLUMNS: usize = 4 * BLOCK;
        let size = self.below.width;
        let mut diagonal = Vec::new();
        for first in (0..size).step_by(COLUMNS) {
            let mut columns = Rows::zeros(size, COLUMNS.min(size - first));
            for column in 0..columns.width {
                columns.row_mut(first + column)[column] = 1.0;
            }
            self.forwards(&mut columns, first)?;
            diagonal.resize(first + columns.width, 0.0);
            for row in columns.iter().skip(first) {
                for (sum, value) in diagonal[first..].iter_mut().zip(row) {
                    *sum += value * value;
                }
            }
        }
        Ok(diagonal)
    }

    /// Solves for the factor alone. The rows above `first`, which starts a block, must be zero.
    fn forwards(&self, targets: &mut Rows, first: usize) -> Result<(), String> {
        let factor = self.below.view();
        let width = targets.width;
        for &(start, end, ref inverse) in &self.blocks[first / BLOCK..] {
            let mut block = Rows::collect(width, (start..end).map(|row| targets.row(row)));
            let earlier = targets.view();
            add_product(
                &mut block.values,
                -1.0,
                factor.slice((start..end, first..start)),
                earlier.slice((first..start, ..)),
            )?;
            targets.values[start * width..end * width].copy_from_slice(&product(inverse.view(), block.view())?.values);
        }
        Ok(())
    }
}

/// The inverse of the Cholesky factor of the square at the top of `panel`.
fn inverse_factor(panel: &Rows) -> Result<Rows, String> {
    let size = panel.width;
    let mut factor = Rows::zeros(size, size);
    let mut inverse = Rows::zeros(size, size);
    for row in 0..size {
        for column in 0..=row {
            let rest = panel.row(row)[column] - dot(&factor.row(row)[..column], &factor.row(column)[..column]);
            factor.row_mut(row)[column] = if column == row { rest.sqrt() } else { rest / factor.row(column)[column] };
        }
        let diagonal = factor.row(row)[row];
        if !diagonal.is_normal() {
            return Err("the texts' similarities cannot be factored".into());
        }
        for column in 0..=row {
            let known: f32 = (column..row).map(|inner| factor.row(row)[inner] * inverse.row(inner)[column]).sum();
            inverse.row_mut(row)[column] = (f32::from(column == row) - known) / diagonal;
        }
    }
    Ok(inverse)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn solves_systems_of_sizes_around_the_block() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut rows =
            |count: usize, width| Rows { width, values: (0..count * width).map(|_| random.f32() - 0.5).collect() };
        for size in [1, 2, 63, 64, 65, 129, 300] {
            let points = rows(size, 16);
            let expected = rows(size, 3);
            let mut system = product(points.view(), points.view().transposed()).unwrap();
            for row in 0..size {
                system.row_mut(row)[row] += 0.1;
            }
            let targets = product(system.view(), expected.view()).unwrap();
            let factored = Factored::of(system).unwrap();
            let mut identity = Rows::zeros(size, size);
            for row in 0..size {
                identity.row_mut(row)[row] = 1.0;
            }
            let solved = factored.solve(targets).unwrap();
            let inverse = factored.solve(identity).unwrap();
            let diagonal = factored.inverse_diagonal().unwrap();
            assert!((0..size).all(|row| (diagonal[row] / inverse.row(row)[row] - 1.0).abs() < 1e-3), "size {size}");
            assert!(solved.values.iter().zip(&expected.values).all(|(a, b)| (a - b).abs() < 1e-3), "size {size}");
        }
    }
}
