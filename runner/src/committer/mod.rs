//! Makes the output directory appear: complete, on disk, and by one rename.
//!
//! Attempts write into a staging folder beside the output. The commit gathers the files of those that
//! count in a folder there, syncs it, and renames it. A resume can undo or finish any step.

pub mod audit;

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use mrexec_shared::layout::JobPaths;
use mrexec_shared::task::OutputFile;
use mrexec_shared::{ByteString, TaskKind, fail_point};
use rustix::fs::{CWD, RenameFlags, renameat_with};
use walkdir::WalkDir;

use crate::client::{Context, Error, Result};
use crate::history::store;
use crate::job_tracker::Ledger;

const SUCCESS: &str = "_SUCCESS";
const SKIPPED: &str = "_skipped";

/// Beyond this many files, one sync of the file system is faster than one for each.
const MOST_FSYNCS: usize = 24;

/// Refuses an output that is in the way.
pub fn check_free(output: &Path, overwrite: bool) -> Result<()> {
    match fs::symlink_metadata(output) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error).context("write", output),
        Ok(_) if !overwrite => Err(Error::OutputExists(output.into())),
        Ok(_) => match foreign_content(output) {
            None => Ok(()),
            Some(what) => Err(Error::Invalid(format!(
                "{} will not be overwritten, since it is not an mrexec output: {what}",
                ByteString::from(output)
            ))),
        },
    }
}

/// What shows that a path is neither an empty folder nor an untouched output.
fn foreign_content(output: &Path) -> Option<String> {
    let Ok(mut entries) = fs::read_dir(output) else { return Some("it is not a readable folder".into()) };
    entries.next()?.ok();
    if !fs::symlink_metadata(output.join(SUCCESS)).is_ok_and(|mark| mark.is_file() && mark.len() == 0) {
        return Some(format!("it has no empty {SUCCESS} file"));
    }
    WalkDir::new(output).into_iter().find_map(|entry| match entry {
        Ok(entry) if entry.file_type().is_dir() => None,
        Ok(entry) if entry.file_type().is_file() && is_output_name(entry.file_name().as_bytes()) => None,
        Ok(entry) => Some(format!("it holds {}", ByteString::from(entry.path()))),
        Err(error) => Some(ByteString::from(error.to_string()).to_string()),
    })
}

/// `_SUCCESS`, `_skipped`, or `part-` and a task's number, with any ending.
fn is_output_name(name: &[u8]) -> bool {
    let stem = name.split(|&byte| byte == b'.').next().unwrap_or_default();
    let number = stem.rsplit(|&byte| byte == b'-').next().unwrap_or_default();
    [SUCCESS.as_bytes(), SKIPPED.as_bytes()].contains(&name)
        || (stem.starts_with(b"part-") && number.len() >= 5 && number.iter().all(u8::is_ascii_digit))
}

/// The files of the attempts that count, and where each is before the commit.
fn output_files<'a>(
    ledger: &'a Ledger,
    paths: &'a JobPaths,
) -> impl Iterator<Item = (PathBuf, &'a OutputFile)> {
    let commits = ledger.commits(TaskKind::Map).chain(ledger.commits(TaskKind::Reduce));
    commits.flat_map(move |commit| {
        commit.files.iter().map(move |file| (paths.attempt_output(commit.attempt, file.number), file))
    })
}

fn ready_dir(paths: &JobPaths) -> PathBuf {
    paths.staging.as_path().join("ready")
}

/// Publishes a complete job's files as `output`. What that replaces is left in the staging folder.
pub fn commit(ledger: &Ledger, paths: &JobPaths, output: &Path, overwrite: bool) -> Result<()> {
    let ready = ready_dir(paths);
    let written = assemble(ledger, paths, &ready).context("gather the output in", &ready)?;
    sync(&ready, &written).context("sync", &ready)?;
    let mark = identity(&ready).and_then(|identity| store::save(&mark_path(paths), &[identity]));
    mark.context("write", mark_path(paths))?;
    // The job may have run for hours since this was first checked.
    check_free(output, overwrite)?;
    publish(&ready, output, overwrite).context("create", output)?;
    let parent = output.parent().unwrap_or(output);
    fail_point::pass("commit.published").and_then(|()| sync_path(parent)).context("sync", parent)
}

