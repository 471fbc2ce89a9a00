//! Finds the objects that belong together, without comparing each with all the others.

use std::collections::{BTreeMap, HashMap};

use crate::{
    Kind, Object,
    object::{
        Body,
        autoscaler::{Horizontal, Target},
        budget::Budget,
        field::Labels,
        selector::{LabelTest, Requirement, Selector},
    },
};

type Id<'a> = (&'a str, Kind, &'a str);

/// Something that a pod must have for a selector to match it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum RequiredLabel<'a> {
    Label(&'a str, &'a str),
    Key(&'a str),
    Nothing,
}

pub struct Index<'a> {
    workloads: HashMap<Id<'a>, &'a Body>,
    autoscalers: HashMap<Id<'a>, Vec<(&'a Object, &'a Horizontal)>>,
    budgets: HashMap<(&'a str, RequiredLabel<'a>), Vec<(&'a str, &'a Budget)>>,
}

impl<'a> Index<'a> {
    pub fn new(objects: &'a [Object]) -> Self {
        let mut workloads = HashMap::new();
        let mut autoscalers = HashMap::<_, Vec<_>>::new();
        // Of two copies of one budget the later counts, as it does when both are applied.
        let mut budgets = BTreeMap::new();
        for object in objects {
            let namespace = object.namespace();
            match object.body() {
                Body::Budget(budget) => drop(budgets.insert((namespace, object.name()), budget)),
                Body::Horizontal(autoscaler) => {
                    if let Some(id) = target_id(namespace, &autoscaler.target) {
                        autoscalers.entry(id).or_default().push((object, autoscaler));
                    }
                }
                Body::Vertical(_) | Body::Route(_) => {}
                body => drop(workloads.insert((namespace, object.kind(), object.name()), body)),
            }
        }
        let mut index = Self { workloads, autoscalers, budgets: HashMap::new() };
        index.file(&budgets);
        index
    }

    /// Files each budget under its rarest requirement, since many may share such a label as `part-of`.
    fn file(&mut self, budgets: &BTreeMap<(&'a str, &'a str), &'a Budget>) {
        let selecting = || {
            budgets
                .iter()
                .filter_map(|(id, budget)| Some((*id, *budget, budget.selector.as_ref()?)))
        };
        let mut uses = HashMap::<_, usize>::new();
        for ((namespace, _), _, selector) in selecting() {
            for clue in alternatives(selector).flatten() {
                *uses.entry((namespace, clue)).or_default() += 1;
            }
        }
        for ((namespace, name), budget, selector) in selecting() {
            let rarest = alternatives(selector).min_by_key(|clues| {
                clues.iter().filter_map(|clue| uses.get(&(namespace, *clue))).sum::<usize>()
            });
            for clue in rarest.unwrap_or_else(|| vec![RequiredLabel::Nothing]) {
                self.budgets.entry((namespace, clue)).or_default().push((name, budget));
            }
        }
    }

    pub fn workload(&self, namespace: &'a str, target: &'a Target) -> Option<&'a Body> {
        self.workloads.get(&target_id(namespace, target)?).copied()
    }

    pub fn autoscalers(&self, workload: &'a Object) -> &[(&'a Object, &'a Horizontal)] {
        let id = (workload.namespace(), workload.kind(), workload.name());
        self.autoscalers.get(&id).map_or(&[], Vec::as_slice)
    }

    /// The budgets that select pods with these labels, by name. One may come more than once.
    pub fn budgets(
        &self,
        namespace: &'a str,
        labels: &'a Labels,
    ) -> impl Iterator<Item = (&'a str, &'a Budget)> {
        let clues = labels
            .iter()
            .flat_map(|(key, value)| [RequiredLabel::Label(key, value), RequiredLabel::Key(key)]);
        clues
            .chain([RequiredLabel::Nothing])
            .filter_map(move |clue| self.budgets.get(&(namespace, clue)))
            .flatten()
            .filter(|(_, budget)| {
                budget.selector.as_ref().is_some_and(|selector| selector.matches(labels))
            })
            .copied()
    }
}

fn target_id<'a>(namespace: &'a str, target: &'a Target) -> Option<Id<'a>> {
    Some((namespace, target.kind?, &target.name))
}

/// For each requirement that asks for something, the clues of which a matching pod has one.
fn alternatives(selector: &Selector) -> impl Iterator<Item = Vec<RequiredLabel<'_>>> {
    selector.0.iter().filter_map(|Requirement { key, test }| match test {
        LabelTest::In(values) => {
            Some(values.iter().map(|value| RequiredLabel::Label(key, value)).collect())
        }
        LabelTest::Exists => Some(vec![RequiredLabel::Key(key)]),
        LabelTest::NotIn(_) | LabelTest::DoesNotExist => None,
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::{collection, prelude::*, sample::select};
    use serde_json::{Value, json};

    use super::*;

    fn expression() -> impl Strategy<Value = Value> {
        let operator = select(vec!["In", "NotIn", "Exists", "DoesNotExist"]);
        ("[abc]", operator, collection::vec("[xyz]", 1..3)).prop_map(
            |(key, operator, values)| json!({"key": key, "operator": operator, "values": values}),
        )
    }

    proptest! {
        #[test]
        fn the_index_finds_the_budgets_that_a_full_search_finds(
            selectors in collection::vec(collection::vec(expression(), 0..3), 0..8),
            labels in collection::btree_map("[abc]", "[xyz]", 0..3),
        ) {
            let budget = |(name, expressions): (usize, _)| {
                let spec = json!({"selector": {"matchExpressions": expressions}});
                let value = json!({"metadata": {"name": name}, "spec": spec});
                Object::parse_as(Kind::PodDisruptionBudget, &value).unwrap().unwrap()
            };
            let objects: Vec<_> = selectors.iter().enumerate().map(budget).collect();
            let selects = |object: &&Object| matches!(
                object.body(),
                Body::Budget(Budget { selector: Some(selector), .. }) if selector.matches(&labels)
            );
            let expected: BTreeSet<_> = objects.iter().filter(selects).map(Object::name).collect();
            let index = Index::new(&objects);
            let found: BTreeSet<_> = index.budgets("default", &labels).map(|(id, _)| id).collect();
            prop_assert_eq!(found, expected);
        }
    }
}
