//! The commands that make a Release: `release`, `rollback`, `upgrade` and `plan`.

use std::process::ExitCode;

use anyhow::bail;
use cellwise_api::{
    CannotUndo, Component, Duration, Environment, Release, ReleaseSpec, SafeguardMode,
    SeriesSelector, Version,
};
use kube::{
    ResourceExt,
    api::{DeleteParams, PostParams},
};
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    hub::{FIELD_MANAGER, Hub, Named},
    output::{Exit, OutputArgs},
    render, revision,
    watch::{self, Limits},
};

#[derive(clap::Args)]
pub(crate) struct Target {
    /// The Environment
    environment: String,
    /// A branch, tag or hash [default: the tip of the Environment's repository.branch]
    revision: Option<String>,
}

#[derive(clap::Args)]
pub(crate) struct UpgradeArgs {
    /// The Environment
    environment: String,
    /// What to upgrade: Kubernetes, Talos or Nexus
    #[arg(long, value_parser = component)]
    component: Component,
    /// The full version, such as 1.34.3
    #[arg(long)]
    version: Version,
    /// Run `talosctl health` with --server=false, where its server-side check fails spuriously
    #[arg(long)]
    health_client_side_only: bool,
    /// Show the plan and what preflight finds, and change nothing
    #[arg(long, conflicts_with_all = ["export", "wait"])]
    dry_run: bool,
}

fn component(text: &str) -> Result<Component, &'static str> {
    let mut all = [Component::Kubernetes, Component::Talos, Component::Nexus].into_iter();
    all.find(|component| format!("{component:?}").eq_ignore_ascii_case(text))
        .ok_or("use Kubernetes, Talos or Nexus")
}

#[derive(clap::Args)]
pub(crate) struct ReleaseOptions {
    /// Go first in the queue, ignore windows, and use the shorter soak
    #[arg(long)]
    urgent: bool,
    /// Deploy without a drain. Only for the last cell in service
    #[arg(long)]
    in_place: bool,
    /// Let failed safeguard checks only warn
    #[arg(long)]
    no_safeguards: bool,
    /// Let no gate judge the series with these labels, such as app=legacy. Can be repeated
    #[arg(long, value_name = "LABELS")]
    retires: Vec<SeriesSelector>,
    #[command(flatten)]
    output: OutputArgs,
}

#[derive(clap::Args)]
pub(crate) struct DeliveryArgs {
    /// Follow the Release, and exit with its outcome
    #[arg(long)]
    wait: bool,
    /// Print YAML to commit, and create nothing
    #[arg(long, conflicts_with_all = ["wait", "timeout", "stuck_timeout"])]
    export: bool,
    #[command(flatten)]
    limits: Limits,
}

/// Only what was asked for. A default that stood in Git would be owned by it, and undo a `suspend`.
fn manifest(
    hub: &Hub,
    environment: &Environment,
    change: (&str, &Value),
    options: &ReleaseOptions,
) -> Value {
    let mut spec = json!({"environment": environment.name_any(), change.0: change.1});
    let fields = [
        ("urgent", options.urgent.then_some(json!(true))),
        ("inPlace", options.in_place.then_some(json!(true))),
        ("safeguardMode", options.no_safeguards.then(|| json!(SafeguardMode::None))),
        ("retires", (!options.retires.is_empty()).then(|| json!(options.retires))),
    ];
    for (field, value) in fields.into_iter().filter_map(|(field, value)| Some((field, value?))) {
        spec[field] = value;
    }
    json!({"apiVersion": "cellwise.dev/v1alpha1", "kind": "Release", "metadata": {"namespace": hub.namespace}, "spec": spec})
}

async fn create(hub: &Hub, manifest: Value) -> anyhow::Result<Release> {
    let params = PostParams { field_manager: Some(FIELD_MANAGER.into()), ..PostParams::default() };
    hub.call("create Releases", hub.api().create(&params, &serde_json::from_value(manifest)?)).await
}

pub(crate) async fn release(
    hub: Hub,
    target: Target,
    options: ReleaseOptions,
    delivery: DeliveryArgs,
) -> anyhow::Result<ExitCode> {
    let environment = hub.environment(&target.environment).await?;
    let commit = revision::resolve(&hub, &environment, target.revision.as_deref()).await?;
    let stem = format!("{:.200}-{}", environment.name_any(), commit.short());
    deliver(
        &hub,
        manifest(&hub, &environment, ("commit", &json!(commit)), &options),
        &stem,
        &options,
        delivery,
    )
    .await
}

pub(crate) async fn upgrade(
    hub: Hub,
    args: UpgradeArgs,
    options: ReleaseOptions,
    delivery: DeliveryArgs,
) -> anyhow::Result<ExitCode> {
    let environment = hub.environment(&args.environment).await?;
    let mut upgrade = json!({"component": args.component, "version": args.version});
    if args.health_client_side_only {
        upgrade["healthClientSideOnly"] = true.into();
    }
    let manifest = manifest(&hub, &environment, ("upgrade", &upgrade), &options);
    if args.dry_run {
        let timeout = delivery.limits.timeout.unwrap_or(Duration::minutes(5));
        return rehearse(hub, &environment, manifest, &options, timeout).await;
    }
    let stem = format!("{:.200}-{:?}-{}", environment.name_any(), args.component, args.version);
    deliver(&hub, manifest, &stem.to_ascii_lowercase(), &options, delivery).await
}

