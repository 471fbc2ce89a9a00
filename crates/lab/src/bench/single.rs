//! One release of three cells in the full lab, by the operator and by a shell pipeline.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::{DynamicObject, Patch, PatchParams, PostParams};
use kube::runtime::watcher::Config;
use serde_json::json;
use tokio::time::sleep;

use super::Job;
use super::hub_load::HubLoad;
use super::idle::SETTLING;
use super::meter::Usage;
use super::report::{Report, Unit};
use super::rig::{self, with_default_pace};
use super::timeline::{Sight, Timeline, covered, follow, reactions, seconds};
use crate::cluster::ADMIN;
use crate::directory::write;
use crate::fakes::azure::model::{Monitor, TTL};
use crate::fakes::controller::requested_at;
use crate::fleet::Fleet;
use crate::flux::{Controller, Controllers, Flux, settle};
use crate::info::{Commit, ENVIRONMENT, HOST};
use crate::lab::{Lab, Options};
use crate::objects::{self, condition, text};
use crate::process::run_text;
use crate::shared::Journal;
use crate::{AzureRequest, hub};

/// In seconds. The hold of a quarter is the gates' window and the metrics' delay.
const PROPAGATION: f64 = 2.5;
const DELAY: f64 = 0.5;
const HOLD: f64 = 2.0 + DELAY;
const SOAK: f64 = 1.0;
/// Both the operator and the pipeline give this priority to a cell that awaits its probe.
const PROBED: u16 = 900;

pub async fn run(job: Job, controllers: Controllers) -> Result<()> {
    let operator = Some(job.program.clone());
    let options = Options { operator, start_operator: false, ..Options::default() };
    let lab = Lab::start_with(options, Flux { controllers, ..Flux::default() }).await?;
    let (fleet, report) = (&*lab.fleet, &job.report);
    fleet.hub.objects.install(&[environment(fleet)]).await?;
    fetch_only_when_asked(fleet).await?;
    let peers = fleet.real_flux.values().filter_map(|flux| flux.pid(Controller::Kustomize));
    let peers: Vec<_> = peers.collect();
    let (timeline, observer) = (Timeline::of(lab.api("Release")), Observer::start(fleet));
    let scratch = fleet.site.state.join("author");
    let mut commit = fleet.history.commits.start.clone();
    for run in 0..job.runs {
        let (name, warm_up) = (format!("run-{run}"), format!("warm-up-{run}"));
        let operator = lab.start_operator_with(with_default_pace)?;
        sleep(Duration::from_secs(3)).await;
        let idle = Usage::of(operator.pid())?.resident;
        // Like the pipeline, the operator has a clone from before the commit.
        lab.apply(&rig::dry_run(&warm_up, ENVIRONMENT, &commit)).await?;
        timeline.ends(&warm_up, "Planned").await?;
        commit = fleet.repository.extend(&fleet.history, &scratch).await?;
        sleep(SETTLING).await;
        let hub_before = HubLoad::of(&fleet.hub).await?;
        let release: DynamicObject = serde_json::from_value(lab.release_manifest(&name, &commit))?;
        let peers_before: Vec<_> =
            peers.iter().copied().map(Usage::afresh).collect::<Result<_>>()?;
        let (before, began) = (Usage::of(operator.pid())?, Timestamp::now());
        lab.api("Release").create(&PostParams::default(), &release).await?;
        let whole = began..timeline.ends(&name, "Succeeded").await?;
        let Usage { peak, processor, .. } = Usage::of(operator.pid())?;
        let peers_after: Vec<_> = peers.iter().copied().map(Usage::of).collect::<Result<_>>()?;
        sleep(SETTLING).await;
        report_writes(report, &HubLoad::of(&fleet.hub).await?.since(&hub_before))?;
        operator.stop().await?;
        report.add("Memory when idle", idle, Unit::Mebibytes, None)?;
        report.add("Peak memory in one release", peak, Unit::Mebibytes, Some(32.0))?;
        let processor = processor - before.processor;
        report.add("Processor time in one release", processor, Unit::Seconds, None)?;
        report_peers(report, peak, &peers_before, &peers_after)?;

        let mut causes = timeline.timers(&name);
        causes.extend(observer.flux_runs(fleet, &whole)?.into_iter().map(|run| run.end));
        let pushes = fleet.git.requests().into_iter().filter(|it| it.pushes.is_some());
        let effects: Vec<_> =
            writes(fleet).map(|it| it.time).chain(pushes.map(|it| it.time)).collect();
        let times: Vec<_> = reactions(causes, &effects).into_iter().map(|it| it.1).collect();
        trace(fleet, &timeline.all(&name), &whole);
        let own = observer.dead_time(fleet, &whole)?;
        report.spread("One release: reaction", &times, [None; 2])?;
        report.add("One release: dead time", own, Unit::Seconds, None)?;
        report.add("One release: wall time", seconds(whole), Unit::Seconds, None)?;

        let whole;
        (commit, whole) = pipeline(fleet).await?;
        let baseline = observer.dead_time(fleet, &whole)?;
        report.add("One release: the pipeline's dead time", baseline, Unit::Seconds, None)?;
        report.add("One release: the ratio of the two", own / baseline, Unit::Ratio, Some(0.5))?;
        report.add("One release: the pipeline's wall time", seconds(whole), Unit::Seconds, None)?;
    }
    let failures = lab.client_summary().failures;
    ensure!(failures == 0, "{failures} requests of the clients failed");
    Ok(())
}

