//! A value of `--interruption-queue`.

use std::str::FromStr;

use http::Uri;

use crate::{ConfigError, api::is_url};

const LONGEST_NAME: usize = 80;

#[derive(Clone, Debug, PartialEq)]
pub struct QueueAddress {
    name: String,
    link: Option<Link>,
}

#[derive(Clone, Debug, PartialEq)]
struct Link {
    url: String,
    owner: String,
    region: Option<String>,
}

impl QueueAddress {
    pub fn name(&self) -> &str {
        &self.name
    }

    /// `None` if it was given by name.
    pub fn url(&self) -> Option<&str> {
        Some(&self.link.as_ref()?.url)
    }

    /// The region in its URL, if that has one.
    pub fn region(&self) -> Option<&str> {
        self.link.as_ref()?.region.as_deref()
    }

    pub(crate) fn owner(&self) -> Option<&str> {
        Some(&self.link.as_ref()?.owner)
    }

    /// SQS may also say so of a queue that the caller has no right to.
    pub(crate) fn not_found(&self, region: &str, action: &str) -> String {
        format!(
            "SQS shows no queue {} in {region}: create it, correct --interruption-queue, or grant \
             {action} on it",
            self.name
        )
    }
}

impl FromStr for QueueAddress {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        let address = if is_url(text) {
            from_url(text)
        } else {
            Some(Self { name: text.into(), link: None })
        };
        address.filter(|it| is_name(&it.name)).ok_or(ConfigError::Queue)
    }
}

fn is_name(text: &str) -> bool {
    let stem = text.strip_suffix(".fifo").unwrap_or(text);
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
    !stem.is_empty() && text.len() <= LONGEST_NAME && stem.chars().all(is_plain)
}

fn from_url(text: &str) -> Option<QueueAddress> {
    let uri: Uri = text.parse().ok().filter(|_| !text.contains(['@', '?', '#']))?;
    let mut path = uri.path().trim_end_matches('/').rsplit('/');
    let (name, owner) = (path.next()?, path.next()?);
    let link = Link {
        url: text.trim_end_matches('/').into(),
        owner: owner.into(),
        region: region_of(&uri.host()?.to_ascii_lowercase()).map(String::from),
    };
    let is_account = !owner.is_empty() && owner.chars().all(|c| c.is_ascii_digit());
    is_account.then(|| QueueAddress { name: name.into(), link: Some(link) })
}

/// Knows `sqs.REGION.`, also behind a VPC endpoint's name, and the older `REGION.queue.`.
fn region_of(host: &str) -> Option<&str> {
    if host == "queue.amazonaws.com" {
        return Some("us-east-1");
    }
    let labels: Vec<_> = host.split('.').collect();
    let region = labels.windows(2).find_map(|pair| match *pair {
        ["sqs" | "sqs-fips", region] | [region, "queue"] => Some(region),
        _ => None,
    });
    region.filter(|it| it.contains('-') && it.ends_with(|c: char| c.is_ascii_digit()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_tells_its_region_in_each_of_its_forms() {
        for (host, region) in [
            ("sqs.eu-west-1.amazonaws.com", Some("eu-west-1")),
            ("sqs.cn-north-1.amazonaws.com.cn", Some("cn-north-1")),
            ("sqs-fips.us-east-2.api.aws", Some("us-east-2")),
            ("vpce-1a-2b.sqs.us-west-2.vpce.amazonaws.com", Some("us-west-2")),
            ("eu-west-1.queue.amazonaws.com", Some("eu-west-1")),
            ("queue.amazonaws.com", Some("us-east-1")),
            ("sqs.internal.test", None),
            ("127.0.0.1:5000", None),
        ] {
            let it: QueueAddress = format!("https://{host}/123/spot.fifo/").parse().unwrap();
            assert_eq!((it.region(), it.owner(), it.name()), (region, Some("123"), "spot.fifo"));
        }
    }

    #[test]
    fn anything_else_is_refused_and_not_quoted() {
        for text in [
            "",
            ".fifo",
            "two words",
            &"q".repeat(81),
            "arn:aws:sqs:eu-west-1:123:spot",
            "sqs.eu-west-1.amazonaws.com/123/spot",
            "https://sqs.eu-west-1.amazonaws.com/spot",
            "https://me:hunter2@sqs.test/123/spot",
            "https://sqs.test/123/spot?token=hunter2",
        ] {
            let refusal = text.parse::<QueueAddress>().unwrap_err();
            assert!(refusal.is_usage() && !refusal.to_string().contains("hunter2"), "{text}");
        }
    }
}
