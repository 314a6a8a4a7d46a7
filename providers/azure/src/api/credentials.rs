//! Access tokens, which `azure_identity` fetches, keeps and renews.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use azure_core::{
    cloud::CloudConfiguration,
    credentials::{Secret, TokenCredential},
    error::ErrorKind,
    http::{
        ClientOptions, Context, Method, Request, Url,
        policies::{Policy, PolicyResult},
    },
};
use azure_identity::{
    ClientAssertionCredential, ClientAssertionCredentialOptions, ClientSecretCredential,
    ClientSecretCredentialOptions, ManagedIdentityCredential, ManagedIdentityCredentialOptions,
    UserAssignedId,
};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::Value;
use tokio::time::timeout;
use windlass_model::{CloudError, CloudErrorKind};
use windlass_provider::{causes, describe};

use super::{
    assertion::Assertion,
    errors::{connection_fix, first_line},
    transport,
};
use crate::{
    ConfigError,
    settings::{Endpoints, Identity, Proof},
};

/// Managed identity retries some answers for longer than the engine waits.
const TOKEN_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Credentials {
    credential: Arc<dyn TokenCredential>,
    scope: String,
    issuer: Url,
    /// What to look at after a refusal.
    check: &'static str,
    /// The identity as the settings name it.
    name: String,
}

impl Credentials {
    pub fn new(identity: &Identity, endpoints: &Endpoints) -> Result<Self, ConfigError> {
        let (credential, issuer, check) = match identity {
            Identity::Managed(id) => (
                managed(id.as_deref(), &endpoints.metadata)?,
                &endpoints.metadata,
                "ARM_USER_ASSIGNED_IDENTITY_ID, and that the identity is assigned to this node",
            ),
            Identity::Application { tenant, client, proof } => (
                application(tenant, client, proof, &endpoints.authority)?,
                &endpoints.authority,
                "the tenant, the client id, and its secret, certificate or federated credential",
            ),
        };
        let scope = format!("{}/.default", endpoints.audience);
        let name = match identity {
            Identity::Managed(None) => "the VM's managed identity".into(),
            Identity::Managed(Some(id)) => format!("the managed identity {id}"),
            Identity::Application { tenant, client, .. } => {
                format!("the application {client} of the tenant {tenant}")
            }
        };
        Ok(Self { credential, scope, issuer: issuer.clone(), check, name })
    }

    /// With the object id that roles are assigned to, if the token shows it.
    pub async fn identity(&self) -> Result<String, CloudError> {
        let id = object_id(self.token().await?.secret());
        Ok(format!("{}{}", self.name, id.map_or(String::new(), |id| format!(", object id {id}"))))
    }

    pub async fn token(&self) -> Result<Secret, CloudError> {
        match timeout(TOKEN_TIMEOUT, self.credential.get_token(&[&self.scope], None)).await {
            Ok(Ok(token)) => Ok(token.token),
            Ok(Err(error)) => Err(self.explain(&error)),
            Err(_) => Err(self.unavailable("it took too long")),
        }
    }

    fn explain(&self, error: &azure_core::Error) -> CloudError {
        let answer = causes(error).find_map(|cause| {
            match cause.downcast_ref::<azure_core::Error>()?.kind() {
                ErrorKind::HttpResponse { status, .. } => {
                    Some((u16::from(*status), cause.to_string()))
                }
                _ => None,
            }
        });
        match answer {
            Some((400 | 401 | 403, said)) => {
                let (said, check) = (first_line(&said), self.check);
                let message = format!("Azure refused the credentials ({said}). Check {check}");
                CloudError::new(CloudErrorKind::Denied, "CredentialsRefused", message)
            }
            Some((status, _)) => {
                let error = self.unavailable(&format!("it answered HTTP {status}"));
                let kind = if status == 429 { CloudErrorKind::Throttled } else { error.kind };
                CloudError { kind, ..error }
            }
            None => self.unavailable(&describe(error)),
        }
    }

