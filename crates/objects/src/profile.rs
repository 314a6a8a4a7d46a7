//! The file of `--scheduler-config-file`.

use serde_json::Value;
use windlass_model::{Plugin, SchedulerProfile, Sym, names};

use crate::{DecodeError, convert, error::Problems, json, wire};

const API_VERSION: &str = "kubescheduler.config.k8s.io/v1";
const KIND: &str = "KubeSchedulerConfiguration";

/// A pod whose scheduler has no profile in the KubeSchedulerConfiguration gets that of the default
/// scheduler, or else the first.
pub fn scheduler_profile(configuration: Value) -> Result<SchedulerProfile, DecodeError> {
    let (file, mut problems) = json::from_value::<wire::SchedulerConfiguration>(configuration)?;
    problems.choose("kind", &file.kind, &[(KIND, ())]);
    problems.choose("apiVersion", &file.api_version, &[(API_VERSION, ())]);
    let managed = file.extenders.iter().flat_map(|it| &it.managed_resources);
    let of_extenders =
        Vec::from_iter(managed.filter(|it| it.ignored_by_scheduler).map(|it| Sym::new(&it.name)));
    let none = [wire::Profile::default()];
    let given = if file.profiles.is_empty() { &none[..] } else { &file.profiles };
    let mut profiles = Vec::new();
    for (at, it) in given.iter().enumerate() {
        let mut own = profile(at, it, &mut problems);
        if !of_extenders.is_empty() {
            own.ignored_resources.clone_from(&of_extenders);
        }
        profiles.push((Sym::new(&it.scheduler_name), own));
    }
    let (_, main) = profiles
        .remove(profiles.iter().position(|it| it.0 == names::DEFAULT_SCHEDULER).unwrap_or(0));
    if profiles.iter().any(|it| it.1.shared_settings() != main.shared_settings()) {
        problems.report("profiles", "differ in their ignored resources or volume plugins: make those the same, or keep one profile");
    }
    problems.into_worst().map_or(Ok(SchedulerProfile { others: profiles, ..main }), Err)
}

fn profile(
    at: usize,
    wire::Profile { plugins, plugin_config, .. }: &wire::Profile,
    problems: &mut Problems,
) -> SchedulerProfile {
    let mut profile = SchedulerProfile::default();
    for plugin in <Plugin as strum::VariantArray>::VARIANTS {
        let name: &str = plugin.into();
        let is_on = |by_default: bool, set: &wire::PluginSet| {
            set.enabled.iter().any(|it| it.name == name)
                || (by_default && !set.disabled.iter().any(|it| it.name == name || it.name == "*"))
        };
        let is_off = !is_on(is_on(true, &plugins.multi_point), &plugins.filter);
        profile.disabled.extend(is_off.then_some(plugin));
    }
    let syms = |texts: &[String]| texts.iter().map(|it| Sym::new(it)).collect();
    for (index, wire::PluginConfig { name, args }) in plugin_config.iter().enumerate() {
        let path = format_args!("profiles[{at}].pluginConfig[{index}].args");
        match name.as_str() {
            "NodeResourcesFit" => {
                profile.ignored_resources = syms(&args.ignored_resources);
                profile.ignored_resource_groups = syms(&args.ignored_resource_groups);
            }
            "NodeAffinity" => {
                let (required, path) =
                    (&args.added_affinity.required, format_args!("{path}.addedAffinity"));
                profile.added_affinity = convert::node_selector(required.as_ref(), path, problems);
            }
            "PodTopologySpread" => {
                for (nth, it) in args.default_constraints.iter().enumerate() {
                    let path = format_args!("{path}.defaultConstraints[{nth}]");
                    let spread = convert::hard_spread(it, &Default::default(), path, problems);
                    profile.default_spread.extend(spread);
                }
            }
            _ => {}
        }
    }
    profile
}
