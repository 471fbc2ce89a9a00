//! Copies the hub's objects of one kind into the cache, and keeps them current.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use cellwise_api::{Phase, Release};
use futures::{Stream, StreamExt};
use kube::{
    Api, Resource,
    core::DeserializeGuard,
    runtime::watcher::{self, Event, watcher},
};
use tokio::{sync::Notify, time::Instant};

use super::complaints::Complaints;
use crate::{
    cache::CachedRelease,
    hub::{Object, without_managed_fields},
    key::Key,
    lock::lock,
    shard::Shard,
    store::Store,
};

/// A running Release's status can be large, so pages are small.
const PAGE_SIZE: u32 = 100;
const RETRY_DELAY: Duration = Duration::from_secs(1);

pub(super) fn paged() -> watcher::Config {
    watcher::Config::default().page_size(PAGE_SIZE)
}

/// A hub may keep thousands of Releases that have ended. So that work can start while those are
/// listed, a second watch follows only the others until then.
pub(super) async fn mirror_releases(
    api: Api<DeserializeGuard<Release>>,
    shard: &Shard,
    store: &Store<CachedRelease>,
    on_change: impl Fn(&Key, Option<&CachedRelease>, Option<&CachedRelease>),
) {
    let to_cached = |release: Release| CachedRelease::of(&release, shard);
    let all_listed = Notify::new();
    let unfinished = async {
        // Only without pages is it answered from the API server's memory, whatever its version.
        let config = watcher::Config { page_size: None, ..paged() };
        let events = watcher(api.clone(), config.fields(&not_final()).any_semantic());
        tokio::select! {
            biased;
            () = all_listed.notified() => {}
            () = mirror(events, store, to_cached, &on_change, || {}) => {}
        }
    };
    let all = mirror(watcher(api.clone(), paged()), store, to_cached, &on_change, || {
        all_listed.notify_one();
    });
    tokio::join!(unfinished, all);
}

/// The field selector for the Releases that have not ended.
fn not_final() -> String {
    Phase::FINAL.map(|phase| format!("status.phase!={phase:?}")).join(",")
}

