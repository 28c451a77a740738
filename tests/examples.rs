//! The Rust examples, run as their own documentation says.
//!
//! `cargo test` builds them; before `cargo test --test examples`, run `cargo build --examples`.

mod support;

use std::collections::BTreeMap;
use std::path::Path;

use support::{MREXEC, Ran, Sandbox, wait_until};

/// A sandbox in which `data` is the examples' sample data.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    std::os::unix::fs::symlink(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/data"), sandbox.path("data"))
        .unwrap();
    sandbox
}

#[track_caller]
fn run(sandbox: &Sandbox, line: &str) -> Ran {
    let mut words = line.split(' ');
    let program = Path::new(MREXEC).with_file_name("examples").join(words.next().unwrap());
    assert!(program.exists(), "{} is missing; run cargo build --examples", program.display());
    Ran::of(sandbox.program(program).args(words).env("RUST_BACKTRACE", "0"))
}

#[test]
fn wordcount_counts_words() {
    let sandbox = sandbox();
    let text: String =
        sandbox.list("data/fables").iter().map(|name| sandbox.read(format!("data/fables/{name}"))).collect();
    let mut counts = BTreeMap::new();
    text.split_whitespace().for_each(|word| *counts.entry(word).or_insert(0) += 1);
    let expected: String = counts.iter().map(|(word, count)| format!("{word}\t{count}\n")).collect();

    run(&sandbox, "wordcount data/fables out").succeeds().says("succeeded");
    assert_eq!(sandbox.output("out"), expected);
    run(&sandbox, "wordcount data/fables out").exits(2).says("already exists");
    for options in ["--in-process", "--reducers 3 --total-order --split-size 100", "--whole-files"] {
        assert_eq!(run(&sandbox, &format!("wordcount data/fables - {options}")).succeeds().stdout, expected);
    }
}

#[test]
fn max_temperature_finds_each_stations_highest_reading() {
    let sandbox = sandbox();
    sandbox.write("in", "oslo\t1\t-42\nrome\t1\t210\noslo\t2\t-7\nrome\t2\t95\n");
    assert_eq!(run(&sandbox, "max_temperature in -").succeeds().stdout, "oslo\t-7\nrome\t210\n");
    sandbox.write("in", "oslo\t1\t-42\nrome\t1\twarm\n");
    run(&sandbox, "max_temperature in out").exits(1).says("in, line 2").says("\"warm\" is not a number");
}

#[test]
fn page_views_reads_both_kinds_of_table() {
    let sandbox = sandbox();
    sandbox.write("csv", "visitor,page\na,/\nb,\"/x,y\"\nc,/\n");
    sandbox.write("jsonl", "{\"page\":\"/\"}\n{\"at\":1,\"page\":\"/x,y\"}\n{\"page\":\"\\/\"}\n");
    for format in ["csv", "jsonl"] {
        assert_eq!(
            run(&sandbox, &format!("page_views {format} {format} -")).succeeds().stdout,
            "/\t2\n/x,y\t1\n"
        );
    }
}

#[test]
fn sessions_end_after_half_an_hour() {
    let sandbox = sandbox();
    sandbox.write("in", "a\t3601\t/\nb\t5\t/\na\t0\t/x\na\t1800\t/\na\t10000\t/\n");
    assert_eq!(run(&sandbox, "sessions in - --split-size 12").succeeds().stdout, "a\t3\nb\t1\n");
}

#[test]
fn the_inverted_index_lists_each_file_once() {
    let sandbox = sandbox();
    sandbox.write("a", "The fox, the CROW.\nfox\n");
    sandbox.write("b", "A crow\n");
    let index = run(&sandbox, "inverted_index b a - --split-size 10 --reducers 2").succeeds().stdout;
    assert_eq!(index, "a\tb\ncrow\ta,b\nfox\ta\nthe\ta\n");
}

