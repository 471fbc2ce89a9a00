//! Servers that forbid force pushes, hotfixes, unsigned commits, promotion, and one cell without traffic.

use std::sync::Arc;

use cellwise_api::{
    CheckName, CheckResult, DrainPhase, Method, Phase, PromoteFrom, Revisions, Success, Verify,
};
use serde_json::json;

use crate::{
    model::{
        git::Rev::{self, Errors, Foreign, Good, Next, Old, Smoke, Start, Unready, Unsigned},
        timestamp,
    },
    operator::Sim,
    setup::{Setup, fleet},
};

#[test]
fn under_revert_a_bad_commit_goes_back_without_force_and_the_fix_follows() {
    for bad in [Errors, Unready, Smoke] {
        let mut sim = fleet(2);
        sim.use_revert();
        sim.release("bad", bad);
        let status = sim.until_phase("bad", Phase::RolledBack);
        assert_ne!(sim.world.cells[0].tip(), Start.commit());
        assert_eq!(status.cells[0].commit, Start.commit());

        sim.release("fix", Next);
        let plan = sim.until_phase("fix", Phase::Succeeded).plan.unwrap();
        assert!(plan.cells.iter().all(|cell| cell.from == Start.commit()));
        assert!(sim.record().cells.iter().all(|cell| cell.commit == Next.commit()));

        sim.create("undo", json!({"rollbackOf": "fix"}));
        sim.until_phase("undo", Phase::Succeeded);
        assert_eq!(sim.world.branches(), [Start; 2]);
    }
}

#[test]
fn revert_needs_a_signing_key_where_flux_verifies_signatures() {
    let mut sim = fleet(2);
    sim.add_team("cart");
    sim.use_revert();
    sim.world.cells[1].teams[0].source().verifies_commits = true;
    sim.release("elsewhere", Good);
    sim.until_phase("elsewhere", Phase::Succeeded);
    sim.release_each("r", &[None, Some(Good)]);
    sim.until_phase("r", Phase::Blocked);
    sim.says("r", "set sources[cart].signingKey");
    let key = serde_json::from_value(json!({"secretRef": {"name": "key"}})).unwrap();
    sim.configure(|spec| spec.sources[0].repository.signing_key = key);
    sim.until_phase("r", Phase::Succeeded);
}

#[test]
fn a_cell_that_a_drain_has_sent_back_is_moved_forward_again() {
    let mut sim = fleet(3);
    sim.release("r", Good);
    sim.until_quarters(0, 1);
    sim.drain(0, json!({}));
    sim.until_drain(0, DrainPhase::Drained);
    sim.undrain(0);
    sim.until_phase("r", Phase::Succeeded);
    assert_eq!(sim.world.branches(), [Good; 3]);
}

#[test]
fn a_hotfix_is_released_from_its_branch_and_left_only_for_what_replaces_it() {
    let mut sim = fleet(2);
    sim.world.watch.may_go_back = true;
    sim.release("hotfix", Foreign);
    sim.until_phase("hotfix", Phase::Blocked);
    sim.configure(|spec| spec.repository.branches = vec!["hotfix/*".parse().unwrap()]);
    sim.until_phase("hotfix", Phase::Succeeded);

    sim.release("squashed", Good);
    sim.until_phase("squashed", Phase::Failed);
    sim.says("squashed", &format!("--replaces {}", Foreign.commit()));
    sim.create("replacing", json!({"commit": Good.commit(), "replaces": Foreign.commit()}));
    sim.until_phase("replacing", Phase::Succeeded);
    assert_eq!(sim.world.branches(), [Good; 2]);
}

#[test]
fn replaces_is_no_way_to_downgrade() {
    let mut sim = Setup::on(&[Start, Next]).build();
    sim.create("r", json!({"commit": Good.commit(), "replaces": Next.commit()}));
    sim.until_phase("r", Phase::Failed);
    assert_eq!(sim.checks("r", CheckResult::Failed)[0].0, CheckName::NoDowngrade);
}

#[test]
fn a_commit_that_every_cell_has_passed_is_delivered_already() {
    let mut sim = fleet(2);
    sim.release("r", Old);
    sim.until_phase("r", Phase::Superseded);
    sim.says("r", "1111111 is delivered already");
    assert_eq!(sim.world.changes, [""; 0]);
}

#[test]
fn the_plan_says_that_no_signature_is_checked_and_warns_of_a_server_without_filters() {
    let mut sim = fleet(2);
    sim.configure(|spec| {
        spec.repository.verify = Verify::absent();
        spec.repository.unsigned = Some(cellwise_api::Unsigned::Allow);
    });
    sim.world.servers[0].filters_fetches = false;
    sim.create("r", json!({"commit": Unsigned.commit(), "dryRun": true}));
    let plan = sim.until_phase("r", Phase::Planned).plan.unwrap();
    assert!(
        plan.notes.iter().any(|it| it.as_str().contains("no signature is checked in repository"))
    );
    assert!(sim.checks("r", CheckResult::Warning).iter().any(|it| it.1.contains("allowFilter")));
}

