//! Moving a cell's branch, and waiting for Flux.

use cellwise_api::{Commit, Duration, FluxKind, NoteKind, Reason, Rollout, Step};

use super::{Run, upgrade::Upgraded};
use crate::{
    flux::{self, Graph, Outcome},
    wait::{Stop, Wait, WaitKind, time},
    world::{Effect, MoveBranch, query},
};

impl<'a> Run<'a, '_> {
    /// Reads the cell's branch, and halts if someone else has moved it.
    pub(super) fn tip(&mut self, cell: usize) -> Result<&'a Commit, Stop> {
        let (planned, goal) = (self.planned(cell), self.goal(cell));
        let branch = &planned.cluster.branch;
        let question =
            query::Tip { repository: self.plan.repository.clone(), branch: branch.clone() };
        let tip = self.pass.get(question, Reason::GitUnavailable)?.as_ref();
        // Once the branch has been seen at its goal, even the other commit of ours is someone's push.
        let arrived = self.status.cells[cell].work.rollout.is_some();
        if let Some(tip) = tip
            .filter(|tip| *tip == goal || (!arrived && [&planned.from, &planned.to].contains(tip)))
        {
            self.cell(cell).commit = tip.clone();
            return Ok(tip);
        }
        let (seen, expected) =
            (tip.map_or("deleted", Commit::short), &self.status.cells[cell].commit);
        let message = format!(
            "someone else changed branch {branch}, and that stays: it is {seen}, and should be {expected}; move it back, or abort"
        );
        Wait::new(WaitKind::Obstacle, Reason::ForeignPush, message).stop()
    }

    /// Waits while clients may reach a cell that should be drained, as after drift or a takeover.
    pub(super) fn still_drained(&self, cell: usize) -> Result<(), Stop> {
        if !self.is_drained_for_deploy(cell) {
            return Ok(());
        }
        let gone_at = self.routed()?;
        if self.pass.reached(gone_at) {
            return Ok(());
        }
        let message = format!(
            "{}: the drain's wait started over, and ends at {}",
            self.name(cell),
            time(gone_at)
        );
        Wait::work(Reason::Draining, message).until(gone_at).stop()
    }

    pub(super) fn deploy(&mut self, cell: usize) -> Result<(), Stop> {
        if self.status.cells[cell].work.rollout.is_none() {
            // An upgraded cell then passes through the same wait for Flux, on the commit that it has.
            return match self.upgrade(cell)? {
                Upgraded::Wholly => self.move_branch(cell),
                Upgraded::NotYet => Ok(()),
            };
        }
        self.unpaused()?;
        self.still_drained(cell)?;
        let (graph, goal) = (self.graph(cell)?, self.goal(cell));
        if let Some(repointed) = flux::repointed(&graph) {
            return self.fail(cell, Reason::RolloutFailed, &repointed);
        }
        let patience = self.patience();
        let Some(rollout) = &mut self.work(cell).rollout else { return Ok(()) };
        let progress = flux::progress(&graph, goal, rollout, patience);
        // Flux may first sit out the health checks of the commit that failed.
        let behind = if self.is_forward(cell) { Duration::ZERO } else { graph.longest_run() };
        let deadline = self.deadline(cell, self.spec().rollout_timeout + behind);
        let (awaited, seen) = match &progress.outcome {
            Outcome::Applied => {
                self.tip(cell)?;
                let message = format!("all {} are Ready at {goal}", appliers(&graph));
                self.note(NoteKind::Decision, Reason::Testing, cell, message);
                self.cell(cell).live_since = Some(self.pass.now());
                self.enter(cell, Step::Testing);
                return Ok(());
            }
            Outcome::Failed(object, failure) => {
                // A rollback that has halted goes on once the cause is mended.
                if !self.is_forward(cell) {
                    self.ask_flux(cell, &progress)?;
                }
                return self.fail_rollout(cell, object, failure);
            }
            Outcome::Waiting(awaited, seen) => (awaited, seen),
        };
        let overdue = self.pass.reached(deadline);
        // A source that has fetched something else is how a foreign push shows.
        if overdue || flux::has_fetched_other_than(&graph, goal) {
            self.tip(cell)?;
        }
        if !overdue || !self.is_forward(cell) {
            self.ask_flux(cell, &progress)?;
        }
        if overdue {
            let earlier = self.status.cells[cell].work.rollout.iter().map(|it| &it.last_failure);
            let earlier = earlier
                .filter(|it| !it.is_empty() && it.as_str() != seen)
                .map(|it| format!("; its last failure: {it}"))
                .next()
                .unwrap_or_default();
            let unready = self.unready_workloads(cell, awaited.as_ref())?;
            let what = format!(
                "Flux had not applied {} by {}: {unready}{seen}{earlier}",
                goal.short(),
                time(deadline)
            );
            return self.fail(cell, Reason::RolloutFailed, &what);
        }
        let message = format!(
            "{}: waiting until {} for Flux to apply {}: {seen}",
            self.name(cell),
            time(deadline),
            goal.short()
        );
        Wait::work(Reason::Deploying, message).until(deadline).stop()
    }

    /// Just before its first change, takes a cell back to its drain if that no longer holds.
    pub(super) fn drains_again(&mut self, cell: usize) -> Result<bool, Stop> {
        if !self.is_drained_for_deploy(cell) {
            return Ok(false);
        }
        self.lists()?;
        // The drain judges an overload afresh, and is undone if that lasts.
        let is_in_doubt = self.can_undo(cell)
            && (self.stand_ins_are_down(cell) || self.work(cell).overload.take().is_some());
        let again = is_in_doubt || !self.is_emptied(cell);
        if again {
            self.enter(cell, Step::Draining);
        }
        Ok(again)
    }

    fn move_branch(&mut self, cell: usize) -> Result<(), Stop> {
        let (planned, goal) = (self.planned(cell), self.goal(cell));
        let from = if self.is_forward(cell) { &planned.from } else { &planned.to };
        let (repository, branch) = (self.plan.repository.clone(), planned.cluster.branch.clone());
        let effect = Effect::MoveBranch(MoveBranch {
            repository,
            branch,
            from: from.clone(),
            to: goal.clone(),
        });
        if self.pass.has_done(&effect) || self.tip(cell)? == goal {
            self.cell(cell).commit = goal.clone();
            self.work(cell).deadline = None;
            self.work(cell).rollout = Some(Rollout::new(self.pass.now().to_string()));
            return Ok(());
        }
        if self.drains_again(cell)? {
            return Ok(());
        }
        self.unpaused()?;
        let moving = format!("moving branch {} from {from} to {goal}", planned.cluster.branch);
        if self.work(cell).deadline.is_none() {
            self.deadline(cell, self.spec().rollout_timeout);
            self.note(NoteKind::Effect, Reason::Deploying, cell, &moving);
        }
        if let Err(failure) = self.pass.attempt(effect) {
            let mut outage = Wait::outage(Reason::GitUnavailable, failure);
            if !self.is_forward(cell) && outage.kind == WaitKind::Obstacle {
                let state = if self.is_drained_for_deploy(cell) {
                    "stays drained"
                } else {
                    "keeps the new commit"
                };
                (outage.reason, outage.message) =
                    (Reason::RollbackStuck, format!("{} {state}: {failure}", planned.cluster.name));
            }
            return outage.stop();
        }
        Wait::work(Reason::Deploying, format!("{}: {moving}", planned.cluster.name)).stop()
    }
}

/// How many objects apply the cell's branch.
fn appliers(graph: &Graph<'_>) -> String {
    let kustomizations = format!("{} Kustomizations", graph.count(FluxKind::Kustomization));
    match graph.count(FluxKind::HelmRelease) {
        0 => kustomizations,
        releases => format!("{kustomizations} and {releases} HelmReleases"),
    }
}
