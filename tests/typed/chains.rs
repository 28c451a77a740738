//! Typed output as the next job's input, and stages that are commands.

use std::cmp::Reverse;
use std::fs;

use mrexec::spec::{Codec, CommandSpec};
use mrexec::{Cause, Job, Jobs, Role, Sum, Value, lines, records};
use serde::{Deserialize, Serialize};

use crate::support::Sandbox;
use crate::{assert_has, fails, numbers, sorted, succeeds, word_count};

pub fn add_jobs(jobs: Jobs) -> Jobs {
    jobs.with_job(store_counts)
        .with_job(by_frequency)
        .with_job(store_lines)
        .with_job(print_lines)
        .with_job(store_every_type)
        .with_job(check_every_type)
        .with_job(read_changed_type)
        .with_job(read_renamed_fields)
        .with_job(store_visit)
        .with_job(between_commands)
}

fn store_counts() -> impl Job {
    lines()
        .shuffle::<String, u64>()
        .combine(Sum)
        .map(|line, out| line.words().try_for_each(|word| out.emit(word, 1)))
        .typed::<(String, u64)>()
        .reduce(|word, count, out| out.write((word, count)))
}

fn by_frequency() -> impl Job {
    records::<(String, u64)>()
        .shuffle::<(Reverse<u64>, String), ()>()
        .total_order()
        .map(|(word, count), out| {
            assert_ne!(word, "poison");
            out.emit((Reverse(count), word), ())
        })
        .reduce(|key, _, out| out.write(key))
}

#[test]
fn typed_output_feeds_the_next_job_split_anywhere_and_compressed_or_not() {
    let sandbox = Sandbox::with_input(numbers(3000) + "7 7 2000\n");
    let once = sorted(&numbers(3000))
        .into_iter()
        .filter(|word| !["7", "2000"].contains(word))
        .map(|word| format!("1\t{word}\n"))
        .collect::<String>();
    let first = sandbox.job(store_counts, ()).output("counts").overwrite(true).reducers(3);
    for first in [first.clone(), first.compress(Codec::Gzip)] {
        succeeds(first);
        let second = sandbox.job_without_input(by_frequency, ()).input("counts").split_size(999).reducers(4);
        assert!(sandbox.result(second) == format!("3\t7\n2\t2000\n{once}"));
    }
}

fn store_lines() -> impl Job {
    lines().typed::<String>().map(|line, out| out.write(&line))
}

fn print_lines() -> impl Job {
    records::<String>().map(|line, out| out.write(line))
}

#[test]
fn joined_parts_read_as_their_values_even_those_that_look_like_headers() {
    let text = format!("\nmrexec typed 1 String\nmrexec typed = x\n{}\n\n", "long".repeat(100_000));
    let sandbox = Sandbox::with_input(&text);
    succeeds(sandbox.job(store_lines, ()).output("stored").records_per_task(2));
    sandbox.write("joined", sandbox.parts("stored").concat());
    for input in ["stored", "joined"] {
        assert!(
            sandbox.result(sandbox.job_without_input(print_lines, ()).input(input).split_size(20)) == text
        );
    }
}

#[test]
fn input_that_is_not_what_the_job_reads_is_named() {
    let sandbox = Sandbox::with_input("some words\n");
    succeeds(sandbox.job(store_counts, ()).output("counts"));
    succeeds(sandbox.job(store_lines, ()).output("lines"));
    let (counts, lines) = (sandbox.parts("counts").concat(), sandbox.parts("lines").concat());
    sandbox.write("mixed", [&lines[..], &counts].concat());
    sandbox.write("cut", &lines[..lines.len() - 1]);
    sandbox.write("later", b"\x15mrexec typed 3 String");
    for (input, message) in [
        ("counts", "counts/part-00000 holds records of (String, u64), but the job reads String"),
        ("mixed", "holds records of (String, u64)"),
        ("in", "cannot read in: it is not the typed output of a job"),
        ("cut", "cannot read cut"),
        ("later", "typed output of a later mrexec"),
    ] {
        let job = sandbox.job_without_input(print_lines, ()).input(input).skip_bad_records(10);
        assert_has(job.run().map(drop).unwrap_err(), message);
    }
}

