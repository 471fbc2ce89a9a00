//! What the watches have seen of the hub. It decides whom to wake, and answers the questions that
//! can bear an old answer. No write is ever based on it alone.

use std::sync::Arc;

use cellwise_api::{Approval, Drain, Environment, Freeze, Move, Reason, Release};
use cellwise_engine::{
    priority,
    world::{
        Bearing, Controls, EnvironmentSummary, FinishedRelease, Priority, ReleaseSummary,
        RepositoryAddresses, is_managed,
    },
};
use jiff::Timestamp;
use tokio::sync::watch;

use crate::{
    control::ControlStore,
    gauge_state::{EnvironmentState, ReleaseState},
    key::{Key, ObjectId, ObjectKind},
    lock::lock,
    shard::Shard,
    sharding::Sharding,
    store::Store,
};

/// Kept current, but left out of the comparison that decides whom to wake.
#[derive(Debug, Clone)]
pub(crate) struct Uncompared<T>(pub T);

impl<T> PartialEq for Uncompared<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

#[derive(Debug, Clone, PartialEq)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent")]
pub(crate) struct CachedRelease {
    pub summary: ReleaseSummary,
    pub generation: Option<i64>,
    /// Boxed, since few Releases have one.
    pub bearing: Option<Box<Bearing>>,
    pub aborts_now: bool,
    /// One that stops waiting for its time may have yielded to a Release that rests in the queue.
    pub awaits_window: bool,
    pub completed_at: Option<Timestamp>,
    pub is_managed: bool,
    /// Whether the shard's selector matches its labels.
    pub selected: bool,
    pub gauges: Uncompared<Option<ReleaseState>>,
    pub priority: Uncompared<Priority>,
    /// All of it, while it waits for its turn.
    pub queued: Uncompared<Option<Arc<Release>>>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct CachedEnvironment {
    pub summary: Arc<EnvironmentSummary>,
    pub addresses: Arc<RepositoryAddresses>,
    pub claim: Option<String>,
    pub resource_version: Option<String>,
    pub selected: bool,
    pub gauges: Uncompared<EnvironmentState>,
}

impl CachedRelease {
    pub fn of(release: &Release, shard: &Shard) -> Self {
        Self {
            summary: ReleaseSummary::of(release),
            generation: release.metadata.generation,
            bearing: Bearing::of(release).map(Box::new),
            aborts_now: release.spec.abort_now,
            awaits_window: matches!(
                release.status.as_ref().and_then(|status| status.reason),
                Some(Reason::OutsideWindow | Reason::Frozen)
            ),
            completed_at: release
                .status
                .as_ref()
                .filter(|status| status.is_final())
                .and_then(|status| status.completed_at),
            is_managed: is_managed(&release.metadata),
            selected: shard.selects(&release.metadata),
            gauges: Uncompared(ReleaseState::of(release)),
            priority: Uncompared(priority::of_release(release, release.status.as_ref())),
            queued: Uncompared(priority::is_queued(release).then(|| Arc::new(release.clone()))),
        }
    }
}

impl CachedEnvironment {
    pub fn of(environment: &Environment, shard: &Shard) -> Self {
        let claim = environment.status.as_ref().and_then(|status| status.claim.as_ref());
        Self {
            summary: EnvironmentSummary::of(environment).into(),
            addresses: RepositoryAddresses::of(environment).into(),
            claim: claim.map(|claim| claim.name.clone()),
            resource_version: environment.metadata.resource_version.clone(),
            selected: shard.selects(&environment.metadata),
            gauges: Uncompared(EnvironmentState::of(environment)),
        }
    }
}

#[derive(Default)]
pub(crate) struct Cache {
    pub releases: Store<CachedRelease>,
    pub environments: Store<CachedEnvironment>,
    pub approvals: Store<Approval>,
    pub drains: ControlStore<Drain>,
    pub freezes: ControlStore<Freeze>,
    pub moves: ControlStore<Move>,
    pub sharding: Sharding,
}

impl Cache {
    fn synced_flags(&self) -> [&watch::Sender<bool>; 6] {
        [
            &self.releases.synced,
            &self.environments.synced,
            &self.approvals.synced,
            &self.drains.listed.synced,
            &self.freezes.listed.synced,
            &self.moves.listed.synced,
        ]
    }

    pub fn is_synced(&self) -> bool {
        self.synced_flags().iter().all(|synced| *synced.borrow())
    }

