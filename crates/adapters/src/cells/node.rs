//! Nodes, trimmed to their health.

use cellwise_api::Version;
use cellwise_world::{Node, NodeFault};
use serde_json::Value;

use super::{items, text, true_condition};

const POWERED_OFF: [&str; 2] =
    ["node.cloudprovider.kubernetes.io/shutdown", "node.kubernetes.io/out-of-service"];
const DEGRADED: [&str; 4] = ["MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable"];

pub(super) fn trim(node: &Value) -> Node {
    let metadata = &node["metadata"];
    let spec = &node["spec"];
    let powered_off =
        items(&spec["taints"]).iter().any(|taint| POWERED_OFF.contains(&text(&taint["key"])));
    let mut faults = Vec::new();
    faults.extend(powered_off.then_some(NodeFault::PoweredOff));
    faults.extend(true_condition(node, "Ready").is_none().then_some(NodeFault::NotReady));
    faults.extend((spec["unschedulable"] == true).then_some(NodeFault::Cordoned));
    let degraded = DEGRADED.into_iter().filter(|kind| true_condition(node, kind).is_some());
    faults.extend(degraded.map(|kind| NodeFault::Degraded(kind.to_owned())));
    let labels = metadata["labels"].as_object().into_iter().flatten();
    Node {
        name: text(&metadata["name"]).to_owned(),
        labels: labels.map(|(name, value)| (name.clone(), text(value).to_owned())).collect(),
        faults,
        kubelet: text(&node["status"]["nodeInfo"]["kubeletVersion"])
            .split('-')
            .next()
            .and_then(Version::reported),
    }
}
