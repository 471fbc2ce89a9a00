//! The fake Operator Nexus. Each cell is a cluster of two racks, whose upgrade pauses between them.

use std::collections::BTreeMap;

use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::operations::{Answer, Operations, Style};
use super::resources::{GROUP, error, not_found};
use crate::fakes::machines::{HostedCell, Machines};
use crate::shared::Shared;

const VERSION: &str = "4.10.0";
pub const OFFERED: &str = "4.11.0";
const PRINCIPAL: &str = "33333333-3333-3333-3333-333333333333";
/// The type and name of each provided resource, and the role that the cluster has on it.
const RESOURCES: [(&str, &str, &str); 3] = [
    ("Microsoft.Storage/storageAccounts", "output", "ba92f5b4-2d11-453d-a403-e96b0029c9fe"),
    ("Microsoft.OperationalInsights/workspaces", "logs", "92aaf0da-9dab-42b6-94a3-d43ce8d16293"),
    ("Microsoft.KeyVault/vaults", "secrets", "44f0a1a8-6fea-4b35-980a-8ff50c487c97"),
];

pub fn id(cell: &str) -> String {
    format!("{GROUP}/providers/Microsoft.NetworkCloud/clusters/{cell}")
}

fn resource_id((kind, name, _): (&str, &str, &str)) -> String {
    format!("{GROUP}/providers/{kind}/{name}")
}

/// What can be wrong with every Nexus cluster.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize, clap::ValueEnum,
)]
pub enum NexusFault {
    /// A compute machine of each is degraded.
    Degraded,
    /// Their identity has no role on the Key Vault.
    NoVaultRole,
}

struct State {
    version: &'static str,
    status: &'static str,
    actions: BTreeMap<String, Value>,
}

pub struct Clusters {
    pub fault: Shared<Option<NexusFault>>,
    url: String,
    all: BTreeMap<String, (Machines, Shared<State>)>,
}

impl Clusters {
    pub fn new(cells: &[HostedCell], url: String) -> Self {
        let state =
            || Shared::new(State { version: VERSION, status: "Running", actions: BTreeMap::new() });
        let all =
            cells.iter().map(|cell| (cell.place.name.clone(), (cell.machines.clone(), state())));
        Self { fault: Shared::default(), url, all: all.collect() }
    }

    /// The answer, if the path is that of a cluster or of what belongs to one.
    pub fn serve(&self, request: &Parts, body: &Value, operations: &Operations) -> Option<Answer> {
        let (path, query) = (request.uri.path(), request.uri.query().unwrap_or_default());
        let found = |body| Some(((StatusCode::OK, body), None));
        if path.ends_with("/bareMetalMachines") {
            // One cluster to a page.
            let page = query.rsplit_once("page=").and_then(|(_, it)| it.parse().ok()).unwrap_or(0);
            let next = (page + 1 < self.all.len())
                .then(|| format!("{}{path}?api-version=2026-07-01&page={}", self.url, page + 1));
            return found(
                json!({"value": self.machines(self.all.keys().nth(page)?), "nextLink": next}),
            );
        }
        if path.ends_with("/resources") {
            let named = RESOURCES
                .into_iter()
                .filter(|it| query.contains(&format!("name+eq+%27{}%27", it.1)));
            return found(
                json!({"value": named.map(|it| json!({"id": resource_id(it)})).collect::<Value>()}),
            );
        }
        if let Some(scope) = path.strip_suffix("/providers/Microsoft.Authorization/roleAssignments")
        {
            let (_, name, role) = RESOURCES.into_iter().find(|it| resource_id(*it) == scope)?;
            let revoked = name == "secrets" && *self.fault.lock() == Some(NexusFault::NoVaultRole);
            let assignment = json!({"properties": {"scope": GROUP, "roleDefinitionId": format!("/providers/Microsoft.Authorization/roleDefinitions/{role}")}});
            return found(
                json!({"value": Vec::from_iter((query.contains(PRINCIPAL) && !revoked).then_some(assignment))}),
            );
        }
        let below = path.strip_prefix(&id(""))?;
        let (name, action) = below.split_once('/').unwrap_or((below, ""));
        match (&request.method, self.all.get(name), action) {
            (&Method::GET, Some((_, state)), "") => found(resource(&state.lock())),
            (&Method::POST, Some(cluster), "updateVersion" | "continueUpdateVersion") => {
                Some(self.act(cluster, action, body, operations))
            }
            _ => Some((not_found(), None)),
        }
    }