fn report_writes(report: &Report, load: &HubLoad) -> Result<()> {
    let each = load.writes.iter().map(|(resource, writes)| (resource.as_str(), *writes, None));
    for (what, writes, target) in [("all", load.total(), Some(70.0))].into_iter().chain(each) {
        let title = format!("One release: writes to the hub, {what}");
        report.add(&title, writes.count, Unit::Count, target)?;
        report.add(&format!("{title}, size"), writes.bytes / 1024.0, Unit::Kibibytes, None)?;
    }
    Ok(())
}

/// Sets the cells' kustomize-controllers beside the operator, whose memory was `peak`.
fn report_peers(report: &Report, peak: f64, before: &[Usage], after: &[Usage]) -> Result<()> {
    let Some(least) = after.iter().map(|usage| usage.peak).reduce(f64::min) else { return Ok(()) };
    let spent = |all: &[Usage]| all.iter().map(|usage| usage.processor).sum::<f64>();
    let title = |what: &str| format!("kustomize-controller in that release: {what}");
    report.add(&title("peak memory, the least of the cells'"), least, Unit::Mebibytes, None)?;
    report.add(&title("the operator's memory against it"), peak / least, Unit::Ratio, Some(0.5))?;
    let processor = spent(after) - spent(before);
    report.add(&title("processor time, all cells together"), processor, Unit::Seconds, None)
}

/// The real Flux polls the Git server, and those requests would be taken off the dead time.
async fn fetch_only_when_asked(fleet: &Fleet) -> Result<()> {
    let kind = objects::kind("source.toolkit.fluxcd.io", "v1", "GitRepository");
    let patch = Patch::Merge(json!({"spec": {"interval": "24h"}}));
    for cell in fleet.serving().filter(|cell| fleet.real_flux.contains_key(&cell.place.name)) {
        let sources = cell.cluster.objects.within("flux-system", &kind);
        sources.patch("flux-system", &PatchParams::default(), &patch).await?;
        settle(&cell.cluster.objects).await?;
    }
    Ok(())
}

/// The lab's, without what the pipeline does not do: the Job test and the count of connections.
fn environment(fleet: &Fleet) -> serde_json::Value {
    let millis = |seconds: f64| json!(format!("{:.0}ms", seconds * 1000.0));
    let mut environment = hub::environment(fleet);
    let spec = &mut environment["spec"];
    spec["tests"] = json!([spec["tests"][0]]);
    spec["traffic"]["propagation"] = millis(PROPAGATION);
    spec["traffic"].as_object_mut().map(|traffic| traffic.remove("connections"));
    (spec["metrics"]["delay"], spec["metrics"]["interval"]) = (millis(DELAY), json!("2s"));
    spec["soak"] = json!({"quarter": millis(HOLD), "cell": millis(SOAK)});
    spec["rolloutTimeout"] = json!("15m");
    environment
}

