//! Smoke tests.

use cellwise_api::{
    Digest, HttpTest, JobTest, Message, NamespacedRef, NoteKind, ObjectName, Reason, Retests, Step,
    TemplateError, Test, TestKind, TestState, TestStatus,
};
use jiff::Timestamp;

use super::{Run, watch::Deployed};
use crate::{
    gate::variables,
    pass::all,
    release,
    wait::{Stop, Wait, WaitKind, list, time, waiting},
    world::{
        Effect, FailureKind, JobState, StartJob,
        query::{self, HeaderValue, HttpResult},
    },
};

/// Where one test is.
enum Standing {
    Passed,
    /// What it is doing.
    Running(String),
    /// Why it failed.
    Failed(String),
}

impl Run<'_, '_> {
    pub(super) fn test(&mut self, cell: usize) -> Result<(), Stop> {
        self.unpaused()?;
        self.still_drained(cell)?;
        if self.still_deployed(cell)? == Deployed::NoLonger {
            return Ok(());
        }
        let retests = self.status.cells[cell].work.retests.clone();
        if let Some(retests) =
            retests.as_ref().filter(|retests| !self.pass.reached(retests.next_at))
        {
            return self.fail(cell, Reason::TestFailed, retests.last_failure.as_str());
        }
        let tests = self.spec().tests_for(self.name(cell));
        let known = std::mem::take(&mut self.work(cell).tests);
        let mut states: Vec<_> = tests.iter().map(|test| state_of(test, &known)).collect();
        let standings = all(tests
            .iter()
            .zip(&mut states)
            .map(|(test, state)| waiting(self.run_test(cell, test, state))))?;
        self.work(cell).tests = states;

        let mut running = Vec::new();
        let mut outage = None;
        for (test, standing) in tests.iter().zip(standings) {
            match standing {
                Ok(Standing::Passed) => {}
                Ok(Standing::Running(doing)) => running.push(format!("test {} {doing}", test.name)),
                Ok(Standing::Failed(why)) => return self.fail_test(cell, test, &why),
                Err(wait) => outage = Some(wait),
            }
        }
        if let Some(outage) = outage {
            return outage.stop();
        }
        if !running.is_empty() {
            // It stays Halted through the retries, until one passes.
            if let Some(retests) = retests {
                return self.fail(cell, Reason::TestFailed, retests.last_failure.as_str());
            }
            let until = self.work(cell).tests.iter().filter_map(|test| test.deadline).min();
            let message = format!("{}: {}", self.name(cell), list(running));
            return Wait { until, ..Wait::work(Reason::Testing, message) }.stop();
        }
        let passed = format!(
            "{} tests passed on {}: [{}]",
            tests.len(),
            self.goal(cell),
            list(tests.iter().map(|it| &it.name))
        );
        self.note(NoteKind::Decision, Reason::TestsPassed, cell, passed);
        (self.work(cell).tests, self.work(cell).retests) = (Vec::new(), None);
        if self.is_drained_for_deploy(cell) {
            self.enter(cell, Step::Probing);
        } else if self.is_forward(cell) && self.status.cells[cell].quarters.is_some() {
            self.work(cell).arrived_at = self.status.cells[cell].live_since;
            self.begin_soak(cell);
        } else {
            self.finish(cell);
        }
        Ok(())
    }

    fn fail_test(&mut self, cell: usize, test: &Test, why: &str) -> Result<(), Stop> {
        let what = format!("test {} failed on {}: {why}", test.name, self.goal(cell).short());
        if !self.is_forward(cell) {
            // There is nothing further back, so the tests run again until they pass.
            let next_at = test
                .timeout
                .min(self.spec().rollout_grace)
                .max(self.pass.clock.pace.poll)
                .after(self.pass.now());
            let work = self.work(cell);
            let count = work.retests.as_ref().map_or(1, |retests| retests.count.saturating_add(1));
            (work.tests, work.retests) =
                (Vec::new(), Some(Retests { count, next_at, last_failure: Message::new(&what) }));
            self.pass.wake_at(next_at);
        }
        self.fail(cell, Reason::TestFailed, &what)
    }

    fn run_test(&self, cell: usize, test: &Test, state: &mut TestStatus) -> Result<Standing, Stop> {
        if state.state == TestState::Passed {
            return Ok(Standing::Passed);
        }
        let deadline = *state.deadline.get_or_insert(test.timeout.after(self.pass.now()));
        let standing = match test.kind() {
            Some(TestKind::Http(http)) => self.request(cell, http, state, deadline)?,
            Some(TestKind::Job(job)) => self.job(cell, test, job, state, deadline)?,
            None => return invalid(test, "set exactly one of http and job").stop(),
        };
        if let Standing::Passed = standing {
            (state.state, state.deadline, state.retry_at) = (TestState::Passed, None, None);
        }
        Ok(standing)
    }

