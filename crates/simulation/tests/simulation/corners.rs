//! Two troubles at once.

use cellwise_api::{
    ChangeKind, CheckName, CheckResult, Duration, EnvironmentStatus, Gate, GateMode, Phase, Reason,
    Step, Waiver, Window,
};
use cellwise_engine::world::Series;
use serde_json::json;

use crate::{
    model::{
        Write,
        git::Rev::{Good, Next, Old, Start, Unready},
    },
    operator::{Fault, Faults, Sim},
    setup::{Setup, fleet},
};

fn at_step(cells: usize, step: Step) -> Sim {
    let mut sim = fleet(cells);
    sim.release("r", Good);
    sim.until_step("r", "az1", step);
    sim
}

#[test]
fn a_waiver_that_arrives_while_a_write_is_waited_out_still_needs_an_approval() {
    let mut sim = fleet(2);
    sim.configure(|spec| spec.approval.required_for = vec![ChangeKind::Commit]);
    sim.release("r", Good);
    sim.until_phase("r", Phase::AwaitingApproval);
    sim.approve("r");
    sim.faults = Faults::AtEndpoint(Fault::LoseReply);
    sim.until("the wait", |sim| sim.status("r").reason == Some(Reason::TrafficUnavailable));
    sim.edit("r", |spec| {
        spec.waived_gates =
            vec![Waiver { name: "availability".parse().unwrap(), reason: "no".into() }];
    });
    sim.until_phase("r", Phase::AwaitingApproval);
}

#[test]
fn a_cell_that_is_being_probed_is_disabled_again_although_it_has_no_usable_stand_in() {
    let mut sim = at_step(2, Step::Probing);
    sim.edit("r", |spec| spec.suspend = true);
    sim.run(5);
    sim.world.set_endpoint(0, 4, 1, false);
    sim.world.set_endpoint(0, 0, 1, false);
    sim.edit("r", |spec| spec.abort = true);
    assert_eq!(sim.until_phase("r", Phase::Halted).reason, Some(Reason::NoStandIn));
    assert_eq!(sim.world.moves().len(), 1);
}

#[test]
fn an_undo_takes_a_cell_that_was_out_of_service_back_by_one_release_only() {
    let mut sim = Setup::on(&[Old; 3]).build();
    for (name, rev, in_service) in
        [("first", Start, true), ("away", Start, false), ("second", Good, true)]
    {
        sim.set_in_service(2, in_service);
        sim.release(name, rev);
        sim.until_phase(name, Phase::Succeeded);
    }
    sim.create("undo", json!({"rollbackOf": "second"}));
    sim.until_phase("undo", Phase::Succeeded);
    assert_eq!(sim.world.branches(), [Start; 3]);
}

#[test]
fn a_cell_that_an_abort_could_not_drain_is_not_called_drained_and_can_be_mended_in_place() {
    let mut sim = fleet(2);
    sim.release("r", Good);
    sim.until_quarters(0, 3);
    sim.world.set_alive(1, false);
    sim.edit("r", |spec| spec.abort = true);
    sim.world.azure_refuses = true;
    sim.until_phase("r", Phase::Aborted);
    sim.says("r", "may still serve clients");
    sim.world.azure_refuses = false;

    sim.set_in_service(1, false);
    sim.release("fix", Next);
    sim.until_phase("fix", Phase::Blocked);
    assert_eq!(sim.checks("fix", CheckResult::Failed)[0].0, CheckName::Capacity);
    sim.world.watch.cells[0].pushed = true;
    sim.create("in-place", json!({"commit": Next.commit(), "inPlace": true}));
    sim.until_phase("in-place", Phase::Succeeded);
    assert_eq!((sim.world.branches(), sim.world.quarters(0)), (vec![Next, Start], 4));
}

#[test]
fn marking_a_cell_that_was_disabled_by_hand_in_many_zones_lets_the_release_go_on() {
    let mut sim = Setup { zones: 5, ..Setup::on(&[Start; 3]) }.build();
    sim.release("r", Good);
    sim.until_step("r", "az1", Step::Soaking);
    for (zone, group) in (0..5).flat_map(|zone| (0..13).map(move |group| (zone, group))) {
        sim.world.set_endpoint(zone, group, 2, false);
    }
    sim.until_phase("r", Phase::Halted);
    sim.set_in_service(2, false);
    sim.until_phase("r", Phase::Succeeded);
}

#[test]
fn the_newest_commit_goes_first_when_a_window_opens() {
    let mut sim = fleet(2);
    let window = Window {
        start: "5 12 * * *".into(),
        duration: Duration::minutes(50),
        time_zone: "UTC".into(),
    };
    sim.configure(|spec| spec.windows = vec![window]);
    sim.release("a", Good);
    sim.run(10);
    sim.release("b", Next);
    sim.until_phase("a", Phase::Superseded);
}

