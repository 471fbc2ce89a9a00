//! `cellwise drain`. Through the hub it needs nothing else: not Git, the metrics or a cell.

use std::process::ExitCode;

use anyhow::Context;
use cellwise_api::{
    CellName, Drain, DrainPhase, DrainSpec, DrillResult, Duration, Environment, ObjectName,
};
use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    direct::{self, Move},
    subject::{Subject, SubjectArgs},
};
use crate::{
    confirm::Consent,
    days,
    hub::{ClusterArgs, Hub},
    output::{self, Exit, OutputArgs},
    outside::OutsideArgs,
    render::{self, consequences},
    request::require_drainable,
    watch::track,
    write::{self, Author, Because, free_name, switch},
};

/// How long a command without `--wait` waits to hear whether traffic moves.
const VERDICT: Duration = Duration::seconds(15);

#[derive(clap::Args)]
#[expect(clippy::struct_excessive_bools, reason = "they are flags")]
pub(crate) struct Args {
    #[command(flatten)]
    subject: SubjectArgs,
    /// Why, for whoever finds the cell drained
    #[arg(long, value_name = "TEXT", value_parser = write::reason, required_unless_present = "direct")]
    reason: Option<String>,
    /// Return the cell after this long, such as 4h or 2d [default: at `cellwise undrain`]
    #[arg(long = "for", value_name = "DURATION", conflicts_with = "direct", value_parser = lifetime)]
    lasts: Option<Duration>,
    /// Drain even if the other cells lack the capacity
    #[arg(long)]
    force: bool,
    /// Judge the stand-ins by the gates, and give the cell its clients back if one breaches
    #[arg(long, conflicts_with = "direct")]
    drill: bool,
    /// Wait until no DNS answer names the cell, and for a drill's result
    #[arg(long)]
    wait: bool,
    /// Stop waiting after this long. It implies --wait
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Duration>,
    /// Print YAML to commit, and create nothing
    #[arg(long, conflicts_with_all = ["direct", "wait", "timeout"])]
    export: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten, next_help_heading = "With --direct")]
    outside: OutsideArgs,
}

/// Parses `--for`.
fn lifetime(text: &str) -> Result<Duration, &'static str> {
    days::duration(text)
        .filter(|lasts| (Duration::seconds(1)..=Duration::MAX).contains(lasts))
        .ok_or("use whole units from large to small, such as 90m, 4h or 1d12h, from 1s to 30d")
}

pub(crate) async fn drain(cluster: &ClusterArgs, args: Args) -> anyhow::Result<ExitCode> {
    let waits = args.wait || args.timeout.is_some();
    match args.subject.parse()? {
        Subject::InHub { environment, cell } => {
            through_hub(&cluster.connect().await?, environment, cell, waits, &args).await
        }
        Subject::InFile { file, environment, cell } => {
            anyhow::ensure!(
                args.output.is_text(),
                "--direct makes no object to print; leave out -o"
            );
            let order = direct::Order {
                step: Move::Drain { force: args.force },
                cell,
                reason: args.reason.as_deref(),
                waits,
                timeout: args.timeout,
            };
            direct::main(&file, environment.as_deref(), &order, &args.consent, &args.outside).await
        }
    }
}

async fn through_hub(
    hub: &Hub,
    environment: ObjectName,
    cell: CellName,
    waits: bool,
    args: &Args,
) -> anyhow::Result<ExitCode> {
    let stem = format!("{environment:.150}-{cell}{}", if args.drill { "-drill" } else { "" });
    let manifest = write::manifest::<Drain, _>(
        &hub.namespace,
        [
            ("environment", Some(json!(environment))),
            ("cell", Some(json!(cell))),
            ("reason", args.reason.clone().map(Value::from)),
            ("expiresAfter", args.lasts.map(|lasts| json!(lasts))),
            ("force", switch(args.force)),
            ("drill", switch(args.drill)),
        ],
    );
    if args.export {
        require_drainable(&hub.environment(environment.as_str()).await?, &cell)?;
        return args.output.export(manifest, &free_name(&stem, &hub.controls::<Drain>().await?));
    }
    let asked: DrainSpec = serde_json::from_value(manifest["spec"].clone())?;
    args.consent.obtain(&consequences::drain(&asked))?;
    let author = Author::of(hub).await?;
    let (drain, verb) = place(hub, &author, &asked, manifest, &stem).await?;
    // The names are checked only now, so that a right command is held up by nothing.
    if let Some(mistake) = mistake(hub, &asked).await {
        author.delete(&drain, Because::Unsaid).await?;
        return Err(mistake);
    }
    eprintln!("Drain {} {verb}.", drain.name_any());
    let limit = if waits { args.timeout } else { Some(VERDICT) };
    follow(hub, drain, waits, limit, &args.output).await
}

