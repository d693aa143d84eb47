//! The flags that say how to read bodies: `--proto`, `--proto-type` and `--decode-with`.

use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;

use crate::console::{self, Printable};
use crate::content::{Decoders, ExternalDecoder, Schema, SchemaError};
use crate::model::{Bodies, Values};

#[derive(clap::Args)]
pub struct BodyArgs {
    /// Decode protobuf with this .proto file or descriptor set, or find imports in this folder; repeatable
    #[arg(long, value_name = "FILE", help_heading = "Bodies")]
    pub proto: Vec<PathBuf>,

    /// Assume this protobuf type, such as shop.Order, if a message names none
    #[arg(long, value_name = "NAME", requires = "proto", help_heading = "Bodies")]
    pub proto_type: Option<String>,

    /// Decode other formats with this shell command, which reads one body and prints JSON or text
    #[arg(long, value_name = "COMMAND", value_parser = NonEmptyStringValueParser::new(), help_heading = "Bodies")]
    pub decode_with: Option<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("{}", Printable(.0))]
pub struct BodyArgsError(#[from] SchemaError);

impl BodyArgs {
    /// Loads the protobuf schema, and installs it and the `--decode-with` command for the rest of
    /// the run. That command is left out if bodies are hidden or redacted.
    pub fn install(&self, bodies: Bodies, values: Values) -> Result<(), BodyArgsError> {
        let schema = match &self.proto[..] {
            [] => None,
            paths => Some(Schema::load(paths, self.proto_type.as_deref())?),
        };
        let external = match (&self.decode_with, bodies) {
            (None, _) => None,
            (Some(_), _) if values == Values::Redacted => {
                console::warn("--decode-with is not run, because of --redact");
                None
            }
            (Some(command), Bodies::Shown) => Some(ExternalDecoder::new(command.clone())),
            (Some(_), Bodies::SizeOnly) => {
                console::warn("--decode-with is not run, because of --no-body");
                None
            }
        };
        Decoders { schema, external }.install();
        Ok(())
    }
}
