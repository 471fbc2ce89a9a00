//! Which nodes preflight counts.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Selector;
use crate::schema::rules;

/// Which nodes preflight counts, beyond the control plane.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Nodes {
    /// Control-plane nodes that are spares, and so may be cordoned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spare_selector: Option<Selector>,
    /// Management nodes. Half plus one in each group, and 75% of all, must be healthy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub management: Option<ManagementNodes>,
    /// Compute nodes, counted by rack.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compute: Option<ComputeNodes>,
}

/// Management nodes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ManagementNodes {
    /// Which nodes they are.
    pub selector: Selector,
    /// The label that names a node's group.
    #[schemars(length(min = 1, max = 317))]
    pub group_label: String,
}

/// Compute nodes: those with the rack label that are neither control-plane nor management nodes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ComputeNodes {
    /// The label that names a node's rack. Control-plane and management nodes are not counted.
    #[schemars(length(min = 1, max = 317))]
    pub rack_label: String,
    /// A count, or a percentage such as `80%`, that the healthy nodes of each rack must exceed.
    /// A wholly healthy rack always passes.
    #[schemars(extend("maxLength" = 4, "x-kubernetes-validations" = rules(&[
        ("type(self) == int ? self >= 0 : self.matches('^(100|[1-9]?[0-9])%$')", "use a count, or a percentage from 0% to 100%"),
    ])))]
    pub threshold: IntOrString,
}

/// What the healthy nodes of a rack must exceed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RackThreshold {
    /// So many nodes.
    Count(usize),
    /// So many in a hundred.
    Percent(usize),
}

impl ComputeNodes {
    /// A rule whose threshold is a count of nodes.
    pub fn with_count(rack_label: &str, count: i32) -> Self {
        Self { rack_label: rack_label.into(), threshold: IntOrString::Int(count) }
    }

    /// A rule whose threshold is a percentage.
    pub fn with_percent(rack_label: &str, percent: i32) -> Self {
        let threshold = IntOrString::String(format!("{percent}%"));
        Self { rack_label: rack_label.into(), threshold }
    }

    /// The threshold, if it is well formed.
    pub fn rack_threshold(&self) -> Option<RackThreshold> {
        match &self.threshold {
            IntOrString::Int(count) => usize::try_from(*count).ok().map(RackThreshold::Count),
            IntOrString::String(text) => {
                let percent = text.strip_suffix('%')?.parse().ok()?;
                (percent <= 100).then_some(RackThreshold::Percent(percent))
            }
        }
    }
}
