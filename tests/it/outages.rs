//! A SQLite ledger that is full, read-only or corrupt stops a deployment before its next effect.

use std::fs;
use std::process::Command;

use crate::recovery::{assert_chain_is_whole, chain};
use crate::support::cloud::things;
use crate::support::{Ran, Space, finish};

/// To the process, a limit on the size of files is a disk that fills up.
fn run_with_room_for(space: &Space, kibibytes: u32, line: &str) -> Ran {
    let limit = format!("trap '' XFSZ; ulimit -f {}; exec \"$0\" {line}", kibibytes * 2);
    let mut command = Command::new("sh");
    command.args(["-c", &limit, env!("CARGO_BIN_EXE_stackledger")]);
    finish(command.current_dir(space.path("")).env_clear().envs(&space.env))
}

#[test]
fn a_full_disk_loses_nothing() {
    let mut stopped_midway = 0;
    for room in [0, 40, 100, 160, 220] {
        let space = &Space::sqlite();
        space.run("init").exits(0);
        space.write("app.yaml", chain().to_string());
        let failed = run_with_room_for(space, room, "deploy app app.yaml --yes --sandbox s.db")
            .exits(1)
            .says("disk may be full");
        let intents = space.rows("SELECT seq FROM events WHERE kind = 'intent'");
        assert!(space.effects().len() <= intents.len(), "an effect had no intent");
        if !intents.is_empty() {
            failed.says("`stackledger resume app --sandbox s.db`");
            // The holder could not release its lease, and still nobody waits for it.
            space.run("resume app --yes").exits(0);
            stopped_midway += 1;
        }
        space.deploy(chain(), "").exits(0);
        assert_chain_is_whole(space);
    }
    assert!(stopped_midway >= 2, "{stopped_midway}");
}

#[test]
fn a_statement_that_fails_takes_its_whole_commit_with_it() {
    let space = &Space::sqlite();
    space.run("init").exits(0);
    let refuse = "CREATE TRIGGER refuse BEFORE INSERT ON versions WHEN NEW.logical_id = 'B' \
                  BEGIN SELECT RAISE(ABORT, 'no room for B'); END";
    space.sql(refuse).exits(0);
    space.deploy(chain(), "").exits(1).says("no room for B");
    assert_eq!(space.effects(), ["CREATE A", "CREATE B"]);
    assert_eq!(space.rows("SELECT logical_id FROM events WHERE kind = 'added'"), ["A"]);
    space.run("verify").exits(0);
    space.sql("DROP TRIGGER refuse").exits(0);
    space.run("resume app --yes").exits(0);
    assert_chain_is_whole(space);
}

/// Deploys onto a ledger whose bytes `spoil` has changed, and again once they are put back.
fn deploy_on_spoiled_file(spoil: impl Fn(&Space, &mut Vec<u8>), message: &str) {
    let space = &Space::sqlite();
    space.deploy(things(&["A"]), "").exits(0);
    let whole = fs::read(&space.ledger).unwrap();
    let mut spoiled = whole.clone();
    spoil(space, &mut spoiled);
    fs::write(&space.ledger, spoiled).unwrap();
    space.deploy(chain(), "").exits(1).says(message);
    assert_eq!(space.effects(), ["CREATE A"]);
    for companion in ["-wal", "-shm"] {
        let _ = fs::remove_file(format!("{}{companion}", space.ledger));
    }
    fs::write(&space.ledger, whole).unwrap();
    space.deploy(chain(), "").exits(0);
    assert_chain_is_whole(space);
}

/// Permissions do not bind root, but SQLite never writes a file whose header has a later write version.
#[test]
fn a_read_only_ledger_takes_no_deployment() {
    deploy_on_spoiled_file(|_, bytes| bytes[18] = 3, "readonly");
}

#[test]
fn a_corrupt_ledger_takes_no_deployment() {
    deploy_on_spoiled_file(|_, bytes| bytes[..16].fill(b'x'), "restore it from a backup");
    deploy_on_spoiled_file(|_, bytes| bytes.truncate(bytes.len() / 2), "restore it from a backup");
    for table in ["events", "versions", "intents"] {
        let spoil = |space: &Space, bytes: &mut Vec<u8>| {
            let starts = format!(
                "SELECT (rootpage - 1) * page_size FROM sqlite_master, pragma_page_size \
                 WHERE tbl_name = '{table}' AND rootpage > 0"
            );
            space.rows(&starts).iter().for_each(|start| bytes[start.parse().unwrap()..][..64].fill(0xff));
        };
        deploy_on_spoiled_file(spoil, "restore it from a backup");
    }
}

#[test]
fn a_lost_projection_row_is_not_taken_for_a_resource_to_create() {
    let space = &Space::sqlite();
    space.deploy(chain(), "").exits(0);
    space.rows("DELETE FROM versions WHERE logical_id = 'C'");
    space.deploy(chain(), "").exits(1).says("stackledger rebuild");
    assert_eq!(space.effects().len(), 3);
}