#[test]
fn the_join_pairs_orders_with_their_customers() {
    assert_eq!(
        run(&sandbox(), "join data/customers.tsv data/orders.tsv -").succeeds().stdout,
        "c1\tAda\tLisbon\tkettle\t25\nc1\tAda\tLisbon\ttea\t6\nc2\tBo\tOslo\trug\t120\n\
         c3\tChidi\tEnugu\tlamp\t40\nc3\tChidi\tEnugu\tbulb\t3\n"
    );
}

#[test]
fn pagerank_agrees_with_the_same_sums_in_memory() {
    let sandbox = sandbox();
    let page = |text: &str| text.parse::<usize>().unwrap() - 1;
    let mut links = vec![Vec::new(); 6];
    for (from, to) in sandbox.read("data/links.tsv").lines().filter_map(|line| line.split_once('\t')) {
        links[page(from)].push(page(to));
    }
    let mut ranks = [1.0; 6];
    for _ in 0..5 {
        let mut next = [0.15; 6];
        for (rank, links) in ranks.iter().zip(&links) {
            let links = if links.is_empty() { &Vec::from_iter(0..6) } else { links };
            links.iter().for_each(|&to| next[to] += 0.85 * rank / links.len() as f64);
        }
        ranks = next;
    }

    // The last job is refused, and the chain is then carried on with.
    sandbox.write("out", "in the way");
    run(&sandbox, "pagerank data/links.tsv out --rounds 5 --reducers 2").exits(2);
    std::fs::remove_file(sandbox.path("out")).unwrap();
    run(&sandbox, "pagerank data/links.tsv out --rounds 5 --reducers 2 --resume").succeeds();
    assert_eq!(
        (sandbox.list("."), sandbox.list(sandbox.home().join("jobs")).len()),
        (vec!["data".into(), "out".into()], 7)
    );

    let output = sandbox.output("out");
    let rows = output.lines().filter_map(|line| line.split_once('\t'));
    let found: Vec<(usize, f64)> = rows.map(|(number, rank)| (page(number), rank.parse().unwrap())).collect();
    assert!(found.len() == 6 && found.is_sorted_by(|a, b| a.1 >= b.1), "{output}");
    assert!(found.iter().all(|&(page, rank)| (rank - ranks[page]).abs() < 1e-8), "{output}{ranks:?}");
}

#[test]
fn a_detached_chain_runs_each_job_once_and_streams_the_events_of_all() {
    let sandbox = sandbox();
    run(&sandbox, "pagerank data/links.tsv out --rounds 1 --detach --events events").succeeds();
    let jobs = || sandbox.list(sandbox.home().join("jobs")).len();
    wait_until("the chain has ended", || {
        jobs() > 3 || sandbox.exists("out") && !sandbox.exists("out.rounds")
    });
    assert_eq!((jobs(), sandbox.read("events").matches("\"finished\"").count()), (3, 3));
}

#[test]
fn a_host_shows_its_own_progress_and_reads_the_result() {
    let sandbox = sandbox();
    sandbox.write("in", "a\nten letters\nb\n\nxy\n");
    let ran = run(&sandbox, "progress in out").succeeds().says("r0.1 ended").says("read 5 lines");
    assert_eq!(ran.stdout, "0\t1\n1\t2\n2\t1\n11\t1\n");
}

#[test]
fn the_crashing_parser_loses_three_lines() {
    let sandbox = sandbox();
    run(&sandbox, "crashing_parser data/lists.txt out").exits(1).says("line 4").says("index out of bounds");
    sandbox.run("resume last --skip-bad-records 3 --timeout 2s").succeeds().says("SIGABRT").says("timed out");
    let sums: Vec<_> =
        sandbox.output("out").lines().map(|line| line.split_once('\t').unwrap().1.to_owned()).collect();
    assert_eq!(sums, ["6", "15", "0", "30", "42", "9", "600"]);
    assert_eq!(sandbox.read("out/_skipped").lines().count(), 3);
}
