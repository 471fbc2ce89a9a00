//! HTTP smoke tests.

use std::net::Ipv6Addr;

use cellwise_world::{
    Failure,
    query::{self, HeaderValue, HttpResult},
};
use reqwest::{
    ClientBuilder, Response,
    dns::{Addrs, Name, Resolve, Resolving},
    header::{self, HeaderMap},
};
use url::{Host, Position, Url};

use crate::{
    Scope,
    http::{self, Clients, MIB, Trouble},
    secrets::{Secret, Secrets},
};

/// The targets of HTTP tests.
pub struct Smoke {
    secrets: Secrets,
    clients: Clients,
}

impl Smoke {
    pub(crate) fn new(secrets: Secrets, clients: Clients) -> Self {
        Self { secrets, clients }
    }

    /// Answers [`query::SecretKeys`].
    pub async fn secret_keys(
        &self,
        scope: &Scope,
        question: &query::SecretKeys,
    ) -> Result<(), Failure> {
        let secret = self.secrets.get(scope, &question.secret.name).await?;
        let keys = question.keys.iter().map(cellwise_api::SecretKey::as_str);
        let missing: Vec<_> = keys.filter(|key| secret.bytes(key).is_none()).collect();
        if missing.is_empty() {
            http::private_ca(&secret).map(drop)
        } else {
            Err(secret.lacks(&missing.join(", ")))
        }
    }

    /// Answers [`query::Http`].
    pub async fn http(&self, scope: &Scope, question: &query::Http) -> Result<HttpResult, Failure> {
        let secret = self.secrets.optional(scope, question.secret.as_ref()).await?;
        let mut url = parse_url(&question.url)?;
        let mut headers = headers(question, &secret)?;
        // A query may hold a token.
        let mut what = format!("GET {}", &url[..Position::AfterPath]);
        let mut builder = self.clients.builder(&url).tls_certs_merge(http::private_ca(&secret)?);
        if let Some(target) = &question.connect_to {
            what = format!("{what} at {target}");
            builder = divert(builder, target, &mut url, &mut headers)?;
        }
        // A client of its own: an old connection or TLS session would vouch for the old revision.
        let request = http::build(builder)?.get(url).headers(headers);
        let verdict = async { judge(question, request.send().await?).await };
        Ok(match verdict.await {
            Ok(None) => HttpResult::Passed,
            Ok(Some(mismatch)) => HttpResult::Failed(format!("{what}: {mismatch}")),
            Err(trouble) => HttpResult::Failed(format!(
                "{what}: expected status {}, but {trouble}",
                question.status
            )),
        })
    }
}

fn parse_url(text: &str) -> Result<Url, Failure> {
    let usable = |url: &Url| {
        url.scheme() == "https" && url.username().is_empty() && url.password().is_none()
    };
    Url::parse(text).ok().filter(usable).ok_or_else(|| {
        Failure::refused("the test's url cannot be used; write https://host/path, and put credentials in a header")
    })
}

fn headers(question: &query::Http, secret: &Secret) -> Result<HeaderMap, Failure> {
    let mut headers = HeaderMap::new();
    for (name, value) in &question.headers {
        let text = match value {
            HeaderValue::Text(text) => text,
            HeaderValue::Secret(key) => secret.required_line(key.as_str())?,
        };
        let parsed = name.as_str().parse::<header::HeaderName>().ok().zip(http::sensitive(text));
        let invalid = || {
            Failure::refused(format!(
                "the test's header {name} cannot be sent; make it one line of text"
            ))
        };
        let (name, value) = parsed.ok_or_else(invalid)?;
        headers.append(name, value);
    }
    Ok(headers)
}

/// Makes the request go to `target`, with the name and `Host` header of `url`.
fn divert(
    builder: ClientBuilder,
    target: &str,
    url: &mut Url,
    headers: &mut HeaderMap,
) -> Result<ClientBuilder, Failure> {
    let invalid = || {
        Failure::refused(format!("connectTo {target:?} cannot be used; write host or host:port"))
    };
    let (host, port) = parse_target(target).ok_or_else(invalid)?;
    if url.domain().is_none() {
        return Err(Failure::refused(
            "connectTo needs a host name in the test's url; write one, or drop connectTo",
        ));
    }
    let authority =
        url[Position::BeforeHost..Position::AfterPort].parse().map_err(|_| invalid())?;
    headers.entry(header::HOST).or_insert(authority);
    if port.is_some() {
        url.set_port(port).map_err(|()| invalid())?;
    }
    // A proxy would connect to the URL's host, which may be any cell.
    Ok(builder.no_proxy().dns_resolver(ResolveAs(host)))
}

fn parse_target(target: &str) -> Option<(String, Option<u16>)> {
    if target.parse::<Ipv6Addr>().is_ok() {
        return Some((target.to_owned(), None));
    }
    let (host, port) = match target.rsplit_once(':') {
        Some((host, port)) if !target.ends_with(']') => (host, Some(port.parse().ok()?)),
        _ => (target, None),
    };
    match Host::parse(host).ok()? {
        Host::Ipv6(address) => Some((address.to_string(), port)),
        host => Some((host.to_string(), port)),
    }
}

/// Resolves every name as this host.
struct ResolveAs(String);

impl Resolve for ResolveAs {
    fn resolve(&self, _: Name) -> Resolving {
        let host = self.0.clone();
        Box::pin(async move { Ok(Box::new(tokio::net::lookup_host((host, 0)).await?) as Addrs) })
    }
}

/// How the response differs from what is expected, if it does.
async fn judge(question: &query::Http, mut response: Response) -> Result<Option<String>, Trouble> {
    let status = response.status().as_u16();
    if status != question.status {
        return Ok(Some(format!("expected status {}, saw {status}", question.status)));
    }
    let Some(text) = &question.body_contains else { return Ok(None) };
    let mut body = Vec::new();
    while body.len() < MIB
        && let Some(chunk) = response.chunk().await?
    {
        // Judged as it arrives, since a body may never end. The text may straddle two chunks.
        let from = body.len().saturating_sub(text.len());
        body.extend(chunk.iter().take(MIB - body.len()));
        if String::from_utf8_lossy(&body[from..]).contains(text) {
            return Ok(None);
        }
    }
    Ok((!text.is_empty()).then(|| {
        format!("expected {text:?} within the first MiB of the body, and it was not there")
    }))
}
