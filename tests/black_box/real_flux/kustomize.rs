//! Kustomizations and sources, as people really set them up.

use cellwise_lab::{Commit, Files, Layout};
use serde_json::{Value, json};

use super::{CELLS, add_kustomization, append, replace, start, warnings};
use crate::fleet::{Fleet, assert_says, ok, text};

fn config_map(name: &str, version: &str) -> Value {
    let metadata = json!({"namespace": "default", "name": name});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"version": version}})
}

async fn apply(fleet: &Fleet, cell: &str, manifest: &Value) {
    ok(fleet.kubectl_in(cell).args(["apply", "--filename=-"]), manifest.to_string()).await;
}

/// Releases two versions, so that the second changes what the first has created.
async fn release_twice(fleet: &Fleet, edit: impl Fn(&mut Files, &str)) {
    for version in ["first", "second"] {
        fleet.ship(version, |files| edit(files, version)).await;
        fleet.phase(version, "Succeeded").await;
    }
    fleet.assert_settled_on("second").await;
    fleet.assert_no_request_failed();
}

/// Left to itself, Flux pauses for 30 seconds at each link, and would miss the deadline.
#[tokio::test]
#[ignore = "needs Go"]
async fn each_link_of_a_chain_is_asked_as_soon_as_its_dependency_is_ready() {
    let fleet = start(Layout::Plain).await.without_gates().await;
    fleet.edit_environment(json!({"rolloutTimeout": "80s"})).await;
    release_twice(&fleet, |files, version| {
        for (name, dependency) in [("d", "apps"), ("c", "d"), ("b", "c")] {
            add_kustomization(files, name, json!({"dependsOn": [{"name": dependency}]}));
            append(files, &format!("{name}/settings.yaml"), &config_map(name, version));
        }
    })
    .await;
}

#[tokio::test]
#[ignore = "needs Go"]
async fn a_health_check_that_fails_once_is_asked_again() {
    let fleet = start(Layout::Plain).await.without_gates().await;
    fleet.edit_environment(json!({"rolloutGrace": null})).await;
    let job = |outcome: &str| {
        let env = json!([{"name": "LAB_JOB", "value": outcome}]);
        let pod = json!({"restartPolicy": "Never", "containers": [{"name": "job", "image": "job", "env": env}]});
        json!({
            "apiVersion": "batch/v1", "kind": "Job", "metadata": {"namespace": "default", "name": "migrate"},
            "spec": {"template": {"spec": pod}},
        })
    };
    apply(&fleet, "az1", &job("fail")).await;
    apply(&fleet, "az2", &job("succeed")).await;
    let shipped = fleet.ship("checked", |files| {
        let check = json!({"apiVersion": "batch/v1", "kind": "Job", "namespace": "default", "name": "migrate"});
        add_kustomization(files, "checked", json!({"healthChecks": [check], "timeout": "30s"}));
        append(files, "checked/settings.yaml", &config_map("checked", "1"));
    });
    shipped.await;

    fleet.once_it_says("checked", "Kustomization flux-system/checked: HealthCheckFailed").await;
    fleet.in_cell("az1", &["--namespace=default", "delete", "job/migrate"]).await;
    apply(&fleet, "az1", &job("succeed")).await;
    fleet.phase("checked", "Succeeded").await;
    fleet.assert_settled_on("checked").await;
    fleet.assert_no_request_failed();
}

