//! What a Release leaves on its Environment, and how it ends.

use cellwise_api::{
    CellRecord, CellStatus, Change, Commit, DrainedCell, Environment, EnvironmentStatus, Method,
    Phase, Plan, PlannedCell, Reason, Release, ReleaseStatus, Step, Success, Unfinished, Upgraded,
};

use crate::{
    claim::{Stored, store_status},
    pass::Pass,
    request,
    text::list,
    wait::{Ending, WaitingOn},
};

/// How many successes an Environment remembers, for `promoteFrom`.
const SUCCESSES_KEPT: usize = 100;

/// Writes a Release's progress and outcome into its Environment's status.
#[derive(Clone, Copy)]
pub(super) struct Recorder<'p> {
    pub pass: &'p Pass<'p>,
    pub release: &'p Release,
    pub change: Change<'p>,
    pub environment: &'p Environment,
    pub plan: &'p Plan,
}

impl Recorder<'_> {
    pub fn store_progress(self, status: &ReleaseStatus) -> Result<Stored, WaitingOn> {
        store_status(self.pass, self.environment, self.progress(status))
    }

    /// Stores the outcome on the Environment, and only then ends the Release, whose claim then lapses.
    pub fn conclude(self, status: &ReleaseStatus) -> WaitingOn {
        let succeeded = status.abort.is_none() && status.failure.is_none();
        let mut recorded = self.progress(status);
        self.remember_changes(status, succeeded, &mut recorded);
        if succeeded {
            self.remember_success(status, &mut recorded);
        }
        match store_status(self.pass, self.environment, recorded) {
            Ok(Stored::Already) => ending(self.change, status).into(),
            Ok(Stored::NotYet) => WaitingOn::Conclusion,
            Err(outage) => outage,
        }
    }

    /// The Environment's status as it must be if this Release vanished now.
    fn progress(self, status: &ReleaseStatus) -> EnvironmentStatus {
        let mut recorded = self.environment.status.clone().unwrap_or_default();
        // A cell that may be partly drained counts as drained. The next Release makes it so, and starts there.
        let mut drained: Vec<DrainedCell> = Vec::new();
        for known in status.routing.away.iter().chain(&status.routing.superseded) {
            if !drained.iter().any(|listed| listed.cell == known.cell) {
                drained.push(DrainedCell { returned: 0, probed: false, ..known.clone() });
            }
        }
        let cell = |(planned, cell): (&PlannedCell, &CellStatus)| {
            let old = recorded.cell(&cell.name);
            let earlier_drain = old.and_then(|old| old.drained_by.clone());
            let earlier_drain = earlier_drain.filter(|_| planned.method != Method::Drain);
            let is_drained = drained.iter().any(|drained| drained.cell == cell.name);
            let is_back = matches!(cell.step, Step::Done | Step::RolledBack);
            let unfinished = self.begun_upgrade(cell).or_else(|| old?.unfinished.clone());
            CellRecord {
                unfinished: unfinished.filter(|_| !is_back),
                name: cell.name.clone(),
                commit: cell.commit.clone(),
                replaced: old.and_then(|old| old.replaced.clone()),
                drained_by: is_drained
                    .then(|| earlier_drain.unwrap_or_else(|| request::name(self.release).into())),
            }
        };
        recorded.cells = self.plan.cells.iter().zip(&status.cells).map(cell).collect();
        let routing = recorded.routing.get_or_insert_default();
        routing.away = drained;
        routing.foreign.clone_from(&status.routing.foreign);
        recorded
    }

    fn begun_upgrade(self, cell: &CellStatus) -> Option<Unfinished> {
        let Change::Upgrade(upgrade) = self.change else { return None };
        let progress = cell.upgrade.as_ref().filter(|progress| progress.touched)?;
        Some(Unfinished {
            component: upgrade.component,
            version: upgrade.version,
            node: progress.node.clone(),
            launched: progress.launched.clone(),
        })
    }

    /// What a later `rollbackOf` needs to know. Applying it twice changes nothing more.
    fn remember_changes(
        self,
        status: &ReleaseStatus,
        succeeded: bool,
        recorded: &mut EnvironmentStatus,
    ) {
        let changed = || status.cells.iter().filter(|cell| cell.commit != cell.previous_commit);
        let released = match self.change {
            Change::Commit(commit) => Some(commit),
            Change::RollbackOf(_) => {
                let is_undone =
                    |commit: &Commit| changed().any(|cell| cell.previous_commit == *commit);
                recorded.succeeded.retain(|success| !is_undone(&success.commit));
                None
            }
            Change::Upgrade(_) => None,
        };
        // A rollback that stopped halfway leaves its Release the latest, so that it can be tried again.
        if changed().next().is_none() || !(succeeded || released.is_some()) {
            return;
        }
        recorded.latest_release = Some(request::name(self.release).into());
        let cells = self.plan.cells.iter().zip(&status.cells);
        for ((planned, cell), record) in cells.zip(&mut recorded.cells) {
            let earlier = record.replaced.take();
            record.replaced = if cell.commit == cell.previous_commit {
                // An earlier Release of the same commit brought it here, and the two are undone as one.
                earlier.filter(|_| released == Some(&cell.commit))
            } else if planned.method == Method::Inherited
                && released.is_some()
                && !recorded.succeeded.iter().any(|success| success.commit == cell.previous_commit)
            {
                // It was found drained on a commit that never succeeded, so that is what failed.
                earlier.or(Some(cell.previous_commit.clone()))
            } else {
                Some(cell.previous_commit.clone())
            };
        }
    }

    fn remember_success(self, status: &ReleaseStatus, recorded: &mut EnvironmentStatus) {
        let release = request::name(self.release).into();
        let time = status.completed_at.unwrap_or_default();
        recorded.last_success = Some(time);
        match self.change {
            Change::Commit(commit) => {
                let succeeded = &mut recorded.succeeded;
                succeeded.retain(|success| success.commit != *commit);
                succeeded.push(Success { commit: commit.clone(), release, time });
                succeeded.drain(..succeeded.len().saturating_sub(SUCCESSES_KEPT));
            }
            Change::Upgrade(&cellwise_api::Upgrade { component, version, .. }) => {
                let upgraded = &mut recorded.upgraded;
                upgraded.retain(|old| old.component != component || old.version != version);
                upgraded.push(Upgraded { component, version, release });
                upgraded.drain(..upgraded.len().saturating_sub(SUCCESSES_KEPT));
            }
            Change::RollbackOf(_) => {}
        }
    }
}

