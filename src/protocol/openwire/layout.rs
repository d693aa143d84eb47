//! The types that describe the fields of a command or a structure. `table` has the descriptions.

use crate::model::Side;

/// The description of one type of object.
pub struct Layout {
    /// The name of ActiveMQ's Java class for it.
    pub name: &'static str,
    pub category: Category,
    /// Its fields in all versions, in the order in which they are sent.
    pub fields: &'static [FieldSpec],
}

/// The description of one field.
#[derive(Clone, Copy)]
pub struct FieldSpec {
    pub name: &'static str,
    pub kind: FieldKind,
    /// The first version that has the field.
    pub since: u8,
    /// The last version that has the field.
    pub until: u8,
}

/// A group of types that the decoder treats alike. For example, all seven types of message are
/// `Message`.
///
/// The order matters to [`is_command`](Self::is_command) and [`is_id`](Self::is_id).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Category {
    // Commands.
    WireFormat,
    Broker,
    Connection,
    Consumer,
    Transaction,
    DestinationChange,
    KeepAlive,
    Shutdown,
    Remove,
    ConnectionError,
    ConsumerControl,
    ConnectionControl,
    ProducerAck,
    Pull,
    Dispatch,
    Ack,
    Message,
    Response,
    Exception,
    OtherCommand,

    // Destinations and ids.
    Destination,
    MessageId,
    TransactionId,
    ConnectionId,
    SessionId,
    ConsumerId,
    ProducerId,
    BrokerId,

    /// Any other structure. A field of this category admits an object of any type.
    Other,
}

impl Category {
    /// Returns whether such an object can be a frame of its own.
    pub fn is_command(self) -> bool {
        self <= Category::OtherCommand
    }

    /// Returns whether such an object is a destination or an id, which we show as one text.
    pub fn is_id(self) -> bool {
        (Category::Destination..=Category::BrokerId).contains(&self)
    }

    /// Returns whether a field of this category can hold an object of the category `found`.
    pub fn admits(self, found: Category) -> bool {
        self == found || self == Category::Other
    }

    /// Returns the side that sends such a command, or `None` if either may. This does not hold on a
    /// connection between two brokers.
    pub fn sender(self) -> Option<Side> {
        use Category::*;

        match self {
            Connection | Consumer | Transaction | DestinationChange | Remove | Pull | Ack
            | Message => Some(Side::Client),
            Broker | ConnectionError | ProducerAck | Dispatch | Response | Exception => {
                Some(Side::Server)
            }
            _ => None,
        }
    }
}

/// How a field is encoded, and what it means where that changes how it is shown or masked.
#[derive(Clone, Copy, PartialEq)]
pub enum FieldKind {
    Flag,
    Byte,
    /// A byte whose values, from zero up, have these names.
    Choice(&'static [&'static str]),
    Int,
    Long,
    /// A long that counts milliseconds since 1970, or is zero if there is no such time.
    Instant,
    Text,
    /// A text that is always masked.
    Password,
    /// A text that is a Java properties file or a URL. It is masked if it holds a password.
    Settings,
    /// The word "ActiveMQ" at the start of a greeting.
    Magic,
    Bytes,
    /// The bytes that hold a message's body.
    Content,
    /// Bytes that hold a map of primitive values.
    Primitives,
    /// An object of this category, or null.
    Nested(Category),
    /// The same as `Nested`, but it goes through the cache if that is in use.
    Cached(Category),
    Array(Category),
    /// A Java exception.
    Throwable,
    /// An exception's stack trace, which is sent only if stack traces were agreed.
    StackTrace,
    /// The exception that caused another. It too is sent only if stack traces were agreed.
    Cause,
    /// A field that is not on the wire. The decoder puts the text of a message id there.
    Derived,
}

impl FieldKind {
    /// Returns whether a field of this kind must be masked when it holds this text.
    pub fn is_secret(self, text: &[u8]) -> bool {
        match self {
            FieldKind::Password => true,
            // Without its first letter, the word also matches in `trustStorePassword`.
            FieldKind::Settings => {
                memchr::memmem::find(text, b"assword").is_some() || has_user_and_password(text)
            }
            _ => false,
        }
    }
}

/// Returns whether a URL has a password in front of its host, as in `ftp://user:password@host/`.
fn has_user_and_password(url: &[u8]) -> bool {
    url.split(|&byte| byte == b'/').any(|part| {
        let at_sign = part.iter().rposition(|&byte| byte == b'@');
        at_sign.is_some_and(|at| part[..at].contains(&b':'))
    })
}

/// Returns a field of an object, by the list of fields that the object has and the field's name:
/// `get!(ack, ACK.consumer_id)`. The name is looked up at compile time.
macro_rules! get {
    ($object:expr, $fields:ident.$name:ident) => {
        $object.field(
            const { $crate::protocol::openwire::layout::index_of($fields, stringify!($name)) },
        )
    };
}
pub(super) use get;

/// Returns the index of the field with this name. It is meant for constants, where a name that is
/// not in the list fails the build.
pub const fn index_of(fields: &[FieldSpec], name: &str) -> usize {
    let mut index = 0;
    // `==` cannot compare strings in a `const fn`, but this method can.
    while !fields[index]
        .name
        .as_bytes()
        .eq_ignore_ascii_case(name.as_bytes())
    {
        index += 1;
    }
    index
}
