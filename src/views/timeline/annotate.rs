//! Puts a connection's findings, and an abrupt end, on the timelines of its channels.

use super::channel::ChannelTimeline;
use super::rows::{Annotation, AnnotationKind};
use crate::model::{Connection, Finding, Scope, Severity};
use crate::views::connections::Close;

/// Annotates all the timelines of a connection that has ended. A warning or an error goes on the
/// channel that it names. One that names none, and an abrupt end, go on the last active channel.
pub fn annotate(
    timelines: &mut [(Option<Scope>, ChannelTimeline)],
    connection: &Connection,
    findings: impl Iterator<Item = Finding>,
) {
    timelines.sort_unstable_by_key(|(scope, _)| *scope);
    let last_active = (0..timelines.len()).max_by_key(|&index| {
        let (_, timeline) = &timelines[index];
        timeline.latest_command
    });
    let Some(last_active) = last_active else {
        return;
    };
    let mut indexes_by_channel: Vec<(u16, usize)> = timelines
        .iter()
        .enumerate()
        .filter_map(|(index, (_, timeline))| Some((timeline.label.channel?, index)))
        .collect();
    indexes_by_channel.sort_unstable();
    let index_of = |wanted: u16| {
        let found = indexes_by_channel.binary_search_by_key(&wanted, |&(channel, _)| channel);
        let (_, index) = indexes_by_channel[found.ok()?];
        Some(index)
    };

    for finding in findings.filter(|finding| finding.code.severity() > Severity::Info) {
        let index = finding.channel.and_then(index_of).unwrap_or(last_active);
        let (_, timeline) = &mut timelines[index];
        add_finding(timeline, finding);
    }
    let (_, timeline) = &mut timelines[last_active];
    add_abrupt_end(timeline, connection);

    for (_, timeline) in timelines {
        let annotations = &mut timeline.annotations;
        annotations.sort_by_key(|annotation| annotation.packet);
    }
}

fn add_finding(timeline: &mut ChannelTimeline, finding: Finding) {
    timeline.worst_finding = timeline.worst_finding.max(Some(finding.code.severity()));

    // A finding that one of the steps shows as its alarm needs no line of its own.
    let is_alarm = timeline
        .steps
        .iter()
        .any(|step| step.has_alarm(finding.code));
    if !is_alarm && let Some(stamp) = finding.stamp {
        timeline.annotations.push(Annotation {
            packet: stamp.packet,
            kind: AnnotationKind::Finding(Box::new(finding)),
        });
    }
}

/// Adds an annotation if the connection ended without the goodbye that its protocol expects.
fn add_abrupt_end(timeline: &mut ChannelTimeline, connection: &Connection) {
    let close = Close::of(connection);
    if let Close::Fin { is_abrupt, .. } | Close::Reset { is_abrupt, .. } = close
        && is_abrupt
        && let Some(ending) = &connection.ending
    {
        let latest_command = timeline.latest_command;
        let idle = latest_command.map(|latest| ending.stamp.since(latest));
        timeline.annotations.push(Annotation {
            packet: ending.stamp.packet,
            kind: AnnotationKind::AbruptEnd { close, idle },
        });
    }
}
