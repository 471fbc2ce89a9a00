//! A client from a tenant's kubeconfig, which must not reach anything inside the operator's pod.

use kube::{
    Config,
    config::{AuthInfo, Cluster, Kubeconfig},
};
use secrecy::ExposeSecret;
use url::Url;

use super::client::{self, Client};
use crate::{redact::Redactor, token::Token};

/// What a kubeconfig gives.
pub(super) struct Access {
    pub(super) client: Client,
    pub(super) redactor: Redactor,
    /// The API server.
    pub(super) address: Option<Url>,
}

/// The client, or the end of a sentence about the kubeconfig. The libraries' errors are dropped,
/// because they quote the lines around a mistake.
pub(super) fn load(bytes: &[u8]) -> Result<Access, String> {
    connect(parse(bytes)?)
}

/// Like [`load`], with `token` in place of the users' own ways to sign in.
pub(super) fn load_with(bytes: &[u8], token: &Token) -> Result<Access, String> {
    let mut kubeconfig = parse(bytes)?;
    for user in &mut kubeconfig.auth_infos {
        user.auth_info =
            Some(AuthInfo { token: Some(token.expose().into()), ..AuthInfo::default() });
    }
    connect(kubeconfig)
}

fn parse(bytes: &[u8]) -> Result<Kubeconfig, &'static str> {
    let parsed = str::from_utf8(bytes).ok().and_then(|text| Kubeconfig::from_yaml(text).ok());
    parsed.ok_or("cannot be parsed; check it with kubectl config view")
}

fn connect(kubeconfig: Kubeconfig) -> Result<Access, String> {
    let users = kubeconfig
        .auth_infos
        .iter()
        .filter_map(|named| named.auth_info.as_ref())
        .flat_map(user_faults);
    let clusters = kubeconfig
        .clusters
        .iter()
        .filter_map(|named| named.cluster.as_ref())
        .flat_map(cluster_faults);
    let mut faults: Vec<_> = users.chain(clusters).collect();
    faults.sort_unstable();
    faults.dedup();
    if !faults.is_empty() {
        return Err(format!("is refused; {}", faults.join("; ")));
    }
    let config = Config::try_from(kubeconfig)
        .map_err(|_| "is incomplete; give it a current-context with a server and a valid certificate-authority-data")?;
    let mut redactor = Redactor::default();
    for secret in [&config.auth_info.token, &config.auth_info.password].into_iter().flatten() {
        redactor.add(secret.expose_secret());
    }
    let address = Url::parse(&config.cluster_url.to_string()).ok();
    let client = client::for_config(&config)
        .map_err(|_| "has a certificate, key or token that cannot be used; replace it")?;
    Ok(Access { client, redactor, address })
}

fn user_faults(user: &AuthInfo) -> impl Iterator<Item = &'static str> {
    found([
        (user.exec.is_some(), "replace exec with a token or a client certificate"),
        (
            user.auth_provider.is_some(),
            "replace auth-provider with a token or a client certificate",
        ),
        (user.token_file.is_some(), "replace tokenFile with token"),
        (
            user.client_certificate.is_some(),
            "replace client-certificate with client-certificate-data",
        ),
        (user.client_key.is_some(), "replace client-key with client-key-data"),
    ])
}

fn cluster_faults(cluster: &Cluster) -> impl Iterator<Item = &'static str> {
    let https = cluster.server.as_ref().is_some_and(|server| server.starts_with("https://"));
    found([
        (
            cluster.certificate_authority.is_some(),
            "replace certificate-authority with certificate-authority-data",
        ),
        (
            cluster.insecure_skip_tls_verify == Some(true),
            "replace insecure-skip-tls-verify with certificate-authority-data",
        ),
        (cluster.proxy_url.as_ref().is_some_and(|url| !url.is_empty()), "remove proxy-url"),
        (!https, "use an https:// server"),
    ])
}

fn found<const N: usize>(checks: [(bool, &'static str); N]) -> impl Iterator<Item = &'static str> {
    checks.into_iter().filter_map(|(present, remedy)| present.then_some(remedy))
}
