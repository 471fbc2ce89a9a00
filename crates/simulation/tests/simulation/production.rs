//! Releases at the shipped defaults, under traffic like production's.

use cellwise_api::{
    CheckName, CheckResult, Duration, EnvironmentSpec, OnLowTraffic, Phase, Reason, Step, Template,
};
use cellwise_simulation::production::{advised, fleet, ordinary};
use fastrand::Rng;
use serde_json::json;

use crate::{
    model::{
        MetricScript, Time,
        demand::{ADDED, Conditions, Defect, REMOVED},
        git::Rev,
    },
    operator::{Faults, Sim},
    setup::Setup,
};

const HOUR: Time = 3600;
const POLICIES: [OnLowTraffic; 3] = [OnLowTraffic::Fail, OnLowTraffic::Skip, OnLowTraffic::Wait];

/// Two in the afternoon, with no noise, and a commit that changes no service.
pub fn calm(peak: f64) -> Conditions {
    let mut it =
        Conditions { begins_at: 14 * HOUR, noisy: false, ..ordinary(peak, &mut Rng::with_seed(0)) };
    (it.commit.adds_a_service, it.commit.removes_a_service, it.commit.service) = (false, false, 1);
    it
}

pub fn three_cells(policy: OnLowTraffic, conditions: Conditions) -> Sim {
    let mut rules = EnvironmentSpec { windows: Vec::new(), ..advised() };
    rules.gates.iter_mut().for_each(|gate| gate.on_low_traffic = policy);
    fleet(&rules, &Setup::on(&[Rev::Start; 3]), conditions, 1)
}

fn set_peak(sim: &mut Sim, peak: f64) {
    sim.world.demand.as_mut().unwrap().conditions.peak = peak;
}

#[test]
fn a_released_cell_that_is_quiet_at_night_waits_for_the_morning() {
    for policy in POLICIES {
        let mut sim = three_cells(policy, calm(500.0));
        // The world begins at noon.
        let windows = json!([{"start": "0 12 * * *", "duration": "10m", "timeZone": "UTC"}]);
        sim.configure(|spec| spec.windows = serde_json::from_value(windows).unwrap());
        sim.release_the_commit("r");
        sim.until("az1's release", |sim| {
            sim.status("r").cells.first().is_some_and(|it| it.step == Step::Done)
        });
        set_peak(&mut sim, 0.05);
        sim.run(22 * HOUR);
        assert_eq!(sim.status("r").phase, Some(Phase::Progressing), "{policy:?}");
        set_peak(&mut sim, 500.0);
        sim.until_drained(1);
        assert_eq!(sim.world.branches()[0], Rev::Good);
    }
}

#[test]
fn a_quarter_with_too_few_events_is_judged_over_a_longer_window() {
    for policy in [OnLowTraffic::Fail, OnLowTraffic::Wait] {
        let mut sim = three_cells(policy, calm(0.0));
        // The smallest service has a tenth of the requests, and the cell half as many again as it needs.
        let mut needed = 0.0_f64;
        sim.configure(|spec| {
            for gate in &spec.gates {
                let seconds = gate.window.as_millis() as f64 / 1000.0;
                needed =
                    needed.max(f64::from(gate.burn_rate.as_ref().unwrap().min_events) / seconds);
            }
        });
        set_peak(&mut sim, needed * 15.0);
        sim.run(600);
        sim.release_the_commit("r");
        sim.until_phase("r", Phase::Succeeded);
    }
}

#[test]
fn too_little_traffic_halts_a_waiting_gate_until_there_is_more() {
    let mut sim = three_cells(OnLowTraffic::Wait, calm(500.0));
    sim.release_the_commit("r");
    sim.until_quarters(0, 1);
    set_peak(&mut sim, 0.1);
    assert_eq!(sim.until_phase("r", Phase::Halted).reason, Some(Reason::GateNoData));
    sim.run(HOUR);
    assert_eq!(sim.world.quarters(0), 1);
    set_peak(&mut sim, 500.0);
    sim.until_phase("r", Phase::Succeeded);
}

