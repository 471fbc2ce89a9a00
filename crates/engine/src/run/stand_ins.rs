//! The cells that carry the clients of the cell in hand. What that load does to them is no
//! evidence against the change.

use cellwise_api::{Gate, Message, NoteKind, Reason, Step, Verdict};
use jiff::Timestamp;

use super::{
    Run, cell_in_hand,
    evidence::first_verdict,
    judge::{Judgement, Released},
};
use crate::{
    gate::{Probe, Reading},
    pass::{Need, all},
    wait::{Stop, Wait, WaitKind, time},
};

/// What a stand-in's breach is due to.
enum Blame {
    Load,
    /// It has been breached since before it got the load.
    Revision,
    Unknown,
}

impl Run<'_, '_> {
    /// The cell that this Release has drained in order to change it, and when that began.
    fn drained_for_change(&self) -> Option<(usize, Timestamp)> {
        let cell = cell_in_hand(self.status)?;
        Some((cell, self.status.cells[cell].work.drain_began_at?))
    }

    /// The cells that carry, or have carried, that cell's quarters.
    pub(super) fn stand_ins(&self) -> Vec<usize> {
        let away = self.drained_for_change().and_then(|(cell, _)| self.away(cell));
        let serves = |cell: &usize| {
            self.status.cells[*cell].step != Step::OutOfService
                && away.is_some_and(|it| it.stand_ins.contains(self.name(*cell)))
        };
        (0..self.plan.cells.len()).filter(serves).collect()
    }

    /// Judges the stand-ins. A breach under the load undoes a drain that has changed nothing yet,
    /// and is otherwise kept for when the cell has taken its clients back.
    pub(super) fn judge_stand_ins(&mut self) -> Result<Released, Stop> {
        self.doubt = None;
        let Some((drained, began)) = self.drained_for_change() else {
            return Ok(Released::NoneFailed);
        };
        if self.is_ending() {
            return self.judge_released_stand_ins(began);
        }
        let judged = self.stand_ins().into_iter().map(|cell| Ok((cell, self.judge(cell)?)));
        for (cell, judgement) in all(judged)? {
            let is_released = self.status.cells[cell].step == Step::Done;
            match (judgement, self.blame(cell, began)?) {
                (Judgement::Failed(Reason::GateBreached, what), Some(Blame::Load)) => {
                    let what =
                        format!("on stand-in {}, {what}, and it was not before", self.name(cell));
                    if self.note_overload(drained, &what) {
                        break;
                    }
                }
                (Judgement::Failed(..), Some(Blame::Unknown)) => {
                    let message = format!(
                        "stand-in {} breaches a gate, and its metrics from before the drain cannot be read",
                        self.name(cell)
                    );
                    self.doubt =
                        Some(Wait::new(WaitKind::Outage, Reason::MetricsUnavailable, message));
                }
                (Judgement::Failed(reason, what), _) if is_released => {
                    self.fail(cell, reason, &what)?;
                    return Ok(Released::OneFailed);
                }
                (Judgement::Open(wait), Some(Blame::Load | Blame::Unknown)) => {
                    self.doubt = Some(wait);
                }
                (Judgement::Open(wait), _)
                    if is_released && self.status.cells[drained].work.overload.is_none() =>
                {
                    self.doubt = Some(wait.clone());
                    self.frozen.get_or_insert(wait);
                }
                (Judgement::Open(wait), _) if wait.reason == Reason::MetricsUnavailable => {
                    self.doubt = Some(wait);
                }
                _ => {}
            }
        }
        Ok(Released::NoneFailed)
    }

    /// While the cell in hand is rolled back, only a breach of the revision's own adds another.
    fn judge_released_stand_ins(&mut self, began: Timestamp) -> Result<Released, Stop> {
        let mut released = self.stand_ins();
        released.retain(|it| {
            self.status.cells[*it].step == Step::Done && self.may_fail_released_cells()
        });
        for (cell, judgement) in
            all(released.into_iter().map(|cell| Ok((cell, self.judge(cell)?))))?
        {
            if let (Judgement::Failed(Reason::GateBreached, what), Some(Blame::Revision)) =
                (judgement, self.blame(cell, began)?)
            {
                self.fail(cell, Reason::GateBreached, &what)?;
                return Ok(Released::OneFailed);
            }
        }
        Ok(Released::NoneFailed)
    }

