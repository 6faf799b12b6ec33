//! Divides many examples into neighbourhoods, because the time of one fit grows with the cube of its size.

use pointsman_similarity::matrix::{Rows, dot, largest, normalised, product, sum};

/// Up to this many examples share one expert.
const MAX_UNDIVIDED: usize = 2_500;
const MAX_OWN: usize = 1_300;
const WITH_NEIGHBOURS: usize = 2_000;
/// Neighbours are found by their distance to small groups of a cell's own examples.
const MAX_GROUP: usize = 24;

pub struct Cell {
    /// The examples that send a text to this cell by being its nearest.
    pub own: Vec<usize>,
    /// Those and their neighbours.
    pub members: Vec<usize>,
}

/// Cells over the first `count` rows.
pub fn divide(vectors: &Rows, count: usize) -> Result<Vec<Cell>, String> {
    let all: Vec<usize> = (0..count).collect();
    if count <= MAX_UNDIVIDED {
        return Ok(vec![Cell { own: all.clone(), members: all }]);
    }
    let cells = split(vectors, all.clone(), count.div_ceil(MAX_OWN)).into_iter().map(|own| {
        let groups = split(vectors, own.clone(), own.len().div_ceil(MAX_GROUP));
        let centres = Rows::collect(vectors.width, groups.iter().map(|group| centre(vectors, group)));
        let cosines = product(vectors.view().slice((..count, ..)), centres.view().transposed())?;
        let mut nearness: Vec<f32> = cosines.iter().map(|row| largest(row.iter().copied())).collect();
        for example in &own {
            nearness[*example] = f32::INFINITY;
        }
        let mut members = all.clone();
        members.sort_by(|a, b| nearness[*b].total_cmp(&nearness[*a]));
        members.truncate(WITH_NEIGHBOURS);
        Ok(Cell { own, members })
    });
    cells.collect()
}

/// Parts of equal size, by cutting again and again along the line between two cluster centres.
fn split(vectors: &Rows, mut rows: Vec<usize>, parts: usize) -> Vec<Vec<usize>> {
    if parts <= 1 {
        return vec![rows];
    }
    let cut = rows.len() * (parts / 2) / parts;
    let mut direction = vectors.row(rows[0]).to_vec();
    for _ in 0..6 {
        let mut placed: Vec<(f32, usize)> = rows.iter().map(|row| (dot(vectors.row(*row), &direction), *row)).collect();
        placed.sort_by(|a, b| a.0.total_cmp(&b.0));
        rows = placed.into_iter().map(|(_, row)| row).collect();
        let low = centre(vectors, &rows[..cut]);
        let high = centre(vectors, &rows[cut..]);
        direction = high.iter().zip(low).map(|(high, low)| high - low).collect();
    }
    let high = rows.split_off(cut);
    [split(vectors, rows, parts / 2), split(vectors, high, parts - parts / 2)].concat()
}

fn centre(vectors: &Rows, rows: &[usize]) -> Vec<f32> {
    normalised(sum(vectors.width, rows.iter().map(|row| vectors.row(*row))))
}
