//! Says how a job that is to be resumed differs from the one that was submitted.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use mrexec_shared::heartbeat::Binary;
use mrexec_shared::spec::{JobSpec, ProgramSpec};
use mrexec_shared::task::InputFile;

use super::error::Result;
use super::inputs::Listing;
use super::manifest::Manifest;

/// The most changed files that a message names.
const SHOWN: usize = 5;

/// Changes after which no finished task can be kept.
pub fn to_shape(old: &Manifest, new: &JobSpec) -> Vec<String> {
    let keys = |spec: &JobSpec| match &spec.program {
        ProgramSpec::Commands(commands) => Ok(commands.keys.clone()),
        ProgramSpec::Registered { name, .. } => Err(name.clone()),
    };
    let was = &old.job.spec;
    differing([
        ("the version of mrexec", old.engine != env!("CARGO_PKG_VERSION")),
        ("the launch directory", was.launch_dir != new.launch_dir),
        ("the list of inputs or their format", was.sources != new.sources),
        ("the splitting of the input", was.splitting != new.splitting),
        ("the sample size", was.sample != new.sample),
        ("the number of reducers", was.reducers != new.reducers),
        ("the key options or the kind of job", keys(was) != keys(new) || was.total_order != new.total_order),
        ("the output's format", (was.output.codec, was.output.lazy) != (new.output.codec, new.output.lazy)),
    ])
}

/// Changes to the job's code, after which the user may vouch for the finished maps.
pub fn to_code(old: &Manifest, new: &JobSpec, binary: Option<&Binary>) -> Vec<String> {
    let was = &old.job.spec;
    let mut changes = match (&was.program, &new.program) {
        (ProgramSpec::Commands(was), ProgramSpec::Commands(new)) => differing([
            ("the mapper", was.mapper != new.mapper),
            ("the combiner", was.combiner != new.combiner),
            ("the reducer", was.reducer != new.reducer),
            ("the accepted exit statuses", was.ok_exit != new.ok_exit),
        ]),
        (was, new) => differing([("the job's commands or parameters", was != new)]),
    };
    changes.extend(differing([
        ("the job's environment variables", was.env != new.env),
        ("the list of shipped files", was.shipped != new.shipped),
        ("the job's binary", old.binary.as_ref().map(|old| &old.path) != binary.map(|new| &new.path)),
    ]));
    let files =
        old.code.iter().filter(|file| !file.is_current()).map(|file| match file.path.as_path().exists() {
            true => format!("{} has changed", file.path),
            false => format!("{} is gone", file.path),
        });
    changes.extend(shortened(files.collect()));
    changes
}

/// Changes to the input files. With `reread`, streams are read again and held against their copies.
pub fn to_input(old: &Manifest, reread: bool) -> Result<Vec<String>> {
    let spec = &old.job.spec;
    let streams: Vec<_> =
        old.listing.iter().filter(|file| file.spool.is_some()).map(|file| &file.path).collect();
    let mut now = Listing::new(spec, None, &streams)?;
    let mut changes = Vec::new();
    for (file, spool) in old.listing.iter().filter_map(|file| Some((file, file.spool.as_ref()?))) {
        let found =
            fs::metadata(old.spool_path(spool)).map(|found| (found.len(), InputFile::time_of(&found)));
        if found.ok() != Some((file.len, file.modified)) {
            changes.push(format!("the copy of input {} is gone", file.path));
        }
    }
    let reread = reread && changes.is_empty();
    if reread {
        now.spool(spec.launch_dir.as_path(), old.job.paths.scratch.as_path(), "tmp.input")?;
    }
    let mut before: HashMap<_, _> = old.listing.iter().map(|file| (&file.path, file)).collect();
    let mut seen = HashSet::new();
    for file in now.iter().filter(|file| seen.insert(&file.path)) {
        let same = match (before.remove(&file.path), &file.spool) {
            (None, _) => {
                changes.push(format!("input {} is new", file.path));
                continue;
            }
            (Some(was), None) => was == file,
            (Some(was), Some(copy)) => was.spool.as_ref().is_some_and(|spool| {
                !reread || same_bytes(&old.spool_path(spool), copy.as_path()).unwrap_or(false)
            }),
        };
        if !same {
            changes.push(format!("input {} has changed", file.path));
        }
    }
    let gone = old.listing.iter().filter(|file| before.remove(&file.path).is_some());
    changes.extend(gone.map(|file| format!("input {} is gone", file.path)));
    Ok(shortened(changes))
}

fn same_bytes(one: &Path, other: &Path) -> io::Result<bool> {
    let open = |path| File::open(path).map(|file| BufReader::with_capacity(1 << 18, file));
    let (mut one, mut other) = (open(one)?, open(other)?);
    loop {
        let (left, right) = (one.fill_buf()?, other.fill_buf()?);
        let len = left.len().min(right.len());
        if len == 0 || left[..len] != right[..len] {
            return Ok(left.is_empty() && right.is_empty());
        }
        one.consume(len);
        other.consume(len);
    }
}

fn differing<const N: usize>(parts: [(&str, bool); N]) -> Vec<String> {
    parts.into_iter().filter(|(_, differs)| *differs).map(|(part, _)| format!("{part} changed")).collect()
}

fn shortened(mut changes: Vec<String>) -> Vec<String> {
    if let Some(more @ 2..) = changes.len().checked_sub(SHOWN) {
        changes.truncate(SHOWN);
        changes.push(format!("{more} more files differ"));
    }
    changes
}
