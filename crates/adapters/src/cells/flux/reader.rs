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
        self.optional(value, field, |value| go_duration(value.as_str()?))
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
        let kind = self.optional(reference, field, |it| it["kind"].as_str())?;
        let id = self.name(object, reference, field)?;
        Some(FluxRef { kind: kind::named(kind)?, id })
    }

    pub(super) fn dependencies(&mut self, object: &Value) -> Vec<ObjectRef> {
        const FIELD: &str = "spec.dependsOn";
        let all = self.items(&object["spec"]["dependsOn"], FIELD);
        all.iter().filter_map(|it| self.name(object, it, FIELD)).collect()
    }

    pub(super) fn settings(
        &mut self,
        object: &Value,
        list: &Value,
        field: &'static str,
    ) -> Vec<ConfigRef> {
        let all = self.items(list, field).iter();
        all.filter_map(|it| config_ref(text(&it["kind"]), self.name(object, it, field)?)).collect()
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
            .find(|it| it["type"] == kind)?;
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
        let (metadata, status) = (&object["metadata"], &object["status"]);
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

/// A duration as Go writes it, with fractions and in any order of units.
fn go_duration(text: &str) -> Option<Duration> {
    let is_number = |c: char| c.is_ascii_digit() || c == '.';
    if text == "0" {
        return Some(Duration::ZERO);
    }
    let (mut rest, mut seconds) = (text, 0.0);
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !is_number(c))?);
        let (unit, tail) = tail.split_at(tail.find(is_number).unwrap_or(tail.len()));
        let units = [
            ("h", 3600.0),
            ("m", 60.0),
            ("s", 1.0),
            ("ms", 1e-3),
            ("us", 1e-6),
            ("µs", 1e-6),
            ("ns", 1e-9),
        ];
        seconds +=
            number.parse::<f64>().ok()? * units.into_iter().find(|(name, _)| *name == unit)?.1;
        rest = tail;
        if rest.is_empty() {
            let millis = std::time::Duration::try_from_secs_f64(seconds).ok()?.as_millis();
            return Some(Duration::millis(u64::try_from(millis).ok()?).min(Duration::MAX));
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn durations_are_read_as_go_writes_them() {
        for (text, millis) in
            [("0", 0), ("1h0m30s", 3_630_000), ("0.5s1m", 60_500), ("1500ms", 1500)]
        {
            assert_eq!(go_duration(text), Some(Duration::millis(millis)), "{text}");
        }
        for text in ["", "5", "m", "-1s", "1d", "1s5", "1..2s"] {
            assert_eq!(go_duration(text), None, "{text}");
        }
    }

    proptest! {
        #[test]
        fn no_duration_makes_it_panic(text in "([0-9.]{0,30}(h|m|s|ms|µs|ns|.)){0,4}") {
            prop_assert!(go_duration(&text) <= Some(Duration::MAX));
        }
    }
}
