//! One call that answers many callers, and is never older than their question.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Mutex},
    time::Duration,
};

use cellwise_world::{Failure, Priority};
use futures::future::{BoxFuture, FutureExt, Shared};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, timeout},
};

use crate::{
    cache::lock,
    lanes::{current_priority, raise, with_changing_priority, with_priority},
};

/// A large fleet asks without pause. It then gets one call in this time, which more callers share.
const INTERVAL: Duration = Duration::from_millis(500);
/// How many calls may come sooner than that, so that a Release alone rarely waits.
const BURST: u32 = 20;

pub(crate) type Flight<T> = Shared<BoxFuture<'static, Result<T, Failure>>>;

/// A call that has not started.
#[derive(Clone)]
struct Boarding<T> {
    flight: Flight<T>,
    /// That of the most urgent of its callers.
    priority: Priority,
    /// Ends its wait for the [`Budget`].
    hurry: Arc<Notify>,
}

/// Runs one call at a time. Whoever asks while one is under way shares the next.
pub(crate) struct Flights<T> {
    boarding: Arc<Mutex<Option<Boarding<T>>>>,
    turn: Arc<tokio::sync::Mutex<Budget>>,
    /// That of the call under way, which takes on the priority of whoever it holds up.
    priority: watch::Sender<Priority>,
}

impl<T> Default for Flights<T> {
    fn default() -> Self {
        let priority = watch::Sender::new(Priority::Waiting);
        Self { boarding: Arc::default(), turn: Arc::default(), priority }
    }
}

impl<T: Clone + Send + Sync + 'static> Flights<T> {
    /// The result of `call`, or of its like that has not started yet. The call goes on if its
    /// callers leave, so it needs a time limit of its own.
    pub(crate) fn join(
        &self,
        call: impl Future<Output = Result<T, Failure>> + Send + 'static,
    ) -> Flight<T> {
        let Boarding { flight, hurry, .. } = self.board(call);
        hurry.notify_one();
        flight
    }

    /// The same for what a whole fleet keeps asking, which may wait for one [`INTERVAL`] unless it is
    /// urgent. A write must not use it: interrupted in that wait, it would count as unanswered.
    pub(crate) fn join_spaced(
        &self,
        call: impl Future<Output = Result<T, Failure>> + Send + 'static,
    ) -> Flight<T> {
        match current_priority() {
            Priority::Urgent => self.join(call),
            _ => self.board(call).flight,
        }
    }

    fn board(
        &self,
        call: impl Future<Output = Result<T, Failure>> + Send + 'static,
    ) -> Boarding<T> {
        let own = current_priority();
        let start = || {
            let boarding = Arc::clone(&self.boarding);
            let turn = Arc::clone(&self.turn);
            let priority = self.priority.clone();
            let hurry = Arc::new(Notify::new());
            let hurried = Arc::clone(&hurry).notified_owned();
            let flight = spawn(async move {
                let mut turn = turn.lock().await;
                if let Some(pause) = turn.spend() {
                    let _ = timeout(pause, hurried).await;
                }
                if let Some(boarded) = lock(&boarding).take() {
                    priority.send_replace(boarded.priority);
                }
                with_changing_priority(priority, call).await
            });
            Boarding { flight, priority: own, hurry }
        };
        let mut boarding = lock(&self.boarding);
        let boarding = boarding.get_or_insert_with(start);
        boarding.priority = own.min(boarding.priority);
        raise(&self.priority, own);
        boarding.clone()
    }
}

/// Each call moves this time on by one interval. It may run `BURST` intervals ahead of the clock.
struct Budget(Instant);

impl Default for Budget {
    fn default() -> Self {
        Self(Instant::now())
    }
}

impl Budget {
    /// How long the call should wait. It is never over one interval, however many have not waited.
    fn spend(&mut self) -> Option<Duration> {
        let now = Instant::now();
        let limit = now + INTERVAL * BURST;
        self.0 = self.0.clamp(now, limit) + INTERVAL;
        (self.0 > limit).then(|| self.0 - limit)
    }
}

type Unstarted<K, T> = HashMap<(Priority, K), Flight<T>>;

/// Calls that wait for a turn. Whoever asks the same meanwhile, with the same priority, shares one.
pub struct SharedCalls<K, T>(Arc<Mutex<Unstarted<K, T>>>);

