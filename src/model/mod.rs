//! The types that the stages share. This module imports none of the stages.
//!
//! A source of streams gives [`StreamEvent`]s to a [`Listener`]. The decoders report commands and
//! messages to an [`Observer`]. The analysis turns those into [`Record`]s for a [`Sink`].

mod attempt;
mod broker_state;
mod clearance;
mod command;
mod connection;
mod count;
mod credential;
mod definition;
mod effect;
mod event;
mod fact;
mod failure;
mod fault;
mod finding;
mod mask;
mod message;
mod period;
mod protocol;
pub mod pseudonym;
mod reason;
mod record;
mod redacted;
mod relay;
mod route;
mod routing;
mod scope;
mod side;
mod sink;
mod stream;
mod strip;
mod summary;
mod table;
mod time;
mod topic;
mod totals;
mod transport;
mod value;
mod view;

pub use attempt::*;
pub use broker_state::*;
pub use clearance::*;
pub use command::*;
pub use connection::*;
pub use count::*;
pub use credential::*;
pub use definition::*;
pub use effect::*;
pub use event::*;
pub use fact::*;
pub use failure::*;
pub use fault::*;
pub use finding::*;
pub use mask::*;
pub use message::*;
pub use period::*;
pub use protocol::*;
pub use reason::*;
pub use record::*;
pub use redacted::*;
pub use relay::*;
pub use route::*;
pub use routing::*;
pub use scope::*;
pub use side::*;
pub use sink::*;
pub use stream::*;
pub use strip::*;
pub use summary::*;
pub use table::*;
pub use time::*;
pub use topic::*;
pub use totals::*;
pub use transport::*;
pub use value::*;
pub use view::*;

/// Lists the variants of an enum that [`named`] has defined, and finds one by its name.
pub trait Named: Copy + 'static {
    const ALL: &[(Self, &str)];

    fn names() -> impl Iterator<Item = &'static str> {
        Self::ALL.iter().map(|(_, name)| *name)
    }

    fn named(name: &str) -> Option<Self> {
        let (variant, _) = Self::ALL.iter().find(|(_, known)| *known == name)?;
        Some(*variant)
    }
}

/// Defines an enum whose variants have fixed names in the output.
macro_rules! named {
    ($(#[$meta:meta])* $enum:ident { $($(#[$doc:meta])* $variant:ident = $name:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        pub enum $enum { $($(#[$doc])* $variant,)* }

        impl $enum {
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }
        }

        impl $crate::model::Named for $enum {
            const ALL: &[(Self, &str)] = &[$((Self::$variant, $name),)*];
        }

        impl std::fmt::Display for $enum {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.pad(self.name())
            }
        }
    };
}
pub(crate) use named;
