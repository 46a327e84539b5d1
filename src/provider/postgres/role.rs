//! `Postgres::Server::Role`, with its memberships and settings.

use async_trait::async_trait;

use super::servers::Servers;
use super::servers::TargetDatabase::Server;
use super::{
    bind_to_server, check_names, elements, identifier, link, literal, model_with, name_of, password,
};
use crate::model::schema::{ImpliedLinks, PropertyError, RuleContext, Rules};
use crate::model::state::Record;
use crate::model::value::{Map, Value};
use crate::provider::controller::{
    BuiltIn, Item, ResourceHandler, Result, SubItems, WriteContext, model, optional,
};

/// The settings whose value is a list of names, each of which Postgres quotes by itself.
const NAME_LISTS: &[&str] =
    &["search_path", "temp_tablespaces", "local_preload_libraries", "session_preload_libraries"];

#[derive(Debug)]
pub struct PostgresRole;

impl Rules for PostgresRole {
    fn check(&self, properties: &Map) -> Vec<PropertyError> {
        let mut complaints = Vec::from_iter(check_names("Name", properties.get("Name")));
        complaints.extend(check_names("MemberOf", elements(properties, "MemberOf")));
        if properties
            .get("Password")
            .and_then(Value::scalar)
            .is_some_and(|it| it.is_empty() || it.contains('\0'))
        {
            complaints
                .push(PropertyError::new("Password", "must not be empty or hold NUL; leave it out for none"));
        }
        let settings = || properties.get("Settings").and_then(Value::as_map).into_iter().flatten();
        let names: Vec<_> = settings().map(|(name, _)| Value::Text(name.to_lowercase())).collect();
        complaints.extend(check_names("Settings", &names));
        if settings().any(|(_, value)| value.scalar().is_some_and(|text| text.contains('\0'))) {
            complaints.push(PropertyError::new("Settings", "must not hold NUL"));
        }
        complaints
    }

    fn defaults(&self) -> Map {
        model([("Login", Value::Bool(false))])
    }

    fn normalise(&self, properties: &mut Map, _: &RuleContext<'_>) -> Result<(), PropertyError> {
        if let Some(Value::Map(settings)) = properties.get_mut("Settings") {
            let given = std::mem::take(settings).into_iter().filter(|(_, value)| *value != Value::Null);
            *settings = given.map(|(name, value)| (name.to_lowercase(), value)).collect();
        }
        bind_to_server(properties)
    }

    fn same(&self, property: &str, one: &Value, other: &Value) -> bool {
        let is_known = |value: &Value| !value.has_unknown() && value.missing_key().is_none();
        if property != "Settings" || !is_known(one) || !is_known(other) {
            return false;
        }
        let (one, other) = (RoleSettings.items(one), RoleSettings.items(other));
        one.len() == other.len()
            && one.iter().zip(&other).all(|(one, other)| RoleSettings.satisfies(one, other))
    }

    fn links(&self, properties: &Map) -> ImpliedLinks {
        let role = |name| link("role", properties, name);
        ImpliedLinks {
            is: properties.get("Name").and_then(role),
            offers: Vec::new(),
            needs: elements(properties, "MemberOf").iter().filter_map(role).collect(),
        }
    }
}

/// The clauses of CREATE ROLE or ALTER ROLE that take a role from `found` to what is wanted.
fn clauses(job: &WriteContext<'_>, found: &Map) -> Result<String> {
    let mut clauses = String::new();
    if job.differs("Login", found) {
        clauses += if optional(&job.wanted, "Login")? == Some("true") { " LOGIN" } else { " NOLOGIN" };
    }
    if let Some(password) = optional(&job.wanted, "Password")?.filter(|_| job.resends("Password")) {
        clauses += &format!(" PASSWORD {}", literal(&password::verifier(password)?));
    } else if job.drops("Password") {
        clauses += " PASSWORD NULL";
    }
    Ok(clauses)
}

impl BuiltIn for PostgresRole {
    fn schema(&self) -> &'static str {
        include_str!("role.json")
    }
}

#[async_trait]
impl ResourceHandler for PostgresRole {
    type Service = Servers;

    fn label(&self, record: &Record) -> String {
        super::label("role", record)
    }

    async fn candidates(&self, servers: &Servers, record: &Record) -> Result<Vec<Map>> {
        let name = literal(name_of(record)?);
        let sql = format!("SELECT rolname::text, rolcanlogin::text FROM pg_roles WHERE rolname = {name}");
        let found = servers.pairs(record, Server, sql).await?.pop();
        model_with(servers, record, "Login", found.map(|(_, login)| Value::Bool(login == "true"))).await
    }

    async fn create(&self, servers: &Servers, job: &WriteContext<'_>) -> Result<Map> {
        let sql = format!("CREATE ROLE {}{}", identifier(name_of(job.record())?), clauses(job, &Map::new())?);
        servers.execute(job.record(), Server, "create it", sql).await?;
        Ok(Map::new())
    }

