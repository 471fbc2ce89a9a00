//! However slow one controller is, it applies nothing in a cell that has traffic.

use cellwise_lab::{Controller, Layout, Switch};
use serde_json::json;

use super::start;

/// Freezes each controller in turn, and expects the Release to wait for the object beside it.
async fn waits_for_each(layout: Layout, controllers: &[(Controller, &str)]) {
    let fleet = start(layout).await.without_gates().await;
    for (controller, object) in controllers {
        let version = format!("slow-{controller:?}").to_lowercase();
        fleet.freeze_controller("az1", *controller, Switch::On).unwrap();
        fleet.ship(&version, |_| {}).await;
        fleet.once_it_says(&version, &format!(": {object} has not yet handled")).await;
        fleet.assert_stays_drained("az1").await;
        fleet.freeze_controller("az1", *controller, Switch::Off).unwrap();
        fleet.phase(&version, "Succeeded").await;
        fleet.assert_settled_on(&version).await;
    }
    fleet.assert_no_request_failed();
}

#[tokio::test]
#[ignore = "needs Go"]
async fn on_the_way_to_a_helm_release() {
    let controllers = [
        (Controller::Source, "GitRepository flux-system/flux-system"),
        (Controller::Kustomize, "Kustomization flux-system/flux-system"),
        (Controller::Helm, "HelmRelease shop/shop"),
    ];
    waits_for_each(Layout::Helm, &controllers).await;
}

#[tokio::test]
#[ignore = "needs Go"]
async fn on_the_way_through_an_artifact_generator() {
    let generator = (Controller::Generator, "ArtifactGenerator flux-system/fleet");
    waits_for_each(Layout::Monorepo, &[generator]).await;
}

#[tokio::test]
#[ignore = "needs Go"]
async fn a_rollback_waits_for_helm_too() {
    let fleet = start(Layout::Helm).await.without_gates().await;
    let test = json!({"name": "patient", "timeout": "5m", "http": {
        "url": format!("https://{}:{}/smoke", fleet.info().host, fleet.info().port),
        "connectTo": "$(GATEWAY)", "secretRef": {"name": "shop-ca"},
        "expect": {"status": 200}, "retries": 10, "retryInterval": "20s",
    }});
    fleet.edit_environment(json!({"tests": [test]})).await;
    fleet.release("smoke", &fleet.commits.smoke).await;
    fleet.step("smoke", "az1", "Testing").await;
    fleet.freeze_controller("az1", Controller::Helm, Switch::On).unwrap();
    fleet.edit("smoke", json!({"abort": true})).await;

    fleet.once_it_says("smoke", "HelmRelease shop/shop has not yet handled").await;
    fleet.assert_stays_drained("az1").await;
    assert_eq!(fleet.running("az1").await, "smoke");
    fleet.freeze_controller("az1", Controller::Helm, Switch::Off).unwrap();
    fleet.phase("smoke", "Aborted").await;
    fleet.assert_settled_on("start").await;
    fleet.assert_no_request_failed();
}
