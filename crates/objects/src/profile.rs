//! The file of `--scheduler-config-file`.

use serde_json::Value;
use windlass_model::{Plugin, SchedulerProfile, Sym, names};

use crate::{DecodeError, convert, json, wire};

const API_VERSION: &str = "kubescheduler.config.k8s.io/v1";
const KIND: &str = "KubeSchedulerConfiguration";

/// The only profile of a KubeSchedulerConfiguration, or of several that of the default scheduler.
pub fn scheduler_profile(configuration: Value) -> Result<SchedulerProfile, DecodeError> {
    let (file, mut problems) = json::from_value::<wire::SchedulerConfiguration>(configuration)?;
    problems.choose("kind", &file.kind, &[(KIND, ())]);
    problems.choose("apiVersion", &file.api_version, &[(API_VERSION, ())]);
    let is_default = |it: &wire::Profile| it.scheduler_name == names::DEFAULT_SCHEDULER;
    let at = file.profiles.iter().position(is_default).unwrap_or_else(|| {
        if file.profiles.len() > 1 {
            problems.report("profiles", "has several, and none is default-scheduler: keep one");
        }
        0
    });
    let none = wire::Profile::default();
    let wire::Profile { plugins, plugin_config, .. } = file.profiles.get(at).unwrap_or(&none);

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
                profile.added_affinity =
                    convert::node_selector(required.as_ref(), path, &mut problems);
            }
            "PodTopologySpread" => {
                for (nth, it) in args.default_constraints.iter().enumerate() {
                    let path = format_args!("{path}.defaultConstraints[{nth}]");
                    let spread = convert::hard_spread(it, &Default::default(), path, &mut problems);
                    profile.default_spread.extend(spread);
                }
            }
            _ => {}
        }
    }
    problems.into_worst().map_or(Ok(profile), Err)
}
