//! The commands that change a Release: `suspend`, `resume`, `abort`, `waive` and `approve`.

use std::{io::IsTerminal, process::ExitCode};

use anyhow::{Context, bail, ensure};
use cellwise_api::{Approval, ApprovalSpec, PauseState, Phase, Reason, Release, Waiver};
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::{
    Api, Resource, ResourceExt,
    api::{ObjectMeta, Patch, PatchParams, PostParams},
};
use serde_json::{Value, json};

use crate::{
    hub::{FIELD_MANAGER, Hub},
    output::{self, Exit},
    render::{self, plain},
};

/// Argo CD's client-side apply is an Update, and so is known only by its name.
const GITOPS_MANAGERS: [&str; 3] =
    ["argocd-controller", "argocd-application-controller", "helm-controller"];

async fn unfinished(hub: &Hub, name: &str) -> anyhow::Result<Release> {
    let release = hub.release(name).await?;
    if let Some(phase) =
        release.status.as_ref().and_then(|status| status.phase).filter(|phase| phase.is_final())
    {
        bail!("Release {} has already ended {phase:?}; see `cellwise list`", release.name_any());
    }
    Ok(release)
}

/// Who will set the field again on its next sync.
fn gitops_owner(release: &Release, field: &str) -> Option<String> {
    let owners = release.managed_fields().iter().filter(|entry| {
        let owns = entry
            .fields_v1
            .as_ref()
            .is_some_and(|fields| !fields.0["f:spec"][format!("f:{field}")].is_null());
        owns && (entry.operation.as_deref() == Some("Apply")
            || entry.manager.as_deref().is_some_and(|manager| GITOPS_MANAGERS.contains(&manager)))
    });
    owners.filter_map(|entry| entry.manager.as_ref()).map(plain).next()
}

async fn set(hub: &Hub, release: &Release, field: &str, value: Value) -> anyhow::Result<()> {
    let patch = Patch::Merge(json!({"metadata": {"uid": release.uid()}, "spec": {field: value}}));
    let params =
        PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
    hub.call("edit Releases", hub.api::<Release>().patch(&release.name_any(), &params, &patch))
        .await
        .map(drop)
}

fn done(release: &Release, field: &str, what: &str) -> anyhow::Result<ExitCode> {
    if let Some(owner) = gitops_owner(release, field) {
        eprintln!(
            "warning: {owner} sets spec.{field} from Git, and its next sync may undo this; change it in Git too, or remove the field there"
        );
    }
    output::print(&format!("Release {} {what}\n", release.name_any())).map(|()| Exit::Done.into())
}

pub(crate) async fn suspend(hub: Hub, name: String) -> anyhow::Result<ExitCode> {
    let release = unfinished(&hub, &name).await?;
    set(&hub, &release, "suspend", true.into()).await?;
    done(
        &release,
        "suspend",
        "is suspended. A drained cell stays drained, and the gates keep watch.",
    )
}

pub(crate) async fn resume(hub: Hub, name: String) -> anyhow::Result<ExitCode> {
    let release = unfinished(&hub, &name).await?;
    if !release.spec.suspend {
        let pause = release.status.as_ref().and_then(|status| status.pause.as_ref());
        let waits = pause.is_some_and(|pause| pause.state == PauseState::Halted);
        ensure!(
            waits,
            "Release {0} does not wait for a resume; `cellwise status {0}` says what it waits for",
            release.name_any()
        );
        set(&hub, &release, "suspend", true.into()).await?;
    }
    set(&hub, &release, "suspend", false.into()).await?;
    done(&release, "suspend", "is resumed, and runs preflight again.")
}

pub(crate) async fn abort(hub: Hub, name: String) -> anyhow::Result<ExitCode> {
    let release = unfinished(&hub, &name).await?;
    set(&hub, &release, "abort", true.into()).await?;
    done(&release, "abort", "is being aborted. Cells that are already released stay so.")
}

pub(crate) async fn waive(
    hub: Hub,
    name: String,
    gate: String,
    reason: String,
) -> anyhow::Result<ExitCode> {
    let release = unfinished(&hub, &name).await?;
    let gates = hub.environment(release.spec.environment.as_str()).await?.spec.gates;
    let Some(gate) = gates.iter().find(|known| known.name.as_str() == gate) else {
        let known: Vec<_> = gates.iter().map(|gate| gate.name.as_str()).collect();
        bail!(
            "Environment {} has no gate {gate}; it has [{}]",
            release.spec.environment,
            known.join(", ")
        );
    };
    let mut waivers = release.spec.waived_gates.clone();
    waivers.retain(|waiver| waiver.name != gate.name);
    waivers.push(Waiver { name: gate.name.clone(), reason });
    set(&hub, &release, "waivedGates", json!(waivers)).await?;
    done(&release, "waivedGates", &format!("no longer queries gate {}.", gate.name))
}

pub(crate) async fn approve(hub: Hub, name: String, yes: bool) -> anyhow::Result<ExitCode> {
    let release = unfinished(&hub, &name).await?;
    let name = release.name_any();
    let status = release.status.clone().unwrap_or_default();
    let plan = status.plan.as_ref().filter(|_| status.phase == Some(Phase::AwaitingApproval));
    let plan = plan.with_context(|| {
        format!(
            "Release {name} awaits no approval; `cellwise status {name}` says what it waits for"
        )
    })?;
    ensure!(status.reason != Some(Reason::ApprovalPolicyMissing), "{}", plain(&status.message));
    let environment = hub.environment(release.spec.environment.as_str()).await?;
    // What is shown must be what the digest stands for.
    let shown = cellwise_engine::plan_digest(&release, &environment.spec, &plan.cells);
    ensure!(shown == plan.digest, "the plan of Release {name} is just changing; try again");
    output::print(&render::plan(&release, &environment.spec, output::look()))?;

    let reviews = Api::<SelfSubjectReview>::all(hub.client.clone());
    let params = PostParams::default();
    let review =
        hub.call("ask who you are", reviews.create(&params, &SelfSubjectReview::default())).await?;
    let approver = review
        .status
        .and_then(|status| status.user_info?.username)
        .context("the cluster does not say who you are")?;
    if !yes {
        ensure!(
            std::io::stdin().is_terminal(),
            "there is no terminal to ask on; pass --yes to approve this plan"
        );
        output::print(&format!("\nApprove this plan as {}? [y/N] ", plain(&approver)))?;
        let answer = std::io::stdin().lines().next().transpose()?.unwrap_or_default();
        ensure!(
            matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"),
            "nothing was approved"
        );
    }
    let metadata = ObjectMeta {
        generate_name: Some("approval-".into()),
        owner_references: release.owner_ref(&()).map(|owner| vec![owner]),
        ..ObjectMeta::default()
    };
    let approval = Approval {
        metadata,
        spec: ApprovalSpec { release: name.parse()?, plan_digest: shown, approver },
    };
    hub.call("create Approvals", hub.api().create(&params, &approval)).await?;
    output::print(&format!("\nRelease {name} is approved.\n")).map(|()| Exit::Done.into())
}
