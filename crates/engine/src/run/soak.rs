//! Giving a tested cell its traffic back, quarter by quarter, and soaking it.

use cellwise_api::{Duration, Method, NoteKind, Reason, Step};

use super::{Run, judge::Judgement, soak_of, soak_times, watch::Deployed};
use crate::{
    wait::{Stop, Wait, list, time},
    world::Health,
};

/// How often earned soak is written down. A new operator process loses at most this much of it.
const BANKING_INTERVAL: Duration = Duration::minutes(1);

impl Run<'_, '_> {
    /// A tested cell is better than none, whatever the gates would say. Says whether it returns.
    fn rescue(&mut self, cell: usize) -> bool {
        let needed = self.stand_ins_are_down(cell);
        if needed {
            self.note(
                NoteKind::Effect,
                Reason::StandInsDown,
                cell,
                "its stand-ins are down, so all its quarters return at once",
            );
            self.work(cell).arrived_at = None;
            self.want_back(cell);
            self.enter(cell, Step::Rejoining);
        }
        needed
    }

    pub(super) fn probe(&mut self, cell: usize) -> Result<(), Stop> {
        if self.still_deployed(cell)? == Deployed::NoLonger || self.rescue(cell) {
            return Ok(());
        }
        self.unpaused()?;
        let name = self.name(cell);
        if self.away(cell).is_some_and(|away| !away.probed) {
            self.tip(cell)?;
            self.note(
                NoteKind::Effect,
                Reason::Probing,
                cell,
                "enabling it last in its own lists, for the provider's probe",
            );
            self.want_for(cell, |away| away.probed = true);
            return Ok(());
        }
        self.routed()?;
        let own = self.lists()?.iter().filter(|list| list.home == name);
        let unproven = own.filter(|list| {
            list.entry(name).is_some_and(|it| it.seen.enabled && it.health != Health::Up)
        });
        let unproven = list(unproven.map(|list| format!("{} in zone {}", list.group, list.zone)));
        if unproven.is_empty() {
            self.may_expose()?;
            return self.return_quarter(cell, "the provider's probe finds it healthy");
        }
        let deadline = self.deadline(cell, self.spec().rollout_timeout);
        if self.pass.reached(deadline) {
            let what = format!(
                "the provider's probe had not found it healthy by {}, for {unproven}",
                time(deadline)
            );
            return self.fail(cell, Reason::ProbeFailed, &what);
        }
        self.pass.poll_since(self.spec().rollout_timeout.before(deadline));
        Wait::work(
            Reason::Probing,
            format!(
                "{name}: waiting until {} for the provider's probe, for {unproven}",
                time(deadline)
            ),
        )
        .until(deadline)
        .stop()
    }

    fn return_quarter(&mut self, cell: usize, evidence: &str) -> Result<(), Stop> {
        self.tip(cell)?;
        let quarter = self.away(cell).map_or(4, |away| away.returned + 1);
        self.note(
            NoteKind::Effect,
            Reason::Returning,
            cell,
            format!("returning quarter {quarter} of 4: {evidence}"),
        );
        self.want_for(cell, |away| away.returned = quarter);
        self.work(cell).arrived_at = None;
        self.cell(cell).gates.iter_mut().for_each(|gate| gate.no_data_since = None);
        self.enter(cell, Step::Returning);
        Ok(())
    }

    pub(super) fn give_back(&mut self, cell: usize) -> Result<(), Stop> {
        let (name, returned) = (self.name(cell), self.away(cell).map_or(4, |away| away.returned));
        let routed = self.routed();
        if self.paused.is_none() {
            let (now, work) = (self.pass.now(), self.work(cell));
            work.arrived_at = routed
                .as_ref()
                .ok()
                .map(|at| work.arrived_at.unwrap_or(now).max(*at))
                .or(work.arrived_at);
        }
        // A restored revision is not judged: it has no better one to give way to.
        let judgement = if self.is_forward(cell) {
            self.judge(cell)?
        } else {
            Judgement::Passed("it is restored".into())
        };
        let judgement = match judgement {
            Judgement::Failed(reason, what) => return self.fail(cell, reason, &what),
            Judgement::Passed(evidence) => Ok(evidence),
            Judgement::Open(wait) => Err(wait),
        };
        if self.still_deployed(cell)? == Deployed::NoLonger || self.rescue(cell) {
            return Ok(());
        }
        self.unpaused()?;
        let arrived_at = routed?.max(self.work(cell).arrived_at.unwrap_or(jiff::Timestamp::MIN));
        let hold = if self.is_forward(cell) {
            soak_times(self.spec(), &self.release.spec).0
        } else {
            Duration::ZERO
        };
        let held_until = hold.after(arrived_at);
        let is_over = self.pass.reached(held_until);
        let evidence = judgement?;
        if !is_over {
            let message =
                format!("{name}: holding {returned} of 4 quarters until {}", time(held_until));
            return Wait::work(Reason::Returning, message).until(held_until).stop();
        }
        self.may_expose()?;
        if returned < 4 {
            return self.return_quarter(cell, &evidence);
        }
        self.tip(cell)?;
        self.note(
            NoteKind::Effect,
            Reason::Returning,
            cell,
            format!("rejoining the failover lists: {evidence}"),
        );
        self.want_back(cell);
        self.enter(cell, Step::Rejoining);
        Ok(())
    }

