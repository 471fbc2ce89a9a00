//! A cell whose Drain ends while the Release runs.
//!
//! It cannot wait for a Release of its own, since this one may need it as a stand-in, and may be
//! paused for days. So it runs its stages once more, to a commit that has served: forward if it was
//! released, and otherwise back. It then has its place in the plan again.

use cellwise_api::{
    CellStatus, Direction, DrainedCell, Interrupted, Method, NoteKind, OnFailure, PlannedCell,
    Reason, ReleaseStatus, Step, Work,
};

use super::steps::enter;
use crate::{
    cell::{Blockers, CellFailure, CellView},
    context::Context,
    drains::DrainOrders,
    fleet::Purpose,
    procedure,
    progress::{cell_in_hand, drained, has_begun_upgrade, has_failed_and_waits, is_ending},
};

/// Remembers how far a cell has got, as a Drain takes it out.
pub(super) fn interrupt(cell: &mut CellStatus) {
    let is_changed = cell.has_moved() || has_begun_upgrade(cell);
    cell.interrupted.get_or_insert(match cell.step {
        Step::Done => Interrupted::Released,
        Step::RolledBack => Interrupted::Changed,
        _ if is_changed => Interrupted::Changed,
        _ => Interrupted::Unchanged,
    });
}

/// A cell that no Drain holds any more, and whose return may begin.
pub(super) enum Lifted {
    /// It runs its stages in this direction.
    Returns(usize, Direction),
    /// The status has changed.
    Changed,
}

pub(super) fn follow(context: Context<'_>, status: &mut ReleaseStatus) -> Option<Lifted> {
    let is_between_cells = !status.cells.iter().any(|cell| cell.step.is_active());
    let has_work = !is_ending(status) || cell_in_hand(status).is_some();
    if !is_between_cells
        || !has_work
        || context.release.spec.restore.is_some()
        || context.late_write.is_some()
        || context.routing.is_err()
        || rollback_goes_first(context, status)
    {
        return None;
    }
    let orders = DrainOrders::of(context.pass, context.environment, context.controls)?;
    for (index, planned) in context.plan.cells.iter().enumerate() {
        let cell = &status.cells[index];
        let settings = context.settings().cell(&cell.name);
        let is_free = cell.step == Step::OutOfService
            && !orders.hold(&cell.name)
            && settings.is_some_and(|settings| settings.out_of_service.is_none());
        if !is_free {
            continue;
        }
        let step =
            match (drained(status, &cell.name).map(|drained| &drained.drain), cell.interrupted) {
                // Its Drain was still waiting when the Release was planned.
                (None, _) if planned.method == Method::OutOfService => Step::Skipped,
                // It has no commit to go back to, and goes first anyway.
                (Some(Some(_)), Some(Interrupted::Unchanged | Interrupted::Changed))
                    if planned.method == Method::Inherited && !is_ending(status) =>
                {
                    Step::Pending
                }
                (Some(Some(_)), Some(interrupted)) => {
                    match direction(context, status, planned, interrupted) {
                        Some(direction) => return Some(Lifted::Returns(index, direction)),
                        None => continue,
                    }
                }
                _ => continue,
            };
        status.cells[index].interrupted = None;
        enter(context, &mut status.cells[index], step);
        return Some(Lifted::Changed);
    }
    None
}

/// Whether a failed cell still has clients, and the rollback can go on without more room.
fn rollback_goes_first(context: Context<'_>, status: &ReleaseStatus) -> bool {
    let serves = |cell: &CellStatus| drained(status, &cell.name).is_none_or(DrainedCell::serves);
    let does_harm = |cell: &CellStatus| has_failed_and_waits(cell) && serves(cell);
    let can_begin = |index: usize| {
        let next = &status.cells[index];
        !serves(next) || context.fleet(status).without(&next.name, Purpose::Rollback).is_ok()
    };
    status.cells.iter().any(does_harm) && cell_in_hand(status).is_some_and(can_begin)
}

fn follows_back(context: Context<'_>, status: &ReleaseStatus, planned: &PlannedCell) -> bool {
    status.failure.is_some()
        && status.abort.is_none()
        && procedure::follows_a_failure_back(planned.method, context.plan.on_failure)
}

/// Nothing if the cell has no commit that is known to be fit. A Release of its own then returns it.
fn direction(
    context: Context<'_>,
    status: &ReleaseStatus,
    planned: &PlannedCell,
    interrupted: Interrupted,
) -> Option<Direction> {
    match (planned.method, interrupted) {
        (Method::OutOfService | Method::Skip | Method::Stateful, _) => None,
        (_, Interrupted::Released) if !follows_back(context, status, planned) => {
            Some(Direction::Forward)
        }
        (Method::Inherited, _) => None,
        (_, Interrupted::Changed) if context.plan.on_failure == OnFailure::Hold => None,
        _ => Some(Direction::Back),
    }
}

/// Gives a cell that has its clients back its place in the plan again.
pub(super) fn finish(context: Context<'_>, status: &mut ReleaseStatus, index: usize) {
    let is_ending = is_ending(status);
    let follows_back = follows_back(context, status, &context.plan.cells[index]);
    let cell = &mut status.cells[index];
    let step = match (cell.direction, cell.interrupted.take()) {
        // Another cell has failed meanwhile.
        (Direction::Forward, _) if follows_back => {
            cell.direction = Direction::Back;
            cell.work = Work::default();
            enter(context, cell, Step::Pending);
            return;
        }
        (Direction::Forward, _) => Step::Done,
        (Direction::Back, Some(Interrupted::Changed | Interrupted::Released)) if is_ending => {
            Step::RolledBack
        }
        (Direction::Back, _) => Step::Pending,
    };
    if step == Step::Pending {
        cell.direction = Direction::Forward;
        cell.work = Work::default();
    }
    context.pass.note(
        NoteKind::Decision,
        Reason::DrainEnded,
        Some(&cell.name),
        format!("it has its clients back, on {}", cell.commits().short()),
    );
    enter(context, cell, step);
}

/// A return that fails says nothing of the change, so the cell is only drained again.
pub(super) fn give_up(
    context: Context<'_>,
    status: &mut ReleaseStatus,
    index: usize,
    CellFailure { reason, what }: &CellFailure,
) {
    let blockers = Blockers::default();
    let mut cell = CellView::new(context, &blockers, status, index);
    let environment = &context.release.spec.environment;
    cell.note(NoteKind::Warning, *reason, format!("{what}; it stays drained, and `cellwise restore {environment}` tries again after this Release"));
    // Without a stand-in it keeps the clients that it has, until there is one.
    drop(cell.withdraw(Purpose::AlreadyOut));
    status.cells[index].interrupted = None;
    enter(context, &mut status.cells[index], Step::OutOfService);
}
