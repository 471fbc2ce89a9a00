//! What every check can see.

use cellwise_api::{Environment, Release, Repository};

use super::findings::{Findings, Occasion};
use crate::{
    fleet::Fleet,
    pass::{Pass, Reply},
};

/// One run of the checks.
pub(crate) struct Checks<'a, 'p> {
    pub pass: &'p Pass<'a>,
    pub release: &'p Release,
    pub environment: &'p Environment,
    pub repository: &'p Repository,
    pub fleet: &'p Fleet<'p>,
    pub occasion: Occasion,
    pub found: Findings,
}

/// A reply's failure as a finding's fault.
pub(super) fn or_fault<T>(reply: Reply<'_, T>) -> Result<&T, String> {
    reply.map_err(|failure| failure.message.clone())
}
