//! The commands that only read: `status`, `list` and `history`.

use std::process::ExitCode;

use cellwise_api::{Environment, Release};
use serde::Serialize;
use serde_json::json;

use crate::{
    hub::{Hub, Named},
    output::{Exit, OutputArgs},
    render::{self, Look},
};

pub(crate) async fn status(
    hub: Hub,
    name: Option<String>,
    output: OutputArgs,
) -> anyhow::Result<ExitCode> {
    let Some(name) = name else {
        return print_list(
            &hub,
            "Environments",
            &hub.environments().await?,
            &output,
            render::environments,
        );
    };
    match hub.named(&name).await? {
        Named::Release(release) => {
            output.print(&release, |look| render::progress(&release, look))?;
        }
        Named::Environment(environment) => {
            let claimed = environment.status.as_ref().is_some_and(|status| status.claim.is_some());
            let running =
                if claimed && output.is_text() { Some(hub.release(&name).await?) } else { None };
            output.print(&environment, |look| {
                let running =
                    running.map(|release| format!("\n{}", render::progress(&release, look)));
                render::environments(std::slice::from_ref::<Environment>(&environment), look)
                    + &running.unwrap_or_default()
            })?;
        }
    }
    Ok(Exit::Done.into())
}

pub(crate) async fn list(
    hub: Hub,
    environment: Option<String>,
    output: OutputArgs,
) -> anyhow::Result<ExitCode> {
    if let Some(name) = &environment {
        hub.environment(name).await?;
    }
    print_list(
        &hub,
        "Releases",
        &hub.releases(environment.as_deref()).await?,
        &output,
        render::releases,
    )
}

pub(crate) async fn history(
    hub: Hub,
    name: String,
    output: OutputArgs,
) -> anyhow::Result<ExitCode> {
    if let Named::Release(release) = hub.named(&name).await? {
        let status = release.status.unwrap_or_default();
        output.print(&status.history, |look| render::history(&status, look))?;
        return Ok(Exit::Done.into());
    }
    let mut releases = hub.releases(Some(&name)).await?;
    releases.retain(|release: &Release| !release.spec.dry_run && release.is_final());
    releases.sort_by_key(|release| {
        std::cmp::Reverse(release.status.as_ref().and_then(|status| status.completed_at))
    });
    print_list(&hub, "finished Releases", &releases, &output, render::releases)
}

fn print_list<K: Serialize>(
    hub: &Hub,
    what: &str,
    items: &[K],
    output: &OutputArgs,
    text: fn(&[K], Look) -> String,
) -> anyhow::Result<ExitCode> {
    if items.is_empty() && output.is_text() {
        eprintln!("There are no {what} in namespace {}.", hub.namespace);
    } else {
        output.print(&json!({"apiVersion": "v1", "kind": "List", "items": items}), |look| {
            text(items, look)
        })?;
    }
    Ok(Exit::Done.into())
}
