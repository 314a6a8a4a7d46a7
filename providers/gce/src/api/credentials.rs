//! Tokens, from the first of: `token-url`, a credentials file, the metadata server.

use std::{
    path::{Path, PathBuf},
    sync::Mutex,
    time::Duration,
};

use google_cloud_auth::credentials::{
    self as google, CacheableResource, external_account, impersonated, mds, service_account,
    user_account,
};
use reqwest::{Client, header::HeaderMap};
use serde_json::Value;
use tokio::time::timeout;
use windlass_model::{CloudError, CloudErrorKind};
use windlass_provider::{describe, lock, read_text};

use super::{Metadata, token_url::TokenUrl};
use crate::{ConfigError, cloud_config::CloudConfig, config::Environment};

const FILE_VARIABLE: &str = "GOOGLE_APPLICATION_CREDENTIALS";
const LOAD_TIMEOUT: Duration = Duration::from_secs(7);

pub struct Credentials {
    source: Source,
    /// Google's library renews a token by itself, but gives up for good after one refusal. So
    /// after any failure this is made anew, which also picks up a rotated key.
    loaded: Mutex<Option<google::Credentials>>,
    /// Trades the source's token for the one that GCE is shown.
    token_url: Option<TokenUrl>,
}

enum Source {
    File(PathBuf, FileKind),
    Metadata { host: String },
}

#[derive(Clone, Copy, PartialEq)]
enum FileKind {
    Key,
    Federation,
    Impersonation,
    User,
}

impl Credentials {
    pub fn new(
        environment: &Environment,
        config: &CloudConfig,
        client: &Client,
    ) -> Result<Self, ConfigError> {
        let token_url = config.token_url.clone();
        let token_url = token_url.map(|url| TokenUrl::new(client, url, &config.token_body));
        let source = match environment.credentials_file.clone().filter(|_| token_url.is_none()) {
            Some(path) => match read_file(&path) {
                Ok((kind, _)) => Source::File(path, kind),
                Err(problem) => {
                    return Err(ConfigError::File { setting: FILE_VARIABLE, path, problem });
                }
            },
            None => Source::Metadata { host: environment.metadata_host.clone() },
        };
        Ok(Self { source, loaded: Mutex::default(), token_url })
    }

    pub async fn headers(&self) -> Result<HeaderMap, CloudError> {
        let own = self.own_headers().await.inspect_err(|_| *lock(&self.loaded) = None)?;
        match &self.token_url {
            Some(token_url) => token_url.headers(own).await,
            None => Ok(own),
        }
    }

    pub async fn identity(&self) -> Result<String, CloudError> {
        self.headers().await?;
        let own = match &self.source {
            Source::Metadata { host } => {
                let email = Metadata(host).account().await;
                email.map_err(|error| self.source.explain(true, &describe(&error)))?
            }
            Source::File(path, _) => {
                let (_, json) = read_file(path).map_err(|it| self.source.explain(false, &it))?;
                account_in(&json).map_or_else(|| format!("the principal of {path:?}"), String::from)
            }
        };
        Ok(if self.token_url.is_some() {
            format!("whoever token-url trades {own} for")
        } else {
            own
        })
    }

    /// Makes the next call get a new token.
    pub fn forget(&self) {
        *lock(&self.loaded) = None;
        self.token_url.iter().for_each(TokenUrl::forget);
    }

    async fn own_headers(&self) -> Result<HeaderMap, CloudError> {
        let credentials = self.load().map_err(|problem| self.source.explain(false, &problem))?;
        match timeout(LOAD_TIMEOUT, credentials.headers(Default::default())).await {
            Ok(Ok(CacheableResource::New { data, .. })) => Ok(data),
            // The library's account of a key that it cannot parse may quote the key.
            Ok(Err(_)) if matches!(self.source, Source::File(_, FileKind::Key)) => {
                Err(self.source.explain(false, "its private_key is not an RSA key in PKCS #8 PEM"))
            }
            Ok(Err(error)) => Err(self.source.explain(error.is_transient(), &describe(&error))),
            Ok(Ok(CacheableResource::NotModified)) | Err(_) => {
                Err(self.source.explain(true, "no answer"))
            }
        }
    }

    fn load(&self) -> Result<google::Credentials, String> {
        let mut loaded = lock(&self.loaded);
        match &*loaded {
            Some(credentials) => Ok(credentials.clone()),
            None => Ok(loaded.insert(self.source.build()?).clone()),
        }
    }
}

impl Source {
    fn build(&self) -> Result<google::Credentials, String> {
        let built = match self {
            Self::Metadata { host } => {
                mds::Builder::default().with_endpoint(format!("http://{host}")).build()
            }
            Self::File(path, _) => match read_file(path)? {
                (FileKind::Key, json) => service_account::Builder::new(json).build(),
                (FileKind::Federation, json) => external_account::Builder::new(json).build(),
                (FileKind::Impersonation, json) => impersonated::Builder::new(json).build(),
                (FileKind::User, json) => user_account::Builder::new(json).build(),
            },
        };
        built.map_err(|error| describe(&error))
    }

    fn explain(&self, may_pass: bool, cause: &str) -> CloudError {
        let message = match self {
            Self::File(path, _) => {
                format!("cannot get a token with {FILE_VARIABLE} {path:?}: {cause}")
            }
            Self::Metadata { host } => format!(
                "cannot get a token from the metadata server {host} ({cause}). Give the instance \
                 a service account, bind the pod's with Workload Identity, or set {FILE_VARIABLE}"
            ),
        };
        match may_pass {
            true => CloudError::new(CloudErrorKind::Transient, "CredentialsUnavailable", message),
            false => CloudError::new(CloudErrorKind::Denied, "CredentialsRefused", message),
        }
    }
}

fn account_in(file: &Value) -> Option<&str> {
    let impersonated = || {
        let url = file["service_account_impersonation_url"].as_str()?;
        url.rsplit('/').next()?.split(':').next()
    };
    file["client_email"].as_str().or_else(impersonated)
}

fn read_file(path: &Path) -> Result<(FileKind, Value), String> {
    let json: Value = serde_json::from_str(&read_text(path)?)
        .map_err(|error| format!("it is not JSON: {error}"))?;
    let kind = match json["type"].as_str() {
        Some("service_account") => FileKind::Key,
        Some("external_account") => FileKind::Federation,
        Some("impersonated_service_account") => FileKind::Impersonation,
        Some("authorized_user") => FileKind::User,
        _ => {
            return Err("its \"type\" must be service_account, external_account, \
                impersonated_service_account or authorized_user"
                .into());
        }
    };
    Ok((kind, json))
}
