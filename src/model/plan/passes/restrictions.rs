//! Cuts a plan down to what `import` and `--additive` promise.

use crate::model::diff::{Action, Changes, Hold, ResourceChange};

/// An import makes no call. Whatever else the template changes is left for the next deploy.
pub fn only_imports(changes: &mut Changes) {
    changes.removals.clear();
    for change in &mut changes.resources {
        let needs = std::mem::take(&mut change.needs);
        *change = ResourceChange {
            needs,
            ..ResourceChange::new(&change.address, &change.resource_type, change.live.as_ref())
        };
    }
}

/// Keeps what the template drops, and refuses a replacement, which would delete the old object.
pub fn remove_nothing(changes: &mut Changes, refusals: &mut Vec<String>) -> Vec<(String, Hold)> {
    for change in &mut changes.resources {
        change.may_replace = false;
        if matches!(change.action, Action::Replace | Action::Restore) {
            let forcing = change.properties.iter().filter(|property| property.forces_replacement);
            let names: Vec<&str> = forcing.map(|property| property.name.as_str()).collect();
            refusals.push(format!(
                "{} would have to be replaced ({}), and --additive removes nothing; match the template to it, or pass --exclude {0}",
                change.address,
                if names.is_empty() { "its type".to_owned() } else { names.join(", ") },
            ));
        }
    }
    changes.removals.drain(..).map(|removal| (removal.record.address.clone(), Hold::Excluded)).collect()
}
