//! The key of the audit chain.

use cellwise_adapters::Fence;
use cellwise_api::audit::{KEY_ENTRY, KEY_SECRET, Key};
use cellwise_engine::world::{Failure, FailureKind};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{
    Api,
    api::{ObjectMeta, PostParams},
};

use crate::hub::Hub;

/// Reads the key, or makes it on the first start.
pub(crate) async fn load(hub: &Hub, namespace: &str, fence: &dyn Fence) -> Result<Key, Failure> {
    let api = Api::<Secret>::namespaced(hub.client.clone(), namespace);
    let what = format!("Secret {namespace}/{KEY_SECRET}");
    let secret = if let Some(secret) = hub.call(&what, api.get_opt(KEY_SECRET)).await? {
        secret
    } else {
        let mut key = vec![0; 32];
        let random = rustls::crypto::aws_lc_rs::default_provider().secure_random;
        random.fill(&mut key).map_err(|_| Failure::unavailable("the system has no randomness"))?;
        let secret = Secret {
            metadata: ObjectMeta { name: Some(KEY_SECRET.into()), ..ObjectMeta::default() },
            data: Some([(KEY_ENTRY.into(), ByteString(key))].into()),
            immutable: Some(true),
            ..Secret::default()
        };
        fence.check()?;
        match hub.call(&what, api.create(&PostParams::default(), &secret)).await {
            // Another shard has just made it.
            Err(failure) if failure.kind == FailureKind::Conflict => {
                hub.call(&what, api.get(KEY_SECRET)).await?
            }
            created => created?,
        }
    };
    let key = secret.data.as_ref().and_then(|data| Key::new(&data.get(KEY_ENTRY)?.0));
    key.ok_or_else(|| {
        Failure::refused(format!(
            "{what} needs at least 32 bytes under `{KEY_ENTRY}`; delete it to have one made"
        ))
    })
}
