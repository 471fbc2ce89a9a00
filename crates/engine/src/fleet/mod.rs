//! Which cell stands in for which quarter. With the order of the cells, this is what makes each
//! client switch once.

use cellwise_api::{
    CellName, Cluster, Commit, Commits, DrainedCell, Endpoint, Method, Quarter, SourceId, Version,
    counted,
};

use crate::{routing::FailoverList, world::Health};

/// The cells in the plan's order, and the routing that is intended for them.
#[derive(Debug, Clone)]
pub(crate) struct Fleet<'a> {
    pub members: Vec<Member<'a>>,
    pub drained: Vec<DrainedCell>,
    /// Every zone's groups. Without them, every cell is taken to be healthy.
    pub lists: &'a [FailoverList<'a>],
    pub foreign: Vec<Endpoint>,
    /// Whether a cell that is drained from now on stays last in every list.
    pub last_resort: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct Member<'a> {
    pub cluster: &'a Cluster,
    pub method: Method,
    pub capacity: u8,
    /// Where its branches are, if Git could tell.
    pub commits: Option<Commits>,
    /// Their tips, where `Revert` has made one.
    pub tips: Option<Commits>,
    pub target: Option<Commits>,
    /// The oldest version of what an upgrade is about, if its platform could tell.
    pub version: Option<Version>,
    pub turn: Turn,
    /// Whether to count on it although the provider finds it down, in a look ahead.
    pub is_expected_up: bool,
    /// Whether it has failed, and has yet to be drained for that.
    pub has_failed: bool,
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
#[error("cell {cell} cannot be drained: {shortage}")]
pub(crate) struct NoRoom {
    pub cell: CellName,
    pub shortage: Shortage,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Shortage {
    #[error(
        "{} a cell, and the other healthy cells in service can carry {room}; \
         bring a cell back or raise cells[].capacity",
        counted(.needed, "quarter needs", "quarters need")
    )]
    Capacity { needed: usize, room: usize },
    /// The cells could carry the load, if this one were in every failover list.
    #[error(
        "{0} cannot stand in where its endpoints are disabled, or changed by someone else; set them back"
    )]
    Endpoints(CellName),
}

/// A drain that is still to come.
#[derive(Debug, Clone)]
pub(crate) struct Drain {
    pub cell: CellName,
    /// The routing while it is drained.
    pub routing: Result<Vec<DrainedCell>, NoRoom>,
}

impl Member<'_> {
    pub fn name(&self) -> &CellName {
        &self.cluster.name
    }

    /// Where its branch of one repository is and where it goes, if those differ.
    pub fn move_in(&self, source: SourceId<'_>) -> Option<(&Commit, &Commit)> {
        let (from, to) = (self.commits.as_ref()?.get(source)?, self.target.as_ref()?.get(source)?);
        (from != to).then_some((from, to))
    }

    /// A cell that is drained or half deployed cannot be asked to be healthy.
    pub fn is_under_repair(&self) -> bool {
        self.turn == Turn::InHand
            || (matches!(self.method, Method::Inherited | Method::Repair)
                && self.turn == Turn::Waiting)
    }
}

/// How many quarters `cell` carries while it serves and the cells in `drained` do not.
pub(crate) fn load(drained: &[DrainedCell], cell: &CellName) -> usize {
    Quarter::ALL.len()
        + drained
            .iter()
            .flat_map(|drained| &drained.stand_ins)
            .filter(|stand_in| *stand_in == cell)
            .count()
}

