//! Reading the fields that Flux's kinds share.

use cellwise_api::{Duration, Truth};
use cellwise_world::{Artifact, ConfigRef, FluxCondition, FluxObject, FluxRef, ObjectRef};
use serde_json::Value;

use super::kind;
use crate::{
    cells::object::{labels, object_ref},
    json::text,
};

pub(super) const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";
const MESSAGE_LIMIT: usize = 1024;

/// Reads fields that may be absent, and notes the first that is there but makes no sense.
#[derive(Default)]
pub(super) struct Reader {
    unreadable: Option<&'static str>,
}

impl Reader {
    pub(super) fn need<T>(&mut self, value: Option<T>, field: &'static str) -> Option<T> {
        if value.is_none() {
            self.unreadable.get_or_insert(field);
        }
        value
    }

    fn optional<'a, T>(
        &mut self,
        value: &'a Value,
        field: &'static str,
        read: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Option<T> {
        if value.is_null() { None } else { self.need(read(value), field) }
    }

    pub(super) fn text(&mut self, value: &Value, field: &'static str) -> Option<String> {
        self.optional(value, field, Value::as_str)
            .filter(|text| !text.is_empty())
            .map(str::to_owned)
    }

    pub(super) fn flag(&mut self, value: &Value, field: &'static str) -> bool {
        self.optional(value, field, Value::as_bool).unwrap_or(false)
    }

    fn generation(&mut self, value: &Value, field: &'static str) -> i64 {
        self.optional(value, field, Value::as_i64).unwrap_or(-1)
    }

    pub(super) fn items<'a>(&mut self, value: &'a Value, field: &'static str) -> &'a [Value] {
        self.optional(value, field, Value::as_array).map_or(&[], Vec::as_slice)
    }

    pub(super) fn duration(&mut self, value: &Value, field: &'static str) -> Option<Duration> {
        self.optional(value, field, |value| {
            Some(Duration::parse_go(value.as_str()?)?.min(Duration::MAX))
        })
    }

    /// What `reference` names. Without a namespace, that is in the namespace of `object`.
    pub(super) fn name(
        &mut self,
        object: &Value,
        reference: &Value,
        field: &'static str,
    ) -> Option<ObjectRef> {
        let name = self.need(reference["name"].as_str(), field)?.to_owned();
        let namespace = self.text(&reference["namespace"], field);
        Some(ObjectRef {
            namespace: namespace.unwrap_or_else(|| object_ref(object).namespace),
            name,
        })
    }

    /// What `reference` names, if cellwise reads its kind.
    pub(super) fn flux_ref(
        &mut self,
        object: &Value,
        reference: &Value,
        field: &'static str,
    ) -> Option<FluxRef> {
        let kind = self.optional(reference, field, |reference| reference["kind"].as_str())?;
        let id = self.name(object, reference, field)?;
        Some(FluxRef { kind: kind::named(kind)?, id })
    }

    pub(super) fn dependencies(&mut self, object: &Value) -> Vec<ObjectRef> {
        const FIELD: &str = "spec.dependsOn";
        let all = self.items(&object["spec"]["dependsOn"], FIELD);
        all.iter().filter_map(|reference| self.name(object, reference, FIELD)).collect()
    }

    pub(super) fn settings(
        &mut self,
        object: &Value,
        list: &Value,
        field: &'static str,
    ) -> Vec<ConfigRef> {
        let all = self.items(list, field).iter();
        all.filter_map(|reference| {
            config_ref(text(&reference["kind"]), self.name(object, reference, field)?)
        })
        .collect()
    }

    /// The revision of `status.artifact`, and the rest of it.
    pub(super) fn artifact(&mut self, object: &Value) -> (Option<String>, Option<Artifact>) {
        const FIELD: &str = "status.artifact";
        let artifact = &object["status"]["artifact"];
        let url = self.text(&artifact["url"], FIELD).unwrap_or_default();
        let rest = self.text(&artifact["digest"], FIELD).map(|digest| Artifact { digest, url });
        (self.text(&artifact["revision"], FIELD), rest)
    }

    pub(super) fn condition(&mut self, object: &Value, kind: &str) -> Option<FluxCondition> {
        const FIELD: &str = "status.conditions";
        let condition = self
            .items(&object["status"]["conditions"], FIELD)
            .iter()
            .find(|condition| condition["type"] == kind)?;
        let message = text(&condition["message"]);
        Some(FluxCondition {
            status: self.need(serde::Deserialize::deserialize(&condition["status"]).ok(), FIELD)?,
            reason: text(&condition["reason"]).to_owned(),
            message: message[..message.floor_char_boundary(MESSAGE_LIMIT)].to_owned(),
            observed_generation: self.generation(&condition["observedGeneration"], FIELD),
        })
    }

    /// The common fields. An object with a field that could not be read is never Ready.
    pub(super) fn finish(mut self, object: &Value) -> FluxObject {
        let metadata = &object["metadata"];
        let status = &object["status"];
        let mut common = FluxObject {
            id: object_ref(object),
            labels: labels(object),
            generation: self
                .need(metadata["generation"].as_i64(), "metadata.generation")
                .unwrap_or(0),
            observed_generation: self
                .generation(&status["observedGeneration"], "status.observedGeneration"),
            suspended: self.flag(&object["spec"]["suspend"], "spec.suspend"),
            deleting: !metadata["deletionTimestamp"].is_null(),
            requested_at: self.text(&metadata["annotations"][REQUESTED_AT], "metadata.annotations"),
            handled_at: self
                .text(&status["lastHandledReconcileAt"], "status.lastHandledReconcileAt"),
            ready: self.condition(object, "Ready"),
            reconciling: self.condition(object, "Reconciling"),
            stalled: self.condition(object, "Stalled"),
        };
        if let Some(field) = self.unreadable {
            common.ready = Some(FluxCondition {
                status: Truth::False,
                reason: "Unreadable".into(),
                message: format!("cellwise cannot read its {field}; correct that field"),
                observed_generation: common.generation,
            });
        }
        common
    }
}

pub(super) fn config_ref(kind: &str, id: ObjectRef) -> Option<ConfigRef> {
    match kind {
        "ConfigMap" => Some(ConfigRef::ConfigMap(id)),
        "Secret" => Some(ConfigRef::Secret(id)),
        _ => None,
    }
}
