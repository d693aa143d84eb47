//! `-w` and `--save-bodies`.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::args::Args;
use crate::capture::{Files, Input, OpenError, Pace, Stop};
use crate::export::{Bodies, Choice, Packets};
use crate::model::{Record, Sink, Summary, Urgency};
use crate::pipeline::Settings;

#[derive(clap::Args)]
#[command(next_help_heading = "Saving")]
pub struct SaveArgs {
    /// Save the packets, or those of the selected connections, as pcapng without credentials
    #[arg(short = 'w', value_name = "FILE")]
    write: Option<PathBuf>,

    /// Save the body of each selected message as a file in this folder
    #[arg(long, value_name = "DIR")]
    save_bodies: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum SaveError {
    #[error("-w {} would overwrite an input\nChoose another name.", .0.display())]
    IsInput(PathBuf),
    #[error("-w - would write pcapng to the terminal\nName a file, or pipe it to a program.")]
    Terminal,
    #[error(
        "-w with -Y or --channel saves whole connections, so it reads the input twice, which a pipe or \
         a live capture does not allow\nSave everything with -w first and filter that file, or use --conn."
    )]
    NeedsTwoPasses,
    #[error("cannot write {}: {cause}", .path.display())]
    Write { path: PathBuf, cause: io::Error },
    #[error(transparent)]
    Reread(#[from] OpenError),
}

fn cannot_write(path: &Path) -> impl Fn(io::Error) -> SaveError {
    move |cause| SaveError::Write { path: path.into(), cause }
}

fn is_dash(path: &Path) -> bool {
    path == Path::new("-")
}

impl SaveArgs {
    pub fn packets(&self, args: &Args, settings: &Settings, pace: Pace) -> Result<Option<Export>, SaveError> {
        let Some(path) = &self.write else { return Ok(None) };
        let choice = Choice::new(&args.selection, pace == Pace::File).ok_or(SaveError::NeedsTwoPasses)?;
        let inputs = [&args.files[..], &args.read].concat();
        let output: Box<dyn Write> = match () {
            _ if inputs.iter().chain(args.key_log.path()).any(|input| overwrites(path, input)) => {
                return Err(SaveError::IsInput(path.clone()));
            }
            _ if !is_dash(path) => Box::new(File::create(path).map_err(cannot_write(path))?),
            _ if io::stdout().is_terminal() => return Err(SaveError::Terminal),
            _ => Box::new(io::stdout()),
        };
        let packets = Packets::new(output, choice.clone(), settings.ports.clone(), settings.secrets, pace);
        Ok(Some(Export { packets: packets.map_err(cannot_write(path))?, choice, path: path.clone(), inputs }))
    }

    /// Puts what saves bodies, and what keeps a run going for the sake of its files, ahead of the view.
    pub fn around(&self, view: Box<dyn Sink>) -> Result<Box<dyn Sink>, SaveError> {
        if self.write.is_none() && self.save_bodies.is_none() {
            return Ok(view);
        }
        let bodies =
            self.save_bodies.as_deref().map(|folder| Bodies::new(folder).map_err(cannot_write(folder)));
        let view = Some(view).filter(|_| !self.write.as_deref().is_some_and(is_dash));
        Ok(Box::new(Saver { view, bodies: bodies.transpose()?, outcome: Ok(()), ended: false }))
    }
}

/// A folder is an input with all that it holds.
fn overwrites(output: &Path, input: &Path) -> bool {
    let is_within = || Some(output.canonicalize().ok()?.starts_with(input.canonicalize().ok()?));
    let output_identity = identity(output, io::stdout());
    output_identity.is_some()
        && (output_identity == identity(input, io::stdin()) || is_within() == Some(true))
}

/// The same for all names of one regular file. `-` stands for `standard`.
fn identity(path: &Path, standard: impl AsFd) -> Option<(u64, u64)> {
    let metadata = match is_dash(path) {
        true => standard.as_fd().try_clone_to_owned().and_then(|it| File::from(it).metadata()),
        false => path.metadata(),
    };
    metadata.ok().filter(Metadata::is_file).map(|metadata| (metadata.dev(), metadata.ino()))
}

/// A pcapng file that is being written.
pub struct Export {
    pub choice: Choice,
    packets: Packets,
    path: PathBuf,
    inputs: Vec<PathBuf>,
}

impl Export {
    pub fn input(&mut self, input: &Input) -> Result<(), SaveError> {
        self.packets.first_pass(input).map_err(cannot_write(&self.path))
    }

    pub fn finish(mut self, summary: &Summary) -> Result<(), SaveError> {
        if self.choice.needs_second_pass() && summary.capture.packets > 0 {
            // No more than was analysed, although the run was cut short or the file has grown.
            for input in
                Files::open(&self.inputs)?.feed().until(Stop::default(), Some(summary.capture.packets))
            {
                if let Input::Batch(batch) = input {
                    self.packets.packets(&batch).map_err(cannot_write(&self.path))?;
                }
            }
        }
        let saved = self.packets.finish().map_err(cannot_write(&self.path))?;
        writeln!(io::stderr(), "amqp-inspect: {}: saved {saved}", self.path.display()).ok();
        Ok(())
    }
}

struct Saver {
    /// Gone once its reader is.
    view: Option<Box<dyn Sink>>,
    bodies: Option<Bodies>,
    outcome: io::Result<()>,
    ended: bool,
}

impl Sink for Saver {
    fn record(&mut self, record: &Record<'_>) {
        if let (Record::Message(_, message, notes), Some(bodies), Ok(())) =
            (record, &mut self.bodies, &self.outcome)
        {
            self.outcome = bodies.save(notes.id, message).map(drop);
        }
        self.ended = matches!(record, Record::Summary(_));
        if let Some(view) = &mut self.view {
            view.record(record);
        }
    }

    fn flush(&mut self, urgency: Urgency) -> io::Result<()> {
        match self.view.as_mut().map(|view| view.flush(urgency)) {
            // `| head` must not cut the files short.
            Some(Err(error)) if error.kind() == ErrorKind::BrokenPipe => self.view = None,
            outcome => outcome.unwrap_or(Ok(()))?,
        }
        std::mem::replace(&mut self.outcome, Ok(()))?;
        if let Some(bodies) = self.bodies.take_if(|_| self.ended) {
            writeln!(io::stderr(), "amqp-inspect: {bodies}").ok();
        }
        Ok(())
    }
}
