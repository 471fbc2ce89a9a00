//! A Release before its start: the queue, the plan, preflight, approval and the claim.
//!
//! Nothing here touches the fleet. All of it is worked out again on every pass, the one after the
//! claim included, so the plan that is frozen was checked while nobody else could change anything.

mod layout;
mod plan;
mod queue;
mod survey;

use cellwise_api::{
    CheckName, CheckResult, Claim, Environment, EnvironmentStatus, Method, NoteKind, Phase, Reason,
    Release, ReleaseStatus, RoutingRecord, RoutingStatus,
};

use crate::{
    approval,
    fleet::Fleet,
    pass::{Need, Pass},
    preflight::{Checks, Findings, Occasion},
    release::{self, wants_abort},
    run,
    wait::{Stop, Wait, WaitKind, list, waiting},
    window,
    world::{Effect, has_finalizer},
};
pub(crate) use layout::check_layout;
pub use survey::survey;

pub(crate) fn advance(
    pass: &Pass<'_>,
    release: &Release,
    environment: Option<&Environment>,
    status: &mut ReleaseStatus,
) -> Result<Wait, Need> {
    if wants_abort(release) {
        return Ok(Wait::phase(
            Phase::Aborted,
            Reason::Aborted,
            "aborted before it changed anything",
        ));
    }
    let Some(environment) = environment else {
        let name = &release.spec.environment;
        let message = format!(
            "there is no Environment {name} in this namespace; create it, or a Release that names another"
        );
        return Ok(Wait::phase(Phase::Blocked, Reason::EnvironmentMissing, message));
    };
    // It is compared with the times of later successes, and the clock may have been set back.
    status.requested_at = status.requested_at.min(Some(pass.clock.pass_began));
    let recorded = environment.status.clone().unwrap_or_default();
    let claimed = recorded.claim.as_ref().is_some_and(|claim| claim.uid == release::uid(release));
    // A write that gives up the claim may still be on its way. So after any wait the claim is
    // written anew, which makes that write a conflict.
    let attempt = status.claim_attempt.take().or_else(|| release.metadata.resource_version.clone());
    match waiting(prepare(pass, release, environment, claimed, status))? {
        Ok(routing) => {
            status.claim_attempt.clone_from(&attempt);
            let claim = Claim {
                name: release::name(release).into(),
                uid: release::uid(release).into(),
                attempt,
            };
            let wanted =
                EnvironmentStatus { claim: Some(claim), routing: Some(routing), ..recorded };
            Ok(claim_and_start(pass, release, environment, wanted, status))
        }
        Err(wait) if claimed => {
            // A Release that cannot start must not be in the way of one that can.
            let given_up =
                run::record(pass, environment, EnvironmentStatus { claim: None, ..recorded });
            Ok(given_up.err().unwrap_or(wait))
        }
        Err(wait) => Ok(wait),
    }
}