#[test]
fn bursts_that_stay_in_a_long_window_are_no_lasting_breach() {
    let mut sim = three_cells(OnLowTraffic::Wait, calm(500.0));
    sim.release_the_commit("r");
    sim.until_quarters(0, 1);
    set_peak(&mut sim, 2.0);
    sim.run(300);
    let mut set_defect = |defect, seconds| {
        sim.world.demand.as_mut().unwrap().conditions.commit.defect = defect;
        sim.run(seconds);
    };
    set_defect(Some(Defect::Gross), 45);
    set_defect(None, 600);
    set_defect(Some(Defect::Gross), 45);
    set_defect(None, 1800);
    set_peak(&mut sim, 500.0);
    sim.until_phase("r", Phase::Succeeded);
}

#[test]
fn a_breach_that_rests_on_one_event_holds_the_release_and_does_not_fail_it() {
    let mut sim = three_cells(OnLowTraffic::Wait, calm(500.0));
    sim.release_the_commit("r");
    sim.until_quarters(0, 1);
    sim.world.metric_script = Some(|_, query, mut series| {
        if query.contains("az1") && query.contains("seconds_count") {
            let value = if query.contains("le=") { 3.0 } else { 290.0 };
            for it in &mut series {
                it.value = value;
            }
        }
        Ok(series)
    });
    assert_eq!(sim.until_phase("r", Phase::Halted).reason, Some(Reason::GateNoData));
    assert_eq!(sim.world.quarters(0), 1);
    sim.world.metric_script = None;
    sim.until_phase("r", Phase::Succeeded);
}

#[test]
fn earlier_traffic_does_not_vouch_for_a_service_that_has_collapsed() {
    let mut sim = three_cells(OnLowTraffic::Wait, calm(500.0));
    sim.release_the_commit("r");
    sim.until_step("r", "az1", Step::Soaking);
    set_peak(&mut sim, 2.0);
    sim.run(600);
    assert_eq!(sim.status("r").reason, Some(Reason::GateNoData));
}

#[test]
fn a_released_cell_whose_clients_a_person_took_away_is_not_silent() {
    let mut sim = three_cells(OnLowTraffic::Wait, calm(500.0));
    sim.release_the_commit("r");
    sim.until_step("r", "az2", Step::Soaking);
    for (enabled, seconds) in [(false, 1200), (true, 600)] {
        for group in [0, 1, 2, 3, 12] {
            sim.world.set_endpoint(0, group, 0, enabled);
        }
        sim.run(seconds);
    }
    assert_eq!(sim.status("r").failure, None);
}

#[test]
fn a_gate_whose_only_series_goes_fails_neither_its_retirement_nor_a_rollback() {
    let only_the_odd_one: MetricScript = |_, query, mut own| {
        own.retain(|it| {
            !query.contains("seconds") || it.labels.contains(REMOVED) || it.labels.contains(ADDED)
        });
        Ok(own)
    };
    let mut sim = removing_a_service(OnLowTraffic::Fail);
    sim.world.metric_script = Some(only_the_odd_one);
    sim.release_the_commit("r");
    sim.until("the end", |sim| sim.status("r").failure.is_some() || sim.status("r").is_final());
    assert_eq!(sim.status("r").phase, Some(Phase::Succeeded));

    let mut conditions = calm(500.0);
    conditions.commit.adds_a_service = true;
    let mut sim = three_cells(OnLowTraffic::Fail, conditions);
    sim.release_the_commit("r");
    sim.until_phase("r", Phase::Succeeded);
    sim.world.metric_script = Some(only_the_odd_one);
    sim.create("undo", json!({"rollbackOf": "r"}));
    assert_eq!(sim.until_phase("undo", Phase::Halted).reason, Some(Reason::GateNoData));
    assert_eq!(sim.world.branches()[0], Rev::Start);
}

#[test]
fn a_commit_that_added_a_service_can_be_undone() {
    for policy in POLICIES {
        let mut conditions = calm(500.0);
        conditions.commit.adds_a_service = true;
        let mut sim = three_cells(policy, conditions);
        sim.release_the_commit("r");
        sim.until_phase("r", Phase::Succeeded);
        sim.create("undo", json!({"rollbackOf": "r"}));
        sim.until_phase("undo", Phase::Succeeded);
        assert_eq!(sim.world.branches(), [Rev::Start; 3]);
    }
}

fn removing_a_service(policy: OnLowTraffic) -> Sim {
    let mut conditions = calm(500.0);
    conditions.commit.removes_a_service = true;
    three_cells(policy, conditions)
}

