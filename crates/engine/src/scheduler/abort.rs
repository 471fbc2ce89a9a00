//! Ending a Release at a person's word, with or without restoring the cell in hand.

use cellwise_api::{Abort, Direction, Duration, Method, NoteKind, Reason, ReleaseStatus, Step};

use super::{recovery::turn_back, steps::enter};
use crate::{
    cell::{Blockers, CellView},
    context::Context,
    fleet::Purpose,
    procedure::{self, Trigger},
    progress::{cell_in_hand, drained, waits_to_go_back},
    request,
    text::time,
    traffic::Traffic,
    wait::{Need, Stop, waiting},
};

/// How long an abort may take. One that restores nothing waits only for its last writes.
pub(super) fn patience(context: Context<'_>, is_immediate: bool) -> Duration {
    if is_immediate {
        context.pass.clock.pace.call_timeout * 2
    } else {
        context.settings().abort_timeout
    }
}

pub(super) fn follow(context: Context<'_>, status: &mut ReleaseStatus) {
    let Context { pass, release, controls, .. } = context;
    let preemptor = controls
        .bearings
        .iter()
        .find(|other| other.preempts.as_deref() == Some(request::uid(release)));
    let now = release.spec.abort_now || preemptor.is_some();
    let is_new =
        status.abort.as_ref().map_or(now || release.wants_abort(), |abort| now && !abort.now);
    if !is_new {
        return;
    }
    let in_hand = cell_in_hand(status);
    let deadline = patience(context, now).after(pass.now());
    let preempted_by = preemptor
        .filter(|_| status.abort.is_none() && !release.wants_abort())
        .map(|other| other.release.clone());
    let (reason, message) = match &preempted_by {
        Some(other) => (
            Reason::Preempted,
            format!("yielding to Release {other}, without restoring the cell in hand"),
        ),
        None if now => (Reason::Aborted, "ending without restoring the cell in hand".into()),
        None => (Reason::Aborted, format!("restoring the cell in hand, until {}", time(deadline))),
    };
    pass.note(NoteKind::Decision, reason, None, message);
    status.abort = Some(Abort { deadline, now, preempted_by });
    status.pause = None;
    for index in 0..status.cells.len() {
        if Some(index) == in_hand && now {
            take_traffic_away(context, status, index);
        } else if Some(index) == in_hand {
            turn_back(context, status, index, Trigger::ReleaseEnding);
        } else if waits_to_go_back(&status.cells[index]) {
            leave_on_the_change(context, status, index);
        }
    }
}

/// An abort restores only the cell in hand, and not those that were to go back after it.
fn leave_on_the_change(context: Context<'_>, status: &mut ReleaseStatus, index: usize) {
    let is_out = drained(status, &status.cells[index].name).is_some();
    if is_out {
        take_traffic_away(context, status, index);
        return enter(context, &mut status.cells[index], Step::Held);
    }
    let (method, cell) = (context.plan.cells[index].method, &mut status.cells[index]);
    // A cell that has finished its turn keeps nothing of its drain. One that was found drained has
    // no such record, but follows no other back.
    let follows_another = procedure::follows_a_failure_back(method, context.plan.on_failure);
    let is_released =
        follows_another && !cell.work.has_failed && cell.work.drain_began_at.is_none();
    cell.direction = Direction::Forward;
    enter(context, cell, if is_released { Step::Done } else { Step::Failed });
}

/// No gate will watch the cell, so one that is half returned, or has failed, must not keep its clients.
fn take_traffic_away(context: Context<'_>, status: &mut ReleaseStatus, index: usize) {
    let blockers = Blockers::default();
    let mut cell = CellView::new(context, &blockers, status, index);
    let has_failed = !cell.is_forward() && cell.status().step == Step::Pending && cell.has_drain();
    let serves = cell.drained().map_or(has_failed, cellwise_api::DrainedCell::serves);
    // Without room it keeps those that it has.
    if !serves || cell.withdraw(Purpose::Rollback).is_err() {
        cell.intend(|drained| drained.probed = false);
    }
}

pub(super) fn is_overdue(context: Context<'_>, status: &ReleaseStatus) -> bool {
    status.abort.as_ref().is_some_and(|abort| context.pass.reached(abort.deadline))
}

/// Waits until nothing more can be written for an abort that restores nothing.
pub(super) fn await_last_writes(context: Context<'_>, status: &ReleaseStatus) -> Result<(), Stop> {
    context.require_no_late_write()?;
    context.require_lists()?;
    let traffic = Traffic::of(context, status);
    if traffic.endpoints().difference().changes.is_empty() {
        Ok(())
    } else {
        traffic.in_effect_at().map(drop)
    }
}

/// Leaves the cell in hand as it is.
pub(super) fn leave_cell(context: Context<'_>, status: &mut ReleaseStatus) -> Result<(), Need> {
    let Some(index) = cell_in_hand(status) else { return Ok(()) };
    let is_immediate = status.abort.as_ref().is_some_and(|abort| abort.now);
    let (planned, cell) = (&context.plan.cells[index], &status.cells[index]);
    if is_immediate
        && cell.step == Step::Deploying
        && !cell.work.unchanged
        && cell.work.rollout.is_none()
    {
        // Our push may have landed unseen. If Git cannot tell, the next Release finds out.
        drop(waiting(
            CellView::new(context, &Blockers::default(), status, index).check_branches(),
        )?);
    }
    let cell = &mut status.cells[index];
    let mut ever_drained = status.routing.away.iter().chain(&status.routing.superseded);
    let step = match (cell.step, cell.direction) {
        _ if ever_drained.any(|drained| drained.cell == cell.name) => Step::Held,
        (Step::Scaling | Step::MovingAway | Step::Undraining, _) => Step::Pending,
        (Step::Rejoining, Direction::Back) => Step::RolledBack,
        _ if planned.method == Method::Verify => Step::Pending,
        _ => Step::Failed,
    };
    if !is_immediate {
        let message = "the cell could not be restored before the abort's deadline";
        context.pass.note(NoteKind::Refusal, Reason::Aborted, Some(&cell.name), message);
    }
    enter(context, cell, step);
    Ok(())
}
