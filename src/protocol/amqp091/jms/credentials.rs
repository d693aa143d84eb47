//! Finds the credentials among the properties of a JMS message that is serialized into a body.

use super::serialized::{read_map, read_scalar_head, read_value, tag};
use crate::content::java::Input;
use crate::model::{Mask, Sensitive, Table, names_credential};
use crate::util::cursor::Read;

/// Java writes data in blocks of at most this size.
const MAX_BLOCK_SIZE: usize = 1024;

/// The result of searching one body for credentials.
pub struct Credentials {
    /// Where the credentials lie, counted from the start of the body.
    pub masks: Vec<Mask>,
    /// Whether the properties end within the bytes that were searched.
    pub are_all_found: bool,
}

impl Credentials {
    /// Searches a body, or as much of its start as has arrived.
    pub fn in_body(body: &[u8]) -> Credentials {
        let mut masks = Vec::new();
        let are_all_found = find_credentials(body, &mut masks).is_ok();
        if !are_all_found {
            // Only a whole block can be read, so search again with zeros that complete the last.
            masks.clear();
            let padded = [body, &[0; MAX_BLOCK_SIZE]].concat();
            find_credentials(&padded, &mut masks).ok();
        }
        Credentials {
            masks,
            are_all_found,
        }
    }
}

/// Adds a mask for each credential. After an error, `masks` holds those that came before it.
fn find_credentials(body: &[u8], masks: &mut Vec<Mask>) -> Read<()> {
    let mut input = Input::open(body)?;
    let _class = input.utf()?;
    let _internal_id = input.utf()?;
    // The JMS headers and the other properties are read only to get past them.
    let mut skipped = Table::default();
    read_map(&mut input, &mut skipped)?;

    let property_count = u32::from_be_bytes(input.array()?);
    for _ in 0..property_count {
        let name = input.utf()?;
        let [tag] = input.array()?;
        if names_credential(&name) && !matches!(tag, tag::BOOLEAN | tag::OBJECT) {
            let (_, size) = read_scalar_head(&mut input, tag)?;
            // A value can span several blocks, and the headers between them must stay readable.
            input.pieces(size, |piece| {
                let start = piece
                    .first()
                    .and_then(|first| body.element_offset(first))
                    .unwrap_or(0);
                masks.push(Mask::new(Sensitive::Credential, start..start + piece.len()));
            })?;
        } else {
            read_value(&mut input, tag, &name, &mut skipped)?;
        }
    }
    Ok(())
}
