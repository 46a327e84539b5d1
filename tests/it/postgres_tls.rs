//! Over a network, a ledger and a managed server are both checked by default.

use crate::support::postgres::shared;
use crate::support::{Space, json};

/// The resolver reads `127.1` as 127.0.0.1, but it is not spelt as a loopback address.
fn as_if_remote(url: &str) -> String {
    url.replace("127.0.0.1", "127.1")
}

#[test]
fn a_ledger_with_no_tls_is_refused_unless_the_user_says_otherwise() {
    let mut space = Space::postgres();
    let url = as_if_remote(&space.ledger);
    space.run(&format!("init --ledger {url}")).exits(1).says("sslmode=disable");
    space.run(&format!("init --ledger {url}?sslmode=disable")).exits(0);
    space.env.insert("PGSSLMODE".into(), "prefer".into());
    space.run(&format!("list --ledger {url}")).exits(0);
}

#[test]
fn so_is_a_managed_server() {
    let space = Space::sqlite();
    let role = |query: &str| {
        let properties =
            json!({"Connection": as_if_remote(&shared().url("postgres")) + query, "Name": "over_tls"});
        json!({"Resources": {"R": {"Type": "Postgres::Server::Role", "Properties": properties}}})
    };
    space.deploy(role(""), "").exits(1).says("sslmode=disable");
    space.deploy(role("?sslmode=disable"), "").exits(0);
}

#[test]
fn the_advice_for_an_unknown_authority_works() {
    let server = crate::support::postgres::Server::new();
    let space = Space::on_server(&server);
    server.new_authority("own");
    server.serve_tls("own");
    let url = &space.ledger;
    space.run(&format!("init --ledger {url}?sslmode=verify-full")).exits(1).says("sslrootcert=FILE");
    space.run(&format!("init --ledger {url}?sslmode=require")).exits(0);
}
