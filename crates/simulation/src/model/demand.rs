//! Traffic like production's: uneven, changing with the hour, and never quite free of errors.

use std::{f64::consts::TAU, ops::Range};

use rand::{RngExt, SeedableRng};
use rand_distr::{Distribution, Poisson};
use rand_pcg::Pcg64Mcg;
use serde::Serialize;

use super::{
    Time,
    cell::Cell,
    dns::Zone,
    git::Rev,
    telemetry::{Counts, PAST, SCRAPE, Telemetry},
};

const DAY: Time = 86_400;
/// The traffic at 2 a.m., as a share of that at 2 p.m.
const NIGHT: f64 = 0.2;
/// The shares of requests that fail, and that are slow, when all is well.
const USUAL_ERRORS: f64 = 0.0005;
const USUAL_SLOWNESS: f64 = 0.001;
/// The mean time between two bursts of errors in one cell.
const BETWEEN_BURSTS: Time = 6 * 3600;
/// How long new pods are cold, from their first traffic.
const COLD: Time = 60;
/// The service that a commit can add, and the one that it can remove.
pub const ADDED: &str = "loyalty";
pub const REMOVED: &str = "legacy";
/// Each service's share of the requests. The first three are in every revision.
const SERVICES: [(&str, f64); 5] =
    [("shop", 0.6), ("search", 0.3), ("account", 0.1), (ADDED, 0.1), (REMOVED, 0.1)];

/// How a commit is faulty. Each but the first shows in one service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Defect {
    /// Half of all requests fail.
    Gross,
    /// 2.88% of requests fail, which is twice a burn rate of 14.4 at 99.9%.
    Subtle,
    /// 2% of requests are slow, which is twice what a 99th percentile allows.
    Latency,
    /// 10% of requests fail, from some time after the deploy.
    Late,
    /// 10% of requests fail while the cell has more than a certain load.
    UnderLoad,
    /// The service answers nothing, and exports no metrics.
    Silence,
}

/// What the commit under release does, which is the model's `Good`.
#[derive(Clone, Copy, Debug)]
pub struct Commit {
    pub defect: Option<Defect>,
    /// Which of the first three services has the defect.
    pub service: usize,
    /// How long a late defect takes to show.
    pub onset: Time,
    /// The multiple of a cell's own load beyond which a defect of load shows.
    pub load: f64,
    pub adds_a_service: bool,
    pub removes_a_service: bool,
}

/// A cell that fails requests, on any revision, once it has stood in for another for some time.
#[derive(Clone, Copy, Debug)]
pub struct Weakness {
    pub cell: usize,
    pub after: Time,
    pub errors: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct Conditions {
    /// The requests that one cell gets in a second at 2 p.m.
    pub peak: f64,
    /// The time of day at which the world begins.
    pub begins_at: Time,
    /// Whether healthy revisions have random errors, bursts and cold starts.
    pub noisy: bool,
    /// From 0 to 1: how badly new pods serve at first. At 1, 2% of requests fail and 10% are slow.
    pub coldness: f64,
    pub commit: Commit,
    pub weakness: Option<Weakness>,
}

/// What a cell's clients have really met.
#[derive(Clone, Default)]
pub struct Experience {
    /// The time of each scrape in which the defect showed, and the requests that it spoiled.
    pub harm: Vec<(Time, u64)>,
    /// Whether the commit has failed or slowed any request, other than by an overload.
    pub has_erred: bool,
    pub overloaded_at: Option<Time>,
}

#[derive(Clone)]
struct Site {
    rev: Rev,
    deployed_at: Time,
    warm_at: Option<Time>,
    /// The clients' shares, summed over the seconds since the last scrape.
    load: f64,
    /// Whether any of that was another cell's.
    stands_in: bool,
    stands_in_since: Option<Time>,
    burst: (Range<Time>, f64),
}

pub struct Demand {
    pub conditions: Conditions,
    pub telemetry: Telemetry,
    pub experiences: Vec<Experience>,
    /// Each group's share of its home cell's traffic.
    shares: Vec<f64>,
    sites: Vec<Site>,
    random: Pcg64Mcg,
}

impl Demand {
    /// With samples up to `now`, for cells that have served their own clients all along.
    pub fn new(conditions: Conditions, cells: &[Cell], now: Time, seed: u64) -> Self {
        let mut random = Pcg64Mcg::seed_from_u64(seed);
        let mut shares = Vec::new();
        for _ in cells {
            let weights = [(); 4].map(|()| random.random_range(1.0..4.0));
            shares.extend(weights.map(|weight| weight / weights.iter().sum::<f64>()));
        }
        // Clients outside every quarter.
        shares.push(0.02);
        let site = |cell: &Cell| Site {
            rev: cell.rolled_out,
            deployed_at: -PAST,
            warm_at: Some(-PAST),
            load: 0.0,
            stands_in: false,
            stands_in_since: None,
            burst: (-PAST..-PAST, 0.0),
        };
        let (services, lag) = (SERVICES.iter().map(|it| it.0), random.random_range(5..=40));
        let mut demand = Self {
            conditions,
            telemetry: Telemetry::new(cells.len(), services, lag),
            experiences: vec![Experience::default(); cells.len()],
            shares,
            sites: cells.iter().map(site).collect(),
            random,
        };
        for time in (SCRAPE - PAST..=now).step_by(SCRAPE as usize) {
            for cell in 0..cells.len() {
                demand.sites[cell].load = SCRAPE as f64;
                demand.scrape(cell, time);
            }
        }
        demand
    }

