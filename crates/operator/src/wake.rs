//! Whom a change in the cache concerns.

use cellwise_engine::world::Standing;

use crate::{
    cache::{Cache, CachedEnvironment, CachedRelease},
    key::{Key, ObjectId},
    lock::lock,
};

/// Everything that needs a first pass under a new leader.
pub(crate) fn at_start(cache: &Cache) -> Vec<ObjectId> {
    let mut concerned: Vec<_> =
        lock(&cache.environments.objects).keys().cloned().map(ObjectId::environment).collect();
    let releases: Vec<_> = lock(&cache.releases.objects).keys().cloned().collect();
    concerned.extend(releases.iter().filter_map(|key| release(cache, key)));
    concerned
}

/// A Release, if it has something left to decide.
pub(crate) fn release(cache: &Cache, key: &Key) -> Option<ObjectId> {
    let release = lock(&cache.releases.objects).get(key)?.summary.clone();
    let environment = cache.environment(&key.sibling(release.environment.as_str()));
    let environment = environment.as_ref().map(|cached| &*cached.summary);
    release.needs_a_pass(environment).then(|| ObjectId::release(key.clone()))
}

/// The Release that has claimed an Environment.
pub(crate) fn claim_holder(cache: &Cache, environment: &Key) -> Option<ObjectId> {
    release(cache, &environment.sibling(&cache.environment(environment)?.claim?))
}

/// An Environment, and those of its Releases that have something left to decide.
fn environment_and_releases(cache: &Cache, key: &Key) -> Vec<ObjectId> {
    let environment = cache.environment(key).map(|cached| cached.summary);
    let mut concerned = cache.releases_of(key, |key, release| {
        release.needs_a_pass(environment.as_deref()).then(|| ObjectId::release(key.clone()))
    });
    if environment.is_some() {
        concerned.push(ObjectId::environment(key.clone()));
    }
    concerned
}

/// Most of a Release's own status writes change nothing that is cached, and so never come here.
pub(crate) fn after_release_change(
    cache: &Cache,
    key: &Key,
    old: Option<&CachedRelease>,
    new: Option<&CachedRelease>,
) -> Vec<ObjectId> {
    let mut concerned = Vec::new();
    for CachedRelease { summary, .. } in old.into_iter().chain(new) {
        let environment = key.sibling(summary.environment.as_str());
        let holds_claim = || {
            cache
                .environment(&environment)
                .is_some_and(|cached| cached.claim.as_ref() == Some(&key.name))
        };
        // One that had ended before it was first seen changes nothing for the others.
        if old.is_some() || !summary.is_final() || holds_claim() {
            concerned.extend(environment_and_releases(cache, &environment));
        } else if summary.standing != Standing::Settled {
            concerned.extend(release(cache, key));
        }
    }
    concerned
}

pub(crate) fn after_environment_change(
    cache: &Cache,
    key: &Key,
    old: Option<&CachedEnvironment>,
    new: Option<&CachedEnvironment>,
) -> Vec<ObjectId> {
    let mut concerned = environment_and_releases(cache, key);
    // Which of two Environments owns a branch or a profile depends on both.
    let is_rival = |other: &CachedEnvironment| {
        old.into_iter().chain(new).any(|own| own.summary.shared_with(&other.summary).is_some())
    };
    let environments = lock(&cache.environments.objects);
    let rivals = environments.iter().filter(|(_, other)| is_rival(other));
    concerned.extend(rivals.map(|(key, _)| ObjectId::environment(key.clone())));
    concerned
}

#[cfg(test)]
mod tests {
    use cellwise_engine::world::EnvironmentSummary;
    use jiff::Timestamp;

    use super::*;
    use crate::{
        cache::Uncompared,
        fixtures::{self, key},
        gauge_state::EnvironmentState,
        shard::Shard,
    };

    fn environment(
        zone: &str,
        claim: Option<&str>,
        last_success: Option<Timestamp>,
    ) -> CachedEnvironment {
        let summary = EnvironmentSummary {
            namespace: "shop".into(),
            name: String::new(),
            created: None,
            in_use: claim.is_some(),
            last_success,
            repository: String::new(),
            branches: Vec::new(),
            zones: vec![zone.into()],
        };
        CachedEnvironment {
            summary: summary.into(),
            claim: claim.map(Into::into),
            resource_version: None,
            selected: true,
            gauges: Uncompared(EnvironmentState {
                quarters: Vec::new(),
                commits: Vec::new(),
                last_success,
            }),
        }
    }

    /// A Release of each standing in `prod`, and `staging`, which has none.
    fn cache_with(prod: CachedEnvironment) -> Cache {
        let cache = Cache::default();
        let staging = environment("staging", None, None);
        lock(&cache.environments.objects).extend([(key("prod"), prod), (key("staging"), staging)]);
        for (name, standing) in [
            ("busy", Standing::Busy),
            ("closing", Standing::Closing),
            ("failed", Standing::Red(Timestamp::UNIX_EPOCH)),
            ("queued", Standing::InLine),
            ("settled", Standing::Settled),
        ] {
            let release = serde_json::from_value(fixtures::release(name, "Pending")).unwrap();
            let mut cached = CachedRelease::of(&release, &Shard::default());
            cached.summary.standing = standing;
            lock(&cache.releases.objects).insert(key(name), cached);
        }
        cache
    }

    fn names(ids: impl IntoIterator<Item = ObjectId>) -> String {
        let names: std::collections::BTreeSet<_> = ids.into_iter().map(|id| id.key.name).collect();
        Vec::from_iter(names).join(" ")
    }

    #[test]
    fn a_new_leader_wakes_a_failed_release_only_if_a_success_has_followed_it() {
        let woken = |success| names(at_start(&cache_with(environment("prod", None, success))));
        assert_eq!(woken(None), "busy closing prod queued staging");
        assert_eq!(woken(Some(Timestamp::MAX)), "busy closing failed prod queued staging");
    }

    #[test]
    fn a_release_wakes_the_others_unless_it_had_ended_before_it_was_seen() {
        let everyone = "busy closing prod queued";
        for (name, was_known, claim, expected) in [
            ("queued", false, None, everyone),
            ("settled", true, None, everyone),
            ("settled", false, Some("settled"), everyone),
            ("settled", false, Some("busy"), ""),
            ("failed", false, None, ""),
            ("closing", false, None, "closing"),
        ] {
            let cache = cache_with(environment("prod", claim, None));
            let new = lock(&cache.releases.objects)[&key(name)].clone();
            let woken =
                after_release_change(&cache, &key(name), was_known.then_some(&new), Some(&new));
            assert_eq!(names(woken), expected, "{name}, known: {was_known}, claim: {claim:?}");
        }
    }

    #[test]
    fn an_environment_wakes_those_that_share_or_shared_a_zone_with_it() {
        for (old_zone, new_zone, expected) in [
            ("prod", "prod", "busy closing prod queued"),
            ("prod", "staging", "busy closing prod queued staging"),
            ("staging", "prod", "busy closing prod queued staging"),
        ] {
            let old = environment(old_zone, None, None);
            let new = environment(new_zone, None, None);
            let cache = cache_with(new.clone());
            let woken = after_environment_change(&cache, &key("prod"), Some(&old), Some(&new));
            assert_eq!(names(woken), expected, "from {old_zone} to {new_zone}");
        }
    }

    #[test]
    fn flux_wakes_only_the_holder_of_the_claim() {
        let cache = cache_with(environment("prod", Some("busy"), None));
        assert_eq!(names(claim_holder(&cache, &key("prod"))), "busy");
        assert_eq!(claim_holder(&cache, &key("staging")), None);
    }
}
