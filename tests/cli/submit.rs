//! Options of `submit`, and what it says when a job ends.

use crate::sandbox_with_bad_record;
use crate::support::{Ran, Sandbox};

fn printed(options: &str, input: &str) -> String {
    Sandbox::new().run_with_input(&format!("submit -i - -o - {options}"), input).succeeds().stdout
}

#[test]
fn a_job_ends_with_a_short_summary() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "b a\nb\n");
    sandbox.script("words", r"echo reporter:counter:text,files,1 >&2; tr ' ' '\n'");
    let ran = sandbox.run("submit --input in --output out --mapper ./words --reducer 'uniq -c'").succeeds();
    let ran = ran.says("succeeded in").says("2 records, 6 B").says("to out").says("text/files = 1");
    assert!(ran.stdout.is_empty() && !ran.stderr.contains('\x1b'), "{ran:?}");
    assert_eq!(sandbox.output("out"), "      1 a\n      2 b\n");
    assert_eq!(sandbox.run("submit --input in --output out --overwrite --quiet").succeeds().stderr, "");
}

#[test]
fn the_summary_mentions_retries() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "a\n");
    sandbox.script("flaky", "mkdir once 2>/dev/null && exit 3; cat");
    let ran = sandbox.run("submit -i in -o out --mapper ./flaky").succeeds();
    ran.says("1 attempt failed: mapper exited with status 3");
}

#[test]
fn record_and_key_options_reach_the_engine() {
    assert_eq!(
        printed("--separator , --partition-by 1,1 --sort-by 1,1 --sort-by 2,2nr", "b,1\na,9\na,10\n"),
        "a,10\na,9\nb,1\n"
    );
    assert_eq!(printed("--key-fields 2", "a\tz\t1\na\tb\t2\na\tb\t0\n"), "a\tb\t2\na\tb\t0\na\tz\t1\n");
    assert_eq!(printed("--format csv --key town", "id,town\n1,\"y\nz\"\n2,x\n"), "2,x\n1,\"y\nz\"\n");
    assert_eq!(printed("--format tsv --key town", "id\ttown\n1\ty\n2\tx\n"), "2\tx\n1\ty\n");
    assert_eq!(
        printed("--format jsonl --key k", "{\"a\":1,\"k\":\"y\"}\n{\"a\":2,\"k\":\"x\"}\n").lines().next(),
        Some(r#"{"a":2,"k":"x"}"#)
    );
    assert_eq!(printed("--header skip", "title\nb\na\n"), "a\nb\n");
    assert_eq!(printed("", "b\r\na\r\n"), "a\nb\n");
    assert_eq!(printed("--raw", "b\r\na\r\n"), "a\r\nb\r\n");
    assert_eq!(printed(r"--delimiter '\0'", "b\nb\0a\0"), "a\0b\nb\0");
    assert_eq!(printed(r"--delimiter '\0' --shuffle-delimiter '\0' --mapper cat", "b\na\0a\0"), "a\0b\na\0");
    assert_eq!(printed("--sample 2", "c\nb\na\n"), "b\nc\n");
    assert_eq!(printed("--lines-per-task 2 --mapper 'wc -l'", "a\nb\nc\n"), "1\n2\n");
    assert_eq!(printed("--whole-files --mapper 'wc -c'", "a\r\nb"), "4\n");
    assert_eq!(printed("--mapper 'grep x' --ok-exit 1", "a\n"), "");
    assert_eq!(printed("--env 'A=b=c d' --mapper 'printenv A'", "a\n"), "b=c d\n");
}

#[test]
fn inputs_can_come_from_a_list() {
    let sandbox = Sandbox::new();
    sandbox.write("a", "1\n");
    sandbox.write("odd\nname", "2\n");
    sandbox.write("list", "a\r\n\r\n");
    assert_eq!(sandbox.run("submit --input-list list -o -").succeeds().stdout, "1\n");
    assert_eq!(
        sandbox.run_with_input("submit --input-list - -o -", "odd\nname\0a\0").succeeds().stdout,
        "1\n2\n"
    );
    sandbox.run("submit --input-list - -o out").exits(2).says("names no input");
    sandbox.run("submit --input-list absent -o out").exits(2).says("absent");
}

#[test]
fn wrong_usage_and_refusals_exit_with_2() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "a\n");
    for (options, complaint) in [
        ("--memory lots", "a size such as"),
        ("--timeout soon", "a duration such as"),
        ("--slots 0", "--slots"),
        ("--reducers some", "a number or auto"),
        ("--sort-by 2,2q", "2,2q"),
        ("--env NAME", "NAME=VALUE"),
        ("--key name", "--format"),
        ("--format csv --separator ab", "one byte"),
        ("--nodes 2", "--slurm"),
        ("--json --events -", "share standard output"),
        ("--events nowhere/events", "nowhere/events"),
        ("--input absent", "absent"),
        ("--input absent --detach", "absent"),
    ] {
        sandbox.run(&format!("submit -i in -o out {options}")).exits(2).says(complaint);
        assert!(!sandbox.exists("out"));
    }
}

