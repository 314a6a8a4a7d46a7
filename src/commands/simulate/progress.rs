//! Tells standard error how far a long run has come.

use std::{
    io::{self, IsTerminal, Write},
    sync::Arc,
    time::{Duration, Instant},
};

use windlass_engine::Observer;
use windlass_explain::Board;
use windlass_sim::{Listener, Progress, clock};

/// A run that is over sooner shows nothing.
const INTERVAL: Duration = Duration::from_secs(2);
const ERASE_LINE: &str = "\r\x1b[K";

pub struct ProgressLine<W: Write> {
    out: W,
    /// A terminal gets one line that is rewritten, and a log gets a line each time.
    in_place: bool,
    last: Instant,
    shown: bool,
    /// Follows the run, for `--report`.
    board: Option<Arc<Board>>,
}

impl ProgressLine<io::Stderr> {
    pub fn new(board: Option<Arc<Board>>) -> Self {
        let out = io::stderr();
        Self { in_place: out.is_terminal(), out, last: Instant::now(), shown: false, board }
    }
}

impl<W: Write> Listener for ProgressLine<W> {
    fn progress(&mut self, progress: Progress) {
        if self.last.elapsed() < INTERVAL {
            return;
        }
        (self.last, self.shown) = (Instant::now(), true);
        let Progress { at_seconds, duration_seconds, nodes, waiting_pods } = progress;
        let (before, after) = if self.in_place { (ERASE_LINE, "") } else { ("", "\n") };
        let (at, end) = (clock(at_seconds), clock(duration_seconds));
        // The run is worth finishing even if nobody reads this.
        let _ = write!(
            self.out,
            "{before}simulated {at} of {end}: {nodes} nodes, {waiting_pods} pods waiting{after}"
        );
    }

    fn observer(&self) -> Option<Arc<dyn Observer>> {
        Some(self.board.clone()?)
    }
}

impl<W: Write> Drop for ProgressLine<W> {
    fn drop(&mut self) {
        if self.in_place && self.shown {
            let _ = self.out.write_all(ERASE_LINE.as_bytes());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_written_once_the_run_has_taken_a_while() {
        let progress =
            Progress { at_seconds: 60.0, duration_seconds: 7200.0, nodes: 3, waiting_pods: 2 };
        let written = |last| {
            let mut out = Vec::new();
            ProgressLine { out: &mut out, in_place: false, last, shown: false, board: None }
                .progress(progress);
            String::from_utf8(out).unwrap()
        };
        assert_eq!(written(Instant::now() + INTERVAL * 1000), "");
        assert_eq!(
            written(Instant::now() - INTERVAL),
            "simulated 0:01:00 of 2:00:00: 3 nodes, 2 pods waiting\n"
        );
    }
}
