//! The port to a cloud, and the one safe way to read, resize and price its groups. The controller
//! and `provider` both go through it. This crate knows no cloud, no cluster and no planner.

mod background_list;
mod cache;
mod examination;
mod groups;
mod port;
mod prices;
mod regions;
mod retry;

pub use background_list::{BackgroundList, LONGEST_LIST, Listed};
pub use cache::CachedGroup;
pub use examination::{
    Access, Depth, Examination, LaunchHistory, NearMiss, PastFailure, Permission,
};
pub use groups::{GroupWriteGuard, Groups, HeadStart, Shortfall, SizeRestored, Withdrawal};
pub use port::{
    Cloud, Delivery, Drained, LaunchRequest, Launched, Listing, Part, Quote, Replacement,
};
pub use prices::{PRICES_LOADING, PriceBook, PriceCache, PriceFile, PriceNotice, PriceSurvey};
pub use regions::Regions;
pub use retry::Retry;
use windlass_provider::lock;
