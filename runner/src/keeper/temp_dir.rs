//! A slot's private directory for temporary files, which each attempt finds empty.
//!
//! An attempt that leaves it empty hands it on: making and removing one would be a quarter of a small
//! task's time, under a lock that all slots share.

use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use mrexec_shared::{ByteString, Cause, JobId};

use crate::history::store;

/// Programs put sockets in `TMPDIR`, and a socket's whole path has at most 107 bytes.
const LONGEST_TMPDIR: usize = 64;

/// Where a folder with a longer path gets a link of its own name.
const LINKS: &str = "/tmp";

/// Eight characters that another user cannot guess.
pub fn token() -> String {
    format!("{:08x}", RandomState::new().hash_one(()) as u32)
}

/// A new folder's name under `parent`. The directory is inside it, so that it is no link itself.
pub fn name(parent: &Path, job: &JobId) -> PathBuf {
    parent.join(format!("mrexec-{job}-{}", token()))
}

/// The directory in a folder that [`name`] has named.
pub fn inside(folder: &Path) -> PathBuf {
    folder.join("tmp")
}

fn link_of(folder: &Path) -> PathBuf {
    Path::new(LINKS).join(folder.file_name().unwrap_or_default())
}

fn leads_to(link: &Path, folder: &Path) -> bool {
    fs::read_link(link).is_ok_and(|target| target == folder)
}

/// Dropping it removes the folder.
pub struct TempDir {
    folder: PathBuf,
    link: Option<PathBuf>,
    is_ready: bool,
}

impl TempDir {
    pub fn new(folder: PathBuf) -> Self {
        let is_long = inside(&folder).as_os_str().len() > LONGEST_TMPDIR;
        let link = is_long.then(|| link_of(&folder)).filter(|link| symlink(&folder, link).is_ok());
        Self { folder, link, is_ready: false }
    }

    /// The value of `TMPDIR`.
    pub fn variable(&self) -> (ByteString, ByteString) {
        ("TMPDIR".into(), self.short_path().into())
    }

    fn short_path(&self) -> PathBuf {
        inside(self.link.as_ref().unwrap_or(&self.folder))
    }

    /// Call this before an attempt.
    pub fn prepare(&mut self) -> Result<(), Cause> {
        let folder = &self.folder;
        if !self.is_ready {
            self.create().map_err(|error| match error.kind() {
                ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
                    Cause::DiskFull(folder.parent().unwrap_or(folder).into())
                }
                _ => Cause::System(format!(
                    "cannot make the directory {}: {error}",
                    ByteString::from(&**folder)
                )),
            })?;
            self.is_ready = true;
        }
        Ok(())
    }

    fn create(&self) -> io::Result<()> {
        store::remove(&self.folder)?;
        for dir in [&self.folder, &inside(&self.folder)] {
            store::new_private_dir(dir)?;
        }
        // Some systems clear old files out of /tmp.
        let lost = self.link.as_ref().filter(|link| !leads_to(link, &self.folder));
        lost.map_or(Ok(()), |link| symlink(&self.folder, link))
    }

    /// Call this once an attempt's processes are gone.
    pub fn clear(&mut self) {
        let dir = self.short_path();
        let is_private = |found: fs::Metadata| found.is_dir() && found.permissions().mode() & 0o777 == 0o700;
        self.is_ready = self.link.iter().all(|link| leads_to(link, &self.folder))
            && fs::symlink_metadata(&dir).is_ok_and(is_private)
            && fs::read_dir(&dir).is_ok_and(|mut entries| entries.next().is_none());
        if !self.is_ready {
            let _ = store::remove(&self.folder);
        }
    }
}

impl Drop for TempDir {
    fn drop(&mut self) {
        remove(&self.folder);
    }
}

/// Removes the folder, all that it holds, and its link.
pub fn remove(folder: &Path) {
    let _ = store::remove(folder);
    let link = link_of(folder);
    if leads_to(&link, folder) {
        let _ = fs::remove_file(link);
    }
}

/// Removes the links that a job's keepers left when they were killed together with its runner.
pub fn remove_links(job: &JobId) {
    let prefix = format!("mrexec-{job}-");
    for entry in fs::read_dir(LINKS).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()) {
            let _ = fs::remove_file(entry.path());
        }
    }
}
