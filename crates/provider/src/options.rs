//! Per-group options, which have the same names on every cloud.

use std::time::Duration;

use windlass_model::{GroupOptions, parse_duration};

pub fn set(options: &mut GroupOptions, name: &str, text: &str) -> Result<(), &'static str> {
    match name.to_ascii_lowercase().as_str() {
        "scaledownutilizationthreshold" => options.utilization_threshold = Some(fraction(text)?),
        "scaledowngpuutilizationthreshold" => {
            options.gpu_utilization_threshold = Some(fraction(text)?);
        }
        "scaledownunneededtime" => options.unneeded_time = Some(duration(text)?),
        "scaledownunreadytime" => options.unready_time = Some(duration(text)?),
        "maxnodeprovisiontime" => options.max_provision_time = Some(timeout(text)?),
        "maxnodestartuptime" => options.max_startup_time = Some(timeout(text)?),
        "ignoredaemonsetsutilization" => {
            options.ignore_daemonsets_utilization = Some(switch(text)?)
        }
        "priceperhour" => options.price = Some(price(text)?),
        "scaledownmode" => options.parks = parks(text)?,
        _ => {
            return Err("the options are scaledownutilizationthreshold, \
                scaledowngpuutilizationthreshold, scaledownunneededtime, scaledownunreadytime, \
                ignoredaemonsetsutilization, maxnodeprovisiontime, maxnodestartuptime, \
                priceperhour and scaledownmode");
        }
    }
    Ok(())
}

/// The words are those of AKS's scale-down mode.
fn parks(text: &str) -> Result<bool, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "deallocate" => Ok(true),
        "delete" => Ok(false),
        _ => Err("write Delete or Deallocate"),
    }
}

fn fraction(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|number| (0.0..=1.0).contains(number));
    number.ok_or("write a number from 0 to 1, such as 0.5")
}

fn price(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0);
    number.ok_or("write a number such as 0.096, without a currency")
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let duration = parse_duration(text).ok().and_then(|signed| signed.try_into().ok());
    duration.ok_or("write a duration such as 90s, 10m or 1h30m")
}

fn timeout(text: &str) -> Result<Duration, &'static str> {
    let time = Some(duration(text)?).filter(|it| it.as_secs() >= 1);
    time.ok_or("no node starts in that time: write a duration such as 15m")
}

/// As Go reads a boolean, in any letter case.
pub fn switch(text: &str) -> Result<bool, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "t" | "1" => Ok(true),
        "false" | "f" | "0" => Ok(false),
        _ => Err("write true or false"),
    }
}
