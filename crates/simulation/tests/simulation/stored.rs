//! What an earlier version stored must open whole, and go on where it was.
//!
//! `stored/v1alpha1.json` is a hub in mid-flight, as the first version wrote it. Never regenerate
//! it; add another file when the format grows.

use std::sync::Arc;

use cellwise_api::{ChangeKind, Environment, Phase, Release, audit::Key};
use serde_json::{Value, json};

use crate::{model::git::Rev, setup::fleet};

#[test]
fn a_stored_release_keeps_its_progress_its_approval_and_its_history() {
    // The same steps bring the rest of the world to where it was.
    let mut sim = fleet(3);
    sim.audit = Key::new(&[7; 32]);
    sim.configure(|spec| spec.approval.required_for = vec![ChangeKind::Commit]);
    sim.release("r", Rev::Good);
    sim.until_phase("r", Phase::AwaitingApproval);
    sim.approve("r");
    sim.until_quarters(1, 2);

    let stored: Value = serde_json::from_str(include_str!("stored/v1alpha1.json")).unwrap();
    let (environment, release): (Environment, Release) =
        serde_json::from_value(stored.clone()).unwrap();
    assert_eq!(json!([environment, release]), stored);
    let uid = release.metadata.uid.clone().unwrap();
    sim.world.hub.environment = Arc::new(environment);
    sim.world.hub.releases.insert("r".into(), Arc::new(release));
    sim.world.hub.approvals.clear();
    sim.restart(1, 0);
    let status = sim.until_phase("r", Phase::Succeeded);
    assert_eq!(sim.audit.as_ref().unwrap().verify(&uid, &status), Ok(()));
    assert!(sim.routing_is_original());
}
