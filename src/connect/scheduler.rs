//! `--scheduler-config-file`.

use serde_json::Value;
use serde_saphyr::UserMessageFormatter;
use windlass_flags::Flags;
use windlass_model::SchedulerProfile;

use crate::Failure;

/// The file as it is written, and what it changes.
pub fn scheduler_config(flags: &Flags) -> Result<Option<(Value, SchedulerProfile)>, Failure> {
    let Some(path) = &flags.api.scheduler_config else { return Ok(None) };
    let read = || {
        let text = windlass_provider::read_text(path)?;
        let file: Value = serde_saphyr::from_str(&text).map_err(|error| {
            let problem = error.without_snippet().render_with_formatter(&UserMessageFormatter);
            windlass_provider::with_likely_cause(&text, problem)
        })?;
        if !file.is_object() {
            return Err("it holds no KubeSchedulerConfiguration".into());
        }
        let profile =
            windlass_objects::scheduler_profile(file.clone()).map_err(|it| it.to_string())?;
        Ok(Some((file, profile)))
    };
    read().map_err(|why: String| {
        Failure::Usage(format!("--scheduler-config-file {}: {why}", path.display()))
    })
}
