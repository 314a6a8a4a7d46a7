//! The one read of the Application Recovery Controller.

use serde::Deserialize;
use windlass_model::{CloudError, Timestamp};

use super::{
    Action, Api, Service,
    signed::{Body, read_json},
};

pub(super) const GET_SHIFTS: Action = Action::optional(
    Service::ZonalShift,
    "GetManagedResource",
    "nodes may be bought and removed in a zone that a zonal shift has moved away from",
);

#[derive(Clone, Debug)]
pub struct Shift {
    pub zone_id: String,
    /// An autoshift has none.
    pub expiry: Option<Timestamp>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Resource {
    zonal_shifts: Option<Vec<ShiftJson>>,
    autoshifts: Option<Vec<ShiftJson>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ShiftJson {
    applied_status: String,
    away_from: String,
    /// In seconds since 1970.
    expiry_time: Option<f64>,
}

impl Api {
    /// Those in effect for a group or a cluster. One that has zonal shift turned off is not found.
    pub async fn shifts(&self, arn: String, warn: bool) -> Result<Vec<Shift>, CloudError> {
        let encoded: String = form_urlencoded::byte_serialize(arn.as_bytes()).collect();
        // The signature needs RFC 3986's escapes, which differ from a form's in these three.
        let encoded = encoded.replace('+', "%20").replace('*', "%2A").replace("%7E", "~");
        let path = format!("/managedresources/{encoded}");
        let action = if warn { GET_SHIFTS } else { GET_SHIFTS.without_warning() };
        let found: Resource = self
            .call(action, async |credentials| {
                read_json(self.send_signed(action.service, credentials, &path, Body::None).await?)
            })
            .await?;
        let all = found.zonal_shifts.into_iter().chain(found.autoshifts).flatten();
        let applied = all.filter(|it| it.applied_status == "APPLIED").map(|it| Shift {
            zone_id: it.away_from,
            expiry: it.expiry_time.and_then(|at| Timestamp::from_second(at as i64).ok()),
        });
        Ok(applied.collect())
    }
}
