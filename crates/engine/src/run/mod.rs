//! A Release after its start: one cell in hand, taken through its steps.
//!
//! A step returns `Ok` when it has changed the status and the next step may look at it, and a
//! wait when nothing more can be decided. A step never writes routing itself: it says what it
//! wants, and each pass ends by writing the difference. So drift is mended in every step.

mod controls;
mod deploy;
mod drain;
mod empty;
mod evidence;
mod failure;
mod judge;
mod news;
mod outcome;
mod smoke;
mod soak;
mod stand_ins;
mod traffic;
mod upgrade;
mod watch;

use cellwise_api::{
    Cause, CellName, CellStatus, Commit, Direction, Duration, Environment, EnvironmentSpec,
    Message, Method, NoteKind, Phase, Plan, PlannedCell, Reason, Release, ReleaseSpec,
    ReleaseStatus, Step, TestState, Work,
};
use jiff::Timestamp;

use crate::{
    fleet::{Fleet, Member, Turn},
    pass::{Need, Pass},
    release::{self, wants_abort},
    wait::{Stop, Wait, WaitKind, waiting},
};
pub(crate) use news::has_no_news;
pub(crate) use outcome::record;

pub(crate) struct Run<'a, 'p> {
    pass: &'p Pass<'a>,
    release: &'p Release,
    environment: &'p Environment,
    plan: &'p Plan,
    status: &'p mut ReleaseStatus,
    /// The zones as they were read, or why they could not be.
    zones: Result<&'p traffic::Zones<'p>, &'p Wait>,
    /// Why no forward move may be made.
    paused: Option<Wait>,
    /// Why the released cells allow no more exposure.
    frozen: Option<Wait>,
    /// Why a released cell cannot be said to run the commit.
    unconfirmed: Option<Wait>,
    /// Why the stand-ins cannot yet be said to carry their load.
    doubt: Option<Wait>,
}

pub(crate) fn advance(
    pass: &Pass<'_>,
    release: &Release,
    plan: &Plan,
    environment: Option<&Environment>,
    status: &mut ReleaseStatus,
) -> Result<Wait, Need> {
    let claimed = |it: &&Environment| {
        it.status
            .as_ref()
            .and_then(|it| it.claim.as_ref())
            .is_some_and(|claim| claim.uid == release::uid(release))
    };
    let Some(environment) = environment.filter(claimed).filter(|_| matches_plan(plan, status))
    else {
        return Ok(without_claim(release));
    };
    if status.completed_at.is_some() {
        return Ok(outcome::conclude(pass, release, environment, plan, status));
    }
    let unanswered = waiting(pass.wait_out_unanswered_writes())?.err();
    let urgency = traffic::urgency(pass, &release.spec, status);
    let zones = match &unanswered {
        Some(wait) => Err(wait.clone()),
        None => waiting(traffic::read(pass, environment, plan, urgency))?,
    };
    let mut run = Run {
        pass,
        release,
        environment,
        plan,
        status,
        zones: zones.as_ref(),
        paused: None,
        frozen: None,
        unconfirmed: None,
        doubt: None,
    };
    run.notice_changes();
    // An abort's deadline holds even against a provider that never answers.
    if let Some(wait) = unanswered.filter(|_| !run.abort_is_overdue()) {
        return Ok(wait);
    }
    let wait = run.until_wait()?;
    if status.completed_at.is_some() {
        return Ok(outcome::conclude(pass, release, environment, plan, status));
    }
    Ok(wait)
}

/// Only a hand edit of the status could make this false, and the steps index one list by the other.
fn matches_plan(plan: &Plan, status: &ReleaseStatus) -> bool {
    plan.cells.iter().map(|cell| &cell.cluster.name).eq(status.cells.iter().map(|cell| &cell.name))
}

fn without_claim(release: &Release) -> Wait {
    let lost = "the Environment is gone, or a status was changed by hand, so the routing to restore is unknown";
    if wants_abort(release) {
        Wait::phase(
            Phase::Aborted,
            Reason::ClaimLost,
            format!("aborted with nothing restored: {lost}; check the endpoints"),
        )
    } else {
        Wait::halted(
            Reason::ClaimLost,
            format!("{lost}; restore that status, or abort this Release and check the endpoints"),
        )
    }
}

/// The cell that is being worked on, or is next.
pub(crate) fn cell_in_hand(status: &ReleaseStatus) -> Option<usize> {
    let cells = &status.cells;
    cells.iter().position(|cell| cell.step.is_active()).or_else(|| {
        if status.failure.is_some() || status.abort.is_some() {
            cells
                .iter()
                .rposition(|cell| cell.step == Step::Pending && cell.direction == Direction::Back)
        } else {
            cells.iter().position(|cell| cell.step == Step::Pending)
        }
    })
}