/// Makes the Environment follow one in which `rev` has last succeeded.
pub fn succeed_in_staging(sim: &mut Sim, rev: Rev) {
    sim.configure(|spec| {
        spec.promote_from = Some(PromoteFrom { environment: "staging".parse().unwrap() });
    });
    let mut staging = (*sim.world.hub.environment).clone();
    staging.metadata = sim.world.hub.new_meta("staging", sim.world.now);
    staging.spec.cells.clear();
    staging.spec.traffic.zones.clear();
    let sources = staging.spec.sources.iter().enumerate();
    let revisions: Revisions =
        sources.map(|(team, it)| (it.name.to_string(), rev.commit_in(team + 1))).collect();
    let success =
        Success { commit: rev.commit(), revisions, release: "s".into(), time: timestamp(0) };
    staging.status.insert(cellwise_api::EnvironmentStatus::default()).succeeded = vec![success];
    sim.world.hub.other_environment = Some(Arc::new(staging));
}

#[test]
fn a_commit_that_was_delivered_as_part_of_a_later_one_is_promoted_unless_it_failed_there() {
    let mut sim = fleet(2);
    sim.add_team("cart");
    succeed_in_staging(&mut sim, Good);
    sim.release_each("ahead", &[Some(Good), Some(Next)]);
    sim.until_phase("ahead", Phase::Blocked);
    sim.says("ahead", "cart@8f01000 has not succeeded in Environment staging");
    sim.delete("ahead");

    succeed_in_staging(&mut sim, Next);
    sim.world.undone_elsewhere.push(Errors.commit());
    sim.release("failed", Errors);
    sim.until_phase("failed", Phase::Blocked);
    sim.says("failed", "release 8888888, which succeeded there");
    sim.release_each("part", &[Some(Good), Some(Good)]);
    sim.until_phase("part", Phase::Succeeded);
}

#[test]
fn a_source_that_the_earlier_environment_knows_by_another_name_is_promoted_by_its_url() {
    let mut sim = fleet(2);
    sim.add_team("cart");
    succeed_in_staging(&mut sim, Good);
    let staging = Arc::make_mut(sim.world.hub.other_environment.as_mut().unwrap());
    staging.spec.sources[0].name = "basket".parse().unwrap();
    let revisions = &mut staging.status.as_mut().unwrap().succeeded[0].revisions;
    *revisions = [("basket".into(), revisions["cart"].clone())].into();

    sim.release_each("ahead", &[Some(Good), Some(Next)]);
    sim.until_phase("ahead", Phase::Blocked);
    sim.says("ahead", "has not succeeded in Environment staging");
    sim.delete("ahead");
    sim.release_each("same", &[Some(Good), Some(Good)]);
    sim.until_phase("same", Phase::Succeeded);
}

pub fn one_cell() -> Sim {
    Setup { zones: 0, ..Setup::on(&[Start]) }.build()
}

#[test]
fn one_cell_without_traffic_is_deployed_tested_soaked_and_rolled_back() {
    let mut sim = one_cell();
    sim.release("good", Good);
    let plan = sim.until_phase("good", Phase::Succeeded).plan.unwrap();
    assert_eq!(plan.cells[0].method, Method::InPlace);
    for (name, bad) in [("errors", Errors), ("unready", Unready), ("smoke", Smoke)] {
        sim.release(name, bad);
        sim.until_phase(name, Phase::RolledBack);
        assert_eq!(sim.world.cells[0].live, Good);
    }
    sim.create("undo", json!({"rollbackOf": "good"}));
    sim.until_phase("undo", Phase::Succeeded);
    assert_eq!(sim.world.branches(), [Start]);

    sim.drain(0, json!({"force": true}));
    let refusal = sim.until_drain(0, DrainPhase::Refused).message;
    assert!(refusal.as_str().contains("no spec.traffic"), "{refusal}");
}

#[test]
fn a_drained_cell_returns_on_a_hotfix_whose_branch_is_gone() {
    let mut sim = fleet(3);
    sim.configure(|spec| spec.repository.branches = vec!["hotfix/*".parse().unwrap()]);
    sim.drain(0, json!({}));
    sim.until_drain(0, DrainPhase::Drained);
    sim.release("hotfix", Foreign);
    sim.until_phase("hotfix", Phase::Succeeded);
    sim.configure(|spec| spec.repository.branches = vec!["gone/*".parse().unwrap()]);
    sim.undrain(0);
    sim.until_all_serve();
    assert_eq!(sim.world.branches(), [Foreign; 3]);
}

#[test]
fn setting_revert_frees_a_rollback_that_the_server_refuses() {
    let mut sim = fleet(2);
    sim.world.refuses_rewinds = true;
    sim.release("r", Smoke);
    sim.until_phase("r", Phase::Halted);
    sim.use_revert();
    sim.until_phase("r", Phase::RolledBack);
    assert_eq!(sim.world.branches(), [Start; 2]);
}

#[test]
fn under_revert_the_remedy_for_a_foreign_push_needs_no_force() {
    let mut sim = fleet(2);
    sim.use_revert();
    sim.release("r", Good);
    sim.until_drained(0);
    sim.world.push_by_hand(0, Foreign);
    sim.until_phase("r", Phase::Halted);
    sim.says("r", &format!("`Cellwise-Stands-For: {}`", Start.commit()));
}
