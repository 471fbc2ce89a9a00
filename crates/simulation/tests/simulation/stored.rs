//! What an earlier version stored must open whole, and go on where it was. Never regenerate or edit
//! a file in `stored/`; add another when the format grows.
//!
//! `v1alpha1.json` is a hub in mid-flight, as the first version wrote it.
//!
//! Each file in `38fd1ce/` is the journal of one Release under that commit's engine, in that
//! commit's simulation: `fleet(2)`, a required Approval, and the audit key below. A hook in its
//! `World::apply` wrote a line of `[second, event]` for each write to the fleet, and a snapshot of
//! the hub after each write of any kind. The snapshots were then thinned out, and none was edited.
//!
//! Today's engine keeps other times, so it cannot bring the world to where a snapshot was taken.
//! The journal's writes do that, replayed with no engine running.

use std::sync::Arc;

use cellwise_api::{
    ChangeKind, Commit, Direction, Duration, Environment, Group, ObjectName, PartId, Phase, Reason,
    Release, SafeguardMode, Step, audit::Key,
};
use cellwise_engine::world::{
    EndpointChange, FluxObjects, MoveBranch, Reconcile, Setting, StartJob, StartUpgrade,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    model::{
        Time, Write,
        git::Rev::{self, Good, Start},
        platform::{Kind, NEW},
    },
    operator::Sim,
    setup::fleet,
};

const AUDIT_KEY: [u8; 32] = [7; 32];

#[test]
fn a_stored_release_keeps_its_progress_its_approval_and_its_history() {
    // The same steps bring the rest of the world to where it was.
    let mut sim = fleet(3);
    sim.audit = Key::new(&AUDIT_KEY);
    sim.configure(|spec| spec.approval.required_for = vec![ChangeKind::Commit]);
    sim.release("r", Good);
    sim.until_phase("r", Phase::AwaitingApproval);
    sim.approve("r");
    sim.until_quarters(1, 2);

    let stored: Value = serde_json::from_str(include_str!("stored/v1alpha1.json")).unwrap();
    let (environment, release) = open_whole(&stored);
    let uid = release.metadata.uid.clone().unwrap();
    sim.world.hub.environment = Arc::new(environment);
    sim.world.hub.releases.insert("r".into(), Arc::new(release));
    sim.world.hub.approvals.clear();
    sim.restart(1, 0);
    let status = sim.until_phase("r", Phase::Succeeded);
    assert_eq!(sim.audit.as_ref().unwrap().verify(&uid, &status), Ok(()));
    assert!(sim.world.routing_is_original());
}

#[test]
fn releases_stored_at_every_step_finish_with_their_approvals_and_histories() {
    for journal in &JOURNALS {
        let events = journal.read();
        for (line, snapshot) in snapshots(&events) {
            // Shown on a failure, whose own message does not name the snapshot.
            println!("{}.jsonl, line {}", journal.name, line + 1);
            let mut sim = journal.replay(&events[..=line], snapshot);
            journal.finish(&mut sim);
        }
    }
}

#[test]
fn the_snapshots_cover_every_step_in_each_direction() {
    use Direction::{Back, Forward};
    use Step::{
        Deploying, Draining, Pending, Probing, Rejoining, Returning, Soaking, Testing, Undraining,
    };

    let (mut steps, mut deploys, mut upgrades) = (Vec::new(), Vec::new(), Vec::new());
    for journal in &JOURNALS {
        for (_, snapshot) in snapshots(&journal.read()) {
            let status = open_whole(&snapshot.hub).1.status.unwrap();
            let Some(in_hand) = &status.in_hand else { continue };
            let index = status.cells.iter().position(|cell| cell.name == in_hand.cell).unwrap();
            let (cell, state) = (&status.cells[index], &snapshot.cells[index].state);
            if journal.platform.is_none() {
                steps.push((cell.direction, cell.step));
                let has_new_commit = state.branch != cell.previous_commit;
                deploys
                    .extend((cell.step == Deploying).then_some((cell.direction, has_new_commit)));
            } else if cell.work.operation.is_some() && state.upgrading {
                upgrades.extend(journal.platform);
            }
        }
    }
    for direction in [Forward, Back] {
        for step in [Pending, Draining, Deploying, Testing, Probing, Returning, Rejoining] {
            assert!(steps.contains(&(direction, step)), "none is {step:?} {direction:?}");
        }
        for has_new_commit in [false, true] {
            let deploy = (direction, has_new_commit);
            assert!(deploys.contains(&deploy), "none is Deploying with {deploy:?}");
        }
    }
    // That commit never undoes the drain of a rollback, nor soaks a restored cell.
    for step in [Undraining, Soaking] {
        assert!(steps.contains(&(Forward, step)), "none is {step:?}");
    }
    for kind in [Kind::Talos, Kind::Aks, Kind::Nexus] {
        assert!(upgrades.contains(&kind), "none is in mid-operation on {kind:?}");
    }
}

