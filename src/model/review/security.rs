//! The IAM statements, policy attachments, security group rules and exposures that a change adds and removes.

use std::collections::BTreeMap;

use super::Schemas;
use super::access_rule::{AccessChange, AccessKind, AccessRule, SortedValues, items};
use super::exposure::exposure_changes;
use crate::model::diff::Changes;
use crate::model::schema::ScrutinyKind;
use crate::model::state::{ObjectStatus, Record};
use crate::model::value::{Map, Value};

pub fn access_changes(changes: &Changes, schemas: &Schemas) -> Vec<AccessChange> {
    let (mut before, mut after) = (BTreeMap::new(), BTreeMap::new());
    let gather = |into: &mut BTreeMap<AccessRule, String>, record: &Record, address: &str| {
        into.extend(
            declared(record, address, schemas).into_iter().map(|access| (access, address.to_owned())),
        );
    };
    for change in &changes.resources {
        let Some(desired) = &change.desired else { continue };
        change.live.iter().for_each(|live| gather(&mut before, live, &change.address));
        gather(&mut after, desired, &change.address);
    }
    // What a retained object grants or denies stays in force.
    for removal in
        changes.removals.iter().filter(|it| it.object_status == ObjectStatus::Live && !it.policy.retains())
    {
        gather(&mut before, &removal.record, &removal.record.address);
    }
    let only = |ours: &BTreeMap<AccessRule, String>, theirs: &BTreeMap<AccessRule, String>, added| {
        let own = ours.iter().filter(|(access, _)| !theirs.contains_key(access));
        own.map(|(access, address)| AccessChange { access: access.clone(), added, address: address.clone() })
            .collect::<Vec<_>>()
    };
    let mut all =
        [only(&before, &after, false), only(&after, &before, true), exposure_changes(changes)].concat();
    all.sort_by(|a, b| (a.access.kind, &a.address).cmp(&(b.access.kind, &b.address)));
    all
}

fn declared(record: &Record, address: &str, schemas: &Schemas) -> Vec<AccessRule> {
    let Some(scrutiny) = schemas.get(&record.resource_type).map(|schema| schema.scrutiny()) else {
        return Vec::new();
    };
    let inline = ["AWS::IAM::RolePolicy", "AWS::IAM::UserPolicy", "AWS::IAM::GroupPolicy"];
    let is_inline = inline.contains(&record.resource_type.as_str());
    let mut reader = AccessReader { own: vec![format!("${{{address}}}")], found: Vec::new() };
    if let Some(kind) = scrutiny.resource.or(is_inline.then_some(ScrutinyKind::IdentityPolicyResource)) {
        reader.resource(kind, &record.properties);
    }
    for (name, kind) in &scrutiny.properties {
        record.properties.get(name).inspect(|value| reader.property(*kind, value));
    }
    reader.found
}

struct AccessReader {
    /// How the resource itself is shown in a table: `${Address}`.
    own: SortedValues,
    found: Vec<AccessRule>,
}

impl AccessReader {
    fn resource(&mut self, kind: ScrutinyKind, properties: &Map) {
        let of = |names: &[&str]| cell(names.iter().filter_map(|name| properties.get(*name)));
        let or_own = |named: SortedValues| if named.is_empty() { self.own.clone() } else { named };
        match kind {
            ScrutinyKind::IdentityPolicyResource => {
                let holders = or_own(of(&["Roles", "Users", "Groups", "RoleName", "UserName", "GroupName"]));
                properties.get("PolicyDocument").inspect(|policy| self.policy(policy, &[], &holders));
            }
            ScrutinyKind::ResourcePolicyResource => {
                let is_policy = |name: &str| name.ends_with("Policy") || name.ends_with("PolicyDocument");
                let others = properties.iter().filter(|(name, _)| !name.contains("Policy"));
                let guarded = or_own(cell(others.map(|(_, value)| value)));
                for (_, policy) in properties.iter().filter(|(name, _)| is_policy(name)) {
                    self.policy(policy, &guarded, &[]);
                }
            }
            ScrutinyKind::LambdaPermission => {
                let named = ["FunctionName", "Action", "Principal"];
                let limits = properties.iter().filter(|(name, _)| !named.contains(&name.as_str()));
                let limits = limits.map(|(name, value)| format!("{name} = {value}")).collect();
                let [function, action, principal] = named.map(|name| of(&[name]));
                let cells = vec![function, vec!["Allow".into()], action, principal, limits];
                self.found.push(AccessRule { kind: AccessKind::Statement, cells, allows: Some(true) });
            }
            ScrutinyKind::IngressRuleResource => self.rule(of(&["GroupId", "GroupName"]), "in", properties),
            ScrutinyKind::EgressRuleResource => self.rule(of(&["GroupId"]), "out", properties),
            ScrutinyKind::SsoAssignmentResource => {
                let (who, place) =
                    (of(&["PrincipalType", "PrincipalId"]).join(" "), of(&["TargetId"]).join(" "));
                self.attach(&[format!("{who} in {place}")], of(&["PermissionSetArn"]));
            }
            ScrutinyKind::SsoInstanceACAConfigResource => {
                let attributes = ["AccessControlAttributes", "InstanceAccessControlAttributeConfiguration"];
                self.attach(&of(&["InstanceArn"]), of(&attributes));
            }
            ScrutinyKind::SsoPermissionSet => {
                let own = self.own.clone();
                self.attach(&own, of(&["ManagedPolicies", "CustomerManagedPolicyReferences"]));
                properties.get("InlinePolicy").inspect(|policy| self.policy(policy, &[], &own));
            }
            _ => {}
        }
    }

