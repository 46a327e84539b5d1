//! Runs a DAG: each step as soon as its own dependencies have ended, never in waves.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use petgraph::Direction::Incoming;
use petgraph::graph::NodeIndex;
use tokio::sync::Semaphore;

use crate::ledger::Result;
use crate::model::plan::{Dag, Step};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepOutcome {
    Done,
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AfterFailure {
    /// No new step starts.
    Stop,
    /// Only the steps that wait for the failed one are left out.
    GoOn,
}

#[derive(Debug, PartialEq, Eq)]
pub struct DagOutcome {
    pub failed: bool,
    /// Steps that could have run were not started, because `stop` said so.
    pub stopped: bool,
}

/// `start` gives None for a step with nothing to do. Running steps always finish, even when the ledger
/// has failed: a call that is abandoned is one more in doubt. `shared` bounds the steps of several stacks.
pub async fn run<F: Future<Output = Result<StepOutcome>>>(
    dag: &Dag,
    (concurrency, shared): (usize, Option<&Semaphore>),
    after_failure: AfterFailure,
    stop: impl Fn() -> bool,
    start: impl Fn(Step) -> Option<F>,
) -> Result<DagOutcome> {
    let mut waiting_for: Vec<usize> =
        dag.node_indices().map(|node| dag.neighbors_directed(node, Incoming).count()).collect();
    let mut ready: VecDeque<NodeIndex> =
        dag.node_indices().filter(|node| waiting_for[node.index()] == 0).collect();
    let mut release = |node: NodeIndex, ready: &mut VecDeque<NodeIndex>| {
        for next in dag.neighbors(node) {
            waiting_for[next.index()] -= 1;
            if waiting_for[next.index()] == 0 {
                ready.push_back(next);
            }
        }
    };
    let (stop, is_halted) = (&stop, &AtomicBool::new(false));
    let mut running = FuturesUnordered::new();
    let (mut progress, mut broken) = (DagOutcome { failed: false, stopped: false }, None);
    let halts = |progress: &DagOutcome, broken: &Option<_>| {
        broken.is_some() || (progress.failed && after_failure == AfterFailure::Stop)
    };
    loop {
        let halted = halts(&progress, &broken);
        is_halted.store(halted, Ordering::Relaxed);
        while !halted && !progress.stopped && running.len() < concurrency.max(1) {
            let Some(node) = ready.pop_front() else { break };
            match start(dag[node]) {
                None => release(node, &mut ready),
                Some(_) if stop() => progress.stopped = true,
                Some(step) => running.push(async move {
                    let Some(shared) = shared else { return Some((node, step.await)) };
                    let _turn = shared.acquire().await;
                    if is_halted.load(Ordering::Relaxed) || stop() { None } else { Some((node, step.await)) }
                }),
            }
        }
        let mut ended = running.next().await;
        if ended.is_none() {
            return broken.map_or(Ok(progress), Err);
        }
        while let Some(step) = ended {
            match step {
                Some((node, Ok(StepOutcome::Done))) => release(node, &mut ready),
                Some((_, Ok(StepOutcome::Failed))) => progress.failed = true,
                Some((_, Err(error))) => broken = broken.or(Some(error)),
                None => progress.stopped |= !halted,
            }
            if halts(&progress, &broken) != halted {
                break;
            }
            ended = running.next().now_or_never().flatten();
        }
    }
}
