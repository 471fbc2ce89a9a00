//! Writes status as Flux does: the conditions first, and the other fields in a second request.

use anyhow::Result;
use kube::ResourceExt;
use kube::api::{Api, DynamicObject};
use serde_json::{Map, Value, json};

use crate::fakes::controller::requested_at;
use crate::objects::{items, now, patch_status};

#[derive(Clone, Copy)]
pub enum Truth {
    True,
    False,
    Unknown,
}

/// The status of one object during one run.
pub struct Status<'a> {
    api: &'a Api<DynamicObject>,
    object: &'a DynamicObject,
    conditions: Vec<Value>,
    stored_conditions: Vec<Value>,
    fields: Map<String, Value>,
}

impl<'a> Status<'a> {
    pub fn new(api: &'a Api<DynamicObject>, object: &'a DynamicObject) -> Self {
        let conditions = items(&object.data["status"]["conditions"]).to_vec();
        Self { api, object, stored_conditions: conditions.clone(), conditions, fields: Map::new() }
    }

    pub fn has(&self, kind: &str) -> bool {
        self.conditions.iter().any(|condition| condition["type"] == kind)
    }

    pub fn mark(&mut self, kind: &str, truth: Truth, reason: &str, message: &str) {
        let status = match truth {
            Truth::True => "True",
            Truth::False => "False",
            Truth::Unknown => "Unknown",
        };
        let mut new = json!({
            "type": kind, "status": status, "reason": reason, "message": message,
            "observedGeneration": self.object.metadata.generation, "lastTransitionTime": now(),
        });
        match self.conditions.iter_mut().find(|condition| condition["type"] == kind) {
            Some(old) => {
                if ["status", "reason", "message"].iter().all(|field| old[field] == new[field]) {
                    new["lastTransitionTime"] = old["lastTransitionTime"].take();
                }
                *old = new;
            }
            None => self.conditions.push(new),
        }
    }

    pub fn remove(&mut self, kind: &str) {
        self.conditions.retain(|condition| condition["type"] != kind);
    }

    pub fn set(&mut self, field: &str, value: Value) {
        if self.object.data["status"][field] != value {
            self.fields.insert(field.to_owned(), value);
        }
    }

    pub fn observe_generation(&mut self) {
        self.set("observedGeneration", json!(self.object.metadata.generation));
    }

    pub async fn write(&mut self) -> Result<()> {
        let name = self.object.name_any();
        if self.conditions != self.stored_conditions {
            patch_status(self.api, &name, json!({"conditions": self.conditions})).await?;
            self.stored_conditions.clone_from(&self.conditions);
        }
        if !self.fields.is_empty() {
            patch_status(self.api, &name, std::mem::take(&mut self.fields).into()).await?;
        }
        Ok(())
    }

    /// Ends the run. The request that it began with is echoed, whatever the outcome.
    pub async fn finish(mut self) -> Result<()> {
        if let Some(request) = requested_at(self.object) {
            self.set("lastHandledReconcileAt", json!(request));
        }
        self.write().await
    }
}
