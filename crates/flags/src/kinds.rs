//! The kinds of value that flags take, and how each is read.

use std::{fmt::Display, ops::RangeInclusive, path::PathBuf, time::Duration};

use windlass_engine::Grace;
use windlass_model::{Quantity, StaticGroup, Sym, TimeZone, parse_duration, time_zone};
use windlass_plan::{Budget, Currency, Expander, Window};

use crate::{Address, LogFormat, Severity};

/// A value, or what should have been written.
type Read<T> = Result<T, String>;

pub(crate) struct Kind<T> {
    /// Stands for the value in help. A switch has none, and a repeatable flag's ends in `...`.
    pub placeholder: Option<&'static str>,
    pub store: fn(&mut T, &str) -> Read<()>,
}

/// A kind whose later value replaces the earlier.
macro_rules! scalar {
    ($placeholder:literal, $read:expr) => {
        Kind {
            placeholder: Some($placeholder),
            store: |field, text| $read(text).map(|value| *field = value),
        }
    };
}

/// A kind whose values add up.
macro_rules! list {
    ($placeholder:literal, $read:expr) => {
        Kind {
            placeholder: Some(concat!($placeholder, "...")),
            store: |field, text| $read(text).map(|value| field.push(value)),
        }
    };
}

pub(crate) const SWITCH: Kind<bool> =
    Kind { placeholder: None, store: |field, text| boolean(text).map(|on| *field = on) };
pub(crate) const OPTIONAL_SWITCH: Kind<Option<bool>> =
    Kind { placeholder: None, store: |field, text| boolean(text).map(|on| *field = Some(on)) };
pub(crate) const INTEGER: Kind<i32> = scalar!("N", |text| integer(text, i32::MIN..=i32::MAX));
pub(crate) const COUNT: Kind<u32> = scalar!("N", count);
pub(crate) const OPTIONAL_COUNT: Kind<Option<u32>> = scalar!("N", |text| count(text).map(Some));
pub(crate) const CAP: Kind<Option<u32>> =
    scalar!("N", |text| count(text).map(|cap| (cap > 0).then_some(cap)));
pub(crate) const BURST: Kind<u32> =
    scalar!("N", |text| count(text).map(|burst| if burst == 0 { 10 } else { burst }));
pub(crate) const RATIO: Kind<f64> = scalar!("RATIO", ratio);
pub(crate) const AMOUNT: Kind<f64> = scalar!("AMOUNT", ratio);
pub(crate) const SHARE: Kind<f64> = scalar!("RATIO", share);
pub(crate) const SOME: Kind<u32> = scalar!("N", |text| integer(text, 1..=i32::MAX as u32));
pub(crate) const PERCENT: Kind<f64> = scalar!("PERCENT", percent);
pub(crate) const RATE: Kind<f64> = scalar!("RATE", rate);
pub(crate) const DURATION: Kind<Duration> = scalar!("DURATION", duration);
pub(crate) const OPTIONAL_DURATION: Kind<Option<Duration>> =
    scalar!("DURATION", |text| duration(text).map(Some));
pub(crate) const LIMIT: Kind<Option<Duration>> =
    scalar!("DURATION", |text| duration(text).map(|limit| (!limit.is_zero()).then_some(limit)));
pub(crate) const PERIOD: Kind<Duration> = scalar!("DURATION", period);
pub(crate) const TIMEOUT: Kind<Duration> = scalar!("DURATION", timeout);
pub(crate) const CURRENCY: Kind<Option<Currency>> =
    scalar!("CODE", |text: &str| text.parse().map(Some));
pub(crate) const TIME_ZONE: Kind<TimeZone> = scalar!("ZONE", time_zone);
pub(crate) const TEXT: Kind<String> = scalar!("TEXT", word);
pub(crate) const WORD: Kind<Sym> = scalar!("NAME", word);
pub(crate) const PROVIDER: Kind<String> = scalar!("NAME", word);
pub(crate) const CLUSTER: Kind<Option<Sym>> = scalar!("NAME", optional);
pub(crate) const NAME: Kind<Option<String>> = scalar!("NAME", optional);
pub(crate) const URL: Kind<Option<String>> = scalar!("URL", optional);
pub(crate) const FILE: Kind<Option<PathBuf>> = scalar!("FILE", optional);
pub(crate) const NAMESPACE: Kind<Sym> = scalar!("NAME", object_name);
pub(crate) const OBJECT: Kind<String> = scalar!("NAME", object_name);
pub(crate) const ADDRESS: Kind<Address> = scalar!("HOST:PORT", address);
pub(crate) const OPTIONAL_ADDRESS: Kind<Option<Address>> =
    scalar!("HOST:PORT", |text: &str| (!text.is_empty()).then(|| address(text)).transpose());
