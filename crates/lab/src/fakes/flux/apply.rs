//! What the fake kustomize controller does to a cluster: apply, prune and check health.

use std::time::Duration;

use anyhow::{Result, ensure};
use kube::api::{DeleteParams, GroupVersionKind};
use serde_json::{Value, json};

use crate::fakes::controller::{Key, referent};
use crate::objects::{self, Objects, items, kind_of, text};
use crate::wait::wait_for;

pub fn key_of(manifest: &Value) -> Key {
    let field = |name: &str| text(&manifest["metadata"][name]).to_owned();
    Key { namespace: field("namespace"), name: field("name") }
}

/// Applies manifests, namespaces first, and returns their inventory entries.
pub async fn apply(objects: &Objects, manifests: &[Value]) -> Result<Vec<Value>> {
    let mut ordered: Vec<_> = manifests.iter().collect();
    ordered.sort_by_key(|manifest| manifest["kind"] != "Namespace");
    let mut entries = Vec::new();
    for manifest in ordered {
        objects.apply("kustomize-controller", manifest).await?;
        let (key, kind) = (key_of(manifest), kind_of(manifest));
        let id = format!("{}_{}_{}_{}", key.namespace, key.name, kind.group, kind.kind);
        entries.push(json!({"id": id, "v": kind.version}));
    }
    Ok(entries)
}

/// Deletes what only the old inventory lists, and does not wait for it to go.
pub async fn prune(objects: &Objects, old: &[Value], new: &[Value]) -> Result<()> {
    for entry in old.iter().filter(|entry| new.iter().all(|kept| kept["id"] != entry["id"])) {
        let parts: Vec<_> = text(&entry["id"]).split('_').collect();
        if let [namespace, name, group, kind] = parts[..] {
            let kind = GroupVersionKind::gvk(group, text(&entry["v"]), kind);
            let api = objects.discover(&kind, namespace).await?;
            if api.get_opt(name).await?.is_some() {
                api.delete(name, &DeleteParams::background()).await?;
            }
        }
    }
    Ok(())
}

/// The Deployments to wait for, or `None` if the Kustomization checks nothing.
///
/// Objects of other kinds count as healthy once they are applied.
pub fn health_checks(owner: &Key, spec: &Value, manifests: &[Value]) -> Option<Vec<Key>> {
    let wait = spec["wait"] == true;
    let checked = if wait { manifests } else { items(&spec["healthChecks"]) };
    let key = |item| if wait { key_of(item) } else { referent(item, owner) };
    let deployments = checked.iter().filter(|item| item["kind"] == "Deployment");
    (!checked.is_empty()).then(|| deployments.map(key).collect())
}

pub async fn await_health(objects: &Objects, deployments: &[Key], limit: Duration) -> Result<()> {
    let kind = objects::kind("apps", "v1", "Deployment");
    wait_for("the health checks", limit, || async {
        for Key { namespace, name } in deployments {
            let deployment = objects.within(namespace, &kind).get(name).await?;
            let (spec, status) = (&deployment.data["spec"], &deployment.data["status"]);
            let count = |value: &Value| value.as_i64().unwrap_or(0);
            ensure!(
                status["observedGeneration"].as_i64() == deployment.metadata.generation
                    && count(&status["availableReplicas"]) == count(&spec["replicas"]),
                "[Deployment/{namespace}/{name} status: 'InProgress']"
            );
        }
        Ok(())
    })
    .await
}