    fn request(
        &self,
        cell: usize,
        http: &HttpTest,
        state: &mut TestStatus,
        deadline: Timestamp,
    ) -> Result<Standing, Stop> {
        state.state = TestState::Running;
        if state.retry_at.is_none_or(|at| self.pass.reached(at)) {
            let question = self.question(cell, http).map_err(|error| {
                Wait::new(
                    WaitKind::Obstacle,
                    Reason::InvalidSpec,
                    format!("spec.tests[{}]: {error}", state.name),
                )
            })?;

            let HttpResult::Failed(why) = self.pass.get(question, Reason::HubUnavailable)? else {
                return Ok(Standing::Passed);
            };
            state.failures = state.failures.saturating_add(1);
            if state.failures > http.retries || self.pass.reached(deadline) {
                return Ok(Standing::Failed(format!("{why} (try {})", state.failures)));
            }
            let retry_at = http.retry_interval.after(self.pass.now()).min(deadline);
            state.retry_at = Some(retry_at);
            self.pass.wake_at(retry_at);
        }
        Ok(Standing::Running(format!(
            "has failed {} times, and is tried until {}",
            state.failures,
            time(deadline)
        )))
    }

    fn question(&self, cell: usize, http: &HttpTest) -> Result<query::Http, TemplateError> {
        let variables = variables(self.spec(), self.name(cell), self.goal(cell));
        let expand = |text: &Option<cellwise_api::Template>| {
            text.as_ref().map(|text| text.expand(&variables)).transpose()
        };
        let header = |header: &cellwise_api::Header| {
            let text =
                || expand(&header.value).map(|text| HeaderValue::Text(text.unwrap_or_default()));
            Ok((
                header.name.clone(),
                header.secret_key.clone().map_or_else(text, |key| Ok(HeaderValue::Secret(key)))?,
            ))
        };
        Ok(query::Http {
            url: http.url.expand(&variables)?,
            connect_to: expand(&http.connect_to)?,
            secret: http.secret_ref.clone(),
            headers: http.headers.iter().map(header).collect::<Result<_, _>>()?,
            status: http.expect.status,
            body_contains: expand(&http.expect.body_contains)?,
        })
    }

    fn job(
        &self,
        cell: usize,
        test: &Test,
        job: &JobTest,
        state: &mut TestStatus,
        deadline: Timestamp,
    ) -> Result<Standing, Stop> {
        let (cluster, cron_job) = (self.planned(cell).cluster.clone(), job.from_cron_job.clone());
        let name = self
            .job_name(cell, test)
            .ok_or_else(|| invalid(test, "its name cannot be part of a Job's"))?;
        let id = NamespacedRef { namespace: cron_job.namespace.clone(), name: name.clone() };
        let doing = match self.pass.get(
            query::Job { cluster: cluster.clone(), job: id.clone() },
            Reason::CellUnavailable,
        )? {
            Some(JobState::Complete) => return Ok(Standing::Passed),
            Some(JobState::Failed(why)) => {
                return Ok(Standing::Failed(format!("Job {id} failed: {why}")));
            }
            Some(JobState::Active(doing)) => {
                state.state = TestState::Running;
                doing.clone()
            }
            // Whoever deleted it may have meant to, so it is not made again.
            None if state.state == TestState::Running => "it was deleted".into(),
            None => match self.pass.attempt(Effect::StartJob(StartJob {
                cluster,
                cron_job,
                name,
                timeout: test.timeout,
            })) {
                Ok(()) if !self.pass.reached(deadline) => "it is being created".into(),
                Ok(()) => "it never appeared".into(),
                // A missing CronJob, or a template that admission refuses, comes with the commit.
                Err(failure) if failure.kind == FailureKind::Refused => {
                    format!("it cannot be created: {failure}")
                }
                Err(failure) => return Wait::outage(Reason::CellUnavailable, failure).stop(),
            },
        };
        Ok(if self.pass.reached(deadline) {
            Standing::Failed(format!("Job {id} had not completed by {}: {doing}", time(deadline)))
        } else {
            self.pass.poll_since(test.timeout.before(deadline));
            Standing::Running(format!("waits until {} for Job {id}: {doing}", time(deadline)))
        })
    }

    /// The same for one Release, cell and attempt, so that a crash cannot start a second Job.
    fn job_name(&self, cell: usize, test: &Test) -> Option<ObjectName> {
        let status = &self.status.cells[cell];
        let round = status.work.retests.as_ref().map_or(0, |retests| retests.count);
        let attempt = format!(
            "{}/{}/{}/{:?}/{round}",
            release::uid(self.release),
            status.name,
            test.name,
            status.direction
        );
        let digest = Digest::of(attempt.as_bytes());
        format!("cellwise-{:.40}-{}", test.name, digest.short()).parse().ok()
    }
}

fn state_of(test: &Test, known: &[TestStatus]) -> TestStatus {
    let new = || TestStatus {
        name: test.name.clone(),
        state: TestState::Starting,
        failures: 0,
        retry_at: None,
        deadline: None,
    };
    known.iter().find(|state| state.name == test.name).cloned().unwrap_or_else(new)
}

fn invalid(test: &Test, fault: &str) -> Wait {
    Wait::new(
        WaitKind::Obstacle,
        Reason::InvalidSpec,
        format!("spec.tests[{}]: {fault}", test.name),
    )
}
