//! Wanting a routing, reading it back, and writing the difference.

use cellwise_api::{
    CellName, DrainedCell, Duration, Environment, NoteKind, Plan, Reason, ReleaseSpec,
    ReleaseStatus, Step,
};
use jiff::Timestamp;

use super::Run;
use crate::{
    pass::{Pass, all},
    routing::{self, Entry, List, Role, Stage},
    wait::{Stop, Wait, WaitKind, list, time},
    world::{Effect, EndpointChange, Health, Route, Urgency, query},
};

/// How many foreign endpoints the status can remember. With more, no endpoint is written.
const FOREIGN_LIMIT: usize = 48;

/// Every zone, as this pass has read it.
pub(super) struct Zones<'a> {
    pub lists: Vec<List<'a>>,
    ttl: Duration,
    observed_at: Timestamp,
}

pub(super) fn urgency(pass: &Pass<'_>, spec: &ReleaseSpec, status: &ReleaseStatus) -> Urgency {
    if status.failure.is_some() || status.abort.is_some() {
        return Urgency::Rollback;
    }
    let has_left = |cell: &CellName| {
        let mut written = pass.routed().flat_map(|route| &route.changes);
        status.routing.confirmed_at.is_some()
            || written.any(|it| it.cell == *cell && !it.to.enabled)
    };
    let of_step = match super::cell_in_hand(status).map(|cell| &status.cells[cell]) {
        Some(cell) if cell.step == Step::Undraining => Urgency::Rollback,
        Some(cell) if cell.step == Step::Draining && !has_left(&cell.name) => Urgency::Routine,
        Some(cell) if cell.step == Step::Pending => Urgency::Routine,
        _ => Urgency::CellOut,
    };
    of_step.min(Urgency::of(spec))
}

pub(super) fn read<'a>(
    pass: &Pass<'a>,
    environment: &'a Environment,
    plan: &Plan,
    urgency: Urgency,
) -> Result<Zones<'a>, Stop> {
    let stored = environment.status.as_ref().and_then(|status| status.routing.as_ref());
    let lost = || {
        Wait::new(
            WaitKind::Obstacle,
            Reason::ClaimLost,
            "the Environment's status has lost the routing to restore",
        )
    };
    let original = |zone: &cellwise_api::Zone| {
        stored?.original.iter().find(|original| original.zone == zone.name)
    };
    let originals: Vec<_> =
        plan.zones.iter().map(original).collect::<Option<_>>().ok_or_else(lost)?;
    let zones = plan.zones.iter().zip(&originals);
    let replies = all(zones.map(|(zone, it)| {
        pass.observe(query::Routing { zone: zone.clone(), cells: it.cells.clone(), urgency })
    }))?;
    let mut zones = Zones { lists: Vec::new(), ttl: Duration::ZERO, observed_at: Timestamp::MIN };
    for (original, (reply, observed_at)) in originals.into_iter().zip(replies) {
        let observed =
            reply.map_err(|failure| Wait::outage(Reason::TrafficUnavailable, failure))?;
        zones.lists.extend(routing::lists(original, observed).ok_or_else(lost)?);
        zones.ttl = zones.ttl.max(observed.ttl);
        zones.observed_at = zones.observed_at.max(observed_at);
    }
    Ok(zones)
}

/// What separates the present routing from the wanted one.
struct Difference<'p> {
    /// What may be written, in order.
    changes: Vec<(&'p List<'p>, Stage, EndpointChange)>,
    /// Why that is not all.
    stuck: Option<Wait>,
}

