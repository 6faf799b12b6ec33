//! For any other CPU, with the 128-bit vectors that all of them have. Bytes are widened to 16 bits first.

use bytemuck::cast;
use wide::{i16x8, i32x4};

use super::{Kernel, Sums, Tile, runs};

const LOW_BYTES: i32 = 0x00FF_00FF;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Portable;

impl Kernel for Portable {
    const TILE_ROWS: usize = 4;
    const TILE_STRIPS: usize = 1;

    fn enter<T>(self, work: impl FnOnce() -> T) -> T {
        work()
    }

    fn multiply_rows<const ROWS: usize>(self, tile: Tile, sums: &mut Sums) {
        let rows = runs::<_, ROWS>(tile.rows, tile.groups.len());
        let mut totals = [[i32x4::ZERO; 4]; ROWS];
        for (step, group) in tile.groups.iter().enumerate() {
            let pairs: [i16x8; 4] = cast(group.0);
            let even_weights = pairs.map(|pairs| (pairs << 8) >> 8);
            let odd_weights = pairs.map(|pairs| pairs >> 8);
            for row in 0..ROWS {
                let inputs = i32::from_le_bytes(rows[row][step]);
                let even: i16x8 = cast(i32x4::splat(inputs & LOW_BYTES));
                let odd: i16x8 = cast(i32x4::splat((inputs >> 8) & LOW_BYTES));
                for quarter in 0..4 {
                    totals[row][quarter] += even.dot(even_weights[quarter]) + odd.dot(odd_weights[quarter]);
                }
            }
        }
        for (sums, totals) in sums.iter_mut().zip(totals) {
            *sums = cast(totals);
        }
    }

    /// Without the instruction, `mul_add` is a slow call. Doubles round otherwise about once in 500 million times.
    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    fn multiply_add(left: f32, right: f32, addend: f32) -> f32 {
        (f64::from(left) * f64::from(right) + f64::from(addend)) as f32
    }
}
