//! Turns a job's input paths into a list of files, and copies streams so that tasks can read them again.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use mrexec_child::input::map_on_all_cores;
use mrexec_shared::ByteString;
use mrexec_shared::spec::JobSpec;
use mrexec_shared::task::InputFile;
use serde::{Deserialize, Serialize};
use walkdir::{DirEntry, WalkDir};

use super::error::{Context, Error, Result, refuse};
use super::glob;
use crate::history::store;

/// Paths that mean something else in a task's process, or whose files do not know their size.
const UNSTABLE: [&str; 4] = ["/dev/stdin", "/dev/fd", "/proc", "/sys"];

/// So many look-ups of files are worth a thread.
const LOOKUPS: usize = 500;

/// A job's input files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    /// The files of each source, in order.
    pub files: Vec<Vec<InputFile>>,
    /// Files that cannot be read, and why.
    pub bad: Vec<(ByteString, String)>,
}

impl Listing {
    /// Lists a job's input, without reading any stream. `streams` are known to be such, though they may
    /// be gone by now. `output` must lie apart from all of it.
    pub fn new(spec: &JobSpec, output: Option<&Path>, streams: &[&ByteString]) -> Result<Self> {
        let base = spec.launch_dir.as_path();
        let output = output.map(|output| (output, identities(output), output.exists()));
        let mut lister = Lister { listing: Self::default(), files: Vec::new(), base, output };
        for source in &spec.sources {
            let look_up = |path: &ByteString| fs::metadata(base.join(path));
            for (path, found) in source.paths.iter().zip(map_on_all_cores(&source.paths, LOOKUPS, look_up)) {
                if path.is_empty() {
                    refuse!("an input path is empty");
                } else if **path == *b"-" || streams.contains(&path) {
                    lister.files.push(stream(path.as_path()));
                } else if !lister.add(path.as_path(), found)? {
                    let matches = glob::expand(path, base)?;
                    let found = map_on_all_cores(&matches, LOOKUPS, |path| fs::metadata(base.join(path)));
                    for (path, found) in matches.iter().zip(found) {
                        lister.add(path, found)?;
                    }
                }
            }
            lister.listing.files.push(std::mem::take(&mut lister.files));
        }
        Ok(lister.listing)
    }

    /// Each file, once for each time that it is read.
    pub fn iter(&self) -> impl Iterator<Item = &InputFile> {
        self.files.iter().flatten()
    }

    pub fn has_streams(&self) -> bool {
        self.iter().any(|file| file.spool.is_some())
    }

    /// Copies each stream into `folder`, under a name that starts with `prefix`.
    pub fn spool(&mut self, base: &Path, folder: &Path, prefix: &str) -> Result<()> {
        let mut spooled: HashMap<ByteString, InputFile> = HashMap::new();
        for file in self.files.iter_mut().flatten().filter(|file| file.spool.is_some()) {
            if !spooled.contains_key(&file.path) {
                let copy = folder.join(format!("{prefix}.{}", spooled.len()));
                let found = copy_stream(&file.path, base, &copy).map_err(|error| {
                    Error::Invalid(format!(
                        "cannot copy input {} to {}: {error}",
                        file.path,
                        ByteString::from(&*copy)
                    ))
                })?;
                let spool = Some(copy.into());
                spooled
                    .insert(file.path.clone(), InputFile { spool, ..regular(file.path.as_path(), &found) });
            }
            file.clone_from(&spooled[&file.path]);
        }
        Ok(())
    }

    /// Moves a file to the bad ones, and says whether it was listed.
    pub fn set_aside(&mut self, path: &ByteString, message: &str) -> bool {
        let before = self.iter().count();
        self.files.iter_mut().for_each(|files| files.retain(|file| file.path != *path));
        self.bad.push((path.clone(), message.into()));
        self.iter().count() < before
    }

    /// Refuses more bad files than the job may skip.
    pub fn check_budget(&self, budget: u64) -> Result<()> {
        const SHOWN: usize = 10;
        if self.bad.len() as u64 <= budget {
            return Ok(());
        }
        let reasons =
            self.bad.iter().take(SHOWN).map(|(path, why)| format!("{path}: {}", ByteString::from(&**why)));
        let mut reasons = reasons.collect::<Vec<_>>().join("; ");
        if self.bad.len() > SHOWN {
            reasons += &format!("; and {} more", self.bad.len() - SHOWN);
        }
        refuse!("cannot read {reasons} (--skip-bad-files N drops up to N such files)")
    }
}

fn copy_stream(path: &ByteString, base: &Path, copy: &Path) -> io::Result<Metadata> {
    let mut out = store::private_file(copy)?;
    out.set_len(0)?;
    if matches!(&**path, b"-" | b"/dev/stdin") {
        io::copy(&mut io::stdin().lock(), &mut out)?;
    } else {
        io::copy(&mut File::open(base.join(path))?, &mut out)?;
    }
    // NFS sets the time of a file when it is closed.
    drop(out);
    fs::metadata(copy)
}

/// A file's device and inode.
type Identity = (u64, u64);

struct Lister<'a> {
    listing: Listing,
    files: Vec<InputFile>,
    base: &'a Path,
    /// The output, the folders that it lies in, and whether it exists.
    output: Option<(&'a Path, Vec<Identity>, bool)>,
}