/// Creates the Drain, or makes the one that is in force do all that is asked.
async fn place(
    hub: &Hub,
    author: &Author<'_>,
    asked: &DrainSpec,
    mut manifest: Value,
    stem: &str,
) -> anyhow::Result<(Drain, &'static str)> {
    manifest["metadata"]["name"] = stem.into();
    if let Some(created) = author.create_if_absent(&manifest).await? {
        return Ok((created, "created"));
    }
    let (existing, now) = (hub.controls::<Drain>().await?, Timestamp::now());
    let same = existing.iter().find(|drain| {
        let found = &drain.spec;
        (&found.environment, &found.cell, found.drill)
            == (&asked.environment, &asked.cell, asked.drill)
            && drain.is_in_force(now)
    });
    let Some(same) = same else {
        manifest["metadata"]["name"] = free_name(stem, &existing).into();
        return Ok((author.create(&manifest).await?, "created"));
    };
    if let Some(end) = early_end(same, asked, now) {
        eprintln!(
            "warning: Drain {} ends at {}, since one can expire no later than 30 days after it was created; leave out --for to keep the cell drained",
            same.name_any(),
            render::time(end)
        );
    }
    // Any edit makes one that was refused try again.
    if same.phase() != Some(DrainPhase::Refused) && additions(same, asked, now) == json!({}) {
        return Ok((same.clone(), "exists already"));
    }
    let because = Because::Said(&asked.reason);
    let edited = author.edit(same, because, |drain| additions(drain, asked, now)).await?;
    Ok((edited.context("the Drain has just been deleted; try again")?, "updated"))
}

/// A repeated command can force or lengthen a Drain, but never weakens it.
fn additions(drain: &Drain, asked: &DrainSpec, now: Timestamp) -> Value {
    let mut fields = json!({});
    if asked.force && !drain.spec.force {
        fields["force"] = true.into();
    }
    let until = asked.expires_after.map(|lasts| lasts.after(now));
    if let Some((expiry, created)) = drain.expires_at().zip(drain.creation_timestamp())
        && until.is_none_or(|until| until > expiry)
    {
        let seconds = |until| Duration::between(created.0, until).as_millis() / 1000;
        fields["expiresAfter"] = json!(until.map(seconds).map(Duration::seconds));
    }
    fields
}

/// When a Drain ends, if it cannot be lengthened as far as is asked.
fn early_end(drain: &Drain, asked: &DrainSpec, now: Timestamp) -> Option<Timestamp> {
    let latest = Duration::MAX.after(drain.creation_timestamp()?.0);
    let until = asked.expires_after?.after(now);
    (drain.expires_at().is_some() && until > latest).then_some(latest)
}

/// A wrong name. A hub that does not say is no reason to take a Drain back.
async fn mistake(hub: &Hub, asked: &DrainSpec) -> Option<anyhow::Error> {
    let (api, name) = (hub.api::<Environment>(), asked.environment.as_str());
    match hub.call("read Environments", api.get_opt(name)).await.ok()? {
        Some(environment) => {
            crate::unattended::warn(&environment);
            require_drainable(&environment, &asked.cell).err()
        }
        None => hub.environment(name).await.err(),
    }
}

async fn follow(
    hub: &Hub,
    drain: Drain,
    waits: bool,
    limit: Option<Duration>,
    output: &OutputArgs,
) -> anyhow::Result<ExitCode> {
    let (began, mut shown) = (Instant::now(), String::new());
    let (drain, exit) = track(hub, drain, |drain, _| {
        let line = render::drain_line(drain).filter(|line| *line != shown && output.is_text());
        if let Some(line) = line {
            output::log(&line)?;
            shown = line;
        }
        let is_overdue =
            limit.is_some_and(|limit| began.elapsed() >= std::time::Duration::from(limit));
        let is_waiting = drain.phase() == Some(DrainPhase::Waiting);
        let given_up = if is_waiting { Exit::Stuck } else { Exit::TimedOut };
        Ok(outcome(drain, waits).or(is_overdue.then_some(given_up)))
    })
    .await?;
    let Some(exit) = exit else {
        eprintln!("Drain {} was deleted.", drain.name_any());
        return Ok(Exit::Failed.into());
    };
    output.print(&drain, |_| render::drain_outcome(&drain))?;
    Ok(exit.into())
}