    fn property(&mut self, kind: ScrutinyKind, value: &Value) {
        let own = self.own.clone();
        match kind {
            ScrutinyKind::InlineIdentityPolicies => {
                items(value)
                    .iter()
                    .for_each(|it| self.policy(it.get("PolicyDocument").unwrap_or(it), &[], &own));
            }
            ScrutinyKind::InlineResourcePolicy => self.policy(value, &own, &[]),
            ScrutinyKind::ManagedPolicies => self.attach(&own, cell([value])),
            ScrutinyKind::IngressRules | ScrutinyKind::EgressRules => {
                let direction = if kind == ScrutinyKind::IngressRules { "in" } else { "out" };
                for rule in items(value) {
                    let unread = Map::from_iter([("CidrIp".to_owned(), rule.clone())]);
                    self.rule(own.clone(), direction, rule.as_map().unwrap_or(&unread));
                }
            }
            _ => {}
        }
    }

    /// `resource` and `principal` stand in where a statement names none.
    fn policy(&mut self, document: &Value, resource: &[String], principal: &[String]) {
        let parsed = match document {
            Value::Text(text) | Value::Unknown(text) => Value::parse_json(text).ok(),
            _ => None,
        };
        let document = parsed.as_ref().unwrap_or(document);
        let statements = if document.as_map().is_some() { document.get("Statement") } else { Some(document) };
        for statement in statements.map_or(&[][..], items) {
            let part = |name: &str, read: fn(&Value) -> SortedValues, otherwise: &[String]| {
                let negated = statement.get(&format!("Not{name}")).map(read).unwrap_or_default();
                let mut all = statement.get(name).map(read).unwrap_or_default();
                all.extend(negated.iter().map(|one| format!("NOT {one}")));
                if all.is_empty() { otherwise.to_vec() } else { all }
            };
            let plain: fn(&Value) -> SortedValues = |value| cell([value]);
            let unread = if statement.as_map().is_some() { Vec::new() } else { plain(statement) };
            let allows = match statement.get("Effect").and_then(Value::scalar) {
                Some("Allow") => Some(true),
                Some("Deny") => Some(false),
                _ => None,
            };
            // In a resource's own policy, `*` means that resource.
            let reach = part("Resource", plain, resource);
            let cells = vec![
                if reach == ["*"] && !resource.is_empty() { resource.to_vec() } else { reach },
                part("Effect", plain, &["?".into()]),
                part("Action", plain, &unread),
                part("Principal", principals, principal),
                part("Condition", conditions, &[]),
            ];
            self.found.push(AccessRule { kind: AccessKind::Statement, cells, allows });
        }
    }

    fn attach(&mut self, identity: &[String], policies: SortedValues) {
        self.found.extend(policies.into_iter().map(|policy| AccessRule {
            kind: AccessKind::Attachment,
            cells: vec![identity.to_vec(), vec![policy]],
            allows: Some(true),
        }));
    }

    fn rule(&mut self, group: SortedValues, direction: &str, rule: &Map) {
        let field = |name: &str| rule.get(name).map(Value::to_string);
        let protocol = match (field("IpProtocol"), field("FromPort"), field("ToPort")) {
            (None, ..) => "?".to_owned(),
            (Some(name), ..) if name == "-1" => "all".to_owned(),
            (Some(name), Some(from), Some(to)) if from != to => format!("{name} {from}-{to}"),
            (Some(name), Some(port), _) | (Some(name), None, Some(port)) => format!("{name} {port}"),
            (Some(name), None, None) => name,
        };
        let is_peer =
            |name: &str| ["Cidr", "Source", "Destination"].iter().any(|start| name.starts_with(start));
        let mut peers = cell(rule.iter().filter(|(name, _)| is_peer(name)).map(|(_, value)| value));
        for peer in peers.iter_mut().filter(|peer| ["0.0.0.0/0", "::/0"].contains(&peer.as_str())) {
            peer.push_str(" (everyone)");
        }
        let cells = vec![group, vec![direction.to_owned()], vec![protocol.to_lowercase()], peers];
        self.found.push(AccessRule { kind: AccessKind::Rule, cells, allows: Some(true) });
    }
}

fn cell<'v>(values: impl IntoIterator<Item = &'v Value>) -> SortedValues {
    let mut all: SortedValues = values.into_iter().flat_map(items).map(Value::to_string).collect();
    all.sort();
    all.dedup();
    all
}

fn principals(value: &Value) -> SortedValues {
    let Some(by_kind) = value.as_map() else { return cell([value]) };
    let named = |(kind, names): (&String, &Value)| -> SortedValues {
        cell([names]).iter().map(|name| format!("{kind}:{name}")).collect()
    };
    by_kind.iter().flat_map(named).collect()
}

fn conditions(value: &Value) -> SortedValues {
    let Some(by_operator) = value.as_map() else { return cell([value]) };
    let tests = |(operator, tests): (&String, &Value)| match tests.as_map() {
        Some(tests) => tests
            .iter()
            .map(|(key, values)| format!("{key} {operator} {}", cell([values]).join(", ")))
            .collect(),
        None => vec![format!("{operator} {tests}")],
    };
    by_operator.iter().flat_map(tests).collect()
}
