//! Lance takes its S3 settings from the environment, and also from bare names such as `TOKEN` and `ENDPOINT`, which
//! belong to other programs. It has no switch for that, so those variables are taken out of its sight.

use std::str::FromStr;

use object_store::aws::AmazonS3ConfigKey;

/// Returns the variables that it removed, which the config may still refer to. Call it before any thread starts.
pub fn withhold_foreign_variables() -> Vec<(String, String)> {
    let is_foreign = |name: &str| !name.starts_with("aws_") && AmazonS3ConfigKey::from_str(name).is_ok();
    let named =
        std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let foreign: Vec<_> = named.filter(|(name, _)| is_foreign(&name.to_ascii_lowercase())).collect();
    for (name, _) in &foreign {
        // SAFETY: the command calls this first of all, when no other thread can be reading the environment.
        #[allow(unsafe_code)]
        unsafe {
            std::env::remove_var(name)
        };
    }
    foreign
}