/// Everything that must hold for the start. Returns the routing to restore.
fn prepare(
    pass: &Pass<'_>,
    release: &Release,
    environment: &Environment,
    claimed: bool,
    status: &mut ReleaseStatus,
) -> Result<RoutingRecord, Stop> {
    let spec = &release.spec;
    if spec.suspend {
        return Wait::phase(
            Phase::Suspended,
            Reason::Suspended,
            "suspended before its start; clear spec.suspend to go on",
        )
        .stop();
    }
    let mut found = Findings::default();
    let running = if claimed { None } else { queue::running(pass, environment)? };
    if !spec.dry_run && !claimed {
        queue::wait_for_turn(pass, release, environment, running, status)?;
    }
    let busy = |name| format!("Release {name} is under way; wait for it to end");
    found.add(
        CheckName::NoOtherRelease,
        None,
        running.map_or(Ok("no other Release is under way".into()), |it| Err(busy(it))),
    );

    let (members, zones) =
        (plan::members(pass, release, environment), layout::read(pass, release, environment));
    let (members, zones) = (members?, zones?);
    let lists = zones.lists();
    let mut fleet =
        Fleet { members, away: zones.record.away.clone(), lists: &lists, foreign: Vec::new() };
    // The last cell in service cannot finish a drain that an abort left half done.
    if let Some(last) = fleet.members.iter().position(|it| spec.in_place && fleet.still_serves(it))
    {
        fleet.members[last].method = Method::InPlace;
        let name = &fleet.members[last].cluster.name;
        fleet.away.retain(|away| away.cell != *name);
    }
    zones.check(&fleet, &mut found);
    let repository = &environment.spec.repository;
    let mut found = Checks {
        pass,
        release,
        environment,
        repository,
        fleet: &fleet,
        occasion: Occasion::Start,
        found,
    }
    .run()?;
    status.plan = plan::plan(release, environment, &fleet, zones.ttl, &mut found);
    status.cells = status
        .plan
        .iter()
        .flat_map(|plan| &plan.cells)
        .map(|cell| plan::progress(cell, &fleet, environment))
        .collect();
    found.conclude(pass, release, Occasion::Start, status)?;
    if status.plan.is_none() {
        return Wait::new(
            WaitKind::Outage,
            Reason::GitUnavailable,
            "the cells' commits cannot be read from Git",
        )
        .stop();
    }

    if spec.dry_run {
        let message = "preflight passes, and status.plan shows what the Release would do";
        return Wait::phase(Phase::Planned, Reason::Planned, message).stop();
    }
    approval::require(pass, release, &environment.spec, status)?;
    window::require_open(pass, &environment.spec, spec, Phase::Pending)?;
    Ok(zones.record.clone())
}

fn claim_and_start(
    pass: &Pass<'_>,
    release: &Release,
    environment: &Environment,
    wanted: EnvironmentStatus,
    status: &mut ReleaseStatus,
) -> Wait {
    let mut away = wanted.away().to_vec();
    let stored = match run::record(pass, environment, wanted) {
        Ok(stored) => stored,
        Err(outage) => return outage,
    };
    let held = has_finalizer(&release.metadata);
    if !held && let Err(failure) = pass.attempt_first(Effect::AddFinalizer) {
        return Wait::outage(Reason::HubUnavailable, failure);
    }
    // Neither object may vanish once a cell is drained, since only they know how to restore it.
    if !(stored && held && has_finalizer(&environment.metadata)) {
        return Wait::work(
            Reason::Claiming,
            format!("claiming Environment {}", release.spec.environment),
        );
    }

    status.started_at = Some(pass.now());
    status.epoch = Some(pass.clock.epoch.clone());
    status.environment_generation = environment.metadata.generation;
    // An earlier Release may have stopped anywhere in a cell's drain or return.
    let superseded = away
        .iter()
        .map(|away| cellwise_api::DrainedCell { probed: true, ..away.clone() })
        .collect();
    let cells = || status.plan.iter().flat_map(|plan| &plan.cells);
    away.retain(|away| {
        !cells().any(|cell| cell.cluster.name == away.cell && cell.method == Method::InPlace)
    });
    status.routing = RoutingStatus { away, superseded, ..RoutingStatus::default() };
    note_preflight(pass, status);
    if let Some(plan) = &status.plan {
        let order = list(
            plan.cells.iter().map(|cell| format!("{} ({:?})", cell.cluster.name, cell.method)),
        );
        let signer =
            plan.signer.as_ref().map(|signer| format!("; signed by {signer}")).unwrap_or_default();
        pass.note(
            NoteKind::Decision,
            Reason::Started,
            None,
            format!("plan {}: {order}{signer}", plan.digest),
        );
    }
    pass.wake_at(pass.now());
    Wait::work(Reason::Started, "the plan is frozen")
}

pub(crate) fn note_preflight(pass: &Pass<'_>, status: &ReleaseStatus) {
    let count = |result| {
        status.preflight.iter().flat_map(|it| &it.checks).filter(|it| it.result == result).count()
    };
    let (passed, warnings, skipped) =
        (count(CheckResult::Passed), count(CheckResult::Warning), count(CheckResult::Skipped));
    let message = format!("{passed} checks passed, {warnings} warned and {skipped} were skipped");
    pass.note(NoteKind::Decision, Reason::PreflightPassed, None, message);
}
