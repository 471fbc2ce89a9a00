//! Drains while no Release runs. This asks only the hub and the traffic provider.

use cellwise_api::{
    Cell, CellRecord, DrainDecision, DrainRecord, DrainedCell, DrillResult, Duration, Environment,
    EnvironmentSpec, EnvironmentStatus, Method, NoteKind, ObjectName, Reason, Release, ReleaseSpec,
    Restore, RoutingRecord,
};

use super::{
    OpenConnections,
    orders::{DrainOrder, DrainOrders, fingerprint},
};
use crate::{
    fleet::{Fleet, Member, Turn},
    pass::Pass,
    routing::FailoverList,
    text::list,
    traffic::{self, Endpoints},
    wait::{Need, Stop, System, TrafficWait, WaitingOn},
    world::{Controls, Effect, Urgency, query},
    zones::FoundRouting,
};

/// How often a complete drain is read again, in case someone has undone it.
const RECHECK: Duration = Duration::minutes(1);

/// Carries out the Drains, and returns the cells whose Drains have ended. `forbidden` is why no zone
/// may be written. It gives back why a cell cannot be returned.
pub(crate) fn serve(
    pass: &Pass<'_>,
    environment: &Environment,
    status: &mut EnvironmentStatus,
    forbidden: Option<&str>,
) -> Result<Option<String>, Stop> {
    let name =
        environment.metadata.name.as_deref().and_then(|name| name.parse::<ObjectName>().ok());
    let Some(name) = name else { return Ok(None) };
    let controls = pass.get(query::AskedControls { environment: name.clone() }, System::Hub)?;
    let orders = DrainOrders::of(pass, environment, controls);
    let is_new = status.conditions.is_empty() && forbidden.is_none();
    if is_new && orders.as_ref().is_none_or(|orders| orders.all.is_empty()) {
        // It may be all that is left of a hub that was lost in mid-drain.
        let found = FoundRouting::read(pass, environment, Urgency::Routine)?.unrecorded();
        status.found_drained = found.into_iter().map(|drained| drained.cell).collect();
    }
    let Some(orders) = orders else { return Ok(None) };
    status.drains.clear();
    let mut open = Vec::new();
    for order in &orders.all {
        let shared = || Some(order.waiting(Reason::SharedResource, forbidden?.into()));
        match order.refusal().cloned().or_else(|| order.unknown_cell(environment)).or_else(shared) {
            Some(record) => status.drains.push(record),
            None => open.push(*order),
        }
    }
    if !open.is_empty() {
        move_traffic(pass, environment, status, &open)?;
    }
    status.drains.sort_by(|a, b| a.uid.cmp(&b.uid));
    // Its Drains go with its namespace, which is no sign that their cells are well.
    if environment.metadata.deletion_timestamp.is_some() {
        return Ok(None);
    }
    let mut trouble = None;
    for drained in status.routing.iter_mut().flat_map(|routing| &mut routing.away) {
        let is_in_service =
            environment.spec.cell(&drained.cell).is_some_and(|cell| cell.out_of_service.is_none());
        if is_in_service && !orders.hold(&drained.cell) {
            trouble = start_return(pass, &name, controls, drained)?.or(trouble);
        }
    }
    Ok(trouble)
}

/// The serving cells, as far as is known without asking Git.
pub(crate) fn fleet_at_rest<'a>(
    spec: &'a EnvironmentSpec,
    status: &EnvironmentStatus,
    lists: &'a [FailoverList<'a>],
    drained: Vec<DrainedCell>,
) -> Fleet<'a> {
    let member = |cell: &'a Cell| Member {
        cluster: &cell.cluster,
        method: if cell.out_of_service.is_some() { Method::OutOfService } else { Method::Skip },
        capacity: cell.capacity,
        commits: status.cell(&cell.cluster.name).map(CellRecord::commits),
        tips: None,
        target: None,
        version: None,
        turn: Turn::Finished,
        is_expected_up: false,
        has_failed: false,
    };
    let members = spec.cells.iter().map(member).collect();
    Fleet { members, drained, lists, foreign: Vec::new(), last_resort: spec.traffic.last_resort }
}

