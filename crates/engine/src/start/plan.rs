//! The plan: which cell goes when, from which commit to which, and how.

use cellwise_api::{
    CellStatus, CellUpgrade, Change, Cluster, Commit, Direction, Duration, Environment, Message,
    Method, Plan, PlannedCell, Release, Step, Work,
};

use crate::{
    approval,
    fleet::{Fleet, Member, Turn},
    pass::{Pass, all},
    preflight::Findings,
    procedure::{self, Caution, caution},
    request::{enforced_gates, quarter_hold, soak_of},
    text::list,
    wait::Need,
    world::{PlatformState, query},
};

/// The cells in the order of their release. A cell whose branch cannot be read has no commit.
pub(super) fn members<'e>(
    pass: &Pass<'_>,
    release: &Release,
    environment: &'e Environment,
) -> Result<Vec<Member<'e>>, Need> {
    let repository = || environment.spec.repository.clone();
    let undoing = matches!(release.spec.change(), Some(Change::RollbackOf(_)));
    let mut ranked = all(environment.spec.clusters().map(|(cluster, _)| {
        let platform = platform(pass, release, environment, cluster);
        let commit = pass
            .ask(query::Tip { repository: repository(), branch: cluster.branch.clone() })?
            .ok()
            .cloned()
            .flatten();
        let depth = match commit.clone().filter(|_| !undoing) {
            Some(commit) => pass
                .ask(query::Inspect { repository: repository(), commit })?
                .ok()
                .copied()
                .flatten(),
            None => None,
        };
        // Without its depth the cell's place is unknown, and so the plan is.
        let commit = commit.filter(|_| undoing || depth.is_some());
        let member = member(release, environment, cluster, commit, platform?);
        let class = match member.method {
            // What the others depend on is undone after them.
            Method::Stateful if undoing => 4,
            Method::Stateful => 0,
            Method::Inherited => 1,
            // It is about to stand in for the others, so it must prove itself first.
            Method::Verify => 2,
            Method::Drain | Method::InPlace | Method::OutOfService => 3,
        };
        // Oldest first: then every possible stand-in is at least as new as the drained cell.
        Ok(((class, depth.filter(|_| class == 3).map(|info| info.depth)), member))
    }))?;
    ranked.sort_by_key(|(rank, _)| *rank);
    Ok(ranked.into_iter().map(|(_, member)| member).collect())
}

/// What an upgrade is about, unless the cell is out of service or its platform cannot tell.
fn platform<'a>(
    pass: &Pass<'a>,
    release: &Release,
    environment: &Environment,
    cluster: &Cluster,
) -> Result<Option<&'a PlatformState>, Need> {
    let Some(Change::Upgrade(upgrade)) = release.spec.change() else { return Ok(None) };
    let cell = environment.spec.cell(&cluster.name);
    let is_out_of_service = cell.is_some_and(|cell| cell.out_of_service.is_some());
    if is_out_of_service || cluster.upgrader(upgrade.component).is_none() {
        return Ok(None);
    }
    Ok(pass.ask(query::Platform { cluster: cluster.clone(), component: upgrade.component })?.ok())
}

fn member<'e>(
    release: &Release,
    environment: &Environment,
    cluster: &'e Cluster,
    commit: Option<Commit>,
    platform: Option<&PlatformState>,
) -> Member<'e> {
    let recorded = environment.status.as_ref();
    let change = release.spec.change();
    let target = match change {
        Some(Change::Commit(commit)) => Some(commit.clone()),
        Some(Change::Upgrade(_)) => commit.clone(),
        Some(Change::RollbackOf(_)) | None => {
            let replaced = recorded.and_then(|status| status.cell(&cluster.name)?.replaced.clone());
            replaced.or_else(|| commit.clone())
        }
    };
    let has_arrived = match change {
        Some(Change::Upgrade(upgrade)) => {
            platform.is_some_and(|state| state.is_on(upgrade.version))
        }
        Some(Change::Commit(_) | Change::RollbackOf(_)) | None => {
            commit.is_some() && commit == target
        }
    };
    let cell = environment.spec.cell(&cluster.name);
    let method = match cell {
        None => Method::Stateful,
        Some(cell) if cell.out_of_service.is_some() => Method::OutOfService,
        Some(_)
            if recorded.is_some_and(|status| {
                status.away().iter().any(|drained| drained.cell == cluster.name)
            }) =>
        {
            Method::Inherited
        }
        Some(_) if has_arrived => Method::Verify,
        Some(_) if release.spec.in_place => Method::InPlace,
        Some(_) => Method::Drain,
    };
    Member {
        cluster,
        method,
        capacity: cell.map_or(0, |cell| cell.capacity),
        commit,
        target,
        version: platform.and_then(PlatformState::oldest),
        turn: Turn::Waiting,
    }
}