    fn unavailable(&self, cause: &str) -> CloudError {
        let (host, fix) = (self.issuer.host_str().unwrap_or_default(), connection_fix(cause));
        let message = format!("got no token from {host} ({}). {fix}", first_line(cause));
        CloudError::new(CloudErrorKind::Transient, "NoToken", message)
    }
}

fn object_id(token: &str) -> Option<String> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    serde_json::from_slice::<Value>(&claims).ok()?["oid"].as_str().map(String::from)
}

fn managed(id: Option<&str>, metadata: &Url) -> Result<Arc<dyn TokenCredential>, ConfigError> {
    let user_assigned_id = id.map(|id| match id.starts_with('/') {
        true => UserAssignedId::ResourceId(id.into()),
        false => UserAssignedId::ClientId(id.into()),
    });
    let client_options = transport::direct(metadata)?;
    let options = ManagedIdentityCredentialOptions { user_assigned_id, client_options };
    Ok(ManagedIdentityCredential::new(Some(options)).map_err(client_error)?)
}

fn application(
    tenant: &str,
    client: &str,
    proof: &Proof,
    authority: &Url,
) -> Result<Arc<dyn TokenCredential>, ConfigError> {
    // The transport decides on the host. Naming a cloud only keeps the library from its own choice.
    let cloud = Some(Arc::new(CloudConfiguration::AzurePublic));
    let mut client_options = ClientOptions { cloud, ..transport::through_proxy(authority)? };
    client_options.per_call_policies.push(Arc::new(EntraRefusals));
    let assertion = match proof {
        Proof::Secret(secret) => {
            let options = Some(ClientSecretCredentialOptions { client_options });
            let made = ClientSecretCredential::new(tenant, client.into(), secret.clone(), options);
            return Ok(made.map_err(client_error)?);
        }
        Proof::FederatedToken(path) => Assertion::Federated(path.clone()),
        Proof::Certificate(path) => {
            let origin = authority.origin().ascii_serialization();
            let audience = format!("{origin}/{tenant}/oauth2/v2.0/token");
            Assertion::Signed { certificate: path.clone(), audience, client: client.into() }
        }
    };
    // A file that is of no use is a mistake in the set-up, and is reported at the start.
    assertion.make()?;
    let options = Some(ClientAssertionCredentialOptions { client_options });
    let made = ClientAssertionCredential::new(tenant.into(), client.into(), assertion, options);
    Ok(made.map_err(client_error)?)
}

/// Reads Entra ID's errors. `azure_identity` 1.0 cannot parse a description with an escape in it,
/// such as the line break before the trace id, and then loses the status too.
#[derive(Debug)]
struct EntraRefusals;

#[async_trait]
impl Policy for EntraRefusals {
    async fn send(
        &self,
        context: &Context,
        request: &mut Request,
        next: &[Arc<dyn Policy>],
    ) -> PolicyResult {
        let response = next[0].send(context, request, &next[1..]).await?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let body = response.try_into_raw_response().await?.body().json::<Value>();
        let body = body.unwrap_or_default();
        let said = body["error_description"].as_str().unwrap_or("no reason was given");
        let kind = ErrorKind::HttpResponse { status, error_code: None, raw_response: None };
        Err(azure_core::Error::new(kind, said.to_owned()))
    }
}

fn client_error(error: azure_core::Error) -> ConfigError {
    ConfigError::Client(error.to_string())
}

/// The subscription of the VM that this process runs on.
pub async fn own_subscription(metadata: &Url) -> Result<String, ConfigError> {
    let mut url = metadata.clone();
    url.set_path("/metadata/instance/compute");
    url.set_query(Some("api-version=2021-02-01"));
    let mut request = Request::new(url, Method::Get);
    request.insert_header("metadata", "true");
    let pipeline = transport::pipeline(transport::direct(metadata)?);
    let response = pipeline.send(&Context::new(), &mut request, None).await;
    let described = response.and_then(|response| response.body().json::<Value>());
    let described = described.map_err(|error| ConfigError::NoSubscription(describe(&error)))?;
    let subscription = described["subscriptionId"].as_str().filter(|id| !id.is_empty());
    subscription.map(String::from).ok_or(ConfigError::NoSubscription("it has none".into()))
}
