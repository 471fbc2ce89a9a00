//! The turn of the cell in hand: running its present stage, and acting on the outcome.

use cellwise_api::{CellName, Direction, NoteKind, Reason, ReleaseStatus, Stage, Step};

use super::{
    steps::{await_resume, cancel, enter, halt_for_a_person, present_stage},
    undrain,
};
use crate::{
    cell::{Blockers, CellFailure, CellView, Interruption},
    context::Context,
    fleet::Purpose,
    procedure,
    progress::{drained, failed_cell_that_goes_last, is_back_from_drain, is_ending},
    request,
    stage::{self, Cancellation, Fitness, Outcome},
    traffic::Traffic,
    wait::{PersonWait, Stop},
    window::Calendar,
};

struct Turn<'t> {
    context: Context<'t>,
    status: &'t mut ReleaseStatus,
    blockers: &'t Blockers,
    index: usize,
}

/// Takes the cell one step further, or says how it has failed.
pub(super) fn advance(
    context: Context<'_>,
    status: &mut ReleaseStatus,
    blockers: &Blockers,
    index: usize,
) -> Result<Option<CellFailure>, Stop> {
    let mut turn = Turn { context, status, blockers, index };
    let cell = &turn.status.cells[index];
    match (cell.step, cell.direction) {
        (Step::Pending, Direction::Forward) => turn.begin_forward()?,
        (Step::Pending, Direction::Back) => turn.begin_back()?,
        (Step::Undraining, _) => {
            Traffic::of(context, turn.status).in_effect_at()?;
            turn.enter(Step::Pending);
        }
        _ => return turn.run_stage(),
    }
    Ok(None)
}

/// Takes a cell in hand whose Drain has ended.
pub(super) fn begin_return(
    context: Context<'_>,
    status: &mut ReleaseStatus,
    index: usize,
    direction: Direction,
) -> Result<(), Stop> {
    status.cells[index].direction = direction;
    let mut turn = Turn { context, status, blockers: &Blockers::default(), index };
    turn.view().note(
        NoteKind::Decision,
        Reason::DrainEnded,
        "no Drain holds it, so it is tested and returned",
    );
    turn.begin(Stage::Drain, "its Drain has ended")
}

/// Gives the cell all its clients at once if it is unchanged or tested, and says whether it was.
pub(super) fn give_back(
    context: Context<'_>,
    status: &mut ReleaseStatus,
    index: usize,
    why: String,
) -> bool {
    let (planned, cell) = (&context.plan.cells[index], &status.cells[index]);
    let fitness =
        present_stage(planned, cell).map(|stage| stage::load(stage, cell).fitness(planned, cell));
    match fitness {
        Some(Fitness::Unchanged) => cancel(
            context,
            status,
            index,
            &Cancellation { reason: Reason::RoomForDrain, why, halt: None },
        ),
        Some(Fitness::Tested) => {
            let mut turn = Turn { context, status, blockers: &Blockers::default(), index };
            let mut cell = turn.view();
            cell.note(
                NoteKind::Effect,
                Reason::RoomForDrain,
                format!("all its quarters return at once: {why}"),
            );
            cell.set_arrival(None);
            cell.restore_routing();
            turn.enter(stage::step_of(Stage::Rejoin));
        }
        Some(Fitness::Unfit) | None => return false,
    }
    true
}

