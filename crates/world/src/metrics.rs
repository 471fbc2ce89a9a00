//! What a metrics backend tells.

/// One series of an instant query. A scalar is one series without labels.
#[derive(Debug, Clone, PartialEq)]
pub struct Series {
    /// Its labels but `__name__`, sorted, as `{a="x", b="y"}`, or `{}`.
    pub labels: String,
    /// Its value, which may be NaN or infinite.
    pub value: f64,
}
