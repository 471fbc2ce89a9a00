//! What follows a failed rollout, test or gate.

use cellwise_api::{Cause, Direction, Message, Method, NoteKind, OnFailure, Reason, Step, Work};

use super::Run;
use crate::wait::{Stop, Wait};

impl Run<'_, '_> {
    /// Turns the cell back. If it was on its way back already, there is nowhere to turn, so it halts.
    pub(super) fn fail(&mut self, cell: usize, reason: Reason, what: &str) -> Result<(), Stop> {
        let name = self.name(cell);
        if !self.is_forward(cell) {
            let state = match self.away(cell) {
                Some(away) if away.returned == 0 => "stays drained",
                _ => "is not restored",
            };
            let message = format!(
                "{name} {state}: {what}; mend that and the rollback finishes, or abort and release a fix"
            );
            return Wait::halted(Reason::RollbackStuck, message).stop();
        }
        self.note(
            NoteKind::Warning,
            reason,
            cell,
            format!("{what}; onFailure is {:?}", self.plan.on_failure),
        );
        self.status
            .failure
            .get_or_insert(Cause { reason, message: Message::new(format!("in {name}, {what}")) });
        self.status.pause = None;

        // The same commit is in the cell in hand, and only one cell may be out at a time.
        if let Some(in_hand) =
            self.status.cells.iter().position(|it| it.step.is_active()).filter(|it| *it != cell)
        {
            self.turn_back(in_hand);
        }
        if self.planned(cell).method == Method::Verify {
            self.enter(cell, Step::Failed);
        } else {
            self.turn_back(cell);
        }
        if self.plan.on_failure == OnFailure::RollBackAll {
            for released in 0..self.plan.cells.len() {
                if self.status.cells[released].step == Step::Done
                    && self.planned(released).method == Method::Drain
                {
                    self.turn_back(released);
                }
            }
        }
        Ok(())
    }

    /// Starts undoing whatever the Release has done to the cell.
    pub(super) fn turn_back(&mut self, cell: usize) {
        let (planned, step) = (self.planned(cell), self.status.cells[cell].step);
        if !self.is_forward(cell) || matches!(step, Step::Pending | Step::Undraining) {
            return;
        }
        // The drain's wait need not be repeated for a cell that has had no traffic since.
        let Work { drained_at, drain_began_at, .. } = *self.work(cell);
        let work = Work { drained_at, drain_began_at, ..Work::default() };
        let (direction, step) = match planned.method {
            Method::Drain if step == Step::Draining && !self.is_touched(cell) => {
                return self.undo_drain(cell, Reason::Aborted, "the Release is ending");
            }
            Method::Drain | Method::Inherited => (Direction::Back, Step::Pending),
            Method::Verify | Method::OutOfService => (Direction::Forward, Step::Pending),
            Method::Stateful | Method::InPlace
                if self.plan.on_failure == OnFailure::Hold || planned.from == planned.to =>
            {
                (Direction::Forward, Step::Failed)
            }
            Method::Stateful | Method::InPlace => (Direction::Back, Step::Deploying),
        };
        (self.cell(cell).direction, self.cell(cell).work) = (direction, work);
        self.enter(cell, step);
    }
}