    pub async fn synced(&self) {
        for flag in self.synced_flags() {
            // It fails only without a sender, and `self` holds that.
            drop(flag.subscribe().wait_for(|synced| *synced).await);
        }
    }

    pub fn environment(&self, key: &Key) -> Option<CachedEnvironment> {
        lock(&self.environments.objects).get(key).cloned()
    }

    /// Whether an Environment is in this operator's shard and not left to another, if it exists.
    fn is_selected(&self, environment: &Key) -> Option<bool> {
        let selected = lock(&self.environments.objects).get(environment)?.selected;
        Some(selected && !self.sharding.yields(environment))
    }

    /// Those that name no Environment are in every shard, so that one of them says so and lets them go.
    pub fn owns_controls_of(&self, environment: &Key) -> bool {
        self.is_selected(environment).unwrap_or(true)
    }

    /// Whether an object is in this operator's shard.
    pub fn owns(&self, ObjectId { kind, key }: &ObjectId) -> bool {
        let owns_control = |environment: Key| self.owns_controls_of(&environment);
        match kind {
            ObjectKind::Environment => self.is_selected(key) == Some(true),
            ObjectKind::Drain => self.drains.environment(key).is_some_and(owns_control),
            ObjectKind::Freeze => self.freezes.environment(key).is_some_and(owns_control),
            ObjectKind::Release => {
                let release = lock(&self.releases.objects).get(key).map(|release| {
                    (key.sibling(release.summary.environment.as_str()), release.selected)
                });
                release.is_some_and(|(environment, by_own_labels)| {
                    self.is_selected(&environment).unwrap_or(by_own_labels)
                })
            }
        }
    }

    /// The priority with which a pass over an object begins.
    pub fn priority(&self, ObjectId { kind, key }: &ObjectId) -> Priority {
        let of_routing = |environment: &Key| {
            let drains = self.drains.of(environment).unwrap_or_default();
            drains.iter().map(|drain| priority::of_drain(drain)).min().unwrap_or(Priority::Running)
        };
        match kind {
            ObjectKind::Environment => of_routing(key),
            ObjectKind::Drain => {
                self.drains.environment(key).as_ref().map_or(Priority::Running, of_routing)
            }
            ObjectKind::Freeze => Priority::Running,
            ObjectKind::Release => {
                let release = lock(&self.releases.objects).get(key).map(|release| {
                    (key.sibling(release.summary.environment.as_str()), release.priority.0)
                });
                let Some((environment, own)) = release else { return Priority::Waiting };
                if self.holder(&environment).as_ref() == Some(key) {
                    own.min(of_routing(&environment))
                } else {
                    own
                }
            }
        }
    }

    /// The Release that has claimed an Environment, unless it has ended or is gone.
    pub fn holder(&self, environment: &Key) -> Option<Key> {
        let claim = lock(&self.environments.objects).get(environment)?.claim.clone()?;
        let key = environment.sibling(&claim);
        let has_ended = lock(&self.releases.objects).get(&key)?.summary.is_final();
        (!has_ended).then_some(key)
    }

    /// A Release that was last seen to wait for its turn.
    pub fn queued(&self, key: &Key) -> Option<Arc<Release>> {
        lock(&self.releases.objects).get(key)?.queued.0.clone()
    }

    /// What people have asked of an Environment.
    pub fn controls(&self, environment: &Key) -> Controls {
        let bearings = self.releases.in_namespace(&environment.namespace, |_, release| {
            let bearing = release.bearing.as_deref()?;
            (release.summary.environment.as_str() == environment.name).then(|| bearing.clone())
        });
        Controls::new(self.drains.of(environment), self.freezes.of(environment), bearings)
            .with_moves(self.moves.of(environment))
    }

    /// An Environment's Releases that have ended and need no further pass.
    pub fn finished(&self, environment: &Key) -> Vec<FinishedRelease> {
        self.releases.in_namespace(&environment.namespace, |_, release| {
            let is_own = release.summary.environment.as_str() == environment.name;
            FinishedRelease::new(
                &release.summary,
                release.completed_at.filter(|_| is_own)?,
                release.is_managed,
            )
        })
    }

    /// What `pick` makes of an Environment's Releases.
    pub fn releases_of<U>(
        &self,
        environment: &Key,
        pick: impl Fn(&Key, &ReleaseSummary) -> Option<U>,
    ) -> Vec<U> {
        self.releases.in_namespace(&environment.namespace, |key, release| {
            (release.summary.environment.as_str() == environment.name)
                .then(|| pick(key, &release.summary))?
        })
    }
}
