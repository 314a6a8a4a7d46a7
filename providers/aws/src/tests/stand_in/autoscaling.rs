//! The stand-in's Auto Scaling reads.

use std::cmp::Reverse;

use jiff::Timestamp;

use super::{Account, Asg, Call, Refusal, invalid, members, tag};

#[derive(Clone)]
pub struct Activity {
    pub group: String,
    pub started: Timestamp,
    /// Listed only once it is finished.
    pub ended: Timestamp,
    pub status: &'static str,
    pub description: String,
    pub cause: &'static str,
    pub message: &'static str,
    pub zone: &'static str,
}

impl Activity {
    fn is_finished(&self) -> bool {
        ["Successful", "Failed", "Cancelled"].contains(&self.status)
    }

    fn xml(&self, id: usize) -> String {
        let parts = [
            tag("ActivityId", id),
            tag("AutoScalingGroupName", &self.group),
            tag("Description", &self.description),
            tag("Cause", format!("At {:.0} {}", self.started, self.cause)),
            tag("Details", serde_json::json!({"Availability Zone": self.zone})),
            tag("StartTime", self.started),
            if self.is_finished() { tag("EndTime", self.ended) } else { String::new() },
            tag("StatusCode", self.status),
            if self.message.is_empty() {
                String::new()
            } else {
                tag("StatusMessage", self.message)
            },
        ];
        tag("member", parts.concat())
    }
}

impl Account {
    pub(super) fn autoscaling(&mut self, call: &Call) -> Result<String, Refusal> {
        let (name, items) = match call.action.as_str() {
            "DescribeAutoScalingGroups" => ("AutoScalingGroups", self.described_groups(call)?),
            "DescribeLaunchConfigurations" => ("LaunchConfigurations", self.configurations(call)?),
            "DescribeScalingActivities" => ("Activities", self.listed_activities(call)),
            "DescribeInstanceRefreshes" => {
                let statuses = self.groups[self.named_by(call)?].refreshes.iter().rev();
                ("InstanceRefreshes", statuses.map(|it| tag("member", tag("Status", it))).collect())
            }
            "DescribeLifecycleHooks" => {
                let hooks = self.groups[self.named_by(call)?].hooks.iter().map(|(name, when)| {
                    let transition = format!("autoscaling:EC2_INSTANCE_{when}");
                    tag("LifecycleHookName", name) + &tag("LifecycleTransition", transition)
                });
                return Ok(members("LifecycleHooks", hooks));
            }
            "DescribeWarmPool" => {
                let group = &self.groups[self.named_by(call)?];
                let waiting = |id| tag("InstanceId", id) + &tag("AvailabilityZone", group.zones[0]);
                return Ok(members("Instances", group.warm.iter().map(waiting)));
            }
            "SetInstanceProtection" => return self.set_protection(call),
            "CompleteLifecycleAction" => return self.complete_hook(call),
            "LaunchInstances" => return self.launch_instances(call),
            "SetDesiredCapacity" => return self.set_desired(call),
            "TerminateInstanceInAutoScalingGroup" => return self.terminate(call),
            other => return Err((400, "InvalidAction", other.into())),
        };
        let longest = self.short_pages.filter(|_| name == "Activities").unwrap_or(usize::MAX);
        let (page, next) = call.page(items, "MaxRecords", 100, longest)?;
        Ok(tag(name, page) + &next)
    }

    /// The index of the group.
    pub(super) fn named_by(&self, call: &Call) -> Result<usize, Refusal> {
        let name = call.get("AutoScalingGroupName");
        let found = self.groups.iter().position(|group| Some(group.name.as_str()) == name);
        found.ok_or_else(|| invalid("AutoScalingGroup name not found"))
    }

    fn described_groups(&self, call: &Call) -> Result<Vec<String>, Refusal> {
        let names = call.list("AutoScalingGroupNames.member");
        let filter = |number| {
            let values = call.list(&format!("Filters.member.{number}.Values.member"));
            Some((call.get(&format!("Filters.member.{number}.Name"))?, values))
        };
        let filters: Vec<_> = (1..).map_while(filter).collect();
        if names.len() > call.get("MaxRecords").map_or(50, |most| most.parse().unwrap()) {
            return Err(invalid("too many group names"));
        }
        let found = self.groups.iter().filter(|group| {
            (names.is_empty() || names.contains(&group.name.as_str()))
                && filters.iter().all(|(name, values)| group.passes(name, values))
        });
        Ok(found.map(Asg::xml).collect())
    }

    fn configurations(&self, call: &Call) -> Result<Vec<String>, Refusal> {
        let names = call.list("LaunchConfigurationNames.member");
        if names.len() > 50 {
            return Err(invalid("too many launch configuration names"));
        }
        let xml =
            |name| Some(tag("LaunchConfigurationName", name) + self.configurations.get(name)?);
        Ok(names.into_iter().filter_map(xml).map(|xml| tag("member", xml)).collect())
    }

    fn listed_activities(&self, call: &Call) -> Vec<String> {
        let group = call.get("AutoScalingGroupName");
        let mut listed: Vec<_> = self.activities.iter().enumerate().collect();
        listed.retain(|(_, it)| group.is_none_or(|name| it.group == name));
        listed.sort_by_key(|(_, it)| (it.is_finished(), Reverse(it.started)));
        listed.into_iter().map(|(id, activity)| activity.xml(id)).collect()
    }
}
