//! Kustomizations, trimmed, and what their inventories hold.

use cellwise_api::{Duration, FluxKind};
use cellwise_world::{ConfigRef, FluxRef, Kustomization, ObjectRef};
use serde_json::Value;

use super::{
    kind::{self, KindApi},
    reader::{Reader, config_ref},
};
use crate::json::text;

/// Flux's default timeout is the interval less this, and at least this.
const TIMEOUT_MARGIN: Duration = Duration::seconds(30);

/// One whose source cannot be read counts as following `source`, so that it holds a release up
/// and does not drop out of sight.
pub(super) fn kustomization(object: &Value, source: &ObjectRef) -> Kustomization {
    let mut reader = Reader::default();
    let spec = &object["spec"];
    let status = &object["status"];
    let entries = reader.items(&status["inventory"]["entries"], "status.inventory");
    let inventory: Vec<_> = entries
        .iter()
        .filter_map(|item| reader.need(InventoryItem::parse(text(&item["id"])), "status.inventory"))
        .collect();
    // What it has applied to another cluster is not to be found in this one.
    let is_remote = !spec["kubeConfig"].is_null();
    let local = if is_remote { &[][..] } else { &inventory };
    let (mut children, flux_objects): (Vec<_>, _) = local
        .iter()
        .filter_map(InventoryItem::flux_object)
        .partition(|object| object.kind == FluxKind::Kustomization);
    children.sort();
    let waits = reader.flag(&spec["wait"], "spec.wait");
    let checks = reader.items(&spec["healthChecks"], "spec.healthChecks");
    let unchecked = inventory.iter().filter(|item| {
        let is_seen = waits || checks.iter().any(|check| item.is_named_by(check));
        !is_seen && (item.runs_pods() || (is_remote && item.is_helm_release()))
    });
    let (git_repository, other_source) = source_of(&mut reader, object, source);
    let interval = reader.duration(&spec["interval"], "spec.interval").unwrap_or_default();
    Kustomization {
        git_repository,
        other_source,
        healthy: reader.condition(object, "Healthy"),
        applied_revision: reader.text(&status["lastAppliedRevision"], "status.lastAppliedRevision"),
        attempted_revision: reader
            .text(&status["lastAttemptedRevision"], "status.lastAttemptedRevision"),
        checks_health: waits || !checks.is_empty(),
        owns_workloads: inventory.iter().any(|item| item.runs_pods() || item.is_helm_release()),
        unchecked: unchecked.map(|item| format!("{} {}", item.kind, item.id())).collect(),
        children: children.into_iter().map(|child| child.id).collect(),
        flux_objects,
        settings: local.iter().filter_map(InventoryItem::setting).collect(),
        depends_on: reader.dependencies(object),
        substitute_from: reader.settings(
            object,
            &spec["postBuild"]["substituteFrom"],
            "spec.postBuild",
        ),
        timeout: reader
            .duration(&spec["timeout"], "spec.timeout")
            .unwrap_or((interval - TIMEOUT_MARGIN).max(TIMEOUT_MARGIN)),
        object: reader.finish(object),
    }
}

/// Its source, as a GitRepository or as another kind.
fn source_of(
    reader: &mut Reader,
    object: &Value,
    fallback: &ObjectRef,
) -> (Option<ObjectRef>, Option<FluxRef>) {
    const FIELD: &str = "spec.sourceRef";
    let reference = &object["spec"]["sourceRef"];
    let kind = reader.need(reference["kind"].as_str(), FIELD);
    let Some((kind, id)) = kind.zip(reader.name(object, reference, FIELD)) else {
        return (Some(fallback.clone()), None);
    };
    match kind::named(kind) {
        Some(FluxKind::GitRepository) => (Some(id), None),
        kind => (None, kind.map(|kind| FluxRef { kind, id })),
    }
}

/// An object in an inventory.
struct InventoryItem<'a> {
    namespace: &'a str,
    name: &'a str,
    group: &'a str,
    kind: &'a str,
}

impl<'a> InventoryItem<'a> {
    /// From both ends, because only the name can hold an underscore.
    fn parse(id: &'a str) -> Option<Self> {
        let (namespace, rest) = id.split_once('_')?;
        let (rest, kind) = rest.rsplit_once('_')?;
        let (name, group) = rest.rsplit_once('_')?;
        Some(Self { namespace, name, group, kind })
    }

    fn id(&self) -> ObjectRef {
        ObjectRef { namespace: self.namespace.into(), name: self.name.into() }
    }

    fn flux_object(&self) -> Option<FluxRef> {
        let kind = self.group.ends_with(".fluxcd.io").then(|| kind::named(self.kind))??;
        (KindApi::of(kind).group == self.group).then(|| FluxRef { kind, id: self.id() })
    }

    fn setting(&self) -> Option<ConfigRef> {
        self.group.is_empty().then(|| config_ref(self.kind, self.id()))?
    }

    /// Flux's own controllers do not count.
    fn runs_pods(&self) -> bool {
        match (self.group, self.kind) {
            ("apps", "Deployment") => self.namespace != "flux-system",
            ("apps", "StatefulSet" | "DaemonSet") => true,
            _ => false,
        }
    }

    fn is_helm_release(&self) -> bool {
        self.flux_object().is_some_and(|object| object.kind == FluxKind::HelmRelease)
    }

    fn is_named_by(&self, check: &Value) -> bool {
        check["kind"] == self.kind
            && check["name"] == self.name
            && check["namespace"] == self.namespace
    }
}
