//! Changes in the shape of CloudFormation's DescribeChangeSet answer.

use std::collections::BTreeSet;

use serde_json::{Value as Json, json};

use super::Schemas;
use crate::model::desired::METADATA;
use crate::model::diff::{
    Action, Cause, Changes, Likelihood, PropertyChange, Removal, ResourceChange, UpstreamChange,
};
use crate::model::schema::Recreation;
use crate::model::state::{Policy, Record};
use crate::model::value::{Map, Value};

const KNOWN_AFTER_APPLY: &str = "{{changeSet:KNOWN_AFTER_APPLY}}";

/// A detail's ChangeSource, Evaluation and CausingEntity.
type Trigger = (&'static str, &'static str, Option<String>);

/// The `Changes` list, in the order of the logical ids.
pub fn change_set(changes: &Changes, schemas: &Schemas, with_values: bool) -> Vec<Json> {
    let resources = changes.resources.iter().filter_map(|change| {
        let described = match change.action {
            Action::Create => Some(json!({"Action": "Add", "Scope": [], "Details": []})),
            _ if change.imported => {
                let update = modification(change, schemas, with_values);
                let mut import = update.unwrap_or_else(|| json!({"Scope": [], "Details": []}));
                import["Action"] = "Import".into();
                Some(import)
            }
            _ => modification(change, schemas, with_values),
        };
        let mut described =
            identified(described?, &change.address, &change.resource_type, change.live.as_deref());
        if with_values {
            change.live.as_ref().inspect(|live| described["BeforeContext"] = context(live));
            let after = change.desired.as_deref().or(change.live.as_deref());
            after.inspect(|after| described["AfterContext"] = context(after));
        }
        Some((&change.address, described))
    });
    let removals = changes.removals.iter().map(|it| (&it.record.address, removal(it, with_values)));
    let mut all: Vec<_> = resources.chain(removals).collect();
    all.sort_by_key(|(address, _)| *address);
    all.into_iter().map(|(_, change)| json!({"Type": "Resource", "ResourceChange": change})).collect()
}

fn identified(mut change: Json, address: &str, resource_type: &str, object: Option<&Record>) -> Json {
    change["LogicalResourceId"] = address.into();
    change["ResourceType"] = resource_type.into();
    object.inspect(|object| change["PhysicalResourceId"] = object.physical_id.to_masked_json());
    change
}

fn policy_word(policy: Policy) -> &'static str {
    match policy {
        Policy::Delete => "Delete",
        Policy::Snapshot => "Snapshot",
        Policy::Retain | Policy::RetainExceptOnCreate => "Retain",
    }
}

fn removal(removal: &Removal, with_values: bool) -> Json {
    let record = removal.record.as_ref();
    let mut change =
        json!({"Action": "Remove", "PolicyAction": policy_word(removal.policy), "Scope": [], "Details": []});
    if with_values {
        change["BeforeContext"] = context(record);
    }
    identified(change, &record.address, &record.resource_type, Some(record))
}

/// None if CloudFormation would not list the resource.
fn modification(change: &ResourceChange, schemas: &Schemas, with_values: bool) -> Option<Json> {
    let (mut details, mut scope, mut may_replace) = (Vec::new(), BTreeSet::new(), false);
    for property in &change.properties {
        // CloudFormation does not know which attributes an update leaves alone, and assumes the worst.
        let recreation = match schemas.get(&change.resource_type) {
            Some(schema) if property.likelihood == Likelihood::Unchanged && property.name != METADATA => {
                schema.worst_recreation(&property.name)
            }
            _ => property.recreation,
        };
        for (source, evaluation, entity) in triggers(property, with_values) {
            let target = target(property, recreation, with_values);
            let mut detail = json!({"Target": target, "Evaluation": evaluation, "ChangeSource": source});
            entity.inspect(|entity| detail["CausingEntity"] = entity.as_str().into());
            details.push(detail);
            scope.insert(if property.name == METADATA { "Metadata" } else { "Properties" });
            may_replace |= recreation != Recreation::Never;
        }
    }
    let replaces = matches!(change.action, Action::Replace | Action::Restore);
    let unexplained_update = change.action == Action::Update && change.properties.is_empty();
    if details.is_empty() && !replaces && !unexplained_update {
        return None;
    }
    let replacement = match (replaces, may_replace) {
        (true, _) => "True",
        (false, true) => "Conditional",
        (false, false) => "False",
    };
    let mut described =
        json!({"Action": "Modify", "Replacement": replacement, "Scope": scope, "Details": details});
    if replaces {
        described["PolicyAction"] = format!("ReplaceAnd{}", policy_word(change.disposal)).into();
    }
    Some(described)
}

