//! Suspend, abort, delete, approve, undo, windows and the queue.

use cellwise_api::{
    ChangeKind, Duration, FINALIZER, OnFailure, Phase, Reason, SafeguardMode, Step, Waiver, Window,
};
use serde_json::json;

use crate::{
    model::{
        git::Rev::{Errors, Good, Next, Old, Start},
        hub::Object,
        time_of, timestamp,
    },
    operator::Sim,
    setup::{Setup, fleet},
};

const STEPS: [Step; 7] = [
    Step::Draining,
    Step::Deploying,
    Step::Testing,
    Step::Probing,
    Step::Returning,
    Step::Rejoining,
    Step::Soaking,
];

fn at_step(cell: &str, step: Step, policy: OnFailure) -> Sim {
    let mut sim = fleet(3);
    sim.configure(|spec| spec.on_failure = policy);
    sim.release("r", Good);
    sim.until_step("r", cell, step);
    sim
}

#[test]
fn a_pause_longer_than_every_timeout_and_a_restart_fail_nothing_and_earn_nothing() {
    for step in STEPS {
        let mut sim = at_step("az1", step, OnFailure::RollBackCell);
        sim.edit("r", |spec| spec.suspend = true);
        sim.until_phase("r", Phase::Suspended);
        let changes = sim.world.changes.len();
        sim.run(400);
        sim.restart(400, 0);
        sim.run(10);
        assert_eq!(sim.world.changes.len(), changes, "{step:?}");
        sim.edit("r", |spec| spec.suspend = false);
        sim.until_phase("r", Phase::Succeeded);
    }
}

#[test]
fn time_without_an_operator_and_a_clock_jump_fail_nothing_and_shorten_nothing() {
    for (step, (downtime, jump)) in
        STEPS.into_iter().flat_map(|step| [(400, 0), (0, 9000), (0, -9000)].map(|it| (step, it)))
    {
        let mut sim = at_step("az1", step, OnFailure::RollBackCell);
        sim.configure(|spec| {
            (spec.traffic.propagation, spec.soak.cell) =
                (Duration::seconds(20), Duration::seconds(20));
        });
        sim.world.zones[0].lag = 1;
        sim.run(0);
        sim.restart(downtime, jump);
        sim.until_phase("r", Phase::Succeeded);
        assert!(sim.world.now < 2000, "{step:?} {jump}");
    }
}

#[test]
fn gates_and_rollback_keep_working_while_suspended() {
    let mut sim = fleet(2);
    sim.release("r", Errors);
    sim.until_quarters(0, 1);
    sim.edit("r", |spec| spec.suspend = true);
    sim.until_phase("r", Phase::RolledBack);
    assert!(sim.world.routing_is_original());
}

#[test]
fn an_abort_restores_the_cell_in_hand_at_every_step_and_cannot_be_taken_back() {
    for step in STEPS {
        let mut sim = at_step("az2", step, OnFailure::RollBackAll);
        sim.edit("r", |spec| (spec.abort, spec.suspend) = (true, true));
        sim.until("the abort", |sim| sim.status("r").abort.is_some());
        sim.edit("r", |spec| spec.abort = false);
        sim.until_phase("r", Phase::Aborted);
        assert_eq!(
            (sim.world.branches(), sim.world.routing_is_original()),
            (vec![Good, Start, Start], true),
            "{step:?}"
        );
    }
}

#[test]
fn under_hold_an_abort_leaves_only_a_changed_cell_drained() {
    for (step, branch, quarters) in
        [(Step::Draining, Start, 4), (Step::Testing, Good, 0), (Step::Soaking, Good, 0)]
    {
        let mut sim = at_step("az1", step, OnFailure::Hold);
        sim.edit("r", |spec| spec.abort = true);
        sim.until_phase("r", Phase::Aborted);
        assert_eq!(
            (sim.world.branches()[0], sim.world.quarters(0)),
            (branch, quarters),
            "{step:?}"
        );
    }
}

