//! Where windlass runs, by the metadata server.

use std::time::Duration;

use reqwest::Client;
use windlass_provider::describe;

use crate::{
    ConfigError,
    resource::{is_name, is_project, last_segment},
};

const TIMEOUT: Duration = Duration::from_secs(3);
/// On GKE, the server may not know a pod in its first seconds.
const PAUSES: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(1)];

/// Holds its `HOST` or `HOST:PORT`.
pub struct Metadata<'a>(pub &'a str);

impl Metadata<'_> {
    /// The address of the service account that its tokens are for.
    pub async fn account(&self) -> reqwest::Result<String> {
        Ok(self.get("instance/service-accounts/default/email").await?.trim().into())
    }

    pub async fn project(&self) -> Result<String, ConfigError> {
        self.name_at("project/project-id", is_project).await
    }

    pub async fn zone(&self) -> Result<String, ConfigError> {
        self.name_at("instance/zone", is_name).await
    }

    async fn name_at(&self, path: &str, is_valid: fn(&str) -> bool) -> Result<String, ConfigError> {
        let mut pauses = PAUSES.into_iter();
        let text = loop {
            match (self.get(path).await, pauses.next()) {
                (Ok(text), _) => break text,
                (Err(_), Some(pause)) => tokio::time::sleep(pause).await,
                (Err(error), None) => return Err(ConfigError::Metadata(describe(&error))),
            }
        };
        let name = Some(last_segment(text.trim())).filter(|name| is_valid(name)).map(String::from);
        name.ok_or_else(|| ConfigError::Metadata(format!("its {path} is not a name")))
    }

    async fn get(&self, path: &str) -> reqwest::Result<String> {
        let client = Client::builder().no_proxy().timeout(TIMEOUT).build()?;
        let request = client.get(format!("http://{}/computeMetadata/v1/{path}", self.0));
        request.header("Metadata-Flavor", "Google").send().await?.error_for_status()?.text().await
    }
}