fn triggers(property: &PropertyChange, with_values: bool) -> BTreeSet<Trigger> {
    let direct = |evaluation| ("DirectModification", evaluation, None);
    let mut triggers = BTreeSet::new();
    for cause in &property.causes {
        match cause {
            Cause::Parameter(name) => {
                triggers.extend([("ParameterReference", "Static", Some(name.clone())), direct("Dynamic")]);
            }
            Cause::Resource { address, attribute, upstream, .. } => {
                let (source, entity) = match attribute {
                    Some(attribute) => ("ResourceAttribute", format!("{address}.{attribute}")),
                    None => ("ResourceReference", address.clone()),
                };
                let is_certain = matches!(upstream, UpstreamChange::Replaced | UpstreamChange::Created);
                // With values, the readers of an updated resource are left out, unless that could hide a
                // replacement.
                if with_values
                    && *upstream == UpstreamChange::Updated
                    && property.recreation == Recreation::Never
                {
                    continue;
                }
                triggers.insert((source, if is_certain { "Static" } else { "Dynamic" }, Some(entity)));
                let has_twin = *upstream == UpstreamChange::Created || (with_values && is_certain);
                triggers.extend(has_twin.then(|| direct("Dynamic")));
            }
            _ => _ = triggers.insert(direct("Static")),
        }
    }
    if property.causes.is_empty() {
        triggers.insert(direct("Static"));
    }
    triggers
}

fn target(property: &PropertyChange, recreation: Recreation, with_values: bool) -> Json {
    let (mut target, path) = match property.name.as_str() {
        METADATA => (json!({"Attribute": "Metadata"}), "/Metadata".to_owned()),
        name => (
            json!({"Attribute": "Properties", "Name": name}),
            crate::model::value::pointer("/Properties", name),
        ),
    };
    target["RequiresRecreation"] = json!(recreation);
    if with_values {
        target["Path"] = path.into();
        target["AttributeChangeType"] = json!(match (&property.before, &property.after) {
            (None, _) => "Add",
            (_, None) => "Remove",
            _ => "Modify",
        });
        for (key, value) in [("BeforeValue", &property.before), ("AfterValue", &property.after)] {
            value.as_ref().inspect(|value| target[key] = as_aws_writes(value).to_string().into());
        }
    }
    target
}

/// DescribeChangeSet writes every scalar as a string.
fn as_aws_writes(value: &Value) -> Value {
    value.clone().map_leaves(&mut |leaf| match leaf {
        Value::Unknown(_) => Value::text(KNOWN_AFTER_APPLY),
        Value::Null => leaf,
        other => Value::Text(other.to_string()),
    })
}

fn context(record: &Record) -> Json {
    let mut parts = Map::from_iter([("Properties".to_owned(), Value::Map(record.properties.clone()))]);
    parts.extend((record.metadata != Value::Null).then(|| ("Metadata".to_owned(), record.metadata.clone())));
    for (name, policy) in
        [("DeletionPolicy", record.deletion_policy), ("UpdateReplacePolicy", record.replace_policy)]
    {
        parts.extend(
            (policy != Policy::Delete).then(|| (name.to_owned(), Value::Text(format!("{policy:?}")))),
        );
    }
    as_aws_writes(&Value::Map(parts)).to_string().into()
}