fn ending(change: Change<'_>, status: &ReleaseStatus) -> Ending {
    let any_at = |step| status.cells.iter().any(|cell| cell.step == step);
    let cells = summary_of_cells(change, status);
    let (phase, reason, summary) = match (&status.abort, &status.failure, change) {
        (Some(_), ..) => (Phase::Aborted, Reason::Aborted, format!("aborted; {cells}")),
        (None, Some(failure), _) => {
            let is_undone =
                any_at(Step::RolledBack) && !any_at(Step::Held) && !any_at(Step::Failed);
            let phase = if is_undone { Phase::RolledBack } else { Phase::Failed };
            (phase, failure.reason, format!("{cells}. The cause: {}", failure.message))
        }
        (None, None, Change::RollbackOf(_)) => {
            (Phase::Succeeded, Reason::Succeeded, format!("undone; {cells}"))
        }
        (None, None, Change::Commit(_) | Change::Upgrade(_)) => {
            (Phase::Succeeded, Reason::Succeeded, format!("released; {cells}"))
        }
    };
    Ending::Finished { phase, reason, summary }
}

fn summary_of_cells(change: Change<'_>, status: &ReleaseStatus) -> String {
    let at = |step| status.cells.iter().filter(move |cell| cell.step == step);
    let may_serve =
        status.routing.confirmed_at.is_none() || at(Step::Held).any(|cell| cell.quarters > Some(0));
    let held = if may_serve {
        "recorded as drained but may still serve clients, for the next Release to start with"
    } else {
        "left drained, for the next Release to start with"
    };
    let done = match change {
        Change::Upgrade(upgrade) => format!("on {upgrade}"),
        Change::Commit(_) | Change::RollbackOf(_) => "on the new commit".into(),
    };
    let outcomes = [
        (Step::Done, done.as_str()),
        (Step::RolledBack, "rolled back"),
        (Step::Held, held),
        (Step::Failed, "left as it is"),
        (Step::OutOfService, "out of service"),
    ];
    let outcomes = outcomes.into_iter().filter(|(step, _)| at(*step).next().is_some());
    let cells: Vec<_> = outcomes
        .map(|(step, state)| format!("{state}: {}", list(at(step).map(|cell| &cell.name))))
        .collect();
    if cells.is_empty() { "no cell was changed".into() } else { cells.join("; ") }
}
