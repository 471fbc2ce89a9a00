//! A `cellwise ui` process.

use std::path::Path;

use anyhow::{Context, Result};
use rustix::process::Signal;

use crate::directory::write;
use crate::process::Daemon;
use crate::site::Site;
use crate::wait::{PATIENCE, wait_for};

/// The live page's server. Dropping this handle leaves it running until the lab ends.
#[derive(Clone, Debug)]
pub struct Page {
    url: String,
    daemon: Daemon,
}

impl Page {
    pub(crate) async fn start(site: &Site, program: &Path, kubeconfig: &Path) -> Result<Self> {
        let log = write(site.state.join("page.log"), "")?;
        let mut command = site.launcher.command(program);
        command.args(["ui", "--port", "0"]).env("KUBECONFIG", kubeconfig);
        let daemon = site.launcher.spawn(command, &log)?;
        let address = wait_for("the page's address", PATIENCE, || async {
            let printed = std::fs::read_to_string(&log)?;
            let url = printed.lines().find(|it| it.starts_with("http://") && it.ends_with('/'));
            url.map(str::to_owned).context("it has printed none")
        });
        Ok(Self { url: daemon.while_alive(address).await?, daemon })
    }

    /// Its address, which ends in a slash.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Sends SIGTERM and waits until it has ended.
    pub async fn stop(&self) -> Result<()> {
        self.daemon.signal(Signal::TERM)?;
        self.daemon.exited().await;
        Ok(())
    }
}
