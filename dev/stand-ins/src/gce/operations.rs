//! Writes: checked at once, and carried out later.

use serde_json::{Value, json};

use super::{Mig, PROJECT, Project, invalid, link, route::Route};
use crate::{Reply, Request};

const MOST_INSTANCES: usize = 1000;

/// An HTTP status and a code.
type Failure = (u16, &'static str);

pub(super) struct Operation {
    zone: &'static str,
    group: String,
    request_id: Option<String>,
    /// `None` once it is done.
    change: Option<Change>,
    waits_left: u32,
    failure: Option<Failure>,
}

enum Change {
    Create(Vec<String>),
    Delete {
        names: Vec<String>,
        by_url: bool,
        skip_invalid: bool,
    },
    Resize(u32),
    /// Instances go from one target status to another.
    Move(Vec<String>, [&'static str; 2]),
    SizePool(serde_json::Map<String, Value>),
}

impl Project {
    pub(super) fn begin(
        &mut self,
        action: &str,
        zone: &'static str,
        group: String,
        request: &Request,
    ) -> Result<Value, Reply> {
        let change = Change::read(action, zone, request).map_err(invalid)?;
        let request_id = request.param("requestId").map(String::from);
        if request_id.as_deref().is_some_and(|id| !is_uuid(id)) {
            return Err(invalid("requestId must be a UUID"));
        }
        let is_repeat = |it: &Operation| request_id.is_some() && it.request_id == request_id;
        let index = self.operations.iter().position(is_repeat).unwrap_or_else(|| {
            let (waits_left, failure) = (self.waits_per_operation, self.operations_fail);
            let change = Some(change);
            self.operations.push(Operation {
                zone,
                group,
                request_id,
                change,
                waits_left,
                failure,
            });
            self.operations.len() - 1
        });
        Ok(self.operations[index].json(index))
    }

    pub(super) fn wait(&mut self, route: &Route) -> Option<Value> {
        let index: usize = route.name().strip_prefix("operation-")?.parse().ok()?;
        let operation =
            self.operations.get_mut(index).filter(|it| Some(it.zone) == route.zone())?;
        match operation.waits_left.checked_sub(1) {
            Some(left) => operation.waits_left = left,
            None => self.finish(index),
        }
        Some(self.operations[index].json(index))
    }

    pub(super) fn finish(&mut self, index: usize) {
        let operation = &mut self.operations[index];
        let Some(change) = operation.change.take().filter(|_| operation.failure.is_none()) else {
            return;
        };
        let is_it = |it: &&mut Mig| (it.zone, &it.name) == (operation.zone, &operation.group);
        let group = self.groups.iter_mut().find(is_it).ok_or((404, "RESOURCE_NOT_FOUND"));
        operation.failure = group.and_then(|group| change.apply(group)).err();
    }
}

impl Operation {
    fn json(&self, index: usize) -> Value {
        let mut it = json!({
            "kind": "compute#operation",
            "name": format!("operation-{index}"),
            "zone": link(&format!("zones/{}", self.zone)),
            "status": if self.change.is_some() { "RUNNING" } else { "DONE" },
        });
        if let Some((status, code)) = self.failure.filter(|_| self.change.is_none()) {
            it["httpErrorStatusCode"] = status.into();
            it["error"]["errors"] = json!([{"code": code, "message": "The operation failed."}]);
        }
        it
    }
}

impl Change {
    fn read(action: &str, zone: &str, request: &Request) -> Result<Self, &'static str> {
        if action == "resize" {
            let size = request.param("size").and_then(|size| size.parse().ok());
            return size.map(Self::Resize).ok_or("size must be a count");
        }
        let Some(Value::Object(mut body)) = request.json() else { return Err("not a JSON object") };
        if action == "patch" {
            let is_known = body
                .keys()
                .all(|it| ["targetStoppedSize", "targetSuspendedSize"].contains(&it.as_str()));
            return if is_known {
                Ok(Self::SizePool(body))
            } else {
                Err("only the pool can be sized")
            };
        }
        let instances = match body.remove("instances") {
            Some(Value::Array(all)) if (1..=MOST_INSTANCES).contains(&all.len()) => all,
            _ => return Err("instances must have 1 to 1000 entries"),
        };
        let names = |name_of: &dyn Fn(&Value) -> Option<&str>| {
            let name = |it| name_of(it).filter(|name| is_name(name)).map(String::from);
            instances.iter().map(name).collect::<Option<_>>().ok_or("an instance is malformed")
        };
        let moves = match action {
            "startInstances" => Some(["STOPPED", "RUNNING"]),
            "resumeInstances" => Some(["SUSPENDED", "RUNNING"]),
            "stopInstances" => Some(["RUNNING", "STOPPED"]),
            _ => None,
        };
        let change = if let Some(statuses) = moves {
            Self::Move(names(&|it| instance_name(it.as_str()?, zone))?, statuses)
        } else if action == "createInstances" {
            Self::Create(names(&|it| it["name"].as_str())?)
        } else {
            let skip_invalid = body.remove("skipInstancesOnValidationError") == Some(true.into());
            // URLs and names cannot be mixed.
            let by_url = instances[0].as_str().is_some_and(|it| it.contains('/'));
            let names = match by_url {
                true => names(&|it| instance_name(it.as_str()?, zone))?,
                false => names(&|it| it.as_str())?,
            };
            Self::Delete { names, by_url, skip_invalid }
        };
        if body.is_empty() { Ok(change) } else { Err("the body has an unknown field") }
    }

    fn apply(self, group: &mut Mig) -> Result<(), Failure> {
        match self {
            Self::Resize(size) => group.resize(size),
            Self::Move(names, statuses) => {
                let moved = names.iter().all(|name| group.shift(name, statuses));
                return if moved { Ok(()) } else { Err((400, "INVALID_USAGE")) };
            }
            Self::SizePool(sizes) => {
                sizes.into_iter().for_each(|(field, size)| group.more[field] = size);
                return Ok(());
            }
            Self::Create(names) => {
                for name in names {
                    if group.instances.iter().any(|vm| vm.name == name) {
                        return Err((409, "RESOURCE_ALREADY_EXISTS"));
                    }
                    group.create(name);
                }
            }
            Self::Delete { names, by_url, skip_invalid } => {
                for name in names {
                    let is_queued = group.instances.iter().any(|vm| vm.name == name && vm.queued);
                    let deleted = !(by_url && is_queued) && group.delete(&name);
                    if !deleted && !skip_invalid {
                        return Err((400, "INVALID_USAGE"));
                    }
                }
                return Ok(());
            }
        }
        group.resizes.push(group.target_size);
        Ok(())
    }
}

/// From a full or partial URL, if that is in `zone`.
fn instance_name<'a>(url: &'a str, zone: &str) -> Option<&'a str> {
    let (before, name) = url.split_once(&format!("zones/{zone}/instances/"))?;
    (before.is_empty() || before.ends_with(&format!("projects/{PROJECT}/"))).then_some(name)
}

/// RFC 1035
fn is_name(name: &str) -> bool {
    name.len() <= 63
        && name.starts_with(|c: char| c.is_ascii_lowercase())
        && !name.ends_with('-')
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
}

fn is_uuid(id: &str) -> bool {
    id.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && id.chars().all(|c| c == '-' || c.is_ascii_hexdigit())
        && id.chars().any(|c| !"0-".contains(c))
}
