//! One Azure resource group, with Entra ID, instance metadata and retail prices on the same port.
//!
//! Paths, bodies and errors follow the Compute REST specification. Where that leaves behaviour
//! open, as for [`Shortage`] and [`Azure::capacity_lags_deletes`], a test chooses.

mod compute;
mod identity;
mod management;
mod operations;
mod retail;
mod routes;
mod scale_set;
mod throttling;

use std::time::Duration;

use serde_json::{Value, json};

use self::{identity::Identity, routes::Route};
pub use self::{
    identity::{CLIENT, FEDERATED_TOKEN, SECRET, TENANT},
    scale_set::{ScaleSet, Shortage, Vm},
    throttling::Throttling,
};
use crate::{Call, Reply, Request, Service};

pub const SUBSCRIPTION: &str = "00000000-0000-0000-0000-00000000cafe";
/// ARM gives it in upper case in the ids of VMs, and as it is in those of scale sets.
pub const RESOURCE_GROUP: &str = "Shop-Nodes";
pub const LOCATION: &str = "westeurope";

pub struct Azure {
    pub sets: Vec<ScaleSet>,
    /// The items of the resource SKU list.
    pub skus: Vec<Value>,
    /// The items of the retail price list.
    pub meters: Vec<Value>,
    /// The actions that the caller's roles allow, or `None` for all.
    pub role: Option<Vec<String>>,
    pub identity: Identity,
    /// The activity log: a scale set, a time and an error code each.
    pub failed_writes: Vec<(&'static str, String, &'static str)>,
    pub page_size: usize,
    /// Where links lead, if not back to the stand-in, as behind a private endpoint's proxy.
    pub link_origin: Option<&'static str>,
    /// The `Retry-After` of throttled calls and of operations, in seconds.
    pub retry_after: u32,
    /// How long an operation takes. With `None`, it takes until [`Self::finish_operations`].
    pub operation_time: Option<Duration>,
    /// Whether `sku.capacity` counts a VM until its deletion is complete.
    pub capacity_lags_deletes: bool,
    /// Whether a deletion that a later operation preempts is undone. Otherwise that finishes it.
    pub preemption_undoes_deletes: bool,
    pub throttling: Throttling,
    operations: Vec<operations::Operation>,
}

/// A status, a code and a message.
type Refusal = (u16, &'static str, String);

impl Azure {
    pub fn new(sets: impl IntoIterator<Item = ScaleSet>) -> Self {
        Self {
            sets: sets.into_iter().collect(),
            skus: Vec::new(),
            meters: Vec::new(),
            role: None,
            identity: Identity::default(),
            failed_writes: Vec::new(),
            page_size: 7,
            link_origin: None,
            retry_after: 0,
            operation_time: None,
            capacity_lags_deletes: false,
            preemption_undoes_deletes: false,
            throttling: Throttling::new(),
            operations: Vec::new(),
        }
    }

    /// Panics if there is no such scale set.
    pub fn set(&mut self, name: &str) -> &mut ScaleSet {
        self.find(name).unwrap_or_else(|(.., message)| panic!("{message}"))
    }

    fn find(&mut self, name: &str) -> Result<&mut ScaleSet, Refusal> {
        let found = self.sets.iter_mut().find(|set| set.name.eq_ignore_ascii_case(name));
        found.ok_or_else(|| (404, "ResourceNotFound", format!("There is no scale set '{name}'.")))
    }

    fn manage(&mut self, route: &Route, request: &Request) -> Result<Reply, Refusal> {
        self.identity.check_token(request)?;
        route.check(request)?;
        let needed = route.permission();
        let lacks = |role: &Vec<String>| !role.iter().any(|action| action == needed);
        if !needed.is_empty() && self.role.as_ref().is_some_and(lacks) {
            return Err(unauthorized(needed));
        }
        self.catch_up();
        let remaining = match self.throttling.charge(route) {
            Ok(remaining) => remaining,
            Err(refusal) => return Ok(refusal),
        };
        let reply = self.perform(route, request).unwrap_or_else(error);
        Ok(remaining.into_iter().fold(reply, |reply, (name, value)| reply.header(name, value)))
    }

    fn perform(&mut self, route: &Route, request: &Request) -> Result<Reply, Refusal> {
        match route {
            Route::ListScaleSets => self.list_scale_sets(request),
            Route::Update(set) => self.update(set, request),
            Route::DeleteInstances(set) => self.delete_instances(set, request),
            Route::Start(set) => self.switch_vms(set, "starting", request),
            Route::Deallocate(set) => self.switch_vms(set, "deallocating", request),
            Route::ListUniformVms(set) => self.list_set_vms(set, request),
            Route::GetVm(set, vm) => self.get_set_vm(set, vm, request),
            Route::ListFlexibleVms(set) => self.list_flexible_vms(set, request),
            Route::GetOperation(id) => self.operation(id),
            Route::ListPermissions => self.list_permissions(request),
            Route::ListActivity => self.list_activity(request),
            Route::ListSkus => self.page(self.skus.clone(), request),
            _ => Err((404, "InvalidResourceType", format!("No API is at {}.", request.path))),
        }
    }

    fn page(&self, items: Vec<Value>, request: &Request) -> Result<Reply, Refusal> {
        let from = request.param("$skipToken").map_or(Ok(0), str::parse::<usize>);
        let from = from.map_err(|_| invalid("The skip token is malformed."))?.min(items.len());
        let to = items.len().min(from + self.page_size);
        let mut body = json!({"value": items[from..to]});
        if to < items.len() {
            let mut query = request.query.clone();
            query.insert("$skipToken".into(), to.to_string());
            let query =
                form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
            body["nextLink"] = self.link(request, &format!("{}?{query}", request.path)).into();
        }
        Ok(Reply::json(200, &body))
    }

    fn link(&self, request: &Request, path: &str) -> String {
        self.link_origin.map_or_else(|| request.origin(), String::from) + path
    }
}

impl Service for Azure {
    fn identify(&self, request: &Request) -> (&'static str, Option<String>) {
        let route = Route::of(request);
        (route.name(), route.scale_set().map(String::from))
    }

    fn answer(&mut self, call: &Call) -> Reply {
        match Route::of(&call.request) {
            Route::EntraToken(tenant) => self.identity.entra_token(&tenant, &call.request),
            Route::ManagedToken => self.identity.managed_token(&call.request),
            Route::InstanceMetadata => identity::instance_metadata(&call.request),
            Route::RetailPrices => self.retail_prices(&call.request).unwrap_or_else(error),
            route => self.manage(&route, &call.request).unwrap_or_else(error),
        }
    }

    fn throttle(&self, _: &Call) -> Reply {
        let message = "Too many requests were received for this subscription.";
        error((429, "OperationNotAllowed", message.into())).header("retry-after", self.retry_after)
    }

    fn deny(&self, call: &Call) -> Reply {
        error(unauthorized(Route::of(&call.request).permission()))
    }

    fn refuse(&self, status: u16, code: &str) -> Reply {
        Reply::json(status, &json!({"error": {"code": code, "message": "This was injected."}}))
    }
}

fn error((status, code, message): Refusal) -> Reply {
    Reply::json(status, &json!({"error": {"code": code, "message": message}}))
}

fn invalid(message: impl Into<String>) -> Refusal {
    (400, "InvalidParameter", message.into())
}

fn unauthorized(action: &str) -> Refusal {
    let message = format!("The client '{CLIENT}' may not perform action '{action}' here.");
    (403, "AuthorizationFailed", message)
}
