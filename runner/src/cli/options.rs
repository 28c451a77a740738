//! The options that every kind of job takes. Each changes the spec only if it was given.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueHint, value_parser};

use super::values;
use crate::settings::{Placement, Settings, SlurmSettings};
use crate::spec::{Codec, Framing, JobSpec, ProgramSpec, Reducers, Shipped};
use crate::{ByteString, JobBuilder};

/// The options that `mrexec submit` shares with programs that embed the runner.
///
/// Flatten it into a clap parser and hand it to [`run_with_progress`](super::run_with_progress).
#[derive(Args, Clone, Debug, Default)]
#[command(about = None, long_about = None)]
pub struct CommonOptions {
    #[command(flatten)]
    job: JobOptions,
    #[command(flatten)]
    pub(super) run: RunOptions,
}

impl CommonOptions {
    /// Sets on `job` what the command line gave, and leaves the rest as it is.
    pub fn apply(&self, mut job: JobBuilder) -> JobBuilder {
        self.job.apply(job.spec_mut());
        self.run.apply(if self.job.resume { job.resume(true) } else { job })
    }
}

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Job")]
struct JobOptions {
    /// Number of partitions: 0 is map-only, auto chooses from the size of the input
    #[arg(long, value_name = "N|auto", value_parser = values::reducers)]
    reducers: Option<Reducers>,
    /// Make the parts sorted end to end, by sampling the keys
    #[arg(long)]
    total_order: bool,
    /// Input for each map task [default: from the input's size and the slots]
    #[arg(long, value_name = "SIZE", value_parser = values::size, group = "splitting")]
    split_size: Option<u64>,
    /// Give each map task N records, for lists of work items
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..), group = "splitting")]
    lines_per_task: Option<u64>,
    /// One map task for each file; a command gets its bytes unchanged
    #[arg(long, group = "splitting")]
    whole_files: bool,
    /// Never pack several files into one task, and tell each task its file
    #[arg(long)]
    per_file: bool,
    /// Try the job on its first N records
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    sample: Option<u64>,
    /// Replace an earlier mrexec output, once the new one is complete
    #[arg(long)]
    overwrite: bool,
    /// Compress the output
    #[arg(long, value_name = "CODEC", value_parser = values::codec())]
    compress: Option<Codec>,
    /// Set a variable for the tasks; its value is never displayed
    #[arg(long, value_name = "NAME=VALUE", value_parser = values::variable())]
    env: Vec<(ByteString, ByteString)>,
    /// Ship a file or folder to each task's private directory
    #[arg(long, value_name = "PATH[#NAME]", value_parser = values::shipped(false))]
    #[arg(value_hint = ValueHint::AnyPath)]
    file: Vec<Shipped>,
    /// Ship a tar or zip archive, unpacked
    #[arg(long, value_name = "PATH[#NAME]", value_parser = values::shipped(true))]
    #[arg(value_hint = ValueHint::FilePath)]
    archive: Vec<Shipped>,
    /// A name for listings [default: the commands, or the Rust job's name]
    #[arg(long)]
    name: Option<String>,
    /// Carry on with the newest job that has this output, if there is one
    #[arg(long)]
    resume: bool,
}

