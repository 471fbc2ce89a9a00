//! Who goes first when the provider's budget is short, and how soon the end of a wait is seen.

use cellwise_api::{Phase, Step};
use cellwise_engine::world::{
    Health,
    Urgency::{CellOut, Routine},
};
use serde_json::json;

use crate::{
    model::git::Rev::{Errors, Good, Unready},
    operator::POLL,
    setup::fleet,
};

#[test]
fn without_budget_no_drain_begins_but_a_cell_that_is_out_comes_back() {
    let mut sim = fleet(3);
    sim.release("r", Good);
    sim.until_step("r", "az1", Step::Deploying);
    sim.throttled = &[Routine];
    sim.until_phase("r", Phase::Halted);
    sim.says("r", "no budget");
    assert!(sim.world.routing_is_original() && sim.world.moves().len() == 1);
    sim.throttled = &[];
    sim.until_phase("r", Phase::Succeeded);
}

#[test]
fn a_breach_is_rolled_back_while_forward_moves_have_no_budget() {
    let mut sim = fleet(3);
    sim.release("r", Errors);
    sim.until_quarters(0, 1);
    sim.throttled = &[Routine, CellOut];
    sim.until_phase("r", Phase::RolledBack);
    assert!(sim.world.routing_is_original());
}

#[test]
fn a_rollback_that_a_person_asks_for_goes_before_forward_moves() {
    let mut sim = fleet(2);
    sim.release("r", Good);
    sim.until_phase("r", Phase::Succeeded);
    sim.throttled = &[Routine, CellOut];
    sim.create("undo", json!({"rollbackOf": "r"}));
    sim.until_phase("undo", Phase::Succeeded);
}

#[test]
fn an_urgent_release_goes_before_routine_ones() {
    let mut sim = fleet(2);
    sim.throttled = &[Routine];
    sim.create("r", json!({"commit": Good.commit(), "urgent": true}));
    sim.until_phase("r", Phase::Succeeded);
}

#[test]
fn a_probe_that_passes_is_seen_before_the_next_poll() {
    let mut sim = fleet(2);
    sim.release("r", Good);
    sim.until_step("r", "az1", Step::Probing);
    sim.until("the probe", |sim| sim.world.zones[0].groups[0].endpoints[0].health == Health::Up);
    let passed = sim.world.now;
    sim.until_step("r", "az1", Step::Returning);
    assert!(sim.world.now - passed <= 1, "it took {}s", sim.world.now - passed);
}

#[test]
fn flux_at_work_costs_no_read_of_a_zone_but_a_poll_does_and_a_person_is_heard_at_once() {
    let mut sim = fleet(2);
    sim.release("r", Unready);
    sim.until("the health check", |sim| sim.world.cells[0].live == Unready);
    sim.run(0);
    let before = sim.zone_reads;
    for _ in 0..20 {
        sim.flux_changed = true;
        sim.run(0);
    }
    assert_eq!(sim.zone_reads, before);
    sim.run(POLL);
    assert_eq!(sim.zone_reads, before + 1);

    sim.edit("r", |spec| spec.suspend = true);
    sim.run(0);
    assert_eq!(sim.status("r").phase, Some(Phase::Suspended));
}
