//! The real `cellwise` binary: finding it, its command line and its processes.

use std::collections::BTreeMap;
use std::env;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;

use crate::directory::{OPERATOR_CACHE, OPERATOR_LOG, write};
use crate::fakes::azure::{Azure, CLIENT_ID, TENANT_ID};
use crate::info::{NAMESPACE, OperatorCommand};
use crate::process::{Daemon, Launcher};
use crate::site::Site;

pub const PROGRAM: &str = "cellwise";

/// One operator process. Dropping this handle leaves it running until the lab ends.
#[derive(Clone, Debug)]
pub struct Operator {
    replica: usize,
    daemon: Daemon,
}

impl Operator {
    pub(crate) fn start(site: &Site, replica: usize, line: &OperatorCommand) -> Result<Self> {
        let (program, arguments) = line.argv.split_first().context("the command line is empty")?;
        let mut command = site.launcher.command(program);
        command.envs(env::var_os("RUST_LOG").map(|filter| ("RUST_LOG", filter)));
        command.args(arguments).envs(&line.env);
        Ok(Self { replica, daemon: site.launcher.spawn(command, &site.dir.join(OPERATOR_LOG))? })
    }

    /// Its number, from 1 in the order of starting. The fake Azure's log names callers by it.
    pub fn replica(&self) -> usize {
        self.replica
    }

    /// Its process id.
    pub fn pid(&self) -> u32 {
        self.daemon.pid()
    }

    /// How it ended, if it has.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.daemon.exit_status()
    }

    /// Waits, with no deadline, until it has ended.
    pub async fn exited(&self) -> ExitStatus {
        self.daemon.exited().await
    }

    /// Sends SIGTERM and waits until it has ended.
    pub async fn stop(&self) -> Result<ExitStatus> {
        self.daemon.signal(Signal::TERM)?;
        Ok(self.exited().await)
    }

    /// Sends SIGKILL and waits until it has ended.
    pub async fn kill(&self) -> Result<ExitStatus> {
        self.daemon.signal(Signal::KILL)?;
        Ok(self.exited().await)
    }

    /// Sends SIGSTOP.
    pub fn freeze(&self) -> Result<()> {
        self.daemon.signal(Signal::STOP)
    }

    /// Sends SIGCONT.
    pub fn thaw(&self) -> Result<()> {
        self.daemon.signal(Signal::CONT)
    }

    /// Runs `work`, but fails with the end of the operator's log as soon as the operator exits.
    pub async fn while_alive<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.daemon.while_alive(work).await
    }
}

/// The command line of one replica. Each has its own federated token, so Azure can tell them apart.
pub fn command_line(
    site: &Site,
    program: &Path,
    kubeconfig: &Path,
    azure: &Azure,
    replica: usize,
    listen: SocketAddr,
) -> Result<OperatorCommand> {
    let show = |path: &Path| path.display().to_string();
    let token_file = site.state.join(format!("azure/federated-token-{replica}"));
    let token_file = write(token_file, azure.federated_token(replica))?;
    let flags = [
        ("--operator-namespace", "cellwise-system"),
        ("--cache-dir", &show(&site.dir.join(OPERATOR_CACHE))),
        ("--listen", &listen.to_string()),
        ("--azure-resource-manager-url", &azure.url()),
        ("--azure-authority-url", &azure.url()),
        ("--ca-file", &show(&site.pki.ca_file)),
        ("--identity-namespaces", NAMESPACE),
        ("--call-timeout", "5s"),
        ("--poll-interval", "1s"),
        ("--lease-duration", "60s"),
        ("--azure-read-rate", "60000"),
        ("--azure-write-rate", "6000"),
    ];
    let mut argv = vec![show(program), "run".to_owned()];
    argv.extend(flags.into_iter().flat_map(|(flag, value)| [flag.to_owned(), value.to_owned()]));
    let env = BTreeMap::from([
        ("KUBECONFIG".to_owned(), show(kubeconfig)),
        ("AZURE_CLIENT_ID".to_owned(), CLIENT_ID.to_owned()),
        ("AZURE_TENANT_ID".to_owned(), TENANT_ID.to_owned()),
        ("AZURE_FEDERATED_TOKEN_FILE".to_owned(), show(&token_file)),
    ]);
    Ok(OperatorCommand { argv, env })
}

/// Keeps from a nested cargo what the outer one has set. Build scripts that watch those variables
/// would otherwise run again, and again on the next build.
pub fn forget_package(cargo: &mut Command) {
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&name);
        }
    }
}

/// Finds the binary next to this program, after building it if cargo started us, or on `PATH`.
pub async fn find(launcher: &Launcher) -> Result<PathBuf> {
    let this = env::current_exe()?;
    // A test program lies one level below the binaries.
    let folder = this.ancestors().skip(1).find(|folder| !folder.ends_with("deps"));
    let folder = folder.context("this program is in no folder")?;
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    if let Some(cargo) = env::var_os("CARGO").filter(|_| workspace.join("Cargo.toml").exists()) {
        tracing::info!("Building the operator");
        let mut command = launcher.command_as_user(cargo);
        command.current_dir(workspace).args(["build", "--bin", PROGRAM]);
        command.args(folder.ends_with("release").then_some("--release"));
        forget_package(&mut command);
        let status = tokio::process::Command::from(command).status().await?;
        ensure!(status.success(), "`cargo build --bin {PROGRAM}` failed");
    }
    let path = env::var_os("PATH").unwrap_or_default();
    std::iter::once(folder.to_owned())
        .chain(env::split_paths(&path))
        .map(|folder| folder.join(PROGRAM))
        .find(|candidate| candidate.is_file())
        .context("found no cellwise binary next to this program or on PATH; pass --cellwise")
}
