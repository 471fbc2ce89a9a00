//! The intended routing beside the one that was read.

use cellwise_api::{CellName, Duration, ReleaseStatus};
use jiff::Timestamp;

use crate::{
    context::Context,
    progress::{cell_in_hand, drained, is_ending, is_out_of_service},
    routing::{FailoverList, Intent, ListedCell, WriteOrder},
    text::list,
    wait::{Stop, System, TrafficWait, WaitingOn},
    world::{Effect, EndpointChange, Health, Route},
    zones,
};

/// How many foreign endpoints the status can remember. With more, no endpoint is written.
pub(super) const FOREIGN_LIMIT: usize = 48;

#[derive(Clone, Copy)]
pub(crate) struct Traffic<'p, 's> {
    context: Context<'p>,
    status: &'s ReleaseStatus,
}

/// What separates the present routing from the intended one.
pub(super) struct Difference<'p> {
    /// What may be written, in order.
    pub changes: Vec<(&'p FailoverList<'p>, WriteOrder, EndpointChange)>,
    /// Why that is not all.
    pub stuck: Option<TrafficWait>,
}

type Listing<'p> = (&'p FailoverList<'p>, &'p ListedCell<'p>);

impl<'p, 's> Traffic<'p, 's> {
    pub fn of(context: Context<'p>, status: &'s ReleaseStatus) -> Self {
        Self { context, status }
    }

    /// How long a change takes to reach every client.
    pub fn dns_delay(self) -> Duration {
        self.context.settings().traffic.propagation + self.status.routing.ttl
    }

    /// When no client can hold an older answer any more. Waits until the routing has read back.
    pub fn in_effect_at(self) -> Result<Timestamp, Stop> {
        self.context.require_lists()?;
        let pass = self.context.pass;
        let routing = &self.status.routing;
        let patience = self.context.settings().outage_timeout + self.dns_delay();
        let halts_at = patience.after(routing.unsettled_since.unwrap_or(pass.now()));
        if pass.reached(halts_at) {
            return Err(TrafficWait::Drift(patience).into());
        }
        if let Some(confirmed_at) = routing.confirmed_at {
            return Ok(self.dns_delay().after(confirmed_at));
        }
        let step = cell_in_hand(self.status).map(|index| self.status.cells[index].step);
        Err(self.difference().stuck.unwrap_or(TrafficWait::ReadBack { step, halts_at }).into())
    }

    /// Whether one of a cell's own quarters has no live cell while it is drained.
    pub fn stand_ins_are_down(self, name: &CellName) -> bool {
        let returned = drained(self.status, name).map_or(4, |drained| drained.returned);
        self.context.lists().iter().any(|list| {
            list.home == name
                && list.quarter.number() > returned
                && list.best_health_without(|entry| entry.cell == name) == Health::Down
        })
    }

    /// Waits while someone else's change to the routing stands.
    pub fn require_no_foreign_change(self) -> Result<(), Stop> {
        let foreign = &self.status.routing.foreign;
        if foreign.is_empty() {
            return Ok(());
        }
        self.context.require_lists()?;
        let matters = |(list, entry): &Listing<'_>| {
            list.is_among(foreign, entry)
                && (entry.is_enabled() || !is_out_of_service(self.status, entry.cell))
        };
        self.foreign_wait(self.endpoints().filter(matters)).map_or(Ok(()), |wait| Err(wait.into()))
    }

    /// Writes what differs from the intent.
    pub fn write(self) -> Result<(), WaitingOn> {
        let Self { context: Context { pass, release, plan, .. }, status } = self;
        if status.routing.confirmed_at.is_some() || status.completed_at.is_some() {
            return Ok(());
        }
        let all = self.difference().changes;
        let mut result = Ok(());
        for zone in &plan.zones {
            let in_zone = all.iter().filter(|(list, ..)| *list.zone == zone.name);
            let changes: Vec<_> = in_zone.map(|(.., change)| change.clone()).collect();
            if !changes.is_empty() {
                let urgency = zones::urgency(pass, &release.spec, status);
                let route = Route { zone: zone.clone(), changes, urgency };
                result = result.and(pass.attempt(Effect::Route(route)));
            }
        }
        result.map_err(|failure| WaitingOn::outage(System::TrafficProvider, failure))
    }

    fn endpoints(self) -> impl Iterator<Item = Listing<'p>> + use<'p> {
        let lists = self.context.lists().iter();
        lists.flat_map(|list| list.entries.iter().map(move |entry| (list, entry)))
    }

    pub(super) fn foreign_endpoints(self) -> impl Iterator<Item = Listing<'p>> {
        self.endpoints().filter(move |(list, entry)| list.is_foreign(&self.status.routing, entry))
    }

    pub(super) fn difference(self) -> Difference<'p> {
        let routing = &self.status.routing;
        if routing.foreign.len() == FOREIGN_LIMIT
            && self.foreign_endpoints().count() > FOREIGN_LIMIT
        {
            let stuck = self.foreign_wait(self.foreign_endpoints());
            return Difference { changes: Vec::new(), stuck };
        }
        let changes = self.context.lists().iter().flat_map(|list| {
            list.changes(routing).into_iter().map(move |(order, change)| (list, order, change))
        });
        let mut changes: Vec<_> = changes.collect();
        changes.sort_by_key(|(_, order, _)| *order);
        let intent = Intent(&routing.away);

        // No write may take traffic away unless every quarter that it touches has somewhere to go.
        let losing =
            changes.iter().filter(|(_, _, change)| change.from.enabled && !change.to.enabled);
        let health = losing.map(|(list, ..)| {
            (*list, list.best_health_without(|entry| list.is_leaving(intent, entry)))
        });
        let uncovered = health
            .filter(|(_, health)| *health != Health::Up)
            .max_by_key(|(_, health)| *health == Health::Down);
        if let Some((list, health)) = uncovered {
            changes.retain(|(_, order, _)| *order == WriteOrder::Raise);
            let zone = list.zone.clone();
            let group = list.group.clone();
            let stuck = match health {
                Health::Unknown => TrafficWait::ProbedStandIn { zone, group },
                Health::Up | Health::Down => TrafficWait::HealthyStandIn { zone, group },
            };
            return Difference { changes, stuck: Some(stuck) };
        }
        let in_the_way = self.endpoints().filter(|(list, entry)| {
            list.is_among(&routing.foreign, entry) && list.is_leaving(intent, entry)
        });
        Difference { changes, stuck: self.foreign_wait(in_the_way) }
    }

    fn foreign_wait(self, foreign: impl Iterator<Item = Listing<'p>>) -> Option<TrafficWait> {
        let endpoints = list(foreign.map(|(list, entry)| list.describe(entry)));
        let abort_helps =
            !is_ending(self.status) && self.status.routing.foreign.len() != FOREIGN_LIMIT;
        (!endpoints.is_empty()).then_some(TrafficWait::Foreign { endpoints, abort_helps })
    }
}
