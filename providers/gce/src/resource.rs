//! The names of Compute Engine's resources, and their URLs.

use derive_more::Display;
use windlass_model::{GroupId, Sym};

const ROOT: &str = "https://www.googleapis.com/compute/v1";

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ZoneRef {
    pub project: String,
    pub zone: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Display)]
#[display("{ROOT}/projects/{}/zones/{}/instanceGroups/{name}", place.project, place.zone)]
pub struct GroupRef {
    pub place: ZoneRef,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TemplateRef {
    pub project: String,
    /// `None` for a global template.
    pub region: Option<String>,
    pub name: String,
}

impl ZoneRef {
    /// Where the instance at this URL is.
    pub fn of_instance(url: &str) -> Option<Self> {
        match after_projects(url)[..] {
            [project, "zones", zone, "instances", _] => {
                Some(Self { project: project.into(), zone: zone.into() })
            }
            _ => None,
        }
    }

    pub fn group(&self, name: &str) -> GroupRef {
        GroupRef { place: self.clone(), name: name.into() }
    }

    pub fn provider_id(&self, instance: &str) -> Sym {
        format!("gce://{}/{}/{instance}", self.project, self.zone).into()
    }
}

impl GroupRef {
    /// From a URL with any host, or none.
    pub fn parse(url: &str) -> Result<Self, &'static str> {
        match after_projects(url)[..] {
            [project, "zones", zone, "instanceGroups" | "instanceGroupManagers", name]
                if is_project(project) && is_name(zone) && is_name(name) =>
            {
                Ok(ZoneRef { project: project.into(), zone: zone.into() }.group(name))
            }
            [_, "regions", ..] => Err("is a regional group, and only zonal ones can be managed"),
            _ => Err("is not the URL of an instance group"),
        }
    }

    pub fn id(&self) -> GroupId {
        self.to_string().into()
    }
}

impl TemplateRef {
    pub fn parse(url: &str) -> Option<Self> {
        let (project, region, name) = match after_projects(url)[..] {
            [project, "global", "instanceTemplates", name] => (project, None, name),
            [project, "regions", region, "instanceTemplates", name] => {
                (project, Some(region.into()), name)
            }
            _ => return None,
        };
        Some(Self { project: project.into(), region, name: name.into() })
    }
}

fn after_projects(url: &str) -> Vec<&str> {
    url.trim().trim_end_matches('/').split('/').skip_while(|it| *it != "projects").skip(1).collect()
}

/// The name at the end of a URL.
pub fn last_segment(url: &str) -> &str {
    url.rsplit('/').next().unwrap_or(url)
}

/// What all of these names start with.
pub fn common_prefix<'a>(names: impl IntoIterator<Item = &'a str>) -> &'a str {
    let shared = |a: &'a str, b: &'a str| {
        let differs = a.char_indices().find(|(at, it)| !b[*at..].starts_with(*it));
        differs.map_or(a, |(at, _)| &a[..at])
    };
    names.into_iter().reduce(shared).unwrap_or_default()
}

/// Whether a location is like `europe-west1-b`, and not like `europe-west1`.
pub fn is_zone(location: &str) -> bool {
    location.matches('-').count() > 1
}

/// The region of a zone, or a region itself.
pub fn region_of(location: &str) -> &str {
    location.rsplit_once('-').filter(|_| is_zone(location)).map_or(location, |(region, _)| region)
}

pub fn is_name(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    !text.is_empty() && text.chars().all(is_plain)
}

/// Old projects have a domain in front, as in `example.com:shop`.
pub fn is_project(text: &str) -> bool {
    text.split(['.', ':']).all(is_name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_group_gives_one_id() {
        let id =
            "https://www.googleapis.com/compute/v1/projects/a.b:p/zones/z-1-a/instanceGroups/g";
        for url in [
            id,
            "https://content.googleapis.com/compute/beta/projects/a.b:p/zones/z-1-a/instanceGroups/g/",
            "projects/a.b:p/zones/z-1-a/instanceGroupManagers/g",
        ] {
            assert_eq!(GroupRef::parse(url).unwrap().id(), id);
        }
    }

    #[test]
    fn what_is_no_zonal_group_is_refused() {
        for (url, problem) in [
            ("workers", "not the URL"),
            ("projects/../zones/z/instanceGroups/g", "not the URL"),
            ("projects/p/zones/z/instanceGroups/g?size=0", "not the URL"),
            ("projects/p/regions/r/instanceGroups/g", "regional group"),
        ] {
            assert!(GroupRef::parse(url).unwrap_err().contains(problem), "{url}");
        }
    }
}
