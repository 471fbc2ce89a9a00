//! A fake of Talos, behind a script that stands in for `talosctl`.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::machines::{HostedCell, Machines, NODES};
use crate::process::run;
use crate::shared::{Journal, Shared};
use crate::site::Site;

const VERSION: &str = "v1.11.5";
const INSTALLER: &str = "registry.example.test/installer";

/// How `talosctl health` goes wrong.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize, clap::ValueEnum,
)]
pub enum Health {
    /// A check fails.
    Fails,
    /// Only the server-side check fails.
    FailsOnServer,
    /// Its stream is cancelled, and it exits with 0.
    IsCancelled,
    /// It never ends.
    Hangs,
}

pub struct Talos {
    /// The fake `talosctl`.
    pub program: PathBuf,
    pub health: Shared<Option<Health>>,
    /// The arguments of each call.
    pub calls: Journal<Vec<String>>,
    /// By the first line of their talosconfig.
    clusters: BTreeMap<String, Cluster>,
}

struct Cluster {
    machines: Machines,
    /// A node that is rebooting has no version.
    versions: Shared<BTreeMap<String, Option<String>>>,
}

impl Talos {
    pub async fn start(site: &Site, cells: &[HostedCell]) -> Result<Arc<Self>> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let script = include_str!("../../manifests/talosctl")
            .replace("@PORT@", &listener.local_addr()?.port().to_string());
        let program = site.state.join("fake-talosctl");
        // Written by another process: a file that this one holds open cannot be executed.
        let mut install = site.launcher.command("sh");
        install.args(["-c", r#"cat >"$0" && chmod +x "$0""#]).arg(&program);
        run(install, script.as_bytes()).await?;
        let cluster = |cell: &HostedCell| {
            let versions =
                Shared::new(NODES.map(|node| (node.to_owned(), Some(VERSION.to_owned()))).into());
            let context = format!("context: {}", site.secrets.generate("talosconfig")?);
            Ok((context, Cluster { machines: cell.machines.clone(), versions }))
        };
        let clusters = cells.iter().map(cluster).collect::<Result<_>>()?;
        let talos = Arc::new(Self {
            program,
            health: Shared::default(),
            calls: Journal::default(),
            clusters,
        });
        let serving = Arc::clone(&talos);
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(Arc::clone(&serving).converse(stream));
            }
        });
        Ok(talos)
    }

    pub fn talosconfig(&self, cell: &str) -> String {
        self.clusters
            .iter()
            .filter(|(_, it)| it.machines.cell == cell)
            .flat_map(|(line, _)| [line, "\n"])
            .collect()
    }

    /// A cell's `platform.talos`. Nothing listens at its endpoint.
    pub fn spec(secret: &str) -> Value {
        json!({
            "secretRef": {"name": secret}, "endpoints": ["127.0.0.1:1"], "installer": INSTALLER,
            "controlPlane": NODES[..3], "workers": NODES[3..],
        })
    }

    async fn converse(self: Arc<Self>, stream: TcpStream) -> Result<()> {
        let (reader, mut writer) = stream.into_split();
        let mut lines = BufReader::new(reader).lines();
        let (context, mut arguments) = (lines.next_line().await?.unwrap_or_default(), Vec::new());
        while let Some(line) = lines.next_line().await?.filter(|line| !line.is_empty()) {
            arguments.push(line);
        }
        self.calls.push(arguments.clone());
        // The line that never comes tells when the client has gone.
        let client = tokio::spawn(async move { lines.next_line().await.is_ok() });
        let reply = match self.answer(&context, &arguments, || !client.is_finished()).await {
            Ok(lines) => format!("{lines}\nexit 0\n"),
            Err(error) => format!("err {error}\nexit 1\n"),
        };
        Ok(writer.write_all(reply.as_bytes()).await?)
    }

    async fn answer(
        &self,
        context: &str,
        arguments: &[String],
        is_watched: impl Fn() -> bool,
    ) -> Result<String> {
        let cluster = self.clusters.get(context).context("tls: unknown certificate authority")?;
        let flag =
            |name: &str| arguments.iter().find_map(|it| it.strip_prefix(name)?.strip_prefix('='));
        let nodes: Vec<_> =
            flag("--nodes").context("nodes are not set for the command")?.split(',').collect();
        match (arguments[0].as_str(), &nodes[..]) {
            ("version", _) => {
                let versions = cluster.versions.lock();
                let line = |node: &&str| match versions.get(*node).cloned().flatten() {
                    Some(tag) => format!(
                        "out {}",
                        json!({"metadata": {"hostname": node}, "version": {"tag": tag}})
                    ),
                    None => format!("err WARNING: {node}: connection refused"),
                };
                Ok(nodes.iter().map(line).collect::<Vec<_>>().join("\n"))
            }
            ("health", [node]) if node.starts_with("cp-") => {
                self.health(cluster, flag("--server") != Some("false")).await
            }
            ("upgrade", [node]) => {
                let tag =
                    flag("--image").and_then(|it| it.strip_prefix(INSTALLER)?.strip_prefix(':'));
                cluster
                    .upgrade(
                        node,
                        tag.context("the stock image has none of the extensions")?,
                        is_watched,
                    )
                    .await
            }
            ("upgrade-k8s", [_]) => {
                ensure!(
                    cluster.machines.operate("kubernetes").await && is_watched(),
                    "failed updating service"
                );
                cluster.machines.set_kubelets("", flag("--to").context("--to is not set")?).await?;
                Ok("out updated".into())
            }
            (command, _) => bail!("command {command:?} is not supported with these nodes"),
        }
    }

    async fn health(&self, cluster: &Cluster, on_server: bool) -> Result<String> {
        let trouble = *self.health.lock();
        match trouble {
            Some(Health::Hangs) => std::future::pending().await,
            Some(Health::IsCancelled) => return Ok("err waiting for etcd to be healthy: OK".into()),
            Some(Health::Fails) => bail!("waiting for etcd to be healthy: no leader"),
            Some(Health::FailsOnServer) if on_server => {
                bail!("waiting for all k8s nodes to report: unexpected node")
            }
            Some(Health::FailsOnServer) | None => {}
        }
        let last = "waiting for all k8s nodes to report schedulable";
        ensure!(
            !cluster.machines.any_is_cordoned().await?,
            "{last}: some nodes are not schedulable"
        );
        Ok(format!("err waiting for etcd to be healthy: OK\nerr {last}: OK"))
    }
}

impl Cluster {
    /// The node goes on by itself, but only its client uncordons it. One that fails to boot reverts,
    /// and its client does not notice.
    async fn upgrade(
        &self,
        node: &str,
        tag: &str,
        is_watched: impl Fn() -> bool,
    ) -> Result<String> {
        self.machines.cordon(node, true).await?;
        let old = self
            .versions
            .lock()
            .get_mut(node)
            .and_then(Option::take)
            .context("the node does not answer")?;
        let worked = self.machines.operate(node).await;
        self.machines.reboot(node).await?;
        self.versions
            .lock()
            .insert(node.to_owned(), Some(if worked { tag.to_owned() } else { old }));
        self.machines.cordon(node, !is_watched()).await?;
        Ok("err post check passed".into())
    }
}
