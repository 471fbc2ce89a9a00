//! Objects and replies for the unit tests.

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

use crate::key::Key;

pub(crate) fn key(name: &str) -> Key {
    Key { namespace: "shop".into(), name: name.into() }
}

/// A Release in the Environment `prod`.
pub(crate) fn release(name: &str, phase: &str) -> Value {
    json!({
        "apiVersion": "cellwise.dev/v1alpha1", "kind": "Release",
        "metadata": {"namespace": "shop", "name": name, "generation": 1, "resourceVersion": "1"},
        "spec": {"environment": "prod", "commit": "a".repeat(40)},
        "status": {"observedGeneration": 1, "phase": phase},
    })
}

/// An API server's error.
pub(crate) fn refusal(code: StatusCode, reason: &str) -> Response {
    let status =
        json!({"status": "Failure", "code": code.as_u16(), "reason": reason, "message": reason});
    (code, Json(status)).into_response()
}
