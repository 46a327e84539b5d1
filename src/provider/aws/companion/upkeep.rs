//! What a companion stack needs besides its intents: repair when it is stuck, letting go of objects that the
//! ledger no longer tracks, and deletion when it is empty. None of this changes an object.

use std::time::Duration;

use tokio::time::sleep;

use super::change::failure;
use super::client::{CompanionClient, CompanionStack, NameHolder};
use super::outputs::SENSITIVE;
use super::template::CompanionTemplate;
use crate::model::seal::sha256;
use crate::model::state::Policy;
use crate::provider::aws::pace;
use crate::provider::controller::Result;
use crate::provider::{HandlerError, StackView};

/// The same update of a stack in the same state has the same name, which is also its request's token.
pub fn update_name(newest_event: &str, template: &CompanionTemplate) -> String {
    sha256(format!("{newest_event}{}", template.body()))[..24].to_owned()
}

/// Takes the next of the two steps that let go of untracked objects: a `Retain` policy, and then the removal.
pub fn release_untracked(template: &mut CompanionTemplate, view: &dyn StackView) {
    let untracked = template.objects().filter(|(_, object)| !view.is_in_companion(*object));
    for id in untracked.map(|(id, _)| id.to_owned()).collect::<Vec<_>>() {
        match template.retains(&id) {
            true => template.remove(&id),
            false => template.set_deletion_policy(&id, Policy::Retain),
        }
    }
}

/// How often this process has tried to bring a stuck stack back.
#[derive(Default)]
pub struct Repairs(usize);

impl Repairs {
    pub fn count(&self) -> usize {
        self.0
    }

    /// Starts the repair of a stack that takes no update. If there is none left to try, says what to do.
    pub async fn try_once(
        &mut self,
        client: CompanionClient<'_>,
        stack: &CompanionStack,
        template: &CompanionTemplate,
    ) -> Result<Option<HandlerError>> {
        let (name, is_rollback) = (client.name, stack.status == "UPDATE_ROLLBACK_FAILED");
        let is_useless = template.is_empty() && !stack.status.starts_with("UPDATE_");
        if self.0 == 0 && (is_rollback || is_useless) {
            if is_rollback {
                client.continue_rollback(stack).await?
            } else {
                client.delete(stack).await?
            }
            self.0 += 1;
            return Ok(None);
        }
        let events = client.events(stack.id(), |_| true).await?;
        let failed = events.iter().find(|it| it.status.ends_with("_FAILED") && it.logical_id != name);
        let cause = failed.map_or(stack.reason.clone(), |it| format!("{}: {}", it.logical_id, it.reason));
        let culprit = failed.map_or("LOGICAL_ID", |event| &event.logical_id);
        let way_out = match stack.status.as_str() {
            "UPDATE_ROLLBACK_FAILED" => format!(
                "or skip that resource with `aws cloudformation continue-update-rollback --stack-name {name} \
                 --resources-to-skip {culprit}`"
            ),
            "DELETE_FAILED" => format!(
                "or keep that resource with `aws cloudformation delete-stack --stack-name {name} \
                 --retain-resources {culprit}`"
            ),
            _ if is_useless => "such as a role that CloudFormation cannot assume".to_owned(),
            _ => format!("and run `aws cloudformation rollback-stack --stack-name {name}`"),
        };
        Ok(Some(failure(format!(
            "the companion stack {name} is {} ({cause}). Fix the cause, {way_out}; then run the command again",
            stack.status
        ))))
    }
}

/// Brings a companion in line with the ledger while no step is running. `is_needed` says that a record still
/// names it, as one does whose delete has failed.
pub async fn tidy(client: CompanionClient<'_>, view: &dyn StackView, is_needed: bool) -> Result<()> {
    let (mut repairs, mut expected, mut has_deleted) = (Repairs::default(), None::<String>, false);
    loop {
        let at_rest = async || {
            Ok(match client.find().await? {
                NameHolder::Ours(stack) => (!stack.is_busy()).then_some(Some(stack)),
                _ => Some(None),
            })
        };
        let what = format!("the companion stack {}", client.name);
        let Some(stack) = client.account.pace.until(&what, at_rest).await? else { return Ok(()) };
        let held = client.template(&stack).await?;
        view.confirm().await?;
        if !stack.can_be_updated() {
            repairs.try_once(client, &stack, &held).await?.map_or(Ok(()), Err)?;
        } else if expected.take().is_some_and(|placeholder| !held.has(&placeholder)) || has_deleted {
            return Err(failure(format!("{what} is {} after a change: {}", stack.status, stack.reason)));
        } else if held.is_empty() && !is_needed {
            client.delete(&stack).await?;
            has_deleted = true;
        } else {
            let mut template = held.clone();
            release_untracked(&mut template, view);
            if template == held && !held.output_names().any(|name| name.ends_with(SENSITIVE)) {
                return Ok(());
            }
            template.keep_outputs_of(|token| view.is_open(token));
            if template == held {
                return Ok(());
            }
            let name = update_name(&client.newest_event(&stack).await?, &template);
            expected = Some(template.mark(&name));
            client.update(&stack, &template, &format!("stackledger-{name}")).await?;
        }
        sleep(pace::delay(Duration::ZERO)).await;
    }
}
