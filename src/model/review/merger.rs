//! Corrects a diff of two templates by what CloudFormation itself answered to DescribeChangeSet.

use std::collections::{BTreeMap, HashSet};

use serde::Deserialize;

use super::entries::{Effect, Impact, PropertyReview, Review, ReviewEntry};
use super::reasons::Chain;
use crate::model::desired::METADATA;
use crate::model::diff::RecordChange;
use crate::model::schema::Catalog;
use crate::model::state::Policy;
use crate::model::value::Value;

const UNKNOWN_TYPE: &str = "(unknown type)";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", expecting = "an object with `Changes`")]
struct DescribedChangeSet {
    changes: Option<Vec<DescribedChange>>,
    next_token: Option<String>,
    status: Option<String>,
    status_reason: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", expecting = "an object with `ResourceChange`")]
struct DescribedChange {
    resource_change: DescribedResource,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", expecting = "a ResourceChange object")]
struct DescribedResource {
    logical_resource_id: String,
    action: Option<ListedAction>,
    resource_type: Option<String>,
    physical_resource_id: Option<String>,
    replacement: Option<Replacement>,
    policy_action: Option<String>,
    details: Option<Vec<Detail>>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
enum ListedAction {
    Add,
    Modify,
    Remove,
    Import,
    Dynamic,
    SyncWithActual,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
enum Replacement {
    True,
    False,
    Conditional,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", expecting = "a detail with `Target`")]
struct Detail {
    target: Option<ChangeTarget>,
    evaluation: Option<Evaluation>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
enum Evaluation {
    Static,
    Dynamic,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", expecting = "a Target object")]
struct ChangeTarget {
    attribute: Option<String>,
    name: Option<String>,
    requires_recreation: Option<Recreates>,
    before_value: Option<String>,
    after_value: Option<String>,
}

#[derive(Clone, Copy, Deserialize)]
enum Recreates {
    Never,
    Conditionally,
    Always,
}

/// A whole, finished change set, by logical id.
pub struct RealChangeSet(BTreeMap<String, DescribedResource>);

impl RealChangeSet {
    /// An error is worded to follow the file's name.
    pub fn parse(text: &str) -> Result<Self, String> {
        let malformed = |why: &str| {
            format!(
                "is malformed: {why}; it should be the JSON that `aws cloudformation describe-change-set` prints"
            )
        };
        if text.trim_start().starts_with('[') {
            return Err(malformed("it is a list"));
        }
        let answer: DescribedChangeSet =
            serde_json::from_str(text).map_err(|error| malformed(&error.to_string()))?;
        if answer.next_token.is_some_and(|token| !token.is_empty()) {
            return Err("is one page of several (it has a NextToken); fetch it whole, without --max-items \
                        or --no-paginate"
                .into());
        }
        let reason = answer.status_reason.unwrap_or_default();
        let is_empty =
            reason.contains("didn't contain changes") || reason.contains("No updates are to be performed");
        match answer.status.as_deref() {
            Some("FAILED") if is_empty => return Ok(Self(BTreeMap::new())),
            Some("FAILED") => return Err(format!("failed, so it lists nothing: {reason}")),
            Some(status @ ("CREATE_PENDING" | "CREATE_IN_PROGRESS")) => {
                return Err(format!("is not finished ({status}); wait, and fetch it again"));
            }
            _ => {}
        }
        let mut listed = BTreeMap::new();
        for change in answer.changes.ok_or_else(|| malformed("it has no `Changes`"))? {
            let change = change.resource_change;
            if let Some(twice) = listed.insert(change.logical_resource_id.clone(), change) {
                return Err(malformed(&format!("it lists {} twice", twice.logical_resource_id)));
            }
        }
        Ok(Self(listed))
    }

    pub fn merge_into(mut self, review: &mut Review, catalog: &Catalog) {
        for mut entry in std::mem::take(&mut review.entries) {
            let listed = self.0.remove(&entry.address);
            let is_outside_change_set =
                entry.old_type.is_some() || entry.resource_type.starts_with("AWS::Serverless::");
            if is_outside_change_set || correct(&mut entry, listed.as_ref()) {
                review.entries.push(entry);
            } else {
                review.dismissed.push(entry.address);
            }
        }
        let dismissed: HashSet<&String> = review.dismissed.iter().collect();
        review.access.retain(|change| !dismissed.contains(&change.address));
        for (address, listed) in self.0 {
            let kind = listed.resource_type.as_deref().unwrap_or(UNKNOWN_TYPE);
            let mut entry = ReviewEntry {
                stateful: catalog.is_stateful(kind),
                disposal: Some(Policy::Delete),
                remark: Some("only the change set has this change"),
                ..ReviewEntry::new(&address, kind, Effect::Update)
            };
            if correct(&mut entry, Some(&listed)) {
                review.entries.push(entry);
            }
        }
    }
}

impl DescribedResource {
    fn policy(&self) -> Option<Policy> {
        match self.policy_action.as_deref()?.trim_start_matches("ReplaceAnd") {
            "Delete" => Some(Policy::Delete),
            "Snapshot" => Some(Policy::Snapshot),
            "Retain" => Some(Policy::Retain),
            _ => None,
        }
    }

