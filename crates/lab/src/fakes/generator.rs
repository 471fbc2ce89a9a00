//! A fake of source-watcher's ArtifactGenerator, written from that controller's source.
//!
//! Its sources are GitRepositories, and it copies whole folders: `@alias/folder/**`.

use std::collections::{BTreeMap, HashMap};
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, Uri};
use kube::ResourceExt;
use kube::api::{Api, ApiResource, DynamicObject};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::sync::watch;

use super::controller::{Key, Next, Queue, Reconciler, referent, requested_at};
use super::status::{Status, Truth};
use crate::net::{Port, Server};
use crate::objects::{self, Objects, condition, items, now, text};
use crate::process::run;
use crate::shared::Shared;
use crate::site::Site;
use crate::switch::Switch;

const SOURCE_GROUP: &str = "source.toolkit.fluxcd.io";
/// Looking this often stands in for the real one's watch on its sources.
const POLL: Duration = Duration::from_millis(500);

type Archives = Shared<HashMap<String, Vec<u8>>>;

pub struct Generator {
    frozen: watch::Sender<Switch>,
    _server: Server,
}

impl Generator {
    pub fn start(site: &Site, objects: &Objects) -> Result<Self> {
        let (archives, (frozen, freeze)) = (Archives::default(), watch::channel(Switch::Off));
        let serve = async |State(archives): State<Archives>, uri: Uri| {
            archives.lock().get(uri.path()).cloned().ok_or(StatusCode::NOT_FOUND)
        };
        let router = Router::new().fallback(serve).with_state(archives.clone());
        let server = Server::start(Port::any()?, None, router)?;
        let (site, http, url) = (site.clone(), site.pki.client()?.build()?, server.url());
        let generators = Generators {
            objects: objects.clone(),
            site,
            http,
            url,
            archives,
            freeze,
            failed: Shared::default(),
        };
        Queue::default().start(objects, generators);
        Ok(Self { frozen, _server: server })
    }

    pub fn freeze(&self, switch: Switch) {
        self.frozen.send_replace(switch);
    }
}

struct Generators {
    objects: Objects,
    site: Site,
    http: reqwest::Client,
    url: String,
    archives: Archives,
    freeze: watch::Receiver<Switch>,
    /// The generation, the request and the sources with which each generator last failed.
    failed: Shared<HashMap<Key, Attempt>>,
}

type Attempt = (Option<i64>, Option<String>, String);

impl Reconciler for Generators {
    fn kind() -> ApiResource {
        objects::kind("source.extensions.fluxcd.io", "v1beta1", "ArtifactGenerator")
    }

    async fn reconcile(&self, api: &Api<DynamicObject>, object: &DynamicObject) -> Result<Next> {
        self.freeze.clone().wait_for(|frozen| *frozen == Switch::Off).await?;
        let (mut status, stored) = (Status::new(api, object), &object.data["status"]);
        let switch = object.annotations().get("source.extensions.fluxcd.io/reconcile");
        if switch.is_some_and(|it| it == "disabled") {
            return status.finish().await.map(|()| Next::After(POLL));
        }
        let sources = self.sources(object).await?;
        let (digest, ready) = (sources_digest(&sources), condition(object, "Ready"));
        let is_current = ready["status"] == "True"
            && ready["observedGeneration"].as_i64() == object.metadata.generation
            && stored["observedSourcesDigest"] == digest;
        if is_current {
            return status.finish().await.map(|()| Next::After(POLL));
        }
        // A failure is tried again at a request or at a change, and not at every look.
        let attempt = (object.metadata.generation, requested_at(object).cloned(), digest.clone());
        if self.failed.lock().get(&Key::of(object)) == Some(&attempt) {
            return Ok(Next::After(POLL));
        }
        status.mark("Reconciling", Truth::True, "Progressing", "Reconciliation in progress");
        status.mark("Ready", Truth::Unknown, "Progressing", "Reconciliation in progress");
        status.write().await?;
        let built = self.build(object, &sources).await;
        match &built {
            Ok(inventory) => {
                status.set("inventory", json!(inventory));
                status.set("observedSourcesDigest", json!(digest));
                status.mark("Ready", Truth::True, "Succeeded", "reconciliation succeeded");
                status.remove("Reconciling");
            }
            Err(error) => status.mark("Ready", Truth::False, "BuildFailed", &format!("{error:#}")),
        }
        status.finish().await?;
        self.forget(&Key::of(object));
        if built.is_err() {
            self.failed.lock().insert(Key::of(object), attempt);
        }
        Ok(Next::After(POLL))
    }

    fn forget(&self, key: &Key) {
        self.failed.lock().remove(key);
    }
}

