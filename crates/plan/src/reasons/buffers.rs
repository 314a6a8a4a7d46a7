//! How each CapacityBuffer stands.

use std::{fmt, sync::Arc};

use jiff::Zoned;
use windlass_model::{Buffer, ObjectKey, Pod, PodKey, Sym};

use crate::{Obstacle, PodOutcome, counted};

/// What room is kept free for.
#[derive(Clone, Debug, PartialEq, Eq, Hash, derive_more::Display)]
pub enum Headroom {
    #[display("CapacityBuffer {_0}")]
    Buffer(ObjectKey),
    /// For the class of pods of this name.
    #[display("the learned headroom ({_0})")]
    Learned(Sym),
}

/// Room is counted in pods.
#[derive(Clone, Debug)]
pub struct BufferReport {
    pub buffer: Arc<Buffer>,
    /// What the room is kept for, if any is.
    pub pod: Option<Arc<Pod>>,
    pub wanted: u32,
    /// The ResourceQuotas that cut it down to that.
    pub limited_by: Vec<Sym>,
    /// On Ready nodes.
    pub free: u32,
    /// On nodes that are on their way.
    pub coming: u32,
    pub state: BufferState,
}

#[derive(Clone, Debug, PartialEq)]
pub enum BufferState {
    /// It has another provisioning strategy.
    Foreign,
    /// What it refers to has not been read yet.
    Unread,
    /// Its pod or its size cannot be worked out.
    Faulty(String),
    /// It is sized, and pod injection is off.
    Unkept,
    /// Its schedule is closed until this time. Without one, its CronJob is suspended.
    NotDue(Option<Zoned>),
    Free,
    /// With what is done about the part that is furthest from being free.
    Short(PodOutcome),
    /// Its nodes count towards a cluster limit that keeps this pod from getting one.
    Yielding(PodKey),
}

impl BufferReport {
    /// Whether it lacks room, and nothing is under way that would make it.
    pub fn is_stuck(&self) -> bool {
        match &self.state {
            BufferState::Faulty(_) | BufferState::Yielding(_) => true,
            BufferState::Short(PodOutcome::NoGroup(verdicts)) => {
                !verdicts.first().is_some_and(|it| matches!(it.obstacle, Obstacle::PassLimit(_)))
            }
            BufferState::Short(answer) => matches!(
                answer,
                PodOutcome::Expendable { .. }
                    | PodOutcome::OtherScheduler
                    | PodOutcome::Unevaluated(_)
            ),
            _ => false,
        }
    }
}

impl fmt::Display for BufferReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let wanted = counted(self.wanted, "pod");
        match &self.state {
            BufferState::Free => write!(f, "room for {wanted} is free")?,
            BufferState::Short(answer) => {
                write!(f, "room for {} of {wanted} is free; {answer}", self.free)?;
            }
            state => state.fmt(f)?,
        }
        self.limited_by.iter().try_for_each(|quota| write!(f, " (cut by ResourceQuota {quota})"))
    }
}

/// These words hold no count and no time left, so they change only when the state does.
impl fmt::Display for BufferState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Foreign => write!(f, "its provisioningStrategy is not {}", Buffer::ACTIVE),
            Self::Unread => f.write_str("what it refers to has not been read yet"),
            Self::Faulty(why) => f.write_str(why),
            Self::Unkept => f.write_str("--capacity-buffer-pod-injection-enabled is off"),
            Self::NotDue(Some(at)) => {
                write!(f, "its room is next due on {}", at.strftime("%a %F at %H:%M %Z"))
            }
            Self::NotDue(None) => f.write_str("its CronJob is suspended"),
            Self::Free => f.write_str("all its room is free"),
            Self::Short(PodOutcome::Bought(group) | PodOutcome::Coming(group)) => {
                write!(f, "nodes of {group} are on their way")
            }
            Self::Short(answer) => {
                if let PodOutcome::NoGroup(verdicts) = answer
                    && let Some(first) = verdicts.first()
                    && let Obstacle::Backoff { cause, .. } = &first.obstacle
                {
                    return write!(f, "{}: backed off because {cause}", first.group);
                }
                write!(f, "{answer:#}")
            }
            Self::Yielding(pod) => {
                write!(f, "it gives up its nodes, as a cluster limit keeps pod {pod} pending")
            }
        }
    }
}
