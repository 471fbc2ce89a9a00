//! The order of the cells and their stand-ins.

use cellwise_api::{Method, Phase, SafeguardMode};
use serde_json::json;

use crate::{
    model::git::Rev::{Errors, Good, Old, Start},
    setup::Setup,
};

#[test]
fn no_client_goes_back_from_any_of_the_27_starting_states() {
    let revs = [Old, Start, Good];
    for state in 0..27 {
        let mut sim = Setup::on(&[revs[state % 3], revs[state / 3 % 3], revs[state / 9]]).build();
        sim.release("r", Good);
        sim.until_phase("r", Phase::Succeeded);
        sim.run(5);
        assert!(
            sim.world.watch.met[0].iter().all(|met| met.is_sorted() && met.last() == Some(&Good)),
            "{state}"
        );
    }
}

#[test]
fn stand_ins_are_on_the_same_revision_then_on_the_target_then_newer_within_their_capacity() {
    let stand_ins = |capacities: [u8; 4]| {
        let mut sim = Setup::on(&[Start, Old, Good, Old]).build();
        sim.configure(|spec| {
            spec.cells
                .iter_mut()
                .zip(capacities)
                .for_each(|(cell, capacity)| cell.capacity = capacity);
        });
        sim.create("r", json!({"commit": Good.commit(), "dryRun": true}));
        sim.until("a plan", |sim| sim.status("r").plan.is_some());
        let cells = sim.status("r").plan.clone().unwrap().cells;
        let order: Vec<_> =
            cells.iter().map(|cell| (cell.cluster.name.as_str(), cell.method)).collect();
        assert_eq!(
            order,
            [
                ("az3", Method::Verify),
                ("az2", Method::Drain),
                ("az4", Method::Drain),
                ("az1", Method::Drain)
            ]
        );
        cells[1].stand_ins.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
    };
    // A quarter is 6.25% of four cells' load.
    assert_eq!(stand_ins([100, 100, 100, 50]), "az4 az4 az4 az4");
    assert_eq!(stand_ins([100, 100, 100, 49]), "az4 az4 az4 az3");
    assert_eq!(stand_ins([100, 100, 32, 32]), "az4 az3 az1 az1");
}

#[test]
fn no_cell_is_drained_while_one_that_is_already_on_the_target_is_unhealthy() {
    let mut sim = Setup::on(&[Start, Errors, Start]).build();
    sim.create("r", json!({"commit": Errors.commit()}));
    sim.edit("r", |spec| spec.safeguard_mode = SafeguardMode::None);
    sim.until_phase("r", Phase::Failed);
    sim.says("r", "in az2, gate availability is breached");
    assert_eq!(sim.world.changes, ["job in az2"]);
}
