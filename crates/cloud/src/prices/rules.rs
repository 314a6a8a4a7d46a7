//! What a price file says.

use std::str::FromStr;

use serde::{Deserialize, de::IgnoredAny};
use serde_saphyr::{Spanned, UserMessageFormatter};
use windlass_model::{Commitment, CommitmentUnit, Group};
use windlass_provider::{mean, with_likely_cause};

const VERSION: u32 = 1;
const FORM: &str = "write \"version: 1\", and under \"prices:\" a list of rules such as \
    \"- {group: web-*, perHour: 0.096}\", or under \"commitments:\" such as \"- {group: db, nodes: 3}\"";
pub(super) const OTHER_FORMATS: &str =
    "a price file is windlass's own YAML, not CSV, a spreadsheet or a cloud's price list";

/// For each of a group's instance types, the first rule that matches counts.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Rules {
    prices: Vec<Rule<Effect>>,
    commitments: Vec<Rule<(f64, CommitmentUnit)>>,
}

#[derive(Clone, Debug, PartialEq)]
struct Rule<T> {
    line: u64,
    group: Option<Pattern>,
    instance_type: Option<Pattern>,
    effect: T,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Effect {
    PerHour(f64),
    /// On the cloud's price.
    Factor(f64),
}

/// A name in lower case, where `*` stands for any text.
#[derive(Clone, Debug, PartialEq)]
struct Pattern(String);

impl Rules {
    /// The mean over those of the group's types that have a price here.
    pub fn price(&self, group: &Group) -> Option<f64> {
        mean(self.of(group).filter_map(|rule| match rule?.effect {
            Effect::PerHour(price) => Some(price),
            Effect::Factor(_) => None,
        }))
    }

    pub fn factor(&self, group: &Group) -> f64 {
        let factors = self.of(group).map(|rule| match rule.map(|it| it.effect) {
            Some(Effect::Factor(factor)) => factor,
            _ => 1.0,
        });
        mean(factors).unwrap_or(1.0)
    }

    /// The lines of the rules that count for none of these groups.
    pub fn idle(&self, groups: &[Group]) -> Vec<u64> {
        let used = Vec::from_iter(groups.iter().flat_map(|group| self.of(group).flatten()));
        let prices = self.prices.iter().filter(|rule| !used.contains(rule)).map(|rule| rule.line);
        let commitments =
            self.commitments.iter().filter(|rule| !groups.iter().any(|it| rule.covers(it)));
        prices.chain(commitments.map(|rule| rule.line)).collect()
    }

    pub fn only_commitments(&self) -> Self {
        Self { prices: Vec::new(), commitments: self.commitments.clone() }
    }

    pub fn commitments(&self, groups: &[&Group]) -> Vec<Commitment> {
        let commitment = |rule: &Rule<(f64, CommitmentUnit)>| Commitment {
            groups: groups.iter().filter(|it| rule.covers(it)).map(|it| it.id.clone()).collect(),
            amount: rule.effect.0,
            unit: rule.effect.1,
        };
        self.commitments.iter().map(commitment).collect()
    }

    /// The rule for each of the group's types, or for the group if its types are unknown.
    fn of<'a>(&'a self, group: &'a Group) -> impl Iterator<Item = Option<&'a Rule<Effect>>> {
        types(group).map(|name| self.prices.iter().find(|rule| rule.matches(&group.id, name)))
    }
}

/// One `None` if they are unknown.
fn types(group: &Group) -> impl Iterator<Item = Option<&str>> {
    let types = group.template.as_ref().map_or(&[][..], |it| &it.instance_types);
    types.iter().map(|it| Some(it.as_str())).chain(types.is_empty().then_some(None))
}

impl<T> Rule<T> {
    fn new(
        line: u64,
        group: Option<String>,
        kind: Option<String>,
        effect: T,
    ) -> Result<Self, String> {
        let pattern = |key: &str, text: Option<String>| match text.as_deref().map(str::trim) {
            Some("") => Err(format!("{key} is empty: give a name, or leave the key out")),
            text => Ok(text.map(|it| Pattern(it.to_ascii_lowercase()))),
        };
        Ok(Self {
            line,
            group: pattern("group", group)?,
            instance_type: pattern("instanceType", kind)?,
            effect,
        })
    }

