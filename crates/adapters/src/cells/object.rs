//! What every Kubernetes object has.

use std::collections::BTreeMap;

use cellwise_world::ObjectRef;
use serde_json::Value;

use crate::json::{items, text};

/// An object's condition of this type, if it is True.
pub(super) fn true_condition<'a>(object: &'a Value, kind: &str) -> Option<&'a Value> {
    items(&object["status"]["conditions"])
        .iter()
        .find(|condition| condition["type"] == kind && condition["status"] == "True")
}

pub(super) fn object_ref(object: &Value) -> ObjectRef {
    let field = |name| text(&object["metadata"][name]).to_owned();
    ObjectRef { namespace: field("namespace"), name: field("name") }
}

pub(super) fn labels(object: &Value) -> BTreeMap<String, String> {
    let labels = object["metadata"]["labels"].as_object().into_iter().flatten();
    labels.map(|(key, value)| (key.clone(), text(value).to_owned())).collect()
}
