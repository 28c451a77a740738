//! Shares input files out among map tasks.

use anyhow::Result;
use mrexec_shared::spec::{Framing, Header, JobSpec, ProgramSpec, Reducers, Splitting};
use mrexec_shared::task::{InputFile, Piece, Split};
use mrexec_shared::{ByteString, Cause};

use super::piece::{PieceReader, Reading};
use super::source::Source;
use super::starts;
use crate::framing::Cutter;
use crate::line_job::Commands;
use crate::task::{DEFAULT_MAX_RECORD, max_record};
use crate::{codec, fault};

/// What opening a file costs, in bytes that could be read instead.
const FILE_OVERHEAD: u64 = 1 << 10;

/// The tasks that a job's input calls for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct InputPlan {
    /// The input of each map task.
    pub splits: Vec<Split>,
    /// The input of the sample task; empty if the job needs none.
    pub sample: Vec<Split>,
    /// The number of reduce tasks.
    pub reducers: u32,
    /// The stored size of all splits.
    pub input_bytes: u64,
    /// The first header record of the first source.
    pub header: Option<ByteString>,
}

/// Plans a job over `files`, which has a list for each source, and checks its key options.
///
/// Only the splits depend on `slots`. A file that cannot be read is left for its task to report.
pub fn plan(spec: &JobSpec, files: Vec<Vec<InputFile>>, slots: u32) -> Result<InputPlan, Cause> {
    plan_sources(spec, files, slots).map_err(|error| fault::cause_of(&error))
}

fn plan_sources(spec: &JobSpec, files: Vec<Vec<InputFile>>, slots: u32) -> Result<InputPlan> {
    let mut plan = InputPlan::default();
    let mut sources = Vec::new();
    let max_record = max_record(&spec.settings, DEFAULT_MAX_RECORD);
    for ((number, source), files) in (0..).zip(&spec.sources).zip(files) {
        let reading = Reading::new(spec, number, max_record);
        if matches!(&source.format.framing, Framing::Delimited(end) if end.is_empty()) {
            return Err(fault::refused("the record delimiter is empty"));
        }
        if sources.is_empty() && source.format.header != Header::None {
            plan.header = files.iter().find_map(|file| header_of(reading, file).ok().flatten());
        }
        let pieces = files.into_iter().map(|file| Piece { file, start: 0, end: None, aligned: true });
        let pieces = match spec.sample {
            Some(records) => first_records(reading, pieces, records),
            None => pieces.collect(),
        };
        sources.push((reading, pieces));
    }

    let all = || sources.iter().flat_map(|(_, pieces)| pieces);
    plan.input_bytes = all().map(Piece::stored_len).sum();
    let total_weight = all().map(weight).sum();
    let mut combines = spec.combines;
    if let ProgramSpec::Commands(commands) = &spec.program {
        Commands::new(spec, commands, plan.header.as_deref())?;
        combines |= commands.combiner.is_some();
    }
    plan.reducers = match spec.reducers {
        Reducers::Exactly(count) => count,
        Reducers::Auto => auto_reducers(total_weight, combines),
    };
    let size = spec.splitting.size.unwrap_or_else(|| split_size(total_weight, slots, spec.combines)).max(1);
    for (source, (reading, pieces)) in (0..).zip(sources) {
        if spec.total_order && plan.reducers > 1 {
            plan.sample.push(Split { source, pieces: sample(reading, &pieces, total_weight, plan.reducers) });
        }
        let splits = match spec.splitting.records {
            Some(records) => by_records(reading, pieces, records.max(1))?,
            None => by_size(reading, pieces, size, &spec.splitting)?,
        };
        plan.splits.extend(splits.into_iter().map(|pieces| Split { source, pieces }));
        check_task_count(plan.splits.len() as u64)?;
    }
    Ok(plan)
}

/// Roughly the decoded bytes of a piece.
fn weight(piece: &Piece) -> u64 {
    let compressed = piece.end.is_none() && codec::by_name(piece.file.path.as_path()).is_some();
    piece.stored_len() * if compressed { 4 } else { 1 } + FILE_OVERHEAD
}

