//! What RabbitMQ's management requests do to its topology. They follow HTTP, as in `PUT /queues/jobs`.

use super::address::unescape;
use super::sections::Sections;
use super::show::{Contents, Vocabulary};
use super::types::Item;
use crate::model::*;

/// Gives `read` the change that a successful request has made, if any.
pub fn with_change(
    request: &Sections<'_>,
    response: &Sections<'_>,
    secrets: Secrets,
    read: impl FnOnce(Option<Change<'_>>),
) {
    let [_, _, path, verb] = request
        .properties
        .fields()
        .map(|field| field.bytes().unwrap_or_default());
    let [asked, answered] =
        [request, response].map(|it| it.body.as_ref().map(|body| body.value).unwrap_or_default());
    let parts: Vec<_> = path.split(|&byte| byte == b'/').skip(1).collect();
    let (collection, name) = match parts[..] {
        [collection] => (collection, &b""[..]),
        [collection, name] => (collection, name),
        _ => return read(None),
    };
    let settings = Contents(asked, Vocabulary::Application);
    let settings = Guarded(&settings, secrets);
    match (verb, collection) {
        (b"PUT" | b"POST" | b"GET", b"queues") => {
            // The broker makes up a name if it is given none.
            let [given, ready] = answered.lookup(["name", "message_count"]);
            let settings = (verb != b"GET").then_some(&settings as &dyn Fields);
            read(Some(Change::Queue {
                name: given.bytes().unwrap_or(&unescape(name)),
                settings,
                ready: ready.uint(),
            }))
        }
        (b"PUT", b"exchanges") => read(Some(Change::Exchange {
            name: &unescape(name),
            settings: Some(&settings),
        })),
        (b"DELETE", b"queues") => read(Some(Change::Deleted(Entity::Queue, &unescape(name)))),
        (b"DELETE", b"exchanges") => read(Some(Change::Deleted(Entity::Exchange, &unescape(name)))),
        (b"POST", b"bindings") => bound(asked, secrets, read),
        (b"DELETE", b"bindings") => unbound(name, read),
        _ => read(None),
    }
}

fn bound(body: Item<'_>, secrets: Secrets, read: impl FnOnce(Option<Change<'_>>)) {
    let [source, key, queue, exchange, arguments] = body.lookup([
        "source",
        "binding_key",
        "destination_queue",
        "destination_exchange",
        "arguments",
    ]);
    let arguments = Contents(arguments, Vocabulary::Application);
    let arguments = Guarded(&arguments, secrets);
    read(
        binding(
            [source, key, queue, exchange].map(|it| it.bytes()),
            &arguments,
        )
        .map(Change::Bound),
    );
}

/// `name` is like `src=orders;dstq=jobs;key=eu;args=`. Of arguments it holds only a hash, which names nothing.
fn unbound(name: &[u8], read: impl FnOnce(Option<Change<'_>>)) {
    let part = |label: &str| {
        name.split(|&byte| byte == b';')
            .find_map(|it| it.strip_prefix(label.as_bytes()))
    };
    let ends = ["src=", "key=", "dstq=", "dste="].map(|label| part(label).map(unescape));
    let binding = binding(ends.each_ref().map(Option::as_deref), NO_FIELDS);
    read(
        binding
            .filter(|_| part("args=").is_none_or(<[u8]>::is_empty))
            .map(Change::Unbound),
    );
}

fn binding<'a>(
    [source, key, queue, exchange]: [Option<&'a [u8]>; 4],
    arguments: &'a dyn Fields,
) -> Option<Binding<'a>> {
    let destination = queue
        .map(|name| (Entity::Queue, name))
        .or(exchange.map(|name| (Entity::Exchange, name)))?;
    Some(Binding {
        source: source?,
        destination,
        routing_key: key?,
        arguments,
    })
}
