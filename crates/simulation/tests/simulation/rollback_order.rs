//! The order in which cells go back, above all where a Drain has changed that of their turns.

use cellwise_api::{DrainPhase, Duration, OnFailure, Phase, Step};
use serde_json::json;

use crate::{
    model::git::Rev::{Good, Next, Smoke, Start},
    operator::Sim,
    setup::fleet,
};

fn releasing(cells: usize, on_failure: OnFailure) -> Sim {
    let mut sim = fleet(cells);
    sim.configure(|spec| spec.on_failure = on_failure);
    sim.release("r", Good);
    sim
}

fn drained(sim: &mut Sim, cell: usize) {
    sim.drain(cell, json!({}));
    sim.until_drain(cell, DrainPhase::Drained);
}

fn breach(sim: &mut Sim, cell: usize) {
    sim.world.watch.may_go_back = true;
    sim.world.cells[cell].copes_with = 0;
    sim.until("the failure", |sim| sim.status("r").failure.is_some());
    sim.world.cells[cell].copes_with = 100;
}

#[test]
fn a_cell_that_fails_after_its_turn_was_put_off_goes_back_before_the_released_ones() {
    for step in [Step::Returning, Step::Soaking] {
        let mut sim = releasing(3, OnFailure::RollBackAll);
        sim.until_step("r", "az1", Step::Draining);
        drained(&mut sim, 0);
        sim.until_step("r", "az2", Step::Soaking);
        sim.undrain(0);
        sim.until("az1's turn", |sim| sim.world.branches()[0] == Good);
        sim.until_step("r", "az1", step);
        breach(&mut sim, 0);
        sim.until("a way back", |sim| sim.world.branches()[..2].contains(&Start));
        assert_eq!(sim.world.branches()[..2], [Start, Good], "{step:?}");
        sim.until_phase("r", Phase::RolledBack);
    }
}

#[test]
fn a_failed_cell_loses_its_clients_before_an_undrained_one_returns() {
    let mut sim = releasing(3, OnFailure::RollBackCell);
    sim.until_step("r", "az1", Step::Testing);
    drained(&mut sim, 2);
    sim.until_quarters(0, 1);
    sim.undrain(2);
    breach(&mut sim, 0);
    sim.until_quarters(0, 0);
    assert_eq!(sim.world.quarters(2), 0);
    sim.until_phase("r", Phase::RolledBack);
}

#[test]
fn an_abort_does_not_call_a_failed_cell_released_while_an_undrained_one_returns() {
    for now in [false, true] {
        let mut sim = fleet(3);
        sim.release("r", Smoke);
        sim.until_step("r", "az1", Step::Deploying);
        drained(&mut sim, 2);
        sim.undrain(2);
        sim.until_step("r", "az3", Step::Testing);
        sim.edit("r", |spec| (spec.abort, spec.abort_now) = (true, now));
        sim.until_phase("r", Phase::Aborted);
        assert_eq!(sim.status("r").cells[0].step, Step::Held);
    }
}

#[test]
fn an_abort_says_of_a_released_cell_that_has_failed_that_it_is_left_as_it_is() {
    let mut sim = releasing(3, OnFailure::RollBackCell);
    sim.until_step("r", "az2", Step::Returning);
    breach(&mut sim, 0);
    sim.edit("r", |spec| spec.abort = true);
    sim.until_phase("r", Phase::Aborted);
    sim.says("r", "left as it is: az1");
}

#[test]
fn a_cell_that_was_rolled_back_is_still_reported_so_after_a_drain() {
    let mut sim = releasing(4, OnFailure::RollBackAll);
    sim.until_step("r", "az3", Step::Soaking);
    breach(&mut sim, 2);
    sim.until("az3's rollback", |sim| sim.status("r").cells[2].step == Step::RolledBack);
    drained(&mut sim, 2);
    sim.undrain(2);
    sim.until_phase("r", Phase::RolledBack);
    sim.says("r", "rolled back: az1, az2, az3");
}

