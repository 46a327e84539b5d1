//! The `Postgres::Server::` types: roles and databases on a real server.

mod database;
mod password;
mod role;
mod servers;

use super::controller::{LazyService, Registration, Result, model, offer, optional, required};
use crate::model::schema::{PropertyError, spelling};
use crate::model::state::Record;
use crate::model::value::{Map, Value};
use servers::{ServerAddress, Servers};

/// Postgres cuts a longer name short, and would then mean another object.
const LONGEST_NAME: usize = 63;
const SYSTEM_IDENTIFIER: &str = "SystemIdentifier";

pub fn offers() -> Result<Vec<Registration>, String> {
    let shared = LazyService::new(async || Ok(Servers::default()));
    Ok(vec![offer(role::PostgresRole, &shared)?, offer(database::Database, &shared)?])
}

fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Reads the same whatever `standard_conforming_strings` is.
fn literal(text: &str) -> String {
    format!("E'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

fn elements<'m>(properties: &'m Map, name: &str) -> &'m [Value] {
    properties.get(name).and_then(Value::as_list).unwrap_or_default()
}

fn check_names<'v>(
    property: &'static str,
    names: impl IntoIterator<Item = &'v Value>,
) -> Option<PropertyError> {
    let mut seen = std::collections::HashSet::new();
    names.into_iter().find_map(|value| {
        let name = value.scalar()?;
        let why = if name.is_empty() || name.len() > LONGEST_NAME || name.contains('\0') {
            format!("needs a name of 1 to {LONGEST_NAME} bytes with no NUL, not `{value}`")
        } else if !seen.insert(name) {
            format!("names `{value}` twice")
        } else {
            return None;
        };
        Some(PropertyError::new(property, why))
    })
}

/// Adds `Server`, so that a new password in `Connection` is an update and a new server a replacement.
fn bind_to_server(properties: &mut Map) -> Result<(), PropertyError> {
    let server = match properties.get("Connection").and_then(Value::scalar) {
        Some(url) => Value::Text(
            ServerAddress::parse(url).map_err(|why| PropertyError::new("Connection", why))?.to_string(),
        ),
        None => Value::Unknown("${the server of Connection}".into()),
    };
    properties.insert("Server".into(), server);
    Ok(())
}

/// What links call a role or a database on the resource's own server.
fn link(noun: &str, properties: &Map, name: &Value) -> Option<String> {
    let server = properties.get("Server")?.scalar().or_else(|| spelling(properties.get("Connection")?))?;
    Some(format!("{noun} {server}/{}", spelling(name)?))
}

/// An import's physical id is `SERVER/NAME` or the bare name.
fn name_of(record: &Record) -> Result<&str> {
    let Some(id) = optional(&record.identifier, "Id")? else { return required(&record.properties, "Name") };
    let server = required(&record.properties, "Server")?;
    Ok(id.strip_prefix(server).and_then(|rest| rest.strip_prefix('/')).unwrap_or(id))
}

fn label(noun: &str, record: &Record) -> String {
    let shown = |name| record.properties.get(name).map(Value::to_string).unwrap_or_default();
    format!("the {noun} {} on {}", shown("Name"), shown("Server"))
}

/// What identifies the object, with one more property. There is none if that is None.
async fn model_with(
    servers: &Servers,
    record: &Record,
    property: &str,
    value: Option<Value>,
) -> Result<Vec<Map>> {
    let Some(value) = value else { return Ok(Vec::new()) };
    let (server, name) = (required(&record.properties, "Server")?, name_of(record)?);
    let id = Value::Text(format!("{server}/{name}"));
    let mut found =
        model([("Id", id), ("Server", Value::text(server)), ("Name", Value::text(name)), (property, value)]);
    found.extend(
        servers.system_identifier(record).await?.map(|it| (SYSTEM_IDENTIFIER.into(), Value::Text(it))),
    );
    Ok(vec![found])
}

/// Whether two records of one type name one object, however they spell its server. A copy of a cluster has its
/// identifier too, so where those agree or one is missing, both servers are asked who they are.
pub async fn is_same_object(ours: &Record, theirs: &Record) -> bool {
    let identifiers = ours.attributes.get(SYSTEM_IDENTIFIER).zip(theirs.attributes.get(SYSTEM_IDENTIFIER));
    let same_cluster = identifiers.map(|(ours, theirs)| ours == theirs);
    let same_name = name_of(ours).is_ok_and(|name| name_of(theirs).ok() == Some(name));
    if !same_name || same_cluster == Some(false) {
        return false;
    }
    let servers = Servers::default();
    match tokio::try_join!(servers.process(ours), servers.process(theirs)) {
        Ok((ours, theirs)) => ours == theirs,
        Err(_) => same_cluster.is_some(),
    }
}
