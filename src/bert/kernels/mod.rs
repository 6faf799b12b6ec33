//! What is written for each set of instructions. Above all, a tile: a few rows of bytes times a few strips of weights.

#[cfg(target_arch = "aarch64")]
pub mod arm_dot;
#[cfg(target_arch = "x86_64")]
pub mod avx2;
#[cfg(target_arch = "x86_64")]
pub mod avx512_vnni;
pub mod portable;

use super::lanes::{LANES, Lanes};

/// Each CPU's instruction multiplies this many neighbouring bytes, and adds up the products.
pub const GROUP_DEPTH: usize = 4;
pub const MAX_TILE_SUMS: usize = 24;

/// The weights of four inputs for sixteen outputs, which fill one cache line. A strip is those of all inputs.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Group(pub [[i8; GROUP_DEPTH]; LANES]);

impl Group {
    pub const ZERO: Self = Self([[0; GROUP_DEPTH]; LANES]);
}

pub type Quad = [u8; GROUP_DEPTH];

/// For each row of a tile, the sums of each of its strips.
pub type Sums = [[i32; LANES]; MAX_TILE_SUMS];

#[derive(Clone, Copy)]
pub struct Tile<'a> {
    /// Each is as long as a strip, and that length is even.
    pub rows: &'a [Quad],
    /// The next tile's strips lie right behind these, and a kernel may fetch them ahead.
    pub groups: &'a [Group],
}

/// A value of such a type proves that the CPU has its instructions.
pub trait Kernel: Copy {
    const TILE_ROWS: usize;
    const TILE_STRIPS: usize;
    /// 0 if it reads the rows' bytes as unsigned, and -128 if as signed.
    const LOWEST_BYTE: i32 = 0;
    /// Whether one register holds sixteen floats.
    const IS_WIDE: bool = false;

    /// Runs `work`, which is compiled for these instructions as far as it is inlined.
    fn enter<T>(self, work: impl FnOnce() -> T) -> T;

    fn multiply_rows<const ROWS: usize>(self, tile: Tile, sums: &mut Sums);

    #[inline(always)]
    fn multiply(self, tile: Tile, rows: usize, sums: &mut Sums) {
        match rows {
            1 => self.multiply_rows::<1>(tile, sums),
            2 => self.multiply_rows::<2>(tile, sums),
            3 => self.multiply_rows::<3>(tile, sums),
            5 if Self::TILE_ROWS >= 5 => self.multiply_rows::<5>(tile, sums),
            6 if Self::TILE_ROWS >= 6 => self.multiply_rows::<6>(tile, sums),
            _ => self.multiply_rows::<4>(tile, sums),
        }
    }

    /// With one rounding.
    #[inline(always)]
    fn multiply_add(left: f32, right: f32, addend: f32) -> f32 {
        left.mul_add(right, addend)
    }

    /// `sums + lanes * factor`. A kernel spells it out, or the compiler may vectorise the loop around it with gathers.
    #[inline(always)]
    fn add_scaled(self, mut sums: Lanes, lanes: Lanes, factor: f32) -> Lanes {
        for lane in 0..LANES {
            sums[lane] = Self::multiply_add(lanes[lane], factor, sums[lane]);
        }
        sums
    }
}

/// The first `COUNT` runs of `length` items. The compiler then knows their lengths, and checks no bounds in a loop.
#[inline(always)]
pub fn runs<T, const COUNT: usize>(items: &[T], length: usize) -> [&[T]; COUNT] {
    let mut runs = [&items[..length]; COUNT];
    for (index, run) in runs.iter_mut().enumerate() {
        *run = &items[index * length..][..length];
    }
    runs
}
