//! An AWS account behind an HTTP server. It keeps AWS's limits, pages, and refuses as IAM would.

mod autoscaling;
mod ec2;
mod group;
mod pricing;
mod scaling;
mod sqs;

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{Arc, Mutex, MutexGuard},
};

use axum::{
    Router,
    extract::State,
    http::{HeaderMap, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use jiff::{SignedDuration, Timestamp, fmt::rfc2822::DateTimePrinter};
use serde_json::{Value, json};

pub use self::{
    autoscaling::Activity,
    group::Asg,
    scaling::{LAUNCH, NO_CAPACITY},
    sqs::{QUEUE, QUEUE_URL},
};

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// An answer that is not in AWS's form, as from an emulator or a gateway.
    Raw(u16, &'static str),
    Error(u16, &'static str),
    Hang,
    /// The call is carried out after this long.
    Slow(std::time::Duration),
    /// The call is carried out, and a gateway gives up on its answer.
    LostAnswer,
}

#[derive(Default)]
pub struct Account {
    pub groups: Vec<Asg>,
    pub activities: Vec<Activity>,
    /// The XML of each version, by the template's name.
    pub templates: BTreeMap<String, Vec<String>>,
    /// Of every template, if it is not the first.
    pub default_version: Option<usize>,
    /// XML by name or id.
    pub configurations: BTreeMap<String, String>,
    pub images: BTreeMap<String, String>,
    pub types: BTreeMap<String, String>,
    pub matching_types: Vec<&'static str>,
    pub nodegroups: BTreeMap<String, Value>,
    /// What ARC knows of each resource, by the escaped ARN.
    pub shifts: BTreeMap<String, Value>,
    /// SSM's values by name, and each instance's image by id.
    pub parameters: BTreeMap<&'static str, &'static str>,
    pub instance_images: BTreeMap<String, String>,
    /// Names and ids.
    pub zones: Vec<(&'static str, &'static str)>,
    /// Each instance, and a hook that holds it.
    pub holds: Vec<(&'static str, &'static str)>,
    /// The messages of the one queue.
    pub messages: Vec<sqs::Message>,
    /// The price list: attributes and an hourly price each.
    pub products: Vec<(Value, f64)>,
    /// A type, a zone and the price for Linux.
    pub spot_prices: Vec<(&'static str, &'static str, f64)>,
    /// The actions that IAM allows, or `None` for all.
    pub policy: Option<Vec<String>>,
    /// By action: what its next calls meet.
    pub faults: BTreeMap<&'static str, VecDeque<Fault>>,
    /// The most activities in a page, which AWS may leave short.
    pub short_pages: Option<usize>,
    /// How many more instances a zone has room for, if there is a limit.
    pub room: BTreeMap<&'static str, usize>,
    /// Each call of `LaunchInstances` and its answer, by client token.
    launches: BTreeMap<String, (Call, String)>,
    pub clock_ahead: SignedDuration,
    pub calls: Vec<Call>,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub action: String,
    /// `KEY/DATE/REGION/SERVICE/aws4_request`
    pub scope: String,
    params: BTreeMap<String, String>,
    pub json: Value,
}

/// A status, a code and a message.
type Refusal = (u16, &'static str, String);

pub struct StandIn {
    pub url: String,
    account: Arc<Mutex<Account>>,
}

impl StandIn {
    /// An account with these groups and a launch template `workers` for m5.large.
    pub async fn with(groups: impl IntoIterator<Item = Asg>) -> Self {
        let mut account = Account { groups: groups.into_iter().collect(), ..Account::default() };
        account.templates.insert("workers".into(), vec![tag("instanceType", "m5.large")]);
        let account = Arc::new(Mutex::new(account));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let app = Router::new().fallback(serve).with_state(account.clone());
        tokio::spawn(axum::serve(listener, app).into_future());
        Self { url, account }
    }

    pub fn account(&self) -> MutexGuard<'_, Account> {
        self.account.lock().unwrap()
    }

    pub fn fail(&self, action: &'static str, faults: impl IntoIterator<Item = Fault>) {
        self.account().faults.insert(action, faults.into_iter().collect());
    }

    pub fn calls(&self, action: &str) -> Vec<Call> {
        self.account().calls.iter().filter(|call| call.action == action).cloned().collect()
    }

    /// The number of calls since this was last asked.
    pub fn take_call_count(&self) -> usize {
        std::mem::take(&mut self.account().calls).len()
    }
}

async fn serve(
    State(account): State<Arc<Mutex<Account>>>,
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> Response {
    let call = Call::new(&uri, &headers, &body);
    let fault = {
        let mut account = account.lock().unwrap();
        account.calls.push(call.clone());
        account.faults.get_mut(call.action.as_str()).and_then(VecDeque::pop_front)
    };
    let answer = match fault {
        Some(Fault::Raw(status, body)) => {
            return (StatusCode::from_u16(status).unwrap(), body).into_response();
        }
        Some(Fault::Hang) => std::future::pending().await,
        Some(Fault::Error(status, code)) => Err((status, code, "injected".into())),
        Some(Fault::Slow(time)) => {
            tokio::time::sleep(time).await;
            account.lock().unwrap().answer(&call, uri.path())
        }
        Some(Fault::LostAnswer) => {
            let answer = account.lock().unwrap().answer(&call, uri.path());
            answer.and(Err((504, "GatewayTimeout", "injected".into())))
        }
        None => account.lock().unwrap().answer(&call, uri.path()),
    };
    let date = DateTimePrinter::new().timestamp_to_rfc9110_string(&account.lock().unwrap().now());
    let response = answer.map_or_else(|refusal| call.refuse(refusal), IntoResponse::into_response);
    ([("date", date.unwrap())], response).into_response()
}

impl Account {
    pub fn now(&self) -> Timestamp {
        Timestamp::now() + self.clock_ahead
    }

    fn answer(&mut self, call: &Call, path: &str) -> Result<String, Refusal> {
        let (service, action) = (call.service(), &call.action);
        let permission = format!("{service}:{}", action.trim_end_matches("Batch"));
        let allows = |allowed: &Vec<String>| service == "sts" || allowed.contains(&permission);
        if !self.policy.as_ref().is_none_or(allows) {
            let code = match service {
                "ec2" => "UnauthorizedOperation",
                "autoscaling" => "AccessDenied",
                _ => "AccessDeniedException",
            };
            let status = if ["pricing", "ssm"].contains(&service) { 400 } else { 403 };
            return Err((status, code, "You are not authorized to perform this operation.".into()));
        }
        let result = |body| tag(&format!("{action}Result"), body);
        let body = match (service, action.as_str()) {
            ("autoscaling", _) => result(self.autoscaling(call)?),
            ("ec2", _) => self.ec2(call)?,
            ("pricing", "GetProducts") => return self.pricing(call),
            ("sqs", _) => return self.sqs(call).map(|answer| answer.to_string()),
            ("ssm", "GetParameter") => {
                let found = self.parameters.get(call.json["Name"].as_str().unwrap());
                let found = found.map(|it| json!({"Parameter": {"Value": it}}).to_string());
                return found.ok_or((400, "ParameterNotFound", String::new()));
            }
            ("arc-zonal-shift", "GetManagedResource") => {
                let found = self.shifts.get(&path[MANAGED_RESOURCES.len()..]).map(Value::to_string);
                return found.ok_or((404, "ResourceNotFoundException", "No resource".into()));
            }
            ("eks", _) => {
                let found =
                    self.nodegroups.get(path).map(|it| json!({"nodegroup": it}).to_string());
                return found.ok_or((404, "ResourceNotFoundException", "No node group".into()));
            }
            ("sts", "GetCallerIdentity") => result(tag("Arn", "arn:aws:iam::1:user/windlass")),
            (_, "AssumeRoleWithWebIdentity") => result(tag("Credentials", ROLE_XML)),
            (_, "PodIdentity") => return Ok(POD_JSON.into()),
            _ => return Err((403, "MissingAuthenticationToken", "unsigned".into())),
        };
        Ok(tag(&format!("{action}Response"), body))
    }
}

const MANAGED_RESOURCES: &str = "/managedresources/";
const ROLE_XML: &str = "<AccessKeyId>ROLE</AccessKeyId><SecretAccessKey>s</SecretAccessKey>\
    <SessionToken>t</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration>";
const POD_JSON: &str = r#"{"AccessKeyId":"POD","SecretAccessKey":"s","Token":"t","Expiration":"2999-01-01T00:00:00Z"}"#;

impl Call {
    fn new(uri: &Uri, headers: &HeaderMap, body: &str) -> Self {
        let params: BTreeMap<_, _> = form_urlencoded::parse(body.as_bytes()).into_owned().collect();
        let header = |name| headers.get(name).map_or("", |it| it.to_str().unwrap());
        let version = header("content-type").strip_prefix("application/x-amz-json-");
        let action = match uri.path() {
            "/" if version.is_some() => match (header("x-amz-target").split_once('.'), version) {
                (Some(("AmazonSQS", action)), Some("1.0"))
                | (Some(("AWSPriceListService" | "AmazonSSM", action)), Some("1.1")) => action,
                unknown => panic!("{unknown:?}"),
            },
            "/" => params["Action"].as_str(),
            "/pod-identity" => "PodIdentity",
            path if path.starts_with(MANAGED_RESOURCES) => "GetManagedResource",
            _ => "DescribeNodegroup",
        };
        let scope = header("authorization").split(['=', ',']).nth(1).unwrap_or_default().into();
        Self {
            action: action.into(),
            scope,
            params,
            json: serde_json::from_str(body).unwrap_or_default(),
        }
    }

    fn service(&self) -> &str {
        self.scope.split('/').nth(3).unwrap_or_default()
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.params.get(key).map(String::as_str)
    }

    pub fn list(&self, key: &str) -> Vec<&str> {
        (1..).map_while(|number| self.get(&format!("{key}.{number}"))).collect()
    }

    /// One page of `items`, and the XML that leads to the next.
    fn page(
        &self,
        items: Vec<String>,
        size_key: &str,
        most: usize,
        longest: usize,
    ) -> Result<(String, String), Refusal> {
        let size = self.get(size_key).map_or(most / 2, |size| size.parse().unwrap());
        if size > most {
            return Err(invalid(format!("{size_key} must be at most {most}")));
        }
        let from = self.get("NextToken").map_or(0, |token| token.parse().unwrap());
        let to = items.len().min(from + size.min(longest));
        let name = if self.service() == "ec2" { "nextToken" } else { "NextToken" };
        Ok((items[from..to].concat(), if to < items.len() { tag(name, to) } else { String::new() }))
    }

    fn refuse(&self, (status, code, message): Refusal) -> Response {
        let status = StatusCode::from_u16(status).unwrap();
        let error = tag("Error", tag("Code", code) + &tag("Message", &message));
        match self.service() {
            "ec2" => (status, tag("Response", tag("Errors", error))).into_response(),
            "eks" | "arc-zonal-shift" => {
                let body = json!({"message": message}).to_string();
                (status, [("x-amzn-errortype", code)], body).into_response()
            }
            service @ ("pricing" | "sqs" | "ssm") => {
                let kind = format!("com.amazonaws.{service}#{code}");
                (status, json!({"__type": kind, "Message": message}).to_string()).into_response()
            }
            _ => (status, tag("ErrorResponse", error)).into_response(),
        }
    }
}

fn invalid(message: impl Into<String>) -> Refusal {
    (400, "ValidationError", message.into())
}

pub fn tag(name: &str, content: impl ToString) -> String {
    format!("<{name}>{}</{name}>", content.to_string())
}

pub fn members(name: &str, items: impl IntoIterator<Item = impl ToString>) -> String {
    tag(name, items.into_iter().map(|item| tag("member", item)).collect::<String>())
}

/// A launch template as a group or an instance names it.
pub fn template_ref(name: &str, version: &str) -> String {
    let id = tag("LaunchTemplateId", format!("lt-{name}"));
    id + &tag("LaunchTemplateName", name) + &tag("Version", version)
}