/// The hold after each quarter, and the soak of a cell that has none of its own.
pub(crate) fn soak_times(
    environment: &EnvironmentSpec,
    release: &ReleaseSpec,
) -> (Duration, Duration) {
    let soak = &environment.soak;
    if release.urgent { (soak.urgent.quarter, soak.urgent.cell) } else { (soak.quarter, soak.cell) }
}

/// The soak of one cell.
pub(crate) fn soak_of(
    environment: &EnvironmentSpec,
    release: &ReleaseSpec,
    cell: &CellName,
) -> Duration {
    let own = environment.cell(cell).and_then(|cell| cell.soak).filter(|_| !release.urgent);
    own.unwrap_or(soak_times(environment, release).1)
}

impl<'p> Run<'_, 'p> {
    fn until_wait(&mut self) -> Result<Wait, Need> {
        // Deadlines stand still during an outage. Whether it has ended shows only when this pass does.
        let outage = self
            .status
            .outage_since
            .map_or(Duration::ZERO, |since| Duration::between(since, self.pass.now()));
        self.move_deadlines(|deadline| Some(outage.after(deadline)));
        let wait = loop {
            if let Err(wait) = waiting(self.step())? {
                break wait;
            }
        };
        let wait = match self.write_routing() {
            Err(outage) if wait.kind == WaitKind::Work => outage,
            _ => wait,
        };
        let wait = self.record_progress().err().unwrap_or(wait);
        if matches!(wait.kind, WaitKind::Outage | WaitKind::Obstacle) {
            self.move_deadlines(|deadline| Some(outage.before(deadline)));
            self.status.routing.unsettled_since = None;
        }
        Ok(wait)
    }

    /// The Environment learns of a drain before it happens, in case this Release is lost.
    fn record_progress(&self) -> Result<(), Wait> {
        if self.status.completed_at.is_some() {
            return Ok(());
        }
        let progress = outcome::progress(self.release, self.environment, self.plan, self.status);
        record(self.pass, self.environment, progress).map(drop)
    }

    fn step(&mut self) -> Result<(), Stop> {
        self.follow_abort()?;
        self.follow_outages();
        self.read_back();
        self.paused = if self.is_ending() { None } else { waiting(self.may_go_on())?.err() };
        if self.paused.is_some() {
            self.restart_timers();
        }
        if self.judge_released_cells()? == judge::Released::OneFailed
            || self.judge_stand_ins()? == judge::Released::OneFailed
            || self.watch_released_cells()? == judge::Released::OneFailed
        {
            return Ok(());
        }
        let Some(cell) = cell_in_hand(self.status) else {
            self.routed()?;
            if !self.is_ending() {
                self.check_success()?;
            }
            return self.complete();
        };
        match self.status.cells[cell].step {
            Step::Pending => self.begin(cell),
            Step::Draining => self.drain(cell),
            Step::Undraining => self.undrain(cell),
            Step::Deploying => self.deploy(cell),
            Step::Testing => self.test(cell),
            Step::Probing => self.probe(cell),
            Step::Returning => self.give_back(cell),
            Step::Rejoining => self.rejoin(cell),
            Step::Soaking => self.soak(cell),
            Step::Done | Step::RolledBack | Step::Held | Step::Failed | Step::OutOfService => {
                self.complete()
            }
        }
    }

    /// Every cell has had its turn, which is not yet a success.
    fn check_success(&mut self) -> Result<(), Stop> {
        self.unpaused()?;
        self.unconfirmed.clone().map_or(Ok(()), Wait::stop)?;
        let (cells, fleet) = (&self.status.cells, self.fleet());
        if !cells.iter().any(|cell| cell.step == Step::Done && cell.quarters.is_some()) {
            let message =
                Message::new("every cell was marked outOfService, so none serves the change");
            self.status.failure = Some(Cause { reason: Reason::CellOutOfService, message });
        } else if let Some(cell) =
            cells.iter().find(|it| it.step == Step::OutOfService && !fleet.is_away(&it.name))
        {
            let message = format!(
                "{} is out of service, but no other healthy cell is enabled for its quarters; enable or mend one",
                cell.name
            );
            return Wait::new(WaitKind::Obstacle, Reason::NoStandIn, message).stop();
        }
        Ok(())
    }

    fn complete(&mut self) -> Result<(), Stop> {
        self.status.completed_at = Some(self.pass.now());
        Wait::work(Reason::Concluding, "").stop()
    }

    fn spec(&self) -> &'p EnvironmentSpec {
        &self.environment.spec
    }

    fn planned(&self, cell: usize) -> &'p PlannedCell {
        &self.plan.cells[cell]
    }

    fn name(&self, cell: usize) -> &'p CellName {
        &self.planned(cell).cluster.name
    }

    fn cell(&mut self, cell: usize) -> &mut CellStatus {
        &mut self.status.cells[cell]
    }

    fn work(&mut self, cell: usize) -> &mut Work {
        &mut self.status.cells[cell].work
    }

    fn is_forward(&self, cell: usize) -> bool {
        self.status.cells[cell].direction == Direction::Forward
    }

    /// Whether the Release has failed or is aborted, so that only restoring is left.
    fn is_ending(&self) -> bool {
        self.status.failure.is_some() || self.status.abort.is_some()
    }

    /// Whether the cell is taken out of traffic for its deploy.
    fn is_drained_for_deploy(&self, cell: usize) -> bool {
        matches!(self.planned(cell).method, Method::Drain | Method::Inherited)
    }

    /// Whether an upgrade may have begun in the cell, so that there is no way back for it.
    fn is_touched(&self, cell: usize) -> bool {
        self.status.cells[cell].upgrade.as_ref().is_some_and(|upgrade| upgrade.touched)
    }

    /// The commit that the cell's steps lead to.
    fn goal(&self, cell: usize) -> &'p Commit {
        if self.is_forward(cell) { &self.planned(cell).to } else { &self.planned(cell).from }
    }

    /// Stops here if forward moves are paused.
    fn unpaused(&self) -> Result<(), Stop> {
        self.paused.clone().map_or(Ok(()), Wait::stop)
    }

    /// Stops here unless more clients may meet the new revision.
    fn may_expose(&self) -> Result<(), Stop> {
        self.unpaused()?;
        self.frozen.clone().filter(|_| !self.is_ending()).map_or(Ok(()), Wait::stop)
    }

    fn note(&self, kind: NoteKind, reason: Reason, cell: usize, message: impl AsRef<str>) {
        self.pass.note(kind, reason, Some(self.name(cell)), message);
    }

    fn enter(&mut self, cell: usize, step: Step) {
        let (now, finished) = (self.pass.now(), !step.is_active() && step != Step::Pending);
        if finished {
            let gates = std::mem::take(&mut self.cell(cell).gates);
            (self.cell(cell).gates, self.cell(cell).work) =
                (self.keep_worst(gates), Work::default());
        }
        let cell = self.cell(cell);
        (cell.step, cell.work.deadline, cell.finished_at) = (step, None, finished.then_some(now));
        if step.is_active() {
            cell.started_at.get_or_insert(now);
        }
    }

    /// The deadline of the cell's present wait, which starts now if none is running.
    fn deadline(&mut self, cell: usize, timeout: Duration) -> Timestamp {
        let now = self.pass.now();
        *self.work(cell).deadline.get_or_insert(timeout.after(now))
    }

    fn move_deadlines(&mut self, change: impl Fn(Timestamp) -> Option<Timestamp>) {
        for work in self.status.cells.iter_mut().map(|cell| &mut cell.work) {
            let tests = work.tests.iter_mut().map(|test| &mut test.deadline);
            for deadline in tests.chain([&mut work.deadline]) {
                *deadline = deadline.and_then(&change);
            }
        }
    }

    /// Time that was paused, or had no operator, fails nothing and earns nothing.
    fn restart_timers(&mut self) {
        self.move_deadlines(|_| None);
        let now = self.pass.now();
        for cell in &mut self.status.cells {
            cell.work.arrived_at =
                cell.work.arrived_at.filter(|_| cell.step == Step::Soaking).map(|at| at.min(now));
            cell.work.soaking_since = None;
            cell.work.operation.iter_mut().for_each(|operation| operation.idle_since = None);
            // A finished Job may have been cleaned up meanwhile, which is not a person deleting it.
            for test in cell.work.tests.iter_mut().filter(|test| test.state == TestState::Running) {
                test.state = TestState::Starting;
            }
            cell.gates.iter_mut().for_each(|gate| gate.no_data_since = None);
        }
    }

    fn fleet(&self) -> Fleet<'p> {
        let member = |(planned, cell): (&'p PlannedCell, &CellStatus)| Member {
            cluster: &planned.cluster,
            method: if cell.step == Step::OutOfService {
                Method::OutOfService
            } else {
                planned.method
            },
            capacity: planned.capacity,
            commit: Some(cell.commit.clone()),
            target: Some(planned.to.clone()),
            version: planned.version,
            turn: match cell.step {
                Step::Pending => Turn::Waiting,
                step if step.is_active() => Turn::InHand,
                _ => Turn::Finished,
            },
        };
        Fleet {
            members: self.plan.cells.iter().zip(&self.status.cells).map(member).collect(),
            away: self.status.routing.away.clone(),
            lists: self.zones.map_or(&[], |zones| &zones.lists),
            foreign: self.status.routing.foreign.clone(),
        }
    }
}
