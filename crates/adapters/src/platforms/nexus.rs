//! Azure Operator Nexus, which upgrades a cluster rack by rack and may pause between them.

use cellwise_api::{Nexus, PartId, PartKind, Version};
use cellwise_world::{
    Failure, MachineRole, NexusInventory, Node, NodeFault, Part, PartCondition, PlatformState,
    Prospects, StartUpgrade,
};
use reqwest::Method;
use serde_json::{Value, json};

use super::{is, nexus_resources, shown};
use crate::{
    Fence,
    azure::{Arm, Principal, Target, Tracker, name_of},
    json::{items, text},
    redact::Redactor,
};

const PREFLIGHT_STEP: &str = "Validate Cluster conditions and upgrade versions";

pub(super) fn principal(nexus: &Nexus) -> Principal<'_> {
    Principal { secret: nexus.secret_ref.as_ref(), field: "platform.nexus.secretRef" }
}

pub(super) fn target(nexus: &Nexus, below: &str) -> Target<'static> {
    let id = nexus.resource_id.as_str();
    Target {
        what: format!("Nexus cluster {}", name_of(id)),
        path: format!("{id}{below}"),
        api_version: "2026-07-01",
        role: "Contributor",
        field: "resourceId",
    }
}

pub(super) fn subscription(nexus: &Nexus) -> String {
    format!("/subscriptions/{}", nexus.resource_id.as_str().split('/').nth(2).unwrap_or_default())
}

pub(super) async fn state(arm: &Arm, nexus: &Nexus) -> Result<PlatformState, Failure> {
    let cluster: Value = arm.get(&target(nexus, "")).await?;
    let properties = &cluster["properties"];
    let status = &properties["detailedStatus"];
    let version = Version::reported(text(&properties["clusterVersion"]));
    let paused = is(status, "UpdatePaused");
    // Only the latest run of each kind of action is kept.
    let of_upgrade = |action: &&Value| {
        text(&action["actionType"]).to_ascii_lowercase().ends_with("updateversion")
    };
    let started = |action: &&Value| text(&action["startTime"]).parse::<jiff::Timestamp>().ok();
    let action = items(&properties["actionStates"])
        .iter()
        .filter(of_upgrade)
        .max_by_key(started)
        .unwrap_or(&Value::Null);
    let said = |field: &Value| Redactor::default().quote(text(field));

    let mut links = ["clusterConnectionStatus", "clusterManagerConnectionStatus"].into_iter();
    let condition = if let Some(link) = links.find(|link| !is(&properties[link], "Connected")) {
        PartCondition::Unsettled(format!("has the {link} {}", shown(&properties[link])))
    } else if !paused && is(&action["status"], "InProgress") {
        PartCondition::Unsettled("is being upgraded".into())
    } else if is(status, "Failed") || is(status, "Degraded") {
        PartCondition::Failed(format!(
            "is {}: {}",
            shown(status),
            said(&properties["detailedStatusMessage"])
        ))
    } else if paused && is(&action["status"], "Failed") {
        PartCondition::Failed(format!(
            "is paused, and going on has failed: {}",
            said(&action["message"])
        ))
    } else if !paused && !is(status, "Running") {
        PartCondition::Unsettled(format!("is {}", shown(status)))
    } else if version.is_none() {
        PartCondition::Unsettled("reports no version".into())
    } else {
        PartCondition::Idle
    };
    let step =
        items(&action["stepStates"]).iter().find(|step| is(&step["stepName"], PREFLIGHT_STEP));
    let part = Part {
        id: PartId { kind: PartKind::Cluster, name: None },
        version,
        condition,
        mark: format!("{} {}", shown(&action["correlationId"]), shown(&action["startTime"])),
        cordoned: None,
    };
    let remark = step.map(|step| said(&step["message"])).unwrap_or_default();
    Ok(PlatformState { parts: vec![part], paused, remark, ..PlatformState::default() })
}

pub(super) async fn offer(arm: &Arm, nexus: &Nexus) -> Result<Prospects, Failure> {
    let own = target(nexus, "");
    let all = Target {
        what: format!("the machines of {}", own.what),
        path: format!("{}/providers/Microsoft.NetworkCloud/bareMetalMachines", subscription(nexus)),
        role: "Reader",
        ..own.clone()
    };
    let (cluster, machines) = tokio::try_join!(arm.get::<Value>(&own), arm.list(&all, None))?;
    let properties = &cluster["properties"];
    let machines =
        machines.iter().filter(|machine| is(&machine["properties"]["clusterId"], &own.path));
    let machines: Vec<_> = machines.map(machine).collect();
    // Azure leaves out what the caller may not read, and none would pass for all being healthy.
    if machines.iter().all(|(role, _)| *role == MachineRole::Spare) {
        return Err(Failure::refused(format!(
            "Azure lists none of {}; give the identity the role Reader on its managed resource group",
            all.what
        )));
    }
    let strategy = &properties["updateStrategy"];
    let inventory = NexusInventory {
        machines,
        threshold: strategy["thresholdValue"].as_i64().and_then(|value| value.try_into().ok()),
        threshold_is_count: is(&strategy["thresholdType"], "CountSuccess"),
        resources: nexus_resources::look_up(arm, nexus, &cluster).await,
    };
    let offered = items(&properties["availableUpgradeVersions"])
        .iter()
        .filter_map(|upgrade| Version::reported(text(&upgrade["targetClusterVersion"])))
        .collect();
    Ok(Prospects { offered, nexus: Some(inventory), ..Prospects::default() })
}

fn machine(resource: &Value) -> (MachineRole, Node) {
    let properties = &resource["properties"];
    let is_on_plane = |plane: &str| {
        items(&properties["machineRoles"])
            .iter()
            .any(|role| text(role).ends_with(&format!("/{plane}-plane=true")))
    };
    let role = if is_on_plane("control") && is(&properties["detailedStatus"], "Available") {
        MachineRole::Spare
    } else if is_on_plane("control") {
        MachineRole::ControlPlane
    } else if is_on_plane("management") {
        MachineRole::Management
    } else {
        MachineRole::Compute { rack: name_of(text(&properties["rackId"])).to_owned() }
    };
    let faults = [
        (!is(&properties["powerState"], "On"), NodeFault::PoweredOff),
        (!is(&properties["readyState"], "True"), NodeFault::NotReady),
        (!is(&properties["cordonStatus"], "Uncordoned"), NodeFault::Cordoned),
        (
            text(&properties["detailedStatusMessage"]).contains("Degraded"),
            NodeFault::Degraded("been marked degraded".into()),
        ),
    ];
    let faults = faults.into_iter().filter_map(|(has, fault)| has.then_some(fault)).collect();
    (role, Node { name: shown(&resource["name"]), faults, ..Node::default() })
}

pub(super) async fn upgrade(
    arm: &Arm,
    nexus: &Nexus,
    effect: &StartUpgrade,
    fence: &dyn Fence,
) -> Result<Option<Tracker>, Failure> {
    let mode = effect.safeguard_mode;
    let (action, body) = if effect.resumes {
        (
            "/continueUpdateVersion",
            json!({"machineGroupTargetingMode": "AlphaByRack", "safeguardMode": mode}),
        )
    } else {
        ("/updateVersion", json!({"targetClusterVersion": effect.version, "safeguardMode": mode}))
    };
    arm.begin(Method::POST, &target(nexus, action), &body, None, fence).await
}
