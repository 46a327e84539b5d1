//! Postgres plans from statistics, and those know nothing of a stack that is newer than they are.

use serde_json::{Map, json};

use crate::support::{Space, wait_until};

const RESOURCES: usize = 300;

fn deploy(space: &Space, stack: &str, value: &str) {
    let resource = json!({"Type": "AWS::SSM::Parameter", "Properties": {"Type": "String", "Value": value}});
    let resources: Map<_, _> = (0..RESOURCES).map(|n| (format!("R{n}"), resource.clone())).collect();
    space.write("template.json", json!({"Resources": resources}).to_string());
    space.run(&format!("deploy {stack} template.json --target sandbox --yes")).exits(0);
}

/// A connection reports what it has read when it ends.
fn rows_read(space: &Space) -> usize {
    let others =
        "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()";
    wait_until("the connections to end", || space.rows(others).is_empty());
    let total = "SELECT (SELECT sum(seq_tup_read) FROM pg_stat_user_tables) \
                 + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes)";
    space.rows(total)[0].parse().unwrap()
}

#[test]
fn a_stack_newer_than_the_statistics_is_read_by_index() {
    let space = &Space::postgres();
    for stack in ["a", "b", "c"] {
        deploy(space, stack, "old");
    }
    for table in space.rows("SELECT relname FROM pg_stat_user_tables") {
        space.sql(&format!("ALTER TABLE {table} SET (autovacuum_enabled = off); ANALYZE {table}")).exits(0);
    }
    deploy(space, "app", "first");
    deploy(space, "app", "second");
    let mut before = rows_read(space);
    for (command, most) in [
        ("show app", 10 * RESOURCES),
        ("plan app template.json", 10 * RESOURCES),
        ("rollback app --dry-run", 20 * RESOURCES),
        ("history app R5", RESOURCES),
        ("blame app R5", RESOURCES),
    ] {
        space.run(command).exits(0);
        let after = rows_read(space);
        assert!((1..most).contains(&(after - before)), "{command} read {} rows", after - before);
        before = after;
    }
}