#[test]
fn a_failure_report_fits_a_screen_and_its_commands_work() {
    let sandbox = sandbox_with_bad_record();
    let ran = sandbox.run("submit -i in -o out --per-file --mapper ./picky --quiet").exits(1);
    let ran = ran.says("m1 failed").says("mapper exited with status 7").says("in/b, bytes 0-20");
    let report = ran.says("in/b, line 2, byte 6").says(r"saw bad \x1b[2J").stderr;
    assert!(report.lines().count() <= 24 && !report.contains('\x1b'), "{report}");

    let suggested = |label: &str| {
        let line = report.lines().find_map(|line| line.trim().strip_prefix(label)).unwrap();
        sandbox.run(line.trim().strip_prefix("mrexec ").unwrap())
    };
    suggested("logs").succeeds().prints("saw three");
    let replayed = suggested("replay").exits(1).says("saw bad").says("status 7");
    assert!(!replayed.stderr.contains("saw three"));
    suggested("resume").succeeds().says("1 record, listed in out/_skipped");
    assert_eq!(sandbox.output("out"), "four\none\nthree\ntwo\n");
}

#[test]
fn a_dry_run_shows_the_plan_and_no_secret() {
    let sandbox = sandbox_with_bad_record();
    let line = "submit -i in -o out --per-file --mapper ./picky --env KEY=hunter2 --memory 64MiB --dry-run";
    let text =
        sandbox.run(line).succeeds().prints("in/b, bytes 0-20").prints("64.0 MiB").prints("2 map tasks");
    let json = sandbox.run(&format!("{line} --json")).succeeds();
    assert_eq!(json.json()["splits"][1]["pieces"][0]["file"]["path"], "in/b");
    assert!(!text.stdout.contains("hunter2") && !json.stdout.contains("hunter2"));
    assert!(!sandbox.exists("out") && sandbox.run("jobs --json").stdout == "[]\n");
}

#[test]
fn events_stream_as_json_lines() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "a\n");
    let ran = sandbox.run("submit -i in -o out --events events --json --env KEY=hunter2").succeeds();
    assert_eq!(ran.json()["state"], "succeeded");
    let text = sandbox.read("events");
    let events: Vec<serde_json::Value> =
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(events[0]["event"]["submitted"]["job"]["id"], ran.json()["id"]);
    assert_eq!(events.last().unwrap()["event"]["finished"], "succeeded");
    assert!(!text.contains("hunter2") && !ran.stdout.contains("hunter2"));
}

#[test]
fn notify_runs_whatever_the_outcome() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "a\n");
    let notify = r#"--notify 'echo "$MREXEC_STATE $MREXEC_EXIT_STATUS $MREXEC_OUTPUT" >> told; exit 9'"#;
    sandbox.run(&format!("submit -i in -o out {notify}")).succeeds().says("--notify command failed");
    sandbox.run(&format!("submit -i in -o bad --mapper false {notify}")).exits(1);
    sandbox.run(&format!("submit -i in -o out {notify}")).exits(2);
    sandbox.run(&format!("submit --input-list missing -o new {notify}")).exits(2);
    sandbox.run(&format!("streaming -input in {notify}")).exits(2);
    assert_eq!(sandbox.read("told"), format!("succeeded 0 out\nfailed 1 bad\n{}", "refused 2 \n".repeat(3)));
}

#[test]
fn streaming_takes_our_options_among_hadoops() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "b\t1\na\t2\n");
    sandbox.run("streaming -input in --slots 1 -output out -mapper cat -reducer cat --name mine").succeeds();
    assert_eq!(sandbox.output("out"), "a\t2\nb\t1\n");
    let spec = &sandbox.status("last")["spec"];
    assert!(spec["settings"]["slots"] == 1 && spec["name"] == "mine", "{spec}");
    sandbox.run("streaming --help").succeeds().prints("-inputformat").prints("--slurm");
}

#[test]
fn a_closed_pipe_is_a_quiet_exit() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "a\n");
    sandbox.run("submit -i in -o out --mapper 'tee /dev/stderr'").succeeds();
    let lines =
        ["jobs", "jobs --json", "status", "status --json", "logs", "logs --json", "report -o -", "man"];
    for line in
        lines.into_iter().chain(["completions bash", "submit -q -i in -o -", "submit -i in -o x --dry-run"])
    {
        let (_, closed) = std::io::pipe().unwrap();
        let ran = Ran::of(sandbox.command(line).stdout(closed)).succeeds();
        assert_eq!(ran.stderr, "", "{line}");
    }
    let (_, closed) = std::io::pipe().unwrap();
    Ran::of(sandbox.command("submit -i in -o unheard").stderr(closed)).succeeds();
    assert_eq!(sandbox.output("unheard"), "a\n");
}

#[test]
fn completions_and_manual_cover_the_commands() {
    let sandbox = Sandbox::new();
    for shell in ["bash", "zsh", "fish"] {
        sandbox.run(&format!("completions {shell}")).succeeds().prints("skip-bad-records");
    }
    sandbox.run("man").succeeds().prints(".TH mrexec");
    sandbox.run("man logs").succeeds().prints("follow");
    sandbox.run("man --dir pages").succeeds();
    assert!(sandbox.exists("pages/mrexec-submit.1"));
}

#[test]
fn the_manual_in_docs_names_every_option() {
    let sandbox = Sandbox::new();
    let manual = include_str!("../../docs/cli.md");
    let overview = sandbox.run("--help").succeeds().stdout;
    let commands = overview.lines().skip_while(|line| *line != "Commands:").skip(1);
    let commands: Vec<_> = commands.map_while(|line| line.split_whitespace().next()).collect();
    assert!(commands.len() > 10);
    for command in commands.into_iter().filter(|command| !["help", "streaming"].contains(command)) {
        let help = sandbox.run(&format!("{command} --help")).succeeds().stdout;
        let words = help.split(|c: char| !c.is_ascii_lowercase() && c != '-');
        for option in words.filter(|word| word.starts_with("--") && *word != "--qos") {
            assert!(manual.contains(option), "docs/cli.md lacks {command} {option}");
        }
    }
}
