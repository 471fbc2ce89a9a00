//! The cases in which many Environments release.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use kube::api::ListParams;

use super::Job;
use super::meter::Usage;
use super::report::Unit;
use super::rig::{Rig, Shop, Waits};
use super::timeline::{Timeline, seconds};
use crate::objects::condition;
use crate::operator::Operator;
use crate::wait::wait_for;

/// A release then has two minutes of waits.
const WAITS: Waits = Waits { propagation: 3, window: 4, parks: false };
const BREACHES: usize = 20;
/// How many forward writes come before the rollback: as many as Azure takes at once.
const RUSH: usize = 200;

struct Fleet {
    rig: Rig,
    operator: Operator,
    timeline: Timeline,
}

impl Fleet {
    async fn start(job: &Job, shops: &[Shop]) -> Result<Self> {
        let rig = Rig::start(job.program.clone()).await?;
        rig.open(shops).await?;
        let operator = rig.start_operator().await?;
        Ok(Self { timeline: Timeline::of(rig.api("Release")), rig, operator })
    }

    /// Waits until the Releases have ended, and reports on them. Only the full size has targets.
    async fn measure(&self, job: &Job, shops: &[Shop], targets: [Option<f64>; 2]) -> Result<()> {
        let (title, began) = (format!("{} Environments", shops.len()), Timestamp::now());
        let mut failed = 0;
        for shop in shops {
            let end = self.timeline.until(&shop.name, |sight| sight.ended);
            failed += usize::from(self.operator.while_alive(end).await?.phase != "Succeeded");
        }
        let (usage, took) = (Usage::of(self.operator.pid())?, seconds(began..Timestamp::now()));
        let times: Vec<_> =
            self.rig.reactions(shops, &self.timeline).into_iter().map(|it| it.1).collect();
        let each = usage.processor / f64::from(u32::try_from(shops.len())?);
        let ([reaction, memory], report) = (targets, &job.report);
        report.count(&format!("{title}: Releases that did not succeed"), failed, Some(0.0))?;
        report.spread(&format!("{title}: reaction"), &times, [None, reaction])?;
        report.add(&format!("{title}: peak memory"), usage.peak, Unit::Mebibytes, memory)?;
        report.add(&format!("{title}: processor time for each"), each, Unit::Seconds, None)?;
        report.add(&format!("{title}: until the last has ended"), took, Unit::Seconds, None)
    }

    /// Waits until each new Environment has read its traffic zone, after which it has conditions.
    async fn wait_for_environments(&self) -> Result<()> {
        wait_for("the Environments' conditions", Duration::from_mins(10), || async {
            let all = self.rig.api("Environment").list(&ListParams::default()).await?;
            let new = all.iter().filter(|it| condition(it, "Ready").is_null()).count();
            ensure!(new == 0, "{new} have none");
            Ok(())
        })
        .await
    }

    /// Releases, and waits until each serves its first quarter.
    async fn park(&self, shops: &[Shop]) -> Result<()> {
        self.rig.release(shops).await?;
        for shop in shops {
            self.timeline
                .until(&shop.name, |sight| sight.message.contains("holding 1 of 4"))
                .await?;
        }
        Ok(())
    }
}

pub async fn at_once(job: Job, size: usize) -> Result<()> {
    let shops = Shop::many(size, WAITS);
    let fleet = Fleet::start(&job, &shops).await?;
    fleet.rig.release(&shops).await?;
    fleet.measure(&job, &shops, [Some(5000.0), None]).await
}

/// One more Environment releases beside them, and its second cell hangs when its turn comes.
pub async fn with_a_hanging_cell(job: Job, size: usize) -> Result<()> {
    let all = Shop::many(size + 1, WAITS);
    let (unlucky, shops) = all.split_last().context("there are no Environments")?;
    let fleet = Fleet::start(&job, &all).await?;
    let (hanging, cell) = (&fleet.rig.light.world.hanging, unlucky.branch("az2"));
    hanging.lock().insert(cell.clone(), None);
    fleet.rig.release(&all).await?;
    fleet.measure(&job, shops, [None; 2]).await?;
    let since = hanging.lock().get(&cell).copied().flatten().context("no cell hung")?;
    ensure!(!fleet.timeline.last(&unlucky.name).ended, "the hanging cell held up nothing");
    let reactions = fleet.rig.reactions(shops, &fleet.timeline);
    for (when, hangs) in [("before a cell hangs", false), ("while it hangs", true)] {
        let times = reactions.iter().filter(|it| (it.0 >= since) == hangs).map(|it| it.1);
        let title = format!("{size} Environments: reaction {when}");
        job.report.spread(&title, &times.collect::<Vec<_>>(), [None; 2])?;
    }
    Ok(())
}

pub async fn breaches(job: Job) -> Result<()> {
    let shops = Shop::many(BREACHES, Waits::PARKED);
    let fleet = Fleet::start(&job, &shops).await?;
    fleet.park(&shops).await?;
    let mut times = Vec::new();
    for shop in &shops {
        times.push(seconds(fleet.rig.breach(shop, &shop.name, &fleet.timeline).await?));
    }
    job.report.spread("From a breach to the first write", &times, [None, Some(150.0)])
}

/// It ends with the rollback, since Azure's limit makes the other Releases take hours.
pub async fn in_one_subscription(job: Job, size: usize) -> Result<()> {
    let mut all = Shop::many(size, WAITS);
    for shop in &mut all {
        shop.subscription = 0;
    }
    all[0].waits = Waits::PARKED;
    let (bad, others) = all.split_at(1);
    let fleet = Fleet::start(&job, &all).await?;
    // Their first reads use up the budget, and would block the Release that is to roll back.
    fleet.wait_for_environments().await?;
    fleet.park(bad).await?;
    let began = Timestamp::now();
    fleet.rig.release(others).await?;
    wait_for("the forward writes", Duration::from_mins(30), || async {
        let effects = fleet.rig.effects();
        let writes: usize =
            others.iter().filter_map(|it| effects.get(&it.name)).map(Vec::len).sum();
        ensure!(writes >= RUSH, "there were {writes}");
        Ok(())
    })
    .await?;
    let rush = seconds(began..Timestamp::now());
    let is_held = |shop: &&Shop| {
        fleet.timeline.all(&shop.name).iter().any(|sight| sight.message.contains("Azure allows"))
    };
    let held = others.iter().filter(is_held).count();
    let reaction = fleet.rig.breach(&bad[0], &bad[0].name, &fleet.timeline).await?;
    let ended = fleet.timeline.ends(&bad[0].name, "RolledBack").await?;
    let refused = fleet.rig.azure.requests().iter().filter(|it| it.status == 429).count();

    let (title, report) = (|text| format!("{size} in one subscription: {text}"), &job.report);
    report.count(&title("calls over Azure's limits"), refused, Some(0.0))?;
    report.count(&title("Releases that the budget held back"), held, None)?;
    report.add(&title("until the rollback begins"), rush, Unit::Seconds, None)?;
    let (whole, first) = (seconds(reaction.start..ended), seconds(reaction) * 1000.0);
    report.add(&title("from a breach to the first write"), first, Unit::Milliseconds, None)?;
    report.add(&title("the whole rollback"), whole, Unit::Seconds, None)
}
