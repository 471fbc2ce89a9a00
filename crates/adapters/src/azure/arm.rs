//! Calls to Azure Resource Manager, as one identity.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use cellwise_world::Failure;
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::{Instant, sleep};
use url::Url;

use super::sign_in::SignIn;
use crate::{
    Fence,
    cache::lock,
    http::{self, MIB, Trouble},
    redact::Redactor,
};

const PAGE_LIMIT: usize = 100;
const REPLY_LIMIT: usize = 4 * MIB;
/// The pauses before a write that met another one is sent again.
const CONFLICT_PAUSES: [Duration; 3] =
    [Duration::from_millis(200), Duration::from_millis(400), Duration::from_millis(800)];

/// Until when each throttled subscription is left alone. Azure discards earlier requests anyway.
#[derive(Default)]
pub(super) struct Throttle(Mutex<HashMap<String, Instant>>);

impl Throttle {
    fn check(&self, subscription: &str) -> Result<(), Failure> {
        let now = Instant::now();
        let mut subscriptions = lock(&self.0);
        subscriptions.retain(|_, until| *until > now);
        let Some(until) = subscriptions.get(subscription) else { return Ok(()) };
        let millis = u64::try_from(until.duration_since(now).as_millis()).unwrap_or(u64::MAX);
        Err(throttled(subscription, cellwise_api::Duration::millis(millis.saturating_add(1))))
    }

    fn hold(&self, subscription: &str, wait: cellwise_api::Duration) -> Failure {
        let until = Instant::now() + wait.into();
        let mut subscriptions = lock(&self.0);
        let held = subscriptions.entry(subscription.to_owned()).or_insert(until);
        *held = until.max(*held);
        throttled(subscription, wait)
    }
}

fn throttled(subscription: &str, wait: cellwise_api::Duration) -> Failure {
    Failure::throttled(wait, format!("Azure is throttling the subscription {subscription}"))
}

/// What a call is about.
#[derive(Clone)]
pub(crate) struct Target<'a> {
    /// Its name in messages.
    pub(crate) what: String,
    /// A resource ID and what follows it, made only of validated parts.
    pub(crate) path: String,
    pub(crate) api_version: &'a str,
    /// The built-in role that allows the call.
    pub(crate) role: &'static str,
    /// The field that names the resource.
    pub(crate) field: &'static str,
}

impl Target<'_> {
    fn subscription(&self) -> String {
        super::subscription_of(&self.path)
    }
}

/// Where a long-running operation tells how far it is.
#[derive(Clone)]
pub(crate) struct Tracker {
    url: Url,
    /// Whether it tells that in its body, and not by its HTTP status.
    has_status: bool,
    due: Instant,
}

fn next_poll(response: &Response) -> Instant {
    Instant::now() + http::retry_after(response).into()
}

/// The code and message of an error, which AKS sometimes sends without its wrapper.
pub(crate) fn error_text(reply: &Value) -> Option<String> {
    let error = reply.get("error").unwrap_or(reply);
    let words = [&error["code"], &error["message"]].map(Value::as_str);
    let text = words.into_iter().flatten().collect::<Vec<_>>().join(": ");
    (!text.is_empty()).then(|| Redactor::default().quote(&text))
}

pub(crate) struct Arm {
    client: Client,
    base: Url,
    sign_in: Arc<SignIn>,
    throttle: Arc<Throttle>,
}

impl Arm {
    pub(super) fn new(
        client: Client,
        base: Url,
        sign_in: Arc<SignIn>,
        throttle: Arc<Throttle>,
    ) -> Self {
        Self { client, base, sign_in, throttle }
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, target: &Target<'_>) -> Result<T, Failure> {
        self.read(target, self.request(Method::GET, target)).await
    }

    /// Posts a question that changes nothing.
    pub(crate) async fn ask<T: DeserializeOwned>(&self, target: &Target<'_>) -> Result<T, Failure> {
        // Azure wants a Content-Length, which an absent body would not get.
        self.read(target, self.request(Method::POST, target).header("content-length", 0)).await
    }