#[test]
fn an_abort_does_not_call_a_cell_released_whose_soak_another_cell_s_failure_has_cut_short() {
    let mut sim = releasing(3, OnFailure::RollBackCell);
    sim.until_step("r", "az2", Step::Soaking);
    breach(&mut sim, 0);
    sim.edit("r", |spec| spec.abort = true);
    sim.until_phase("r", Phase::Aborted);
    assert_eq!(sim.world.branches(), [Start, Good, Start]);
    sim.says("r", "left as it is: az2");
}

fn holding_az1(cells: usize) -> Sim {
    let mut sim = releasing(cells, OnFailure::Hold);
    sim.until_step("r", "az1", Step::Returning);
    breach(&mut sim, 0);
    sim.until_phase("r", Phase::Failed);
    sim
}

/// The Release `fix` begins with az1, which an earlier one has left drained.
fn fixing(cells: usize, on_failure: OnFailure) -> Sim {
    let mut sim = holding_az1(cells);
    sim.configure(|spec| spec.on_failure = on_failure);
    sim.release("fix", Next);
    sim
}

#[test]
fn a_failed_cell_that_has_no_commit_to_go_back_to_is_drained_once_the_others_are_back() {
    let mut sim = fixing(3, OnFailure::RollBackAll);
    sim.until_step("fix", "az3", Step::Returning);
    sim.world.cells[0].copes_with = 0;
    sim.until_phase("fix", Phase::Failed);
    assert_eq!((sim.world.branches(), sim.world.quarters(0)), (vec![Next, Start, Start], 0));
}

#[test]
fn a_failed_cell_is_the_last_choice_of_stand_in() {
    let mut sim = fixing(3, OnFailure::RollBackAll);
    sim.until_step("fix", "az3", Step::Soaking);
    sim.world.cells[0].copes_with = 0;
    sim.until("the end", |sim| {
        let status = sim.status("fix");
        let mut stand_ins = status.routing.away.iter().flat_map(|drained| &drained.stand_ins);
        assert!(stand_ins.all(|cell| cell.as_str() != "az1"), "{:?}", status.routing);
        status.phase == Some(Phase::Failed)
    });
    assert_eq!((sim.world.branches(), sim.world.quarters(0)), (vec![Next, Start, Start], 0));
}

#[test]
fn a_failed_cell_stands_in_if_the_clients_have_no_other_way_to_a_good_commit() {
    let mut sim = fixing(2, OnFailure::RollBackCell);
    sim.until_step("fix", "az2", Step::Soaking);
    sim.world.watch.may_go_back = true;
    sim.world.cells.iter_mut().for_each(|cell| cell.copes_with = 0);
    sim.until_phase("fix", Phase::Failed);
    assert_eq!(sim.world.branches(), [Next, Start]);
    assert_eq!([0, 1].map(|cell| sim.world.quarters(cell)), [0, 4]);
}

#[test]
fn a_failed_cell_that_is_down_does_not_wait_for_a_rollback_that_has_no_room() {
    let mut sim = fixing(2, OnFailure::RollBackCell);
    sim.configure(|spec| spec.soak.cell = Duration::minutes(5));
    sim.until_step("fix", "az2", Step::Soaking);
    (sim.world.cells[0].crashes_on, sim.world.watch.disturbed) = (Some(Next), true);
    sim.until_phase("fix", Phase::Failed);
    assert_eq!(sim.world.branches(), [Next, Next]);
    assert_eq!([0, 1].map(|cell| sim.world.quarters(cell)), [0, 4]);
    sim.says("fix", "left as it is: az2");
}

#[test]
fn an_abort_does_not_call_a_cell_released_that_was_found_drained_and_has_not_soaked() {
    let mut sim = holding_az1(3);
    drained(&mut sim, 1);
    sim.undrain(1);
    sim.create("fix", json!({"commit": Next.commit(), "urgent": true}));
    sim.until_step("fix", "az2", Step::Soaking);
    sim.world.cells[0].copes_with = 0;
    sim.until("the failure", |sim| sim.status("fix").failure.is_some());
    sim.edit("fix", |spec| spec.abort = true);
    sim.until_phase("fix", Phase::Aborted);
    sim.says("fix", "left as it is: az2");
}