    /// The cloud chooses among a group's types, so a commitment must cover them all.
    fn covers(&self, group: &Group) -> bool {
        types(group).all(|name| self.matches(&group.id, name))
    }

    /// An id may start with a region, or be a URL. The name at its end is enough.
    fn matches(&self, id: &str, instance_type: Option<&str>) -> bool {
        let name = id.rsplit('/').next().unwrap_or(id);
        let is_type = |it: &Pattern| instance_type.is_some_and(|name| it.matches(name));
        self.group.as_ref().is_none_or(|it| it.matches(id) || it.matches(name))
            && self.instance_type.as_ref().is_none_or(is_type)
    }
}

impl Pattern {
    fn matches(&self, name: &str) -> bool {
        // NUL takes the place of `?`, which is no wildcard here.
        wildmatch::WildMatchPattern::<'*', '\0'>::new(&self.0).matches(&name.to_ascii_lowercase())
    }
}

#[derive(Deserialize)]
struct Header {
    version: Option<String>,
    prices: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    #[serde(rename = "version")]
    _version: IgnoredAny,
    prices: Option<Vec<Spanned<WrittenRule>>>,
    commitments: Option<Vec<Spanned<WrittenCommitment>>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct WrittenCommitment {
    #[serde(default, deserialize_with = "given")]
    group: Option<String>,
    #[serde(default, deserialize_with = "given")]
    instance_type: Option<String>,
    nodes: Option<String>,
    cores: Option<String>,
    per_hour: Option<String>,
    factor: Option<String>,
}

/// The numbers are read as text, so that a mistake in one can be quoted.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct WrittenRule {
    #[serde(default, deserialize_with = "given")]
    group: Option<String>,
    #[serde(default, deserialize_with = "given")]
    instance_type: Option<String>,
    per_hour: Option<String>,
    factor: Option<String>,
}

/// A key that is left blank must not read as absent, which would match every group.
fn given<'a, D: serde::Deserializer<'a>>(value: D) -> Result<Option<String>, D::Error> {
    Option::deserialize(value).map(|text| Some(text.unwrap_or_default()))
}

impl FromStr for Rules {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::read(text).map_err(|problem| with_likely_cause(text, problem))
    }
}

impl Rules {
    fn read(text: &str) -> Result<Self, String> {
        check_version(text)?;
        match parse(text)? {
            Document { prices: None, commitments: None, .. } => {
                Err(format!("it has no rules: {FORM}"))
            }
            Document { prices, commitments, .. } => Ok(Self {
                prices: check_all(prices, WrittenRule::checked)?,
                commitments: check_all(commitments, WrittenCommitment::checked)?,
            }),
        }
    }
}

fn check_all<W, T>(
    written: Option<Vec<Spanned<W>>>,
    check: fn(W, u64) -> Result<Rule<T>, String>,
) -> Result<Vec<Rule<T>>, String> {
    let rules = written.into_iter().flatten().map(|it| {
        let line = it.referenced.line();
        check(it.value, line).map_err(|why| format!("in the rule at line {line}, {why}"))
    });
    rules.collect()
}

fn check_version(text: &str) -> Result<(), String> {
    let other_format = || format!("it is in another format ({OTHER_FORMATS}): {FORM}");
    let has_key = |key| text.contains(&format!("{key}:")) || text.contains(&format!("{key}\":"));
    let is_blank = text.lines().all(|line| line.trim().is_empty() || line.starts_with('#'));
    let may_be_ours =
        is_blank || has_key("version") && (has_key("prices") || has_key("commitments"));
    let header =
        parse::<Header>(text).map_err(|why| if may_be_ours { why } else { other_format() })?;
    // AWS's price lists have a version too, which is a date.
    let number = header.version.as_deref().and_then(windlass_model::yaml::integer);
    match (number, header.version, header.prices) {
        (Some(number), ..) if number == i64::from(VERSION) => Ok(()),
        (_, Some(other), Some(_)) | (Some(0..100), Some(other), None) => {
            Err(format!("it has version {other}, and this release reads {VERSION}"))
        }
        (_, None, Some(_)) => Err(format!("it has no version ({OTHER_FORMATS}): {FORM}")),
        (.., None) => Err(other_format()),
    }
}

