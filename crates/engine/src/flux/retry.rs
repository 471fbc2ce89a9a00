//! Asking an object again, since Flux's own retry may be ten minutes away, and each object's grace.

use cellwise_api::{Duration, Message, Retry, Rollout};
use jiff::Timestamp;
use sha2::{Digest, Sha256};

use super::resource::Resource;
use crate::world::{FluxRef, FluxRequest};

/// How many objects are timed at once. Any more wait for a place.
const TIMED: usize = 32;
const FIRST_PAUSE: Duration = Duration::seconds(1);
const LONGEST_PAUSE: Duration = Duration::seconds(30);
/// Stands between a request and the number of its repetition.
const REPEAT: char = '+';

/// The time, and how long an object may fail.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Patience {
    pub now: Timestamp,
    pub grace: Duration,
}

/// What a look at a cell's Flux has found, and what it wants done.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Progress {
    pub outcome: Outcome,
    pub requests: Vec<FluxRequest>,
    /// When a pause or a grace ends.
    pub wake_at: Option<Timestamp>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) enum Outcome {
    /// Everything has applied the commit, and is healthy.
    #[default]
    Applied,
    /// Not yet. The text names the object.
    Waiting(Option<FluxRef>, String),
    /// This object has been failing for its whole grace.
    Failed(FluxRef, String),
}

/// A short stand-in for `text`, since a status has no room for every object's name.
pub(super) fn fingerprint(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..5])
}

/// A request without its repetitions, and their number.
pub(super) fn split(request: &str) -> (&str, u32) {
    let repeated =
        request.rsplit_once(REPEAT).and_then(|(first, n)| Some((first, n.parse().ok()?)));
    repeated.unwrap_or((request, 0))
}

/// Keeps a rollout's timers through one look at the cell.
pub(super) struct Timers<'r> {
    pub rollout: &'r mut Rollout,
    pub progress: Progress,
    patience: Patience,
    /// The timers of the last look. Those that are not carried over end with this one.
    earlier: Vec<Retry>,
}

impl<'r> Timers<'r> {
    pub fn new(rollout: &'r mut Rollout, patience: Patience) -> Self {
        let earlier = std::mem::take(&mut rollout.retries);
        Self { rollout, progress: Progress::default(), patience, earlier }
    }

    /// Lets the object's timers run on, and says whether it has any.
    pub fn keep(&mut self, resource: Resource<'_>) -> bool {
        if self.earlier.is_empty() {
            return false;
        }
        let object = fingerprint(&resource.to_string());
        let kept = self.earlier.extract_if(.., |retry| retry.object == object).next();
        kept.map(|retry| self.rollout.retries.push(retry)).is_some()
    }

    fn timer(&mut self, resource: Resource<'_>) -> Option<&mut Retry> {
        let object = fingerprint(&resource.to_string());
        self.keep(resource);
        let retries = &mut self.rollout.retries;
        let has_room = retries.len() + self.earlier.len() < TIMED;
        if has_room && !retries.iter().any(|retry| retry.object == object) {
            retries.push(Retry { object: object.clone(), ..Retry::default() });
        }
        retries.iter_mut().find(|retry| retry.object == object)
    }

    fn reached(&mut self, time: Timestamp) -> bool {
        let reached = self.patience.now >= time;
        if !reached {
            self.progress.wake_at =
                Some(self.progress.wake_at.map_or(time, |earlier| earlier.min(time)));
        }
        reached
    }

    pub fn ask(&mut self, resource: Resource<'_>, suffix: String) {
        self.progress.requests.push(FluxRequest {
            object: resource.reference(),
            suffix,
            reset: false,
        });
    }

    /// Repeats the request that ends in `suffix`, after a pause that doubles up to `longest`.
    fn repeat(&mut self, resource: Resource<'_>, suffix: &str, longest: Duration, reset: bool) {
        let ours = resource.object().requested_at.as_deref();
        let count = ours
            .filter(|request| request.starts_with(&self.rollout.token))
            .map_or(0, |request| split(request).1);
        let due = (FIRST_PAUSE * (1 << count.min(8))).min(longest).after(self.patience.now);
        let Some(timer) = self.timer(resource) else { return };
        if timer.count != count {
            timer.count = count;
            timer.next_at = None;
        }
        let due = *timer.next_at.get_or_insert(due);
        if self.reached(due) {
            let suffix = format!("{suffix}{REPEAT}{}", count.saturating_add(1));
            self.progress.requests.push(FluxRequest {
                object: resource.reference(),
                suffix,
                reset,
            });
        }
    }

    /// For an object whose run fell short through no fault of the commit.
    pub fn ask_again(&mut self, resource: Resource<'_>, suffix: &str) {
        self.repeat(resource, suffix, LONGEST_PAUSE, false);
    }

    /// Notes a failed run. The object is asked again during its grace, and has failed after it.
    /// `reset` lets a HelmRelease that has used up its retries upgrade once more.
    pub fn fail(&mut self, resource: Resource<'_>, suffix: &str, failure: &str, reset: bool) {
        let Patience { now, grace } = self.patience;
        let Some(timer) = self.timer(resource) else { return };
        let since = *timer.failing_since.get_or_insert(now);
        if matches!(self.progress.outcome, Outcome::Failed(..)) {
            return;
        }
        self.rollout.last_failure = Message::new(failure);
        if self.reached(grace.after(since)) {
            self.progress.outcome = Outcome::Failed(resource.reference(), failure.into());
        } else {
            let longest = Duration::millis(grace.as_millis() / 4).min(LONGEST_PAUSE);
            self.repeat(resource, suffix, longest, reset);
        }
    }

    /// The result. `wait` counts unless an object has failed for good.
    pub fn finish(mut self, wait: Option<(Option<FluxRef>, String)>) -> Progress {
        let since = self.rollout.retries.iter().filter_map(|retry| retry.failing_since);
        self.rollout.failing_since = since.min();
        match (&self.progress.outcome, wait) {
            (Outcome::Applied, Some((object, why))) => {
                self.progress.outcome = Outcome::Waiting(object, why);
            }
            (Outcome::Applied, None) => {
                self.rollout.answered.clear();
                self.rollout.last_failure = Message::default();
            }
            _ => {}
        }
        self.progress
    }
}