pub(crate) async fn rollback(
    hub: Hub,
    name: String,
    options: ReleaseOptions,
    delivery: DeliveryArgs,
) -> anyhow::Result<ExitCode> {
    let (environment, asked) = match hub.named(&name).await? {
        Named::Environment(environment) => (*environment, None),
        Named::Release(release) => {
            (hub.environment(release.spec.environment.as_str()).await?, Some(name))
        }
    };
    // What would be the latest Release by the time this one ran is not what the user sees now.
    // A claim lapses a moment after its Release has ended.
    if let Some(claim) = environment.status.as_ref().and_then(|status| status.claim.as_ref())
        && hub
            .call("read Releases", hub.api().get_opt(&claim.name))
            .await?
            .is_some_and(|release: Release| !release.is_final())
    {
        bail!(
            "Release {0} is running; `cellwise abort {0}` restores its cell in hand, and then you can roll back the rest",
            claim.name
        );
    }
    let latest = match environment.release_to_undo(asked.as_deref()) {
        Ok(latest) => latest,
        Err(CannotUndo::NothingChanged) => {
            let name = environment.name_any();
            bail!("no Release has left a cell of {name} changed; see `cellwise history {name}`")
        }
        Err(CannotUndo::NotLatest { latest }) => bail!(
            "only the latest Release can be undone, which is {latest}; roll that back, or release a commit that reverts the change"
        ),
    };
    let manifest = manifest(&hub, &environment, ("rollbackOf", &json!(latest)), &options);
    deliver(
        &hub,
        manifest,
        format!("undo-{latest:.200}").trim_end_matches(['-', '.']),
        &options,
        delivery,
    )
    .await
}

async fn deliver(
    hub: &Hub,
    mut manifest: Value,
    stem: &str,
    options: &ReleaseOptions,
    delivery: DeliveryArgs,
) -> anyhow::Result<ExitCode> {
    let existing = hub.releases(None).await?;
    let spec = serde_json::from_value::<ReleaseSpec>(manifest["spec"].clone())?;
    let names = (1..=existing.len() + 1)
        .map(|number| if number == 1 { stem.into() } else { format!("{stem}-{number}") });
    let mut free = names.filter(|name| !existing.iter().any(|release| release.name_any() == *name));
    manifest["metadata"]["name"] = free.next().into();
    if delivery.export {
        return options
            .output
            .print(&manifest, |_| serde_saphyr::to_string(&manifest).unwrap_or_default())
            .map(|()| Exit::Done.into());
    }
    // A pipeline that is run again joins its first try.
    let under_way =
        existing.into_iter().find(|release| release.spec == spec && !release.is_final());
    let (release, verb) = match under_way {
        Some(release) => (release, "is already under way"),
        None => (create(hub, manifest).await?, "created"),
    };
    let name = release.name_any();
    let mut limits = delivery.limits;
    if !delivery.wait && limits.timeout.or(limits.stuck_timeout).is_none() {
        options.output.print(&release, |_| {
            format!("Release {name} {verb}. `cellwise watch {name}` follows it.\n")
        })?;
        return Ok(Exit::Done.into());
    }
    eprintln!("Release {name} {verb}.");
    limits.stuck_timeout.get_or_insert(Duration::minutes(1));
    watch::show(hub, release, limits, &options.output).await
}

/// The plan is the operator's own: a dry run is created, read, and deleted again.
pub(crate) async fn plan(
    hub: Hub,
    target: Target,
    options: ReleaseOptions,
    timeout: Duration,
) -> anyhow::Result<ExitCode> {
    let environment = hub.environment(&target.environment).await?;
    let commit = revision::resolve(&hub, &environment, target.revision.as_deref()).await?;
    let manifest = manifest(&hub, &environment, ("commit", &json!(commit)), &options);
    rehearse(hub, &environment, manifest, &options, timeout).await
}

async fn rehearse(
    hub: Hub,
    environment: &Environment,
    mut manifest: Value,
    options: &ReleaseOptions,
    timeout: Duration,
) -> anyhow::Result<ExitCode> {
    manifest["metadata"]["generateName"] = "plan-".into();
    manifest["spec"]["dryRun"] = true.into();
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let dry_run = create(&hub, manifest).await?;
    let name = dry_run.name_any();
    let limits = Limits { timeout: Some(timeout), stuck_timeout: Some(Duration::ZERO) };
    let followed = tokio::select! {
        followed = watch::follow(&hub, dry_run, limits, |_, _| Ok(())) => followed,
        _ = interrupt.recv() => Err(anyhow::anyhow!("interrupted")),
        _ = terminate.recv() => Err(anyhow::anyhow!("terminated")),
    };
    if let Err(error) = hub
        .call("delete Releases", hub.api::<Release>().delete(&name, &DeleteParams::default()))
        .await
    {
        eprintln!("warning: the dry run {name} is left behind: {error}");
    }
    let (dry_run, exit) = followed?;
    if dry_run.status.as_ref().is_none_or(|status| status.phase.is_none()) {
        eprintln!(
            "error: the operator made no plan within {timeout}; check that it runs, or raise --timeout"
        );
    } else {
        options.output.print(&dry_run, |look| render::plan(&dry_run, &environment.spec, look))?;
    }
    Ok(exit.into())
}