fn parse<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, String> {
    // A closing `---` starts a second document, which is empty and so left out.
    let documents = serde_saphyr::from_multiple::<T>(text).map_err(|error| {
        format!("{}: {FORM}", error.without_snippet().render_with_formatter(&UserMessageFormatter))
    })?;
    match <[T; 1]>::try_from(documents) {
        Ok([document]) => Ok(document),
        Err(none) if none.is_empty() => Err(format!("it is empty: {FORM}")),
        Err(_) => Err("it has several documents: take out the `---` lines".into()),
    }
}

fn amount(key: &str, text: &str) -> Result<f64, String> {
    let number = text.trim().parse().ok().filter(|it: &f64| it.is_finite() && *it >= 0.0);
    let example = if key == "perHour" { "0.096, without a currency" } else { "10" };
    number.ok_or_else(|| format!("{key} is {text:?}: write a number such as {example}"))
}

fn factor(text: &str) -> Result<f64, String> {
    amount("", text).ok().filter(|it| *it > 0.0 && *it <= 10.0).ok_or_else(|| {
        format!("factor is {text:?}: write a number above 0 and up to 10, such as 0.72 for 28% off")
    })
}

impl WrittenRule {
    fn checked(self, line: u64) -> Result<Rule<Effect>, String> {
        let effect = match (&self.per_hour, &self.factor) {
            (Some(text), None) => Effect::PerHour(amount("perHour", text)?),
            (None, Some(text)) => Effect::Factor(factor(text)?),
            _ => return Err("give either perHour or factor".into()),
        };
        Rule::new(line, self.group, self.instance_type, effect)
    }
}