pub(crate) const CORES: Kind<RangeInclusive<i64>> = scalar!("MIN:MAX", bounds);
pub(crate) const GIBIBYTES: Kind<RangeInclusive<i64>> = scalar!("MIN:MAX", gibibytes);
pub(crate) const EXPANDERS: Kind<Vec<Expander>> = scalar!("NAME,NAME", expanders);
pub(crate) const LOG_FORMAT: Kind<LogFormat> = scalar!("FORMAT", log_format);
pub(crate) const SEVERITY: Kind<Severity> = scalar!("SEVERITY", severity);
pub(crate) const GRACE_LIMIT: Kind<Grace> =
    scalar!("SECONDS", |text| count(text).map(|limit| Grace::Limit(seconds(limit))));
pub(crate) const GRACE_BANDS: Kind<Grace> = Kind { placeholder: Some("BANDS"), store: store_bands };

pub(crate) const KEYS: Kind<Vec<Sym>> = list!("KEY", word);
pub(crate) const PREFIXES: Kind<Vec<String>> = list!("PREFIX", prefix);
pub(crate) const SPECS: Kind<Vec<String>> = list!("SPEC", word);
pub(crate) const GROUPS: Kind<Vec<StaticGroup>> = list!("MIN:MAX:NAME", group);
pub(crate) const WINDOWS: Kind<Vec<Window>> =
    list!("DAYS/FROM-TO", |text: &str| text.parse().map_err(str::to_owned));
pub(crate) const BUDGETS: Kind<Vec<Budget>> = list!("SPEC", str::parse);
pub(crate) const GPUS: Kind<Vec<(Sym, RangeInclusive<i64>)>> = list!("TYPE:MIN:MAX", gpus);
pub(crate) const NAMES: Kind<Vec<Sym>> =
    Kind { placeholder: Some("NAME,NAME..."), store: store_names };
/// A chart that has no queue may still pass the flag, with an empty value.
pub(crate) const QUEUES: Kind<Vec<String>> = Kind {
    placeholder: Some("NAME_OR_URL..."),
    store: |queues, text| optional(text.trim()).map(|queue| queues.extend(queue)),
};
pub(crate) const REGIONS: Kind<Vec<String>> =
    Kind { placeholder: Some("REGION,REGION..."), store: store_regions };

// For flags without effect, of which only the form is checked.
pub(crate) const ANY_INTEGER: Kind<i64> = scalar!("N", |text| integer(text, i64::MIN..=i64::MAX));
pub(crate) const ANY_NUMBER: Kind<f64> = scalar!("NUMBER", number);
pub(crate) const ANY_DURATION: Kind<()> =
    scalar!("DURATION", |text| signed_duration(text).map(drop));
pub(crate) const ANY_QUANTITY: Kind<()> = scalar!("QUANTITY", quantity);

/// Reads a switch's value as Go does.
pub fn boolean(text: &str) -> Read<bool> {
    match text {
        "1" | "t" | "T" | "true" | "TRUE" | "True" => Ok(true),
        "0" | "f" | "F" | "false" | "FALSE" | "False" => Ok(false),
        _ => Err("write true or false".to_owned()),
    }
}

fn integer<T>(text: &str, range: RangeInclusive<T>) -> Read<T>
where
    T: TryFrom<i128> + PartialOrd + Display,
{
    let value = go_integer(text).and_then(|value| T::try_from(value).ok());
    value
        .filter(|value| range.contains(value))
        .ok_or_else(|| format!("write a whole number from {} to {}", range.start(), range.end()))
}

