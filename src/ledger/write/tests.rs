//! Tests of what a commit to SQLite holds, and of the checks that travel with its rows.

use std::sync::{Arc, Mutex};

use tempfile::TempDir;

use crate::ambient::Ambient;
use crate::ledger::{Author, Journal, LeasedStore, Ledger, LedgerError, Location, Tip};
use crate::model::seal::Keyring;
use crate::model::state::{Revealed, StackEvent, StackRef, State};

struct Writer {
    journal: Journal,
    ledger: Ledger,
    commits: Arc<Mutex<Vec<Vec<i64>>>>,
    _folder: TempDir,
}

impl Writer {
    /// Of a stack that has two events.
    async fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let (ledger, _) = Ledger::create(&Location::Sqlite(folder.path().join("ledger.db"))).await.unwrap();
        let commits = Arc::new(Mutex::new(Vec::new()));
        let seen = commits.clone();
        let author = Author {
            actor: "tester".into(),
            keys: Keyring::fixed(1),
            ambient: Ambient::seeded(0),
            observer: Arc::new(move |events| {
                seen.lock().unwrap().push(events.iter().map(|(row, _)| row.seq).collect());
            }),
        };
        let stack_ref = StackRef { stack: "app".into(), ..StackRef::default() };
        let store = Box::new(LeasedStore::acquire(&ledger, "app", "tester").await.unwrap());
        let journal = Journal::new(store, State::new_stack(stack_ref.clone()), Tip::default(), author);
        journal.record(None, StackEvent::StackCreated(stack_ref)).unwrap();
        let writer = Self { journal, ledger, commits, _folder: folder };
        writer.record();
        writer.journal.flush().await.unwrap();
        writer
    }

    fn record(&self) {
        self.journal.record(None, StackEvent::SecretRevealed(Revealed { outputs: Vec::new() })).unwrap();
    }

    /// Records one event, and another once the transaction that holds the first has begun.
    async fn append_two(&self) -> Result<(), LedgerError> {
        self.record();
        while self.ledger.connection.try_lock().is_ok() && self.journal.check().is_ok() {
            tokio::task::yield_now().await;
        }
        let _ = self.journal.record(None, StackEvent::SecretRevealed(Revealed { outputs: Vec::new() }));
        self.journal.flush().await
    }

    async fn run(&self, sql: &str) {
        self.ledger.execute(sql, Vec::new()).await.unwrap();
    }

    async fn seqs(&self, table: &str) -> Vec<i64> {
        let rows = self.ledger.fetch(&format!("SELECT seq FROM {table} ORDER BY seq"), Vec::new()).await;
        rows.unwrap().iter().map(|row| row.get("seq").unwrap()).collect()
    }
}

#[tokio::test]
async fn events_that_come_while_a_transaction_is_written_share_its_commit() {
    let writer = Writer::new().await;
    writer.append_two().await.unwrap();
    assert_eq!(*writer.commits.lock().unwrap(), [[1, 2], [3, 4]]);
    assert_eq!(writer.seqs("events").await, [1, 2, 3, 4]);
    assert_eq!(writer.seqs("actions").await, [2, 3, 4]);
}

#[tokio::test]
async fn a_failure_in_the_later_events_takes_the_first_back() {
    let writer = Writer::new().await;
    let refuse = "CREATE TRIGGER refuse BEFORE INSERT ON actions WHEN NEW.seq = 4 BEGIN SELECT RAISE(ABORT, 'no'); END";
    writer.run(refuse).await;
    assert!(matches!(writer.append_two().await, Err(LedgerError::Database(_))));
    assert_eq!(writer.seqs("events").await, [1, 2]);
    assert_eq!(writer.seqs("actions").await, [2]);
    assert_eq!(writer.commits.lock().unwrap().len(), 1);
}

const RIVALS_EVENT: &str = "INSERT INTO events SELECT stack_id, 3, stack, deployment, kind, version, if_unknown, \
    logical_id, resource_type, physical_id, 'rival', recorded_at, payload, hash FROM events WHERE seq = 2";
const TAKE_LEASE: &str = "UPDATE leases SET epoch = epoch + 1";

#[tokio::test]
async fn a_lost_lease_is_the_error_whether_or_not_the_rows_fit() {
    for (changes, log) in [(&[TAKE_LEASE][..], &[1, 2][..]), (&[RIVALS_EVENT, TAKE_LEASE], &[1, 2, 3])] {
        let writer = Writer::new().await;
        for change in changes {
            writer.run(change).await;
        }
        assert!(matches!(writer.append_two().await, Err(LedgerError::Fenced(_))));
        assert_eq!(writer.seqs("events").await, log);
        assert_eq!(writer.seqs("actions").await, [2]);
    }
}

#[tokio::test]
async fn a_log_that_ends_elsewhere_takes_no_events() {
    let cut = "DROP TRIGGER events_no_delete; DELETE FROM events WHERE seq = 2";
    for (change, log) in [(cut, &[1][..]), (RIVALS_EVENT, &[1, 2, 3])] {
        let writer = Writer::new().await;
        writer.run(change).await;
        let end = log.len() as i64;
        assert!(
            matches!(writer.append_two().await, Err(LedgerError::Diverged { expected: 2, found }) if found == end)
        );
        assert_eq!(writer.seqs("events").await, log);
    }
}
