//! What stays the same through one pass of a running Release.

use cellwise_api::{
    CellStatus, Change, CheckName, Environment, EnvironmentSpec, Gate, Method, Plan, PlannedCell,
    Release, ReleaseStatus, Step,
};

use crate::{
    fleet::{Fleet, Member, Turn},
    pass::Pass,
    preflight::{self, Checks, Findings, Occasion},
    procedure::{self, Caution},
    request,
    routing::FailoverList,
    wait::{Stop, WaitingOn},
    world::Controls,
    zones::LiveRouting,
};

#[derive(Clone, Copy)]
pub(crate) struct Context<'p> {
    pub pass: &'p Pass<'p>,
    pub release: &'p Release,
    pub change: Change<'p>,
    pub environment: &'p Environment,
    pub plan: &'p Plan,
    pub controls: &'p Controls,
    /// Set while a write to the fleet may still land. Until then, traffic is only taken away.
    pub late_write: Option<&'p WaitingOn>,
    /// The zones as they were read, or why they could not be.
    pub routing: Result<&'p LiveRouting<'p>, &'p WaitingOn>,
}

impl<'p> Context<'p> {
    /// The Environment's spec as it is now. What the plan has frozen comes from the plan.
    pub fn settings(self) -> &'p EnvironmentSpec {
        &self.environment.spec
    }

    pub fn caution(self) -> Caution {
        procedure::caution(Some(self.change))
    }

    pub fn enforced_gates(self) -> impl Iterator<Item = &'p Gate> {
        request::enforced_gates(self.settings(), &self.release.spec)
    }

    /// Every zone's lists, or none if they could not be read.
    pub fn lists(self) -> &'p [FailoverList<'p>] {
        self.routing.map_or(&[], |live| &live.lists)
    }

    /// Waits while a write to the fleet may still land.
    pub fn require_no_late_write(self) -> Result<(), Stop> {
        self.late_write.map_or(Ok(()), |wait| Err(wait.clone().into()))
    }

    /// Waits unless every zone could be read.
    pub fn require_lists(self) -> Result<&'p [FailoverList<'p>], Stop> {
        Ok(&self.routing.map_err(WaitingOn::clone)?.lists)
    }

    /// Whether a cell that was down has yet to finish its turn.
    pub fn is_repairing(self, status: &ReleaseStatus) -> bool {
        self.plan.cells.iter().zip(&status.cells).any(|(planned, cell)| {
            planned.method == Method::Repair
                && (cell.step == Step::Pending || cell.step.is_active())
        })
    }

    pub fn fleet(self, status: &ReleaseStatus) -> Fleet<'p> {
        let member = |(planned, cell): (&'p PlannedCell, &CellStatus)| Member {
            cluster: &planned.cluster,
            method: match cell.step {
                Step::OutOfService => Method::OutOfService,
                Step::Skipped => Method::Skip,
                _ => planned.method,
            },
            is_expected_up: false,
            has_failed: cell.work.has_failed && cell.step == Step::Pending,
            capacity: planned.capacity,
            commits: Some(cell.commits()),
            tips: cell.tips.clone(),
            target: Some(planned.after()),
            version: planned.version,
            turn: match cell.step {
                // Its drain has yet to begin.
                Step::Pending | Step::Scaling | Step::MovingAway => Turn::Waiting,
                step if step.is_active() => Turn::InHand,
                _ => Turn::Finished,
            },
        };
        // A stateful cell that is passed over has no part in anything.
        let has_part =
            |(_, cell): &(_, &CellStatus)| cell.step != Step::Skipped || cell.quarters.is_some();
        Fleet {
            members: self
                .plan
                .cells
                .iter()
                .zip(&status.cells)
                .filter(has_part)
                .map(member)
                .collect(),
            last_resort: self.settings().traffic.last_resort,
            drained: status.routing.away.clone(),
            lists: self.lists(),
            foreign: status.routing.foreign.clone(),
        }
    }

    /// Runs the checks of `occasion`, stores their results, and waits if one fails.
    pub fn preflight(self, status: &mut ReleaseStatus, occasion: Occasion) -> Result<(), Stop> {
        let Self { pass, release, environment, plan, .. } = self;
        let fleet = &self.fleet(status);
        let mut found = Findings::default();
        match self.routing {
            Ok(_) if matches!(occasion, Occasion::Drain | Occasion::Pause) => {}
            Ok(_) => {
                for zone in &plan.zones {
                    let layout = preflight::check_layout(&zone.name, fleet);
                    found.add(CheckName::TrafficLayout, None, layout);
                }
            }
            Err(outage) => {
                found.add(CheckName::TrafficLayout, None, Err(outage.describe().message));
            }
        }
        let repositories = plan.repositories();
        let checks = Checks { pass, release, environment, repositories, fleet, occasion, found };
        preflight::run(checks)?.conclude(pass, release, occasion, status)
    }
}