/// Go's notation: a sign, `0x`, `0o`, `0b` or a leading zero, and `_` between digits.
fn go_integer(text: &str) -> Option<i128> {
    let sign = if text.starts_with('-') { -1 } else { 1 };
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text).to_ascii_lowercase();
    let well_formed =
        |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_alphanumeric());
    if !unsigned.split('_').all(well_formed) {
        return None;
    }
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x", digits)) => (16, digits),
        Some(("0o", digits)) => (8, digits),
        Some(("0b", digits)) => (2, digits),
        _ if unsigned.starts_with('0') => (8, unsigned.as_str()),
        _ => (10, unsigned.as_str()),
    };
    i128::from_str_radix(&digits.replace('_', ""), radix).ok().map(|value| sign * value)
}

fn count(text: &str) -> Read<u32> {
    integer(text, 0..=i32::MAX as u32)
}

fn number(text: &str) -> Read<f64> {
    let value = text.parse().ok().filter(|value: &f64| value.is_finite());
    value.ok_or_else(|| "write a number, such as 0.5".to_owned())
}

fn ratio(text: &str) -> Read<f64> {
    require(number(text)?, |value| *value >= 0.0, "it cannot be negative")
}

fn share(text: &str) -> Read<f64> {
    let how = "write a share from 0.01 to 1, such as 0.1 for 10%";
    require(number(text).map_err(|_| how)?, |value| (0.01..=1.0).contains(value), how)
}

fn percent(text: &str) -> Read<f64> {
    require(number(text)?, |value| (0.0..=100.0).contains(value), "write a number from 0 to 100")
}

/// As in client-go, a negative rate is no limit and zero is the default.
fn rate(text: &str) -> Read<f64> {
    match number(text)? {
        0.0 => Ok(5.0),
        0.0..0.01 => Err("write at least 0.01, or -1 for no limit".to_owned()),
        rate => Ok(rate),
    }
}

/// `None` if it is negative. Go's range ends at 292 years, which every clock can add.
fn signed_duration(text: &str) -> Read<Option<Duration>> {
    let how = "write numbers with the units ns, us, ms, s, m or h, as in 1h30m, up to 292 years";
    Ok(parse_duration(text).map_err(|_| how)?.try_into().ok())
}

fn duration(text: &str) -> Read<Duration> {
    signed_duration(text)?.ok_or_else(|| "it cannot be negative".to_owned())
}

fn period(text: &str) -> Read<Duration> {
    require(duration(text)?, |period| period.as_millis() >= 1, "it must be at least 1ms")
}

fn timeout(text: &str) -> Read<Duration> {
    require(
        duration(text)?,
        |it| it.as_secs() >= 1,
        "nothing happens in that time: write 1s or more",
    )
}

fn seconds(count: u32) -> Duration {
    Duration::from_secs(count.into())
}

fn quantity(text: &str) -> Read<()> {
    text.parse::<Quantity>().map(drop).map_err(|_| "write a size, such as 0 or 64Ki".to_owned())
}

fn word<T: for<'a> From<&'a str>>(text: &str) -> Read<T> {
    Ok(text.into())
}

fn optional<T: for<'a> From<&'a str>>(text: &str) -> Read<Option<T>> {
    Ok((!text.is_empty()).then(|| text.into()))
}

fn prefix(text: &str) -> Read<String> {
    require(text.to_owned(), |text| !text.is_empty(), "an empty prefix would match every taint")
}

/// These names become parts of URLs.
fn object_name<T: for<'a> From<&'a str>>(text: &str) -> Read<T> {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let valid_part = |part: &str| {
        part.starts_with(plain)
            && part.ends_with(plain)
            && part.chars().all(|c| plain(c) || c == '-')
    };
    let valid = |name: &&str| name.len() <= 253 && name.split('.').all(valid_part);
    require(text, valid, "write a Kubernetes name: lower-case letters, digits and inner dashes")
        .map(T::from)
}

fn store_regions(regions: &mut Vec<String>, text: &str) -> Read<()> {
    for region in text.split(',').map(str::trim).filter(|region| !region.is_empty()) {
        let region =
            object_name(region).map_err(|_| "write regions such as eu-west-1,us-east-2")?;
        if regions.contains(&region) {
            return Err(format!("{region} is named twice"));
        }
        regions.push(region);
    }
    Ok(())
}

fn address(text: &str) -> Read<Address> {
    let how = "write HOST:PORT or :PORT, as in :8085, 127.0.0.1:8085 or [::1]:8085";
    let (host, port) = text.rsplit_once(':').ok_or(how)?;
    let host = match host.strip_prefix('[') {
        Some(bracketed) => bracketed.strip_suffix(']').ok_or(how)?,
        None => require(host, |host| !host.contains([':', '/']), how)?,
    };
    Ok(Address { host: optional(host)?, port: port.parse().map_err(|_| how)? })
}

