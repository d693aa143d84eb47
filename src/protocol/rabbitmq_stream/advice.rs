//! The causes and the advice of findings, where the usual ones speak of things that streams lack.

use crate::model::Situation::{self, Finding, Refusal};
use crate::model::{Advice, Code, Trouble};

const CHECK_MEMBERS: &str = "Check the broker's alarms and disks, and whether the stream has a leader and a majority of its replicas: rabbitmq-streams stream_status NAME.";

pub const ADVICE: &[Advice] = &[
    Advice::new(
        Finding(Code::PrefetchStall),
        "Take a thread dump of the consumer, and look at what its handler waits for. Libraries return credit as chunks are handled, and the broker waits until more than half of the initial credit is back.",
    ),
    Advice::new(Finding(Code::Unconfirmed), CHECK_MEMBERS)
        .because("The broker confirms a message once a majority of the stream's replicas have it. So one is down or slow, or an alarm blocks the broker."),
    Advice::new(
        Situation::UnconfirmedAtEnd,
        "Wait for outstanding confirms before closing a publisher. Give it a name and rising publishing ids, so that it can send them again without duplicates.",
    ),
    Advice::new(
        Finding(Code::PublishNacked),
        "The broker's log says why. The publisher must treat these messages as not sent.",
    ),
    Advice::new(Finding(Code::PublishLost), "Publish again, on a new connection, whatever has had no confirm.")
        .because("The client had not yet read the close."),
    Advice::new(Finding(Code::ConsumerNotRestored), "Subscribe again after each reconnect, from the last stored offset. Some libraries do so only in a separate, reliable kind of consumer."),
    Advice::new(
        Finding(Code::ChecksumMismatch),
        "Check the disk of this node, and read the same offset from another replica. If that differs, replace this replica.",
    )
    .because("The broker makes the checksum when it writes a chunk, so the data has changed since: on its disk, or in a proxy."),
    Advice::new(
        Situation::ClientNotReading,
        "Grant less credit, so that the chunks wait in the stream, and move long work off the thread that reads the socket.",
    ),
    Advice::new(Situation::BrokerNotReading, CHECK_MEMBERS)
        .because("The broker stopped reading: a resource alarm, or too many of this connection's publishes await their confirms."),
    Advice::new(Situation::BrokerBusy, CHECK_MEMBERS)
        .because("The broker went on sending meanwhile, so it is not frozen. It waited for something behind this request: a stream without a leader, another node, or an alarm that keeps it from reading this connection."),
    Advice::new(Refusal(Trouble::NotFound), "Correct the name or the virtual host, or create the stream before it is used.")
        .because("No stream has this name in this virtual host: it is misspelt, has not been created yet, or has been deleted."),
    Advice::new(Refusal(Trouble::AccessRefused), "Check that the virtual host exists, and the user's permissions in it: configure to create or delete a stream, write to publish, and read to subscribe.")
        .because("The user lacks a permission, or there is no such virtual host."),
    Advice::new(Refusal(Trouble::Precondition), "The broker's log names the condition. To change a stream, use a policy.")
        .because("For create, the stream exists with other arguments, or one is invalid. For a publisher, a resource alarm is on, or its id or name is in use. For a single active consumer, it has no name."),
    Advice::new(Refusal(Trouble::TooLarge), "Send smaller messages or batches, or raise stream.frame_max on the broker and the frame size in the client.")
        .because("A frame is larger than the size that the two agreed in tune."),
    Advice::new(Refusal(Trouble::Unsupported), "Update the broker, or stop using the command or the login mechanism that it lacks.")
        .because("This broker does not offer what was asked for."),
];
