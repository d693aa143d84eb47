//! Works out a message's body from its body sections, or from bytes that form no section.

use super::composites::CompositeId;
use super::delivery::Delivery;
use super::format_code::{DESCRIBED, SMALL_ULONG};
use super::sections::Sections;
use super::show::Origin;
use crate::model::{Body, Disclosure, Fault, Fields, Secrets, Sensitive, Value, Visitor, Wire};
use crate::protocol::Emitter;
use crate::util::cursor::Problem;

/// The descriptor codes of the two kinds of annotations, the application properties and the footer.
const MAP_SECTION_CODES: [u8; 4] = [0x71, 0x72, 0x74, 0x78];

/// How many bytes of the body the capture lacks. Returns `None` if the message cannot be shown,
/// because more than its body is missing, or because the size of the body is unknown.
pub fn missing_bytes(delivery: &Delivery<'_>, sections: &Sections<'_>) -> Option<u64> {
    let extent = delivery.extent;
    if delivery.payload.len() == extent.length && !extent.unfinished {
        return Some(0);
    }
    let body = sections.body.as_ref()?;
    if sections.coordinator_request().is_some() {
        return None;
    }

    // The size is known if the body section in which the kept bytes end is the message's last.
    // Without the last transfer, that is assumed of a single section that reaches far enough.
    let ends_message = if extent.unfinished {
        body.count == 1 && body.end >= extent.length
    } else {
        body.end == extent.length
    };
    let is_cut_off = body.end > delivery.payload.len();
    if extent.truncated || (ends_message && is_cut_off) {
        let in_unseen_transfers = body.end.saturating_sub(extent.length);
        Some(extent.missing + in_unseen_transfers as u64)
    } else {
        None
    }
}

/// The bytes that form no section, which are shown as the body of a message that has no other.
/// They are masked, because a section that is cut off or malformed can hold a credential.
pub fn unread_bytes(delivery: &Delivery<'_>, sections: &Sections<'_>, secrets: Secrets) -> Vec<u8> {
    if sections.body.is_some() || sections.unread.is_empty() {
        return Vec::new();
    }
    let mut masks = delivery.in_standard_format().masks_under(Disclosure {
        secrets,
        ..Disclosure::default()
    });
    // Bytes that are not an AMQP message are in the sender's own format, and can be shown. But if a
    // map section is among them, they may hold any header, so the unreadable parts stay masked.
    if !sections.unread.windows(3).any(starts_map_section) {
        masks.retain(|mask| mask.kind == Sensitive::Credential);
    }
    let mut masked = Wire::new(&[delivery.payload])
        .with_masks(Some(&masks))
        .masked();
    masked.split_off(delivery.payload.len() - sections.unread.len())
}

fn starts_map_section(bytes: &[u8]) -> bool {
    matches!(bytes, [DESCRIBED, SMALL_ULONG, code] if MAP_SECTION_CODES.contains(code))
}

/// Completes `body` with the content of the body sections, and calls `emit` with it. The content
/// may borrow from this function, so it cannot be returned. Without any body section, `body` keeps
/// the bytes that it has.
pub fn with_content(
    body: Body<'_>,
    sections: &Sections<'_>,
    out: &mut Emitter<'_>,
    emit: impl FnOnce(Body<'_>, &mut Emitter<'_>),
) {
    let hit_limit = sections
        .flaw
        .is_some_and(|flaw| matches!(flaw.problem, Problem::Beyond(_)));
    let Some(body_sections) = &sections.body else {
        let truncated = body.truncated || (hit_limit && !body.bytes.is_empty());
        emit(Body { truncated, ..body }, out);
        return;
    };
    let mut body = Body {
        size: body_sections.size as u64,
        bytes: body_sections.first_content,
        truncated: body.truncated || (hit_limit && !body_sections.is_flawless),
        ..body
    };

    match body_sections.id {
        // Several data sections are joined into one run of bytes.
        CompositeId::Data if body_sections.count > 1 => {
            let mut joined = out.context.bytes.buffer();
            let whole_parts = body_sections.values().map(|section| section.data);
            for part in whole_parts.chain([body_sections.cut_off_content]) {
                if let Err(limit) = joined.append(part) {
                    out.fault(Fault::Limit(limit));
                    body.truncated = true;
                    break;
                }
            }
            body.bytes = &joined;
            emit(body, out);
        }
        CompositeId::Data => emit(body, out),
        // A value that is flawed or incomplete is shown only as bytes.
        _ if !body_sections.is_flawless || !body.is_whole() => emit(body, out),
        // Several sequences are joined into one list.
        CompositeId::AmqpSequence if body_sections.count > 1 => {
            let joined = |visitor: &mut dyn Visitor| {
                for list in body_sections.values() {
                    list.contents(Origin::Application).walk(visitor);
                }
            };
            body.bytes = body_sections.encoding();
            body.value = Some(Value::List(&joined));
            emit(body, out);
        }
        _ => body_sections
            .first_value
            .with_value(Origin::Application, |value, _| {
                let value = Some(value);
                emit(Body { value, ..body }, out);
            }),
    }
}
