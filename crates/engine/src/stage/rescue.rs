//! The short cut for a tested cell whose stand-ins have died.

use cellwise_api::{NoteKind, Reason, Stage};

use super::contract::Outcome;
use crate::cell::CellView;

/// A tested cell is better than none, whatever its gates would say.
pub(super) fn return_at_once_if_needed(cell: &mut CellView<'_>) -> Option<Outcome> {
    if !cell.traffic().stand_ins_are_down(cell.name()) {
        return None;
    }
    let message = "its stand-ins are down, so all its quarters return at once";
    cell.note(NoteKind::Effect, Reason::StandInsDown, message);
    cell.set_arrival(None);
    cell.restore_routing();
    Some(Outcome::GoTo(Stage::Rejoin))
}