impl Lister<'_> {
    /// Adds a file, folder or stream, and says whether there is one of that name.
    fn add(&mut self, path: &Path, found: io::Result<Metadata>) -> Result<bool> {
        let full = self.base.join(path);
        match found {
            Ok(found) if found.is_dir() => self.walk(path, &full)?,
            Ok(found) if found.is_file() => {
                self.check_not_replaced(path, &full)?;
                self.files.push(file(path, &full, &found));
            }
            Ok(found)
                if found.file_type().is_fifo() || is_unstable(&full) || full == Path::new("/dev/null") =>
            {
                self.files.push(stream(path));
            }
            Ok(_) => refuse!("input {} is not a file, a folder or a pipe", ByteString::from(path)),
            Err(error) if full.is_symlink() => self.add_bad(path, &error),
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::InvalidFilename
                ) =>
            {
                return Ok(false);
            }
            Err(error) => self.add_bad(path, &error),
        }
        Ok(true)
    }

    fn walk(&mut self, path: &Path, full: &Path) -> Result<()> {
        self.check_not_replaced(path, full)?;
        // Paths are taken as bytes here: parsing each into components would cost as much as its look-up.
        let prefix_len = full.join("").as_os_str().len();
        let as_given = |inner: &Path| match inner.as_os_str().as_bytes().get(prefix_len..) {
            Some(rest @ [_, ..]) => path.join(OsStr::from_bytes(rest)),
            _ => path.to_owned(),
        };
        let by_name = |a: &DirEntry, b: &DirEntry| a.path().as_os_str().cmp(b.path().as_os_str());
        let walk = WalkDir::new(full).follow_links(true).sort_by(by_name).into_iter();
        let mut files = Vec::new();
        for entry in walk.filter_entry(|entry| entry.depth() == 0 || !glob::is_hidden(entry.file_name())) {
            let folder = |entry: &DirEntry| entry.file_type().is_dir().then(|| entry.metadata()).transpose();
            match entry.and_then(|entry| Ok((folder(&entry)?, entry))) {
                Ok((folder, entry)) => {
                    if entry.path_is_symlink() {
                        self.check_not_replaced(&as_given(entry.path()), entry.path())?;
                    }
                    // Pipes and sockets in a folder hold no data, and opening one may never return.
                    if let Some(folder) = folder {
                        self.check_not_around(&as_given(entry.path()), &folder)?;
                    } else if entry.file_type().is_file() {
                        files.push(entry.into_path());
                    }
                }
                Err(error) => {
                    let inner = error.path().unwrap_or(full);
                    let hidden = error.depth() > 0 && inner.file_name().is_some_and(glob::is_hidden);
                    let cause = error.io_error().filter(|cause| cause.raw_os_error() != Some(libc::ELOOP));
                    if let Some(cause) = cause.filter(|_| !hidden) {
                        self.add_bad(&as_given(inner), cause);
                    }
                }
            }
        }
        let look_up =
            |inner: &PathBuf| fs::metadata(inner).map(|found| file(&as_given(inner), inner, &found));
        for (inner, found) in files.iter().zip(map_on_all_cores(&files, LOOKUPS, look_up)) {
            match found {
                Ok(file) => self.files.push(file),
                Err(error) => self.add_bad(&as_given(inner), &error),
            }
        }
        Ok(())
    }

    fn add_bad(&mut self, path: &Path, error: &io::Error) {
        let dangling = error.kind() == ErrorKind::NotFound && self.base.join(path).is_symlink();
        let message = if dangling { "it is a symbolic link to nothing".into() } else { error.to_string() };
        self.listing.bad.push((path.into(), message));
    }

    /// The next run would read this one's output.
    fn check_not_around(&self, path: &Path, folder: &Metadata) -> Result<()> {
        match &self.output {
            Some((output, around, _)) if around.contains(&(folder.dev(), folder.ino())) => {
                refuse!("output {} is inside the input {}", ByteString::from(*output), ByteString::from(path))
            }
            _ => Ok(()),
        }
    }

    /// Overwriting would destroy the input.
    fn check_not_replaced(&self, path: &Path, full: &Path) -> Result<()> {
        match &self.output {
            Some((output, _, true)) if full.canonicalize().is_ok_and(|real| real.starts_with(output)) => {
                refuse!("input {} is inside the output {}", ByteString::from(path), ByteString::from(*output))
            }
            _ => Ok(()),
        }
    }
}

fn identities(path: &Path) -> Vec<Identity> {
    path.ancestors()
        .filter_map(|folder| fs::metadata(folder).ok())
        .map(|found| (found.dev(), found.ino()))
        .collect()
}

fn is_unstable(full: &Path) -> bool {
    let may_be = |prefix: &str| full.as_os_str().as_bytes().starts_with(&prefix.as_bytes()[..4]);
    UNSTABLE.iter().any(|prefix| may_be(prefix) && full.starts_with(prefix))
}

fn file(path: &Path, full: &Path, found: &Metadata) -> InputFile {
    if is_unstable(full) { stream(path) } else { regular(path, found) }
}

/// A stream that is not copied yet.
fn stream(path: &Path) -> InputFile {
    InputFile { path: path.into(), spool: Some(ByteString::default()), len: 0, modified: 0 }
}

fn regular(path: &Path, found: &Metadata) -> InputFile {
    InputFile { path: path.into(), spool: None, len: found.len(), modified: InputFile::time_of(found) }
}

/// An absolute path without links, for a file that need not exist yet.
pub fn resolve(path: &Path) -> Result<PathBuf> {
    match (path.canonicalize(), path.parent(), path.file_name()) {
        (Err(error), Some(parent), Some(name)) if error.kind() == ErrorKind::NotFound => {
            Ok(resolve(parent)?.join(name))
        }
        (resolved, ..) => resolved.context("use", path),
    }
}
