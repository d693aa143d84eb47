//! The causes and the advice of findings, where the usual ones speak of things that MQTT lacks.

use crate::model::Situation::{self, Finding, Refusal};
use crate::model::{Advice, Code, Trouble};

const RESENT: &str = "If the session is persistent, the broker sends them again when the client is back, so any work on them is repeated. Otherwise they are lost.";
const BLOCKED_CALLBACK: &str = "Move long work out of the message callback: in most libraries it runs on the thread that reads the socket, acknowledges and pings.";
const REFUSED_BY_HANG_UP: &str = "The broker's log for that moment says why. Before MQTT 5, hanging up is its only way to refuse a packet, such as a publish that the access rules forbid or that is too large.";

pub const ADVICE: &[Advice] = &[
    Advice::new(
        Finding(Code::HeartbeatDisabled),
        "Set a keep-alive in the client, below the idle timeout of anything in between; 30 or 60 s is usual.",
    ),
    Advice::new(Finding(Code::PrefetchStall), "Acknowledge each message when it is done, keep batches below the Receive Maximum, or spread the load with a shared subscription.")
        .because("That window is the Receive Maximum in its CONNECT. The handler is slow or stuck, or the client acknowledges manually and has not done so."),
    Advice::new(Finding(Code::ConsumerStalled), "Take a thread dump of the client, and look at what its message callback waits for. The broker drops further messages once its queue for the client is full.")
        .because("Its handler is slow or stuck, or the client acknowledges manually and has not done so. A broker keeps only so many messages in flight to one client."),
    Advice::new(
        Finding(Code::PrefetchTooLow),
        "Raise the client's Receive Maximum, and the broker's limit on messages in flight, above the round trip divided by the time that one message takes.",
    ),
    Advice::new(
        Finding(Code::BacklogGrowing),
        "Find out why each message takes so long, or spread the load with a shared subscription. The broker drops messages once its queue for the client is full.",
    ),
    Advice::new(Finding(Code::ConsumerNotRestored), "Subscribe in the callback that runs on each connect, or use a persistent session.")
        .because("The broker had no session for it, so its subscriptions are gone, and its reconnect does not make them again."),
    Advice::new(Finding(Code::RedeliveryLoop), "Have the handler catch its errors and acknowledge the message. To drop it now, connect once with a clean session, which also drops all others that wait.")
        .because("The client loses its connection before it acknowledges the message, and the broker sends it again each time that the session resumes."),
    Advice::new(Finding(Code::Unacked), "Acknowledge every message on every path, errors included, and keep long work out of the message callback.")
        .because("The handler is slow or stuck, or the client acknowledges manually and some path through it does not."),
    Advice::new(
        Situation::UnackedAtEnd,
        "Acknowledge what the client holds before it disconnects, and make handlers idempotent.",
    )
    .because(RESENT),
    Advice::new(Finding(Code::Unconfirmed), "Check the broker's log, load and disks.")
        .because("The broker is overloaded, or is slow to store the message for a subscriber."),
    Advice::new(
        Situation::UnconfirmedAtEnd,
        "Wait for the PUBACK or PUBREC of each publish before disconnecting, and publish the others again after a failure.",
    ),
    Advice::new(Finding(Code::PublishLost), "Publish at QoS 1, so that the library sends again what the broker has not acknowledged.")
        .because("The client had not yet noticed the close. At QoS 0, nothing tells it which messages were lost."),
    Advice::new(
        Finding(Code::PublishNacked),
        "The broker's log says why. The publisher must treat these messages as not sent.",
    ),
    Advice::new(Situation::ClientNotReading, BLOCKED_CALLBACK),
    Advice::new(Situation::ClientStalled, BLOCKED_CALLBACK),
    Advice::new(Situation::BrokerNotReading, "Check the broker's load, and its limits on the rate of one client.")
        .because("The broker stopped reading: it is overloaded, or it limits this client's rate."),
    Advice::new(Situation::BrokerBusy, "Check the broker's log and load, and any service that it asks about logins and access.")
        .because("The broker went on sending meanwhile, so it is not frozen. It waited for something behind this request, such as an access check, a disk or another node."),
    Advice::new(Situation::DroppedByBroker, REFUSED_BY_HANG_UP),
    Advice::new(
        Situation::DroppedForSilence,
        "The broker's log for that moment says whether the keep-alive ran out. If so, look for long work in the client's callbacks, or a paused process.",
    ),
    Advice::new(
        Situation::LeftAfterPublish,
        "Wait until the library has sent its publishes, and have it send DISCONNECT before the client exits. Without that, the broker also publishes the client's will.",
    ),
    Advice::new(
        Situation::Undelivered,
        "Their subscribers may be outside the capture. A broker drops a message that no subscription matches, unless it is retained.",
    ),
    Advice::new(
        Refusal(Trouble::AccessRefused),
        "Check the broker's access rules for this user, client id and topic.",
    ),
    Advice::new(Refusal(Trouble::CredentialExpired), "Reconnect, or re-authenticate with AUTH, before that time is up.")
        .because("The broker limits how long a connection may last, often to the lifetime of its token."),
    Advice::new(
        Refusal(Trouble::Invalid),
        "Correct what the reason above names. A broker may limit the length, the letters and the levels of client ids and topics.",
    ),
    Advice::new(Refusal(Trouble::Unsupported), "Stop using what the reason above names, or enable it on the broker. In MQTT 5, the CONNACK lists what the broker lacks.")
        .because("This broker does not offer what was asked for."),
    Advice::new(
        Refusal(Trouble::TooLarge),
        "Send smaller messages, or raise the receiver's maximum packet size.",
    )
    .because("The packet is larger than its receiver allows."),
    Advice::new(Refusal(Trouble::Full), "Publish more slowly, or raise the broker's quota. Look for a persistent session whose client is gone.")
        .because("The client has exceeded a rate or a quota, or a subscriber's queue is full."),
    Advice::new(Refusal(Trouble::LimitReached), "Have clients wait longer before each new attempt, with some jitter, or raise the broker's limit.")
        .because("Clients connect more often than the broker allows."),
    Advice::new(Refusal(Trouble::Unavailable), "Check the broker's log, and have the client try again. If the packet has a server_reference, connect there.")
        .because("The broker cannot serve the client now, or sends it to another server."),
    Advice::new(
        Refusal(Trouble::Protocol),
        "Keep to the limits in the other side's CONNECT or CONNACK, do not write to one connection from several threads, and update the library.",
    ),
    Advice::new(
        Situation::BrokerGone,
        "Check whether the broker is running, and its log and its host's for a restart, a crash or an out-of-memory event.",
    )
    .because("What listens at that address died or was stopped, be it the broker or a proxy in front of it. Over MQTT, a broker that is being stopped need not say goodbye."),
];
