//! The `talosctl` program. Its arguments are built from typed fields, and no shell reads them.

use std::{collections::BTreeMap, io, path::PathBuf, sync::Arc, time::Duration};

use cellwise_api::{Component, Host, Talos, Version};
use cellwise_world::{Failure, StartUpgrade};
use serde_json::Value;
use tokio::{process::Command, sync::Semaphore, task::JoinHandle};

use super::runs::Outcome;
use crate::{
    Fence, Scope,
    cache::{self, Cache},
    process::{self, Output, Stopped},
    redact::Redactor,
    secrets::Secrets,
    workspace::{Folder, Workspace},
};

/// The line of the last check. A server-side check that is cancelled exits with 0 before it.
const HEALTHY: &str = "waiting for all k8s nodes to report schedulable: OK";
/// Each process takes tens of megabytes, and preflight asks about every cell at once.
const CONCURRENT_QUESTIONS: usize = 4;
/// No word of a talosconfig is this long but its certificates and its key.
const SECRET_LENGTH: usize = 40;

pub(super) struct Talosctl {
    program: PathBuf,
    workspace: Arc<Workspace>,
    secrets: Secrets,
    /// For each Environment, so that one whose cells hang delays no other.
    turns: Cache<Scope, Semaphore>,
}

/// One command, with the folder that holds its talosconfig.
struct Call {
    name: &'static str,
    command: Command,
    folder: Folder,
    redactor: Redactor,
}

impl Talosctl {
    pub(super) fn new(program: PathBuf, workspace: Arc<Workspace>, secrets: Secrets) -> Self {
        Self { program, workspace, secrets, turns: Cache::new(Duration::from_hours(1)) }
    }

    pub(super) async fn health(
        &self,
        scope: &Scope,
        talos: &Talos,
        client_side_only: bool,
    ) -> Result<(), Failure> {
        let mut call =
            self.call(scope, talos, "health", talos.control_plane.iter().take(1)).await?;
        // It gives up before we do, and so says which check fails.
        call.command
            .arg(format!("--wait-timeout={}ms", (self.workspace.timeout * 4 / 5).as_millis()));
        call.command.args(client_side_only.then_some("--server=false"));
        let (output, redactor) = self.ask(scope, call).await?;
        if output.succeeded() && output.stderr.lines().any(|line| line.trim() == HEALTHY) {
            return Ok(());
        }
        let how = if output.code.is_some_and(|code| code != 0) { "fails" } else { "was cancelled" };
        let last_check = output.stderr.lines().rfind(|line| line.starts_with("waiting for"));
        let said = redactor.quote(last_check.unwrap_or(last_line(&output.stderr)));
        let other_side = if client_side_only {
            ""
        } else {
            ", or set upgrade.healthClientSideOnly if only the server-side check fails"
        };
        Err(Failure::unavailable(format!(
            "`talosctl health` {how}: {said}; mend the cluster{other_side}"
        )))
    }

    /// The version of each node that answers. The others are only warnings, with an exit code of 0.
    pub(super) async fn versions(
        &self,
        scope: &Scope,
        talos: &Talos,
    ) -> Result<BTreeMap<Host, Option<Version>>, Failure> {
        let mut call = self.call(scope, talos, "version", talos.nodes()).await?;
        call.command.arg("--json");
        let (output, redactor) = self.ask(scope, call).await?;
        let only = talos.nodes().next().filter(|_| talos.nodes().count() == 1);
        let replies = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
        let entry = |reply: Value| {
            let named = reply["metadata"]["hostname"].as_str().and_then(|name| name.parse().ok());
            Some((only.cloned().or(named)?, Version::reported(reply["version"]["tag"].as_str()?)))
        };
        let versions: BTreeMap<_, _> = replies.map_while(Result::ok).filter_map(entry).collect();
        if versions.is_empty() {
            let said = redactor.quote(last_line(&output.stderr));
            return Err(Failure::unavailable(format!(
                "no node answers `talosctl version`: {said}"
            )));
        }
        Ok(versions)
    }

