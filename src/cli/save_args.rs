//! The flags `-w` and `--save-bodies`: opens what they name, and sets up the sinks that they need.

use std::io;
use std::path::{Path, PathBuf};

use super::body_saver::BodySaver;
use super::packet_saver::PacketSaver;
use super::rotation_args::RotationArgs;
use super::same_file::is_standard_output;
use super::save_error::{SaveError, cannot_write};
use super::view_guard::ViewGuard;
use crate::console::{self, Outlet, STDOUT};
use crate::export::{BodyFolder, Destination, DestinationError, Output, Overwrite, Ring};
use crate::model::{Disclosure, Sink, Values};
use crate::pipeline::Redactor;

#[derive(clap::Args)]
#[command(next_help_heading = "Saving")]
pub struct SaveArgs {
    /// Save the packets as pcapng, without credentials
    ///
    /// With a selection, only the matching connections are saved. Payload that was not decoded is
    /// overwritten.
    #[arg(short = 'w', value_name = "FILE")]
    pub write: Option<PathBuf>,

    #[command(flatten)]
    pub rotation: RotationArgs,

    /// Let -w or --html replace a file that amqp-inspect did not write
    #[arg(long)]
    pub force: bool,

    /// Save the body of each selected message as a file in this folder
    #[arg(long, value_name = "DIR")]
    save_bodies: Option<PathBuf>,

    /// Replace bodies and the application's header and property values with pseudonyms, in every output
    ///
    /// Equal values get equal pseudonyms, so a saved capture gives the same journeys and findings.
    /// Addresses, users, and the names of queues and routes remain.
    #[arg(long)]
    redact: bool,
}

impl SaveArgs {
    pub fn values(&self) -> Values {
        if self.redact {
            Values::Redacted
        } else {
            Values::Shown
        }
    }

    pub fn saves_anything(&self) -> bool {
        self.write.is_some() || self.save_bodies.is_some()
    }

    pub fn writes_to_stdout(&self) -> bool {
        self.write.as_deref().is_some_and(is_standard_output)
    }

    /// Opens what `-w` names: a rotation of files, standard output, or one file.
    pub fn open_packet_file(&self, path: &Path) -> Result<(Destination, Output), SaveError> {
        if let Some(rotation) = self.rotation.rotation()? {
            if is_standard_output(path) || (path.exists() && !path.is_file()) {
                return Err(SaveError::CannotRotate(path.into()));
            }
            let ring = Ring::start(path, rotation).map_err(cannot_write(path))?;
            return Ok((Destination::default(), Output::Ring(ring)));
        }
        if is_standard_output(path) {
            if STDOUT.is_terminal() {
                return Err(SaveError::Terminal);
            }
            let output = Output::Stream(Outlet::of(io::stdout()));
            return Ok((Destination::default(), output));
        }
        let overwrite = if self.force {
            Overwrite::Any
        } else {
            Overwrite::OurCapture
        };
        Destination::open(path, overwrite).map_err(|error| match error {
            DestinationError::NotOurs => SaveError::NotOurs(path.into()),
            DestinationError::Io(cause) => cannot_write(path)(cause),
        })
    }

    /// Puts the sink for `--redact` in front of all outputs, if that flag was given.
    pub fn redact(&self, outputs: Box<dyn Sink>) -> Box<dyn Sink> {
        match self.values() {
            Values::Redacted => Box::new(Redactor(outputs)),
            Values::Shown => outputs,
        }
    }

    /// Ends a run with `--redact` by saying what its outputs still give away.
    pub fn say_what_remains(disclosure: Disclosure) {
        if disclosure.redacts() {
            console::say_after_output(format_args!(
                "redacted bodies and the application's values; what remains: {}",
                disclosure.what_remains()
            ));
        }
    }

    /// Puts the sinks that saving needs in front of the view: one that saves bodies, and one that
    /// keeps the run going if the view is slow or fails.
    pub fn wrap_view(
        &self,
        view: Box<dyn Sink>,
        packet_saver: Option<&PacketSaver>,
    ) -> Result<Box<dyn Sink>, SaveError> {
        if !self.saves_anything() {
            return Ok(view);
        }
        let view = if self.writes_to_stdout() {
            None
        } else {
            Some(view)
        };
        let delay = packet_saver.map(PacketSaver::delay).unwrap_or_default();
        let guard = ViewGuard::new(view, delay);

        let Some(path) = &self.save_bodies else {
            return Ok(Box::new(guard));
        };
        let folder = BodyFolder::new(path).map_err(cannot_write(path))?;
        Ok(Box::new(BodySaver::new(folder, guard)))
    }
}
