//! From "these cells are away" to endpoint changes, and from endpoints back to whose they are.
//!
//! Every value that we write follows from an endpoint's original and its [`Role`]. So any other
//! value is someone else's, and restoring needs nothing but the original.

use std::collections::BTreeMap;

use cellwise_api::{
    CellName, DrainedCell, Endpoint, Group, Name, OriginalGroup, OriginalRouting, Quarter,
    RoutingRecord, RoutingStatus,
};

use crate::world::{EndpointChange, Health, ObservedEndpoint, ObservedRouting, Setting};

/// Where a probed cell stands, unless the list already reaches that far.
const PROBE_PRIORITY: u16 = 900;

/// What an endpoint is set to do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Original,
    /// Disabled, at its original priority.
    Off,
    /// A stand-in, between the home cell and the first of the others.
    Promoted,
    /// A home cell, behind all the others.
    Probed,
}

/// One group's endpoints in one zone.
#[derive(Debug, Clone)]
pub(crate) struct List<'a> {
    pub zone: &'a Name,
    pub group: &'a Group,
    pub home: &'a CellName,
    pub quarter: Quarter,
    pub entries: Vec<Entry<'a>>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Entry<'a> {
    pub cell: &'a CellName,
    pub original: Setting,
    pub seen: Setting,
    pub health: Health,
}

/// The order of changes. At every point between two of them, each group has an answer, and no
/// quarter is on a cell but its home or its stand-in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    Raise,
    Promote,
    /// Before any disabling, or a stand-in of an earlier drain would get the quarter.
    Restore,
    DisableElsewhere,
    DisableAtHome,
}

/// Pairs a zone's original with what is there now, unless their shapes differ.
pub(crate) fn lists<'a>(
    original: &'a OriginalRouting,
    observed: &'a ObservedRouting,
) -> Option<Vec<List<'a>>> {
    let list = |stored: &'a OriginalGroup| {
        let (mut list, observed) =
            (List::new(original, stored)?, observed.groups.get(&stored.group)?);
        for entry in &mut list.entries {
            let observed = observed.get(entry.cell)?;
            (entry.seen, entry.health) = (observed.setting, observed.health);
        }
        Some(list)
    };
    original.groups.iter().map(list).collect()
}

/// A zone's original routing: what is there now, but for what earlier Releases left changed.
pub(crate) fn adopt(
    zone: &Name,
    cells: &[CellName],
    observed: &ObservedRouting,
    record: Option<&RoutingRecord>,
) -> OriginalRouting {
    let recorded =
        record.and_then(|record| record.original.iter().find(|original| original.zone == *zone));
    // Cells may have been added or removed since, so each endpoint is looked up by itself.
    let ours = |group: &Group, cell: &CellName, seen: Setting| {
        let (record, recorded) = (record?, recorded?);
        let list =
            List::new(recorded, recorded.groups.iter().find(|stored| stored.group == *group)?)?;
        let entry = Entry { seen, ..*list.entries.iter().find(|entry| entry.cell == cell)? };
        let left_by_us = |away: &DrainedCell| {
            list.explains(&DrainedCell { probed: true, ..away.clone() }, &entry)
        };
        (record.away.iter().any(left_by_us) && !list.is_among(&record.foreign, &entry))
            .then_some(entry.original)
    };
    let group = |(group, seen): (&Group, &BTreeMap<CellName, ObservedEndpoint>)| {
        let settings = cells.iter().filter_map(|cell| {
            let seen = seen.get(cell)?.setting;
            Some(ours(group, cell, seen).unwrap_or(seen))
        });
        let (priorities, enabled) =
            settings.map(|setting| (setting.priority, setting.enabled)).unzip();
        OriginalGroup { group: group.clone(), priorities, enabled }
    };
    OriginalRouting {
        zone: zone.clone(),
        cells: cells.to_vec(),
        groups: observed.groups.iter().map(group).collect(),
    }
}

impl<'a> List<'a> {
    /// A group as it originally was.
    fn new(original: &'a OriginalRouting, stored: &'a OriginalGroup) -> Option<Self> {
        let entry = |(index, cell): (usize, &'a CellName)| {
            let original = Setting {
                enabled: *stored.enabled.get(index)?,
                priority: *stored.priorities.get(index)?,
            };
            Some(Entry { cell, original, seen: original, health: Health::Unknown })
        };
        let entries: Vec<_> =
            original.cells.iter().enumerate().map(entry).collect::<Option<_>>()?;
        let (home, quarter) = match &stored.group {
            Group::Quarter(home, quarter) => (home, *quarter),
            Group::Rest => {
                (entries.iter().min_by_key(|entry| entry.original.priority)?.cell, Quarter::Fourth)
            }
        };
        Some(Self { zone: &original.zone, group: &stored.group, home, quarter, entries })
    }

    pub fn endpoint(&self, entry: &Entry<'_>) -> Endpoint {
        Endpoint { zone: self.zone.clone(), group: self.group.clone(), cell: entry.cell.clone() }
    }

    /// Whether `entry` differs from its original and is one of `endpoints`.
    pub fn is_among(&self, endpoints: &[Endpoint], entry: &Entry<'_>) -> bool {
        entry.seen != entry.original
            && endpoints.iter().any(|it| {
                it.cell == *entry.cell && it.group == *self.group && it.zone == *self.zone
            })
    }