    async fn modify(&self, servers: &Servers, job: &WriteContext<'_>, found: &Map) -> Result<()> {
        let clauses = clauses(job, found)?;
        if clauses.is_empty() {
            return Ok(());
        }
        let sql = format!("ALTER ROLE {}{clauses}", identifier(name_of(job.record())?));
        servers.execute(job.record(), Server, "change it", sql).await
    }

    async fn remove(&self, servers: &Servers, record: &Record) -> Result<()> {
        let sql = format!("DROP ROLE IF EXISTS {}", identifier(name_of(record)?));
        servers.execute(record, Server, "drop it", sql).await
    }

    fn sub_items(&self) -> &[&dyn SubItems<Servers>] {
        &[&Memberships, &RoleSettings]
    }
}

struct Memberships;

#[async_trait]
impl SubItems<Servers> for Memberships {
    fn property(&self) -> &'static str {
        "MemberOf"
    }

    fn items(&self, value: &Value) -> Vec<Item> {
        let groups = value.as_list().unwrap_or_default().iter().filter_map(Value::scalar);
        groups.map(|group| Item::new(group, "")).collect()
    }

    fn value(&self, items: Vec<Item>) -> Value {
        Value::List(items.into_iter().map(|item| Value::Text(item.key)).collect())
    }

    async fn read(&self, servers: &Servers, role: &Record, _: &[Item]) -> Result<Vec<Item>> {
        let sql = format!(
            "SELECT DISTINCT g.rolname::text, ''::text FROM pg_auth_members m JOIN pg_roles g ON g.oid = m.roleid \
             JOIN pg_roles r ON r.oid = m.member WHERE r.rolname = {} ORDER BY 1",
            literal(name_of(role)?)
        );
        Ok(servers
            .pairs(role, Server, sql)
            .await?
            .into_iter()
            .map(|(group, _)| Item::new(group, ""))
            .collect())
    }

    async fn add(&self, servers: &Servers, role: &Record, group: &Item) -> Result<()> {
        let sql = format!("GRANT {} TO {}", identifier(&group.key), identifier(name_of(role)?));
        servers.execute(role, Server, &format!("make it a member of {}", group.key), sql).await
    }

    async fn remove(&self, servers: &Servers, role: &Record, group: &Item) -> Result<()> {
        let sql = format!("REVOKE {} FROM {}", identifier(&group.key), identifier(name_of(role)?));
        servers.execute(role, Server, &format!("take it out of {}", group.key), sql).await
    }
}

/// A setting's value as the arguments of SET.
fn arguments(setting: &Item) -> Vec<String> {
    if !NAME_LISTS.contains(&setting.key.as_str()) {
        return vec![setting.detail.clone()];
    }
    let mut quoted = false;
    let names = setting.detail.split(|c| {
        quoted ^= c == '"';
        c == ',' && !quoted
    });
    let unquoted = |name: &str| match name.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inner) => inner.replace("\"\"", "\""),
        None => name.to_owned(),
    };
    names.map(|name| unquoted(name.trim())).collect()
}

struct RoleSettings;

#[async_trait]
impl SubItems<Servers> for RoleSettings {
    fn property(&self) -> &'static str {
        "Settings"
    }

    fn items(&self, value: &Value) -> Vec<Item> {
        let settings = value.as_map().into_iter().flatten();
        settings.filter_map(|(name, value)| Some(Item::new(name, value.scalar()?))).collect()
    }

    fn value(&self, items: Vec<Item>) -> Value {
        Value::Map(items.into_iter().map(|item| (item.key, Value::Text(item.detail))).collect())
    }

    fn satisfies(&self, found: &Item, wanted: &Item) -> bool {
        found.key == wanted.key && arguments(found) == arguments(wanted)
    }

    async fn read(&self, servers: &Servers, role: &Record, _: &[Item]) -> Result<Vec<Item>> {
        let sql = format!(
            "SELECT lower(split_part(s, '=', 1)), substr(s, strpos(s, '=') + 1) \
             FROM pg_roles, unnest(rolconfig) s WHERE rolname = {}",
            literal(name_of(role)?)
        );
        Ok(servers
            .pairs(role, Server, sql)
            .await?
            .into_iter()
            .map(|(name, it)| Item::new(name, it))
            .collect())
    }

    async fn add(&self, servers: &Servers, role: &Record, setting: &Item) -> Result<()> {
        let value = arguments(setting).iter().map(|it| literal(it)).collect::<Vec<_>>().join(", ");
        let sql =
            format!("ALTER ROLE {} SET {} TO {value}", identifier(name_of(role)?), identifier(&setting.key));
        servers.execute(role, Server, &format!("set {}", setting.key), sql).await
    }

    async fn remove(&self, servers: &Servers, role: &Record, setting: &Item) -> Result<()> {
        let sql = format!("ALTER ROLE {} RESET {}", identifier(name_of(role)?), identifier(&setting.key));
        servers.execute(role, Server, &format!("reset {}", setting.key), sql).await
    }
}