fn bounds(text: &str) -> Read<RangeInclusive<i64>> {
    let how = "write the limits as MIN:MAX, two whole numbers that are not negative";
    let bound = |text: &str| text.parse::<i64>().ok().filter(|bound| *bound >= 0).ok_or(how);
    let (min, max) = text.split_once(':').ok_or(how)?;
    require(bound(min)?..=bound(max)?, |range| !range.is_empty(), "MIN is greater than MAX")
}

fn gibibytes(text: &str) -> Read<RangeInclusive<i64>> {
    let (min, max) = bounds(text)?.into_inner();
    Ok(min.saturating_mul(1 << 30)..=max.saturating_mul(1 << 30))
}

fn gpus(text: &str) -> Read<(Sym, RangeInclusive<i64>)> {
    match text.split_once(':') {
        Some((kind, limits)) if !kind.is_empty() && limits.contains(':') => {
            Ok((kind.into(), bounds(limits)?))
        }
        _ => Err("write TYPE:MIN:MAX, as in nvidia-tesla-t4:0:8".to_owned()),
    }
}

fn group(text: &str) -> Read<StaticGroup> {
    text.parse().map_err(|error| format!("{error}"))
}

fn expanders(text: &str) -> Read<Vec<Expander>> {
    let mut chain = Vec::new();
    for name in text.split(',') {
        let expander = expander(name)?;
        if chain.contains(&expander) {
            return Err(format!("{name} is named twice"));
        }
        if chain.contains(&Expander::Random) {
            return Err("random leaves one option, so it must come last".to_owned());
        }
        chain.push(expander);
    }
    Ok(chain)
}

fn expander(name: &str) -> Read<Expander> {
    let known = "least-waste, least-nodes, most-pods, price, priority, grpc or random";
    match name {
        "least-waste" => Ok(Expander::LeastWaste),
        "least-nodes" => Ok(Expander::LeastNodes),
        "most-pods" => Ok(Expander::MostPods),
        "priority" => Ok(Expander::Priority),
        "random" => Ok(Expander::Random),
        "grpc" => Ok(Expander::Grpc),
        "price" => Ok(Expander::Price),
        _ => Err(format!("there is no expander {name:?}; use {known}")),
    }
}

fn store_bands(grace: &mut Grace, text: &str) -> Read<()> {
    if text.is_empty() {
        return Ok(());
    }
    let band = |band: &str| {
        let (priority, limit) = band.split_once(':')?;
        Some((priority.parse::<i32>().ok()?, seconds(limit.parse().ok()?)))
    };
    let bands: Option<Vec<_>> = text.split(',').map(band).collect();
    let mut bands = bands.ok_or("write PRIORITY:SECONDS pairs, as in 10000:20,0:60")?;
    bands.sort();
    if let Some(pair) = bands.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        return Err(format!("priority {} is named twice", pair[0].0));
    }
    *grace = Grace::ByPriority(bands);
    Ok(())
}

fn store_names(names: &mut Vec<Sym>, text: &str) -> Read<()> {
    let unquoted = text.split(',').map(|name| name.trim_matches('"'));
    names.extend(unquoted.filter(|name| !name.is_empty()).map(Sym::from));
    Ok(())
}

fn log_format(text: &str) -> Read<LogFormat> {
    match text {
        "text" => Ok(LogFormat::Text),
        "json" => Ok(LogFormat::Json),
        _ => Err("write text or json".to_owned()),
    }
}

fn severity(text: &str) -> Read<Severity> {
    match text.to_ascii_lowercase().as_str() {
        "info" | "0" => Ok(Severity::Info),
        "warning" | "1" => Ok(Severity::Warning),
        "error" | "2" => Ok(Severity::Error),
        "fatal" | "3" => Ok(Severity::Fatal),
        _ => Err("write info, warning, error or fatal".to_owned()),
    }
}

fn require<T>(value: T, holds: impl Fn(&T) -> bool, otherwise: &str) -> Read<T> {
    if holds(&value) { Ok(value) } else { Err(otherwise.to_owned()) }
}