impl<'a> Fleet<'a> {
    pub fn serving(&self) -> impl Iterator<Item = &Member<'a>> {
        self.members.iter().filter(|member| member.method != Method::Stateful)
    }

    /// The cells that the Release may contact.
    pub fn in_service(&self) -> impl Iterator<Item = &Member<'a>> {
        self.members
            .iter()
            .filter(|member| !matches!(member.method, Method::OutOfService | Method::Skip))
    }

    /// Whether a cell that is down has yet to be deployed to.
    pub fn is_repairing(&self) -> bool {
        self.members
            .iter()
            .any(|member| member.method == Method::Repair && member.turn != Turn::Finished)
    }

    /// Whether no cell moves in this repository, while one does in another.
    pub fn is_idle(&self, source: SourceId<'_>) -> bool {
        self.members.iter().all(|member| member.move_in(source).is_none())
            && self
                .members
                .iter()
                .any(|member| member.target.is_some() && member.commits != member.target)
    }

    pub fn is_drained(&self, cell: &CellName) -> bool {
        self.drained.iter().any(|drained| drained.cell == *cell)
    }

    /// Whether a cell that is recorded as drained is still enabled for some of its own clients.
    pub fn still_serves(&self, member: &Member<'_>) -> bool {
        let mut own = self.lists.iter().filter(|list| list.home == member.name());
        member.method == Method::Inherited
            && own.any(|list| list.entry(list.home).is_some_and(|entry| !list.is_out(entry)))
    }

    /// How many whole quarters a cell can carry.
    fn room(&self, member: &Member<'_>) -> usize {
        usize::from(member.capacity) * Quarter::ALL.len() * self.serving().count() / 100
    }

    fn is_overloaded(&self, drained: &[DrainedCell], member: &Member<'_>) -> bool {
        load(drained, member.name()) > self.room(member).max(Quarter::ALL.len())
    }

    /// Whether the provider's probe fails.
    pub fn is_down(&self, cell: &CellName) -> bool {
        self.lists
            .iter()
            .filter_map(|list| list.entry(cell))
            .any(|entry| entry.is_enabled() && entry.health == Health::Down)
    }

    /// Whether a person has left `cell` in a quarter's lists.
    fn may_serve(&self, cell: &CellName, home: &CellName, quarter: Quarter) -> bool {
        let mut lists =
            self.lists.iter().filter(|list| list.quarter == quarter && list.home == home);
        lists.all(|list| {
            list.entry(cell)
                .is_some_and(|entry| entry.was_enabled() && !list.is_among(&self.foreign, entry))
        })
    }

    /// The routing with `cell` drained. Its quarters, and those that it stands in for, get stand-ins;
    /// a quarter that has a usable stand-in keeps it, unless that has more than it can carry.
    pub fn without(&self, cell: &CellName, purpose: Purpose) -> Result<Vec<DrainedCell>, NoRoom> {
        let usable = |member: &&Member<'_>| {
            let name = member.name();
            name != cell
                && member.method != Method::OutOfService
                && !self.is_drained(name)
                && (member.is_expected_up || !self.is_down(name))
        };
        let candidates: Vec<_> = self.serving().filter(usable).collect();
        let mut drained = self.drained.clone();
        if let Some(own) = drained.iter_mut().find(|drained| drained.cell == *cell) {
            *own = own.withdrawn();
        } else {
            // Until they get stand-ins, its quarters are where they are now.
            let stand_ins = std::array::from_fn(|_| cell.clone());
            let new = DrainedCell::new(cell.clone(), stand_ins);
            drained.push(DrainedCell { last_resort: self.last_resort, ..new });
        }
        let no_room = |drained: &[DrainedCell]| NoRoom {
            cell: cell.clone(),
            shortage: self.shortage(drained, &candidates),
        };
        for (index, quarter) in
            (0..drained.len()).flat_map(|index| Quarter::ALL.map(|quarter| (index, quarter)))
        {
            let (home, present) =
                (&drained[index].cell, &drained[index].stand_ins[quarter.index()]);
            let allowed =
                || candidates.iter().filter(|member| self.may_serve(member.name(), home, quarter));
            // A stand-in may have been given too much while another cell was down.
            let can_keep = |member: &Member<'_>| {
                purpose == Purpose::AlreadyOut || !self.is_overloaded(&drained, member)
            };
            if allowed().any(|member| member.name() == present && can_keep(member)) {
                continue;
            }
            let best = allowed().min_by_key(|member| {
                let load = load(&drained, member.name());
                (load >= self.room(member), self.preference(present, member, purpose), load)
            });
            drained[index].stand_ins[quarter.index()] =
                best.ok_or_else(|| no_room(&drained))?.name().clone();
        }
        let overloaded = |member: &&Member<'_>| self.is_overloaded(&drained, member);
        if purpose != Purpose::AlreadyOut && candidates.iter().any(overloaded) {
            Err(no_room(&drained))
        } else {
            Ok(drained)
        }
    }

    /// Why `candidates` cannot take the quarters of the `drained` cells.
    fn shortage(&self, drained: &[DrainedCell], candidates: &[&Member<'_>]) -> Shortage {
        let needed = Quarter::ALL.len() * (drained.len() + candidates.len());
        let room = candidates.iter().map(|member| self.room(member)).sum();
        let is_left_out = |cell: &&CellName| {
            let may_serve = |home| Quarter::ALL.map(|quarter| self.may_serve(cell, home, quarter));
            drained.iter().any(|away| may_serve(&away.cell).contains(&false))
        };
        match candidates.iter().map(|member| member.name()).find(is_left_out) {
            Some(cell) if needed <= room => Shortage::Endpoints(cell.clone()),
            _ => Shortage::Capacity { needed, room },
        }
    }

    /// How good `candidate` is for clients that are now on the cell `present`. Lower is better.
    fn preference(&self, present: &CellName, candidate: &Member<'_>, purpose: Purpose) -> u8 {
        let on_target = candidate.commits == candidate.target;
        if purpose == Purpose::Rollback {
            return if candidate.has_failed { 2 } else { on_target.into() };
        }
        let place = |name: &CellName| self.members.iter().position(|member| member.name() == name);
        if self
            .members
            .iter()
            .any(|member| member.name() == present && member.commits == candidate.commits)
        {
            0
        } else if on_target {
            1
        } else {
            // The plan runs from the oldest revision to the newest.
            if place(candidate.name()) > place(present) { 2 } else { 3 }
        }
    }

    /// Routes around every cell that is out of service, as far as other cells can answer for it.
    pub fn route_around_out_of_service(&mut self) {
        for index in 0..self.members.len() {
            let name = self.members[index].name();
            let gone = self
                .drained
                .iter()
                .any(|drained| drained.cell == *name && !drained.serves() && !drained.probed);
            if self.members[index].method == Method::OutOfService
                && (!gone || load(&self.drained, name) > Quarter::ALL.len())
                && let Ok(drained) = self.without(name, Purpose::AlreadyOut)
            {
                self.drained = drained;
            }
        }
    }

    /// The drains that are still to come, if every cell stays as healthy as it is.
    pub fn forecast(&self) -> Vec<Drain> {
        let mut fleet = self.clone();
        fleet.route_around_out_of_service();
        let mut drains = Vec::new();
        for (index, member) in self.members.iter().enumerate() {
            if member.turn == Turn::Finished || member.method == Method::OutOfService {
                continue;
            }
            if member.turn == Turn::Waiting
                && (member.method == Method::Drain || self.still_serves(member))
            {
                let drained = fleet.without(member.name(), Purpose::Release);
                if let Ok(drained) = &drained {
                    fleet.drained.clone_from(drained);
                }
                drains.push(Drain { cell: member.name().clone(), routing: drained });
            }
            fleet.drained.retain(|drained| drained.cell != *member.name());
            fleet.members[index].commits.clone_from(&member.target);
            fleet.members[index].is_expected_up |= member.is_under_repair();
            fleet.route_around_out_of_service();
        }
        drains
    }
}

#[cfg(test)]
mod tests;
