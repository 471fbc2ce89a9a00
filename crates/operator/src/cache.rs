//! What the watches have seen of the hub. It decides whom to wake, and answers the questions that
//! can bear an old answer. No write is ever based on it alone.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use cellwise_api::{Approval, Environment, Release};
use cellwise_engine::world::{EnvironmentSummary, ReleaseSummary};
use tokio::sync::watch;

use crate::{
    gauge_state::{EnvironmentState, ReleaseState},
    key::{Key, ObjectId, ObjectKind},
    lock::lock,
    shard::Shard,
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
pub(crate) struct CachedRelease {
    pub summary: ReleaseSummary,
    pub generation: Option<i64>,
    /// Whether the shard's selector matches its labels.
    pub selected: bool,
    pub gauges: Uncompared<Option<ReleaseState>>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct CachedEnvironment {
    pub summary: Arc<EnvironmentSummary>,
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
            selected: shard.selects(&release.metadata),
            gauges: Uncompared(ReleaseState::of(release)),
        }
    }
}

impl CachedEnvironment {
    pub fn of(environment: &Environment, shard: &Shard) -> Self {
        let claim = environment.status.as_ref().and_then(|status| status.claim.as_ref());
        Self {
            summary: EnvironmentSummary::of(environment).into(),
            claim: claim.map(|claim| claim.name.clone()),
            resource_version: environment.metadata.resource_version.clone(),
            selected: shard.selects(&environment.metadata),
            gauges: Uncompared(EnvironmentState::of(environment)),
        }
    }
}

/// The objects of one kind.
pub(crate) struct Store<T> {
    pub objects: Mutex<BTreeMap<Key, T>>,
    pub synced: watch::Sender<bool>,
}

impl<T> Default for Store<T> {
    fn default() -> Self {
        Self { objects: Mutex::default(), synced: watch::Sender::new(false) }
    }
}

impl<T> Store<T> {
    /// What `pick` makes of the objects in one namespace.
    pub fn in_namespace<U>(&self, namespace: &str, pick: impl Fn(&Key, &T) -> Option<U>) -> Vec<U> {
        let objects = lock(&self.objects);
        let first = Key { namespace: namespace.into(), name: String::new() };
        let inside = objects.range(first..).take_while(|(key, _)| key.namespace == namespace);
        inside.filter_map(|(key, object)| pick(key, object)).collect()
    }
}

#[derive(Default)]
pub(crate) struct Cache {
    pub releases: Store<CachedRelease>,
    pub environments: Store<CachedEnvironment>,
    pub approvals: Store<Approval>,
}

impl Cache {
    fn synced_flags(&self) -> [&watch::Sender<bool>; 3] {
        [&self.releases.synced, &self.environments.synced, &self.approvals.synced]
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

    /// Whether an object is in this operator's shard.
    pub fn owns(&self, ObjectId { kind, key }: &ObjectId) -> bool {
        let is_selected = |key: &Key| {
            lock(&self.environments.objects).get(key).map(|environment| environment.selected)
        };
        match kind {
            ObjectKind::Environment => is_selected(key) == Some(true),
            ObjectKind::Release => {
                let release = lock(&self.releases.objects).get(key).map(|release| {
                    (key.sibling(release.summary.environment.as_str()), release.selected)
                });
                release.is_some_and(|(environment, by_own_labels)| {
                    is_selected(&environment).unwrap_or(by_own_labels)
                })
            }
        }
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
