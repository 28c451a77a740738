//! `mrexec submit` and `mrexec streaming`: from a command line to a job spec.

use std::ffi::OsString;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, Parser, ValueEnum, ValueHint, value_parser};

use super::run::refuse;
use super::terminal::{self, say};
use super::{CommonOptions, detach, run_with_progress, values};
use crate::keys::{FieldRange, Fields, KeySpec};
use crate::spec::{CommandSpec, Framing, Header, JobSpec, OutputSpec, ProgramSpec, RecordFormat, Source};
use crate::view::words;
use crate::{ByteString, Client, hadoop};

pub const EXAMPLES: &str = "\
With the defaults, the result is that of
  cat INPUT | MAPPER | LC_ALL=C sort -s -t TAB -k1,1 | REDUCER

Examples:
  Count words:
    mrexec submit --input docs/ --output counts --mapper \"tr -s ' ' '\\n'\" --reducer 'uniq -c'
  Sort a CSV file by a column, and print the result:
    mrexec submit --input sales.csv --output - --format csv --key region
  Run a parser that may crash, dropping up to 10 records that kill it:
    mrexec submit --input raw/ --output parsed --mapper ./parse --reducers 0 --skip-bad-records 10";

#[derive(Args)]
pub struct Submit {
    /// Files, folders or globs, compressed or not; - is standard input
    #[arg(long, short, value_name = "PATH", num_args = 1.., required_unless_present = "input_list")]
    input: Vec<PathBuf>,
    /// A file that names inputs, one a line or ended by NUL; - is standard input
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    input_list: Option<PathBuf>,
    /// The directory to create; - prints the result once the job has succeeded
    #[arg(long, short, value_name = "DIR")]
    output: PathBuf,
    /// Reads input records and writes keyed lines [default: identity]
    #[arg(long, value_name = "CMD", value_hint = ValueHint::CommandString)]
    mapper: Option<OsString>,
    /// Reads sorted runs of the mapper's lines and writes fewer
    #[arg(long, value_name = "CMD", value_hint = ValueHint::CommandString)]
    combiner: Option<OsString>,
    /// Reads lines in key order and writes the result [default: identity]
    #[arg(long, value_name = "CMD", value_hint = ValueHint::CommandString)]
    reducer: Option<OsString>,
    /// Accept this exit status besides 0, such as grep's 1
    #[arg(long, value_name = "CODE", value_delimiter = ',', value_parser = value_parser!(u8))]
    ok_exit: Vec<u8>,
    #[command(flatten)]
    records: Records,
    #[command(flatten)]
    common: CommonOptions,
}

#[derive(Args)]
#[command(next_help_heading = "Records and keys")]
struct Records {
    /// What the input is [default: lines]
    #[arg(long, conflicts_with_all = ["raw", "delimiter"])]
    format: Option<Format>,
    /// What becomes of each file's first record [default: none; skip with a CSV --key]
    #[arg(long, conflicts_with = "whole_files")]
    header: Option<HeaderMode>,
    /// Keep carriage returns and byte-order marks
    #[arg(long)]
    raw: bool,
    /// What ends an input record, such as '\0' [default: '\n']
    #[arg(long, value_name = "BYTES", value_parser = values::escaped(), conflicts_with = "whole_files")]
    delimiter: Option<ByteString>,
    /// What ends a record that the mapper or combiner writes [default: '\n']
    #[arg(long, value_name = "BYTES", value_parser = values::escaped())]
    shuffle_delimiter: Option<ByteString>,
    /// What stands between fields [default: '\t'; ',' for CSV]
    #[arg(long, value_name = "BYTES", value_parser = values::escaped())]
    separator: Option<ByteString>,
    /// The key is the first N fields [default: 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    key_fields: Option<u32>,
    /// The key is this CSV column or JSON field; repeat for several
    #[arg(long, value_name = "NAME", conflicts_with = "key_fields", requires = "format")]
    key: Vec<String>,
    /// The fields that pick the reducer, as for sort -k; repeatable [default: the key]
    #[arg(long, value_name = "FIELDS")]
    partition_by: Vec<FieldRange>,
    /// The order of a reducer's input, as for sort -k, such as 2,2nr; repeatable [default: the key]
    #[arg(long, value_name = "FIELDS")]
    sort_by: Vec<FieldRange>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Lines,
    Csv,
    Tsv,
    Jsonl,
}

#[derive(Clone, Copy, ValueEnum)]
enum HeaderMode {
    None,
    Skip,
    Repeat,
}

impl Submit {
    pub fn run(self, client: &Client) -> Result<ExitCode> {
        // Before the list of inputs is read, which may be possible only once.
        if let Some(code) = detach::hand_over(&self.common.run.watch)? {
            return Ok(code);
        }
        let common = self.common.clone();
        Ok(match self.into_spec() {
            Ok(spec) => run_with_progress(client.spec(spec), &common).exit_code,
            Err(error) => refuse(&error, &common.run.watch),
        })
    }

