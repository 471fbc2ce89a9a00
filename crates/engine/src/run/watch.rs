//! Reading and asking a cell's Flux, and watching it once it has applied the commit.

use cellwise_api::{Asked, Method, Reason, Rollout, Step};

use super::{Run, judge::Released};
use crate::{
    flux::{self, Following, Graph, Outcome, Patience, Progress},
    pass::{Need, all},
    wait::{Stop, Wait, WaitKind, list, waiting},
    world::{Effect, FluxObjects, FluxRef, Reconcile, query},
};

/// What a look at a deployed cell's Flux has found.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Deployed {
    Still,
    /// It has failed for good, and the cell has been turned back.
    NoLonger,
}

impl<'p> Run<'_, 'p> {
    pub(super) fn graph(&self, cell: usize) -> Result<Graph<'p>, Stop> {
        let (cluster, direction) = (&self.planned(cell).cluster, self.status.cells[cell].direction);
        let state =
            self.pass.get(query::Flux { cluster: cluster.clone() }, Reason::CellUnavailable)?;
        let (repository, release) = (&self.plan.repository, &self.release.spec);
        Ok(Graph::of(state, Following::of(cluster, repository, self.spec(), release, direction)))
    }

    pub(super) fn patience(&self) -> Patience {
        Patience { now: self.pass.clock.pass_began, grace: self.spec().rollout_grace }
    }

    /// Makes the requests that are due, and wakes for the next.
    pub(super) fn ask_flux(&self, cell: usize, progress: &Progress) -> Result<(), Stop> {
        progress.wake_at.into_iter().for_each(|time| self.pass.wake_at(time));
        let rollout = self.status.cells[cell].work.rollout.as_ref();
        let Some(rollout) = rollout.filter(|_| !progress.requests.is_empty()) else {
            return Ok(());
        };
        let asked = self.pass.attempt(Effect::Reconcile(Reconcile {
            cluster: self.planned(cell).cluster.clone(),
            objects: FluxObjects::Each(progress.requests.clone()),
            token: rollout.token.clone(),
        }));
        asked.map_err(|failure| Wait::outage(Reason::CellUnavailable, failure).into())
    }

    /// What an object's workloads say of themselves, as the start of a message. Flux's own words
    /// for a health check that timed out may name none of them.
    pub(super) fn unready_workloads(
        &self,
        cell: usize,
        owner: Option<&FluxRef>,
    ) -> Result<String, Need> {
        let Some(owner) = owner.cloned() else { return Ok(String::new()) };
        let cluster = self.planned(cell).cluster.clone();
        Ok(match self.pass.ask(query::UnreadyWorkloads { cluster, owner })? {
            Ok(unready) if !unready.is_empty() => format!("{}; ", list(unready)),
            _ => String::new(),
        })
    }

    pub(super) fn fail_rollout(
        &mut self,
        cell: usize,
        object: &FluxRef,
        failure: &str,
    ) -> Result<(), Stop> {
        self.tip(cell)?;
        let (goal, unready) =
            (self.goal(cell).short(), self.unready_workloads(cell, Some(object))?);
        self.fail(cell, Reason::RolloutFailed, &format!("Flux fails on {goal}: {unready}{failure}"))
    }

    /// Waits unless the cell still runs the commit that it was seen to apply.
    pub(super) fn still_deployed(&mut self, cell: usize) -> Result<Deployed, Stop> {
        let (graph, goal, patience) = (self.graph(cell)?, self.goal(cell), self.patience());
        let may_turn_back = self.may_turn_back_for_flux(cell);
        if let Some(repointed) = flux::repointed(&graph) {
            if self.status.cells[cell].step == Step::Done {
                return self.no_longer_ready(cell, &repointed);
            }
            return self.fail(cell, Reason::RolloutFailed, &repointed).map(|()| Deployed::NoLonger);
        }
        // A released cell has put its rollout away, and needs one only while something fails.
        let fresh = Rollout { asked: Asked::Everything, ..Rollout::new(patience.now.to_string()) };
        let rollout = self.work(cell).rollout.get_or_insert(fresh);
        let progress = flux::watch(&graph, goal, rollout, patience);
        if rollout.retries.is_empty() && self.status.cells[cell].step == Step::Done {
            self.work(cell).rollout = None;
        }
        match &progress.outcome {
            Outcome::Applied => Ok(Deployed::Still),
            Outcome::Failed(object, failure) if may_turn_back => {
                self.fail_rollout(cell, object, failure).map(|()| Deployed::NoLonger)
            }
            Outcome::Failed(_, seen) | Outcome::Waiting(_, seen) => {
                if flux::has_left(&graph, goal) && self.status.cells[cell].step != Step::Done {
                    self.tip(cell)?;
                }
                self.ask_flux(cell, &progress)?;
                self.no_longer_ready(cell, seen)
            }
        }
    }

    /// A released stateful cell goes back only at a person's word, and so does an undone commit.
    fn may_turn_back_for_flux(&self, cell: usize) -> bool {
        self.status.cells[cell].step != Step::Done
            || (self.planned(cell).method != Method::Stateful
                && self.release.spec.rollback_of.is_none())
    }

    fn no_longer_ready<T>(&self, cell: usize, seen: &str) -> Result<T, Stop> {
        let (name, goal) = (self.name(cell), self.goal(cell).short());
        let message = format!("{name} is no longer Ready at {goal}: {seen}");
        Wait::new(WaitKind::Outage, Reason::CellUnavailable, message).stop()
    }

    /// Cells already released stay watched. One in which Flux fails freezes exposure, and one that
    /// cannot be seen to run the commit keeps the Release from succeeding.
    pub(super) fn watch_released_cells(&mut self) -> Result<Released, Stop> {
        self.unconfirmed = None;
        if self.is_ending() {
            return Ok(Released::NoneFailed);
        }
        let is_released = |cell: &usize| self.status.cells[*cell].step == Step::Done;
        let released: Vec<_> = (0..self.plan.cells.len()).filter(is_released).collect();
        let read = |cell: &usize| {
            self.pass.ask(query::Flux { cluster: self.planned(*cell).cluster.clone() })
        };
        all(released.iter().map(read))?;
        for cell in released {
            match waiting(self.still_deployed(cell))? {
                Ok(Deployed::Still) => {}
                Ok(Deployed::NoLonger) => return Ok(Released::OneFailed),
                Err(mut wait) => {
                    wait.message += "; mend that, name the object in ignore, mark the cell outOfService, or abort";
                    let is_failing = self.status.cells[cell].work.rollout.is_some();
                    if is_failing && self.release.spec.rollback_of.is_none() {
                        self.frozen.get_or_insert(wait.clone());
                    }
                    self.unconfirmed.get_or_insert(wait);
                }
            }
        }
        Ok(Released::NoneFailed)
    }
}