/// Releases a new commit with the shell pipeline.
async fn pipeline(fleet: &Fleet) -> Result<(Commit, Range<Timestamp>)> {
    let (site, git, metrics) = (&fleet.site, fleet.git.service(), fleet.prometheus.service());
    let (folder, azure) = (site.state.join("pipeline"), fleet.azure.info());
    let script = write(folder.join("pipeline.sh"), include_str!("pipeline.sh"))?;
    write(folder.join("azure.header"), format!("Authorization: Bearer {}\n", azure.token))?;
    write(
        folder.join("metrics.curl"),
        format!("user = {}:{}\n", metrics.username, metrics.password),
    )?;
    write(folder.join("signers"), format!("lab@example.test {}\n", fleet.history.signer))?;
    let login = format!("https://{}:{}@", git.username, git.password);
    let settings = format!(
        "[remote \"origin\"]\nurl = {}\n[http]\nsslCAInfo = {}\n[gpg \"ssh\"]\nallowedSignersFile = signers\n",
        git.url.replace("https://", &login),
        site.pki.ca_file.display(),
    );
    let settings = write(folder.join("gitconfig"), settings)?;
    let command = |argument: &str| {
        let mut command = site.launcher.command("bash");
        command.arg(&script).arg(argument).current_dir(&folder);
        for cell in fleet.serving() {
            let kubeconfig = cell.cluster.kubeconfig(ADMIN);
            command.arg(format!(
                "{},{},{}",
                cell.place.name,
                cell.place.address,
                kubeconfig.display()
            ));
        }
        command
            .env("TOOLS", &site.bin)
            .env("GIT_CONFIG_GLOBAL", &settings)
            .env("CURL_CA_BUNDLE", &site.pki.ca_file)
            .env("PROFILE", format!("{}{}", azure.url, azure.profile_id))
            .env("METRICS", &metrics.url)
            .env("SHOP", format!("{HOST}:{}", fleet.app_port))
            .envs(
                [("SPREAD", spread()), ("HOLD", HOLD), ("SOAK", SOAK)]
                    .map(|(name, it)| (name, it.to_string())),
            );
        command
    };
    let needs = "the pipeline, which needs bash, curl, jq and ssh-keygen";
    run_text(command("clone")).await.context(needs)?;
    let commit = fleet.repository.extend(&fleet.history, &site.state.join("author")).await?;
    let began = Timestamp::now();
    run_text(command(commit.as_str())).await.context(needs)?;
    Ok((commit, began..Timestamp::now()))
}

/// Logs each status and each request, which shows where the time went.
fn trace(fleet: &Fleet, sights: &[Sight], whole: &Range<Timestamp>) {
    let at = |time| seconds(whole.start..time);
    let until =
        |it: &Sight| it.until.map_or_else(String::new, |it| format!(" (until {:.3})", at(it)));
    let mut lines: Vec<_> =
        sights.iter().map(|it| (it.time, it.message.clone() + &until(it))).collect();
    let azure = fleet.azure.requests().into_iter();
    lines.extend(azure.map(|it| (it.time, format!("Azure: {} {}", it.method, it.profile))));
    let git = fleet.git.requests().into_iter();
    lines.extend(git.map(|it| (it.time, format!("Git: until {:.3}", at(it.finished)))));
    lines.sort();
    for (time, line) in lines.iter().filter(|it| whole.contains(&it.0)) {
        tracing::debug!("{:.3} {line}", at(*time));
    }
}

fn spread() -> f64 {
    PROPAGATION + f64::from(TTL)
}

fn writes(fleet: &Fleet) -> impl Iterator<Item = AzureRequest> {
    fleet.azure.requests().into_iter().filter(AzureRequest::is_write)
}

