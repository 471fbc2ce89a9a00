//! The last look at a drain, just before a change to the cell.

use crate::{cell::CellView, wait::Stop};

/// Whether the cell's drain no longer holds, so that it must go back to that stage.
pub(super) fn must_drain_again(cell: &mut CellView<'_>) -> Result<bool, Stop> {
    if !cell.has_drain() {
        return Ok(false);
    }
    cell.context.require_lists()?;
    // The drain judges an overload afresh, and is cancelled if that lasts.
    let is_in_doubt = cell.can_cancel_drain()
        && (cell.traffic().stand_ins_are_down(cell.name()) || cell.take_overload().is_some());
    Ok(is_in_doubt || !cell.is_idle())
}
