//! The real git and ssh, against a real sshd.

use std::{fs, os::fd::OwnedFd, path::Path, process::Command};

use cellwise_world::{FailureKind::Refused, query};
use tokio::net::TcpListener;

use crate::support::{
    Lease, PLANTED, Rig, assert_fails,
    repository::{Bare, moving, repository, run, tip},
    scope, walk,
};

/// The private key and the public one.
fn keygen(path: &Path, options: &[&str]) -> (String, String) {
    run(
        Command::new("ssh-keygen")
            .args(["-q", "-t", "ecdsa", "-a", "1", "-f"])
            .arg(path)
            .args(options),
        b"",
    );
    (fs::read_to_string(path).unwrap(), fs::read_to_string(path.with_extension("pub")).unwrap())
}

/// Starts an sshd for each connection, as inetd would, and tells the port.
async fn sshd(folder: &Path) -> u16 {
    if rustix::process::geteuid().is_root() {
        fs::create_dir_all("/run/sshd").unwrap();
    }
    let (config, at) = (folder.join("sshd_config"), folder.display());
    fs::write(
        &config,
        format!(
            "HostKey {at}/host\nAuthorizedKeysFile {at}/authorized\nStrictModes no\nUsePAM yes\n"
        ),
    )
    .unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let stream = stream.into_std().unwrap();
            stream.set_nonblocking(false).unwrap();
            let socket = OwnedFd::from(stream);
            let mut command = tokio::process::Command::new("/usr/sbin/sshd");
            command
                .args(["-i", "-f"])
                .arg(&config)
                .stdin(socket.try_clone().unwrap())
                .stdout(socket);
            let mut session = command.spawn().unwrap();
            tokio::spawn(async move { session.wait().await });
        }
    });
    port
}

fn address(bare: &Bare, port: u16) -> String {
    let user = String::from_utf8(run(Command::new("id").arg("-un"), b"")).unwrap();
    format!("ssh://{}@127.0.0.1:{port}{}", user.trim(), bare.path().display())
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn ssh_works_with_a_known_host_and_an_authorized_key_and_not_otherwise() {
    let (bare, folder) = (Bare::new(), tempfile::tempdir().unwrap());
    let [first, second, _] = bare.history();
    let key = |name, options: &[&str]| keygen(&folder.path().join(name), options);
    let (host, stranger) = (key("host", &["-N", ""]), key("stranger", &["-N", ""]));
    let (legacy, locked) =
        (key("legacy", &["-N", "", "-m", "PEM"]), key("locked", &["-N", PLANTED]));
    fs::write(folder.path().join("authorized"), format!("{}{}", legacy.1, locked.1)).unwrap();
    let port = sshd(folder.path()).await;
    let url = address(&bare, port);

    let rig = Rig::new();
    let git = &rig.adapters.git;
    let using = |name, identity: &str, host: &str, password: &str| {
        let known_hosts = format!("[127.0.0.1]:{port} {host}");
        repository(
            &url,
            rig.secret(
                name,
                &[("identity", identity), ("known_hosts", &known_hosts), ("password", password)],
            ),
        )
    };
    let ask = async |repository| git.tip(&scope(), &tip(&repository, "cell")).await;
    assert_eq!(ask(using("legacy", legacy.0.trim(), &host.1, "")).await, Ok(Some(first.clone())));
    let repository = using("locked", &locked.0, &host.1, PLANTED);
    let access =
        query::PushAccess { repository: repository.clone(), branch: "cell".parse().unwrap() };
    git.push_access(&scope(), &access).await.unwrap();
    for (from, to) in [(&first, &second), (&second, &first)] {
        git.move_branch(&scope(), &moving(&repository, from, to), &Lease::held()).await.unwrap();
        assert_eq!(bare.tip("cell"), *to);
    }
    assert_fails(
        ask(using("impostor", &legacy.0, &stranger.1, "")).await,
        Refused,
        &["host key", "known_hosts"],
    );
    assert_fails(
        ask(using("stranger", &stranger.0, &host.1, "")).await,
        Refused,
        &["does not accept"],
    );
    assert_fails(ask(using("wrong", &locked.0, &host.1, "guess")).await, Refused, &["passphrase"]);
    assert_fails(
        ask(using("public", &locked.1, &host.1, "")).await,
        Refused,
        &["an SSH private key"],
    );
    assert!(!walk(rig.cache.path()).iter().any(|path| path.ends_with("identity")));
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn a_branch_moves_over_ssh_whatever_the_dates_of_the_commits() {
    let (bare, folder) = (Bare::new(), tempfile::tempdir().unwrap());
    let [host, own] = ["host", "own"].map(|name| keygen(&folder.path().join(name), &["-N", ""]));
    fs::write(folder.path().join("authorized"), &own.1).unwrap();
    let port = sshd(folder.path()).await;
    let known_hosts = format!("[127.0.0.1]:{port} {}", host.1);
    let secret = [("identity", own.0.as_str()), ("known_hosts", &known_hosts)];
    let url = address(&bare, port);
    bare.assert_moves_whatever_the_dates(|rig| repository(&url, rig.secret("git", &secret))).await;
}

#[tokio::test]
async fn ssh_without_known_hosts_is_refused_before_it_connects() {
    let rig = Rig::new();
    let secret =
        rig.secret("git", &[("identity", &format!("-----BEGIN PRIVATE KEY-----\n{PLANTED}"))]);
    let question = tip(&repository("ssh://127.0.0.1:1/fleet.git", secret), "cell");
    assert_fails(rig.adapters.git.tip(&scope(), &question).await, Refused, &["known_hosts"]);
}
