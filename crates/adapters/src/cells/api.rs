//! Requests to one cell. They bypass kube's typed calls, which put no limit on a reply's size,
//! fail a whole list for one odd object, and drop the fields of newer Kubernetes versions.

use std::{future::poll_fn, pin::Pin, time::Duration};

use cellwise_api::CellName;
use cellwise_world::{Failure, Permission};
use hyper::{
    Method, Request, Response,
    body::{Body as _, Bytes, Incoming},
    header,
};
use kube::client::Body;
use serde_json::{Value, json};
use tokio::{sync::Mutex, time::timeout};
use url::Url;

use super::{client, kubeconfig::Access, text};
use crate::{
    Fence,
    cache::Remembered,
    http::{MIB, Trouble},
    kubernetes::{status_failure, unreadable},
    reason::Reason,
    redact::Redactor,
};

pub(super) const REPLY_LIMIT: usize = 32 * MIB;
pub(super) const OBJECT_LIMIT: usize = 10_000;
const PAGE: usize = 200;
pub(super) const FIELD_MANAGER: &str = "cellwise";

/// A write that is harmless to repeat.
#[derive(Clone, Copy)]
pub(super) enum Write {
    /// An object that exists already counts as created.
    Create,
    /// A merge patch. An object that is gone counts as patched.
    Patch,
    /// An object that is gone, or has been replaced, counts as deleted.
    Delete,
}

pub(super) struct List<T> {
    pub(super) items: Vec<T>,
    pub(super) resource_version: String,
}

struct Reply {
    status: u16,
    body: Value,
}

impl Reply {
    fn of(status: u16, bytes: &[u8]) -> Self {
        Self { status, body: serde_json::from_slice(bytes).unwrap_or_default() }
    }
}

pub(super) struct Api {
    pub(super) timeout: Duration,
    pub(super) address: Option<Url>,
    /// The cluster's UID, unless it is withheld.
    pub(super) uid: Remembered<Option<String>>,
    cell: CellName,
    client: client::Client,
    redactor: Redactor,
    /// Reads take turns, since each at once would open a connection while none speaks HTTP/2.
    reading: Mutex<()>,
}

impl Api {
    pub(super) fn new(cell: CellName, access: Access, timeout: Duration) -> Self {
        let Access { client, redactor, address } = access;
        let (uid, reading) = Default::default();
        Self { timeout, address, uid, cell, client, redactor, reading }
    }

    /// Names something in this cell.
    pub(super) fn about(&self, what: &str) -> String {
        format!("{what} in cell {}", self.cell)
    }

    /// An object, if it exists.
    pub(super) async fn get(&self, what: &str, path: &str) -> Result<Option<Value>, Failure> {
        let reply = self
            .in_turn(Method::GET, path, None)
            .await
            .map_err(|trouble| trouble.reading(&self.about(what)))?;
        if reply.status == 404 { Ok(None) } else { self.accept(what, reply).map(Some) }
    }

    /// A page that is no JSON.
    pub(super) async fn page(&self, what: &str, path: &str) -> Result<String, Failure> {
        let read = async { gather(self.send(Method::GET, path, None).await?).await };
        let reply = timeout(self.timeout, read).await.unwrap_or(Err(Trouble::TimedOut));
        match reply.map_err(|trouble| trouble.reading(&self.about(what)))? {
            (200, bytes) => Ok(String::from_utf8_lossy(&bytes).into_owned()),
            (status, bytes) => Err(self.failure(what, &Reply::of(status, &bytes))),
        }
    }

