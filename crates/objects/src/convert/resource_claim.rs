//! ResourceClaims, their templates, and a pod's references to them.

use std::fmt::Display;

use windlass_model::{
    AllocatedDevice, Allocation, ClaimSource, ClaimSpec, ClaimTemplate, DeviceConstraint,
    DeviceRequest, Interned, Kind, Object, ObjectKey, PodClaim, ResourceClaim, Sym,
};

use super::{
    Convert, device::selectors, non_empty, placement, quantity, selector::node_selector, syms,
};
use crate::{error::Problems, wire};

impl Convert for wire::ResourceClaim {
    fn convert(self, _: Kind, key: &ObjectKey, problems: &mut Problems) -> Option<Object> {
        let claim = ResourceClaim {
            key: key.clone(),
            allocation: self.status.allocation.as_ref().map(|it| allocation(it, problems)),
            spec: spec(&self.spec, "spec", problems),
            consumers: self.status.reserved_for.len() as u32,
            is_deleting: self.metadata.deletion_timestamp.is_some(),
        };
        Some(claim.into())
    }
}

impl Convert for wire::ClaimTemplate {
    fn convert(self, _: Kind, key: &ObjectKey, problems: &mut Problems) -> Option<Object> {
        let spec = spec(&self.spec.spec, "spec.spec", problems);
        Some(Object::ClaimTemplate(ClaimTemplate { key: key.clone(), spec }))
    }
}

fn spec(
    spec: &wire::ResourceClaimSpec,
    path: &str,
    problems: &mut Problems,
) -> Interned<ClaimSpec> {
    let mut converted = ClaimSpec::default();
    for (at, it) in spec.devices.requests.iter().enumerate() {
        let (path, mut choices) = (format_args!("{path}.devices.requests[{at}]"), Vec::new());
        if it.exactly.is_some() != it.first_available.is_empty() {
            problems.report(path, "needs exactly one of exactly and firstAvailable");
        }
        if let Some(exact) = &it.exactly {
            choices.push(request(&it.name, exact, format_args!("{path}.exactly"), problems));
        }
        for (at, choice) in it.first_available.iter().enumerate() {
            let name = format!("{}/{}", it.name, choice.name);
            choices.push(request(
                &name,
                choice,
                format_args!("{path}.firstAvailable[{at}]"),
                problems,
            ));
        }
        converted.requests.push(choices);
    }
    for (at, it) in spec.devices.constraints.iter().enumerate() {
        let is_distinct = it.match_attribute.is_empty();
        if is_distinct == it.distinct_attribute.is_empty() {
            let fix = "needs exactly one of matchAttribute and distinctAttribute";
            problems.report(format_args!("{path}.devices.constraints[{at}]"), fix);
        }
        let attribute =
            Sym::new(if is_distinct { &it.distinct_attribute } else { &it.match_attribute });
        converted.constraints.push(DeviceConstraint {
            requests: syms(&it.requests),
            attribute,
            is_distinct,
        });
    }
    ClaimSpec { fault: problems.fault().map(|it| it.path().into()), ..converted }.into()
}

fn request(
    name: &str,
    it: &wire::ExactRequest,
    path: impl Display,
    problems: &mut Problems,
) -> DeviceRequest {
    if it.device_class_name.is_empty() {
        problems.report(format_args!("{path}.deviceClassName"), "is missing: name a DeviceClass");
    }
    let modes = [("", false), ("ExactCount", false), ("All", true)];
    let is_all =
        problems.choose(format_args!("{path}.allocationMode"), &it.allocation_mode, &modes);
    DeviceRequest {
        name: name.into(),
        class: Sym::new(&it.device_class_name),
        selectors: selectors(&it.selectors, &path, problems),
        count: (is_all != Some(true)).then_some(it.count.max(1)),
        admin_access: it.admin_access,
        tolerations: placement::tolerations(&it.tolerations, &path, problems),
        capacity: amounts(
            &it.capacity.requests,
            format_args!("{path}.capacity.requests"),
            problems,
        ),
    }
}

fn amounts(
    list: &wire::ResourceList,
    path: impl Display,
    problems: &mut Problems,
) -> Vec<(Sym, i64)> {
    let amount = |(name, amount): (&String, &wire::Quantity)| {
        Some((Sym::new(name), quantity(amount, format_args!("{path}.{name}"), problems)?.millis()))
    };
    list.iter().filter_map(amount).collect()
}

fn allocation(it: &wire::AllocationResult, problems: &mut Problems) -> Allocation {
    let nodes =
        node_selector(it.node_selector.as_ref(), "status.allocation.nodeSelector", problems);
    let device = |it: &wire::DeviceResult| AllocatedDevice {
        driver: Sym::new(&it.driver),
        pool: Sym::new(&it.pool),
        device: Sym::new(&it.device),
        share: (it.share_id.as_ref())
            .map(|_| amounts(&it.consumed_capacity, "status.allocation.devices", problems).into()),
    };
    let devices = it.devices.results.iter().filter(|it| !it.admin_access).map(device).collect();
    Allocation { nodes: nodes.map(Interned::new), devices }
}

/// The claim that an entry of `spec.resourceClaims` stands for. It is empty if none is needed.
fn claim_name<'a>(pod: &'a wire::Pod, claim: &'a wire::PodClaim) -> Option<&'a str> {
    let made = pod.status.resource_claim_statuses.iter().find(|it| it.name == claim.name);
    let named = Some(claim.resource_claim_name.as_str()).filter(|it| !it.is_empty());
    named.or(made.map(|it| it.resource_claim_name.as_str()))
}

pub fn pod_claims(pod: &wire::Pod, path: impl Display, problems: &mut Problems) -> Vec<PodClaim> {
    let convert = |(at, it): (usize, &wire::PodClaim)| {
        if !it.resource_claim_name.is_empty() && !it.resource_claim_template_name.is_empty() {
            let fix = "needs only one of resourceClaimName and resourceClaimTemplateName";
            problems.report(format_args!("{path}.resourceClaims[{at}]"), fix);
        }
        let source = match claim_name(pod, it) {
            Some(name) => ClaimSource::Named(non_empty(name)?),
            None => ClaimSource::Template,
        };
        let template = non_empty(&it.resource_claim_template_name);
        Some(PodClaim { name: Sym::new(&it.name), template, source })
    };
    pod.spec.resource_claims.iter().enumerate().filter_map(convert).collect()
}

/// See [`windlass_model::PodStatus::resource_claims`].
pub fn claim_names(pod: &wire::Pod) -> Vec<(Sym, Sym)> {
    let own = pod.spec.resource_claims.iter();
    let own = own.filter_map(|it| Some((Sym::new(&it.name), non_empty(claim_name(pod, it)?)?)));
    let extended = non_empty(&pod.status.extended_resource_claim_status.resource_claim_name);
    own.chain(extended.map(|it| (Sym::default(), it))).collect()
}
