//! The impure half of planning: answers the planner's questions, and checks a plan against other stacks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::{StreamExt, stream};

use super::brief::Brief;
use super::calls::read_retrying;
use super::{Context, Engine, Error, Request, Result, Wish};
use crate::diff::{Answers, Observed, Question};
use crate::lookup::Lookup;
use crate::plan::{Plan, Planner, Unplanned};
use crate::provider::Subject;
use crate::state::{Head, ObjectId, Operation, Record, Site, State, identity_key};
use crate::value::{Scrubber, Value};

/// Each round answers all that is open, so only a lookup built from another's answer needs a further one.
pub(super) const LOOKUP_ROUNDS: usize = 50;
pub(super) const READS_AT_ONCE: usize = 32;

/// A plan with the state that it was made from, which already holds what was observed of the world.
pub struct Proposal {
    pub operation: Operation,
    /// The deployment that a rollback goes back to.
    pub restores: Option<i64>,
    pub plan: Plan,
    pub state: State,
}

impl Proposal {
    pub fn changes_nothing(&self) -> bool {
        self.plan.changes_nothing(&self.state)
    }
}

impl Engine {
    /// Plans without taking the lease or changing anything.
    pub async fn plan(&self, request: &Request) -> Result<Proposal> {
        let found = match self.ledger().await? {
            Some(ledger) => ledger.load(&request.stack).await?,
            None => None,
        };
        let state = self.starting_state(request, found.map(|(state, _)| state)).await?;
        let context = self.context().await?;
        state.values().for_each(|value| context.keys.open(value));
        let proposal = self.propose(request, state, &context).await;
        context.registry.close().await;
        proposal
    }

    pub(super) async fn propose(
        &self,
        request: &Request,
        mut state: State,
        context: &Context,
    ) -> Result<Proposal> {
        let brief = self.brief(request, &state, context).await?;
        let (operation, restores) = (brief.operation, brief.restores);
        let mut observed = Observed::default();
        if brief.options.refresh || brief.options.additive {
            observed = self.survey(&state, context, READS_AT_ONCE).await.into_observed()?;
            observed.lay_drift_over(&mut state.objects);
        }
        let mut plan;
        if brief.options.additive || !brief.options.imports.is_empty() {
            (observed.adoptions, plan) = self.adopt(brief, &mut state, context).await?;
        } else {
            plan = self.plan_brief(brief, &state, context).await?;
        }
        plan.changes.note_observed(observed);
        if let Wish::Saved(saved) = &request.wish {
            saved.refuse_if_different(&plan)?;
        }
        self.check_against_other_stacks(&plan, &state.head, context).await?;
        Ok(Proposal { operation, restores, plan, state })
    }

    #[tracing::instrument(name = "plan", skip_all)]
    pub(super) async fn plan_brief(
        &self,
        mut brief: Brief,
        state: &State,
        context: &Context,
    ) -> Result<Plan> {
        let (registry, site) = (&context.registry, &state.head.site);
        for _ in 0..LOOKUP_ROUNDS {
            let planned = Planner {
                state,
                catalog: &registry.catalog,
                providers: &|schema| registry.provider_name(site.target, schema),
                options: &brief.options,
                answers: &brief.answers,
                offline: false,
            }
            .plan(&brief.goal);
            match planned {
                Ok(plan) => return refuse_if_objected(&plan, context).map(|()| plan),
                Err(Unplanned::Faults(report)) => return Err(Error::Faults(report)),
                Err(Unplanned::Refused(reasons)) => return Err(Error::Refused(reasons)),
                Err(Unplanned::Questions(questions)) => {
                    let record = |object| state.objects.get(object).map(|tracked| tracked.record.clone());
                    brief.answers.extend(self.answer_all(questions, site, &record, context).await);
                }
            }
        }
        Err(Error::refused(format!(
            "lookups that depend on lookups pass the limit of {LOOKUP_ROUNDS} levels"
        )))
    }

    pub(super) async fn answer_all(
        &self,
        questions: BTreeSet<Question>,
        site: &Site,
        record: &(dyn Fn(ObjectId) -> Option<Arc<Record>> + Sync),
        context: &Context,
    ) -> Answers {
        let answers = questions.into_iter().map(|question| async move {
            let answer = match &question {
                Question::Lookup(lookup) => self.look_up(lookup, site, context).await,
                Question::Attribute { object, name, as_list } => match record(*object) {
                    Some(record) => self.attribute(&record, name, *as_list, site, context).await,
                    None => Err("the resource no longer exists".to_owned()),
                },
            };
            answer.iter().for_each(|value| context.keys.open(value));
            (question, answer)
        });
        stream::iter(answers.collect::<Vec<_>>()).buffer_unordered(READS_AT_ONCE).collect().await
    }

    async fn attribute(
        &self,
        record: &Record,
        name: &str,
        as_list: bool,
        site: &Site,
        context: &Context,
    ) -> Result<Value, String> {
        let scrubber = Scrubber::of(record.values());
        let failed = |error| scrubber.text(&format!("cannot read {}.{name}: {error}", record.address));
        let served = context.registry.served(site.target, &record.resource_type).map_err(failed)?;
        let subject = Subject { site, schema: &served.schema, record };
        let found = read_retrying(&self.ambient, || served.provider.attribute(subject, name, as_list))
            .await
            .map_err(failed)?;
        let found = found
            .ok_or_else(|| format!("the provider of {} reports no attribute `{name}`", record.address))?;
        let mut concealed = served.schema.conceal_model([(name.to_owned(), scrubber.value(found))].into());
        Ok(concealed.remove(name).unwrap_or_default())
    }

    async fn look_up(&self, lookup: &Lookup, site: &Site, context: &Context) -> Result<Value, String> {
        let found = match lookup {
            Lookup::Export { .. } | Lookup::StackOutput { .. } => {
                self.other_stacks_output(lookup, site).await.map_err(|error| error.to_string())
            }
            Lookup::Machine { template } => crate::provider::describe_machine(template).map(Some),
            Lookup::FileHash { path } => super::contents::hash(path).await.map(Some),
            _ => read_retrying(&self.ambient, || context.registry.look_up(site, lookup.plain()))
                .await
                .map_err(|error| error.message),
        };
        let found = found.map_err(|why| match lookup {
            // A provider's reason would repeat the name.
            Lookup::Concealed(_) => {
                format!("cannot look up {lookup}; the reason is withheld, as its name is sensitive")
            }
            _ => format!("cannot look up {lookup}: {why}"),
        })?;
        let found =
            found.ok_or_else(|| format!("there is no {lookup} on the {} target", site.target.name()))?;
        Ok(if lookup.is_secure() { found.concealed() } else { found })
    }

    async fn other_stacks_output(&self, lookup: &Lookup, site: &Site) -> Result<Option<Value>> {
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
    async fn check_against_other_stacks(&self, plan: &Plan, head: &Head, context: &Context) -> Result<()> {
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

/// Refuses a plan that would change an object which its provider cannot reach from here.
fn refuse_if_objected(plan: &Plan, context: &Context) -> Result<()> {
    let changing = plan.changes.resources.iter().filter(|change| change.may_call());
    let changed =
        changing.flat_map(|change| change.live.as_deref().into_iter().chain(change.desired.as_deref()));
    let deleted = plan.changes.removals.iter().filter(|removal| !removal.policy.retains());
    let objection = changed.chain(deleted.map(|removal| removal.record.as_ref())).find_map(|record| {
        let why = context.registry.objection(plan.site.target, record)?;
        Some(Error::refused(format!("{} cannot be changed: {why}", record.address)))
    });
    objection.map_or(Ok(()), Err)
}
