//! Carries the waiting intents through a companion stack, which takes one update at a time.
//!
//! Each look at the stack decides the next request from what the stack holds, so a recovery needs nothing from
//! the process that died. What is kept in memory only stops a request that failed from being sent for ever.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use tokio::time::Instant;
use uuid::Uuid;

use super::change::{CompanionChange, failure, first_failure, rolled_back};
use super::client::{CompanionClient, CompanionStack, NameHolder, ResourceEvent};
use super::template::CompanionTemplate;
use super::upkeep::{Repairs, release_untracked, update_name};
use crate::model::state::Verb;
use crate::model::value::Scrubber;
use crate::provider::aws::pace;
use crate::provider::controller::Result;
use crate::provider::{HandlerError, StackView, WriteOutcome};

/// No update starts this soon after a step has come or gone, so that steps which are ready together share one.
const GATHERING: Duration = Duration::from_millis(120);

/// An update that this process has sent.
struct SentUpdate {
    members: Vec<Uuid>,
    /// The template has this resource if the update succeeded.
    adds: String,
}

/// The stack at one moment, which the steps that begin together share.
#[derive(Clone)]
pub struct CompanionSnapshot {
    pub stack: CompanionStack,
    pub template: CompanionTemplate,
    pub newest_event: String,
}

#[derive(Default)]
pub struct UpdateQueue {
    waiting: BTreeMap<Uuid, CompanionChange>,
    ended: HashMap<Uuid, WriteOutcome>,
    sent: Option<SentUpdate>,
    snapshot: Option<CompanionSnapshot>,
    next_look: Option<Instant>,
    busy_since: Option<Instant>,
    has_cancelled: bool,
    repairs: Repairs,
}

impl UpdateQueue {
    /// None if the stack has no companion. An error if another stack has the name and `must_be_free`.
    pub async fn snapshot(
        &mut self,
        client: CompanionClient<'_>,
        must_be_free: bool,
    ) -> Result<Option<&CompanionSnapshot>> {
        if self.snapshot.is_none() {
            let stack = match client.find().await? {
                NameHolder::Ours(stack) => stack,
                NameHolder::Another(holder) if must_be_free => return Err(client.name_is_taken(&holder)),
                _ => return Ok(None),
            };
            let (template, newest_event) =
                (client.template(&stack).await?, client.newest_event(&stack).await?);
            self.snapshot = Some(CompanionSnapshot { stack, template, newest_event });
        }
        Ok(self.snapshot.as_ref())
    }

    pub fn forget_snapshot(&mut self) {
        self.snapshot = None;
    }

    pub fn gather(&mut self) {
        self.next_look = self.next_look.max(Some(Instant::now() + GATHERING));
    }

    /// Moves the stack's work on if that is due. Returns how this intent has ended, if it has.
    pub async fn poll(
        &mut self,
        client: CompanionClient<'_>,
        view: &dyn StackView,
        (token, change): (Uuid, impl FnOnce() -> CompanionChange),
    ) -> Result<Option<WriteOutcome>> {
        if !self.ended.contains_key(&token) && !self.waiting.contains_key(&token) {
            self.waiting.insert(token, change());
            self.gather();
        }
        if !self.ended.contains_key(&token) && self.next_look.is_none_or(|due| due <= Instant::now()) {
            self.forget_snapshot();
            // The engine may give up on the intent now, and then no other step must send it.
            self.advance(client, view).await.inspect_err(|_| _ = self.waiting.remove(&token))?;
        }
        Ok(self.ended.remove(&token).inspect(|_| self.gather()))
    }

    fn end(&mut self, token: Uuid, outcome: WriteOutcome) {
        let Some(change) = self.waiting.remove(&token) else { return };
        let outcome = match outcome {
            WriteOutcome::Failed(error) if change.has_replaced => WriteOutcome::Unknown(error),
            outcome => outcome,
        };
        self.ended.insert(token, outcome);
    }

    fn end_all(&mut self, outcome: impl Fn() -> WriteOutcome) {
        self.ended.extend(std::mem::take(&mut self.waiting).into_keys().map(|token| (token, outcome())));
        self.sent = None;
    }

