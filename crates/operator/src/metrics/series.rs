//! Labels, and the writing of one metric's series.

use std::fmt;

use prometheus_client::{
    encoding::{DescriptorEncoder, EncodeMetric},
    metrics::TypedMetric,
};

use crate::key::Key;

pub(super) type Labels = Vec<(&'static str, String)>;

/// The labels that name an Environment, and then `more`.
pub(super) fn environment_labels(environment: &Key, more: &[(&'static str, &str)]) -> Labels {
    let own = [("namespace", &*environment.namespace), ("environment", &*environment.name)];
    own.iter().chain(more).map(|(name, value)| (*name, (*value).to_owned())).collect()
}

/// An enum's value as the API spells it.
pub(super) fn label_value(value: impl fmt::Debug) -> String {
    format!("{value:?}")
}

pub(super) fn encode<M: EncodeMetric + TypedMetric>(
    encoder: &mut DescriptorEncoder,
    name: &str,
    help: &str,
    series: impl IntoIterator<Item = (Labels, M)>,
) -> fmt::Result {
    let mut family = encoder.encode_descriptor(name, help, None, M::TYPE)?;
    for (labels, metric) in series {
        if labels.is_empty() {
            return metric.encode(family);
        }
        metric.encode(family.encode_family(&labels)?)?;
    }
    Ok(())
}
