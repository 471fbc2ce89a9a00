//! A cell's Flux: its objects, trimmed to what the engine judges, and the request to reconcile.

mod follower;
mod helm;
mod kind;
mod kustomization;
mod reader;
mod sources;
mod unready;
mod watch;

use cellwise_world::{Failure, FluxRef, FluxRequest, Reconcile};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

pub(crate) use self::sources::git_repository;
use self::{kind::KindApi, reader::REQUESTED_AT};
pub(super) use self::{unready::unready_workloads, watch::FluxWatch};
use super::api::{Api, Write, escape};
use crate::Fence;

/// Flux heeds it only if it equals the request to reconcile.
const RESET_AT: &str = "reconcile.fluxcd.io/resetAt";
const CONCURRENT_WRITES: usize = 8;

pub(super) async fn reconcile(
    api: &Api,
    effect: &Reconcile,
    fence: &dyn Fence,
) -> Result<(), Failure> {
    let ask = |FluxRequest { object: FluxRef { kind, id }, suffix, reset }| async move {
        let value = format!("{}{suffix}", effect.token);
        let mut annotations = json!({REQUESTED_AT: value});
        if reset {
            annotations[RESET_AT] = value.into();
        }
        let path = format!("{}/{}", KindApi::of(kind).within(&id.namespace), escape(&id.name));
        let body = json!({"metadata": {"annotations": annotations}});
        api.write(Write::Patch, &format!("{kind} {id}"), &path, &body, fence).await
    };
    stream::iter(effect.requests()).map(ask).buffered(CONCURRENT_WRITES).try_collect().await
}

#[cfg(test)]
mod tests {
    use cellwise_world::ObjectRef;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn no_damaged_object_makes_it_panic(object in crate::damage::damaged(json!({
            "metadata": {"namespace": "a", "name": "b", "generation": 1, "annotations": {REQUESTED_AT: "now"}},
            "spec": {
                "interval": "1m", "timeout": "1m", "ref": {"branch": "b"},
                "sourceRef": {"kind": "GitRepository", "name": "s"},
                "sources": [{"alias": "a", "kind": "GitRepository", "name": "s"}],
                "chart": {"spec": {"sourceRef": {"kind": "GitRepository", "name": "s"}}},
                "dependsOn": [{"name": "d"}], "valuesFrom": [{"kind": "Secret", "name": "v"}],
            },
            "status": {
                "conditions": [{"type": "Ready", "status": "True", "message": "m", "observedGeneration": 1}],
                "inventory": {"entries": [{"id": "a_b_apps_Deployment"}]},
            },
        }))) {
            let _ = (sources::git_repository(&object), sources::oci_repository(&object));
            let _ = (sources::generator(&object), sources::external_artifact(&object));
            let _ = (helm::chart(&object), helm::release(&object));
            let _ = kustomization::kustomization(&object, &ObjectRef::default());
        }
    }
}
