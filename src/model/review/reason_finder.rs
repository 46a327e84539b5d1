//! Follows each change back to what started it: "because Vpc is replaced, because parameter Cidr changed".

use std::collections::{BTreeSet, HashMap, HashSet};

use super::entries::{Effect, ReviewEntry};
use super::reasons::{Chain, ChangeReason};
use crate::model::desired::{DesiredStack, METADATA};
use crate::model::diff::{Cause, PropertyChange, Section, SectionChange, UpstreamChange};
use crate::model::template::{Expr, ExprKind};
use crate::model::value::Value;

pub struct ReasonFinder<'a> {
    desired_stack: Option<&'a DesiredStack>,
    parameters: HashSet<&'a str>,
    conditions: HashMap<&'a str, bool>,
    mappings: HashMap<&'a str, (&'a Value, &'a Value)>,
    /// What made each condition flip, where that is an input.
    behind_conditions: HashMap<String, Option<ChangeReason>>,
    chains: HashMap<String, Chain>,
}

impl<'a> ReasonFinder<'a> {
    pub fn new(sections: &'a [SectionChange], desired_stack: Option<&'a DesiredStack>) -> Self {
        let modified = |section: Section| {
            let entries = sections.iter().filter(move |change| change.section == section);
            entries
                .filter_map(|change| {
                    Some((change.name.as_str(), (change.before.as_ref()?, change.after.as_ref()?)))
                })
                .filter(|(_, (before, after))| before != after)
        };
        let outcome = |(name, (_, after)): (&'a str, (&Value, &Value))| match after {
            Value::Bool(holds) => Some((name, *holds)),
            _ => None,
        };
        Self {
            desired_stack,
            parameters: modified(Section::Parameter).map(|(name, _)| name).collect(),
            conditions: modified(Section::Condition).filter_map(outcome).collect(),
            mappings: modified(Section::Mapping).collect(),
            behind_conditions: HashMap::new(),
            chains: HashMap::new(),
        }
    }

    /// A property's reasons. A direct change is told apart as an edit, a condition or a mapping.
    pub fn of_property(&self, address: &str, property: &PropertyChange) -> Vec<ChangeReason> {
        let mut reasons = BTreeSet::new();
        if let Some(expr) = self.expression(address, &property.name) {
            self.changed_inputs(expr, &mut reasons);
            // The evaluator knows better which parameters were read.
            reasons.retain(|reason| !matches!(reason, ChangeReason::Evaluated(_)));
        }
        let unexplained = reasons.is_empty();
        reasons.extend(property.causes.iter().filter_map(|cause| match cause {
            Cause::Direct => {
                unexplained.then(|| ChangeReason::Edited(address.to_owned(), property.name.clone()))
            }
            Cause::Parameter(name) if !self.parameters.contains(name.as_str()) => {
                unexplained.then(|| ChangeReason::Edited(address.to_owned(), property.name.clone()))
            }
            Cause::Resource { stays: true, .. } => None,
            other => Some(ChangeReason::Evaluated(other.clone())),
        }));
        reasons.into_iter().collect()
    }

