//! Runs the tests as Rust's own harness does, except that a test can be left out once it has started.
//!
//! A test that lacks a tool (see `tools`) counts as ignored, never as passed. Output is not captured, and
//! `#[ignore]`, `#[should_panic]` and `#[tokio::test]` are not supported.

use std::collections::BTreeMap;
use std::panic::catch_unwind;
use std::process::ExitCode;
use std::sync::Mutex;
use std::{fs, thread};

use clap::{Arg, CommandFactory, FromArgMatches};
use libtest_mimic::{Arguments, Completion, Failed, Trial};

use super::tools;

/// What `#[test]` registers.
pub struct TestCase {
    pub path: &'static str,
    pub run: fn(),
}

inventory::collect!(TestCase);

/// The number of tests that lacked each tool.
static LEFT_OUT: Mutex<BTreeMap<String, usize>> = Mutex::new(BTreeMap::new());

pub fn main() -> ExitCode {
    let trial = |case: &'static TestCase| {
        let name = case.path.split_once("::").unwrap().1;
        Trial::ignorable_test(name, move || run(name, case.run))
    };
    let mut trials: Vec<Trial> = inventory::iter::<TestCase>.into_iter().map(trial).collect();
    trials.sort_by(|one, other| one.name().cmp(other.name()));
    let arguments = arguments(&mut trials);
    let conclusion = libtest_mimic::run(&arguments, trials);

    let left_out = LEFT_OUT.lock().unwrap();
    if !left_out.is_empty() {
        eprintln!(
            "LEFT OUT: {} of these tests need a tool that is missing.",
            left_out.values().sum::<usize>()
        );
        left_out.iter().for_each(|(tool, count)| eprintln!("{count:>6}  {tool}"));
        eprintln!("`tests/run` installs the tools and runs every test.\n");
    }
    conclusion.exit_code()
}

/// libtest-mimic takes one filter, and `cargo test -- a b` passes several. Those are applied here.
fn arguments(trials: &mut Vec<Trial>) -> Arguments {
    let mut matches = Arguments::command().arg(Arg::new("FILTERS").num_args(1..)).get_matches();
    let mut arguments = Arguments::from_arg_matches(&matches).unwrap();
    if let Some(more) = matches.remove_many::<String>("FILTERS") {
        let filters: Vec<String> = more.chain(arguments.filter.take()).collect();
        let admits =
            |name: &str, filter: &str| if arguments.exact { name == filter } else { name.contains(filter) };
        trials.retain(|trial| filters.iter().any(|filter| admits(trial.name(), filter)));
    }
    arguments
}

/// Each test has a thread of its own, which names it in a panic's message and keeps what it lacked.
fn run(name: &str, test: fn()) -> Result<Completion, Failed> {
    let thread =
        thread::Builder::new().name(name.into()).spawn(move || (catch_unwind(test), tools::lacked()));
    match thread?.join().unwrap() {
        (_, Some(tool)) if tools::runs_all() => Err(format!("needs {tool}, which is missing").into()),
        (_, Some(tool)) => {
            let reason = format!("needs {tool}");
            *LEFT_OUT.lock().unwrap().entry(tool).or_default() += 1;
            Ok(Completion::ignored_with(reason))
        }
        (Ok(()), None) => Ok(Completion::Completed),
        (Err(panic), None) => {
            let message = panic.downcast_ref::<String>().map(String::as_str);
            Err(message.or(panic.downcast_ref::<&str>().copied()).unwrap_or("it panicked").into())
        }
    }
}

/// The compiler would drop such a test without a word.
#[test]
fn no_test_is_written_for_another_harness() {
    let files = walkdir::WalkDir::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it"));
    for file in files.into_iter().flatten().filter(|file| file.path().extension() == Some("rs".as_ref())) {
        let text = fs::read_to_string(file.path()).unwrap();
        let is_foreign = |line: &&str| line.starts_with("#[") && line.contains("::test");
        assert_eq!(text.lines().map(str::trim).find(is_foreign), None, "in {}", file.path().display());
    }
}
