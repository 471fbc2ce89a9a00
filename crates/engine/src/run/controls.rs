//! What people, and a change of operator, do to a running Release.

use cellwise_api::{
    Abort, ActionType, Cause, CheckName, ConditionKind, Digest, Direction, Message, Method,
    NoteKind, Pause, PauseState, Phase, Reason, Step, Truth,
};
use serde_json::json;

use super::{Run, cell_in_hand};
use crate::{
    approval,
    environment::spec_fault,
    preflight::{Checks, Findings, Occasion},
    release::{is_edited, wants_abort},
    report::begin_action,
    start::{check_layout, note_preflight},
    wait::{Stop, Wait, time},
};

impl Run<'_, '_> {
    /// Takes in what has changed since the last pass: the operator, the Environment, the Release.
    pub(super) fn notice_changes(&mut self) {
        if self.status.epoch.as_ref() != Some(&self.pass.clock.epoch) {
            self.take_over();
        }
        let generation = self.environment.metadata.generation;
        let environment_edited = self.status.environment_generation != generation;
        if environment_edited {
            self.status.environment_generation = generation;
            self.note_environment();
            let soonest = self.spec().abort_timeout.after(self.pass.now());
            self.status
                .abort
                .iter_mut()
                .for_each(|abort| abort.deadline = abort.deadline.min(soonest));
        }
        // An edit may have been acknowledged by a pass that never got here.
        if environment_edited
            || is_edited(self.release)
            || approval::is_required(self.release, self.spec())
        {
            let digest = approval::digest(self.release, self.spec(), &self.plan.cells);
            self.status.plan.iter_mut().for_each(|plan| plan.digest = digest.clone());
        }
        if !self.is_ending() && !wants_abort(self.release) {
            self.follow_suspend();
        }
    }

    /// The stored times may come from another clock, and nobody watched the fleet meanwhile.
    fn take_over(&mut self) {
        let (now, epoch) = (self.pass.now(), &self.pass.clock.epoch);
        self.pass.note(
            NoteKind::Decision,
            Reason::TakenOver,
            None,
            format!("{epoch} took over; running waits start again"),
        );
        self.status.epoch = Some(epoch.clone());
        self.status.outage_since = None;
        (self.status.routing.confirmed_at, self.status.routing.unsettled_since) = (None, None);
        let deadline = self.spec().abort_timeout.after(now);
        self.status.abort.iter_mut().for_each(|abort| abort.deadline = deadline);
        self.restart_timers();
        for cell in &mut self.status.cells {
            cell.live_since = cell.live_since.map(|since| since.min(now));
            cell.work.drained_at = None;
            if let Some(rollout) = &mut cell.work.rollout {
                rollout.failing_since = None;
                for retry in &mut rollout.retries {
                    (retry.failing_since, retry.next_at) = (None, None);
                }
            }
            cell.work.tests.iter_mut().for_each(|test| test.retry_at = None);
            cell.work
                .retests
                .iter_mut()
                .for_each(|retests| retests.next_at = retests.next_at.min(now));
            for gate in &mut cell.gates {
                (gate.breached_since, gate.unavailable_since) = (None, None);
            }
        }
    }

    /// The settings that are read live, so that the history shows what was in force.
    fn note_environment(&self) {
        let spec = self.spec();
        let (hold, soak) = super::soak_times(spec, &self.release.spec);
        let gates = spec.gates.iter().map(|gate| {
            let limits = [
                gate.threshold.as_ref().and_then(|it| it.min),
                gate.threshold.as_ref().and_then(|it| it.max),
                gate.burn_rate.as_ref().map(|it| it.max),
            ];
            let limits: Vec<_> = limits.iter().flatten().map(f64::to_string).collect();
            format!("{} {:?} {} over {}", gate.name, gate.mode, limits.join(".."), gate.window)
        });
        let tests = spec.tests.iter().map(|test| test.name.as_str());
        let message = format!(
            "the Environment is now at generation {}: soak {hold} a quarter and {soak} a cell, gates [{}], tests [{}]",
            self.environment.metadata.generation.unwrap_or_default(),
            gates.collect::<Vec<_>>().join(", "),
            tests.collect::<Vec<_>>().join(", "),
        );
        self.pass.note(NoteKind::Request, Reason::EnvironmentEdited, None, message);
    }

    fn follow_suspend(&mut self) {
        if !self.release.spec.suspend && self.status.pause.is_none() {
            return;
        }
        let seen = self.release.status.as_ref().map_or(0, |status| status.observed_generation);
        let edits = self.status.observed_generation.saturating_sub(seen);
        let spec = Some(self.spec_digest());
        let is_as_before = self.status.pause.iter().all(|it| it.spec.is_none() || it.spec == spec);
        let state = match (
            self.release.spec.suspend,
            self.status.pause.as_ref().map(|pause| pause.state),
        ) {
            (true, _) => PauseState::Suspended,
            (false, Some(PauseState::Suspended)) => PauseState::Resuming,
            // A suspend and its resume can both fall between two passes, as edits that leave no trace.
            (false, Some(PauseState::Halted)) if edits >= 2 && is_as_before => PauseState::Resuming,
            (false, Some(PauseState::Halted)) => {
                return self.status.pause.iter_mut().for_each(|pause| pause.spec.clone_from(&spec));
            }
            (false, _) => return,
        };
        if state == PauseState::Resuming {
            self.pass.note(NoteKind::Decision, Reason::Resumed, None, "preflight runs again");
            begin_action(self.release, self.status, ActionType::Resume, self.pass.now());
        }
        self.status.pause = Some(Pause { state, cause: None, spec: None });
    }

