//! The `cellwise` program: `cellwise run` is the operator, and the rest is its command line.

mod audit;
mod check;
mod create;
mod file;
mod hub;
mod init;
mod lint;
mod output;
mod outside;
mod render;
mod revision;
mod run;
mod show;
mod steer;
mod traffic;
mod ui;
mod watch;

use std::{io::ErrorKind, process::ExitCode};

use cellwise_api::Duration;
use clap::{
    CommandFactory, FromArgMatches, Parser, Subcommand, builder::NonEmptyStringValueParser,
};

use crate::{
    create::{DeliveryArgs, ReleaseOptions, Target},
    hub::ClusterArgs,
    output::{EXIT_CODES, Exit, OutputArgs},
};

const FIRST_STEPS: &str = "\
First steps:
  cellwise init > prod.yaml       Describe a fleet
  cellwise status                 The Environments, and what their cells run
  cellwise plan prod v1.2.0       What a release would do
  cellwise release prod v1.2.0    Do it
  cellwise watch prod             Follow it";

/// Releases a change through the cells of an environment, one cell at a time.
#[derive(Parser)]
#[command(name = "cellwise", version, after_help = format!("{FIRST_STEPS}\n\n{EXIT_CODES}"))]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(clap::Args)]
struct ReleaseName {
    /// A Release, or an Environment for its present Release
    name: String,
}

#[derive(Subcommand)]
enum Command {
    /// Write a commented starter Environment
    Init(init::Args),
    /// Check an Environment's file and, given a cluster, all that it names
    Check(Box<check::Args>),
    /// Set up a traffic provider
    #[command(subcommand)]
    Traffic(traffic::Command),
    /// Show what a release would do, and what preflight finds
    Plan {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        options: ReleaseOptions,
        /// How long to wait for the operator
        #[arg(long, default_value = "2m", value_name = "TIME")]
        timeout: Duration,
    },
    /// Release a commit to an Environment
    #[command(after_help = EXIT_CODES)]
    Release {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        options: ReleaseOptions,
        #[command(flatten)]
        delivery: DeliveryArgs,
    },
    /// Upgrade the clusters of an Environment
    #[command(after_help = EXIT_CODES)]
    Upgrade {
        #[command(flatten)]
        args: create::UpgradeArgs,
        #[command(flatten)]
        options: ReleaseOptions,
        #[command(flatten)]
        delivery: DeliveryArgs,
    },
    /// Follow a Release until it ends
    #[command(after_help = EXIT_CODES)]
    Watch(watch::Args),
    /// Show the Environments, one of them, or a Release
    Status {
        /// A Release or an Environment
        name: Option<String>,
        #[command(flatten)]
        output: OutputArgs,
    },
    /// List Releases, newest first
    List {
        /// Only those of this Environment
        environment: Option<String>,
        #[command(flatten)]
        output: OutputArgs,
    },
    /// Show an Environment's finished Releases, or a Release's timeline
    History {
        /// An Environment or a Release
        name: String,
        #[command(flatten)]
        output: OutputArgs,
    },
    /// Stop a Release's forward moves; gates and rollback keep working
    Suspend(ReleaseName),
    /// Let a Release that is suspended, or has halted for a person, go on
    Resume(ReleaseName),
    /// Restore the cell in hand, and end the Release
    Abort(ReleaseName),
    /// Show a Release's plan, and approve it
    Approve {
        #[command(flatten)]
        release: ReleaseName,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },
    /// Let a Release go on without one gate
    Waive {
        #[command(flatten)]
        release: ReleaseName,
        /// The gate
        gate: String,
        /// Why, for the audit history
        #[arg(long, value_parser = NonEmptyStringValueParser::new())]
        reason: String,
    },
    /// Undo an Environment's latest Release
    #[command(after_help = EXIT_CODES)]
    Rollback {
        /// The Environment, or its latest Release
        name: String,
        #[command(flatten)]
        options: ReleaseOptions,
        #[command(flatten)]
        delivery: DeliveryArgs,
    },
    /// Serve a live, read-only page on this machine
    Ui(ui::Args),
    /// Show or verify a Release's audit history
    #[command(subcommand)]
    Audit(audit::Command),
    /// Check rendered manifests against the workload guardrails
    Lint(lint::Args),
    /// Print a script that completes these commands in a shell
    Completion {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Run the operator
    Run(Box<run::Args>),
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let as_plugin = std::env::args_os()
        .next()
        .is_some_and(|name| name.to_string_lossy().ends_with("kubectl-cellwise"));
    let matches = Cli::command()
        .bin_name(if as_plugin { "kubectl cellwise" } else { "cellwise" })
        .get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    // It fails only if one is installed already.
    rustls::crypto::aws_lc_rs::default_provider().install_default().ok();
    block_on(dispatch(cli)).unwrap_or_else(|error| {
        // As after `| head`: the reader has what it wanted.
        if error
            .downcast_ref::<std::io::Error>()
            .is_none_or(|error| error.kind() != ErrorKind::BrokenPipe)
        {
            eprintln!("error: {error:#}");
        }
        Exit::Trouble.into()
    })
}

async fn dispatch(Cli { command, cluster }: Cli) -> anyhow::Result<ExitCode> {
    let hub = cluster.connect();
    match command {
        Command::Init(args) => init::main(&args, cluster.namespace.as_deref()),
        Command::Check(args) => check::main(&cluster, *args).await,
        Command::Traffic(command) => traffic::main(command),
        Command::Plan { target, options, timeout } => {
            create::plan(hub.await?, target, options, timeout).await
        }
        Command::Release { target, options, delivery } => {
            create::release(hub.await?, target, options, delivery).await
        }
        Command::Upgrade { args, options, delivery } => {
            create::upgrade(hub.await?, args, options, delivery).await
        }
        Command::Watch(args) => watch::main(hub.await?, args).await,
        Command::Status { name, output } => show::status(hub.await?, name, output).await,
        Command::List { environment, output } => show::list(hub.await?, environment, output).await,
        Command::History { name, output } => show::history(hub.await?, name, output).await,
        Command::Suspend(release) => steer::suspend(hub.await?, release.name).await,
        Command::Resume(release) => steer::resume(hub.await?, release.name).await,
        Command::Abort(release) => steer::abort(hub.await?, release.name).await,
        Command::Approve { release, yes } => steer::approve(hub.await?, release.name, yes).await,
        Command::Waive { release, gate, reason } => {
            steer::waive(hub.await?, release.name, gate, reason).await
        }
        Command::Rollback { name, options, delivery } => {
            create::rollback(hub.await?, name, options, delivery).await
        }
        Command::Ui(args) => ui::main(hub.await?, args).await,
        Command::Audit(command) => audit::main(hub.await?, command).await,
        Command::Lint(args) => lint::main(args),
        Command::Completion { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "cellwise", &mut script);
            output::print(&String::from_utf8_lossy(&script)).map(|()| Exit::Done.into())
        }
        Command::Run(args) => {
            let client = hub.await?.client;
            run::main(client, cluster.namespace.as_deref().map(str::parse).transpose()?, *args)
                .await
        }
    }
}

fn block_on(work: impl Future<Output = anyhow::Result<ExitCode>>) -> anyhow::Result<ExitCode> {
    // The work is waiting, not computing, and each more thread costs memory.
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let result = runtime.block_on(work);
    runtime.shutdown_timeout(std::time::Duration::from_secs(1));
    result
}
