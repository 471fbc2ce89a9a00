//! The fake machines of a cell, which all three fake platforms upgrade.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use kube::api::{Api, DynamicObject, Patch, PatchParams};
use serde_json::json;

use super::app::App;
use crate::objects::{self, Objects, patch_status};
use crate::place::Place;
use crate::shared::{Journal, Shared};
use crate::switch::Switch;

pub const NODES: [&str; 5] = ["cp-1", "cp-2", "cp-3", "worker-1", "worker-2"];
/// What the kubelets run at first. The real API server is a minor ahead, as is allowed.
pub const KUBERNETES: &str = "1.33.6";

/// Long enough for every client of the cell to send several requests.
const OUTAGE: Duration = Duration::from_secs(1);

/// One operation of a fake platform.
#[derive(Clone, Debug)]
pub struct Operation {
    /// When it began.
    pub time: Timestamp,
    /// The cell.
    pub cell: String,
    /// A node, a pool or a rack, `control plane` or `kubernetes`.
    pub part: String,
}

/// What a fake platform is told of a cell.
pub struct HostedCell {
    pub place: Place,
    pub machines: Machines,
    pub admin_kubeconfig: PathBuf,
}

#[derive(Clone)]
pub struct Machines {
    pub cell: String,
    pub operations: Journal<Operation>,
    /// The fault that makes every operation fail.
    pub failing: Shared<Option<Switch>>,
    nodes: Api<DynamicObject>,
    app: App,
}

impl Machines {
    pub fn new(cell: &str, objects: &Objects, app: App) -> Self {
        let nodes = objects.all(&objects::kind("", "v1", "Node"));
        Self {
            cell: cell.to_owned(),
            operations: Journal::default(),
            failing: Shared::default(),
            nodes,
            app,
        }
    }

    /// Takes the application down for a while, and says whether the operation worked.
    pub async fn operate(&self, part: &str) -> bool {
        self.operations.push(Operation {
            time: Timestamp::now(),
            cell: self.cell.clone(),
            part: part.to_owned(),
        });
        self.app.set_disrupted(true);
        tokio::time::sleep(OUTAGE).await;
        self.app.set_disrupted(false);
        *self.failing.lock() != Some(Switch::On)
    }

    pub async fn cordon(&self, node: &str, cordoned: bool) -> Result<()> {
        let patch = Patch::Merge(json!({"spec": {"unschedulable": cordoned}}));
        Ok(self.nodes.patch(node, &PatchParams::default(), &patch).await.map(drop)?)
    }

    pub async fn any_is_cordoned(&self) -> Result<bool> {
        let nodes = self.nodes.list(&kube::api::ListParams::default()).await?;
        Ok(nodes.iter().any(|node| node.data["spec"]["unschedulable"] == true))
    }

    pub async fn reboot(&self, node: &str) -> Result<()> {
        patch_status(&self.nodes, node, json!({"nodeInfo": {"bootID": Timestamp::now()}})).await
    }

    /// Upgrades the kubelets of the nodes whose names begin with `prefix`.
    pub async fn set_kubelets(&self, prefix: &str, version: &str) -> Result<()> {
        for node in NODES.into_iter().filter(|node| node.starts_with(prefix)) {
            patch_status(
                &self.nodes,
                node,
                json!({"nodeInfo": {"kubeletVersion": format!("v{version}")}}),
            )
            .await?;
        }
        Ok(())
    }
}
