//! The flags `-w` and `--save-bodies`, and what they refuse.

use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::args::Args;
use super::body_saver::BodySaver;
use super::display::Display;
use super::export::{Export, Stage};
use super::same_file::{is_standard_output, overwrites};
use crate::capture::{OpenError, Pace};
use crate::console::{Outlet, Printable, STDOUT};
use crate::export::{
    BodyFolder, Choice, Destination, DestinationError, Output, Overwrite, Packets,
};
use crate::model::Sink;
use crate::pipeline::Settings;

#[derive(clap::Args)]
#[command(next_help_heading = "Saving")]
pub struct SaveArgs {
    /// Save the packets, or those of the selected connections, as pcapng without credentials or undecoded payload
    #[arg(short = 'w', value_name = "FILE")]
    write: Option<PathBuf>,

    /// Let -w replace a file that amqp-inspect did not write
    #[arg(long)]
    force: bool,

    /// Save the body of each selected message as a file in this folder
    #[arg(long, value_name = "DIR")]
    save_bodies: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum SaveError {
    #[error("-w {} would overwrite an input\nChoose another name.", Printable(.0.display()))]
    IsInput(PathBuf),
    #[error(
        "-w {} would replace a file that amqp-inspect did not write\n\
         The name after -w is the output. Choose another, or add --force.",
        Printable(.0.display())
    )]
    NotOurs(PathBuf),
    #[error("{} was left as it is, because {}", Printable(.0.display()), .1)]
    Kept(PathBuf, &'static str),
    #[error("-w - would write pcapng to the terminal\nName a file, or pipe it to a program.")]
    Terminal,
    #[error(
        "-w with -Y or --channel saves whole connections, so it reads the input twice, which a pipe or \
         a live capture does not allow\nSave everything with -w first and filter that file, or use --conn."
    )]
    NeedsTwoPasses,
    #[error("cannot write {}: {cause}", Printable(.path.display()))]
    Write { path: PathBuf, cause: io::Error },
    #[error(transparent)]
    Reread(#[from] OpenError),
}

pub fn cannot_write(path: &Path) -> impl Fn(io::Error) -> SaveError {
    move |cause| SaveError::Write {
        path: path.into(),
        cause,
    }
}

impl SaveArgs {
    pub fn saves_anything(&self) -> bool {
        self.write.is_some() || self.save_bodies.is_some()
    }

    pub fn export(
        &self,
        args: &Args,
        settings: &Settings,
        pace: Pace,
    ) -> Result<Option<Export>, SaveError> {
        let Some(path) = &self.write else {
            return Ok(None);
        };
        let choice =
            Choice::new(&args.selection, pace == Pace::File).ok_or(SaveError::NeedsTwoPasses)?;
        let inputs = [&args.files[..], &args.read].concat();
        if inputs
            .iter()
            .chain(args.key_log.path())
            .any(|input| overwrites(path, input))
        {
            return Err(SaveError::IsInput(path.clone()));
        }
        let (mut destination, output) = self.open(path)?;
        let packets = Packets::new(output, choice.clone(), settings.disclosure)
            .map_err(cannot_write(path))?;
        if pace != Pace::File && !destination.would_replace() {
            destination.install().map_err(cannot_write(path))?;
        }
        Ok(Some(Export {
            path: path.clone(),
            choice,
            pace,
            destination,
            stage: Stage::Writing(Box::new(packets)),
            pressure: Rc::default(),
            inputs,
            settings: settings.clone(),
            key_logs: Vec::new(),
        }))
    }

    fn open(&self, path: &Path) -> Result<(Destination, Output), SaveError> {
        if is_standard_output(path) {
            let output = (!STDOUT.is_terminal()).then(|| Output::Stream(Outlet::of(io::stdout())));
            return Ok((Destination::default(), output.ok_or(SaveError::Terminal)?));
        }
        let overwrite = if self.force {
            Overwrite::Any
        } else {
            Overwrite::Ours
        };
        Destination::open(path, overwrite).map_err(|error| match error {
            DestinationError::NotOurs => SaveError::NotOurs(path.into()),
            DestinationError::Io(cause) => cannot_write(path)(cause),
        })
    }

    /// Puts what saves bodies, and what keeps a run going for the sake of its files, ahead of the view.
    pub fn around(
        &self,
        view: Box<dyn Sink>,
        export: Option<&Export>,
    ) -> Result<Box<dyn Sink>, SaveError> {
        if !self.saves_anything() {
            return Ok(view);
        }
        let view = Some(view).filter(|_| !self.write.as_deref().is_some_and(is_standard_output));
        let display = Display::new(
            view,
            export
                .map(|export| export.pressure.clone())
                .unwrap_or_default(),
        );
        Ok(match &self.save_bodies {
            Some(folder) => Box::new(BodySaver::new(
                BodyFolder::new(folder).map_err(cannot_write(folder))?,
                display,
            )),
            None => Box::new(display),
        })
    }
}
