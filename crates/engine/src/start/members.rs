//! The cells as a Release finds them: where each is, where it goes, how, and in which order.

use cellwise_api::{Change, Cluster, DrainedCell, Environment, Method};

use super::{candidate::Candidate, target};
use crate::{
    fleet::{Fleet, Member, Turn},
    git::{Git, Heads},
    pass::{all, both},
    routing::FailoverList,
    wait::Need,
    world::{PlatformState, query},
};

/// The fleet in which the cells in `drained` are routed away.
pub(super) fn fleet<'e>(
    candidate: Candidate<'e>,
    drained: &[DrainedCell],
    lists: &'e [FailoverList<'e>],
) -> Result<Fleet<'e>, Need> {
    Ok(Fleet {
        members: in_order(candidate, drained)?,
        drained: drained.to_vec(),
        lists,
        foreign: Vec::new(),
        last_resort: candidate.environment.spec.traffic.last_resort,
    })
}

/// The cells in the order of their release. A cell whose branches cannot be read has no commits.
pub(super) fn in_order<'e>(
    candidate: Candidate<'e>,
    drained: &[DrainedCell],
) -> Result<Vec<Member<'e>>, Need> {
    let clusters = candidate.environment.spec.clusters();
    let found = all(clusters.map(|(cluster, _)| find(candidate, cluster, drained)))?;
    let (mut members, details): (Vec<_>, Vec<_>) = found.into_iter().unzip();
    target::choose(candidate, &mut members)?;
    let undoing = candidate.release.spec.is_rollback();
    let rank = |(mut member, Details { depths, is_upgraded }): (Member<'e>, Details)| {
        let has_arrived =
            is_upgraded.unwrap_or(member.commits.is_some() && member.commits == member.target);
        if member.method == Method::Drain {
            member.method =
                if has_arrived { Method::Verify } else { method_of_change(candidate.environment) };
        }
        let class = match member.method {
            // What the others depend on is undone after them.
            Method::Stateful if undoing => 4,
            Method::Stateful => 0,
            Method::Inherited => 1,
            // It is about to stand in for the others, so it must prove itself first.
            Method::Verify => 2,
            _ => 3,
        };
        // Oldest first: then every possible stand-in is at least as new as the drained cell.
        ((class, depths.filter(|_| class == 3)), member)
    };
    let mut ranked: Vec<_> = members.into_iter().zip(details).map(rank).collect();
    ranked.sort_by(|(a, _), (b, _)| a.cmp(b));
    Ok(ranked.into_iter().map(|(_, member)| member).collect())
}

/// How a serving cell is changed.
pub(super) fn method_of_change(environment: &Environment) -> Method {
    if environment.spec.traffic.is_absent() { Method::InPlace } else { Method::Drain }
}

/// What decides a cell's method and place.
struct Details {
    /// Those of its commits, first in the repositories that the Release names.
    depths: Option<Vec<u64>>,
    /// Whether it has the version, if the Release is an upgrade.
    is_upgraded: Option<bool>,
}

fn find<'e>(
    candidate: Candidate<'e>,
    cluster: &'e Cluster,
    drained: &[DrainedCell],
) -> Result<(Member<'e>, Details), Need> {
    let Candidate { pass, release, environment, .. } = candidate;
    let repositories = environment.spec.repositories();
    let undoing = release.spec.is_rollback();
    // A rollback does not wait for a server that it need not write to. Preflight asks the others again.
    let record = environment.status.as_ref().and_then(|status| status.cell(&cluster.name));
    let fallback = record.filter(|_| undoing).map(|record| &record.revisions);
    let (heads, platform) = both(
        Heads::read(pass, repositories, &cluster.branch, fallback),
        platform(candidate, cluster),
    )?;
    let mut depths = None;
    if let Some(Heads { commits, .. }) = heads.as_ref().filter(|_| !undoing) {
        let mut each: Vec<_> = Git::each(pass, repositories).collect();
        each.sort_by_key(|git| release.spec.named_commit(git.source).is_none());
        let each = each.into_iter().filter_map(|git| Some(git.depth(commits.get(git.source)?)));
        depths = all(each)?.into_iter().collect();
    }
    // Without its depths the cell's place is unknown, and so the plan is.
    let heads = heads.filter(|_| undoing || depths.is_some());
    let (commits, tips) = heads.map(|Heads { commits, tips }| (commits, tips)).unzip();
    let cell = environment.spec.cell(&cluster.name);
    let method = match cell {
        None => Method::Stateful,
        Some(_) if candidate.is_out_of_service(&cluster.name) => Method::OutOfService,
        Some(_) if drained.iter().any(|drained| drained.cell == cluster.name) => Method::Inherited,
        Some(_) => Method::Drain,
    };
    let member = Member {
        cluster,
        method,
        capacity: cell.map_or(0, |cell| cell.capacity),
        tips: tips.filter(|tips| Some(tips) != commits.as_ref()),
        commits,
        target: None,
        version: platform.and_then(PlatformState::oldest),
        turn: Turn::Waiting,
        is_expected_up: false,
        has_failed: false,
    };
    let is_upgraded = release
        .spec
        .upgrade
        .map(|upgrade| platform.is_some_and(|state| state.is_on(upgrade.version)));
    Ok((member, Details { depths, is_upgraded }))
}

/// What an upgrade is about, unless the cell is out of service or its platform cannot tell.
fn platform<'a>(
    candidate: Candidate<'a>,
    cluster: &Cluster,
) -> Result<Option<&'a PlatformState>, Need> {
    let Candidate { pass, release, .. } = candidate;
    let Some(Change::Upgrade(upgrade)) = release.spec.change() else { return Ok(None) };
    if candidate.is_out_of_service(&cluster.name) || cluster.upgrader(upgrade.component).is_none() {
        return Ok(None);
    }
    Ok(pass.ask(query::Platform { cluster: cluster.clone(), component: upgrade.component })?.ok())
}
