//! The stand-in's EC2 API.

use std::collections::BTreeMap;

use super::{Account, Call, Refusal, invalid, tag};

impl Account {
    pub(super) fn ec2(&self, call: &Call) -> Result<String, Refusal> {
        let (name, items, most) = match call.action.as_str() {
            "DescribeLaunchTemplateVersions" => {
                ("launchTemplateVersionSet", self.versions(call)?, 200)
            }
            "DescribeImages" => ("imagesSet", filtered(call, &self.images, "imageId")?, 1000),
            "DescribeInstances" => {
                let images = self.instance_images.iter();
                let all = images.map(|(id, image)| (id.clone(), tag("imageId", image))).collect();
                let found = filtered(call, &all, "instanceId")?.into_iter();
                (
                    "reservationSet",
                    found.map(|it| tag("instancesSet", tag("item", it))).collect(),
                    1000,
                )
            }
            "DescribeAvailabilityZones" => {
                let zones =
                    self.zones.iter().map(|it| tag("zoneName", it.0) + &tag("zoneId", it.1));
                ("availabilityZoneInfo", zones.collect(), 1000)
            }
            "DescribeInstanceTypes" => {
                ("instanceTypeSet", filtered(call, &self.types, "instanceType")?, 100)
            }
            "GetInstanceTypesFromInstanceRequirements" => {
                let names = self.matching_types.iter().map(|name| tag("instanceType", name));
                ("instanceTypeSet", names.collect(), 1000)
            }
            "DescribeSpotPriceHistory" => ("spotPriceHistorySet", self.spot_history(call), 1000),
            other => return Err((400, "InvalidAction", other.into())),
        };
        let items = items.into_iter().map(|item| tag("item", item)).collect();
        let (page, next) = call.page(items, "MaxResults", most, most)?;
        Ok(tag(name, page) + &next)
    }

    fn versions(&self, call: &Call) -> Result<Vec<String>, Refusal> {
        let named = match (call.get("LaunchTemplateId"), call.get("LaunchTemplateName")) {
            (Some(_), Some(_)) => return Err(invalid("give the id or the name, not both")),
            (id, name) => id.map(|id| &id["lt-".len()..]).or(name),
        };
        let wanted = call.list("LaunchTemplateVersion");
        if named.is_none() && wanted.iter().any(|version| !version.starts_with('$')) {
            return Err(invalid("a version number needs a template"));
        }
        let (mut found, default) = (Vec::new(), self.default_version.unwrap_or(1));
        for (name, all) in self.templates.iter().filter(|it| named.is_none_or(|name| name == it.0))
        {
            for (number, data) in (1..).zip(all) {
                let is_it = |version: &&str| match *version {
                    "$Latest" => number == all.len(),
                    "$Default" => number == default,
                    other => other == number.to_string(),
                };
                let parts = [
                    tag("launchTemplateId", format!("lt-{name}")),
                    tag("launchTemplateName", name),
                    tag("versionNumber", number),
                    tag("defaultVersion", number == default),
                    tag("launchTemplateData", data),
                ];
                found.extend(wanted.iter().any(is_it).then(|| parts.concat()));
            }
        }
        if named.is_some() && found.is_empty() {
            return Err((400, "InvalidLaunchTemplateId.NotFound", "It does not exist.".into()));
        }
        Ok(found)
    }
}

fn filtered(
    call: &Call,
    all: &BTreeMap<String, String>,
    key: &str,
) -> Result<Vec<String>, Refusal> {
    let wanted = call.list("Filter.1.Value");
    if wanted.len() > 200 {
        return Err((400, "FilterLimitExceeded", "at most 200 filter values".into()));
    }
    let found = all.iter().filter(|(name, _)| wanted.is_empty() || wanted.contains(&name.as_str()));
    Ok(found.map(|(name, xml)| tag(key, name) + xml).collect())
}
