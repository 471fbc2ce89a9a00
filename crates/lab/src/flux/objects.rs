//! Asking all of a cell's Flux objects to run, as a person with the `flux` program would.

use std::time::Duration;

use anyhow::{Result, bail};
use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams};
use serde_json::json;

use crate::fakes::controller::{REQUESTED_AT, requested_at};
use crate::objects::{Objects, condition};
use crate::wait::{PATIENCE, wait_for};

/// The kinds that the layouts use, each after those that can feed it.
fn kinds() -> [GroupVersionKind; 5] {
    [
        GroupVersionKind::gvk("source.toolkit.fluxcd.io", "v1", "GitRepository"),
        GroupVersionKind::gvk("source.extensions.fluxcd.io", "v1beta1", "ArtifactGenerator"),
        GroupVersionKind::gvk("source.toolkit.fluxcd.io", "v1", "HelmChart"),
        GroupVersionKind::gvk("kustomize.toolkit.fluxcd.io", "v1", "Kustomization"),
        GroupVersionKind::gvk("helm.toolkit.fluxcd.io", "v2", "HelmRelease"),
    ]
}

pub(super) async fn wait_until_served(objects: &Objects) -> Result<()> {
    for kind in kinds() {
        wait_for(&kind.kind, PATIENCE, || objects.discover(&kind, "")).await?;
    }
    Ok(())
}

async fn all(objects: &Objects) -> Result<Vec<(ApiResource, DynamicObject)>> {
    let mut all = Vec::new();
    for kind in kinds().iter().map(ApiResource::from_gvk) {
        let list = objects.all(&kind).list(&ListParams::default()).await?.into_iter();
        all.extend(
            list.filter(|it| it.data["spec"]["suspend"] != true).map(|it| (kind.clone(), it)),
        );
    }
    Ok(all)
}

async fn ask(objects: &Objects, kind: &ApiResource, object: &DynamicObject) -> Result<()> {
    let patch = Patch::Merge(
        json!({"metadata": {"annotations": {REQUESTED_AT: Timestamp::now().to_string()}}}),
    );
    let api = objects.within(&object.namespace().unwrap_or_default(), kind);
    api.patch(&object.name_any(), &PatchParams::default(), &patch).await?;
    Ok(())
}

/// Waits until every object is Ready. One that has stopped short is asked again, since Flux's own
/// retry may be an hour away.
pub async fn settle(objects: &Objects) -> Result<()> {
    let ready = || async {
        let (mut open, found) = (Vec::new(), all(objects).await?);
        for (kind, object) in &found {
            let ready = condition(object, "Ready");
            let handled = object.data["status"]["lastHandledReconcileAt"].as_str();
            let has_answered = requested_at(object).map(String::as_str) == handled;
            if has_answered && ready["status"] == "False" {
                ask(objects, kind, object).await?;
            }
            if !has_answered || ready["status"] != "True" {
                open.push(format!("{} {}: {}", kind.kind, object.name_any(), ready["message"]));
            }
        }
        // An object may have created another while the kinds were being listed.
        if !open.is_empty() || all(objects).await?.len() != found.len() {
            tokio::time::sleep(Duration::from_millis(500)).await;
            bail!("{}", open.join("; "));
        }
        Ok(())
    };
    wait_for("Flux's objects to be Ready", PATIENCE, ready).await
}

/// Makes every object run, twice, so that whatever one hands to another has arrived.
pub async fn rerun(objects: &Objects) -> Result<()> {
    for _ in 0..2 {
        for (kind, object) in all(objects).await? {
            ask(objects, &kind, &object).await?;
        }
        settle(objects).await?;
    }
    Ok(())
}
