//! Git servers that take a short-lived token in place of a password.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use cellwise_api::{GitProvider, Repository};
use cellwise_world::Failure;
use url::Url;

use super::github::App;
use crate::{
    Scope,
    azure::{Audience, Azure, Principal, SignIn},
    http::Clients,
    redact::Redactor,
    secrets::Secret,
    token::Token,
};

/// Who gives out a repository's tokens.
pub(super) enum Issuer {
    GitHub(Arc<App>),
    Azure(Arc<SignIn>),
}

/// What it takes to ask them.
pub(super) struct Issuers {
    pub(super) clients: Clients,
    pub(super) azure: Arc<Azure>,
}

impl Issuers {
    pub(super) async fn of(
        &self,
        scope: &Scope,
        repository: &Repository,
        url: &Url,
        secret: &Secret,
    ) -> Result<Option<Issuer>, Failure> {
        Ok(match repository.provider.unwrap_or_default() {
            GitProvider::Generic if secret.bytes("githubAppID").is_some() => {
                return Err(Failure::refused(format!(
                    "{secret} holds a GitHub App; set repository.provider to github"
                )));
            }
            GitProvider::Generic => None,
            GitProvider::GitHub => {
                Some(Issuer::GitHub(Arc::new(App::new(url, secret, &self.clients)?)))
            }
            GitProvider::Azure => {
                let host = url.host_str().unwrap_or_default();
                if !self
                    .azure
                    .config
                    .devops_hosts
                    .iter()
                    .any(|allowed| allowed.eq_ignore_ascii_case(host))
                {
                    return Err(Failure::refused(format!(
                        "no token for Azure DevOps is sent to {host}; correct repository.url, \
                         or add the host to --azure-devops-hosts"
                    )));
                }
                let principal = Principal {
                    secret: repository.secret_ref.as_ref(),
                    field: "repository.secretRef",
                };
                Some(Issuer::Azure(self.azure.sign_in(scope, principal, Audience::DevOps).await?))
            }
        })
    }
}

impl Issuer {
    /// A token, and the `Authorization` header that carries it.
    pub(super) async fn issue(&self, redactor: &mut Redactor) -> Result<(Token, String), Failure> {
        let (token, header) = match self {
            Self::GitHub(app) => {
                let token = app.token().await?;
                let encoded = BASE64_STANDARD.encode(format!("x-access-token:{}", token.expose()));
                redactor.add(&encoded);
                (token, format!("Basic {encoded}"))
            }
            Self::Azure(sign_in) => {
                let token = sign_in.token().await?;
                let header = format!("Bearer {}", token.expose());
                (token, header)
            }
        };
        redactor.add(token.expose());
        Ok((token, header))
    }

    /// Gives up a token that the server has turned down, and says what to do if that goes on.
    pub(super) fn turned_down(&self, token: &Token) -> String {
        match self {
            Self::GitHub(app) => {
                app.tokens.forget(token);
                "give the GitHub App write access to its contents".into()
            }
            Self::Azure(sign_in) => {
                sign_in.forget(token);
                format!("add {} to the organization, with the right to contribute", sign_in.title)
            }
        }
    }
}