#[test]
fn an_abort_that_cannot_finish_ends_at_its_deadline_and_the_drained_environment_is_held() {
    let mut sim = at_step("az1", Step::Testing, OnFailure::RollBackCell);
    sim.world.refuses_rewinds = true;
    let began = sim.world.now;
    sim.delete("r");
    sim.until_phase("r", Phase::Aborted);
    assert_eq!(sim.world.now - began, 300);
    sim.world.hub.delete(&Object::Environment, sim.world.now);
    sim.run(1);
    assert!(sim.world.hub.releases.is_empty());
    assert_eq!(sim.record().cells[0].drained_by.as_deref(), Some("r"));
    assert_eq!(sim.record().conditions[0].reason, Reason::DeletionHeld);
    assert_eq!(sim.world.hub.environment.metadata.finalizers, Some(vec![FINALIZER.into()]));

    sim.release("fix", Good);
    sim.until_phase("fix", Phase::Succeeded);
    sim.run(1);
    assert_eq!(sim.world.hub.environment.metadata.finalizers, None);
}

#[test]
fn a_release_that_is_removed_by_force_leaves_enough_for_the_next() {
    for step in STEPS {
        let mut sim = at_step("az1", step, OnFailure::RollBackCell);
        sim.world.hub.releases.clear();
        sim.world.watch.may_go_back = true;
        // It has the same name, and must not be taken for the old one.
        sim.release("r", Next);
        sim.until_phase("r", Phase::Succeeded);
        assert!(sim.world.routing_is_original(), "{step:?}");
    }
}

#[test]
fn aborting_a_queued_release_touches_neither_the_running_one_nor_the_record() {
    let mut sim = at_step("az1", Step::Returning, OnFailure::RollBackCell);
    sim.release("queued", Next);
    sim.run(0);
    let before = (sim.record(), sim.status("r").clone(), sim.world.changes.clone());
    sim.edit("queued", |spec| spec.abort = true);
    sim.until_phase("queued", Phase::Aborted);
    sim.run(0);
    assert_eq!((sim.record(), sim.status("r").clone(), sim.world.changes.clone()), before);
    sim.until_phase("r", Phase::Succeeded);
}

#[test]
fn the_newest_commit_goes_first_and_supersedes_the_others_unless_one_is_urgent() {
    for urgent in [false, true] {
        let mut sim = Setup::on(&[Old; 2]).build();
        sim.release("running", Start);
        sim.until_phase("running", Phase::Progressing);
        sim.create("older", json!({"commit": Good.commit(), "urgent": urgent}));
        sim.release("newer", Next);
        sim.create("blocked", json!({"commit": "f".repeat(40), "urgent": true}));
        sim.until_phase("newer", Phase::Succeeded);
        sim.until_phase("older", if urgent { Phase::Succeeded } else { Phase::Superseded });
        sim.until_phase("blocked", Phase::Blocked);
    }
}

fn awaiting_approval() -> Sim {
    let mut sim = fleet(3);
    sim.configure(|spec| spec.approval.required_for = vec![ChangeKind::Commit]);
    sim.release("r", Good);
    sim.until_phase("r", Phase::AwaitingApproval);
    assert!(sim.record().claim.is_none());
    sim
}

#[test]
fn an_approval_does_not_outlast_a_change_of_the_plan() {
    let changes: [fn(&mut Sim); 5] = [
        |sim| sim.configure(|spec| spec.cells.swap(0, 1)),
        |sim| sim.set_in_service(2, false),
        |sim| sim.configure(|spec| spec.gates[0].burn_rate.as_mut().unwrap().max = 99.0),
        |sim| sim.edit("r", |spec| spec.safeguard_mode = SafeguardMode::None),
        |sim| {
            sim.edit("r", |spec| {
                spec.waived_gates =
                    vec![Waiver { name: "availability".parse().unwrap(), reason: "no".into() }];
            });
        },
    ];
    for change in changes {
        let mut sim = awaiting_approval();
        sim.approve("r");
        change(&mut sim);
        sim.run(30);
        sim.says("r", "is for another plan");
        assert_eq!(sim.world.changes, [""; 0]);
        sim.approve("r");
        sim.until_phase("r", Phase::Succeeded);
    }
}

#[test]
fn a_gate_that_is_edited_in_mid_flight_needs_a_new_approval_before_the_next_quarter() {
    let mut sim = awaiting_approval();
    sim.approve("r");
    sim.until_quarters(0, 1);
    sim.configure(|spec| spec.gates.clear());
    sim.run(100);
    assert_eq!((sim.status("r").phase, sim.world.quarters(0)), (Some(Phase::AwaitingApproval), 1));
    assert_eq!(sim.noted(Reason::EnvironmentEdited).len(), 1);
    sim.approve("r");
    sim.until_phase("r", Phase::Succeeded);
}