    async fn read<T: DeserializeOwned>(
        &self,
        target: &Target<'_>,
        request: RequestBuilder,
    ) -> Result<T, Failure> {
        let what = &target.what;
        let response = self.send(target, &request, None).await?;
        if response.status() != StatusCode::OK {
            return Err(self.failure(target, response).await);
        }
        let body =
            http::body(response, REPLY_LIMIT).await.map_err(|trouble| trouble.reading(what))?;
        serde_json::from_slice(&body)
            .map_err(|_| Failure::unavailable(format!("{what}: Azure's answer could not be read")))
    }

    /// A write that takes effect before it is answered.
    pub(crate) async fn patch(
        &self,
        target: &Target<'_>,
        body: &Value,
        fence: &dyn Fence,
    ) -> Result<(), Failure> {
        let what = &target.what;
        let request = self.request(Method::PATCH, target).json(body);
        let mut pauses = CONFLICT_PAUSES.into_iter();
        loop {
            let response = self.send(target, &request, Some(fence)).await?;
            match response.status().as_u16() {
                200 | 201 | 204 => {
                    // Read only so that the connection can be used again.
                    let _ = http::body(response, REPLY_LIMIT).await;
                    return Ok(());
                }
                409 => {
                    let busy =
                        || Failure::unavailable(format!("{what}: another write is under way"));
                    sleep(pauses.next().ok_or_else(busy)?).await;
                }
                status @ (202 | 408 | 500..) => return Err(unanswered(what, status)),
                _ => return Err(self.failure(target, response).await),
            }
        }
    }

    /// Every item of a list. `filter` is made only of validated parts.
    pub(crate) async fn list(
        &self,
        target: &Target<'_>,
        filter: Option<&str>,
    ) -> Result<Vec<Value>, Failure> {
        let filter: Vec<_> = filter.iter().map(|filter| ("$filter", filter)).collect();
        let mut request = self.request(Method::GET, target).query(&filter);
        let mut items = Vec::new();
        for _ in 0..PAGE_LIMIT {
            let mut page: Value = self.read(target, request).await?;
            let Some(Value::Array(found)) = page.get_mut("value").map(Value::take) else { break };
            items.extend(found);
            let Some(next) = page["nextLink"].as_str().filter(|link| !link.is_empty()) else {
                return Ok(items);
            };
            let Some(next) = self.own_address(next) else { break };
            request = self.client.get(next);
        }
        Err(Failure::unavailable(format!(
            "{}: Azure's list could not be read to its end",
            target.what
        )))
    }

    /// Starts a long-running operation, and tells where to follow it, if Azure does.
    pub(crate) async fn begin(
        &self,
        method: Method,
        target: &Target<'_>,
        body: &Value,
        etag: Option<&str>,
        fence: &dyn Fence,
    ) -> Result<Option<Tracker>, Failure> {
        let what = &target.what;
        let request = etag
            .into_iter()
            .fold(self.request(method, target), |request, tag| request.header("if-match", tag));
        let response = self.send(target, &request.json(body), Some(fence)).await?;
        match response.status().as_u16() {
            200..300 => {
                let header = |name| self.own_address(response.headers().get(name)?.to_str().ok()?);
                let status = header("azure-asyncoperation");
                let location = header("location");
                let has_status = status.is_some();
                Ok(status.or(location).map(|url| Tracker {
                    url,
                    has_status,
                    due: next_poll(&response),
                }))
            }
            409 | 412 => Err(Failure::conflict(format!(
                "{what} has changed, or another operation is under way"
            ))),
            status @ (408 | 500..) => Err(unanswered(what, status)),
            _ => Err(self.failure(target, response).await),
        }
    }