    /// Whether the cell grants this.
    pub(super) async fn allows(&self, permission: &Permission) -> Result<bool, Failure> {
        let (resource, subresource) =
            permission.resource.split_once('/').unwrap_or((permission.resource, ""));
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SelfSubjectAccessReview",
            "spec": {"resourceAttributes": {
                "verb": permission.verb,
                "group": permission.group,
                "resource": resource,
                "subresource": subresource,
                "namespace": permission.namespace.as_ref().map_or("", cellwise_api::Name::as_str),
            }},
        });
        let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
        Ok(
            self.read("the review of access", Method::POST, path, Some(&review)).await?["status"]["allowed"]
                == true,
        )
    }

    /// Every object, trimmed page by page. `path` ends in `?` or `&`.
    pub(super) async fn list<T>(
        &self,
        what: &str,
        path: &str,
        trim: impl Fn(&Value) -> T,
    ) -> Result<List<T>, Failure> {
        let mut items = Vec::new();
        let mut next = String::new();
        for _ in 0..OBJECT_LIMIT / PAGE {
            let page =
                self.read(what, Method::GET, &format!("{path}limit={PAGE}{next}"), None).await?;
            // An answer that is no list must not pass for an empty one.
            match page.get("items") {
                Some(Value::Array(objects)) => items.extend(objects.iter().map(&trim)),
                Some(Value::Null) => {}
                _ => return Err(unreadable(&self.about(what))),
            }
            match text(&page["metadata"]["continue"]) {
                _ if items.len() > OBJECT_LIMIT => break,
                "" => {
                    return Ok(List {
                        items,
                        resource_version: text(&page["metadata"]["resourceVersion"]).into(),
                    });
                }
                token => next = format!("&continue={}", escape(token)),
            }
        }
        Err(self.too_many(what))
    }

    pub(super) fn too_many(&self, what: &str) -> Failure {
        Failure::refused(format!(
            "{} has more than {OBJECT_LIMIT} objects; remove some",
            self.about(what)
        ))
    }

    /// The body of a watch, once the server has accepted it.
    pub(super) async fn stream(&self, what: &str, path: &str) -> Result<Incoming, Failure> {
        let open = async {
            let response = self.send(Method::GET, path, None).await?;
            Ok(if response.status() == 200 {
                Ok(response.into_body())
            } else {
                Err(collect(response).await?)
            })
        };
        let opened = timeout(self.timeout, open).await.unwrap_or(Err(Trouble::TimedOut));
        opened
            .map_err(|trouble| trouble.reading(&self.about(what)))?
            .map_err(|reply| self.failure(what, &reply))
    }

    pub(super) async fn write(
        &self,
        write: Write,
        what: &str,
        path: &str,
        body: &Value,
        fence: &dyn Fence,
    ) -> Result<(), Failure> {
        let method = match write {
            Write::Create => Method::POST,
            Write::Patch => Method::PATCH,
            Write::Delete => Method::DELETE,
        };
        let path = format!("{path}?fieldManager={FIELD_MANAGER}");
        fence.check()?;
        let reply = self
            .exchange(method, &path, Some(body))
            .await
            .map_err(|trouble| trouble.writing(&self.about(what)))?;
        match (write, reply.status) {
            (_, 200..300) | (Write::Patch, 404) | (Write::Delete, 404 | 409) => Ok(()),
            // A quota that is being updated also answers 409.
            (Write::Create, 409) if reply.body["reason"] == "AlreadyExists" => Ok(()),
            // An admission webhook that is down is a 500, and only the message names it.
            (_, status @ (408 | 500..)) => Err(Failure::unanswered(format!(
                "{}: the API server answered {status} to a write{}",
                self.about(what),
                Reason::new(text(&reply.body["message"]), &self.redactor)
            ))),
            _ => Err(self.failure(what, &reply)),
        }
    }

    async fn read(
        &self,
        what: &str,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Value, Failure> {
        self.accept(
            what,
            self.in_turn(method, path, body)
                .await
                .map_err(|trouble| trouble.reading(&self.about(what)))?,
        )
    }

    fn accept(&self, what: &str, reply: Reply) -> Result<Value, Failure> {
        match reply.status {
            200..300 if reply.body.is_object() => Ok(reply.body),
            200..300 => Err(unreadable(&self.about(what))),
            _ => Err(self.failure(what, &reply)),
        }
    }

    fn failure(&self, what: &str, reply: &Reply) -> Failure {
        status_failure(
            &self.about(what),
            reply.status,
            &self.redactor.quote(text(&reply.body["message"])),
        )
    }

    async fn in_turn(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Reply, Trouble> {
        let read = async {
            let _turn = self.reading.lock().await;
            // On the heap, so that those who wait are small.
            Box::pin(self.exchange(method, path, body)).await
        };
        timeout(self.timeout, read).await.unwrap_or(Err(Trouble::TimedOut))
    }

    async fn exchange(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Reply, Trouble> {
        let exchange = async { collect(self.send(method, path, body).await?).await };
        timeout(self.timeout, exchange).await.unwrap_or(Err(Trouble::TimedOut))
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Response<Incoming>, Trouble> {
        let content_type = if method == Method::PATCH {
            "application/merge-patch+json"
        } else {
            "application/json"
        };
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(header::ACCEPT, "application/json")
            .header(header::CONTENT_TYPE, content_type)
            .header(header::USER_AGENT, concat!("cellwise/", env!("CARGO_PKG_VERSION")))
            .body(Body::from(body.map(Value::to_string).unwrap_or_default().into_bytes()))
            .map_err(|_| Trouble::Unreachable("no request could be made for it"))?;
        client::send(&self.client, request).await.map_err(|error| Trouble::of(&*error))
    }
}

async fn collect(response: Response<Incoming>) -> Result<Reply, Trouble> {
    gather(response).await.map(|(status, bytes)| Reply::of(status, &bytes))
}

async fn gather(response: Response<Incoming>) -> Result<(u16, Vec<u8>), Trouble> {
    let status = response.status().as_u16();
    let mut body = response.into_body();
    let mut bytes = Vec::new();
    while let Some(chunk) = chunk(&mut body).await? {
        if bytes.len() + chunk.len() > REPLY_LIMIT {
            return Err(Trouble::TooLarge(REPLY_LIMIT));
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok((status, bytes))
}

/// The next part of a body, until it ends.
pub(super) async fn chunk(body: &mut Incoming) -> Result<Option<Bytes>, Trouble> {
    let frame = poll_fn(|context| Pin::new(&mut *body).poll_frame(context)).await;
    Ok(frame
        .transpose()
        .map_err(|_| Trouble::Broken)?
        .map(|frame| frame.into_data().unwrap_or_default()))
}

/// `text` as one part of a path, or as a value in a query.
pub(super) fn escape(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect()
}