const JOURNALS: [Journal; 9] = [
    Journal::new("release", Phase::Succeeded, [Good, Good]),
    // A stand-in breaches a gate under the load, so the drain is undone.
    Journal { halts: true, ..Journal::new("overload", Phase::Succeeded, [Good, Good]) },
    // The commit serves errors.
    Journal::new("rollback", Phase::RolledBack, [Start, Start]),
    // The second cell breaches a gate under `RollBackAll`.
    Journal::new("rollback-all", Phase::RolledBack, [Start, Start]),
    // It comes in the second cell's return. One read of the zone fails, which leaves it Pending.
    Journal::new("abort", Phase::Aborted, [Good, Start]),
    Journal::new("aborted-drain", Phase::Aborted, [Start, Start]),
    Journal::upgrade("talos", Kind::Talos),
    Journal::upgrade("aks", Kind::Aks),
    Journal::upgrade("nexus", Kind::Nexus),
];

/// One Release's journal, and how the Release must end from each snapshot in it.
struct Journal {
    name: &'static str,
    platform: Option<Kind>,
    /// Whether a person has to resume it.
    halts: bool,
    phase: Phase,
    branches: [Rev; 2],
}

/// A line of a journal. Cells go by their index.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Event {
    Endpoint { cell: usize, group: Group, enabled: bool, priority: u16 },
    Branch { cell: usize, to: Commit },
    Reconcile { cell: usize, source: bool, token: String },
    Job { cell: usize, name: ObjectName },
    Upgrade { cell: usize, part: PartId, token: String },
    CopesWith { cell: usize, clients: u32 },
    Linger { cell: usize, seconds: Time },
    Snapshot(Snapshot),
}

#[derive(Deserialize)]
struct Snapshot {
    /// The Environment and the Release.
    hub: Value,
    cells: Vec<StoredCell>,
}

/// A cell, and what the promises knew of it from the operator's reads, which no journal has.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredCell {
    state: CellState,
    request_passed: Option<Commit>,
    job_passed: Option<Commit>,
    evidence_from: Time,
}

/// What a replay must arrive at.
#[derive(Deserialize, PartialEq, Debug)]
struct CellState {
    branch: Commit,
    live: Commit,
    applied: bool,
    quarters: usize,
    upgrading: bool,
}

impl CellState {
    fn of(sim: &Sim, index: usize) -> Self {
        let cell = &sim.world.cells[index];
        Self {
            branch: cell.branch.commit(),
            live: cell.live.commit(),
            applied: cell.has_applied_its_branch(),
            quarters: sim.world.quarters(index),
            upgrading: cell.platform.as_ref().is_some_and(|platform| platform.operation.is_some()),
        }
    }
}

impl Journal {
    const fn new(name: &'static str, phase: Phase, branches: [Rev; 2]) -> Self {
        Self { name, platform: None, halts: false, phase, branches }
    }

    const fn upgrade(name: &'static str, kind: Kind) -> Self {
        Self { platform: Some(kind), ..Self::new(name, Phase::Succeeded, [Start, Start]) }
    }