    /// How an operation has ended, if it has. Azure is asked no sooner than it has said.
    pub(crate) async fn poll(
        &self,
        target: &Target<'_>,
        tracker: &mut Tracker,
    ) -> Result<Option<Result<(), String>>, Failure> {
        if Instant::now() < tracker.due {
            return Ok(None);
        }
        let response = self.send(target, &self.client.get(tracker.url.clone()), None).await?;
        tracker.due = next_poll(&response);
        let status = response.status().as_u16();
        if matches!(status, 401 | 403 | 404) {
            return Err(self.failure(target, response).await);
        }
        let body = http::body(response, REPLY_LIMIT)
            .await
            .map_err(|trouble| trouble.reading(&target.what))?;
        let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
        let state = reply["status"].as_str().unwrap_or_default().to_ascii_lowercase();
        Ok(match (status, tracker.has_status, state.as_str()) {
            (200, true, "succeeded") | (200 | 204, false, _) => Some(Ok(())),
            (200, true, "failed" | "canceled") => Some(Err(error_text(&reply).unwrap_or(state))),
            (400..500, false, _) => Some(Err(error_text(&reply).unwrap_or(status.to_string()))),
            _ => None,
        })
    }

    /// An address from a reply, unless it would take the token to another host.
    fn own_address(&self, text: &str) -> Option<Url> {
        Url::parse(text).ok().filter(|url| url.origin() == self.base.origin())
    }

    fn request(&self, method: Method, target: &Target<'_>) -> RequestBuilder {
        let mut url = http::below(&self.base, &target.path);
        url.query_pairs_mut().clear().append_pair("api-version", target.api_version);
        self.client.request(method, url)
    }

    /// Sends a call, and once more with a new token if Azure turns the first one down. A call with
    /// a fence is a write.
    async fn send(
        &self,
        target: &Target<'_>,
        request: &RequestBuilder,
        fence: Option<&dyn Fence>,
    ) -> Result<Response, Failure> {
        let response = self.send_once(target, request, fence).await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            self.send_once(target, request, fence).await
        } else {
            Ok(response)
        }
    }

    async fn send_once(
        &self,
        target: &Target<'_>,
        request: &RequestBuilder,
        fence: Option<&dyn Fence>,
    ) -> Result<Response, Failure> {
        let what = &target.what;
        let subscription = target.subscription();
        let unusable = || Trouble::Unreachable("no request could be made for it").reading(what);
        let token = self.sign_in.token().await?;
        let request = request.try_clone().ok_or_else(unusable)?.bearer_auth(token.expose());
        self.throttle.check(&subscription)?;
        fence.map_or(Ok(()), Fence::check)?;
        let response = request.send().await.map_err(|error| match fence {
            Some(_) => Trouble::from(error).writing(what),
            None => Trouble::from(error).reading(what),
        })?;
        match response.status() {
            StatusCode::TOO_MANY_REQUESTS => {
                return Err(self.throttle.hold(&subscription, http::retry_after(&response)));
            }
            StatusCode::UNAUTHORIZED => self.sign_in.forget(&token),
            _ => {}
        }
        Ok(response)
    }

    /// Only the error's code is repeated. Its message holds request IDs.
    async fn failure(&self, target: &Target<'_>, response: Response) -> Failure {
        let Target { what, api_version, role, field, .. } = target;
        let status = response.status().as_u16();
        let who = &self.sign_in.title;
        let remedy = match status {
            400 | 405 | 422 => {
                format!("check it, and that this cloud has API version {api_version}")
            }
            401 => format!("check that {who} is in the subscription's tenant"),
            403 => format!("give {who} the role {role} on it"),
            404 => format!("create it, or correct the {field}"),
            _ => return Failure::unavailable(format!("{what}: Azure answered {status}")),
        };
        let body = http::body(response, MIB).await.unwrap_or_default();
        let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
        let code = reply["error"]["code"].as_str().or(reply["code"].as_str());
        let code =
            code.filter(|code| code.len() <= 64 && code.chars().all(|c| c.is_ascii_alphabetic()));
        let code = code.map(|code| format!(" ({code})")).unwrap_or_default();
        Failure::refused(format!("{what}: Azure answered {status}{code}; {remedy}"))
    }
}

fn unanswered(what: &str, status: u16) -> Failure {
    Failure::unanswered(format!("{what}: Azure answered {status} to a write"))
}
