//! Solves a symmetric, positive definite system in blocks, so that nearly all the work is matrix products.

use crate::similarity::matrix::{Rows, add_product, dot, product};

const BLOCK: usize = 64;

/// The `x` for which `system * x = targets`. Only the lower triangle of `system` is read.
pub fn solve(mut system: Rows, mut targets: Rows) -> Result<Rows, String> {
    let (size, width) = (system.width, targets.width);
    let blocks: Vec<_> = (0..size).step_by(BLOCK).map(|start| (start, size.min(start + BLOCK))).collect();
    let mut inverses = Vec::new();
    for &(start, end) in &blocks {
        let mut panel = Rows::collect(end - start, (start..size).map(|row| &system.row(row)[start..end]));
        let factor = system.view();
        add_product(
            &mut panel.values,
            -1.0,
            factor.slice((start.., ..start)),
            factor.slice((start..end, ..start)).transposed(),
        )?;
        let inverse = inverse_factor(&panel)?;
        if end < size {
            let below = product(panel.view().slice((end - start.., ..)), inverse.view().transposed())?;
            below
                .iter()
                .enumerate()
                .for_each(|(row, values)| system.row_mut(end + row)[start..end].copy_from_slice(values));
        }
        inverses.push(inverse);
    }
    let factor = system.view();
    for (&(start, end), inverse) in blocks.iter().zip(&inverses) {
        let mut block = Rows::collect(width, (start..end).map(|row| targets.row(row)));
        add_product(&mut block.values, -1.0, factor.slice((start..end, ..start)), targets.view().slice((..start, ..)))?;
        targets.values[start * width..end * width].copy_from_slice(&product(inverse.view(), block.view())?.values);
    }
    for (&(start, end), inverse) in blocks.iter().zip(&inverses).rev() {
        let mut block = Rows::collect(width, (start..end).map(|row| targets.row(row)));
        if end < size {
            add_product(
                &mut block.values,
                -1.0,
                factor.slice((end.., start..end)).transposed(),
                targets.view().slice((end.., ..)),
            )?;
        }
        let solved = product(inverse.view().transposed(), block.view())?;
        targets.values[start * width..end * width].copy_from_slice(&solved.values);
    }
    Ok(targets)
}

/// The inverse of the Cholesky factor of the square at the top of `panel`.
fn inverse_factor(panel: &Rows) -> Result<Rows, String> {
    let size = panel.width;
    let (mut factor, mut inverse) = (Rows::zeros(size, size), Rows::zeros(size, size));
    for row in 0..size {
        for column in 0..=row {
            let rest = panel.row(row)[column] - dot(&factor.row(row)[..column], &factor.row(column)[..column]);
            factor.row_mut(row)[column] = if column == row { rest.sqrt() } else { rest / factor.row(column)[column] };
        }
        let diagonal = factor.row(row)[row];
        if !diagonal.is_normal() {
            return Err("the utterances' similarities cannot be factored".into());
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
        for size in [1, 2, 63, 64, 65, 129, 200] {
            let (points, expected) = (rows(size, 16), rows(size, 3));
            let mut system = product(points.view(), points.view().transposed()).unwrap();
            (0..size).for_each(|row| system.row_mut(row)[row] += 0.1);
            let targets = product(system.view(), expected.view()).unwrap();
            let solved = solve(system, targets).unwrap();
            assert!(solved.values.iter().zip(&expected.values).all(|(a, b)| (a - b).abs() < 1e-3), "size {size}");
        }
    }
}
