//! Following everything that applies a cell's branch.

use std::sync::Arc;

use cellwise_api::{CheckName, CheckResult, Duration, FluxKind, Ignore, Phase, Step, Truth};
use cellwise_engine::world::{ChangeSet, Repointed};
use serde_json::json;

use crate::{
    model::{
        Time,
        cell::{condition, id},
        git::Rev,
    },
    operator::Sim,
    setup::fleet,
};

fn helm_fleet(lag: Time) -> Sim {
    let mut sim = fleet(2);
    sim.world.cells.iter_mut().for_each(|cell| cell.use_helm(lag));
    sim
}

fn running(sim: &Sim) -> Vec<Rev> {
    sim.world.cells.iter().map(|cell| cell.live).collect()
}

fn assert_finds(sim: &Sim, release: &str, result: CheckResult, check: CheckName, text: &str) {
    let found = sim.checks(release, result);
    assert!(found.iter().any(|it| it.0 == check && it.1.contains(text)), "{found:?}");
}

#[test]
fn changed_values_are_installed_while_the_cell_is_drained_however_slow_helm_is() {
    for lag in [0, 1, 2, 5, 40] {
        let mut sim = helm_fleet(lag);
        sim.release("r", Rev::Good);
        sim.until_phase("r", Phase::Succeeded);
        assert_eq!(running(&sim), [Rev::Good; 2]);
        // An upgrade at the next interval would fail requests.
        sim.run(500);
    }
}

#[test]
fn a_wait_names_the_helm_release() {
    let mut sim = helm_fleet(30);
    sim.release("r", Rev::Good);
    sim.until_step("r", "az1", Step::Deploying);
    sim.run(15);
    sim.says("r", "HelmRelease flux-system/shop has not yet handled the request");
}

#[test]
fn a_failed_upgrade_is_quoted_with_its_workload_and_undone_while_drained() {
    let mut sim = helm_fleet(3);
    sim.release("r", Rev::Unready);
    sim.until_phase("r", Phase::RolledBack);
    sim.says("r", "Deployment shop/shop has 0 of 2 pods ready");
    sim.says("r", "HelmRelease flux-system/shop: UpgradeFailed");
    assert_eq!(running(&sim), [Rev::Start; 2]);
}

#[test]
fn a_suspended_helm_release_blocks_unless_it_is_ignored_and_only_warns_a_rollback() {
    let mut sim = helm_fleet(0);
    sim.release("first", Rev::Good);
    sim.until_phase("first", Phase::Succeeded);
    sim.world.cells[1].helm_release().object.suspended = true;
    let suspended = "HelmRelease flux-system/shop is suspended";
    sim.create("undo", json!({"rollbackOf": "first", "dryRun": true}));
    sim.until("the dry run", |sim| sim.status("undo").is_final());
    assert_finds(&sim, "undo", CheckResult::Warning, CheckName::FluxHealthy, suspended);
    sim.create("r", json!({"commit": Rev::Next.commit()}));
    sim.until_phase("r", Phase::Blocked);
    assert_finds(&sim, "r", CheckResult::Failed, CheckName::FluxHealthy, suspended);
    let ignore = Ignore { kind: Some(FluxKind::HelmRelease), ..Ignore::default() };
    sim.configure(|spec| spec.cells[1].ignore = vec![ignore]);
    sim.until_phase("r", Phase::Progressing);
    let ignored = "HelmRelease flux-system/shop, HelmChart";
    let warnings = sim.checks("r", CheckResult::Warning);
    let names = |it: &str| ignored.split(", ").all(|name| it.contains(name));
    assert!(warnings.iter().any(|it| names(it.1) && it.1.contains("is ignored")), "{warnings:?}");
}

#[test]
fn the_plan_warns_of_a_chart_that_changes_without_its_version() {
    for (versions, warns) in [(&[][..], true), (&["charts/shop".to_owned()], false)] {
        let mut sim = helm_fleet(0);
        sim.world.files = Arc::new(ChangeSet {
            paths: ["charts/shop/templates/shop.yaml".into()].into(),
            new_chart_versions: versions.iter().cloned().collect(),
            ..ChangeSet::default()
        });
        sim.release("r", Rev::Good);
        sim.until_phase("r", Phase::Progressing);
        let warnings = sim.checks("r", CheckResult::Warning);
        let named = "chart ./charts/shop of HelmRelease flux-system/shop changes while its version";
        assert_eq!(warnings.iter().any(|it| it.1.contains(named)), warns, "{warnings:?}");
    }
}

#[test]
fn a_commit_that_repoints_the_source_is_refused_if_that_can_be_seen() {
    let mut sim = fleet(2);
    let (path, from, to) = ("sync.yaml".into(), "az2".into(), Some("main".into()));
    let repointed = vec![Repointed { path, id: id("flux-system"), from, to }];
    sim.world.files = Arc::new(ChangeSet { repointed, ..ChangeSet::default() });
    sim.release("r", Rev::Good);
    sim.until_phase("r", Phase::Blocked);
    sim.says("r", "points GitRepository flux-system/flux-system at branch main");
}

#[test]
fn a_cell_whose_source_has_left_its_branch_gets_no_traffic_until_that_is_mended() {
    let mut sim = fleet(2);
    sim.release("r", Rev::Good);
    sim.until("the apply", |sim| sim.world.cells[0].live == Rev::Good);
    sim.world.cells[0].source().branch = Some("main".into());
    sim.world.watch.accused = true;
    sim.until_phase("r", Phase::Halted);
    sim.says("r", "kubectl -n flux-system patch gitrepository flux-system");
    assert_eq!(sim.world.quarters(0), 0);
    sim.world.cells[0].source().branch = Some("az1".into());
    sim.until_phase("r", Phase::RolledBack);
}

#[test]
fn the_old_role_gives_a_warning_and_releases_as_before() {
    let mut sim = fleet(2);
    Arc::make_mut(&mut sim.world.cells[0].flux).forbidden = vec![FluxKind::HelmRelease];
    sim.release("r", Rev::Good);
    sim.until_phase("r", Phase::Progressing);
    let remedy = "HelmRelease, so one of those may fail unseen";
    assert_finds(&sim, "r", CheckResult::Warning, CheckName::CellPermissions, remedy);
    sim.until_phase("r", Phase::Succeeded);
}

#[test]
fn a_health_check_that_fails_once_is_asked_again_long_before_flux_would_retry() {
    let mut sim = fleet(2);
    sim.configure(|spec| spec.rollout_grace = Duration::seconds(20));
    sim.world.cells[0].interval = 600;
    sim.release("r", Rev::Good);
    sim.until_step("r", "az1", Step::Testing);
    sim.world.cells[0].apps().object.ready = Some(condition(Truth::False, "HealthCheckFailed"));
    sim.flux_changed = true;
    sim.until_phase("r", Phase::Succeeded);
}

#[test]
fn a_released_cell_in_which_helm_fails_keeps_the_release_from_succeeding() {
    let mut sim = helm_fleet(0);
    sim.release("r", Rev::Good);
    sim.until_step("r", "az2", Step::Deploying);
    (sim.world.watch.may_go_back, sim.world.watch.accused) = (true, true);
    let object = &mut sim.world.cells[0].helm_release().object;
    object.ready = Some(condition(Truth::False, "StateError"));
    sim.flux_changed = true;
    sim.until("the end", |sim| sim.status("r").is_final());
    assert_eq!(sim.status("r").phase, Some(Phase::RolledBack));
    sim.says("r", "HelmRelease flux-system/shop has Ready=False, StateError");
}
