//! Joins each CapacityBuffer, on its way from the watch to the loop, with what it refers to.
//!
//! Those objects are polled. A scale subresource cannot be watched, and a watch of every
//! Deployment and PodTemplate would cost far more than a few reads.

mod reader;

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use reader::{Admitted, Reader};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until, timeout},
};
use windlass_apiserver::Api;
use windlass_model::{Buffer, Change, Kind, Object, ObjectKey, OrderedMap};

const POLL: Duration = Duration::from_secs(10);
/// With many buffers the polls grow rarer, so that the load on the server does not grow.
const POLL_PER_BUFFER: Duration = Duration::from_millis(500);
/// A list goes on after this long, whatever is still unread: pending pods wait for the first one.
const LIST_PATIENCE: Duration = Duration::from_secs(5);
const READS_AT_ONCE: usize = 8;

/// What is done with CapacityBuffers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BufferAccess {
    /// Follows the references in their specs, and not those in their statuses.
    pub as_controller: bool,
    /// Has the server admit each template as a pod, in a dry run.
    pub admit: bool,
}

struct Entry {
    buffer: Arc<Buffer>,
    due: Instant,
    admitted: Option<Admitted>,
}

pub struct Resolver {
    reader: Reader,
    as_controller: bool,
    entries: OrderedMap<ObjectKey, Entry>,
    changes: mpsc::Sender<Change>,
}

impl Resolver {
    /// Gives the sender for the buffers' watch. It runs until either end is dropped.
    pub fn start(
        api: &Api,
        access: BufferAccess,
        changes: mpsc::Sender<Change>,
    ) -> mpsc::Sender<Change> {
        let (sender, watched) = mpsc::channel(READS_AT_ONCE);
        let (reader, entries) = (Reader::new(api, access), OrderedMap::default());
        let resolver = Self { reader, as_controller: access.as_controller, entries, changes };
        tokio::spawn(resolver.run(watched));
        sender
    }

    async fn run(mut self, mut watched: mpsc::Receiver<Change>) -> Option<()> {
        loop {
            let due = self.entries.values().map(|entry| entry.due).min();
            let changes = tokio::select! {
                biased;
                () = self.changes.closed() => return None,
                change = watched.recv() => vec![self.take_in(change?).await],
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {
                    self.poll(READS_AT_ONCE).await
                }
            };
            for change in changes {
                self.changes.send(change).await.ok()?;
            }
        }
    }

    async fn take_in(&mut self, change: Change) -> Change {
        match change {
            Change::Put(Object::Buffer(buffer)) => {
                let known = self.entries.swap_remove(&buffer.key);
                let mut entry = self.renewed(known, buffer);
                if entry.buffer.source.is_none() {
                    entry.refresh(&self.reader, self.period()).await;
                }
                let change = Change::Put(entry.object());
                self.entries.insert(entry.buffer.key.clone(), entry);
                change
            }
            Change::Replace(kind, objects) => {
                let mut known = std::mem::take(&mut self.entries);
                for object in objects {
                    let Object::Buffer(buffer) = object else { continue };
                    let entry = self.renewed(known.swap_remove(&buffer.key), buffer);
                    self.entries.insert(entry.buffer.key.clone(), entry);
                }
                let _ = timeout(LIST_PATIENCE, self.poll(usize::MAX)).await;
                Change::Replace(kind, self.entries.values().map(Entry::object).collect())
            }
            Change::Delete(Kind::Buffer, ref key) => {
                self.entries.swap_remove(key);
                change
            }
            other => other,
        }
    }

    /// Keeps what was read, if the buffer still refers to the same object.
    fn renewed(&self, known: Option<Entry>, mut buffer: Arc<Buffer>) -> Entry {
        let reference = buffer.reference(self.as_controller);
        match known.filter(|it| it.buffer.reference(self.as_controller) == reference) {
            Some(known) => {
                Arc::make_mut(&mut buffer).source.clone_from(&known.buffer.source);
                Entry { buffer, ..known }
            }
            None => Entry { buffer, due: Instant::now(), admitted: None },
        }
    }

    fn period(&self) -> Duration {
        POLL.max(POLL_PER_BUFFER * self.entries.len() as u32)
    }

    /// Reads for those that have been due longest, and gives the buffers that have changed.
    async fn poll(&mut self, most: usize) -> Vec<Change> {
        let (now, period) = (Instant::now(), self.period());
        let mut due: Vec<_> = self.entries.values_mut().filter(|it| it.due <= now).collect();
        due.sort_by_key(|entry| entry.due);
        let reads: Vec<_> =
            due.into_iter().take(most).map(|entry| entry.refresh(&self.reader, period)).collect();
        let changes: Vec<_> = stream::iter(reads).buffer_unordered(READS_AT_ONCE).collect().await;
        changes.into_iter().flatten().collect()
    }
}

impl Entry {
    fn object(&self) -> Object {
        Object::Buffer(self.buffer.clone())
    }

    /// A server that does not answer leaves the buffer as it was, and so its room.
    async fn refresh(&mut self, reader: &Reader, period: Duration) -> Option<Change> {
        let source = reader.read(&self.buffer, &mut self.admitted).await;
        self.due = Instant::now() + period;
        let source = source.filter(|it| self.buffer.source.as_ref() != Some(it))?;
        Arc::make_mut(&mut self.buffer).source = Some(source);
        Some(Change::Put(self.object()))
    }
}
