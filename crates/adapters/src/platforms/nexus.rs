//! Azure Operator Nexus, which upgrades a cluster rack by rack and may pause between them.

use cellwise_api::{
    ComputeNodes, ManagementNodes, Nexus, Nodes, PartId, PartKind, Selector, Version,
};
use cellwise_world::{
    CONTROL_PLANE_LABEL, Failure, Node, NodeFault, Part, PartCondition, PlatformState, Prospects,
    StartUpgrade,
};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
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
/// The labels by which the engine counts machines as it counts nodes.
const MANAGEMENT: &str = "management";
const RACK: &str = "rack";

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
    let (status, version) =
        (&properties["detailedStatus"], Version::reported(text(&properties["clusterVersion"])));
    let paused = is(status, "UpdatePaused");
    // Only the latest run of each kind of action is kept.
    let of_upgrade =
        |it: &&Value| text(&it["actionType"]).to_ascii_lowercase().ends_with("updateversion");
    let started = |it: &&Value| text(&it["startTime"]).parse::<jiff::Timestamp>().ok();
    let action = items(&properties["actionStates"])
        .iter()
        .filter(of_upgrade)
        .max_by_key(started)
        .unwrap_or(&Value::Null);
    let said = |it: &Value| Redactor::default().quote(text(it));

    let mut links = ["clusterConnectionStatus", "clusterManagerConnectionStatus"].into_iter();
    let condition = if let Some(link) = links.find(|it| !is(&properties[it], "Connected")) {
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
    let step = items(&action["stepStates"]).iter().find(|it| is(&it["stepName"], PREFLIGHT_STEP));
    let part = Part {
        id: PartId { kind: PartKind::Cluster, name: None },
        version,
        condition,
        mark: format!("{} {}", shown(&action["correlationId"]), shown(&action["startTime"])),
        cordoned: None,
    };
    let remark = step.map(|it| said(&it["message"])).unwrap_or_default();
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
    let machines = machines.iter().filter(|it| is(&it["properties"]["clusterId"], &own.path));
    let machines: Vec<_> = machines.filter_map(machine).collect();
    // Azure leaves out what the caller may not read, and none would pass for all being healthy.
    if machines.is_empty() {
        return Err(Failure::refused(format!(
            "Azure lists none of {}; give the identity the role Reader on its managed resource group",
            all.what
        )));
    }
    let versions = items(&properties["availableUpgradeVersions"]).iter();
    Ok(Prospects {
        offered: versions
            .filter_map(|it| Version::reported(text(&it["targetClusterVersion"])))
            .collect(),
        machines: Some((rules(&properties["updateStrategy"], &machines), machines)),
        resources: nexus_resources::check(arm, nexus, &cluster).await,
    })
}

fn machine(resource: &Value) -> Option<Node> {
    let it = &resource["properties"];
    let plays = |role: &str| {
        items(&it["machineRoles"])
            .iter()
            .any(|it| text(it).ends_with(&format!("/{role}-plane=true")))
    };
    let label = if plays("control") {
        // The documentation disagrees on how a spare should look, so the service judges that.
        (!is(&it["detailedStatus"], "Available")).then(|| (CONTROL_PLANE_LABEL, String::new()))?
    } else if plays("management") {
        (MANAGEMENT, "of all".into())
    } else {
        (RACK, name_of(text(&it["rackId"])).to_owned())
    };
    let faults = [
        (!is(&it["powerState"], "On"), NodeFault::PoweredOff),
        (!is(&it["readyState"], "True"), NodeFault::NotReady),
        (!is(&it["cordonStatus"], "Uncordoned"), NodeFault::Cordoned),
        (
            text(&it["detailedStatusMessage"]).contains("Degraded"),
            NodeFault::Degraded("been marked degraded".into()),
        ),
    ];
    Some(Node {
        name: shown(&resource["name"]),
        labels: [(label.0.to_owned(), label.1)].into(),
        faults: faults.into_iter().filter_map(|(has, fault)| has.then_some(fault)).collect(),
        kubelet: None,
    })
}

/// The API does not tell a management machine's group, so the service alone judges each group.
fn rules(strategy: &Value, machines: &[Node]) -> Nodes {
    let any = |label| machines.iter().any(|it| it.labels.contains_key(label));
    let value =
        strategy["thresholdValue"].as_i64().and_then(|it| i32::try_from(it).ok()).unwrap_or(80);
    let threshold = if is(&strategy["thresholdType"], "CountSuccess") {
        IntOrString::Int(value)
    } else {
        IntOrString::String(format!("{value}%"))
    };
    let managers: Option<Selector> = MANAGEMENT.parse().ok().filter(|_| any(MANAGEMENT));
    Nodes {
        spare_selector: None,
        management: managers
            .map(|selector| ManagementNodes { selector, group_label: MANAGEMENT.into() }),
        compute: any(RACK).then(|| ComputeNodes { rack_label: RACK.into(), threshold }),
    }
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
