//! Finding the API server, and the first checks that it can be used.

use std::{
    net::IpAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use backon::Retryable;
use http::Uri;
use hyper_util::client::proxy::matcher::Matcher;
use kube::config::{Kubeconfig, KubeconfigError};
use serde_json::Value;
use tokio::time::Instant;

use crate::{
    api::{Api, ApiError},
    retry::BACKOFF,
};

/// How long each of the first requests may take, and for how long new tries are begun.
const PATIENCE: Duration = Duration::from_secs(8);
const RETRY_FOR: Duration = Duration::from_secs(2);

/// Where an API server is. With neither a kubeconfig nor a URL, it is that of the pod we run in.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub kubeconfig: Option<&'a Path>,
    /// Its URL, used without credentials if there is no kubeconfig.
    pub server: Option<&'a str>,
    /// The flag that gives the kubeconfig.
    pub flag: &'static str,
}

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("cannot use the kubeconfig {path:?}: {cause}. Correct the file or {flag}")]
    Kubeconfig { path: PathBuf, cause: String, flag: &'static str },
    #[error("--kubernetes must be a URL such as https://10.0.0.1:6443")]
    ServerUrl,
    #[error("{0} must be a URL such as http://proxy.example:3128")]
    ProxyUrl(&'static str),
    #[error(
        "found no service account of a pod ({0}). Outside a cluster, pass {1}=FILE; \
         $KUBECONFIG is not read"
    )]
    NotInCluster(String, &'static str),
    #[error("cannot set up the client for the API server at {server}: {cause}")]
    Client { server: String, cause: String },
    #[error(
        "cannot reach the API server at {server}: {cause}. Check the address, that the server is \
         up, and HTTPS_PROXY and NO_PROXY"
    )]
    Unreachable { server: String, cause: String },
    #[error(
        "cannot trust the API server at {server}: {cause}. Check that the kubeconfig's \
         certificate-authority is this cluster's and that the certificate names this address"
    )]
    Certificate { server: String, cause: String },
    #[error(
        "the API server at {server} refused the credentials: {cause}. Renew the token or client \
         certificate"
    )]
    Credentials { server: String, cause: String },
    #[error(
        "not allowed to list {resources}: {cause}. Grant list and watch on them in the \
         autoscaler's ClusterRole"
    )]
    Forbidden { resources: String, cause: String },
    #[error(
        "the server at {server} does not serve {resources}. Check that this is the address of a \
         Kubernetes API server"
    )]
    NotKubernetes { server: String, resources: String },
}

/// An API server that has answered.
pub struct Connection {
    pub access: kube::Config,
    pub api: Api,
    pub minor_version: Option<u32>,
}

impl Connection {
    /// Its URL, fit for a message.
    pub fn server(&self) -> String {
        without_credentials(&self.access.cluster_url)
    }

    /// A server that has just started forbids everything until it has read the roles.
    pub async fn first_get(&self, path: &str) -> Result<Value, ApiError> {
        let api = self.api.with_patience(PATIENCE);
        get_with_retries(&api, path, |error| error.code() == Some(403)).await
    }
}

/// Asks nothing about permissions.
pub async fn reach(source: Source<'_>) -> Result<Connection, ConnectError> {
    let access = access(source)?;
    let server = without_credentials(&access.cluster_url);
    let api = Api::new(access.clone()).map_err(|error| ConnectError::Client {
        server: server.clone(),
        cause: error.to_string(),
    })?;
    let minor_version = read_minor_version(&api.with_patience(PATIENCE), &server).await?;
    Ok(Connection { access, api, minor_version })
}

fn access(Source { kubeconfig, server, flag }: Source) -> Result<kube::Config, ConnectError> {
    let (mut access, names_proxy) = match (kubeconfig, server) {
        (Some(path), _) => from_kubeconfig(path).map_err(|error| ConnectError::Kubeconfig {
            path: path.into(),
            flag,
            cause: describe_kubeconfig_error(&error),
        })?,
        (None, Some(server)) => {
            (kube::Config::new(parse_url(server).ok_or(ConnectError::ServerUrl)?), false)
        }
        (None, None) => {
            let access = kube::Config::incluster();
            (access.map_err(|error| ConnectError::NotInCluster(error.to_string(), flag))?, false)
        }
    };
    if !names_proxy {
        access.proxy_url = proxy_for(&access.cluster_url, |name| std::env::var(name).ok())?;
    }
    // The library would repeat a 429, which from the eviction API is a budget's refusal.
    access.default_retry = false;
    Ok(access)
}

/// Also says whether the file has its own `proxy-url` for the server.
fn from_kubeconfig(path: &Path) -> Result<(kube::Config, bool), KubeconfigError> {
    let file = Kubeconfig::read_from(path)?;
    let access = kube::Config::try_from(file.clone())?;
    let clusters = file.clusters.iter().filter_map(|named| named.cluster.as_ref());
    let mut proxies = clusters.filter_map(|cluster| cluster.proxy_url.as_ref()?.parse().ok());
    let names_proxy = proxies.any(|proxy: Uri| access.proxy_url.as_ref() == Some(&proxy));
    Ok((access, names_proxy))
}

