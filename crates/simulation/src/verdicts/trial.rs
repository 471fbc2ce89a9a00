//! One simulated release, and what came of it.

use cellwise_api::{Duration, EnvironmentSpec, GateMode, Phase, Reason};

use crate::{
    foresight::Foresight,
    model::{
        Time,
        demand::{Conditions, Defect, REMOVED},
        git::Rev,
    },
    operator::Sim,
    production::fleet,
    setup::Setup,
};

/// How long a release is followed.
const HORIZON: Time = 48 * 3600;
/// How long a baseline is followed, and a release that waits for a person.
const AFTERMATH: Time = 2 * 3600;
const NAME: &str = "r";

/// Why a healthy release was rolled back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mistake {
    Noise,
    LackOfData,
    RemovedService,
    StandInLoad,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Succeeded,
    Failed(Mistake),
    /// It waits for a person, or was not over in time.
    Unfinished,
}

/// What a defect did before it was undone.
#[derive(Clone, Copy, Debug, Default)]
pub struct Harm {
    /// From when it first met a client to its last bad request.
    pub seconds: Time,
    pub requests: u64,
}

/// How far a faulty commit got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    FirstCell,
    /// Before its defect had shown for a window, or at too little traffic to judge it in one.
    SecondCellUnseen,
    SecondCellInPlainSight,
}

pub struct Outcome {
    pub ending: Ending,
    /// The reasons with which it was Halted on the way.
    pub halts: Vec<Reason>,
    pub seconds: Time,
    pub reach: Reach,
    pub harm: Harm,
}

fn start(rules: &EnvironmentSpec, cells: usize, conditions: Conditions, seed: u64) -> Sim {
    let setup = Setup { trace: false, ..Setup::on(&vec![Rev::Start; cells]) };
    let mut sim = fleet(rules, &setup, conditions, seed);
    sim.configure(|spec| {
        spec.windows.clear();
        if cells == 1 {
            spec.soak.cell = Duration::seconds(AFTERMATH as u64);
        }
    });
    // The benchmark counts wrong verdicts, and does not stop at one.
    sim.world.watch.unchecked = true;
    // Only the gates matter here, so there is no need for a pass between two evaluations.
    (sim.poll, sim.foresight) = (15, Some(Foresight::default()));
    sim.release_the_commit(NAME);
    sim
}

pub fn release(rules: &EnvironmentSpec, conditions: Conditions, seed: u64) -> Outcome {
    let mut sim = start(rules, 3, conditions, seed);
    let (mut halts, mut second_drain, mut failed_at, mut deadline) = (vec![], None, None, HORIZON);
    while !sim.status(NAME).is_final() && sim.world.now < deadline {
        sim.try_until(15, |sim| sim.status(NAME).is_final());
        let (status, now) = (sim.status(NAME), sim.world.now);
        if status.phase == Some(Phase::Halted) {
            halts.extend(status.reason.filter(|reason| !halts.contains(reason)));
        }
        if status.pause.is_some() {
            deadline = deadline.min(now + AFTERMATH / 4);
        }
        let is_blocked = status.phase == Some(Phase::Blocked);
        second_drain = second_drain.or((sim.world.quarters(1) < 4).then_some(now));
        failed_at = failed_at.or(status.failure.as_ref().map(|_| now));
        sim.poll = if is_blocked { 300 } else { 15 };
    }
    let ending = match failed_at {
        Some(time) => Ending::Failed(mistake(&sim, time)),
        None if sim.status(NAME).phase == Some(Phase::Succeeded) => Ending::Succeeded,
        None => Ending::Unfinished,
    };
    let reached = sim.world.moves().iter().any(|it| it.starts_with("az2"));
    let reach = match second_drain.filter(|_| reached) {
        None => Reach::FirstCell,
        Some(time) if was_in_plain_sight(&sim, rules, time) => Reach::SecondCellInPlainSight,
        Some(_) => Reach::SecondCellUnseen,
    };
    Outcome { ending, halts, seconds: sim.world.now, reach, harm: harm(&[&sim], Time::MAX) }
}

/// Every cell gets the commit at once. When a gate first fails in any, one apply undoes it in all.
///
/// Each cell is a fleet of its own here, which the engine releases to in place.
pub fn all_at_once(rules: &EnvironmentSpec, conditions: Conditions, seed: u64) -> Harm {
    let mut cells = [1, 2, 3].map(|cell| start(rules, 1, conditions, seed ^ (cell << 48)));
    let is_undone =
        |sim: &Sim| sim.world.moves().len() == 2 && sim.world.cells[0].rolled_out != Rev::Good;
    let mut now = 0;
    while now < AFTERMATH && !cells.iter().any(is_undone) {
        now += 5;
        for sim in &mut cells {
            sim.try_until(now - sim.world.now, |_| false);
        }
    }
    harm(&cells.each_ref(), now)
}

fn harm(fleets: &[&Sim], until: Time) -> Harm {
    let experiences = fleets.iter().flat_map(|sim| &sim.demand().experiences);
    let shown = experiences.flat_map(|it| &it.harm).filter(|(time, _)| *time <= until);
    let first = shown.clone().map(|it| it.0).min();
    let last = shown.clone().filter(|it| it.1 > 0).map(|it| it.0).max();
    Harm {
        seconds: first.zip(last).map_or(0, |(first, last)| last - first),
        requests: shown.map(|it| it.1).sum(),
    }
}

fn mistake(sim: &Sim, failed_at: Time) -> Mistake {
    let failure = sim.status(NAME).failure.as_ref().unwrap();
    let mut cells = sim.world.cells.iter().zip(&sim.demand().experiences);
    let blamed =
        cells.find(|(it, _)| failure.message.as_str().starts_with(&format!("in {}", it.name)));
    if failure.message.as_str().contains(REMOVED) {
        Mistake::RemovedService
    } else if failure.reason == Reason::GateNoData {
        Mistake::LackOfData
    } else if blamed.is_some_and(|(_, it)| it.overloaded_at > Some(failed_at - 900)) {
        Mistake::StandInLoad
    } else {
        Mistake::Noise
    }
}

/// Whether, when the first cell's soak ended, a gate had had a whole window of the defect, with
/// as many requests as it asks for.
fn was_in_plain_sight(sim: &Sim, rules: &EnvironmentSpec, soak_ended: Time) -> bool {
    let seconds = |duration: Duration| duration.as_millis() as Time / 1000;
    let (Some(metrics), demand) = (&rules.metrics, sim.demand()) else { return false };
    let Some((shown_at, _)) = demand.experiences[0].harm.first() else { return false };
    let is_latency = demand.conditions.commit.defect == Some(Defect::Latency);
    rules.gates.iter().filter(|gate| gate.mode == GateMode::Enforce).any(|gate| {
        let counts_errors = gate.burn_rate.as_ref().is_some_and(|it| it.bad.0.contains("code=~"));
        let needed = gate.burn_rate.as_ref().map_or(100, |it| it.min_events);
        counts_errors != is_latency
            && shown_at + seconds(gate.window + metrics.delay + metrics.interval) <= soak_ended
            && demand.affected_rate(soak_ended) * seconds(gate.window) as f64 >= needed.into()
    })
}
