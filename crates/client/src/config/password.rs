//! The password that a connection logs in with, and the file in which it may be renewed.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use vorpal_bunny_proto::{Error, Result};

use super::access::{Access, MAX_CREDENTIAL, Secret, check_credential};

/// How often a connection that is in use reads its `password_file`.
const READ_INTERVAL: Duration = Duration::from_millis(250);

pub struct Password {
    pub secret: Secret,
    /// The file, and when it was last read.
    source: Option<(PathBuf, Instant)>,
}

impl Password {
    pub fn current(access: &Access) -> Result<Self> {
        Ok(match &access.password_file {
            Some(path) => Self { secret: read(path)?, source: Some((path.clone(), Instant::now())) },
            None => Self { secret: access.password.clone(), source: None },
        })
    }

    /// Takes up what is now in the file, and returns whether that is new. Without a file it costs one comparison.
    pub fn refresh(&mut self) -> bool {
        let Some((path, last_read)) = self.source.as_mut().filter(|(_, at)| at.elapsed() >= READ_INTERVAL) else {
            return false;
        };
        *last_read = Instant::now();
        // A file is empty or missing for a moment as it is rewritten. If it stays so, the next login says it.
        let renewed = read(path).ok().filter(|secret| *secret != self.secret);
        renewed.map(|secret| self.secret = secret).is_some()
    }
}

/// The error leaves out the path, in case the password was given in its place.
fn read(path: &Path) -> Result<Secret> {
    let mut text = String::new();
    (File::open(path).and_then(|file| file.take(2 * MAX_CREDENTIAL as u64).read_to_string(&mut text)))
        .map_err(|error| Error::invalid(format!("password_file cannot be read: {error}")))?;
    let password = text.trim_start_matches('\u{feff}').trim();
    if password.is_empty() {
        return Err(Error::invalid("password_file is empty"));
    }
    check_credential("password_file", password)?;
    Ok(Secret(password.into()))
}
