//! How far a ProvisioningRequest has come.

use std::{sync::Arc, time::Duration};

use windlass_model::{GoDuration, ProvisioningRequest, Sym};

use crate::PodOutcome;

#[derive(Clone, Debug)]
pub struct RequestReport {
    pub request: Arc<ProvisioningRequest>,
    pub state: RequestState,
}

#[derive(Clone, Debug, PartialEq, derive_more::Display)]
pub enum RequestState {
    /// Its PodTemplate may be on its way.
    #[display("waiting for the PodTemplate {_0}")]
    AwaitsTemplate(Sym),
    #[display("no pods can be made for it: {_0}")]
    Faulty(String),
    /// This pass has not come to an answer.
    #[display("{_0}")]
    Undecided(PodOutcome),
    /// It only checks, and so many of its pods fit.
    #[display("the Ready nodes have room for {fitting} of its {pods} pods")]
    NoRoom { fitting: u32, pods: u32 },
    #[display("{_0}")]
    NoNodes(PodOutcome),
    #[display("nodes are on their way, and {ready} of its {pods} pods have a Ready one")]
    Coming { ready: u32, pods: u32 },
    #[display("all its pods have room on Ready nodes")]
    Provisioned,
    #[display("room is booked for {pods} more of its pods, for {}", GoDuration::rounded(*left))]
    Booked { pods: u32, left: Duration },
    #[display("all its pods have been scheduled")]
    Consumed,
    #[display("its booking has run out")]
    BookingExpired,
    #[display("it was not provisioned within 7 days")]
    Expired,
}
