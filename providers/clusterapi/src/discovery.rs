//! Which objects `--node-group-auto-discovery` selects.

use std::collections::{BTreeMap, BTreeSet};

use crate::{ConfigError, objects::Scalable};

/// An object must match one of its selectors, if it has any.
pub struct Discovery(Vec<Selector>);

#[derive(Default)]
struct Selector {
    namespace: Option<String>,
    cluster: Option<String>,
    labels: BTreeMap<String, String>,
}

impl Discovery {
    pub fn new(specs: &[String]) -> Result<Self, ConfigError> {
        let parse = |spec: &String| {
            Selector::parse(spec).map_err(|why| {
                ConfigError::Usage(format!(
                    "--node-group-auto-discovery={spec:?} {why}: write it as \
                     clusterapi:namespace=NAMESPACE,clusterName=CLUSTER,LABEL=VALUE, with any of \
                     those parts"
                ))
            })
        };
        specs.iter().map(parse).collect::<Result<_, _>>().map(Self)
    }

    /// The namespaces to read. `None` stands for all.
    pub fn namespaces(&self) -> Vec<Option<String>> {
        let named = BTreeSet::from_iter(self.0.iter().map(|it| it.namespace.clone()));
        if named.is_empty() || named.contains(&None) { vec![None] } else { Vec::from_iter(named) }
    }

    /// Why an object is not selected, by the first selector.
    pub fn mismatch(&self, it: &Scalable) -> Option<String> {
        let all: Option<Vec<_>> = self.0.iter().map(|selector| selector.mismatch(it)).collect();
        all?.into_iter().next()
    }
}

impl Selector {
    fn parse(spec: &str) -> Result<Self, String> {
        let parts = spec.trim().strip_prefix("clusterapi:").ok_or("is for another provider")?;
        let mut selector = Self::default();
        for part in parts.split(',').map(str::trim).filter(|it| !it.is_empty()) {
            let (key, value) =
                (part.split_once('=').map(|(key, value)| (key.trim(), value.trim())))
                    .filter(|(key, value)| !key.is_empty() && !value.contains('='))
                    .ok_or_else(|| format!("has {part:?}, which is not KEY=VALUE"))?;
            let given = Some(value.to_owned()).filter(|it| !it.is_empty());
            match key {
                "namespace" => selector.namespace = given,
                "clusterName" => selector.cluster = given,
                label => drop(selector.labels.insert(label.into(), value.into())),
            }
        }
        Ok(selector)
    }

    fn mismatch(&self, it: &Scalable) -> Option<String> {
        let differs = |what: &str, real: &str, wanted: &Option<String>| {
            let wanted = wanted.as_ref().filter(|it| *it != real)?;
            Some(format!("its {what} is {real:?}, not {wanted:?}"))
        };
        let mut lacking =
            self.labels.iter().filter(|(key, value)| it.labels.get(*key) != Some(value));
        differs("namespace", &it.key.namespace, &self.namespace)
            .or_else(|| differs("cluster", &it.cluster, &self.cluster))
            .or_else(|| {
                lacking.next().map(|(key, value)| format!("it lacks the label {key}={value}"))
            })
    }
}
