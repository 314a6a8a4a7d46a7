//! The load over time, within a fixed number of samples.

use crate::view::Sample;

const MOST_SAMPLES: usize = 540;
const FINEST_STEP_SECONDS: i64 = 5;
/// With [`MOST_SAMPLES`], a day.
const COARSEST_STEP_SECONDS: i64 = 160;

/// One sample for each step of time, with the highest of each figure, so that no peak is lost.
pub(crate) struct Samples {
    pub kept: Vec<Sample>,
    step_seconds: i64,
    endless: bool,
}

impl Samples {
    /// If `endless`, old samples are dropped. Otherwise they only get coarser.
    pub fn new(endless: bool) -> Self {
        Self { kept: Vec::new(), step_seconds: FINEST_STEP_SECONDS, endless }
    }

    /// Puts what an earlier process kept in front.
    pub fn follow(&mut self, earlier: Vec<Sample>) {
        let later = std::mem::take(&mut self.kept);
        earlier.into_iter().chain(later).for_each(|it| self.add(it));
    }

    pub fn add(&mut self, sample: Sample) {
        // After the clock was set back.
        self.kept.truncate(self.kept.partition_point(|it| it.time <= sample.time));
        self.merge(sample);
        while self.kept.len() > MOST_SAMPLES {
            if self.endless && self.step_seconds >= COARSEST_STEP_SECONDS {
                self.kept.remove(0);
            } else {
                self.step_seconds *= 2;
                std::mem::take(&mut self.kept).into_iter().for_each(|it| self.merge(it));
            }
        }
    }

    fn merge(&mut self, sample: Sample) {
        let step = |it: &Sample| it.time.as_second() / self.step_seconds;
        match self.kept.last_mut().filter(|last| step(last) == step(&sample)) {
            Some(last) => last.load.raise_to(&sample.load),
            None => self.kept.push(sample),
        }
    }
}

#[cfg(test)]
mod tests {
    use windlass_model::Timestamp;

    use super::*;
    use crate::view::Load;

    const DAY: i64 = 24 * 60 * 60;

    fn sample(second: i64, pending_pods: usize) -> Sample {
        let time = Timestamp::from_second(second).unwrap();
        Sample { time, load: Load { pending_pods, ..Load::default() } }
    }

    /// Three days of passes, with pods pending in a single one.
    fn three_days(endless: bool) -> Vec<Sample> {
        let mut samples = Samples::new(endless);
        for second in (0..3 * DAY).step_by(10) {
            samples.add(sample(second, if second == 2 * DAY + 5000 { 7 } else { 0 }));
            assert!(samples.kept.len() <= MOST_SAMPLES);
        }
        samples.kept
    }

    #[test]
    fn a_controller_keeps_a_day_and_a_report_the_whole_run_and_neither_loses_a_spike() {
        for (endless, first_day) in [(true, 2), (false, 0)] {
            let kept = three_days(endless);
            assert_eq!(kept[0].time.as_second() / DAY, first_day);
            assert_eq!(kept.iter().map(|it| it.load.pending_pods).sum::<usize>(), 7);
        }
    }

    #[test]
    fn a_peak_of_nodes_outlasts_merging_with_a_peak_of_pods() {
        let mut samples = Samples::new(false);
        for second in (0..7 * DAY).step_by(10) {
            let mut sample = sample(second, usize::from(second == 5000));
            sample.load.nodes = if second == 5010 { 6 } else { 3 };
            samples.add(sample);
        }
        assert_eq!(samples.kept.iter().map(|it| it.load.nodes).max(), Some(6));
    }

    #[test]
    fn samples_stay_in_order_when_the_clock_is_set_back() {
        let mut samples = Samples::new(true);
        [10, 20, 30, 15].into_iter().for_each(|second| samples.add(sample(second, 0)));
        assert_eq!(samples.kept, [sample(10, 0), sample(15, 0)]);
    }
}
