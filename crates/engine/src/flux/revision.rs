//! Flux's revision strings.

use cellwise_api::Commit;

/// The hash in any of Flux's revision formats.
pub(super) fn hash_of(revision: &str) -> &str {
    revision
        .rsplit_once(':')
        .or_else(|| revision.rsplit_once('/'))
        .map_or(revision, |(_, hash)| hash)
}

pub(super) fn is_at(revision: Option<&str>, commit: &Commit) -> bool {
    revision.is_some_and(|revision| hash_of(revision) == commit.as_str())
}

/// A revision in a message.
pub(super) fn shown(revision: Option<&str>) -> String {
    revision.map_or("nothing".into(), |revision| hash_of(revision).chars().take(7).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn the_hash_is_found_in_every_format(branch in "[a-z/]{1,20}", hash in "[0-9a-f]{40}") {
            for revision in [format!("{branch}@sha1:{hash}"), format!("sha1:{hash}"), format!("{branch}/{hash}"), hash.clone()] {
                proptest::prop_assert_eq!(hash_of(&revision), &hash);
            }
        }

        #[test]
        fn any_revision_can_be_shown(revision in "\\PC*") {
            proptest::prop_assert!(shown(Some(&revision)).chars().count() <= 7);
        }
    }
}