    fn expression(&self, address: &str, property: &str) -> Option<&'a Expr> {
        let resource = self.desired_stack?.resource(address).filter(|_| !address.contains('/'))?;
        match property {
            METADATA => resource.metadata.as_ref(),
            _ => resource.properties.iter().find(|entry| entry.key == property).map(|entry| &entry.value),
        }
    }

    /// The changed conditions, mapping values and parameters that the taken branches of an expression name.
    fn changed_inputs(&self, expr: &Expr, found: &mut BTreeSet<ChangeReason>) {
        match &expr.kind {
            ExprKind::Ref(name) if self.parameters.contains(&**name) => {
                found.insert(ChangeReason::Evaluated(Cause::Parameter(name.to_string())));
            }
            ExprKind::Condition(name) => found.extend(self.flipped(name)),
            ExprKind::If(branches) => {
                found.extend(self.flipped(&branches.condition));
                if let Some(holds) =
                    self.desired_stack.and_then(|it| *it.root().bound.conditions.get(&*branches.condition)?)
                {
                    return self
                        .changed_inputs(if holds { &branches.then } else { &branches.otherwise }, found);
                }
            }
            ExprKind::FindInMap { keys, .. } => {
                let [name, first, second] = keys.each_ref().map(Expr::literal);
                let changed = name.and_then(|name| self.mappings.get_key_value(name));
                let changed =
                    changed.filter(|(_, (old, new))| differ_at(Some(old), Some(new), &[first, second]));
                found.extend(changed.map(|(name, _)| ChangeReason::Mapping((*name).to_owned())));
            }
            _ => {}
        }
        expr.each_child(&mut |child| self.changed_inputs(child, found));
    }

    fn flipped(&self, condition: &str) -> Option<ChangeReason> {
        self.conditions.get(condition).map(|holds| ChangeReason::Condition(condition.to_owned(), *holds))
    }

    /// Follows flipped conditions down to a parameter or a mapping. Each is followed once.
    fn behind_condition(&mut self, name: &str) -> Option<ChangeReason> {
        let conditions = &self.desired_stack?.root().bound.template.conditions;
        let (mut path, mut current) = (Vec::new(), name.to_owned());
        let input = loop {
            if let Some(known) = self.behind_conditions.get(&current) {
                break known.clone();
            }
            let mut found = BTreeSet::new();
            conditions.get(&current).inspect(|condition| self.changed_inputs(&condition.test, &mut found));
            self.behind_conditions.insert(current.clone(), None);
            path.push(current);
            match found.pop_last() {
                Some(ChangeReason::Condition(inner, _)) => current = inner,
                other => break other,
            }
        };
        self.behind_conditions.extend(path.into_iter().map(|name| (name, input.clone())));
        input
    }

    fn nearest(&self, entry: &ReviewEntry) -> Option<ChangeReason> {
        if matches!(entry.effect, Effect::Create | Effect::Delete | Effect::Retain) {
            let resource = self.desired_stack?.root().bound.template.resources.get(&entry.address)?;
            return self.flipped(resource.condition.as_deref()?);
        }
        if entry.old_type.is_some() {
            return Some(ChangeReason::TypeChanged(entry.address.clone()));
        }
        let worst =
            entry.properties.iter().rev().max_by_key(|property| (property.impact, property.certain))?;
        let weight = |reason: &&ChangeReason| match reason {
            ChangeReason::Evaluated(Cause::Resource { upstream: UpstreamChange::Replaced, .. }) => 3,
            ChangeReason::Condition(..) => 2,
            ChangeReason::Evaluated(Cause::Resource { .. }) => 0,
            _ => 1,
        };
        worst.reasons.iter().rev().max_by_key(weight).cloned()
    }

    /// The chain behind an entry's most disruptive change. Call it in dependency order, since it extends the
    /// chains of the resources that the entry reads.
    pub fn chain(&mut self, entry: &ReviewEntry) -> Chain {
        let Some(nearest) = self.nearest(entry) else { return Chain::default() };
        let rest = match &nearest {
            ChangeReason::Evaluated(Cause::Resource { address, .. }) => self.chains.get(address).cloned(),
            ChangeReason::Condition(name, _) => {
                self.behind_condition(name).map(|input| Chain::default().after(input))
            }
            _ => None,
        };
        let chain = rest.unwrap_or_default().after(nearest);
        self.chains.insert(entry.address.clone(), chain.clone());
        chain
    }
}

/// Whether two mappings differ under some keys. A computed key stands for any that both have.
fn differ_at(old: Option<&Value>, new: Option<&Value>, keys: &[Option<&str>]) -> bool {
    let (Some(old), Some(new)) = (old, new) else { return false };
    match keys.split_first() {
        None => old != new,
        Some((Some(key), rest)) => differ_at(old.get(key), new.get(key), rest),
        Some((None, rest)) => {
            old.as_map().into_iter().flatten().any(|(key, entry)| differ_at(Some(entry), new.get(key), rest))
        }
    }
}