/// When Flux and Azure's probes were at work.
struct Observer {
    flux: Vec<Journal<(Timestamp, FluxEvent)>>,
    probes: Journal<Range<Timestamp>>,
}

#[derive(Clone, PartialEq)]
enum FluxEvent {
    /// The source was asked to reconcile.
    Asked,
    /// Every Kustomization has become Ready at one revision, with no request unanswered.
    Ready,
}

impl Observer {
    fn start(fleet: &Fleet) -> Self {
        let flux = fleet.serving().map(|cell| {
            let (events, objects) = (Journal::default(), &cell.cluster.objects);
            let api = |group, kind| objects.all(&objects::kind(group, "v1", kind));
            let (log, mut request) = (events.clone(), None);
            follow(
                api("source.toolkit.fluxcd.io", "GitRepository"),
                Config::default(),
                move |it| {
                    if requested_at(&it) != request.as_ref() {
                        request = requested_at(&it).cloned();
                        log.push((Timestamp::now(), FluxEvent::Asked));
                    }
                },
            );
            let (log, mut all) = (events.clone(), HashMap::new());
            follow(
                api("kustomize.toolkit.fluxcd.io", "Kustomization"),
                Config::default(),
                move |it| {
                    let new = ready_at(&it);
                    let changed = all.insert(it.name_any(), new.clone()).as_ref() != Some(&new);
                    if changed && new.is_some() && all.values().all(|other| *other == new) {
                        log.push((Timestamp::now(), FluxEvent::Ready));
                    }
                },
            );
            events
        });
        let (probes, model) = (Journal::default(), fleet.azure.model().clone());
        let log = probes.clone();
        tokio::spawn(async move {
            let mut since = None;
            loop {
                let awaited = {
                    let model = model.lock();
                    let mut last = model
                        .profiles
                        .values()
                        .flatten()
                        .filter(|it| it.setting.priority == PROBED);
                    last.any(|it| model.monitor(it) == Monitor::CheckingEndpoint)
                };
                if awaited {
                    since.get_or_insert_with(Timestamp::now);
                } else if let Some(since) = since.take() {
                    log.push(since..Timestamp::now());
                }
                sleep(Duration::from_millis(4)).await;
            }
        });
        Self { flux: flux.collect(), probes }
    }

    /// For each cell, from the request to its source until Flux was last Ready before the next write.
    fn flux_runs(&self, fleet: &Fleet, whole: &Range<Timestamp>) -> Result<Vec<Range<Timestamp>>> {
        let run = |events: &Journal<(Timestamp, FluxEvent)>| {
            let events = events.entries();
            let times = |kind| events.iter().filter(move |it| it.1 == kind).map(|it| it.0);
            let asked = times(FluxEvent::Asked).find(|time| whole.contains(time))?;
            let next = writes(fleet).find(|write| write.time > asked)?.time;
            Some(asked..times(FluxEvent::Ready).rfind(|time| *time < next)?.max(asked))
        };
        self.flux
            .iter()
            .map(run)
            .collect::<Option<_>>()
            .context("a cell's Flux was not seen to run")
    }

    fn dead_time(&self, fleet: &Fleet, whole: &Range<Timestamp>) -> Result<f64> {
        let mut outside = self.flux_runs(fleet, whole)?;
        outside.extend(self.probes.entries());
        outside.extend(writes(fleet).map(|it| it.time..it.finished));
        outside.extend(fleet.git.requests().into_iter().map(|it| it.time..it.finished));
        // The stand-ins are held under their load for as long as each quarter is.
        let waits = 3.0 * (5.0 * (spread() + HOLD) + SOAK);
        Ok(seconds(whole.clone()) - waits - covered(whole, outside))
    }
}

fn ready_at(kustomization: &DynamicObject) -> Option<String> {
    let status = &kustomization.data["status"];
    let answered =
        requested_at(kustomization).is_none_or(|it| status["lastHandledReconcileAt"] == **it);
    (answered && condition(kustomization, "Ready")["status"] == "True")
        .then(|| text(&status["lastAppliedRevision"]).to_owned())
}
