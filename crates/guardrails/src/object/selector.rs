//! Label selectors.

use super::{
    Malformed,
    field::{Field, Labels},
};

/// All of its requirements must hold, so an empty selector matches everything.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Selector(pub Vec<Requirement>);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Requirement {
    pub key: String,
    pub test: LabelTest,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum LabelTest {
    In(Vec<String>),
    NotIn(Vec<String>),
    Exists,
    DoesNotExist,
}

impl Selector {
    /// An absent selector, which matches nothing, is `None`.
    pub fn parse(field: Field) -> Result<Option<Self>, Malformed> {
        if !field.is_set() {
            return Ok(None);
        }
        let labels = field.get("matchLabels").labels()?.into_iter();
        let mut requirements: Vec<_> = labels
            .map(|(key, value)| Requirement { key, test: LabelTest::In(vec![value]) })
            .collect();
        for expression in field.get("matchExpressions").items()? {
            let operator = expression.get("operator");
            let test = match operator.text() {
                Some("In") => LabelTest::In(expression.get("values").words()?),
                Some("NotIn") => LabelTest::NotIn(expression.get("values").words()?),
                Some("Exists") => LabelTest::Exists,
                Some("DoesNotExist") => LabelTest::DoesNotExist,
                _ => return Err(operator.expected("In, NotIn, Exists or DoesNotExist")),
            };
            let key = expression.get("key").spelling().unwrap_or_default();
            requirements.push(Requirement { key, test });
        }
        Ok(Some(Self(requirements)))
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|Requirement { key, test }| {
            let value = labels.get(key);
            match test {
                LabelTest::In(values) => value.is_some_and(|value| values.contains(value)),
                LabelTest::NotIn(values) => value.is_none_or(|value| !values.contains(value)),
                LabelTest::Exists => value.is_some(),
                LabelTest::DoesNotExist => value.is_none(),
            }
        })
    }
}
