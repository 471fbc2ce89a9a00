//! Cells that fail under another cell's load, at the shipped defaults.

use cellwise_api::{OnLowTraffic, Phase, Reason, Step};
use cellwise_engine::world::{Failure, Series};
use serde_json::json;

use crate::{
    model::{
        Time,
        demand::{Conditions, Weakness},
        git::Rev,
        time_of,
    },
    operator::Sim,
    production::{calm, three_cells},
};

/// A release in which `cell` fails 30% of its requests, `after` it has begun to stand in.
fn with_a_weak(cell: usize, after: Time) -> Sim {
    let weakness = Some(Weakness { cell, after, errors: 0.3 });
    let mut sim = three_cells(OnLowTraffic::Wait, Conditions { weakness, ..calm(500.0) });
    sim.release_the_commit("r");
    sim
}

fn until_halted(sim: &mut Sim) {
    assert_eq!(sim.until_phase("r", Phase::Halted).reason, Some(Reason::StandInBreached));
    sim.run(1800);
    assert!(sim.world.routing_is_original());
    assert_eq!(sim.status("r").reason, Some(Reason::StandInBreached));
}

#[test]
fn a_breach_just_after_the_dns_wait_undoes_the_drain_before_the_branch_moves() {
    let mut sim = with_a_weak(1, 45);
    until_halted(&mut sim);
    assert!(sim.world.moves().is_empty());
}

#[test]
fn a_breach_while_the_move_is_held_up_undoes_the_drain() {
    let mut sim = with_a_weak(1, 240);
    sim.world.git_is_read_only = true;
    sim.until_step("r", "az1", Step::Deploying);
    sim.run(600);
    sim.world.git_is_read_only = false;
    until_halted(&mut sim);
    assert!(sim.world.moves().is_empty());
}

#[test]
fn a_released_stand_in_is_not_rolled_back_for_its_load() {
    for (after, last_cell) in [(45, Rev::Start), (240, Rev::Good)] {
        let mut sim = with_a_weak(0, after);
        until_halted(&mut sim);
        assert_eq!(sim.world.branches(), [Rev::Good, Rev::Good, last_cell]);
    }
}

#[test]
fn a_burst_at_the_start_of_the_drain_does_not_make_a_later_overload_the_commits_fault() {
    let mut sim = with_a_weak(0, 240);
    sim.until_step("r", "az3", Step::Deploying);
    sim.world.metric_script = Some(|world, query, own| {
        let status = world.hub.releases["r"].status.as_ref().unwrap();
        let began = status.cells[2].work.drain_began_at.map(time_of);
        let is_burst = query.contains("code=~") && Some(world.asked_about) < began;
        Ok(own
            .into_iter()
            .map(|it| if is_burst { Series { value: 1e6, ..it } } else { it })
            .collect())
    });
    until_halted(&mut sim);
    assert_eq!(sim.world.branches(), [Rev::Good; 3]);
}

#[test]
fn after_the_move_the_cell_takes_its_quarters_back_and_then_the_release_halts() {
    let mut sim = with_a_weak(2, 240);
    until_halted(&mut sim);
    assert_eq!(sim.world.branches(), [Rev::Good, Rev::Start, Rev::Start]);
    sim.says("r", "az1 has its clients back");

    sim.world.demand.as_mut().unwrap().conditions.weakness = None;
    sim.edit("r", |spec| spec.suspend = true);
    sim.edit("r", |spec| spec.suspend = false);
    sim.until_phase("r", Phase::Succeeded);
}

#[test]
fn a_released_stand_in_keeps_the_commit_when_the_cell_in_hand_fails_its_tests() {
    let mut sim = with_a_weak(0, 180);
    sim.until_step("r", "az3", Step::Deploying);
    sim.world.cells[2].jobs_start = false;
    sim.until("a failure", |sim| sim.status("r").failure.is_some());
    assert_eq!(sim.noted(Reason::StandInBreached).len(), 1);
    sim.world.cells[2].jobs_start = true;
    sim.until_phase("r", Phase::RolledBack);
    assert_eq!(sim.world.branches(), [Rev::Good, Rev::Good, Rev::Start]);
}

#[test]
fn a_released_stand_in_that_cannot_be_judged_stops_further_quarters() {
    let mut sim = three_cells(OnLowTraffic::Wait, calm(500.0));
    sim.release_the_commit("r");
    sim.until_quarters(2, 1);
    sim.world.metric_script =
        Some(
            |_, query, own| {
                if query.contains("az3") { Ok(own) } else { Err(Failure::unavailable("503")) }
            },
        );
    assert_eq!(sim.until_phase("r", Phase::Halted).reason, Some(Reason::MetricsUnavailable));
    assert_eq!(sim.world.quarters(2), 1);
}

#[test]
fn two_waivers_between_two_passes_are_no_resume() {
    let mut sim = with_a_weak(1, 0);
    until_halted(&mut sim);
    for gate in ["availability", "latency"] {
        let waiver =
            serde_json::from_value(json!({"name": gate, "reason": "it is wrong"})).unwrap();
        sim.edit("r", |spec| spec.waived_gates.push(waiver));
    }
    sim.run(600);
    assert!(sim.noted(Reason::Resumed).is_empty());
    assert_eq!(sim.status("r").phase, Some(Phase::Halted));
}

#[test]
fn a_rollback_does_not_wait_to_watch_the_stand_ins() {
    let mut sim = three_cells(OnLowTraffic::Wait, calm(500.0));
    let mut seconds_to_move = |name, spec| {
        let (began, moves) = (sim.world.now, sim.world.moves().len());
        sim.create(name, spec);
        sim.until("a move", |sim| sim.world.moves().len() > moves);
        let seconds = sim.world.now - began;
        sim.until_phase(name, Phase::Succeeded);
        seconds
    };
    let forward = seconds_to_move("r", json!({"commit": Rev::Good.commit()}));
    assert!(seconds_to_move("undo", json!({"rollbackOf": "r"})) < forward);
}
