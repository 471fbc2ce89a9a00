//! What git's processes show and leave behind. Each test runs in a process of its own, where it
//! sees no other test's children.
#![cfg(target_os = "linux")]

use std::{fs, os::unix::fs::PermissionsExt, process::Command, time::Duration};

use base64::prelude::{BASE64_STANDARD, Engine};
use cellwise_world::{FailureKind::Unavailable, query};
use futures::{StreamExt, stream};
use rustix::process::{getpid, set_child_subreaper};

use crate::support::{
    NOWHERE, PLANTED, Rig, assert_fails, eventually,
    repository::{Bare, repository, tip, writable},
    scope, scope_in,
    server::Server,
    walk,
};

/// Whether this is the test's own process. If not, it runs the test in one, with these variables.
fn is_isolated(environment: &[(&str, &str)]) -> bool {
    const MARK: &str = "CELLWISE_TEST_ISOLATED";
    if std::env::var_os(MARK).is_some() {
        // Orphans now come to this process, as they do to a container's first.
        set_child_subreaper(Some(getpid())).unwrap();
        return true;
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args(["--exact", std::thread::current().name().unwrap()])
        .env(MARK, "1")
        .envs(environment.iter().copied());
    let report = String::from_utf8(command.output().unwrap().stdout).unwrap();
    assert!(report.contains("ok. 1 passed"), "{report}");
    false
}

/// The command lines of this process's descendants. A zombie's is empty.
fn descendants() -> Vec<String> {
    let parent_of = |id: i32| {
        let stat = fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
        stat.rsplit_once(") ")?.1.split(' ').nth(1)?.parse::<i32>().ok()
    };
    let ids = fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let ours = |id: &i32| {
        std::iter::successors(parent_of(*id), |id| parent_of(*id))
            .any(|id| id == getpid().as_raw_pid())
    };
    ids.filter(ours)
        .map(|id| fs::read_to_string(format!("/proc/{id}/cmdline")).unwrap_or_default())
        .collect()
}

#[tokio::test]
async fn a_thousand_calls_with_timeouts_and_cancellations_leave_no_process_and_no_file() {
    if !is_isolated(&[]) {
        return;
    }
    // The system completes connections to it, and nothing ever reads them.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let hanging = format!("https://{}", silent.local_addr().unwrap());
    let rig = Rig::with(|config| config.call_timeout = Duration::from_millis(400));
    let before = walk(rig.cache.path());
    let call = async |n: usize| {
        let scope = scope_in(&format!("tenant-{n}"));
        let server = if n.is_multiple_of(10) { &hanging } else { NOWHERE };
        let repository =
            repository(&format!("{server}/fleet.git"), rig.secret_in(&scope, "git", &[]));
        if n.is_multiple_of(20) {
            let _ = tokio::time::timeout(
                Duration::from_millis(150),
                rig.adapters.git.resolve(&scope, &repository, "v1"),
            )
            .await;
        } else {
            let words: &[&str] = if server == hanging { &["did not answer within"] } else { &[] };
            assert_fails(
                rig.adapters.git.resolve(&scope, &repository, "v1").await,
                Unavailable,
                words,
            );
        }
    };
    stream::iter(0..1000).for_each_concurrent(8, call).await;
    eventually("no process is left", async || descendants().is_empty()).await;
    eventually("no file is left", async || walk(rig.cache.path()) == before).await;
}

#[tokio::test]
async fn no_argument_or_file_holds_the_password() {
    if !is_isolated(&[]) {
        return;
    }
    let (rig, server) = (Rig::new(), Server::start(|_| std::future::pending()).await);
    let (scope, repository) = (scope(), writable(&rig, &server));
    let mut call = Box::pin(rig.adapters.git.resolve(&scope, &repository, "v1"));
    tokio::select! {
        result = &mut call => panic!("it ended with {result:?}"),
        () = eventually("git has sent its request", async || !server.seen_with("GET").is_empty()) => {}
    }
    let encoded = BASE64_STANDARD.encode(format!("writer:{PLANTED}"));
    assert!(server.seen_with("GET")[0].header("authorization").contains(&encoded));
    let (arguments, files) = (descendants(), walk(rig.cache.path()));
    assert!(arguments.iter().any(|line| line.contains("remote-https")));
    for text in files.iter().filter_map(|path| fs::read_to_string(path).ok()).chain(arguments) {
        assert!(!text.contains(PLANTED) && !text.contains(&encoded), "{text}");
    }
    let written = files.iter().find(|path| path.ends_with("ca.crt")).unwrap();
    assert_eq!(fs::metadata(written).unwrap().permissions().mode() & 0o777, 0o600);
}

#[tokio::test]
async fn ambient_settings_and_proxies_do_not_affect_a_loopback_call() {
    let ambient = [
        ("GIT_SSL_CAINFO", "/dev/null"),
        ("GIT_DIR", "/dev/null"),
        ("GIT_CONFIG_PARAMETERS", "'protocol.https.allow=never' 'http.sslCAInfo=/dev/null'"),
        ("HTTPS_PROXY", "http://127.0.0.1:1"),
        ("https_proxy", "http://127.0.0.1:1"),
        ("NO_PROXY", ""),
        ("no_proxy", ""),
    ];
    if !is_isolated(&ambient) {
        return;
    }
    let (rig, bare) = (Rig::new(), Bare::new());
    let [first, ..] = bare.history();
    let server = bare.serve().await;
    let repository = writable(&rig, &server);
    assert_eq!(rig.adapters.git.tip(&scope(), &tip(&repository, "cell")).await, Ok(Some(first)));
    assert_eq!(rig.adapters.git.resolve(&scope(), &repository, "v1").await, Ok(None));
    let test = query::Http {
        secret: repository.secret_ref,
        status: 401,
        ..crate::smoke::get(&server.url())
    };
    assert_eq!(rig.adapters.smoke.http(&scope(), &test).await, Ok(query::HttpResult::Passed));
}
