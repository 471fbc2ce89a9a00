//! What a Release leaves on its Environment, and how it ends.

use cellwise_api::{
    CellRecord, CellStatus, DrainedCell, Environment, EnvironmentStatus, Method, Phase, Plan,
    PlannedCell, Reason, Release, ReleaseStatus, Step, Success, Unfinished, Upgraded,
};

use crate::{
    pass::Pass,
    release,
    wait::{Wait, list},
    world::{Effect, Record},
};

/// How many successes an Environment remembers, for `promoteFrom`.
const SUCCESSES_KEPT: usize = 100;

/// Writes the Environment's status ahead of every other effect. Says whether it is stored already.
pub(crate) fn record(
    pass: &Pass<'_>,
    environment: &Environment,
    status: EnvironmentStatus,
) -> Result<bool, Wait> {
    let name = environment.metadata.name.as_deref().and_then(|name| name.parse().ok());
    let Some(name) = name.filter(|_| environment.status.as_ref() != Some(&status)) else {
        return Ok(true);
    };
    let resource_version = environment.metadata.resource_version.clone().unwrap_or_default();
    let effect =
        Effect::Record(Record { environment: name, resource_version, status: Box::new(status) });
    pass.attempt_first(effect)
        .map(|()| false)
        .map_err(|failure| Wait::outage(Reason::HubUnavailable, failure))
}

/// The Environment's status as it must be if this Release vanished now.
pub(super) fn progress(
    release: &Release,
    environment: &Environment,
    plan: &Plan,
    status: &ReleaseStatus,
) -> EnvironmentStatus {
    let mut recorded = environment.status.clone().unwrap_or_default();
    // A cell that may be partly away counts as drained. The next Release makes it so, and starts there.
    let mut away: Vec<DrainedCell> = Vec::new();
    for known in status.routing.away.iter().chain(&status.routing.superseded) {
        if !away.iter().any(|it| it.cell == known.cell) {
            away.push(DrainedCell { returned: 0, probed: false, ..known.clone() });
        }
    }
    let cell = |(planned, cell): (&PlannedCell, &CellStatus)| {
        let old = recorded.cell(&cell.name);
        let earlier =
            old.and_then(|old| old.drained_by.clone()).filter(|_| planned.method != Method::Drain);
        let begun = release.spec.upgrade.zip(cell.upgrade.as_ref().filter(|it| it.touched));
        let begun = begun.map(|(it, progress)| Unfinished {
            component: it.component,
            version: it.version,
            node: progress.node.clone(),
            launched: progress.launched.clone(),
        });
        let is_back = matches!(cell.step, Step::Done | Step::RolledBack);
        CellRecord {
            unfinished: begun.or_else(|| old?.unfinished.clone()).filter(|_| !is_back),
            name: cell.name.clone(),
            commit: cell.commit.clone(),
            replaced: old.and_then(|old| old.replaced.clone()),
            drained_by: away
                .iter()
                .any(|it| it.cell == cell.name)
                .then(|| earlier.unwrap_or_else(|| release::name(release).into())),
        }
    };
    recorded.cells = plan.cells.iter().zip(&status.cells).map(cell).collect();
    let routing = recorded.routing.get_or_insert_default();
    routing.away = away;
    routing.foreign.clone_from(&status.routing.foreign);
    recorded
}

/// Records the outcome on the Environment, and only then ends the Release, whose claim then lapses.
pub(super) fn conclude(
    pass: &Pass<'_>,
    release: &Release,
    environment: &Environment,
    plan: &Plan,
    status: &ReleaseStatus,
) -> Wait {
    let (phase, reason, message) = ending(release, status);
    let mut recorded = progress(release, environment, plan, status);
    remember(release, plan, status, phase == Phase::Succeeded, &mut recorded);
    match record(pass, environment, recorded) {
        Ok(true) => Wait::phase(phase, reason, message),
        Ok(false) => Wait::work(Reason::Concluding, "recording the outcome on the Environment"),
        Err(outage) => outage,
    }
}

