//! Reports the commands that open a connection, keep it alive and close it.

use super::Received;
use super::exception::Exception;
use crate::model::{Effect, Guarded, Purpose, Side};
use crate::protocol::openwire::layout::get;
use crate::protocol::openwire::negotiation::{Negotiation, Offer};
use crate::protocol::openwire::primitives::Primitives;
use crate::protocol::openwire::table::{BROKER, CONNECTION, CONNECTION_ERROR, WIRE_FORMAT};

/// Reports a `WireFormatInfo`, and adds its offer to the negotiation. The second of the two
/// greetings also reports what they agree on.
pub fn greeting(received: &mut Received<'_, '_>, negotiation: &mut Negotiation) {
    let info = received.command;
    let option_bytes = get!(info, WIRE_FORMAT.options).bytes().unwrap_or_default();
    let options = Primitives::map(option_bytes);
    let mut product = None;
    let mut version = None;
    let result = options.for_each(|option| match option.name {
        b"ProviderName" => product = option.text(),
        b"ProviderVersion" => version = option.text(),
        _ => {}
    });

    let properties = &Guarded(&options, received.out.secrets());
    let mut effects = vec![Effect::Introduced {
        properties,
        product,
        version,
    }];
    let offer = Offer::of(info);
    if result.is_ok() && received.out.from == Side::Server {
        effects.push(Effect::HeartbeatOffered(offer.max_inactivity));
    }
    if let Err(flaw) = result {
        received.out.flaw(received.frame.locate(option_bytes, flaw));
    } else if let Some(agreement) = negotiation.add_offer(received.out.from, offer) {
        for side in Side::BOTH {
            let timeout = agreement.max_inactivity;
            effects.push(Effect::HeartbeatAgreed { side, timeout });
        }
        effects.push(Effect::HeartbeatDeferred(agreement.initial_delay));
        if let Ok(frame_max) = agreement.frame_max.try_into() {
            effects.push(Effect::FrameMax(frame_max));
        }
    }
    received.emit(Purpose::Connection, &effects);
}

/// Reports a `BrokerInfo`, in which a broker gives its name.
pub fn broker_info(received: &mut Received<'_, '_>) {
    let name = get!(received.command, BROKER.broker_name).text();
    let named = name.as_deref().map(Effect::Named);
    received.emit(Purpose::Connection, named.as_slice());
}

/// Reports a client's `ConnectionInfo`.
pub fn login(received: &mut Received<'_, '_>) {
    let client_id = get!(received.command, CONNECTION.client_id).text();
    let user = get!(received.command, CONNECTION.user_name).text();
    let mut effects = vec![Effect::LoginOffered {
        user: user.as_deref(),
    }];
    effects.extend(client_id.as_deref().map(Effect::Named));
    received.emit(Purpose::Connection, &effects);
}

/// Reports a `KeepAliveInfo`, which is both a command and a heartbeat.
pub fn keep_alive(received: &mut Received<'_, '_>) {
    received.emit(Purpose::KeepAlive, &[]);
    received.out.heartbeat();
}

/// Reports a `ShutdownInfo`. When a client leaves, what it had prefetched goes back to its queues.
pub fn shutdown(received: &mut Received<'_, '_>) {
    let effects: &[Effect<'_>] = match received.out.from {
        Side::Client => &[Effect::Recovered, Effect::Goodbye(None)],
        Side::Server => &[Effect::Goodbye(None)],
    };
    received.emit(Purpose::Connection, effects);
}

/// Reports a `ConnectionError`, which is an exception that answers no request.
pub fn error(received: &mut Received<'_, '_>) {
    let exception = Exception::of(get!(received.command, CONNECTION_ERROR.exception));
    let reported = Effect::ErrorReported(exception.reason(None));
    received.emit(Purpose::Connection, &[reported]);
}
