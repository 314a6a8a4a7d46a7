//! What working out a price takes on every cloud.

use windlass_model::{CloudError, CloudErrorKind};

pub fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.into_iter().fold((0.0, 0), |(sum, count), it| (sum + it, count + 1));
    (count > 0).then(|| sum / f64::from(count))
}

/// `what` says what the cloud's price list lacks.
pub fn not_listed(what: String) -> CloudError {
    let message = format!("{what}. Give the group a price by tag or in --price-file");
    CloudError::new(CloudErrorKind::NotFound, NOT_LISTED, message)
}

/// The code of the error for something that the cloud does not price.
pub const NOT_LISTED: &str = "PriceNotListed";