/// How the command ends, once that is known.
fn outcome(drain: &Drain, waits: bool) -> Option<Exit> {
    let status = drain.status.as_ref()?;
    if Some(status.observed_generation) != drain.metadata.generation {
        return None;
    }
    match (status.phase?, status.drill.as_ref().map(|drill| drill.result)) {
        (_, Some(DrillResult::Failed)) => Some(Exit::RolledBack),
        (DrainPhase::Refused | DrainPhase::Ended, _) => Some(Exit::Failed),
        (DrainPhase::Draining | DrainPhase::Drained, _) if !waits => Some(Exit::Done),
        (DrainPhase::Drained, _) if !drain.spec.drill => Some(Exit::Done),
        (DrainPhase::Drained, Some(DrillResult::Passed)) => Some(Exit::Done),
        (DrainPhase::Drained, Some(DrillResult::Unknown)) => Some(Exit::Stuck),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

    use super::*;

    #[test]
    fn a_repeat_forces_or_lengthens_a_drain_and_never_weakens_it() {
        let spec = |hours: Option<u64>, force| DrainSpec {
            expires_after: hours.map(|hours| Duration::minutes(hours * 60)),
            force,
            ..DrainSpec::new("prod".parse().unwrap(), "az1".parse().unwrap(), "why".into())
        };
        let an_hour_later = |found, asked| {
            let mut drain = Drain::new("d", found);
            drain.metadata.creation_timestamp = Some(Time(Timestamp::UNIX_EPOCH));
            additions(&drain, &asked, Duration::minutes(60).after(Timestamp::UNIX_EPOCH))
        };
        assert_eq!(an_hour_later(spec(None, true), spec(Some(1), false)), json!({}));
        assert_eq!(
            an_hour_later(spec(Some(4), false), spec(Some(1), true)),
            json!({"force": true})
        );
        let longer = an_hour_later(spec(Some(4), false), spec(Some(4), false));
        assert_eq!(longer, json!({"expiresAfter": "5h"}));
        let lasting = an_hour_later(spec(Some(4), false), spec(None, false));
        assert_eq!(lasting, json!({"expiresAfter": null}));
    }

    #[test]
    fn a_repeat_cannot_put_the_expiry_more_than_thirty_days_after_the_creation() {
        let days = |days: u64| Duration::minutes(days * 24 * 60);
        let day = |number| days(number).after(Timestamp::UNIX_EPOCH);
        let spec = |lasts: Option<u64>| DrainSpec {
            expires_after: lasts.map(days),
            ..DrainSpec::new("prod".parse().unwrap(), "az1".parse().unwrap(), "why".into())
        };
        let on_day_25 = |found, asked| {
            let mut drain = Drain::new("d", spec(found));
            drain.metadata.creation_timestamp = Some(Time(day(0)));
            early_end(&drain, &spec(asked), day(25))
        };
        assert_eq!(on_day_25(Some(26), Some(10)), Some(day(30)));
        assert_eq!(on_day_25(Some(26), Some(5)), None);
        assert_eq!(on_day_25(Some(26), None), None);
        assert_eq!(on_day_25(None, Some(10)), None);
    }

    #[test]
    fn a_drain_may_last_days() {
        let lasts = |text: &str| {
            let command = <Args as clap::Args>::augment_args(clap::Command::new("drain"));
            let line = ["drain", "prod", "az1", "--reason=why", "--for", text];
            command
                .try_get_matches_from(line)
                .map(|found| found.get_one::<Duration>("lasts").copied())
        };
        assert_eq!(lasts("1d").unwrap(), Some(Duration::minutes(24 * 60)));
        assert_eq!(lasts("30d").unwrap(), Some(Duration::MAX));
        assert_eq!(lasts("90m").unwrap(), Some(Duration::minutes(90)));
        for text in ["31d", "0d", "500ms", "1w"] {
            assert!(lasts(text).unwrap_err().to_string().contains("from 1s to 30d"), "{text}");
        }
    }
}
