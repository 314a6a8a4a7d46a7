//! The one Systems Manager read.

use serde_json::{Value, json};
use windlass_model::{CloudError, CloudErrorKind};

use super::{
    Action, Api, Service,
    signed::{Body, read_json},
};

pub(super) const GET_PARAMETER: Action = Action::optional(
    Service::Ssm,
    "GetParameter",
    "a new image behind resolve:ssm: makes no instance outdated",
);

impl Api {
    /// `name` may be an ARN, and may end in a version or a label.
    pub async fn image_parameter(&self, name: String) -> Result<String, CloudError> {
        let text = json!({"Name": name}).to_string();
        let body = Body::Json { target: "AmazonSSM.GetParameter", text };
        let answer: Value = self
            .call(GET_PARAMETER, async |credentials| {
                read_json(self.send_signed(Service::Ssm, credentials, "/", body).await?)
            })
            .await?;
        // Any other value may be a secret, and goes no further.
        let image = answer["Parameter"]["Value"].as_str().filter(|it| it.starts_with("ami-"));
        image.map(|it| it.trim().into()).ok_or_else(|| {
            let message = format!("the parameter {name:?} holds no image id");
            CloudError::new(CloudErrorKind::NotFound, "NoImage", message)
        })
    }
}
