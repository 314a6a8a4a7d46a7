//! A signed request without a service SDK. It is sent once: the catalog asks again later.

use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_sigv4::{
    http_request::{SignableBody, SignableRequest, SigningSettings, sign},
    sign::v4::SigningParams,
};
use aws_smithy_runtime_api::{box_error::BoxError, client::http::HttpConnector, http::Request};
use aws_smithy_types::{body::SdkBody, byte_stream::ByteStream};
use http::{Method, Response};
use serde::de::DeserializeOwned;
use serde_json::Value;
use windlass_provider::describe;

use super::{Api, Service, errors::Failure, transport::ATTEMPT_TIMEOUT};

/// A request without one is a GET, and any other a POST.
pub(super) enum Body {
    None,
    Form(String),
    Json { target: &'static str, text: String },
}

impl Api {
    pub(super) async fn send_signed(
        &self,
        service: Service,
        credentials: Credentials,
        path: &str,
        body: Body,
    ) -> Result<Response<String>, Failure> {
        self.send_signed_within(ATTEMPT_TIMEOUT, service, credentials, path, body).await
    }

    pub(super) async fn send_signed_within(
        &self,
        limit: Duration,
        service: Service,
        credentials: Credentials,
        path: &str,
        body: Body,
    ) -> Result<Response<String>, Failure> {
        let exchange = async {
            let request = self.sign(service, credentials, path, body)?;
            let (head, body) = self.connector.call(request).await?.try_into_http1x()?.into_parts();
            let body = ByteStream::new(body).collect().await?.to_vec();
            Ok::<_, BoxError>(Response::from_parts(head, String::from_utf8_lossy(&body).into()))
        };
        match tokio::time::timeout(limit, exchange).await {
            Ok(answer) => answer.map_err(|error| Failure::Unanswered(describe(&*error))),
            Err(_) => Err(Failure::Unanswered(format!("timed out after {limit:?}"))),
        }
    }

    fn sign(
        &self,
        service: Service,
        credentials: Credentials,
        path: &str,
        body: Body,
    ) -> Result<Request, BoxError> {
        let endpoint = self.endpoint(service);
        let url = format!("{}{path}", endpoint.url);
        let (method, headers, body) = match body {
            Body::None => (Method::GET, Vec::new(), String::new()),
            Body::Form(text) => {
                (Method::POST, vec![("content-type", "application/x-www-form-urlencoded")], text)
            }
            Body::Json { target, text } => {
                let protocol = match service {
                    Service::Sqs => "application/x-amz-json-1.0",
                    _ => "application/x-amz-json-1.1",
                };
                (Method::POST, vec![("content-type", protocol), ("x-amz-target", target)], text)
            }
        };

        let identity = credentials.into();
        let params = SigningParams::builder()
            .identity(&identity)
            .region(&endpoint.signing_region)
            .name(service.name())
            .time(SystemTime::from(self.now()))
            .settings(SigningSettings::default())
            .build()?;
        let payload = SignableBody::Bytes(body.as_bytes());
        let signable =
            SignableRequest::new(method.as_str(), &url, headers.iter().copied(), payload)?;
        let (signature, _) = sign(signable, &params.into())?.into_parts();

        let mut request = http::Request::builder().method(method).uri(&url);
        for (name, value) in headers.into_iter().chain(signature.headers()) {
            request = request.header(name, value);
        }
        Ok(request.body(SdkBody::from(body))?.try_into()?)
    }
}

pub(super) fn read_json<T: DeserializeOwned>(answer: Response<String>) -> Result<T, Failure> {
    if answer.status().is_success() {
        return serde_json::from_str(answer.body())
            .map_err(|error| Failure::Garbled(error.to_string()));
    }
    let body: Value = serde_json::from_str(answer.body()).unwrap_or_default();
    let kind = answer.headers().get("x-amzn-errortype").and_then(|kind| kind.to_str().ok());
    // In full, it is `NAMESPACE#CODE:URL`.
    let code =
        kind.or(body["__type"].as_str()).and_then(|it| it.split(':').next()?.rsplit('#').next());
    Err(Failure::Answered {
        status: answer.status().as_u16(),
        code: code.map(String::from),
        message: body["message"].as_str().or(body["Message"].as_str()).unwrap_or_default().into(),
    })
}
