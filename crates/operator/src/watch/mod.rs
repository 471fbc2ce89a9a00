//! Keeps the cache current, and wakes whoever a change concerns.

mod complaints;
mod controls;
pub(crate) mod leases;
mod mirror;

use std::{sync::Arc, time::Duration};

use cellwise_adapters::Scope;
use cellwise_api::{Approval, Environment};
use kube::runtime::watcher::watcher;
use tokio::sync::mpsc;

use self::{
    controls::mirror_controls,
    mirror::{mirror, mirror_releases, paged},
};
use crate::{
    cache::{Cache, CachedEnvironment},
    key::Key,
    shard::Shard,
    tasks::{Reconciler, Tasks},
    wake,
};

/// A kind that the hub lacks is asked for again after each `poll`.
pub(crate) async fn everything<R: Reconciler>(
    client: kube::Client,
    shard: Shard,
    poll: Duration,
    cache: Arc<Cache>,
    tasks: Arc<Tasks<R>>,
    mut flux_changes: mpsc::UnboundedReceiver<Scope>,
) {
    // Until the tasks have started, working out whom to wake would be wasted on every object listed.
    let releases = mirror_releases(shard.api(&client), &shard, &cache.releases, |key, old, new| {
        if tasks.are_started() {
            tasks.interrupt_each(wake::told_to_yield(&cache, key, old, new));
            tasks.wake_each(wake::after_release_change(&cache, key, old, new));
        }
    });
    let environments = mirror(
        watcher(shard.api(&client), paged()),
        &cache.environments,
        |environment: Environment| {
            cache.sharding.environment_seen(&environment.metadata, &shard);
            CachedEnvironment::of(&environment, &shard)
        },
        |key, old, new| {
            if new.is_none() {
                cache.sharding.environment_gone(key);
            }
            if tasks.are_started() {
                tasks.wake_each(wake::after_environment_change(&cache, key, old, new));
            }
        },
        || {},
    );
    let approvals = mirror(
        watcher(shard.api(&client), paged()),
        &cache.approvals,
        |approval: Approval| approval,
        |key, _, new| {
            if let Some(approval) = new {
                tasks
                    .wake_each(wake::release(&cache, &key.sibling(approval.spec.release.as_str())));
            }
        },
        || {},
    );
    let wake_all = || tasks.wake_each(wake::at_start(&cache));
    let drains = mirror_controls(
        shard.api(&client),
        &cache.drains,
        poll,
        |old, new| {
            let concerned = wake::after_drain_change(&cache, old, new);
            if wake::is_urgent(old, new) {
                tasks.interrupt_each(concerned);
            } else {
                tasks.wake_each(concerned);
            }
        },
        wake_all,
    );
    let freezes = mirror_controls(
        shard.api(&client),
        &cache.freezes,
        poll,
        |old, new| tasks.wake_each(wake::after_freeze_change(&cache, old, new)),
        wake_all,
    );
    let moves = mirror_controls(
        shard.api(&client),
        &cache.moves,
        poll,
        |old, new| tasks.wake_each(wake::after_control_change(&cache, [old, new])),
        wake_all,
    );
    let flux = async {
        while let Some(Scope { namespace, environment }) = flux_changes.recv().await {
            tasks.wake_each(wake::claim_holder(&cache, &Key { namespace, name: environment }));
        }
    };
    tokio::join!(releases, environments, approvals, drains, freezes, moves, flux);
}
