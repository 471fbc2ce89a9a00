//! A Release after its start.
//!
//! The scheduler owns all that concerns more than one cell: the claim, pauses, aborts, the failure
//! policy, the watch on the cells that are not in hand, and the writing of the intended routing.
//! It runs the stages of the cell in hand in the plan's order, and names none of them.

mod controls;
mod outcome;
mod recovery;
mod released;
mod stand_ins;
mod steps;
mod timers;
mod turn;

use cellwise_api::{
    Cause, Duration, Environment, Message, Plan, Reason, Release, ReleaseStatus, Step,
};

use self::recovery::Failed;
use crate::{
    cell::Blockers,
    claim,
    context::Context,
    pass::Pass,
    progress::{cell_in_hand, drained, is_ending},
    traffic::{Drift, Traffic, read_back},
    wait::{DrainWait, Ending, Need, PersonWait, Stop, WaitKind, WaitingOn, waiting},
    zones,
};

pub(crate) fn advance(
    pass: &Pass<'_>,
    release: &Release,
    plan: &Plan,
    environment: Option<&Environment>,
    status: &mut ReleaseStatus,
) -> Result<WaitingOn, Need> {
    let environment = environment.filter(|environment| claim::is_held_by(environment, release));
    let (Some(environment), Some(change), true) =
        (environment, release.spec.change(), matches_plan(plan, status))
    else {
        return Ok(if release.wants_abort() {
            Ending::AbortedWithoutClaim.into()
        } else {
            PersonWait::LostClaim.into()
        });
    };
    let recorder = outcome::Recorder { pass, release, change, environment, plan };
    if status.completed_at.is_some() {
        return Ok(recorder.conclude(status));
    }
    let unanswered = waiting(pass.wait_out_unanswered_writes())?.err();
    let urgency = zones::urgency(pass, &release.spec, status);
    let routing = match &unanswered {
        Some(wait) => Err(wait.clone()),
        None => waiting(zones::read(pass, environment, plan, urgency))?,
    };
    let context = Context { pass, release, change, environment, plan, routing: routing.as_ref() };
    controls::notice_changes(context, status);
    // An abort's deadline holds even against a provider that never answers.
    if let Some(wait) = unanswered.filter(|_| !controls::abort_is_overdue(context, status)) {
        return Ok(wait);
    }

    // Deadlines stand still during an outage. Whether it has ended shows only when this pass does.
    let outage =
        status.outage_since.map_or(Duration::ZERO, |since| Duration::between(since, pass.now()));
    timers::move_deadlines(context, status, &|deadline| Some(outage.after(deadline)));
    let mut wait = loop {
        if let Err(wait) = waiting(step(context, status))? {
            break wait;
        }
    };
    if let Err(outage) = Traffic::of(context, status).write()
        && wait.kind() == WaitKind::Work
    {
        wait = outage;
    }
    // The Environment learns of a drain before it happens, in case this Release is lost.
    if status.completed_at.is_none()
        && let Err(outage) = recorder.store_progress(status)
    {
        wait = outage;
    }
    if wait.kind().stops_deadlines() {
        timers::move_deadlines(context, status, &|deadline| Some(outage.before(deadline)));
        status.routing.unsettled_since = None;
    }
    Ok(if status.completed_at.is_some() { recorder.conclude(status) } else { wait })
}

/// Only a hand edit of the status could make this false, and one list is indexed by the other.
fn matches_plan(plan: &Plan, status: &ReleaseStatus) -> bool {
    plan.cells.iter().map(|cell| &cell.cluster.name).eq(status.cells.iter().map(|cell| &cell.name))
}

/// Returns `Ok` when the status has changed, so that another step may decide more.
fn step(context: Context<'_>, status: &mut ReleaseStatus) -> Result<(), Stop> {
    controls::follow_abort(context, status);
    if controls::abort_is_overdue(context, status) {
        controls::give_up_restoring(context, status);
        return complete(context, status);
    }
    controls::follow_out_of_service(context, status);
    let drift = read_back(context, status);
    if drift == Drift::Found {
        timers::restart(context, status);
    }
    let mut blockers = Blockers::default();
    if !is_ending(status) {
        blockers.pause = waiting(controls::require_go_ahead(context, status))?.err();
    }
    if blockers.pause.is_some() {
        timers::restart(context, status);
    }

    if let Some(failed) = released::judge(context, status, &mut blockers)? {
        return recovery::after_failure(context, status, failed);
    }
    if let Some(failed) = stand_ins::judge(context, status, &mut blockers)? {
        return recovery::after_failure(context, status, failed);
    }
    let unconfirmed = match released::watch_flux(context, status, &mut blockers)? {
        released::Flux::Failed(failed) => return recovery::after_failure(context, status, failed),
        released::Flux::Unconfirmed(wait) => Some(wait),
        released::Flux::Confirmed => None,
    };

    if let Some(index) = cell_in_hand(status) {
        return match turn::advance(context, status, &blockers, index)? {
            Some(failure) => recovery::after_failure(context, status, Failed { index, failure }),
            None => Ok(()),
        };
    }
    Traffic::of(context, status).in_effect_at()?;
    if !is_ending(status) {
        blockers.require_unpaused()?;
        unconfirmed.map_or(Ok(()), Err)?;
        check_success(status)?;
    }
    complete(context, status)
}

/// Every cell has had its turn, which is not yet a success.
fn check_success(status: &mut ReleaseStatus) -> Result<(), WaitingOn> {
    if !status.cells.iter().any(|cell| cell.step == Step::Done && cell.quarters.is_some()) {
        let message = Message::new("every cell was marked outOfService, so none serves the change");
        status.failure = Some(Cause { reason: Reason::CellOutOfService, message });
        return Ok(());
    }
    let mut out_of_service = status.cells.iter().filter(|cell| cell.step == Step::OutOfService);
    match out_of_service.find(|cell| drained(status, &cell.name).is_none()) {
        Some(cell) => Err(WaitingOn::Drain(cell.name.clone(), DrainWait::AnyStandIn)),
        None => Ok(()),
    }
}

fn complete(context: Context<'_>, status: &mut ReleaseStatus) -> Result<(), Stop> {
    status.completed_at = Some(context.pass.now());
    Err(WaitingOn::Conclusion.into())
}