/// Partitions that a reducer sorts in its cache, but not so many that their files cost more. The first
/// few are smaller: they cost little, and a map's output may be several times its input.
fn auto_reducers(weight: u64, combines: bool) -> u32 {
    let (first, later) = if combines { (4 << 20, 64 << 20) } else { (1 << 20, 6 << 20) };
    weight.div_ceil(first).min(32).max(weight.div_ceil(later)).clamp(1, 1024) as u32
}

/// Whole waves of tasks, several so that the slots end together; as few as can be where each task
/// has to fill a combining table and shuffle all its keys again.
fn split_size(weight: u64, slots: u32, combines: bool) -> u64 {
    let slots = u64::from(slots.max(1));
    let (waves, largest) = if combines { (1, 512 << 20) } else { (4, 256 << 20) };
    let waves = weight.div_ceil(slots * largest).max(waves);
    weight.div_ceil(slots * waves).max(1 << 20)
}

pub(super) fn header_of(reading: Reading, file: &InputFile) -> Result<Option<ByteString>> {
    let start = Piece { file: file.clone(), start: 0, end: Some(1), aligned: true };
    Ok(PieceReader::open(reading, &start, Vec::new())?.header)
}

fn has_records(reading: Reading) -> bool {
    !matches!(reading.format.framing, Framing::WholeFile | Framing::Path)
}

fn is_seekable(reading: Reading, piece: &Piece) -> bool {
    has_records(reading)
        && Source::open(reading.launch_dir, &piece.file, &reading.format.framing)
            .is_ok_and(|file| file.is_plain())
}

/// Cuts `piece` at ascending offsets.
fn cut(piece: &Piece, offsets: impl IntoIterator<Item = u64>, aligned: bool) -> Vec<Piece> {
    let mut pieces = vec![piece.clone()];
    for offset in offsets {
        pieces.last_mut().expect("it starts with one").end = Some(offset);
        pieces.push(Piece { start: offset, aligned, ..piece.clone() });
    }
    pieces
}

/// Cuts a seekable piece near ascending offsets, reading it if only that tells where records start.
fn cut_near(reading: Reading, piece: &Piece, offsets: impl Iterator<Item = u64>) -> Vec<Piece> {
    let needs_reading = !Cutter::new(&reading.format.framing).resynchronises();
    if !reading.has_header() && !needs_reading {
        return cut(piece, offsets, false);
    }
    let starts = || -> Result<Vec<u64>> {
        let body = PieceReader::open(reading, piece, Vec::new())?.position();
        let offsets: Vec<_> = offsets.filter(|&offset| offset > body).collect();
        if needs_reading { starts::at_or_after(reading, piece, body, &offsets) } else { Ok(offsets) }
    };
    cut(piece, starts().unwrap_or_default(), needs_reading)
}

fn by_size(reading: Reading, pieces: Vec<Piece>, size: u64, asked: &Splitting) -> Result<Vec<Vec<Piece>>> {
    let packs = !asked.per_file && reading.format.framing != Framing::WholeFile;
    // A path stands for work that its file's size says little about.
    let most_files = if has_records(reading) { usize::MAX } else { pieces.len().div_ceil(256) };
    let mut splits: Vec<Vec<Piece>> = Vec::new();
    let mut room = 0;
    for piece in pieces {
        let len = piece.stored_len();
        // The last split may be a tenth larger, and a record that starts at a split's end is still its own.
        let count = len.saturating_sub(size / 10).div_ceil(size);
        if count > 1 && is_seekable(reading, &piece) {
            check_task_count(splits.len() as u64 + count)?;
            // A size that the job names is kept to the byte; ours is evened out.
            let step = if asked.size.is_some() { size } else { len / count };
            let offsets = (1..count).map(|index| index * step + 1);
            splits.extend(cut_near(reading, &piece, offsets).into_iter().map(|piece| vec![piece]));
            room = 0;
            continue;
        }
        let weight = weight(&piece);
        match splits.last_mut() {
            Some(pack) if packs && weight / 2 < room && pack.len() < most_files => pack.push(piece),
            _ => {
                splits.push(vec![piece]);
                room = size;
            }
        }
        room = room.saturating_sub(weight);
    }
    Ok(splits)
}

