//! AKS: the control plane, and then each pool.

use cellwise_api::{Aks, PartId, PartKind, Version};
use cellwise_world::{Failure, Part, PartCondition, PlatformState, Prospects, StartUpgrade};
use reqwest::Method;
use serde_json::Value;

use super::{is, shown};
use crate::{
    Fence,
    azure::{self, Arm, Target, Tracker, error_text},
    json::{items, text},
};

pub(super) fn target(aks: &Aks, below: &str) -> Target<'static> {
    azure::aks::target(aks, below, "Azure Kubernetes Service Contributor Role")
}

pub(super) async fn state(arm: &Arm, aks: &Aks) -> Result<PlatformState, Failure> {
    let cluster: Value = arm.get(&target(aks, "")).await?;
    let properties = &cluster["properties"];
    let id = PartId { kind: PartKind::ControlPlane, name: None };
    let mut parts = vec![part(id, properties, "kubernetesVersion", "currentKubernetesVersion")];
    let mut pools: Vec<_> = items(&properties["agentPoolProfiles"]).iter().collect();
    pools.sort_by_key(|pool| !is(&pool["mode"], "System"));
    for pool in pools {
        let name = text(&pool["name"]).parse().map_err(|_| {
            Failure::unavailable(format!(
                "{}: Azure's answer has a pool without a name",
                target(aks, "").what
            ))
        })?;
        let id = PartId { kind: PartKind::Pool, name: Some(name) };
        parts.push(part(id, pool, "orchestratorVersion", "currentOrchestratorVersion"));
    }
    Ok(PlatformState { parts, ..PlatformState::default() })
}

/// The current version is the requested one from the moment of the request, so it proves nothing
/// until provisioning has succeeded.
fn part(id: PartId, properties: &Value, requested: &str, current: &str) -> Part {
    let state = &properties["provisioningState"];
    let version = Version::reported(text(&properties[current]));
    let condition = if is(&properties["powerState"]["code"], "Stopped") {
        PartCondition::Unsettled("is stopped".into())
    } else if is(state, "Failed") || is(state, "Canceled") {
        let why = error_text(&properties["status"]["provisioningError"])
            .map(|error| format!(" ({error})"));
        PartCondition::Failed(format!("is {}{}", shown(state), why.unwrap_or_default()))
    } else if !is(state, "Succeeded") {
        PartCondition::Unsettled(format!("is {}", shown(state)))
    } else if version.is_none() {
        PartCondition::Unsettled("reports no version".into())
    } else {
        PartCondition::Idle
    };
    Part {
        id,
        version,
        condition,
        mark: format!("{} {}", shown(&properties[requested]), shown(state)),
        cordoned: None,
    }
}

pub(super) async fn offer(arm: &Arm, aks: &Aks) -> Result<Prospects, Failure> {
    let profile: Value = arm.get(&target(aks, "/upgradeProfiles/default")).await?;
    let upgrades = items(&profile["properties"]["controlPlaneProfile"]["upgrades"]).iter();
    let offered = upgrades
        .filter_map(|upgrade| Version::reported(text(&upgrade["kubernetesVersion"])))
        .collect();
    Ok(Prospects { offered, ..Prospects::default() })
}

/// Sends back what was read, with one version changed, on condition that nobody wrote meanwhile.
pub(super) async fn upgrade(
    arm: &Arm,
    aks: &Aks,
    effect: &StartUpgrade,
    fence: &dyn Fence,
) -> Result<Option<Tracker>, Failure> {
    let pool = effect.part.name.as_ref();
    let target = target(aks, &pool.map(|name| format!("/agentPools/{name}")).unwrap_or_default());
    let mut resource: Value = arm.get(&target).await?;
    let etag =
        resource["eTag"].as_str().or(resource["properties"]["eTag"].as_str()).map(str::to_owned);
    let properties = resource.get_mut("properties").and_then(Value::as_object_mut);
    let properties = properties.ok_or_else(|| {
        Failure::unavailable(format!("{}: Azure's answer has no properties", target.what))
    })?;
    let field = if pool.is_some() { "orchestratorVersion" } else { "kubernetesVersion" };
    properties.insert(field.into(), effect.version.to_string().into());
    // The first comes back without its secret, a node image's version would ask for a rollback, and
    // a snapshot would pin the old image.
    let dropped = ["servicePrincipalProfile", "nodeImageVersion", "creationData"];
    properties.retain(|name, _| !dropped.contains(&name.as_str()));
    let pools = properties.get_mut("agentPoolProfiles").and_then(Value::as_array_mut);
    for pool in pools.into_iter().flatten().filter_map(Value::as_object_mut) {
        pool.remove("nodeImageVersion");
    }
    arm.begin(Method::PUT, &target, &resource, etag.as_deref(), fence).await
}
