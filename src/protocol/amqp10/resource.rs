//! The changes that RabbitMQ's management requests make to its topology.
//!
//! The requests follow HTTP, as in `PUT /queues/jobs`. The method is in the message's `subject`,
//! and the path in its `to`.

use super::composites::fields;
use super::sections::Sections;
use super::show::Origin;
use super::types::RawValue;
use crate::model::{Binding, Change, Entity, Fields, Guarded, NO_FIELDS, Secrets};
use crate::protocol::percent_encoding::percent_decode;

/// Calls `emit` once, with the change that a successful request has made, or with `None`. The
/// change borrows names that are decoded here, so it cannot be returned.
pub fn with_change(
    request: &Sections<'_>,
    response: &Sections<'_>,
    secrets: Secrets,
    emit: impl FnOnce(Option<Change<'_>>),
) {
    let properties: fields::Properties = request.properties.fields();
    let method = properties.subject.bytes().unwrap_or_default();
    let path = properties.to.bytes().unwrap_or_default();
    let Some((collection, encoded_name)) = split_path(path) else {
        emit(None);
        return;
    };
    let name = percent_decode(encoded_name);
    let settings = body_of(request).contents(Origin::Application);
    let settings = Guarded(&settings, secrets);

    match (method, collection) {
        (b"PUT" | b"POST" | b"GET", b"queues") => {
            let [actual_name, message_count] = body_of(response).lookup(["name", "message_count"]);
            emit(Some(Change::Queue {
                // The broker makes up a name if it is given none.
                name: actual_name.bytes().unwrap_or(&name),
                settings: (method != b"GET").then_some(&settings),
                ready: message_count.uint(),
            }));
        }
        (b"PUT", b"exchanges") => emit(Some(Change::Exchange {
            name: &name,
            settings: Some(&settings),
        })),
        (b"DELETE", b"queues") => emit(Some(Change::Deleted(Entity::Queue, &name))),
        (b"DELETE", b"exchanges") => emit(Some(Change::Deleted(Entity::Exchange, &name))),
        (b"POST", b"bindings") => with_new_binding(body_of(request), secrets, emit),
        (b"DELETE", b"bindings") => with_deleted_binding(encoded_name, emit),
        _ => emit(None),
    }
}

/// Splits `/collection/name` into its two parts. The name is empty if the path has none.
fn split_path(path: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut segments = path.split(|&byte| byte == b'/').skip(1);
    let collection = segments.next()?;
    let name = segments.next().unwrap_or_default();
    segments.next().is_none().then_some((collection, name))
}

/// The value of a message's body, or null if it has none.
fn body_of<'a>(message: &Sections<'a>) -> RawValue<'a> {
    let body = message.body.as_ref();
    body.map(|body| body.first_value).unwrap_or_default()
}

fn with_new_binding(body: RawValue<'_>, secrets: Secrets, emit: impl FnOnce(Option<Change<'_>>)) {
    let [source, key, queue, exchange, arguments] = body.lookup([
        "source",
        "binding_key",
        "destination_queue",
        "destination_exchange",
        "arguments",
    ]);
    let parts = BindingParts {
        source: source.bytes(),
        key: key.bytes(),
        destination_queue: queue.bytes(),
        destination_exchange: exchange.bytes(),
    };
    let arguments = arguments.contents(Origin::Application);
    let arguments = Guarded(&arguments, secrets);
    emit(parts.into_binding(&arguments).map(Change::Bound));
}

/// `name` is the last segment of the path, such as `src=orders;dstq=jobs;key=eu;args=`.
fn with_deleted_binding(name: &[u8], emit: impl FnOnce(Option<Change<'_>>)) {
    let parameter = |label: &str| {
        let mut parameters = name.split(|&byte| byte == b';');
        let value = parameters.find_map(|parameter| parameter.strip_prefix(label.as_bytes()))?;
        Some(percent_decode(value))
    };
    // The name holds only a hash of the arguments, so a binding that has any cannot be identified.
    if parameter("args=").is_some_and(|hash| !hash.is_empty()) {
        emit(None);
        return;
    }
    let source = parameter("src=");
    let key = parameter("key=");
    let queue = parameter("dstq=");
    let exchange = parameter("dste=");
    let parts = BindingParts {
        source: source.as_deref(),
        key: key.as_deref(),
        destination_queue: queue.as_deref(),
        destination_exchange: exchange.as_deref(),
    };
    emit(parts.into_binding(NO_FIELDS).map(Change::Unbound));
}

/// What a request says about a binding. It should name exactly one of the two destinations.
struct BindingParts<'a> {
    source: Option<&'a [u8]>,
    key: Option<&'a [u8]>,
    destination_queue: Option<&'a [u8]>,
    destination_exchange: Option<&'a [u8]>,
}

impl<'a> BindingParts<'a> {
    /// Returns `None` if a part is missing.
    fn into_binding(self, arguments: &'a dyn Fields) -> Option<Binding<'a>> {
        let destination = match self.destination_queue {
            Some(queue) => (Entity::Queue, queue),
            None => (Entity::Exchange, self.destination_exchange?),
        };
        Some(Binding {
            source: self.source?,
            destination,
            routing_key: self.key?,
            arguments,
        })
    }
}
