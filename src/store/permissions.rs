//! A store holds users' text, so a new one is closed to the machine's other users.

use std::{
    fs::{self, DirBuilder, Permissions},
    io,
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::Path,
};

const OWNER_ONLY: u32 = 0o700;

/// Makes the folder if it is missing. One that already holds something keeps the permissions that it was given.
pub fn make_closed(folder: &Path) -> io::Result<()> {
    if let Some(parent) = folder.parent() {
        fs::create_dir_all(parent)?;
    }
    match DirBuilder::new().mode(OWNER_ONLY).create(folder) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            if fs::read_dir(folder)?.next().is_none() {
                // A mounted volume may belong to another user. Each table's own folder is closed all the same.
                let _ = fs::set_permissions(folder, Permissions::from_mode(OWNER_ONLY));
            }
            Ok(())
        }
        made => made,
    }
}
