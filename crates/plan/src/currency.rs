//! The currency that prices are in. Nothing is converted, so it only labels amounts.

use std::{fmt, str::FromStr, sync::OnceLock};

use serde::{Deserialize, Serialize};

/// An ISO 4217 code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Currency([u8; 3]);

/// Amounts are put into words in many reasons, none of which knows the settings.
static OF_PRICES: OnceLock<Currency> = OnceLock::new();

impl Currency {
    pub const USD: Self = Self(*b"USD");
    pub const CNY: Self = Self(*b"CNY");

    pub fn of_prices() -> Self {
        OF_PRICES.get().copied().unwrap_or_default()
    }

    /// Makes it the currency of this process's prices, unless one has been chosen.
    pub fn choose(self) {
        OF_PRICES.get_or_init(|| self);
    }

    /// `$1.50` or `1.50 EUR`.
    pub fn write(self, amount: f64, digits: usize) -> String {
        match self {
            Self::USD => format!("${amount:.digits$}"),
            other => format!("{amount:.digits$} {other}"),
        }
    }
}

impl Default for Currency {
    fn default() -> Self {
        Self::USD
    }
}

impl FromStr for Currency {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let code = <[u8; 3]>::try_from(text.trim().to_ascii_uppercase().as_bytes()).ok();
        let code = code.filter(|it| it.iter().all(u8::is_ascii_uppercase));
        code.map(Self).ok_or_else(|| "write a code of three letters, such as USD or EUR".into())
    }
}

impl TryFrom<String> for Currency {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Currency> for String {
    fn from(currency: Currency) -> Self {
        currency.to_string()
    }
}

impl fmt::Display for Currency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&String::from_utf8_lossy(&self.0))
    }
}
