//! Counts each page's views in a table of clicks: `page_views csv|jsonl INPUT OUTPUT [options]`.

use std::path::PathBuf;

use clap::{Parser, ValueEnum};
use mrexec::cli::{CommonOptions, Outcome, run_with_progress};
use mrexec::{Job, Sum, csv, jobs, json_lines};
use serde::Deserialize;

fn views_in_csv() -> impl Job {
    csv(b',')
        .shuffle::<String, u64>()
        .combine(Sum)
        .map(|row, out| out.emit(&row.column("page")?, 1))
        .reduce(|page, views, out| out.write((page, views)))
}

/// Other members of a record are passed over.
#[derive(Deserialize)]
struct Click {
    page: String,
}

fn views_in_json() -> impl Job {
    json_lines::<Click>()
        .shuffle::<String, u64>()
        .combine(Sum)
        .map(|click, out| out.emit(&click.page, 1))
        .reduce(|page, views, out| out.write((page, views)))
}

#[derive(Clone, ValueEnum)]
enum Format {
    Csv,
    Jsonl,
}

/// Counts each page's views
#[derive(Parser)]
struct Arguments {
    format: Format,
    /// Records with a column or member called "page"
    input: PathBuf,
    /// The directory to create; - prints the result
    output: PathBuf,
    #[command(flatten)]
    options: CommonOptions,
}

fn main() -> Outcome {
    let client = mrexec::init(jobs![views_in_csv, views_in_json]);
    let Arguments { format, input, output, options } = Arguments::parse();
    let job = match format {
        Format::Csv => client.job(views_in_csv, ()),
        Format::Jsonl => client.job(views_in_json, ()),
    };
    run_with_progress(job.input(input).output(output), &options)
}