fn move_traffic(
    pass: &Pass<'_>,
    environment: &Environment,
    status: &mut EnvironmentStatus,
    orders: &[DrainOrder<'_>],
) -> Result<(), Need> {
    let spec = &environment.spec;
    let is_complete = |order: &DrainOrder<'_>| order.has_taken_effect();
    let urgency = if orders.iter().all(is_complete) { Urgency::Routine } else { Urgency::Rollback };
    let mut zones = FoundRouting::read(pass, environment, urgency)?;
    if !zones.faults.is_empty() {
        let outage = |order: &DrainOrder<'_>| {
            order.during_outage(Reason::TrafficUnavailable, list(&zones.faults))
        };
        status.drains.extend(orders.iter().map(outage));
        pass.poll();
        return Ok(());
    }
    // Their clients take room too, and may need other stand-ins. Only a person may return such a cell.
    let mut found = std::mem::take(&mut status.found_drained);
    found.retain(|cell| zones.to_restore.away.iter().any(|drained| drained.cell == *cell));
    found.extend(zones.adopt_all().into_iter().map(|drained| drained.cell));
    found.retain(|cell| orders.iter().all(|order| order.cell() != cell));
    status.found_drained = found;
    let lists = zones.lists();
    let mut fleet = fleet_at_rest(spec, status, &lists, zones.to_restore.away.clone());
    let mut accepted = Vec::new();
    for order in orders {
        match order.take_out(&fleet, order.drain.spec.force) {
            Ok(drained) => {
                fleet.drained = drained;
                accepted.push(order);
            }
            Err(no_room) => status.drains.push(order.without_room(&fleet, &no_room)),
        }
    }

    if !accepted.is_empty() {
        let routing = zones.intending(fleet.drained);
        let endpoints = Endpoints { lists: &lists, routing: &routing, abort_helps: false };
        let difference = endpoints.difference();
        let routes = difference.routes(&spec.traffic.zones, Urgency::Rollback);
        let routes = zones.pending.finish(routes, &spec.traffic.zones, Urgency::Rollback);
        let written = traffic::write(pass, routes);
        let pending = zones.pending.reason().map(|why| TrafficWait::Pending { step: None, why });
        let is_in_force = pending.is_none();
        let obstacle = written.err().or(difference.stuck.or(pending).map(WaitingOn::from));
        let gone_at = zones.dns_delay(spec).after(pass.now());
        let connections =
            OpenConnections { pass, traffic: &spec.traffic, proxying: &zones.proxying, gone_at };
        for order in accepted {
            let is_trusted = is_in_force || order.has_taken_effect();
            let gone_at = (is_trusted && endpoints.has_left(order.cell())).then_some(gone_at);
            let record = order.accepted(gone_at, obstacle.as_ref());
            status.drains.push(if is_in_force {
                connections.await_them(*order, record)
            } else {
                record
            });
        }
        let away = routing.away.clone();
        status.routing = Some(RoutingRecord { away, ..zones.to_restore.clone() });
    }
    if status.drains.iter().all(is_settled) {
        pass.wake_at(RECHECK.after(pass.now()));
    } else {
        pass.poll();
    }
    Ok(())
}

/// Whether no traffic is left to move for a Drain.
pub(crate) fn is_settled(record: &DrainRecord) -> bool {
    record.drained_at.is_some() || record.decision == DrainDecision::Refused
}

/// Creates the Release that returns a cell, once. It gives back why that fails.
fn start_return(
    pass: &Pass<'_>,
    environment: &ObjectName,
    controls: &Controls,
    drained: &mut DrainedCell,
) -> Result<Option<String>, Need> {
    let Some(name) = drained.return_release() else { return Ok(None) };
    let cell = &drained.cell;
    let failure = match pass.ask(query::Release { name: name.to_string() })? {
        Ok(Some(_)) => {
            pass.note(
                NoteKind::Effect,
                Reason::DrainEnded,
                Some(cell),
                format!("no Drain holds it, so Release {name} returns it"),
            );
            drained.drain = None;
            return Ok(None);
        }
        Ok(None) => {
            let ended = controls
                .drains
                .iter()
                .flatten()
                .find(|drain| Some(fingerprint(drain)) == drained.drain);
            let drill = ended.and_then(|drain| drain.status.as_ref()?.drill.as_ref());
            let at_once = drill.is_some_and(|drill| drill.result == DrillResult::Failed);
            let spec = ReleaseSpec {
                restore: Some(Restore { cells: vec![cell.clone()], at_once }),
                reason: Some(format!("the Drain of {cell} has ended")),
                ..ReleaseSpec::new(environment.clone())
            };
            pass.attempt(Effect::CreateRelease(Release::new(name.as_str(), spec).into())).err()
        }
        Err(failure) => Some(failure),
    };
    pass.poll();
    Ok(failure
        .map(|failure| format!("the Release that returns {cell} cannot be created: {failure}")))
}
