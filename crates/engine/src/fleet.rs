//! Which cell stands in for which quarter. With the order of the cells, this is what makes each
//! client switch once.

use cellwise_api::{CellName, Cluster, Commit, DrainedCell, Endpoint, Method, Quarter, Version};

use crate::{routing::List, world::Health};

/// The cells in the plan's order, and the routing that is wanted for them.
#[derive(Debug, Clone)]
pub(crate) struct Fleet<'a> {
    pub members: Vec<Member<'a>>,
    pub away: Vec<DrainedCell>,
    /// Every zone's groups. Without them, every cell is taken to be healthy.
    pub lists: &'a [List<'a>],
    pub foreign: Vec<Endpoint>,
}

#[derive(Debug, Clone)]
pub(crate) struct Member<'a> {
    pub cluster: &'a Cluster,
    pub method: Method,
    pub capacity: u8,
    /// Where its branch is, if Git could tell.
    pub commit: Option<Commit>,
    pub target: Option<Commit>,
    /// The oldest version of what an upgrade is about, if its platform could tell.
    pub version: Option<Version>,
    pub turn: Turn,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Turn {
    Waiting,
    InHand,
    Finished,
}

/// Why a cell's quarters leave it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Release,
    Rollback,
    /// It serves nobody anyway, so its quarters go to the best place there is, even a full one.
    AlreadyOut,
}

/// The other cells cannot take a cell's quarters.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error(
    "cell {cell} cannot be drained: {needed} quarters need a cell, and the other healthy cells in service \
     can carry {room}; bring a cell back or raise cells[].capacity"
)]
pub(crate) struct NoRoom {
    pub cell: CellName,
    needed: usize,
    room: usize,
}

/// A drain that is still to come.
#[derive(Debug, Clone)]
pub(crate) struct Drain {
    pub cell: CellName,
    /// The routing while it is drained.
    pub away: Result<Vec<DrainedCell>, NoRoom>,
}

impl Member<'_> {
    pub fn name(&self) -> &CellName {
        &self.cluster.name
    }

    /// A cell that is drained or half deployed cannot be asked to be healthy.
    pub fn is_under_repair(&self) -> bool {
        self.turn == Turn::InHand
            || (self.method == Method::Inherited && self.turn == Turn::Waiting)
    }
}

/// How many quarters `cell` carries while it serves and the cells in `away` do not.
pub(crate) fn load(away: &[DrainedCell], cell: &CellName) -> usize {
    Quarter::ALL.len()
        + away.iter().flat_map(|away| &away.stand_ins).filter(|it| *it == cell).count()
}

