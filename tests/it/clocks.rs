//! A client whose clock is far off.

use std::process::Command;

use crate::evidence::columns;
use crate::proof::{rehash, tamper};
use crate::support::cloud::things;
use crate::support::{Space, finish};

on_both_databases!(events_dated_in_the_future_do_not_spoil_later_ones);

fn events_dated_in_the_future_do_not_spoil_later_ones(space: &Space) {
    space.deploy(things(&["A Value=one"]), "").exits(0);
    space.deploy(things(&["A Value=two"]), "").exits(0);
    tamper(space, "UPDATE events SET recorded_at = '2999-01-01T00:00:00.000000Z' WHERE deployment = 2");
    rehash(space);
    space.run("rebuild --yes").exits(0);
    space.deploy(things(&["A Value=three"]), "").exits(0).says("is dated 2999-01-01").says("days ahead of");

    assert_eq!(columns(space, "report deployments --since 1h --until 2998-01-01", &["number"]), ["1", "3"]);
    for listing in ["history", "history app", "report deployments"] {
        assert_eq!(columns(space, listing, &["number"]), ["1", "2", "3"], "{listing}");
    }
    assert_eq!(columns(space, "history app A", &["deployment"]), ["1", "2", "3"]);
    assert_eq!(columns(space, "blame app A", &["value"]), ["A", "three"]);
    for time in ["2998-01-01", "3000-01-01"] {
        assert_eq!(space.json(&format!("show app --at {time}"))["deployment"], 3, "{time}");
        assert_eq!(space.json(&format!("report inventory --until {time}")), space.json("report inventory"));
    }
    space.deploy(things(&["A Value=four"]), "").exits(0);
    space.script("UPDATE-A", "fail");
    space.deploy(things(&["A Value=five"]), "--on-failure stop").exits(1);
    assert_eq!(space.json("rollback app --to 3000-01-01 --dry-run")["restores"], 4);
}

#[test]
fn on_postgres_times_are_the_servers() {
    let space = Space::postgres();
    for (offset, words) in [("+400d", "400 days ahead of"), ("-3h", "3 hours behind")] {
        space.write("app.yaml", things(&[&format!("A Value={offset}")]).to_string());
        let mut command = Command::new("faketime");
        command.args(["-f", offset, env!("CARGO_BIN_EXE_stackledger"), "deploy", "app", "app.yaml", "--yes"]);
        command.current_dir(space.path("")).env_clear().envs(&space.env).env("DONT_FAKE_MONOTONIC", "1");
        finish(&mut command).exits(0).says(words);
    }
    let wrong = "SELECT seq FROM events \
                 WHERE CAST(recorded_at AS timestamptz) NOT BETWEEN now() - interval '1 hour' AND now()";
    assert_eq!(space.rows(wrong), [""; 0]);
}
