//! Why a ResourceClaim is not met on a node.

use derive_more::Display;
use windlass_model::Sym;

/// Displays as a clause whose subject is the claim or the request.
#[derive(Clone, Debug, PartialEq, Display)]
pub enum DeviceProblem {
    #[display("names the ResourceClaim {_0}, which does not exist or may not be read")]
    Missing(Sym),
    #[display("names the ResourceClaimTemplate {_0}, which does not exist or may not be read")]
    NoTemplate(Sym),
    #[display("is being deleted")]
    Deleting,
    #[display("has its devices on another node")]
    Elsewhere,
    #[display("is used by 256 pods already")]
    Full,
    #[display("names the DeviceClass {_0}, which does not exist")]
    NoClass(Sym),
    /// By the field's path.
    #[display("depends on {_0}, which windlass cannot evaluate")]
    Unreadable(Sym),
    #[display("has a CEL selector that windlass cannot evaluate on a device here: {_0}")]
    Selector(Sym),
    #[display("asks for all devices, and the pool {_0} is incomplete or invalid")]
    PoolUnusable(Sym),
    /// `suitable` devices match its class, selectors and capacity, and `free` of those have room.
    #[display("wants {wants} of the class {class}, and {}", match suitable {
        0 => "the node has no device that matches".into(),
        _ if suitable == free => format!("the node has only {suitable} matching"),
        _ => format!("{free} of {suitable} matching are free"),
    })]
    TooFew { class: Sym, wants: u32, suitable: u32, free: u32 },
    #[display(
        "finds no devices that its constraints, their taints, their counters and the other \
         requests allow"
    )]
    NoCombination,
    #[display("has more combinations of devices than windlass tries")]
    SearchTooLong,
}

pub fn text(claim: &str, request: Option<&Sym>, problem: &DeviceProblem) -> String {
    match request {
        Some(resource) if claim.is_empty() => format!("its request for {resource} {problem}"),
        Some(request) => format!("the request {request} of its claim {claim} {problem}"),
        None => format!("its claim {claim} {problem}"),
    }
}
