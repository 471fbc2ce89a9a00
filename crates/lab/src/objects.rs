//! Untyped access to one API server.

use std::collections::HashMap;

use anyhow::{Context, Result};
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::discovery::{Scope, pinned_kind};
use serde_json::{Value, json};

use crate::shared::Shared;
use crate::wait::{PATIENCE, wait_for};

/// The text at `value`, or nothing if it is absent or of another type.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The items at `value`, or none if it is absent or of another type.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The condition of type `kind`, or null.
pub fn condition<'a>(object: &'a DynamicObject, kind: &str) -> &'a Value {
    let conditions = items(&object.data["status"]["conditions"]);
    conditions.iter().find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}

/// The present, as Kubernetes writes times.
pub fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

pub fn parse_yaml(documents: &str) -> Result<Vec<Value>> {
    Ok(serde_saphyr::from_multiple(documents)?)
}

pub fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

pub fn secret(namespace: &str, name: &str, data: &Value) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Secret",
        "metadata": {"namespace": namespace, "name": name},
        "stringData": data,
    })
}

/// A kind whose plural is its name in lower case with an `s`, or close enough for kube to guess.
pub fn kind(group: &str, version: &str, kind: &str) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind))
}

/// The group, version and kind that a manifest declares.
pub fn kind_of(manifest: &Value) -> GroupVersionKind {
    let api_version = text(&manifest["apiVersion"]);
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    GroupVersionKind::gvk(group, version, text(&manifest["kind"]))
}

/// A client that can write objects of any kind.
#[derive(Clone)]
pub struct Objects {
    pub client: kube::Client,
    discovered: Shared<HashMap<GroupVersionKind, (ApiResource, Scope)>>,
}

impl Objects {
    pub fn new(client: kube::Client) -> Self {
        Self { client, discovered: Shared::default() }
    }

    pub fn all(&self, kind: &ApiResource) -> Api<DynamicObject> {
        Api::all_with(self.client.clone(), kind)
    }

    pub fn within(&self, namespace: &str, kind: &ApiResource) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), namespace, kind)
    }

    pub async fn discover(
        &self,
        kind: &GroupVersionKind,
        namespace: &str,
    ) -> Result<Api<DynamicObject>> {
        let known = self.discovered.lock().get(kind).cloned();
        let (resource, scope) = if let Some(known) = known {
            known
        } else {
            let (resource, capabilities) = pinned_kind(&self.client, kind).await?;
            let found = (resource, capabilities.scope);
            self.discovered.lock().insert(kind.clone(), found.clone());
            found
        };
        Ok(match scope {
            Scope::Cluster => self.all(&resource),
            Scope::Namespaced if namespace.is_empty() => self.within("default", &resource),
            Scope::Namespaced => self.within(namespace, &resource),
        })
    }

    /// Server-side apply, as `manager`.
    pub async fn apply(&self, manager: &str, manifest: &Value) -> Result<()> {
        let (kind, metadata) = (kind_of(manifest), &manifest["metadata"]);
        let name = text(&metadata["name"]);
        let api = self.discover(&kind, text(&metadata["namespace"])).await?;
        api.patch(name, &PatchParams::apply(manager).force(), &Patch::Apply(manifest))
            .await
            .with_context(|| format!("applying {} {name}", kind.kind))?;
        Ok(())
    }

    /// Applies manifests in order, and waits for the kinds that earlier ones define.
    pub async fn install(&self, manifests: &[Value]) -> Result<()> {
        for manifest in manifests {
            let kind = kind_of(manifest);
            let what = format!("the API server to serve {}", kind.kind);
            wait_for(&what, PATIENCE, || self.discover(&kind, "")).await?;
            self.apply("cellwise-lab", manifest).await?;
        }
        Ok(())
    }
}

/// Merges `status` into the status of an object.
pub async fn patch_status(api: &Api<DynamicObject>, name: &str, status: Value) -> Result<()> {
    let patch = Patch::Merge(json!({"status": status}));
    api.patch_status(name, &PatchParams::default(), &patch).await?;
    Ok(())
}
