//! Compute Engine's SKUs in the Cloud Billing catalog, v1. It has no filter, so all are read.

use std::{collections::HashSet, time::Duration};

use reqwest::Url;
use serde::Deserialize;
use windlass_model::{CloudError, CloudErrorKind};

use super::{Api, Method, below, errors::Failure, wire::Page};
use crate::config::BILLING_ENDPOINT_VARIABLE;

const COMPUTE_ENGINE: &str = "6F81-5844-456A";
const LIST_SKUS: Method =
    Method { name: "services.skus.list", permission: "", labels: ["skus", "list"] };
/// The largest page, of 5,000, would take several megabytes at once.
const PAGE: &str = "2000";
const PAGE_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Sku {
    pub description: String,
    pub category: Category,
    pub service_regions: Vec<String>,
    /// Oldest first.
    pricing_info: Vec<PricingInfo>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Category {
    pub resource_family: String,
    pub usage_type: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PricingInfo {
    pricing_expression: Expression,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Expression {
    usage_unit: String,
    tiered_rates: Vec<Tier>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Tier {
    unit_price: Money,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Money {
    units: Option<super::wire::Int64>,
    nanos: i32,
}

impl Sku {
    /// For an hour of one unit, which for memory is a GiB, beyond any free tier.
    pub fn hourly_rate(&self) -> Option<f64> {
        let expression = &self.pricing_info.last()?.pricing_expression;
        let Money { units, nanos } = &expression.tiered_rates.last()?.unit_price;
        let units = units.as_ref().map_or(Some(0), |units| units.get())?;
        let scale = match expression.usage_unit.as_str() {
            "h" | "GiBy.h" => 1.0,
            "GBy.h" => f64::from(1 << 30) / 1e9,
            _ => return None,
        };
        Some(scale * (f64::from(units) + f64::from(*nanos) / 1e9))
    }
}

impl Api {
    /// Hands over one SKU at a time, so that the catalog is never held whole.
    pub async fn each_sku(&self, mut take: impl FnMut(Sku)) -> Result<(), CloudError> {
        let endpoint = self.billing_endpoint.as_ref().ok_or_else(|| {
            let message = format!("set {BILLING_ENDPOINT_VARIABLE} to Cloud Billing's URL");
            CloudError::new(CloudErrorKind::Rejected, "NoPriceList", message)
        })?;
        let url = below(endpoint, ["v1", "services", COMPUTE_ENGINE, "skus"]);
        let (mut token, mut followed) = (None::<String>, HashSet::new());
        loop {
            let query = [("pageSize", Some(PAGE)), ("pageToken", token.as_deref())];
            let request = || self.client.get(url.clone()).query(&query).timeout(PAGE_TIMEOUT);
            let page = self.attempt_twice::<Page<Sku>>(LIST_SKUS, request).await?;
            let page = page.map_err(|failure| explain(failure, &url))?;
            page.items.into_iter().for_each(&mut take);
            if page.next_page_token.is_empty() || !followed.insert(page.next_page_token.clone()) {
                return Ok(());
            }
            token = Some(page.next_page_token);
        }
    }
}

/// It needs no permission, so Compute Engine's advice for a denial would mislead.
fn explain(failure: Failure, url: &Url) -> CloudError {
    let said = match &failure {
        Failure::Refused { status: 403, message, .. } => Some(message.clone()),
        _ => None,
    };
    let mut error = failure.explain(LIST_SKUS, url);
    if let Some(said) = said.filter(|_| error.kind == CloudErrorKind::Denied) {
        error.message = format!(
            "{} is not allowed ({}). Enable cloudbilling.googleapis.com in the service account's \
             project, and use the access scope cloud-platform",
            LIST_SKUS.name,
            said.trim_end_matches('.')
        );
    }
    error
}
