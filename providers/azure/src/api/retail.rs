//! The Retail Prices API, which takes no credentials and is sent none.

use azure_core::http::{Context, PipelineSendOptions};
use serde::Deserialize;
use windlass_model::{CloudError, CloudErrorKind, Timestamp};

use super::{Api, Purpose, all_pages, errors, transport};
use crate::settings::PRICES_VARIABLE;

const PURPOSE: Purpose = Purpose { action: "the Retail Prices API", set: None };

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meter {
    /// Such as `Virtual Machines Dsv5 Series Windows`.
    pub product_name: String,
    /// Such as `D2s v5 Spot`.
    pub sku_name: String,
    pub unit_of_measure: String,
    pub retail_price: f64,
    pub effective_start_date: Option<Timestamp>,
}

impl Api {
    /// The pay-as-you-go meters of one size.
    pub async fn meters(&self, region: &str, size: &str) -> Result<Vec<Meter>, CloudError> {
        let unusable = |message| CloudError::new(CloudErrorKind::Rejected, "NoPriceList", message);
        let mut url = self.prices_endpoint.clone().ok_or_else(|| {
            unusable(format!(
                "this cloud has no known price list: set {PRICES_VARIABLE}, or give prices by tag \
                 or in --price-file"
            ))
        })?;
        // Made when needed, so that an installation without prices does not pay for a client.
        let client = transport::through_proxy(&url).map_err(|error| unusable(error.to_string()))?;
        let (pipeline, endpoint) = (&transport::pipeline(client), &url.clone());
        let [region, size] = [region, size].map(|text| text.replace('\'', "''"));
        let filter = format!(
            "serviceName eq 'Virtual Machines' and priceType eq 'Consumption' and \
             armRegionName eq '{region}' and armSkuName eq '{size}'"
        );
        url.set_path("/api/retail/prices");
        // Without `api-version`, because from 2023-01-01-preview on the size's letter case counts.
        url.query_pairs_mut().append_pair("$filter", &filter);

        let send = |mut request| async move {
            let options = PipelineSendOptions { skip_checks: true, ..Default::default() };
            match pipeline.send(&Context::new(), &mut request, Some(options)).await {
                Ok(response) if response.status().is_success() => Ok(response),
                Ok(response) => Err(refused(response.status().into())),
                Err(error) => Err(errors::unanswered(PURPOSE, endpoint, &error)),
            }
        };
        all_pages(PURPOSE, url, send).await
    }
}

/// It needs no role, so Resource Manager's advice for a denial would mislead.
fn refused(status: u16) -> CloudError {
    let kind = match status {
        429 => CloudErrorKind::Throttled,
        408 | 500.. => CloudErrorKind::Transient,
        _ => CloudErrorKind::Rejected,
    };
    let message = format!(
        "{} answered with HTTP {status}. If that lasts, check HTTPS_PROXY and {PRICES_VARIABLE}",
        PURPOSE.action
    );
    CloudError::new(kind, format!("HTTP{status}"), message)
}
