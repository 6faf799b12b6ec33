//! Which kernel runs.

#[cfg(target_arch = "aarch64")]
use super::kernels::arm_dot::ArmDot;
#[cfg(target_arch = "x86_64")]
use super::kernels::{avx2::Avx2, avx512_vnni::Avx512Vnni};
use super::{Bert, States, kernels::portable::Portable};

/// A set of instructions that this CPU has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Instructions {
    #[cfg(target_arch = "x86_64")]
    Avx512Vnni(Avx512Vnni),
    #[cfg(target_arch = "x86_64")]
    Avx2(Avx2),
    #[cfg(target_arch = "aarch64")]
    ArmDot(ArmDot),
    Portable,
}

impl Instructions {
    /// The quickest first.
    pub fn available() -> impl Iterator<Item = Self> {
        let detected = [
            #[cfg(target_arch = "x86_64")]
            Avx512Vnni::detect().map(Self::Avx512Vnni),
            #[cfg(target_arch = "x86_64")]
            Avx2::detect().map(Self::Avx2),
            #[cfg(target_arch = "aarch64")]
            ArmDot::detect().map(Self::ArmDot),
            Some(Self::Portable),
        ];
        detected.into_iter().flatten()
    }

    pub fn quickest() -> Self {
        Self::available().next().unwrap_or(Self::Portable)
    }

    pub fn name(self) -> &'static str {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512Vnni(_) => "avx512-vnni",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Self::ArmDot(_) => "arm-dot",
            Self::Portable => "portable",
        }
    }
}

impl Bert {
    /// The states of each text's tokens. They are the same whichever texts are run together.
    ///
    /// `pause` is called between short steps. `None` unless the model `can_run` every text.
    pub fn run(&self, texts: &[&[u32]], instructions: Instructions, pause: &dyn Fn()) -> Option<States> {
        match instructions {
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx512Vnni(kernel) => self.pass(kernel, texts, pause),
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx2(kernel) => self.pass(kernel, texts, pause),
            #[cfg(target_arch = "aarch64")]
            Instructions::ArmDot(kernel) => self.pass(kernel, texts, pause),
            Instructions::Portable => self.pass(Portable, texts, pause),
        }
    }
}
