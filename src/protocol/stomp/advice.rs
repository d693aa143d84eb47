//! The causes and the advice of findings, where the usual ones speak of things that STOMP lacks.

use crate::model::Situation::{self, Finding, Refusal};
use crate::model::{Advice, Code, Trouble};

pub const ADVICE: &[Advice] = &[
    Advice::new(
        Finding(Code::AuthFailed),
        "Check the login and the passcode or token in the CONNECT. On RabbitMQ, its host header must name a virtual host, such as /, and not the machine. The broker's log has the details.",
    ),
    Advice::new(
        Finding(Code::Malformed),
        "Have content-length count bytes, set it for any body that can hold a NUL, and make sure that one thread at a time writes to the connection.",
    )
    .because("TCP lost nothing there, so it is the sender's fault: often a content-length that counts letters, a line end in a header, or two threads that write to one socket."),
    Advice::new(
        Finding(Code::HeartbeatDisabled),
        "Set heart-beat in the CONNECT, below the idle timeout of anything in between; 10000,10000 is usual. Spring's simple broker agrees only if it has a task scheduler.",
    ),
    Advice::new(
        Finding(Code::UnlimitedPrefetch),
        "Set prefetch-count in the SUBSCRIBE; 10 to 300 suits most work.",
    ),
    Advice::new(
        Finding(Code::PrefetchTooLow),
        "Raise the window in the SUBSCRIBE (prefetch-count, or activemq.prefetchSize) above the round trip divided by the time that one message takes.",
    ),
    Advice::new(
        Finding(Code::RedeliveryLoop),
        "Have the handler catch its errors. On RabbitMQ, NACK a message that cannot succeed with requeue:false, and give the queue a dead-letter exchange or a delivery limit.",
    ),
    Advice::new(
        Finding(Code::Unacked),
        "Send ACK or NACK for every message on every path, errors included. If none is meant to be sent, subscribe with ack:auto.",
    ),
    Advice::new(
        Situation::UnackedAtEnd,
        "Acknowledge what the client holds before it sends DISCONNECT, and make handlers idempotent.",
    )
    .because("A queue delivers them again, so any work already done on them is repeated. Those from a topic are lost, unless the subscription is durable."),
    Advice::new(
        Finding(Code::Unconfirmed),
        "Check the broker's log, alarms and disks, and that it sends receipts at all: Spring's simple broker does not.",
    )
    .because("No RECEIPT came in time. The broker is blocked or slow to store the message, or it has refused the SEND with an ERROR that does not name it."),
    Advice::new(
        Situation::UnconfirmedAtEnd,
        "Wait for the RECEIPT of each SEND before closing, and send the others again after a failure.",
    ),
    Advice::new(
        Finding(Code::PublishLost),
        "Give each SEND a receipt header, and send again on a new connection those that get no RECEIPT.",
    )
    .because("The client had not yet read the close. Without receipts, nothing tells it which messages were lost."),
    Advice::new(
        Situation::LeftAfterPublish,
        "Send DISCONNECT with a receipt header, and wait for its RECEIPT before the client exits.",
    ),
    Advice::new(
        Situation::BrokerBusy,
        "Check the broker's log and alarms, and that it sends receipts at all: Spring's simple broker sends one only for DISCONNECT.",
    )
    .because("The broker went on sending meanwhile, so it is not frozen. It waited for something behind this frame, such as a disk or another node, or it does not answer such frames."),
    Advice::new(
        Situation::BrokerGone,
        "Check whether the broker is running, and its log and its host's for a restart, a crash or an out-of-memory event.",
    )
    .because("What listens at that address died or was stopped, be it the broker or a proxy in front of it. Over STOMP, a broker that is being stopped need not say goodbye."),
    Advice::new(
        Situation::BrokerGivenUpEarly,
        "Have the client wait for more than two heart-beat intervals before it gives up.",
    )
    .because("Probably the client gave up too soon. ActiveMQ looks only once in each interval whether it has sent anything, so a healthy one can be silent for two."),
    Advice::new(
        Situation::Undelivered,
        "Their subscribers may be outside the capture. See in the broker's console whether the queues grow. A topic drops a message that has no subscriber.",
    ),
    Advice::new(
        Refusal(Trouble::AccessRefused),
        "Check the user's permissions on this destination.",
    ),
    Advice::new(
        Refusal(Trouble::CredentialExpired),
        "Connect again with a new token before the old one expires. STOMP cannot renew one on an open connection.",
    ),
    Advice::new(
        Refusal(Trouble::Invalid),
        "Correct the destination or the header that the broker's text above names.",
    ),
    Advice::new(
        Refusal(Trouble::UnknownTag),
        "Settle each message once, on the connection that received it. With ack:client, an ACK also covers the earlier ones.",
    )
    .because("The message was settled before, needed no ack, or came on an earlier connection."),
    Advice::new(
        Refusal(Trouble::Locked),
        "Give each client a client-id and exclusive queues of its own, and make sure that its earlier connection has ended.",
    ),
];