    fn machines(&self, cell: &str) -> Value {
        let roles = [
            "control",
            "control",
            "control",
            "management",
            "management",
            "compute",
            "compute",
            "control",
        ];
        let machine = |(role, slot): (&str, u8)| {
            let (spare, degraded) =
                (slot == 8, slot == 6 && *self.fault.lock() == Some(NexusFault::Degraded));
            json!({"name": format!("{cell}-m{slot}"), "properties": {
                "clusterId": id(cell).to_ascii_lowercase(), "rackId": format!("{GROUP}/racks/r{}", slot % 2 + 1),
                "machineRoles": [format!("platform.afo-nc.microsoft.com/{role}-plane=true")],
                "powerState": if spare { "Off" } else { "On" }, "readyState": if spare { "False" } else { "True" },
                "cordonStatus": "Uncordoned", "detailedStatus": if spare { "Available" } else { "Provisioned" },
                "detailedStatusMessage": if degraded { "Degraded: NIC failed" } else { "" },
            }})
        };
        roles.into_iter().zip(1..).map(machine).collect()
    }

    fn act(
        &self,
        (machines, state): &(Machines, Shared<State>),
        action: &str,
        body: &Value,
        operations: &Operations,
    ) -> Answer {
        let first = action == "updateVersion";
        let mut now = state.lock();
        if now.status != if first { "Running" } else { "UpdatePaused" } {
            return (
                error(StatusCode::CONFLICT, "Conflict", "the cluster's status does not allow this"),
                None,
            );
        }
        if first && (body["targetClusterVersion"] != OFFERED || now.version == OFFERED) {
            return (
                error(StatusCode::BAD_REQUEST, "BadRequest", "that version is not available"),
                None,
            );
        }
        let degraded = *self.fault.lock() == Some(NexusFault::Degraded);
        let refused = degraded && body["safeguardMode"] != "None";
        let message = if degraded {
            "fake Nexus: rack r1 is below its threshold"
        } else {
            "fake Nexus: all checks passed"
        };
        let step = json!({"stepName": "Validate Cluster conditions and upgrade versions", "message": message, "status": if refused { "Failed" } else { "Completed" }});
        now.actions.insert(action.into(), json!({
            "actionType": format!("Microsoft.NetworkCloud/clusters/{action}"), "startTime": Timestamp::now(),
            "status": if refused { "Failed" } else { "InProgress" }, "message": message, "stepStates": [step],
        }));
        now.status = if refused { now.status } else { "Updating" };
        let (machines, state, action) = (machines.clone(), state.clone(), action.to_owned());
        let header = operations.start(Style::Location, async move {
            let worked = !refused && machines.operate(if first { "r1" } else { "r2" }).await;
            let mut state = state.lock();
            (state.status, state.version) = match (refused, worked, first) {
                (true, ..) => return false,
                (_, false, _) => ("Failed", VERSION),
                (_, true, true) => ("UpdatePaused", VERSION),
                (_, true, false) => ("Running", OFFERED),
            };
            state.actions.entry(action).or_default()["status"] =
                if worked { "Completed" } else { "Failed" }.into();
            worked
        });
        ((StatusCode::ACCEPTED, json!({})), Some(header))
    }
}

fn resource(state: &State) -> Value {
    let assigned =
        format!("{GROUP}/providers/Microsoft.ManagedIdentity/userAssignedIdentities/nexus");
    let identity =
        json!({"identityType": "UserAssignedIdentity", "userAssignedIdentityResourceId": assigned});
    let offered = (state.version == VERSION && state.status == "Running")
        .then(|| json!([{"targetClusterVersion": OFFERED}]));
    json!({
        "identity": {"userAssignedIdentities": {assigned.to_ascii_lowercase(): {"principalId": PRINCIPAL}}},
        "properties": {
            "clusterVersion": state.version, "detailedStatus": state.status, "availableUpgradeVersions": offered,
            "clusterConnectionStatus": "Connected", "clusterManagerConnectionStatus": "Connected",
            "updateStrategy": {"strategyType": "PauseAfterRack", "thresholdType": "PercentSuccess", "thresholdValue": 80},
            "actionStates": state.actions.values().collect::<Vec<_>>(),
            "commandOutputSettings": {"containerUrl": "https://output.blob.example.test/commands", "associatedIdentity": identity},
            "analyticsOutputSettings": {"analyticsWorkspaceId": resource_id(RESOURCES[1]), "associatedIdentity": identity},
            "secretArchiveSettings": {"vaultUri": "https://secrets.vault.example.test/", "associatedIdentity": identity},
        },
    })
}
