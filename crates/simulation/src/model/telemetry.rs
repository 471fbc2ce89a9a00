//! What Prometheus holds of the services' requests, and the queries that the model can answer.

use cellwise_api::Duration;
use cellwise_engine::world::Series;

use super::Time;

/// The time between two scrapes.
pub const SCRAPE: Time = 15;
/// How far back the samples reach when the world begins.
pub const PAST: Time = 12 * 3600;

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Measure {
    Requests,
    Errors,
    /// The requests that took over half a second.
    SlowRequests,
    /// The 99th percentile, in seconds.
    Latency,
    Connections,
}

/// What a query means. The model runs no PromQL, and knows a query by the words in it.
#[derive(Clone, Copy)]
pub struct Asked<'a> {
    pub measure: Measure,
    pub cell: &'a str,
    pub window: Time,
}

impl<'a> Asked<'a> {
    /// Reads one of the manual's queries, or a short one such as `bad az1 4s`.
    pub fn parse(expression: &'a str) -> Option<Self> {
        const WORDS: [(&str, Measure); 8] = [
            ("code=~", Measure::Errors),
            ("histogram_quantile", Measure::Latency),
            ("le=", Measure::SlowRequests),
            ("_count", Measure::Requests),
            ("total", Measure::Requests),
            ("connections", Measure::Connections),
            ("bad", Measure::Errors),
            ("latency", Measure::Latency),
        ];
        let measure = WORDS.into_iter().find(|(word, _)| expression.contains(word))?.1;
        let between = |open, close| Some(expression.split_once(open)?.1.split_once(close)?.0);
        let word = |place| expression.split(' ').nth(place);
        // The cell is the first label.
        let (cell, window) = match between('"', '"') {
            Some(cell) => (cell, between('[', ']')),
            None => (word(1)?, word(2)),
        };
        let window = window.map_or(Some(Duration::ZERO), |it| it.parse().ok())?;
        Some(Self { measure, cell, window: window.as_millis() as Time / 1000 })
    }
}

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub requests: u64,
    pub errors: u64,
    pub slow: u64,
}

/// What `increase` can see from the first scrape to this one.
#[derive(Clone, Copy, Default)]
struct Totals {
    counts: Counts,
    /// How many scrapes have found the series, and how many its errors.
    found: u32,
    found_errors: u32,
}

/// One service in one cell. A counter appears with its first event, which `increase` then misses.
#[derive(Clone)]
struct Counters {
    scrapes: Vec<Totals>,
    exists: bool,
    errors_exist: bool,
}

pub struct Telemetry {
    labels: Vec<String>,
    /// By cell and service.
    counters: Vec<Vec<Counters>>,
    /// How long a sample takes to become visible.
    lag: Time,
}

impl Telemetry {
    pub fn new(cells: usize, services: impl Iterator<Item = &'static str>, lag: Time) -> Self {
        let labels: Vec<_> = services.map(|name| format!("{{app=\"{name}\"}}")).collect();
        let new = Counters { scrapes: vec![Totals::default()], exists: false, errors_exist: false };
        Self { counters: vec![vec![new; labels.len()]; cells], labels, lag }
    }

    /// The pods are new, and have no counters yet.
    pub fn reset(&mut self, cell: usize) {
        for counters in &mut self.counters[cell] {
            (counters.exists, counters.errors_exist) = (false, false);
        }
    }

    /// Adds a scrape. A service that does not run gives nothing.
    pub fn scrape(&mut self, cell: usize, service: usize, new: Option<Counts>) {
        let it = &mut self.counters[cell][service];
        let mut totals = *it.scrapes.last().unwrap();
        let counts = new.unwrap_or_default();
        if it.exists {
            totals.counts.requests += counts.requests;
            totals.counts.slow += counts.slow;
        }
        if it.errors_exist {
            totals.counts.errors += counts.errors;
        }
        it.exists = new.is_some() && (it.exists || counts.requests > 0);
        it.errors_exist = new.is_some() && (it.errors_exist || counts.errors > 0);
        totals.found += u32::from(it.exists);
        totals.found_errors += u32::from(it.errors_exist);
        it.scrapes.push(totals);
    }

    pub fn series(
        &self,
        cell: usize,
        measure: Measure,
        at: Time,
        window: Time,
        now: Time,
    ) -> Vec<Series> {
        let scrape = |time: Time| ((time.min(now - self.lag) + PAST).max(0) / SCRAPE) as usize;
        let one = |(labels, it): (&String, &Counters)| {
            let (from, to) = (it.scrapes[scrape(at - window)], it.scrapes[scrape(at)]);
            let requests = (to.counts.requests - from.counts.requests) as f64;
            let slow = (to.counts.slow - from.counts.slow) as f64;
            let (found, value) = match measure {
                Measure::Errors => (
                    to.found_errors > from.found_errors,
                    (to.counts.errors - from.counts.errors) as f64,
                ),
                Measure::SlowRequests => (to.found > from.found, slow),
                Measure::Latency => (to.found > from.found, percentile_99(requests, slow)),
                Measure::Requests | Measure::Connections => (to.found > from.found, requests),
            };
            found.then(|| Series { labels: labels.clone(), value })
        };
        self.labels.iter().zip(&self.counters[cell]).filter_map(one).collect()
    }
}

/// As `histogram_quantile` finds it in buckets that end at 0.5 s and 2.5 s. It is NaN for no requests.
fn percentile_99(requests: f64, slow: f64) -> f64 {
    let (rank, quick) = (0.99 * requests, requests - slow);
    if rank <= quick { 0.5 * rank / quick } else { 0.5 + 2.0 * (rank - quick) / slow }
}
