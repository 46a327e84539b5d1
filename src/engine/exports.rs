//! What stacks read from each other, and what one must not take from another.

use std::collections::BTreeMap;

use super::{Context, Engine, Error, Result};
use crate::lookup::Lookup;
use crate::plan::Plan;
use crate::state::{Head, Record, Site, identity_key};
use crate::value::Value;

impl Engine {
    pub(super) async fn other_stacks_output(&self, lookup: &Lookup, site: &Site) -> Result<Option<Value>> {
        let Some(ledger) = self.ledger().await? else { return Ok(None) };
        let (stack, output, region) = match lookup {
            Lookup::Export { name } => match ledger.exporter(site, name).await? {
                Some((stack, _)) if stack == site.stack => {
                    return Err(Error::refused("a stack cannot import its own export"));
                }
                Some((stack, output)) => (stack, output, None),
                None => return Ok(None),
            },
            Lookup::StackOutput { stack, output, region, .. } => match site.environment() {
                "" => (stack.clone(), output.clone(), region.as_ref()),
                environment => (format!("{environment}:{stack}"), output.clone(), region.as_ref()),
            },
            _ => return Ok(None),
        };
        let head = ledger
            .head(&stack, site.target)
            .await?
            .filter(|head| head.site.region == *region.unwrap_or(&site.region));
        Ok(head.and_then(|mut head| head.outputs.remove(&output)).map(|output| output.value))
    }

    /// An export's name is taken once in a place, and an attachment must not overwrite another stack's.
    pub(super) async fn check_against_other_stacks(
        &self,
        plan: &Plan,
        head: &Head,
        context: &Context,
    ) -> Result<()> {
        let (mut refusals, mut exported) = (Vec::new(), BTreeMap::new());
        let ledger = self.ledger().await?;
        for (output, name) in plan
            .changes
            .outputs
            .iter()
            .filter_map(|(output, wanted)| Some((output, wanted.export_name.as_ref()?)))
        {
            if let Some(other) = exported.insert(name, output) {
                refusals.push(format!("outputs {other} and {output} both export {name}"));
            }
            let is_new = head.outputs.get(output).is_none_or(|held| held.export_name.as_ref() != Some(name));
            if let Some(ledger) = ledger.filter(|_| is_new)
                && let Some((stack, _)) =
                    ledger.exporter(&plan.site, name).await?.filter(|(stack, _)| *stack != plan.site.stack)
            {
                refusals.push(format!("output {output} cannot export {name}: stack {stack} exports it"));
            }
        }
        let attachments =
            plan.changes.resources.iter().filter(|change| change.fixed_name.is_some()).filter_map(|change| {
                let schema = context
                    .registry
                    .catalog
                    .get(&change.resource_type)
                    .filter(|schema| schema.is_attachment())?;
                let physical_id = schema.identify(&change.desired.as_ref()?.properties).ok()?.physical_id;
                let record =
                    Record { resource_type: change.resource_type.clone(), physical_id, ..Record::default() };
                Some((identity_key(&record)?, &change.address))
            });
        let attachments: BTreeMap<String, &String> = attachments.collect();
        if let Some(ledger) = ledger {
            let owners =
                ledger.other_owners(&plan.site, &attachments.keys().cloned().collect::<Vec<_>>()).await?;
            let clashes = owners.iter().filter_map(|(key, owner)| Some((attachments.get(key)?, owner)));
            refusals.extend(clashes.map(|(address, owner)| {
                format!("{address} would overwrite the object that {owner} manages")
            }));
        }
        if refusals.is_empty() { Ok(()) } else { Err(Error::Refused(refusals)) }
    }
}
