//! Durations as Kubernetes users write them.

use std::{borrow::Cow, fmt, str::FromStr, sync::LazyLock};

use jiff::{SignedDuration, Timestamp};
use regex_lite::Regex;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::{InvalidText, schema::rules};

const HELP: &str = "use whole units from large to small, such as 500ms, 90s or 1h30m, up to 720h";
const UNITS: [(&str, u64); 4] = [("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];
/// The part of Go's syntax that a spec may use.
static WHOLE_UNITS: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new("^([0-9]+h)?([0-9]+m)?([0-9]+s)?([0-9]+ms)?$").ok());

/// A length of time, in milliseconds. Arithmetic saturates, so that no input can overflow it.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(try_from = "String", into = "String")]
pub struct Duration(u64);

impl Duration {
    /// No time.
    pub const ZERO: Self = Self(0);
    /// The longest duration that a spec may hold.
    pub const MAX: Self = Self::minutes(720 * 60);

    /// So many milliseconds.
    pub const fn millis(millis: u64) -> Self {
        Self(millis)
    }

    /// So many seconds.
    pub const fn seconds(seconds: u64) -> Self {
        Self(seconds.saturating_mul(1000))
    }

    /// So many minutes.
    pub const fn minutes(minutes: u64) -> Self {
        Self(minutes.saturating_mul(60_000))
    }

    /// Reads any unsigned duration in Go's syntax, such as Flux's `1.5h`, down to whole milliseconds.
    pub fn parse_go(text: &str) -> Option<Self> {
        // The library would take no text for zero, and its conversion drops a minus sign.
        if !text.starts_with(|first: char| first.is_ascii_digit() || first == '.') {
            return None;
        }
        let parsed: std::time::Duration = text.parse::<kube::core::Duration>().ok()?.into();
        parsed.as_millis().try_into().ok().map(Self)
    }

    /// The time from `earlier` to `later`, or zero if they are the other way round.
    pub fn between(earlier: Timestamp, later: Timestamp) -> Self {
        Self(u64::try_from(later.duration_since(earlier).as_millis()).unwrap_or(0))
    }

    /// The length in milliseconds.
    pub const fn as_millis(self) -> u64 {
        self.0
    }

    /// The moment this long after `time`.
    pub fn after(self, time: Timestamp) -> Timestamp {
        time.checked_add(self.signed()).unwrap_or(Timestamp::MAX)
    }

    /// The moment this long before `time`.
    pub fn before(self, time: Timestamp) -> Timestamp {
        time.checked_sub(self.signed()).unwrap_or(Timestamp::MIN)
    }

    fn signed(self) -> SignedDuration {
        SignedDuration::from_millis(i64::try_from(self.0).unwrap_or(i64::MAX))
    }
}

impl std::ops::Add for Duration {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl std::ops::Sub for Duration {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl std::ops::Mul<u64> for Duration {
    type Output = Self;

    fn mul(self, times: u64) -> Self {
        Self(self.0.saturating_mul(times))
    }
}

impl From<Duration> for std::time::Duration {
    fn from(duration: Duration) -> Self {
        Self::from_millis(duration.0)
    }
}

impl FromStr for Duration {
    type Err = InvalidText;

    fn from_str(text: &str) -> Result<Self, InvalidText> {
        let has_whole_units = WHOLE_UNITS.as_ref().is_some_and(|regex| regex.is_match(text));
        Self::parse_go(text)
            .filter(|duration| has_whole_units && *duration <= Self::MAX)
            .ok_or(InvalidText(HELP))
    }
}

/// The form is also valid in PromQL, where `$(WINDOW)` uses it.
impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 == 0 {
            return f.write_str("0s");
        }
        let mut rest = self.0;
        for (name, size) in UNITS {
            if rest >= size {
                write!(f, "{}{name}", rest / size)?;
                rest %= size;
            }
        }
        Ok(())
    }
}

impl TryFrom<String> for Duration {
    type Error = InvalidText;

    fn try_from(text: String) -> Result<Self, InvalidText> {
        text.parse()
    }
}

/// Sums are capped on the way out, so that whatever is stored can be read again.
impl From<Duration> for String {
    fn from(duration: Duration) -> Self {
        duration.min(Duration::MAX).to_string()
    }
}

impl JsonSchema for Duration {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Duration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let rule = "self != '' && self.matches('^([0-9]{1,5}h)?([0-9]{1,7}m)?([0-9]{1,8}s)?([0-9]{1,10}ms)?$') \
                    && duration(self) <= duration('720h')";
        json_schema!({
            "type": "string",
            "maxLength": 32,
            "x-kubernetes-validations": rules(&[(rule, HELP)]),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn durations_are_read_as_go_writes_them() {
        for (text, millis) in
            [("0", 0), ("1h0m30s", 3_630_000), ("0.5s1m", 60_500), ("1500ms", 1500), ("1999µs", 1)]
        {
            assert_eq!(Duration::parse_go(text), Some(Duration::millis(millis)), "{text}");
        }
        for text in ["", "5", "m", "-1s", "1d", "1s5", "1..2s"] {
            assert_eq!(Duration::parse_go(text), None, "{text}");
        }
    }

    proptest! {
        #[test]
        fn no_text_makes_it_panic(text in "([0-9.]{0,30}(h|m|s|ms|µs|ns|.)){0,4}") {
            let _ = Duration::parse_go(&text);
        }

        /// The library computes in floating point.
        #[test]
        fn no_millisecond_is_lost(millis in 0..=Duration::MAX.0) {
            let duration = Duration::millis(millis);
            prop_assert_eq!(format!("{millis}ms").parse(), Ok(duration));
            prop_assert_eq!(duration.to_string().parse(), Ok(duration));
        }
    }
}