impl<'p> Run<'_, 'p> {
    pub(super) fn lists(&self) -> Result<&'p [List<'p>], Stop> {
        self.zones.map(|zones| zones.lists.as_slice()).map_err(|outage| outage.clone().into())
    }

    fn endpoints(&self) -> impl Iterator<Item = (&'p List<'p>, &'p Entry<'p>)> + use<'p> {
        let lists = self.zones.into_iter().flat_map(|zones| &zones.lists);
        lists.flat_map(|list| list.entries.iter().map(move |entry| (list, entry)))
    }

    pub(super) fn away(&self, cell: usize) -> Option<&DrainedCell> {
        self.status.routing.away.iter().find(|away| away.cell == *self.name(cell))
    }

    /// Changes the wanted routing.
    pub(super) fn want(&mut self, away: Vec<DrainedCell>) {
        let routing = &mut self.status.routing;
        if routing.away == away {
            return;
        }
        for old in routing.away.iter().filter(|old| !away.contains(old)) {
            match routing.superseded.iter_mut().find(|older| older.cell == old.cell) {
                Some(older) => {
                    (older.returned, older.probed) =
                        (older.returned.min(old.returned), older.probed || old.probed);
                }
                None => routing.superseded.push(old.clone()),
            }
        }
        for cell in &mut self.status.cells {
            let new = away.iter().find(|new| new.cell == cell.name);
            cell.quarters = cell.quarters.map(|_| new.map_or(4, |new| new.returned));
            let old = routing.away.iter().find(|old| old.cell == cell.name);
            if let Some(new) = new.filter(|new| {
                old.is_none_or(|old| old.stand_ins != new.stand_ins || old.returned > new.returned)
            }) {
                let message = format!("routing its four quarters to {}", list(&new.stand_ins));
                self.pass.note(NoteKind::Effect, Reason::Draining, Some(&cell.name), message);
            }
        }
        routing.away = away;
        (routing.confirmed_at, routing.unsettled_since) = (None, None);
    }

    /// Changes what is wanted for one cell that is away.
    pub(super) fn want_for(&mut self, cell: usize, change: impl Fn(&mut DrainedCell)) {
        let mut away = self.status.routing.away.clone();
        away.iter_mut().filter(|away| away.cell == *self.name(cell)).for_each(change);
        self.want(away);
    }

    /// Wants the cell back in all of its original places.
    pub(super) fn want_back(&mut self, cell: usize) {
        self.relieve_stand_ins();
        let mut away = self.status.routing.away.clone();
        away.retain(|away| away.cell != *self.name(cell));
        self.want(away);
    }

    /// Compares what was read with what is wanted, and starts or stops the wait for DNS.
    pub(super) fn read_back(&mut self) {
        let Ok(zones) = self.zones else { return };
        if self.status.routing.foreign.len() == FOREIGN_LIMIT {
            // To make room, what was disabled of a cell that is out of service counts as our doing.
            let known = std::mem::take(&mut self.status.routing.foreign).into_iter();
            self.status.routing.foreign =
                known.filter(|it| !self.is_out_of_service(&it.cell)).collect();
        }
        let routing = &self.status.routing;
        let foreign = self.endpoints().filter(|(list, entry)| list.is_foreign(routing, entry));
        let mut foreign: Vec<_> = foreign.map(|(list, entry)| list.endpoint(entry)).collect();
        // Those already known stay, since nothing else tells that they are not ours.
        foreign.sort_by_key(|endpoint| !routing.foreign.contains(endpoint));
        foreign.truncate(FOREIGN_LIMIT);
        let back_at = self.spread().after(self.pass.now());
        for cell in self.status.cells.iter_mut().filter(|it| it.step == Step::Done) {
            // The time in which a person kept its clients away is no silence of its own.
            let was_named = self.status.routing.foreign.iter().any(|it| it.cell == cell.name);
            if was_named && foreign.iter().all(|it| it.cell != cell.name) {
                cell.live_since = Some(back_at);
            }
        }
        self.status.routing.foreign = foreign;
        self.status.routing.ttl = self.status.routing.ttl.max(zones.ttl);

        let Difference { changes, stuck } = self.difference();
        let routing = &mut self.status.routing;
        if changes.is_empty() && stuck.is_none() {
            routing.confirmed_at.get_or_insert(zones.observed_at);
            routing.superseded.clear();
        } else if routing.confirmed_at.take().is_some() {
            let drifted = changes.iter().map(|(list, _, it)| {
                format!("{} of {} in {} is {}", it.cell, it.group, list.zone, it.from)
            });
            let message = format!(
                "the routing was changed from outside, so the wait for DNS starts over: {}",
                list(drifted)
            );
            self.pass.note(NoteKind::Warning, Reason::RoutingDrifted, None, message);
            self.restart_timers();
        }
        let settled = self
            .status
            .routing
            .confirmed_at
            .is_some_and(|at| self.pass.clock.pass_began >= self.spread().after(at));
        let since = self.status.routing.unsettled_since.unwrap_or(self.pass.now());
        self.status.routing.unsettled_since = (!settled && stuck.is_none()).then_some(since);
    }

    /// How long a change takes to reach every client.
    pub(super) fn spread(&self) -> Duration {
        self.spec().traffic.propagation + self.status.routing.ttl
    }

    fn difference(&self) -> Difference<'p> {
        let routing = &self.status.routing;
        let lists = self.zones.map_or(&[][..], |zones| &zones.lists);
        let is_foreign = |(list, entry): &(&List<'_>, &Entry<'_>)| list.is_foreign(routing, entry);
        if routing.foreign.len() == FOREIGN_LIMIT
            && self.endpoints().filter(is_foreign).count() > FOREIGN_LIMIT
        {
            return Difference {
                changes: Vec::new(),
                stuck: self.foreign_wait(self.endpoints().filter(is_foreign)),
            };
        }
        let changes = lists.iter().flat_map(|list| {
            list.changes(routing).into_iter().map(move |(stage, it)| (list, stage, it))
        });
        let mut changes: Vec<_> = changes.collect();
        changes.sort_by_key(|(_, stage, _)| *stage);
        let is_leaving = |list: &List<'_>, entry: &Entry<'_>| {
            entry.seen.enabled && list.role(&routing.away, entry) == Role::Off
        };

        // No write may take traffic away unless every quarter that it touches has somewhere to go.
        let losing =
            changes.iter().filter(|(_, _, change)| change.from.enabled && !change.to.enabled);
        let health = losing
            .map(|(list, ..)| (*list, list.best_health_without(|entry| is_leaving(list, entry))));
        let uncovered = health
            .filter(|(_, health)| *health != Health::Up)
            .max_by_key(|(_, health)| *health == Health::Down);
        if let Some((list, health)) = uncovered {
            changes.retain(|(_, stage, _)| *stage == Stage::Raise);
            let what = format!(
                "no other enabled cell is healthy for {} in zone {}, so no traffic is taken away",
                list.group, list.zone
            );
            let stuck = if health == Health::Unknown {
                Wait::new(
                    WaitKind::Outage,
                    Reason::NoStandIn,
                    format!("{what} until the provider has probed one"),
                )
            } else {
                Wait::new(WaitKind::Obstacle, Reason::NoStandIn, format!("{what}; bring one back"))
            };
            return Difference { changes, stuck: Some(stuck) };
        }
        let in_the_way = self.endpoints().filter(|(list, entry)| {
            list.is_among(&routing.foreign, entry) && is_leaving(list, entry)
        });
        Difference { changes, stuck: self.foreign_wait(in_the_way) }
    }

    fn foreign_wait(
        &self,
        foreign: impl Iterator<Item = (&'p List<'p>, &'p Entry<'p>)>,
    ) -> Option<Wait> {
        let described = list(foreign.map(|(list, it)| {
            format!("{} is {} and was {}", list.endpoint(it), it.seen, it.original)
        }));
        let remedy = if self.is_ending() || self.status.routing.foreign.len() == FOREIGN_LIMIT {
            "set it back, or mark its cell outOfService"
        } else {
            "set it back, mark its cell outOfService, or abort"
        };
        let message =
            format!("someone else changed the routing, and that stays: {described}; {remedy}");
        (!described.is_empty()).then(|| Wait::halted(Reason::ForeignRouting, message))
    }

    fn is_out_of_service(&self, cell: &CellName) -> bool {
        self.status.cells.iter().any(|it| it.name == *cell && it.step == Step::OutOfService)
    }

    pub(super) fn no_foreign_routing(&self) -> Result<(), Stop> {
        let foreign = &self.status.routing.foreign;
        if foreign.is_empty() {
            return Ok(());
        }
        self.lists()?;

        let matters = |(list, entry): &(&List<'_>, &Entry<'_>)| {
            list.is_among(foreign, entry)
                && (entry.seen.enabled || !self.is_out_of_service(entry.cell))
        };
        self.foreign_wait(self.endpoints().filter(matters)).map_or(Ok(()), Wait::stop)
    }

    /// When no client can hold an older answer any more. Waits until the routing has read back.
    pub(super) fn routed(&self) -> Result<Timestamp, Stop> {
        self.lists()?;
        let routing = &self.status.routing;
        let patience = self.spec().outage_timeout + self.spread();
        let halts_at = patience.after(routing.unsettled_since.unwrap_or(self.pass.now()));
        if self.pass.reached(halts_at) {
            let message = format!(
                "the endpoints have not stayed as written for {patience}; stop whatever else writes to them, \
 as the RoutingDrifted Events show, and the Release goes on by itself"
            );
            return Wait::halted(Reason::RoutingDrifted, message).stop();
        }
        if let Some(confirmed_at) = routing.confirmed_at {
            return Ok(self.spread().after(confirmed_at));
        }
        let step = super::cell_in_hand(self.status).map(|cell| self.status.cells[cell].step);
        let reason = match step {
            Some(Step::Probing) => Reason::Probing,
            Some(Step::Returning | Step::Rejoining | Step::Undraining) => Reason::Returning,
            _ => Reason::Draining,
        };
        self.difference()
            .stuck
            .unwrap_or_else(|| {
                Wait::work(
                    reason,
                    format!(
                        "changing endpoints, which must read back and stay by {}",
                        time(halts_at)
                    ),
                )
            })
            .stop()
    }

    /// Whether one of the cell's own quarters has no live cell while it is drained.
    pub(super) fn stand_ins_are_down(&self, cell: usize) -> bool {
        let name = self.name(cell);
        let mut own =
            self.zones.iter().flat_map(|zones| &zones.lists).filter(|list| list.home == name);
        own.any(|list| {
            let returned =
                self.away(cell).is_none_or(|away| list.quarter.number() <= away.returned);
            !returned && list.best_health_without(|entry| entry.cell == name) == Health::Down
        })
    }

    pub(super) fn write_routing(&self) -> Result<(), Wait> {
        if self.status.routing.confirmed_at.is_some() || self.status.completed_at.is_some() {
            return Ok(());
        }
        let all = self.difference().changes;
        let mut result = Ok(());
        for zone in &self.plan.zones {
            let changes: Vec<_> = all
                .iter()
                .filter(|(list, ..)| *list.zone == zone.name)
                .map(|(.., it)| it.clone())
                .collect();
            if !changes.is_empty() {
                let urgency = urgency(self.pass, &self.release.spec, self.status);
                let route = Route { zone: zone.clone(), changes, urgency };
                result = result.and(self.pass.attempt(Effect::Route(route)));
            }
        }
        result.map_err(|failure| Wait::outage(Reason::TrafficUnavailable, failure))
    }
}
