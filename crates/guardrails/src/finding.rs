//! What a check reports.

use std::fmt;

use crate::Kind;

/// A guardrail.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Rule {
    /// Enough replicas.
    Replicas,
    /// A topology spread.
    Spread,
    /// A disruption budget.
    Budget,
    /// A safe update strategy.
    Rollout,
    /// Health probes.
    Probes,
    /// A graceful stop.
    Shutdown,
    /// Requests, and tame autoscalers.
    Resources,
    /// Pinned images from a known registry, and pinned charts.
    Images,
    /// A Job's limits.
    Job,
    /// A CronJob's scheduling.
    CronJob,
    /// Active in one cell only.
    HomeCell,
    /// What a message consumer needs.
    Consumer,
    /// No weighted split inside a cell.
    NoSplit,
}

impl Rule {
    /// Every rule.
    pub const ALL: [Self; 13] = [
        Self::Replicas,
        Self::Spread,
        Self::Budget,
        Self::Rollout,
        Self::Probes,
        Self::Shutdown,
        Self::Resources,
        Self::Images,
        Self::Job,
        Self::CronJob,
        Self::HomeCell,
        Self::Consumer,
        Self::NoSplit,
    ];

    /// Its name in reports, in admission messages and in the docs.
    pub const fn id(self) -> &'static str {
        self.describe().0
    }

    /// What it asks for, in one sentence.
    pub const fn summary(self) -> &'static str {
        self.describe().1
    }

    const fn describe(self) -> (&'static str, &'static str) {
        match self {
            Self::Replicas => ("replicas", "A workload survives the loss of one pod."),
            Self::Spread => ("spread", "Replicas are spread over nodes, or over zones."),
            Self::Budget => ("budget", "One disruption budget lets pods be evicted gradually."),
            Self::Rollout => ("rollout", "An update replaces pods without an outage."),
            Self::Probes => ("probes", "Each container reports its health."),
            Self::Shutdown => ("shutdown", "A stopping pod outlasts the requests sent to it."),
            Self::Resources => {
                ("resources", "Resources are requested, and autoscaling is bounded.")
            }
            Self::Images => {
                ("images", "Images come from a listed registry by digest, and charts are pinned.")
            }
            Self::Job => ("job", "A Job limits its retries, its run time and its afterlife."),
            Self::CronJob => ("cronjob", "A CronJob's runs neither overlap nor start very late."),
            Self::HomeCell => ("home-cell", "What must run once is active in one cell only."),
            Self::Consumer => ("consumer", "A consumer keeps running and finishes its message."),
            Self::NoSplit => ("no-split", "Clients are not split between versions by weight."),
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.id())
    }
}

/// One way in which one object breaks a rule.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Finding {
    /// The rule.
    pub rule: Rule,
    /// The object's position among those that were checked.
    pub object: usize,
    /// The object's kind.
    pub kind: Kind,
    /// The object's namespace.
    pub namespace: String,
    /// The object's name.
    pub name: String,
    /// What is wrong.
    pub message: String,
    /// What to change.
    pub fix: String,
}

/// How the message of a missing budget begins.
pub(crate) const NO_BUDGET: &str = "no PodDisruptionBudget selects";

impl Finding {
    /// Whether it says that no disruption budget selects the pods. Several rules can say so.
    pub fn lacks_a_budget(&self) -> bool {
        self.message.starts_with(NO_BUDGET)
    }
}

/// One line, without the fix.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rule, kind, namespace, name, message, .. } = self;
        write!(f, "[{rule}] {kind} {namespace}/{name}: {message}")
    }
}
