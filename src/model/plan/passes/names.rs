//! A fixed name cannot be reused while the object that has it still exists.

use std::collections::HashMap;

use super::delete_first::Obstacle;
use crate::model::diff::{Changes, Hold, ResourceChange};
use crate::model::schema::{Catalog, Schema};
use crate::model::state::{ObjectStatus, Objects, PlanOptions, Policy, Record};
use crate::model::value::{Map, Value};

fn key(resource_type: &str, name: &Map) -> String {
    format!("{resource_type} {}", Value::Map(name.clone()).exposed())
}

pub fn described(name: &Map) -> String {
    name.iter().map(|(property, value)| format!("{property} `{value}`")).collect::<Vec<_>>().join(", ")
}

pub fn name_of(schema: &Schema, object: &Record) -> Option<Map> {
    // A generated name is among the attributes, and a later template may give the same name explicitly.
    let mut model = object.attributes.clone();
    model.retain(|name, _| schema.is_writable(name));
    model.extend(object.properties.clone());
    schema.fixed_name(&model)
}

pub fn has_fixed_name(schema: &Schema, object: &Record, name: &Map) -> bool {
    name_of(schema, object).is_some_and(|own| key("", &own) == key("", name))
}

/// Refuses each new object whose name belongs to one that `--exclude` keeps.
pub fn kept_by_exclusion(
    changes: &Changes,
    held_back: &[(String, Hold)],
    objects: &Objects,
    catalog: &Catalog,
) -> Vec<String> {
    let removals = held_back.iter().map(|(address, hold)| (address, Some(*hold)));
    let holds = changes.resources.iter().map(|change| (&change.address, change.hold)).chain(removals);
    let excluded = holds.filter(|(_, hold)| *hold == Some(Hold::Excluded));
    let named = excluded.filter_map(|(address, _)| {
        let kept = objects.at(address)?;
        Some((key(&kept.resource_type, &name_of(&*catalog.get(&kept.resource_type)?, kept)?), address))
    });
    let holders: HashMap<String, &String> = named.collect();
    let refusal = |change: &ResourceChange| {
        let name = change.fixed_name.as_ref()?;
        let holder = holders.get(&key(&change.resource_type, name))?;
        Some(format!(
            "{} cannot be created with the fixed name that {holder} still has ({}), as --exclude keeps {holder}; \
             give it another name, or pass --exclude {0} too",
            change.address,
            described(name)
        ))
    };
    changes.resources.iter().filter_map(refusal).collect()
}

/// Finds each new object whose name belongs to an object that this plan removes or replaces. An attachment,
/// such as a bucket policy, is simply overwritten. Anything else must be deleted first, which needs
/// --delete-before-replace unless the schema asks for it.
pub fn free_fixed_names(
    changes: &mut Changes,
    catalog: &Catalog,
    options: &PlanOptions,
    undoing: bool,
    refusals: &mut Vec<String>,
) -> Vec<Obstacle> {
    let mut wanted: HashMap<String, usize> = HashMap::new();
    for (position, change) in changes.resources.iter().enumerate() {
        let Some(name) = &change.fixed_name else { continue };
        let is_attachment =
            || catalog.get(&change.resource_type).is_some_and(|schema| schema.is_attachment());
        if let Some(other) =
            wanted.insert(key(&change.resource_type, name), position).filter(|_| is_attachment())
        {
            let other = &changes.resources[other].address;
            refusals.push(format!(
                "{other} and {} would overwrite each other: both set {}",
                change.address,
                described(name)
            ));
        }
    }
    if wanted.is_empty() {
        return Vec::new();
    }

    let dropped = changes
        .removals
        .iter()
        .enumerate()
        .map(|(at, removal)| (&removal.record, removal.object_status, removal.policy, Some(at)));
    let replaced = changes
        .resources
        .iter()
        .filter_map(|change| Some((change.displaced()?, ObjectStatus::Live, change.disposal, None)));
    let (mut obstacles, mut taken_over) = (Vec::new(), Vec::new());
    for (old, object_status, policy, removal) in dropped.chain(replaced) {
        let Some(schema) = catalog.get(&old.resource_type) else { continue };
        let Some(name) = name_of(&schema, old) else { continue };
        let Some(&position) = wanted.get(&key(&old.resource_type, &name)) else { continue };
        let new = &changes.resources[position].address;
        let agreed = options.delete_first.contains(new) || options.delete_first.contains(&old.address);
        if schema.is_attachment() {
            taken_over.extend(removal.map(|at| (at, new.clone())));
        } else if !policy.retains()
            && (agreed || undoing || object_status == ObjectStatus::Tainted || schema.deletes_first())
        {
            obstacles.push(Obstacle { object: old.object, blocks: position });
        } else {
            refusals.push(refusal(old, object_status, policy, new, &described(&name)));
        }
    }
    for (at, new) in taken_over {
        changes.removals[at].taken_over_by = Some(new);
    }
    obstacles
}

fn refusal(old: &Record, object_status: ObjectStatus, policy: Policy, new: &str, name: &str) -> String {
    if matches!(object_status, ObjectStatus::Deposed(_)) && policy.retains() {
        return format!(
            "{new} needs a new object, and a retained one has its fixed name ({name}); give it another name, \
             make its create-only properties match that object, or delete that object"
        );
    }
    let renamed = object_status == ObjectStatus::Live && old.address != new;
    let clash = if old.address == new {
        format!(
            "{new} must be replaced, and the new object cannot reuse the fixed name of the old one ({name})"
        )
    } else {
        format!("{new} cannot be created with the fixed name that {} still has ({name})", old.address)
    };
    let mut ways = vec!["give it another name".to_owned()];
    ways.extend(renamed.then(|| format!("pass --move {}={new} if it is the same resource", old.address)));
    ways.push(match policy.retains() {
        true => format!("stop retaining the old object and pass --delete-before-replace {new}"),
        false => format!("pass --delete-before-replace {new} to delete the old object first"),
    });
    format!("{clash}; {}", ways.join(", or "))
}

#[cfg(test)]
mod tests {
    use crate::model::plan::Goal;
    use crate::model::plan::testing::{Applier, goal_of, new_stack, plan};
    use crate::model::state::PlanOptions;

    fn named(resources: &[(&str, &str)]) -> Goal {
        let line = |(id, name): &(&str, &str)| {
            format!("  {id}: {{Type: Test::Plan::Named, Properties: {{Name: {name}}}}}\n")
        };
        Goal::Template(goal_of(&format!("Resources:\n{}", resources.iter().map(line).collect::<String>())))
    }

    #[test]
    fn the_name_of_an_excluded_resource_cannot_be_reused() {
        let mut applier = Applier::new(&new_stack(), 0);
        applier.finish(&plan(&new_stack(), &named(&[("Old", "one")]), &PlanOptions::default()).unwrap());
        let excluding = |ids: &[&str]| PlanOptions {
            exclude: ids.iter().map(|id| id.to_string()).collect(),
            ..PlanOptions::default()
        };
        for goal in [named(&[("New", "one")]), named(&[("Old", "two"), ("New", "one")])] {
            let refusals = plan(&applier.state, &goal, &excluding(&["Old"])).err().unwrap();
            assert!(refusals[0].starts_with("New cannot be created with the fixed name that Old still has"));
            assert!(plan(&applier.state, &goal, &excluding(&["Old", "New"])).is_ok());
        }
    }
}