fn describe_kubeconfig_error(error: &KubeconfigError) -> String {
    match error {
        KubeconfigError::ReadConfig(cause, _) => cause.to_string(),
        KubeconfigError::CurrentContextNotSet => "it has no current-context".into(),
        KubeconfigError::ParseNoProxy(cause) => format!("NO_PROXY is malformed: {cause}"),
        // The parser's own message quotes the file, and so its secrets.
        KubeconfigError::Parse(cause) => match cause.location() {
            Some(at) => format!("it is malformed at line {}, column {}", at.line(), at.column()),
            None => "it is malformed".into(),
        },
        other => other.to_string(),
    }
}

/// Like Go's clients, takes a bare `host:port` for plain HTTP.
fn parse_url(text: &str) -> Option<Uri> {
    let scheme = if text.contains("://") { "" } else { "http://" };
    let url: Uri = format!("{scheme}{text}").parse().ok()?;
    matches!(url.scheme_str(), Some("http" | "https")).then_some(url)
}

fn without_credentials(url: &Uri) -> String {
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    format!("{}://{}{port}", url.scheme_str().unwrap_or("http"), url.host().unwrap_or_default())
}

/// The proxy that the environment gives for `server`. As in Go, loopback is never proxied.
fn proxy_for(
    server: &Uri,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Option<Uri>, ConnectError> {
    let setting = |name: &str| {
        [name, &name.to_lowercase()].into_iter().filter_map(&variable).find(|it| !it.is_empty())
    };
    let name = if server.scheme_str() == Some("https") { "HTTPS_PROXY" } else { "HTTP_PROXY" };
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_local = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    let Some(proxy) = setting(name).filter(|_| !is_local) else { return Ok(None) };
    let proxy = parse_url(&proxy).ok_or(ConnectError::ProxyUrl(name))?;
    let exempt = setting("NO_PROXY").unwrap_or_default();
    if exempt.split(',').any(|entry| entry.trim() == "*") {
        return Ok(None);
    }
    let matcher = Matcher::builder().all(proxy.to_string()).no(exempt).build();
    Ok(matcher.intercept(server).map(|_| proxy))
}

async fn read_minor_version(api: &Api, server: &str) -> Result<Option<u32>, ConnectError> {
    let worth_retrying = |error: &ApiError| error.is_transient() && !is_about_certificate(error);
    let error = match get_with_retries(api, "/version", worth_retrying).await {
        // Managed clusters write "34+".
        Ok(version) => {
            return Ok(version["minor"]
                .as_str()
                .and_then(|it| it.trim_end_matches('+').parse().ok()));
        }
        Err(error) => error,
    };
    let (server, cause) = (server.to_owned(), error.to_string());
    match error.code() {
        Some(401) => Err(ConnectError::Credentials { server, cause }),
        // The lists that follow tell more about such a server.
        Some(403 | 404) => Ok(None),
        _ if is_about_certificate(&error) => Err(ConnectError::Certificate { server, cause }),
        _ => Err(ConnectError::Unreachable { server, cause }),
    }
}

fn is_about_certificate(error: &ApiError) -> bool {
    matches!(error, ApiError::Unanswered(cause) if cause.contains("invalid peer certificate"))
}

async fn get_with_retries(
    api: &Api,
    path: &str,
    worth_retrying: impl Fn(&ApiError) -> bool,
) -> Result<Value, ApiError> {
    let began = Instant::now();
    let goes_on = |error: &ApiError| worth_retrying(error) && began.elapsed() < RETRY_FOR;
    (|| api.get(path)).retry(BACKOFF).when(goes_on).await
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxy(server: &str, environment: &[(&str, &str)]) -> Option<String> {
        let variable = |name: &str| {
            environment.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string())
        };
        proxy_for(&server.parse().unwrap(), variable).unwrap().map(|url| url.to_string())
    }

    #[test]
    fn the_proxy_follows_the_servers_scheme_and_keeps_its_password() {
        let environment = [("https_proxy", "me:pw@secure:1"), ("HTTP_PROXY", "http://plain:2")];
        assert_eq!(proxy("https://10.96.0.1", &environment).unwrap(), "http://me:pw@secure:1/");
        assert_eq!(proxy("http://10.96.0.1", &environment).unwrap(), "http://plain:2/");
    }

    #[test]
    fn no_proxy_and_loopback_are_reached_directly() {
        for (server, exempt) in [
            ("https://10.96.0.1", "example.org, 10.96.0.0/12,"),
            ("https://10.96.0.1", "*"),
            ("https://api.corp.example:6443", ".corp.example"),
            ("https://127.0.0.1:6443", ""),
            ("https://[::1]:6443", ""),
            ("https://localhost", ""),
        ] {
            let environment = [("HTTPS_PROXY", "http://proxy:1"), ("NO_PROXY", exempt)];
            assert_eq!(proxy(server, &environment), None, "{server} with {exempt}");
        }
    }
}
