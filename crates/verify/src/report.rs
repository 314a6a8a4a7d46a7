//! The steps of a run, as they happen.

use std::{
    fmt,
    sync::{LazyLock, Mutex},
    time::Duration,
};

use regex_lite::Regex;
use serde::Serialize;
use windlass_provider::lock;

/// What a cloud's error may quote, and a bug report should not: a password in a URL, a token or an
/// encoded message, an AWS key or account, and an Azure subscription or tenant.
static PRIVATE: LazyLock<Regex> = LazyLock::new(|| {
    let kinds = [
        r"[^\s/:@]+:[^\s/@]+@",
        r"(?i:bearer) \S+",
        r"[A-Za-z0-9_+=-]{100,}",
        r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
        r"\b\d{12}\b",
        r"\b[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\b",
    ];
    Regex::new(&kinds.join("|")).expect("the patterns are valid")
});
const HIDDEN: &str = "[hidden]";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Ok,
    Warning,
    Failed,
}

#[derive(Clone, Debug, Serialize)]
pub struct Step {
    pub outcome: Outcome,
    pub seconds: f64,
    /// The call that was made, or what was waited for.
    pub call: String,
    /// What it proved, or what went wrong.
    pub result: String,
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outcome = match self.outcome {
            Outcome::Ok => "ok",
            Outcome::Warning => "warning",
            Outcome::Failed => "FAILED",
        };
        write!(f, "{outcome:<7} {:>7.2} s  {}: {}", self.seconds, self.call, self.result)
    }
}

pub struct Journal {
    steps: Mutex<Vec<Step>>,
    secrets: Vec<String>,
    show: Box<dyn Fn(&Step) + Send + Sync>,
}

impl Journal {
    /// No step holds any of `secrets`. `show` is told of each step as it ends.
    pub fn new(secrets: Vec<String>, show: impl Fn(&Step) + Send + Sync + 'static) -> Self {
        Self { steps: Mutex::default(), secrets, show: Box::new(show) }
    }

    pub fn steps(&self) -> Vec<Step> {
        lock(&self.steps).clone()
    }

    pub fn add(&self, outcome: Outcome, took: Duration, call: &str, result: impl fmt::Display) {
        let result =
            self.secrets.iter().fold(result.to_string(), |text, it| text.replace(it, HIDDEN));
        let step = Step {
            outcome,
            seconds: took.as_millis() as f64 / 1000.0,
            call: call.into(),
            result: PRIVATE.replace_all(&result, HIDDEN).into(),
        };
        (self.show)(&step);
        lock(&self.steps).push(step);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_an_error_quotes_of_credentials_and_accounts_is_hidden() {
        let journal = Journal::new(vec!["hunter2-hunter2".into()], |_| {});
        let blob = "aB3_".repeat(30);
        let message = format!(
            "arn:aws:sts::123456789012:role/x AKIAABCDEFGHIJKLMNOP {blob} via http://me:pw@proxy:1 \
             Bearer abc.def hunter2-hunter2 /subscriptions/0f8fad5b-d9cb-469f-a165-70867728950e i-0abc"
        );
        journal.add(Outcome::Failed, Duration::ZERO, "call", message);
        let expected = "arn:aws:sts::[hidden]:role/x [hidden] [hidden] via http://[hidden]proxy:1 \
                        [hidden] [hidden] /subscriptions/[hidden] i-0abc";
        assert_eq!(journal.steps()[0].result, expected);
    }
}
