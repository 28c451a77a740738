//! Lines, headers and other record ends.

use crate::random::{for_seeds, pick};
use crate::support::Sandbox;
use crate::{result, saved_forms, submit, with_input};

#[test]
fn every_way_to_save_a_text_gives_the_result_of_the_clean_file() {
    for form in saved_forms("pear\t1\né\n\n🌲\tlone\rcr\napple\n") {
        let sandbox = with_input(form);
        for options in ["", "--split-size 3 --mapper cat", "--lines-per-task 2"] {
            assert_eq!(result(&sandbox, options), "\napple\npear\t1\né\n🌲\tlone\rcr\n");
        }
    }
}

#[test]
fn a_header_is_skipped_or_repeated_across_splits_and_files() {
    let sandbox = Sandbox::new();
    sandbox.write("in/a", "name\n1\n2\n3\n");
    sandbox.write("in/b", "\u{feff}name\r\n4");
    sandbox.write("in/header-only", "name");
    sandbox.write("in/nothing", "");
    for splits in ["", "--split-size 1", "--split-size 6", "--lines-per-task 2"] {
        assert_eq!(result(&sandbox, &format!("--header skip {splits}")), "1\n2\n3\n4\n");
        let mapper = r#"--mapper "awk 'NR == 1 { header = \$0; next } { print header, \$0 }'""#;
        let expected = "name 1\nname 2\nname 3\nname 4\n";
        assert_eq!(result(&sandbox, &format!("--header repeat {splits} {mapper}")), expected);
    }
}

#[test]
fn records_with_another_end_are_the_same_wherever_splits_fall() {
    for_seeds(25, |rng, sandbox| {
        let (option, end) = pick(rng, &[(r"'\0'", "\0"), ("%%", "%%"), ("aba", "aba"), (r"'\n\n'", "\n\n")]);
        let text: String =
            (0..rng.usize(..300)).map(|_| pick(rng, &['a', 'b', '%', '\0', '\n', '\r'])).collect();
        // The last record is closed in a way that cannot be read as part of an end.
        let text = text + pick(rng, &["z", &format!("z{end}")]);
        sandbox.write("in", &text);
        let mut records: Vec<_> = text.split_terminator(end).collect();
        records.sort();
        let expected: String = records.iter().map(|record| format!("{record}{end}")).collect();
        let options = format!("--delimiter {option} --split-size {}", rng.usize(10..200));
        assert_eq!(result(sandbox, &options), expected);
    });
}

#[test]
fn a_last_record_that_ends_like_the_delimiter_loses_no_byte() {
    submit(&with_input("a%%50%"), "--delimiter %%").exits(1).says("may be data or a part of the delimiter");
    assert_eq!(result(&with_input("b</d>a<"), "--delimiter '</d>'"), "a<</d>b</d>");
}

#[test]
fn a_mapper_reads_the_inputs_record_end_and_writes_lines_unless_told_otherwise() {
    let sandbox = with_input("b\nb\0a\0");
    assert_eq!(result(&sandbox, r#"--delimiter '\0' --mapper "tr '\\n\\0' '+\\n'""#), "a\nb+b\n");
    assert_eq!(result(&sandbox, r"--delimiter '\0' --shuffle-delimiter '\0' --mapper cat"), "a\0b\nb\0");
    submit(&sandbox, r"--delimiter '\0' --mapper cat").exits(1).says("--shuffle-delimiter");
    submit(&sandbox, r"--shuffle-delimiter '\0' --combiner cat").exits(2).says("as the input does");
}

#[test]
fn each_task_gets_so_many_lines() {
    let text = "1\n2\n3\n4\n5\n6\n7";
    for form in saved_forms(text) {
        let options = "--lines-per-task 3 --reducers 0 --mapper 'paste -s -d ,'";
        assert_eq!(result(&with_input(form), options), "1,2,3\n4,5,6\n7\n");
    }
}

#[test]
fn the_tasks_of_a_large_encoded_file_share_one_decoded_copy() {
    let text: String = (0..100_000).map(|number| format!("{number:09}\n")).collect();
    let firsts: String = (0..10).map(|task| format!("{:09}\t10000\n", task * 10_000)).collect();
    let options = "--lines-per-task 10000 --reducers 0 --scratch scratch --mapper ./first";
    for form in [crate::random::gzip(text.as_bytes()), saved_forms(&text).swap_remove(4)] {
        let sandbox = with_input(form);
        let first = r#"awk 'NR == 1 { first = $1 } END { print first "\t" NR }'"#;
        sandbox.script("first", &format!("ls scratch/* | grep decoded >> seen; {first}"));
        assert_eq!(result(&sandbox, options), firsts);
        let seen = sandbox.read("seen");
        assert_eq!(seen.lines().collect::<std::collections::HashSet<_>>().len(), 2, "{seen}");
        assert_eq!(result(&sandbox, "--lines-per-task 7777 --reducers 0"), text);
    }
    let stored = crate::random::gzip(text.repeat(4).as_bytes());
    let cut_off = with_input(&stored[..stored.len() - 100]);
    assert!(result(&cut_off, "--sample 50000 --lines-per-task 10000 --reducers 0") == text[..500_000]);
}

#[test]
fn a_last_record_may_end_in_a_part_of_the_delimiter() {
    let sandbox = with_input("p2\n\np1\n");
    for options in ["", "--split-size 2", r"--mapper 'head -c 7' --shuffle-delimiter '\n\n'"] {
        assert_eq!(result(&sandbox, &format!(r"--delimiter '\n\n' {options}")), "p1\n\np2\n\n");
    }
    assert_eq!(result(&with_input("xENDTHE"), "--delimiter END"), "THEENDxEND");
}

#[test]
fn a_bad_records_line_counts_the_ends_that_the_job_uses() {
    for (text, job, line) in [
        ("a\0b\nb\nb\0poison\0", r"submit --delimiter '\0' --mapper ./picky", 3),
        ("k\n\"a\nb\"\npoison\n", "submit --format csv --key k --mapper ./picky", 4),
        ("a\rb\r\nc\npoison\r", "streaming -mapper picky", 4),
    ] {
        let sandbox = with_input(text);
        sandbox.script("picky", "! grep -qa poison");
        sandbox.run(&format!("{job} --input in --output out --skip-bad-records 1")).succeeds();
        assert!(sandbox.read("out/_skipped").contains(&format!("\"line\":{line},")), "{job}");
    }
}

#[test]
fn a_list_of_over_a_million_tasks_is_refused() {
    submit(&with_input("x\n".repeat(1_000_001)), "--lines-per-task 1").exits(2).says("1000000 map tasks");
}