/// Mirrors one kind into `store`, and reports each change of what is kept of an object. The guard
/// keeps one malformed object from breaking the watch of all.
pub(super) async fn mirror<K: Object, T: Clone + PartialEq>(
    events: impl Stream<Item = watcher::Result<Event<DeserializeGuard<K>>>> + Send,
    store: &Store<T>,
    to_cached: impl Fn(K) -> T,
    on_change: impl Fn(&Key, Option<&T>, Option<&T>),
    on_listed: impl Fn(),
) {
    let set = |key: &Key, new: Option<T>| {
        let old = match &new {
            Some(new) => lock(&store.objects).insert(key.clone(), new.clone()),
            None => lock(&store.objects).remove(key),
        };
        if old != new {
            on_change(key, old.as_ref(), new.as_ref());
        }
    };
    let kind = K::kind(&());
    let read = |object: DeserializeGuard<K>| {
        let key = Key::of(object.meta());
        let object = object.0.inspect_err(|invalid| {
            tracing::error!("{kind} {key} is ignored: {}", invalid.error);
        });
        (key, object.ok().map(without_managed_fields).map(&to_cached))
    };
    let mut events = events.boxed();
    let mut list = BTreeMap::new();
    let mut complaints = Complaints::default();
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init) => list.clear(),
            Ok(Event::InitApply(object)) => {
                let (key, object) = read(object);
                list.extend(object.map(|object| (key, object)));
            }
            Ok(Event::InitDone) => {
                // All at once, so that no pass sees a Drain gone and its successor not yet come.
                let mut keys: BTreeSet<_> = list.keys().cloned().collect();
                let old = std::mem::replace(&mut *lock(&store.objects), std::mem::take(&mut list));
                keys.extend(old.keys().cloned());
                for key in &keys {
                    let new = lock(&store.objects).get(key).cloned();
                    if old.get(key) != new.as_ref() {
                        on_change(key, old.get(key), new.as_ref());
                    }
                }
                store.synced.send_replace(true);
                on_listed();
            }
            Ok(Event::Apply(object)) => {
                let (key, object) = read(object);
                set(&key, object);
            }
            Ok(Event::Delete(object)) => set(&Key::of(object.meta()), None),
            Err(error) => {
                if let Some(warning) = complaints.about(&kind, &error, Instant::now()) {
                    tracing::warn!("{warning}");
                } else {
                    tracing::debug!(%error, "the watch of {kind}s starts again");
                }
                tokio::time::sleep(RETRY_DELAY).await;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{pin::pin, sync::Mutex};

    use axum::{Router, extract::RawQuery, http::StatusCode};
    use futures::stream;
    use serde_json::Value;
    use tokio::time::{sleep, timeout};

    use super::*;
    use crate::fixtures::{page, refusal, release};

    const LONG_LIST: Duration = Duration::from_secs(10);

    type ReleaseEvent = watcher::Result<Event<DeserializeGuard<Release>>>;

    fn guarded(release: &Value) -> DeserializeGuard<Release> {
        serde_json::from_str(&release.to_string()).unwrap()
    }

    fn list_of(releases: &[Value]) -> Vec<ReleaseEvent> {
        let items = releases.iter().map(|release| Event::InitApply(guarded(release)));
        [Event::Init].into_iter().chain(items).chain([Event::InitDone]).map(Ok).collect()
    }

    /// Mirrors the events, and returns the changes that were reported.
    async fn changes(store: &Store<CachedRelease>, events: Vec<ReleaseEvent>) -> Vec<String> {
        let changes = Mutex::new(Vec::new());
        let to_cached = |release: Release| CachedRelease::of(&release, &Shard::default());
        let on_change = |key: &Key, old: Option<&_>, new: Option<&_>| {
            let what = match (old, new) {
                (None, _) => "added",
                (_, None) => "removed",
                (Some(_), Some(_)) => "changed",
            };
            lock(&changes).push(format!("{} {what}", key.name));
        };
        mirror(stream::iter(events), store, to_cached, on_change, || {}).await;
        changes.into_inner().unwrap()
    }

    fn names(store: &Store<CachedRelease>) -> Vec<String> {
        lock(&store.objects).keys().map(|key| key.name.clone()).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn a_list_that_breaks_off_counts_for_nothing() {
        let store = Store::default();
        let mut events = list_of(&[release("gone", "Pending")]);
        *events.last_mut().unwrap() = Err(watcher::Error::NoResourceVersion);
        assert_eq!(changes(&store, events).await, [""; 0]);
        assert!(!*store.synced.borrow());

        let mut events = list_of(&[release("gone", "Pending")]);
        *events.last_mut().unwrap() = Err(watcher::Error::NoResourceVersion);
        events.extend(list_of(&[release("kept", "Pending")]));
        let began = Instant::now();
        assert_eq!(changes(&store, events).await, ["kept added"]);
        assert_eq!(began.elapsed(), RETRY_DELAY);
        assert!(*store.synced.borrow());
    }

    #[tokio::test(start_paused = true)]
    async fn a_new_list_reports_what_the_watch_missed() {
        let store = Store::default();
        changes(&store, list_of(&["ends", "goes", "stays"].map(|name| release(name, "Pending"))))
            .await;
        let later = [
            release("comes", "Pending"),
            release("ends", "Succeeded"),
            release("stays", "Pending"),
        ];
        assert_eq!(
            changes(&store, list_of(&later)).await,
            ["comes added", "ends changed", "goes removed"]
        );
    }

    #[tokio::test(start_paused = true)]
    async fn a_status_write_that_only_the_gauges_show_is_kept_and_not_reported() {
        let store = Store::default();
        let written =
            ["Pending", "Blocked"].map(|phase| Ok(Event::Apply(guarded(&release("one", phase)))));
        assert_eq!(changes(&store, written.into()).await, ["one added"]);
        let phases = store.in_namespace("shop", |_, cached| Some(cached.gauges.0.as_ref()?.phase));
        assert_eq!(phases, [Phase::Blocked]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_malformed_object_is_dropped_like_a_deleted_one_and_the_watch_goes_on() {
        let store = Store::default();
        changes(&store, list_of(&["bad", "deleted"].map(|name| release(name, "Pending")))).await;
        let events = vec![
            Ok(Event::Apply(guarded(&release("bad", "NoSuchPhase")))),
            Ok(Event::Delete(guarded(&release("deleted", "Pending")))),
        ];
        assert_eq!(changes(&store, events).await, ["bad removed", "deleted removed"]);
    }

    /// A hub whose whole list of Releases is slow, and whose list of unfinished ones takes `delay`.
    fn hub(delay: Duration, knows_the_selector: bool) -> Api<DeserializeGuard<Release>> {
        let routes = Router::new().fallback(async move |RawQuery(query): RawQuery| {
            let query = query.unwrap_or_default();
            if query.contains("watch=true") {
                std::future::pending().await
            } else if !query.contains("fieldSelector=status.phase") {
                sleep(LONG_LIST).await;
                page(&[release("finished", "Succeeded"), release("running", "Pending")])
            } else if knows_the_selector {
                sleep(delay).await;
                page(&[release("running", "Pending")])
            } else {
                refusal(StatusCode::BAD_REQUEST, "BadRequest")
            }
        });
        Api::all(kube::Client::new(routes, "shop"))
    }

    /// What is cached before the whole list has arrived, if that counts as synced, and long after.
    async fn early_and_late(api: Api<DeserializeGuard<Release>>) -> (Option<String>, String) {
        let shard = Shard::default();
        let store = Store::default();
        let mut mirroring = pin!(mirror_releases(api, &shard, &store, |_, _, _| {}));
        timeout(LONG_LIST / 2, &mut mirroring).await.unwrap_err();
        let early = store.synced.borrow().then(|| names(&store).join(" "));
        timeout(LONG_LIST * 5, &mut mirroring).await.unwrap_err();
        assert!(*store.synced.borrow());
        (early, names(&store).join(" "))
    }

    #[tokio::test(start_paused = true)]
    async fn work_can_start_before_the_finished_releases_are_listed() {
        let cached = Box::pin(early_and_late(hub(Duration::ZERO, true))).await;
        assert_eq!(cached, (Some("running".into()), "finished running".into()));
    }

    #[tokio::test(start_paused = true)]
    async fn a_late_list_of_the_unfinished_releases_does_not_remove_the_finished() {
        let cached = Box::pin(early_and_late(hub(LONG_LIST * 2, true))).await;
        assert_eq!(cached, (None, "finished running".into()));
    }

    #[tokio::test(start_paused = true)]
    async fn with_a_crd_that_lacks_the_field_selector_the_whole_list_suffices() {
        let cached = Box::pin(early_and_late(hub(Duration::ZERO, false))).await;
        assert_eq!(cached, (None, "finished running".into()));
    }
}