impl Turn<'_> {
    fn view(&mut self) -> CellView<'_> {
        CellView::new(self.context, self.blockers, self.status, self.index)
    }

    fn enter(&mut self, step: Step) {
        enter(self.context, &mut self.status.cells[self.index], step);
    }

    fn begin_forward(&mut self) -> Result<(), Stop> {
        let Context { pass, release, environment, controls, .. } = self.context;
        self.blockers.require_unpaused()?;

        // First, so that released cells which are quiet at night halt nothing.
        Calendar { environment: &environment.spec, controls, release: &release.spec }
            .require_open(pass, self.status)?;
        let is_repairing = self.context.is_repairing(self.status);
        let mut cell = self.view();
        cell.require_exposure_allowed()?;
        // The last cell has rejoined, and those out of service are away, before another one leaves.
        // While cells are down they may have nowhere to go, and no cell leaves.
        if !is_repairing {
            cell.traffic().in_effect_at()?;
        }
        // A drain would be for nothing if the branch cannot move afterwards.
        cell.check_branches()?;
        self.begin_first_stage()?;
        // Cells not yet released were judged only as stand-ins of an earlier drain.
        for unreleased in self.status.cells.iter_mut().filter(|cell| cell.step != Step::Done) {
            unreleased.gates.clear();
        }
        Ok(())
    }

    fn begin_back(&mut self) -> Result<(), Stop> {
        let why = if self.status.cells.iter().any(|other| other.step == Step::Held) {
            "another cell stays drained".into()
        } else if let Some(failed) = self.failed_cell_to_drain_instead()? {
            format!("its clients have nowhere to go, and {failed} must be drained")
        } else {
            return self.begin_first_stage();
        };
        let message = format!("it keeps serving, because {why}");
        self.view().note(NoteKind::Warning, Reason::RollbackStuck, message);
        self.enter(Step::Failed);
        Ok(())
    }

    /// A failed cell waits for this one's rollback only if that can begin.
    fn failed_cell_to_drain_instead(&self) -> Result<Option<CellName>, Stop> {
        let cell = &self.status.cells[self.index];
        let can_stay = !cell.work.has_failed && drained(self.status, &cell.name).is_none();
        let Some(failed) = failed_cell_that_goes_last(self.status).filter(|_| can_stay) else {
            return Ok(None);
        };
        self.context.require_lists()?;
        let fleet = self.context.fleet(self.status);
        let has_room = |cell| fleet.without(cell, Purpose::Rollback).is_ok();
        Ok((!has_room(&cell.name) && has_room(failed)).then(|| failed.clone()))
    }

    fn begin_first_stage(&mut self) -> Result<(), Stop> {
        let direction = self.status.cells[self.index].direction;
        let first = procedure::stages(&self.context.plan.cells[self.index], direction).next();
        // Only a hand edit of the status leaves a cell at a step that its plan lacks.
        self.begin(first.ok_or(PersonWait::LostClaim)?, "it is its turn")
    }

    fn begin(&mut self, stage: Stage, evidence: &str) -> Result<(), Stop> {
        let mut behaviour = stage::load(stage, &self.status.cells[self.index]);
        let begun = behaviour.begin(&mut self.view(), evidence);
        behaviour.store(&mut self.status.cells[self.index]);
        begun?;
        self.enter(stage::step_of(stage));
        Ok(())
    }

    fn run_stage(&mut self) -> Result<Option<CellFailure>, Stop> {
        let Self { context, index, .. } = *self;
        let stage = present_stage(&context.plan.cells[index], &self.status.cells[index]);
        let stage = stage.ok_or(PersonWait::LostClaim)?;
        let mut behaviour = stage::load(stage, &self.status.cells[index]);
        let result = behaviour.advance(&mut self.view());
        behaviour.store(&mut self.status.cells[index]);
        match result {
            Err(Interruption::Need) => return Err(Stop::Need),
            Err(Interruption::Waiting(wait)) => return Err(wait.into()),
            Err(Interruption::Failed(failure)) => return Ok(Some(failure)),
            Ok(Outcome::Changed) => {}
            Ok(Outcome::Done(evidence)) => self.leave(stage, &evidence)?,
            Ok(Outcome::DoneAndHalt { reason, why }) => {
                halt_for_a_person(context, self.status, reason, &why);
                self.leave(stage, &why)?;
            }
            Ok(Outcome::GoTo(other)) => self.enter(stage::step_of(other)),
            Ok(Outcome::Cancel(cancellation)) => cancel(context, self.status, index, &cancellation),
            Ok(Outcome::StayDrained) => {
                let message = "it stays drained, and the next Release starts with it";
                self.view().note(NoteKind::Warning, Reason::CellHeld, message);
                self.enter(Step::Held);
            }
        }
        Ok(None)
    }

    /// Goes on to the stage after `done`, or ends the cell's turn.
    fn leave(&mut self, done: Stage, evidence: &str) -> Result<(), Stop> {
        let planned = &self.context.plan.cells[self.index];
        let direction = self.status.cells[self.index].direction;
        if is_back_from_drain(&self.status.cells[self.index]) {
            let Some(next) = procedure::next_stage_of_return(done) else {
                undrain::finish(self.context, self.status, self.index);
                return Ok(());
            };
            return self.begin(next, evidence);
        }
        if let Some(next) = procedure::next_stage(planned, direction, done) {
            return self.begin(next, evidence);
        }
        let cell = self.view();
        let target = cell.target();
        if direction == Direction::Back {
            cell.note(
                NoteKind::Decision,
                Reason::CellRolledBack,
                format!("it is back on {target}"),
            );
            self.enter(Step::RolledBack);
            return Ok(());
        }
        // In the other cells, the soak has said so with its evidence.
        if done != Stage::Soak {
            cell.note(NoteKind::Decision, Reason::CellReleased, format!("it is on {target}"));
        }
        self.enter(Step::Done);
        let (release, name) = (self.context.release, &planned.cluster.name);
        if release.spec.pause_after.contains(name)
            && self.status.pause.is_none()
            && !is_ending(self.status)
        {
            let message = format!(
                "paused after {name}, as pauseAfter asks; the gates keep watch, and `cellwise resume {}` goes on",
                request::name(release)
            );
            await_resume(self.context, self.status, Reason::Paused, &message);
        }
        Ok(())
    }
}