    fn read(&self) -> Vec<(Time, Event)> {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/simulation/stored/38fd1ce");
        let text = std::fs::read_to_string(format!("{folder}/{}.jsonl", self.name)).unwrap();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The world after `events`, with the snapshot in its hub and no Approval.
    fn replay(&self, events: &[(Time, Event)], snapshot: &Snapshot) -> Sim {
        let mut sim = fleet(2);
        sim.audit = Key::new(&AUDIT_KEY);
        if let Some(kind) = self.platform {
            sim.run_on(kind);
        }
        // The hub comes first, since the promises follow a cell's return only under a Release.
        let (environment, release) = open_whole(&snapshot.hub);
        let versions = [&environment.metadata, &release.metadata]
            .map(|metadata| metadata.resource_version.as_ref().unwrap().parse::<u64>().unwrap());
        sim.world.hub.version = versions[0].max(versions[1]);
        sim.world.watch.steps += 1;
        sim.world.watch.may_go_back = release.spec.abort;
        sim.world.hub.environment = Arc::new(environment);
        sim.world.hub.releases.insert("r".into(), Arc::new(release));

        // Without the reads, the promises would take each return for an untested one.
        sim.world.watch.unchecked = true;
        for (second, event) in events {
            while sim.world.now < *second {
                sim.world.tick();
            }
            event.replay(&mut sim);
        }
        sim.world.watch.unchecked = false;
        for (index, stored) in snapshot.cells.iter().enumerate() {
            assert_eq!(CellState::of(&sim, index), stored.state, "the replay went astray");
            let watch = &mut sim.world.watch.cells[index];
            watch.request_passed = stored.request_passed.as_ref().and_then(Rev::of);
            watch.job_passed = stored.job_passed.as_ref().and_then(Rev::of);
            watch.evidence_from = stored.evidence_from;
        }
        sim
    }

    /// Lets a new process take the Release to its end.
    fn finish(&self, sim: &mut Sim) {
        let key = Key::new(&AUDIT_KEY).unwrap();
        let uid = sim.world.hub.releases["r"].metadata.uid.clone().unwrap();
        let stored = sim.status("r").clone();
        assert_eq!(key.verify(&uid, &stored), Ok(()));

        sim.restart(1, 0);
        if self.halts {
            resume_after_overload(sim);
        }
        let status = sim.until_phase("r", self.phase);
        sim.until("a free Environment", |sim| sim.record().claim.is_none());
        // One that has only its outcome left to record has no waits to take over.
        assert_eq!(sim.noted(Reason::TakenOver).len(), usize::from(stored.completed_at.is_none()));
        assert!(sim.world.routing_is_original());
        assert_eq!(sim.world.branches(), self.branches);
        for cell in &sim.world.cells {
            assert!(cell.has_applied_its_branch());
            assert!(cell.platform.iter().all(|platform| {
                !platform.is_halfway() && platform.machines.iter().all(|part| part.version == NEW)
            }));
        }

        // A Release that is ending asks for no Approval, so the digests are compared too.
        assert_eq!(status.approval, stored.approval);
        assert_eq!(status.plan.as_ref().unwrap().digest, stored.approval.unwrap().plan_digest);
        assert!(status.history.starts_with(&stored.history));
        assert_eq!(key.verify(&uid, &status), Ok(()));
    }
}

impl Event {
    fn replay(&self, sim: &mut Sim) {
        let (world, hub) = (&sim.world, &sim.world.hub);
        let spec = &hub.environment.spec;
        let cluster = |cell: usize| spec.cells[cell].cluster.clone();
        let write = match *self {
            Self::Endpoint { cell, ref group, enabled, priority } => {
                let zone = &world.zones[0];
                let list = zone.groups.iter().find(|list| list.group == *group).unwrap();
                let change = EndpointChange {
                    group: group.clone(),
                    cell: cluster(cell).name,
                    from: list.endpoints[cell].setting,
                    to: Setting { enabled, priority },
                };
                Write::Endpoint(zone.name.clone(), change)
            }
            Self::Branch { cell, ref to } => Write::Branch(MoveBranch {
                repository: spec.repository.clone(),
                branch: cluster(cell).branch,
                from: world.cells[cell].branch.commit(),
                to: to.clone(),
            }),
            Self::Reconcile { cell, source, ref token } => {
                let apps = vec![world.cells[cell].flux.kustomizations[0].object.id.clone()];
                let objects =
                    if source { FluxObjects::Source } else { FluxObjects::Kustomizations(apps) };
                Write::Reconcile(Reconcile {
                    cluster: cluster(cell),
                    objects,
                    token: token.clone(),
                })
            }
            Self::Job { cell, ref name } => Write::Job(StartJob {
                cluster: cluster(cell),
                cron_job: serde_json::from_value(json!({"namespace": "shop", "name": "journey"}))
                    .unwrap(),
                name: name.clone(),
                timeout: Duration::seconds(30),
            }),
            Self::Upgrade { cell, ref part, ref token } => {
                let upgrade = hub.releases["r"].spec.upgrade.unwrap();
                Write::Upgrade(StartUpgrade {
                    cluster: cluster(cell),
                    component: upgrade.component,
                    version: upgrade.version,
                    part: part.clone(),
                    token: token.clone(),
                    resumes: world.cells[cell].platform.as_ref().unwrap().paused,
                    safeguard_mode: SafeguardMode::default(),
                    timeout: Duration::seconds(90),
                })
            }
            Self::CopesWith { cell, clients } => return sim.world.cells[cell].copes_with = clients,
            Self::Linger { cell, seconds } => return sim.world.cells[cell].linger = seconds,
            Self::Snapshot(_) => return,
        };
        sim.world.apply(&write).unwrap();
    }
}

/// Each snapshot, with its index among the events.
fn snapshots(events: &[(Time, Event)]) -> impl Iterator<Item = (usize, &Snapshot)> {
    events.iter().enumerate().filter_map(|(index, (_, event))| match event {
        Event::Snapshot(snapshot) => Some((index, snapshot)),
        _ => None,
    })
}

fn open_whole(stored: &Value) -> (Environment, Release) {
    let (environment, release) = serde_json::from_value(stored.clone()).unwrap();
    assert_eq!(json!([environment, release]), *stored);
    (environment, release)
}

/// The halt must outlast the takeover, and end when a person says so.
fn resume_after_overload(sim: &mut Sim) {
    sim.run(100);
    let status = sim.status("r");
    assert_eq!((status.phase, status.reason), (Some(Phase::Halted), Some(Reason::StandInBreached)));
    assert!(sim.world.routing_is_original() && sim.world.moves().is_empty());
    sim.world.cells[1].copes_with = u32::MAX;
    sim.edit("r", |spec| spec.suspend = true);
    sim.until_phase("r", Phase::Suspended);
    sim.edit("r", |spec| spec.suspend = false);
}