impl JobOptions {
    fn apply(&self, spec: &mut JobSpec) {
        set(&mut spec.reducers, &self.reducers);
        set(&mut spec.name, &self.name);
        if let ("", ProgramSpec::Commands(commands)) = (spec.name.as_str(), &spec.program) {
            let stages = [&commands.mapper, &commands.reducer].into_iter().flatten();
            let stages: Vec<_> = stages.map(|command| String::from_utf8_lossy(command)).collect();
            spec.name = stages.join(" | ");
        }
        set_some(&mut spec.splitting.size, &self.split_size);
        set_some(&mut spec.splitting.records, &self.lines_per_task);
        set_some(&mut spec.sample, &self.sample);
        set_some(&mut spec.output.codec, &self.compress);
        spec.total_order |= self.total_order;
        spec.output.overwrite |= self.overwrite;
        spec.splitting.per_file |= self.per_file || self.whole_files;
        if self.whole_files {
            match spec.program {
                ProgramSpec::Commands(_) => {
                    spec.sources.iter_mut().for_each(|source| source.format.framing = Framing::WholeFile);
                }
                // Rust code has chosen what its records are, so only the splitting changes.
                ProgramSpec::Registered { .. } => spec.splitting.size = Some(values::LARGEST_SIZE),
            }
        }
        for (name, value) in &self.env {
            spec.env.retain(|(other, _)| other != name);
            spec.env.push((name.clone(), value.clone()));
        }
        for shipped in self.file.iter().chain(&self.archive) {
            if !spec.shipped.contains(shipped) {
                spec.shipped.push(shipped.clone());
            }
        }
    }
}

/// What may differ from one run of a job to the next, so `resume` takes it too.
#[derive(Args, Clone, Debug, Default)]
#[command(about = None, long_about = None)]
pub(super) struct RunOptions {
    #[command(flatten)]
    resources: Resources,
    #[command(flatten)]
    failures: Failures,
    #[command(flatten)]
    slurm: Slurm,
    #[command(flatten)]
    pub watch: WatchOptions,
}

impl RunOptions {
    pub fn apply(&self, mut job: JobBuilder) -> JobBuilder {
        self.resources.apply(job.settings_mut());
        self.failures.apply(job.settings_mut());
        self.slurm.apply(&mut job.settings_mut().placement);
        if self.failures.keep_maps { job.keep_maps(true) } else { job }
    }
}

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Resources")]
struct Resources {
    /// Tasks at once on a machine [default: its cores]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    slots: Option<u32>,
    /// The engine's buffers, all slots together [default: from the machine]
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    memory: Option<u64>,
    /// Folder for spill files [default: one on a real disk]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    scratch: Option<PathBuf>,
    /// The longest record [default: 256MiB, or what --memory can hold]
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    max_record: Option<u64>,
    /// Compress spill files with lz4
    #[arg(long)]
    compress_spills: bool,
    /// Encrypt spill files with a key that is never stored
    #[arg(long)]
    encrypt_spills: bool,
    /// Wait for the earlier jobs in this queue
    #[arg(long, value_name = "NAME")]
    queue: Option<String>,
    /// Run tasks on threads, for debuggers and profilers; a crash ends the job
    #[arg(long, group = "placement")]
    in_process: bool,
}

impl Resources {
    fn apply(&self, settings: &mut Settings) {
        set_some(&mut settings.slots, &self.slots);
        set_some(&mut settings.memory, &self.memory);
        set_some(&mut settings.scratch, &self.scratch.clone().map(ByteString::from));
        set_some(&mut settings.max_record, &self.max_record);
        set_some(&mut settings.queue, &self.queue);
        settings.compress_spills |= self.compress_spills;
        settings.encrypt_spills |= self.encrypt_spills;
        if self.in_process {
            settings.placement = Placement::InProcess;
        }
    }
}

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Failures")]
struct Failures {
    /// How often a task may fail before the job does [default: 4]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    attempts: Option<u32>,
    /// Kill a task after this long without progress; 0 is never [default: 10m idle, 1h busy]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    timeout: Option<Duration>,
    /// Kill an attempt that runs for longer than this; 0 is never
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    max_task_time: Option<Duration>,
    /// Memory for all of an attempt's processes [default: what the machine can spare]
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    task_memory: Option<u64>,
    /// Drop up to N records that are shown to kill a task, and list them in _skipped
    #[arg(long, value_name = "N")]
    skip_bad_records: Option<u64>,
    /// Drop up to N unreadable or damaged files
    #[arg(long, value_name = "N")]
    skip_bad_files: Option<u64>,
    /// Run the other tasks before failing the job
    #[arg(long)]
    keep_going: bool,
    /// Start a second attempt of a straggler; one of the two counts
    #[arg(long)]
    speculate: bool,
    /// Resume, and keep the finished maps although the code has changed
    #[arg(long)]
    keep_maps: bool,
    /// How much of each attempt's log is kept, head and tail [default: 4MiB]
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    max_log: Option<u64>,
}

