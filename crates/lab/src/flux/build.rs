//! Builds Flux's controllers, each a pinned tool dependency of a Go module of its own.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use super::Controller;
use crate::programs::cache_dir;
use crate::wait::lock_file;

const REPORT_EVERY: Duration = Duration::from_secs(15);

pub(super) struct Tool {
    pub controller: Controller,
    pub name: &'static str,
    go_mod: &'static str,
    go_sum: &'static str,
}

pub(super) const TOOLS: [Tool; 3] = [
    Tool {
        controller: Controller::Source,
        name: "source-controller",
        go_mod: include_str!("../../flux/source-controller/go.mod"),
        go_sum: include_str!("../../flux/source-controller/go.sum"),
    },
    Tool {
        controller: Controller::Kustomize,
        name: "kustomize-controller",
        go_mod: include_str!("../../flux/kustomize-controller/go.mod"),
        go_sum: include_str!("../../flux/kustomize-controller/go.sum"),
    },
    Tool {
        controller: Controller::Helm,
        name: "helm-controller",
        go_mod: include_str!("../../flux/helm-controller/go.mod"),
        go_sum: include_str!("../../flux/helm-controller/go.sum"),
    },
];

/// Builds the controllers that are not cached yet, and returns the folder that holds them all.
pub async fn build_controllers() -> Result<PathBuf> {
    let cache = cache_dir()?;
    let pins = Sha256::digest(TOOLS.map(|tool| tool.go_mod).concat());
    let bin = cache.join(format!("flux-{}", hex::encode(&pins[..6])));
    let _lock = lock_file(&cache.join("build.lock")).await?;
    fs::create_dir_all(&bin)?;
    for tool in TOOLS.iter().filter(|tool| !bin.join(tool.name).exists()) {
        build(tool, &bin).await.with_context(|| format!("building Flux's {}", tool.name))?;
    }
    Ok(bin)
}

async fn build(Tool { name, go_mod, go_sum, .. }: &Tool, bin: &Path) -> Result<()> {
    tracing::info!("Building Flux's {name}, which takes some minutes and is done once");
    let module = tempfile::tempdir_in(bin)?;
    fs::write(module.path().join("go.mod"), go_mod)?;
    fs::write(module.path().join("go.sum"), go_sum)?;
    let mut go = Command::new("go")
        .current_dir(&module)
        .envs([("CGO_ENABLED", "0"), ("GOWORK", "off")])
        // Inlining and debug information take much of the time, and the lab needs neither.
        .args(["build", "-v", "-buildvcs=false", "-gcflags=all=-l -dwarf=false", "-ldflags=-s -w"])
        .args(["-o", name, &format!("github.com/fluxcd/{name}")])
        .stdin(Stdio::null())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .context("go did not start; install Go 1.26 or later, or leave out --flux real")?;
    let mut lines = BufReader::new(go.stderr.take().context("go has no output")?).lines();
    let (mut downloaded, mut compiled, mut said) = (0, 0, Vec::new());
    let mut reported = Instant::now();
    while let Some(line) = lines.next_line().await? {
        match line {
            line if line.starts_with("go: downloading") => downloaded += 1,
            line if line.contains(' ') => said.push(line),
            _ => compiled += 1,
        }
        if reported.elapsed() > REPORT_EVERY {
            tracing::info!("  {downloaded} modules downloaded, {compiled} packages compiled");
            reported = Instant::now();
        }
    }
    ensure!(go.wait().await?.success(), "go build failed:\n{}", said.join("\n"));
    Ok(fs::rename(module.path().join(name), bin.join(name))?)
}
