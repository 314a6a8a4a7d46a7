//! Which groups are managed, and within which limits.

use std::collections::BTreeMap;

use regex_lite::Regex;

use crate::{
    Config, ConfigError,
    api::Metadata,
    cloud_config::CloudConfig,
    resource::{GroupRef, ZoneRef, common_prefix, is_name, is_zone, region_of},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    pub min: u32,
    pub max: u32,
}

/// Where the specs are looked for.
pub enum Area {
    Zone(ZoneRef),
    Region { project: String, region: String },
}

struct Spec {
    pattern: Regex,
    /// The prefix if it is plain text, and otherwise empty.
    literal: String,
    limits: Limits,
}

pub struct Discovery {
    pub named: BTreeMap<GroupRef, Limits>,
    specs: Vec<Spec>,
    /// `None` without specs.
    pub area: Option<Area>,
}

impl Discovery {
    /// Checks the flags. It finds groups by prefix only after [`Self::locate`].
    pub fn new(config: &Config) -> Result<Self, ConfigError> {
        let named = config.static_groups.iter().map(|group| {
            let error = |problem| ConfigError::GroupUrl { name: group.name.clone(), problem };
            let limits = Limits { min: group.min, max: group.max };
            GroupRef::parse(&group.name).map(|it| (it, limits)).map_err(error)
        });
        let specs = config.discovery.iter().map(|spec| {
            parse(spec).map_err(|problem| ConfigError::Discovery { spec: spec.clone(), problem })
        });
        let (named, specs) = (named.collect::<Result<_, _>>()?, specs.collect::<Result<_, _>>()?);
        Ok(Self { named, specs, area: None })
    }

    /// Asks the metadata server only for what is needed and not in the file.
    pub async fn locate(
        &mut self,
        regional: bool,
        file: &CloudConfig,
        metadata: Metadata<'_>,
    ) -> Result<(), ConfigError> {
        if self.specs.is_empty() {
            return Ok(());
        }
        let project = match file.project.clone() {
            Some(project) => project,
            None => metadata.project().await?,
        };
        let location = match file.location.clone() {
            Some(location) => location,
            None => metadata.zone().await?,
        };
        self.area = Some(if regional {
            Area::Region { project, region: region_of(&location).into() }
        } else if is_zone(&location) {
            Area::Zone(ZoneRef { project, zone: location })
        } else {
            return Err(ConfigError::RegionAsZone(location));
        });
        Ok(())
    }

    /// `None` for a group that is not managed. `--nodes` wins, and then the last spec.
    pub fn limits(&self, group: &GroupRef) -> Option<Limits> {
        let by_prefix = || self.specs.iter().rfind(|it| it.pattern.is_match(&group.name));
        let found = || by_prefix().filter(|_| self.searches(&group.place)).map(|it| it.limits);
        self.named.get(group).copied().or_else(found)
    }

    /// Whether discovery would take this name, were it in the area.
    pub fn matches(&self, name: &str) -> bool {
        self.specs.iter().any(|it| it.pattern.is_match(name))
    }

    /// What the name of every group that is managed in this zone starts with.
    pub fn prefix_in(&self, place: &ZoneRef) -> &str {
        let named = self.named.keys().filter(|it| it.place == *place).map(|it| it.name.as_str());
        common_prefix(self.specs.iter().map(|it| it.literal.as_str()).chain(named))
    }

    pub fn searches(&self, place: &ZoneRef) -> bool {
        self.area.as_ref().is_some_and(|area| match area {
            Area::Zone(only) => only == place,
            Area::Region { project, region } => {
                *project == place.project && region == region_of(&place.zone)
            }
        })
    }
}

fn parse(spec: &str) -> Result<Spec, &'static str> {
    let items = spec.strip_prefix("mig:").ok_or("does not start with mig:")?;
    let (mut prefix, mut limits) = ("", Limits { min: 0, max: 0 });
    for item in items.split(',') {
        let count = |text: &str| text.parse().map_err(|_| "has a limit that is not a count");
        match item.trim().split_once('=') {
            Some(("namePrefix", value)) => prefix = value,
            Some(("min", value)) => limits.min = count(value)?,
            Some(("max", value)) => limits.max = count(value)?,
            _ => return Err("has an item other than namePrefix=, min= and max="),
        }
    }
    if prefix.is_empty() {
        return Err("has no namePrefix");
    }
    if limits.max < limits.min.max(1) {
        return Err("needs a max of at least 1 and at least min");
    }
    // Cluster Autoscaler has GCE match `^PREFIX.+` against the whole name.
    let pattern = Regex::new(&format!("^(?:{prefix}.+)$"));
    let pattern = pattern.map_err(|_| "has a namePrefix that is not a regular expression")?;
    Ok(Spec { pattern, literal: if is_name(prefix) { prefix } else { "" }.into(), limits })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_prefix_is_a_pattern_and_something_must_follow_it() {
        let Spec { pattern, limits, .. } = parse("mig:namePrefix=(web|api)-,max=3").unwrap();
        assert_eq!(limits, Limits { min: 0, max: 3 });
        let names = ["web-a", "api-b", "web-", "my-web-a"];
        assert_eq!(names.map(|name| pattern.is_match(name)), [true, true, false, false]);
    }

    #[test]
    fn a_bad_spec_is_a_usage_error() {
        for (spec, problem) in [
            ("asg:tag=a", "does not start"),
            ("mig:max=1", "no namePrefix"),
            ("mig:namePrefix=a", "at least 1"),
            ("mig:namePrefix=a,min=3,max=2", "at least min"),
            ("mig:namePrefix=a,max=-1", "not a count"),
            ("mig:prefix=a,max=1", "other than"),
            ("mig:namePrefix=[a,max=1", "not a regular expression"),
        ] {
            let config = Config { discovery: vec![spec.into()], ..Config::default() };
            let error = Discovery::new(&config).err().unwrap();
            assert!(error.is_usage() && error.to_string().contains(problem), "{error}");
        }
    }
}
