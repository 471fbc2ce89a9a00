//! Naming series by their labels.

use std::{borrow::Cow, collections::BTreeMap, fmt, str::FromStr};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::json;

/// Selects the series that have all of these labels.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SeriesSelector(pub BTreeMap<String, String>);

impl SeriesSelector {
    /// Whether it selects a series whose labels are written as `{a="x", b="y"}`.
    pub fn selects(&self, labels: &str) -> bool {
        // A quote within a value is escaped, so a value cannot pass for a label.
        let has = |(name, value): (&String, &String)| {
            let pair = format!("{name}={value:?}");
            labels.match_indices(&pair).any(|(at, _)| {
                let before = &labels[..at];
                before == "{" || before.ends_with("\", ")
            })
        };
        !self.0.is_empty() && self.0.iter().all(has)
    }
}

impl FromStr for SeriesSelector {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let label = |pair: &str| {
            let (name, value) = pair.split_once('=')?;
            let (name, value) = (name.trim(), value.trim().trim_matches('"'));
            let is_name = |c: char| c.is_alphanumeric() || "_.-/".contains(c);
            (!name.is_empty() && name.chars().all(is_name) && !value.starts_with(['~', '=']))
                .then(|| (name.to_owned(), value.to_owned()))
                .filter(|(_, value)| !value.is_empty())
        };
        let pairs = text.trim().trim_start_matches('{').trim_end_matches('}').split(',');
        pairs.map(label).collect::<Option<_>>().map(Self).ok_or(
            "write exact labels as name=value, with commas between those of one series, such as app=legacy",
        )
    }
}

impl fmt::Display for SeriesSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs: Vec<_> =
            self.0.iter().map(|(name, value)| format!("{name}={value:?}")).collect();
        write!(f, "{{{}}}", pairs.join(", "))
    }
}

impl JsonSchema for SeriesSelector {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "SeriesSelector".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let value = json!({"type": "string", "minLength": 1, "maxLength": 256});
        json_schema!({"type": "object", "minProperties": 1, "maxProperties": 8, "additionalProperties": value})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_selects_by_whole_names_and_values() {
        let selector: SeriesSelector = "app=legacy, zone=a".parse().unwrap();
        assert_eq!(selector.to_string().parse(), Ok(selector.clone()));
        assert!(selector.selects(r#"{app="legacy", code="200", zone="a"}"#));
        for other in [
            r#"{app="legacy"}"#,
            r#"{app="legacy2", zone="a"}"#,
            r#"{myapp="legacy", zone="a"}"#,
            r#"{a="x\", app=\"legacy\"", zone="a"}"#,
        ] {
            assert!(!selector.selects(other), "{other}");
        }
    }

    #[test]
    fn anything_but_exact_labels_is_refused() {
        for text in ["", "legacy", "app=", "=a", "app=~leg.*", "app!=a", "app=a,b"] {
            assert!(text.parse::<SeriesSelector>().is_err(), "{text}");
        }
    }
}