#[test]
fn a_closing_window_lets_the_cell_in_hand_finish_also_across_a_change_to_summer_time() {
    let mut sim = fleet(2);
    // Zurich's clocks jump from 02:00 to 03:00 at 01:00 UTC. The window is open for 70 elapsed seconds.
    sim.restart(0, time_of("2026-03-29T00:58:00Z".parse().unwrap()) - sim.world.now);
    let window = Window {
        start: "59 1 * * *".into(),
        duration: Duration::seconds(70),
        time_zone: "Europe/Zurich".into(),
    };
    sim.configure(|spec| (spec.windows, spec.soak.quarter) = (vec![window], Duration::seconds(30)));
    sim.release("r", Good);
    sim.until_drained(0);
    assert_eq!(timestamp(sim.world.now + sim.world.skew).to_string(), "2026-03-29T00:59:00Z");
    sim.until("a closed window", |sim| sim.status("r").reason == Some(Reason::OutsideWindow));
    sim.says("r", "the next opens at 2026-03-29T23:59:00Z");
    assert_eq!((sim.world.branches(), sim.world.routing_is_original()), (vec![Good, Start], true));

    sim.edit("r", |spec| spec.abort = true);
    sim.create("urgent", json!({"commit": Next.commit(), "urgent": true}));
    sim.until_phase("urgent", Phase::Succeeded);
}

#[test]
fn rollback_of_takes_each_cell_to_the_commit_that_it_had_and_the_stateful_one_last() {
    let mut sim = Setup { stateful: true, ..Setup::on(&[Start, Old, Start]) }.build();
    sim.release("r", Good);
    sim.until_phase("r", Phase::Succeeded);
    // The stand-ins breach their gates, which is why it is being undone.
    sim.world.metric_script = Some(|world, query, mut own| {
        let on_good = world
            .cells
            .iter()
            .any(|cell| cell.live == Good && query.starts_with(&format!("total {}", cell.name)));
        own.iter_mut().filter(|_| on_good).for_each(|it| it.value = 1.0);
        Ok(own)
    });
    sim.world.watch.may_go_back = true;
    sim.create("undo", json!({"rollbackOf": "r"}));
    sim.until_phase("undo", Phase::Succeeded);
    assert_eq!(sim.world.branches(), [Start, Old, Start, Old]);
    assert_eq!(sim.world.moves().last(), Some(&"sf moves from Good to Old"));
    assert_eq!(sim.record().succeeded, []);
}

#[test]
fn two_releases_of_one_commit_are_undone_as_one() {
    let mut sim = at_step("az2", Step::Draining, OnFailure::RollBackCell);
    sim.edit("r", |spec| spec.abort = true);
    sim.release("again", Good);
    sim.until_phase("again", Phase::Succeeded);
    sim.create("undo", json!({"rollbackOf": "again"}));
    sim.until_phase("undo", Phase::Succeeded);
    assert_eq!(sim.world.branches(), [Start; 3]);
}

#[test]
fn a_cell_that_is_marked_out_of_service_in_mid_flight_is_routed_away_and_left_alone() {
    for (lost, step) in [(0, Step::Deploying), (1, Step::Testing), (2, Step::Returning)] {
        let mut sim = at_step("az1", step, OnFailure::RollBackCell);
        sim.world.set_alive(lost, false);
        sim.set_in_service(lost, false);
        sim.until_phase("r", Phase::Succeeded);
        assert_eq!(
            sim.record().away().iter().map(|away| &away.cell).collect::<Vec<_>>(),
            [&sim.world.cells[lost].name]
        );

        sim.world.set_alive(lost, true);
        sim.set_in_service(lost, true);
        sim.run(60);
        assert_eq!(sim.world.quarters(lost), 0, "it returns only through a Release");
        sim.release("return", Good);
        sim.until_phase("return", Phase::Succeeded);
        assert!(sim.world.routing_is_original());
    }
}

#[test]
fn in_place_is_refused_while_two_cells_are_in_service() {
    let mut sim = fleet(2);
    sim.create("r", json!({"commit": Good.commit(), "inPlace": true}));
    sim.until_phase("r", Phase::Blocked);
    sim.says("r", "only when one cell is in service");
    sim.set_in_service(1, false);
    sim.until_phase("r", Phase::Succeeded);
    assert_eq!((sim.world.branches(), sim.world.quarters(0)), (vec![Good, Start], 4));
}
