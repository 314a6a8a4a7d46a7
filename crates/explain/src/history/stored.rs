//! The history as it is kept in the status ConfigMap: JSON, compressed with gzip, in base64.

use std::{
    error::Error,
    io::{Read, Write},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde::{Deserialize, Serialize};

use super::{History, Log, MOST_DECISIONS, MOST_RECORDS, Savings};
use crate::view::{Entry, Record, Sample};

const VERSION: u32 = 1;
/// Every write of the status carries it.
const MOST_BYTES: usize = 192 << 10;
const MOST_JSON_BYTES: u64 = 16 << 20;

#[derive(Serialize, Deserialize)]
pub(crate) struct Stored {
    version: u32,
    records: Log<Record>,
    decisions: Log<Entry>,
    samples: Vec<Sample>,
    savings: Savings,
}

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

impl History {
    pub fn stored(&self) -> Stored {
        Stored {
            version: VERSION,
            records: self.records.clone(),
            decisions: self.decisions.clone(),
            samples: self.samples.kept.clone(),
            savings: self.savings.for_storing(),
        }
    }

    pub fn follow(&mut self, earlier: Stored) {
        self.records.follow(earlier.records, MOST_RECORDS);
        self.decisions.follow(earlier.decisions, MOST_DECISIONS);
        self.samples.follow(earlier.samples);
        self.savings.follow(earlier.savings);
    }
}

impl Stored {
    /// Thins it until it fits.
    pub fn encode(mut self) -> std::io::Result<String> {
        loop {
            let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
            gzip.write_all(&serde_json::to_vec(&self)?)?;
            let text = STANDARD.encode(gzip.finish()?);
            let (records, decisions) = (self.records.items.len(), self.decisions.items.len());
            if text.len() <= MOST_BYTES || records + decisions == 0 {
                return Ok(text);
            }
            let fitting = |items: usize| items * (MOST_BYTES * 9 / 10) / text.len();
            self.records.shrink(fitting(records));
            self.decisions.shrink(fitting(decisions));
        }
    }

    pub fn decode(text: &str) -> Result<Self, Box<dyn Error>> {
        let mut json = Vec::new();
        GzDecoder::new(&STANDARD.decode(text.trim())?[..])
            .take(MOST_JSON_BYTES)
            .read_to_end(&mut json)?;
        match serde_json::from_slice::<Versioned>(&json)?.version {
            VERSION => Ok(serde_json::from_slice(&json)?),
            other => {
                Err(format!("its version is {other}, and this release reads {VERSION}").into())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use sha2::{Digest, Sha256};
    use windlass_model::Timestamp;

    use super::*;
    use crate::view::RecordKind;

    fn history(records: i64) -> History {
        let mut history = History::new(true);
        for second in 0..records {
            let noise = STANDARD.encode(Sha256::digest(second.to_le_bytes()));
            let at = Timestamp::from_second(second).unwrap();
            history.keep(Record::new(at, RecordKind::Launch, &noise));
        }
        history
    }

    fn restarted(text: &str) -> History {
        let mut next = History::new(true);
        next.follow(Stored::decode(text).unwrap());
        next
    }

    #[test]
    fn what_fits_comes_back_whole_and_what_does_not_is_thinned_and_says_so() {
        let small = history(100);
        assert_eq!(restarted(&small.stored().encode().unwrap()).records.items, small.records.items);

        let large = history(5000);
        let text = large.stored().encode().unwrap();
        let next = restarted(&text).records;
        assert!(text.len() <= MOST_BYTES && next.thinned_until.is_some());
        assert_eq!(next.items.back(), large.records.items.back());
    }

    #[test]
    fn a_damaged_or_newer_history_is_refused() {
        let good = history(3).stored().encode().unwrap();
        for text in ["", "not base64", "aGVsbG8=", &good[..good.len() / 8 * 4]] {
            assert!(Stored::decode(text).is_err(), "{text}");
        }
        let newer = Stored { version: 2, ..history(3).stored() }.encode().unwrap();
        assert!(Stored::decode(&newer).err().unwrap().to_string().contains("version is 2"));
    }

    #[test]
    fn version_1_opens() {
        let json = r#"{"version": 1,
            "records": {"since": "2026-01-01T00:00:00Z", "thinned_until": null, "items": [
                {"time": "2026-01-01T00:10:00Z", "kind": "eviction", "id": "disruption-4",
                 "namespace": "shop", "pod": "shop/web-1", "node": "n1", "text": "no pod needs it",
                 "saving": {"per_hour": 0.2, "estimated": false, "currency": "USD"}}]},
            "decisions": {"since": null, "thinned_until": null, "items": []}, "samples": [],
            "savings": {"counted": null, "running": [], "total": {"since": null, "amount": 0,
                "by_scale_down": 1.5, "by_swaps": 0.5, "currency": "USD", "estimated": false,
                "removed_nodes": 1, "swaps": 1}}}"#;
        let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
        gzip.write_all(json.as_bytes()).unwrap();
        let history = restarted(&STANDARD.encode(gzip.finish().unwrap()));
        assert_eq!(
            history.records.items[0].told().text,
            "evicted shop/web-1 from n1: no pod needs it"
        );
        assert_eq!(history.savings.total().amount, 2.0);
    }
}
