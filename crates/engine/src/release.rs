//! The entry point for a Release, and what holds in every phase.

use cellwise_api::{
    Change, Duration, Environment, Message, NoteKind, Reason, Release, ReleaseStatus,
};

use crate::{
    notify,
    pass::{Clock, Facts, Next, Pass},
    report,
    request::is_edited,
    scheduler, stage, start,
    text::list,
    wait::{Need, Stop, System, waiting},
    world::{Effect, ReleaseSummary, has_finalizer, query},
};

/// How long the hub may fail before a Release is Halted, when the Environment cannot be read.
const DEFAULT_OUTAGE_TIMEOUT: Duration = Duration::minutes(5);

/// Decides what a Release does next.
pub fn step(release: &Release, facts: &Facts, clock: &Clock) -> Next<ReleaseStatus> {
    let pass = Pass::new(facts, clock);
    let mut status = release.status.clone().unwrap_or_default();
    // An open question is in the pass, and `finish` returns it in place of the status.
    let (Ok(()) | Err(Need)) = decide(&pass, release, &mut status);
    pass.finish(status)
}

fn decide(pass: &Pass<'_>, release: &Release, status: &mut ReleaseStatus) -> Result<(), Need> {
    if status.is_final() {
        acknowledge(pass, release, status);
        return tidy_up(pass, release, status);
    }
    // A write of the last leader may still be on its way.
    let taken_over = status.epoch.as_ref().is_some_and(|epoch| *epoch != pass.clock.epoch);
    if taken_over && !pass.reached(pass.clock.pace.call_timeout.after(pass.clock.epoch_began)) {
        return Ok(());
    }
    let environment = waiting(environment(pass, release))?;
    let known = environment.as_ref().ok().copied().flatten();
    if let Some((due, environment)) = pass.early_for().zip(known)
        && stage::is_only_flux_at_work(pass, release, environment)?
    {
        pass.wake_at(due);
        return Ok(());
    }
    let outage_timeout = known.map_or(DEFAULT_OUTAGE_TIMEOUT, |known| known.spec.outage_timeout);
    let wait = match environment {
        Ok(environment) => {
            acknowledge(pass, release, status);
            match release
                .status
                .as_ref()
                .and_then(|stored| stored.started_at.and(stored.plan.as_ref()))
            {
                Some(plan) => scheduler::advance(pass, release, plan, environment, status)?,
                None => start::advance(pass, release, environment, status)?,
            }
        }
        // A running Release takes in an edit only together with its Environment.
        Err(outage) if status.started_at.is_some() => outage,
        Err(outage) => {
            acknowledge(pass, release, status);
            if release.wants_abort() {
                start::advance(pass, release, None, status)?
            } else {
                outage
            }
        }
    };
    report::publish(pass, release, status, &wait, outage_timeout);
    if let Some(environment) = known {
        notify::announce(pass, release, environment, status);
    }
    if !status.is_final() {
        pass.poll();
    } else if has_finalizer(&release.metadata) {
        pass.wake_at(pass.now());
    }
    Ok(())
}

fn environment<'a>(pass: &Pass<'a>, release: &Release) -> Result<Option<&'a Environment>, Stop> {
    let name = release.spec.environment.clone();
    Ok(pass.get(query::Environment { name }, System::Hub)?.as_deref())
}

/// Records each new request with its arguments.
fn acknowledge(pass: &Pass<'_>, release: &Release, status: &mut ReleaseStatus) {
    if !is_edited(release) {
        return;
    }
    let spec = &release.spec;
    let (short, change) = match spec.change() {
        Some(Change::Commit(commit)) => (commit.short().into(), format!("commit={commit}")),
        Some(Change::RollbackOf(other)) => (format!("undo {other}"), format!("rollbackOf={other}")),
        Some(Change::Upgrade(upgrade)) => (
            upgrade.to_string(),
            format!(
                "upgrade={:?} version={} healthClientSideOnly={}",
                upgrade.component, upgrade.version, upgrade.health_client_side_only
            ),
        ),
        None => (String::new(), "no single change".into()),
    };
    status.change = Message::new(short);
    status.requested_at.get_or_insert(pass.clock.pass_began);
    status.observed_generation = release.metadata.generation.unwrap_or_default();
    let deleted = if release.metadata.deletion_timestamp.is_some() { " deleted=true" } else { "" };
    let request = format!(
        "generation {}: environment={} {change} urgent={} dryRun={} inPlace={} safeguardMode={:?} suspend={} abort={}{deleted} waivedGates=[{}]",
        status.observed_generation,
        spec.environment,
        spec.urgent,
        spec.dry_run,
        spec.in_place,
        spec.safeguard_mode,
        spec.suspend,
        spec.abort,
        list(spec.waived_gates.iter().map(|waiver| &waiver.name)),
    );
    pass.note(NoteKind::Request, Reason::Requested, None, request);
    if !spec.retires.is_empty() {
        let all: Vec<_> = spec.retires.iter().map(ToString::to_string).collect();
        let message = format!("no gate judges the retired series {}", all.join(", "));
        pass.note(NoteKind::Request, Reason::GateWaived, None, message);
    }
    for waiver in &spec.waived_gates {
        pass.note(
            NoteKind::Request,
            Reason::GateWaived,
            None,
            format!("gate {} is waived: {}", waiver.name, waiver.reason),
        );
    }
}

/// What is left to do for a Release that has ended.
fn tidy_up(pass: &Pass<'_>, release: &Release, status: &mut ReleaseStatus) -> Result<(), Need> {
    for condition in &mut status.conditions {
        condition.observed_generation = status.observed_generation;
    }
    if has_finalizer(&release.metadata) && pass.attempt(Effect::RemoveFinalizer).is_err() {
        pass.poll();
    }
    if let Some(since) = ReleaseSummary::of(release).shows_failure_since() {
        match waiting(environment(pass, release))? {
            // An old failure must not keep a GitOps sync red for ever.
            Ok(environment)
                if environment.and_then(|known| known.status.as_ref()?.last_success)
                    > Some(since) =>
            {
                status.conditions.clear();
            }
            Ok(_) => {}
            Err(_) => pass.poll(),
        }
    }
    Ok(())
}
