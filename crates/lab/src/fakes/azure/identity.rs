//! The fake sign-in authority.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::{Form, Json};
use serde_json::{Value, json};

use super::Cloud;
use crate::credentials::{Secrets, authorization};
use crate::shared::Shared;
use crate::site::Site;

pub const TENANT_ID: &str = "11111111-1111-1111-1111-111111111111";
pub const CLIENT_ID: &str = "22222222-2222-2222-2222-222222222222";
const AKS_AUDIENCE: &str = "6dae42f8-4368-4678-94ff-3960e28e3630";
const ASSERTION_TYPE: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";

/// Who holds a token of the fake Azure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Caller {
    /// Someone with the token in `lab.json`.
    Admin,
    /// An operator process that signed in with its federated token.
    WorkloadIdentity {
        /// The process's [`Operator::replica`](crate::Operator::replica), or 0 for the command line in `lab.json`.
        replica: usize,
    },
    /// Someone who signed in with the Secret `azure`.
    ClientSecret,
}

pub struct Identity {
    pub admin_token: String,
    pub client_secret: String,
    assertion: String,
    resource_manager: String,
    entra_token: String,
    secrets: Secrets,
    /// For each token, the number of its sign-in and who made it.
    sessions: Shared<HashMap<String, (usize, Caller)>>,
}

impl Identity {
    pub fn new(site: &Site, resource_manager: String) -> Result<Self> {
        let secrets = &site.secrets;
        let admin_token = secrets.generate("azure-token")?;
        Ok(Self {
            sessions: Shared::new(HashMap::from([(admin_token.clone(), (0, Caller::Admin))])),
            admin_token,
            client_secret: secrets.generate("azure-client-secret")?,
            assertion: secrets.generate("azure-federated-token")?,
            resource_manager,
            entra_token: site.entra_token.clone(),
            secrets: secrets.clone(),
        })
    }

    pub fn federated_token(&self, replica: usize) -> String {
        format!("{}.{replica}", self.assertion)
    }

    pub fn session(&self, headers: &HeaderMap) -> Option<(usize, Caller)> {
        self.sessions.lock().get(authorization(headers, "Bearer")?).copied()
    }

    fn check(&self, tenant: &str, form: &HashMap<String, String>) -> Result<Caller, &'static str> {
        let field = |name| form.get(name).map_or("", String::as_str);
        if tenant != TENANT_ID || field("client_id") != CLIENT_ID {
            return Err("unknown tenant or client");
        }
        if field("grant_type") != "client_credentials" {
            return Err("wrong grant type");
        }
        if field("client_secret") == self.client_secret {
            return Ok(Caller::ClientSecret);
        }
        field("client_assertion")
            .split_once('.')
            .filter(|(secret, _)| *secret == self.assertion)
            .filter(|_| field("client_assertion_type") == ASSERTION_TYPE)
            .and_then(|(_, replica)| replica.parse().ok())
            .map(|replica| Caller::WorkloadIdentity { replica })
            .ok_or("wrong client secret or assertion")
    }

    fn issue(&self, caller: Caller, scope: Option<&String>) -> Result<String, &'static str> {
        match scope.and_then(|scope| scope.strip_suffix("/.default")) {
            Some(AKS_AUDIENCE) => return Ok(self.entra_token.clone()),
            Some(audience) if audience == self.resource_manager => {}
            _ => return Err("unknown scope"),
        }
        let token = self.secrets.generate("azure-token").map_err(|_| "could not make a token")?;
        let mut sessions = self.sessions.lock();
        let number = sessions.len();
        sessions.insert(token.clone(), (number, caller));
        Ok(token)
    }
}

pub(super) async fn sign_in(
    State(cloud): State<Arc<Cloud>>,
    Path(tenant): Path<String>,
    Form(form): Form<HashMap<String, String>>,
) -> (StatusCode, Json<Value>) {
    let identity = &cloud.identity;
    match identity
        .check(&tenant, &form)
        .and_then(|caller| identity.issue(caller, form.get("scope")))
    {
        Ok(token) => {
            let body = json!({
                "token_type": "Bearer", "expires_in": 3599, "ext_expires_in": 3599,
                "access_token": token,
            });
            (StatusCode::OK, Json(body))
        }
        Err(problem) => {
            let body = json!({
                "error": "invalid_client", "error_codes": [7_000_215],
                "error_description": format!("fake Azure: {problem}"),
            });
            (StatusCode::UNAUTHORIZED, Json(body))
        }
    }
}