impl<K, T> Default for SharedCalls<K, T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<K: Clone + Eq + Hash + Send + 'static, T: Clone + Send + Sync + 'static> SharedCalls<K, T> {
    /// The result of `call`, which starts once `turn` has come, or of its like that has not started
    /// yet. The call goes on if its callers leave, so it needs a time limit of its own.
    pub fn join<Turn: Send + 'static>(
        &self,
        question: K,
        turn: impl Future<Output = Result<Turn, Failure>> + Send + 'static,
        call: impl Future<Output = Result<T, Failure>> + Send + 'static,
    ) -> Shared<BoxFuture<'static, Result<T, Failure>>> {
        let priority = current_priority();
        let start = |key: &(Priority, K)| {
            let (unstarted, key) = (Arc::clone(&self.0), key.clone());
            spawn(with_priority(priority, async move {
                let turn = turn.await;
                lock(&unstarted).remove(&key);
                let _turn = turn?;
                call.await
            }))
        };
        lock(&self.0).entry((priority, question)).or_insert_with_key(start).clone()
    }
}

/// A call that goes on if its callers leave.
pub(crate) fn spawn<T: Clone + Send + Sync + 'static>(
    call: impl Future<Output = Result<T, Failure>> + Send + 'static,
) -> Flight<T> {
    let task = tokio::spawn(call);
    task.map(|ended| ended.unwrap_or_else(|error| Err(interrupted(error)))).boxed().shared()
}

/// Runs work that would hold up the other tasks of its thread.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    tokio::task::spawn_blocking(work).await.map_err(interrupted)?
}

fn interrupted(_: tokio::task::JoinError) -> Failure {
    Failure::unavailable("a call was interrupted inside the operator")
}

#[cfg(test)]
mod tests {
    use tokio::{sync::oneshot, time::sleep};

    use super::*;
    use crate::lanes::{Lanes, Widths};

    #[tokio::test(start_paused = true)]
    async fn a_call_that_holds_up_an_urgent_caller_changes_to_its_lane() {
        let lanes = Lanes::new(Widths { urgent: 1, running: 0, waiting: 0 });
        let flights = Flights::default();
        let ask = async |priority| {
            let lanes = lanes.clone();
            let call = async move {
                let _slot = lanes.enter().await;
                Ok(current_priority())
            };
            let answer = with_priority(priority, async { flights.join(call).await });
            timeout(Duration::from_mins(1), answer).await.ok()
        };
        assert_eq!(ask(Priority::Waiting).await, None);
        assert_eq!(ask(Priority::Urgent).await, Some(Ok(Priority::Urgent)));
        assert_eq!(ask(Priority::Waiting).await, None);
    }

    #[tokio::test(start_paused = true)]
    async fn calls_without_pause_are_spaced_out_unless_a_caller_cannot_wait() {
        let flights = Flights::default();
        let time_for = async |calls, priority| {
            let began = Instant::now();
            for _ in 0..calls {
                let call = async { flights.join_spaced(async { Ok(()) }).await };
                with_priority(priority, call).await.unwrap();
            }
            began.elapsed()
        };
        assert_eq!(time_for(BURST, Priority::Running).await, Duration::ZERO);
        assert_eq!(time_for(10, Priority::Running).await, INTERVAL * 10);

        let later = async {
            sleep(INTERVAL / 2).await;
            time_for(100, Priority::Urgent).await
        };
        let (shared, urgent) = tokio::join!(time_for(1, Priority::Running), later);
        assert_eq!((shared, urgent), (INTERVAL / 2, Duration::ZERO));
        let began = Instant::now();
        flights.join(async { Ok(()) }).await.unwrap();
        assert_eq!(began.elapsed(), Duration::ZERO);
        // Those leave no debt.
        assert!(time_for(2, Priority::Running).await <= INTERVAL * 2);

        sleep(INTERVAL * (BURST + 1)).await;
        assert_eq!(time_for(BURST, Priority::Running).await, Duration::ZERO);
    }

    #[tokio::test]
    async fn callers_share_a_call_but_never_one_that_began_before_they_asked() {
        let flights = Flights::default();
        let ((begin, started), (end, ended)) = (oneshot::channel(), oneshot::channel());
        let first = flights.join(async move {
            begin.send(()).unwrap();
            ended.await.unwrap();
            Ok(1)
        });
        started.await.unwrap();
        let second = flights.join(async { Ok(2) });
        let third = flights.join(async { Ok(3) });
        end.send(()).unwrap();
        assert_eq!((first.await, second.await, third.await), (Ok(1), Ok(2), Ok(2)));
    }
}