    /// Starts an upgrade, which goes on until it ends or this process does.
    pub(super) async fn upgrade(
        &self,
        scope: &Scope,
        talos: &Talos,
        effect: &StartUpgrade,
        fence: &dyn Fence,
    ) -> Result<JoinHandle<Outcome>, Failure> {
        let version = effect.version;
        let limit = Duration::from(effect.timeout);
        let call = if effect.component == Component::Talos {
            let (node, installer) =
                effect.part.name.as_ref().zip(talos.installer.as_ref()).ok_or_else(|| {
                    Failure::refused(
                        "an upgrade of Talos needs an image; set platform.talos.installer",
                    )
                })?;
            let mut call = self.call(scope, talos, "upgrade", [node].into_iter()).await?;
            call.command.arg(format!("--image={installer}:v{version}"));
            call.command.args(["--wait=true", &format!("--timeout={}ms", limit.as_millis())]);
            call
        } else {
            let mut call =
                self.call(scope, talos, "upgrade-k8s", talos.control_plane.iter().take(1)).await?;
            call.command.arg(format!("--to={version}"));
            call
        };
        fence.check()?;
        Ok(tokio::spawn(async move {
            let name = call.name;
            match call.run(limit).await {
                Ok((output, _)) if output.succeeded() => Ok(()),
                Ok((output, redactor)) => Err(format!(
                    "`talosctl {name}` failed: {}",
                    redactor.quote(last_line(&output.stderr))
                )),
                Err(failure) => Err(failure.message),
            }
        }))
    }

    async fn call<'a>(
        &self,
        scope: &Scope,
        talos: &Talos,
        name: &'static str,
        nodes: impl Iterator<Item = &'a Host>,
    ) -> Result<Call, Failure> {
        let nodes: Vec<_> = nodes.map(Host::as_str).collect();
        let endpoints: Vec<_> = if talos.endpoints.is_empty() {
            talos.control_plane.iter().map(Host::as_str).collect()
        } else {
            talos.endpoints.iter().map(cellwise_api::TalosEndpoint::as_str).collect()
        };
        let secret = self.secrets.get(scope, &talos.secret_ref.name).await?;
        let config = secret.required("talosconfig")?;
        let folder = self.workspace.folder()?;
        folder.write_private("talosconfig", config)?;
        let mut redactor = Redactor::default();
        String::from_utf8_lossy(config)
            .split_whitespace()
            .filter(|word| word.len() >= SECRET_LENGTH)
            .for_each(|word| redactor.add(word));

        let mut command = Command::new(&self.program);
        command
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .current_dir(folder.path());
        command
            .env("HOME", folder.path())
            .env("TMPDIR", folder.path())
            .env("TALOSCONFIG", "talosconfig");
        command.args([
            name,
            &format!("--endpoints={}", endpoints.join(",")),
            &format!("--nodes={}", nodes.join(",")),
        ]);
        Ok(Call { name, command, folder, redactor })
    }

    async fn ask(&self, scope: &Scope, call: Call) -> Result<(Output, Redactor), Failure> {
        let open = async { Ok(Semaphore::new(CONCURRENT_QUESTIONS)) };
        let turns = self.turns.get(scope.clone(), cache::Version::default(), open).await?;
        let _turn = turns.acquire().await;
        call.run(self.workspace.timeout).await
    }
}

impl Call {
    async fn run(self, limit: Duration) -> Result<(Output, Redactor), Failure> {
        let Self { name, command, folder: _folder, redactor } = self;
        let how = match process::run(command, limit).await {
            Ok(output) => return Ok((output, redactor)),
            Err(Stopped::NotStarted(io::ErrorKind::NotFound)) => {
                return Err(Failure::refused(
                    "the talosctl program was not found; install it where the operator runs, or set --talosctl",
                ));
            }
            Err(Stopped::NotStarted(why)) => format!("could not be started: {why}"),
            Err(Stopped::TimedOut(limit)) => format!("did not end within {limit:?}"),
            Err(Stopped::TooMuchOutput | Stopped::Lost) => "gave no usable output".into(),
        };
        Err(Failure::unavailable(format!("`talosctl {name}` {how}")))
    }
}

fn last_line(text: &str) -> &str {
    text.lines().map(str::trim).rfind(|line| !line.is_empty()).unwrap_or("it said nothing")
}