impl Failures {
    fn apply(&self, settings: &mut Settings) {
        set(&mut settings.attempts, &self.attempts);
        set(&mut settings.skip_bad_records, &self.skip_bad_records);
        set(&mut settings.skip_bad_files, &self.skip_bad_files);
        set(&mut settings.max_log, &self.max_log);
        set_some(&mut settings.timeout, &self.timeout);
        set_some(&mut settings.task_memory, &self.task_memory);
        if let Some(limit) = self.max_task_time {
            settings.max_task_time = Some(limit).filter(|limit| !limit.is_zero());
        }
        settings.keep_going |= self.keep_going;
        settings.speculate |= self.speculate;
    }
}

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Slurm")]
struct Slurm {
    /// Run on the nodes of the surrounding allocation, or ask Slurm for nodes
    #[arg(long, group = "placement")]
    slurm: bool,
    /// Nodes to use [default: those of the allocation, or 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..), requires = "slurm")]
    nodes: Option<u32>,
    /// The Slurm partition to ask
    #[arg(long, value_name = "NAME", requires = "slurm")]
    partition: Option<String>,
    /// The Slurm account to charge
    #[arg(long, value_name = "NAME", requires = "slurm")]
    account: Option<String>,
    /// The time limit to ask for, in Slurm's syntax
    #[arg(long, value_name = "TIME", requires = "slurm")]
    time: Option<String>,
    /// Any other option for srun, such as --qos=low
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true, requires = "slurm")]
    slurm_option: Vec<String>,
    /// The silence after which a node counts as lost [default: 1m]
    #[arg(long, value_name = "DURATION", value_parser = values::duration, requires = "slurm")]
    node_timeout: Option<Duration>,
}

impl Slurm {
    fn apply(&self, placement: &mut Placement) {
        if !self.slurm {
            return;
        }
        let mut slurm = match placement {
            Placement::Slurm(earlier) => earlier.clone(),
            _ => SlurmSettings::default(),
        };
        set_some(&mut slurm.nodes, &self.nodes);
        set_some(&mut slurm.node_timeout, &self.node_timeout);
        let named = [("partition", &self.partition), ("account", &self.account), ("time", &self.time)];
        let named =
            named.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value.as_ref()?)));
        let options: Vec<_> = named.chain(self.slurm_option.iter().cloned()).collect();
        // Of an option that srun gets twice, the later counts.
        if !slurm.options.ends_with(&options) {
            slurm.options.extend(options);
        }
        *placement = Placement::Slurm(slurm);
    }
}

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Watching")]
pub(super) struct WatchOptions {
    /// Print nothing but errors
    #[arg(long, short)]
    pub quiet: bool,
    /// Print the job's final status, or the plan of a dry run, as JSON
    #[arg(long, conflicts_with = "detach")]
    pub json: bool,
    /// Print the splits and settings, and run nothing
    #[arg(long, conflicts_with = "detach")]
    pub dry_run: bool,
    /// Print the job's id and leave it running in the background
    #[arg(long)]
    pub detach: bool,
    /// Serve the job's web page while it runs, and print its URL
    #[arg(long)]
    pub ui: bool,
    /// Stream the job's events to FILE as JSON lines; - is standard output
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub events: Option<PathBuf>,
    /// Run a shell command when the job ends, with the result in MREXEC_* variables
    #[arg(long, value_name = "CMD", value_hint = ValueHint::CommandString)]
    pub notify: Option<OsString>,
}

fn set<T: Clone>(field: &mut T, given: &Option<T>) {
    if let Some(value) = given {
        field.clone_from(value);
    }
}

fn set_some<T: Clone>(field: &mut Option<T>, given: &Option<T>) {
    if given.is_some() {
        field.clone_from(given);
    }
}
