//! The cached objects of one kind.

use std::{collections::BTreeMap, sync::Mutex};

use tokio::sync::watch;

use crate::{key::Key, lock::lock};

pub(crate) struct Store<T> {
    pub objects: Mutex<BTreeMap<Key, T>>,
    pub synced: watch::Sender<bool>,
}

impl<T> Default for Store<T> {
    fn default() -> Self {
        Self { objects: Mutex::default(), synced: watch::Sender::new(false) }
    }
}

impl<T> Store<T> {
    /// What `pick` makes of the objects in one namespace.
    pub fn in_namespace<U>(&self, namespace: &str, pick: impl Fn(&Key, &T) -> Option<U>) -> Vec<U> {
        let objects = lock(&self.objects);
        let start_of = |namespace| Key { namespace, name: String::new() };
        // No other text sorts between these two.
        let inside = objects.range(start_of(namespace.into())..start_of(format!("{namespace}\0")));
        inside.filter_map(|(key, object)| pick(key, object)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_does_not_include_those_that_begin_with_its_name() {
        let store = Store::default();
        for namespace in ["sho", "shop", "shop-2", "shop0", "shops"] {
            for name in ["a", "z"] {
                let key = Key { namespace: namespace.into(), name: name.into() };
                lock(&store.objects).insert(key, ());
            }
        }
        assert_eq!(
            store.in_namespace("shop", |key, ()| Some(key.to_string())),
            ["shop/a", "shop/z"]
        );
    }
}
