//! `Postgres::Server::Database`, with its extensions and grants.

use std::collections::BTreeSet;

use async_trait::async_trait;

use super::servers::{Servers, TargetDatabase};
use super::{bind_to_server, check_names, elements, identifier, link, literal, model_with, name_of};
use crate::model::schema::{ImpliedLinks, PropertyError, RuleContext, Rules, respelt};
use crate::model::state::Record;
use crate::model::value::{Map, Value};
use crate::provider::controller::{
    BuiltIn, Item, ResourceHandler, Result, SubItems, WriteContext, model, optional,
};
use crate::provider::{ErrorCode, HandlerError};

const PRIVILEGES: [&str; 3] = ["CONNECT", "CREATE", "TEMPORARY"];
const EVERYONE: &str = "PUBLIC";

#[derive(Debug)]
pub struct Database;

/// The privileges that a word stands for. None if it is no privilege on a database.
fn privileges(word: &str) -> Option<Vec<&'static str>> {
    match word.trim().to_uppercase().as_str() {
        "ALL" | "ALL PRIVILEGES" => Some(PRIVILEGES.into()),
        "TEMP" => Some(vec!["TEMPORARY"]),
        word => PRIVILEGES.into_iter().find(|known| *known == word).map(|known| vec![known]),
    }
}

fn words_of(grant: &Value) -> &[Value] {
    grant.get("Privileges").and_then(Value::as_list).unwrap_or_default()
}

fn granted(grant: &Value) -> BTreeSet<&'static str> {
    words_of(grant).iter().filter_map(|word| privileges(word.scalar()?)).flatten().collect()
}

fn grantees(properties: &Map) -> impl Iterator<Item = &Value> {
    elements(properties, "Grants").iter().filter_map(|grant| grant.get("Role"))
}

impl Rules for Database {
    fn check(&self, properties: &Map) -> Vec<PropertyError> {
        let extensions = elements(properties, "Extensions").iter().map(|it| it.get("Name").unwrap_or(it));
        let mut words = elements(properties, "Grants").iter().flat_map(words_of);
        let odd = words.find(|word| word.scalar().is_some_and(|word| privileges(word).is_none()));
        let complaints = [
            check_names("Name", properties.get("Name")),
            check_names("Owner", properties.get("Owner")),
            check_names("Extensions", extensions),
            check_names("Grants", grantees(properties)),
            odd.map(|word| {
                PropertyError::new("Grants", format!("takes CONNECT, CREATE, TEMPORARY or ALL, not `{word}`"))
            }),
        ];
        complaints.into_iter().flatten().collect()
    }

    fn normalise(&self, properties: &mut Map, _: &RuleContext<'_>) -> Result<(), PropertyError> {
        if let Some(Value::List(extensions)) = properties.get_mut("Extensions") {
            for extension in extensions.iter_mut().filter(|it| it.get("Version").is_none()) {
                *extension = extension.get("Name").unwrap_or(extension).clone();
            }
        }
        if let Some(Value::List(grants)) = properties.get_mut("Grants") {
            for grant in grants {
                let spelt = Value::List(granted(grant).into_iter().map(Value::text).collect());
                let Value::Map(grant) = grant else { continue };
                for (name, value) in grant.iter_mut().filter(|(_, value)| !value.has_unknown()) {
                    match (name.as_str(), value.scalar()) {
                        ("Role", Some("public")) => *value = respelt(value, EVERYONE),
                        ("Privileges", _) if value.missing_key().is_none() => *value = spelt.clone(),
                        _ => {}
                    }
                }
            }
        }
        bind_to_server(properties)
    }

    fn links(&self, properties: &Map) -> ImpliedLinks {
        let roles = grantees(properties).chain(properties.get("Owner"));
        ImpliedLinks {
            is: properties.get("Name").and_then(|name| link("database", properties, name)),
            offers: Vec::new(),
            needs: roles.filter_map(|name| link("role", properties, name)).collect(),
        }
    }
}

impl BuiltIn for Database {
    fn schema(&self) -> &'static str {
        include_str!("database.json")
    }
}

#[async_trait]
impl ResourceHandler for Database {
    type Service = Servers;

    fn label(&self, record: &Record) -> String {
        super::label("database", record)
    }

    async fn candidates(&self, servers: &Servers, record: &Record) -> Result<Vec<Map>> {
        let sql = format!(
            "SELECT datname::text, pg_get_userbyid(datdba)::text FROM pg_database WHERE datname = {}",
            literal(name_of(record)?)
        );
        let found = servers.pairs(record, TargetDatabase::Server, sql).await?.pop();
        model_with(servers, record, "Owner", found.map(|(_, owner)| Value::Text(owner))).await
    }

