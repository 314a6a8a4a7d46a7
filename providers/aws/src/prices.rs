//! What a group's next instance costs.

use std::{collections::HashMap, time::Duration};

use windlass_cloud::{PriceCache, Quote};
use windlass_model::{CloudError, DeclaredTemplate, Group, names};
use windlass_provider::{mean, not_listed};

use crate::{
    api::{Api, Product, SpotPrices},
    catalog::Catalog,
    purchase::{Choice, Purchase, Reserved},
    units::Units,
};

const LIST_PRICE_LIFETIME: Duration = Duration::from_hours(12);

type OnDemandPrices = HashMap<Product, Result<Option<f64>, CloudError>>;

pub struct Prices(PriceCache<Product, Option<f64>>);

/// A group whose instance types are known.
struct Order<'a> {
    group: &'a Group,
    template: &'a DeclaredTemplate,
    purchase: Purchase,
    on_demand_share: f64,
    units: Option<Units>,
}

impl Prices {
    pub fn new() -> Self {
        Self(PriceCache::new(LIST_PRICE_LIFETIME))
    }

    /// Asks only for what these groups buy, so that no other permission is needed.
    pub async fn quote(&self, api: &Api, catalog: &Catalog, groups: &[Group]) -> Vec<Quote> {
        let orders = Vec::from_iter(groups.iter().filter_map(|it| Order::of(it, catalog)));
        let listed = orders.iter().filter(|it| it.purchase.reserved == Reserved::Never);
        let on_demand = listed.clone().flat_map(Order::on_demand_products).collect();
        let spot = listed.filter(|it| it.on_demand_share < 1.0).flat_map(Order::products);
        let spot = spot.collect();
        let (on_demand, spot) = tokio::join!(
            self.0.get(on_demand, |it| api.on_demand_price(it)),
            api.spot_prices(spot)
        );
        orders.iter().map(|it| (it.group.id.clone(), it.price(&on_demand, &spot))).collect()
    }
}

impl<'a> Order<'a> {
    fn of(group: &'a Group, catalog: &Catalog) -> Option<Self> {
        let template = group.template.as_ref().ok().filter(|it| !it.instance_types.is_empty())?;
        let purchase = catalog.purchase(&group.id)?;
        let on_demand_share = purchase.on_demand_share(group.desired);
        let units = catalog.placement(&group.id).units;
        Some(Self { group, template, purchase, on_demand_share, units })
    }

    /// In a weighted group, a larger instance stands for several of the nodes that were planned.
    fn per_node(&self, product: &Product, price: f64) -> f64 {
        price * self.units.as_ref().map_or(1.0, |it| it.share(&product.instance_type))
    }

    fn products(&self) -> Vec<Product> {
        let labels = self.template.assumed_labels.overlaid(&self.template.labels);
        let windows = labels.get_str(names::OS).is_some_and(|os| *os == "windows");
        let types = self.template.instance_types.iter();
        types.map(|name| Product { instance_type: name.to_string(), windows }).collect()
    }

    fn on_demand_products(&self) -> Vec<Product> {
        let mut products = if self.on_demand_share > 0.0 { self.products() } else { Vec::new() };
        if self.purchase.on_demand == Choice::First {
            products.truncate(1);
        }
        products
    }

    fn price(
        &self,
        on_demand: &OnDemandPrices,
        spot: &Result<SpotPrices, CloudError>,
    ) -> Result<f64, CloudError> {
        match self.purchase.reserved {
            Reserved::Never => {}
            Reserved::Always => return Ok(0.0),
            Reserved::First => {
                let why = "AWS does not tell whether its next instance is reserved or on demand";
                return Err(not_listed(why.into()));
            }
        }
        let (share, mut price) = (self.on_demand_share, 0.0);
        if share > 0.0 {
            price += share * self.on_demand_price(on_demand)?;
        }
        if share < 1.0 {
            price += (1.0 - share) * self.spot_price(spot.as_ref().map_err(Clone::clone)?)?;
        }
        Ok(price)
    }

    fn on_demand_price(&self, known: &OnDemandPrices) -> Result<f64, CloudError> {
        let answers = self.on_demand_products().into_iter().filter_map(|it| {
            Some(known.get(&it)?.clone().transpose()?.map(|price| self.per_node(&it, price)))
        });
        let price = self.purchase.on_demand.price(answers.collect::<Result<_, _>>()?);
        price.ok_or_else(|| self.not_listed("on-demand"))
    }

    /// A group spreads evenly over its zones, and chooses among its types within each.
    fn spot_price(&self, known: &SpotPrices) -> Result<f64, CloudError> {
        let by_zone = self.template.zones.iter().filter_map(|zone| {
            let pools = self.products().into_iter().map(|it| (it, zone.name.to_string()));
            self.purchase.spot.price(
                pools.filter_map(|pool| Some(self.per_node(&pool.0, *known.get(&pool)?))).collect(),
            )
        });
        mean(by_zone).ok_or_else(|| self.not_listed("spot"))
    }

    fn not_listed(&self, market: &str) -> CloudError {
        not_listed(format!(
            "AWS lists no {market} price for {} here",
            self.template.instance_types[0]
        ))
    }
}
