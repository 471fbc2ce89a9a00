//! A watch on the objects of one kind.
//!
//! It is not kube's watcher, which does not tell when a broken watch is whole again.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc, time::Duration};

use cellwise_api::FluxKind;
use cellwise_world::{Failure, ObjectRef, Permission};
use hyper::body::Incoming;
use serde_json::Value;
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until, timeout},
};

use super::kind::{self, KindApi};
use crate::{
    cells::{
        api::{Api, OBJECT_LIMIT, REPLY_LIMIT, chunk, escape},
        object::object_ref,
    },
    http::Trouble,
    json::{items, text},
    kubernetes::unreadable,
};

/// After how long the server is asked to end a watch. One that outlasts it is dead, which bounds
/// how long a silent connection can pass for a quiet cell.
const RENEWAL: Duration = Duration::from_secs(20);
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);

/// How often a kind that is absent or forbidden is looked for again.
const RECHECK: Duration = Duration::from_secs(30);

/// What is known of something, once anything is.
pub(super) type Known<T> = Option<Result<T, Failure>>;
/// Boxed, since even a map of one object has room for eleven.
pub(super) type Objects<T> = Result<BTreeMap<ObjectRef, Box<T>>, NotFollowed>;

/// Why a kind is not followed.
#[derive(Clone, Copy)]
pub(super) enum NotFollowed {
    Absent,
    Forbidden,
}

/// Follows the objects of one kind.
pub(super) struct Follower<T> {
    pub(super) api: Arc<Api>,
    pub(super) what: String,
    pub(super) path: String,
    /// The kind, if a Release can do without it.
    pub(super) optional: Option<FluxKind>,
    pub(super) trim: Box<dyn Fn(&Value) -> T + Send + Sync>,
    pub(super) objects: watch::Sender<Known<Objects<T>>>,
}

/// Why the objects have to be listed again.
enum Interruption {
    /// The server has forgotten where the watch was, which is routine.
    Expired,
    Failed(Failure),
}

impl From<Failure> for Interruption {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl<T: Send + Sync> Follower<T> {
    pub(super) async fn run(&self) {
        let mut pause = FIRST_PAUSE;
        loop {
            let started = Instant::now();
            let Err(interruption) = self.follow().await;
            if let Interruption::Failed(failure) = interruption {
                self.objects.send_replace(Some(Err(failure)));
            }
            if started.elapsed() > RENEWAL {
                pause = FIRST_PAUSE;
            }
            sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    /// Why an optional kind cannot be followed.
    async fn obstacle(&self) -> Result<Option<NotFollowed>, Failure> {
        let Some(kind) = self.optional else { return Ok(None) };
        let KindApi { group, plural: resource, .. } = KindApi::of(kind);
        // Discovery is open to every role, so it tells a missing kind from a missing right.
        let served = self.api.get(&self.what, &KindApi::of(kind).discovery()).await?;
        if !items(&served.unwrap_or_default()["resources"])
            .iter()
            .any(|listed| listed["name"] == resource)
        {
            return Ok(Some(NotFollowed::Absent));
        }
        for verb in kind::verbs(kind) {
            if !self.api.allows(&Permission { verb, group, resource, namespace: None }).await? {
                return Ok(Some(NotFollowed::Forbidden));
            }
        }
        Ok(None)
    }

    async fn follow(&self) -> Result<Infallible, Interruption> {
        // The calls are on the heap, so that a task that only waits for events is small.
        while let Some(unseen) = Box::pin(self.obstacle()).await? {
            self.objects.send_replace(Some(Ok(Err(unseen))));
            sleep(RECHECK).await;
        }
        let trim = |object: &Value| (object_ref(object), Box::new((self.trim)(object)));
        let list = Box::pin(self.api.list(&self.what, &self.path, trim)).await?;
        let mut version = list.resource_version;
        let mut listed = Some(list.items);
        loop {
            let path = &self.path;
            let seconds = RENEWAL.as_secs();
            let from = escape(&version);
            let path = format!(
                "{path}watch=true&allowWatchBookmarks=true&timeoutSeconds={seconds}&resourceVersion={from}"
            );
            let earliest_renewal = Instant::now() + FIRST_PAUSE;
            let body = Box::pin(self.api.stream(&self.what, &path)).await?;
            // Only now, or the right to list without the right to watch would look healthy in turns.
            if let Some(items) = listed.take() {
                self.objects.send_replace(Some(Ok(Ok(items.into_iter().collect()))));
            }
            let ended = timeout(RENEWAL + self.api.timeout, self.consume(body, &mut version)).await;
            ended.map_err(|_| self.broken(Trouble::TimedOut))??;
            sleep_until(earliest_renewal).await;
        }
    }

    async fn consume(&self, mut body: Incoming, version: &mut String) -> Result<(), Interruption> {
        let mut line = Vec::new();
        while let Some(chunk) = chunk(&mut body).await.map_err(|trouble| self.broken(trouble))? {
            for part in chunk.split_inclusive(|byte| *byte == b'\n') {
                line.extend_from_slice(part);
                if line.len() > REPLY_LIMIT {
                    return Err(self.broken(Trouble::TooLarge(REPLY_LIMIT)).into());
                }
                if line.ends_with(b"\n") {
                    self.apply(&serde_json::from_slice(&line).unwrap_or_default(), version)?;
                    // Or each idle watch would keep room for the largest object that it has seen.
                    line = Vec::new();
                }
            }
        }
        Ok(())
    }

    fn apply(&self, event: &Value, version: &mut String) -> Result<(), Interruption> {
        let object = &event["object"];
        match text(&event["type"]) {
            "ADDED" | "MODIFIED" => self.store(object_ref(object), Some((self.trim)(object)))?,
            "DELETED" => self.store(object_ref(object), None)?,
            "BOOKMARK" => {}
            "ERROR" if object["code"] == 410 => return Err(Interruption::Expired),
            "ERROR" => return Err(self.broken(Trouble::Broken).into()),
            _ => return Err(unreadable(&self.api.about(&self.what)).into()),
        }
        text(&object["metadata"]["resourceVersion"]).clone_into(version);
        Ok(())
    }

    fn store(&self, id: ObjectRef, object: Option<T>) -> Result<(), Failure> {
        let mut count = 0;
        self.objects.send_modify(|known| {
            let Some(Ok(Ok(objects))) = known else { return };
            match object {
                Some(object) => objects.insert(id, Box::new(object)),
                None => objects.remove(&id),
            };
            count = objects.len();
        });
        if count > OBJECT_LIMIT { Err(self.api.too_many(&self.what)) } else { Ok(()) }
    }

    fn broken(&self, trouble: Trouble) -> Failure {
        trouble.reading(&self.api.about(&self.what))
    }
}