impl WrittenCommitment {
    fn checked(self, line: u64) -> Result<Rule<(f64, CommitmentUnit)>, String> {
        let effect = match (&self.nodes, &self.cores, &self.per_hour, &self.factor) {
            (Some(text), None, None, None) => (amount("nodes", text)?, CommitmentUnit::Nodes),
            (None, Some(text), None, None) => (amount("cores", text)?, CommitmentUnit::Cores),
            (None, None, Some(text), rate) => {
                let factor = rate.as_deref().map_or(Ok(1.0), factor)?;
                (amount("perHour", text)?, CommitmentUnit::PerHour { factor })
            }
            _ => {
                return Err(
                    "give one of nodes, cores and perHour, and factor only with perHour".into()
                );
            }
        };
        Rule::new(line, self.group, self.instance_type, effect)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use windlass_model::fixtures;

    use super::*;

    const FILE: &str = "version: 1
prices:
  - group: gpu
    perHour: 1.5
  - {group: \"*-spot-*\", factor: 1}
  - {instanceType: m5.large, perHour: 0.06}
  - {instanceType: m5a.*, perHour: \"0.04\"}
  - {factor: 0.5}
";

    fn group(id: &str, types: &[&str]) -> Group {
        let mut group = fixtures::group(id, "cpu=2");
        let template = Arc::make_mut(group.template.as_mut().unwrap());
        template.instance_types = types.iter().map(|it| (*it).into()).collect();
        group
    }

    #[test]
    fn the_first_rule_that_matches_a_type_counts() {
        let rules: Rules = FILE.parse().unwrap();
        for (id, types, price, factor) in [
            ("gpu", &[][..], Some(1.5), 1.0),
            ("eu-west-1/GPU", &["m5.large"], Some(1.5), 1.0),
            ("gpu-2", &["g5.xlarge"], None, 0.5),
            ("web-spot-a", &["m5.large"], None, 1.0),
            ("web", &["m5.large"], Some(0.06), 1.0),
            ("web", &["m5.large", "m5a.large"], Some(0.05), 1.0),
            ("web", &[], None, 0.5),
        ] {
            let group = group(id, types);
            assert_eq!(
                (rules.price(&group), rules.factor(&group)),
                (price, factor),
                "{id} {types:?}"
            );
        }
        assert_eq!(rules.idle(&[group("gpu", &["m5.large"]), group("web", &[])]), [5, 6, 7]);
    }

    #[test]
    fn a_commitment_covers_the_groups_whose_types_all_match() {
        let text = "version: 1\ncommitments:\n- {instanceType: m5.*, cores: 64}\n\
            - {perHour: 5, factor: 0.7}\n- {group: gone, nodes: 2}\n";
        let rules: Rules = text.parse().unwrap();
        let groups =
            [group("a", &["m5.large", "m5.xlarge"]), group("b", &["m5.large", "c5.large"])];
        let found = rules.commitments(&[&groups[0], &groups[1]]);
        assert_eq!(Vec::from_iter(found.iter().map(|it| it.groups.len())), [1, 2, 0]);
        assert_eq!(
            (found[1].amount, found[1].unit),
            (5.0, CommitmentUnit::PerHour { factor: 0.7 })
        );
        assert_eq!(rules.idle(&groups), [5]);
        let mistake = text.replace("nodes: 2", "nodes: 2, cores: 4").parse::<Rules>().unwrap_err();
        assert!(mistake.contains("line 5, give one of"), "{mistake}");
    }

    #[test]
    fn a_star_stands_for_any_text() {
        for (pattern, name, matches) in [
            ("*", "", true),
            ("a*a", "a", false),
            ("a*b*c", "a-b-c", true),
            ("a*b*c", "a-c", false),
            ("m5.large", "m5xlarge", false),
            ("m?", "m5", false),
            ("m?", "M?", true),
        ] {
            assert_eq!(Pattern(pattern.into()).matches(name), matches, "{pattern} {name}");
        }
    }

    #[test]
    fn a_file_in_another_format_is_called_that() {
        for text in [
            "instanceType,perHour\nm5.large,0.096\n",
            "\"SKU\",\"PricePerUnit\"\n\"A\",\"0.096\"\n",
            "m5.large\t0.096\n",
            "m5.large: 0.096\n",
            "version = 1\n[[prices]]\nperHour = 1\n",
            "<?xml version=\"1.0\"?>\n<prices/>",
            r#"[{"instance_type": "m5.large", "pricing": {}}]"#,
            r#"{"formatVersion": "v1.0", "version": "20260101000000", "products": {}}"#,
            r#"{"BillingCurrency": "USD", "Items": [{"retailPrice": 0.096}]}"#,
            r#"{"skus": [{"skuId": "A"}], "nextPageToken": ""}"#,
        ] {
            let mistake = text.parse::<Rules>().unwrap_err();
            assert!(mistake.starts_with("it is in another format"), "{text}: {mistake}");
        }
    }

    #[test]
    fn a_mistake_is_reported_with_its_place_and_its_fix() {
        for (from, to, words) in [
            ("version: 1", "version: 2\nnew: key", "it has version 2"),
            ("version: 1\n", "", "it has no version"),
            (FILE, "# nothing", "it is empty"),
            ("1.5", "1,5", "line 3, perHour is \"1,5\""),
            ("1.5", "$1.5", "without a currency"),
            ("1.5", "-1", "line 3, perHour"),
            ("1.5", "NaN", "line 3, perHour"),
            ("perHour: 1.5", "price: 1.5", "line 4"),
            ("0.5", "72", "such as 0.72"),
            ("0.5", "0.5, perHour: 1", "line 8, give either"),
            ("group: gpu", "group:", "group is empty"),
            ("    perHour", "\u{a0}\u{a0}\u{a0}\u{a0}perHour", "line 4 has a no-break space"),
        ] {
            let mistake = FILE.replace(from, to).parse::<Rules>().unwrap_err();
            assert!(mistake.contains(words), "{to}: {mistake}");
        }
    }
}
