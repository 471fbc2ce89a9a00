//! The three calls that a Release makes most, spoken over HTTPS on a connection that stays open.
//!
//! Starting git and its TLS takes longer than all else in a pass. Whatever is no clean answer is
//! left to git, which also finds the cause.

use std::{sync::Mutex, time::Duration};

use cellwise_world::{Failure, MoveBranch};
use reqwest::{Certificate, Client, RequestBuilder, header};
use tokio::time::Instant;
use url::Url;

use super::output::Heads;
use crate::{
    cache::lock,
    http::{self, Clients, Trouble},
    process::OUTPUT_LIMIT,
};

const LIST_BRANCHES: &str = "0014command=ls-refs\n0001001bref-prefix refs/heads/\n0000";
/// Version 2, no objects, and the SHA-1 of those twelve bytes.
const EMPTY_PACK: &[u8] =
    b"PACK\0\0\0\x02\0\0\0\0\x02\x9d\x08\x82\x3b\xd8\xa8\xea\xb5\x10\xad\x6a\xc7\x5c\x82\x3c\xfd\x3e\xd3\x1e";
/// How long a server that did not understand is left to git.
const REST: Duration = Duration::from_mins(10);

pub(super) struct Direct {
    client: Client,
    repository: Url,
    resting_since: Mutex<Option<Instant>>,
}

/// The answer if it was clean, or nothing if the call has changed nothing and git should try.
pub(super) type Answer<T> = Result<Option<T>, Unanswered>;

/// A read took the whole timeout, or a write may have had its effect.
pub(super) struct Unanswered;

impl Direct {
    pub(super) fn new(
        clients: &Clients,
        repository: &Url,
        authorities: Vec<Certificate>,
    ) -> Result<Self, Failure> {
        // Some servers take only Git's own name as a sign of its protocol.
        let builder = clients.builder(repository).user_agent("git/cellwise");
        let client = http::build(builder.tls_certs_merge(authorities))?;
        Ok(Self { client, repository: repository.clone(), resting_since: Mutex::default() })
    }

    pub(super) fn is_resting(&self) -> bool {
        lock(&self.resting_since).is_some_and(|since| since.elapsed() < REST)
    }

    pub(super) fn rest(&self) {
        *lock(&self.resting_since) = Some(Instant::now());
    }

    pub(super) async fn heads(&self, authorization: Option<&str>) -> Answer<Heads> {
        let request = self.post("git-upload-pack").header("git-protocol", "version=2");
        Ok(self.read(request.body(LIST_BRANCHES), authorization).await?.and_then(|it| heads(&it)))
    }

    /// Opens a push, and sends none.
    pub(super) async fn push_access(&self, authorization: Option<&str>) -> Answer<()> {
        let request = self.client.get(http::below(&self.repository, "/info/refs"));
        let reply =
            self.read(request.query(&[("service", "git-receive-pack")]), authorization).await?;
        Ok(reply.filter(|it| it.starts_with(b"001f# service=git-receive-pack")).map(drop))
    }

    /// For a commit that the server has. The server compares `from` as it does for any push.
    pub(super) async fn move_branch(
        &self,
        MoveBranch { branch, from, to, .. }: &MoveBranch,
        authorization: Option<&str>,
    ) -> Answer<()> {
        let command = format!("{from} {to} refs/heads/{branch}\0 report-status");
        let body =
            [format!("{:04x}{command}0000", command.len() + 4).as_bytes(), EMPTY_PACK].concat();
        let says = |reply: &[u8], verdict: &str| {
            lines(reply).is_some_and(|lines| lines.iter().any(|line| line.starts_with(verdict)))
        };
        match exchange(self.post("git-receive-pack").body(body), authorization).await {
            Ok((200, reply)) if says(&reply, &format!("ok refs/heads/{branch}")) => Ok(Some(())),
            Ok((200, reply)) if says(&reply, "ng ") => Ok(None),
            Ok((300..=407 | 409..=499, _))
            | Err(Trouble::Unreachable(_) | Trouble::Certificate(_)) => Ok(None),
            _ => {
                self.rest();
                Err(Unanswered)
            }
        }
    }

    async fn read(&self, request: RequestBuilder, authorization: Option<&str>) -> Answer<Vec<u8>> {
        match exchange(request, authorization).await {
            Ok((200, reply)) => Ok(Some(reply)),
            Err(Trouble::TimedOut) => {
                // Something on the way may stall only these requests.
                self.rest();
                Err(Unanswered)
            }
            _ => Ok(None),
        }
    }

    fn post(&self, service: &str) -> RequestBuilder {
        self.client
            .post(http::below(&self.repository, &format!("/{service}")))
            .header(header::CONTENT_TYPE, format!("application/x-{service}-request"))
            .header(header::ACCEPT, format!("application/x-{service}-result"))
    }
}

async fn exchange(
    request: RequestBuilder,
    authorization: Option<&str>,
) -> Result<(u16, Vec<u8>), Trouble> {
    let request = match authorization.and_then(http::sensitive) {
        Some(value) => request.header(header::AUTHORIZATION, value),
        None => request,
    };
    let response = request.send().await?;
    Ok((response.status().as_u16(), http::body(response, OUTPUT_LIMIT).await?))
}

/// The lines of a reply, if it is whole.
fn lines(mut reply: &[u8]) -> Option<Vec<&str>> {
    let mut lines = Vec::new();
    while reply != b"0000" {
        let length = usize::from_str_radix(str::from_utf8(reply.get(..4)?).ok()?, 16).ok()?;
        lines.push(str::from_utf8(reply.get(4..length)?).ok()?.trim_end_matches('\n'));
        reply = reply.get(length..)?;
    }
    Some(lines)
}

/// The branches in a reply that is whole and names at least one.
fn heads(reply: &[u8]) -> Option<Heads> {
    let mut heads = Heads::new();
    for line in lines(reply)? {
        let mut words = line.split(' ');
        let (commit, name) = (words.next()?.parse().ok()?, words.next()?);
        // A server may ignore the prefix.
        heads.extend(name.strip_prefix("refs/heads/").map(|name| (name.to_owned(), commit)));
    }
    (!heads.is_empty()).then_some(heads)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_a_whole_reply_counts() {
        let hash = "a".repeat(40);
        let whole = format!("003d{hash} refs/heads/main\n003a{hash} refs/tags/v1\n0000");
        let expected = Heads::from([("main".into(), hash.parse().unwrap())]);
        assert_eq!(heads(whole.as_bytes()), Some(expected));
        for length in 0..whole.len() {
            assert_eq!(heads(&whole.as_bytes()[..length]), None, "{length}");
        }
        assert_eq!(heads(b"0000"), None);
        assert_eq!(heads(b"000cERR gone0000"), None);
    }

    proptest! {
        #[test]
        fn no_reply_makes_it_panic(bytes: Vec<u8>, text in "(00[0-4][0-9a-f]|[0-9a-f]{40}| refs/heads/|.){0,12}") {
            let _ = (heads(&bytes), heads(text.as_bytes()));
        }
    }
}