/// The plan, if every cell's commits are known.
pub(super) fn plan(
    release: &Release,
    environment: &Environment,
    fleet: &Fleet<'_>,
    ttl: Duration,
    found: &mut Findings,
) -> Option<Plan> {
    let drains = fleet.forecast();
    let mut before_any_drain = fleet.clone();
    before_any_drain.route_around_out_of_service();
    let cell = |member: &Member<'_>| {
        let drain = drains
            .iter()
            .find(|drain| drain.cell == *member.name())
            .and_then(|drain| drain.routing.as_ref().ok());
        let drained = drain
            .unwrap_or(&before_any_drain.drained)
            .iter()
            .find(|drained| drained.cell == *member.name());
        Some(PlannedCell {
            cluster: member.cluster.clone(),
            method: member.method,
            stages: procedure::stages_of(member.method).to_vec(),
            from: member.commit.clone()?,
            to: member.target.clone()?,
            version: member.version,
            capacity: member.capacity,
            stand_ins: drained.map(|drained| drained.stand_ins.to_vec()).unwrap_or_default(),
        })
    };
    let cells: Vec<_> = fleet.members.iter().map(cell).collect::<Option<_>>()?;
    let spec = &environment.spec;
    Some(Plan {
        digest: approval::digest(release, spec, &cells),
        repository: spec.repository.clone(),
        zones: spec.traffic.zones.clone(),
        on_failure: procedure::failure_policy(release.spec.change(), spec.on_failure),
        signer: found.signer.take(),
        expected_duration: expected_duration(release, environment, &cells, ttl),
        cells,
        notes: notes(release, environment, &found.internal),
    })
}

/// The longest window of the gates that can hold this Release up.
fn longest_window(release: &Release, environment: &Environment) -> Option<Duration> {
    enforced_gates(&environment.spec, &release.spec).map(|gate| gate.window).max()
}

fn expected_duration(
    release: &Release,
    environment: &Environment,
    cells: &[PlannedCell],
    ttl: Duration,
) -> Duration {
    let spec = &environment.spec;
    let hold = quarter_hold(spec, &release.spec);
    let soak = |cell: &PlannedCell| soak_of(spec, &release.spec, &cell.cluster.name);
    let dns_delay = spec.traffic.propagation + ttl;
    let delay = spec.metrics.as_ref().map(|metrics| metrics.delay).unwrap_or_default();
    let first_verdict =
        longest_window(release, environment).map(|window| window + delay).unwrap_or_default();
    let total = cells.iter().fold(Duration::ZERO, |total, cell| match cell.method {
        Method::Drain | Method::Inherited => {
            let watches =
                cell.method == Method::Drain && caution(release.spec.change()) == Caution::Full;
            let drain = if watches { dns_delay + first_verdict } else { dns_delay };
            total + drain + (dns_delay + hold.max(first_verdict)) * 4 + soak(cell)
        }
        Method::InPlace => total + first_verdict + soak(cell),
        Method::Verify => total + first_verdict,
        Method::Stateful | Method::OutOfService => total,
    });
    total.min(Duration::MAX)
}

fn notes(release: &Release, environment: &Environment, internal: &[String]) -> Vec<Message> {
    let upgrade = match release.spec.change() {
        Some(Change::Upgrade(upgrade)) => Some(upgrade),
        Some(Change::Commit(_) | Change::RollbackOf(_)) | None => None,
    };
    let stateful = environment.spec.stateful.as_ref();
    let upgrades_stateful = upgrade
        .zip(stateful)
        .map(|(upgrade, cell)| cell.cluster.upgrader(upgrade.component).is_some());
    let internal_note = format!(
        "these internal applications have no stand-in while their home cell is upgraded: {}",
        list(internal)
    );
    let notes = [
        (
            longest_window(release, environment).is_none(),
            "no gate is enforced, so only time passes between the quarters",
        ),
        (
            environment.spec.tests.is_empty(),
            "there are no tests, so traffic returns once Flux is Ready",
        ),
        (release.spec.in_place, "the cell is deployed while it serves, so requests may fail"),
        (
            upgrade.is_some_and(|upgrade| upgrade.health_client_side_only),
            "healthClientSideOnly is set, so `talosctl health` runs with --server=false",
        ),
        (
            upgrades_stateful == Some(true),
            "the stateful cell is upgraded first, and without a drain",
        ),
        (
            upgrades_stateful == Some(false),
            "the stateful cell's platform lacks this component, so it is only tested",
        ),
        (!internal.is_empty(), &internal_note),
    ];
    notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| Message::new(note)).collect()
}

/// A cell's progress before the start.
pub(super) fn progress(
    cell: &PlannedCell,
    fleet: &Fleet<'_>,
    environment: &Environment,
) -> CellStatus {
    let name = &cell.cluster.name;
    let unfinished =
        environment.status.as_ref().and_then(|status| status.cell(name)?.unfinished.as_ref());
    let node = unfinished.and_then(|unfinished| unfinished.node.clone());
    CellStatus {
        name: name.clone(),
        step: if cell.method == Method::OutOfService { Step::OutOfService } else { Step::Pending },
        direction: Direction::Forward,
        previous_commit: cell.from.clone(),
        commit: cell.from.clone(),
        upgrade: cell.version.map(|version| CellUpgrade { node, ..CellUpgrade::at(version) }),
        quarters: (cell.method != Method::Stateful)
            .then(|| if fleet.is_drained(name) { 0 } else { 4 }),
        message: Message::default(),
        started_at: None,
        finished_at: None,
        live_since: None,
        gates: Vec::new(),
        judged_at: None,
        work: Work::default(),
    }
}