fn ending(release: &Release, status: &ReleaseStatus) -> (Phase, Reason, String) {
    let at = |step| status.cells.iter().filter(move |cell| cell.step == step);
    let routing = &status.routing;
    let serves =
        routing.confirmed_at.is_none() || at(Step::Held).any(|cell| cell.quarters > Some(0));
    let held = if serves {
        "recorded as drained but may still serve clients, for the next Release to start with"
    } else {
        "left drained, for the next Release to start with"
    };
    let done = release.spec.upgrade.map_or("on the new commit".into(), |it| format!("on {it}"));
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
    let cells = if cells.is_empty() { "no cell was changed".into() } else { cells.join("; ") };
    match (&status.abort, &status.failure) {
        (Some(_), _) => (Phase::Aborted, Reason::Aborted, format!("aborted; {cells}")),
        (None, Some(failure)) => {
            let undone = at(Step::RolledBack).next().is_some()
                && at(Step::Held).chain(at(Step::Failed)).next().is_none();
            (
                if undone { Phase::RolledBack } else { Phase::Failed },
                failure.reason,
                format!("{cells}. The cause: {}", failure.message),
            )
        }
        (None, None) => {
            let done = if release.spec.rollback_of.is_some() { "undone" } else { "released" };
            (Phase::Succeeded, Reason::Succeeded, format!("{done}; {cells}"))
        }
    }
}

/// What later Releases need to know. Applying it twice changes nothing more.
fn remember(
    release: &Release,
    plan: &Plan,
    status: &ReleaseStatus,
    succeeded: bool,
    recorded: &mut EnvironmentStatus,
) {
    let (name, time) = (release::name(release), status.completed_at.unwrap_or_default());
    let changed = || status.cells.iter().filter(|cell| cell.commit != cell.previous_commit);
    if release.spec.rollback_of.is_some() {
        recorded
            .succeeded
            .retain(|success| !changed().any(|cell| cell.previous_commit == success.commit));
    }
    // A rollback that stopped halfway leaves its Release the latest, so that it can be tried again.
    if changed().next().is_some() && (succeeded || release.spec.commit.is_some()) {
        recorded.latest_release = Some(name.into());
        for ((planned, cell), record) in
            plan.cells.iter().zip(&status.cells).zip(&mut recorded.cells)
        {
            let earlier = record.replaced.take();
            record.replaced = if cell.commit == cell.previous_commit {
                // An earlier Release of the same commit brought it here, and the two are undone as one.
                earlier.filter(|_| release.spec.commit.as_ref() == Some(&cell.commit))
            } else if planned.method == Method::Inherited
                && release.spec.commit.is_some()
                && !recorded.succeeded.iter().any(|success| success.commit == cell.previous_commit)
            {
                // It was found drained on a commit that never succeeded, so that is what failed.
                earlier.or(Some(cell.previous_commit.clone()))
            } else {
                Some(cell.previous_commit.clone())
            };
        }
    }
    if !succeeded {
        return;
    }
    recorded.last_success = Some(time);
    if let Some(upgrade) = release.spec.upgrade {
        let (component, version) = (upgrade.component, upgrade.version);
        recorded.upgraded.retain(|it| (it.component, it.version) != (component, version));
        recorded.upgraded.push(Upgraded { component, version, release: name.into() });
        recorded.upgraded.drain(..recorded.upgraded.len().saturating_sub(SUCCESSES_KEPT));
    }
    if let Some(commit) = &release.spec.commit {
        recorded.succeeded.retain(|success| success.commit != *commit);
        recorded.succeeded.push(Success { commit: commit.clone(), release: name.into(), time });
        recorded.succeeded.drain(..recorded.succeeded.len().saturating_sub(SUCCESSES_KEPT));
    }
}
