//! A small controller loop for the fakes: one watch, and one worker for each object.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use kube::ResourceExt;
use kube::api::{Api, ApiResource, DynamicObject};
use kube::runtime::watcher::{self, Event, watcher};
use serde_json::Value;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::objects::{Objects, text};
use crate::shared::Shared;

pub const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";
const RETRY: Duration = Duration::from_millis(500);

/// The namespace and name of an object.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn of(object: &DynamicObject) -> Self {
        Self { namespace: object.namespace().unwrap_or_default(), name: object.name_any() }
    }
}

/// The object that `reference` names, in the namespace of `from` unless it gives its own.
pub fn referent(reference: &Value, from: &Key) -> Key {
    let namespace = reference["namespace"].as_str().unwrap_or(&from.namespace).to_owned();
    Key { namespace, name: text(&reference["name"]).to_owned() }
}

/// When to look at an object again, if nothing wakes its worker before.
pub enum Next {
    After(Duration),
    OnChange,
}

pub trait Reconciler: Send + Sync + 'static {
    fn kind() -> ApiResource;

    fn reconcile(
        &self,
        api: &Api<DynamicObject>,
        object: &DynamicObject,
    ) -> impl Future<Output = Result<Next>> + Send;

    /// Called when an object no longer exists.
    fn forget(&self, _key: &Key) {}
}

/// The value of the annotation that asks Flux to reconcile.
pub fn requested_at(object: &DynamicObject) -> Option<&String> {
    object.annotations().get(REQUESTED_AT)
}

/// What must change for a worker to wake. Status is not part of it.
type Fingerprint = (Option<String>, Option<i64>, Option<String>);

/// The workers of one controller. A wake-up during a run causes one more run after it.
#[derive(Clone, Default)]
pub struct Queue(Shared<HashMap<Key, Arc<Notify>>>);

impl Queue {
    pub fn wake(&self, key: &Key) {
        if let Some(worker) = self.0.lock().get(key) {
            worker.notify_one();
        }
    }

    pub fn start<R: Reconciler>(&self, objects: &Objects, reconciler: R) {
        tokio::spawn(self.clone().watch(objects.clone(), Arc::new(reconciler)));
    }

    async fn watch<R: Reconciler>(self, objects: Objects, reconciler: Arc<R>) {
        let mut seen: HashMap<Key, Option<Fingerprint>> = HashMap::new();
        let mut events = watcher(objects.all(&R::kind()), watcher::Config::default()).boxed();
        while let Some(event) = events.next().await {
            let (key, fingerprint) = match event {
                Ok(Event::Apply(object) | Event::InitApply(object)) => {
                    let request = requested_at(&object).cloned();
                    (Key::of(&object), Some((object.uid(), object.metadata.generation, request)))
                }
                Ok(Event::Delete(object)) => (Key::of(&object), None),
                Ok(Event::Init | Event::InitDone) => continue,
                Err(_) => {
                    sleep(RETRY).await;
                    continue;
                }
            };
            match seen.insert(key.clone(), fingerprint.clone()) {
                Some(before) if before == fingerprint => {}
                Some(_) => self.wake(&key),
                None => {
                    let wake = Arc::new(Notify::new());
                    self.0.lock().insert(key.clone(), Arc::clone(&wake));
                    let api = objects.within(&key.namespace, &R::kind());
                    tokio::spawn(work(api, key, wake, Arc::clone(&reconciler)));
                }
            }
        }
    }
}

async fn work<R: Reconciler>(api: Api<DynamicObject>, key: Key, wake: Arc<Notify>, fake: Arc<R>) {
    loop {
        let next = match api.get_opt(&key.name).await {
            Ok(Some(object)) => fake.reconcile(&api, &object).await,
            Ok(None) => {
                fake.forget(&key);
                Ok(Next::OnChange)
            }
            Err(error) => Err(error.into()),
        };
        let next = next.unwrap_or_else(|error| {
            tracing::debug!("fake controller of {} {}: {error:#}", R::kind().kind, key.name);
            Next::After(RETRY)
        });
        match next {
            Next::After(delay) => drop(timeout(delay, wake.notified()).await),
            Next::OnChange => wake.notified().await,
        }
    }
}
