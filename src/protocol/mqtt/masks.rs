//! Finds the credentials and the application's data in a packet, so that they can be masked.

use super::packet::{Content, Packet};
use super::properties::{
    AUTHENTICATION_DATA, CORRELATION_DATA, Properties, REASON_STRING, USER_PROPERTY,
};
use crate::model::pseudonym::Scalar;
use crate::model::{Masks, Sensitive, Side, names_credential};
use crate::protocol::error_text;

/// Masks a packet. `bytes` hold it up to its first hole.
pub fn hide(packet: &Packet<'_>, bytes: &[u8], from: Side, masks: &mut Masks<'_>) {
    hide_in_properties(packet.properties, masks);
    for property in packet.properties.iter() {
        if from == Side::Client && property.id == REASON_STRING {
            masks.replace_value(property.bytes(), error_text::redacted);
        }
    }
    match &packet.content {
        Content::Connect(connect) => {
            for credential in [connect.password, connect.secret_in_user()] {
                masks.hide(Sensitive::Credential, credential.unwrap_or_default());
            }
            if let Some(will) = &connect.will {
                hide_in_properties(will.properties, masks);
                masks.hide(Sensitive::Body, will.payload);
            }
        }
        Content::Publish(publish) => {
            let payload = publish.payload_start..packet.header.packet_size();
            let unread_properties = payload.start - packet.properties.unread..payload.start;
            masks.hide_range(Sensitive::Undecoded, unread_properties);
            match bytes.get(payload.clone()) {
                Some(whole) => masks.hide(Sensitive::Body, whole),
                None => masks.hide_range(Sensitive::Body, payload),
            }
        }
        _ => {}
    }
}

fn hide_in_properties(properties: Properties<'_>, masks: &mut Masks<'_>) {
    for property in properties.iter() {
        let value = property.bytes();
        match property.id {
            AUTHENTICATION_DATA => masks.hide(Sensitive::Credential, value),
            USER_PROPERTY if names_credential(property.name) => {
                masks.hide(Sensitive::Credential, value)
            }
            USER_PROPERTY => masks.hide_header(property.name, Scalar::Text, value),
            CORRELATION_DATA => masks.hide_value(Scalar::Text, value),
            _ => {}
        }
    }
}
