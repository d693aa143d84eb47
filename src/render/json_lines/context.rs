//! Keeps the JSON of the fields that say when and on which connection a record arose. Many records
//! share them, and without this `--json` takes 18% more CPU time.

use foldhash::HashMap;

use crate::json::Object;
use crate::model::{Connection, Stamp};
use crate::schema;

/// The identities of this many connections are kept. One more empties the table.
const IDENTITIES_KEPT: usize = 1024;
const TYPICAL_IDENTITY_SIZE: usize = 160;

#[derive(Default)]
pub struct Context {
    /// The packet that `moment` describes.
    stamp: Option<Stamp>,
    moment: Vec<u8>,
    /// The key is the connection's number.
    identities: HashMap<u64, Identity>,
}

#[derive(Default)]
struct Identity {
    /// The name that `members` hold. It is the only part of an identity that can change.
    name: Option<String>,
    members: Vec<u8>,
}

impl Context {
    /// Returns the members that [`schema::moment`] shows.
    pub fn moment(&mut self, stamp: Stamp) -> &[u8] {
        if self.stamp.replace(stamp) != Some(stamp) {
            self.moment.clear();
            schema::moment(stamp, &mut Object::continued(&mut self.moment));
        }
        &self.moment
    }

    /// Returns the members that [`schema::identity`] shows.
    pub fn identity(&mut self, connection: &Connection) -> &[u8] {
        if self.identities.len() > IDENTITIES_KEPT {
            self.identities.clear();
        }
        let identity = self.identities.entry(connection.number).or_default();
        if identity.members.is_empty() || identity.name.as_deref() != connection.name() {
            identity.name = connection.name().map(String::from);
            identity.members.clear();
            identity.members.reserve(TYPICAL_IDENTITY_SIZE);
            schema::identity(connection, &mut Object::continued(&mut identity.members));
        }
        &identity.members
    }
}