impl<'a> Fleet<'a> {
    pub fn serving(&self) -> impl Iterator<Item = &Member<'a>> {
        self.members.iter().filter(|member| member.method != Method::Stateful)
    }

    pub fn in_service(&self) -> impl Iterator<Item = &Member<'a>> {
        self.members.iter().filter(|member| member.method != Method::OutOfService)
    }

    pub fn is_away(&self, cell: &CellName) -> bool {
        self.away.iter().any(|away| away.cell == *cell)
    }

    /// Whether a cell that is recorded as drained is still enabled for some of its own clients.
    pub fn still_serves(&self, member: &Member<'_>) -> bool {
        let mut own = self.lists.iter().filter(|list| list.home == member.name());
        member.method == Method::Inherited
            && own.any(|list| list.entry(list.home).is_some_and(|it| it.seen.enabled))
    }

    /// How many whole quarters a cell can carry.
    fn room(&self, member: &Member<'_>) -> usize {
        usize::from(member.capacity) * Quarter::ALL.len() * self.serving().count() / 100
    }

    fn is_down(&self, cell: &CellName) -> bool {
        self.lists
            .iter()
            .filter_map(|list| list.entry(cell))
            .any(|it| it.seen.enabled && it.health == Health::Down)
    }

    /// Whether a person has left `cell` in a quarter's lists.
    fn may_serve(&self, cell: &CellName, home: &CellName, quarter: Quarter) -> bool {
        let mut lists =
            self.lists.iter().filter(|list| list.quarter == quarter && list.home == home);
        lists.all(|list| {
            list.entry(cell)
                .is_some_and(|it| it.original.enabled && !list.is_among(&self.foreign, it))
        })
    }

    /// The routing with `cell` away. Its quarters, and those that it stands in for, get stand-ins;
    /// a quarter that has a usable stand-in keeps it.
    pub fn without(&self, cell: &CellName, purpose: Purpose) -> Result<Vec<DrainedCell>, NoRoom> {
        let usable = |member: &&Member<'_>| {
            let name = member.name();
            name != cell
                && member.method != Method::OutOfService
                && !self.is_away(name)
                && !self.is_down(name)
        };
        let candidates: Vec<_> = self.serving().filter(usable).collect();
        let mut away = self.away.clone();
        if let Some(own) = away.iter_mut().find(|away| away.cell == *cell) {
            (own.returned, own.probed) = (0, false);
        } else {
            // Until they get stand-ins, its quarters are where they are now.
            let stand_ins = std::array::from_fn(|_| cell.clone());
            away.push(DrainedCell { cell: cell.clone(), stand_ins, returned: 0, probed: false });
        }
        let no_room = NoRoom {
            cell: cell.clone(),
            needed: Quarter::ALL.len() * (away.len() + candidates.len()),
            room: candidates.iter().map(|member| self.room(member)).sum(),
        };
        for (index, quarter) in
            (0..away.len()).flat_map(|index| Quarter::ALL.map(|quarter| (index, quarter)))
        {
            let (home, present) = (&away[index].cell, &away[index].stand_ins[quarter.index()]);
            let allowed =
                || candidates.iter().filter(|it| self.may_serve(it.name(), home, quarter));
            if allowed().any(|member| member.name() == present) {
                continue;
            }
            let best = allowed().min_by_key(|member| {
                let load = load(&away, member.name());
                (load >= self.room(member), self.preference(present, member, purpose), load)
            });
            away[index].stand_ins[quarter.index()] =
                best.ok_or_else(|| no_room.clone())?.name().clone();
        }
        let overloaded = |member: &&Member<'_>| {
            load(&away, member.name()) > self.room(member).max(Quarter::ALL.len())
        };
        if purpose != Purpose::AlreadyOut && candidates.iter().any(overloaded) {
            Err(no_room)
        } else {
            Ok(away)
        }
    }

    /// How good `candidate` is for clients that are now on the cell `present`. Lower is better.
    fn preference(&self, present: &CellName, candidate: &Member<'_>, purpose: Purpose) -> u8 {
        let on_target = candidate.commit == candidate.target;
        if purpose == Purpose::Rollback {
            return on_target.into();
        }
        let place = |name: &CellName| self.members.iter().position(|member| member.name() == name);
        if self.members.iter().any(|it| it.name() == present && it.commit == candidate.commit) {
            0
        } else if on_target {
            1
        } else {
            // The plan runs from the oldest revision to the newest.
            if place(candidate.name()) > place(present) { 2 } else { 3 }
        }
    }

    /// Routes away every cell that is out of service, as far as other cells can answer for it.
    pub fn route_around_outages(&mut self) {
        for index in 0..self.members.len() {
            let name = self.members[index].name();
            let gone = self
                .away
                .iter()
                .any(|away| away.cell == *name && away.returned == 0 && !away.probed);
            if self.members[index].method == Method::OutOfService
                && (!gone || load(&self.away, name) > Quarter::ALL.len())
                && let Ok(away) = self.without(name, Purpose::AlreadyOut)
            {
                self.away = away;
            }
        }
    }

    /// The drains that are still to come, if every cell stays as healthy as it is.
    pub fn forecast(&self) -> Vec<Drain> {
        let mut fleet = self.clone();
        fleet.route_around_outages();
        let mut drains = Vec::new();
        for (index, member) in self.members.iter().enumerate() {
            if member.turn == Turn::Finished || member.method == Method::OutOfService {
                continue;
            }
            if member.turn == Turn::Waiting
                && (member.method == Method::Drain || self.still_serves(member))
            {
                let away = fleet.without(member.name(), Purpose::Release);
                if let Ok(away) = &away {
                    fleet.away.clone_from(away);
                }
                drains.push(Drain { cell: member.name().clone(), away });
            }
            fleet.away.retain(|away| away.cell != *member.name());
            fleet.members[index].commit.clone_from(&member.target);
            fleet.route_around_outages();
        }
        drains
    }
}
