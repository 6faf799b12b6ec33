//! Groups vectors by average linkage, with a chain of nearest neighbours.
//!
//! The mean cosine between two groups is the dot product of their means, so no table of pairs is kept.

use pointsman_similarity::matrix::dot;

struct Cluster {
    mean: Vec<f32>,
    members: Vec<usize>,
}

/// Positions of the unit `vectors`. No two groups are left whose members have a mean cosine of `least` or more.
pub fn clusters(vectors: &[Vec<f32>], least: f32) -> Vec<Vec<usize>> {
    let single = |(at, vector): (usize, &Vec<f32>)| Cluster { mean: vector.clone(), members: vec![at] };
    let mut open: Vec<Cluster> = vectors.iter().enumerate().map(single).collect();
    let mut chain = Vec::<Cluster>::new();
    let mut closed = Vec::new();
    while let Some(last) = chain.pop().or_else(|| open.pop()) {
        let likeness = |other: &Cluster| dot(&last.mean, &other.mean);
        let behind = chain.last().map_or(f32::MIN, likeness);
        let ahead = open.iter().map(likeness).enumerate().max_by(|a, b| a.1.total_cmp(&b.1));
        if let Some((at, _)) = ahead.filter(|(_, likeness)| *likeness > behind && *likeness >= least) {
            chain.extend([last, open.swap_remove(at)]);
        } else if let Some(other) = chain.pop_if(|_| behind >= least) {
            open.push(joined(last, other));
        } else {
            // A joined group is never nearer than the nearer of its parts, so nothing will come to join this one.
            closed.push(last.members);
        }
    }
    closed
}

fn joined(one: Cluster, other: Cluster) -> Cluster {
    let share = one.members.len() as f32 / (one.members.len() + other.members.len()) as f32;
    let mean = one.mean.iter().zip(&other.mean).map(|(a, b)| share * a + (1.0 - share) * b).collect();
    Cluster { mean, members: [one.members, other.members].concat() }
}
