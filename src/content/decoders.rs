//! The decoders that the user adds to ours. They are set once, before any input is read, because
//! bodies are decoded wherever a filter or a view happens to ask.

use std::sync::OnceLock;

use super::external::ExternalDecoder;
use super::protobuf::Schema;

static DECODERS: OnceLock<Decoders> = OnceLock::new();

pub struct Decoders {
    pub schema: Option<Schema>,
    pub external: Option<ExternalDecoder>,
}

impl Decoders {
    /// Makes these the decoders for the rest of the run. Only the first call has an effect.
    pub fn install(self) {
        DECODERS.get_or_init(|| self);
    }
}

pub fn schema() -> Option<&'static Schema> {
    DECODERS.get()?.schema.as_ref()
}

pub fn external() -> Option<&'static ExternalDecoder> {
    DECODERS.get()?.external.as_ref()
}