    pub fn tick(&mut self, now: Time, zone: &Zone, cells: &[Cell]) {
        for (list, share) in zone.groups.iter().zip(&self.shares) {
            if let Some(cell) = list.client.cell {
                self.sites[cell].load += share;
                self.sites[cell].stands_in |= cell != list.home;
            }
        }
        for (index, (site, cell)) in self.sites.iter_mut().zip(cells).enumerate() {
            if site.rev != cell.rolled_out {
                (site.rev, site.deployed_at, site.warm_at) = (cell.rolled_out, now, None);
                self.telemetry.reset(index);
            }
        }
        if now % SCRAPE == 0 {
            (0..self.sites.len()).for_each(|cell| self.scrape(cell, now));
        }
    }

    /// The requests in a second that the service with the defect gets from one cell's own clients.
    pub fn affected_rate(&self, now: Time) -> f64 {
        let Commit { defect, service, .. } = self.conditions.commit;
        self.rate(now) * SERVICES[if defect == Some(Defect::Gross) { 0 } else { service }].1
    }

    pub fn speaks_against_the_commit(&self) -> bool {
        self.experiences.iter().any(|it| it.has_erred)
    }

    fn rate(&self, now: Time) -> f64 {
        let after_peak = (self.conditions.begins_at + now - 14 * 3600) as f64 / DAY as f64;
        self.conditions.peak * (NIGHT + (1.0 - NIGHT) * (0.5 + (after_peak * TAU).cos() / 2.0))
    }

    fn count(&mut self, mean: f64) -> u64 {
        Poisson::new(mean).map_or(0, |it| it.sample(&mut self.random) as u64)
    }

    /// The shares of a cell's requests that fail, and that are slow, on a healthy revision.
    fn noise(&mut self, cell: usize, now: Time) -> (f64, f64) {
        let (site, random) = (&mut self.sites[cell], &mut self.random);
        if !self.conditions.noisy {
            return (0.0, 0.0);
        }
        if random.random_range(0..BETWEEN_BURSTS) < SCRAPE {
            site.burst = (now..now + random.random_range(15..=60), random.random_range(0.02..0.2));
        }
        if site.load > 0.0 {
            site.warm_at.get_or_insert(now + COLD);
        }
        let burst = if site.burst.0.contains(&now) { site.burst.1 } else { 0.0 };
        let coldness = site.warm_at.map_or(0.0, |at| (at - now).max(0) as f64 / COLD as f64);
        let coldness = coldness * self.conditions.coldness;
        (USUAL_ERRORS + burst + 0.02 * coldness, USUAL_SLOWNESS + burst + 0.1 * coldness)
    }

    /// The share of a cell's requests that fail because it stands in for another.
    fn overload(&mut self, cell: usize, now: Time) -> f64 {
        let site = &mut self.sites[cell];
        site.stands_in_since =
            std::mem::take(&mut site.stands_in).then(|| site.stands_in_since.unwrap_or(now));
        match (self.conditions.weakness, site.stands_in_since) {
            (Some(weak), Some(since)) if weak.cell == cell && now >= since + weak.after => {
                self.experiences[cell].overloaded_at = Some(now);
                weak.errors
            }
            _ => 0.0,
        }
    }

    /// The share of a service's requests that the commit spoils.
    fn spoiled(&self, cell: usize, service: usize, now: Time) -> f64 {
        let (site, commit) = (&self.sites[cell], self.conditions.commit);
        match commit.defect.filter(|_| site.rev == Rev::Good) {
            Some(Defect::Gross) => 0.5,
            _ if service != commit.service => 0.0,
            Some(Defect::Subtle) => 0.0288,
            Some(Defect::Latency) => 0.02,
            Some(Defect::Late) if now >= site.deployed_at + commit.onset => 0.1,
            Some(Defect::UnderLoad) if site.load > commit.load * SCRAPE as f64 => 0.1,
            Some(Defect::Silence) => 1.0,
            _ => 0.0,
        }
    }

    fn scrape(&mut self, cell: usize, now: Time) {
        let ((errors, slowness), overload) = (self.noise(cell, now), self.overload(cell, now));
        let (commit, is_new) = (self.conditions.commit, self.sites[cell].rev == Rev::Good);
        let requests = self.sites[cell].load * self.rate(now);
        let mut harm = None;
        for (service, (name, share)) in SERVICES.into_iter().enumerate() {
            let runs = match name {
                ADDED => commit.adds_a_service && is_new,
                REMOVED => commit.removes_a_service && !is_new,
                _ => true,
            };
            let (mean, spoiled) = (requests * share, self.spoiled(cell, service, now));
            if !runs {
                self.telemetry.scrape(cell, service, None);
                continue;
            }
            let harmed = self.count(mean * spoiled);
            let rest = mean * (1.0 - spoiled);
            let [errors, slow, overloaded, fine] =
                [errors, slowness, overload, 1.0 - errors - slowness - overload]
                    .map(|share| self.count(rest * share));
            if mean * spoiled > 0.0 {
                *harm.get_or_insert(0) += harmed;
            }
            self.experiences[cell].has_erred |= is_new && errors + slow + harmed > 0;
            let delayed = if commit.defect == Some(Defect::Latency) { harmed } else { 0 };
            let counts = Counts {
                requests: fine + errors + slow + overloaded + harmed,
                errors: errors + overloaded + harmed - delayed,
                slow: slow + delayed,
            };
            let is_silent = commit.defect == Some(Defect::Silence) && spoiled > 0.0;
            self.telemetry.scrape(cell, service, (!is_silent).then_some(counts));
        }
        self.experiences[cell].harm.extend(harm.map(|harm| (now, harm)));
        self.sites[cell].load = 0.0;
    }
}