impl Generators {
    /// Each source's `status.artifact`, by its alias.
    async fn sources(&self, generator: &DynamicObject) -> Result<BTreeMap<String, Value>> {
        let (kind, mut all) = (objects::kind(SOURCE_GROUP, "v1", "GitRepository"), BTreeMap::new());
        for reference in items(&generator.data["spec"]["sources"]) {
            let Key { namespace, name } = referent(reference, &Key::of(generator));
            let mut source = self.objects.within(&namespace, &kind).get(&name).await?;
            let artifact = source.data["status"]["artifact"].take();
            ensure!(artifact.is_object(), "source {name} has no artifact");
            all.insert(text(&reference["alias"]).to_owned(), artifact);
        }
        Ok(all)
    }

    /// Writes each artifact in turn, and returns the inventory. A failure leaves the rest old.
    async fn build(
        &self,
        generator: &DynamicObject,
        sources: &BTreeMap<String, Value>,
    ) -> Result<Vec<Value>> {
        let scratch = tempfile::tempdir_in(&self.site.state)?;
        for (alias, artifact) in sources {
            let reply = self.http.get(text(&artifact["url"])).send().await?.error_for_status()?;
            let folder = folder(scratch.path(), &format!("@{alias}"));
            self.tar(&folder, &["-xz"], &reply.bytes().await?).await?;
        }
        let mut inventory = Vec::new();
        for artifact in items(&generator.data["spec"]["artifacts"]) {
            let (name, staging) = (text(&artifact["name"]), tempfile::tempdir_in(&scratch)?);
            for copy in items(&artifact["copy"]) {
                let pattern = text(&copy["from"]);
                let from = pattern.strip_suffix("/**").context("the fake copies only folders")?;
                let from = folder(scratch.path(), from);
                ensure!(from.is_dir(), "{name} build failed: no files match pattern '{pattern}'");
                let files = self.tar(&from, &["-c", "."], &[]).await?;
                self.tar(&folder(staging.path(), text(&copy["to"])), &["-x"], &files).await?;
            }
            // The same files must give the same digest.
            let pack = ["-cz", "--sort=name", "--mtime=@0", "--owner=0", "--group=0", "."];
            let archive = self.tar(&staging.path().join("@artifact"), &pack, &[]).await?;
            inventory.push(self.publish(generator, name, archive).await?);
        }
        Ok(inventory)
    }

    async fn tar(&self, folder: &Path, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        std::fs::create_dir_all(folder)?;
        let mut command = self.site.launcher.command("tar");
        command.current_dir(folder).args(["-f", "-"]).args(arguments);
        run(command, input).await
    }

    /// Writes the ExternalArtifact, and returns its entry in the inventory.
    async fn publish(
        &self,
        generator: &DynamicObject,
        name: &str,
        archive: Vec<u8>,
    ) -> Result<Value> {
        let Key { namespace, name: owner } = Key::of(generator);
        let hash = hex::encode(Sha256::digest(&archive));
        let (digest, filename) = (format!("sha256:{hash}"), format!("{hash}.tar.gz"));
        let path = format!("externalartifact/{namespace}/{name}/{filename}");
        self.archives.lock().insert(format!("/{path}"), archive);
        let writer = Self::kind();
        let manifest = json!({
            "apiVersion": format!("{SOURCE_GROUP}/v1"), "kind": "ExternalArtifact",
            "metadata": {"namespace": namespace, "name": name},
            "spec": {"sourceRef": {
                "apiVersion": writer.api_version, "kind": writer.kind, "namespace": namespace, "name": owner,
            }},
        });
        self.objects.apply("source-watcher", &manifest).await?;
        let api = self.objects.discover(&objects::kind_of(&manifest), &namespace).await?;
        let object = api.get(name).await?;
        if object.data["status"]["artifact"]["digest"] != digest {
            let mut status = Status::new(&api, &object);
            status.mark("Ready", Truth::True, "Succeeded", "Artifact is ready");
            let artifact = json!({
                "revision": format!("latest@{digest}"), "digest": digest, "lastUpdateTime": now(),
                "url": format!("{}/{path}", self.url), "path": path,
            });
            status.set("artifact", artifact);
            status.write().await?;
        }
        Ok(json!({"name": name, "namespace": namespace, "digest": digest, "filename": filename}))
    }
}

/// A folder that cannot lie outside `root`.
fn folder(root: &Path, path: &str) -> PathBuf {
    let parts = Path::new(path).components().filter(|part| matches!(part, Component::Normal(_)));
    root.join(parts.collect::<PathBuf>())
}

fn sources_digest(sources: &BTreeMap<String, Value>) -> String {
    let part = |(alias, artifact): (&String, &Value)| {
        let [digest, revision, url] = ["digest", "revision", "url"].map(|it| text(&artifact[it]));
        format!("{alias}=[digest={digest},revision={revision},url={url}]")
    };
    let mut parts: Vec<_> = sources.iter().map(part).collect();
    parts.sort();
    format!("sha256:{}", hex::encode(Sha256::digest(parts.join("|"))))
}