    async fn advance(&mut self, client: CompanionClient<'_>, view: &dyn StackView) -> Result<()> {
        let found = client.find().await?;
        let busy_since = *self.busy_since.get_or_insert_with(Instant::now);
        self.next_look = Some(Instant::now() + pace::delay(busy_since.elapsed()));
        let stack = match found {
            NameHolder::Ours(stack) => stack,
            NameHolder::Another(holder) => {
                self.end_all(|| client.name_is_taken(&holder).into());
                return Ok(());
            }
            NameHolder::Nobody => return self.create(client).await,
        };
        if stack.is_busy() {
            return self.stop_waiting_in_vain(client, view, &stack).await;
        }
        let template = client.template(&stack).await?;
        if !stack.can_be_updated() {
            if let Some(stuck) = self.repairs.try_once(client, &stack, &template).await? {
                // Only a stack that comes to rest shows what a rollback has left of an update.
                let is_open = !template.is_empty() || stack.status.starts_with("UPDATE_");
                let outcome = if is_open { WriteOutcome::Unknown } else { WriteOutcome::Failed };
                self.end_all(|| outcome(stuck.clone()));
            }
            return Ok(());
        }
        let markers: Vec<&String> = self.waiting.values().map(|change| &change.since).collect();
        let has_all =
            |events: &[ResourceEvent]| markers.iter().all(|id| events.iter().any(|it| it.id == **id));
        let mut events = client.events(stack.id(), has_all).await?;
        // One resource's reason is given to the others too, whose records do not know its secrets.
        let scrubber = Scrubber::of(self.waiting.values().flat_map(|change| change.intent.values()));
        events.iter_mut().for_each(|event| event.reason = scrubber.text(&event.reason));
        (self.busy_since, self.has_cancelled, self.repairs) = (None, false, Repairs::default());
        let count = self.waiting.len();
        self.conclude(&stack, &template, &events);
        self.next_look = None;
        // The steps that wait for those which have ended may want to join the next update.
        if self.waiting.len() < count {
            self.gather();
            return Ok(());
        }
        let newest_event = events.into_iter().next().map(|event| event.id).unwrap_or_default();
        self.send(client, view, CompanionSnapshot { stack, template, newest_event }).await
    }

    async fn create(&mut self, client: CompanionClient<'_>) -> Result<()> {
        let first = self.waiting.values().find(|change| change.intent.verb != Verb::Delete);
        let created = match first {
            Some(first) => {
                client.create(&format!("stackledger-{}-{}", first.intent.token, self.repairs.count())).await
            }
            None => Err(failure(format!("the companion stack {} was deleted meanwhile", client.name))),
        };
        match created {
            Err(error) if !error.code.is_inconclusive() => self.end_all(|| error.clone().into()),
            created => created?,
        }
        Ok(())
    }

    /// A deployment that has failed would otherwise wait for signals until they time out.
    async fn stop_waiting_in_vain(
        &mut self,
        client: CompanionClient<'_>,
        view: &dyn StackView,
        stack: &CompanionStack,
    ) -> Result<()> {
        let awaits_signals = |change: &CompanionChange| change.intent.awaits_signals();
        if stack.status == "UPDATE_IN_PROGRESS"
            && view.is_failing()
            && self.waiting.values().any(awaits_signals)
            && !std::mem::replace(&mut self.has_cancelled, true)
            && let Err(error) = client.cancel_update(stack).await
        {
            tracing::info!(%error, "the companion stack's update runs on");
        }
        Ok(())
    }

    /// Ends each intent whose outcome the stack shows.
    fn conclude(&mut self, stack: &CompanionStack, template: &CompanionTemplate, events: &[ResourceEvent]) {
        let failed = self.sent.take().filter(|sent| !template.has(&sent.adds));
        let members = failed.map(|sent| sent.members).unwrap_or_default();
        let mut ended = Vec::new();
        for (token, change) in &mut self.waiting {
            match change.outcome(stack, template, events) {
                Some(outcome) => ended.push((*token, outcome)),
                None if !members.contains(token) => {}
                None if members.len() > 1 && change.goes_on_regardless() && !change.goes_alone => {
                    change.goes_alone = true;
                }
                None => {
                    let own = change.events(events);
                    let start = own.iter().find(|event| event.status.ends_with("ROLLBACK_IN_PROGRESS"));
                    let reason = start.map_or(&stack.reason, |event| &event.reason);
                    let why = first_failure(own.iter()).map_or_else(
                        || format!("CloudFormation rolled its update back: {reason}"),
                        rolled_back,
                    );
                    ended.push((*token, failure(why).into()));
                }
            }
        }
        ended.into_iter().for_each(|(token, outcome)| self.end(token, outcome));
    }