    pub fn entry(&self, cell: &CellName) -> Option<&Entry<'a>> {
        self.entries.iter().find(|entry| entry.cell == cell)
    }

    /// The cell that takes over when the home cell is simply disabled.
    fn second(&self) -> Option<&Entry<'a>> {
        let others =
            self.entries.iter().filter(|entry| entry.cell != self.home && entry.original.enabled);
        others.min_by_key(|entry| entry.original.priority)
    }

    /// The unused priorities between the home cell and the second.
    pub fn gap(&self) -> impl Iterator<Item = u16> {
        let priority = |entry: Option<&Entry<'_>>| entry.map_or(0, |entry| entry.original.priority);
        (priority(self.entry(self.home)).saturating_add(1)..priority(self.second())).filter(
            |priority| self.entries.iter().all(|entry| entry.original.priority != *priority),
        )
    }

    pub fn probe_priority(&self) -> u16 {
        let last = self.entries.iter().map(|entry| entry.original.priority).max().unwrap_or(0);
        last.saturating_add(1).max(PROBE_PRIORITY)
    }

    /// What we set an endpoint to. One that we found disabled is never enabled.
    fn wanted(&self, away: &[DrainedCell], entry: &Entry<'_>) -> Role {
        if entry.original.enabled { self.role(away, entry) } else { Role::Original }
    }

    /// What the routing needs of an endpoint.
    pub fn role(&self, away: &[DrainedCell], entry: &Entry<'_>) -> Role {
        let of = |cell: &CellName| away.iter().find(|away| away.cell == *cell);
        match (of(entry.cell), of(self.home)) {
            (Some(_), _) if entry.cell != self.home => Role::Off,
            (Some(away), _) if self.quarter.number() <= away.returned => Role::Original,
            (Some(away), _) if away.probed => Role::Probed,
            (Some(_), _) => Role::Off,
            // It stays promoted behind a returned home cell, so that a rollback is one write.
            (None, Some(home))
                if home.stand_ins[self.quarter.index()] == *entry.cell
                    && self.second().is_some_and(|second| second.cell != entry.cell) =>
            {
                Role::Promoted
            }
            (None, _) => Role::Original,
        }
    }

    pub fn plays(&self, role: Role, entry: &Entry<'_>) -> bool {
        let Entry { original, seen, .. } = *entry;
        match role {
            Role::Original => seen == original,
            Role::Off => seen == Setting { enabled: false, ..original },
            Role::Promoted => seen.enabled && self.gap().any(|priority| priority == seen.priority),
            Role::Probed => seen == Setting { enabled: true, priority: self.probe_priority() },
        }
    }

    /// Whether we may have written what `entry` shows while `away` was wanted.
    fn explains(&self, away: &DrainedCell, entry: &Entry<'_>) -> bool {
        let at_home = away.cell == *self.home;
        entry.original.enabled
            && match (away.cell == *entry.cell, at_home) {
                (true, true) => {
                    self.quarter.number() > away.returned
                        && (self.plays(Role::Off, entry)
                            || (away.probed && self.plays(Role::Probed, entry)))
                }
                (true, false) => self.plays(Role::Off, entry),
                (false, true) => self.plays(Role::Promoted, entry),
                (false, false) => false,
            }
    }

    /// Whether `entry` shows someone else's change.
    pub fn is_foreign(&self, routing: &RoutingStatus, entry: &Entry<'_>) -> bool {
        if self.plays(Role::Original, entry) {
            return false;
        }
        let as_wanted = self.plays(self.wanted(&routing.away, entry), entry);
        if self.is_among(&routing.foreign, entry) {
            // That we now want it disabled too does not make it ours to enable later.
            return !(as_wanted && entry.seen.enabled);
        }
        !as_wanted && !routing.superseded.iter().any(|away| self.explains(away, entry))
    }

    /// What must be written for the wanted routing. Foreign endpoints are left out.
    pub fn changes(&self, routing: &RoutingStatus) -> Vec<(Stage, EndpointChange)> {
        let change = |entry: &Entry<'_>| {
            let role = self.wanted(&routing.away, entry);
            if self.plays(role, entry) || self.is_among(&routing.foreign, entry) {
                return None;
            }
            let (original, at_home) = (entry.original, entry.cell == self.home);
            let unused =
                |priority: &u16| self.entries.iter().all(|entry| entry.seen.priority != *priority);
            let (stage, to) = match role {
                Role::Original if at_home || !entry.seen.enabled => (Stage::Raise, original),
                Role::Original => (Stage::Restore, original),
                Role::Probed => {
                    (Stage::Raise, Setting { enabled: true, priority: self.probe_priority() })
                }
                Role::Promoted => {
                    (Stage::Promote, Setting { enabled: true, priority: self.gap().find(unused)? })
                }
                Role::Off if at_home => {
                    (Stage::DisableAtHome, Setting { enabled: false, ..original })
                }
                Role::Off => (Stage::DisableElsewhere, Setting { enabled: false, ..original }),
            };
            Some((
                stage,
                EndpointChange {
                    group: self.group.clone(),
                    cell: entry.cell.clone(),
                    from: entry.seen,
                    to,
                },
            ))
        };
        self.entries.iter().filter_map(change).collect()
    }

    /// The best health among the endpoints that are enabled now, other than those `leaving`.
    pub fn best_health_without(&self, leaving: impl Fn(&Entry<'_>) -> bool) -> Health {
        let staying = || self.entries.iter().filter(|entry| entry.seen.enabled && !leaving(entry));
        [Health::Up, Health::Unknown]
            .into_iter()
            .find(|health| staying().any(|entry| entry.health == *health))
            .unwrap_or(Health::Down)
    }
}
