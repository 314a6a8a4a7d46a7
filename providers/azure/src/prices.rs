//! What a scale set's next VM costs.

use std::{collections::HashMap, sync::Mutex, time::Duration};

use windlass_cloud::{PriceCache, Quote};
use windlass_model::{CloudError, Group, GroupId, Timestamp};
use windlass_provider::{lock, mean, not_listed};

use crate::{
    api::{Api, Meter},
    discovery::Managed,
};

const LIFETIME: Duration = Duration::from_hours(6);

/// A region and a size.
type Product = (String, String);
type Meters = HashMap<Product, Result<Vec<Meter>, CloudError>>;

pub struct Prices {
    meters: PriceCache<Product, Vec<Meter>>,
    /// As last listed.
    orders: Mutex<HashMap<GroupId, Order>>,
}

#[derive(Clone)]
struct Order {
    products: Vec<Product>,
    windows: bool,
    spot_share: f64,
}

impl Prices {
    pub fn new() -> Self {
        Self { meters: PriceCache::new(LIFETIME), orders: Mutex::default() }
    }

    pub fn note(&self, managed: &[Managed]) {
        let orders = managed.iter().map(|Managed { id, set, .. }| {
            let products =
                set.sizes().into_iter().map(|size| (set.region(), size.into())).collect();
            (
                id.clone(),
                Order { products, windows: set.is_windows(), spot_share: set.spot_share() },
            )
        });
        *lock(&self.orders) = orders.collect();
    }

    pub async fn quote(&self, api: &Api, groups: &[Group]) -> Vec<Quote> {
        let order = |it: &Group| Some((it.id.clone(), lock(&self.orders).get(&it.id)?.of(it)));
        let orders = Vec::from_iter(groups.iter().filter_map(order));
        let products = orders.iter().flat_map(|(_, it)| it.products.clone()).collect();
        let fetch = |(region, size): Product| async move { api.meters(&region, &size).await };
        let meters = self.meters.get(products, fetch).await;
        orders.into_iter().map(|(id, order)| (id, order.price(&meters))).collect()
    }
}

impl Order {
    /// With the size that `group` is given with, which may be another than it has.
    fn of(&self, group: &Group) -> Self {
        let mut order = self.clone();
        if let Ok([size]) = group.template.as_ref().map(|it| &it.instance_types[..]) {
            order.products.truncate(1);
            order.products.iter_mut().for_each(|it| it.1 = size.to_string());
        }
        order
    }

    /// Spot and pay-as-you-go, each by its share.
    fn price(&self, meters: &Meters) -> Result<f64, CloudError> {
        let shares = [(true, self.spot_share), (false, 1.0 - self.spot_share)];
        let in_use = shares.into_iter().filter(|(_, share)| *share > 0.0);
        in_use.map(|(spot, share)| Ok(share * self.mean_price(meters, spot)?)).sum()
    }

    /// The mean over its sizes.
    fn mean_price(&self, meters: &Meters, spot: bool) -> Result<f64, CloudError> {
        let mut prices = Vec::new();
        for meters in self.products.iter().filter_map(|product| meters.get(product)) {
            let billing = meters
                .as_ref()
                .map_err(Clone::clone)?
                .iter()
                .filter(|it| self.is_billed_by(it, spot));
            prices
                .extend(billing.max_by_key(|it| it.effective_start_date).map(|it| it.retail_price));
        }
        mean(prices).ok_or_else(|| {
            let sizes = self.products.iter().map(|(region, size)| format!("{size} in {region}"));
            let market = if spot { "spot" } else { "pay-as-you-go" };
            not_listed(format!(
                "Azure lists no {market} price for {}",
                Vec::from_iter(sizes).join(" or ")
            ))
        })
    }

    /// Cloud Services and Batch's low-priority VMs are listed under the same size.
    fn is_billed_by(&self, meter: &Meter, spot: bool) -> bool {
        let product = meter.product_name.replace(' ', "");
        !product.contains("CloudServices")
            && !meter.sku_name.ends_with(" Low Priority")
            && (product.ends_with("Windows") || product.ends_with("Win")) == self.windows
            && meter.sku_name.ends_with(" Spot") == spot
            && meter.unit_of_measure == "1 Hour"
            && meter.effective_start_date.is_none_or(|start| start <= Timestamp::now())
    }
}
