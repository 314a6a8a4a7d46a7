//! Who the API server takes us for, and what it allows. Reviews are posted, but none is stored.

use http::Method;
use serde_json::{Value, json};

use crate::{Api, ApiError};

impl Api {
    /// Servers before Kubernetes 1.28 do not tell.
    pub async fn user(&self) -> Option<String> {
        let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
        let path = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
        let answer = self.write(Method::POST, path, &review).await.ok()?;
        answer["status"]["userInfo"]["username"].as_str().map(String::from)
    }

    /// `attributes` are the `resourceAttributes` of an access review.
    pub async fn allows(&self, attributes: Value) -> Result<bool, ApiError> {
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SelfSubjectAccessReview",
            "spec": {"resourceAttributes": attributes},
        });
        let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
        Ok(self.write(Method::POST, path, &review).await?["status"]["allowed"] == true)
    }
}
