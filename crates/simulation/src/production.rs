//! A fleet at the shipped defaults, with the Environment of the setup page and production's traffic.

use cellwise_api::{Environment, EnvironmentSpec};
use fastrand::Rng;
use serde_json::json;

use crate::{
    model::{
        Time,
        demand::{Commit, Conditions, Defect, Demand, REMOVED, Weakness},
        git::Rev,
    },
    operator::Sim,
    setup::Setup,
};

/// How long Flux takes to apply a commit.
const APPLY_TIME: Time = 60;
const TTL: Time = 30;
/// How long a change takes to reach the name servers.
const DNS_LAG: Time = 30;

/// The Environment that the manual advises.
pub fn advised() -> EnvironmentSpec {
    let blocks = include_str!("../setup.md").split("```yaml\n").skip(1);
    let mut blocks = blocks.filter_map(|rest| Some(rest.split_once("```")?.0));
    let example = blocks.find(|block| block.contains("kind: Environment")).unwrap();
    serde_saphyr::from_str::<Environment>(example).unwrap().spec
}

/// A healthy commit, to a fleet with no weak cell, at any hour.
pub fn ordinary(peak: f64, random: &mut Rng) -> Conditions {
    let commit = Commit {
        defect: None,
        service: random.usize(..3),
        onset: random.i64(600..3600),
        load: 0.6 + 0.7 * random.f64(),
        adds_a_service: random.u8(..5) == 0,
        removes_a_service: random.u8(..5) == 0,
    };
    let (begins_at, coldness) = (random.i64(0..86_400), random.f64().powi(2));
    Conditions { peak, begins_at, coldness, noisy: true, commit, weakness: None }
}

impl Conditions {
    #[must_use]
    pub fn with_defect(mut self, defect: Defect) -> Self {
        self.commit.defect = Some(defect);
        self
    }

    /// Half of the weak cells hold out until the branch has moved.
    #[must_use]
    pub fn with_a_weak_cell(mut self, random: &mut Rng) -> Self {
        let after = if random.bool() { 0 } else { random.i64(300..600) };
        let errors = 0.05 + 0.25 * random.f64();
        self.weakness = Some(Weakness { cell: random.usize(..3), after, errors });
        self
    }
}

/// A fleet whose rules are those of `rules`, and whose cells, zone and tests are the model's.
pub fn fleet(rules: &EnvironmentSpec, setup: &Setup, conditions: Conditions, seed: u64) -> Sim {
    let mut sim = setup.build();
    (sim.poll, sim.call_timeout) = (10, 30);
    sim.configure(|spec| {
        let model = std::mem::replace(spec, rules.clone());
        (spec.cells, spec.stateful, spec.traffic.zones) = (model.cells, None, model.traffic.zones);
        spec.tests = model.tests;
        spec.tests.iter_mut().for_each(|test| test.timeout = cellwise_api::Duration::minutes(5));
    });
    let world = &mut sim.world;
    world.zones.iter_mut().for_each(|zone| (zone.ttl, zone.lag) = (TTL, DNS_LAG));
    for cell in &mut world.cells {
        (cell.apply_time, cell.interval, cell.linger) = (APPLY_TIME, 600, 20);
    }
    world.demand = Some(Demand::new(conditions, &world.cells, world.now, seed));
    // Clients return to the old commit after a rollback, and when a drain to a new one is undone.
    world.watch.may_go_back =
        conditions.noisy || conditions.commit.defect.is_some() || conditions.weakness.is_some();
    sim
}

impl Sim {
    /// Releases the commit of the world's conditions, as a careful author would.
    pub fn release_the_commit(&mut self, name: &str) {
        let mut spec = json!({"commit": Rev::Good.commit(), "inPlace": self.world.serving == 1});
        if self.demand().conditions.commit.removes_a_service {
            spec["retires"] = json!([{"app": REMOVED}]);
        }
        self.create(name, spec);
    }

    pub fn demand(&self) -> &Demand {
        self.world.demand.as_ref().unwrap()
    }
}