    /// From template0, which holds no extension that would read as drift and has no sessions to wait for.
    async fn create(&self, servers: &Servers, job: &WriteContext<'_>) -> Result<Map> {
        let owner = optional(&job.wanted, "Owner")?.map(|owner| format!(" OWNER {}", identifier(owner)));
        let name = identifier(name_of(job.record())?);
        let sql = format!("CREATE DATABASE {name} TEMPLATE template0{}", owner.unwrap_or_default());
        servers.execute(job.record(), TargetDatabase::Server, "create it", sql).await?;
        Ok(Map::new())
    }

    async fn modify(&self, servers: &Servers, job: &WriteContext<'_>, found: &Map) -> Result<()> {
        let owner = match optional(&job.wanted, "Owner")? {
            Some(owner) if job.differs("Owner", found) => identifier(owner),
            None if job.drops("Owner") => "CURRENT_USER".to_owned(),
            _ => return Ok(()),
        };
        let sql = format!("ALTER DATABASE {} OWNER TO {owner}", identifier(name_of(job.record())?));
        servers.execute(job.record(), TargetDatabase::Server, "change its owner", sql).await
    }

    async fn remove(&self, servers: &Servers, record: &Record) -> Result<()> {
        let sql = format!("DROP DATABASE IF EXISTS {}", identifier(name_of(record)?));
        servers.execute(record, TargetDatabase::Server, "drop it", sql).await
    }

    fn sub_items(&self) -> &[&dyn SubItems<Servers>] {
        &[&Extensions, &Grants]
    }
}

/// By whole components: `1.2` is met by `1.2.7`, and not by `1.20` or `11.2`. No version is met by any.
fn meets(version: &str, wanted: &str) -> bool {
    wanted.is_empty()
        || version.strip_prefix(wanted).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

struct Extensions;

impl Extensions {
    /// The newest version on offer that meets the wanted one. With none, the server says what is wrong.
    async fn version(servers: &Servers, database: &Record, extension: &Item) -> Result<String> {
        let name = literal(&extension.key);
        let sql =
            format!("SELECT name::text, version FROM pg_available_extension_versions WHERE name = {name}");
        let offered =
            servers.pairs(database, TargetDatabase::Server, sql).await?.into_iter().map(|(_, it)| it);
        let newest = offered.filter(|version| meets(version, &extension.detail)).max_by_key(|version| {
            version.split('.').map(|part| part.parse::<u64>().ok()).collect::<Vec<_>>()
        });
        Ok(literal(newest.as_deref().unwrap_or(&extension.detail)))
    }
}

#[async_trait]
impl SubItems<Servers> for Extensions {
    fn property(&self) -> &'static str {
        "Extensions"
    }

    fn items(&self, value: &Value) -> Vec<Item> {
        let item = |it: &Value| {
            let version = it.get("Version").and_then(Value::scalar).unwrap_or_default();
            Some(Item::new(it.get("Name").unwrap_or(it).scalar()?, version))
        };
        value.as_list().unwrap_or_default().iter().filter_map(item).collect()
    }

    fn value(&self, items: Vec<Item>) -> Value {
        let spelt = |Item { key, detail }| match detail.is_empty() {
            true => Value::Text(key),
            false => Value::Map(model([("Name", Value::Text(key)), ("Version", Value::Text(detail))])),
        };
        Value::List(items.into_iter().map(spelt).collect())
    }

    fn satisfies(&self, found: &Item, wanted: &Item) -> bool {
        meets(&found.detail, &wanted.detail)
    }

    async fn read(&self, servers: &Servers, database: &Record, named: &[Item]) -> Result<Vec<Item>> {
        let sql = "SELECT extname::text, extversion FROM pg_extension ORDER BY oid".to_owned();
        let mut found = servers.pairs(database, TargetDatabase::Database, sql).await?;
        found.retain(|(name, _)| name != "plpgsql" || named.iter().any(|item| item.key == *name));
        Ok(found.into_iter().map(|(name, version)| Item::new(name, version)).collect())
    }

    async fn add(&self, servers: &Servers, database: &Record, extension: &Item) -> Result<()> {
        let mut sql = format!("CREATE EXTENSION IF NOT EXISTS {}", identifier(&extension.key));
        if !extension.detail.is_empty() {
            sql += &format!(" VERSION {}", Self::version(servers, database, extension).await?);
        }
        servers
            .execute(database, TargetDatabase::Database, &format!("add the extension {}", extension.key), sql)
            .await
    }

    async fn modify(&self, servers: &Servers, database: &Record, extension: &Item) -> Result<()> {
        let version = Self::version(servers, database, extension).await?;
        let sql = format!("ALTER EXTENSION {} UPDATE TO {version}", identifier(&extension.key));
        servers
            .execute(
                database,
                TargetDatabase::Database,
                &format!("update the extension {}", extension.key),
                sql,
            )
            .await
    }

    /// Never with CASCADE, which would take tables' columns with it.
    async fn remove(&self, servers: &Servers, database: &Record, extension: &Item) -> Result<()> {
        if extension.key == "plpgsql" {
            return Ok(());
        }
        let sql = format!("DROP EXTENSION IF EXISTS {}", identifier(&extension.key));
        servers
            .execute(
                database,
                TargetDatabase::Database,
                &format!("drop the extension {}", extension.key),
                sql,
            )
            .await
    }
}

