//! Decisions about an Environment itself: its conditions, its claim and its finalizer.

use cellwise_api::{ConditionKind, Environment, EnvironmentStatus, Reason, Truth};

use crate::{
    claim::is_live,
    conditions::conditions,
    pass::{Clock, Facts, Next, Pass},
    text::list,
    wait::{Need, Stop, System, waiting},
    world::{Effect, EnvironmentSummary, has_finalizer, query},
};

/// Decides about an Environment, as [`step`](crate::step) does about a Release.
pub fn step_environment(
    environment: &Environment,
    facts: &Facts,
    clock: &Clock,
) -> Next<EnvironmentStatus> {
    let pass = Pass::new(facts, clock);
    let mut status = environment.status.clone().unwrap_or_default();
    if waiting(decide(&pass, environment, &mut status)).is_ok_and(|decided| decided.is_err()) {
        pass.poll();
    }
    pass.finish(status)
}

fn decide(
    pass: &Pass<'_>,
    environment: &Environment,
    status: &mut EnvironmentStatus,
) -> Result<(), Stop> {
    let mut fault = fault(pass, environment)?;
    if let Some(claim) = &status.claim
        && !is_live(pass, claim)?
    {
        status.claim = None;
    }
    if status.claim.is_none() && status.away().is_empty() {
        status.routing = None;
    }

    let hold = hold(environment, status);
    let deleting = environment.metadata.deletion_timestamp.is_some();
    let change = match (hold.is_some(), has_finalizer(&environment.metadata)) {
        (true, false) if !deleting => Some(Effect::AddFinalizer),
        (false, true) => Some(Effect::RemoveFinalizer),
        _ => None,
    };
    if change.is_some_and(|effect| pass.attempt(effect).is_err()) {
        pass.poll();
    }
    if deleting {
        fault =
            hold.map(|hold| (Reason::DeletionHeld, format!("deletion waits: {hold}"))).or(fault);
    }

    status.observed_generation = environment.metadata.generation.unwrap_or_default();
    let (truths, reason, message): (&[_], _, _) = match fault {
        Some((reason, message)) => (
            &[(ConditionKind::Ready, Truth::False), (ConditionKind::Stalled, Truth::True)],
            reason,
            message,
        ),
        None => (&[(ConditionKind::Ready, Truth::True)], Reason::Valid, valid(environment, status)),
    };
    status.conditions = conditions(
        &status.conditions,
        truths,
        reason,
        &message,
        status.observed_generation,
        pass.now(),
    );
    Ok(())
}

fn valid(environment: &Environment, status: &EnvironmentStatus) -> String {
    let mut marked = environment
        .spec
        .cells
        .iter()
        .filter(|cell| cell.out_of_service.is_some())
        .map(|cell| &cell.cluster.name);
    match marked.find(|name| !status.away().iter().any(|drained| drained.cell == **name)) {
        Some(name) => format!(
            "the spec is valid; {name} is out of service, and the next Release routes it away"
        ),
        None => "the spec is valid".into(),
    }
}

/// Why the Environment must not disappear.
fn hold(environment: &Environment, status: &EnvironmentStatus) -> Option<String> {
    if let Some(claim) = &status.claim {
        return Some(format!("Release {} is running; let it end, or abort it", claim.name));
    }
    let drained =
        status.away().iter().find(|drained| environment.spec.cell(&drained.cell).is_some())?;
    Some(format!(
        "cell {} is drained; run a Release to return it, or remove the finalizer to leave it so",
        drained.cell
    ))
}

/// What keeps Releases from starting in the Environment.
pub(crate) fn fault(
    pass: &Pass<'_>,
    environment: &Environment,
) -> Result<Option<(Reason, String)>, Stop> {
    if let Some(message) = spec_fault(pass, environment) {
        return Ok(Some((Reason::InvalidSpec, message)));
    }
    let others = pass.get(query::Environments {}, System::Hub)?;
    let own = EnvironmentSummary::of(environment);
    // One of two must stay usable, or a careless copy would stop the original.
    let rank = |one: &EnvironmentSummary| {
        (!one.in_use, one.created, one.namespace.clone(), one.name.clone())
    };
    let shared = others
        .iter()
        .filter(|other| (&other.namespace, &other.name) != (&own.namespace, &own.name))
        .filter_map(|other| Some((other, own.shared_with(other)?)))
        .find(|(other, _)| rank(other) < rank(&own));
    Ok(shared.map(|(other, resource)| {
        let owner = format!("{}/{}", other.namespace, other.name);
        (
            Reason::SharedResource,
            format!("{resource} belongs to Environment {owner}; give each Environment its own"),
        )
    }))
}

pub(crate) fn spec_fault(pass: &Pass<'_>, environment: &Environment) -> Option<String> {
    let problems = environment.spec.problems(pass.clock.pass_began);
    (!problems.is_empty()).then(|| list(&problems))
}

/// For callers that report a hub failure in their own way.
pub(crate) fn fault_or_outage(
    pass: &Pass<'_>,
    environment: &Environment,
) -> Result<Option<String>, Need> {
    Ok(match waiting(fault(pass, environment))? {
        Ok(fault) => fault.map(|(_, message)| message),
        Err(outage) => Some(outage.describe().message),
    })
}
