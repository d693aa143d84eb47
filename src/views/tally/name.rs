//! Names from the wire, cut to the length that is worth keeping.

use crate::limits;
use crate::model::Origin;

/// A name of at most [`limits::NAME`] bytes. It need not be UTF-8.
pub type Name = Box<[u8]>;

/// Returns as much of a name as a [`Name`] holds.
pub fn capped(name: &[u8]) -> &[u8] {
    &name[..name.len().min(limits::NAME)]
}

pub fn capped_copy(name: &[u8]) -> Name {
    capped(name).into()
}

/// Returns the capped name of a record's virtual host, if the capture shows it.
pub fn vhost_of<'a>(origin: Option<&Origin<'a>>) -> Option<&'a [u8]> {
    let vhost = origin?.connection.vhost.as_deref()?;
    Some(capped(vhost.as_bytes()))
}
