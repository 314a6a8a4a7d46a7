//! The Compute Engine API's answers to a caller that is let in.

use serde_json::{Value, json};

use super::{
    Mig, PROJECT, PROJECT_NUMBER, Project, REGION, ZONES, error, invalid, link, not_found,
    route::Route,
};
use crate::{Reply, Request};

const MOST_RESULTS: usize = 500;

impl Project {
    pub(super) fn compute(&mut self, route: &Route, request: &Request) -> Result<Value, Reply> {
        check_form(route, request)?;
        let zone = route.zone();
        if ![PROJECT, PROJECT_NUMBER].contains(&route.project)
            || zone.is_some_and(|zone| !ZONES.contains(&zone))
        {
            return Err(not_found(request));
        }
        if zone.is_some_and(|zone| self.down.contains(&zone)) {
            return Err(error(503, "backendError", "The service is currently unavailable."));
        }
        let here = || self.groups.iter().filter(|group| Some(group.zone) == zone);
        let group = here()
            .find(|it| Some(it.name.as_str()) == route.group())
            .ok_or_else(|| not_found(request));
        let found = |it: Option<&Value>| it.cloned().ok_or_else(|| not_found(request));
        match route.action {
            "getRegion" => {
                let region = json!({"zones": ZONES.map(|zone| link(&format!("zones/{zone}")))});
                found(Some(&region).filter(|_| route.name() == REGION))
            }
            "list" => {
                let prefix = name_prefix(request)?;
                let found = here().filter(|it| it.name.starts_with(prefix));
                self.page(request, "items", found.map(Mig::json).collect())
            }
            "get" => Ok(group?.json()),
            "listErrors" => self.page(request, "items", group?.past_errors_json()),
            "listManagedInstances" => match group? {
                it if it.paginated => self.page(request, "managedInstances", it.instances_json()),
                it if it.instances.is_empty() => Ok(json!({})),
                it => Ok(json!({"managedInstances": it.instances_json()})),
            },
            "getTemplate" => {
                let properties = found(self.templates.get(&route.path.join("/")))?;
                Ok(json!({"name": route.name(), "properties": properties}))
            }
            "getMachineType" => found(self.machine_types.get(route.name())),
            "wait" => self.wait(route).ok_or_else(|| not_found(request)),
            _ => {
                let (zone, name) = group.map(|it| (it.zone, it.name.clone()))?;
                self.begin(route.action, zone, name, request)
            }
        }
    }

    /// An empty list is left out, as GCE does.
    pub(super) fn page(
        &self,
        request: &Request,
        key: &str,
        items: Vec<Value>,
    ) -> Result<Value, Reply> {
        let most = request.param("maxResults").map_or(Ok(MOST_RESULTS), str::parse);
        let most = most.ok().filter(|most| *most <= MOST_RESULTS);
        let size = most.ok_or_else(|| invalid("maxResults is from 0 to 500"))?.min(self.page_size);
        let from = request.param("pageToken").map_or(Some(0), |token| {
            token.strip_prefix("from+/")?.strip_suffix('=')?.parse::<usize>().ok()
        });
        let from = from.ok_or_else(|| invalid("Invalid pageToken"))?;
        let mut page = json!({});
        if from + size < items.len() {
            page["nextPageToken"] = format!("from+/{}=", from + size).into();
        }
        if from < items.len() {
            page[key] = items.into_iter().skip(from).take(size).collect();
        }
        Ok(page)
    }
}

/// Of all the filters that GCE takes, only `name eq PREFIX.*` is known here.
fn name_prefix(request: &Request) -> Result<&str, Reply> {
    let Some(filter) = request.param("filter") else { return Ok("") };
    let prefix = filter.strip_prefix("name eq ").and_then(|it| it.strip_suffix(".*"));
    let is_plain = |it: &&str| it.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    prefix.filter(is_plain).ok_or_else(|| invalid("Invalid list filter expression"))
}

fn check_form(route: &Route, request: &Request) -> Result<(), Reply> {
    if request.method == "POST" && request.header("content-length").is_none() {
        return Err(Reply::text(411, "POST requests require a Content-length header."));
    }
    let (parameters, takes_body): (&[&str], _) = match route.action {
        "list" => (&["filter", "maxResults", "pageToken"], false),
        "listErrors" | "listManagedInstances" => (&["maxResults", "pageToken"], false),
        "createInstances" | "deleteInstances" => (&["requestId"], true),
        "startInstances" | "resumeInstances" | "stopInstances" | "patch" => (&[], true),
        "resize" => (&["requestId", "size"], false),
        _ => (&[], false),
    };
    if let Some(unknown) = request.query.keys().find(|it| !parameters.contains(&it.as_str())) {
        return Err(invalid(&format!("Unknown parameter {unknown}")));
    }
    if takes_body == request.body.is_empty() {
        return Err(invalid("The body is missing, or must be empty"));
    }
    Ok(())
}
