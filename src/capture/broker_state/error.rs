//! What can be wrong with a file of `--broker-state`, and the commands that make a good one.

use std::io;
use std::path::PathBuf;

use crate::console::Printable;
use crate::limits::Limit;

const COMMANDS: &str = "
Save the state from the management API:
  curl -u USER 'http://HOST:15672/api/{connections,channels,consumers,queues,bindings,exchanges,nodes}' > state.json
Or from rabbitmqctl, for one virtual host:
  ctl() { rabbitmqctl -q --formatter json \"$@\"; }
  { ctl list_connections pid name user vhost protocol state timeout frame_max client_properties
    ctl list_channels pid connection number confirm messages_unacknowledged
    ctl list_consumers -p VHOST
    ctl list_queues -p VHOST name type messages_ready consumers
    ctl list_bindings -p VHOST
    ctl list_exchanges -p VHOST name type arguments policy
  } > state.json";

#[derive(Debug, thiserror::Error)]
#[error("cannot read the broker state {}: {problem}{}", Printable(.path.display()), .problem.advice())]
pub struct BrokerStateError {
    pub(super) path: PathBuf,
    pub(super) problem: Problem,
}

/// Why a file is not a broker's state that we can read.
#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is larger than the limit of {0}")]
    TooLarge(Limit),
    #[error("it is empty, as when curl could not connect or was given no user")]
    Empty,
    #[error("it ends in the middle of its JSON, so it was cut short")]
    Truncated,
    #[error("line {0} is not JSON")]
    NotJson(usize),
    #[error("it holds rabbitmqctl's tables, not JSON")]
    Tables,
    #[error("it is the output of `rabbitmqctl report`, not JSON")]
    Report,
    #[error("it holds an HTML page, as from a proxy or from a URL outside /api/")]
    Html,
    #[error(
        "it is an export of definitions, which has no connections, consumers or temporary queues"
    )]
    Definitions,
    #[error("it holds the API's refusal \"{}\"", Printable(.0))]
    NotAuthorised(String),
    #[error("it holds the error \"{}\" in place of a listing", Printable(.0))]
    Failed(String),
    #[error("its {objects} lack the columns {columns}")]
    MissingColumns {
        objects: &'static str,
        columns: &'static str,
    },
    #[error(
        "it holds JSON that does not list connections, channels, consumers, queues, bindings, exchanges or nodes"
    )]
    OtherJson,
}

impl Problem {
    /// Returns the lines that follow the cause.
    fn advice(&self) -> &'static str {
        match self {
            Problem::Io(_) => "",
            Problem::TooLarge(_) => {
                "\nSave each listing in a file of its own, and repeat --broker-state."
            }
            Problem::Truncated => "\nSave it again, and wait for the command to end.",
            Problem::NotAuthorised(_) => {
                "\nCheck the password. The user needs the tag monitoring, and access to the virtual host."
            }
            _ => COMMANDS,
        }
    }
}