    pub(super) fn rejoin(&mut self, cell: usize) -> Result<(), Stop> {
        if self.is_forward(cell)
            && let Judgement::Failed(reason, what) = self.judge(cell)?
        {
            return self.fail(cell, reason, &what);
        }
        let arrived_at = self.routed()?;
        if self.is_forward(cell) {
            self.work(cell).arrived_at.get_or_insert(arrived_at);
            self.begin_soak(cell);
            self.halt_after_overload(cell);
        } else {
            self.finish(cell);
        }
        Ok(())
    }

    fn soak_time(&self, cell: usize) -> Duration {
        if self.planned(cell).method == Method::Verify {
            Duration::ZERO
        } else {
            soak_of(self.spec(), &self.release.spec, self.name(cell))
        }
    }

    pub(super) fn begin_soak(&mut self, cell: usize) {
        self.note(
            NoteKind::Decision,
            Reason::Soaking,
            cell,
            format!("soaking for {}", self.soak_time(cell)),
        );
        self.enter(cell, Step::Soaking);
    }

    pub(super) fn soak(&mut self, cell: usize) -> Result<(), Stop> {
        // Any way out of here but the last stops the clock.
        let since = self.work(cell).soaking_since.take();
        let judgement = match self.judge(cell)? {
            Judgement::Failed(reason, what) => return self.fail(cell, reason, &what),
            Judgement::Passed(evidence) => Ok(evidence),
            Judgement::Open(wait) => Err(wait),
        };
        if self.still_deployed(cell)? == Deployed::NoLonger {
            return Ok(());
        }
        self.unpaused()?;
        let evidence = judgement?;
        self.may_expose()?;

        // A passing evaluation vouches for one window, however long ago the one before it was.
        let covered = self.shortest_window().unwrap_or(BANKING_INTERVAL * 2);
        let (now, needed) = (self.pass.clock.pass_began, self.soak_time(cell));
        let mut since = since.unwrap_or(self.pass.now());
        let banked = self.work(cell).soaked.unwrap_or_default();
        let unbanked = Duration::between(since, now).min(covered);
        if banked + unbanked >= needed {
            self.tip(cell)?;
            self.note(
                NoteKind::Decision,
                Reason::CellReleased,
                cell,
                format!("soaked for {needed}: {evidence}"),
            );
            self.finish(cell);
            return Ok(());
        }
        let every = Duration::millis(covered.as_millis() / 2).min(BANKING_INTERVAL);
        // The first stretch after a verdict changed is banked at once, or a gate that often flaps
        // would lose every stretch.
        if unbanked >= every || (now > since && self.status.cells[cell].judged_at == Some(since)) {
            (self.work(cell).soaked, since) = (Some(banked + unbanked), now);
        }
        self.work(cell).soaking_since = Some(since);
        let ends_at = (needed - self.work(cell).soaked.unwrap_or_default()).after(since);
        self.pass.wake_at(ends_at.min(every.after(since)));
        Wait::work(
            Reason::Soaking,
            format!("{}: soaking until {}, while the gates pass", self.name(cell), time(ends_at)),
        )
        .until(ends_at)
        .stop()
    }

    pub(super) fn finish(&mut self, cell: usize) {
        let goal = self.goal(cell);
        if !self.is_forward(cell) {
            self.note(
                NoteKind::Decision,
                Reason::CellRolledBack,
                cell,
                format!("it is back on {goal}"),
            );
        } else if self.planned(cell).method == Method::Stateful {
            self.note(NoteKind::Decision, Reason::CellReleased, cell, format!("it is on {goal}"));
        }
        self.enter(cell, if self.is_forward(cell) { Step::Done } else { Step::RolledBack });
    }
}
