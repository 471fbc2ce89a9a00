//! Headless Chromium, driven over WebDriver.

use std::{
    fs::File,
    os::unix::process::CommandExt,
    process::{Child, Command},
};

use anyhow::ensure;
use cellwise_lab::{Port, wait_for};
use rustix::process::{Pid, Signal, geteuid, kill_process_group};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::fleet::{PATIENCE, text};

const FLAGS: [&str; 9] = [
    "--headless",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

pub struct Browser {
    driver: Child,
    http: reqwest::Client,
    session: String,
    folder: TempDir,
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Chromium is in the driver's group.
        kill_process_group(Pid::from_child(&self.driver), Signal::KILL).ok();
        self.driver.wait().ok();
    }
}

impl Browser {
    pub async fn open(url: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let log = folder.path().join("driver.log");
        // With port 0, chromedriver takes one that is free for IPv6, and exits if IPv4's is taken.
        let port = Port::any().unwrap();
        let driver = Command::new("chromedriver")
            .arg(format!("--port={}", port.address.port()))
            .env("TMPDIR", folder.path())
            .stdout(File::create(&log).unwrap())
            .process_group(0)
            .spawn()
            .expect("chromedriver should be on PATH");
        let http = reqwest::Client::builder().no_proxy().timeout(PATIENCE).build().unwrap();
        let session = format!("http://{}/session", port.address);
        let mut browser = Self { driver, http, session, folder };

        let started = wait_for("chromedriver to listen", PATIENCE, || async {
            let printed = std::fs::read_to_string(&log)?;
            ensure!(printed.contains("started successfully"), "{printed}");
            Ok(())
        });
        started.await.unwrap();
        let mut args = FLAGS.map(str::to_owned).to_vec();
        args.push(format!("--user-data-dir={}", browser.folder.path().join("profile").display()));
        // Chromium will not start as root with its sandbox.
        args.extend(geteuid().is_root().then(|| "--no-sandbox".to_owned()));
        let wanted = json!({"alwaysMatch": {"goog:chromeOptions": {"args": args}}});
        let session = browser.post("", json!({"capabilities": wanted})).await;
        browser.session = format!("{}/{}", browser.session, text(&session["sessionId"]));
        browser.resize(1280, 900).await;
        browser.visit(url).await;
        browser
    }

    pub async fn visit(&self, url: &str) {
        self.post("/url", json!({"url": url})).await;
    }

    /// Opens one more tab, and goes on in it.
    pub async fn open_tab(&self, url: &str) {
        let tab = self.post("/window/new", json!({"type": "tab"})).await;
        self.post("/window", json!({"handle": tab["handle"]})).await;
        self.visit(url).await;
    }

    pub async fn resize(&self, width: u32, height: u32) {
        let size =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        let command = json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": size});
        self.post("/goog/cdp/execute", command).await;
    }

    pub async fn click(&self, selector: &str) {
        self.post(&format!("{}/click", self.element(selector).await), json!({})).await;
    }

    pub async fn type_in(&self, selector: &str, keys: &str) {
        self.post(&format!("{}/value", self.element(selector).await), json!({"text": keys})).await;
    }

    /// The WebDriver path of an element, once there is one.
    async fn element(&self, selector: &str) -> String {
        self.until(&format!("document.querySelector({})", json!(selector))).await;
        let found =
            self.post("/element", json!({"using": "css selector", "value": selector})).await;
        format!("/element/{}", text(found.as_object().unwrap().values().next().unwrap()))
    }

    /// Waits until an expression is true in the page.
    pub async fn until(&self, expression: &str) {
        let holds = wait_for(expression, PATIENCE, || async {
            ensure!(self.run(&format!("return Boolean({expression})")).await == true);
            Ok(())
        });
        holds.await.unwrap();
    }

    async fn post(&self, path: &str, body: Value) -> Value {
        let request = self.http.post(format!("{}{path}", self.session)).json(&body);
        let reply = request.send().await.unwrap();
        assert!(reply.status().is_success(), "{}", reply.text().await.unwrap());
        reply.json::<Value>().await.unwrap()["value"].take()
    }

    /// Runs a function body in the page, and gives what it returns.
    pub async fn run(&self, script: &str) -> Value {
        self.post("/execute/sync", json!({"script": script, "args": []})).await
    }

    /// What `selector` matches shows now, with runs of white space as one space.
    pub async fn shown(&self, selector: &str) -> String {
        let script = format!(
            r"return [...document.querySelectorAll({})].map(it => it.innerText).join(' ').replace(/\s+/g, ' ')",
            json!(selector)
        );
        text(&self.run(&script).await).into()
    }

    /// Waits until what `selector` matches shows every part.
    pub async fn sees(&self, selector: &str, parts: &[&str]) {
        let awaited = format!("{selector} to show {parts:?}");
        let seen = wait_for(&awaited, PATIENCE, || async {
            let shown = self.shown(selector).await;
            ensure!(parts.iter().all(|part| shown.contains(part)), "it shows {shown}");
            Ok(())
        });
        seen.await.unwrap();
    }
}