#[test]
fn an_endpoint_that_never_stays_disabled_halts_the_release() {
    let mut sim = at_step(2, Step::Draining);
    sim.configure(|spec| spec.traffic.propagation = Duration::seconds(20));
    for _ in 0..12 {
        sim.world.set_endpoint(0, 0, 0, true);
        sim.run(10);
    }
    assert_eq!(
        (sim.status("r").phase, sim.status("r").reason),
        (Some(Phase::Halted), Some(Reason::RoutingDrifted))
    );
    sim.until_phase("r", Phase::Succeeded);
}

#[test]
fn a_release_that_reaches_no_cell_is_no_success() {
    let mut sim = at_step(2, Step::Testing);
    sim.set_in_service(0, false);
    sim.set_in_service(1, false);
    sim.until_phase("r", Phase::Failed);
    assert_eq!(sim.record().succeeded, []);
}

#[test]
fn a_release_does_not_succeed_while_a_cell_that_is_out_of_service_is_still_routed_to() {
    let mut sim = fleet(2);
    sim.world.set_endpoint(0, 4, 0, false);
    sim.set_in_service(1, false);
    sim.create("r", json!({"commit": Good.commit(), "inPlace": true}));
    sim.until_phase("r", Phase::Halted);
    sim.says("r", "az2 is out of service, but no other healthy cell");
}

#[test]
fn gates_that_only_warn_never_hide_an_enforced_one_on_a_released_cell() {
    let mut sim = fleet(5);
    sim.configure(|spec| {
        let warning = |index| json!({"name": format!("w{index}"), "window": "4s", "mode": GateMode::Warn, "threshold": {"query": "warning $(CELL)", "max": 1}});
        spec.gates.extend((0..15).map(|index| serde_json::from_value::<Gate>(warning(index)).unwrap()));
        spec.gates[0].breach_for = Duration::seconds(10);
    });
    sim.world.metric_script = Some(|_, query, own| {
        Ok(if query.starts_with("warning") {
            vec![Series { labels: "{}".into(), value: 2.0 }]
        } else {
            own
        })
    });
    sim.release("r", Good);
    sim.until_quarters(1, 1);
    (sim.world.cells[0].copes_with, sim.world.watch.may_go_back) = (0, true);
    assert!(sim.try_until(60, |sim| sim.status("r").failure.is_some()));
}

#[test]
fn a_job_that_was_cleaned_up_during_a_long_pause_runs_again() {
    let mut sim = at_step(2, Step::Testing);
    sim.run(0);
    sim.edit("r", |spec| spec.suspend = true);
    sim.run(100);
    sim.world.cells[0].jobs.clear();
    sim.edit("r", |spec| spec.suspend = false);
    sim.until_phase("r", Phase::Succeeded);
}

#[test]
fn a_claim_that_is_given_up_late_never_lapses_under_a_running_release() {
    let mut sim = fleet(2);
    sim.release("r", Good);
    sim.until("the claim", |sim| sim.world.hub.environment.metadata.finalizers.is_some());
    let version = sim.world.hub.environment.metadata.resource_version.clone().unwrap();
    let given_up =
        Write::EnvironmentStatus(version, EnvironmentStatus { claim: None, ..sim.record() }.into());
    // The Release is blocked for one pass, and the write with which it gives up the claim is slow.
    let (before, release) = (sim.world.hub.environment.clone(), "r");
    sim.edit(release, |spec| spec.suspend = true);
    sim.until_phase(release, Phase::Suspended);
    sim.world.hub.environment = before;
    sim.edit(release, |spec| spec.suspend = false);
    sim.until("the start", |sim| sim.status(release).started_at.is_some());
    assert!(sim.world.apply(&given_up).is_err());
    sim.until_phase(release, Phase::Succeeded);
}

#[test]
fn an_endpoint_that_was_found_disabled_and_is_enabled_during_a_drain_keeps_the_branch_still() {
    let mut sim = fleet(3);
    sim.world.set_endpoint(0, 4, 0, false);
    sim.release("r", Good);
    sim.until_step("r", "az1", Step::Testing);
    sim.world.set_endpoint(0, 4, 0, true);
    sim.edit("r", |spec| spec.abort = true);
    sim.run(60);
    assert_eq!(
        (sim.status("r").reason, sim.world.moves().len()),
        (Some(Reason::ForeignRouting), 1)
    );
}

#[test]
fn a_queued_release_is_superseded_although_the_clock_was_set_back() {
    let mut sim = fleet(2);
    sim.release("newer", Next);
    sim.release("older", Good);
    sim.until_drained(0);
    sim.restart(1, -4000);
    sim.until_phase("older", Phase::Superseded);
}

#[test]
fn an_outage_of_the_environments_status_is_added_to_a_deadline_once() {
    let mut sim = fleet(2);
    sim.release("r", Unready);
    sim.until("a move", |sim| sim.world.moves().len() == 1);
    sim.world.environment_is_unwritable = true;
    sim.run(300);
    assert!(sim.status("r").outage_since.is_some());
    sim.world.environment_is_unwritable = false;
    assert!(sim.try_until(120, |sim| sim.status("r").failure.is_some()), "rolloutTimeout is 60s");
}
