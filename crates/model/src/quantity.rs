//! Kubernetes quantities such as `500m`, `1.5Gi` and `1e3`.

use std::str::FromStr;

/// A quantity, rounded away from zero to thousandths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quantity {
    millis: i128,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{0:?} is not a quantity: write a number with an optional suffix, such as 500m, 2 or 1.5Gi"
)]
pub struct QuantityError(String);

impl Quantity {
    pub fn from_millis(millis: i128) -> Self {
        Self { millis }
    }

    pub fn exact_millis(self) -> i128 {
        self.millis
    }

    /// Thousandths, saturating.
    pub fn millis(self) -> i64 {
        saturate(self.millis)
    }

    /// Whole units, rounded away from zero and saturating.
    pub fn units(self) -> i64 {
        saturate(self.millis.signum() * (self.millis.abs().saturating_add(999) / 1000))
    }
}

fn saturate(value: i128) -> i64 {
    value.clamp(-i128::from(i64::MAX), i64::MAX.into()) as i64
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        parse(text).ok_or_else(|| QuantityError(text.to_owned()))
    }
}

fn parse(text: &str) -> Option<Quantity> {
    let (sign, unsigned) = match text.strip_prefix('-') {
        Some(rest) => (-1, rest),
        None => (1, text.strip_prefix('+').unwrap_or(text)),
    };
    let end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
    let (number, suffix) = unsigned.split_at(end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if fraction.contains('.') || whole.len() + fraction.len() == 0 {
        return None;
    }
    let (twos, tens) = suffix_powers(suffix)?;

    // Eighteen significant digits times 2^60 still fit; further digits only round up.
    let mut digits = 0u128;
    let mut tens = tens + 3 - fraction.len() as i64;
    let mut inexact = false;
    for digit in whole.bytes().chain(fraction.bytes()).map(|byte| u128::from(byte - b'0')) {
        if digits < 10u128.pow(18) {
            digits = digits * 10 + digit;
        } else {
            tens += 1;
            inexact |= digit != 0;
        }
    }
    let scaled = (digits + u128::from(inexact)) << twos;
    let power = 10u128.saturating_pow(tens.unsigned_abs().min(40) as u32);
    let millis = if tens >= 0 { scaled.saturating_mul(power) } else { scaled.div_ceil(power) };
    Some(Quantity { millis: sign * i128::try_from(millis).unwrap_or(i128::MAX) })
}

/// The powers of two and of ten that a suffix stands for.
fn suffix_powers(suffix: &str) -> Option<(u32, i64)> {
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    if let Some(index) = BINARY.iter().position(|known| *known == suffix) {
        return Some((10 * (index as u32 + 1), 0));
    }
    if let Some(index) = DECIMAL.iter().position(|known| *known == suffix) {
        return Some((0, 3 * (index as i64 - 3)));
    }
    let exponent: i32 = suffix.strip_prefix(['e', 'E'])?.parse().ok()?;
    Some((0, exponent.into()))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn quantity(text: &str) -> Quantity {
        text.parse().unwrap()
    }

    #[test]
    fn reads_every_notation() {
        for (text, millis) in [
            ("500m", 500),
            ("2", 2000),
            ("+.5", 500),
            ("1.", 1000),
            ("-1.5", -1500),
            ("1.5Ki", 1_536_000),
            ("1e3", 1_000_000),
            ("12E-1", 1200),
            ("1M", 1_000_000_000),
            ("0e99", 0),
        ] {
            assert_eq!(quantity(text).millis(), millis, "{text}");
        }
    }

    #[test]
    fn rounds_up_as_the_scheduler_does() {
        assert_eq!(quantity("100u").millis(), 1);
        assert_eq!(quantity("1e-99").millis(), 1);
        assert_eq!(quantity("1100m").units(), 2);
        assert_eq!(quantity("0.1Gi").units(), 107_374_183);
        assert_eq!(quantity("1.0000000000000000000000001").millis(), 1001);
    }

    #[test]
    fn huge_values_saturate() {
        assert_eq!(quantity("7Ei").units(), 7 << 60);
        assert_eq!(quantity("999999999999999999999999Ei").units(), i64::MAX);
        assert_eq!(quantity("1e2000000000").millis(), i64::MAX);
    }

    #[test]
    fn refuses_what_kubernetes_refuses() {
        for text in ["", "m", "1GB", "1K", "1.2.3", "1 Gi", "1e", "--1"] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn units_never_undercut_millis(text in "[0-9]{1,30}(\\.[0-9]{0,30})?(m|Ki|Ei|E|e-?[0-9]{1,4})?") {
            let value = quantity(&text);
            prop_assert!(i128::from(value.units()) * 1000 >= value.millis().into());
        }
    }
}
