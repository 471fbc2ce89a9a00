//! The fake AKS, which knows each cell as an Entra-only cluster with two pools.

use std::collections::HashMap;

use anyhow::Result;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::operations::{Answer, Operations, Style};
use super::resources::{GROUP, Reply, not_found};
use crate::fakes::machines::{HostedCell, KUBERNETES, Machines};
use crate::objects::{items, text};
use crate::shared::Shared;

pub const OFFERED: &str = "1.34.3";
/// The control plane and the pools, each with the start of its nodes' names.
const PARTS: [(&str, &str); 3] =
    [("control plane", "none"), ("user", "worker-"), ("system", "cp-")];

pub fn id(cell: &str) -> String {
    format!("{GROUP}/providers/Microsoft.ContainerService/managedClusters/{cell}")
}

#[derive(Clone)]
struct Cluster {
    kubeconfig: Value,
    machines: Machines,
    /// Each part's version and provisioning state.
    parts: Shared<[(String, &'static str); 3]>,
}

pub struct Clusters(HashMap<String, Cluster>);

impl Clusters {
    pub fn new(cells: &[HostedCell]) -> Result<Self> {
        let entry = |cell: &HostedCell| {
            let mut kubeconfig: Value =
                serde_json::from_slice(&std::fs::read(&cell.admin_kubeconfig)?)?;
            kubeconfig["users"][0]["user"] = json!({"exec": {
                "apiVersion": "client.authentication.k8s.io/v1beta1", "command": "kubelogin", "args": ["get-token"],
            }});
            let parts = Shared::new(PARTS.map(|_| (KUBERNETES.to_owned(), "Succeeded")));
            Ok((
                cell.place.name.clone(),
                Cluster { kubeconfig, machines: cell.machines.clone(), parts },
            ))
        };
        cells.iter().map(entry).collect::<Result<_>>().map(Self)
    }

    /// The answer, if the path is an AKS cluster's.
    pub fn serve(&self, request: &Parts, body: &Value, operations: &Operations) -> Option<Answer> {
        let path = request.uri.path().to_ascii_lowercase();
        let path: Vec<_> = path.strip_prefix(&id("").to_ascii_lowercase())?.split('/').collect();
        let Some(cluster) = self.0.get(path[0]) else { return Some((not_found(), None)) };
        let part = match path[1..] {
            [] => Some(0),
            ["agentpools", pool] => PARTS.iter().position(|(name, _)| *name == pool),
            _ => None,
        };
        let found = match (&request.method, part, &path[1..]) {
            (&Method::PUT, Some(part), _) => {
                return Some(match cluster.refusal(part, request, body) {
                    Some(refusal) => (refusal, None),
                    None => cluster.upgrade(part, body, operations),
                });
            }
            (&Method::GET, Some(part), _) => cluster.resource(part),
            (&Method::GET, _, ["upgradeprofiles", "default"]) => {
                let upgrades = (cluster.parts.lock()[0].0 != OFFERED)
                    .then(|| json!([{"kubernetesVersion": OFFERED}]));
                json!({"properties": {"controlPlaneProfile": {"upgrades": upgrades}}})
            }
            (&Method::POST, _, ["listclusterusercredential"]) => {
                json!({"kubeconfigs": [{"name": "clusterUser", "value": BASE64_STANDARD.encode(cluster.kubeconfig.to_string())}]})
            }
            _ => return Some((not_found(), None)),
        };
        Some(((StatusCode::OK, found), None))
    }
}

fn version_in(part: usize, resource: &Value) -> &str {
    text(
        &resource["properties"]
            [if part == 0 { "kubernetesVersion" } else { "orchestratorVersion" }],
    )
}

impl Cluster {
    fn tag(&self) -> String {
        self.parts.lock().iter().flat_map(|(version, state)| [version.as_str(), state]).collect()
    }

    /// The current version is the requested one at once, whatever becomes of the upgrade.
    fn resource(&self, part: usize) -> Value {
        let (tag, (version, state)) = (self.tag(), self.parts.lock()[part].clone());
        if part > 0 {
            return json!({"name": PARTS[part].0, "properties": {
                "eTag": tag, "provisioningState": state, "powerState": {"code": "Running"},
                "mode": if PARTS[part].0 == "system" { "System" } else { "User" },
                "orchestratorVersion": version, "currentOrchestratorVersion": version, "nodeImageVersion": "2026.01",
            }});
        }
        let pools = [1, 2].map(|pool| {
            let mut profile = self.resource(pool)["properties"].take();
            profile["name"] = PARTS[pool].0.into();
            profile
        });
        json!({"eTag": tag, "location": "lab", "properties": {
            "provisioningState": state, "powerState": {"code": "Running"},
            "kubernetesVersion": version, "currentKubernetesVersion": version,
            "servicePrincipalProfile": {"clientId": "msi"}, "agentPoolProfiles": pools,
        }})
    }

    fn refusal(&self, part: usize, request: &Parts, body: &Value) -> Option<Reply> {
        let (parts, version) = (self.parts.lock().clone(), version_in(part, body));
        let pools = items(&body["properties"]["agentPoolProfiles"]);
        let changes_pools =
            pools.iter().zip(&parts[1..]).any(|(pool, it)| pool["orchestratorVersion"] != it.0);
        let names_an_image =
            pools.iter().chain([&body["properties"]]).any(|it| !it["nodeImageVersion"].is_null());
        let faults = [
            (
                request.headers.get("if-match").is_some_and(|it| *it != self.tag()),
                412,
                "PreconditionFailed",
            ),
            (parts.iter().any(|it| it.1 == "Upgrading"), 409, "OperationNotAllowed"),
            (version != OFFERED || (part > 0 && parts[0].0 != version), 400, "InvalidVersion"),
            (
                part == 0 && (pools.len() != 2 || changes_pools),
                400,
                "NotAllAgentPoolOrchestratorVersionSpecifiedAndUnchanged",
            ),
            (names_an_image, 400, "RollbackNotAllowed"),
            (
                !body["properties"]["servicePrincipalProfile"].is_null(),
                400,
                "ServicePrincipalSecretMissing",
            ),
        ];
        let (_, status, code) = faults.into_iter().find(|(applies, ..)| *applies)?;
        // Without the usual wrapper, as AKS has been seen to answer.
        Some((
            StatusCode::from_u16(status).ok()?,
            json!({"code": code, "message": "fake AKS", "details": null}),
        ))
    }

    fn upgrade(&self, part: usize, body: &Value, operations: &Operations) -> Answer {
        let (cluster, version) = (self.clone(), version_in(part, body).to_owned());
        self.parts.lock()[part] = (version.clone(), "Upgrading");
        let header = operations.start(Style::Status, async move {
            let (name, nodes) = PARTS[part];
            let worked = cluster.machines.operate(name).await
                && cluster.machines.set_kubelets(nodes, &version).await.is_ok();
            cluster.parts.lock()[part].1 = if worked { "Succeeded" } else { "Failed" };
            worked
        });
        ((StatusCode::OK, self.resource(part)), Some(header))
    }
}
