//! The endpoint that the autoscaler calls. It takes one call at a time, records it and applies the
//! faults.

use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::IntoResponse;
use reqwest::StatusCode;

use super::account::Account;
use super::answers::{self, Answer};
use super::moto::{Params, Service};
use super::{Call, Calls, Fault, REGION, queue};
use crate::lock;

pub(super) struct Relay {
    pub account: Account,
    pub calls: Vec<Call>,
    pub faults: Vec<(Fault, Calls)>,
}

impl Relay {
    /// Records a call, and gives the fault that strikes it.
    pub fn admit(
        &mut self,
        region: &str,
        action: &str,
        group: Option<String>,
        params: Params,
    ) -> Option<Fault> {
        let hit =
            self.faults.iter().find(|(_, calls)| calls.include(region, action, group.as_deref()));
        let fault = hit.map(|hit| hit.0);
        self.calls.push(Call { action: action.to_owned(), group, params, fault });
        fault
    }

    /// `None` if the call is to hang.
    fn answer(&mut self, region: &str, service: Service, params: Params) -> Option<Answer> {
        let action = params.get("Action").cloned().unwrap_or_default();
        let group = self.account.group_named_by(&params);
        match self.admit(region, &action, group, params.clone()) {
            Some(Fault::Hang) => None,
            Some(Fault::Throttle) => Some(answers::throttled(service)),
            Some(Fault::Deny) => Some(answers::denied(service, &action)),
            None => Some(self.account.answer(region, service, &action, params).unwrap_or_else(
                |error| {
                    answers::error(
                        service,
                        StatusCode::INTERNAL_SERVER_ERROR,
                        "InternalFailure",
                        &format!("{error:#}"),
                    )
                },
            )),
        }
    }
}

pub(super) async fn serve(
    State(relay): State<Arc<Mutex<Relay>>>,
    headers: HeaderMap,
    body: String,
) -> impl IntoResponse {
    let signature = headers
        .get(header::AUTHORIZATION)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default();
    // The scope reads KEY/DATE/REGION/SERVICE.
    let region = signature.split('/').nth(2).unwrap_or(REGION).to_owned();
    let service = match signature.split('/').nth(3) {
        Some("ec2") => Service::Ec2,
        Some("sts") => Service::Sts,
        Some("sqs") => {
            let (status, body) = queue::pass_on(relay, region, &headers, body).await;
            return (status, [(header::CONTENT_TYPE, "application/x-amz-json-1.0")], body);
        }
        // moto has no price list, so the testbed is an account whose policy leaves it out.
        Some("pricing") => {
            let denial = r#"{"__type": "AccessDeniedException", "Message": "not authorized"}"#;
            let json = [(header::CONTENT_TYPE, "application/x-amz-json-1.1")];
            return (axum::http::StatusCode::BAD_REQUEST, json, denial.to_owned());
        }
        _ => Service::AutoScaling,
    };
    let params = form_urlencoded::parse(body.as_bytes()).into_owned().collect();
    match tokio::task::spawn_blocking(move || lock(&relay).answer(&region, service, params)).await {
        Ok(Some((status, body))) => (status, [(header::CONTENT_TYPE, "text/xml")], body),
        Ok(None) | Err(_) => std::future::pending().await,
    }
}
