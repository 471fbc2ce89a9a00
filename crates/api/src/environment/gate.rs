//! Gates, and the backend that they query.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{SecretRef, minutes, seconds};
use crate::{BaseUrl, Duration, Name, Template, schema::rules};

/// A Prometheus-compatible API.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Metrics {
    /// The address below which `/api/v1/query` lies.
    pub url: BaseUrl,
    /// Any of `username` and `password`, or `bearerToken`; `tenant`, sent as `X-Scope-OrgID`;
    /// and `ca.crt`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<SecretRef>,
    /// How often gates are judged.
    #[serde(default = "seconds::<15>")]
    #[schemars(extend("x-kubernetes-validations" = rules(&[
        ("self.matches('^([0-9]{1,5}h)?([0-9]{1,7}m)?([0-9]{1,8}s)?([0-9]{1,10}ms)?$') && duration(self) >= duration('100ms') && duration(self) <= duration('1h')",
         "use whole units from 100ms to 1h, such as 15s"),
    ])))]
    pub interval: Duration,
    /// How long it takes until a sample can be queried. Gates look this far back.
    #[serde(default = "seconds::<30>")]
    pub delay: Duration,
    /// How long a gate may have no data before its `onLowTraffic` applies, and how long the backend may stay
    /// unreachable before the Release is Halted.
    #[serde(default = "minutes::<5>")]
    pub no_data_timeout: Duration,
}

/// A limit that a new revision must keep.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = rules(&[
    ("has(self.burnRate) != has(self.threshold)", "set exactly one of burnRate and threshold"),
])))]
pub struct Gate {
    /// A name for messages and waivers.
    pub name: Name,
    /// How far back its queries look. It is `$(WINDOW)` in them.
    #[serde(default = "minutes::<2>")]
    pub window: Duration,
    /// How long a breach must last before the gate fails.
    #[serde(default, rename = "for")]
    pub breach_for: Duration,
    /// `Enforce`, or `Warn` to record the verdicts without acting on them.
    #[serde(default)]
    pub mode: GateMode,
    /// What follows `noDataTimeout` of too little traffic, which includes empty and NaN answers:
    /// `Wait`, `Fail`, or `Skip`, which is recorded as skipped.
    #[serde(default)]
    pub on_low_traffic: OnLowTraffic,
    /// A limit on how fast an error budget burns.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub burn_rate: Option<BurnRate>,
    /// A limit on a query's value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub threshold: Option<Threshold>,
}

/// What a gate measures.
#[derive(Debug, Clone, Copy)]
pub enum GateKind<'a> {
    /// A burn rate.
    BurnRate(&'a BurnRate),
    /// A query's value.
    Threshold(&'a Threshold),
}

impl Gate {
    /// What it measures, unless it sets both kinds or neither.
    pub fn kind(&self) -> Option<GateKind<'_>> {
        match (&self.burn_rate, &self.threshold) {
            (Some(burn_rate), None) => Some(GateKind::BurnRate(burn_rate)),
            (None, Some(threshold)) => Some(GateKind::Threshold(threshold)),
            _ => None,
        }
    }
}

/// A limit on `bad / total / (1 - objective / 100)`, for each series of `total`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BurnRate {
    /// The percentage of events that should be good, such as 99.9.
    #[schemars(extend("x-kubernetes-validations" = rules(&[
        ("self > 0.0 && self < 100.0", "use a percentage above 0 and below 100, such as 99.9"),
    ])))]
    pub objective: f64,
    /// The highest burn rate that passes. At 14.4, an hour uses 2% of a 30-day budget.
    #[schemars(range(min = 0))]
    pub max: f64,
    /// A query for the number of bad events in `$(WINDOW)`. An absent series counts as zero.
    pub bad: Template,
    /// A query for the number of all events in `$(WINDOW)`, with the same labels as `bad`.
    pub total: Template,
    /// A series with fewer events than this is judged over a longer window, back to when its
    /// traffic arrived. If that has too few as well, there is too little traffic to judge.
    #[serde(default = "hundred")]
    #[schemars(range(min = 1, max = 1_000_000_000))]
    pub min_events: u32,
}

fn hundred() -> u32 {
    100
}

/// A limit on each series of a query.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = rules(&[
    ("has(self.min) || has(self.max)", "set max, min or both"),
    ("!has(self.min) || !has(self.max) || self.min <= self.max", "set min no higher than max"),
])))]
pub struct Threshold {
    /// The query.
    pub query: Template,
    /// The highest value that passes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max: Option<f64>,
    /// The lowest value that passes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min: Option<f64>,
}

/// Whether a gate's verdict is acted on.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum GateMode {
    /// It is.
    #[default]
    Enforce,
    /// It is only recorded.
    Warn,
}

/// What follows when a gate never has enough traffic.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnLowTraffic {
    /// The gate fails.
    #[default]
    Fail,
    /// The gate is skipped.
    Skip,
    /// The Release halts, and goes on by itself once there is enough. The gate fails only on
    /// evidence: a series that has fallen silent, or more bad events than `minEvents` could hold.
    Wait,
}