#[test]
fn a_bad_typed_record_is_shown_as_text() {
    let sandbox = Sandbox::with_input("a b poison poison z\n");
    succeeds(sandbox.job(store_counts, ()).output("counts"));
    let job = sandbox.job_without_input(by_frequency, ()).input("counts").reducers(2).skip_bad_records(1);
    assert_eq!(sandbox.result(job), "1\ta\n1\tb\n1\tz\n");
    let [skipped] = &sandbox.skipped()[..] else { panic!("not one record") };
    assert_eq!((&skipped["content"], &skipped["line"]), (&"poison\t2".into(), &4.into()));
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Visit {
    page: String,
    seconds: Option<u32>,
}

impl Value for Visit {}

type EveryType = (
    (u8, u64, u128, i16, i64, i128),
    (f32, f64, bool, char, ()),
    (String, Vec<u8>, Vec<String>, Option<i32>, Reverse<String>),
    (Visit, serde_json::Value),
);

fn every_type() -> [EveryType; 2] {
    let visit = |page: &str, seconds| Visit { page: page.into(), seconds };
    [
        (
            (0, 0, 0, 0, 0, 0),
            (0.0, 0.0, false, '\0', ()),
            (String::new(), vec![], vec![], None, Reverse(String::new())),
            (visit("", None), serde_json::Value::Null),
        ),
        (
            (255, 1 << 40, u128::MAX - 1, -300, i64::MIN, -2),
            (0.1, -2.5e300, true, '語', ()),
            (
                "a\0é\x01".into(),
                vec![0, 1, 255],
                vec!["x".repeat(200), "y".into()],
                Some(-1),
                Reverse("z".into()),
            ),
            (visit("/home", Some(300)), serde_json::json!({"a": [1, "b"]})),
        ),
    ]
}

fn store_every_type() -> impl Job {
    use mrexec::Datum;
    lines()
        .typed::<EveryType>()
        .map(|_, out| every_type().iter().try_for_each(|value| out.write(value.lend())))
}

fn check_every_type() -> impl Job {
    records::<EveryType>().map(|value, out| {
        let value: EveryType = mrexec::Datum::own(value);
        out.write(every_type().iter().position(|known| *known == value))
    })
}

/// The stored files must never be made anew: they stand for what users have on their disks.
#[test]
fn stored_files_of_every_format_are_read_and_the_last_is_what_we_write() {
    let stored =
        [1, 2].map(|format| format!("{}/tests/typed/format-{format}/every-type", env!("CARGO_MANIFEST_DIR")));
    let sandbox = Sandbox::with_input("\n");
    succeeds(sandbox.job(store_every_type, ()));
    assert_eq!(sandbox.parts("out"), [fs::read(&stored[1]).unwrap()]);
    for file in stored {
        assert_eq!(sandbox.result(sandbox.job_without_input(check_every_type, ()).input(file)), "0\n1\n");
    }
}

/// Reads the output of [`store_visit`] with `seconds` signed.
fn read_changed_type() -> impl Job {
    #[derive(Clone, Serialize, Deserialize)]
    struct Visit {
        page: String,
        seconds: Option<i32>,
    }
    impl Value for Visit {}
    records::<Visit>().map(|visit, out| out.write(visit))
}

fn read_renamed_fields() -> impl Job {
    #[derive(Clone, Serialize, Deserialize)]
    struct Visit(String, Option<u32>);
    impl Value for Visit {
        const CHECKS_FIELDS: bool = false;
    }
    records::<Visit>().map(|visit, out| out.write(visit))
}

fn store_visit() -> impl Job {
    lines().typed::<Visit>().map(|page, out| out.write(&Visit { page: page.into(), seconds: Some(300) }))
}

#[test]
fn values_are_not_read_as_a_type_whose_fields_have_changed() {
    let sandbox = Sandbox::with_input("/home\n");
    succeeds(sandbox.job(store_visit, ()).output("visits"));
    let changed = sandbox.job_without_input(read_changed_type, ()).input("visits");
    assert_has(changed.run().map(drop).unwrap_err(), "its fields have changed");
    let renamed = sandbox.job_without_input(read_renamed_fields, ()).input("visits");
    assert_eq!(sandbox.result(renamed), "[\"/home\",300]\n");
}

fn between_commands((before, after): (String, String)) -> impl Job {
    lines()
        .pipe(before)
        .shuffle::<usize, String>()
        .map(|line, out| out.emit(line.len(), &line))
        .reduce_command(after)
}

#[test]
fn commands_run_before_a_rust_mapper_and_as_its_reducer() {
    let sandbox = Sandbox::with_input("a bb\nabracadabra c\n");
    let job =
        sandbox.job(between_commands, ("tr ' ' '\\n'".into(), "tr a-z A-Z | cat -n | tr -d ' '".into()));
    assert_eq!(sandbox.result(job), "1\t1\tA\n2\t1\tC\n3\t2\tBB\n4\t11\tABRACADABRA\n");
}

#[test]
fn a_command_stage_is_blamed_and_skipped_like_any_other() {
    let sandbox = Sandbox::with_input("a\nbad\ncc\ndddd\n");
    let dies_on = |word| format!("awk '/{word}/ {{ exit 3 }} 1'");
    let job = sandbox.job(between_commands, (dies_on("bad"), dies_on("cc")));
    let failed = fails(job.clone());
    assert_eq!(
        (failed.position().unwrap().line, failed.cause),
        (2, Cause::Exit { role: Role::Mapper, code: 3 })
    );
    assert_eq!(sandbox.result(job.skip_bad_records(2)), "1\ta\n4\tdddd\n");
    assert_eq!(sandbox.skipped()[1]["content"], "2\tcc");
}

#[test]
fn a_host_runs_jobs_of_commands_between_its_own() {
    let sandbox = Sandbox::with_input("b a b\n");
    succeeds(sandbox.job(word_count, ()).output("counts"));
    let swap = CommandSpec { mapper: Some("awk '{ print $2, $1 }'".into()), ..CommandSpec::default() };
    succeeds(sandbox.client().commands(swap).current_dir(sandbox.dir()).input("counts").output("swapped"));
    let again = sandbox.job_without_input(word_count, ()).input("swapped");
    assert_eq!(sandbox.result(again), "1\t1\n2\t1\na\t1\nb\t1\n");
}
