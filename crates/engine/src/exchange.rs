//! The loop of asking and answering that leads to a decision.

use crate::{
    pass::{Decision, Fact, Facts, Next},
    world::Query,
};

/// No decision needs this many rounds of questions.
const MAX_ROUNDS: usize = 64;

/// Why [`decide`] came to no decision.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Undecided<E> {
    /// The engine still had questions after the last round.
    #[error("the engine kept asking, which is a bug in cellwise")]
    KeptAsking,
    /// The caller gave up while it was answering.
    #[error(transparent)]
    Interrupted(E),
}

/// Calls `step`, and adds the answers to its questions to `facts`, until it has decided.
///
/// `answer` gets a whole round of questions, so that it can answer them concurrently. A call that
/// fails is a [`Fact`] too: an error from `answer` abandons the pass. Only `answer` is awaited, so
/// this needs no runtime of its own.
pub async fn decide<Status, E, Answers>(
    facts: &mut Facts,
    mut step: impl FnMut(&Facts) -> Next<Status>,
    mut answer: impl FnMut(Vec<Query>) -> Answers,
) -> Result<Decision<Status>, Undecided<E>>
where
    Answers: Future<Output = Result<Vec<(Query, Fact)>, E>>,
{
    for _ in 0..MAX_ROUNDS {
        let queries = match step(facts) {
            Next::Decided(decision) => return Ok(*decision),
            Next::Need(queries) => queries,
        };
        for (query, fact) in answer(queries).await.map_err(Undecided::Interrupted)? {
            facts.learn(query, fact);
        }
    }
    Err(Undecided::KeptAsking)
}

#[cfg(test)]
mod tests {
    use std::{
        future::ready,
        pin::pin,
        task::{Context, Poll, Waker},
    };

    use super::*;

    /// How it ends, and after how many rounds, if the engine never stops asking.
    fn ask_for_ever(reply: Result<(), &str>) -> (Poll<Option<Undecided<&str>>>, usize) {
        let mut rounds = 0;
        let answer = |_| {
            rounds += 1;
            ready(reply.map(|()| Vec::new()))
        };
        let ending = pin!(decide(&mut Facts::default(), |_| Next::<()>::Need(Vec::new()), answer))
            .poll(&mut Context::from_waker(Waker::noop()));
        (ending.map(Result::err), rounds)
    }

    #[test]
    fn an_engine_that_keeps_asking_is_stopped_after_64_rounds() {
        assert_eq!(ask_for_ever(Ok(())), (Poll::Ready(Some(Undecided::KeptAsking)), 64));
    }

    #[test]
    fn a_caller_that_gives_up_is_asked_no_more() {
        assert_eq!(
            ask_for_ever(Err("died")),
            (Poll::Ready(Some(Undecided::Interrupted("died"))), 1)
        );
    }
}