fn by_records(reading: Reading, pieces: Vec<Piece>, records: u64) -> Result<Vec<Vec<Piece>>> {
    if !has_records(reading) {
        return Ok(pieces.chunks(records as usize).map(<[Piece]>::to_vec).collect());
    }
    let mut splits = Vec::new();
    for piece in pieces {
        let mut starts = Vec::new();
        let counted = record_starts(reading, &piece, records, |start| {
            starts.push(start);
            splits.len() + starts.len() <= MAX_MAPS as usize
        });
        check_task_count((splits.len() + starts.len() + 1) as u64)?;
        match counted {
            Ok(0) => {}
            Ok(_) => splits.extend(cut(&piece, starts, true).into_iter().map(|piece| vec![piece])),
            Err(_) => splits.push(vec![piece]),
        }
    }
    Ok(splits)
}

/// The most map tasks in a job.
pub const MAX_MAPS: u32 = 1_000_000;

fn check_task_count(count: u64) -> Result<()> {
    if count > MAX_MAPS.into() {
        return Err(fault::refused(format_args!(
            "the job would pass the limit of {MAX_MAPS} map tasks; give each more input"
        )));
    }
    Ok(())
}

/// Calls `found` with the offset of record `step`, `2 * step` and so on, while it returns true.
/// Returns the number of records passed.
fn record_starts(
    reading: Reading,
    piece: &Piece,
    step: u64,
    mut found: impl FnMut(u64) -> bool,
) -> Result<u64> {
    let mut reader = PieceReader::open(reading, piece, Vec::new())?;
    let (mut passed, mut next) = (0, step);
    while let Some(mut block) = reader.next()? {
        while next < passed + block.records {
            super::take_records(&mut reader, &mut block, next - passed);
            (passed, next) = (next, next.saturating_add(step));
            if !found(reader.offset(block.bytes.start)) {
                return Ok(passed);
            }
        }
        passed += block.records;
    }
    Ok(passed)
}

fn first_records(reading: Reading, pieces: impl Iterator<Item = Piece>, mut records: u64) -> Vec<Piece> {
    let mut kept = Vec::new();
    for mut piece in pieces {
        if records == 0 {
            break;
        }
        let mut end = None;
        let stop_at = |start| {
            end = Some(start);
            false
        };
        records -= if has_records(reading) {
            record_starts(reading, &piece, records, stop_at).unwrap_or(0)
        } else {
            1
        };
        piece.end = end;
        kept.push(piece);
    }
    kept
}

/// Evenly spaced windows of the input. A file that cannot be entered midway gives its start.
fn sample(reading: Reading, pieces: &[Piece], total_weight: u64, reducers: u32) -> Vec<Piece> {
    const WINDOW: u64 = 4 << 10;
    let windows = (u64::from(reducers) * if has_records(reading) { 64 } else { 4 }).min(16 << 10);
    let step = (total_weight / windows).max(1);
    let mut sampled = Vec::new();
    let mut passed = 0;
    for piece in pieces {
        let (first, len) = ((step - passed % step) % step, piece.stored_len());
        let hits = weight(piece).saturating_sub(first).div_ceil(step);
        passed += weight(piece);
        if hits == 0 {
            continue;
        }
        if !has_records(reading) || step <= 2 * WINDOW {
            sampled.push(piece.clone());
        } else if len > 2 * hits * WINDOW && is_seekable(reading, piece) {
            let ends = (0..hits).flat_map(|hit| [0, WINDOW].map(|edge| hit * (len / hits) + edge)).skip(1);
            sampled.extend(cut_near(reading, piece, ends).into_iter().step_by(2));
        } else {
            sampled
                .push(Piece { end: Some(piece.end.unwrap_or(u64::MAX).min(hits * WINDOW)), ..piece.clone() });
        }
    }
    sampled
}