    /// Stops until a person resumes.
    pub(super) fn halt_for_a_person(&mut self, reason: Reason, what: &str) {
        let message = Message::new(format!("{what}; to try again, set spec.suspend and clear it"));
        let (cause, spec) = (Some(Cause { reason, message }), Some(self.spec_digest()));
        // A person who has suspended it is looking already, and resumes it anyway.
        if !self.release.spec.suspend {
            self.status.pause = Some(Pause { state: PauseState::Halted, cause, spec });
        }
    }

    fn spec_digest(&self) -> Digest {
        Digest::of(json!(self.release.spec).to_string().as_bytes())
    }

    /// Fails with whatever stops forward moves.
    pub(super) fn may_go_on(&mut self) -> Result<(), Stop> {
        match self.status.pause.clone() {
            Some(Pause { state: PauseState::Halted, cause: Some(cause), .. }) => {
                return Wait::halted(cause.reason, cause.message.as_str()).stop();
            }
            Some(Pause { state: PauseState::Halted | PauseState::Suspended, .. }) => {
                let message = "suspended; the gates keep watch, and clearing spec.suspend goes on";
                return Wait::phase(Phase::Suspended, Reason::Suspended, message).stop();
            }
            Some(Pause { state: PauseState::Resuming, .. }) => {
                self.preflight(Occasion::Resume)?;
                note_preflight(self.pass, self.status);
                self.status.pause = None;
            }
            None => {}
        }
        self.no_foreign_routing()?;
        if !self.is_known_valid()
            && let Some(fault) = spec_fault(self.pass, self.environment)
        {
            return Wait::halted(
                Reason::InvalidSpec,
                format!("Environment {}: {fault}", self.release.spec.environment),
            )
            .stop();
        }
        approval::require(self.pass, self.release, self.spec(), self.status)
    }

    fn is_known_valid(&self) -> bool {
        self.environment.status.iter().flat_map(|status| &status.conditions).any(|it| {
            (it.kind, it.status, Some(it.observed_generation))
                == (ConditionKind::Ready, Truth::True, self.environment.metadata.generation)
        })
    }

    pub(super) fn preflight(&mut self, occasion: Occasion) -> Result<(), Stop> {
        let (Run { pass, release, environment, .. }, fleet) = (&*self, &self.fleet());
        let mut found = Findings::default();
        match self.zones {
            Ok(_) if matches!(occasion, Occasion::Drain | Occasion::Pause) => {}
            Ok(_) => {
                for zone in &self.plan.zones {
                    found.add(CheckName::TrafficLayout, None, check_layout(&zone.name, fleet));
                }
            }
            Err(outage) => found.add(CheckName::TrafficLayout, None, Err(outage.message.clone())),
        }
        let repository = &self.plan.repository;
        let found =
            Checks { pass, release, environment, repository, fleet, occasion, found }.run()?;
        found.conclude(self.pass, self.release, occasion, self.status)
    }

    pub(super) fn abort_is_overdue(&self) -> bool {
        self.status.abort.as_ref().is_some_and(|abort| self.pass.reached(abort.deadline))
    }

    pub(super) fn follow_abort(&mut self) -> Result<(), Stop> {
        if self.status.abort.is_none() && wants_abort(self.release) {
            let in_hand = cell_in_hand(self.status);
            let deadline = self.spec().abort_timeout.after(self.pass.now());
            self.status.abort = Some(Abort { deadline });
            self.status.pause = None;
            let message = format!("restoring the cell in hand, until {}", time(deadline));
            self.pass.note(NoteKind::Decision, Reason::Aborted, None, message);
            for cell in 0..self.plan.cells.len() {
                if Some(cell) == in_hand {
                    self.turn_back(cell);
                } else if (self.status.cells[cell].step, self.is_forward(cell))
                    == (Step::Pending, false)
                {
                    // The rest of a RollBackAll is not in hand.
                    self.cell(cell).direction = Direction::Forward;
                    self.enter(cell, Step::Done);
                }
            }
        }
        if !self.abort_is_overdue() {
            return Ok(());
        }
        if let Some(cell) = cell_in_hand(self.status) {
            let routing = &self.status.routing;
            let drained = routing
                .away
                .iter()
                .chain(&routing.superseded)
                .any(|away| away.cell == *self.name(cell));
            self.note(
                NoteKind::Refusal,
                Reason::Aborted,
                cell,
                "the cell could not be restored before the abort's deadline",
            );
            self.enter(cell, if drained { Step::Held } else { Step::Failed });
        }
        self.complete()
    }

    /// Once out of service, a cell stays so for this Release: it may have missed its turn.
    pub(super) fn follow_outages(&mut self) {
        for cell in 0..self.plan.cells.len() {
            let marked =
                self.spec().cell(self.name(cell)).and_then(|cell| cell.out_of_service.as_ref());
            if let Some(marked) = marked.filter(|_| self.planned(cell).method != Method::Stateful)
                && (self.status.cells[cell].step != Step::OutOfService
                    || self.status.cells[cell].finished_at.is_none())
            {
                self.note(
                    NoteKind::Decision,
                    Reason::CellOutOfService,
                    cell,
                    format!("out of service: {}", marked.reason),
                );
                self.enter(cell, Step::OutOfService);
            }
        }
        if self.zones.is_ok()
            && self.status.cells.iter().any(|cell| cell.step == Step::OutOfService)
        {
            let mut fleet = self.fleet();
            fleet.route_around_outages();
            self.want(fleet.away);
        }
    }
}
