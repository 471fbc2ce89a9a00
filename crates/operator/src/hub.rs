//! Calls to the hub's API server, each in the lane of its priority and with a timeout.

use std::{fmt::Debug, sync::Arc};

use cellwise_adapters::{Lanes, SharedCalls, Slot, Widths, current_priority, kube_failure};
use cellwise_api::{APPROVAL_POLICY, Duration, FINALIZER, REQUESTER_POLICY, Release};
use cellwise_engine::world::{
    Failure, FailureKind, Priority, in_force_since, requesters_checked_since,
};
use jiff::Timestamp;
use k8s_openapi::{
    NamespaceResourceScope,
    api::admissionregistration::v1::{ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding},
};
use kube::{
    Api, Resource,
    api::{DeleteParams, GetParams, ObjectMeta, Patch, PatchParams, PostParams, Preconditions},
    core::{PartialObjectMeta, Request},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;
use tokio::time::timeout;

use crate::key::Key;

const FIELD_MANAGER: &str = "cellwise-operator";
/// Each call at once is a connection.
const CONCURRENT_CALLS: Widths = Widths { urgent: 8, running: 12, waiting: 4 };

/// A namespaced kind.
pub(crate) trait Object:
    Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + DeserializeOwned
    + Clone
    + Debug
    + Send
    + Sync
    + 'static
{
}

impl<K> Object for K where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
        + DeserializeOwned
        + Clone
        + Debug
        + Send
        + Sync
        + 'static
{
}

/// No decision needs them, and they take more memory than all the rest.
pub(crate) fn without_managed_fields<K: Object>(mut object: K) -> K {
    object.meta_mut().managed_fields = None;
    object
}

#[derive(Clone)]
pub(crate) struct Hub {
    pub client: kube::Client,
    timeout: Duration,
    lanes: Lanes,
    /// The text at each path, if there is an object.
    reads: Arc<SharedCalls<String, Option<Arc<str>>>>,
}

fn describe<K: Object>(key: &Key) -> String {
    format!("{} {key}", K::kind(&()))
}

impl Hub {
    pub fn new(client: kube::Client, timeout: Duration) -> Self {
        Self { client, timeout, lanes: Lanes::new(CONCURRENT_CALLS), reads: Arc::default() }
    }

    pub async fn call<T>(
        &self,
        what: &str,
        call: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, Failure> {
        let _slot = self.turn(what).await?;
        self.send(what, call).await
    }

    async fn turn(&self, what: &str) -> Result<Slot, Failure> {
        // Were these to give up and try again, a long queue could keep its lane full for ever.
        // Each call ahead has a timeout, so the wait ends.
        if current_priority() == Priority::Waiting {
            return Ok(self.lanes.enter().await);
        }
        timeout(self.timeout.into(), self.lanes.enter()).await.map_err(|_| self.late(what))
    }

    async fn send<T>(
        &self,
        what: &str,
        call: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, Failure> {
        let result = timeout(self.timeout.into(), call).await.map_err(|_| self.late(what))?;
        result.map_err(|error| kube_failure(what, &error))
    }

    fn late(&self, what: &str) -> Failure {
        Failure::unavailable(format!("{what}: the hub did not answer within {}", self.timeout))
    }

    /// Reads from the API server. A cache could be older than our own last write.
    pub async fn get<K: Object>(&self, key: &Key) -> Result<Option<K>, Failure> {
        let object = self.read::<K>(&describe::<K>(key), Some(&key.namespace), &key.name).await?;
        Ok(object.map(without_managed_fields))
    }

    /// Callers share a read while it waits for a slot, so none gets one that began before it asked.
    async fn read<K: Resource<DynamicType = ()> + DeserializeOwned>(
        &self,
        what: &str,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<K>, Failure> {
        let request = Request::new(K::url_path(&(), namespace))
            .get(name, &GetParams::default())
            .map_err(|error| kube_failure(what, &kube::Error::BuildRequest(error)))?;
        let path = request.uri().to_string();
        let (hub, about) = (self.clone(), what.to_owned());
        let turn = async move { hub.turn(&about).await };
        let (hub, about) = (self.clone(), what.to_owned());
        let read = async move {
            let read = async {
                match hub.client.request_text(request).await {
                    Err(kube::Error::Api(status)) if status.is_not_found() => Ok(None),
                    text => text.map(|text| Some(Arc::<str>::from(text))),
                }
            };
            hub.send(&about, read).await
        };
        let Some(text) = self.reads.join(path, turn, read).await? else { return Ok(None) };
        serde_json::from_str(&text).map(Some).map_err(|error| {
            Failure::refused(format!(
                "{what} cannot be read: {error}; correct it, and apply this version's CRDs"
            ))
        })
    }

    /// Stores a status unless the object has changed since `version`. Returns its new metadata.
    pub async fn store_status<K: Object>(
        &self,
        key: &Key,
        version: &str,
        status: &impl Serialize,
    ) -> Result<ObjectMeta, Failure> {
        let object = json!({
            "apiVersion": K::api_version(&()),
            "kind": K::kind(&()),
            "metadata": {"name": key.name, "resourceVersion": version},
            "status": status,
        });
        let params =
            PostParams { field_manager: Some(FIELD_MANAGER.into()), ..PostParams::default() };
        let request = Request::new(K::url_path(&(), Some(&key.namespace)));
        let request = request.replace_subresource(
            "status",
            &key.name,
            &params,
            object.to_string().into_bytes(),
        );
        let call = async {
            self.client
                .request::<PartialObjectMeta<K>>(request.map_err(kube::Error::BuildRequest)?)
                .await
        };
        Ok(self.call(&format!("the status of {}", describe::<K>(key)), call).await?.metadata)
    }

    /// Adds or removes our finalizer, unless the object has changed since `meta` was read.
    pub async fn set_finalizer<K: Object>(
        &self,
        key: &Key,
        meta: &ObjectMeta,
        present: bool,
    ) -> Result<(), Failure> {
        let others =
            meta.finalizers.iter().flatten().map(String::as_str).filter(|name| *name != FINALIZER);
        let finalizers: Vec<_> = others.chain(present.then_some(FINALIZER)).collect();
        let patch = Patch::Merge(
            json!({"metadata": {"resourceVersion": meta.resource_version, "finalizers": finalizers}}),
        );
        let params =
            PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
        let api = Api::<K>::namespaced(self.client.clone(), &key.namespace);
        self.call(&describe::<K>(key), api.patch_metadata(&key.name, &params, &patch))
            .await
            .map(drop)
    }

    /// Creates a Release, unless one of its name exists.
    pub async fn create_release(&self, namespace: &str, release: &Release) -> Result<(), Failure> {
        let mut release = release.clone();
        release.metadata.namespace = Some(namespace.into());
        let params =
            PostParams { field_manager: Some(FIELD_MANAGER.into()), ..PostParams::default() };
        let api = Api::<Release>::namespaced(self.client.clone(), namespace);
        let what = describe::<Release>(&Key::of(&release.metadata));
        match self.call(&what, api.create(&params, &release)).await {
            Err(failure) if failure.kind != FailureKind::Conflict => Err(failure),
            _ => Ok(()),
        }
    }

    /// One that is gone, or has another UID, is a success.
    pub async fn delete<K: Object>(&self, key: &Key, uid: &str) -> Result<(), Failure> {
        let same = Preconditions { uid: Some(uid.into()), resource_version: None };
        let params = DeleteParams::default().preconditions(same);
        let api = Api::<K>::namespaced(self.client.clone(), &key.namespace);
        let delete = async {
            match api.delete(&key.name, &params).await {
                Err(kube::Error::Api(status)) if status.is_not_found() || status.is_conflict() => {
                    Ok(())
                }
                result => result.map(drop),
            }
        };
        self.call(&describe::<K>(key), delete).await
    }

    /// Since when every new Approval has had to name its own creator.
    pub async fn approval_policy(&self) -> Result<Option<Timestamp>, Failure> {
        let found = self.policy(APPROVAL_POLICY).await?;
        Ok(found.and_then(|(policy, binding)| in_force_since(&policy, &binding)))
    }

    /// Since when every request and control has had to name its own author.
    pub async fn requester_policy(&self) -> Result<Option<Timestamp>, Failure> {
        match self.policy(REQUESTER_POLICY).await {
            Ok(found) => {
                Ok(found.and_then(|(policy, binding)| requesters_checked_since(&policy, &binding)))
            }
            // An older role may not read it. Names are then unchecked, which stops nothing.
            Err(failure) if failure.kind == FailureKind::Refused => Ok(None),
            Err(failure) => Err(failure),
        }
    }

    /// An admission policy and its binding, if both exist.
    async fn policy(
        &self,
        name: &str,
    ) -> Result<Option<(ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding)>, Failure>
    {
        let what = format!("the admission policy {name}");
        let (policy, binding) = tokio::try_join!(
            self.read::<ValidatingAdmissionPolicy>(&what, None, name),
            self.read::<ValidatingAdmissionPolicyBinding>(&what, None, name),
        )?;
        Ok(policy.zip(binding))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use axum::{Json, Router};
    use cellwise_adapters::with_priority;
    use futures::future::join_all;
    use tokio::time::sleep;

    use super::*;
    use crate::fixtures::{key, release};

    const ANSWER: std::time::Duration = std::time::Duration::from_secs(1);

    /// A hub that is slow, and that gives each answer the number of its request as its version.
    fn slow_hub() -> Hub {
        let requests = Arc::new(AtomicUsize::new(0));
        let routes = Router::new().fallback(move || {
            let number = requests.fetch_add(1, Ordering::SeqCst) + 1;
            async move {
                sleep(ANSWER).await;
                let mut release = release("any", "Pending");
                release["metadata"]["resourceVersion"] = number.to_string().into();
                Json(release)
            }
        });
        Hub::new(kube::Client::new(routes, "shop"), Duration::seconds(30))
    }

    /// The number of the request that answers a read.
    async fn request_for(hub: &Hub, priority: Priority, name: String) -> usize {
        let read = with_priority(priority, hub.get::<Release>(&key(&name))).await;
        read.unwrap().unwrap().metadata.resource_version.unwrap().parse().unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn no_call_waits_for_one_of_a_lower_priority_and_all_are_answered() {
        let hub = &slow_hub();
        let many = |priority: Priority| {
            join_all((0..200).map(move |number| request_for(hub, priority, format!("r{number}"))))
        };
        let later = async |priority| {
            sleep(ANSWER / 2).await;
            request_for(hub, priority, "r199".into()).await
        };
        let (_, running) = tokio::join!(many(Priority::Waiting), later(Priority::Running));
        assert_eq!(running, CONCURRENT_CALLS.waiting + 1);

        let (waiting, _, urgent) =
            tokio::join!(many(Priority::Waiting), many(Priority::Running), later(Priority::Urgent));
        assert_eq!(urgent, 201 + CONCURRENT_CALLS.waiting + CONCURRENT_CALLS.running + 1);
        assert!(waiting.iter().any(|number| *number < urgent));
    }

    #[tokio::test(start_paused = true)]
    async fn callers_share_a_read_but_never_one_that_began_before_they_asked() {
        let hub = &slow_hub();
        let ask = async |delay| {
            sleep(delay).await;
            join_all((0..100).map(|_| request_for(hub, Priority::Waiting, "one".into()))).await
        };
        let (first, second) = tokio::join!(ask(ANSWER / 4), ask(ANSWER / 2));
        assert!(first.iter().max() < second.iter().min());
        assert!(second.iter().all(|number| *number <= CONCURRENT_CALLS.waiting + 1));
    }
}