/// An item is a role with its privileges, in order and with commas between.
struct Grants;

#[async_trait]
impl SubItems<Servers> for Grants {
    fn property(&self) -> &'static str {
        "Grants"
    }

    fn items(&self, value: &Value) -> Vec<Item> {
        let item =
            |it: &Value| Some(Item::new(it.get("Role")?.scalar()?, Vec::from_iter(granted(it)).join(",")));
        value.as_list().unwrap_or_default().iter().filter_map(item).collect()
    }

    fn value(&self, items: Vec<Item>) -> Value {
        let spelt = |Item { key, detail }| {
            let words = Value::List(detail.split_terminator(',').map(Value::text).collect());
            Value::Map(model([("Role", Value::Text(key)), ("Privileges", words)]))
        };
        Value::List(items.into_iter().map(spelt).collect())
    }

    fn joined(&self, found: &Item, wanted: &Item) -> Item {
        let words: BTreeSet<_> =
            [found, wanted].iter().flat_map(|it| it.detail.split_terminator(',')).collect();
        Item::new(&wanted.key, Vec::from_iter(words).join(","))
    }

    async fn read(&self, servers: &Servers, database: &Record, named: &[Item]) -> Result<Vec<Item>> {
        let names = named.iter().map(|item| literal(&item.key)).collect::<Vec<_>>().join(", ");
        let sql = format!(
            "SELECT grantee, string_agg(DISTINCT privilege_type, ',' ORDER BY privilege_type) FROM (\
               SELECT CASE a.grantee WHEN 0 THEN '{EVERYONE}' ELSE pg_get_userbyid(a.grantee)::text END AS grantee, \
                      a.privilege_type, a.grantee IN (0, datdba) AS innate \
               FROM pg_database, aclexplode(coalesce(datacl, acldefault('d', datdba))) a WHERE datname = {}\
             ) held WHERE NOT innate OR grantee = ANY (ARRAY[{names}]::text[]) GROUP BY 1 ORDER BY 1",
            literal(name_of(database)?)
        );
        let held = servers.pairs(database, TargetDatabase::Server, sql).await?;
        let mut found: Vec<_> = held.into_iter().map(|(role, words)| Item::new(role, words)).collect();
        for item in named.iter().filter(|item| item.detail.is_empty()) {
            if found.iter().all(|other| other.key != item.key) {
                found.push(item.clone());
            }
        }
        Ok(found)
    }

    async fn add(&self, servers: &Servers, database: &Record, grant: &Item) -> Result<()> {
        let role = if grant.key == EVERYONE { EVERYONE.to_owned() } else { identifier(&grant.key) };
        let on = format!("ON DATABASE {}", identifier(name_of(database)?));
        let mut sql = format!("REVOKE ALL {on} FROM {role}");
        if !grant.detail.is_empty() {
            sql += &format!("; GRANT {} {on} TO {role}", grant.detail);
        }
        let doing = format!("set the privileges of {}", grant.key);
        servers.execute(database, TargetDatabase::Server, &doing, sql).await?;
        // A role that may not grant gets a warning from Postgres, and no error.
        if self.read(servers, database, std::slice::from_ref(grant)).await?.contains(grant) {
            return Ok(());
        }
        let why = "the connection's role does not own the database, or another role granted them";
        let message = format!("{}: cannot {doing}: {why}", Database.label(database));
        Err(HandlerError::new(ErrorCode::parse("AccessDenied"), message))
    }

    /// Gives back what the role has in a new database.
    async fn remove(&self, servers: &Servers, database: &Record, grant: &Item) -> Result<()> {
        let found = Database.candidates(servers, database).await?;
        let is_owner = found.iter().any(|it| it.get("Owner").and_then(Value::scalar) == Some(&grant.key));
        let innate = match grant.key.as_str() {
            EVERYONE => "CONNECT,TEMPORARY".to_owned(),
            _ if is_owner => PRIVILEGES.join(","),
            _ => String::new(),
        };
        self.add(servers, database, &Item::new(&grant.key, innate)).await
    }
}