    /// Nothing, unless an enforced gate is breached in the cell.
    fn blame(&self, cell: usize, began: Timestamp) -> Result<Option<Blame>, Need> {
        let Some(metrics) = &self.spec().metrics else { return Ok(None) };
        let results = &self.status.cells[cell].gates;
        let is_breached = |gate: &&Gate| {
            results.iter().any(|it| it.name == gate.name && it.verdict == Verdict::Breached)
        };
        let before = Probe { at: metrics.delay.before(began), ..self.probe_of(cell, metrics) };
        let readings = all(self.enforced_gates().filter(is_breached).map(|it| before.read(it)))?;
        // A burst of errors at the start of the drain says nothing of a breach that begins later.
        let has_lasted = |gate: &Gate| {
            let since =
                results.iter().find(|it| it.name == gate.name).and_then(|it| it.breached_since);
            since <= Some(first_verdict(metrics, gate, began))
        };
        let predates_the_load = readings.iter().all(|it| it.verdict == Verdict::Breached)
            && self.enforced_gates().filter(is_breached).all(has_lasted);
        Ok(if readings.is_empty() {
            None
        } else if predates_the_load {
            Some(Blame::Revision)
        } else if readings.iter().any(Reading::is_unanswered) {
            Some(Blame::Unknown)
        } else {
            Some(Blame::Load)
        })
    }

    /// Says whether the drain has been undone.
    fn note_overload(&mut self, drained: usize, what: &str) -> bool {
        let name = self.name(drained);
        let undo = self.status.cells[drained].step == Step::Draining && self.can_undo(drained);
        if undo {
            self.undo_drain(drained, Reason::StandInBreached, what);
            let what = format!("the drain of {name} was undone: {what}");
            self.halt_for_a_person(Reason::StandInBreached, &what);
        } else if self.work(drained).overload.is_none() && self.release.spec.rollback_of.is_none() {
            self.work(drained).overload = Some(Message::new(what));
            let plan =
                format!("{what}; {name} takes its quarters back, and then the Release halts");
            self.note(NoteKind::Warning, Reason::StandInBreached, drained, plan);
        }
        undo
    }

    /// Halts for an overload that has ended, since the next drain would bring it back.
    pub(super) fn halt_after_overload(&mut self, cell: usize) {
        if let Some(what) = self.work(cell).overload.take() {
            let what =
                format!("{} has its clients back, but while it was away, {what}", self.name(cell));
            self.halt_for_a_person(Reason::StandInBreached, &what);
        }
    }

    /// Their windows will show the load for a while after it has gone, so their gates start over.
    pub(super) fn relieve_stand_ins(&mut self) {
        let relieved_at = self.spread().after(self.pass.now());
        for cell in self.stand_ins() {
            let mut breached =
                self.status.cells[cell].gates.iter().filter(|it| it.breached_since.is_some());
            if breached.any(|it| self.enforced_gates().any(|gate| gate.name == it.name)) {
                let cell = self.cell(cell);
                (cell.live_since, cell.gates) = (Some(relieved_at), Vec::new());
            }
        }
    }

    /// Waits until the stand-ins have been seen to carry the load for a whole window. `gone_at` is
    /// when they had all of it.
    pub(super) fn stand_ins_hold(&self, cell: usize, gone_at: Timestamp) -> Result<(), Stop> {
        if !self.can_undo(cell) || self.release.spec.rollback_of.is_some() {
            return Ok(());
        }
        let window = self.enforced_gates().map(|gate| gate.window).max();
        let Some((window, metrics)) = window.zip(self.spec().metrics.as_ref()) else {
            return Ok(());
        };
        let judged_at = (window + metrics.delay).after(gone_at);
        if !self.pass.reached(judged_at) {
            let message = format!(
                "{}: watching its stand-ins under the load until {}",
                self.name(cell),
                time(judged_at)
            );
            return Wait::work(Reason::Draining, message).until(judged_at).stop();
        }
        self.doubt.clone().map_or(Ok(()), Wait::stop)
    }
}
