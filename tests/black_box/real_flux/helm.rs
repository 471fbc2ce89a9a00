//! HelmReleases.

use cellwise_lab::Layout;
use serde_json::json;

use super::{CELLS, replace, start, warnings};
use crate::fleet::assert_says;

/// Each commit changes only the ConfigMap of `valuesFrom`, and no Kustomization checks health.
#[tokio::test]
#[ignore = "needs Go"]
async fn new_values_are_released_and_rolled_back_while_the_cell_is_drained() {
    let fleet = start(Layout::Helm).await;
    let (good, errors) = (&fleet.commits.good, &fleet.commits.errors);
    fleet.release("good", good).await;
    assert_eq!(warnings(&fleet.phase("good", "Succeeded").await), "");
    fleet.assert_settled_on("good").await;
    fleet.assert_all_serve(good).await;
    fleet.assert_no_request_failed();
    fleet.assert_each_client_switched_once_to(good);

    fleet.release("errors", errors).await;
    assert_eq!(fleet.phase("errors", "RolledBack").await["reason"], "GateBreached");
    fleet.assert_settled_on("good").await;
    fleet.assert_all_serve(good).await;
    assert_eq!(fleet.clients_that_met(errors), ["az1-q1"]);
    let mut failed = fleet.client_records().into_iter().filter(|it| it.failure.is_some());
    assert!(failed.all(|record| record.revision.as_ref() == Some(errors)));
}

#[tokio::test]
#[ignore = "needs Go"]
async fn a_suspended_helm_release_blocks_a_release_unless_it_is_ignored() {
    let fleet = start(Layout::Helm).await.without_gates().await;
    let suspend = async |value: bool| {
        let patch = format!("--patch={}", json!({"spec": {"suspend": value}}));
        let args = ["--namespace=shop", "patch", "helmrelease/shop", "--type=merge", &patch];
        fleet.in_cell("az1", &args).await
    };
    suspend(true).await;
    fleet.release("good", &fleet.commits.good).await;
    fleet.blocked_by("good", &[("FluxHealthy az1", &["HelmRelease shop/shop is suspended"])]).await;
    fleet.assert_untouched();
    suspend(false).await;
    fleet.phase("good", "Succeeded").await;

    suspend(true).await;
    let undo = fleet.plan("undo", json!({"rollbackOf": "good"})).await;
    assert_says(&warnings(&undo), &["HelmRelease shop/shop is suspended"]);
    let ignore = json!([{"kind": "HelmRelease", "namespace": "shop"}]);
    fleet.edit_list("cells", |cells| cells[0]["ignore"] = ignore).await;
    let next = fleet.plan("next", json!({"commit": fleet.commits.next})).await;
    assert_says(&warnings(&next), &["HelmRelease shop/shop", "is ignored"]);

    suspend(false).await;
    fleet.assert_settled_on("good").await;
    fleet.assert_no_request_failed();
}

#[tokio::test]
#[ignore = "needs Go"]
async fn a_template_that_changes_without_its_version_is_named_in_the_plan() {
    let fleet = start(Layout::Helm).await.without_gates().await;
    for (version, chart, replicas) in [("same", "1.0.0", "2"), ("raised", "1.1.0", "3")] {
        let commit = fleet.commit(version, |files| {
            replace(files, "charts/shop/templates/shop.yaml", "replicas: 2", "replicas: 3");
            replace(files, "charts/shop/Chart.yaml", "1.0.0", chart);
        });
        let commit = commit.await.unwrap();
        let warned =
            warnings(&fleet.plan(&format!("plan-{version}"), json!({"commit": commit})).await);
        fleet.release(version, &commit).await;
        fleet.phase(version, "Succeeded").await;
        let named = warned.contains("chart ./charts/shop of HelmRelease shop/shop changes while");
        assert_eq!(named, version == "same", "{warned}");
        let args = ["--namespace=shop", "get", "deployment/shop", "-o=jsonpath={.spec.replicas}"];
        assert_eq!(fleet.in_cell("az1", &args).await, replicas);
        fleet.assert_settled_on(version).await;
    }
    fleet.assert_no_request_failed();
}

#[tokio::test]
#[ignore = "needs Go"]
async fn a_role_that_cannot_read_helm_releases_is_a_warning() {
    let fleet = start(Layout::Plain).await.without_gates().await;
    let rule = |group: &str, resource: &str, verbs: &[&str]| json!({"apiGroups": [group], "resources": [resource], "verbs": verbs});
    let rules = [
        rule("source.toolkit.fluxcd.io", "gitrepositories", &["list", "watch", "patch"]),
        rule("kustomize.toolkit.fluxcd.io", "kustomizations", &["list", "watch", "patch"]),
        rule("", "nodes", &["list"]),
        rule("autoscaling", "horizontalpodautoscalers", &["list"]),
    ];
    let patch = format!("--patch={}", json!({"rules": rules}));
    for cell in CELLS {
        fleet.in_cell(cell, &["patch", "clusterrole/cellwise-cell", "--type=merge", &patch]).await;
    }
    fleet.release("good", &fleet.commits.good).await;
    let status = fleet.phase("good", "Succeeded").await;
    assert_says(&warnings(&status), &["may not follow every", "HelmRelease", "deploy/cell/"]);
    fleet.assert_settled_on("good").await;
    fleet.assert_no_request_failed();
}
