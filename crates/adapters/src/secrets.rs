//! Secrets, read when they are used so that rotation needs no restart.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex},
    time::Duration,
};

use base64::prelude::{BASE64_STANDARD, Engine};
use cellwise_api::{ObjectName, SecretRef};
use cellwise_world::Failure;
use futures::future::{BoxFuture, FutureExt, Shared};
use k8s_openapi::api::core::v1 as core;
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout},
};

use crate::{
    Scope,
    cache::{Version, lock},
    kube_failure,
    redact::Redactor,
};

/// How long a read is reused, counted from its start.
const REUSE: Duration = Duration::from_secs(10);
/// The same for one that failed, since someone may be waiting to see it mended.
const REUSE_FAILURE: Duration = Duration::from_secs(2);
const CONCURRENT_READS: usize = 8;

/// The keys and values of a Secret.
pub type SecretData = BTreeMap<String, Vec<u8>>;

/// Where Secrets come from.
pub trait SecretSource: Send + Sync {
    /// A Secret, if it exists.
    fn read<'a>(
        &'a self,
        namespace: &'a str,
        name: &'a ObjectName,
    ) -> BoxFuture<'a, Result<Option<SecretData>, Failure>>;
}

impl SecretSource for kube::Client {
    fn read<'a>(
        &'a self,
        namespace: &'a str,
        name: &'a ObjectName,
    ) -> BoxFuture<'a, Result<Option<SecretData>, Failure>> {
        let api = kube::Api::<core::Secret>::namespaced(self.clone(), namespace);
        Box::pin(async move {
            let secret = api.get_opt(name.as_str()).await;
            let secret = secret
                .map_err(|error| kube_failure(&format!("Secret {namespace}/{name}"), &error))?;
            Ok(secret.map(|secret| {
                secret.data.into_iter().flatten().map(|(key, value)| (key, value.0)).collect()
            }))
        })
    }
}

type Read = Shared<BoxFuture<'static, Result<Arc<Secret>, Failure>>>;
type Reads = HashMap<(String, ObjectName), (Instant, Read)>;

#[derive(Clone)]
pub(crate) struct Secrets {
    source: Arc<dyn SecretSource>,
    timeout: Duration,
    recent: Arc<Mutex<Reads>>,
    turns: Arc<Semaphore>,
}

impl Secrets {
    pub(crate) fn new(source: Arc<dyn SecretSource>, timeout: Duration) -> Self {
        Self {
            source,
            timeout,
            recent: Arc::default(),
            turns: Arc::new(Semaphore::new(CONCURRENT_READS)),
        }
    }

    pub(crate) async fn get(
        &self,
        scope: &Scope,
        name: &ObjectName,
    ) -> Result<Arc<Secret>, Failure> {
        let read = {
            let mut recent = lock(&self.recent);
            let now = Instant::now();
            recent.retain(|_, (started, read)| {
                now < *started
                    + if matches!(read.peek(), Some(Err(_))) { REUSE_FAILURE } else { REUSE }
            });
            let entry = recent.entry((scope.namespace.clone(), name.clone()));
            entry.or_insert_with(|| (Instant::now(), self.read(scope, name))).1.clone()
        };
        read.await
    }

    /// The Secret, or an empty one if none is named.
    pub(crate) async fn optional(
        &self,
        scope: &Scope,
        named: Option<&SecretRef>,
    ) -> Result<Arc<Secret>, Failure> {
        match named {
            Some(secret) => self.get(scope, &secret.name).await,
            None => Ok(Arc::new(Secret {
                title: "a Secret named by secretRef".into(),
                data: SecretData::new(),
            })),
        }
    }

    fn read(&self, scope: &Scope, name: &ObjectName) -> Read {
        let source = Arc::clone(&self.source);
        let limit = self.timeout;
        let namespace = scope.namespace.clone();
        let name = name.clone();
        let turns = Arc::clone(&self.turns);
        let read = async move {
            let in_turn = async {
                let _turn = turns.acquire().await;
                source.read(&namespace, &name).await
            };
            let title = format!("Secret {namespace}/{name}");
            let Ok(data) = timeout(limit, in_turn).await else {
                return Err(Failure::unavailable(format!(
                    "{title}: the hub did not answer within {limit:?}"
                )));
            };
            match data? {
                Some(data) => Ok(Arc::new(Secret { title, data })),
                None => Err(Failure::refused(format!("{title} does not exist; create it"))),
            }
        };
        // A task, so that one whose callers have left gives up its turn.
        let lost = |_| Err(Failure::unavailable("the read of a Secret was interrupted"));
        tokio::spawn(read).map(move |ended| ended.unwrap_or_else(lost)).boxed().shared()
    }
}

/// A Secret. It displays as its kind and name, and deliberately has no `Debug`.
pub(crate) struct Secret {
    title: String,
    data: SecretData,
}

impl std::fmt::Display for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.title)
    }
}

impl Secret {
    pub(crate) fn version(&self) -> Version {
        Version::of(self.entries().flat_map(|(key, value)| [key.as_bytes(), value]))
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.data.iter().map(|(key, value)| (key.as_str(), value.as_slice()))
    }

    /// A value, unless it is missing or empty.
    pub(crate) fn bytes(&self, key: &str) -> Option<&[u8]> {
        self.data.get(key).map(Vec::as_slice).filter(|value| !value.is_empty())
    }

    pub(crate) fn required(&self, key: &str) -> Result<&[u8], Failure> {
        self.bytes(key).ok_or_else(|| self.lacks(key))
    }

    /// A value that must be one line of text. The line ending that `echo` leaves is dropped.
    pub(crate) fn line(&self, key: &str) -> Result<Option<&str>, Failure> {
        let Some(bytes) = self.bytes(key) else { return Ok(None) };
        let text = str::from_utf8(bytes).map(|text| text.trim_end_matches(['\r', '\n']));
        match text {
            Ok(text) if !text.contains(char::is_control) => Ok(Some(text)),
            _ => Err(self.invalid(key, "one line of text")),
        }
    }

    pub(crate) fn required_line(&self, key: &str) -> Result<&str, Failure> {
        self.line(key)?.ok_or_else(|| self.lacks(key))
    }

    pub(crate) fn lacks(&self, key: &str) -> Failure {
        Failure::refused(format!("{self} has no value for the key {key}; add one"))
    }

    pub(crate) fn invalid(&self, key: &str, expected: &str) -> Failure {
        Failure::refused(format!("the key {key} of {self} cannot be used; set it to {expected}"))
    }

    /// The `Authorization` header for `bearerToken`, or else for `username` and `password`.
    pub(crate) fn authorization(&self, redactor: &mut Redactor) -> Result<Option<String>, Failure> {
        if let Some(token) = self.line("bearerToken")? {
            redactor.add(token);
            return Ok(Some(format!("Bearer {token}")));
        }
        if self.bytes("username").is_none() && self.bytes("password").is_none() {
            return Ok(None);
        }
        let username = self.required_line("username")?;
        let password = self.required_line("password")?;
        let encoded = BASE64_STANDARD.encode(format!("{username}:{password}"));
        redactor.add(password);
        redactor.add(&encoded);
        Ok(Some(format!("Basic {encoded}")))
    }
}