    /// Applies an edit for each member, and ends those for which it fails.
    fn edit(
        &mut self,
        members: &mut Vec<Uuid>,
        template: &mut CompanionTemplate,
        edit: impl Fn(&CompanionChange, &mut CompanionTemplate) -> Result<()>,
    ) {
        members.retain(|token| {
            let mut edited = template.clone();
            let outcome = self.waiting.get(token).map(|change| edit(change, &mut edited));
            match outcome {
                Some(Ok(())) => *template = edited,
                Some(Err(error)) => self.end(*token, WriteOutcome::Failed(error)),
                None => {}
            }
            self.waiting.contains_key(token)
        });
    }

    /// Sends the next update: first whatever must go before the intents, and then the intents themselves.
    async fn send(
        &mut self,
        client: CompanionClient<'_>,
        view: &dyn StackView,
        now: CompanionSnapshot,
    ) -> Result<()> {
        let (stack, mut template) = (&now.stack, now.template.clone());
        let in_vain = self.waiting.iter().filter(|(_, it)| it.intent.awaits_signals() && view.is_failing());
        for token in in_vain.map(|(token, _)| *token).collect::<Vec<_>>() {
            self.end(token, failure("it was not started, as the deployment had failed").into());
        }
        let alone = self.waiting.iter().find(|(_, change)| change.goes_alone).map(|(token, _)| vec![*token]);
        let mut members = alone.unwrap_or_else(|| self.waiting.keys().copied().collect());
        // A create must not get the logical id that a delete frees in the same update.
        members.sort_by_key(|token| self.waiting[token].intent.verb == Verb::Delete);

        release_untracked(&mut template, view);
        if template == now.template {
            if let Some(token) = members.iter().find(|token| self.waiting[token].needs_import(&template)) {
                return self.import(client, *token, &now).await;
            }
            self.edit(&mut members, &mut template, |change, template| change.prepare(template, stack));
        }
        if template == now.template {
            self.edit(&mut members, &mut template, |change, template| change.apply(template, stack));
        }
        if members.is_empty() {
            return Ok(());
        }
        template.keep_outputs_of(|token| view.is_open(token));
        let name = update_name(&now.newest_event, &template);
        let adds = template.mark(&name);
        let answer = client.update(stack, &template, &format!("stackledger-{name}")).await;
        self.note_sent(client, SentUpdate { members, adds }, answer).await
    }

    async fn import(
        &mut self,
        client: CompanionClient<'_>,
        token: Uuid,
        now: &CompanionSnapshot,
    ) -> Result<()> {
        let (change, mut template) = (&self.waiting[&token], now.template.clone());
        let adds = match change.add_existing(&mut template, &now.stack) {
            Ok(logical_id) => logical_id,
            Err(error) => {
                self.end(token, WriteOutcome::Failed(error));
                return Ok(());
            }
        };
        let name = format!("stackledger-{}", update_name(&now.newest_event, &template));
        let object = (&*adds, &*change.intent.record, change.identifier.as_deref().unwrap_or_default());
        let answer = client.import(&now.stack, &template, object, &name).await;
        self.note_sent(client, SentUpdate { members: vec![token], adds }, answer).await
    }

    async fn note_sent(
        &mut self,
        client: CompanionClient<'_>,
        sent: SentUpdate,
        answer: Result<()>,
    ) -> Result<()> {
        self.next_look = Some(Instant::now() + pace::delay(Duration::ZERO));
        let refusal: HandlerError = match answer {
            Ok(()) => {
                self.sent = Some(sent);
                return Ok(());
            }
            Err(error) if error.code.is_inconclusive() => return Err(error),
            Err(error) => error,
        };
        // An earlier request, whose answer was lost, may have arrived only now.
        if matches!(client.find().await?, NameHolder::Ours(stack) if stack.is_busy()) {
            return Ok(());
        }
        match sent.members[..] {
            [token] => self.end(token, WriteOutcome::Failed(failure(refusal.message))),
            _ => self
                .waiting
                .values_mut()
                .for_each(|it| it.goes_alone |= sent.members.contains(&it.intent.token)),
        }
        Ok(())
    }
}
