//! Which cell serves which clients.
//!
//! The engine decides an [`Intent`]. `priorities` is the strategy that expresses it as the ranked
//! failover lists that today's providers have, and is the only module that sees a priority.

mod intent;
mod priorities;

pub(crate) use intent::Intent;
pub(crate) use priorities::{FailoverList, ListedCell, WriteOrder, adopt, lists};

#[cfg(test)]
mod tests;
