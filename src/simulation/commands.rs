//! The commands on one stack, each held to what its status promises.

use std::collections::BTreeMap;
use std::sync::Arc;

use rand::RngExt;

use super::sketch::Sketch;
use super::{Simulation, Verdict, ensure};
use crate::app::Change;
use crate::engine::{ChangeRequest, DeploymentOutcome, RequestKind};
use crate::model::point::Point;
use crate::model::state::{OnFailure, Phase, PlanOptions, State, Status};
use crate::model::template::{Document, SourceFile};

/// No status if the command was refused or cut short.
type Ended = Result<Option<Status>, String>;

pub fn document(name: &str, text: &str) -> Arc<Document> {
    Arc::new(Document::parse(SourceFile::decode(name, text.as_bytes()).unwrap()).unwrap())
}

impl Simulation {
    pub async fn deploy(
        &mut self,
        stack: &'static str,
        sketch: &Sketch,
        mut moves: BTreeMap<String, String>,
        on_failure: OnFailure,
    ) -> Ended {
        moves.retain(|from, to| {
            let wanted = sketch.items_of(stack).find(|(_, item)| item.address == *to).map(|it| it.1.kind());
            self.states[stack].objects.at(from).is_some_and(|it| Some(it.resource_type.as_str()) == wanted)
        });
        let named = sketch.items_of(stack).filter(|(_, item)| item.name.is_some());
        let delete_first = named.map(|(_, item)| item.address.clone()).collect();
        let template = sketch.template(stack);
        let title = format!("deploy {stack} {on_failure:?} {moves:?} {template}");
        let kind = RequestKind::Deploy { document: document("sim.json", &template), tags: None };
        let options = PlanOptions { moves, delete_first, ..PlanOptions::default() };
        let request = ChangeRequest { options, ..ChangeRequest::new(stack, kind) };
        self.aim_for(stack, sketch, &title, request, on_failure).await
    }

    pub async fn roll_back(&mut self, stack: &'static str, number: i64, on_failure: OnFailure) -> Ended {
        let request = ChangeRequest::new(stack, RequestKind::Rollback(Some(Point::Deployment(number))));
        let earlier = self.releases[&(stack, number)].clone();
        self.aim_for(stack, &earlier, &format!("rollback {stack} to {number}"), request, on_failure).await
    }

    pub async fn destroy(&mut self, stack: &'static str) -> Ended {
        let request = ChangeRequest::new(stack, RequestKind::Destroy);
        self.aim_for(stack, &Sketch::default(), &format!("destroy {stack}"), request, OnFailure::Rollback)
            .await
    }

    /// Runs a change, perhaps resumes it, and holds the world to what its status promises.
    async fn aim_for(
        &mut self,
        stack: &'static str,
        sketch: &Sketch,
        title: &str,
        request: ChangeRequest,
        on_failure: OnFailure,
    ) -> Ended {
        let (before, world_before) = (self.states[stack].clone(), self.share_of(stack));
        let outcome = self.run(title, Change::Stack(request), on_failure).await?.pop();
        let Some(outcome) = self.perhaps_resume(stack, &before, outcome).await? else { return Ok(None) };
        self.check_success(stack, sketch, &outcome)?;
        if outcome.status == Status::RolledBack && before.intents.is_empty() {
            let (state, ours) = (&self.states[stack], self.share_of(stack));
            let addresses =
                |state: &State| state.objects.live().map(|record| record.address.clone()).collect::<Vec<_>>();
            ensure(addresses(state) == addresses(&before), || "the undo left other resources".into())?;
            // Only what was deleted ahead of its replacement may come back as another object.
            let lost_any = before.objects.all().any(|old| state.objects.get(old.record.object).is_none());
            ensure(lost_any || ours == world_before, || {
                format!("the undo left {ours:?}\nof {world_before:?}")
            })?;
            self.note("recreated by an undo", lost_any);
        }
        Ok(Some(outcome.status))
    }

    /// Goes on with a deployment begun since `before`, which a cut or a lack of consent has left open.
    pub async fn perhaps_resume(
        &mut self,
        stack: &'static str,
        before: &State,
        mut outcome: Option<DeploymentOutcome>,
    ) -> Result<Option<DeploymentOutcome>, String> {
        while let Some(open) = self.states[stack].open_deployment().filter(|it| it.started_seq > before.seq)
            && self.chance.random_bool(0.75)
        {
            self.seen.insert(format!("resumed in {:?}", open.phase));
            // So that an undo meets what an earlier process made.
            if self.is_user_fickle && open.phase == Phase::Forward && self.chance.random_bool(0.6) {
                self.cloud.world().fault_rate = 0.7;
            }
            let resume = Change::Resume(stack.into());
            outcome = self.run(&format!("resume {stack}"), resume, OnFailure::Rollback).await?.pop();
        }
        Ok(outcome)
    }

    pub fn check_success(&mut self, stack: &'static str, sketch: &Sketch, it: &DeploymentOutcome) -> Verdict {
        if it.status == Status::Succeeded && it.in_doubt.is_empty() {
            self.check_deployed(stack, sketch)?;
            self.releases.extend(it.deployment.map(|(number, _)| ((stack, number), sketch.clone())));
        }
        Ok(())
    }
}
