//! The watch of a kind that the hub may lack, or may not let us read.

use std::{
    future::ready,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures::StreamExt;
use kube::{
    Api,
    core::DeserializeGuard,
    runtime::watcher::{self, watcher},
};

use super::mirror::{mirror, paged};
use crate::control::{Control, ControlStore};

/// Mirrors the kind whenever it can be read, and otherwise tries again after each `pause`.
/// `on_installation` reports that it has come or gone.
pub(super) async fn mirror_controls<K: Control>(
    api: Api<DeserializeGuard<K>>,
    store: &ControlStore<K>,
    pause: Duration,
    on_change: impl Fn(Option<&K>, Option<&K>),
    on_installation: impl Fn(),
) {
    let kind = K::kind(&());
    loop {
        let has_listed = AtomicBool::new(false);
        let until_refused = watcher(api.clone(), paged())
            .take_while(|event| ready(!event.as_ref().is_err_and(is_refusal)));
        mirror(
            until_refused,
            &store.listed,
            Arc::new,
            |_, old, new| on_change(old.map(Arc::as_ref), new.map(Arc::as_ref)),
            || {
                has_listed.store(true, Ordering::Relaxed);
                if store.set_installed(true) {
                    tracing::info!("{kind}s can be read now");
                    on_installation();
                }
            },
        )
        .await;
        // An API server that is starting may refuse for a moment, so a list outlasts one refusal.
        if !has_listed.into_inner() && store.set_installed(false) {
            tracing::warn!(
                "{kind}s have no effect, since the hub lacks the kind or does not let the operator \
                 read it; apply this version's CRDs and hub role. Releases run as before"
            );
            store.listed.synced.send_replace(true);
            on_installation();
        }
        tokio::time::sleep(pause).await;
    }
}

pub(super) fn is_refusal(error: &watcher::Error) -> bool {
    use watcher::Error::{InitialListFailed, WatchStartFailed};
    matches!(
        error,
        InitialListFailed(kube::Error::Api(status)) | WatchStartFailed(kube::Error::Api(status))
            if matches!(status.code, 403 | 404)
    )
}

#[cfg(test)]
mod tests {
    use std::{pin::pin, sync::Mutex};

    use axum::{Router, extract::RawQuery, http::StatusCode};
    use cellwise_api::Drain;
    use tokio::time::{sleep, timeout};

    use super::*;
    use crate::{
        fixtures::{drain, key, page, refusal},
        lock::lock,
    };

    const PAUSE: Duration = Duration::from_secs(10);
    const LONG: Duration = Duration::from_secs(100);

    /// A hub with one Drain, which answers with the code that is set, and ends each watch after a second.
    fn hub(code: Arc<Mutex<StatusCode>>) -> Api<DeserializeGuard<Drain>> {
        let routes = Router::new().fallback(async move |RawQuery(query): RawQuery| {
            let code = *lock(&code);
            if code != StatusCode::OK {
                refusal(code, "No")
            } else if query.unwrap_or_default().contains("watch=true") {
                sleep(Duration::from_secs(1)).await;
                axum::response::Response::default()
            } else {
                page(&[drain("az1", "Drained")])
            }
        });
        Api::all(kube::Client::new(routes, "shop"))
    }

    /// After each stretch of answers: if it is synced, how many Drains are known. And how often the
    /// kind has come or gone.
    async fn known_after(stretches: &[(u16, Duration)]) -> (Vec<&'static str>, usize) {
        let (code, store) = (Arc::new(Mutex::new(StatusCode::OK)), ControlStore::default());
        let (mut known, changes) = (Vec::new(), Mutex::new(0));
        let count = || *lock(&changes) += 1;
        let mut watch = pin!(mirror_controls(hub(code.clone()), &store, PAUSE, |_, _| {}, count));
        for (answer, length) in stretches {
            *lock(&code) = StatusCode::from_u16(*answer).unwrap();
            timeout(*length, &mut watch).await.unwrap_err();
            known.push(match store.of(&key("prod")) {
                _ if !*store.listed.synced.borrow() => "not ready",
                None => "not installed",
                Some(drains) if drains.is_empty() => "none",
                Some(_) => "the Drain",
            });
        }
        (known, *lock(&changes))
    }

    #[tokio::test(start_paused = true)]
    async fn a_missing_kind_or_role_is_reported_once_and_picked_up_when_it_comes() {
        let known = known_after(&[(404, LONG), (403, LONG), (200, LONG)]).await;
        assert_eq!(known, (vec!["not installed", "not installed", "the Drain"], 2));
    }

    #[tokio::test(start_paused = true)]
    async fn a_passing_error_neither_makes_it_ready_nor_loses_the_list() {
        let known = known_after(&[(503, LONG), (200, LONG), (500, LONG), (401, LONG)]).await;
        assert_eq!(known, (vec!["not ready", "the Drain", "the Drain", "the Drain"], 0));
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_refusal_that_lasts_takes_the_list_away() {
        let known = known_after(&[(200, LONG), (403, PAUSE / 2), (200, LONG), (403, LONG)]).await;
        assert_eq!(known, (vec!["the Drain", "the Drain", "the Drain", "not installed"], 1));
    }
}
