//! Tolerations, host ports, inter-pod affinity and topology spread.

use std::fmt::Display;

use windlass_model::{
    HostPort, Operator, PodAffinityTerm, Protocol, Requirement, Selector, Spread, Sym, Toleration,
    TolerationOperator,
};

use super::{TAINT_EFFECTS, non_empty, selector::label_selector, syms};
use crate::{error::Problems, wire};

pub fn tolerations(
    tolerations: &[wire::Toleration],
    path: impl Display,
    problems: &mut Problems,
) -> Vec<Toleration> {
    use TolerationOperator::{Equal, Exists, Gt, Lt};
    const OPERATORS: &[(&str, TolerationOperator)] =
        &[("", Equal), ("Equal", Equal), ("Exists", Exists), ("Lt", Lt), ("Gt", Gt)];

    let convert = |(index, toleration): (usize, &wire::Toleration)| {
        let wire::Toleration { key, operator, value, effect, .. } = toleration;
        let path = format_args!("{path}.tolerations[{index}]");
        let operator = problems.choose(format_args!("{path}.operator"), operator, OPERATORS)?;
        let effect = match effect.as_str() {
            "" => None,
            effect => {
                Some(problems.choose(format_args!("{path}.effect"), effect, &TAINT_EFFECTS)?)
            }
        };
        Some(Toleration { key: non_empty(key), operator, value: Sym::new(value), effect })
    };
    tolerations.iter().enumerate().filter_map(convert).collect()
}

/// The ports of containers and sidecars. Other init containers are gone too soon to hold one.
pub fn host_ports(
    spec: &wire::PodSpec,
    path: impl Display,
    problems: &mut Problems,
) -> Vec<HostPort> {
    let init = spec.init_containers.iter().enumerate();
    let sidecars = init.filter(|(_, it)| it.is_sidecar()).map(|it| ("initContainers", it));
    let containers = spec.containers.iter().enumerate().map(|it| ("containers", it));
    let mut ports = Vec::new();
    for (list, (container_index, container)) in sidecars.chain(containers) {
        for (index, port) in container.ports.iter().enumerate() {
            let path = format_args!("{path}.{list}[{container_index}].ports[{index}]");
            ports.extend(host_port(port, spec.host_network, path, problems));
        }
    }
    ports
}

fn host_port(
    port: &wire::Port,
    host_network: bool,
    path: impl Display,
    problems: &mut Problems,
) -> Option<HostPort> {
    use Protocol::{Sctp, Tcp, Udp};
    const PROTOCOLS: &[(&str, Protocol)] = &[("", Tcp), ("TCP", Tcp), ("UDP", Udp), ("SCTP", Sctp)];

    let (field, number) = match port.host_port {
        0 if host_network => ("containerPort", port.container_port),
        number => ("hostPort", number),
    };
    let Ok(number) = u16::try_from(number) else {
        problems.report(format_args!("{path}.{field}"), "is not a port: write 1 to 65535");
        return None;
    };
    if number == 0 {
        return None;
    }
    Some(HostPort {
        address: non_empty(&port.host_ip).filter(|address| *address != "0.0.0.0"),
        protocol: problems.choose(format_args!("{path}.protocol"), &port.protocol, PROTOCOLS)?,
        port: number,
    })
}

pub fn affinity_terms(
    affinity: &wire::PodAffinity,
    metadata: &wire::ObjectMeta,
    namespace: &Sym,
    path: impl Display,
    problems: &mut Problems,
) -> Vec<PodAffinityTerm> {
    let convert = |(index, term): (usize, &wire::PodAffinityTerm)| {
        let path = format_args!("{path}.requiredDuringSchedulingIgnoredDuringExecution[{index}]");
        let mut select = |selector: &Option<wire::LabelSelector>, field: &str| {
            label_selector(selector.as_ref(), format_args!("{path}.{field}"), problems)
        };
        let mut selector = select(&term.label_selector, "labelSelector");
        let namespace_selector = select(&term.namespace_selector, "namespaceSelector");
        // The API server merges these keys once, at creation. Later labels change nothing.
        if metadata.resource_version.is_empty() {
            merge_own_labels(&mut selector, &term.match_label_keys, Operator::In, metadata);
            merge_own_labels(&mut selector, &term.mismatch_label_keys, Operator::NotIn, metadata);
        }
        let mut namespaces = syms(&term.namespaces);
        if namespaces.is_empty() && namespace_selector.is_none() {
            namespaces.push(namespace.clone());
        }
        let topology_key = topology_key(&term.topology_key, path, problems);
        PodAffinityTerm { selector, namespaces, namespace_selector, topology_key }
    };
    affinity.required.iter().enumerate().map(convert).collect()
}

pub fn spread(pod: &wire::Pod, path: impl Display, problems: &mut Problems) -> Vec<Spread> {
    let convert = |(index, constraint)| {
        let path = format_args!("{path}.topologySpreadConstraints[{index}]");
        hard_spread(constraint, &pod.metadata, path, problems)
    };
    pod.spec.topology_spread_constraints.iter().enumerate().filter_map(convert).collect()
}

pub fn hard_spread(
    constraint: &wire::SpreadConstraint,
    metadata: &wire::ObjectMeta,
    path: impl Display,
    problems: &mut Problems,
) -> Option<Spread> {
    let hard = problems.choose(
        format_args!("{path}.whenUnsatisfiable"),
        &constraint.when_unsatisfiable,
        &[("DoNotSchedule", true), ("ScheduleAnyway", false)],
    )?;
    if !hard {
        return None;
    }
    let mut honors = |field: &str, policy: &str, default: bool| {
        let policies = [("", default), ("Honor", true), ("Ignore", false)];
        problems.choose(format_args!("{path}.{field}"), policy, &policies)
    };
    let honor_node_affinity = honors("nodeAffinityPolicy", &constraint.node_affinity_policy, true)?;
    let honor_node_taints = honors("nodeTaintsPolicy", &constraint.node_taints_policy, false)?;
    let mut positive = |field: &str, number: i32| {
        if number < 1 {
            problems
                .report(format_args!("{path}.{field}"), "is missing or too low: write 1 or more");
        }
        number.max(1).unsigned_abs()
    };
    let max_skew = positive("maxSkew", constraint.max_skew);
    let min_domains = positive("minDomains", constraint.min_domains.unwrap_or(1));
    let selector_path = format_args!("{path}.labelSelector");
    let mut selector = label_selector(constraint.label_selector.as_ref(), selector_path, problems);
    merge_own_labels(&mut selector, &constraint.match_label_keys, Operator::In, metadata);
    Some(Spread {
        selector,
        topology_key: topology_key(&constraint.topology_key, path, problems),
        max_skew,
        min_domains,
        honor_node_affinity,
        honor_node_taints,
    })
}

fn topology_key(key: &str, path: impl Display, problems: &mut Problems) -> Sym {
    if key.is_empty() {
        problems.report(format_args!("{path}.topologyKey"), "is missing: name a node label");
    }
    Sym::new(key)
}

/// Adds the pod's own values for `keys`, unless the API server already has.
fn merge_own_labels(
    selector: &mut Option<Selector>,
    keys: &[String],
    operator: Operator,
    metadata: &wire::ObjectMeta,
) {
    let Some(Selector(requirements)) = selector else { return };
    for (key, value) in keys.iter().filter_map(|key| metadata.labels.get_key_value(key)) {
        let own = Requirement { key: Sym::new(key), operator, values: vec![Sym::new(value)] };
        if !requirements.contains(&own) {
            requirements.push(own);
        }
    }
}
