//! Finding an AKS cluster's API server.

use base64::prelude::{BASE64_STANDARD, Engine};
use cellwise_api::Aks;
use cellwise_world::Failure;
use serde_json::Value;

use super::{Arm, Principal, Target};

const API_VERSION: &str = "2026-09-01";

pub(crate) fn principal(aks: &Aks) -> Principal<'_> {
    Principal { secret: aks.secret_ref.as_ref(), field: "platform.aks.secretRef" }
}

/// The cluster, or what is `below` it.
pub(crate) fn target(aks: &Aks, below: &str, role: &'static str) -> Target<'static> {
    let id = aks.resource_id.as_str();
    Target {
        what: format!("AKS cluster {}", super::name_of(id)),
        path: format!("{id}{below}"),
        api_version: API_VERSION,
        role,
        field: "resourceId",
    }
}

/// The kubeconfig that Azure hands to the cluster's users.
pub(crate) async fn kubeconfig(arm: &Arm, aks: &Aks) -> Result<Vec<u8>, Failure> {
    let role = "Azure Kubernetes Service Cluster User Role";
    let target = target(aks, "/listClusterUserCredential", role);
    let reply: Value = arm.ask(&target).await?;
    let encoded = reply["kubeconfigs"][0]["value"].as_str();
    encoded.and_then(|encoded| BASE64_STANDARD.decode(encoded).ok()).ok_or_else(|| {
        Failure::unavailable(format!("{}: Azure's answer has no kubeconfig", target.what))
    })
}
