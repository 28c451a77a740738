//! Notes the files that a job's code consists of, so that a resume can tell whether they have changed.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use mrexec_shared::ByteString;
use mrexec_shared::heartbeat::Binary;
use mrexec_shared::spec::{JobSpec, ProgramSpec};
use mrexec_shared::task::InputFile;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;
use xxhash_rust::xxh3::xxh3_64;

/// Larger files are told by size and time, since reading them would slow every job's start.
const MOST_HASHED: u64 = 1 << 20;

/// What a file was like.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fingerprint {
    pub path: ByteString,
    len: u64,
    /// The hash of its bytes, or its time.
    stamp: u64,
}

impl Fingerprint {
    fn of(path: &Path) -> Option<Self> {
        let found = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
        let hashed = (found.len() <= MOST_HASHED).then(|| fs::read(path).ok()).flatten();
        let stamp = hashed.map_or(InputFile::time_of(&found) as u64, |bytes| xxh3_64(&bytes));
        Some(Self { path: path.into(), len: found.len(), stamp })
    }

    pub fn is_current(&self) -> bool {
        Self::of(self.path.as_path()).as_ref() == Some(self)
    }
}

/// The job's binary, what it ships, and the files that its commands name and do not write.
pub fn of_code(spec: &JobSpec, binary: Option<&Binary>) -> Vec<Fingerprint> {
    let base = spec.launch_dir.as_path();
    let mut paths: BTreeSet<PathBuf> = binary.iter().map(|binary| binary.path.as_path().into()).collect();
    for shipped in &spec.shipped {
        let files = WalkDir::new(base.join(&shipped.path)).follow_links(true).into_iter().flatten();
        paths.extend(files.map(walkdir::DirEntry::into_path));
    }
    let words: Vec<Word> = commands(&spec.program).into_iter().flat_map(|line| words(line)).collect();
    let search_path =
        spec.env.iter().rfind(|(name, _)| **name == *b"PATH").map(|(_, value)| value.as_os_str().into());
    let search_path = search_path.or_else(|| std::env::var_os("PATH")).unwrap_or_default();
    for word in &words {
        if words.iter().any(|other| other.written && other.text == word.text) {
            continue;
        }
        let name = Path::new(OsStr::from_bytes(&word.text));
        paths.insert(base.join(name).components().collect());
        if word.is_program && !word.text.contains(&b'/') {
            let mut installed =
                std::env::split_paths(&search_path).map(|folder| base.join(folder).join(name));
            paths.extend(installed.find(|path| path.is_file()));
        }
    }
    // An empty file is a flag or a device's stand-in, not code.
    paths.iter().filter_map(|path| Fingerprint::of(path)).filter(|file| file.len > 0).collect()
}

fn commands(program: &ProgramSpec) -> Vec<&ByteString> {
    match program {
        ProgramSpec::Commands(spec) => {
            [&spec.mapper, &spec.combiner, &spec.reducer].into_iter().flatten().collect()
        }
        ProgramSpec::Registered { commands, .. } => commands.iter().collect(),
    }
}

#[derive(Debug, PartialEq)]
struct Word {
    text: Vec<u8>,
    is_program: bool,
    /// It follows `>` or `tee`.
    written: bool,
}

/// Everything in a command line that might be a path, inside quotes too. A word too many costs a `stat`.
fn words(line: &[u8]) -> Vec<Word> {
    let mut words = Vec::new();
    let (mut is_program, mut redirected, mut in_tee) = (true, false, false);
    for chunk in line.split_inclusive(|byte| b" \t\n|;&()<>=`'\"".contains(byte)) {
        let (text, end) = match chunk.split_last() {
            Some((end, text)) if b" \t\n|;&()<>=`'\"".contains(end) => (text, *end),
            _ => (chunk, b' '),
        };
        if !text.is_empty() {
            words.push(Word { text: text.into(), is_program, written: redirected || in_tee });
            in_tee |= is_program && text == b"tee";
            (is_program, redirected) = (false, false);
        }
        redirected |= end == b'>';
        if b"\n|;&(`".contains(&end) {
            (is_program, in_tee) = (true, false);
        }
    }
    let quoted =
        shlex::bytes::split(line).unwrap_or_default().into_iter().filter(|text| text.contains(&b' '));
    words.extend(quoted.map(|text| Word { text, is_program: false, written: false }));
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scripts_are_told_from_the_files_that_a_command_writes() {
        let words = words(b"python3 'my map.py' --dict=words.txt 2>>log | tee copy | ./sum");
        let having = |keep: fn(&Word) -> bool| -> Vec<_> {
            words.iter().filter(|word| keep(word)).map(|word| str::from_utf8(&word.text).unwrap()).collect()
        };
        assert_eq!(having(|word| word.is_program), ["python3", "tee", "./sum"]);
        assert_eq!(having(|word| word.written), ["log", "copy"]);
        assert!(["my map.py", "words.txt"].iter().all(|name| having(|_| true).contains(name)));
    }
}
