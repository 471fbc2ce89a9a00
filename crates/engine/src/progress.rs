//! What a running Release's status says of its cells. A cell is known by its place in the plan.

use cellwise_api::{
    CellName, CellStatus, Direction, DrainedCell, Method, PlannedCell, ReleaseStatus, Step,
};
use jiff::Timestamp;

use crate::procedure::{StaysDrained, stays_drained};

/// Whether the Release has failed or is aborted, so that only restoring is left.
pub(crate) fn is_ending(status: &ReleaseStatus) -> bool {
    status.failure.is_some() || status.abort.is_some()
}

/// The cell that is being worked on, or is next.
pub(crate) fn cell_in_hand(status: &ReleaseStatus) -> Option<usize> {
    let cells = &status.cells;
    cells.iter().position(|cell| cell.step.is_active()).or_else(|| {
        if is_ending(status) {
            // Only one may be out at a time, so one that will stay out must not go before the others.
            // Otherwise, one that has failed does the most harm.
            let urgency = |index: &usize| {
                let cell = &cells[*index];
                let comes_back = comes_back(status, *index);
                (drained(status, &cell.name).is_some(), comes_back, cell.work.has_failed, *index)
            };
            (0..cells.len()).filter(|index| waits_to_go_back(&cells[*index])).max_by_key(urgency)
        } else {
            cells.iter().position(|cell| cell.step == Step::Pending)
        }
    })
}

/// Whether the cell's way back ends with its clients returning.
fn comes_back(status: &ReleaseStatus, index: usize) -> bool {
    let Some(plan) = &status.plan else { return false };
    let rule = plan.cells.get(index).map(|cell| stays_drained(cell.method, plan.on_failure));
    rule == Some(StaysDrained::Never)
}

/// A failed cell that will stay drained, and keeps its clients until the other cells have gone back.
pub(crate) fn failed_cell_that_goes_last(status: &ReleaseStatus) -> Option<&CellName> {
    let goes_last = |(index, cell): &(usize, &CellStatus)| {
        has_failed_and_waits(cell) && !comes_back(status, *index)
    };
    status.cells.iter().enumerate().find(goes_last).map(|(_, cell)| &cell.name)
}

/// Whether a cell waits to go back for a failure of its own.
pub(crate) fn has_failed_and_waits(cell: &CellStatus) -> bool {
    waits_to_go_back(cell) && cell.work.has_failed
}

pub(crate) fn waits_to_go_back(cell: &CellStatus) -> bool {
    cell.step == Step::Pending && cell.direction == Direction::Back
}

pub(crate) fn cells_at(status: &ReleaseStatus, step: Step) -> Vec<usize> {
    (0..status.cells.len()).filter(|index| status.cells[*index].step == step).collect()
}

/// Where a cell's clients are wanted, unless it is in all its usual places.
pub(crate) fn drained<'s>(status: &'s ReleaseStatus, cell: &CellName) -> Option<&'s DrainedCell> {
    status.routing.away.iter().find(|drained| drained.cell == *cell)
}

pub(crate) fn is_out_of_service(status: &ReleaseStatus, name: &CellName) -> bool {
    status.cells.iter().any(|cell| cell.name == *name && cell.step == Step::OutOfService)
}

/// Whether the cell is in hand only to get its clients back, after a Drain. That is no part of the change.
pub(crate) fn is_back_from_drain(cell: &CellStatus) -> bool {
    cell.interrupted.is_some() && cell.step.is_active()
}

/// Whether an upgrade may have begun in the cell, so that there is no way back for it.
pub(crate) fn has_begun_upgrade(cell: &CellStatus) -> bool {
    cell.upgrade.as_ref().is_some_and(|upgrade| upgrade.touched)
}

/// Whether a cell could simply have its clients back. Ask only before all its branches have moved,
/// and while no push may have landed unseen.
pub(crate) fn can_cancel_drain(planned: &PlannedCell, cell: &CellStatus) -> bool {
    cell.direction == Direction::Forward
        && planned.method == Method::Drain
        && !cell.work.partly_moved
        && !has_begun_upgrade(cell)
        && cell.interrupted.is_none()
}

/// The cell that this Release has drained in order to change it, and when that began.
pub(crate) fn drained_for_change(status: &ReleaseStatus) -> Option<(usize, Timestamp)> {
    let index = cell_in_hand(status)?;
    Some((index, status.cells[index].work.drain_began_at?))
}

/// The cells that carry, or have carried, that cell's quarters.
pub(crate) fn stand_ins(status: &ReleaseStatus) -> Vec<usize> {
    let relieved = drained_for_change(status)
        .and_then(|(index, _)| drained(status, &status.cells[index].name));
    let Some(relieved) = relieved else { return Vec::new() };
    let stands_in = |index: &usize| {
        let cell = &status.cells[*index];
        cell.step != Step::OutOfService && relieved.stand_ins.contains(&cell.name)
    };
    (0..status.cells.len()).filter(stands_in).collect()
}
