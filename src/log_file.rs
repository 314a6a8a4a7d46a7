//! `--log-file`.

use std::{
    fs::{File, OpenOptions},
    io::{self, Write},
    path::Path,
};

pub struct LogFile {
    file: File,
    /// In bytes.
    limit: Option<u64>,
}

impl LogFile {
    pub fn open(path: &Path, limit: Option<u64>) -> io::Result<Self> {
        Ok(Self { file: OpenOptions::new().create(true).append(true).open(path)?, limit })
    }

    /// A full file starts again. Its size is asked each time, since logrotate may have emptied it.
    pub fn write(&self, line: &str) -> io::Result<()> {
        if let Some(limit) = self.limit
            && self.file.metadata()?.len() + line.len() as u64 > limit
        {
            self.file.set_len(0)?;
        }
        (&self.file).write_all(line.as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_appended_to_and_starts_again_when_full() {
        let path = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&path, "old\n").unwrap();
        let log = LogFile::open(path.path(), Some(10)).unwrap();
        let after = |line| log.write(line).and_then(|()| std::fs::read_to_string(&path)).unwrap();
        assert_eq!([after("one\n"), after("two\n")], ["old\none\n", "two\n"]);
    }
}