#[tokio::test]
#[ignore = "needs Go"]
async fn children_in_another_cluster_are_not_looked_for() {
    let fleet = start(Layout::Plain).await.without_gates().await;
    let hub = format!("--from-file=value={}", fleet.info().kubeconfig.display());
    for cell in CELLS {
        let create = ["--namespace=flux-system", "create", "secret", "generic", "remote", &hub];
        fleet.in_cell(cell, &create).await;
    }
    let crd = ["get", "crd/kustomizations.kustomize.toolkit.fluxcd.io", "-o=json"];
    let crd = fleet.in_cell("az1", &crd).await;
    let mut crd: Value = serde_json::from_str(&crd).unwrap();
    crd["metadata"] = json!({"name": crd["metadata"]["name"]});
    fleet.apply(&crd).await.unwrap();

    release_twice(&fleet, |files, _| {
        add_kustomization(
            files,
            "remote",
            json!({"kubeConfig": {"secretRef": {"name": "remote"}}}),
        );
        let source = json!({"kind": "GitRepository", "name": "theirs"});
        let child = json!({
            "apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization",
            "metadata": {"namespace": "default", "name": "child"},
            "spec": {"sourceRef": source, "prune": true, "interval": "1h"},
        });
        append(files, "remote/child.yaml", &child);
    })
    .await;
    ok(fleet.kubectl().args(["--namespace=default", "get", "kustomization/child"]), "").await;
}

#[tokio::test]
#[ignore = "needs Go"]
async fn ready_is_enough_when_every_object_is_skipped() {
    let fleet = start(Layout::Plain).await.without_gates().await;
    release_twice(&fleet, |files, version| {
        add_kustomization(files, "once", json!({"wait": true}));
        let mut once = config_map("once", version);
        once["metadata"]["annotations"] =
            json!({"kustomize.toolkit.fluxcd.io/ssa": "IfNotPresent"});
        append(files, "once/settings.yaml", &once);
    })
    .await;
    let types = "-o=jsonpath={.status.conditions[*].type}";
    let get = ["--namespace=flux-system", "get", "kustomization/once", types];
    assert_eq!(fleet.in_cell("az1", &get).await, "Ready");
}

#[tokio::test]
#[ignore = "needs Go"]
async fn a_workload_that_the_health_checks_miss_is_named() {
    let fleet = start(Layout::Plain).await.without_gates().await;
    let shipped = fleet.ship("start", |files| {
        let checks = "healthChecks: [{apiVersion: v1, kind: Namespace, name: shop}]";
        replace(files, "cluster/kustomizations.yaml", "wait: true", checks);
    });
    shipped.await;
    fleet.phase("start", "Succeeded").await;
    fleet.assert_settled_on("start").await;
    let later = fleet.commit("later", |_| {}).await.unwrap();
    let status = fleet.plan("later", json!({"commit": later})).await;
    assert_says(&warnings(&status), &["Deployment shop/shop", "is in no health check"]);
}

/// Preflight cannot see this one coming, since the branch is a variable in Git.
#[tokio::test]
#[ignore = "needs Go"]
async fn a_cell_that_is_pointed_at_main_gets_no_traffic_until_the_remedy_is_run() {
    let fleet = start(Layout::Tenants).await.without_gates().await;
    let following = |branch: &'static str| {
        move |files: &mut Files| {
            let source = json!({
                "apiVersion": "source.toolkit.fluxcd.io/v1", "kind": "GitRepository",
                "metadata": {"namespace": "flux-system", "name": "flux-system"},
                "spec": {
                    "url": "${url}", "ref": {"branch": branch},
                    "secretRef": {"name": "flux-system"}, "interval": "1h",
                },
            });
            append(files, "cluster/sync.yaml", &source);
        }
    };
    fleet.ship("synced", following("${branch}")).await;
    fleet.phase("synced", "Succeeded").await;

    fleet.ship("repointed", following("main")).await;
    let status = fleet.phase("repointed", "Halted").await;
    let message = text(&status["message"]);
    assert_says(message, &["az1 stays drained", "now follows branch main, not branch lab-az1"]);
    fleet.assert_stays_drained("az1").await;

    let (command, patch) = message.split('`').nth(1).unwrap().split_once(" -p ").unwrap();
    let mut remedy: Vec<_> = command.split(' ').skip(1).collect();
    remedy.extend(["-p", patch.trim_matches('\'')]);
    fleet.in_cell("az1", &remedy).await;
    fleet.phase("repointed", "RolledBack").await;
    fleet.assert_settled_on("synced").await;
    assert!(fleet.clients_that_met(&Commit::new("repointed")).is_empty());
    fleet.assert_no_request_failed();
}