    fn into_spec(self) -> Result<JobSpec> {
        let mut paths: Vec<_> = self.input.into_iter().map(ByteString::from).collect();
        if let Some(list) = &self.input_list {
            let shown = ByteString::from(list.as_path());
            paths.extend(read_list(list).with_context(|| format!("cannot read the input list {shown}"))?);
            ensure!(!paths.is_empty(), "the input list {shown} names no input");
        }
        let (format, keys) = self.records.into_spec()?;
        let [mapper, combiner, reducer] =
            [self.mapper, self.combiner, self.reducer].map(|command| command.map(ByteString::from));
        let ok_exit = self.ok_exit.into_iter().map(i32::from).collect();
        Ok(JobSpec {
            sources: vec![Source { paths, format }],
            program: ProgramSpec::Commands(CommandSpec { mapper, combiner, reducer, ok_exit, keys }),
            output: OutputSpec { path: self.output.into(), ..OutputSpec::default() },
            ..JobSpec::default()
        })
    }
}

impl Records {
    fn into_spec(self) -> Result<(RecordFormat, KeySpec)> {
        let format = self.format.unwrap_or(Format::Lines);
        let fields = match (format, self.separator) {
            (Format::Jsonl, None) => Fields::Json,
            (Format::Jsonl, Some(_)) => bail!("JSON Lines have no --separator; name a field with --key"),
            (Format::Csv, None) => Fields::Csv(b','),
            (Format::Csv, Some(separator)) => match *separator {
                [byte] if !b"\"\r\n".contains(&byte) => Fields::Csv(byte),
                _ => bail!("the --separator of CSV must be one byte, and no quote or line end"),
            },
            (Format::Lines | Format::Tsv, given) => Fields::Separated(given.unwrap_or_else(|| "\t".into())),
        };
        let named = !self.key.is_empty();
        ensure!(!named || format != Format::Lines, "--key needs --format csv, tsv or jsonl");
        let framing = match (&fields, self.delimiter) {
            (Fields::Csv(delimiter), _) => Framing::Csv(*delimiter),
            (_, Some(end)) => Framing::Delimited(end),
            _ if self.raw => Framing::Delimited("\n".into()),
            _ => Framing::Lines,
        };
        let header = match self.header {
            Some(HeaderMode::Skip) => Header::Skip,
            Some(HeaderMode::Repeat) => Header::Repeat,
            None if named && format != Format::Jsonl => Header::Skip,
            Some(HeaderMode::None) | None => Header::None,
        };
        let Self { key_fields, key: named, partition_by, sort_by, shuffle_delimiter: record_end, .. } = self;
        let keys =
            KeySpec { fields, record_end, key_fields: key_fields.unwrap_or(1), named, partition_by, sort_by };
        Ok((RecordFormat { framing, header }, keys))
    }
}

/// No path holds NUL, so a list with one is the output of `find -print0`.
fn read_list(path: &Path) -> io::Result<Vec<ByteString>> {
    let mut list = Vec::new();
    if path == Path::new("-") {
        io::stdin().read_to_end(&mut list)?;
    } else {
        list = std::fs::read(path)?;
    }
    let names: Vec<_> = if list.contains(&0) {
        list.split(|&byte| byte == 0).collect()
    } else {
        let lines = list.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&list).split(|&byte| byte == b'\n');
        lines.map(|line| line.strip_suffix(b"\r").unwrap_or(line)).collect()
    };
    Ok(names.into_iter().filter(|name| !name.is_empty()).map(ByteString::from).collect())
}

#[derive(Args)]
#[command(disable_help_flag = true)]
pub struct Streaming {
    /// The arguments of `mapred streaming`, and any of mrexec's own options
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    arguments: Vec<OsString>,
}

/// The options of mrexec among Hadoop's.
#[derive(Parser)]
#[command(name = "mrexec streaming", no_binary_name = true, about = None, long_about = None)]
#[command(help_template = "{before-help}mrexec's own options may stand among these.\n\n{all-args}")]
#[command(before_help = hadoop::USAGE.trim_end(), args_override_self = true, max_term_width = 110)]
struct OwnOptions {
    #[command(flatten)]
    common: CommonOptions,
}

impl Streaming {
    pub fn run(self, client: &Client) -> Result<ExitCode> {
        let (hadoops, ours) = hadoop::split_arguments(self.arguments);
        let OwnOptions { common } = OwnOptions::parse_from(ours);
        if let Some(code) = detach::hand_over(&common.run.watch)? {
            return Ok(code);
        }
        let translation = match hadoop::translate(hadoops) {
            Ok(translation) => translation,
            Err(error) => return Ok(refuse(&error, &common.run.watch)),
        };
        for warning in &translation.warnings {
            terminal::warn(words::safe(warning));
        }
        let outcome = run_with_progress(client.spec(translation.spec), &common);
        if let Some(status) =
            outcome.status.as_ref().filter(|_| outcome.succeeded() && !common.run.watch.quiet)
        {
            say(hadoop::counter_block(status).trim_end());
        }
        Ok(outcome.exit_code)
    }
}