    /// Each property that it names, with the worst impact of its details.
    fn properties(&self) -> BTreeMap<&str, PropertyReview> {
        let mut properties = BTreeMap::new();
        for detail in self.details.iter().flatten() {
            let Some(target) = &detail.target else { continue };
            let name = match (target.attribute.as_deref(), target.name.as_deref()) {
                (Some("Properties") | None, Some(name)) => name,
                (Some("Tags"), _) => "Tags",
                _ => continue,
            };
            let is_static = detail.evaluation == Some(Evaluation::Static);
            let impact = match target.requires_recreation {
                Some(Recreates::Always) if is_static => Impact::WillReplace,
                Some(Recreates::Never) => Impact::Update,
                Some(Recreates::Always | Recreates::Conditionally) | None => Impact::MayReplace,
            };
            let [before, after] =
                [&target.before_value, &target.after_value].map(|it| it.clone().map(Value::Text));
            let first = PropertyReview { certain: false, ..PropertyReview::new(name, before, after, impact) };
            let property = properties.entry(name).or_insert(first);
            property.impact = property.impact.max(impact);
            property.certain |= is_static;
        }
        properties
    }
}

/// Returns whether anything is left to show.
fn correct(entry: &mut ReviewEntry, listed: Option<&DescribedResource>) -> bool {
    let comes_or_goes =
        matches!(entry.effect, Effect::Create | Effect::Delete | Effect::Retain | Effect::TakeOver);
    entry.properties.retain(|property| property.name != METADATA);
    let Some(listed) = listed else {
        if comes_or_goes {
            entry.remark = Some("the change set does not list this");
            return true;
        }
        entry.record_changes.retain(|change| *change != RecordChange::Dependencies);
        (entry.effect, entry.properties, entry.because) = (Effect::Record, Vec::new(), Chain::default());
        (entry.irreversible, entry.remark) = (false, None);
        return !entry.record_changes.is_empty();
    };
    if entry.effect == Effect::Undecided {
        entry.remark = None;
    }
    entry.disposal = listed.policy().or(entry.disposal);
    entry.physical_id = listed.physical_resource_id.clone().map(Value::Text).or(entry.physical_id.take());
    entry.effect = match listed.action {
        Some(ListedAction::Import) => Effect::Import,
        Some(ListedAction::Add) => Effect::Create,
        Some(ListedAction::Remove) if entry.disposal.is_some_and(Policy::retains) => Effect::Retain,
        Some(ListedAction::Remove) => Effect::Delete,
        None if comes_or_goes => entry.effect,
        _ => return correct_properties(entry, listed),
    };
    true
}

fn correct_properties(entry: &mut ReviewEntry, listed: &DescribedResource) -> bool {
    let mut named = listed.properties();
    entry.properties.retain_mut(|property| {
        let Some(theirs) = named.remove(property.name.as_str()) else { return false };
        property.impact = theirs.impact;
        property.certain |= theirs.certain;
        true
    });
    entry.properties.extend(named.into_values());
    let has_details = listed.details.as_ref().is_some_and(|details| !details.is_empty());
    let overall = match listed.replacement {
        Some(Replacement::True) => Impact::WillReplace,
        Some(Replacement::Conditional) => Impact::MayReplace,
        _ if listed.action == Some(ListedAction::Dynamic) => Impact::MayReplace,
        _ if has_details => Impact::NoChange,
        _ => Impact::Update,
    };
    let was = entry.effect;
    entry.effect = match entry.properties.iter().map(|property| property.impact).max().unwrap_or(overall) {
        Impact::WillReplace => Effect::Replace,
        Impact::MayReplace => Effect::UpdateOrReplace,
        Impact::NoChange => Effect::Record,
        _ => Effect::Update,
    };
    if entry.effect != was {
        entry.because = Chain::default();
    }
    entry.irreversible &= entry.impact() >= Impact::MayReplace;
    entry.effect != Effect::Record || !entry.record_changes.is_empty()
}