/// Returns the files and inner folders that need syncing.
fn assemble(ledger: &Ledger, paths: &JobPaths, ready: &Path) -> io::Result<Vec<PathBuf>> {
    fs::create_dir(ready)?;
    let (mut written, mut names, mut folders) = (Vec::new(), HashSet::new(), BTreeSet::new());
    for (source, file) in output_files(ledger, paths) {
        let name = Path::new(&file.name);
        if !name.components().all(|part| matches!(part, Component::Normal(_))) || !names.insert(name) {
            return Err(io::Error::other(format!("the file name {:?} is taken or leads outside", file.name)));
        }
        let parents = name.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty());
        for folder in parents.filter(|folder| folders.insert(*folder)) {
            fs::create_dir_all(ready.join(folder))?;
        }
        fs::rename(source, ready.join(name))?;
        written.push(ready.join(name));
        fail_point::pass("commit.assemble")?;
    }
    let described: Vec<_> = ledger.skips().values().flatten().filter_map(|skip| skip.described_by).collect();
    if !described.is_empty() || !ledger.skipped_files().is_empty() {
        let mut skipped = File::create(ready.join(SKIPPED))?;
        for (file, cause) in ledger.skipped_files() {
            skipped.write_all(
                format!("{}\n", serde_json::json!({ "version": 1, "file": file, "cause": cause })).as_bytes(),
            )?;
        }
        for attempt in described {
            io::copy(&mut File::open(paths.described(attempt))?, &mut skipped)?;
        }
        written.push(ready.join(SKIPPED));
    }
    File::create(ready.join(SUCCESS))?;
    written.extend(folders.into_iter().map(|folder| ready.join(folder)));
    Ok(written)
}

fn sync(ready: &Path, written: &[PathBuf]) -> io::Result<()> {
    fail_point::pass("commit.sync")?;
    if written.len() > MOST_FSYNCS {
        return Ok(nix::unistd::syncfs(File::open(ready)?)?);
    }
    written.iter().try_for_each(|path| sync_path(path))?;
    sync_path(ready)
}

fn sync_path(path: &Path) -> io::Result<()> {
    match File::open(path).and_then(|file| file.sync_all()) {
        // Some file systems cannot sync a folder, and a drop box cannot be opened.
        Err(error)
            if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::PermissionDenied)
                && path.is_dir() =>
        {
            Ok(())
        }
        result => result,
    }
}

fn publish(ready: &Path, output: &Path, overwrite: bool) -> io::Result<()> {
    fail_point::pass("commit.rename")?;
    let swap = overwrite && output.exists();
    let flags = if swap { RenameFlags::EXCHANGE } else { RenameFlags::NOREPLACE };
    match renameat_with(CWD, ready, CWD, output, flags).map_err(io::Error::from) {
        // NFS and Lustre take no flags. A plain rename replaces an empty folder at worst.
        Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => {
            if !swap {
                return fs::rename(ready, output);
            }
            let old = ready.with_file_name("replaced");
            store::remove(&old)?;
            fs::rename(output, &old)?;
            fs::rename(ready, output).inspect_err(|_| drop(fs::rename(&old, output)))
        }
        result => result,
    }
}

fn mark_path(paths: &JobPaths) -> PathBuf {
    paths.record.as_path().join("published.json")
}

/// Tells one job's output from any other's, while `_SUCCESS` stays empty for the sake of `cat out/*`.
fn identity(output: &Path) -> io::Result<(u64, i64, i64)> {
    fs::metadata(output.join(SUCCESS)).map(|mark| (mark.ino(), mark.mtime(), mark.mtime_nsec()))
}

/// Whether `output` is the very folder that this job published.
pub fn is_published(paths: &JobPaths, output: &Path) -> bool {
    identity(output).is_ok_and(|found| store::load(&mark_path(paths)).ok() == Some(found))
}

/// Puts back the files that an unfinished commit had gathered.
pub fn undo(ledger: &Ledger, paths: &JobPaths) -> io::Result<()> {
    let ready = ready_dir(paths);
    if ready.exists() {
        for (source, file) in output_files(ledger, paths).filter(|(source, _)| !source.exists()) {
            // The audit that follows notices a file that is in neither place, or is the wrong one.
            let _ = fs::rename(ready.join(&file.name), source);
        }
    }
    store::remove(&ready)
}

/// The part files of a job's output, in order, without its side outputs.
///
/// A folder that no job has committed is an error.
pub fn output_parts(output: impl AsRef<Path>) -> Result<Vec<PathBuf>> {
    let output = output.as_ref();
    let mut parts = Vec::new();
    for entry in fs::read_dir(output).context("read", output)? {
        let name = entry.context("read", output)?.file_name();
        if name.as_bytes().starts_with(b"part-") {
            parts.push(output.join(name));
        }
    }
    if !output.join(SUCCESS).exists() {
        let output = ByteString::from(output);
        return Err(Error::Invalid(format!("{output} is not a job's output: it has no {SUCCESS} file")));
    }
    parts.sort();
    Ok(parts)
}

/// Copies the parts to `out`, in order.
pub fn print(ledger: &Ledger, paths: &JobPaths, out: &mut impl Write) -> io::Result<()> {
    for (source, _) in output_files(ledger, paths).filter(|(_, file)| file.name.starts_with("part-")) {
        io::copy(&mut File::open(source)?, out)?;
    }
    out.flush()
}
