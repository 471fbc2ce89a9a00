//! Taking a cell in hand, and taking its traffic away.

use cellwise_api::{Method, NoteKind, OnFailure, Phase, Reason, Step, Work};

use super::Run;
use crate::{
    fleet::Purpose,
    preflight::Occasion,
    wait::{Stop, Wait, WaitKind, time},
    window,
};

impl Run<'_, '_> {
    pub(super) fn begin(&mut self, cell: usize) -> Result<(), Stop> {
        if !self.is_forward(cell) {
            return self.begin_rollback(cell);
        }
        self.unpaused()?;
        // First, so that released cells which are quiet at night halt nothing.
        window::require_open(self.pass, self.spec(), &self.release.spec, Phase::Progressing)?;
        self.may_expose()?;
        // The last cell has rejoined, and those out of service are away, before another one leaves.
        self.routed()?;
        // A drain would be for nothing if the branch cannot move afterwards.
        self.tip(cell)?;
        match self.planned(cell).method {
            Method::Drain => {
                self.preflight(Occasion::Drain)?;
                self.withdraw(cell, Purpose::Release)?;
                self.work(cell).drain_began_at = Some(self.pass.clock.pass_began);
            }
            Method::Inherited => self.withdraw(cell, Purpose::AlreadyOut)?,
            Method::Stateful | Method::Verify | Method::InPlace | Method::OutOfService => {
                self.enter(cell, Step::Deploying);
            }
        }
        // Cells not yet released were judged only as stand-ins of an earlier drain.
        for waiting in self.status.cells.iter_mut().filter(|it| it.step != Step::Done) {
            waiting.gates.clear();
        }
        Ok(())
    }

    fn begin_rollback(&mut self, cell: usize) -> Result<(), Stop> {
        if self.status.cells.iter().any(|other| other.step == Step::Held) {
            self.note(
                NoteKind::Warning,
                Reason::RollbackStuck,
                cell,
                "it keeps serving, because another cell stays drained",
            );
            self.enter(cell, Step::Failed);
            return Ok(());
        }
        self.lists()?;
        let serves = self.away(cell).is_none_or(|away| away.returned > 0);
        self.withdraw(cell, if serves { Purpose::Rollback } else { Purpose::AlreadyOut })
    }

    fn withdraw(&mut self, cell: usize, purpose: Purpose) -> Result<(), Stop> {
        match self.fleet().without(self.name(cell), purpose) {
            Ok(away) => self.want(away),
            // It keeps the stand-ins that it has, but must stop being their last resort.
            Err(_) if purpose == Purpose::AlreadyOut => {
                self.want_for(cell, |away| away.probed = false);
            }
            Err(no_room) => {
                return Wait::new(WaitKind::Obstacle, Reason::NoStandIn, no_room.to_string())
                    .stop();
            }
        }
        self.enter(cell, Step::Draining);
        Ok(())
    }

    /// Whether the cell still runs what it served before, so that its drain can simply be undone.
    pub(super) fn can_undo(&self, cell: usize) -> bool {
        self.is_forward(cell)
            && self.planned(cell).method == Method::Drain
            && !self.is_touched(cell)
    }

    pub(super) fn drain(&mut self, cell: usize) -> Result<(), Stop> {
        let name = self.name(cell);
        if self.can_undo(cell) && self.stand_ins_are_down(cell) {
            self.undo_drain(cell, Reason::StandInsDown, "its stand-ins are down");
            return Ok(());
        }
        self.unpaused()?;
        let gone_at = self.routed()?;
        if !self.is_forward(cell) && self.stays_drained(cell)? {
            self.note(
                NoteKind::Warning,
                Reason::CellHeld,
                cell,
                "it stays drained, and the next Release starts with it",
            );
            self.enter(cell, Step::Held);
            return Ok(());
        }
        if !self.pass.reached(gone_at) {
            return Wait::work(
                Reason::Draining,
                format!("{name}: DNS answers that name it expire at {}", time(gone_at)),
            )
            .until(gone_at)
            .stop();
        }
        if !self.is_emptied(cell) {
            return self.empty(cell, gone_at);
        }
        self.stand_ins_hold(cell, gone_at)?;
        self.enter(cell, Step::Deploying);
        Ok(())
    }

    /// Whether the drain was completed, and no write has restarted its wait since.
    pub(super) fn is_emptied(&self, cell: usize) -> bool {
        let confirmed_at = self.status.routing.confirmed_at;
        confirmed_at.is_some() && self.status.cells[cell].work.drained_at >= confirmed_at
    }

    /// Whether a cell that is on its way back has nowhere to go back to.
    fn stays_drained(&mut self, cell: usize) -> Result<bool, Stop> {
        let planned = self.planned(cell);
        if planned.method != Method::Inherited && self.plan.on_failure != OnFailure::Hold {
            return Ok(false);
        }
        if self.is_touched(cell) {
            return Ok(true);
        }
        // Our move may have landed unseen.
        if self.status.cells[cell].commit != planned.to {
            self.tip(cell)?;
        }
        Ok(planned.method == Method::Inherited || self.status.cells[cell].commit != planned.from)
    }

    pub(super) fn undo_drain(&mut self, cell: usize, reason: Reason, why: &str) {
        self.note(NoteKind::Effect, reason, cell, format!("undoing the drain: {why}"));
        self.want_back(cell);
        self.cell(cell).work = Work::default();
        self.enter(cell, Step::Undraining);
    }

    pub(super) fn undrain(&mut self, cell: usize) -> Result<(), Stop> {
        self.routed()?;
        self.enter(cell, Step::Pending);
        Ok(())
    }
}