#[test]
fn a_service_may_go_if_it_is_retired_or_its_gates_skip() {
    for policy in POLICIES {
        let mut sim = removing_a_service(policy);
        sim.release_the_commit("r");
        sim.until_phase("r", Phase::Succeeded);
    }
    let mut sim = removing_a_service(OnLowTraffic::Skip);
    sim.release("r", Rev::Good);
    sim.until_phase("r", Phase::Succeeded);
}

#[test]
fn a_service_that_falls_silent_in_one_cell_alone_is_evidence() {
    let mut sim = removing_a_service(OnLowTraffic::Wait);
    (sim.world.watch.accused, sim.world.watch.may_go_back) = (true, true);
    sim.release("r", Rev::Good);
    sim.until_phase("r", Phase::RolledBack);
    sim.says("r", &format!("{{app=\"{REMOVED}\"}} has been silent"));
    assert_eq!(sim.world.moves().len(), 2);
}

#[test]
fn each_defect_that_shows_in_the_first_cell_stops_there() {
    for defect in [Defect::Gross, Defect::Subtle, Defect::Latency, Defect::Late] {
        let mut conditions = Conditions { noisy: true, ..calm(500.0) }.with_defect(defect);
        conditions.commit.onset = 1800;
        let mut sim = three_cells(OnLowTraffic::Wait, conditions);
        sim.release_the_commit("r");
        assert_eq!(sim.until_phase("r", Phase::RolledBack).reason, Some(Reason::GateBreached));
        assert_eq!(sim.world.moves().len(), 2, "{defect:?}");
    }
}

#[test]
fn a_cell_soaks_for_its_own_time() {
    let mut sim = three_cells(OnLowTraffic::Wait, calm(500.0));
    sim.configure(|spec| spec.cells[0].soak = Some(Duration::minutes(90)));
    sim.release_the_commit("r");
    sim.until_phase("r", Phase::Succeeded);
    assert_eq!(
        sim.noted(Reason::Soaking),
        ["soaking for 1h30m", "soaking for 30m", "soaking for 30m"]
    );
}

#[test]
fn preflight_warns_of_a_query_that_cannot_see() {
    let mut sim = three_cells(OnLowTraffic::Wait, calm(500.0));
    sim.configure(|spec| {
        let rate = spec.gates[0].burn_rate.as_mut().unwrap();
        rate.bad = Template(rate.bad.0.replace("$(CELL)", "az1"));
        let connections = spec.traffic.connections.as_mut().unwrap();
        connections.series = Template(format!("sum({})", connections.series.0));
    });
    sim.create("r", json!({"commit": Rev::Good.commit(), "dryRun": true}));
    sim.until_phase("r", Phase::Planned);
    for words in ["the same for every cell", "always looks fresh"] {
        let warnings = sim.checks("r", CheckResult::Warning);
        assert!(
            warnings.iter().any(|it| it.0 == CheckName::Queries && it.1.contains(words)),
            "{warnings:?}"
        );
    }
}

/// With no noise, nothing can speak against a healthy commit, so every rollback breaks promise 11.
#[test]
fn random_healthy_releases_succeed_through_faults_at_any_hour() {
    for seed in 0..24 {
        let mut random = Rng::with_seed(seed);
        let peak = [20.0, 50.0, 500.0][random.usize(..3)];
        let mut conditions = Conditions { noisy: false, ..ordinary(peak, &mut random) };
        if seed % 4 == 0 {
            conditions = conditions.with_a_weak_cell(&mut random);
        }
        let mut sim = three_cells(OnLowTraffic::Wait, conditions);
        sim.faults = Faults::Random(random.fork(), 3000);
        sim.release_the_commit("r");
        let has_ended = |sim: &Sim| sim.status("r").is_final() || sim.status("r").pause.is_some();
        sim.try_until(24 * HOUR, has_ended);
        let expected = conditions.weakness.map_or(Reason::Succeeded, |_| Reason::StandInBreached);
        sim.run(60);
        let status = sim.status("r");
        if status.phase != Some(Phase::Succeeded) && status.reason != Some(expected) {
            sim.fail(&format!("seed {seed} is {:?}", status.phase));
        }
    }
}
