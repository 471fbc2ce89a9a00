//! What a cell's platform tells.

use cellwise_api::{CheckResult, Nodes, PartId, Version};

use super::Node;

/// One component of a cluster.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct PlatformState {
    /// Its parts, in the order of their upgrade.
    pub parts: Vec<Part>,
    /// The last operation that this process started in the cell.
    pub run: Option<Run>,
    /// Whether an upgrade waits to be told to go on.
    pub paused: bool,
    /// The newest version within a part, where that can differ from the one that the part reports.
    pub newest: Option<Version>,
    /// On Talos, the oldest version of the component that was not asked about.
    pub companion: Option<Version>,
    /// What the platform's own preflight last said.
    pub remark: String,
}

/// A part of a cluster that one operation upgrades.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Part {
    /// Which one.
    pub id: PartId,
    /// The version that it reports, if it does.
    pub version: Option<Version>,
    /// How it is.
    pub condition: PartCondition,
    /// Changes once an upgrade has touched the part, whatever came of that.
    pub mark: String,
    /// Its Kubernetes Node, if that is cordoned.
    pub cordoned: Option<String>,
}

/// How a part is. Each text completes a sentence about it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PartCondition {
    /// It runs, and nothing works on it.
    Idle,
    /// Nothing works on it, and its last operation failed.
    Failed(String),
    /// It is being worked on, or is stopped, disconnected or silent.
    Unsettled(String),
}

/// An operation that this process started.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Run {
    /// Its token.
    pub token: String,
    /// How it says that it ended, once it has. Only the parts tell whether it worked.
    pub outcome: Option<Result<(), String>>,
}

impl PlatformState {
    /// The oldest version that any part reports.
    pub fn oldest(&self) -> Option<Version> {
        self.parts.iter().filter_map(|part| part.version).min()
    }

    /// Whether all of it runs `version`, and nothing is left to do.
    pub fn is_on(&self, version: Version) -> bool {
        !self.paused
            && self.newest <= Some(version)
            && self.disturbance().is_none()
            && self.parts.iter().all(|it| it.is_on(version))
    }

    /// Why no operation may start now.
    pub fn disturbance(&self) -> Option<String> {
        let unsettled = self.parts.iter().find_map(|part| match &part.condition {
            PartCondition::Unsettled(how) => Some(format!("{} {how}", part.id)),
            PartCondition::Idle | PartCondition::Failed(_) => None,
        });
        // An operation may last through a pause, which only another can end.
        let running = self.run.as_ref().filter(|run| run.outcome.is_none() && !self.paused);
        unsettled.or(running.map(|_| "an upgrade is still running".into()))
    }
}

impl Part {
    /// Whether it runs `version`, and is well.
    pub fn is_on(&self, version: Version) -> bool {
        self.version == Some(version) && self.condition == PartCondition::Idle
    }
}

/// What an Azure platform says of an upgrade before it begins.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Prospects {
    /// The versions that it offers.
    pub offered: Vec<Version>,
    /// A Nexus cluster's machines, and which of them are counted how.
    pub machines: Option<(Nodes, Vec<Node>)>,
    /// What was found of each resource that a Nexus cluster's owner provides.
    pub resources: Vec<(CheckResult, String)>,
}

/// A deprecated API that has been requested.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DeprecatedApi {
    /// Its resource, version and group.
    pub name: String,
    /// The first release that lacks it.
    pub removed_in: Version,
}
