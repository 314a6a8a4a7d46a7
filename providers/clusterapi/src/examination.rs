//! What `doctor` is told about the management cluster.

use std::collections::BTreeSet;

use futures::future::join_all;
use serde_json::json;
use windlass_cloud::{Access, Depth, Examination, LaunchHistory, NearMiss, Permission};
use windlass_model::Group;

use crate::{
    ClusterApiCloud,
    fleet::Fleet,
    group::{limit_key, limits},
    objects::{Key, Kind, Scalable},
};

/// One verb on one resource of the management cluster.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Need {
    namespace: Option<String>,
    group: String,
    /// With its subresource after a slash.
    resource: String,
    verb: &'static str,
    is_optional: bool,
    loss: &'static str,
}

impl ClusterApiCloud {
    pub(crate) async fn examination(&self, groups: &[Group], depth: Depth) -> Examination {
        let near_misses = self.mirror.read(|all| {
            all.scalables.values().filter_map(|it| self.near_miss(it, groups.is_empty())).collect()
        });
        if depth == Depth::Discovery {
            return Examination { near_misses, ..Examination::default() };
        }
        let fleets: Vec<_> = self.mirror.read(|all| {
            let owned = all.owned();
            let scalables = groups.iter().filter_map(|it| all.scalables.get(&Key::parse(&it.id)?));
            scalables.filter_map(|it| Fleet::of(it.clone(), &owned).ok()).collect()
        });
        let management = &self.management;
        let user = management.api.user().await.unwrap_or_else(|| "an unnamed user".into());
        let place =
            format!("{}, with {}/{}", management.server, management.group, management.version);
        let needs = self.needs(&fleets, depth).await;
        Examination {
            identities: vec![Ok(format!("{user} on the management cluster at {place}"))],
            permissions: join_all(needs.iter().map(|it| self.review(it))).await,
            near_misses,
            histories: fleets.iter().map(|it| (it.scalable.key.id(), Ok(history(it)))).collect(),
        }
    }

    /// A management cluster has many objects that are not meant for us. Those count as near misses
    /// only while nothing at all is found.
    fn near_miss(&self, it: &Scalable, is_nothing_found: bool) -> Option<NearMiss> {
        let api_group = &self.management.group;
        let [min, max] = ["min", "max"].map(|end| limit_key(api_group, end));
        let has_limits = limits(api_group, it) != Ok(None);
        let (why, fix) = match self.discovery.mismatch(it) {
            _ if it.owner.is_some() || it.is_deleted => return None,
            Some(why) if has_limits && is_nothing_found => {
                (why, "correct --node-group-auto-discovery, or the object".into())
            }
            None if !has_limits && (is_nothing_found || it.annotations.contains_key(&min)) => {
                ("it has no maximum size".into(), format!("annotate it {max}=NUMBER"))
            }
            _ => return None,
        };
        Some(NearMiss { group: it.key.id(), why, fix })
    }

    async fn needs(&self, fleets: &[Fleet], depth: Depth) -> BTreeSet<Need> {
        let mut needs = BTreeSet::new();
        let need = |namespace: Option<&String>, resource, verb, loss| Need {
            namespace: namespace.cloned(),
            group: self.management.group.clone(),
            resource,
            verb,
            is_optional: false,
            loss,
        };
        for namespace in self.discovery.namespaces() {
            for kind in &self.management.kinds {
                let read =
                    |verb| need(namespace.as_ref(), kind.resource(), verb, "no group can be read");
                needs.extend(["get", "list", "watch"].map(read));
            }
        }
        for Scalable { key, template, .. } in fleets.iter().map(|it| &*it.scalable) {
            let here = Some(&key.namespace);
            if depth == Depth::Full {
                let update = |resource, loss| need(here, resource, "update", loss);
                needs.insert(update(Kind::Machine.resource(), "no node can be removed"));
                needs.extend(match key.kind {
                    Kind::MachineSet => vec![update(key.kind.resource(), "they cannot be resized")],
                    kind => vec![
                        update(format!("{}/scale", kind.resource()), "they cannot be resized"),
                        update(kind.resource(), "a removal that was cut short cannot be undone"),
                    ],
                });
            }
            if let Some(it) = &template.infrastructure
                && let Ok((_, resource)) = self.infrastructure.locate(it).await
            {
                let loss = "an empty group is known only by its annotations and its earlier nodes";
                let need = need(Some(&it.namespace), resource, "get", loss);
                needs.insert(Need { group: it.group.clone(), is_optional: true, ..need });
            }
        }
        needs
    }

    async fn review(&self, need: &Need) -> Permission {
        let Need { namespace, group, resource, verb, .. } = need;
        let (whole, part) = resource.split_once('/').unwrap_or((resource, ""));
        let attributes = json!({
            "namespace": namespace, "group": group, "resource": whole, "subresource": part, "verb": verb,
        });
        let access = match self.management.api.allows(attributes).await {
            Ok(true) => Access::Granted,
            Ok(false) => Access::Denied {
                needed: !need.is_optional,
                loss: need.loss.into(),
                fix: format!(
                    "add {{apiGroups: [{group:?}], resources: [{resource}], verbs: [{verb}]}} to the \
                     autoscaler's role in the management cluster"
                ),
            },
            Err(error) => Access::Unknown(format!("the review failed: {error}")),
        };
        let place = namespace.as_ref().map(|it| format!("the namespace {it}"));
        Permission { action: format!("{verb} {resource}"), place, access }
    }
}

fn history(fleet: &Fleet) -> LaunchHistory {
    let now = jiff::Timestamp::now();
    let ages = fleet.members.iter().filter_map(|it| {
        let age = now.duration_since(it.machine.as_ref()?.created?);
        Some((it.id.clone(), age.try_into().unwrap_or_default()))
    });
    LaunchHistory { latest_failure: None, instance_ages: ages.collect() }
}
